//! The scheduler: lays out what is due as waves, and says which waves may go next.
//!
//! It is a pure function of the history, so any machine reaches the same schedule at any time. A
//! rollout of one component is a train with one member, and goes through the same code. The only
//! differences are that each of its versions travels alone, and that it has one pull request at a
//! time where trains have one for each stage.
//!
//! ```text
//! dev      vpc 2, db 2   done
//! staging  vpc 2, db 2   ready      (its queue's next wave)
//! prod     vpc 2, db 2   pending
//! ```

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Display;

use indexmap::IndexMap;

use super::waves::{AwaitedApply, Queue, Schedule, Trial, Wave, WaveMove, WaveState};
use super::{Priority, Route, rollout_of, train_of};
use crate::history::applies::LandedMove;
use crate::history::receipt::Receipt;
use crate::history::record::{Rollout, TrainId};
use crate::history::{ApplyState, Step, Timeline};
use crate::model::ComponentId;
use crate::model::{
    Diagnostic, InstanceId, Pipeline, PipelineName, RelPath, Result, Stage, Suggestion, Version,
};
use crate::policy::admission::{self, Grounds, Refusal};
use crate::policy::{InstanceHistory, Lockstep};
use crate::stacks::needs::{Applied, Needs};
use crate::syntax::glob::{Glob, any_match};

/// A component of one pipeline, with the versions that are due for it in each stage.
pub struct Member<'a> {
    pub lockstep: Lockstep<'a>,
    pub route: Route,
}

/// What the scheduler must know of an instance besides its history.
pub struct Placement {
    pub applied: Applied,
    /// The file that holds the instance's pin.
    pub file: Option<RelPath>,
    /// Whether an apply of any part of its stack applies the instance too.
    pub is_applied_with_stack: bool,
}

/// The inputs from which the schedule of one pipeline is computed.
pub struct Scheduler<'a, 'history> {
    pub members: &'a [Member<'history>],
    /// The rollout, if a single component is being rolled out by name instead of in trains.
    pub rollout: Option<&'a Rollout>,
    pub pipeline: &'a Pipeline,
    pub canaries: &'a [String],
    pub needs: &'a Needs,
    pub placement: &'a dyn Fn(&InstanceId) -> Option<Placement>,
    /// Lists the problems that would prevent editing an instance's pin to a version.
    pub obstacles: &'a dyn Fn(&InstanceId, &Version) -> Vec<Diagnostic>,
}

/// The versions of one train, keyed by the index of their component in [`Scheduler::members`].
type Versions<'a> = BTreeMap<usize, &'a Version>;

/// The trains that are due in one stage, in the order in which the stage takes them.
type DueTrains<'a> = IndexMap<&'a TrainId, (Priority, Versions<'a>)>;

struct WaveInstance<'a> {
    member: usize,
    id: &'a InstanceId,
    file: Option<RelPath>,
    from: Option<&'a Version>,
    to: &'a Version,
    /// Whether the instance still has to move. This is false once the instance has the version.
    moves: bool,
}

