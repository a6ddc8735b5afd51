//! The user's own files in a component's folder, such as a `providers.tf` beside upstream's code. They are
//! part of the version, but the lock does not list them.

use std::collections::{BTreeMap, BTreeSet};

use crate::history::record::Fingerprint;
use crate::interface::{NOT_RUN, is_override, is_terraform_file, load_tree, modules_in};
use crate::manifest::COMPONENT_MANIFESTS;
use crate::manifest::git_rules::is_git_rules;
use crate::manifest::lock::{Lock, LockedTarget};
use crate::model::files::{IgnoreRules, Past, PastCommit};
use crate::model::generated::{COPIES_DIR, PROVIDER_LOCK, is_generated, is_redirection};
use crate::model::{Content, Digest, Files, RelPath, Result};

/// The files below `dir`, apart from what tools leave there, copies, and other versions. Override files
/// with the names that Atmos generates are among them, since a called module may have its own.
pub(super) fn walk(files: &dyn Files, lock: &Lock, dir: &RelPath) -> Result<Vec<RelPath>> {
    let mut found = files.walk(dir, &|below| {
        !is_generated(below.name()) && below.name() != COPIES_DIR && !lock.is_version_folder(below)
    })?;
    found.retain(|path| (!is_generated(path.name()) || is_override(path)) && !is_redirection(path));
    Ok(found)
}

fn unlocked(files: &dyn Files, lock: &Lock, dir: &RelPath) -> Result<Vec<RelPath>> {
    let mut found = walk(files, lock, dir)?;
    let is_vends =
        |path: &RelPath| is_git_rules(path) && matches!(lock.read_published(files, path), Ok(None));
    found.retain(|path| lock.owner(path).is_none() && !is_vends(path));
    Ok(found)
}

/// The files in `dir` that the user added: not vendored, not generated and not ignored by git.
pub fn list(
    git: &dyn IgnoreRules,
    files: &dyn Files,
    lock: &Lock,
    dir: &RelPath,
) -> Result<Vec<RelPath>> {
    let mut found = list_of_called(git, files, lock, dir)?;
    found.retain(|path| !is_generated(path.name()));
    Ok(found)
}

/// Lists the user's own files in a folder that is called as a module. Atmos generates nothing in such a folder.
pub fn list_of_called(
    git: &dyn IgnoreRules,
    files: &dyn Files,
    lock: &Lock,
    dir: &RelPath,
) -> Result<Vec<RelPath>> {
    let mut found = unlocked(files, lock, dir)?;
    let ignored = git.ignored(&found)?;
    found.retain(|path| !ignored.contains(path));
    Ok(found)
}

/// Whether a file only steers git, vend or `terraform init`, so that no copy of a module needs it.
pub fn is_setup(name: &RelPath) -> bool {
    is_git_rules(name) || name.name() == PROVIDER_LOCK || COMPONENT_MANIFESTS.contains(&name.name())
}

/// Returns the files among `names`, in the folder `dir`, that a run may depend on.
///
/// Documents, hidden files, examples, tests and any file that `is_aside` picks count only if the code calls
/// their folder or names them in a path. So an edit to `README.md` changes no version, unless the code reads
/// that file.
pub(super) fn able_to_affect_a_run(
    files: &dyn Files,
    dir: &RelPath,
    mut names: BTreeSet<RelPath>,
    is_aside: &dyn Fn(&RelPath) -> bool,
) -> Result<BTreeSet<RelPath>> {
    names.retain(|name| !is_setup(name));
    let mut doubtful: BTreeSet<RelPath> = names
        .iter()
        .filter(|name| is_rarely_run(name) || is_aside(name))
        .cloned()
        .collect();
    if doubtful.is_empty() {
        return Ok(names);
    }
    for module in load_tree(files, modules_in(files, dir)?, &|_, _, callee| {
        callee.is_within(dir)
    })? {
        let mut paths = String::new();
        for file in files
            .walk(&module.dir, &|_| false)?
            .iter()
            .filter(|file| is_terraform_file(file))
        {
            let text = files.text(file).ok().flatten().unwrap_or_default();
            paths.extend(text.lines().filter(|line| {
                !line.trim_start().starts_with('#')
                    && ["path.", "file(", "fileset("]
                        .iter()
                        .any(|word| line.contains(word))
            }));
        }
        doubtful.retain(|name| {
            let name = dir.join(name.as_str()).seen_from(&module.dir);
            let first = name
                .segments()
                .find(|segment| *segment != "..")
                .unwrap_or_default();
            let is_named = ['/', '"']
                .iter()
                .any(|sign| paths.contains(&format!("{sign}{first}")))
                || (is_document(&name) && paths.contains(".md\""));
            !is_named && (module.dir == *dir || name.is_outside() || is_rarely_run(&name))
        });
    }
    Ok(&names - &doubtful)
}

fn is_document(name: &RelPath) -> bool {
    name.name().to_lowercase().ends_with(".md")
}

/// `name` is seen from the folder of a module. Terraform loads `.a.auto.tfvars` although it is hidden.
fn is_rarely_run(name: &RelPath) -> bool {
    let first = name.segments().next().unwrap_or_default();
    let is_hidden = first.starts_with('.') && !first.contains(".auto.tfvars");
    is_document(name)
        || is_hidden
        || NOT_RUN.contains(&first)
        || name.name().starts_with("LICENSE")
        || name.name().contains(".tftest.")
}

/// The names of the user's own files that are part of the version.
pub fn in_version(
    git: &dyn IgnoreRules,
    files: &dyn Files,
    lock: &Lock,
    dir: &RelPath,
) -> Result<BTreeSet<RelPath>> {
    let names = list(git, files, lock, dir)?
        .iter()
        .map(|file| file.seen_from(dir))
        .collect();
    able_to_affect_a_run(files, dir, names, &|_| false)
}

