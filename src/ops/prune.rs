//! `prune`: removes the vendored files of versions that nothing needs.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::git::Repo;
use crate::history::receipt;
use crate::interface::LoadedModule;
use crate::manifest::COMPONENT_MANIFESTS;
use crate::manifest::drift::placed;
use crate::manifest::lock::{Lock, LockedTarget, PrunedTarget};
use crate::manifest::package::Role;
use crate::model::text::list;
use crate::model::{
    ChangeSet, ComponentId, Diagnostic, Digest, Error, Files, RelPath, Result, Version,
};
use crate::policy::own_files;
use crate::project::{DeclaredPackage, Project, Snapshot};
use crate::vendoring::nested::store;
use crate::vendoring::{Draft, Locking, build, committing, ranges};

/// A folder whose vendored files were removed.
#[derive(Serialize)]
pub struct PrunedFolder {
    pub component: ComponentId,
    pub version: Option<Version>,
    pub target: RelPath,
    pub files: usize,
    /// The user's own files, which stay.
    pub left: Vec<RelPath>,
}

#[derive(Default, Serialize)]
pub struct Outcome {
    pub pruned: Vec<PrunedFolder>,
    /// The copies of nested modules that went, because only the pruned versions called them.
    pub modules: Vec<RelPath>,
    #[serde(skip)]
    pub changes: ChangeSet,
}

pub fn run(project: &Project<'_>, names: &[String], force: bool) -> Result<Outcome> {
    let snapshot = project.snapshot()?;
    snapshot.stacks.require_some()?;
    let only = snapshot.find_components(names)?;
    let components: BTreeSet<&ComponentId> = snapshot
        .lock
        .targets
        .values()
        .map(|locked| &locked.component)
        .filter(|component| only.takes(component))
        .collect();
    Error::collect(
        components
            .into_iter()
            .map(|component| snapshot.require_all_pins(component)),
    )?;
    snapshot.require_readable_history()?;
    require_receipts(&snapshot)?;
    let needed = needed_folders(&snapshot)?;
    let mut draft = Draft::new(&snapshot);
    let mut outcome = Outcome::default();
    for (dir, locked) in &snapshot.lock.targets {
        if !only.takes(&locked.component) || holds_needed_code(&snapshot.lock, &needed, dir) {
            continue;
        }
        let drift = locked.drift(snapshot.files, dir)?;
        let edits: Vec<&RelPath> = drift.changed.iter().chain(&locked.edited).collect();
        if !edits.is_empty() && !force {
            let warning = Diagnostic::warning(
                "nothing needs this folder, but it has been edited, so it stays",
            )
            .at(dir)
            .details(edits.iter().map(|file| format!("changed: {file}")))
            .hint("`vend prune --force` removes it");
            project.observer.notice(warning);
            continue;
        }
        if !force && let Some(warning) = only_copy(&snapshot, dir, locked)? {
            project.observer.notice(warning);
            continue;
        }
        outcome
            .pruned
            .push(remove_files(&snapshot, dir, locked, &mut draft.changes)?);
        draft.lock.targets.remove(dir);
        committing::remove_added_rules(&mut draft, dir)?;
        if locked.version.is_some() {
            draft.lock.pruned.insert(
                dir.clone(),
                PrunedTarget {
                    sources: locked.sources.clone(),
                    digest: locked.files_digest(),
                    calls: locked.calls.clone(),
                    nested: locked.nested.clone(),
                },
            );
        }
    }
    outcome.modules = store::remove_unused(&mut draft, force)?;
    draft.lock.forget_unused_modules();
    committing::keep_ignore_files(&mut draft)?;
    outcome.changes = draft.finish()?;
    project.commit(&outcome.changes)?;
    Ok(outcome)
}

