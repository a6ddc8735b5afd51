//! A component's history as people read it: each step once, with the instances that took it
//! together.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use crate::history::record::{Exception, Rollout};
use crate::history::timeline::Sequence;
use crate::history::{EventKind, Ledger, Presence, Record, Step};
use crate::model::{ComponentId, Digest, InstanceId, Pipeline, Stage, Version};
use crate::policy::Order;

/// Where a step is known from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum KnownFrom {
    Record,
    Git,
    /// Only today's pins, or a later record's starting point, show it.
    Pins,
}

/// One row of `vend history`.
#[derive(Clone, Serialize)]
pub struct HistoryEntry {
    pub component: ComponentId,
    pub stage: Option<Stage>,
    pub kind: EventKind,
    pub from: Option<Version>,
    pub to: Option<Version>,
    pub instances: Vec<InstanceId>,
    pub time: Option<Timestamp>,
    pub author: Option<String>,
    pub reason: Option<String>,
    pub exception: Option<Exception>,
    pub destroys: Vec<String>,
    pub commit: Option<String>,
    pub digest: Option<Digest>,
    pub vendored: Option<Digest>,
    pub rollout: Option<Rollout>,
    pub source: KnownFrom,
    /// The id of its record, if it has one.
    #[serde(skip)]
    pub(super) record_id: Option<String>,
    /// None for a rejection.
    #[serde(skip)]
    pub(super) sequence: Option<Sequence>,
}

/// The rejections, and then each stage's steps from oldest to newest.
pub fn of(ledger: &Ledger, pipeline: &Pipeline) -> Vec<HistoryEntry> {
    let order = Order::new(ledger, pipeline, &[]);
    let mut steps = BTreeMap::new();
    for timeline in &ledger.timelines {
        for (from, step) in timeline.moves() {
            if from.version().is_none() && step.to.version().is_none() {
                continue;
            }
            let key = (
                &timeline.stage,
                step.sequence,
                from.version(),
                step.to.version(),
            );
            let entry = steps.entry(key).or_insert_with(|| {
                HistoryEntry::of_step(ledger, &timeline.stage, from, step, &order)
            });
            entry.instances.push(timeline.id.clone());
        }
    }
    let rejections = ledger
        .rejections
        .iter()
        .map(|stored| HistoryEntry::of_record(&stored.record, &stored.id));
    rejections.chain(steps.into_values()).collect()
}

impl HistoryEntry {
    /// An entry of which nothing is known but its kind.
    fn bare(component: &ComponentId, kind: EventKind) -> Self {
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
            exception: None,
            destroys: Vec::new(),
            commit: None,
            digest: None,
            vendored: None,
            rollout: None,
            source: KnownFrom::Pins,
            record_id: None,
            sequence: None,
        }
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
            ..Self::bare(&record.component, record.kind())
        };
        if let Some(moved) = record.as_move() {
            entry.exception = moved.exception;
            entry.destroys.clone_from(&moved.destroys);
            entry.digest = moved.fingerprint.whole;
            entry.vendored = moved.fingerprint.vendored;
            entry.rollout.clone_from(&moved.rollout);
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
        if entry.commit.is_none() && entry.kind != EventKind::Import {
            entry.commit = step.commit.as_ref().map(|commit| commit.id.clone());
        }
        Self {
            stage: Some(stage.clone()),
            from: from.version().cloned(),
            to: step.to.version().cloned(),
            sequence: Some(step.sequence),
            ..entry
        }
    }
}

/// What a step that has no record was.
fn kind_of(from: &Presence, to: &Presence, order: &Order) -> EventKind {
    match (from, to) {
        (Presence::At(from), Presence::At(to)) if order.is_newer(from, to) => EventKind::Rollback,
        (Presence::At(_), Presence::At(_)) => EventKind::Promote,
        (Presence::At(_), _) => EventKind::Remove,
        (Presence::Unversioned, _) => EventKind::Adopt,
        (Presence::Absent, _) => EventKind::Add,
    }
}
