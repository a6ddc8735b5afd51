//! How a vendored folder differs from the lock.

use std::collections::{BTreeMap, BTreeSet};

use super::lock::{Lock, LockedTarget, redirections};
use crate::interface::is_terraform_file;
use crate::model::files::IgnoreRules;
use crate::model::generated::{is_generated, is_redirection};
use crate::model::text::{decode, list};
use crate::model::{ComponentId, Diagnostic, Digest, Files, RelPath, Result};

/// The locked files of a folder that are not as the lock has them.
#[derive(Debug, Default)]
pub struct Drift {
    pub changed: Vec<RelPath>,
    pub missing: Vec<RelPath>,
    line_ends: bool,
}

impl Drift {
    /// The cause, where git or an editor converted a file that nobody meant to change.
    pub fn hint(&self) -> Option<String> {
        self.line_ends.then(|| {
            "some files differ only in their line ends; mark vendored folders `-text` in \
             .gitattributes so that git keeps them"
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
    /// How the folder at `path` differs from what its sources gave. Files that the user added are
    /// no difference.
    pub fn drift(&self, files: &dyn Files, path: &RelPath) -> Result<Drift> {
        Drift::of(files, placed(path, &self.files))
    }
}

impl Lock {
    /// Whether a folder has code, and is as the lock has it if it is locked.
    pub fn is_intact(&self, files: &dyn Files, dir: &RelPath) -> Result<bool> {
        match self.targets.get(dir) {
            Some(locked) => Ok(self.drift(files, dir, locked, BTreeMap::new())?.is_clean()),
            None => Ok(self.has_code(files, dir)),
        }
    }
    /// All that runs from a vendored folder: its files, its override files and the modules below it.
    pub fn tree(&self, dir: &RelPath, locked: &LockedTarget) -> BTreeMap<RelPath, Digest> {
        let mut tree: BTreeMap<RelPath, Digest> = placed(dir, &locked.files).collect();
        let mut overrides = redirections(dir, &locked.calls);
        for dir in self.modules_below(&locked.calls) {
            let module = &self.modules[dir];
            tree.extend(placed(dir, &module.files));
            overrides.extend(redirections(dir, &module.calls));
        }
        tree.extend(
            overrides
                .into_iter()
                .map(|(file, content)| (file, content.digest())),
        );
        tree
    }

    /// The files that would change what runs from a vendored folder, and are neither locked nor the
    /// user's own: an override file that the lock does not know, and code added to a stored module.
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
        for dir in self.modules_below(&locked.calls) {
            let module = &self.modules[dir];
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

    /// How all that runs from a vendored folder differs from the lock, and with it any `other` files.
    pub fn drift(
        &self,
        files: &dyn Files,
        dir: &RelPath,
        locked: &LockedTarget,
        other: BTreeMap<RelPath, Digest>,
    ) -> Result<Drift> {
        let mut drift = Drift::of(files, self.tree(dir, locked).into_iter().chain(other))?;
        drift.changed.extend(self.strays(files, dir, locked)?);
        Ok(drift)
    }

    /// Says so for each version that git takes in, while it ignores some of what its calls need. Without
    /// an override file, a clone would fetch the modules again and say nothing.
    pub fn ignored_parts(&self, git: &dyn IgnoreRules) -> Result<Vec<(&ComponentId, Diagnostic)>> {
        let callers: Vec<_> = self
            .targets
            .iter()
            .filter(|(_, locked)| !locked.calls.is_empty())
            .map(|(dir, locked)| (dir, locked, self.tree(dir, locked)))
            .collect();
        let all: BTreeSet<RelPath> = callers
            .iter()
            .flat_map(|(.., tree)| tree.keys().cloned())
            .collect();
        let ignored: BTreeSet<RelPath> = git.ignored(&Vec::from_iter(all))?.into_iter().collect();
        let mut problems = Vec::new();
        for (dir, locked, tree) in callers {
            let (own, nested): (Vec<RelPath>, Vec<RelPath>) = tree
                .into_keys()
                .partition(|file| locked.files.contains_key(&file.seen_from(dir)));
            let lost: Vec<&RelPath> = nested
                .iter()
                .filter(|file| ignored.contains(*file))
                .collect();
            if !lost.is_empty() && !own.iter().all(|file| ignored.contains(file)) {
                let problem = Diagnostic::error("git ignores files that point this version at its nested modules, or are part of those")
                .at(dir)
                .detail(list(lost))
                .hint("add them with `git add --force`, or end .gitignore with `!*_vend_modules_override.tf` and `!/.vend/modules/**`");
                problems.push((&locked.component, problem));
            }
        }
        Ok(problems)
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

/// A folder's files by their whole path.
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
