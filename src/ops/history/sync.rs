//! `history --sync`: writes down what only git or a hand-written page knows, and mends merge
//! conflicts.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Evidence, Request, entries};
use crate::history::git_history::GitHistory;
use crate::history::record::{self, Kind};
use crate::history::{Record, Records, conflict, handwritten};
use crate::model::diagnostic::Severity;
use crate::model::files::has_conflict_markers;
use crate::model::{ChangeSet, Diagnostic, Error, RelPath, Result, Version};
use crate::ops::Project;
use crate::ops::survey::Survey;

#[derive(Default, Serialize)]
pub struct Synced {
    pub recovered: usize,
    pub imported: usize,
    pub mended: Vec<RelPath>,
    #[serde(skip)]
    pub changes: ChangeSet,
}

pub fn run(project: &Project<'_>, request: &Request, force: bool) -> Result<Synced> {
    let survey = project.survey()?;
    // A stack that cannot be read would look removed.
    Error::unless_empty(survey.stacks.unreadable.iter().cloned())?;
    let only = request
        .component
        .as_deref()
        .map(|name| survey.component(name))
        .transpose()?;
    let is_wanted = |component: &str| only.as_deref().is_none_or(|only| only == component);
    let (files, mut synced) = (survey.files, Synced::default());
    let mut changes = ChangeSet::default();
    for path in Records::files(files)? {
        if let Some(text) = files.text(&path)?.filter(|text| has_conflict_markers(text)) {
            changes.write(files, &path, &conflict::join(&path, &text)?)?;
            synced.mended.push(path);
        }
    }

    let past = project.past();
    let mut imports = imports(
        project,
        &survey,
        &project.records(&changes.over(files))?,
        &past,
    )?;
    imports.retain(|record| is_wanted(&record.component));
    changes.extend(record::append(
        &changes.over(files),
        &project.settings.named_stages(),
        &imports,
    )?);
    let mut recovered = Vec::new();
    for ledger in project
        .ledgers(&survey, &project.records(&changes.over(files))?, &past)
        .values()
        .filter(|ledger| is_wanted(&ledger.component) && past.is_whole)
    {
        let entries = entries(ledger, &project.settings.pipeline());
        // Of the records that come later, the first in the file, each with its place there.
        let mut next_record: BTreeMap<_, (usize, &String)> = BTreeMap::new();
        let first = recovered.len();
        for entry in entries.iter().rev() {
            if let Some(found) = entry.record.as_ref().map(|id| (entry.sequence.1, id)) {
                next_record
                    .entry(&entry.stage)
                    .and_modify(|first| *first = found.min(*first))
                    .or_insert(found);
            }
            let (Evidence::Git, Some(time), Some(author)) =
                (entry.source, entry.time, &entry.author)
            else {
                continue;
            };
            let mut record = Record::new(entry.kind, &entry.component, time, author);
            (record.stage, record.from, record.to, record.instances) = (
                entry.stage.clone(),
                entry.from.clone(),
                entry.to.clone(),
                entry.instances.clone(),
            );
            (record.reason, record.commit, record.before) = (
                entry.reason.clone(),
                entry.commit.clone(),
                next_record.get(&entry.stage).map(|(_, id)| (*id).clone()),
            );
            recovered.push(record);
        }
        recovered[first..].reverse();
    }
    changes.extend(record::append(
        &changes.over(files),
        &project.settings.named_stages(),
        &recovered,
    )?);
    let records = project.records(&changes.over(files))?;
    changes.extend(
        project.pages(
            &changes.over(files),
            records
                .components()
                .filter(|component| is_wanted(component)),
            force,
        )?,
    );
    project.workspace.commit(&changes)?;
    Ok(Synced {
        recovered: recovered.len(),
        imported: imports.len(),
        changes,
        ..synced
    })
}

/// Records for the lines of the hand-written page that have none yet. They go to each stage's
/// earliest instances.
fn imports(
    project: &Project<'_>,
    survey: &Survey<'_>,
    records: &Records,
    past: &GitHistory,
) -> Result<Vec<Record>> {
    let path = RelPath::new(handwritten::FILE);
    let (lines, mut warnings) =
        handwritten::parse(&path, &survey.files.text(&path)?.unwrap_or_default());
    let ledgers = project.ledgers(survey, records, past);
    let mut last: BTreeMap<_, Version> = BTreeMap::new();
    let mut imports = Vec::new();
    for line in lines {
        let (component, stage) = match survey
            .component(&line.component)
            .and_then(|component| Ok((component, project.stage(&line.stage, survey.stages())?)))
        {
            Ok(found) => found,
            Err(error) => {
                let skipped = |problem: Diagnostic| {
                    Diagnostic {
                        message: format!("not imported: {}", problem.message),
                        ..problem
                    }
                    .with_severity(Severity::Warning)
                    .at(line.location.clone())
                };
                warnings.extend(error.map(skipped).diagnostics);
                continue;
            }
        };
        let timelines = || {
            ledgers
                .get(&component)
                .into_iter()
                .flat_map(|ledger| &ledger.timelines)
                .filter(|timeline| timeline.stage == stage)
        };
        let start = |timeline: &crate::history::Timeline| {
            timeline.steps.first().map(|step| step.sequence.0)
        };
        let earliest = timelines().filter_map(start).min();
        let mut record = Record::new(Kind::Import, &component, line.time, handwritten::FILE);
        record.instances = timelines()
            .filter(|timeline| start(timeline) == earliest)
            .map(|timeline| timeline.id.clone())
            .collect();
        record.from = last.insert((component.clone(), stage.clone()), line.version.clone());
        (record.stage, record.to, record.reason) = (Some(stage), Some(line.version), line.reason);
        let is_known = records
            .of(&component)
            .iter()
            .map(|stored| &stored.record)
            .any(|known| {
                (known.kind, &known.stage, &known.to, known.time)
                    == (Kind::Import, &record.stage, &record.to, record.time)
            });
        if record.instances.is_empty() {
            warnings.push(
                Diagnostic::warning(format!(
                    "not imported: {} has never had {component}",
                    line.stage
                ))
                .at(line.location)
                .hint("check the heading above this line"),
            );
        } else if !is_known {
            imports.push(record);
        }
    }
    warnings
        .into_iter()
        .for_each(|warning| project.observer.notice(warning));
    Ok(imports)
}
