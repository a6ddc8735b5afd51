//! Tells the user's own files in a component's folder from vendored ones, and from what tools leave
//! behind.

use crate::history::record::Fingerprint;
use crate::manifest::lock::{Lock, LockedTarget};
use crate::model::files::IgnoreRules;
use crate::model::generated::{is_generated, is_redirection};
use crate::model::{Digest, Files, RelPath, Result};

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