/// The user's own files in `dir` that were added, changed or removed since the project had the files `then`,
/// where the folder was `old_dir`. Converted line ends are no change.
pub fn changed(
    git: &dyn IgnoreRules,
    (then, old_dir): (&dyn Files, &RelPath),
    now: &dyn Files,
    lock: &Lock,
    dir: &RelPath,
) -> Result<Vec<RelPath>> {
    let old = unlocked(then, lock, old_dir)?
        .into_iter()
        .map(|file| file.seen_from(old_dir));
    let mut names = BTreeSet::new();
    for name in BTreeSet::from_iter(
        old.chain(
            unlocked(now, lock, dir)?
                .iter()
                .map(|file| file.seen_from(dir)),
        ),
    ) {
        if !is_generated(name.name())
            && comparable(then, lock, &old_dir.join(name.as_str()))?
                != comparable(now, lock, &dir.join(name.as_str()))?
        {
            names.insert(name);
        }
    }
    let files = able_to_affect_a_run(now, dir, names, &|_| false)?
        .iter()
        .map(|name| dir.join(name.as_str()))
        .collect();
    without_ignored(git, then, files)
}

/// Leaves out the changed files that git ignores. A file that was committed `then` counts whatever the rules say.
pub(super) fn without_ignored(
    git: &dyn IgnoreRules,
    then: &dyn Files,
    mut changed: Vec<RelPath>,
) -> Result<Vec<RelPath>> {
    let ignored = git.ignored(&Vec::from_iter(
        changed.iter().filter(|file| !then.is_file(file)).cloned(),
    ))?;
    changed.retain(|file| !ignored.contains(file));
    Ok(changed)
}

pub(super) fn comparable(
    files: &dyn Files,
    lock: &Lock,
    file: &RelPath,
) -> Result<Option<Vec<u8>>> {
    Ok(lock
        .read_published(files, file)?
        .as_ref()
        .map(Content::without_returns))
}

/// What happens to one of the user's own files when a stage moves from one version to another.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OwnFileFate {
    /// The new version has the same file, or someone has made the new version's file differ on purpose.
    Kept,
    /// The new version never had the file.
    Dropped,
    /// The old version's file has changed since the new version got its copy.
    Older,
}

/// Works out what a move does to one of the user's own files. `from` is the file in the old
/// version, and `to` is its path in the new version.
pub fn fate(
    past: &dyn Past,
    files: &dyn Files,
    lock: &Lock,
    from: &RelPath,
    to: &RelPath,
) -> Result<OwnFileFate> {
    let (left, taken) = (comparable(files, lock, from)?, comparable(files, lock, to)?);
    if left == taken
        || lock.owner(to).is_some()
        || (taken.is_none()
            && left
                .as_ref()
                .is_none_or(|bytes| bytes.trim_ascii().is_empty()))
    {
        return Ok(OwnFileFate::Kept);
    }
    let at = |commit: PastCommit<'_>, file: &RelPath| {
        past.files_at(commit)?
            .map_or(Ok(None), |then| comparable(&*then, lock, file))
    };
    // The old version's file as it was just before, and just after, the last change to the new version's file.
    let (before, after) = if at(PastCommit::Head, to)? != taken {
        (at(PastCommit::Head, from)?, left.clone())
    } else if let Some(commit) = past.changes_to(to)?.first() {
        (
            at(PastCommit::Before(commit), from)?,
            at(PastCommit::At(commit), from)?,
        )
    } else {
        return Ok(OwnFileFate::Dropped);
    };
    let is_older = (after.is_some() && after != left) || (taken.is_some() && before == taken);
    Ok(if is_older {
        OwnFileFate::Older
    } else {
        OwnFileFate::Kept
    })
}

/// The digests of a folder's published files, and of the user's own files that are part of the version.
pub(super) fn digests(
    git: &dyn IgnoreRules,
    files: &dyn Files,
    lock: &Lock,
    dir: &RelPath,
) -> Result<BTreeMap<RelPath, Digest>> {
    let mut all = lock
        .targets
        .get(dir)
        .map(|locked| locked.files.clone())
        .unwrap_or_default();
    for name in in_version(git, files, lock, dir)? {
        all.extend(
            lock.read_published(files, &dir.join(name.as_str()))?
                .map(|content| (name, content.digest())),
        );
    }
    Ok(all)
}

/// The digests that history keeps of a version's folder.
pub fn fingerprint(
    git: &dyn IgnoreRules,
    files: &dyn Files,
    lock: &Lock,
    dir: &RelPath,
) -> Result<Fingerprint> {
    Ok(Fingerprint {
        whole: Some(Digest::of_tree(&digests(git, files, lock, dir)?)),
        vendored: lock
            .targets
            .get(dir)
            .filter(|locked| locked.version.is_some())
            .map(LockedTarget::digest),
    })
}

/// Whether a stored `whole` digest is of the folder as it is now. Records that were written beside a lock of
/// format 1 or 2 count every one of the user's own files.
pub fn has_stored_digest(
    git: &dyn IgnoreRules,
    files: &dyn Files,
    lock: &Lock,
    dir: &RelPath,
    stored: Digest,
) -> Result<bool> {
    let mut own = BTreeMap::new();
    for file in list(git, files, lock, dir)? {
        own.extend(
            lock.read_published(files, &file)?
                .map(|content| (file.seen_from(dir), content.digest())),
        );
    }
    let vendored = lock
        .targets
        .get(dir)
        .map(|locked| [locked.files.clone(), locked.parts()])
        .unwrap_or_default();
    Ok(vendored.into_iter().any(|mut all| {
        all.extend(own.clone());
        Digest::of_tree(&all) == stored
    }))
}
