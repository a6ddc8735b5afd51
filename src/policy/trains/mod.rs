//! Decides which versions are due in each stage, and which of those versions travel together.
//!
//! A *set* is a group of versions that a stage took together, either as one train or in one commit.
//! Each stage takes the sets of the previous stage, in the order in which the previous stage took
//! them. For example, if dev took `vpc 2` and `db 5` in one commit, staging gets both in one pull
//! request. The history is therefore the only state that is needed.
//!
//! [`Lockstep::route`] finds what is due for one component, and [`schedule`] arranges the routes of
//! all components into waves.

pub mod schedule;
pub mod waves;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use self::waves::Excluded;
use super::instance_history::InstanceHistory;
use super::lockstep::{Blocked, Lockstep};
use crate::history::Step;
use crate::history::git_history::Position;
use crate::history::record::{Rollout, Train, TrainId};
use crate::model::settings::LockstepMode;
use crate::model::{InstanceId, Stage, Suggestion, Version};

/// A version that a stage has yet to take.
#[derive(Clone, Debug)]
pub struct Due {
    pub version: Version,
    /// The id of the set that the version travels in.
    pub train: TrainId,
    pub priority: Priority,
}

/// Orders the sets that are due in a stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// A set that some stage has taken. The set that has reached the furthest stage goes first, and
    /// then the set with the oldest commit.
    UnderWay {
        reached: Reverse<usize>,
        position: Position,
        time: Option<Timestamp>,
    },
    /// A train that no stage has taken yet, with its place among such trains.
    New(usize),
    /// One version of a rollout of a single component, with its position in version order.
    Alone(usize),
}

