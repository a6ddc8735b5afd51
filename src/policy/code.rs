//! All the code that runs from one folder: the folder's files, the local modules that it calls to any
//! depth, and its remote calls.
//!
//! Files count as their authors wrote them, and a called module counts by its content and not by its
//! place. So a version has the same code before and after vend copies `../disk` into it, as long as the
//! copy has the files that `../disk` had.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use super::own_files;
use crate::interface::{LoadedModule, is_terraform_file, load_tree, modules_in};
use crate::manifest::drift::placed;
use crate::manifest::lock::{Conflicts, Lock};
use crate::model::files::IgnoreRules;
use crate::model::{Digest, Files, RelPath, Result};

/// The code that runs from a folder.
///
/// A remote call counts by its text, which is in the caller's files. If the version has a copy of the
/// remote module, the lock holds that copy to its files.
pub struct WholeCode<'a> {
    files: &'a dyn Files,
    lock: &'a Lock,
    dir: &'a RelPath,
    /// The modules in the folder and the local modules that they call, each with all its calls.
    pub modules: Vec<LoadedModule>,
}

/// The files that differ between two moments, by their whole path.
#[derive(Default)]
pub struct CodeChanges {
    /// The user's own files in the folder.
    pub own: Vec<RelPath>,
    /// Files of the modules outside the folder that it calls.
    pub called: Vec<RelPath>,
}

impl<'a> WholeCode<'a> {
    pub fn read(files: &'a dyn Files, lock: &'a Lock, dir: &'a RelPath) -> Result<Self> {
        let modules = load_tree(files, modules_in(files, dir)?, &|_, _, callee| {
            !lock.is_in_remote_copy(callee)
        })?;
        Ok(Self {
            files,
            lock,
            dir,
            modules,
        })
    }

    /// The modules that are not among the folder's own or published files. A copy is one of them.
    fn called(&self) -> impl Iterator<Item = &RelPath> {
        let dirs = self.modules.iter().map(|module| &module.dir);
        dirs.filter(|dir| !dir.is_within(self.dir) || self.lock.copy_at(dir).is_some())
    }

    /// For a folder that calls no other folder, this equals the `whole` digest that the history records.
    pub fn digest(&self, git: &dyn IgnoreRules) -> Result<Digest> {
        let mut parts = own_files::digests(git, self.files, self.lock, self.dir)?;
        let mut contents = BTreeMap::new();
        for dir in self.called() {
            let mut files = published_below(self.files, self.lock, dir)?;
            let unlocked: Vec<RelPath> = files
                .keys()
                .map(|name| dir.join(name.as_str()))
                .filter(|file| self.lock.owner(file).is_none() && self.lock.copy_at(file).is_none())
                .collect();
            for file in git.ignored(&unlocked)? {
                files.remove(&file.seen_from(dir));
            }
            let names = of_module(
                self.files,
                dir,
                files.keys().cloned().collect(),
                files.keys(),
            )?;
            contents.insert(
                dir,
                Digest::of_tree(files.iter().filter(|(name, _)| names.contains(name))),
            );
        }
        for module in &self.modules {
            let caller = contents
                .get(&module.dir)
                .map_or_else(|| module.dir.seen_from(self.dir).to_string(), Digest::hex);
            for (call, callee) in module.local_calls() {
                parts.extend(contents.get(callee).map(|content| {
                    (
                        RelPath::new(&format!("../{caller}/{}", call.name)),
                        *content,
                    )
                }));
            }
        }
        Ok(Digest::of_tree(&parts))
    }

