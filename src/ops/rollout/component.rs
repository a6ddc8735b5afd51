//! A component's rollout, whose waves are promotions.

use std::collections::{BTreeMap, BTreeSet};

use super::awaited::{Awaited, needing_receipts};
use super::preview::{Moving, Preview, Wave, are_done};
use crate::history::record::Rollout;
use crate::history::{Ledger, Step, Timeline};
use crate::model::settings::SETTINGS_FILE;
use crate::model::text::list;
use crate::model::{Cause, ComponentId, Diagnostic, Error, InstanceId, Result, Spec, Version};
use crate::policy::waves::{self, Group, Leg, WaveProgress, WaveState};
use crate::policy::{Lockstep, releases};
use crate::project::{ComponentFilter, Project, Snapshot};
use crate::stacks::needs::Applied;
use crate::stacks::{self, Instance};
use crate::vendoring::upstream;

pub fn preview(
    project: &Project<'_>,
    spec: &Spec,
    from: Option<&str>,
    pipeline: Option<&str>,
) -> Result<Preview> {
    let snapshot = project.snapshot()?;
    let component = snapshot.component(&spec.name)?.within(pipeline)?;
    snapshot.require_readable_history()?;
    let id = component.id();
    let version = match spec.checked_version()? {
        Some(named) => named,
        None => newest_published(&snapshot, id)?,
    };
    let lockstep = component.lockstep(Some(&version));
    let rollout = Rollout {
        to: version.clone(),
        from: from.map(str::to_owned),
    };
    let under_way = moved_by(lockstep.ledger, &rollout);
    let takes_part = |instance: &&Instance| {
        let is_on = |from| {
            instance
                .version
                .as_ref()
                .is_some_and(|pin| pin.as_str() == from || *pin == version)
        };
        under_way.contains_key(&instance.id) || from.is_none_or(is_on)
    };
    report_left_out(project, component.instances().filter(takes_part));

    let needs = stacks::needs(snapshot.inputs(), &snapshot.stacks)?;
    let mut waves: Vec<Wave> = Vec::new();
    let mut wait = None;
    for leg in lockstep.legs_to(&version) {
        let instances = leg
            .instances
            .iter()
            .filter_map(|id| snapshot.stacks.get(id))
            .filter(takes_part);
        let members = instances
            .map(|instance| (Applied::of(instance), instance))
            .collect();
        for group in waves::groups(members, &project.settings.rollout.canaries, &needs)? {
            let state = state(
                project,
                &lockstep,
                &leg,
                &group.members,
                are_done(&waves),
                &mut wait,
            );
            waves.push(wave(&leg, &group, state));
        }
    }
    let Some(next) = waves
        .iter()
        .find(|wave| wave.state != WaveState::Done)
        .or(waves.last())
    else {
        return no_instances(id, from).fail();
    };

    let steps = lockstep
        .steps_to_await(&next.stage, &next.version)
        .into_iter()
        .chain(under_way.into_values());
    let awaited = steps
        .filter_map(|(timeline, step)| Awaited::of(id, timeline, step))
        .collect();

    let trials = lockstep.trials(&next.stage, &next.version);
    Ok(Preview {
        component: id.clone(),
        version: rollout.to,
        pipeline: lockstep.ledger.pipeline.clone(),
        waves,
        moving: Moving::Pins { from: rollout.from },
        trials,
        awaited,
        needing_receipts: needing_receipts(&lockstep),
        wait,
    }
    .noting_failures(project))
}

fn no_instances(component: &ComponentId, from: Option<&str>) -> Diagnostic {
    let on = from.map(|from| format!(" on {from}")).unwrap_or_default();
    Diagnostic::error(format!(
        "no ordered stage has an instance of {component}{on}"
    ))
    .hint(format!(
        "`vend status {} --stacks` lists them",
        component.argument()
    ))
}

