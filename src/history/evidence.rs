//! Builds one instance's timeline from git's history and from the instance's records.
//!
//! The pins in the commits are the facts, and each change of the pin is a step. A record adds the
//! author and the reason to the step that it describes. A record becomes a step by itself only if
//! git cannot confirm or deny it:
//!
//! - It is older than the first commit that this clone has.
//! - It arrived in a commit that cannot be read.
//! - It was imported from a hand-written history.
//! - It is not committed yet.
//!
//! Any other record without a matching change is unconfirmed, and does not count. For example, if
//! one squashed commit brings the records `2 -> 3` and `3 -> 4`, the timeline has a step to 4, and
//! version 3 never ran.

use std::sync::Arc;

use jiff::SignedDuration;

use super::git_history::{GitHistory, Position};
use super::record::EventKind;
use super::store::Stored;
use super::timeline::{FormerNames, Names, Presence, Sequence, Side, Step, StepOrigin, Timeline};
use crate::history::timeline::ModuleSource;
use crate::model::{Stage, Version};

/// How far a record's time and its commit's time may disagree, since clocks differ.
const CLOCK_SLACK: SignedDuration = SignedDuration::from_secs(120);

/// One change of the pin that git shows.
struct Seen {
    position: Position,
    to: Presence,
}

/// One of the instance's records, with its place in the history.
pub(super) struct PlacedRecord {
    /// The record's index among all records of its component.
    pub place: usize,
    /// The position of the commit that added the record.
    pub arrival: Position,
    pub stored: Arc<Stored>,
}

/// How a record is used in the timeline.
#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Unconfirmed,
    /// The record describes the change of the pin at this index.
    Confirmed(usize),
    /// Git cannot confirm or deny the record, so the record is a step by itself at this position.
    Trusted(Position),
}

/// The ways in which a record can be matched with a change of the pin, from the surest to the
/// weakest.
#[derive(Clone, Copy)]
enum Tie {
    /// The record names the change's commit, as records from `history --sync` do.
    Named,
    SameCommit,
    /// The record was committed after the pin, or names a commit that has since been rewritten.
    Late,
    /// The record was committed before the pin.
    Early,
}

#[derive(Default)]
pub(super) struct Evidence {
    seen: Vec<Seen>,
    /// The names that the instance has had, each with the position from which it applies.
    names: Vec<(Position, Names)>,
    pub records: Vec<PlacedRecord>,
    pub sources: Vec<(Version, ModuleSource)>,
}

impl Evidence {
    pub fn see(&mut self, position: Position, to: Presence) {
        if *self.before(self.seen.len()) != to {
            self.seen.push(Seen { position, to });
        }
    }

    pub fn name(&mut self, position: Position, names: Names) {
        if self.names.last().is_none_or(|(_, last)| *last != names) {
            self.names.push((position, names));
        }
    }

    pub fn name_if_unknown(&mut self, names: impl FnOnce() -> Names) {
        if self.names.is_empty() {
            self.names.push((Position::FIRST, names()));
        }
    }

    /// The instance's state just before the change at `index`.
    fn before(&self, index: usize) -> &Presence {
        index
            .checked_sub(1)
            .map_or(&Presence::Absent, |earlier| &self.seen[earlier].to)
    }

    fn is_tied(&self, tie: Tie, placed: &PlacedRecord, index: usize, git: &GitHistory) -> bool {
        let record = &placed.stored.record;
        let Seen { position, to } = &self.seen[index];
        let from = self.before(index);
        if to.version() != record.to()
            || (from.version() == to.version()
                && from.is_enabled() != to.is_enabled()
                && *from != Presence::Absent)
        {
            return false;
        }
        let commit = git.commit_at(*position);
        let is_same_move = from.version() == record.from();
        match tie {
            Tie::Named => commit.is_some_and(|commit| Some(&commit.id) == record.commit()),
            Tie::SameCommit => *position == placed.arrival && !git.is_silent_at(*position),
            Tie::Late if record.commit().is_some() => *position < placed.arrival,
            Tie::Late => {
                *position < placed.arrival
                    && is_same_move
                    && commit.is_some_and(|commit| {
                        commit.time.duration_until(record.time) <= CLOCK_SLACK
                    })
            }
            Tie::Early => {
                *position > placed.arrival
                    && is_same_move
                    && index > 0
                    && self.seen[index - 1].position <= placed.arrival
            }
        }
    }

