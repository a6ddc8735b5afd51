//! `vend.lock`: for each vendored folder, where its files came from, what they hold, and which nested
//! modules they call.
//!
//! A nested module's folder is named after its files and its own calls, so a call that names the
//! folder fixes the whole tree below it.

mod file;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

pub use self::file::Conflicts;
use super::filter::{Algorithm, Filter};
use super::target::{Part, Target};
use crate::model::address::normalised;
use crate::model::family::Family;
use crate::model::generated::is_generated;
use crate::model::provenance::Provenance;
use crate::model::settings::Retry;
use crate::model::source::Origin;
use crate::model::{ComponentId, Content, Digest, Files, RelPath, Result, Source, Version};

pub const LOCK_FILE: &str = "vend.lock";

/// What a remote source was when it was fetched.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Revision {
    Commit(String),
    Digest(Digest),
}

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Commit(commit) => f.write_str(commit),
            Self::Digest(digest) => digest.fmt(f),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lock {
    format: u32,
    #[serde(default)]
    pub targets: BTreeMap<RelPath, LockedTarget>,
    /// Versions whose files were removed. They come back only as they were, and what is left in
    /// their folders is no version.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub pruned: BTreeMap<RelPath, PrunedTarget>,
    /// The commit or digest of each version of a module that is pinned but not vendored, by its
    /// address.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub remotes: BTreeMap<String, BTreeMap<Version, String>>,
    /// The modules that versions call, by the folder that they are stored in.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub modules: BTreeMap<RelPath, LockedModule>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub components: BTreeMap<ComponentId, Provenance>,
}

/// What is kept of a version whose files were removed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PrunedTarget {
    pub sources: Vec<LockedSource>,
    /// Of its files, without its calls.
    pub digest: Digest,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<LockedCall>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LockedTarget {
    pub component: ComponentId,
    /// Set for a version folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<Version>,
    pub sources: Vec<LockedSource>,
    /// Files that had local edits when the folder was adopted, and are locked with them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub edited: Vec<RelPath>,
    /// Its calls that lead to stored modules.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<LockedCall>,
    pub files: BTreeMap<RelPath, Digest>,
}

/// One source of a folder: what was asked of it, and the revision that it gave.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LockedSource {
    pub source: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<Version>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub range: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    commit: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    digest: Option<Digest>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    filter: Option<Algorithm>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    include: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    exclude: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    filename: Option<RelPath>,
}

impl LockedSource {
    pub fn new(part: &Part, revision: Revision) -> Self {
        let (commit, digest) = match revision {
            Revision::Commit(commit) => (Some(commit), None),
            Revision::Digest(digest) => (None, Some(digest)),
        };
        Self {
            source: part.source.to_string(),
            version: part.version.clone(),
            range: part.range.clone(),
            commit,
            digest,
            filter: Some(part.filter.algorithm)
                .filter(|algorithm| *algorithm != Algorithm::default()),
            include: part.filter.include.clone(),
            exclude: part.filter.exclude.clone(),
            filename: part.filename.clone(),
        }
    }

    pub fn revision(&self) -> Option<Revision> {
        self.commit
            .clone()
            .map(Revision::Commit)
            .or(self.digest.map(Revision::Digest))
    }

    pub fn filter(&self) -> Filter {
        Filter {
            algorithm: self.filter.unwrap_or_default(),
            include: self.include.clone(),
            exclude: self.exclude.clone(),
        }
    }

    /// Whether `source` names the same content, however it is spelled.
    pub fn names(&self, source: &Source) -> bool {
        let git = |source: &Source| match &source.origin {
            Origin::Git { remote, reference } => Some((
                remote.url.trim_end_matches(".git").to_owned(),
                reference.clone(),
            )),
            _ => None,
        };
        self.source == source.to_string()
            || git(source).is_some_and(|wanted| {
                Source::parse(&self.source).ok().and_then(|own| git(&own)) == Some(wanted)
            })
    }

    /// The part that asks for it again. The lock holds no credentials, so `declared` parts lend theirs.
    pub fn part(&self, rank: usize, declared: &[Part]) -> Result<Part> {
        let location = Some((&RelPath::new(LOCK_FILE)).into());
        let same = declared
            .iter()
            .find(|part| part.source.to_string() == self.source);
        let source = match same {
            Some(same) => same.source.clone(),
            None => Source::parse(&self.source).map_err(|error| error.or_at(location.clone()))?,
        };
        Ok(Part {
            source,
            filter: self.filter(),
            filename: self.filename.clone(),
            version: self.version.clone(),
            range: self.range.clone(),
            retry: same.map_or_else(Retry::default, |same| same.retry),
            rank: same.map_or(rank, |same| same.rank),
            location,
        })
    }

