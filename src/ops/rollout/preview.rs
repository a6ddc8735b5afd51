//! `rollout`: the waves in which a version would travel through the stages.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Serialize;

use super::survey::Survey;
use super::{Project, Spec, behind, outdated};
use crate::history::Records;
use crate::model::diagnostic::Stop;
use crate::model::settings::SETTINGS_FILE;
use crate::model::words::{list, shell_word};
use crate::model::{Diagnostic, Error, Instance, InstanceId, RelPath, Result, Stage, Version};
use crate::policy::{self, Lockstep, Wish, waves};
use crate::stacks::needs::{self, Applied};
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

#[derive(Serialize)]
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

#[derive(Serialize)]
pub struct Preview {
    pub component: String,
    pub version: Version,
    pub waves: Vec<Wave>,
}

pub fn preview(project: &Project<'_>, spec: &Spec, from: Option<&str>) -> Result<Preview> {
    let survey = project.survey()?;
    let component = survey.component(&spec.component)?;
    survey.require_whole(&component)?;
    let version = spec.checked_version()?.map_or_else(|| newest_published(project, &survey, &component), Ok)?;
    let records = Records::load(survey.files)?;
    let ledger = project.ledgers(&survey, &records, &project.past()).remove(&component).unwrap_or_default();
    let lockstep = Lockstep::new(&ledger, &project.settings, survey.supply(&component, Some(&version)), project.now);
    let is_picked = |instance: &&Instance| {
        from.is_none_or(|from| instance.version.as_ref().is_some_and(|pin| pin.as_str() == from || *pin == version))
    };
    report_left_out(project, survey.stacks.of(&component).filter(is_picked));

    let needs = needs::read(project.inputs(survey.files), &survey.stacks)?;
    let canaries = Glob::all(&project.settings.rollout.canaries)?;
    let mut waves: Vec<Wave> = Vec::new();
    for (version, stage, runners) in lockstep.steps_to(&version) {
        let instances: Vec<&Instance> =
            runners.iter().filter_map(|runner| survey.stacks.get(runner.id())).filter(is_picked).collect();
        let members = instances.iter().map(|instance| Applied::of(instance)).collect();
        let depths = waves::depths(&members, &needs)?;
        let mut groups: BTreeMap<(bool, usize), Vec<&Instance>> = BTreeMap::new();
        for instance in instances {
            let is_later = !any_match(&canaries, &instance.id.stack);
            groups.entry((is_later, depths[&Applied::of(instance)])).or_default().push(instance);
        }
        for ((is_later, _), group) in groups {
            let is_next = waves.iter().all(|wave| wave.state == State::Done);
            waves.push(Wave {
                state: state(project, &lockstep, &stage, version, &group, is_next),
                version: version.clone(),
                stage: stage.clone(),
                canary: !is_later,
                stacks: group.iter().map(|instance| instance.id.stack.clone()).collect(),
                instances: group.iter().map(|instance| instance.id.clone()).collect(),
                files: group.iter().filter_map(|instance| Some(instance.location()?.file)).collect(),
            });
        }
    }
    if waves.is_empty() {
        let on = from.map(|from| format!(" on {from}")).unwrap_or_default();
        return Diagnostic::error(format!("no ordered stage has an instance of {component}{on}"))
            .hint(format!("`vend status {} --stacks` lists them", shell_word(&component)))
            .fail();
    }
    Ok(Preview { component, version, waves })
}

fn state(
    project: &Project<'_>,
    lockstep: &Lockstep<'_>,
    stage: &Stage,
    version: &Version,
    group: &[&Instance],
    is_next: bool,
) -> State {
    let has_it =
        |instance: &&Instance| instance.version.as_ref().is_some_and(|pin| !lockstep.order.is_newer(version, pin));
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
    let verdict = lockstep.promote(Wish { stage, version: Some(version), selects: &selects, hotfix: false });
    // `promote` lets a person take a held version by naming it, but a rollout must not undo a rollback.
    let held = || {
        Error::unless_empty(lockstep.is_held(stage, version).then(|| {
            let again = policy::promote_command(lockstep.component(), Some(version), stage);
            Diagnostic::error(format!("{stage} rolled back from {version}"))
                .hint(format!("reject it and roll out a newer version, or take it again with `{again}`"))
        }))
    };
    match verdict.and_then(|_| held()) {
        Ok(()) => State::Ready,
        Err(Error { stop: Stop::Waiting, diagnostics }) => {
            diagnostics.into_iter().for_each(|problem| project.observer.notice(Diagnostic::note(problem.message)));
            State::Waiting
        }
        Err(error) => {
            error.diagnostics.into_iter().for_each(|problem| project.observer.notice(problem));
            State::Stopped
        }
    }
}

fn report_left_out<'i>(project: &Project<'_>, instances: impl Iterator<Item = &'i Instance>) {
    let pipeline = project.settings.pipeline();
    let mut unordered = BTreeSet::new();
    for instance in instances {
        instance.obstacle().into_iter().for_each(|obstacle| project.observer.notice(obstacle.diagnostic.clone()));
        if instance.stage.as_ref().and_then(|stage| pipeline.position(stage)).is_none() {
            unordered.insert(&instance.id.stack);
        }
    }
    if !unordered.is_empty() {
        project.observer.notice(
            Diagnostic::note(format!("left out, as they are in no ordered stage: {}", list(unordered)))
                .hint(format!("give them one in {SETTINGS_FILE}, or move them with `vend promote`")),
        );
    }
}

fn newest_published(project: &Project<'_>, survey: &Survey<'_>, component: &str) -> Result<Version> {
    let only = [component.to_owned()];
    let vendored = Error::collect(outdated::upstreams(project, survey, &only)?)?;
    let mut vendored = vendored.into_iter().filter_map(|mut upstream| upstream.published.pop());
    let called = || behind::of_roots(project, survey, &only).into_iter().find_map(|row| row.latest);
    vendored.next_back().or_else(called).ok_or_else(|| {
        Diagnostic::error(format!("no published version of {component} was found"))
            .hint(format!("name one: `vend rollout {} VERSION`", shell_word(component)))
            .into()
    })
}
