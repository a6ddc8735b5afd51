//! From what is due in each stage of one pipeline to waves, and to the state of each stage's next.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use indexmap::{IndexMap, IndexSet};

use super::Rider;
use crate::history::{Step, Timeline};
use crate::model::text::shell_word;
use crate::model::{ComponentId, Error, InstanceId, PipelineName, Result, Stage, Version};
use crate::ops::rollout::awaited::Awaited;
use crate::ops::rollout::train::timetable::{Member, StageQueue, Timetable, TrainWave};
use crate::policy::applied;
use crate::policy::trains::{Turn, train_of};
use crate::policy::waves::{self, WaveState};
use crate::project::Snapshot;
use crate::stacks::Instance;
use crate::stacks::needs::{Applied, Needs};

/// How many later commits to a stack are asked whether they applied it.
const LATER_COMMITS: usize = 3;

/// The versions of one set, by the places of their riders.
type Members<'a> = BTreeMap<usize, &'a Version>;

/// One pipeline's components with their routes.
pub struct WaveLayout<'a> {
    pub snapshot: &'a Snapshot<'a>,
    pub needs: &'a Needs,
    pub pipeline: Option<&'a PipelineName>,
    pub riders: &'a [Rider<'a>],
}

/// A set that is due in a stage.
struct Set<'a> {
    turn: Turn,
    members: Members<'a>,
}

impl<'a> WaveLayout<'a> {
    pub fn add_to(&self, timetable: &mut Timetable) -> Result<()> {
        let stages = self.snapshot.project.pipeline.stages();
        let due: Vec<IndexMap<&str, Set<'a>>> =
            stages.iter().map(|stage| self.sets_due_in(stage)).collect();
        let trains: IndexSet<&str> = due
            .iter()
            .rev()
            .flat_map(|sets| sets.keys().copied())
            .collect();
        let first = timetable.waves.len();
        let mut pins = HashMap::new();
        for train in trains {
            let sets: Vec<&Set<'a>> = due.iter().filter_map(|sets| sets.get(train)).collect();
            let all: Members<'a> = sets.iter().flat_map(|set| set.members.clone()).collect();
            let is_boarding = sets.iter().all(|set| matches!(set.turn, Turn::Boarding(_)));
            for (stage, sets) in stages.iter().zip(&due) {
                let mut members = all.clone();
                members.retain(|rider, version| self.riders[*rider].lockstep.keeps(stage, version));
                members.extend(
                    sets.get(train)
                        .into_iter()
                        .flat_map(|set| set.members.clone()),
                );
                for wave in self.waves(train, stage, &members, sets.get(train), &mut pins)? {
                    timetable.waves.push(TrainWave {
                        is_boarding,
                        untaken: self.untaken(&all),
                        ..wave
                    });
                }
            }
        }
        for (place, stage) in stages.iter().enumerate() {
            // A set waits while an earlier stage has any of it to take.
            let is_here = |(train, set): (&&str, &Set<'a>)| {
                let earlier = due[..place].iter().flatten();
                earlier.clone().all(|(other, _)| other != train)
                    && earlier
                        .flat_map(|(_, other)| &other.members)
                        .all(|(rider, version)| set.members.get(rider) != Some(version))
            };
            // Of those that are boarding, any may stand in for one that turns out to be empty.
            let is_boarding = due[place]
                .values()
                .all(|set| matches!(set.turn, Turn::Boarding(_)));
            let takes = if is_boarding { due[place].len() } else { 1 };
            let sets = due[place].iter().take(takes);
            let next: Vec<&str> = sets
                .filter(|set| is_here(*set))
                .map(|(train, _)| *train)
                .collect();
            self.add_queue(timetable, first, stage, &next, !due[place].is_empty());
        }
        Ok(())
    }

    /// In the order in which the stage takes them.
    fn sets_due_in(&self, stage: &Stage) -> IndexMap<&'a str, Set<'a>> {
        let mut sets: IndexMap<&str, Set<'a>> = IndexMap::new();
        for (index, rider) in self.riders.iter().enumerate() {
            for due in rider.route.due.get(stage).into_iter().flatten() {
                let set = sets.entry(&due.train).or_insert(Set {
                    turn: due.turn,
                    members: Members::new(),
                });
                set.turn = set.turn.min(due.turn);
                set.members.entry(index).or_insert(&due.version);
            }
        }
        sets.sort_by(|_, a, _, b| a.turn.cmp(&b.turn));
        sets
    }

    fn untaken(&self, members: &Members<'a>) -> BTreeMap<ComponentId, Version> {
        let mut untaken = BTreeMap::new();
        for (rider, version) in members {
            let lockstep = &self.riders[*rider].lockstep;
            if !lockstep.ledger.has_run(version) {
                untaken.insert(lockstep.component().clone(), (*version).clone());
            }
        }
        untaken
    }

