//! `history`: who pinned what, where, when and why. Each step is shown once, with all the instances
//! that took it together.

pub mod sync;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::Serialize;

use crate::history::receipt::Receipt;
use crate::history::record::{Exception, Rollout, Train};
use crate::history::timeline::{Sequence, StepOrigin};
use crate::history::{ApplyState, EventKind, Ledger, Presence, Record, Step, Timeline};
use crate::model::{
    ComponentId, Digest, InstanceId, Pipeline, PipelineName, Result, Stage, Version,
};
use crate::policy::Order;
use crate::project::{Project, Snapshot};

pub struct Request {
    pub component: Option<String>,
    pub stage: Option<String>,
}

struct Selected<'s> {
    ledgers: Vec<Cow<'s, Ledger>>,
    stage: Option<Stage>,
}

fn select<'s>(snapshot: &'s Snapshot<'_>, request: &Request) -> Result<Selected<'s>> {
    let project = snapshot.project;
    let all = snapshot.ledgers()?;
    project.observer.notice_all(snapshot.stacks.unreadable());
    project
        .observer
        .notice_all(snapshot.receipts().unreadable.clone());
    let unpinned: Vec<Ledger> = snapshot
        .applied_unpinned()?
        .into_iter()
        .map(|(_, history)| history.ledger)
        .collect();
    let stages = all
        .values()
        .chain(&unpinned)
        .flat_map(|ledger| &ledger.timelines)
        .map(|timeline| &timeline.stage);
    let stage = request
        .stage
        .as_deref()
        .map(|name| project.find_stage(name, stages))
        .transpose()?;
    let mut ledgers: Vec<Cow<'_, Ledger>> = all
        .values()
        .map(Cow::Borrowed)
        .chain(unpinned.into_iter().map(Cow::Owned))
        .collect();
    if let Some(name) = request.component.as_deref() {
        // A component that is gone is known only to its ledger.
        let known = ledgers
            .iter()
            .map(|ledger| &ledger.component)
            .find(|component| component.as_str() == name);
        let component = known
            .cloned()
            .map_or_else(|| snapshot.find_component(name), Ok)?;
        ledgers.retain(|ledger| ledger.component == component);
    }
    Ok(Selected { ledgers, stage })
}

pub struct Rows<T> {
    pub rows: Vec<T>,
    /// Without any, the history can tell only what was pinned.
    pub has_receipts: bool,
}

pub fn run(project: &Project<'_>, request: &Request) -> Result<Rows<HistoryEntry>> {
    let snapshot = project.snapshot()?;
    let selected = select(&snapshot, request)?;
    Ok(Rows {
        rows: newest_first(
            project,
            selected.ledgers.iter().map(AsRef::as_ref),
            selected.stage.as_ref(),
        ),
        has_receipts: !snapshot.receipts().is_empty(),
    })
}

pub(super) fn newest_first<'l>(
    project: &Project<'_>,
    ledgers: impl IntoIterator<Item = &'l Ledger>,
    stage: Option<&Stage>,
) -> Vec<HistoryEntry> {
    let pipeline = &project.pipeline;
    let mut dated: Vec<(Option<Timestamp>, HistoryEntry)> = Vec::new();
    for ledger in ledgers {
        let mut latest: BTreeMap<Option<Stage>, Option<Timestamp>> = BTreeMap::new();
        // A stage's former names are part of its history.
        let timelines = ledger
            .timelines
            .iter()
            .filter(|timeline| Some(&timeline.stage) == stage);
        let names: Vec<&Stage> = timelines
            .flat_map(|timeline| &timeline.former_names)
            .map(|former| &former.names.stage)
            .chain(stage)
            .collect();
        for entry in of(ledger, pipeline) {
            if stage.is_some() && !entry.stage.as_ref().is_some_and(|own| names.contains(&own)) {
                continue;
            }
            if !entry.confirmed {
                dated.push((entry.time, entry));
                continue;
            }
            // Without a time, a starting pin is the oldest of all, and any other step is today's.
            let time = entry
                .time
                .or((entry.kind != EntryKind::Event(EventKind::Add)).then_some(project.now));
            // Clocks differ, and a stage's own order must hold whatever they say.
            let latest = latest.entry(entry.stage.clone()).or_default();
            *latest = time.max(*latest);
            dated.push((*latest, entry));
        }
    }
    dated.sort_by_key(|(time, entry)| {
        (
            *time,
            entry
                .stage
                .as_ref()
                .and_then(|stage| pipeline.position(stage)),
        )
    });
    dated.into_iter().rev().map(|(_, entry)| entry).collect()
}

