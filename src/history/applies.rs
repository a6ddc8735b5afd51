//! Which step of a timeline each receipt tells of.
//!
//! A receipt tells of the step that its commit had, so an apply from before a rollback says nothing
//! of a second try. Where that commit is not on the line, as for a pull request's head or in a
//! shallow clone, the time decides.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::receipt::{Receipt, Receipts};
use super::timeline::{Apply, Position, Presence, Step, Timeline};
use crate::model::ComponentId;

/// A commit's time has whole seconds.
const COMMIT_PRECISION: SignedDuration = SignedDuration::from_secs(1);

/// For each applied commit that is on the line, the last commit up to it that moved a pin.
pub type Places = HashMap<String, Position>;

/// The receipts that an instance has had under any of its names, oldest first.
pub fn of(
    timeline: &Timeline,
    component: &ComponentId,
    receipts: &Receipts,
    places: &Places,
) -> Arc<[Apply]> {
    let mut ids: Vec<_> = timeline
        .former_names
        .iter()
        .map(|former| &former.names.id)
        .chain([&timeline.id])
        .collect();
    ids.sort();
    ids.dedup();
    let mut own: Vec<&Arc<Receipt>> = ids.into_iter().flat_map(|id| receipts.of(id)).collect();
    own.sort_by_key(|receipt| receipt.run.time);

    let mut applies = Vec::new();
    for (index, &receipt) in own.iter().enumerate() {
        let apply = match places.get(&receipt.run.commit) {
            Some(place) => by_place(timeline, receipt, *place),
            None => by_time(timeline, component, receipt, &own[index + 1..]),
        };
        applies.extend(apply);
    }
    applies.into()
}

/// None if another instance had the name then.
fn by_place(timeline: &Timeline, receipt: &Arc<Receipt>, place: Position) -> Option<Apply> {
    let id = timeline
        .names_at(place)
        .map_or(&timeline.id, |names| &names.id);
    let index = timeline
        .steps
        .iter()
        .rposition(|step| step.sequence.position <= place)?;
    let pinned = &timeline.steps[index].to;
    let step = (pinned.running() == Some(&receipt.version)).then_some(index);
    (*id == receipt.id && *pinned != Presence::Absent).then(|| Apply {
        receipt: receipt.clone(),
        step,
    })
}

/// It tells of the step that held then, or else of the very next, which was applied before its
/// merge.
fn by_time(
    timeline: &Timeline,
    component: &ComponentId,
    receipt: &Arc<Receipt>,
    later: &[&Arc<Receipt>],
) -> Option<Apply> {
    let time = receipt.run.time;
    let mut components = timeline
        .former_names
        .iter()
        .map(|former| &former.names.component)
        .chain([component]);
    if components.all(|name| *name != receipt.component) {
        return None;
    }
    let steps = &timeline.steps;
    let committed = steps.partition_point(|step| step.sequence.position != Position::WorkingTree);
    let made_by = |limit: Timestamp| {
        steps[..committed]
            .iter()
            .rposition(|step| made_at(step).is_none_or(|made| made <= limit))
    };
    let surely = made_by(time.checked_sub(COMMIT_PRECISION).unwrap_or(time));
    let next = made_by(time).map_or(0, |held| held + 1);

    let is_overtaken = |step: &Step| {
        later.iter().any(|other| {
            other.version != receipt.version
                && made_at(step).is_some_and(|made| other.run.time < made)
        })
    };
    let fits = |index: &usize| {
        steps[*index].to.running() == Some(&receipt.version)
            && !(*index == next && is_overtaken(&steps[*index]))
    };
    let step = (surely.unwrap_or(0)..committed.min(next + 1)).find(fits);
    let was_there = surely.is_some_and(|held| steps[held].to != Presence::Absent);
    (step.is_some() || was_there).then(|| Apply {
        receipt: receipt.clone(),
        step,
    })
}

/// In a shallow clone the first commit stands for all before it, and only a record tells when a
/// step was made.
fn made_at(step: &Step) -> Option<Timestamp> {
    match step.record() {
        Some(record) if step.is_by_record || step.sequence.position == Position::Commit(0) => {
            Some(record.time)
        }
        _ => step.since(),
    }
}