/// Without the receipts, a stage with `require_applied` could still run a version that looks unused.
fn require_receipts(snapshot: &Snapshot<'_>) -> Result<()> {
    let project = snapshot.project;
    let waits = project
        .settings
        .stages
        .iter()
        .find(|stage| project.pipeline.requires_applied(&stage.name));
    let Some(stage) = waits.filter(|_| snapshot.receipts().is_empty()) else {
        return Ok(());
    };
    let remote = project
        .repo()
        .map(Repo::tracked_remote)
        .transpose()?
        .flatten();
    let fetch = receipt::fetch_command(remote.as_deref());
    Diagnostic::error(format!(
        "this clone has no receipts, so vend cannot tell which versions {} still runs",
        stage.name
    ))
    .hint(format!("run `{fetch}`, or record them with `vend applied`"))
    .fail()
}

/// Says so if a folder holds files that came from a local folder, and that neither the last commit nor that
/// local folder has any more.
fn only_copy(
    snapshot: &Snapshot<'_>,
    dir: &RelPath,
    locked: &LockedTarget,
) -> Result<Option<Diagnostic>> {
    let (project, lock) = (snapshot.project, &snapshot.lock);
    let head = project.head_files()?;
    let has = |files: &dyn Files, file: &RelPath, digest: &Digest| {
        lock.read_published(files, file)
            .is_ok_and(|content| content.is_some_and(|content| content.digest() == *digest))
    };
    let is_committed = |file: &RelPath, digest: &Digest| {
        head.as_ref().is_some_and(|head| {
            has(head, file, digest) || locked.holds(head, dir, &file.seen_from(dir))
        })
    };
    let mut lost: Vec<RelPath> = Vec::new();
    for (place, module) in lock.copies_of(dir, locked) {
        let Some(original) = &module.copy_of else {
            continue;
        };
        for (name, digest) in &module.files {
            let (copy, original) = (place.join(name.as_str()), original.join(name.as_str()));
            let is_safe = is_committed(&copy, digest)
                || has(snapshot.files, &original, digest)
                || is_committed(&original, digest)
                || (!module.sources.is_empty() && lock.owner(&original).is_some());
            lost.extend((!is_safe).then_some(copy));
        }
    }
    let target = locked.target(dir, &snapshot.declared_parts(locked))?;
    let mut uncommitted: Vec<(RelPath, Digest)> = placed(dir, &locked.files).collect();
    uncommitted.retain(|(file, digest)| {
        target.parts.iter().any(|part| part.source.is_local()) && !is_committed(file, digest)
    });
    if !uncommitted.is_empty() {
        let built = build::all(snapshot, Locking::Extend, &[&target], &[])
            .map(|built| built[0].locked().files)
            .unwrap_or_default();
        lost.extend(
            uncommitted
                .into_iter()
                .filter(|(file, digest)| built.get(&file.seen_from(dir)) != Some(digest))
                .map(|(file, _)| file),
        );
    }
    lost.retain(|file| snapshot.files.is_file(file));
    Ok((!lost.is_empty()).then(|| {
        Diagnostic::warning(format!(
            "nothing needs {dir}, but no commit and no source could restore it, so it stays"
        ))
        .at(dir)
        .detail(format!("only here: {}", list(lost)))
        .hint("commit it first, or remove it for good with `vend prune --force`")
    }))
}

/// Whether a locked folder is needed, lies in a version that is, or holds a needed folder that has
/// no entry of its own.
fn holds_needed_code(lock: &Lock, needed: &BTreeSet<RelPath>, dir: &RelPath) -> bool {
    needed.contains(dir)
        || dir
            .ancestors()
            .any(|outer| lock.is_version_folder(&outer) && needed.contains(&outer))
        || needed
            .range(dir..)
            .take_while(|inner| inner.as_str().starts_with(dir.as_str()))
            .any(|inner| inner.is_within(dir) && !lock.targets.contains_key(inner))
}

