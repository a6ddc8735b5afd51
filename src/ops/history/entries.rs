//! The rows of the history. Each is one step, with all the instances that took it together.

use crate::history::git_history::Commit;
use crate::history::git_history::Position;
use crate::history::receipt::Receipt;
use crate::history::record::{Exception, Rollout, Train};
use crate::history::timeline::Sequence;
use crate::history::{ApplyState, EventKind, Ledger, Presence, Record, Step, Timeline};
use crate::model::{ComponentId, Digest, InstanceId, Pipeline, PipelineName, Stage, Version};
use crate::policy::Order;
use jiff::Timestamp;
use serde::Serialize;
use std::collections::HashMap;
use std::collections::HashSet;
use std::collections::{BTreeMap, BTreeSet};

/// Where a step is known from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum KnownFrom {
    Record,
    Git,
    /// The step is known only from today's pins, or from the version that a later record starts
    /// from.
    Pins,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum EntryKind {
    /// The pin became a range or an expression.
    #[strum(to_string = "no longer tracked")]
    Untrack,
    Disable,
    Enable,
    /// A kind of step that a record can have.
    #[serde(untagged)]
    #[strum(transparent)]
    Event(EventKind),
}

/// How many of a step's instances have applied it, have failed to, or have no receipt.
#[derive(Clone, Copy, Default)]
pub struct ApplyCount {
    pub succeeded: usize,
    pub failed: usize,
    pub missing: usize,
    last: Option<Timestamp>,
}

/// One row of `vend history`. Components, stages and stacks have the names that they had at the
/// time.
#[derive(Clone, Serialize)]
pub struct HistoryEntry {
    pub component: ComponentId,
    pub stage: Option<Stage>,
    pub kind: EntryKind,
    pub from: Option<Version>,
    pub to: Option<Version>,
    pub instances: Vec<InstanceId>,
    pub time: Option<Timestamp>,
    /// When the step's commit reached the default branch.
    pub landed: Option<Timestamp>,
    /// The number of the pull request that its commit names.
    pub pull_request: Option<u64>,
    /// When the last of the previous stage's instances that took the version applied it.
    pub previous_stage_applied: Option<Timestamp>,
    pub author: Option<String>,
    pub reason: Option<String>,
    pub changed: Option<String>,
    pub exception: Option<Exception>,
    pub destroys: Vec<String>,
    pub commit: Option<String>,
    pub digest: Option<Digest>,
    pub vendored: Option<Digest>,
    pub rollout: Option<Rollout>,
    pub train: Option<Train>,
    pub source: KnownFrom,
    /// False for a record of a move that no commit shows.
    pub confirmed: bool,
    /// When the last of the step's instances applied it. None until all of them have.
    pub applied: Option<Timestamp>,
    /// The receipts for this step, oldest first for each instance.
    pub receipts: Vec<Receipt>,
    /// How many of its instances have applied it, and how many failed to.
    #[serde(skip)]
    pub applies: ApplyCount,
    /// The pipelines that the step's instances are in today.
    #[serde(skip)]
    pub pipelines: BTreeSet<PipelineName>,
    /// What the component is called today.
    #[serde(skip)]
    pub owner: ComponentId,
    #[serde(skip)]
    pub(super) has_landed: bool,
    /// The id of its record, if it has one.
    #[serde(skip)]
    pub(super) record_id: Option<String>,
    /// The step's place among the steps of its stage. None for a rejection.
    #[serde(skip)]
    pub(super) sequence: Option<Sequence>,
}

/// When each stage of each pipeline had applied each version in all the instances that took it.
struct StageApplies<'l> {
    times: HashMap<(&'l Option<PipelineName>, &'l Stage, &'l Version), Option<Timestamp>>,
    stages: HashSet<(&'l Option<PipelineName>, &'l Stage)>,
}

impl<'l> StageApplies<'l> {
    fn of(ledger: &'l Ledger) -> Self {
        let mut times = HashMap::new();
        for timeline in &ledger.timelines {
            for version in timeline.steps.iter().filter_map(|step| step.to.running()) {
                let own = timeline
                    .receipts_for(version, ..)
                    .find(|receipt| receipt.is_success())
                    .map(|receipt| receipt.run.time);
                let all: &mut Option<Timestamp> = times
                    .entry((&timeline.pipeline, &timeline.stage, version))
                    .or_insert(own);
                *all = all.zip(own).map(|(all, own)| all.max(own));
            }
        }
        Self {
            stages: times
                .keys()
                .map(|(pipeline, stage, _)| (*pipeline, *stage))
                .collect(),
            times,
        }
    }

