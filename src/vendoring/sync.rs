//! Brings folders and the lock in line with their jobs.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;

use super::build::{self, Built};
use super::install::{self, Installer};
use super::recover;
use super::working_folder::{self, WorkingFolder};
use super::{
    Action, Draft, Job, Locking, Options, Pulled, PulledFolder, carry, jobs, patches, versions,
};
use crate::manifest::lock::{LOCK_FILE, Lock, LockedTarget};
use crate::manifest::target::Target;
use crate::model::files::MemoryFiles;
use crate::model::files::has_conflict_markers;
use crate::model::{Diagnostic, Error, RelPath, Result, Suggestion, VersionArg};
use crate::project::Snapshot;

pub(super) fn run(mut draft: Draft<'_>, jobs: &[Job], options: Options) -> Result<Pulled> {
    let snapshot = draft.snapshot;
    draft
        .lock
        .targets
        .retain(|dir, locked| !is_abandoned(snapshot, jobs, dir, locked));
    let actions = install_stale(&mut draft, jobs, options)?;
    note_ranges(jobs, &mut draft.lock);

    let mut dirs: Vec<RelPath> = jobs.iter().map(|job| job.target.path.clone()).collect();
    let mut fresh = dirs.clone();
    fresh.retain(|dir| {
        !snapshot.lock.targets.contains_key(dir) && !snapshot.lock.pruned.contains_key(dir)
    });
    versions::note(&mut draft, &fresh);
    for Job { target, .. } in jobs {
        if matches!(
            actions.get(&target.path),
            Some(Action::Vendored | Action::Updated)
        ) {
            carry::own_files(snapshot, target, &draft.lock, &mut draft.changes)?;
        }
    }
    let patched_versions = if options.plain_only || options.locking == Locking::Frozen {
        Vec::new()
    } else {
        patches::follow(&mut draft, &dirs, &fresh)?
    };
    dirs.extend(
        patched_versions
            .iter()
            .map(|patched| patched.target.clone()),
    );
    let written = actions
        .iter()
        .filter(|(_, action)| **action != Action::Unchanged)
        .map(|(dir, _)| dir);
    let written = written
        .chain(patched_versions.iter().map(|patched| &patched.target))
        .cloned()
        .collect();
    let completed = draft.complete(&dirs, written, options)?;

    let Draft {
        mut lock,
        mut changes,
        ..
    } = draft;
    remember_refrozen(snapshot, &actions, &mut lock)?;
    if options.locking != Locking::Frozen
        && (lock != snapshot.lock || is_lock_in_conflict(snapshot)?)
    {
        lock.write(snapshot.files, &mut changes)?;
    }
    let folders = jobs.iter().map(|Job { target, .. }| {
        let locked = lock.targets.get(&target.path);
        let is_as_locked = snapshot.lock.targets.get(&target.path) == locked;
        let action = match actions
            .get(&target.path)
            .copied()
            .unwrap_or(Action::Unchanged)
        {
            Action::Unchanged if completed.contains(&target.path) && is_as_locked => {
                Action::Restored
            }
            Action::Unchanged if completed.contains(&target.path) => Action::Updated,
            action => action,
        };
        PulledFolder {
            component: target.component.clone(),
            version: target.version().cloned(),
            target: target.path.clone(),
            action,
            files: locked.map_or(0, |locked| locked.files.len()),
        }
    });
    let modules = &lock.copy_folders() - &snapshot.lock.copy_folders();
    Ok(Pulled {
        targets: folders.chain(patched_versions).collect(),
        modules: modules.into_iter().collect(),
        pins: Vec::new(),
        changes,
    })
}

/// Keeps the earlier digest of a version that is frozen again. The version may already have been
/// promoted on this branch, and the record of that promotion has the earlier digest.
fn remember_refrozen(
    snapshot: &Snapshot<'_>,
    actions: &BTreeMap<RelPath, Action>,
    lock: &mut Lock,
) -> Result<()> {
    for dir in actions.keys() {
        if let (Some(old), Some(new)) = (snapshot.lock.targets.get(dir), lock.targets.get_mut(dir))
            && old.digest() != new.digest()
            && WorkingFolder::of(snapshot, &old.component).is_some()
        {
            let records = snapshot
                .records()?
                .of(&old.component)
                .iter()
                .filter_map(|stored| stored.record.as_move());
            let recorded = records
                .filter(|moved| Some(&moved.to) == old.version.as_ref())
                .filter_map(|moved| moved.fingerprint.vendored);
            let earlier: BTreeSet<_> = recorded
                .filter(|digest| old.has_had(*digest) && !new.has_had(*digest))
                .collect();
            new.nested.earlier.extend(earlier);
        }
    }
    Ok(())
}

