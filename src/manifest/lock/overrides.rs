//! How a lock of format 2 holds nested modules: each is stored once in `.vend/modules`, and override files
//! point the calls at it.
//!
//! vend verifies and restores such a project as it is. `vend pull` moves each version to copies of its own.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::link::quoted;
use crate::model::{Content, Digest, RelPath};

pub const MODULES_DIR: &str = ".vend/modules";
const HEADER: &str =
    "# Written by vend: each call runs the copy that vend.lock names. Do not edit.\n";

/// Whether a folder is named after these files and calls.
pub(super) fn is_folder_of(
    dir: &RelPath,
    files: &BTreeMap<RelPath, Digest>,
    calls: &[LockedCall],
) -> bool {
    let mut all = files.clone();
    all.extend(digests(calls));
    dir.parent().as_str() == MODULES_DIR && dir.name().ends_with(&Digest::of_tree(&all).short())
}

/// A `module` block, and the copy that it is pointed at.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LockedCall {
    /// The override file, from the caller's folder.
    pub file: RelPath,
    pub name: String,
    /// The call's `source` as the block has it, without credentials.
    pub source: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    pub module: RelPath,
    #[serde(default, skip_serializing_if = "RelPath::is_root")]
    pub subdir: RelPath,
}

/// What the calls add to their caller's digest. The result is the same wherever the caller's folder
/// is.
pub fn digests(calls: &[LockedCall]) -> impl Iterator<Item = (RelPath, Digest)> {
    calls.iter().map(|call| {
        let callee = call.module.join(call.subdir.as_str());
        (call.file.join(&call.name), Digest::of(callee.as_str()))
    })
}

/// The override files of the caller in `dir`, by their whole path.
pub fn redirections(dir: &RelPath, calls: &[LockedCall]) -> BTreeMap<RelPath, Content> {
    let mut texts: BTreeMap<RelPath, String> = BTreeMap::new();
    for call in calls {
        let file = dir.join(call.file.as_str());
        let source = call
            .module
            .join(call.subdir.as_str())
            .seen_from(&file.parent());
        let source = quoted(&if source.is_outside() {
            source.to_string()
        } else {
            format!("./{source}")
        });
        let body = match call.version {
            Some(_) => format!("  source  = {source}\n  version = null\n"),
            None => format!("  source = {source}\n"),
        };
        let text = texts.entry(file).or_insert_with(|| HEADER.to_owned());
        *text += &format!("\nmodule {} {{\n{body}}}\n", quoted(&call.name));
    }
    texts
        .into_iter()
        .map(|(file, text)| (file, Content::plain(text)))
        .collect()
}
