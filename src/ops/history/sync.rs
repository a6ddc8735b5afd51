//! `history --sync`: writes down what only git or a hand-written page knows, and resolves merge
//! conflicts.

use std::collections::BTreeMap;

use serde::Serialize;

use super::entries;
use super::{EntryKind, HistoryEntry, KnownFrom};
use crate::history::Ledgers;
use crate::history::markdown;
use crate::history::record::{Move, MoveKind, Recovery, Removal};
use crate::history::timeline::StepOrigin;
use crate::history::{
    Completeness, Event, EventKind, Ledger, Record, Records, Timeline, handwritten, store,
};
use crate::model::files::has_conflict_markers;
use crate::model::{
    ChangeSet, ComponentId, Diagnostic, InstanceId, Pipeline, RelPath, Result, Severity, Stage,
    Version,
};
use crate::project::{Project, Snapshot};

#[derive(Serialize)]
pub struct Synced {
    pub recovered: usize,
    pub imported: usize,
    /// The files that had a merge conflict.
    #[serde(rename = "mended")]
    pub resolved: Vec<RelPath>,
    #[serde(skip)]
    pub changes: ChangeSet,
}

pub fn run(project: &Project<'_>, component: Option<&str>, force: bool) -> Result<Synced> {
    let snapshot = project.snapshot()?;
    let files = snapshot.files;
    // A stack that cannot be read would look removed.
    snapshot.require_every_stack()?;
    let only = snapshot.find_components(&Vec::from_iter(component.map(str::to_owned)))?;

    let (mut changes, resolved) = resolve_conflicts(&snapshot, force)?;
    // Anything else would end up in the merge commit, where nobody expects it.
    if !resolved.is_empty() {
        project.commit(&changes)?;
        return Ok(Synced {
            recovered: 0,
            imported: 0,
            resolved,
            changes,
        });
    }
    let mut imported = import(&snapshot, &project.records(&changes.over(files))?)?;
    imported.retain(|record| only.takes(&record.component));
    changes.extend(project.append_records(&changes.over(files), &imported)?);

    let mut recovered = Vec::new();
    if snapshot.git_history().completeness == Completeness::Whole {
        let ledgers = snapshot.ledgers_with(&project.records(&changes.over(files))?)?;
        for ledger in ledgers
            .values()
            .filter(|ledger| only.takes(&ledger.component))
        {
            recovered.extend(recover(ledger, &project.pipeline));
        }
    }
    changes.extend(project.append_records(&changes.over(files), &recovered)?);

    let records = project.records(&changes.over(files))?;
    let components = records
        .components()
        .filter(|component| only.takes(component));
    changes.extend(project.write_pages(
        &changes.over(files),
        components,
        &snapshot.ledgers_with(&records)?,
        force,
    )?);
    project.commit(&changes)?;
    Ok(Synced {
        recovered: recovered.len(),
        imported: imported.len(),
        resolved,
        changes,
    })
}

/// The changes that resolve the merge conflicts in the records and the pages, with the files that had one.
fn resolve_conflicts(snapshot: &Snapshot<'_>, force: bool) -> Result<(ChangeSet, Vec<RelPath>)> {
    let (project, files) = (snapshot.project, snapshot.files);
    let mut changes = ChangeSet::default();
    let mut resolved = Vec::new();
    for path in Records::files(files)? {
        if let Some(text) = files.text(&path)?
            && has_conflict_markers(&text)
        {
            changes.write(files, &path, &store::join(&path, &text)?)?;
            resolved.push(path);
        }
    }
    let Some(dir) = project.settings.history.markdown.dir() else {
        return Ok((changes, resolved));
    };
    let records = project.records(&changes.over(files))?;
    let is_in_conflict = |component: &&ComponentId| {
        files
            .generated_text(&markdown::path(&dir, component))
            .is_ok_and(|page| has_conflict_markers(&page))
    };
    let components = Vec::from_iter(records.components().filter(is_in_conflict));
    resolved.extend(
        components
            .iter()
            .map(|component| markdown::path(&dir, component)),
    );
    changes.extend(project.write_pages(
        &changes.over(files),
        components,
        &Ledgers::new(),
        force,
    )?);
    Ok((changes, resolved))
}

