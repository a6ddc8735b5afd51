//! How a vendored folder differs from the lock.

use super::lock::LockedTarget;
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

    pub fn is_clean(&self) -> bool {
        self.changed.is_empty() && self.missing.is_empty()
    }

    pub fn lines(&self) -> impl Iterator<Item = String> {
        self.changed
            .iter()
            .map(|file| format!("changed: {file}"))
            .chain(self.missing.iter().map(|file| format!("missing: {file}")))
    }
}

impl LockedTarget {
    /// How the folder at `path` differs from this entry. Files that the user added are no
    /// difference.
    pub fn drift(&self, files: &dyn Files, path: &RelPath) -> Result<Drift> {
        let mut drift = Drift::default();
        for (name, locked) in &self.files {
            let file = path.join(name.as_str());
            match files.digest(&file)? {
                None => drift.missing.push(file),
                Some(actual) if actual != *locked => {
                    drift.line_ends |= files
                        .read(&file)?
                        .is_some_and(|now| differs_in_line_ends(&file, &now.bytes, locked));
                    drift.changed.push(file);
                }
                Some(_) => {}
            }
        }
        Ok(drift)
    }
}

fn differs_in_line_ends(file: &RelPath, now: &[u8], locked: &Digest) -> bool {
    let Ok(text) = decode(file, now) else {
        return false;
    };
    let unix = text.replace("\r\n", "\n");
    Digest::of(&unix) == *locked || Digest::of(unix.replace('\n', "\r\n")) == *locked
}
