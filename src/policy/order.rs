//! A component's one order of versions: by number where all have one, else by when each was first
//! pinned.

use std::collections::HashMap;

use indexmap::IndexSet;

use crate::history::Ledger;
use crate::model::Version;
use crate::model::stage::Pipeline;
use crate::model::version::sort_by_number;

#[derive(Clone, Debug)]
pub struct Order {
    oldest_first: IndexSet<Version>,
    /// Whether every known version has a number, so that "the newest" means something.
    pub all_numbered: bool,
}

impl Order {
    /// `others` are versions that are at hand but may never have been pinned. They cannot upset the
    /// order of those that were.
    pub fn new(ledger: &Ledger, pipeline: &Pipeline, others: &[Version]) -> Self {
        let pinned: IndexSet<&Version> = ledger.versions().collect();
        if let Some(sorted) = sort_by_number(pinned.iter().copied().chain(others)) {
            return Self {
                oldest_first: sorted.into_iter().collect(),
                all_numbered: true,
            };
        }
        let comparable = others.iter().filter(|other| {
            sort_by_number(pinned.first().copied().into_iter().chain([*other])).is_some()
        });
        let known = sort_by_number(pinned.iter().copied().chain(comparable))
            .unwrap_or_else(|| by_first_pin(ledger, pipeline));
        Self {
            oldest_first: known.into_iter().chain(others.iter().cloned()).collect(),
            all_numbered: false,
        }
    }

    /// Higher is newer. An unknown version is newer than all.
    pub fn rank(&self, version: &Version) -> usize {
        self.oldest_first
            .get_index_of(version)
            .unwrap_or(usize::MAX)
    }

    pub fn is_newer(&self, version: &Version, than: &Version) -> bool {
        self.rank(version) > self.rank(than)
    }

    pub fn knows(&self, version: &Version) -> bool {
        self.oldest_first.contains(version)
    }

    pub fn versions(&self) -> impl DoubleEndedIterator<Item = &Version> {
        self.oldest_first.iter()
    }
}

fn by_first_pin(ledger: &Ledger, pipeline: &Pipeline) -> Vec<Version> {
    let mut first = HashMap::new();
    for timeline in &ledger.timelines {
        // Of versions that appear at once, the one in the later stage is the older.
        let lateness = std::cmp::Reverse(pipeline.position(&timeline.stage));
        let mut time = None;
        for (index, step) in timeline.steps.iter().enumerate() {
            let recorded = step.record.as_ref().map(|stored| stored.record.time);
            let hand_edit =
                (index > 0 && step.sequence.1 == usize::MAX).then_some(jiff::Timestamp::MAX);
            time = time.max(recorded.or(hand_edit));
            let key = (step.sequence.0, time, lateness, step.sequence.1);
            time = time.filter(|time| *time != jiff::Timestamp::MAX);
            if let Some(version) = step.to.version() {
                first
                    .entry(version)
                    .and_modify(|earliest| *earliest = key.min(*earliest))
                    .or_insert(key);
            }
        }
    }
    let mut versions: Vec<_> = first
        .into_iter()
        .map(|(version, key)| (key, version.clone()))
        .collect();
    versions.sort();
    versions.into_iter().map(|(_, version)| version).collect()
}
