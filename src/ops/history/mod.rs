//! `history`: who pinned what, where, when and why.

pub mod sync;

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use super::Project;
use crate::history::record::{Exception, Kind, Rollout};
use crate::history::{Ledger, Presence, Step};
use crate::model::stage::Pipeline;
use crate::model::{Digest, InstanceId, Result, Stage, Version};
use crate::policy::Order;

/// Where a step is known from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Evidence {
    Record,
    Git,
    /// Only today's pins, or a later record's starting point, show it.
    Pins,
}

#[derive(Clone, Serialize)]
pub struct HistoryEntry {
    pub component: String,
    pub stage: Option<Stage>,
    pub kind: Kind,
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
    pub source: Evidence,
    /// The id of its record, if it has one.
    #[serde(skip)]
    pub record: Option<String>,
    #[serde(skip)]
    sequence: (usize, usize),
}

pub struct Request {
    pub component: Option<String>,
    pub stage: Option<String>,
}

/// The ledgers that a request selects, and its stage.
pub(super) fn selected(
    project: &Project<'_>,
    request: &Request,
) -> Result<(Vec<Ledger>, Option<Stage>)> {
    let survey = project.survey()?;
    let mut ledgers = project.ledgers(&survey, &project.records(survey.files)?, &project.past());
    survey
        .stacks
        .unreadable
        .iter()
        .for_each(|gap| project.observer.notice(gap.clone()));
    let stages = ledgers
        .values()
        .flat_map(|ledger| &ledger.timelines)
        .map(|timeline| &timeline.stage);
    let stage = request
        .stage
        .as_deref()
        .map(|name| project.stage(name, stages))
        .transpose()?;
    if let Some(name) = &request.component {
        let component = if ledgers.contains_key(name) {
            name.clone()
        } else {
            survey.component(name)?
        };
        ledgers.retain(|known, _| *known == component);
    }
    Ok((ledgers.into_values().collect(), stage))
}

pub fn run(project: &Project<'_>, request: &Request) -> Result<Vec<HistoryEntry>> {
    let (ledgers, stage) = selected(project, request)?;
    Ok(newest_first(project, ledgers.iter(), stage))
}

pub(super) fn newest_first<'l>(
    project: &Project<'_>,
    ledgers: impl Iterator<Item = &'l Ledger>,
    stage: Option<Stage>,
) -> Vec<HistoryEntry> {
    let pipeline = project.settings.pipeline();
    let mut all: Vec<(Option<Timestamp>, HistoryEntry)> = Vec::new();
    for ledger in ledgers {
        let mut latest: BTreeMap<Option<Stage>, Option<Timestamp>> = BTreeMap::new();
        for entry in entries(ledger, &pipeline)
            .into_iter()
            .filter(|entry| stage.is_none() || entry.stage == stage)
        {
            // Clocks differ, and a stage's own order must hold whatever they say.
            let time = entry
                .time
                .or((entry.kind != Kind::Add).then_some(project.now));
            let latest = latest.entry(entry.stage.clone()).or_default();
            *latest = time.max(*latest);
            all.push((*latest, entry));
        }
    }
    all.sort_by_key(|(time, entry)| {
        (
            *time,
            entry
                .stage
                .as_ref()
                .and_then(|stage| pipeline.position(stage)),
        )
    });
    all.into_iter().rev().map(|(_, entry)| entry).collect()
}

/// A component's steps with the instances that took each one together, oldest first within each
/// stage.
pub(super) fn entries(ledger: &Ledger, pipeline: &Pipeline) -> Vec<HistoryEntry> {
    let order = Order::new(ledger, pipeline, &[]);
    let mut grouped: BTreeMap<_, HistoryEntry> = BTreeMap::new();
    for timeline in &ledger.timelines {
        let steps = timeline
            .moves()
            .filter(|(from, step)| from.version().is_some() || step.to.version().is_some());
        for (from, step) in steps {
            let key = (
                &timeline.stage,
                step.sequence,
                from.version(),
                step.to.version(),
            );
            grouped
                .entry(key)
                .or_insert_with(|| entry(ledger, &timeline.stage, from, step, &order))
                .instances
                .push(timeline.id.clone());
        }
    }
    let rejections = ledger.rejections.iter().map(|stored| {
        let step = Step {
            to: Presence::of(stored.record.to.as_ref()),
            sequence: (0, 0),
            record: Some(stored.clone()),
            commit: None,
        };
        HistoryEntry {
            stage: None,
            ..entry(
                ledger,
                &Stage::new(""),
                &Presence::of(stored.record.from.as_ref()),
                &step,
                &order,
            )
        }
    });
    let mut entries: Vec<HistoryEntry> = grouped.into_values().chain(rejections).collect();
    entries.sort_by(|a, b| (&a.stage, a.sequence).cmp(&(&b.stage, b.sequence)));
    entries
}