/// What one instance was pinned to at some time.
#[derive(Serialize)]
pub struct PastPin {
    pub component: ComponentId,
    pub stage: Stage,
    #[serde(flatten)]
    pub id: InstanceId,
    pub version: Option<Version>,
    /// None for a starting pin that nothing dates.
    pub since: Option<Timestamp>,
    /// The version of the last apply that had succeeded by then.
    pub applied: Option<Version>,
    pub applied_at: Option<Timestamp>,
}

pub fn at(project: &Project<'_>, request: &Request, time: Timestamp) -> Result<Rows<PastPin>> {
    let snapshot = project.snapshot()?;
    let selected = select(&snapshot, request)?;
    let mut pins = Vec::new();
    for ledger in &selected.ledgers {
        for timeline in &ledger.timelines {
            if selected
                .stage
                .as_ref()
                .is_none_or(|stage| *stage == timeline.stage)
                && let Some(step) = step_at(timeline, time, project.now)
                && step.to != Presence::Absent
            {
                let then = timeline.names_on(time);
                let applied = timeline.applied_by(time);
                pins.push(PastPin {
                    component: then
                        .map_or(&ledger.component, |then| &then.component)
                        .clone(),
                    stage: then.map_or(&timeline.stage, |then| &then.stage).clone(),
                    id: then.map_or(&timeline.id, |then| &then.id).clone(),
                    version: step.to.version().cloned(),
                    since: step.since(),
                    applied: applied.map(|receipt| receipt.version.clone()),
                    applied_at: applied.map(|receipt| receipt.run.time),
                });
            }
        }
    }
    pins.sort_by_key(|pin| (pin.component.clone(), project.pipeline.sort_key(&pin.stage)));
    Ok(Rows {
        rows: pins,
        has_receipts: !snapshot.receipts().is_empty(),
    })
}

/// An undated step is either the version that the first record left, which was always there, or
/// today's uncommitted pin.
fn step_at(timeline: &Timeline, time: Timestamp, now: Timestamp) -> Option<&Step> {
    let (_, step) =
        timeline
            .steps
            .iter()
            .enumerate()
            .rfind(|(index, step)| match step.since() {
                Some(since) => since <= time,
                None => {
                    (*index == 0 && step.sequence.origin != StepOrigin::Unrecorded) || now <= time
                }
            })?;
    Some(step)
}

/// Where a step is known from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum KnownFrom {
    Record,
    Git,
    /// Only today's pins, or a later record's starting point, show it.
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
    /// Something that a record can tell of.
    #[serde(untagged)]
    #[strum(transparent)]
    Event(EventKind),
}

/// How the instances of one step stand with their applies.
#[derive(Clone, Copy, Default)]
pub struct ApplyCount {
    pub succeeded: usize,
    pub failed: usize,
    pub missing: usize,
    last: Option<Timestamp>,
}

/// One row of `vend history`. Things have the names that they had then.
#[derive(Clone, Serialize)]
pub struct HistoryEntry {
    pub component: ComponentId,
    pub stage: Option<Stage>,
    pub kind: EntryKind,
    pub from: Option<Version>,
    pub to: Option<Version>,
    pub instances: Vec<InstanceId>,
    pub time: Option<Timestamp>,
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
    /// When the last of its instances applied it, once all have.
    pub applied: Option<Timestamp>,
    /// Those that tell of this step, oldest first for each instance.
    pub receipts: Vec<Receipt>,
    /// How many of its instances have applied it, and how many failed to.
    #[serde(skip)]
    pub applies: ApplyCount,
    /// Those that its instances are in today.
    #[serde(skip)]
    pub pipelines: BTreeSet<PipelineName>,
    /// What the component is called today.
    #[serde(skip)]
    pub owner: ComponentId,
    #[serde(skip)]
    has_landed: bool,
    /// The id of its record, if it has one.
    #[serde(skip)]
    record_id: Option<String>,
    /// None for a rejection.
    #[serde(skip)]
    sequence: Option<Sequence>,
}

/// The rejections, then each stage's steps from oldest to newest, and then the unconfirmed records.
pub fn of(ledger: &Ledger, pipeline: &Pipeline) -> Vec<HistoryEntry> {
    let order = Order::new(ledger, pipeline, &[]);
    let mut steps = BTreeMap::new();
    let mut unconfirmed = BTreeMap::new();
    for timeline in &ledger.timelines {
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

/// What a step that has no record was.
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
