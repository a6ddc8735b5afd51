//! One instance's versions in order: its records merged with what git and today's pin show.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::git_history::{Commit, GitHistory};
use super::record::{Kind, Stored};
use crate::model::{InstanceId, Stage, Version};

/// The position of what is not committed yet.
pub const WORKING_TREE: usize = usize::MAX;
/// Commit times have whole seconds, and clocks differ.
const CLOCK_SLACK: SignedDuration = SignedDuration::from_secs(120);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Presence {
    Absent,
    Unversioned,
    At(Version),
}

impl Presence {
    pub fn of(version: Option<&Version>) -> Self {
        version.cloned().map_or(Self::Unversioned, Self::At)
    }

    pub fn version(&self) -> Option<&Version> {
        if let Self::At(version) = self {
            Some(version)
        } else {
            None
        }
    }
}

#[derive(Clone, Debug)]
pub struct Step {
    pub to: Presence,
    /// Orders the steps of one stage: by commit, then by place in the record.
    pub sequence: (usize, usize),
    pub record: Option<Arc<Stored>>,
    pub commit: Option<Arc<Commit>>,
}

impl Step {
    /// When the pin took effect: when it landed, if it has, else when it was recorded.
    pub fn since(&self) -> Option<Timestamp> {
        let record = self.record.as_ref().map(|stored| &stored.record);
        let dated = record.filter(|record| record.commit.is_some() || record.kind == Kind::Import);
        dated
            .map(|record| record.time)
            .or(self.commit.as_ref().map(|commit| commit.time))
            .or(record.map(|record| record.time))
    }

    pub fn kind(&self) -> Option<Kind> {
        self.record.as_ref().map(|stored| stored.record.kind)
    }
}

#[derive(Clone, Debug)]
pub struct Timeline {
    pub id: InstanceId,
    pub stage: Stage,
    pub steps: Vec<Step>,
}

impl Timeline {
    pub fn now(&self) -> &Presence {
        self.steps.last().map_or(&Presence::Absent, |step| &step.to)
    }

    /// Each step with what it left.
    pub fn moves(&self) -> impl Iterator<Item = (&Presence, &Step)> {
        std::iter::once(&Presence::Absent)
            .chain(self.steps.iter().map(|step| &step.to))
            .zip(&self.steps)
    }
}

/// What is known of one instance.
#[derive(Default)]
pub struct Evidence {
    /// Each change of its pin, with the commit's position.
    pub seen: Vec<(usize, Presence)>,
    /// Its records, each with its place among the component's.
    pub records: Vec<(usize, Arc<Stored>)>,
}

impl Evidence {
    pub fn see(&mut self, position: usize, presence: Presence) {
        if *self.seen.last().map_or(&Presence::Absent, |(_, last)| last) != presence {
            self.seen.push((position, presence));
        }
    }

    /// The commit that each record belongs to. That is the one that made its move, which is not
    /// always the one that brought the record.
    fn positions(&self, git: &GitHistory) -> Vec<usize> {
        let mut positions = vec![WORKING_TREE; self.records.len()];
        let mut unmatched = self.seen.len();
        let mut latest = WORKING_TREE;
        for (slot, (_, stored)) in positions.iter_mut().zip(&self.records).rev() {
            let record = &stored.record;
            let arrival = git
                .arrivals
                .get(&stored.id)
                .copied()
                .unwrap_or(WORKING_TREE)
                .min(latest);
            let made_it = |index: &usize| {
                let (position, to) = &self.seen[*index];
                let from = index
                    .checked_sub(1)
                    .and_then(|earlier| self.seen[earlier].1.version());
                let in_time = *position == arrival
                    || git.commits.get(*position).is_some_and(|commit| {
                        commit.time.duration_until(record.time) <= CLOCK_SLACK
                    });
                let named = git
                    .commits
                    .get(*position)
                    .is_some_and(|commit| Some(&commit.id) == record.commit.as_ref());
                named
                    || (*position <= arrival
                        && in_time
                        && record.commit.is_none()
                        && (from, to.version()) == (record.from.as_ref(), record.to.as_ref()))
            };
            *slot = match (0..unmatched).rev().find(made_it) {
                _ if record.kind == Kind::Import => 0,
                Some(index) => {
                    unmatched = index;
                    self.seen[index].0
                }
                // Its commit was rewritten, or lies beyond a shallow clone.
                None if record.commit.is_some() => {
                    let same_move = (0..unmatched).rev().find(|index| {
                        self.seen[*index].0 <= arrival
                            && self.seen[*index].1.version() == record.to.as_ref()
                    });
                    unmatched = same_move.unwrap_or(unmatched);
                    same_move.map_or_else(
                        || {
                            git.commits
                                .iter()
                                .position(|commit| commit.time >= record.time)
                                .unwrap_or(arrival)
                                .min(arrival)
                        },
                        |index| self.seen[index].0,
                    )
                }
                None => arrival,
            };
            latest = *slot;
        }
        positions
    }

    pub fn into_steps(self, git: &GitHistory) -> Vec<Step> {
        let commit = |position: usize| git.commits.get(position).cloned();
        let today = self
            .seen
            .last()
            .map_or(Presence::Absent, |(_, presence)| presence.clone());
        let positions = self.positions(git);
        let mut records = positions.into_iter().zip(self.records).peekable();
        let mut steps: Vec<Step> = Vec::new();
        let mut git_has_spoken = false;
        for (position, presence) in self.seen.into_iter().chain([(WORKING_TREE, today)]) {
            while let Some((at, (place, stored))) = records.next_if(|(at, _)| *at <= position) {
                // Without git, a record's `from` is the only trace of the starting pin, or of a
                // hand edit.
                let from = stored.record.from.clone().map(Presence::At);
                if let Some(from) = from.filter(|from| {
                    !git_has_spoken && steps.last().map(|step| &step.to) != Some(from)
                }) {
                    steps.push(Step {
                        to: from,
                        sequence: (at, 2 * place),
                        record: None,
                        commit: None,
                    });
                }
                let to = if stored.record.kind == Kind::Remove {
                    Presence::Absent
                } else {
                    Presence::of(stored.record.to.as_ref())
                };
                steps.push(Step {
                    to,
                    sequence: (at, 2 * place + 1),
                    record: Some(stored),
                    commit: commit(at),
                });
            }
            if *steps.last().map_or(&Presence::Absent, |step| &step.to) != presence {
                steps.push(Step {
                    to: presence,
                    sequence: (position, usize::MAX),
                    record: None,
                    commit: commit(position),
                });
            }
            git_has_spoken = true;
        }
        steps
    }
}