fn entry(
    ledger: &Ledger,
    stage: &Stage,
    from: &Presence,
    step: &Step,
    order: &Order,
) -> HistoryEntry {
    let record = step.record.as_ref().map(|stored| &stored.record);
    let commit = step.commit.as_deref();
    let kind = step.kind().unwrap_or(match (from, &step.to) {
        (Presence::At(from), Presence::At(to)) if order.is_newer(from, to) => Kind::Rollback,
        (Presence::At(_), Presence::At(_)) => Kind::Promote,
        (Presence::At(_), _) => Kind::Remove,
        (Presence::Unversioned, _) => Kind::Adopt,
        (Presence::Absent, _) => Kind::Add,
    });
    HistoryEntry {
        component: ledger.component.clone(),
        stage: Some(stage.clone()),
        kind,
        from: from.version().cloned(),
        to: step.to.version().cloned(),
        instances: Vec::new(),
        time: record
            .map(|record| record.time)
            .or(commit.map(|commit| commit.time)),
        author: record
            .map(|record| record.author.clone())
            .or(commit.map(|commit| commit.author.clone())),
        reason: record.map_or(commit.map(|commit| commit.subject.clone()), |record| {
            record.reason.clone()
        }),
        exception: record.and_then(|record| record.exception),
        commit: record.and_then(|record| record.commit.clone()).or(commit
            .filter(|_| kind != Kind::Import)
            .map(|commit| commit.id.clone())),
        destroys: record
            .map(|record| record.destroys.clone())
            .unwrap_or_default(),
        digest: record.and_then(|record| record.digest),
        vendored: record.and_then(|record| record.vendored),
        rollout: record.and_then(|record| record.rollout.clone()),
        source: match (record, commit) {
            (Some(_), _) => Evidence::Record,
            (None, Some(_)) => Evidence::Git,
            (None, None) => Evidence::Pins,
        },
        record: step.record.as_ref().map(|stored| stored.id.clone()),
        sequence: step.sequence,
    }
}

/// What one instance was pinned to at some time.
#[derive(Serialize)]
pub struct Pinned {
    pub component: String,
    pub stage: Stage,
    #[serde(flatten)]
    pub id: InstanceId,
    pub version: Option<Version>,
    /// None for a starting pin that nothing dates.
    pub since: Option<Timestamp>,
}

pub fn at(project: &Project<'_>, request: &Request, time: Timestamp) -> Result<Vec<Pinned>> {
    let (ledgers, stage) = selected(project, request)?;
    let mut pins = Vec::new();
    for (ledger, timeline) in ledgers.iter().flat_map(|ledger| {
        ledger
            .timelines
            .iter()
            .map(move |timeline| (ledger, timeline))
    }) {
        // An undated step was there before the next dated one; with none after it, it is today's
        // uncommitted pin.
        let had_happened = |(index, step): &(usize, &Step)| match step.since() {
            Some(since) => since <= time,
            None => (*index == 0 && step.sequence.1 != usize::MAX) || project.now <= time,
        };
        let step = timeline
            .steps
            .iter()
            .enumerate()
            .rfind(had_happened)
            .map(|(_, step)| step);
        if let Some(step) = step.filter(|step| {
            step.to != Presence::Absent
                && stage.as_ref().is_none_or(|stage| *stage == timeline.stage)
        }) {
            pins.push(Pinned {
                component: ledger.component.clone(),
                stage: timeline.stage.clone(),
                id: timeline.id.clone(),
                version: step.to.version().cloned(),
                since: step.since(),
            });
        }
    }
    let pipeline = project.settings.pipeline();
    pins.sort_by_key(|pin| {
        (
            pin.component.clone(),
            pipeline.position(&pin.stage).unwrap_or(usize::MAX),
        )
    });
    Ok(pins)
}
