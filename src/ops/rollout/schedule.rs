//! Gathers from a project what the scheduler needs: the members, and what each is to take.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::RolloutRequest;
use super::releases::{self, ReleasePicker};
use crate::history::Record;
use crate::history::record::{Rollout, TrainId};
use crate::model::settings::SETTINGS_FILE;
use crate::model::text::{after, list};
use crate::model::{
    ComponentId, Diagnostic, Error, InstanceId, PipelineName, Result, Spec, Stage, Suggestion,
    Version, VersionArg,
};
use crate::policy::InstanceHistory;
use crate::policy::trains::schedule::{Member, Placement, Scheduler};
use crate::policy::trains::waves::{Excluded, Queue, Schedule, WaveState};
use crate::policy::trains::{Due, Goal, train_of};
use crate::project::{Component, ComponentFilter, Project, Snapshot};
use crate::promotion::describe::branch_word;
use crate::stacks::needs::{Applied, Needs};
use crate::stacks::terraform::providers;
use crate::stacks::{self, Instance, LazyCallers};
use crate::syntax::glob::{Glob, any_match};
use crate::vendoring::typed_version::{self, Purpose};
use crate::vendoring::upstream::{self, Upstreams};

/// The name of the train for all components that the settings put in no other.
const COMMON_TRAIN: &str = "train";

/// The rollout of one component in one pipeline. It has at least one wave, and exactly one queue.
pub struct RolloutSchedule {
    pub component: ComponentId,
    pub rollout: Rollout,
    pub schedule: Schedule,
}

impl RolloutSchedule {
    pub fn queue(&self) -> &Queue {
        &self.schedule.queues[0]
    }

    /// Whether the first wave is a canary that has yet to be merged and applied.
    pub fn awaits_its_canary(&self) -> bool {
        let (first, later) = self.schedule.waves.split_at(1);
        let is_applied = first[0].state == WaveState::Done
            && self
                .queue()
                .awaited
                .iter()
                .all(|awaited| awaited.is_applied);
        first[0].canary && !is_applied && later.iter().all(|wave| wave.state != WaveState::Done)
    }
}

#[derive(Default)]
pub struct TrainSchedule {
    pub schedule: Schedule,
    /// What could not be read or asked.
    pub problems: Vec<Diagnostic>,
    /// The first stages for which some release could not be listed or checked.
    unchecked: BTreeSet<(Option<PipelineName>, Stage)>,
}

impl TrainSchedule {
    /// Whether a new train may lack a member only because its release could not be checked.
    pub fn is_unsure_of(&self, queue: &Queue) -> bool {
        self.unchecked
            .contains(&(queue.pipeline.clone(), queue.stage.clone()))
    }
}

/// Whether upstream is asked for the releases that would start new trains.
#[derive(Clone, Copy, PartialEq)]
pub enum NewReleases {
    Select,
    Skip,
}

