//! Copies the files that a user added to a version folder, such as `backend.tf`, into each new
//! version folder of the component.

use std::collections::BTreeSet;

use crate::interface::GENERATED_BACKEND;
use crate::manifest::COMPONENT_MANIFESTS;
use crate::manifest::lock::Lock;
use crate::manifest::target::Target;
use crate::model::generated::{PROVIDER_LOCK, is_generated};
use crate::model::provenance::Provenance;
use crate::model::text::list;
use crate::model::{ChangeSet, Content, Diagnostic, Files, RelPath, Result, Suggestion, Version};
use crate::policy::own_files;
use crate::project::Snapshot;
use crate::stacks::terraform::providers;
use crate::syntax::yaml::edit;

/// Copies the user's own files from the previous version into a new folder. `lock` must already
/// contain the new folder.
pub fn own_files(
    snapshot: &Snapshot<'_>,
    target: &Target,
    lock: &Lock,
    changes: &mut ChangeSet,
) -> Result<()> {
    let provenance = lock.provenance(&target.component);
    let Some((family, version)) = &target.member else {
        return Ok(());
    };
    let Some(nearest) = predecessor(snapshot, target, provenance) else {
        return Ok(());
    };
    copy(snapshot, target, lock, nearest, changes)?;
    // A patched version has no manifest of its own to hand on.
    if let Some(patched) = lock
        .targets
        .get(nearest)
        .and_then(|locked| provenance.patched_versions.get(locked.version.as_ref()?))
        && patched.plain != *version
        && snapshot
            .lock
            .targets
            .contains_key(&family.folder(&patched.plain))
    {
        copy(
            snapshot,
            target,
            lock,
            &family.folder(&patched.plain),
            changes,
        )?;
    }
    Ok(())
}

fn copy(
    snapshot: &Snapshot<'_>,
    target: &Target,
    lock: &Lock,
    from: &RelPath,
    changes: &mut ChangeSet,
) -> Result<()> {
    let is_patched = target.version().is_some_and(|version| {
        lock.provenance(&target.component)
            .patched_versions
            .contains_key(version)
    });
    if let Some((file, backend)) = backend(snapshot, from)? {
        let destination = target.path.join(file.name());
        if changes.over(snapshot.files).kind(&destination).is_none() {
            changes.create(destination, backend);
        }
    }

    let mut copied = Vec::new();
    let mut shadowed = Vec::new();
    for file in own_files::list(snapshot.project, snapshot.files, &snapshot.lock, from)? {
        let name = file.seen_from(from);
        let destination = target.path.join(name.as_str());
        let Some(mut content) = snapshot.lock.read_published(snapshot.files, &file)? else {
            continue;
        };
        if lock.owner(&destination).is_some() {
            shadowed.push(name);
            continue;
        }
        if name.name() == PROVIDER_LOCK
            && providers::is_stale_for(
                snapshot.files,
                &file.parent(),
                &changes.over(snapshot.files),
                &destination.parent(),
            )?
        {
            let message = format!(
                "{file} locks a provider that {} does not allow, so that file is not copied",
                target.label()
            );
            snapshot
                .project
                .observer
                .notice(Diagnostic::warning(message).hint(format!(
                    "run `terraform providers lock` in {}",
                    destination.parent()
                )));
            continue;
        }
        if is_patched && COMPONENT_MANIFESTS.contains(&name.as_str()) {
            continue;
        }
        if let Some(version) = &target.parts[0].version
            && COMPONENT_MANIFESTS.contains(&name.as_str())
        {
            let text = edit::set(
                &file,
                content.text(&file)?,
                &["spec", "source", "version"],
                version.as_str(),
            )?;
            content = content.with_text(&text);
        }
        if changes.over(snapshot.files).kind(&destination).is_none() {
            changes.create(destination, content);
            copied.push(name);
        }
    }

    report(snapshot, target, from, copied, shadowed);
    Ok(())
}

