//! How a vendored folder differs from the lock.

use std::collections::{BTreeMap, BTreeSet};

use super::git_rules::{is_git_rules, without_added};
use super::lock::{Lock, LockedTarget, redirections};
use super::patch_text;
use crate::interface::is_terraform_file;
use crate::model::generated::{is_generated, is_redirection};
use crate::model::text::decode;
use crate::model::{Content, Digest, Files, RelPath, Result};
use crate::syntax::hcl;

/// The locked files of a folder that have been changed or deleted.
#[derive(Debug, Default)]
pub struct Drift {
    pub changed: Vec<RelPath>,
    pub missing: Vec<RelPath>,
    line_ends: bool,
}

impl Drift {
    /// A hint for the case that files differ only in their line ends, which means that git or an
    /// editor converted them.
    pub fn hint(&self) -> Option<String> {
        self.line_ends.then(|| {
            "some files differ only in their line ends; `vend pull --force` restores them, and \
             `-text` in .gitattributes stops git from converting them"
                .to_owned()
        })
    }

    pub fn is_clean(&self) -> bool {
        self.changed.is_empty() && self.missing.is_empty()
    }

    pub fn lines(&self) -> impl Iterator<Item = String> {
        self.changed
            .iter()
            .map(|file| format!("changed: {file}"))
            .chain(self.missing.iter().map(|file| format!("missing: {file}")))
    }

    /// Compares files, by their whole path, with the digests that they should have.
    pub fn of(
        files: &dyn Files,
        locked: impl IntoIterator<Item = (RelPath, Digest)>,
    ) -> Result<Self> {
        let mut drift = Self::default();
        for (file, locked) in locked {
            match files.digest(&file)? {
                None => drift.missing.push(file),
                Some(actual) if actual != locked => {
                    drift.line_ends |= files
                        .read(&file)?
                        .is_some_and(|now| differs_in_line_ends(&file, &now.bytes, &locked));
                    drift.changed.push(file);
                }
                Some(_) => {}
            }
        }
        Ok(drift)
    }
}

impl LockedTarget {
    /// How the folder at `path` differs from what its sources gave. Files that the user added do
    /// not count, and the copies of nested modules are not checked here.
    pub fn drift(&self, files: &dyn Files, path: &RelPath) -> Result<Drift> {
        let mut drift = Drift::of(files, self.on_disk(path, &self.files, &RelPath::root()))?;
        drift
            .changed
            .retain(|file| !self.holds(files, path, &file.seen_from(path)));
        Ok(drift)
    }

    /// The digests that some locked files should have on disk, after vend's edits, by their path
    /// from the project's root. The files lie in `place`, which is relative to the folder at
    /// `path`.
    fn on_disk(
        &self,
        path: &RelPath,
        published: &BTreeMap<RelPath, Digest>,
        place: &RelPath,
    ) -> impl Iterator<Item = (RelPath, Digest)> {
        placed(place, published).map(move |(name, digest)| {
            (
                path.join(name.as_str()),
                self.nested.rewritten.get(&name).copied().unwrap_or(digest),
            )
        })
    }

    /// Whether a file still is as it was locked. vend's own edits do not count as a change, and nor
    /// do the hashes that `terraform init` adds to a provider lock file.
    pub fn holds(&self, files: &dyn Files, path: &RelPath, name: &RelPath) -> bool {
        let expected = self.nested.rewritten.get(name).or(self.files.get(name));
        let (Some(expected), Ok(Some(content))) = (expected, files.read(&path.join(name.as_str())))
        else {
            return false;
        };
        content.digest() == *expected
            || (is_git_rules(name)
                && without_added(&content).is_some_and(|own| own.digest() == *expected))
            || self
                .provider_locks
                .get(name)
                .is_some_and(|locked| Some(*locked) == digest_of_providers(name, &content))
    }

    /// The user's own files in which a call that was pointed at a copy has its old source again.
    pub fn unlinked_files(&self, files: &dyn Files, path: &RelPath) -> BTreeSet<RelPath> {
        let linked = BTreeSet::from_iter(self.nested.links.iter().map(|link| &link.file));
        let unlinked = |name: &RelPath| {
            let file = path.join(name.as_str());
            let content = files.read(&file).ok()??;
            (content.digest() != self.nested.linked(name, content).digest()).then_some(file)
        };
        linked
            .into_iter()
            .filter(|name| !self.owns(name))
            .filter_map(unlinked)
            .collect()
    }

    /// Whether the team has chosen not to commit this folder, given which of its files git ignores.
    pub fn is_ignored_whole(&self, path: &RelPath, is_ignored: &dyn Fn(&RelPath) -> bool) -> bool {
        let has_code = self.files.keys().any(is_terraform_file);
        self.files
            .keys()
            .filter(|name| !has_code || is_terraform_file(name))
            .all(|name| is_ignored(&path.join(name.as_str())))
    }
}

