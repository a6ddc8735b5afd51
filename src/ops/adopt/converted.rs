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
    /// Why the version folders stand where they do.
    pub layout: String,
    /// Why the old folder stays, if it does.
    pub kept: Option<String>,
    /// The vendored files that have local edits.
    pub edited: Vec<RelPath>,
    /// The patch file that those became.
    pub patch: Option<RelPath>,
    /// The folders of its copies of the modules that it calls.
    pub copies: Vec<RelPath>,
    /// What its source gave, if that is known to the lock or was fetched.
    #[serde(skip)]
    pub published: Option<BTreeMap<RelPath, Digest>>,
}

impl Converted {
    /// Where a path of the old folder is in the new one.
    pub fn destination(&self, path: &RelPath) -> RelPath {
        self.folder.join(path.seen_from(&self.from).as_str())
    }
}
