//! The waves in which a version would travel through the stages.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Serialize;

use crate::history::Step;
use crate::history::record::Rollout;
use crate::model::settings::SETTINGS_FILE;
use crate::model::text::{list, shell_word};
use crate::model::{Diagnostic, Error, Instance, InstanceId, RelPath, Result, Stage, Version};
use crate::ops::survey::Survey;
use crate::ops::{Project, Spec, behind, outdated};
use crate::policy::{self, Lockstep, Runner, Wish, waves};
use crate::stacks::needs::{self, Applied, Needs};
use crate::syntax::glob::{Glob, any_match};

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Done,
    Ready,
    /// For a soak time.
    Waiting,
    /// Lockstep refuses it, or one of its pins cannot move.
    Stopped,
    /// An earlier wave comes first.
    Pending,
}

#[derive(Clone, Serialize)]
pub struct Wave {
    pub version: Version,
    pub stage: Stage,
    pub canary: bool,
    pub stacks: BTreeSet<Arc<str>>,
    pub instances: Vec<InstanceId>,
    /// Those that hold its pins.
    pub files: BTreeSet<RelPath>,
    pub state: State,
}

impl Wave {
    pub fn is_provider(&self) -> bool {
        self.instances
            .iter()
            .all(|id| &*id.kind == super::provider::KIND)
    }
}

#[derive(Clone, Serialize)]
pub struct Preview {
    pub component: String,
    pub version: Version,
    pub waves: Vec<Wave>,
    #[serde(skip)]
    pub from: Option<String>,
    /// The stacks that have taken the next wave's version.
    #[serde(skip)]
    pub has_run: BTreeSet<Arc<str>>,
    /// The stacks that must be applied before the next wave, each with the commit that moved it.
    #[serde(skip)]
    pub landed: BTreeSet<(Arc<str>, String)>,
}

pub fn preview(project: &Project<'_>, spec: &Spec, from: Option<&str>) -> Result<Preview> {
    let survey = project.survey()?;
    let component = survey.component(&spec.component)?;
    survey.require_whole(&component)?;
    let version = spec
        .checked_version()?
        .map_or_else(|| newest_published(project, &survey, &component), Ok)?;
    let records = project.records(survey.files)?;
    let ledger = project.ledger(&survey, &records, &component);
    let lockstep = Lockstep::new(
        &ledger,
        &project.settings,
        survey.supply(&component, Some(&version)),
        project.now,
    );
    let this = Rollout {
        to: version.clone(),
        from: from.map(str::to_owned),
    };
    let is_own = |step: &&Step| {
        step.record
            .as_ref()
            .is_some_and(|stored| stored.record.rollout.as_ref() == Some(&this))
    };
    let under_way: BTreeMap<&InstanceId, &Step> = ledger
        .timelines
        .iter()
        .filter_map(|timeline| Some((&timeline.id, timeline.steps.last().filter(is_own)?)))
        .collect();
    let is_picked = |instance: &&Instance| {
        under_way.contains_key(&instance.id)
            || from.is_none_or(|from| {
                instance
                    .version
                    .as_ref()
                    .is_some_and(|pin| pin.as_str() == from || *pin == version)
            })
    };
    report_left_out(project, survey.stacks.of(&component).filter(is_picked));

    let needs = needs::read(project.inputs(survey.files), &survey.stacks)?;
    let mut waves: Vec<Wave> = Vec::new();
    for (version, stage, runners) in lockstep.steps_to(&version) {
        let instances: Vec<&Instance> = runners
            .iter()
            .filter_map(|runner| survey.stacks.get(runner.id()))
            .filter(is_picked)
            .collect();
        let members = instances
            .into_iter()
            .map(|instance| (Applied::of(instance), instance))
            .collect();
        for (canary, group) in in_order(project, members, &needs)? {
            let is_next = waves.iter().all(|wave| wave.state == State::Done);
            waves.push(Wave {
                state: state(project, &lockstep, &stage, version, &group, is_next),
                version: version.clone(),
                stage: stage.clone(),
                canary,
                stacks: group
                    .iter()
                    .map(|instance| instance.id.stack.clone())
                    .collect(),
                instances: group.iter().map(|instance| instance.id.clone()).collect(),
                files: group
                    .iter()
                    .filter_map(|instance| Some(instance.location()?.file))
                    .collect(),
            });
        }
    }
    if waves.is_empty() {
        let on = from.map(|from| format!(" on {from}")).unwrap_or_default();
        return Diagnostic::error(format!(
            "no ordered stage has an instance of {component}{on}"
        ))
        .hint(format!(
            "`vend status {} --stacks` lists them",
            shell_word(&component)
        ))
        .fail();
    }
    let next = waves
        .iter()
        .find(|wave| wave.state != State::Done)
        .unwrap_or(&waves[waves.len() - 1]);
    let stages = lockstep
        .pipeline
        .before(&next.stage)
        .iter()
        .chain([&next.stage]);
    let went_past = stages
        .clone()
        .flat_map(|stage| lockstep.present(stage))
        .filter_map(|runner| {
            let (from, step) = runner.timeline.moves().last()?;
            let is_past = runner.took(&next.version).is_none()
                && lockstep.order.is_newer(runner.pin()?, &next.version);
            from.version()
                .filter(|_| is_past)
                .map(|_| (runner.id(), step))
        });
    let ahead: Vec<&Runner<'_>> = stages
        .flat_map(|stage| lockstep.present(stage))
        .filter(|runner| runner.took(&next.version).is_some())
        .collect();
    // An instance that began on the version never moved to it, so no commit's apply speaks for it.
    let moved = ahead.iter().filter_map(|runner| {
        let moves = runner.timeline.moves().filter(|(from, step)| {
            from.version().is_some() && step.to.version() == Some(&next.version)
        });
        Some((runner.id(), moves.last()?.1))
    });
    let landed = moved
        .chain(went_past)
        .chain(under_way)
        .filter_map(|(id, step)| Some((id.stack.clone(), step.commit.as_ref()?.id.clone())))
        .collect();
    let has_run = ahead
        .iter()
        .map(|runner| runner.id().stack.clone())
        .collect();
    Ok(Preview {
        component,
        version,
        from: this.from,
        has_run,
        landed,
        waves,
    })
}

