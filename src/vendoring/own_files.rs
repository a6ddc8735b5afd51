//! Tells the user's own files in a component's folder from vendored ones, and from what tools leave
//! behind.

use std::collections::BTreeSet;

use crate::history::record::Fingerprint;
use crate::interface::GENERATED_BACKEND;
use crate::manifest::lock::{Lock, LockedTarget};
use crate::model::files::IgnoreRules;
use crate::model::generated::{is_generated, is_redirection};
use crate::model::{Content, Digest, Files, RelPath, Result};
use crate::project::Snapshot;

/// The files in `dir` that the user added: not vendored, not generated and not ignored by git.
pub fn list(
    git: &dyn IgnoreRules,
    files: &dyn Files,
    lock: &Lock,
    dir: &RelPath,
) -> Result<Vec<RelPath>> {
    let mut found = files.walk(dir, &|below| {
        !is_generated(below.name()) && !lock.is_version_folder(below)
    })?;
    found.retain(|path| {
        !is_generated(path.name()) && !is_redirection(path) && lock.owner(path).is_none()
    });
    let ignored = git.ignored(&found)?;
    found.retain(|path| !ignored.contains(path));
    Ok(found)
}

/// The place of the backend in a folder, where Atmos does not write it anew for each run. It is
/// part of no version, and must follow into each.
pub fn backend_file(snapshot: &Snapshot<'_>, dir: &RelPath) -> Option<RelPath> {
    (!snapshot.project.atmos.terraform.writes_backend).then(|| dir.join(GENERATED_BACKEND))
}

/// That file, if it is there.
pub fn backend(snapshot: &Snapshot<'_>, dir: &RelPath) -> Result<Option<(RelPath, Content)>> {
    let Some(file) = backend_file(snapshot, dir) else {
        return Ok(None);
    };
    Ok(snapshot.files.read(&file)?.map(|content| (file, content)))
}

/// The digests that history keeps of a version's folder.
pub fn fingerprint(
    git: &dyn IgnoreRules,
    files: &dyn Files,
    lock: &Lock,
    dir: &RelPath,
) -> Result<Fingerprint> {
    fingerprint_as(
        lock.targets.get(dir),
        &list(git, files, lock, dir)?,
        files,
        dir,
    )
}

/// The same, as it was before the version's nested modules were vendored.
pub fn fingerprint_without_calls(
    git: &dyn IgnoreRules,
    files: &dyn Files,
    lock: &Lock,
    dir: &RelPath,
) -> Result<Fingerprint> {
    let locked = lock.targets.get(dir).map(|locked| LockedTarget {
        calls: Vec::new(),
        ..locked.clone()
    });
    fingerprint_as(locked.as_ref(), &list(git, files, lock, dir)?, files, dir)
}

fn fingerprint_as(
    locked: Option<&LockedTarget>,
    own: &[RelPath],
    files: &dyn Files,
    dir: &RelPath,
) -> Result<Fingerprint> {
    let mut digests = locked.map(LockedTarget::parts).unwrap_or_default();
    for path in own {
        if let Some(digest) = files.digest(path)? {
            digests.insert(path.seen_from(dir), digest);
        }
    }
    Ok(Fingerprint {
        whole: Some(Digest::of_tree(&digests)),
        vendored: locked
            .filter(|locked| locked.version.is_some())
            .map(LockedTarget::digest),
    })
}

/// What freezing a working folder leaves out: all that is generated or ignored.
pub(super) fn leavings(snapshot: &Snapshot<'_>, dir: &RelPath) -> Result<Vec<RelPath>> {
    let files = snapshot.files;
    let own = list(snapshot.project, files, &Lock::default(), dir)?;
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