impl<'a, 'history> Scheduler<'a, 'history> {
    pub fn add_to(&self, schedule: &mut Schedule) -> Result<()> {
        let stages = self.pipeline.stages();
        let due: Vec<DueTrains<'a>> = stages.iter().map(|stage| self.due_in(stage)).collect();
        let mut trains: IndexMap<&TrainId, (bool, Versions<'a>)> = IndexMap::new();
        for (train, (priority, versions)) in due.iter().rev().flatten() {
            let (is_new, all) = trains.entry(train).or_insert((true, Versions::new()));
            *is_new &= matches!(priority, Priority::New(_));
            all.extend(versions);
        }
        let target = self
            .rollout
            .map(|rollout| (TrainId::of_version(&rollout.to), &rollout.to));
        if let Some((train, version)) = &target {
            // A rollout shows its version's waves even when all are done.
            trains.insert(train, (false, Versions::from([(0, *version)])));
            trains.sort_by_cached_key(|_, (_, versions)| {
                self.members[0].lockstep.order.rank(versions[&0])
            });
        }
        let first = schedule.waves.len();
        let mut pins = HashMap::new();
        for (train, (is_new, all)) in &trains {
            let untaken = all.iter().filter(|(member, version)| {
                !self.members[**member].lockstep.ledger.has_run(version)
            });
            let untaken: BTreeMap<_, _> = untaken
                .map(|(member, version)| {
                    (
                        self.members[*member].lockstep.component().clone(),
                        (*version).clone(),
                    )
                })
                .collect();
            for (stage, due) in stages.iter().zip(&due) {
                let instances = self.instances(
                    stage,
                    all,
                    due.get(train).map(|(_, versions)| versions),
                    &mut pins,
                );
                for group in groups(instances, self.canaries, self.needs)? {
                    schedule.waves.push(Wave {
                        is_new: *is_new,
                        untaken: untaken.clone(),
                        ..self.wave(train, stage, group)
                    });
                }
            }
        }
        let waves = &mut schedule.waves[first..];
        let mut queues = match self.rollout {
            Some(_) => Vec::from_iter(self.rollout_queue(waves)),
            None => (0..stages.len())
                .map(|place| self.stage_queue(waves, &due, place))
                .collect(),
        };
        for index in queues.iter_mut().flat_map(|queue| &mut queue.next) {
            *index += first;
        }
        schedule
            .needing_receipts
            .extend(self.needing_receipts(&queues));
        schedule.queues.extend(queues);
        for Member { route, .. } in self.members {
            schedule.excluded.extend(route.halts.iter().cloned());
        }
        Ok(())
    }

    /// Lists the moves whose receipts could change a verdict, in addition to the moves that
    /// `queues` wait for.
    fn needing_receipts(&self, queues: &[Queue]) -> Vec<LandedMove> {
        // Whether a version that has been left was skipped shows only beside the applies before and after it.
        let awaited = queues
            .iter()
            .flat_map(|queue| &queue.awaited)
            .map(|awaited| &awaited.landed);
        let left: BTreeSet<&InstanceId> = awaited
            .filter(|landed| landed.until.is_some())
            .map(|landed| &landed.id)
            .collect();
        let mut moves = Vec::new();
        for (lockstep, timeline) in self
            .timelines()
            .filter(|(_, timeline)| timeline.now().is_enabled())
        {
            let is_behind =
                !timeline.applies.is_empty() && timeline.state_of_pin() == ApplyState::Missing;
            if self.pipeline.requires_applied(&timeline.stage)
                || is_behind
                || left.contains(&timeline.id)
            {
                moves.extend(LandedMove::since_last_receipt(
                    lockstep.component(),
                    timeline,
                ));
            }
        }
        moves
    }

    fn due_in(&self, stage: &Stage) -> DueTrains<'a> {
        let mut trains = DueTrains::new();
        for (index, member) in self.members.iter().enumerate() {
            for due in member.route.due.get(stage).into_iter().flatten() {
                let (priority, versions) = trains
                    .entry(&due.train)
                    .or_insert((due.priority, Versions::new()));
                *priority = due.priority.min(*priority);
                versions.entry(index).or_insert(&due.version);
            }
        }
        trains.sort_by(|_, (one, _), _, (other, _)| one.cmp(other));
        trains
    }

