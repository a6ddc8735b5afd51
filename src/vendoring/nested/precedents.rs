//! The modules that the lock has already chosen for calls, so that the same call gets the same module again.
//!
//! A patched version runs the modules of its plain version, a copy of a version runs the modules of that
//! version, and a version that format 2 stored keeps its modules when they move into its folder.

use std::collections::BTreeMap;

use super::packages::stored_key;
use crate::interface::{ModuleCall, is_override};
use crate::manifest::lock::{Link, Lock, LockedCall, Nested, copy_around};
use crate::model::RelPath;
use crate::model::secret::without_secrets;

/// A call that the lock has fixed.
pub struct Precedent {
    /// The key of the package that makes the call. None if the version itself makes it.
    caller: Option<RelPath>,
    /// The calling module, from the top of that package or version.
    dir: RelPath,
    name: String,
    source: String,
    version: Option<String>,
    /// The key in `Lock::modules` of the package that the call runs.
    pub module: RelPath,
    pub subdir: RelPath,
}

#[derive(Default)]
pub struct Precedents(Vec<Precedent>);

impl Precedents {
    /// Collects the locked calls of the version in `dir`, and of its patched and plain versions,
    /// including pruned ones.
    pub fn for_version(lock: &Lock, dir: &RelPath) -> Self {
        let mut all = Self::default();
        all.add(lock, dir, None);
        if let Some(locked) = lock.targets.get(dir)
            && let Some((family, version)) = locked.member(dir)
        {
            let provenance = lock.provenance(&locked.component);
            let plain = provenance.plain(&version);
            for other in provenance
                .patched_versions_of(plain)
                .into_iter()
                .rev()
                .chain([plain])
                .filter(|other| **other != version)
            {
                all.add(lock, &family.folder(other), None);
            }
        }
        all
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds the fixed calls of the version in `dir`. `as_package` is its key if it is itself being copied.
    pub fn add(&mut self, lock: &Lock, dir: &RelPath, as_package: Option<&RelPath>) {
        let vendored = lock
            .targets
            .get(dir)
            .map(|locked| (&locked.calls, &locked.nested));
        if let Some((calls, nested)) = vendored.or(lock
            .pruned
            .get(dir)
            .map(|pruned| (&pruned.calls, &pruned.nested)))
        {
            self.add_links(nested, as_package);
            self.add_overrides(calls, as_package);
            for folder in lock.modules_below(calls) {
                self.add_overrides(
                    &lock.modules[folder].calls,
                    Some(&stored_key(folder, &lock.modules[folder])),
                );
            }
        }
    }

    fn add_links(&mut self, nested: &Nested, top: Option<&RelPath>) {
        let mut by_call: BTreeMap<(RelPath, &String), Vec<&Link>> = BTreeMap::new();
        for link in &nested.links {
            by_call
                .entry((link.file.parent(), &link.name))
                .or_default()
                .push(link);
        }
        for ((dir, name), mut links) in by_call {
            links.sort_by_key(|link| is_override(&link.file));
            let (from, to) = (
                copy_around(&dir),
                copy_around(&links[0].to).unwrap_or_default(),
            );
            let (Some(module), Some(source)) = (
                nested.copies.get(&to),
                links.iter().rev().find_map(|link| link.source.as_deref()),
            ) else {
                continue;
            };
            self.0.push(Precedent {
                caller: from
                    .as_ref()
                    .map_or(top, |place| nested.copies.get(place))
                    .cloned(),
                dir: dir.seen_from(&from.unwrap_or_default()),
                name: name.clone(),
                source: without_secrets(source),
                version: links.iter().rev().find_map(|link| link.version.clone()),
                module: module.clone(),
                subdir: links[0].to.seen_from(&to),
            });
        }
    }

    fn add_overrides(&mut self, calls: &[LockedCall], caller: Option<&RelPath>) {
        self.0.extend(calls.iter().cloned().map(
            |LockedCall {
                 file,
                 name,
                 source,
                 version,
                 module,
                 subdir,
             }| Precedent {
                caller: caller.cloned(),
                dir: file.parent(),
                name,
                source,
                version,
                module,
                subdir,
            },
        ));
    }

    /// Finds the locked module for a call. `dir` is the calling module's folder, relative to the
    /// package `caller` or to the version.
    pub fn find(
        &self,
        caller: Option<&RelPath>,
        dir: &RelPath,
        call: &ModuleCall,
    ) -> Option<&Precedent> {
        self.0.iter().find(|known| {
            known.caller.as_ref() == caller
                && known.dir == *dir
                && known.name == call.name
                && known.source == call.source
                && known.version == call.version
        })
    }
}
