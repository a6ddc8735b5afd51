//! Records the version that each stage starts on.
//!
//! A Markdown page is made from the records alone, and a stage that has never moved has no record.
//! So a component's first move also writes down which version every stage is on.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::record::Start;
use super::{Completeness, Ledger, Step, Stored, Timeline};
use crate::model::{Stage, Version};

/// The starting versions to write into a new move's record. This is empty unless the move is the
/// component's first, because adding starting versions later would make branches conflict that move
/// different stages.
pub fn unrecorded(ledger: &Ledger, records: &[Arc<Stored>], history: Completeness) -> Vec<Start> {
    if records.iter().any(|stored| stored.record.stage().is_some()) {
        return Vec::new();
    }
    let mut found: BTreeMap<(&Stage, &Version), Option<Timestamp>> = BTreeMap::new();
    for timeline in &ledger.timelines {
        if let Some(step) = last_committed(timeline)
            && let Some(version) = step.to.running()
        {
            // In a shallow clone every old pin seems to date from the oldest commit at hand.
            let since = match history {
                Completeness::Whole => step.since(),
                _ => None,
            };
            let earliest = found.entry((&timeline.stage, version)).or_insert(since);
            *earliest = earliest.iter().copied().chain(since).min();
        }
    }
    let start = |((stage, version), since): ((&Stage, &Version), _)| Start {
        stage: stage.clone(),
        version: version.clone(),
        since,
    };
    found.into_iter().map(start).collect()
}

/// A timeline's last committed step. An uncommitted step counts only if there is no other, since it
/// may yet be thrown away.
fn last_committed(timeline: &Timeline) -> Option<&Step> {
    let committed = timeline.steps.iter().rfind(|step| step.commit.is_some());
    committed.or(timeline.steps.last())
}

/// The versions that a stage started on, newest first, each with a time at which it was pinned.
pub(super) fn of<'a>(stage: &Stage, records: &'a [Arc<Stored>]) -> Vec<(&'a Version, Timestamp)> {
    if has_first_pin(stage, records) {
        return Vec::new();
    }
    // Two branches may each have recorded the same start.
    let mut times: BTreeMap<&Version, Timestamp> = BTreeMap::new();
    for Stored { record, .. } in records.iter().map(AsRef::as_ref) {
        for start in record.starts().iter().filter(|start| start.stage == *stage) {
            let time = start.since.unwrap_or(record.time);
            let earliest = times.entry(&start.version).or_insert(time);
            *earliest = time.min(*earliest);
        }
    }
    let mut starts = Vec::from_iter(times);
    starts.sort_by_key(|(_, time)| std::cmp::Reverse(*time));
    starts
}

/// Whether a record shows the stage getting its very first pin, as after `adopt` or `history
/// --sync`.
fn has_first_pin(stage: &Stage, records: &[Arc<Stored>]) -> bool {
    let mut records = records.iter().map(|stored| &stored.record);
    records.any(|record| record.stage() == Some(stage) && record.from().is_none())
}