    fn before(
        &self,
        timeline: &Timeline,
        version: &Version,
        pipeline: &Pipeline,
    ) -> Option<Timestamp> {
        let previous = pipeline
            .before(&timeline.stage)
            .iter()
            .rfind(|stage| self.stages.contains(&(&timeline.pipeline, stage)))?;
        *self.times.get(&(&timeline.pipeline, previous, version))?
    }
}

/// The rejections, then each stage's steps from oldest to newest, and then the unconfirmed records. Only the instances
/// that `takes` picks are shown.
pub(super) fn of(
    ledger: &Ledger,
    pipeline: &Pipeline,
    takes: &dyn Fn(&Timeline) -> bool,
) -> Vec<HistoryEntry> {
    let stage_applies = StageApplies::of(ledger);
    let order = Order::new(ledger, pipeline, &[]);
    let mut steps = BTreeMap::new();
    let mut unconfirmed = BTreeMap::new();
    for timeline in ledger.timelines.iter().filter(|timeline| takes(timeline)) {
        for (index, (from, step)) in timeline.moves().enumerate() {
            if from.version().is_none() && step.to.version().is_none() {
                continue;
            }
            let names = timeline.names_at(step.sequence.position);
            let stage = names.map_or(&timeline.stage, |names| &names.stage);
            let key = (
                stage,
                step.sequence,
                from.version(),
                step.to.version(),
                step.to.is_enabled(),
            );
            let entry = steps
                .entry(key)
                .or_insert_with(|| HistoryEntry::of_step(ledger, stage, from, step, &order));
            if let Some(names) = names
                && step.stored.is_none()
            {
                entry.component = names.component.clone();
            }
            entry
                .instances
                .push(names.map_or(&timeline.id, |names| &names.id).clone());
            entry.pipelines.extend(timeline.pipeline.clone());
            entry.add_receipts(timeline, index);
            let before = step
                .to
                .running()
                .and_then(|version| stage_applies.before(timeline, version, pipeline));
            let others = if entry.instances.len() == 1 {
                before
            } else {
                entry.previous_stage_applied
            };
            entry.previous_stage_applied = others.zip(before).map(|(others, own)| others.max(own));
        }
        for stored in &timeline.unconfirmed {
            let entry = unconfirmed
                .entry(&stored.id)
                .or_insert_with(|| HistoryEntry {
                    stage: stored.record.stage().cloned(),
                    confirmed: false,
                    ..HistoryEntry::of_record(&stored.record, &stored.id)
                });
            entry.instances.push(timeline.id.clone());
        }
    }
    let rejections = ledger
        .rejections
        .iter()
        .map(|stored| HistoryEntry::of_record(&stored.record, &stored.id));
    rejections
        .chain(steps.into_values())
        .chain(unconfirmed.into_values())
        .map(|entry| HistoryEntry {
            owner: ledger.component.clone(),
            ..entry
        })
        .collect()
}

impl HistoryEntry {
    /// An entry of which nothing is known but its kind.
    fn bare(component: &ComponentId, kind: EntryKind) -> Self {
        Self {
            component: component.clone(),
            stage: None,
            kind,
            from: None,
            to: None,
            instances: Vec::new(),
            time: None,
            landed: None,
            pull_request: None,
            previous_stage_applied: None,
            author: None,
            reason: None,
            changed: None,
            exception: None,
            destroys: Vec::new(),
            commit: None,
            digest: None,
            vendored: None,
            rollout: None,
            train: None,
            source: KnownFrom::Pins,
            confirmed: true,
            applied: None,
            receipts: Vec::new(),
            applies: ApplyCount::default(),
            pipelines: BTreeSet::new(),
            owner: component.clone(),
            has_landed: true,
            record_id: None,
            sequence: None,
        }
    }

