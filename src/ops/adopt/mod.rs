//! `adopt`: makes components safe to promote, as one change that moves no state.

mod addresses;
mod folder;
mod layout;
mod manifest;
mod references;

use std::collections::{BTreeMap, BTreeSet};

pub use addresses::{Risk, risks};
pub use folder::Converted;
use serde::Serialize;

use super::proof::{self, Moment};
use super::survey::Survey;
use super::{Project, Spec, folders};
use crate::history::Record;
use crate::history::record::Kind;
use crate::manifest::lock::{Conflicts, LOCK_FILE, Lock};
use crate::model::{ChangeSet, Diagnostic, Error, Instance, RelPath, Result, Version};
use crate::stacks::edit::Repin;

#[derive(Default, Serialize)]
pub struct Outcome {
    pub adopted: Vec<Converted>,
    /// How many instances keep their state address, as proved.
    pub instances: usize,
    #[serde(skip)]
    pub changes: ChangeSet,
}

/// With no specs, adopts every component that a stack uses.
pub fn run(project: &Project<'_>, specs: &[Spec], force: bool) -> Result<Outcome> {
    let survey = project.survey()?;
    project.records(survey.files)?;
    let mut wanted: BTreeMap<String, Option<Version>> = BTreeMap::new();
    for spec in specs {
        wanted.insert(survey.component(&spec.component)?, spec.checked_version()?);
    }
    if specs.is_empty() {
        wanted.extend(
            survey
                .stacks
                .instances
                .iter()
                .filter(|instance| instance.dir().is_some())
                .filter_map(|instance| Some((instance.component.as_deref()?.to_owned(), None))),
        );
    }
    wanted
        .keys()
        .try_for_each(|component| survey.require_whole(component))?;
    if let Some(unused) = wanted
        .keys()
        .find(|component| survey.stacks.of(component).next().is_none())
    {
        return Diagnostic::error(format!(
            "no stack uses {unused}, so there is nothing to adopt"
        ))
        .hint("add `{{.Version}}` to its target in the manifest, and pin that folder")
        .fail();
    }
    let instances: Vec<&Instance> = survey
        .stacks
        .instances
        .iter()
        .filter(|instance| {
            instance.dir().is_some()
                && instance
                    .component
                    .as_deref()
                    .is_some_and(|component| wanted.contains_key(component))
        })
        .collect();

    let plain: BTreeMap<&RelPath, &str> = instances
        .iter()
        .filter(|instance| instance.version.is_none())
        .filter_map(|instance| instance.dir().zip(instance.component.as_deref()))
        .collect();
    let mut converter = folder::Converter::new(project, &survey, &plain)?;
    let mut adopted = Vec::new();
    for (dir, component) in &plain {
        match converter.convert(dir, component, wanted[*component].as_ref()) {
            Ok(converted) => adopted.push(converted),
            Err(error)
                if specs.is_empty()
                    && !survey.has_code(dir)
                    && survey.packages(component).next().is_none() =>
            {
                error.diagnostics.into_iter().for_each(|problem| {
                    project
                        .observer
                        .notice(problem.with_severity(crate::model::diagnostic::Severity::Warning))
                });
            }
            Err(error) => return Err(error),
        }
    }
    let (mut changes, lock) = converter.finish()?;
    if lock.targets != survey.lock.targets {
        changes.write(survey.files, &RelPath::new(LOCK_FILE), &lock.print()?)?;
    }
    let destination = |instance: &Instance| {
        adopted
            .iter()
            .find(|converted| instance.dir() == Some(&converted.from))
    };
    let repins: Vec<Repin<'_>> = instances
        .iter()
        .filter_map(|instance| {
            destination(instance).map(|to| Repin {
                instance,
                version: to.version.clone(),
                dir: Some(to.folder.clone()),
                revision: None,
            })
        })
        .collect();
    changes.extend(addresses::pin_and_anchor(
        project, &survey, &instances, &repins,
    )?);

    let edited = changes.over(survey.files);
    let after = Survey::take(project, &edited, Conflicts::Refuse)?;
    prove(&survey, &after, &repins)?;
    let history = project.write_history(
        survey.files,
        &records(project, &after, &lock, &repins)?,
        force,
    )?;
    drop(after);
    changes.extend(history);
    project.workspace.commit(&changes)?;
    Ok(Outcome {
        adopted,
        instances: instances.len(),
        changes,
    })
}

fn prove(old: &Survey<'_>, new: &Survey<'_>, repins: &[Repin<'_>]) -> Result<()> {
    let (mut before, mut after) = (
        Moment::new(old.files, &old.stacks),
        Moment::new(new.files, &new.stacks),
    );
    let is_guess =
        |problem: &Diagnostic| problem.cause == crate::model::Cause::AddressFollowsFolder;
    proof::prove(&mut before, &mut after, repins).map_err(|error| {
        let advice = "vend cannot keep this address by itself: give the project an atmos.yaml, so \
                      that stack names are known, or set `metadata.terraform_workspace` by hand";
        error.map(|problem| {
            if is_guess(&problem) {
                Diagnostic {
                    hints: vec![advice.to_owned()],
                    ..problem
                }
            } else {
                problem
            }
        })
    })?;
    let moves: BTreeSet<_> = repins
        .iter()
        .filter_map(|repin| repin.instance.dir().zip(repin.dir.as_ref()))
        .collect();
    Error::collect(
        moves
            .into_iter()
            .map(|(from, to)| proof::module_paths(&mut before, from, &mut after, to)),
    )
    .map(drop)
}

fn records(
    project: &Project<'_>,
    after: &Survey<'_>,
    lock: &Lock,
    repins: &[Repin<'_>],
) -> Result<Vec<Record>> {
    let mut records: BTreeMap<_, Record> = BTreeMap::new();
    for repin in repins {
        let (Some(component), Some(stage), Some(dir)) =
            (&repin.instance.component, &repin.instance.stage, &repin.dir)
        else {
            continue;
        };
        if let std::collections::btree_map::Entry::Vacant(slot) = records.entry((dir, stage)) {
            let fingerprint = folders::fingerprint(project, after.files, lock, dir)?;
            let record = slot.insert(project.record(Kind::Adopt, component, None));
            (record.stage, record.to, record.digest, record.vendored) = (
                Some(stage.clone()),
                Some(repin.version.clone()),
                fingerprint.whole,
                fingerprint.vendored,
            );
        }
        records
            .entry((dir, stage))
            .and_modify(|record| record.instances.push(repin.instance.id.clone()));
    }
    Ok(records.into_values().collect())
}