/// Fetches and installs the targets that need it, and says what became of each.
fn install_stale(
    draft: &mut Draft<'_>,
    jobs: &[Job],
    options: Options,
) -> Result<BTreeMap<RelPath, Action>> {
    let snapshot = draft.snapshot;
    let installer = Installer { snapshot, options };
    let mut outputs: Vec<RelPath> = snapshot.lock.targets.keys().cloned().collect();
    outputs.extend(jobs.iter().map(|job| job.target.path.clone()));
    let targets = to_fetch(&installer, jobs, &outputs)?;
    for target in targets
        .iter()
        .filter(|target| !snapshot.is_declared(&target.component))
    {
        for part in target.parts.iter().filter(|part| part.source.is_local()) {
            outputs.extend(carry::leavings(
                snapshot,
                &RelPath::new(&part.source.to_string()),
            )?);
        }
    }
    let mut built = build::all(snapshot, options.locking, &targets, &outputs)?;
    jobs::settle(&mut built, &mut draft.lock, jobs);
    Error::collect(built.iter_mut().map(|built| {
        match recover_pruned(draft, &installer, built.target)? {
            Some(files) => built.replace_contents(files),
            None => apply_patches(snapshot, built)?,
        }
        Ok(())
    }))?;
    let installed: Vec<_> = built
        .par_iter()
        .map(|built| installer.install(built, &draft.lock))
        .collect();
    let mut actions = BTreeMap::new();
    for (target, installed) in targets.iter().zip(Error::collect(installed)?) {
        draft
            .lock
            .targets
            .insert(target.path.clone(), installed.locked);
        draft.lock.pruned.remove(&target.path);
        draft.changes.extend(installed.changes);
        actions.insert(target.path.clone(), installed.action);
    }
    Ok(actions)
}

/// Gets a pruned version of a local source from git, because the source folder holds today's code.
fn recover_pruned(
    draft: &Draft<'_>,
    installer: &Installer<'_>,
    target: &Target,
) -> Result<Option<MemoryFiles>> {
    let is_local = target.parts.iter().any(|part| part.source.is_local());
    if is_local && draft.lock.pruned.contains_key(&target.path) && !installer.may_replace(target)? {
        recover::pruned(draft, &target.path)
    } else {
        Ok(None)
    }
}

/// Rebuilds a patched version, by applying its patch files to the plain version that was fetched.
fn apply_patches(snapshot: &Snapshot<'_>, built: &mut Built<'_>) -> Result<()> {
    let patched_versions = &snapshot
        .lock
        .provenance(&built.target.component)
        .patched_versions;
    let Some(patched) = built
        .target
        .version()
        .and_then(|version| patched_versions.get(version))
    else {
        return Ok(());
    };
    let mut files = built.contents();
    for patch in &patched.patches {
        files = patches::series::apply(snapshot.files, patch, &files)?;
    }
    built.replace_contents(files);
    Ok(())
}

fn is_lock_in_conflict(snapshot: &Snapshot<'_>) -> Result<bool> {
    Ok(has_conflict_markers(
        &snapshot.files.generated_text(&RelPath::new(LOCK_FILE))?,
    ))
}

/// The targets that are stale, and those that share files with one: what one of two nested targets
/// gives up, the other may have to supply.
fn to_fetch<'j>(
    installer: &Installer<'_>,
    jobs: &'j [Job],
    outputs: &[RelPath],
) -> Result<Vec<&'j Target>> {
    let stale: Vec<_> = jobs
        .par_iter()
        .map(|job| Ok(is_stale(installer, job, outputs)?.then_some(&job.target.path)))
        .collect();
    let stale: BTreeSet<&RelPath> = Error::collect(stale)?.into_iter().flatten().collect();
    let overlaps_one = |target: &Target| {
        target.member.is_none()
            && stale
                .iter()
                .any(|other| other.is_within(&target.path) || target.path.is_within(other))
    };
    Ok(jobs
        .iter()
        .map(|job| &job.target)
        .filter(|target| stale.contains(&target.path) || overlaps_one(target))
        .collect())
}

