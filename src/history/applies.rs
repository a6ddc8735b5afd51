//! Ties each receipt to the step of a timeline that it confirms.
//!
//! A receipt belongs to the step that was current in the receipt's commit. So an apply from before
//! a rollback does not count for a second try of the same version. If this clone lacks the
//! receipt's commit, the receipt's time decides.
//!
//! A failed apply also counts for the next step that takes the same version. Amending or rebasing
//! the commit that failed therefore does not clear the failure.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::git_history::Position;
use super::receipt::{Receipt, Receipts};
use super::timeline::{Apply, Presence, Step, Timeline};
use crate::history::Ledger;
use crate::history::receipt::ReceiptSource;
use crate::model::{ComponentId, InstanceId, PipelineName, Stage, Version};

/// Git stores a commit's time in whole seconds, so comparisons with a receipt's time allow this
/// much slack.
const COMMIT_PRECISION: SignedDuration = SignedDuration::from_secs(1);

/// Maps each commit that a receipt names to its place in the history. That place is the last
/// pin-changing commit which the receipt's commit contains. Commits that this clone lacks have no
/// entry.
pub type Places = HashMap<String, Position>;

/// The receipts that an instance has had under any of its names, oldest first.
pub fn under_any_name(
    timeline: &Timeline,
    ledger: &Ledger,
    receipts: &Receipts,
) -> Vec<Arc<Receipt>> {
    let mut ids: Vec<_> = timeline
        .former_names
        .iter()
        .map(|former| &former.names.id)
        .chain([&timeline.id])
        .collect();
    ids.sort();
    ids.dedup();
    let own = ids.into_iter().flat_map(|id| receipts.of(id));
    let mut own: Vec<Arc<Receipt>> = own
        .map(|receipt| ledger.spelling.receipt(receipt))
        .collect();
    own.sort_by_key(|receipt| receipt.run.time);
    own
}

/// An instance's receipts, each tied to the step of the timeline that it confirms.
pub fn of(
    timeline: &Timeline,
    ledger: &Ledger,
    receipts: &Receipts,
    places: &Places,
) -> Arc<[Apply]> {
    let own = under_any_name(timeline, ledger, receipts);

    let mut applies = Vec::new();
    for (index, receipt) in own.iter().enumerate() {
        let later = &own[index + 1..];
        let (mut apply, next_step) = match places.get(&receipt.run.commit) {
            Some(place) => (
                by_place(timeline, receipt, *place),
                timeline
                    .steps
                    .partition_point(|step| step.sequence.position <= *place),
            ),
            None => (
                by_time(timeline, &ledger.component, receipt, later),
                steps_that_may_have_held(&timeline.steps, receipt.run.time).end,
            ),
        };
        let is_last_word = || later.iter().all(|other| other.version != receipt.version);
        if !receipt.is_success()
            && apply.as_ref().is_none_or(|apply| apply.step.is_none())
            && receipt.id == timeline.id
            && is_last_word()
        {
            let step = (next_step..timeline.steps.len())
                .find(|step| timeline.steps[*step].to.running() == Some(&receipt.version));
            apply = step.map(|step| Apply::new(receipt, Some(step))).or(apply);
        }
        applies.extend(apply);
    }
    applies.into()
}

/// An instance's receipts where git's history has not been read, so that no receipt has a step.
pub fn without_steps(timeline: &Timeline, ledger: &Ledger, receipts: &Receipts) -> Arc<[Apply]> {
    under_any_name(timeline, ledger, receipts)
        .iter()
        .map(|receipt| Apply::new(receipt, None))
        .collect()
}

/// Ties a receipt to the step that was current at the receipt's commit. None if the receipt's
/// instance name belonged to another instance at that commit.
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
    (*id == receipt.id && *pinned != Presence::Absent).then(|| Apply::new(receipt, step))
}

/// Ties a receipt to a step by its time, for a receipt whose commit this clone lacks. `later` are
/// the instance's receipts after this one.
fn by_time(
    timeline: &Timeline,
    component: &ComponentId,
    receipt: &Arc<Receipt>,
    later: &[Arc<Receipt>],
) -> Option<Apply> {
    let mut components = timeline
        .former_names
        .iter()
        .map(|former| &former.names.component)
        .chain([component]);
    if components.all(|name| !receipt.may_be_of(name)) {
        return None;
    }
    let steps = &timeline.steps;
    let candidates = steps_that_may_have_held(steps, receipt.run.time);
    let was_there = candidates
        .clone()
        .any(|index| steps[index].to != Presence::Absent);
    let step = candidates
        .into_iter()
        .find(|index| steps[*index].to.running() == Some(&receipt.version));
    // Going to a version that no later step has shows a rollback that this clone cannot see.
    let is_undone = |index: usize| {
        later.iter().any(|other| {
            steps[index..]
                .iter()
                .all(|step| step.to.running() != Some(&other.version))
        })
    };
    was_there.then(|| Apply::new(receipt, step.filter(|index| !is_undone(*index))))
}

