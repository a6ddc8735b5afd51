//! Holds a fetched target against the lock and the disk, file by file, and refuses what would lose
//! something.

use std::collections::BTreeSet;

use super::sync::{Built, Sync};
use super::{Action, Locking};
use crate::manifest::lock::{Lock, LockedSource, LockedTarget};
use crate::manifest::target::Target;
use crate::model::{ChangeSet, Diagnostic, Error, Files, RelPath, Result};

impl Sync<'_> {
    /// The target's new lock entry, and the changes that make its folder match.
    pub(super) fn install(
        &self,
        built: &Built<'_>,
        lock: &Lock,
    ) -> Result<(LockedTarget, ChangeSet, Action)> {
        let (target, files) = (built.target, self.survey.files);
        let old = lock.targets.get(&target.path);
        let mut entry = built.entry();
        if lock
            .pruned
            .get(&target.path)
            .is_some_and(|pruned| pruned.digest != entry.digest())
            && !self.may_replace(target)?
        {
            return would_change(target, std::iter::empty()).fail();
        }
        let is_fixed =
            |old: &&LockedTarget| old.version.is_some() || self.options.locking == Locking::Frozen;
        if let Some(old) = old.filter(is_fixed).filter(|old| old.files != entry.files) {
            let differs = |name: &&RelPath| {
                !old.edited.contains(name) && old.files.get(*name) != entry.files.get(*name)
            };
            let lost: Vec<&RelPath> = old.files.keys().filter(differs).collect();
            let added: Vec<&RelPath> = entry
                .files
                .keys()
                .filter(|name| !old.files.contains_key(*name))
                .collect();
            if lost.is_empty() && (added.is_empty() || old.sources == entry.sources) {
                entry = LockedTarget {
                    sources: entry.sources,
                    ..old.clone()
                };
            } else if self.options.locking == Locking::Frozen || !self.may_replace(target)? {
                if self.options.locking != Locking::Refresh
                    || !old.is_for(target)
                    || !old.drift(files, &target.path)?.is_clean()
                {
                    return would_change(target, lost.into_iter().chain(added)).fail();
                }
                let kept = Diagnostic::warning(format!(
                    "the source of {} has moved on, but a version that has been pinned stays as \
                     it is",
                    target.label()
                ));
                self.project.observer.notice(
                    kept.or_at(target.location())
                        .hint("vendor the new files under a tag or commit"),
                );
                return Ok((old.clone(), ChangeSet::default(), Action::Unchanged));
            }
        }

        let mut changes = ChangeSet::default();
        let (mut edits, mut strangers) = (Vec::new(), Vec::new());
        let filters_changed = old.is_some_and(|old| {
            !old.sources
                .iter()
                .map(LockedSource::filter)
                .eq(target.parts.iter().map(|part| part.filter.clone()))
        });
        let is_new_folder = files.kind(&target.path).is_none();
        let names: BTreeSet<&RelPath> = entry
            .files
            .keys()
            .chain(old.iter().flat_map(|old| old.files.keys()))
            .collect();
        for name in names {
            let path = target.path.join(name.as_str());
            let (wanted, locked) = (
                entry.files.get(name),
                old.and_then(|old| old.files.get(name)),
            );
            let content = built
                .files
                .get(name)
                .filter(|_| wanted.is_some())
                .map(|(_, content)| content.clone());
            let on_disk = if is_new_folder {
                None
            } else {
                files.digest(&path)?
            };
            match (on_disk.as_ref(), content) {
                (on_disk, _) if on_disk == wanted => {}
                _ if entry.edited.contains(name) => {
                    return Diagnostic::error(format!(
                        "{} was adopted with local edits to this file, which its source does not \
                         have",
                        target.label()
                    ))
                    .at(&path)
                    .hint("restore it from git")
                    .fail();
                }
                (None, Some(content)) => {
                    if !is_new_folder && files.is_dir(&path) {
                        refuse_own_files_in(files, target, old, &path)?;
                    }
                    changes.create(path, content);
                }
                // Excluding an edited file is how it becomes the user's own.
                (on_disk, None) if on_disk != locked && filters_changed => {}
                (on_disk, content) if on_disk == locked || self.options.force => {
                    changes.put(files, &path, content)?
                }
                _ if locked.is_some() => edits.push(path),
                _ => strangers.push(path),
            }
        }
        Error::unless_empty(
            [
                (!edits.is_empty()).then(|| edited(target, &edits)),
                (!strangers.is_empty()).then(|| in_the_way(target, &strangers)),
            ]
            .into_iter()
            .flatten(),
        )?;
        let action = match old {
            None if changes.is_empty() => Action::TakenOver,
            None => Action::Vendored,
            Some(old) if old.files != entry.files => Action::Updated,
            Some(_) if changes.is_empty() => Action::Unchanged,
            Some(_) => Action::Restored,
        };
        Ok((entry, changes, action))
    }
}

/// A folder can give way to a file only if all that it holds was vendored.
fn refuse_own_files_in(
    files: &dyn Files,
    target: &Target,
    old: Option<&LockedTarget>,
    dir: &RelPath,
) -> Result<()> {
    let mut own = files.walk(dir, &|_| true)?;
    own.retain(|file| old.is_none_or(|old| !old.files.contains_key(&file.seen_from(&target.path))));
    Error::unless_empty((!own.is_empty()).then(|| {
        Diagnostic::error(format!(
            "the source of {} has a file where a folder holds files of yours",
            target.label()
        ))
        .at(dir)
        .details(own.iter().map(RelPath::to_string))
        .hint("move them elsewhere")
    }))
}

pub fn edited(target: &Target, files: &[RelPath]) -> Diagnostic {
    Diagnostic::error(format!(
        "vendored files of {} have been edited",
        target.label()
    ))
    .at(&target.path)
    .details(files.iter().map(|file| format!("changed: {file}")))
    .hint(
        "keep the edits in a file of your own, such as `main_override.tf`; then `vend pull \
         --force` restores these",
    )
}

fn in_the_way(target: &Target, files: &[RelPath]) -> Diagnostic {
    Diagnostic::error(format!(
        "files that vend did not write differ from the source of {}",
        target.label()
    ))
    .at(&target.path)
    .details(files.iter().map(|file| format!("differs: {file}")))
    .hint("add those that are yours to `excluded_paths`; `vend pull --force` overwrites the rest")
}

fn would_change<'a>(target: &Target, files: impl Iterator<Item = &'a RelPath>) -> Diagnostic {
    Diagnostic::error(format!(
        "the source of {} now gives other files than were locked, and a version's files never \
         change",
        target.label()
    ))
    .or_at(target.location())
    .details(files.map(|file| format!("differs: {}", target.path.join(file.as_str()))))
    .hint(
        "restore the folder from git or undo the change to the source, and vendor the new files \
         as a new version",
    )
    .hint("if no stack has ever pinned this version, `vend pull --force` replaces it")
}
