//! The result of turning one unversioned folder into a version folder.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::model::{ComponentId, Digest, RelPath, Version};

/// A folder that has become a version.
#[derive(Serialize)]
pub struct Converted {
    pub component: ComponentId,
    pub version: Version,
    pub from: RelPath,
    pub folder: RelPath,
    /// The explanation for the user of why the version folders were put where they are.
    pub layout: String,
    /// The reason why the old folder stays, if it does.
    pub kept: Option<String>,
    /// The vendored files that have local edits.
    pub edited: Vec<RelPath>,
    /// The patch file that was made from those edits.
    pub patch: Option<RelPath>,
    /// The folders of the version's copies of nested modules.
    pub copies: Vec<RelPath>,
    /// The digests of the files as the source published them, if the lock has those or they were
    /// fetched.
    #[serde(skip)]
    pub published: Option<BTreeMap<RelPath, Digest>>,
}

impl Converted {
    /// Where a path of the old folder is in the new one.
    pub fn destination(&self, path: &RelPath) -> RelPath {
        self.folder.join(path.seen_from(&self.from).as_str())
    }
}