    fn add_receipts(&mut self, timeline: &Timeline, step: usize) {
        let Some(version) = timeline.steps[step].to.running() else {
            return;
        };
        let receipts: Vec<&Receipt> = timeline.receipts_for(version, step..=step).collect();
        let count = &mut self.applies;
        match (
            ApplyState::of(receipts.iter().copied()),
            receipts.iter().find(|receipt| receipt.is_success()),
        ) {
            (ApplyState::Failed(_), _) => count.failed += 1,
            (_, Some(first)) => {
                count.succeeded += 1;
                count.last = count.last.max(Some(first.run.time));
            }
            (_, None) => count.missing += 1,
        }
        self.applied = if count.failed + count.missing == 0 {
            count.last
        } else {
            None
        };
        self.receipts.extend(receipts.into_iter().cloned());
    }

    fn of_record(record: &Record, id: &str) -> Self {
        let mut entry = Self {
            from: record.from().cloned(),
            to: record.to().cloned(),
            time: Some(record.time),
            author: Some(record.author.clone()),
            reason: record.reason.clone(),
            commit: record.commit().cloned(),
            source: KnownFrom::Record,
            record_id: Some(id.to_owned()),
            ..Self::bare(&record.component, EntryKind::Event(record.kind()))
        };
        if let Some(moved) = record.as_move() {
            entry.changed.clone_from(&moved.changed);
            entry.exception = moved.exception;
            entry.destroys.clone_from(&moved.destroys);
            entry.digest = moved.fingerprint.whole;
            entry.vendored = moved.fingerprint.vendored;
            entry.rollout.clone_from(&moved.rollout);
            entry.train.clone_from(&moved.train);
        }
        entry
    }

    /// A revert takes a move's record away, but an auditor still needs to know who made an exception and why.
    fn add_reverted_record(&mut self, commit: &Commit, stage: &Stage, step: &Step) {
        let mut records = commit
            .reverted_records
            .iter()
            .filter_map(|line| Record::parse(line.trim()).ok());
        let is_own = |record: &Record| {
            record.component == self.component
                && record.stage() == Some(stage)
                && record.to() == step.to.version()
        };
        if let Some(record) = records.rfind(is_own) {
            let told = Self::of_record(&record, "");
            self.author = told.author;
            self.reason = told.reason.or(self.reason.take());
            self.exception = told.exception;
            self.destroys = told.destroys;
        }
    }

    fn of_step(
        ledger: &Ledger,
        stage: &Stage,
        from: &Presence,
        step: &Step,
        order: &Order,
    ) -> Self {
        let bare = Self::bare(&ledger.component, kind_of(from, &step.to, order));
        let mut entry = match (&step.stored, &step.commit) {
            (Some(stored), _) => Self::of_record(&stored.record, &stored.id),
            (None, Some(commit)) => Self {
                time: Some(commit.time),
                author: Some(commit.author.clone()),
                reason: Some(commit.subject.clone()),
                source: KnownFrom::Git,
                ..bare
            },
            (None, None) => bare,
        };
        if let Some(commit) = step
            .commit
            .as_ref()
            .filter(|_| !step.is_by_record || step.sequence.position != Position::FIRST)
        {
            entry.landed = commit.has_landed.then_some(commit.time);
            entry.pull_request = commit.pull_request;
            entry.add_reverted_record(commit, stage, step);
        }
        // What was kept by hand happened before the commit that it is placed at.
        if entry.commit.is_none() && entry.kind != EntryKind::Event(EventKind::Import) {
            entry.commit = step.commit.as_ref().map(|commit| commit.id.clone());
        }
        Self {
            stage: Some(stage.clone()),
            from: from.version().cloned(),
            to: step.to.version().cloned(),
            sequence: Some(step.sequence),
            has_landed: !step.awaits_landing,
            ..entry
        }
    }
}

/// Works out the kind of a step that has no record, from the instance's state before and after.
fn kind_of(from: &Presence, to: &Presence, order: &Order) -> EntryKind {
    EntryKind::Event(match (from, to, from.version(), to.version()) {
        (_, Presence::Untracked, ..) => return EntryKind::Untrack,
        (Presence::At(_), Presence::Disabled(_), ..) => return EntryKind::Disable,
        (Presence::Disabled(_), Presence::At(_), ..) => return EntryKind::Enable,
        (.., Some(from), Some(to)) if order.is_newer(from, to) => EventKind::Rollback,
        (.., Some(_), Some(_)) => EventKind::Promote,
        (.., Some(_), None) => EventKind::Remove,
        (Presence::Absent, ..) => EventKind::Add,
        _ => EventKind::Adopt,
    })
}