    /// Lists the instances of a stage that a train moves, or has moved. `pins` holds the version
    /// that each instance will have once the earlier waves are done.
    fn instances(
        &self,
        stage: &Stage,
        all: &Versions<'a>,
        due: Option<&Versions<'a>>,
        pins: &mut HashMap<&'a InstanceId, &'a Version>,
    ) -> Vec<(Applied, WaveInstance<'a>)> {
        let mut instances = Vec::new();
        for (&member, &version) in all {
            let lockstep = &self.members[member].lockstep;
            let due = due.and_then(|due| due.get(&member)).copied();
            let to = due.unwrap_or(version);
            for history in lockstep
                .present(stage)
                .filter(|history| self.takes_part(history))
            {
                let (moves, has_it) = match self.rollout {
                    // The named version is put to every instance, so that the rules say why one
                    // cannot take it.
                    Some(rollout) if rollout.to == *to => (
                        due.is_some() && lockstep.is_below(history, to),
                        !lockstep.is_below(history, to) && lockstep.runs_in(stage),
                    ),
                    rollout => (
                        due.is_some() && lockstep.would_take(history, to),
                        rollout.is_none() && history.took(to).is_some(),
                    ),
                };
                let from = if moves {
                    pins.insert(history.id(), to).or(history.pin())
                } else {
                    history.kept().take_while(|kept| *kept != to).last()
                };
                if (moves || has_it)
                    && let Some(Placement { applied, file, .. }) = (self.placement)(history.id())
                {
                    instances.push((
                        applied,
                        WaveInstance {
                            member,
                            id: history.id(),
                            file,
                            from,
                            to,
                            moves,
                        },
                    ));
                }
            }
        }
        instances
    }

    /// Whether the instance belongs to the rollout. A rollout with `--from` leaves out the
    /// instances that are on other versions.
    fn takes_part(&self, instance: &InstanceHistory<'_>) -> bool {
        let Some(Rollout {
            to,
            from: Some(from),
        }) = self.rollout
        else {
            return true;
        };
        instance
            .pin()
            .is_some_and(|pin| pin.as_str() == from || pin == to)
            || instance
                .timeline
                .steps
                .last()
                .is_some_and(|step| rollout_of(step) == self.rollout)
    }

    fn wave(
        &self,
        train: &TrainId,
        stage: &Stage,
        Group {
            canary,
            members: mut instances,
        }: Group<WaveInstance<'a>>,
    ) -> Wave {
        let is_done = instances.iter().all(|instance| !instance.moves);
        instances.retain(|instance| instance.moves || is_done);
        let mut components = Vec::new();
        let mut trials = Vec::new();
        for own in instances.chunk_by(|a, b| a.member == b.member) {
            let lockstep = &self.members[own[0].member].lockstep;
            components.push(WaveMove {
                member: own[0].member,
                component: lockstep.component().clone(),
                from: own
                    .iter()
                    .filter_map(|instance| instance.from)
                    .min_by_key(|from| lockstep.order.rank(from))
                    .cloned(),
                to: own[0].to.clone(),
                instances: own.iter().map(|instance| instance.id.clone()).collect(),
            });
            trials.extend(lockstep.trials(stage, own[0].to));
        }
        let locksteps = self.members.iter().map(|member| &member.lockstep);
        let moving = instances.iter().filter(|instance| instance.moves);
        let stuck: Vec<Diagnostic> = moving
            .flat_map(|instance| (self.obstacles)(instance.id, instance.to))
            .collect();
        Wave {
            repository: None,
            pipeline: self.pipeline_name(),
            train: train.clone(),
            stage: stage.clone(),
            canary,
            version: (components.len() == 1).then(|| components[0].to.clone()),
            components,
            dropped: locksteps
                .filter(|lockstep| !is_done && lockstep.is_in(stage))
                .filter_map(|lockstep| lockstep.dropped_from(train, stage))
                .collect(),
            stacks: instances
                .iter()
                .map(|instance| instance.id.stack.clone())
                .collect(),
            instances: instances
                .iter()
                .map(|instance| instance.id.clone())
                .collect(),
            files: instances
                .iter()
                .filter_map(|instance| instance.file.clone())
                .collect(),
            state: if is_done {
                WaveState::Done
            } else if stuck.is_empty() {
                WaveState::Pending
            } else {
                WaveState::Stopped
            },
            is_new: false,
            untaken: BTreeMap::new(),
            trials,
            stuck,
        }
    }

    fn pipeline_name(&self) -> Option<PipelineName> {
        self.members.first()?.lockstep.ledger.pipeline.clone()
    }

