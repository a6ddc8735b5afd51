//! Works out from when to when each stage was on each version of a component, for the report's
//! chart.
//!
//! Such a period is called a stay. All instances of a stage that are on one version at the same
//! time make one stay. So a canary shows as two overlapping stays, and a version that is taken
//! again after a rollback shows as two separate stays.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::git_history::Position;
use super::record::Exception;
use super::{ApplyState, Ledger, Record, Timeline};
use crate::model::{Stage, Version};

/// When a step was taken. Steps that have the same time sort in the order in which they happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StepTime {
    /// The time of the step, or `None` for a starting pin whose date is unknown.
    pub time: Option<Timestamp>,
    position: Position,
    within_commit: usize,
}

/// How a stage came to a version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Arrival {
    Start,
    Promotion,
    Rollback,
    Hotfix,
}

/// What the receipts say about a stay. If its instances differ, the variant that is listed last
/// wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ApplyOutcome {
    Applied(Timestamp),
    OnlyPinned,
    Failed,
}

/// A period during which a stage was pinned to one version.
#[derive(Clone, Debug)]
pub struct Stay {
    pub version: Version,
    pub from: StepTime,
    /// When the stage left the version, or `None` if the stage is still on the version.
    pub until: Option<StepTime>,
    pub arrival: Arrival,
    pub outcome: ApplyOutcome,
}

/// Each stage's stays, oldest first.
pub type Journey = BTreeMap<Stage, Vec<Stay>>;

pub fn of(
    ledger: &Ledger,
    is_newer: &dyn Fn(&Version, &Version) -> bool,
    now: Timestamp,
) -> Journey {
    let mut journey = Journey::new();
    for timeline in &ledger.timelines {
        let stays = journey.entry(timeline.stage.clone()).or_default();
        stays.extend(of_instance(timeline, is_newer, now));
    }
    journey.retain(|_, stays| !stays.is_empty());
    for stays in journey.values_mut() {
        *stays = merged(std::mem::take(stays));
    }
    journey
}

fn of_instance(
    timeline: &Timeline,
    is_newer: &dyn Fn(&Version, &Version) -> bool,
    now: Timestamp,
) -> Vec<Stay> {
    let mut stays: Vec<Stay> = Vec::new();
    let mut last: Option<StepTime> = None;
    for (index, (left, step)) in timeline.moves().enumerate() {
        let position = step.sequence.position;
        // Clocks differ, and an instance's own order must hold whatever they say.
        let time = match last {
            Some(last) => step.since().or(Some(now)).max(last.time),
            None => step.since(),
        };
        let within_commit = match last {
            Some(last) if (last.time, last.position) == (time, position) => last.within_commit + 1,
            _ => 0,
        };
        let moment = *last.insert(StepTime {
            time,
            position,
            within_commit,
        });
        if left.running().is_some()
            && let Some(before) = stays.last_mut()
        {
            before.until = Some(moment);
        }
        let Some(version) = step.to.running() else {
            continue;
        };
        let exception = step.record().and_then(Record::exception);
        let arrival = match left.version() {
            _ if exception == Some(Exception::Hotfix) => Arrival::Hotfix,
            Some(left) if is_newer(left, version) => Arrival::Rollback,
            Some(_) => Arrival::Promotion,
            None => Arrival::Start,
        };
        let outcome = match ApplyState::of(timeline.receipts_for(version, index..=index)) {
            ApplyState::Applied(receipt) => ApplyOutcome::Applied(receipt.run.time),
            ApplyState::Missing => ApplyOutcome::OnlyPinned,
            ApplyState::Failed(_) => ApplyOutcome::Failed,
        };
        stays.push(Stay {
            version: version.clone(),
            from: moment,
            until: None,
            arrival,
            outcome,
        });
    }
    stays
}

fn merged(mut stays: Vec<Stay>) -> Vec<Stay> {
    stays.sort_by_key(|stay| stay.from);
    let mut merged: Vec<Stay> = Vec::new();
    for stay in stays {
        // An instance that rolls back to where others still are makes a stay of its own.
        let is_alike =
            |known: &Stay| stay.arrival <= Arrival::Promotion || known.arrival == stay.arrival;
        let overlapping = merged.iter_mut().rfind(|known| {
            known.version == stay.version
                && known.until.is_none_or(|until| stay.from <= until)
                && is_alike(known)
        });
        match overlapping {
            Some(known) => {
                known.until = known.until.zip(stay.until).map(|(a, b)| a.max(b));
                known.outcome = known.outcome.max(stay.outcome);
            }
            None => merged.push(stay),
        }
    }
    merged
}
