//! A component's one order of versions.
//!
//! Where every version that an ordered stage ever pinned has a number, the numbers decide: `1.9`,
//! `1.10`, `v2`. Where one has none, as with a branch or a commit, they all go by when each was
//! first pinned. So if dev ran `2.0.0`, then `main`, then `1.0.0`, that is their order, and `1.0.0`
//! is the newest. Where a new upstream began its numbers again, its versions follow all earlier ones.
//!
//! Versions that no ordered stage has pinned take their place by number if they can, and
//! otherwise come last. They never change the order of the others.

use std::cmp::Reverse;
use std::collections::HashMap;

use indexmap::IndexSet;
use jiff::Timestamp;

use crate::history::git_history::Position;
use crate::history::record::VersionRange;
use crate::history::timeline::StepOrigin;
use crate::history::{Ledger, Timeline};
use crate::model::{Pipeline, Version};

/// Every known version of a component, from oldest to newest.
#[derive(Clone, Debug)]
pub struct Order {
    oldest_first: IndexSet<Version>,
    /// Whether every known version has a number, so that "the newest" means something.
    pub all_numbered: bool,
    /// The versions that only stages outside the order have had, and that have no place among the
    /// rest.
    strays: Vec<Version>,
}

impl Order {
    /// `others` are versions that may never have been pinned.
    pub fn new(ledger: &Ledger, pipeline: &Pipeline, others: &[Version]) -> Self {
        let (mut ordered, outside): (Vec<&Timeline>, Vec<&Timeline>) = ledger
            .timelines
            .iter()
            .partition(|timeline| pipeline.contains(&timeline.stage));
        if ordered
            .iter()
            .all(|timeline| timeline.versions().next().is_none())
        {
            ordered.extend(&outside);
        }
        let pinned: IndexSet<&Version> = ordered
            .iter()
            .flat_map(|timeline| timeline.versions())
            .collect();
        let is_comparable = |other: &&Version| {
            ledger
                .provenance
                .sort(pinned.first().copied().into_iter().chain([*other]))
                .is_some()
        };
        let pinned_outside = by_first_pin(&outside, pipeline);
        let strays: Vec<Version> = pinned_outside
            .iter()
            .filter(|version| !pinned.contains(version) && !is_comparable(version))
            .cloned()
            .collect();
        let others = || pinned_outside.iter().chain(others);

        let numbered = ledger
            .provenance
            .sort(pinned.iter().copied().chain(others().filter(is_comparable)));
        let all_numbered = numbered.is_some()
            && others().all(|other| strays.contains(other) || is_comparable(&other));
        let known = numbered.unwrap_or_else(|| by_first_pin(&ordered, pipeline));
        Self {
            oldest_first: known.into_iter().chain(others().cloned()).collect(),
            all_numbered,
            strays,
        }
    }

    /// False for a version that only stages outside the order have had, and whose name has no place
    /// among the numbers.
    pub fn is_numbered(&self, version: &Version) -> bool {
        !self.strays.contains(version)
    }

    /// Higher is newer. An unknown version is newer than all.
    pub fn rank(&self, version: &Version) -> usize {
        self.oldest_first
            .get_index_of(version)
            .unwrap_or(self.oldest_first.len())
    }

    pub fn is_newer(&self, version: &Version, than: &Version) -> bool {
        self.rank(version) > self.rank(than)
    }

    pub fn is_within(&self, version: &Version, range: &VersionRange) -> bool {
        !self.is_newer(&range.from, version) && !self.is_newer(version, &range.to)
    }

    pub fn knows(&self, version: &Version) -> bool {
        self.oldest_first.contains(version)
    }

    pub fn versions(&self) -> impl DoubleEndedIterator<Item = &Version> {
        self.oldest_first.iter()
    }

    /// The given versions once each, oldest first.
    pub fn sorted<'v>(&self, versions: impl IntoIterator<Item = &'v Version>) -> Vec<&'v Version> {
        let by_rank: std::collections::BTreeMap<usize, &Version> = versions
            .into_iter()
            .map(|version| (self.rank(version), version))
            .collect();
        by_rank.into_values().collect()
    }

    pub fn newest<'v>(
        &self,
        versions: impl IntoIterator<Item = &'v Version>,
    ) -> Option<&'v Version> {
        versions
            .into_iter()
            .max_by_key(|version| self.rank(version))
    }
}

/// When a version was pinned. The fields break ties in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct PinnedAt {
    position: Position,
    /// A hand edit has no time, and comes after whatever was recorded in its commit.
    is_hand_edit: bool,
    recorded: Option<Timestamp>,
    /// Of versions that appear at once, the one in the later stage is the older.
    stage: Reverse<Option<usize>>,
    origin: StepOrigin,
}

fn by_first_pin(timelines: &[&Timeline], pipeline: &Pipeline) -> Vec<Version> {
    let mut first: HashMap<&Version, PinnedAt> = HashMap::new();
    for timeline in timelines {
        // Clocks differ, so a timeline's times are kept from running backwards.
        let mut recorded = None;
        for (index, step) in timeline.steps.iter().enumerate() {
            let is_hand_edit = index > 0 && step.sequence.origin == StepOrigin::Unrecorded;
            recorded = if is_hand_edit {
                None
            } else {
                recorded.max(step.record().map(|record| record.time))
            };
            let Some(version) = step.to.version() else {
                continue;
            };
            let at = PinnedAt {
                position: step.sequence.position,
                is_hand_edit,
                recorded,
                stage: Reverse(pipeline.position(&timeline.stage)),
                origin: step.sequence.origin,
            };
            let earliest = first.entry(version).or_insert(at);
            *earliest = at.min(*earliest);
        }
    }
    let mut versions: Vec<_> = first
        .into_iter()
        .map(|(version, at)| (at, version))
        .collect();
    versions.sort();
    versions
        .into_iter()
        .map(|(_, version)| version.clone())
        .collect()
}

#[cfg(test)]
mod tests {
    use crate::policy::fixture::{Story, words};

    #[test]
    fn versions_go_by_number_or_else_by_first_pin() {
        for (story, expected) in [
            ("dev/a: 1.10 1.9 v2", "1.9 1.10 v2"),
            ("dev/a: 2.0.0 main 1.0.0", "2.0.0 main 1.0.0"),
            ("dev/a: new; prod/a: old", "old new"),
            ("dev/a: 3 1; vendored: main 2", "1 2 3 main"),
            ("dev/a: b a; vendored: 1", "b a 1"),
            ("dev/a: 1 2; sandbox/a: 4 edge; vendored: 3", "1 2 3 4 edge"),
        ] {
            assert_eq!(
                words(Story::new(story).lockstep().order.versions()),
                expected,
                "{story}"
            );
        }
    }
}