    /// What has changed since the project had the files `then`. The lock of that time is read from
    /// those files unless it is given. Vendored files are left out, since the lock speaks for them.
    pub fn changes_since(
        &self,
        git: &dyn IgnoreRules,
        then: &dyn Files,
        known_lock: Option<&Lock>,
    ) -> Result<CodeChanges> {
        let mut changes = CodeChanges {
            own: own_files::changed(then, self.files, self.lock, self.dir)?,
            called: Vec::new(),
        };
        let loaded = OnceCell::new();
        for dir in self.called() {
            let copy = self.lock.copy_at(dir);
            if copy.is_some() && then.is_dir(dir) {
                continue;
            }
            let old_lock = match known_lock {
                Some(lock) => lock,
                None => loaded
                    .get_or_init(|| Lock::load(then, Conflicts::KeepBoth))
                    .as_ref()
                    .map_err(Clone::clone)?,
            };
            let mut origin = dir.clone();
            if let Some((place, module)) = copy {
                let old_copies = old_lock
                    .targets
                    .get(self.dir)
                    .map(|locked| old_lock.copies_of(self.dir, locked))
                    .unwrap_or_default();
                match &module.copy_of {
                    // The copy is new, so it must hold what the call ran before.
                    Some(original)
                        if old_copies.values().all(|old| old.copy_of != module.copy_of) =>
                    {
                        origin = original.join(dir.seen_from(&place).as_str())
                    }
                    _ => continue,
                }
            }
            changes
                .called
                .extend(self.differences((then, old_lock), &origin, dir)?);
        }
        let ignored = git.ignored(&[changes.own.as_slice(), &changes.called].concat())?;
        for files in [&mut changes.own, &mut changes.called] {
            files.retain(|file| !ignored.contains(file));
        }
        Ok(changes)
    }

    /// The files in which today's module in `dir` differs from the module that was in `origin`. A call that
    /// led nowhere ran nothing, so there is no difference then.
    fn differences(
        &self,
        (then, old_lock): (&dyn Files, &Lock),
        origin: &RelPath,
        dir: &RelPath,
    ) -> Result<Vec<RelPath>> {
        let (old, new) = (
            published_below(then, old_lock, origin)?,
            published_below(self.files, self.lock, dir)?,
        );
        if old.is_empty() {
            return Ok(Vec::new());
        }
        let names = || old.keys().chain(new.keys());
        let differing = names()
            .filter(|name| old.get(*name) != new.get(*name))
            .cloned()
            .collect();
        let mut found = Vec::new();
        for name in of_module(self.files, dir, differing, names())? {
            let before = old_lock.read_published(then, &origin.join(name.as_str()))?;
            let after = self
                .lock
                .read_published(self.files, &dir.join(name.as_str()))?;
            if before
                .zip(after)
                .is_none_or(|(before, after)| before.without_returns() != after.without_returns())
            {
                found.push(origin.join(name.as_str()));
            }
        }
        Ok(found)
    }
}

/// Those of `names` that can affect a run of the module in `dir`, which has the files `all`. A module in a
/// subfolder counts by itself, and only if something calls it.
fn of_module<'n>(
    files: &dyn Files,
    dir: &RelPath,
    names: BTreeSet<RelPath>,
    all: impl Iterator<Item = &'n RelPath>,
) -> Result<BTreeSet<RelPath>> {
    let inner: BTreeSet<RelPath> = all
        .filter(|name| is_terraform_file(name))
        .map(RelPath::parent)
        .collect();
    own_files::able_to_affect_a_run(files, dir, names, &|name| {
        name.ancestors().any(|outer| inner.contains(&outer))
    })
}

/// The digests of the files below a folder as their authors wrote them. The lock stands in for vendored
/// files that are not there, as in a commit of a project that does not commit vendored code.
fn published_below(
    files: &dyn Files,
    lock: &Lock,
    dir: &RelPath,
) -> Result<BTreeMap<RelPath, Digest>> {
    let mut found = BTreeMap::new();
    let vendored = dir
        .with_ancestors()
        .filter_map(|outer| Some((lock.targets.get(&outer).map(|locked| &locked.files)?, outer)));
    for (digests, outer) in vendored.chain(
        lock.copy_at(dir)
            .map(|(place, module)| (&module.files, place)),
    ) {
        found.extend(
            placed(&outer, digests)
                .filter(|(file, _)| file.is_within(dir))
                .map(|(file, digest)| (file.seen_from(dir), digest)),
        );
    }
    for file in own_files::walk(files, lock, dir)? {
        found.extend(
            lock.read_published(files, &file)?
                .map(|content| (file.seen_from(dir), content.digest())),
        );
    }
    Ok(found)
}