/// One stage's members in waves, each with whether it is a canary.
pub fn in_order<T>(
    project: &Project<'_>,
    members: Vec<(Applied, T)>,
    needs: &Needs,
) -> Result<Vec<(bool, Vec<T>)>> {
    let canaries = Glob::all(&project.settings.rollout.canaries)?;
    let all = members.iter().map(|(applied, _)| applied.clone()).collect();
    let depths = waves::depths(&all, needs)?;
    let mut groups: BTreeMap<(bool, usize), Vec<T>> = BTreeMap::new();
    for (applied, member) in members {
        groups
            .entry((!any_match(&canaries, &applied.stack), depths[&applied]))
            .or_default()
            .push(member);
    }
    Ok(groups
        .into_iter()
        .map(|((is_later, _), group)| (!is_later, group))
        .collect())
}

fn state(
    project: &Project<'_>,
    lockstep: &Lockstep<'_>,
    stage: &Stage,
    version: &Version,
    group: &[&Instance],
    is_next: bool,
) -> State {
    let has_it = |instance: &&Instance| {
        instance
            .version
            .as_ref()
            .is_some_and(|pin| !lockstep.order.is_newer(version, pin))
    };
    if group.iter().all(has_it) {
        return State::Done;
    }
    if group.iter().any(|instance| instance.obstacle().is_some()) {
        return State::Stopped;
    }
    if !is_next {
        return State::Pending;
    }
    let selects = |id: &InstanceId| group.iter().any(|instance| instance.id == *id);
    let verdict = lockstep.promote(Wish {
        stage,
        version: Some(version),
        selects: &selects,
        hotfix: false,
    });
    // `promote` lets a person take a held version by naming it, but a rollout must not undo a
    // rollback.
    let held = || {
        Error::unless_empty(lockstep.is_held(stage, version).then(|| {
            let again = policy::promote_command(lockstep.component(), Some(version), stage);
            Diagnostic::error(format!("{stage} rolled back from {version}")).hint(format!(
                "reject it and roll out a newer version, or take it again with `{again}`"
            ))
        }))
    };
    match verdict.and_then(|_| held()) {
        Ok(()) => State::Ready,
        Err(error) if error.has_cause(crate::model::Cause::Waiting) => {
            error
                .diagnostics
                .into_iter()
                .for_each(|problem| project.observer.notice(Diagnostic::note(problem.message)));
            State::Waiting
        }
        Err(error) => {
            error
                .diagnostics
                .into_iter()
                .for_each(|problem| project.observer.notice(problem));
            State::Stopped
        }
    }
}

fn report_left_out<'i>(project: &Project<'_>, instances: impl Iterator<Item = &'i Instance>) {
    let pipeline = project.settings.pipeline();
    let mut unordered = BTreeSet::new();
    for instance in instances {
        instance
            .obstacle()
            .into_iter()
            .for_each(|obstacle| project.observer.notice(obstacle.diagnostic.clone()));
        if instance
            .stage
            .as_ref()
            .and_then(|stage| pipeline.position(stage))
            .is_none()
        {
            unordered.insert(&instance.id.stack);
        }
    }
    if !unordered.is_empty() {
        project.observer.notice(
            Diagnostic::note(format!(
                "left out, as they are in no ordered stage: {}",
                list(unordered)
            ))
            .hint(format!(
                "give them one in {SETTINGS_FILE}, or move them with `vend promote`"
            )),
        );
    }
}

fn newest_published(
    project: &Project<'_>,
    survey: &Survey<'_>,
    component: &str,
) -> Result<Version> {
    let only = [component.to_owned()];
    let vendored = Error::collect(outdated::upstreams(project, survey, &only)?)?;
    let mut vendored = vendored
        .into_iter()
        .filter_map(|mut upstream| upstream.published.pop());
    let called = || {
        behind::of_roots(project, survey, &only)
            .into_iter()
            .find_map(|row| row.latest)
    };
    vendored.next_back().or_else(called).ok_or_else(|| {
        Diagnostic::error(format!("no published version of {component} was found"))
            .hint(format!(
                "name one: `vend rollout {} VERSION`",
                shell_word(component)
            ))
            .into()
    })
}
