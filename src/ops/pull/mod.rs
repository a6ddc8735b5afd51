//! `pull`: vendors what the manifests declare and what the pins still need.

mod carry;
mod install;
mod overlaps;
mod ranges;
mod sync;
mod wanted;

use std::collections::BTreeSet;

pub(super) use ranges::locked as locked_version;
use serde::Serialize;
pub(super) use sync::{Built, Sync};
use wanted::{Job, version_jobs};

use super::survey::Survey;
use super::{Project, Spec};
use crate::manifest::lock::Conflicts;
use crate::manifest::target::Target;
use crate::model::diagnostic::Severity;
use crate::model::{ChangeSet, RelPath, Result, Version};

#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub specs: Vec<Spec>,
    /// Any of these.
    pub tags: Vec<String>,
    pub stacks: Vec<String>,
    pub kind: Option<String>,
}

/// How far the lock binds a pull.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Locking {
    /// What is locked stays; what is new is added.
    #[default]
    Extend,
    Frozen,
    /// Ranges and branches are resolved again.
    Refresh,
    /// What is not locked yet may come from the cache without asking the remote.
    PreferCache,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub locking: Locking,
    pub force: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    Vendored,
    Updated,
    Restored,
    /// The files were there already, and are now locked.
    TakenOver,
    Unchanged,
}

#[derive(Serialize)]
pub struct Pulled {
    pub component: String,
    pub version: Option<Version>,
    pub target: RelPath,
    pub action: Action,
    pub files: usize,
}

#[derive(Default, Serialize)]
pub struct Outcome {
    pub targets: Vec<Pulled>,
    #[serde(skip)]
    pub changes: ChangeSet,
}

pub fn run(project: &Project<'_>, selection: &Selection, options: Options) -> Result<Outcome> {
    let conflicts = if options.locking == Locking::Frozen {
        Conflicts::Refuse
    } else {
        Conflicts::KeepBoth
    };
    let survey = Survey::take(project, project.files(), conflicts)?;
    let outcome = prepare(project, &survey, selection, options)?;
    project.workspace.commit(&outcome.changes)?;
    Ok(outcome)
}

pub(super) fn prepare(
    project: &Project<'_>,
    survey: &Survey<'_>,
    selection: &Selection,
    options: Options,
) -> Result<Outcome> {
    survey
        .manifests
        .warnings
        .iter()
        .for_each(|warning| project.observer.notice(warning.clone()));
    if selection.specs.iter().all(|spec| spec.version.is_none()) || selection.specs.is_empty() {
        let unread = survey.stacks.unreadable.iter().map(|gap| {
            gap.clone()
                .with_severity(Severity::Warning)
                .detail("versions that only this stack pins may not be restored")
        });
        unread.for_each(|warning| project.observer.notice(warning));
    }
    let jobs = wanted::jobs(project, survey, selection, options)?;
    Sync {
        project,
        survey,
        options,
    }
    .run(&jobs)
}

/// The targets that the manifests declare for some components, or with none for all.
pub(super) fn declared(
    project: &Project<'_>,
    survey: &Survey<'_>,
    components: &[&str],
) -> Result<Vec<Target>> {
    let specs = components
        .iter()
        .map(|component| Spec {
            component: (*component).to_owned(),
            version: None,
        })
        .collect();
    let jobs = wanted::jobs(
        project,
        survey,
        &Selection {
            specs,
            ..Selection::default()
        },
        Options::default(),
    )?;
    Ok(jobs
        .into_iter()
        .filter(|job| job.declared)
        .map(|job| job.target)
        .collect())
}

/// The changes that bring versions back, from the cache if it has them.
pub(super) fn restore(
    project: &Project<'_>,
    survey: &Survey<'_>,
    component: &str,
    versions: &BTreeSet<&Version>,
) -> Result<ChangeSet> {
    let jobs = versions
        .iter()
        .map(|version| version_jobs(survey, component, version))
        .collect::<Result<Vec<_>>>()?
        .concat();
    Ok(Sync {
        project,
        survey,
        options: Options {
            locking: Locking::PreferCache,
            force: false,
        },
    }
    .run(&jobs)?
    .changes)
}