    fn fates(&self, git: &GitHistory) -> Vec<Fate> {
        let mut fates = vec![Fate::Unconfirmed; self.records.len()];
        let mut is_told = vec![false; self.seen.len()];
        let is_import = |placed: &PlacedRecord| placed.stored.record.kind() == EventKind::Import;
        for tie in [Tie::Named, Tie::SameCommit, Tie::Late, Tie::Early] {
            for (fate, placed) in fates.iter_mut().zip(&self.records).rev() {
                if *fate == Fate::Unconfirmed
                    && !is_import(placed)
                    && let Some(index) = (0..self.seen.len())
                        .rev()
                        .find(|index| !is_told[*index] && self.is_tied(tie, placed, *index, git))
                {
                    is_told[index] = true;
                    *fate = Fate::Confirmed(index);
                }
            }
        }
        let first = if git.commits.is_empty() {
            Position::WorkingTree
        } else {
            Position::FIRST
        };
        for (fate, placed) in fates
            .iter_mut()
            .zip(&self.records)
            .filter(|(fate, _)| **fate == Fate::Unconfirmed)
        {
            let record = &placed.stored.record;
            let is_recovered_from_before = record.commit().is_some()
                && git
                    .commits
                    .first()
                    .is_none_or(|commit| record.time <= commit.time);
            if is_import(placed) || is_recovered_from_before {
                *fate = Fate::Trusted(first);
            } else if git.is_silent_at(placed.arrival) {
                *fate = Fate::Trusted(placed.arrival);
            }
        }
        fates
    }

    /// Combines the changes and the records into a timeline. None if there are neither.
    pub fn into_timeline(mut self, stage: Stage, git: &GitHistory) -> Option<Timeline> {
        let fates = self.fates(git);
        let mut steps = Steps {
            git,
            steps: Vec::new(),
        };
        let mut positions: Vec<Position> = self.seen.iter().map(|seen| seen.position).collect();
        positions.extend(fates.iter().filter_map(|fate| match fate {
            Fate::Trusted(position) => Some(*position),
            _ => None,
        }));
        positions.sort_unstable();
        positions.dedup();
        for position in positions {
            let changes_so_far = self.seen.partition_point(|seen| seen.position <= position);
            let pinned = self.before(changes_so_far);
            let mut confirmed = None;
            for (fate, placed) in fates.iter().zip(&self.records) {
                match fate {
                    Fate::Trusted(at) if *at == position => steps.trust(position, placed, pinned),
                    Fate::Confirmed(index) if self.seen[*index].position == position => {
                        confirmed = Some(placed);
                    }
                    _ => {}
                }
            }
            steps.settle(position, pinned, confirmed);
        }

        let unconfirmed = fates
            .iter()
            .zip(&self.records)
            .filter(|(fate, _)| **fate == Fate::Unconfirmed)
            .map(|(_, placed)| placed.stored.clone())
            .collect();
        let mut former_names = Vec::new();
        for ((_, names), (until, _)) in self.names.iter().zip(self.names.iter().skip(1)) {
            former_names.push(FormerNames {
                names: names.clone(),
                until: *until,
                until_time: git.commit_at(*until).map(|commit| commit.time),
            });
        }
        let (_, last) = self.names.pop()?;
        Some(Timeline {
            pipeline: None,
            id: last.id,
            stage,
            steps: steps.steps,
            unconfirmed,
            former_names,
            applies: Arc::default(),
            sources: self.sources,
        })
    }
}

struct Steps<'a> {
    git: &'a GitHistory,
    steps: Vec<Step>,
}

