//! One instance's versions in order: its records merged with what git and today's pin show.
//!
//! Git knows every pin that was committed, but not why. Records know why, but miss hand edits, and
//! one squashed commit can bring several. So each record is matched to the commit that made its
//! move, and each change of the pin that no record explains is a step of its own.
//!
//! ```text
//! commit   pin   records that it brings    steps
//! c1       1                               1  (from git)
//! c2       3     1 -> 2, 2 -> 3            2, 3
//! c3       4                               4  (from git: a hand edit)
//! ```

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::git_history::{Commit, GitHistory};
use super::record::{EventKind, Record};
use super::store::Stored;
use crate::model::{InstanceId, Stage, Version};

/// The position of what is not committed yet.
pub(super) const WORKING_TREE: usize = usize::MAX;
/// Commit times have whole seconds, and clocks differ.
const CLOCK_SLACK: SignedDuration = SignedDuration::from_secs(120);

/// Whether an instance exists, and at which version.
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

/// When a step happened among those of its stage: by commit, and within one by its record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sequence {
    pub position: Position,
    pub origin: StepOrigin,
}

/// Where a step stands in git's history.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Position {
    /// An index into [`GitHistory::commits`].
    Commit(usize),
    WorkingTree,
}

/// What shows that a step happened. Within one commit, what is recorded comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum StepOrigin {
    /// The record at this place among its component's.
    Recorded {
        place: usize,
        side: Side,
    },
    Unrecorded,
}

/// A record names the version that it leaves, and the one that it takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Side {
    From,
    To,
}

impl Sequence {
    fn new(position: usize, origin: StepOrigin) -> Self {
        let position = if position == WORKING_TREE {
            Position::WorkingTree
        } else {
            Position::Commit(position)
        };
        Self { position, origin }
    }
}

/// One change of an instance's pin.
#[derive(Clone, Debug)]
pub struct Step {
    pub to: Presence,
    pub sequence: Sequence,
    pub stored: Option<Arc<Stored>>,
    pub commit: Option<Arc<Commit>>,
}

impl Step {
    /// When the pin took effect: when it landed, if it has, else when it was recorded.
    pub fn since(&self) -> Option<Timestamp> {
        match (self.record(), &self.commit) {
            // These were written down late, with the time of what they tell.
            (Some(record), _)
                if record.commit().is_some() || record.kind() == EventKind::Import =>
            {
                Some(record.time)
            }
            (_, Some(commit)) => Some(commit.time),
            (record, None) => record.map(|record| record.time),
        }
    }

    pub fn record(&self) -> Option<&Record> {
        self.stored.as_ref().map(|stored| &stored.record)
    }

    pub fn kind(&self) -> Option<EventKind> {
        self.record().map(Record::kind)
    }
}

/// One instance's steps, oldest first.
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
pub(super) struct Evidence {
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
                    .is_some_and(|commit| Some(&commit.id) == record.commit());
                named
                    || (*position <= arrival
                        && in_time
                        && record.commit().is_none()
                        && (from, to.version()) == (record.from(), record.to()))
            };
            *slot = match (0..unmatched).rev().find(made_it) {
                _ if record.kind() == EventKind::Import => 0,
                Some(index) => {
                    unmatched = index;
                    self.seen[index].0
                }
                // Its commit was rewritten, or lies beyond a shallow clone.
                None if record.commit().is_some() => {
                    let same_move = (0..unmatched).rev().find(|index| {
                        self.seen[*index].0 <= arrival
                            && self.seen[*index].1.version() == record.to()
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
                let from = stored.record.from().cloned().map(Presence::At);
                if let Some(from) = from.filter(|from| {
                    !git_has_spoken && steps.last().map(|step| &step.to) != Some(from)
                }) {
                    steps.push(Step {
                        to: from,
                        sequence: Sequence::new(
                            at,
                            StepOrigin::Recorded {
                                place,
                                side: Side::From,
                            },
                        ),
                        stored: None,
                        commit: None,
                    });
                }
                let to = if stored.record.kind() == EventKind::Remove {
                    Presence::Absent
                } else {
                    Presence::of(stored.record.to())
                };
                steps.push(Step {
                    to,
                    sequence: Sequence::new(
                        at,
                        StepOrigin::Recorded {
                            place,
                            side: Side::To,
                        },
                    ),
                    stored: Some(stored),
                    commit: commit(at),
                });
            }
            if *steps.last().map_or(&Presence::Absent, |step| &step.to) != presence {
                steps.push(Step {
                    to: presence,
                    sequence: Sequence::new(position, StepOrigin::Unrecorded),
                    stored: None,
                    commit: commit(position),
                });
            }
            git_has_spoken = true;
        }
        steps
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::history::record::{Move, MoveKind};
    use crate::model::{ComponentId, Location, RelPath};

    fn promotion(from: &str, to: &str) -> Arc<Stored> {
        let moved = Move {
            from: Some(Version::new(from)),
            ..Move::new(MoveKind::Promote, Stage::new("dev"), Version::new(to))
        };
        let record = Record {
            component: ComponentId::new("vpc"),
            time: Timestamp::UNIX_EPOCH,
            author: String::new(),
            reason: None,
            event: moved.into(),
        };
        Arc::new(Stored {
            record,
            id: format!("{from}>{to}"),
            location: Location::from(&RelPath::root()),
        })
    }

    /// Each commit is its pin and the records that it brings. The last is the working tree.
    fn steps(commits: &[&str]) -> String {
        let mut git = GitHistory::default();
        let mut evidence = Evidence::default();
        for (index, commit) in commits.iter().enumerate() {
            let position = if index + 1 == commits.len() {
                WORKING_TREE
            } else {
                index
            };
            let mut words = commit.split(' ');
            evidence.see(position, Presence::At(Version::new(words.next().unwrap())));
            for (from, to) in words.filter_map(|word| word.split_once('>')) {
                let stored = promotion(from, to);
                git.arrivals.insert(stored.id.clone(), position);
                evidence.records.push((evidence.records.len(), stored));
            }
            git.commits.push(Arc::new(Commit {
                id: index.to_string(),
                time: Timestamp::UNIX_EPOCH,
                author: String::new(),
                subject: String::new(),
            }));
        }
        let shown = evidence.into_steps(&git).into_iter().map(|step| {
            let mark = if step.stored.is_some() { "" } else { "?" };
            format!("{}{mark}", step.to.version().unwrap())
        });
        shown.collect::<Vec<_>>().join(" ")
    }

    /// A `?` marks a step that has no record.
    #[test]
    fn commits_and_records_become_one_timeline() {
        for (commits, expected) in [
            (&["1", "2 1>2", "2"][..], "1? 2"),
            (&["1", "3 1>2 2>3", "4", "4"], "1? 2 3 4?"),
            (&["1", "2", "2 1>2", "2"], "1? 2"),
            (&["1", "2 1>2", "1"], "1? 2 1?"),
            (&["4 1>2 3>4"], "1? 2 3? 4"),
        ] {
            assert_eq!(steps(commits), expected, "{commits:?}");
        }
    }
}