fn lay_out(
    snapshot: &Snapshot<'_>,
    needs: &Needs,
    members: &[Member<'_>],
    rollout: Option<&Rollout>,
    schedule: &mut Schedule,
) -> Result<()> {
    let placement = |id: &InstanceId| {
        let instance = snapshot.stacks.get(id)?;
        Some(Placement {
            applied: Applied::of(instance),
            file: instance.location().map(|place| place.file),
            is_applied_with_stack: !instance.is_applied_alone(),
        })
    };
    let obstacles = |id: &InstanceId, version: &Version| {
        let instance = snapshot.stacks.get(id).filter(|_| rollout.is_some());
        instance
            .and_then(|instance| require_movable(snapshot, instance, version).err())
            .map(|error| error.diagnostics)
            .unwrap_or_default()
    };
    let project = snapshot.project;
    let scheduler = Scheduler {
        members,
        rollout,
        pipeline: &project.pipeline,
        canaries: &project.settings.rollout.canaries,
        needs,
        placement: &placement,
        obstacles: &obstacles,
    };
    scheduler.add_to(schedule)
}

fn require_movable(snapshot: &Snapshot<'_>, instance: &Instance, version: &Version) -> Result<()> {
    Error::unless_empty(
        instance
            .obstacle()
            .map(|obstacle| obstacle.diagnostic.clone()),
    )?;
    releases::require_within_constraints(snapshot, instance, version)
}

fn is_ordered(snapshot: &Snapshot<'_>, instance: &Instance) -> bool {
    instance
        .stage
        .as_ref()
        .is_some_and(|stage| snapshot.project.pipeline.contains(stage))
}

/// One schedule for each pipeline that has the target.
pub fn rollouts(project: &Project<'_>, target: &RolloutRequest) -> Result<Vec<RolloutSchedule>> {
    let snapshot = project.snapshot()?;
    if let Some(provider) = &project.provider_of_this_run
        && snapshot.stacks.of(provider).next().is_none()
    {
        snapshot.require_every_stack()?;
        return Diagnostic::error(format!(
            "no root has {provider} in its {}",
            providers::LOCK_FILE
        ))
        .hint("commit the lock files first; `vend check` lists the roots that lack one")
        .fail();
    }
    let component = snapshot
        .component(&target.spec.name)?
        .within(target.pipeline.as_deref())?;
    snapshot.require_readable_history()?;
    let id = component.id();
    let to = match typed_version::in_spec(&snapshot, id, &target.spec, Purpose::RollOut)? {
        Some(named) => named,
        None => newest_published(&snapshot, id)?,
    };
    let rollout = Rollout {
        to,
        from: target.from.clone(),
    };
    let unordered: BTreeSet<_> = component
        .instances()
        .filter(|instance| !is_ordered(&snapshot, instance))
        .map(|instance| &instance.id.stack)
        .collect();
    if !unordered.is_empty() {
        project.observer.notice(
            Diagnostic::note(format!(
                "these stacks are left out, because they are in no ordered stage: {}",
                list(unordered)
            ))
            .hint(format!(
                "give them a stage in {SETTINGS_FILE}, or move them with `vend promote`"
            )),
        );
    }
    let needs = stacks::needs(snapshot.inputs(), &snapshot.stacks)?;
    let mut all = Vec::new();
    for part in component.by_pipeline() {
        let lockstep = part.lockstep(Some(&rollout.to));
        let route = lockstep.route(Goal::Version(&rollout.to));
        let mut schedule = Schedule::default();
        lay_out(
            &snapshot,
            &needs,
            &[Member { lockstep, route }],
            Some(&rollout),
            &mut schedule,
        )?;
        if !schedule.waves.is_empty() {
            all.push(RolloutSchedule {
                component: id.clone(),
                rollout: rollout.clone(),
                schedule,
            });
        }
    }
    if all.is_empty() {
        let on = after(" on ", rollout.from);
        return Diagnostic::error(format!("no ordered stage has an instance of {id}{on}"))
            .hint(format!("`{}` lists them", Suggestion::StatusOfStacks(id)))
            .fail();
    }
    Ok(all)
}

fn newest_published(snapshot: &Snapshot<'_>, component: &ComponentId) -> Result<Version> {
    upstream::newest(snapshot, component)?.ok_or_else(|| {
        Diagnostic::error(format!("no published version of {component} was found"))
            .hint(format!(
                "name one: `{}`",
                Suggestion::Rollout(component, VersionArg::Placeholder, None)
            ))
            .into()
    })
}

/// The latest rollout that the history shows for a component in one pipeline.
pub struct LatestRollout {
    pub target: RolloutRequest,
    pub time: Timestamp,
    pub is_given_up: bool,
}

pub fn latest_rollouts(project: &Project<'_>) -> Result<Vec<LatestRollout>> {
    let snapshot = project.snapshot()?;
    snapshot.require_readable_history()?;
    let mut all = Vec::new();
    for part in snapshot
        .components_as_seen()?
        .iter()
        .flat_map(Component::by_pipeline)
    {
        let lockstep = part.lockstep(None);
        if let Some((rollout @ Rollout { to, .. }, time)) = lockstep.latest_rollout()
            && part.instances().next().is_some()
        {
            all.push(LatestRollout {
                target: recorded(&part, rollout),
                time,
                is_given_up: part.lockstep(Some(to)).is_rejected(to),
            });
        }
    }
    Ok(all)
}

/// The rollout that a pull request with these records belongs to. None if each of its moves has been
/// made, overtaken or rejected since.
pub fn still_due(project: &Project<'_>, records: &[Record]) -> Result<Option<RolloutRequest>> {
    let snapshot = project.snapshot()?;
    for record in records {
        let (Some(moved), Some(to)) = (record.as_move(), record.to()) else {
            continue;
        };
        for part in snapshot.component(record.component.as_str())?.by_pipeline() {
            let lockstep = part.lockstep(Some(to));
            let is_due = |instance: &InstanceHistory<'_>| {
                record.instances().contains(instance.id()) && lockstep.is_below(instance, to)
            };
            if let Some(rollout) = &moved.rollout
                && !lockstep.is_rejected(to)
                && lockstep.present(&moved.stage).any(is_due)
            {
                return Ok(Some(recorded(&part, rollout)));
            }
        }
    }
    Ok(None)
}