    /// `pins` holds what the waves so far will have made of each instance.
    fn waves(
        &self,
        train: &str,
        stage: &Stage,
        members: &Members<'a>,
        due: Option<&Set<'a>>,
        pins: &mut HashMap<InstanceId, Version>,
    ) -> Result<Vec<TrainWave>> {
        let mut seats = Vec::new();
        for (index, version) in members {
            let lockstep = &self.riders[*index].lockstep;
            let is_due = due.is_some_and(|set| set.members.contains_key(index));
            for history in lockstep.present(stage) {
                let moves = is_due && lockstep.would_take(history, version);
                let from = if moves {
                    pins.insert(history.id().clone(), (*version).clone())
                        .or(history.pin().cloned())
                } else {
                    history
                        .kept()
                        .take_while(|kept| kept != version)
                        .last()
                        .cloned()
                };
                if let Some(instance) = self.snapshot.stacks.get(history.id())
                    && (moves || history.took(version).is_some())
                {
                    seats.push((
                        Applied::of(instance),
                        Seat {
                            rider: *index,
                            instance,
                            from,
                            to: version,
                            moves,
                        },
                    ));
                }
            }
        }
        let groups = waves::groups(
            seats,
            &self.snapshot.project.settings.rollout.canaries,
            self.needs,
        )?;
        Ok(groups
            .into_iter()
            .map(|group| self.wave(train, stage, group.canary, group.members))
            .collect())
    }

    fn wave(
        &self,
        train: &str,
        stage: &Stage,
        canary: bool,
        mut seats: Vec<Seat<'a>>,
    ) -> TrainWave {
        let is_done = seats.iter().all(|seat| !seat.moves);
        seats.retain(|seat| seat.moves || is_done);
        let mut components = Vec::new();
        let mut trials = Vec::new();
        for own in seats.chunk_by(|a, b| a.rider == b.rider) {
            let lockstep = &self.riders[own[0].rider].lockstep;
            components.push(Member {
                component: lockstep.component().clone(),
                from: lockstep
                    .order
                    .sorted(own.iter().filter_map(|seat| seat.from.as_ref()))
                    .first()
                    .copied()
                    .cloned(),
                to: own[0].to.clone(),
                instances: own.iter().map(|seat| seat.instance.id.clone()).collect(),
            });
            trials.extend(lockstep.trials(stage, own[0].to));
        }
        let dropped = self
            .riders
            .iter()
            .filter(|rider| !is_done && rider.lockstep.is_in(stage))
            .filter_map(|rider| {
                let (version, why) = rider.lockstep.dropped_from(train, stage)?;
                Some(rider.off(Some(version), why, None))
            });
        TrainWave {
            repository: None,
            pipeline: self.pipeline.cloned(),
            train: train.to_owned(),
            stage: stage.clone(),
            canary,
            components,
            dropped: dropped.collect(),
            stacks: seats
                .iter()
                .map(|seat| seat.instance.id.stack.clone())
                .collect(),
            instances: seats.iter().map(|seat| seat.instance.id.clone()).collect(),
            files: seats
                .iter()
                .filter_map(|seat| Some(seat.instance.location()?.file))
                .collect(),
            state: if is_done {
                WaveState::Done
            } else {
                WaveState::Pending
            },
            is_boarding: false,
            untaken: BTreeMap::new(),
            trials,
        }
    }

    /// Puts the stage's next wave to the rules. This pipeline's waves start at `first`.
    fn add_queue(
        &self,
        timetable: &mut Timetable,
        first: usize,
        stage: &Stage,
        trains: &[&str],
        has_waves: bool,
    ) {
        let own = || timetable.waves.iter().enumerate().skip(first);
        let next_of = |train: &&str| {
            own().find(|(_, wave)| {
                wave.stage == *stage && wave.train == *train && wave.state != WaveState::Done
            })
        };
        let next: Vec<usize> = trains
            .iter()
            .filter_map(next_of)
            .map(|(index, _)| index)
            .collect();
        let wave = next.first().map(|index| &timetable.waves[*index]);
        let awaited = self.awaited(stage, wave);
        let failures: Vec<_> = awaited
            .iter()
            .filter_map(|awaited| awaited.failure.clone())
            .collect();
        let mut obstacles = Vec::new();
        if !failures.is_empty() {
            let way_back = "or go back with `vend rollback`, and give a version up with `vend reject`: the rest then go on";
            let mended = format!(
                "if a later apply has mended it, record that: `vend applied --stage {} --push`",
                shell_word(stage.as_str())
            );
            obstacles.push(
                applied::failure(&failures, None)
                    .hint(mended)
                    .hint(way_back),
            );
        } else if let Some(wave) = wave {
            obstacles.extend(self.admit(wave).err().into_iter().flatten());
        }
        if let Some(index) = next.first() {
            let waits = obstacles
                .iter()
                .all(|obstacle| Error::from(obstacle.clone()).is_waiting());
            timetable.waves[*index].state = match (obstacles.is_empty(), waits) {
                (true, _) => WaveState::Ready,
                (false, true) => WaveState::Waiting,
                (false, false) => WaveState::Stopped,
            };
        }
        for wave in timetable.waves[first..]
            .iter_mut()
            .filter(|wave| wave.state == WaveState::Done)
        {
            let has_failed = |member: &Member| {
                failures.iter().any(|failure| {
                    failure.version == member.to && member.instances.contains(&failure.id)
                })
            };
            if wave.components.iter().any(has_failed) {
                wave.state = WaveState::Failed;
            }
        }
        let records = self
            .timelines()
            .filter(|(_, timeline)| timeline.stage == *stage)
            .flat_map(|(_, timeline)| &timeline.steps);
        let merged: BTreeSet<_> = records
            .filter(|step| train_of(step).is_some())
            .map(|step| step.sequence.position)
            .collect();
        timetable.queues.push(StageQueue {
            pipeline: self.pipeline.cloned(),
            stage: stage.clone(),
            merged: merged.len(),
            next,
            has_waves,
            awaited,
            obstacles,
        });
    }