    /// Builds the single queue of a rollout, which takes its waves one after another. The rollout
    /// does not begin while a later wave is known to be stuck, and it is complete only once its
    /// last wave has been applied.
    fn rollout_queue(&self, waves: &mut [Wave]) -> Option<Queue> {
        let next = waves.iter().position(|wave| wave.state != WaveState::Done);
        let decisive = next.map_or(waves.last(), |index| waves.get(index))?;
        let stage = decisive.stage.clone();
        let awaited = self.awaited(&stage, Some(decisive));
        let mut queue = self.queue(waves, &stage, Vec::from_iter(next), awaited);
        queue
            .stops
            .extend(waves.iter().flat_map(|wave| wave.stuck.clone()));
        Some(queue)
    }

    fn stage_queue(&self, waves: &mut [Wave], due: &[DueTrains<'a>], place: usize) -> Queue {
        let stage = &self.pipeline.stages()[place];
        // A train waits while an earlier stage has any of it to take.
        let has_arrived = |train: &TrainId, versions: &Versions<'a>| {
            due[..place].iter().flatten().all(|(other, (_, theirs))| {
                *other != train
                    && theirs
                        .iter()
                        .all(|(member, version)| versions.get(member) != Some(version))
            })
        };
        let are_all_new = due[place]
            .values()
            .all(|(priority, _)| matches!(priority, Priority::New(_)));
        let candidates = due[place]
            .iter()
            .take(if are_all_new { due[place].len() } else { 1 });
        let next: Vec<usize> = candidates
            .filter(|(train, (_, versions))| has_arrived(train, versions))
            .filter_map(|(train, _)| {
                waves.iter().position(|wave| {
                    wave.stage == *stage && wave.train == **train && wave.state != WaveState::Done
                })
            })
            .collect();
        let awaited = self.awaited(stage, next.first().map(|index| &waves[*index]));
        Queue {
            has_waves: !due[place].is_empty(),
            ..self.queue(waves, stage, next, awaited)
        }
    }

    /// Builds a queue. The first of the `next` waves is checked against the promotion rules, and
    /// waves whose applies failed are marked as failed.
    fn queue(
        &self,
        waves: &mut [Wave],
        stage: &Stage,
        next: Vec<usize>,
        awaited: Vec<AwaitedApply>,
    ) -> Queue {
        let failures: Vec<Receipt> = awaited
            .iter()
            .filter_map(|awaited| awaited.failure.clone())
            .collect();
        let mut stops = Vec::new();
        let mut waits = Vec::new();
        if !failures.is_empty() {
            stops.push(self.failed_applies(&failures));
        }
        if let Some(wave) = next
            .first()
            .map(|index| &mut waves[*index])
            .filter(|wave| wave.stuck.is_empty())
        {
            if failures.is_empty() {
                for refusal in wave
                    .components
                    .iter()
                    .filter_map(|moving| self.admit(stage, moving).err())
                {
                    if refusal.violation.is_temporary() {
                        waits.push(refusal.diagnostic);
                    } else {
                        stops.push(refusal.diagnostic);
                    }
                }
            }
            wave.state = if !stops.is_empty() {
                WaveState::Stopped
            } else if waits.is_empty() {
                WaveState::Ready
            } else {
                WaveState::Waiting
            };
        }
        for wave in waves
            .iter_mut()
            .filter(|wave| wave.state == WaveState::Done)
        {
            let has_failed = |moved: &WaveMove| {
                failures.iter().any(|failure| {
                    failure.version == moved.to && moved.instances.contains(&failure.id)
                })
            };
            if wave.components.iter().any(has_failed) {
                wave.state = WaveState::Failed;
            }
        }
        let steps = self
            .timelines()
            .filter(|(_, timeline)| timeline.stage == *stage)
            .flat_map(|(_, timeline)| &timeline.steps);
        let merged: BTreeSet<_> = steps
            .filter(|step| train_of(step).is_some())
            .map(|step| step.sequence.position)
            .collect();
        Queue {
            pipeline: self.pipeline_name(),
            stage: stage.clone(),
            merged: merged.len(),
            has_waves: !next.is_empty(),
            next,
            awaited,
            stops,
            waits,
        }
    }