impl Steps<'_> {
    fn now(&self) -> &Presence {
        self.steps.last().map_or(&Presence::Absent, |step| &step.to)
    }

    fn step(&self, position: Position, to: Presence, placed: Option<&PlacedRecord>) -> Step {
        let commit = self.git.commit_at(position).cloned();
        let origin = match placed {
            Some(placed) => StepOrigin::Recorded {
                place: placed.place,
                side: Side::To,
            },
            None => StepOrigin::Unrecorded,
        };
        Step {
            to,
            sequence: Sequence { position, origin },
            stored: placed.map(|placed| placed.stored.clone()),
            is_by_record: false,
            awaits_landing: commit
                .as_ref()
                .map_or(self.git.is_on_a_branch, |commit| !commit.has_landed),
            commit,
        }
    }

    /// Adds a step for a record that git cannot confirm or deny. `pinned` is the pin that the
    /// commit at `position` shows.
    fn trust(&mut self, position: Position, placed: &PlacedRecord, pinned: &Presence) {
        let record = &placed.stored.record;
        let at = |version| match pinned {
            Presence::Disabled(_) => Presence::Disabled(Some(version)),
            _ => Presence::At(version),
        };
        // Before the first commit, a record's `from` is the only trace of the starting pin, or of
        // an edit by hand.
        let has_git_spoken = self
            .steps
            .first()
            .is_some_and(|first| first.sequence.position < position);
        if let Some(from) = record.from()
            && !has_git_spoken
            && self.now().version() != Some(from)
        {
            let mut step = self.step(position, at(from.clone()), None);
            step.sequence.origin = StepOrigin::Recorded {
                place: placed.place,
                side: Side::From,
            };
            self.steps.push(Step {
                commit: None,
                ..step
            });
        }
        let to = record.to().cloned().map_or(Presence::Absent, at);
        let step = self.step(position, to, Some(placed));
        self.steps.push(Step {
            is_by_record: true,
            ..step
        });
    }

    /// Adds a step to the pin that the commit at `position` shows, unless the timeline is on that
    /// pin already and there is no record to attach.
    fn settle(&mut self, position: Position, pinned: &Presence, placed: Option<&PlacedRecord>) {
        if self.now() != pinned || placed.is_some() {
            self.steps.push(self.step(position, pinned.clone(), placed));
        }
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;
    use crate::history::git_history::Commit;
    use crate::history::record::{Move, MoveKind, Record};
    use crate::model::{ComponentId, InstanceId, InstanceKind, Location, RelPath, Version};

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

    /// Builds a timeline for a test. Each text in `commits` has a commit's pin and the records that
    /// the commit adds. The last text is the working tree.
    fn steps(commits: &[&str]) -> String {
        let mut git = GitHistory::default();
        let mut evidence = Evidence::default();
        let id = InstanceId {
            stack: "a".into(),
            kind: InstanceKind::new("terraform"),
            name: "vpc".into(),
        };
        evidence.name(
            Position::FIRST,
            Names {
                id,
                stage: Stage::new("dev"),
                component: ComponentId::new("vpc"),
            },
        );
        for (index, commit) in commits.iter().enumerate() {
            let position = if index + 1 == commits.len() {
                Position::WorkingTree
            } else {
                Position::Commit(index)
            };
            let mut words = commit.split(' ');
            evidence.see(position, Presence::At(Version::new(words.next().unwrap())));
            for (from, to) in words.filter_map(|word| word.split_once('>')) {
                evidence.records.push(PlacedRecord {
                    place: evidence.records.len(),
                    arrival: position,
                    stored: promotion(from, to),
                });
            }
            if position != Position::WorkingTree {
                git.commits.push(Arc::new(Commit {
                    pull_request: None,
                    reverted_records: Vec::new(),
                    id: index.to_string(),
                    time: Timestamp::UNIX_EPOCH,
                    author: String::new(),
                    subject: String::new(),
                    has_landed: true,
                }));
            }
        }
        let timeline = evidence.into_timeline(Stage::new("dev"), &git).unwrap();
        let mut shown = Vec::new();
        for step in &timeline.steps {
            shown.push(format!(
                "{}{}",
                step.to.version().unwrap(),
                if step.stored.is_some() { "" } else { "?" }
            ));
        }
        shown.extend(
            timeline
                .unconfirmed
                .iter()
                .map(|stored| format!("({})", stored.id)),
        );
        shown.join(" ")
    }

    /// In the expected text, `?` marks a step without a record, and brackets mark a record that
    /// made no step.
    #[test]
    fn commits_and_records_become_one_timeline() {
        for (commits, expected) in [
            (&["1", "2 1>2", "2"][..], "1? 2"),
            (&["2 1>2", "4 2>3 3>4", "5", "5"], "1? 2 4 5? (2>3)"),
            (&["1", "2", "2 1>2", "2"], "1? 2"),
            (&["1", "1 1>2", "2", "2"], "1? 2"),
            (&["1", "3", "3 1>2", "3"], "1? 3? (1>2)"),
            (&["1", "2 1>2", "1"], "1? 2 1?"),
            (&["1", "3 1>2 2>3"], "1? 2 3"),
            (&["4 1>2 3>4"], "1? 2 3? 4"),
        ] {
            assert_eq!(steps(commits), expected, "{commits:?}");
        }
    }
}