/// A digest of the providers and versions that a provider lock file selects. None if it does not parse.
pub fn digest_of_providers(name: &RelPath, content: &Content) -> Option<Digest> {
    let lock = hcl::parse(name, content.text(name).ok()?).ok()?;
    let selected: BTreeSet<String> = lock
        .blocks("provider")
        .map(|block| {
            format!(
                "{} {}\n",
                block.label(),
                block.text("version").unwrap_or_default()
            )
        })
        .collect();
    Some(Digest::of(String::from_iter(selected)))
}

impl Lock {
    /// Whether a folder has code, and is as the lock has it if it is locked.
    pub fn is_intact(&self, files: &dyn Files, dir: &RelPath) -> Result<bool> {
        match self.targets.get(dir) {
            Some(locked) => Ok(self.drift(files, dir, locked)?.is_clean()),
            None => Ok(self.has_code(files, dir)),
        }
    }
    /// Every file that vend writes for a vendored folder, by its whole path, with its digest on disk.
    pub fn tree(&self, dir: &RelPath, locked: &LockedTarget) -> BTreeMap<RelPath, Digest> {
        let mut tree: BTreeMap<RelPath, Digest> = locked
            .on_disk(dir, &locked.files, &RelPath::root())
            .collect();
        let mut overrides = redirections(dir, &locked.calls);
        for (place, module) in self.copies_of(dir, locked) {
            tree.extend(locked.on_disk(dir, &module.files, &place.seen_from(dir)));
            overrides.extend(redirections(&place, &module.calls));
        }
        tree.extend(
            overrides
                .into_iter()
                .map(|(file, content)| (file, content.digest())),
        );
        tree
    }

    /// The files that were added to a vendored folder, and that would change what runs although
    /// they do not count as the user's own files. Those are unknown override files for nested
    /// modules, and code that was added to a copy.
    pub fn strays(
        &self,
        files: &dyn Files,
        dir: &RelPath,
        locked: &LockedTarget,
    ) -> Result<Vec<RelPath>> {
        let enter =
            |below: &RelPath| !is_generated(below.name()) && !self.targets.contains_key(below);
        let mut strays = files.walk(dir, &enter)?;
        strays.retain(|file| is_redirection(file) && !locked.owns(&file.seen_from(dir)));
        for (dir, module) in &self.copies_of(dir, locked) {
            let is_locked = |name: RelPath| {
                module.files.contains_key(&name)
                    || module.calls.iter().any(|call| call.file == name)
            };
            let found = files.walk(dir, &enter)?.into_iter();
            strays.extend(
                found.filter(|file| is_terraform_file(file) && !is_locked(file.seen_from(dir))),
            );
        }
        Ok(strays)
    }

    /// How a vendored folder differs from the lock, including its copies of nested modules.
    pub fn drift(&self, files: &dyn Files, dir: &RelPath, locked: &LockedTarget) -> Result<Drift> {
        let mut drift = Drift::of(files, self.tree(dir, locked))?;
        drift
            .changed
            .retain(|file| !locked.holds(files, dir, &file.seen_from(dir)));
        drift.changed.extend(self.strays(files, dir, locked)?);
        drift.changed.extend(locked.unlinked_files(files, dir));
        Ok(drift)
    }

    /// Like `drift`, and also checks the patch files that the folder is made from.
    pub fn drift_with_patches(
        &self,
        files: &dyn Files,
        dir: &RelPath,
        locked: &LockedTarget,
    ) -> Result<Drift> {
        let mut drift = self.drift(files, dir, locked)?;
        for (file, digest) in self.patch_files(locked) {
            match files.read(&file)? {
                None => drift.missing.push(file),
                Some(content)
                    if content
                        .text(&file)
                        .is_ok_and(|text| patch_text::from_file(text, digest).is_some()) => {}
                Some(_) => drift.changed.push(file),
            }
        }
        Ok(drift)
    }

    /// The patch files that a vendored folder is made from.
    pub fn patch_files(&self, locked: &LockedTarget) -> BTreeMap<RelPath, Digest> {
        let patched_versions = &self.provenance(&locked.component).patched_versions;
        let patched = locked
            .version
            .as_ref()
            .and_then(|version| patched_versions.get(version));
        patched
            .into_iter()
            .flat_map(|patched| &patched.patches)
            .map(|patch| (patch.file.clone(), patch.digest))
            .collect()
    }
}

/// Puts `dir` in front of each file's name, to give its path from the project's root.
pub fn placed(
    dir: &RelPath,
    files: &BTreeMap<RelPath, Digest>,
) -> impl Iterator<Item = (RelPath, Digest)> {
    files
        .iter()
        .map(|(name, digest)| (dir.join(name.as_str()), *digest))
}

fn differs_in_line_ends(file: &RelPath, now: &[u8], locked: &Digest) -> bool {
    let Ok(text) = decode(file, now) else {
        return false;
    };
    let unix = text.replace("\r\n", "\n");
    Digest::of(&unix) == *locked || Digest::of(unix.replace('\n', "\r\n")) == *locked
}