/// The steps that may have been current at `time`. There can be several, because commit times are
/// coarse and because a shallow clone's first commit stands for all earlier commits.
fn steps_that_may_have_held(steps: &[Step], time: Timestamp) -> Range<usize> {
    let committed =
        &steps[..steps.partition_point(|step| step.sequence.position != Position::WorkingTree)];
    let made_by = |limit: Timestamp| {
        committed
            .iter()
            .rposition(|step| made_at(step).is_some_and(|made| made <= limit))
    };
    let first = made_by(time.checked_sub(COMMIT_PRECISION).unwrap_or(time)).unwrap_or(0);
    let end = made_by(time).map_or(0, |last| last + 1);
    let undated = committed[end..]
        .iter()
        .take_while(|step| made_at(step).is_none())
        .count();
    first..end + undated
}

/// When a step was made. For the steps up to the clone's first commit, only a record can tell.
fn made_at(step: &Step) -> Option<Timestamp> {
    if step.is_by_record || step.sequence.position == Position::Commit(0) {
        step.record().map(|record| record.time)
    } else {
        step.since()
    }
}

/// How many of an instance's latest moves the forge is asked about.
const MOVES_ASKED: usize = 10;

/// A change of a pin that is on the default branch. The forge is asked whether its commit has the
/// status of an apply.
#[derive(Clone)]
pub struct LandedMove {
    pub id: InstanceId,
    pub component: ComponentId,
    pub stage: Stage,
    pub pipeline: Option<PipelineName>,
    pub version: Version,
    pub commit: String,
    /// The commit that changed the pin again, if any has.
    pub until: Option<String>,
    /// The commits for which this move already has receipts.
    pub recorded: Vec<String>,
    /// Whether the instance's latest receipt, statuses aside, is from a CI job that ran `vend applied`.
    pub records_own_failures: bool,
    /// The later commits that moved another pin of the same root. An apply on such a commit must
    /// have included the root, whatever the pipeline's path filters are.
    pub with_its_root: Vec<String>,
}

impl LandedMove {
    /// Describes one step of a timeline as a move to apply. Returns `None` for a step that runs nothing, or is not on the default branch.
    pub fn of(component: &ComponentId, timeline: &Timeline, index: usize) -> Option<Self> {
        let step = &timeline.steps[index];
        let commit = step.commit.as_ref().filter(|commit| commit.has_landed)?;
        let next = timeline
            .steps
            .get(index + 1)
            .and_then(|next| next.commit.as_ref());
        let receipts = timeline
            .applies
            .iter()
            .filter(|apply| apply.step == Some(index));
        let then = timeline.names_at(step.sequence.position);
        Some(Self {
            id: then.map_or(&timeline.id, |names| &names.id).clone(),
            component: component.clone(),
            stage: then.map_or(&timeline.stage, |names| &names.stage).clone(),
            pipeline: timeline.pipeline.clone(),
            version: step.to.running()?.clone(),
            commit: commit.id.clone(),
            until: next.map(|next| next.id.clone()),
            recorded: receipts
                .map(|apply| apply.receipt.run.commit.clone())
                .collect(),
            records_own_failures: timeline
                .applies
                .iter()
                .map(|apply| &apply.receipt.run)
                .rfind(|run| run.source != ReceiptSource::Forge)
                .is_some_and(|run| run.source == ReceiptSource::Apply && run.url.is_some()),
            with_its_root: Vec::new(),
        })
    }

    /// The moves of an instance that the forge should be asked about. They start one step before
    /// the step of its last receipt, since a run may have been retried.
    pub fn since_last_receipt(component: &ComponentId, timeline: &Timeline) -> Vec<Self> {
        let last_told = timeline.applies.iter().filter_map(|apply| apply.step).max();
        let first = last_told
            .unwrap_or(0)
            .saturating_sub(1)
            .max(timeline.steps.len().saturating_sub(MOVES_ASKED));
        (first..timeline.steps.len())
            .filter_map(|index| Self::of(component, timeline, index))
            .collect()
    }
}
