//! Compares a fetched target with the lock and the disk, file by file, and decides what to write.
//! It refuses to change a locked version or to overwrite a user's edit, unless the command asks for that.

use std::collections::BTreeSet;

use super::build::Built;
use super::{Action, Locking, Options};
use crate::manifest::lock::{Lock, LockedSource, LockedTarget};
use crate::manifest::target::{Part, Target};
use crate::model::{ChangeSet, Diagnostic, Error, Files, RelPath, Result, Suggestion};
use crate::policy::retention;
use crate::project::Snapshot;
use crate::vendoring::working_folder::WorkingFolder;

/// Decides what becomes of the files in targets' folders.
pub struct Installer<'a> {
    pub snapshot: &'a Snapshot<'a>,
    pub options: Options,
}

/// A target's new entry in the lock, and the changes that make its folder match.
pub struct Installed {
    pub locked: LockedTarget,
    pub changes: ChangeSet,
    pub action: Action,
}

impl Installer<'_> {
    /// Whether the command asks for a version folder to get other files, and the rules allow it.
    pub fn may_replace(&self, target: &Target) -> Result<bool> {
        let follows_a_branch =
            self.options.locking == Locking::Refresh && !target.parts.iter().any(Part::is_release);
        let is_patched = target.version().is_some_and(|version| {
            let provenance = self.snapshot.lock.provenance(&target.component);
            !provenance
                .patched_versions_of(provenance.plain(version))
                .is_empty()
        });
        if is_patched || (!self.options.force && !follows_a_branch) {
            return Ok(false);
        }
        if let Some(version) = target
            .version()
            .filter(|_| WorkingFolder::of(self.snapshot, &target.component).is_some())
        {
            self.snapshot.require_all_pins(&target.component)?;
            let ledger = self.snapshot.ledgers()?.get(&target.component);
            return Ok(retention::may_freeze_again(
                &self.snapshot.stacks,
                &target.path,
                version,
                ledger,
            ));
        }
        retention::may_replace(
            &self.snapshot.stacks,
            &target.path,
            target.version(),
            || {
                self.snapshot.require_all_pins(&target.component)?;
                Ok(self.snapshot.ledgers()?.get(&target.component))
            },
        )
    }

    pub fn install(&self, built: &Built<'_>, lock: &Lock) -> Result<Installed> {
        let target = built.target;
        let old = lock.targets.get(&target.path);
        let is_frozen = self.options.locking == Locking::Frozen;
        let mut new = built.locked();
        if lock
            .pruned
            .get(&target.path)
            .is_some_and(|pruned| pruned.digest != new.files_digest())
            && !self.may_replace(target)?
        {
            return would_change(target, &[]).fail();
        }
        if let Some(old) = old
            && (old.version.is_some() || is_frozen)
            && old.files != new.files
        {
            let lost: Vec<&RelPath> = old
                .files
                .keys()
                .filter(|name| {
                    !old.edited.contains(name) && old.files.get(*name) != new.files.get(*name)
                })
                .collect();
            let added: Vec<&RelPath> = new
                .files
                .keys()
                .filter(|name| !old.files.contains_key(*name))
                .collect();
            if lost.is_empty() && (added.is_empty() || old.sources == new.sources) {
                new = LockedTarget {
                    sources: new.sources,
                    ..old.clone()
                };
            } else if is_frozen || !self.may_replace(target)? {
                return self.keep(target, old, &[lost, added].concat());
            }
        }

        inherit(lock, &target.path, &mut new);
        let changes = self.changes(built, old, &new)?;
        let action = match old {
            None if changes.is_empty() => Action::TakenOver,
            None => Action::Vendored,
            Some(old) if old.files != new.files => Action::Updated,
            Some(_) if changes.is_empty() => Action::Unchanged,
            Some(_) => Action::Restored,
        };
        Ok(Installed {
            locked: new,
            changes,
            action,
        })
    }

    /// Keeps a locked version whose source now has `differing` files. Only `pull --refresh` may
    /// continue past that, and only if the folder on disk is intact.
    fn keep(
        &self,
        target: &Target,
        old: &LockedTarget,
        differing: &[&RelPath],
    ) -> Result<Installed> {
        if self.options.locking != Locking::Refresh
            || !old.is_for(target)
            || !old.drift(self.snapshot.files, &target.path)?.is_clean()
        {
            return would_change(target, differing).fail();
        }
        let message = format!(
            "the source of {} has moved on, but a version that has been pinned stays as it is",
            target.label()
        );
        self.snapshot.project.observer.notice(
            Diagnostic::warning(message)
                .or_at(target.location())
                .hint("vendor the new files under a tag or commit"),
        );
        Ok(Installed {
            locked: old.clone(),
            changes: ChangeSet::default(),
            action: Action::Unchanged,
        })
    }

    /// Returns the file changes that take a folder from its `old` lock entry to its `new` one.
    fn changes(
        &self,
        built: &Built<'_>,
        old: Option<&LockedTarget>,
        new: &LockedTarget,
    ) -> Result<ChangeSet> {
        let target = built.target;
        let files = self.snapshot.files;
        let filters = target.parts.iter().map(|part| part.filter.clone());
        let filters_changed =
            old.is_some_and(|old| !old.sources.iter().map(LockedSource::filter).eq(filters));
        let is_new_folder = files.kind(&target.path).is_none();
        let names: BTreeSet<&RelPath> = new
            .files
            .keys()
            .chain(old.iter().flat_map(|old| old.files.keys()))
            .collect();

        let mut changes = ChangeSet::default();
        let mut edits = Vec::new();
        let mut strangers = Vec::new();
        for name in names {
            let path = target.path.join(name.as_str());
            let on_disk = if is_new_folder {
                None
            } else {
                files.digest(&path)?
            };
            let wanted = new.files.get(name).copied();
            let locked = old.and_then(|old| old.files.get(name)).copied();
            if on_disk == wanted || (on_disk.is_some() && new.holds(files, &target.path, name)) {
                continue;
            }
            // A rule file that holds only vend's lines gives way to one from the source.
            let is_as_locked = on_disk == locked
                || old.is_some_and(|old| old.holds(files, &target.path, name))
                || (on_disk.is_some()
                    && self.snapshot.lock.read_published(files, &path)?.is_none());
            if new.edited.contains(name) {
                return lost_local_edit(target, &path).fail();
            }
            let content = wanted
                .and(built.files.get(name))
                .map(|file| file.content.clone());
            match content {
                Some(content) if on_disk.is_none() => {
                    if !is_new_folder && files.is_dir(&path) {
                        refuse_own_files_in(files, target, old, &path)?;
                    }
                    changes.create(path, content);
                }
                // Excluding an edited file is how it becomes the user's own.
                None if !is_as_locked && filters_changed => {}
                content if is_as_locked || self.options.force => {
                    changes.put(files, &path, content)?;
                }
                _ if locked.is_some() => edits.push(path),
                _ => strangers.push(path),
            }
        }

        let mut problems = Vec::new();
        if !edits.is_empty() {
            problems.push(edited(target, &edits));
        }
        if !strangers.is_empty() {
            problems.push(in_the_way(target, &strangers));
        }
        Error::unless_empty(problems)?;
        Ok(changes)
    }
}