fn wave(leg: &Leg<'_>, group: &Group<&Instance>, state: WaveState) -> Wave {
    let members = || group.members.iter();
    Wave {
        state,
        version: leg.version.clone(),
        stage: leg.stage.clone(),
        canary: group.canary,
        stacks: members()
            .map(|instance| instance.id.stack.clone())
            .collect(),
        instances: members().map(|instance| instance.id.clone()).collect(),
        files: members()
            .filter_map(|instance| Some(instance.location()?.file))
            .collect(),
    }
}

/// The instances whose last step was a wave of this rollout.
fn moved_by<'l>(
    ledger: &'l Ledger,
    rollout: &Rollout,
) -> BTreeMap<&'l InstanceId, (&'l Timeline, &'l Step)> {
    let last_steps = ledger
        .timelines
        .iter()
        .filter_map(|timeline| Some((&timeline.id, (timeline, timeline.steps.last()?))));
    last_steps
        .filter(|(_, (_, step))| {
            step.record()
                .and_then(|record| record.as_move()?.rollout.as_ref())
                == Some(rollout)
        })
        .collect()
}

/// Only the wave that `is_next` is put to the rules, and says why it cannot go. `wait` gets what it
/// waits for.
fn state(
    project: &Project<'_>,
    lockstep: &Lockstep<'_>,
    leg: &Leg<'_>,
    members: &[&Instance],
    is_next: bool,
    wait: &mut Option<String>,
) -> WaveState {
    let has_it = |instance: &&Instance| {
        instance
            .version
            .as_ref()
            .is_some_and(|pin| !lockstep.order.is_newer(leg.version, pin))
    };
    let progress = WaveProgress {
        has_moved: members.iter().all(has_it),
        has_obstacle: members.iter().any(|instance| instance.obstacle().is_some()),
        is_next,
    };
    let selects = |id: &InstanceId| members.iter().any(|instance| instance.id == *id);
    WaveState::of(progress, || {
        match lockstep.admit_wave(&leg.stage, leg.version, &selects) {
            Ok(()) => WaveState::Ready,
            Err(error) if error.is_waiting() => {
                let what = if error.has_cause(Cause::Waiting) {
                    "the soak time"
                } else {
                    "an apply"
                };
                *wait = Some(format!("{what} before {}", leg.stage));
                project
                    .observer
                    .notice_all(error.map(|problem| Diagnostic::note(problem.message)));
                WaveState::Waiting
            }
            Err(error) => {
                project.observer.notice_all(error);
                WaveState::Stopped
            }
        }
    })
}

fn report_left_out<'i>(project: &Project<'_>, instances: impl Iterator<Item = &'i Instance>) {
    let mut unordered = BTreeSet::new();
    for instance in instances {
        if let Some(obstacle) = instance.obstacle() {
            project.observer.notice(obstacle.diagnostic.clone());
        }
        if !instance
            .stage
            .as_ref()
            .is_some_and(|stage| project.pipeline.contains(stage))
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

/// By the component's last source in the manifests, or else by the first root that calls it.
fn newest_published(snapshot: &Snapshot<'_>, component: &ComponentId) -> Result<Version> {
    let only = ComponentFilter(vec![component.clone()]);
    let vendored = Error::collect(upstream::of_packages(snapshot, &only)?)?;
    let mut newest = vendored
        .into_iter()
        .rev()
        .find_map(|mut upstream| upstream.releases.pop());
    if newest.is_none() {
        for (instance, tags) in upstream::of_modules(snapshot, &only) {
            match tags {
                Ok(tags) => {
                    newest =
                        newest.or_else(|| releases::among(&tags, instance.version.as_ref()).pop());
                }
                Err(error) => snapshot.project.observer.notice_all(error),
            }
        }
    }
    newest.ok_or_else(|| {
        Diagnostic::error(format!("no published version of {component} was found"))
            .hint(format!(
                "name one: `vend rollout {}@VERSION`",
                component.argument()
            ))
            .into()
    })
}