fn recorded(part: &Component<'_>, rollout: &Rollout) -> RolloutRequest {
    RolloutRequest {
        spec: Spec::new(part.id(), Some(&rollout.to)),
        from: rollout.from.clone(),
        pipeline: part.ledger().pipeline.as_ref().map(ToString::to_string),
    }
}

pub fn trains(
    project: &Project<'_>,
    only: Option<&str>,
    new_releases: NewReleases,
) -> Result<TrainSchedule> {
    let snapshot = project.snapshot()?;
    snapshot.require_every_stack()?;
    snapshot.require_readable_history()?;
    let only = only.map(|name| snapshot.find_pipeline(name)).transpose()?;
    let left_out = Glob::all(&project.settings.rollout.exclude)?;
    let mut components = snapshot.components_as_seen()?;
    components.retain(|component| !any_match(&left_out, component.id().as_str()));

    let mut planned = TrainSchedule::default();
    let mut pipelines: BTreeMap<Option<PipelineName>, Vec<Component<'_>>> = BTreeMap::new();
    for part in components.iter().flat_map(Component::by_pipeline) {
        let pipeline = part.ledger().pipeline.clone();
        if (only.is_none() || pipeline == only)
            && can_join(&snapshot, &part, &mut planned.schedule.excluded)
        {
            pipelines.entry(pipeline).or_default().push(part);
        }
    }
    let asked: BTreeSet<ComponentId> = pipelines
        .values()
        .flatten()
        .map(|part| part.id().clone())
        .collect();
    let is_selecting = new_releases == NewReleases::Select && !asked.is_empty();
    let upstreams = is_selecting
        .then(|| Upstreams::ask(&snapshot, &ComponentFilter(Vec::from_iter(asked))))
        .transpose()?;
    let needs = stacks::needs(snapshot.inputs(), &snapshot.stacks)?;
    for parts in pipelines.values() {
        let mut entering = promised(parts);
        let mut members: Vec<Member<'_>> = parts
            .iter()
            .zip(&entering)
            .map(|(part, entering)| member(part, entering))
            .collect();
        if let Some(upstreams) = &upstreams {
            let releases = next_releases(&snapshot, upstreams, parts, &members, &mut planned);
            for (index, due) in new_trains(&snapshot, parts, releases)? {
                entering[index].push(due);
                members[index] = member(&parts[index], &entering[index]);
            }
        }
        lay_out(&snapshot, &needs, &members, None, &mut planned.schedule)?;
    }
    Ok(planned)
}

/// A component as a member for the scheduler. `entering` are the versions that its first stage is
/// to take.
fn member<'a>(component: &'a Component<'a>, entering: &[Due]) -> Member<'a> {
    let mut candidates = component.candidates();
    candidates
        .available
        .extend(entering.iter().map(|due| due.version.clone()));
    let lockstep = component.lockstep_with(candidates);
    let mut route = lockstep.route(Goal::Trains(entering));
    // A provider that moved with other components by hand still goes on alone.
    if component.instances().any(Instance::is_provider) {
        for due in route.due.values_mut().flatten() {
            due.train = due.train.set_apart(&branch_word(component.id().as_str()));
        }
    }
    Member { lockstep, route }
}

