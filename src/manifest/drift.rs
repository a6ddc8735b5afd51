//! How a vendored folder differs from the lock.

use std::collections::BTreeMap;

use super::lock::nested::redirections;
use super::lock::{Lock, LockedTarget};
use crate::model::encoding::decode;
use crate::model::{Digest, Files, RelPath, Result};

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

    pub fn extend(&mut self, other: Self) {
        self.changed.extend(other.changed);
        self.missing.extend(other.missing);
        self.line_ends |= other.line_ends;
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

    /// The same, and the patch files that it is made from.
    pub fn tree_and_patches(
        &self,
        dir: &RelPath,
        locked: &LockedTarget,
    ) -> BTreeMap<RelPath, Digest> {
        let mut all = self.tree(dir, locked);
        let twins = &self.provenance(&locked.component).twins;
        if let Some(twin) = locked
            .version
            .as_ref()
            .and_then(|version| twins.get(version))
        {
            all.extend(
                twin.patches
                    .iter()
                    .map(|patch| (patch.file.clone(), patch.digest)),
            );
        }
        all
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