    /// Describes failed applies. The hints name only the applies that failed, so that nobody
    /// records an apply that never ran.
    fn failed_applies(&self, failures: &[Receipt]) -> Diagnostic {
        let mut stacks: BTreeMap<&ComponentId, BTreeSet<&str>> = BTreeMap::new();
        for failure in failures {
            stacks
                .entry(&failure.component)
                .or_default()
                .insert(&failure.id.stack);
        }
        let record = stacks.into_iter().map(|(component, stacks)| {
            format!(
                "if a later apply has succeeded, record that: `{}`",
                Suggestion::Applied(component, stacks)
            )
        });
        admission::failure(failures, self.members[0].lockstep.ledger.remote.as_deref())
            .hints(record)
            .hint("or go back with `vend rollback`, and skip the version with `vend reject`")
    }

    fn lockstep_of(&self, moving: &WaveMove) -> &'a Lockstep<'history> {
        &self.members[moving.member].lockstep
    }

    /// Checks one move of a wave against the promotion rules. A wave never takes a held version,
    /// because a scheduled job must not undo a person's rollback.
    fn admit(&self, stage: &Stage, moving: &WaveMove) -> Result<(), Box<Refusal>> {
        let lockstep = self.lockstep_of(moving);
        let ids: BTreeSet<&InstanceId> = moving.instances.iter().collect();
        let movers: Vec<_> = lockstep
            .present(stage)
            .filter(|instance| ids.contains(instance.id()))
            .collect();
        lockstep.admit_all(&movers, &moving.to, Grounds::Routine)
    }

    fn timelines(&self) -> impl Iterator<Item = (&'a Lockstep<'history>, &'a Timeline)> {
        self.members.iter().flat_map(|Member { lockstep, .. }| {
            lockstep
                .ledger
                .timelines
                .iter()
                .map(move |timeline| (lockstep, timeline))
        })
    }

    /// Lists the moves that must be applied before `wave` goes to `stage`. These are the earlier
    /// moves to the wave's versions, the earlier moves of the same rollout or train, and the last
    /// train that reached the stage.
    fn awaited(&self, stage: &Stage, wave: Option<&Wave>) -> Vec<AwaitedApply> {
        let before = self.pipeline.before(stage);
        let mut steps: Vec<(&Lockstep<'history>, &Timeline, &Step)> = Vec::new();
        let mut commits: BTreeMap<&str, BTreeMap<_, &String>> = BTreeMap::new();
        for (lockstep, timeline) in self.timelines() {
            let Some(step) = timeline.steps.last() else {
                continue;
            };
            if let Some(commit) = step.commit.as_ref().filter(|commit| commit.has_landed) {
                commits
                    .entry(&timeline.id.stack)
                    .or_default()
                    .insert(step.sequence.position, &commit.id);
            }
            let is_awaited = match self.rollout {
                Some(_) => rollout_of(step) == self.rollout,
                None => train_of(step).is_some_and(|train| {
                    timeline.stage == *stage
                        || (before.contains(&timeline.stage)
                            && wave.is_some_and(|wave| wave.train == train.id))
                }),
            };
            if is_awaited
                && step
                    .to
                    .running()
                    .is_some_and(|version| !lockstep.is_rejected(version))
            {
                steps.push((lockstep, timeline, step));
            }
        }
        for moving in wave.into_iter().flat_map(|wave| &wave.components) {
            let lockstep = self.lockstep_of(moving);
            let own = lockstep.steps_to_await(stage, &moving.to).into_iter();
            steps.extend(own.map(|(timeline, step)| (lockstep, timeline, step)));
        }
        let mut seen = BTreeSet::new();
        steps.retain(|(_, timeline, step)| seen.insert((&timeline.id, step.sequence)));
        let mut all = Vec::new();
        for (lockstep, timeline, step) in steps {
            let Some(mut awaited) = AwaitedApply::of(lockstep.component(), timeline, step) else {
                continue;
            };
            if (self.placement)(&timeline.id)
                .is_some_and(|placement| placement.is_applied_with_stack)
            {
                let later = commits
                    .get(&*timeline.id.stack)
                    .into_iter()
                    .flatten()
                    .rev()
                    .take_while(|(position, _)| **position > step.sequence.position);
                awaited.landed.with_its_root = later.map(|(_, commit)| (*commit).clone()).collect();
            }
            all.push(awaited);
        }
        all
    }
}

impl<'a> Lockstep<'a> {
    /// The instances of `stage` and of all stages before it.
    fn up_to<'s>(&'s self, stage: &'s Stage) -> impl Iterator<Item = &'s InstanceHistory<'a>> {
        self.pipeline
            .up_to(stage)
            .flat_map(|stage| self.present(stage))
    }

