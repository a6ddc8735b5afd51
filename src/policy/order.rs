//! A component's one order of versions.
//!
//! Versions with numbers go by their numbers: `1.9`, `1.10`, `v2`. A version without a number, such as a
//! commit, comes directly after the version that was left for it. So if dev ran `1.0.0`, a commit and
//! `1.1.0`, and prod then took the hotfix `1.0.1`, the order is `1.0.0`, the commit, `1.0.1`, `1.1.0`.
//! Where a new upstream began its numbers again, its versions follow all earlier ones.
//!
//! Versions that no ordered stage has pinned take their place by number if they can, and
//! otherwise come last. They never change the order of the others.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use indexmap::IndexSet;
use jiff::Timestamp;

use crate::history::git_history::Position;
use crate::history::record::VersionRange;
use crate::history::timeline::StepOrigin;
use crate::history::{Ledger, Timeline};
use crate::model::provenance::Provenance;
use crate::model::{Pipeline, Version};

/// Every known version of a component, from oldest to newest.
#[derive(Clone, Debug)]
pub struct Order {
    oldest_first: IndexSet<Version>,
    /// Whether every known version has a number, so that "the newest" means something.
    pub all_numbered: bool,
    /// The versions that only stages outside the order have run, and whose names give them no place
    /// among the other versions.
    strays: Vec<Version>,
}

impl Order {
    /// Orders the versions that the ledger has seen pinned, together with `others`, which may never
    /// have been pinned.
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
        let one_of_each_series: BTreeMap<String, &Version> = pinned
            .iter()
            .filter_map(|version| Some((version.number()?.series, *version)))
            .collect();
        let is_comparable = |other: &&Version| {
            let mut beside = one_of_each_series
                .values()
                .map(|pinned| ledger.provenance.sort([*pinned, *other]));
            beside.any(|sorted| sorted.is_some()) || (pinned.is_empty() && other.number().is_some())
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
        let known = numbered.unwrap_or_else(|| {
            by_number_and_first_pin(
                &by_first_pin(&ordered, pipeline),
                &first_left(&ordered),
                others().filter(is_comparable),
                &ledger.provenance,
            )
        });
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

    /// A version's position in the order, where higher is newer. An unknown version ranks above all
    /// others.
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
        let by_rank: BTreeMap<usize, &Version> = versions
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

/// Sorts each series by its numbers, and interleaves the series and the versions without a number by when
/// they were first pinned. A version that is pinned late stands just before the next higher number.
fn by_number_and_first_pin<'v>(
    pinned: &'v [Version],
    left: &HashMap<&Version, &Version>,
    unpinned: impl Iterator<Item = &'v Version>,
    provenance: &Provenance,
) -> Vec<Version> {
    let first_pins: HashMap<&Version, usize> = pinned.iter().zip(0..).collect();
    let mut by_series: BTreeMap<Option<String>, Vec<&Version>> = BTreeMap::new();
    for version in pinned.iter().chain(unpinned) {
        by_series
            .entry(version.number().map(|number| number.series))
            .or_default()
            .push(version);
    }
    let mut placed: Vec<(usize, Version)> = Vec::new();
    for versions in by_series.into_values() {
        let Some(sorted) = provenance.sort(versions.iter().copied()) else {
            placed.extend(
                versions
                    .into_iter()
                    .filter_map(|version| Some((*first_pins.get(version)?, version.clone()))),
            );
            continue;
        };
        let start = placed.len();
        let mut place = usize::MAX;
        for version in sorted.into_iter().rev() {
            place = place.min(first_pins.get(&version).copied().unwrap_or(usize::MAX));
            placed.push((place, version));
        }
        placed[start..].reverse();
    }
    let numbered: Vec<(usize, Version)> = placed
        .iter()
        .filter(|(_, version)| version.number().is_some())
        .cloned()
        .collect();
    for (place, version) in placed
        .iter_mut()
        .filter(|(_, version)| version.number().is_none())
    {
        // A commit that was tried from 1.0.0 also comes before a 2.0.0 that had been rolled back.
        let earlier = std::iter::successors(Some(&*version), |version| left.get(version).copied());
        if let Some(start) = earlier
            .take(pinned.len())
            .find(|version| version.number().is_some())
        {
            let next = numbered
                .iter()
                .find(|(_, other)| provenance.is_older(start, other));
            *place = next.map_or(*place, |(next, _)| *next.min(place));
        }
    }
    placed.sort_by_cached_key(|(place, version)| (*place, version.number().is_some()));
    placed.into_iter().map(|(_, version)| version).collect()
}

/// For each version, the version that was replaced when some instance first took it.
fn first_left<'t>(timelines: &[&'t Timeline]) -> HashMap<&'t Version, &'t Version> {
    let mut moves: Vec<_> = timelines
        .iter()
        .flat_map(|timeline| timeline.moves())
        .collect();
    moves.sort_by_key(|(_, step)| Reverse(step.sequence));
    moves
        .into_iter()
        .filter_map(|(from, step)| step.to.version().zip(from.version()))
        .collect()
}

/// When a version was pinned. The fields break ties in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct PinnedAt {
    position: Position,
    /// Whether the pin was edited by hand. Such an edit has no time, and sorts after the recorded
    /// moves of its commit.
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
            ("dev/a: 2.0.0 main 1.0.0", "1.0.0 2.0.0 main"),
            ("dev/a: 1.0 main 1.1 1.2 1.0.1", "1.0 main 1.0.1 1.1 1.2"),
            ("dev/a: main 2 1; vendored: 3", "main 1 2 3"),
            (
                "dev/a: 1.0 2.0 1.0 main next; vendored: 1.1",
                "1.0 main next 1.1 2.0",
            ),
            ("dev/a: vpc-2 vpc-3 1 2 vpc-1", "vpc-1 vpc-2 vpc-3 1 2"),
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