/// Whether a target must be fetched. The check uses no network and no child process.
fn is_stale(installer: &Installer<'_>, job: &Job, outputs: &[RelPath]) -> Result<bool> {
    let Installer { snapshot, options } = installer;
    let target = &job.target;
    let Some(locked) = snapshot
        .lock
        .targets
        .get(&target.path)
        .filter(|locked| locked.is_for(target))
    else {
        if options.locking != Locking::Frozen {
            return Ok(true);
        }
        let message = format!(
            "the lock does not have {} as the manifest and pins now ask for it",
            target.label()
        );
        return Diagnostic::error(message)
            .or_at(target.location())
            .hint("run `vend pull` without `--frozen`, and commit the lock")
            .fail();
    };
    let drift = locked.drift(snapshot.files, &target.path)?;
    if !drift.changed.is_empty() && !options.force {
        return install::edited(target, &drift.changed)
            .hints(drift.hint())
            .fail();
    }
    let can_move_on =
        target.member.is_none() || target.parts.iter().any(|part| !part.source.is_local());
    if !drift.is_clean() || (options.locking == Locking::Refresh && can_move_on) {
        return Ok(true);
    }
    Ok(job.declared && takes_local_change(installer, target, locked, outputs)?)
}

/// Whether a local source has changed since it was vendored, and the target may follow it.
fn takes_local_change(
    installer: &Installer<'_>,
    target: &Target,
    locked: &LockedTarget,
    outputs: &[RelPath],
) -> Result<bool> {
    let Installer { snapshot, options } = installer;
    for (part, source) in target
        .parts
        .iter()
        .zip(&locked.sources)
        .filter(|(part, _)| part.source.is_local())
    {
        let request = build::request(&snapshot.lock, options.locking, target, part, outputs);
        let revision = snapshot
            .project
            .fetcher()
            .fetch(&request)
            .ok()
            .map(|fetched| fetched.revision);
        // A module that the working folder calls may have changed, while the folder itself has not.
        let has_other_copies = || {
            working_folder::unfrozen(snapshot, [&target.component])
                .is_ok_and(|found| !found.is_empty())
        };
        if revision == source.revision() && !has_other_copies() {
            continue;
        }
        if target.member.is_none() || installer.may_replace(target)? {
            return Ok(true);
        }
        let message = format!(
            "{} has changed since {} was vendored, which stays as it is",
            part.source,
            target.label()
        );
        let hint = format!(
            "to vendor its files as they are now, run `{}`",
            Suggestion::Pull(&target.component, VersionArg::Placeholder)
        );
        let again = Suggestion::PullByForce(&target.component, target.version().into());
        let again = (!options.force).then(|| {
            format!(
                "while no stack on the default branch has had this version, `{again}` vendors it \
                 again"
            )
        });
        snapshot
            .project
            .observer
            .notice(Diagnostic::note(message).hint(hint).hints(again));
        break;
    }
    Ok(false)
}

/// A range that resolves to a folder already vendored must still be locked, or each pull would
/// resolve it again.
fn note_ranges(jobs: &[Job], lock: &mut Lock) {
    for Job { target, .. } in jobs.iter().filter(|job| job.declared) {
        let Some(locked) = lock.targets.get_mut(&target.path) else {
            continue;
        };
        for (source, part) in locked.sources.iter_mut().zip(&target.parts) {
            source.range.clone_from(&part.range);
        }
    }
}

/// Whether both a target's source and its folder have been removed by hand.
fn is_abandoned(
    snapshot: &Snapshot<'_>,
    jobs: &[Job],
    dir: &RelPath,
    locked: &LockedTarget,
) -> bool {
    locked.version.is_none()
        && jobs.iter().all(|job| job.target.path != *dir)
        && !snapshot.is_declared(&locked.component)
        && snapshot.files.kind(dir).is_none()
}
