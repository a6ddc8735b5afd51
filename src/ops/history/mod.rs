//! `history`: who pinned what, where, when and why. Each step is shown once, with all the instances
//! that took it together.

mod entries;
pub mod sync;

pub use self::entries::{EntryKind, HistoryEntry, KnownFrom};

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use crate::history::timeline::StepOrigin;
use crate::history::{EventKind, Ledger, Presence, Step, Timeline};
use crate::model::{ComponentId, InstanceId, Result, Stage, Version};
use crate::project::Selector;
use crate::project::{Project, Snapshot};
use crate::stacks::unpinned;

pub struct Request {
    pub selector: Selector,
    /// Only the steps that landed at this time or later.
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
}

struct Selected<'s> {
    ledgers: Vec<Cow<'s, Ledger>>,
    stage: Option<Stage>,
    /// The unpinned code that a stack once applied, and no longer runs.
    former: HashSet<InstanceId>,
}

fn select<'s>(snapshot: &'s Snapshot<'_>, request: &Request) -> Result<Selected<'s>> {
    let project = snapshot.project;
    let all = snapshot.ledgers()?;
    project.observer.notice_all(snapshot.stacks.unreadable());
    project
        .observer
        .notice_all(snapshot.receipts().unreadable.clone());
    let mut unpinned = snapshot.formerly_unpinned()?;
    let timelines = unpinned.iter().flat_map(|ledger| &ledger.timelines);
    let former = timelines.map(|timeline| timeline.id.clone()).collect();
    let current = snapshot.applied_unpinned()?.into_iter();
    unpinned.extend(current.map(|(_, history)| history.ledger));
    let stages = all
        .values()
        .chain(&unpinned)
        .flat_map(|ledger| &ledger.timelines)
        .map(|timeline| &timeline.stage);
    let stage = request
        .selector
        .stage
        .as_deref()
        .map(|name| project.find_stage(name, stages))
        .transpose()?;
    let mut ledgers: Vec<Cow<'_, Ledger>> = all
        .values()
        .map(Cow::Borrowed)
        .chain(unpinned.into_iter().map(Cow::Owned))
        .collect();
    let names = ledgers
        .iter()
        .flat_map(|ledger| &ledger.timelines)
        .flat_map(ids);
    request.selector.require_among(
        Vec::from_iter(names.map(|id| &*id.stack)).into_iter(),
        std::iter::empty(),
    )?;
    if let Some(name) = request.selector.component.as_deref() {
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
    Ok(Selected {
        ledgers,
        stage,
        former,
    })
}

pub struct Rows<T> {
    pub rows: Vec<T>,
    /// Whether there are any receipts. Without receipts, the history shows only what was pinned.
    pub has_receipts: bool,
}

/// Every name that an instance has had.
fn ids(timeline: &Timeline) -> impl Iterator<Item = &InstanceId> {
    timeline
        .former_names
        .iter()
        .map(|former| &former.names.id)
        .chain([&timeline.id])
}

pub fn run(project: &Project<'_>, request: &Request) -> Result<Rows<HistoryEntry>> {
    let snapshot = project.snapshot()?;
    let selected = select(&snapshot, request)?;
    let mut rows = newest_first(
        project,
        selected.ledgers.iter().map(AsRef::as_ref),
        selected.stage.as_ref(),
        &request.selector,
    );
    rows.retain(|entry| {
        // A starting pin that nothing dates is older than any period, and a pin that is not committed is newer.
        let undated = if entry.kind == EntryKind::Event(EventKind::Add) {
            Timestamp::MIN
        } else {
            project.now
        };
        let time = entry.landed.or(entry.time).unwrap_or(undated);
        request.since.is_none_or(|since| since <= time)
            && request.until.is_none_or(|until| time <= until)
    });
    Ok(Rows {
        rows,
        has_receipts: !snapshot.receipts().is_empty(),
    })
}

pub(super) fn newest_first<'l>(
    project: &Project<'_>,
    ledgers: impl IntoIterator<Item = &'l Ledger>,
    stage: Option<&Stage>,
    selector: &Selector,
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
        for entry in entries::of(ledger, pipeline, &|timeline| {
            ids(timeline).any(|id| selector.matches(id))
        }) {
            if !selector.stacks.is_empty() && entry.instances.is_empty() {
                continue;
            }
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
    /// When the instance took this version. None for a starting pin whose date is unknown.
    pub since: Option<Timestamp>,
    /// The version of the last apply that had succeeded by then.
    pub applied: Option<Version>,
    pub applied_at: Option<Timestamp>,
    /// The version of the last apply by then, if that apply failed. The state may hold part of it.
    pub failed_version: Option<Version>,
}

pub fn at(project: &Project<'_>, request: &Request, time: Timestamp) -> Result<Rows<PastPin>> {
    let snapshot = project.snapshot()?;
    let selected = select(&snapshot, request)?;
    // Times are shown in whole seconds, so a time that is copied from the history includes its whole second.
    let end_of_second = time.checked_add(SignedDuration::from_nanos(999_999_999));
    let time = match end_of_second {
        Ok(end) if time.subsec_nanosecond() == 0 => end,
        _ => time,
    };
    let mut pins = Vec::new();
    for ledger in &selected.ledgers {
        for timeline in &ledger.timelines {
            if selected
                .stage
                .as_ref()
                .is_none_or(|stage| *stage == timeline.stage)
                && ids(timeline).any(|id| request.selector.matches(id))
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
                    failed_version: timeline
                        .failed_by(time)
                        .map(|receipt| receipt.version.clone()),
                });
            }
        }
    }
    keep_one_row_each(&mut pins, &selected.former);
    pins.sort_by_key(|pin| (pin.component.clone(), project.pipeline.sort_key(&pin.stage)));
    Ok(Rows {
        rows: pins,
        has_receipts: !snapshot.receipts().is_empty(),
    })
}

/// A call of unpinned code has a row without a version from git, and a row from its receipts. The
/// second row takes the place of the first, unless the call had a version or was gone by then.
fn keep_one_row_each(pins: &mut Vec<PastPin>, former: &HashSet<InstanceId>) {
    let as_code = |pin: &PastPin| unpinned::id(&pin.id.stack, &pin.id.name);
    let is_code = |pin: &PastPin| pin.id.kind.as_str() == unpinned::KIND;
    let calls = pins.iter().filter(|pin| !is_code(pin));
    let has_version: HashMap<InstanceId, bool> = calls
        .map(|pin| (as_code(pin), pin.version.is_some()))
        .collect();
    let ids = pins.iter().filter(|pin| is_code(pin));
    let with_receipts: HashSet<InstanceId> = ids.map(as_code).collect();
    pins.retain(|pin| match has_version.get(&as_code(pin)) {
        Some(has_version) if is_code(pin) => !has_version,
        Some(has_version) => *has_version || !with_receipts.contains(&as_code(pin)),
        None => !former.contains(&pin.id),
    });
}

/// The step that was current at `time`. A first step without a date counts as having always been
/// there, and an uncommitted step counts from `now`.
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
