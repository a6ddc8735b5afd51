//! Finds each pipeline's components, boards their releases, and lays their trains out as waves.

mod waves;

use std::collections::{BTreeMap, BTreeSet};

use super::boarding::ReleasePicker;
use super::candidates::{Start, Upstreams};
use super::timetable::Timetable;
use crate::history::timeline::Position;
use crate::model::{ComponentId, Digest, PipelineName, Result, Version};
use crate::ops::rollout::Off;
use crate::ops::rollout::awaited::needing_receipts;
use crate::ops::rollout::describe::branch_word;
use crate::policy::Lockstep;
use crate::policy::trains::{Due, Route, train_of};
use crate::project::{Component, Project, Snapshot};
use crate::stacks::{self, Callers, Instance};
use crate::syntax::glob::{Glob, any_match};

/// The name of the train for all components that the settings put in no other.
const COMMON_TRAIN: &str = "train";

/// Whether upstream is asked for releases.
#[derive(Clone, Copy, PartialEq)]
pub enum Boarding {
    Open,
    Closed,
}

/// A component of one pipeline that trains can move.
struct Rider<'a> {
    component: &'a Component<'a>,
    lockstep: Lockstep<'a>,
    /// The versions that its first stage is to take.
    entering: Vec<Due>,
    route: Route,
}

impl<'a> Rider<'a> {
    fn new(component: &'a Component<'a>, entering: Vec<Due>) -> Self {
        let mut candidates = component.candidates();
        candidates
            .available
            .extend(entering.iter().map(|due| due.version.clone()));
        let lockstep = component.lockstep_with(candidates);
        let mut route = lockstep.route(&entering);
        // A provider that moved with others by hand still goes on alone.
        if component.instances().any(Instance::is_provider) {
            let own = branch_word(component.id().as_str());
            for due in route
                .due
                .values_mut()
                .flatten()
                .filter(|due| !due.train.starts_with(&own))
            {
                due.train = format!("{own}-{}", due.train);
            }
        }
        Self {
            component,
            lockstep,
            entering,
            route,
        }
    }

    fn off(&self, version: Option<&Version>, why: String, command: Option<String>) -> Off {
        off(self.component, version, why, command)
    }
}

fn off(
    component: &Component<'_>,
    version: Option<&Version>,
    why: String,
    command: Option<String>,
) -> Off {
    Off {
        component: component.id().clone(),
        version: version.cloned(),
        pipeline: component.ledger().pipeline.clone(),
        why,
        command,
    }
}

pub fn all(project: &Project<'_>, only: Option<&str>, boarding: Boarding) -> Result<Timetable> {
    let snapshot = project.snapshot()?;
    snapshot.require_every_stack()?;
    snapshot.require_readable_history()?;
    let only = only.map(|name| snapshot.find_pipeline(name)).transpose()?;
    let excluded = Glob::all(&project.settings.rollout.exclude)?;
    let mut components = snapshot.components_as_seen()?;
    components.retain(|component| !any_match(&excluded, component.id().as_str()));
    let mut timetable = Timetable::default();
    let mut pipelines: BTreeMap<Option<PipelineName>, Vec<Component<'_>>> = BTreeMap::new();
    for part in components.iter().flat_map(Component::by_pipeline) {
        let pipeline = part.ledger().pipeline.clone();
        if (only.is_none() || pipeline == only) && can_ride(&snapshot, &part, &mut timetable.off) {
            pipelines.entry(pipeline).or_default().push(part);
        }
    }
    let mut asked: BTreeSet<ComponentId> = pipelines
        .values()
        .flatten()
        .map(|part| part.id().clone())
        .collect();
    if boarding == Boarding::Closed {
        asked.clear();
    }
    let upstreams = Upstreams::ask(&snapshot, asked.into_iter().collect())?;
    let needs = stacks::needs(snapshot.inputs(), &snapshot.stacks)?;
    for (pipeline, parts) in &pipelines {
        let mut promised = promised(parts);
        let mut riders: Vec<Rider<'_>> = parts
            .iter()
            .map(|part| Rider::new(part, promised.remove(part.id()).unwrap_or_default()))
            .collect();
        if boarding == Boarding::Open {
            board(&snapshot, &upstreams, &mut riders, &mut timetable)?;
        }
        for rider in &riders {
            timetable
                .needing_receipts
                .extend(needing_receipts(&rider.lockstep));
            for (version, halt) in &rider.route.halts {
                timetable.off.push(rider.off(
                    Some(version),
                    halt.message.clone(),
                    halt.hints.first().cloned(),
                ));
            }
        }
        waves::WaveLayout {
            snapshot: &snapshot,
            needs: &needs,
            pipeline: pipeline.as_ref(),
            riders: &riders,
        }
        .add_to(&mut timetable)?;
    }
    Ok(timetable)
}