/// Fails if a folder that a file is about to replace contains files that were not vendored.
fn refuse_own_files_in(
    files: &dyn Files,
    target: &Target,
    old: Option<&LockedTarget>,
    dir: &RelPath,
) -> Result<()> {
    let mut own = files.walk(dir, &|_| true)?;
    own.retain(|file| old.is_none_or(|old| !old.files.contains_key(&file.seen_from(&target.path))));
    if own.is_empty() {
        return Ok(());
    }
    Diagnostic::error(format!(
        "the source of {} has a file in the place of a folder that holds your own files",
        target.label()
    ))
    .at(dir)
    .details(own)
    .hint("move your files elsewhere")
    .fail()
}

pub fn edited(target: &Target, files: &[RelPath]) -> Diagnostic {
    let keep = match target.version() {
        Some(version) => {
            format!(
                "to keep the edits, run `{}`",
                Suggestion::Patch(&target.component, version.into())
            )
        }
        None => "keep the edits in a file of your own, such as `main_override.tf`".to_owned(),
    };
    Diagnostic::error(format!(
        "vendored files of {} have been edited",
        target.label()
    ))
    .at(&target.path)
    .details(files.iter().map(|file| format!("changed: {file}")))
    .hint(keep)
    .hint("`vend pull --force` discards them")
}

fn lost_local_edit(target: &Target, file: &RelPath) -> Diagnostic {
    let message = format!(
        "{} was adopted with local edits to this file, which its source does not have",
        target.label()
    );
    Diagnostic::error(message)
        .at(file)
        .hint("restore it from git")
}

fn in_the_way(target: &Target, files: &[RelPath]) -> Diagnostic {
    Diagnostic::error(format!(
        "files that vend did not write differ from the source of {}",
        target.label()
    ))
    .at(&target.path)
    .details(files.iter().map(|file| format!("differs: {file}")))
    .hint(
        "add the files that are yours to `excluded_paths`; `vend pull --force` overwrites the rest",
    )
}

fn would_change(target: &Target, names: &[&RelPath]) -> Diagnostic {
    let message = format!(
        "the source of {} now gives other files than were locked, and a version's files never \
         change",
        target.label()
    );
    Diagnostic::error(message)
        .or_at(target.location())
        .details(
            names
                .iter()
                .map(|name| format!("differs: {}", target.path.join(name.as_str()))),
        )
        .hint(
            "restore the folder from git or undo the change to the source, and vendor the new \
             files as a new version",
        )
        .hint("if no stack has ever pinned this version, `vend pull --force` replaces it")
}

/// Copies the nested modules from the old lock entry, so that a version which is restored with the
/// same files gets the same modules.
fn inherit(lock: &Lock, dir: &RelPath, new: &mut LockedTarget) {
    let old = lock.targets.get(dir);
    (new.calls, new.nested) = match (old, lock.pruned.get(dir)) {
        (Some(old), _) if old.files == new.files => (old.calls.clone(), old.nested.clone()),
        (None, Some(pruned)) if pruned.digest == new.files_digest() => {
            (pruned.calls.clone(), pruned.nested.clone())
        }
        _ => Default::default(),
    };
    if let Some(old) = old {
        new.provider_locks.clone_from(&old.provider_locks);
        new.provider_locks
            .retain(|name, _| old.files.get(name) == new.files.get(name));
    }
}