    /// Whether `part` asks for the same files.
    pub fn is_for(&self, part: &Part) -> bool {
        self.source == part.source.to_string()
            && self.filename == part.filename
            && self.filter() == part.filter
    }
}

impl LockedTarget {
    pub fn member(&self, path: &RelPath) -> Option<(Family, Version)> {
        let version = self.version.clone()?;
        Some((Family::around(path, &version)?, version))
    }

    /// The digests of its files, and of the modules that its calls lead to.
    pub fn parts(&self) -> BTreeMap<RelPath, Digest> {
        let mut all = self.files.clone();
        all.extend(digests(&self.calls));
        all
    }

    pub fn digest(&self) -> Digest {
        Digest::of_tree(&self.parts())
    }

    /// Whether vend wrote a file of its folder.
    pub fn owns(&self, name: &RelPath) -> bool {
        self.files.contains_key(name) || self.calls.iter().any(|call| call.file == *name)
    }

    pub fn files_digest(&self) -> Digest {
        Digest::of_tree(&self.files)
    }

    /// Whether a digest is this version's, now or before its nested modules were vendored.
    pub fn has_had(&self, digest: Digest) -> bool {
        digest == self.digest() || digest == self.files_digest()
    }

    pub fn is_for(&self, target: &Target) -> bool {
        self.sources.len() == target.parts.len()
            && self
                .sources
                .iter()
                .zip(&target.parts)
                .all(|(locked, part)| locked.is_for(part))
    }

    /// The target that restores this entry.
    pub fn target(&self, path: &RelPath, declared: &[Part]) -> Result<Target> {
        let parts = self
            .sources
            .iter()
            .enumerate()
            .map(|(rank, locked)| locked.part(rank, declared));
        Ok(Target {
            path: path.clone(),
            component: self.component.clone(),
            member: self.member(path),
            parts: parts.collect::<Result<_>>()?,
        })
    }
}

impl Lock {
    /// Whether a folder holds anything but what Terraform or a prune left behind.
    pub fn has_code(&self, files: &dyn Files, dir: &RelPath) -> bool {
        let is_code = |name: &str| !name.starts_with('.') && !is_generated(name);
        !self.pruned.contains_key(dir)
            && files
                .list(dir)
                .is_ok_and(|entries| entries.iter().any(|entry| is_code(&entry.name)))
    }

    /// The commit or digest of a remote module's version, however its address is spelled.
    pub fn remote(&self, address: &str, version: &Version) -> Option<&String> {
        let wanted = normalised(address);
        self.remotes
            .iter()
            .filter(|(known, _)| normalised(known) == wanted)
            .find_map(|(_, versions)| versions.get(version))
    }

    pub fn provenance(&self, component: &ComponentId) -> &Provenance {
        static NONE: LazyLock<Provenance> = LazyLock::new(Provenance::default);
        self.components.get(component).unwrap_or(&NONE)
    }

    pub fn component_folders(&self) -> BTreeMap<&RelPath, &ComponentId> {
        self.targets
            .iter()
            .map(|(dir, locked)| (dir, &locked.component))
            .collect()
    }

    /// The component's version folders, each with its version.
    pub fn versions_of<'l>(&'l self, component: &ComponentId) -> Vec<(&'l RelPath, &'l Version)> {
        let own = self
            .targets
            .iter()
            .filter(|(_, locked)| locked.component == *component);
        own.filter_map(|(dir, locked)| Some((dir, locked.version.as_ref()?)))
            .collect()
    }

    pub fn is_version_folder(&self, dir: &RelPath) -> bool {
        self.targets
            .get(dir)
            .is_some_and(|locked| locked.version.is_some())
    }

    /// The entry that owns `file`.
    pub fn owner(&self, file: &RelPath) -> Option<&RelPath> {
        std::iter::once(RelPath::root())
            .chain(file.ancestors())
            .find_map(|dir| {
                let (path, entry) = self.targets.get_key_value(&dir)?;
                entry.owns(&file.seen_from(&dir)).then_some(path)
            })
    }
}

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

    fn belongs_in(&self, dir: &RelPath) -> bool {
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