    fn rider_of(&self, member: &Member) -> Option<&Rider<'a>> {
        self.riders
            .iter()
            .find(|rider| *rider.component.id() == member.component)
    }

    fn admit(&self, wave: &TrainWave) -> Result<()> {
        let verdicts = wave.components.iter().filter_map(|member| {
            let instances: BTreeSet<&InstanceId> = member.instances.iter().collect();
            Some(
                self.rider_of(member)?
                    .lockstep
                    .admit_wave(&wave.stage, &member.to, &|id| instances.contains(id)),
            )
        });
        Error::collect(verdicts).map(drop)
    }

    fn timelines(&self) -> impl Iterator<Item = (&Rider<'a>, &'a Timeline)> {
        self.riders.iter().flat_map(|rider| {
            rider
                .lockstep
                .ledger
                .timelines
                .iter()
                .map(move |timeline| (rider, timeline))
        })
    }

    /// What trains last brought to the stage, and all that the wave's own train has brought so far.
    fn awaited(&self, stage: &Stage, wave: Option<&TrainWave>) -> Vec<Awaited> {
        let before = self.snapshot.project.pipeline.before(stage);
        let mut steps: Vec<(&Rider<'a>, &Timeline, &Step)> = Vec::new();
        let mut commits: BTreeMap<&str, BTreeMap<_, &String>> = BTreeMap::new();
        for (rider, timeline) in self.timelines() {
            let Some(step) = timeline.steps.last() else {
                continue;
            };
            if let Some(commit) = step.commit.as_ref().filter(|commit| commit.has_landed) {
                commits
                    .entry(&timeline.id.stack)
                    .or_default()
                    .insert(step.sequence.position, &commit.id);
            }
            if let Some(train) = train_of(step)
                && (timeline.stage == *stage
                    || (before.contains(&timeline.stage)
                        && wave.is_some_and(|wave| wave.train == train.id)))
                && step
                    .to
                    .running()
                    .is_some_and(|version| !rider.lockstep.is_rejected(version))
            {
                steps.push((rider, timeline, step));
            }
        }
        for member in wave.into_iter().flat_map(|wave| &wave.components) {
            if let Some(rider) = self.rider_of(member) {
                steps.extend(
                    rider
                        .lockstep
                        .steps_to_await(stage, &member.to)
                        .into_iter()
                        .map(|(timeline, step)| (rider, timeline, step)),
                );
            }
        }
        let mut seen = BTreeSet::new();
        steps.retain(|(_, timeline, step)| seen.insert((&timeline.id, step.sequence)));
        let mut all = Vec::new();
        for (rider, timeline, step) in steps {
            let Some(mut awaited) = Awaited::of(rider.component.id(), timeline, step) else {
                continue;
            };
            if timeline
                .steps
                .last()
                .is_some_and(|last| last.sequence == step.sequence)
            {
                let later = commits
                    .get(&*timeline.id.stack)
                    .into_iter()
                    .flatten()
                    .rev()
                    .take_while(|(position, _)| **position > step.sequence.position);
                let instance = self.snapshot.stacks.get(&timeline.id);
                awaited.landed.is_applied_with_stack =
                    instance.is_some_and(|instance| !instance.is_applied_alone());
                awaited.landed.later = later
                    .take(LATER_COMMITS)
                    .map(|(_, commit)| (*commit).clone())
                    .collect();
            }
            all.push(awaited);
        }
        all
    }
}

/// One instance's place on a train.
struct Seat<'a> {
    rider: usize,
    instance: &'a Instance,
    from: Option<Version>,
    to: &'a Version,
    /// False once it has.
    moves: bool,
}
