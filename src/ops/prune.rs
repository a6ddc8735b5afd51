//! `prune`: removes the vendored files of versions that nothing needs.

use std::collections::BTreeSet;

use serde::Serialize;

use super::survey::Survey;
use super::{Project, folders, pull};
use crate::interface::Module;
use crate::manifest::lock::{self, LOCK_FILE};
use crate::manifest::package::Role;
use crate::model::{ChangeSet, Diagnostic, Error, RelPath, Result, Version};
use crate::policy::{Blocked, Lockstep};

#[derive(Serialize)]
pub struct Pruned {
    pub component: String,
    pub version: Option<Version>,
    pub target: RelPath,
    pub files: usize,
    /// The user's own files, which stay.
    pub left: Vec<RelPath>,
}

#[derive(Default, Serialize)]
pub struct Outcome {
    pub pruned: Vec<Pruned>,
    #[serde(skip)]
    pub changes: ChangeSet,
}

pub fn run(project: &Project<'_>, names: &[String], force: bool) -> Result<Outcome> {
    let survey = project.survey()?;
    let only = Error::collect(names.iter().map(|name| survey.component(name)))?;
    // Any instance that cannot be read might pin any folder.
    Error::unless_empty(
        survey
            .stacks
            .problems
            .iter()
            .filter(|problem| problem.is_error())
            .cloned(),
    )?;
    let needed = needed(project, &survey)?;
    let mut lock = survey.lock.clone();
    let mut outcome = Outcome::default();
    for (target, entry) in survey
        .lock
        .targets
        .iter()
        .filter(|(_, entry)| only.is_empty() || only.contains(&entry.component))
    {
        let mut holders = target
            .ancestors()
            .filter(|dir| {
                survey
                    .lock
                    .targets
                    .get(dir)
                    .is_some_and(|outer| outer.version.is_some())
            })
            .chain([target.clone()]);
        if holders.any(|dir| needed.contains(&dir))
            || needed
                .iter()
                .any(|dir| dir.is_within(target) && !survey.lock.targets.contains_key(dir))
        {
            continue;
        }
        let drift = entry.drift(survey.files, target)?;
        let edits: Vec<String> = drift
            .changed
            .iter()
            .chain(&entry.edited)
            .map(|file| format!("changed: {file}"))
            .collect();
        if !edits.is_empty() && !force {
            project.observer.notice(
                Diagnostic::warning(
                    "nothing needs this folder, but it has been edited, so it stays",
                )
                .at(target)
                .details(edits)
                .hint("`vend prune --force` removes it"),
            );
            continue;
        }
        for file in entry.files.keys() {
            outcome
                .changes
                .put(survey.files, &target.join(file.as_str()), None)?;
        }
        lock.targets.remove(target);
        if entry.version.is_some() {
            lock.pruned.insert(
                target.clone(),
                lock::Pruned {
                    sources: entry.sources.clone(),
                    digest: entry.digest(),
                },
            );
        }
        let mut left = folders::own_files(project, survey.files, &survey.lock, target)?;
        // Its component.yaml would make the next pull bring the version back.
        if let Some(at) = left.iter().position(|file| {
            file.parent() == *target && crate::manifest::COMPONENT_MANIFESTS.contains(&file.name())
        }) {
            outcome.changes.put(survey.files, &left.remove(at), None)?;
        }
        outcome.pruned.push(Pruned {
            component: entry.component.clone(),
            version: entry.version.clone(),
            target: target.clone(),
            files: entry.files.len(),
            left,
        });
    }
    if !outcome.pruned.is_empty() {
        outcome
            .changes
            .write(survey.files, &RelPath::new(LOCK_FILE), &lock.print()?)?;
    }
    project.workspace.commit(&outcome.changes)?;
    Ok(outcome)
}

/// The folders that are declared, pinned, on their way through the stages, a rollback's next
/// target, or called by one of those.
fn needed(project: &Project<'_>, survey: &Survey<'_>) -> Result<BTreeSet<RelPath>> {
    let mut needed: BTreeSet<RelPath> = survey.pinned_folders().into_iter().cloned().collect();
    let ledgers = project.ledgers(survey, &project.records(survey.files)?, &project.past());
    for (index, package) in survey.manifests.packages.iter().enumerate() {
        let is_own_folder = !matches!(package.role, Role::Vendor { .. })
            && survey.families.classify(&package.anchor).is_some();
        let declares = !(is_own_folder
            && has_copy(survey, index)
            && ledgers.contains_key(&survey.package_components[index]));
        let version = pull::locked_version(survey, package)
            .unwrap_or_else(|| package.sample_version().to_owned());
        needed.extend(
            survey
                .renderer
                .render(package, index, &version)
                .map(|target| target.path)
                .or_else(|_| package.target(&version))
                .ok()
                .filter(|_| declares),
        );
    }
    for ledger in ledgers.values() {
        let lockstep = Lockstep::new(
            ledger,
            &project.settings,
            survey.supply(&ledger.component, None),
            project.now,
        );
        let mut versions: BTreeSet<&Version> = lockstep.newest().into_iter().collect();
        // Where numbers cannot say which is the newest, a version that has yet to be tried may be.
        let is_untried = |version: &&Version| {
            !lockstep.order.all_numbered
                && ledger
                    .versions()
                    .all(|ran| lockstep.order.is_newer(version, ran))
        };
        versions.extend(lockstep.supply.available.iter().filter(is_untried));
        for stage in lockstep.stages() {
            let oldest = lockstep
                .sorted(lockstep.present(&stage).filter_map(|runner| runner.pin()))
                .first()
                .copied();
            let coming = lockstep
                .pipeline
                .before(&stage)
                .iter()
                .flat_map(|earlier| lockstep.kept(earlier));
            versions.extend(coming.filter(|version| {
                oldest.is_none_or(|oldest| lockstep.order.is_newer(version, oldest))
                    && lockstep.rejection(version).is_none()
            }));
            for runner in lockstep.present(&stage) {
                versions.extend(
                    lockstep
                        .ahead_of(runner)
                        .into_iter()
                        .filter(|(_, verdict)| *verdict != Err(Blocked::Rejected))
                        .map(|(version, _)| version),
                );
                versions.extend(lockstep.rollback_target(runner).map(|(version, _)| version));
            }
        }
        needed.extend(
            survey
                .folders(&ledger.component)
                .into_iter()
                .filter(|(_, version)| versions.contains(version))
                .map(|(dir, _)| dir),
        );
    }
    let mut pending: Vec<RelPath> = needed.iter().cloned().collect();
    while let Some(dir) = pending.pop() {
        let module = Module::read_leniently(survey.files, &dir)?;
        pending.extend(
            module
                .local_calls()
                .map(|(.., path)| dir.join(path))
                .filter(|called| needed.insert(called.clone())),
        );
    }
    Ok(needed)
}

/// Whether a version folder's component.yaml says nothing that a newer folder's does not: vend
/// copied it forward.
fn has_copy(survey: &Survey<'_>, index: usize) -> bool {
    let (package, component) = (
        &survey.manifests.packages[index],
        &survey.package_components[index],
    );
    let text = |dir: &RelPath| {
        let version = survey.families.classify(dir)?.1;
        let written = crate::manifest::COMPONENT_MANIFESTS
            .iter()
            .find_map(|name| survey.files.text(&dir.join(name)).ok()?)?;
        Some(written.replace(version.as_str(), "").replace('"', ""))
    };
    survey.packages(component).any(|(_, other)| {
        other.anchor != package.anchor
            && text(&other.anchor).is_some()
            && text(&other.anchor) == text(&package.anchor)
    })
}