/// Whether a component can go on a train. It cannot if any of its pins cannot be moved, since that
/// pin would block the other members for good.
fn can_join(
    snapshot: &Snapshot<'_>,
    component: &Component<'_>,
    excluded: &mut Vec<Excluded>,
) -> bool {
    let mut ordered = Vec::from_iter(component.instances());
    ordered.retain(|instance| is_ordered(snapshot, instance));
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
        excluded.push(Excluded::new(component.ledger(), None, why, None));
    }
    false
}

/// For each component, the versions that trains under way have named for a later wave to take.
fn promised(components: &[Component<'_>]) -> Vec<Vec<Due>> {
    let mut promised: BTreeMap<&ComponentId, Vec<Due>> = BTreeMap::new();
    for step in components
        .iter()
        .flat_map(|component| component.ledger().steps())
    {
        for (component, version) in train_of(step).into_iter().flat_map(|train| &train.to_come) {
            let own = promised.entry(component).or_default();
            if own.iter().all(|due| due.version != *version) {
                own.push(Due::with(version, step, 0));
            }
        }
    }
    components
        .iter()
        .map(|component| promised.remove(component.id()).unwrap_or_default())
        .collect()
}

/// The next release of each member that has nothing due in its first stage, by the member's place.
fn next_releases(
    snapshot: &Snapshot<'_>,
    upstreams: &Upstreams<'_>,
    parts: &[Component<'_>],
    members: &[Member<'_>],
    planned: &mut TrainSchedule,
) -> Vec<(usize, Version)> {
    let callers = LazyCallers::new(
        snapshot.inputs(),
        parts.iter().flat_map(Component::instances).collect(),
    );
    let mut pickers = Vec::new();
    for (index, Member { lockstep, route }) in members.iter().enumerate() {
        if let Some(stage) = lockstep.first_stage()
            && route.due[stage].is_empty()
            && let Some(pin) = lockstep.pins(stage).pop()
        {
            pickers.push((
                index,
                ReleasePicker {
                    snapshot,
                    lockstep,
                    route,
                    callers: &callers,
                    stage,
                    pin,
                    instances: parts[index].instances().collect(),
                },
            ));
        }
    }
    let candidates = releases::candidates(
        snapshot,
        upstreams,
        pickers
            .iter()
            .map(|(_, picker)| (picker.lockstep.component(), picker.pin)),
    );
    let mut chosen = Vec::new();
    for ((index, picker), candidates) in pickers.iter().zip(candidates) {
        let choice = picker.choose(candidates);
        chosen.extend(choice.version.map(|version| (*index, version)));
        planned.schedule.excluded.extend(choice.excluded);
        if !choice.problems.is_empty() {
            planned.unchecked.insert((
                picker.lockstep.ledger.pipeline.clone(),
                picker.stage.clone(),
            ));
            planned.problems.extend(choice.problems);
        }
    }
    chosen
}

/// Sorts new releases into trains by the names that the settings give.
fn new_trains(
    snapshot: &Snapshot<'_>,
    parts: &[Component<'_>],
    releases: Vec<(usize, Version)>,
) -> Result<Vec<(usize, Due)>> {
    let mut by_name: BTreeMap<String, Vec<(usize, Version)>> = BTreeMap::new();
    for (index, version) in releases {
        by_name
            .entry(train_name(snapshot, &parts[index])?)
            .or_default()
            .push((index, version));
    }
    // The train that moved longest ago goes first, so that none waits for ever.
    let steps = || parts.iter().flat_map(|part| part.ledger().steps());
    let mut trains = Vec::from_iter(by_name);
    trains.sort_by_cached_key(|(name, _)| {
        steps()
            .filter(|step| train_of(step).is_some_and(|train| train.id.has_name(name)))
            .map(|step| step.sequence.position)
            .max()
    });
    let mut entering = Vec::new();
    for (place, (name, members)) in trains.into_iter().enumerate() {
        let names: Vec<String> = members
            .iter()
            .map(|(index, version)| parts[*index].id().argument_at(version))
            .collect();
        let id = TrainId::named(&name, &names.join(" "));
        entering.extend(
            members
                .into_iter()
                .map(|(index, version)| (index, Due::new_release(version, id.clone(), place))),
        );
    }
    Ok(entering)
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