/// The versions that a component should reach.
#[derive(Clone, Copy)]
pub enum Goal<'a> {
    /// Each stage takes what the previous stage has. The first stage takes these versions.
    Trains(&'a [Due]),
    /// Every stage takes this version, after the older versions that it owes.
    Version(&'a Version),
}

/// The versions of one component that are still due in each stage.
#[derive(Default)]
pub struct Route {
    /// The due versions of each stage, oldest first.
    pub due: BTreeMap<Stage, Vec<Due>>,
    /// The problems that stop the component until a person acts.
    pub halts: Vec<Excluded>,
}

impl Due {
    pub fn new_release(version: Version, train: TrainId, place: usize) -> Self {
        Self {
            version,
            train,
            priority: Priority::New(place),
        }
    }

    /// Makes `version` due as a member of the train that `step` belongs to. `reached` is the
    /// position of the stage that made the step.
    pub fn with(version: &Version, step: &Step, reached: usize) -> Self {
        Self {
            version: version.clone(),
            train: set_of(step),
            priority: Priority::UnderWay {
                reached: Reverse(reached),
                position: step.sequence.position,
                time: step.record().map(|record| record.time),
            },
        }
    }
}

pub fn train_of(step: &Step) -> Option<&Train> {
    step.record()?.as_move()?.train.as_ref()
}

fn rollout_of(step: &Step) -> Option<&Rollout> {
    step.record()?.as_move()?.rollout.as_ref()
}

fn set_of(step: &Step) -> TrainId {
    match (train_of(step), &step.commit) {
        (Some(train), _) => train.id.clone(),
        (None, Some(commit)) if !step.is_by_record => TrainId::of_commit(&commit.id),
        // One command gives all its records one time.
        (None, _) => TrainId::of_command(step.record().map(|record| record.time)),
    }
}

/// Finds the selected instances that the stage's latest train, or latest commit, promoted. A
/// promotion that has been rolled back does not count.
pub fn last_set(
    components: &[Lockstep<'_>],
    stage: &Stage,
    selects: &dyn Fn(&InstanceId) -> bool,
) -> BTreeSet<InstanceId> {
    let mut promoted = Vec::new();
    for instance in components
        .iter()
        .flat_map(|lockstep| lockstep.present(stage))
    {
        if let Some(step) = instance.pin().and_then(|pin| instance.took(pin))
            && instance.kept().count() > 1
            && selects(instance.id())
        {
            promoted.push((instance, step));
        }
    }
    let when = |step: &Step| {
        (
            step.sequence.position,
            step.record().map(|record| record.time),
        )
    };
    let Some((latest, last)) = promoted.iter().max_by_key(|(_, step)| when(step)) else {
        return BTreeSet::new();
    };
    // The trains of two pipelines share an id if they have the same members.
    let came_along = |instance: &InstanceHistory<'_>, step: &Step| {
        set_of(step) == set_of(last)
            && (instance.timeline.pipeline == latest.timeline.pipeline || when(step) == when(last))
    };
    promoted
        .iter()
        .filter(|(instance, step)| came_along(instance, step))
        .map(|(instance, _)| instance.id().clone())
        .collect()
}

impl<'a> Lockstep<'a> {
    /// The first stage that runs the component.
    pub fn first_stage(&self) -> Option<&'a Stage> {
        self.pipeline
            .stages()
            .iter()
            .find(|stage| self.runs_in(stage))
    }

    /// The rollout that last moved any instance, with the time of that move.
    pub fn latest_rollout(&self) -> Option<(&'a Rollout, Timestamp)> {
        let steps = self.ledger.steps();
        let last = steps
            .filter(|step| rollout_of(step).is_some())
            .max_by_key(|step| step.sequence)?;
        Some((rollout_of(last)?, last.record()?.time))
    }

    pub fn route(&self, goal: Goal<'_>) -> Route {
        let entering = match goal {
            Goal::Trains(entering) => entering,
            Goal::Version(_) => &[],
        };
        let mut route = Route::default();
        let mut offered = Vec::new();
        for (place, stage) in self
            .pipeline
            .stages()
            .iter()
            .enumerate()
            .filter(|(_, stage)| self.runs_in(stage))
        {
            if self.previous(stage).is_none() {
                offered = self.taken(stage, place);
                offered.retain(|due| self.has_begun(stage, &due.version));
                offered.extend(
                    entering
                        .iter()
                        .filter(|due| !self.keeps(stage, &due.version))
                        .cloned(),
                );
            }
            offered.retain(|due| {
                !self.is_rejected(&due.version)
                    && self
                        .present(stage)
                        .any(|instance| self.would_take(instance, &due.version))
            });
            offered.sort_by_key(|due| self.order.rank(&due.version));
            offered.dedup_by(|a, b| a.version == b.version);
            let due = match goal {
                Goal::Trains(_) => self.due_by_train(stage, offered, &mut route.halts),
                Goal::Version(target) => self.due_on_the_way_to(target, &offered),
            };
            let is_skipped = |version| {
                self.present(stage)
                    .any(|instance| self.went_past(instance, version))
            };
            offered = self.taken(stage, place);
            offered.retain(|taken| self.may_yet_pass(stage, &taken.version, &due));
            offered.extend(
                due.iter()
                    .filter(|due| !self.keeps(stage, &due.version) && !is_skipped(&due.version))
                    .cloned(),
            );
            route.due.insert(stage.clone(), due);
        }
        route
    }

    /// Lists the versions that a stage has taken and not rolled back. Each version belongs to the
    /// set that first brought it to the stage.
    fn taken(&self, stage: &Stage, place: usize) -> Vec<Due> {
        let first_step = |version| {
            self.present(stage)
                .filter_map(|instance| instance.took(version))
                .min_by_key(|step| step.sequence)
        };
        self.kept(stage)
            .into_iter()
            .filter_map(|version| Some(Due::with(version, first_step(version)?, place)))
            .collect()
    }

    /// Whether some instance of the stage has moved to `version`. An instance that was created on
    /// that version does not count, because that is no reason for the others to move.
    fn has_begun(&self, stage: &Stage, version: &Version) -> bool {
        self.present(stage)
            .any(|instance| instance.kept().skip(1).any(|kept| kept == version))
    }

    fn may_yet_pass(&self, stage: &Stage, version: &Version, due: &[Due]) -> bool {
        self.present(stage).any(
            |instance| match self.passed(stage, &instance.id().name, version) {
                Ok(()) => true,
                Err(Blocked::Lagging(_)) => due.iter().any(|due| due.version == *version),
                Err(blocked) => blocked.is_under_way(),
            },
        )
    }

    /// Whether a train would move an instance to a version.
    pub fn would_take(&self, instance: &InstanceHistory<'_>, version: &Version) -> bool {
        instance.pin().is_some()
            && self.is_below(instance, version)
            && self.keeps_patches(instance, version)
    }

    /// Lists the offered versions that a rollout to `target` must take. A held version stays in the
    /// list, so that the promotion rules stop the rollout at that version and say why.
    fn due_on_the_way_to(&self, target: &Version, offered: &[Due]) -> Vec<Due> {
        let is_on_the_way = |version: &&Version| {
            self.pipeline.mode == LockstepMode::EveryVersion && self.order.is_newer(target, version)
        };
        let versions = offered
            .iter()
            .map(|due| &due.version)
            .filter(is_on_the_way)
            .chain([target]);
        versions
            .map(|version| Due {
                version: version.clone(),
                train: TrainId::of_version(version),
                priority: Priority::Alone(self.order.rank(version)),
            })
            .collect()
    }

    /// Filters the offered versions down to those that a train may bring to `stage`.
    ///
    /// A held version is dropped, and so is a version that a rollout is already taking through the
    /// stages. Newer versions that lockstep puts behind a dropped version are dropped too.
    fn due_by_train(
        &self,
        stage: &Stage,
        offered: Vec<Due>,
        halts: &mut Vec<Excluded>,
    ) -> Vec<Due> {
        let component = self.component();
        let takes_every_version =
            self.previous(stage).is_some() && self.pipeline.mode == LockstepMode::EveryVersion;
        let rolling_out = self
            .latest_rollout()
            .map(|(rollout, _)| &rollout.to)
            .filter(|target| !self.is_rejected(target));
        let mut due = Vec::new();
        let mut in_the_way: Option<Version> = None;
        for next in offered {
            let version = &next.version;
            let mut halt = |why: String, command: Option<Suggestion<'_>>| {
                let command = command.map(|command| command.to_string());
                halts.push(Excluded::new(self.ledger, Some(version), why, command));
            };
            if let Some(earlier) = &in_the_way {
                halt(format!("{stage} must take {earlier} first"), None);
            } else if self.is_held(stage, version) {
                halt(
                    format!("{stage} rolled back from it"),
                    Some(Suggestion::Reject(component, version)),
                );
                in_the_way = takes_every_version.then(|| version.clone());
            } else if let Some(target) =
                rolling_out.filter(|target| self.is_left_to_rollout(version, target))
            {
                halt(
                    "a rollout of its own is under way".to_owned(),
                    Some(Suggestion::Rollout(
                        component,
                        target.into(),
                        self.ledger.pipeline.as_ref(),
                    )),
                );
                in_the_way = Some(version.clone());
            } else {
                due.push(next);
            }
        }
        due
    }

    /// Whether a rollout to `target` is responsible for `version`. The rollout may have moved only
    /// older, owed versions so far, in which case no stage has `target` yet.
    fn is_left_to_rollout(&self, version: &Version, target: &Version) -> bool {
        version == target
            || (self.pipeline.mode == LockstepMode::EveryVersion
                && if self.order.knows(target) {
                    self.order.is_newer(target, version)
                } else {
                    self.ledger.provenance.is_older(version, target)
                })
    }

    /// Explains why this component has dropped out of a train before reaching `stage`, such as
    /// because its version was rejected.
    fn dropped_from(&self, train: &TrainId, stage: &Stage) -> Option<Excluded> {
        let mut steps = self.ledger.steps();
        let version = steps
            .find(|step| train_of(step).is_some_and(|own| own.id == *train))?
            .to
            .version()?;
        let why = match self.rejection(version) {
            Some(rejection) => format!(
                "it is rejected: {}",
                rejection.reason.as_deref().unwrap_or("no reason was given")
            ),
            None => {
                let held = self
                    .pipeline
                    .up_to(stage)
                    .find(|stage| self.is_held(stage, version))?;
                format!("it is held, since {held} rolled back from it")
            }
        };
        Some(Excluded::new(self.ledger, Some(version), why, None))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::fixture::{Story, words};

    #[test]
    #[rustfmt::skip]
    fn each_stage_takes_what_the_one_before_has_or_will_have() {
        for (story, expected) in [
            ("dev/a: 1 2 3; staging/a: 1 1 2; prod/a: 1", ["", "3", "2 3"]),
            ("dev/a: 1 2; dev/b: 1; staging/a: 1; prod/a: 1", ["2", "2", "2"]),
            ("dev/a: - 2; dev/b: 1; staging/a: 1; prod/a: 1", ["", "", ""]),
            ("dev/a: 1 2 3; staging/a: 1; prod/a: 1; rejected: 2", ["", "3", "3"]),
            ("dev/a: 1 2 1; staging/a: 1; prod/a: 1", ["", "", ""]),
            // Lockstep puts 3 behind the held 2.
            ("dev/a: 1 2 3; staging/a: 1 2 1; prod/a: 1", ["", "", ""]),
            ("dev/a: 1 2 3; staging/a: 1 2 1; prod/a: 1; rejected: 2", ["", "3", "3"]),
            ("dev/a: 1 2 3; staging/a: 1 3; prod/a: 1", ["", "", "3"]),
            ("dev/a: 1 2; staging/a: 1; prod/a: 1; soak: 30d", ["", "2", "2"]),
        ] {
            let told = Story::new(story);
            let route = told.lockstep().route(Goal::Trains(&[]));
            let due = ["dev", "staging", "prod"]
                .map(|stage| words(route.due[&Stage::new(stage)].iter().map(|due| &due.version)));
            assert_eq!(due, expected, "{story}");
        }
    }

    #[test]
    fn the_last_set_is_the_latest_that_a_stage_is_still_on() {
        for (story, expected) in [
            ("dev/a: 1 2; dev/b: 1 2; dev/c: 1", "dev/a dev/b"),
            ("dev/a: 1 2; dev/b: 1 1 2", "dev/b"),
            ("dev/a: 1 2; dev/b: 1 1 2 1", "dev/a"),
            ("dev/a: 1; dev/b: - 2", ""),
        ] {
            let set = last_set(&[Story::new(story).lockstep()], &Stage::new("dev"), &|_| {
                true
            });
            assert_eq!(words(set.iter().map(|id| &id.stack)), expected, "{story}");
        }
    }
}
