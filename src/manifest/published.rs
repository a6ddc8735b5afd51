//! Shows vendored files as their authors wrote them, without the edits that vend makes on disk.
//!
//! Patches, diffs and digests all work on this view, so none of them depends on where a copy is kept.

use std::collections::BTreeSet;

use super::git_rules::{is_git_rules, without_added};
use super::lock::{Lock, redirections};
use crate::interface::{Published, Surface};
use crate::model::{ChangeSet, Content, Files, RelPath, Result};

impl Lock {
    /// A file's content without vend's edits. None if vend wrote all of the file.
    pub fn published(&self, file: &RelPath, on_disk: Content) -> Option<Content> {
        if is_git_rules(file) {
            return without_added(&on_disk);
        }
        let nested_in = |dir: &RelPath| {
            self.targets
                .get(dir)
                .map(|locked| &locked.nested)
                .or(self.pruned.get(dir).map(|pruned| &pruned.nested))
        };
        Some(
            file.ancestors()
                .fold(on_disk, |content, dir| match nested_in(&dir) {
                    Some(nested) => nested.unlinked(&file.seen_from(&dir), content),
                    None => content,
                }),
        )
    }

    /// Reads a file without vend's edits.
    pub fn read_published(&self, files: &dyn Files, file: &RelPath) -> Result<Option<Content>> {
        Ok(files
            .read(file)?
            .and_then(|content| self.published(file, content)))
    }

    /// Returns the changes that restore the original `source` of each module call that vend
    /// redirected inside the version folder `dir`.
    pub fn unlink(&self, files: &dyn Files, dir: &RelPath) -> Result<ChangeSet> {
        let mut changes = ChangeSet::default();
        let Some(locked) = self.targets.get(dir) else {
            return Ok(changes);
        };
        for file in BTreeSet::from_iter(
            locked
                .nested
                .links
                .iter()
                .map(|link| dir.join(link.file.as_str())),
        ) {
            changes.put(files, &file, self.read_published(files, &file)?)?;
        }
        let stored = self
            .copies_of(dir, locked)
            .into_iter()
            .flat_map(|(place, module)| redirections(&place, &module.calls));
        for (file, _) in stored.chain(redirections(dir, &locked.calls)) {
            changes.put(files, &file, None)?;
        }
        Ok(changes)
    }

    /// The interface of the module in `dir`, which may be a version with copies.
    pub fn surface(&self, files: &dyn Files, dir: &RelPath) -> Result<Surface> {
        let Some(locked) = self.targets.get(dir).filter(|locked| locked.has_copies()) else {
            return Surface::read(files, dir);
        };
        let unlinked = self.unlink(files, dir)?;
        let copies = self.copies_of(dir, locked).into_iter();
        let revisions = copies
            .filter_map(|(place, module)| Some((place, module.revision()?)))
            .collect();
        Surface::read_with_copies(
            files,
            &Published {
                files: &unlinked.over(files),
                revisions,
            },
            dir,
        )
    }
}
