//! Release trains: the sets of versions that go through the stages together, and in one order.
//!
//! A set is what a stage took as one: under one train's id, or else in one commit. Each stage takes
//! the sets of the stage before it in that stage's order, so no state is kept but the history.

pub mod safety;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::{Blocked, InstanceHistory, Lockstep, commands};
use crate::history::Step;
use crate::history::record::Train;
use crate::history::timeline::Position;
use crate::model::settings::LockstepMode;
use crate::model::{Diagnostic, InstanceId, Stage, Version};

/// A version that a stage has yet to take.
#[derive(Clone, Debug)]
pub struct Due {
    pub version: Version,
    /// The id of its set.
    pub train: String,
    pub turn: Turn,
    /// Whether a rollout of its own brought it.
    goes_alone: bool,
}

/// Orders the sets that are due in a stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Turn {
    /// Those that have come nearer go first, and then those that came first.
    UnderWay {
        reached: Reverse<usize>,
        position: Position,
        time: Option<Timestamp>,
    },
    Boarding(usize),
}

/// One component's way through the stages.
#[derive(Default)]
pub struct Route {
    /// Oldest first.
    pub due: BTreeMap<Stage, Vec<Due>>,
    /// Why it goes no further, where someone must act.
    pub halts: Vec<(Version, Diagnostic)>,
}

impl Due {
    pub fn boarding(version: Version, train: String, place: usize) -> Self {
        Self {
            version,
            train,
            turn: Turn::Boarding(place),
            goes_alone: false,
        }
    }

    /// In the set of a step that the stage at place `reached` made.
    pub fn with(version: &Version, step: &Step, reached: usize) -> Self {
        Self {
            version: version.clone(),
            train: set_of(step),
            turn: Turn::UnderWay {
                reached: Reverse(reached),
                position: step.sequence.position,
                time: step.record().map(|record| record.time),
            },
            goes_alone: step
                .record()
                .and_then(|record| record.as_move())
                .is_some_and(|moved| moved.rollout.is_some()),
        }
    }
}

pub fn train_of(step: &Step) -> Option<&Train> {
    step.record()?.as_move()?.train.as_ref()
}

fn set_of(step: &Step) -> String {
    match (train_of(step), &step.commit, step.record()) {
        (Some(train), ..) => train.id.clone(),
        (None, Some(commit), _) if !step.is_by_record => format!("{:.7}", commit.id),
        // One command gives all its records one time.
        (None, _, Some(record)) => record.time.to_string(),
        (None, _, None) => "uncommitted".to_owned(),
    }
}

/// Of the instances that `selects` takes, those whose pins came with the latest set that a stage is
/// still on.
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
    // Two pipelines' trains have one id where they have the same members.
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

    /// `entering` are versions for its first stage, which no stage may have taken yet.
    pub fn route(&self, entering: &[Due]) -> Route {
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
            let due = self.due_in(stage, offered, &mut route.halts);
            offered = self.taken(stage, place);
            offered.retain(|taken| self.may_yet_pass(stage, &taken.version, &due));
            offered.extend(
                due.iter()
                    .filter(|due| !self.keeps(stage, &due.version))
                    .cloned(),
            );
            route.due.insert(stage.clone(), due);
        }
        route
    }

    /// What a stage keeps, each in the set that first brought it there.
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

    /// An instance that was added on a version is no reason for the others to take it.
    fn has_begun(&self, stage: &Stage, version: &Version) -> bool {
        self.present(stage)
            .any(|instance| instance.kept().skip(1).any(|kept| kept == version))
    }

    fn may_yet_pass(&self, stage: &Stage, version: &Version, due: &[Due]) -> bool {
        self.present(stage).any(
            |instance| match self.passed(stage, &instance.id().name, version) {
                Ok(()) | Err(Blocked::Soaking(_) | Blocked::Unapplied(_) | Blocked::Failed(_)) => {
                    true
                }
                Err(Blocked::Lagging(_)) => due.iter().any(|due| due.version == *version),
                Err(_) => false,
            },
        )
    }

    /// Whether a train would move an instance to a version.
    pub fn would_take(&self, instance: &InstanceHistory<'a>, version: &Version) -> bool {
        instance.pin().is_some()
            && self.is_below(instance, version)
            && self.keeps_patches(instance, version)
    }

    /// A rejected version drops out. So does one that is held or goes alone, with all that lockstep
    /// puts behind it.
    fn due_in(
        &self,
        stage: &Stage,
        mut offered: Vec<Due>,
        halts: &mut Vec<(Version, Diagnostic)>,
    ) -> Vec<Due> {
        let component = self.component();
        offered.retain(|due| {
            !self.is_rejected(&due.version)
                && self
                    .present(stage)
                    .any(|instance| self.would_take(instance, &due.version))
        });
        offered.sort_by_key(|due| self.order.rank(&due.version));
        offered.dedup_by(|a, b| a.version == b.version);
        let takes_every_version =
            self.previous(stage).is_some() && self.pipeline.mode == LockstepMode::EveryVersion;
        let mut due = Vec::new();
        let mut in_the_way: Option<Version> = None;
        for next in offered {
            let version = &next.version;
            if let Some(earlier) = &in_the_way {
                let halt = Diagnostic::note(format!("in {stage} it waits behind {earlier}"));
                halts.push((version.clone(), halt));
            } else if self.is_held(stage, version) {
                let halt = Diagnostic::note(format!("{stage} rolled back from it"))
                    .hint(commands::reject(component, version));
                halts.push((version.clone(), halt));
                if takes_every_version {
                    in_the_way = Some(version.clone());
                }
            } else if next.goes_alone {
                let halt = Diagnostic::note("a rollout of its own is under way")
                    .hint(commands::rollout(self.ledger, version));
                halts.push((version.clone(), halt));
                in_the_way = Some(version.clone());
            } else {
                due.push(next);
            }
        }
        due
    }

    /// Why the version that a train began with goes no further than the stages before `stage`.
    pub fn dropped_from(&self, train: &str, stage: &Stage) -> Option<(&'a Version, String)> {
        let mut steps = self
            .ledger
            .timelines
            .iter()
            .flat_map(|timeline| &timeline.steps);
        let version = steps
            .find(|step| train_of(step).is_some_and(|own| own.id == train))?
            .to
            .version()?;
        if let Some(rejection) = self.rejection(version) {
            return Some((
                version,
                format!(
                    "it is rejected: {}",
                    rejection.reason.as_deref().unwrap_or("no reason was given")
                ),
            ));
        }
        let held = self
            .pipeline
            .before(stage)
            .iter()
            .chain([stage])
            .find(|stage| self.is_held(stage, version))?;
        Some((
            version,
            format!("it is held, since {held} rolled back from it"),
        ))
    }
}