/// One pin that cannot move would hold every other member of a train up for good.
fn can_ride(snapshot: &Snapshot<'_>, component: &Component<'_>, left_off: &mut Vec<Off>) -> bool {
    let pipeline = &snapshot.project.pipeline;
    let ordered: Vec<&Instance> = component
        .instances()
        .filter(|instance| {
            instance
                .stage
                .as_ref()
                .is_some_and(|stage| pipeline.contains(stage))
        })
        .collect();
    let stuck = ordered
        .iter()
        .find_map(|instance| match instance.obstacle() {
            Some(obstacle) => Some(format!("{}: {}", instance.id, obstacle.diagnostic.message)),
            None => (instance.enabled && instance.version.is_none())
                .then(|| format!("{} has no version", instance.id)),
        });
    let has_versions = ordered.iter().any(|instance| instance.version.is_some());
    let Some(why) = stuck.or(snapshot
        .require_every_instance(component.id())
        .err()
        .map(|error| error.message().to_owned()))
    else {
        return has_versions;
    };
    if has_versions {
        left_off.push(off(component, None, why, None));
    }
    false
}

/// The members that trains under way have named, for a later wave to take.
fn promised(components: &[Component<'_>]) -> BTreeMap<ComponentId, Vec<Due>> {
    let mut promised: BTreeMap<ComponentId, Vec<Due>> = BTreeMap::new();
    let steps = components
        .iter()
        .flat_map(|component| &component.ledger().timelines)
        .flat_map(|timeline| &timeline.steps);
    for step in steps {
        for (component, version) in train_of(step).into_iter().flat_map(|train| &train.to_come) {
            let own = promised.entry(component.clone()).or_default();
            if own.iter().all(|due| due.version != *version) {
                own.push(Due::with(version, step, 0));
            }
        }
    }
    promised
}

/// Gives each component that has nothing due in its first stage its next release, if it has one.
fn board(
    snapshot: &Snapshot<'_>,
    upstreams: &Upstreams<'_>,
    riders: &mut [Rider<'_>],
    timetable: &mut Timetable,
) -> Result<()> {
    let mut by_name: BTreeMap<String, Vec<(usize, Version)>> = BTreeMap::new();
    for (index, version) in next_releases(snapshot, upstreams, riders, timetable) {
        let name = train_name(snapshot, riders[index].component)?;
        by_name.entry(name).or_default().push((index, version));
    }
    // The train that left longest ago goes first, so that none waits for ever.
    let mut trains: Vec<_> = by_name.into_iter().collect();
    trains.sort_by_cached_key(|(name, _)| last_departure(riders, name));
    for (place, (name, members)) in trains.into_iter().enumerate() {
        let names: Vec<String> = members
            .iter()
            .map(|(index, version)| riders[*index].component.id().argument_at(version))
            .collect();
        let id = format!("{name}-{:.7}", Digest::of(names.join(" ")).hex());
        for (index, version) in members {
            let mut entering = std::mem::take(&mut riders[index].entering);
            entering.push(Due::boarding(version, id.clone(), place));
            riders[index] = Rider::new(riders[index].component, entering);
        }
    }
    Ok(())
}

/// The releases that board, by the places of their riders.
fn next_releases(
    snapshot: &Snapshot<'_>,
    upstreams: &Upstreams<'_>,
    riders: &[Rider<'_>],
    timetable: &mut Timetable,
) -> Vec<(usize, Version)> {
    let mut free = Vec::new();
    for (index, rider) in riders.iter().enumerate() {
        if let Some(stage) = rider.lockstep.first_stage()
            && rider.route.due[stage].is_empty()
            && let Some(pin) = rider.lockstep.pins(stage).pop()
        {
            free.push(Start {
                index,
                lockstep: &rider.lockstep,
                stage,
                pin,
            });
        }
    }
    let everyone = riders.iter().flat_map(|rider| rider.component.instances());
    let callers = Callers::new(snapshot.inputs(), everyone.collect());
    let mut releases = Vec::new();
    for (start, candidates) in free.iter().zip(upstreams.candidates(&free)) {
        let rider = &riders[start.index];
        let picker = ReleasePicker {
            snapshot,
            lockstep: start.lockstep,
            route: &rider.route,
            callers: &callers,
            stage: start.stage,
            instances: rider.component.instances().collect(),
        };
        match candidates {
            Ok(candidates) => {
                let chosen = picker.choose(&candidates, timetable);
                releases.extend(chosen.map(|version| (start.index, version)));
            }
            Err(error) => {
                let why = "its releases could not be listed".to_owned();
                timetable.off.push(rider.off(None, why, None));
                timetable.could_not_check(start.lockstep, start.stage, error);
            }
        }
    }
    releases
}

/// When a train of this name last moved anything.
fn last_departure(riders: &[Rider<'_>], name: &str) -> Option<Position> {
    let has_name = |id: &str| id.rsplit_once('-').is_some_and(|(own, _)| own == name);
    riders
        .iter()
        .flat_map(|rider| &rider.lockstep.ledger.timelines)
        .flat_map(|timeline| &timeline.steps)
        .filter(|step| train_of(step).is_some_and(|train| has_name(&train.id)))
        .map(|step| step.sequence.position)
        .max()
}

fn train_name(snapshot: &Snapshot<'_>, component: &Component<'_>) -> Result<String> {
    if component.instances().any(Instance::is_provider) {
        return Ok(branch_word(component.id().as_str()));
    }
    for train in &snapshot.project.settings.rollout.trains {
        if any_match(&Glob::all(&train.components)?, component.id().as_str()) {
            return Ok(branch_word(&train.name));
        }
    }
    Ok(COMMON_TRAIN.to_owned())
}