/// Names the user's own files that followed into a new version, and the ones that upstream's files replaced.
fn report(
    snapshot: &Snapshot<'_>,
    target: &Target,
    from: &RelPath,
    copied: Vec<RelPath>,
    shadowed: Vec<RelPath>,
) {
    let observer = snapshot.project.observer;
    let label = target.label();
    if !copied.is_empty() {
        observer.notice(Diagnostic::note(format!(
            "your own files were copied from {from} into {label}: {}",
            list(copied)
        )));
    }
    // For code that is written here, the user has moved such a file into the working folder.
    if !shadowed.is_empty() && snapshot.is_declared(&target.component) {
        let message = format!(
            "{label} has its own {}, so yours was not copied from {from}",
            list(shadowed)
        );
        let pull = Suggestion::PullByForce(&target.component, target.version().into());
        observer.notice(Diagnostic::warning(message).hint(format!(
            "to use yours, add the name to `excluded_paths` and run `{pull}`"
        )));
    }
}

/// Finds the folder to copy the user's files from. That is the next older version by number, or
/// else the version that the earliest stage runs.
fn predecessor<'s>(
    snapshot: &'s Snapshot<'_>,
    target: &Target,
    provenance: &Provenance,
) -> Option<&'s RelPath> {
    let (family, version) = target.member.as_ref()?;
    let mut others: Vec<(&RelPath, &Version)> = Vec::new();
    for (dir, locked) in snapshot.lock.targets.range(RelPath::new(&family.prefix)..) {
        if !dir
            .as_str()
            .starts_with(family.prefix.trim_end_matches('/'))
        {
            break;
        }
        if let Some(other) = &locked.version
            && family.folder(other) == *dir
            && *dir != target.path
            && snapshot.files.is_dir(dir)
        {
            others.push((dir, other));
        }
    }

    let Some(sorted) = provenance.sort(others.iter().map(|(_, other)| *other).chain([version]))
    else {
        let stage_on = |dir: &RelPath| {
            snapshot
                .stacks
                .of(&target.component)
                .filter(|instance| instance.dir() == Some(dir))
                .filter_map(|instance| instance.stage.as_ref())
                .min()
        };
        return others
            .iter()
            .map(|(dir, _)| *dir)
            .min_by_key(|dir| (stage_on(dir).is_none(), stage_on(dir)));
    };
    // The oldest version copies from the next newer one.
    let place = sorted.iter().position(|other| other == version)?;
    let nearest = sorted.get(if place == 0 { 1 } else { place - 1 })?;
    others
        .iter()
        .find(|(_, other)| *other == nearest)
        .map(|(dir, _)| *dir)
}

/// Returns the path of a folder's generated backend file, unless Atmos regenerates that file for
/// each run. The file is not part of any version, but each new version needs it.
pub fn backend_file(snapshot: &Snapshot<'_>, dir: &RelPath) -> Option<RelPath> {
    (!snapshot.project.atmos.terraform.writes_backend).then(|| dir.join(GENERATED_BACKEND))
}

/// Reads the generated backend file, if it exists.
pub fn backend(snapshot: &Snapshot<'_>, dir: &RelPath) -> Result<Option<(RelPath, Content)>> {
    let Some(file) = backend_file(snapshot, dir) else {
        return Ok(None);
    };
    Ok(snapshot.files.read(&file)?.map(|content| (file, content)))
}

/// Lists the files that are left out when a working folder is frozen, because they are generated or
/// ignored by git.
pub(super) fn leavings(snapshot: &Snapshot<'_>, dir: &RelPath) -> Result<Vec<RelPath>> {
    let files = snapshot.files;
    let own = own_files::list(snapshot.project, files, &Lock::default(), dir)?;
    let mut all = files.walk(dir, &|below| !is_generated(below.name()))?;
    let dirs: BTreeSet<RelPath> = all
        .iter()
        .flat_map(RelPath::ancestors)
        .filter(|below| below.is_within(dir))
        .collect();
    for below in dirs {
        let generated = files
            .list(&below)?
            .into_iter()
            .filter(|entry| is_generated(&entry.name));
        all.extend(generated.map(|entry| below.join(&entry.name)));
    }
    all.retain(|path| !own.contains(path));
    Ok(all)
}
