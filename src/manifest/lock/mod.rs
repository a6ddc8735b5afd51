//! `vend.lock`: for each vendored folder, where its files came from, what they hold, and which nested
//! modules they call.
//!
//! The lock holds the digest of each file as its source published it. Where vend has pointed a call at a
//! copy, `Nested` says how, so that both forms of the file can be made from each other.

mod file;
mod link;
mod nested;
mod overrides;
mod source;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use super::target::{Part, Target};
use crate::model::address::normalised;
use crate::model::family::Family;
use crate::model::generated::{COPIES_DIR, is_generated};
use crate::model::provenance::Provenance;
use crate::model::{ComponentId, Digest, Files, RelPath, Result, Version};

pub use self::file::Conflicts;
pub use self::link::{Link, extent};
pub use self::nested::{LockedModule, Nested, copy_around};
pub use self::overrides::{LockedCall, MODULES_DIR, redirections};
pub use self::source::{LockedSource, Revision};

pub const LOCK_FILE: &str = "vend.lock";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lock {
    format: u32,
    #[serde(default)]
    pub targets: BTreeMap<RelPath, LockedTarget>,
    /// The versions that `prune` removed. Such a version can come back only with the same files,
    /// and files that were left in its folder do not make a version.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub pruned: BTreeMap<RelPath, PrunedTarget>,
    /// The commit or digest of each version of a module that is pinned but not vendored, by its
    /// address.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub remotes: BTreeMap<String, BTreeMap<Version, String>>,
    /// The modules that versions have copies of, by a key that is made from their files.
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
    /// The digest of the version's files, without its nested modules.
    pub digest: Digest,
    /// The calls of nested modules. Only a lock of format 2 has these.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<LockedCall>,
    #[serde(default, skip_serializing_if = "Nested::is_empty")]
    pub nested: Nested,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LockedTarget {
    pub component: ComponentId,
    /// The folder's version. None for a folder that is not a version folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<Version>,
    pub sources: Vec<LockedSource>,
    /// Files that had local edits when the folder was adopted, and are locked with them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub edited: Vec<RelPath>,
    /// The calls that override files point at stored modules. Only format 2 has these.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<LockedCall>,
    #[serde(default, skip_serializing_if = "Nested::is_empty")]
    pub nested: Nested,
    /// For each provider lock file among its files, a digest that leaves the hashes out.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub provider_locks: BTreeMap<RelPath, Digest>,
    /// The digest of each file as its source published it, before any edit by vend.
    pub files: BTreeMap<RelPath, Digest>,
}

impl LockedTarget {
    /// A new entry, for a folder that has no copies of nested modules yet.
    pub fn new(
        component: &ComponentId,
        version: Option<Version>,
        sources: Vec<LockedSource>,
        files: BTreeMap<RelPath, Digest>,
    ) -> Self {
        Self {
            component: component.clone(),
            version,
            sources,
            edited: Vec::new(),
            calls: Vec::new(),
            nested: Nested::default(),
            provider_locks: BTreeMap::new(),
            files,
        }
    }

    pub fn has_copies(&self) -> bool {
        !self.nested.copies.is_empty() || !self.calls.is_empty()
    }
    pub fn member(&self, path: &RelPath) -> Option<(Family, Version)> {
        let version = self.version.clone()?;
        Some((Family::around(path, &version)?, version))
    }

    /// The digests of its files, and of the stored modules that a lock of format 2 gives it.
    pub fn parts(&self) -> BTreeMap<RelPath, Digest> {
        let mut all = self.files.clone();
        all.extend(overrides::digests(&self.calls));
        all
    }

    /// The digest that identifies this version. It covers the files, the copies of nested modules,
    /// and the calls that lead to those copies.
    pub fn digest(&self) -> Digest {
        let mut all = self.parts();
        all.extend(self.nested.digests());
        Digest::of_tree(&all)
    }

    /// Whether vend wrote the file of this name in the folder. Any other file is the user's own.
    pub fn owns(&self, name: &RelPath) -> bool {
        self.files.contains_key(name)
            || (self.version.is_some() && copy_around(name).is_some())
            || self.calls.iter().any(|call| call.file == *name)
    }

    pub fn files_digest(&self) -> Digest {
        Digest::of_tree(&self.files)
    }

    /// Whether `digest` identifies this version, either now or before some of its nested modules
    /// were copied in.
    pub fn has_had(&self, digest: Digest) -> bool {
        digest == self.digest()
            || digest == self.files_digest()
            || self.nested.earlier.contains(&digest)
    }

    pub fn is_for(&self, target: &Target) -> bool {
        self.sources.len() == target.parts.len()
            && self
                .sources
                .iter()
                .zip(&target.parts)
                .all(|(locked, part)| locked.is_for(part))
    }

    /// The target to fetch in order to restore this folder exactly as it was locked.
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

    /// The vendored folder that a file belongs to. None if vend did not write the file.
    pub fn owner(&self, file: &RelPath) -> Option<&RelPath> {
        std::iter::once(RelPath::root())
            .chain(file.ancestors())
            .find_map(|dir| {
                let (path, entry) = self.targets.get_key_value(&dir)?;
                entry.owns(&file.seen_from(&dir)).then_some(path)
            })
    }
}

impl Lock {
    /// The copies that the version in `dir` runs, each by its folder from the project's root.
    pub fn copies_of<'l>(
        &'l self,
        dir: &RelPath,
        locked: &'l LockedTarget,
    ) -> BTreeMap<RelPath, &'l LockedModule> {
        let own = locked
            .nested
            .copies
            .iter()
            .map(|(place, key)| (dir.join(place.as_str()), key));
        let stored = self
            .modules_below(&locked.calls)
            .into_iter()
            .map(|key| (key.clone(), key));
        own.chain(stored)
            .filter_map(|(place, key)| Some((place, self.modules.get(key)?)))
            .collect()
    }

    /// The copy that holds a path, with the copy's folder.
    pub fn copy_at(&self, path: &RelPath) -> Option<(RelPath, &LockedModule)> {
        path.with_ancestors().find_map(|place| {
            let key = match place.parent() {
                parent if parent.name() == COPIES_DIR => self
                    .targets
                    .get(&parent.parent())?
                    .nested
                    .copies
                    .get(&place.seen_from(&parent.parent()))?,
                parent if parent.as_str() == MODULES_DIR => &place,
                _ => return None,
            };
            let module = self.modules.get(key)?;
            Some((place, module))
        })
    }

    pub fn is_in_remote_copy(&self, path: &RelPath) -> bool {
        self.copy_at(path)
            .is_some_and(|(_, module)| module.copy_of.is_none())
    }

    /// The folders of the stored modules that the calls of format 2 lead to, at any depth.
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

    /// The folders of all the copies that vendored versions run.
    pub fn copy_folders(&self) -> BTreeSet<RelPath> {
        self.targets
            .iter()
            .flat_map(|(dir, locked)| self.copies_of(dir, locked).into_keys())
            .collect()
    }

    /// Forgets the modules that neither a vendored nor a pruned version has a copy of.
    pub fn forget_unused_modules(&mut self) {
        let vendored = self
            .targets
            .values()
            .map(|locked| (&locked.calls, &locked.nested));
        let versions = vendored.chain(
            self.pruned
                .values()
                .map(|pruned| (&pruned.calls, &pruned.nested)),
        );
        let used: BTreeSet<RelPath> = versions
            .flat_map(|(calls, nested)| {
                self.modules_below(calls)
                    .into_iter()
                    .chain(nested.copies.values())
            })
            .cloned()
            .collect();
        self.modules.retain(|key, _| used.contains(key));
    }
}