    /// Lists the stacks, in `stage` and the earlier stages, that have taken `version`, and how long
    /// each has had it applied.
    pub fn trials(&self, stage: &Stage, version: &Version) -> Vec<Trial> {
        let mut trials = Vec::new();
        for instance in self
            .up_to(stage)
            .filter(|instance| instance.took(version).is_some())
        {
            let applied = match instance.state_of(version) {
                ApplyState::Applied(receipt) => Some(receipt.run.time),
                ApplyState::Missing | ApplyState::Failed(_) => None,
            };
            let successes = instance
                .timeline
                .applies
                .iter()
                .map(|apply| &apply.receipt)
                .filter(|receipt| receipt.is_success());
            let replaced = successes
                .filter(|receipt| receipt.version != *version)
                .map(|receipt| receipt.run.time)
                .find(|time| Some(*time) > applied);
            trials.push(Trial {
                component: self.component().clone(),
                version: version.clone(),
                stage: instance.stage().clone(),
                stack: instance.id().stack.clone(),
                applied_for: applied
                    .map(|since| replaced.unwrap_or(self.now).duration_since(since)),
            });
        }
        trials
    }

    /// Lists the steps that must be applied before `stage` continues with `version`. These are the
    /// steps that moved an instance to that version or past it.
    fn steps_to_await(&self, stage: &Stage, version: &Version) -> Vec<(&'a Timeline, &'a Step)> {
        let mut steps = Vec::new();
        for instance in self.up_to(stage) {
            let moves = instance.timeline.moves();
            // An instance that was created on a version never moved to it, so there is no commit
            // whose apply to wait for.
            let awaited = if instance.took(version).is_some() {
                moves
                    .filter(|(from, step)| {
                        from.version().is_some() && step.to.version() == Some(version)
                    })
                    .last()
            } else if instance
                .pin()
                .is_some_and(|pin| self.order.is_newer(pin, version))
            {
                moves.last().filter(|(from, _)| from.version().is_some())
            } else {
                None
            };
            steps.extend(awaited.map(|(_, step)| (instance.timeline, step)));
        }
        steps
    }
}

/// Members of a stage that can be applied side by side.
struct Group<T> {
    canary: bool,
    members: Vec<T>,
}

/// Splits one stage's members into waves. Canaries go first, and each member goes after the members
/// that it depends on.
fn groups<T>(
    members: Vec<(Applied, T)>,
    canaries: &[String],
    needs: &Needs,
) -> Result<Vec<Group<T>>> {
    let canaries = Glob::all(canaries)?;
    let all = members.iter().map(|(applied, _)| applied.clone()).collect();
    let depths = depths(&all, needs)?;
    let mut groups = BTreeMap::new();
    for (applied, member) in members {
        let canary = any_match(&canaries, &applied.stack);
        let group = groups
            .entry((!canary, depths[&applied]))
            .or_insert_with(|| Group {
                canary,
                members: Vec::new(),
            });
        group.members.push(member);
    }
    Ok(groups.into_values().collect())
}

