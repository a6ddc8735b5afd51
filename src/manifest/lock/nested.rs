//! The modules that versions call, and the override files that point each call at its copy.
//!
//! A module's folder is named after its files and its own calls, so a call that names the folder
//! fixes the whole tree below it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Lock, LockedSource};

use crate::model::{Content, Digest, RelPath};

pub const MODULES_DIR: &str = ".vend/modules";

const HEADER: &str =
    "# Written by vend: each call runs the copy that vend.lock names. Do not edit.\n";

/// A `module` block, and the copy that it is pointed at.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LockedCall {
    /// The override file, from the caller's folder.
    pub file: RelPath,
    pub name: String,
    /// As the block has it, without credentials.
    pub source: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    pub module: RelPath,
    #[serde(default, skip_serializing_if = "RelPath::is_root")]
    pub subdir: RelPath,
}

/// A whole repository, archive or vendored folder, as a call found it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LockedModule {
    pub sources: Vec<LockedSource>,
    /// Set where it was taken from a folder of the project.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub copy_of: Option<RelPath>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<LockedCall>,
    pub files: BTreeMap<RelPath, Digest>,
}

impl LockedModule {
    fn digest(&self) -> Digest {
        let mut all = self.files.clone();
        all.extend(digests(&self.calls));
        Digest::of_tree(&all)
    }

    /// `name` is for people, and need not be unique.
    pub fn folder(&self, name: &str) -> RelPath {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        let name: String = name
            .replace(|c| !is_plain(c), "-")
            .chars()
            .take(60)
            .collect();
        RelPath::new(&format!("{MODULES_DIR}/{name}-{}", self.digest().short()))
    }

    pub(super) fn belongs_in(&self, dir: &RelPath) -> bool {
        dir.parent().as_str() == MODULES_DIR && dir.name().ends_with(&self.digest().short())
    }
}

/// What calls add to their caller's digest. It does not depend on where the caller stands.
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

/// Text as a string of HCL, in which nothing is a template.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text)
        .to_string()
        .replace("${", "$${")
        .replace("%{", "%%{")
}

impl Lock {
    /// The folders of the modules that calls lead to, at any depth.
    pub fn modules_below<'l>(
        &'l self,
        calls: impl IntoIterator<Item = &'l LockedCall>,
    ) -> BTreeSet<&'l RelPath> {
        let mut pending: Vec<&LockedCall> = calls.into_iter().collect();
        let mut found = BTreeSet::new();
        while let Some(call) = pending.pop() {
            if let Some(module) = self.modules.get(&call.module)
                && found.insert(&call.module)
            {
                pending.extend(&module.calls);
            }
        }
        found
    }

    /// Those that a vendored version calls. The others are remembered for pruned versions.
    pub fn modules_in_use(&self) -> BTreeSet<&RelPath> {
        self.modules_below(self.targets.values().flat_map(|locked| &locked.calls))
    }
}