/// Records for the steps that only git knows, oldest first.
fn recover(ledger: &Ledger, pipeline: &Pipeline) -> Vec<Record> {
    let entries = entries::of(ledger, pipeline, &|_| true);
    // Of each stage's records that come later, the one that stands first in the file.
    let mut next_record: BTreeMap<&Stage, (StepOrigin, &String)> = BTreeMap::new();
    let mut recovered = Vec::new();
    for entry in entries.iter().rev() {
        let (Some(stage), Some(sequence)) = (&entry.stage, entry.sequence) else {
            continue;
        };
        if let Some(id) = &entry.record_id {
            let own = (sequence.origin, id);
            let first = next_record.entry(stage).or_insert(own);
            *first = own.min(*first);
        }
        // A branch's own steps get their time, and often another commit, when they land.
        if entry.source == KnownFrom::Git && entry.has_landed {
            let before = next_record.get(stage).map(|(_, id)| (*id).clone());
            recovered.extend(record_of(entry, before));
        }
    }
    recovered.reverse();
    recovered
}

fn record_of(entry: &HistoryEntry, before: Option<String>) -> Option<Record> {
    let stage = entry.stage.clone()?;
    let instances = entry.instances.clone();
    let from = entry.from.clone();
    let recovery = Recovery {
        commit: entry.commit.clone(),
        before,
    };
    let EntryKind::Event(kind) = entry.kind else {
        return None;
    };
    let event = match kind.as_move() {
        Some(kind) => Event::from(Move {
            instances,
            from,
            recovery,
            exception: entry.exception,
            ..Move::new(kind, stage, entry.to.clone()?)
        }),
        None => Event::Removed(Removal {
            stage,
            instances,
            from,
            recovery,
        }),
    };
    Some(Record {
        component: entry.component.clone(),
        time: entry.time?,
        author: entry.author.clone()?,
        reason: entry.reason.clone(),
        event,
    })
}

/// Records for the lines of the hand-written page that have none yet.
fn import(snapshot: &Snapshot<'_>, records: &Records) -> Result<Vec<Record>> {
    let observer = snapshot.project.observer;
    let path = RelPath::new(handwritten::FILE);
    let page = handwritten::parse(&path, &snapshot.files.text(&path)?.unwrap_or_default());
    let ledgers = snapshot.ledgers_with(records)?;
    observer.notice_all(page.warnings);
    let mut last: BTreeMap<(ComponentId, Stage), Version> = BTreeMap::new();
    let mut imports = Vec::new();
    for item in page.items {
        let named = snapshot
            .find_component(&item.component)
            .and_then(|component| Ok((component, snapshot.find_stage(&item.stage)?)));
        let (component, stage) = match named {
            Ok(named) => named,
            Err(error) => {
                for problem in error {
                    observer.notice(
                        problem
                            .prefixed("not imported: ")
                            .with_severity(Severity::Warning)
                            .at(item.location.clone()),
                    );
                }
                continue;
            }
        };
        let from = last.insert((component.clone(), stage.clone()), item.version.clone());
        let instances = ledgers
            .get(&component)
            .map(|ledger| earliest_instances(ledger, &stage))
            .unwrap_or_default();
        if instances.is_empty() {
            observer.notice(
                Diagnostic::warning(format!(
                    "not imported: {} has never had {component}",
                    item.stage
                ))
                .at(item.location)
                .hint("check the heading above this line"),
            );
            continue;
        }
        let event = Move {
            instances,
            from,
            ..Move::new(MoveKind::Import, stage, item.version)
        };
        let record = Record {
            component,
            time: item.time,
            author: handwritten::FILE.to_owned(),
            reason: item.reason,
            event: event.into(),
        };
        if !records
            .of(&record.component)
            .iter()
            .any(|known| is_same_import(&known.record, &record))
        {
            imports.push(record);
        }
    }
    Ok(imports)
}

/// The instances that a stage had first. A hand-written history is taken to be about those
/// instances.
fn earliest_instances(ledger: &Ledger, stage: &Stage) -> Vec<InstanceId> {
    let start = |timeline: &Timeline| timeline.steps.first().map(|step| step.sequence.position);
    let timelines = ledger
        .timelines
        .iter()
        .filter(|timeline| timeline.stage == *stage);
    let earliest = timelines.clone().filter_map(start).min();
    timelines
        .filter(|timeline| start(timeline) == earliest)
        .map(|timeline| timeline.id.clone())
        .collect()
}

fn is_same_import(known: &Record, import: &Record) -> bool {
    known.kind() == EventKind::Import
        && known.stage() == import.stage()
        && known.to() == import.to()
        && known.time == import.time
}