/// Computes, for each member, the length of the longest chain of members that must be applied
/// before it. A dependency through a node that is not a member still counts.
fn depths<'n, N: Ord + Display>(
    members: &'n BTreeSet<N>,
    needs: &'n BTreeMap<N, BTreeSet<N>>,
) -> Result<BTreeMap<&'n N, usize>> {
    let mut depths: BTreeMap<&N, usize> = BTreeMap::new();
    let needed = |node: &N| needs.get(node).into_iter().flatten();
    for member in members {
        let mut path = vec![member];
        while let Some(&node) = path.last() {
            let Some(open) = needed(node).find(|need| !depths.contains_key(need)) else {
                let after =
                    needed(node).map(|need| depths[need] + usize::from(members.contains(need)));
                depths.insert(node, after.max().unwrap_or(0));
                path.pop();
                continue;
            };
            if let Some(start) = path.iter().position(|earlier| *earlier == open) {
                let cycle: Vec<String> = path[start..]
                    .iter()
                    .chain([&open])
                    .map(ToString::to_string)
                    .collect();
                return Diagnostic::error("the dependencies form a cycle")
                    .detail(cycle.join(" -> "))
                    .hint("remove one of these dependencies")
                    .fail();
            }
            path.push(open);
        }
    }
    Ok(depths)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::fixture::{Story, words};
    use crate::policy::trains::{Due, Goal};

    /// The waves as `stacks@version:state`. With no `target` the story's versions travel as trains,
    /// and version 9 enters as a new one if it is vendored. The stack `dev/stuck` cannot be edited.
    fn schedule(story: &str, target: Option<&str>) -> String {
        let story = Story::new(story);
        let lockstep = story.lockstep();
        let rollout = target.map(|target| {
            let (from, to) = target
                .split_once('>')
                .map_or((None, target), |(from, to)| (Some(from.to_owned()), to));
            Rollout {
                to: Version::new(to),
                from,
            }
        });
        let new = Version::new("9");
        let entering = Vec::from_iter(
            lockstep
                .order
                .knows(&new)
                .then(|| Due::new_release(new, TrainId::named("train", "9"), 0)),
        );
        let route = lockstep.route(rollout.as_ref().map_or(Goal::Trains(&entering), |rollout| {
            Goal::Version(&rollout.to)
        }));
        let mut schedule = Schedule::default();
        let scheduler = Scheduler {
            pipeline: lockstep.pipeline,
            members: &[Member { lockstep, route }],
            rollout: rollout.as_ref(),
            canaries: &["*/canary".to_owned()],
            needs: &Needs::new(),
            placement: &|id| {
                Some(Placement {
                    applied: Applied::root(&RelPath::new(&id.stack)),
                    file: None,
                    is_applied_with_stack: true,
                })
            },
            obstacles: &|id, _| {
                Vec::from_iter((&*id.stack == "dev/stuck").then(|| Diagnostic::error("stuck")))
            },
        };
        scheduler.add_to(&mut schedule).unwrap();
        words(schedule.waves.iter().map(|wave| {
            format!(
                "{}@{}:{}",
                Vec::from_iter(wave.stacks.clone()).join(","),
                wave.components[0].to,
                wave.state
            )
        }))
    }

    #[test]
    #[rustfmt::skip]
    fn a_rollout_takes_owed_versions_first_and_one_wave_at_a_time() {
        for (story, target, expected) in [
            ("dev/a: 1; prod/a: 1", "3", "dev/a@3:ready prod/a@3:pending"),
            ("dev/a: 1 2; prod/a: 1", "3", "prod/a@2:ready dev/a@3:pending prod/a@3:pending"),
            ("dev/a: 1 2; dev/b: 1; prod/a: 1", "3", "dev/b@2:ready prod/a@2:pending dev/a,dev/b@3:pending prod/a@3:pending"),
            ("dev/a: 1 2; prod/a: 1; rejected: 2", "3", "dev/a@3:ready prod/a@3:pending"),
            ("dev/a: 1 2; prod/a: 1; lockstep: previous-stage", "3", "dev/a@3:ready prod/a@3:pending"),
            ("dev/a: 1; sandbox/a: 1", "3", "dev/a@3:ready"),
            (
                "dev/a: 1 2 3; staging/a: 1; staging/b: 1 3; prod/a: 1",
                "3",
                "staging/a@2:ready dev/a@3:done staging/a@3:pending prod/a@3:pending",
            ),
            ("dev/a: 1; dev/canary: 1", "3", "dev/canary@3:ready dev/a@3:pending"),
            ("dev/a: 1; dev/b: 2", "1>3", "dev/a@3:ready"),
            ("dev/a: 1 3; prod/a: 1 3", "3", "dev/a@3:done prod/a@3:done"),
        ] {
            assert_eq!(
                schedule(&format!("{story}; vendored: 3"), Some(target)),
                expected,
                "{story}"
            );
        }
    }

    #[test]
    #[rustfmt::skip]
    fn the_next_wave_is_put_to_the_rule_book() {
        for (story, expected) in [
            ("dev/a: 1 3; prod/a: 1; soak: 30d", "dev/a@3:done prod/a@3:waiting"),
            ("dev/a: 1 3; prod/a: 1; applied: dev", "dev/a@3:done prod/a@3:waiting"),
            ("dev/a: 1 3!; prod/a: 1", "dev/a@3:failed prod/a@3:stopped"),
            ("dev/a: 1 3; prod/a: 1 3 1", "dev/a@3:done prod/a@3:stopped"),
            ("dev/a: 1 3; prod/a: 1; rejected: 3", "dev/a@3:done prod/a@3:stopped"),
            ("dev/a: 1 4; prod/a: 1", "dev/a@3:done prod/a@3:stopped"),
            ("dev/stuck: 1; prod/a: 1", "dev/stuck@3:stopped prod/a@3:pending"),
        ] {
            assert_eq!(
                schedule(&format!("{story}; vendored: 3"), Some("3")),
                expected,
                "{story}"
            );
        }
    }

    #[test]
    #[rustfmt::skip]
    fn each_stage_has_its_own_next_train() {
        for (story, expected) in [
            ("dev/a: 1; prod/a: 1", ""),
            ("dev/a: 1 2; prod/a: 1; vendored: 9", "dev/a@2:done prod/a@2:ready dev/a@9:ready prod/a@9:pending"),
            ("dev/a: 1 2 3; prod/a: 1", "dev/a@2:done prod/a@2:ready dev/a@3:done prod/a@3:pending"),
            ("dev/a: 1 2; prod/a: 1 2 1", ""),
            ("dev/a: 1 2!; prod/a: 1", "dev/a@2:failed prod/a@2:stopped"),
        ] {
            assert_eq!(schedule(story, None), expected, "{story}");
        }
    }

    /// The members are a, b and c, and `b>a` says that b needs a.
    #[test]
    fn canaries_go_first_and_needs_before_those_who_have_them() {
        let applied = |name: &str| Applied::root(&RelPath::new(name));
        for (canary, needed, expected) in [
            ("", "", "abc"),
            ("c", "", "c ab"),
            ("", "b>a c>b", "a b c"),
            ("", "a>x x>c", "bc a"),
            ("", "a>b b>a", "the dependencies form a cycle"),
        ] {
            let mut needs = Needs::new();
            for (later, earlier) in needed.split(' ').filter_map(|pair| pair.split_once('>')) {
                needs
                    .entry(applied(later))
                    .or_default()
                    .insert(applied(earlier));
            }
            let members = ["a", "b", "c"].map(|name| (applied(name), name)).into();
            let found = match groups(members, &[canary.to_owned()], &needs) {
                Ok(groups) => words(groups.iter().map(|group| group.members.concat())),
                Err(error) => error.message().to_owned(),
            };
            assert_eq!(found, expected, "{needed}");
        }
    }
}