fn remove_files(
    snapshot: &Snapshot<'_>,
    dir: &RelPath,
    locked: &LockedTarget,
    changes: &mut ChangeSet,
) -> Result<PrunedFolder> {
    for file in locked.files.keys() {
        changes.put(snapshot.files, &dir.join(file.as_str()), None)?;
    }
    let mut left = own_files::list(snapshot.project, snapshot.files, &snapshot.lock, dir)?;
    // Its component.yaml would make the next pull bring the version back.
    if let Some(at) = left
        .iter()
        .position(|file| file.parent() == *dir && COMPONENT_MANIFESTS.contains(&file.name()))
    {
        changes.put(snapshot.files, &left.remove(at), None)?;
    }
    Ok(PrunedFolder {
        component: locked.component.clone(),
        version: locked.version.clone(),
        target: dir.clone(),
        files: locked.files.len(),
        left,
    })
}

/// The folders that are pinned, declared or needed by lockstep, and those that their code calls.
fn needed_folders(snapshot: &Snapshot<'_>) -> Result<BTreeSet<RelPath>> {
    let mut needed: BTreeSet<RelPath> = snapshot
        .stacks
        .pinned_folders()
        .into_iter()
        .cloned()
        .collect();
    let ledgers = snapshot.ledgers()?;
    for declared in snapshot.packages() {
        if !(is_copied_forward(snapshot, declared) && ledgers.contains_key(declared.component)) {
            needed.extend(declared_folder(snapshot, declared));
        }
    }
    for component in snapshot.components_as_seen()? {
        let mut versions = BTreeSet::new();
        for part in component.by_pipeline() {
            versions.extend(part.lockstep(None).needed_versions().into_iter().cloned());
        }
        for (dir, version) in snapshot.version_folders(component.id()) {
            if versions.contains(&version) {
                needed.insert(dir);
            }
        }
    }

    let mut pending: Vec<RelPath> = needed.iter().cloned().collect();
    while let Some(dir) = pending.pop() {
        let real = snapshot.files.real_path(&dir);
        if needed.insert(real.clone()) {
            pending.push(real);
        }
        // A folder may be made of links into another.
        for file in snapshot
            .files
            .list(&dir)?
            .iter()
            .filter(|entry| entry.linked)
        {
            let target = snapshot.files.real_path(&dir.join(&file.name));
            needed.extend(snapshot.lock.owner(&target).cloned());
            needed.insert(target);
        }
        for (_, callee) in LoadedModule::read(snapshot.files, &dir)?.local_calls() {
            if needed.insert(callee.clone()) {
                pending.push(callee.clone());
            }
        }
    }
    Ok(needed)
}

fn declared_folder(
    snapshot: &Snapshot<'_>,
    DeclaredPackage { index, package, .. }: DeclaredPackage<'_>,
) -> Option<RelPath> {
    let version = ranges::locked_version(snapshot, package)
        .unwrap_or_else(|| package.sample_version().to_owned());
    match snapshot.renderer.render(package, index, &version) {
        Ok(target) => Some(target.path),
        Err(_) => package.target(&version).ok(),
    }
}

/// Whether a package is a version folder's `component.yaml` that is only a copy of another
/// version's. Such a copy is no reason to keep its version.
fn is_copied_forward(
    snapshot: &Snapshot<'_>,
    DeclaredPackage {
        package, component, ..
    }: DeclaredPackage<'_>,
) -> bool {
    if matches!(package.role, Role::Vendor { .. }) {
        return false;
    }
    let without_version = |dir: &RelPath| {
        let (_, version) = snapshot.stacks.families.classify(dir)?;
        let text = COMPONENT_MANIFESTS
            .iter()
            .find_map(|name| snapshot.files.text(&dir.join(name)).ok()?)?;
        Some(text.replace(version.as_str(), "").replace('"', ""))
    };
    let Some(own) = without_version(&package.anchor) else {
        return false;
    };
    let mut others = snapshot
        .packages_of(component)
        .map(|other| &other.package.anchor);
    others.any(|dir| *dir != package.anchor && without_version(dir).as_ref() == Some(&own))
}
