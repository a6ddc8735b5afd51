//! All the code that runs from one folder: the folder's files, the local modules that it calls to any
//! depth, and its remote calls.
//!
//! Files count as their authors wrote them, and a called module counts by its content and not by its
//! place. So a version has the same code before and after vend copies `../disk` into it, as long as the
//! copy has the files that `../disk` had.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use super::{copying, own_files};
use crate::interface::{LoadedModule, is_terraform_file, load_tree, modules_in};
use crate::manifest::drift::placed;
use crate::manifest::lock::{Conflicts, Lock, LockedModule};
use crate::model::files::{FileKind, IgnoreRules};
use crate::model::generated::is_generated;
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

/// The way in which a changed file belongs to the code that a folder runs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum CodePart {
    /// The file is one of the user's own files in the folder.
    Own,
    /// The file was added to one of the version's copies of nested modules.
    AddedToCopy,
    /// The file is in a new copy of a nested module, and differs from what the call ran before.
    NewCopy,
    /// The file is in a module outside the folder that the code calls.
    Called,
    /// The file is outside the folder, and the code reads it by name.
    Read,
    /// The file is in another folder, from which the code reads files with computed names.
    MaybeRead,
}

/// The files that differ between two moments, grouped by how they belong to the code. No group is
/// empty.
pub type CodeChanges = BTreeMap<CodePart, Vec<RelPath>>;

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

    /// The called modules that lie outside the folder, and the version's copies of such modules.
    fn called(&self) -> impl Iterator<Item = &RelPath> {
        let dirs = self.modules.iter().map(|module| &module.dir);
        dirs.filter(|dir| !dir.is_within(self.dir) || self.lock.copy_at(dir).is_some())
    }

    /// One digest of all this code. For a folder that calls no other folder, it equals the `whole`
    /// digest in the history's records.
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

    /// Every file that can affect a run, by its whole path: those of each module, and those outside that the
    /// modules read.
    pub fn files(&self) -> Result<BTreeMap<RelPath, Digest>> {
        let mut all = self.module_files()?;
        for path in self.paths_outside()? {
            let read = match self.files.kind(&path) {
                Some(FileKind::Dir) => own_files::walk(self.files, self.lock, &path)?,
                _ => vec![path],
            };
            for file in read {
                all.extend(self.files.digest(&file)?.map(|digest| (file, digest)));
            }
        }
        Ok(all)
    }

    fn module_files(&self) -> Result<BTreeMap<RelPath, Digest>> {
        let mut all = BTreeMap::new();
        for dir in self
            .modules
            .iter()
            .map(|module| &module.dir)
            .chain([self.dir])
            .collect::<BTreeSet<_>>()
        {
            let files = published_below(self.files, self.lock, dir)?;
            for name in of_module(
                self.files,
                dir,
                files.keys().cloned().collect(),
                files.keys(),
            )? {
                all.insert(dir.join(name.as_str()), files[&name]);
            }
        }
        Ok(all)
    }

    /// The files of a working folder, and of the modules that it calls, that differ from a version that was frozen
    /// from it. The user's own files in the version's folder are no difference.
    pub fn not_frozen_in(&self, git: &dyn IgnoreRules, version: &Self) -> Result<Vec<RelPath>> {
        let mut frozen = BTreeMap::new();
        for file in version.module_files()?.into_keys() {
            let origin = match self.lock.copy_at(&file) {
                Some((place, module)) => module
                    .copy_of
                    .as_ref()
                    .map(|original| original.join(file.seen_from(&place).as_str())),
                None => Some(
                    file.below(version.dir)
                        .map_or(file.clone(), |name| self.dir.join(name)),
                ),
            };
            frozen.extend(origin.map(|origin| (origin, file)));
        }
        let mut changed = Vec::new();
        let working = self.module_files()?;
        for file in working.keys().filter(|file| !is_generated(file.name())) {
            let then = frozen
                .get(file)
                .map(|copy| own_files::comparable(self.files, self.lock, copy))
                .transpose()?;
            if then.flatten() != own_files::comparable(self.files, self.lock, file)? {
                changed.push(file.clone());
            }
        }
        let ignored = git.ignored(&changed)?;
        changed.retain(|file| !ignored.contains(file));
        let is_deleted = |(origin, copy): &(RelPath, RelPath)| {
            !self.files.is_file(origin) && self.lock.owner(copy).is_some()
        };
        changed.extend(
            frozen
                .into_iter()
                .filter(is_deleted)
                .map(|(origin, _)| origin),
        );
        Ok(changed)
    }

    /// The paths outside its folders that the code reads, such as `${path.module}/../policy.json`.
    fn paths_outside(&self) -> Result<BTreeSet<RelPath>> {
        let mut paths = BTreeSet::new();
        for module in &self.modules {
            let package = if module.dir.is_within(self.dir) {
                self.dir
            } else {
                &module.dir
            };
            paths.extend(copying::paths_outside(self.files, &module.dir, package)?.into_keys());
        }
        // A path that holds the folder itself, such as `${path.module}/..`, tells nothing.
        paths.retain(|path| !self.dir.is_within(path));
        Ok(paths)
    }

    /// What has changed since the project had the files `then`. The lock of that time is read from
    /// those files unless it is given. Vendored files are left out, because the lock has their digests.
    pub fn changes_since(
        &self,
        git: &dyn IgnoreRules,
        then: &dyn Files,
        known_lock: Option<&Lock>,
    ) -> Result<CodeChanges> {
        let mut changes = self.changed_reads(then)?;
        changes.insert(CodePart::AddedToCopy, self.added_to_copies(then)?);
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
            let old_copies = old_lock
                .targets
                .get(self.dir)
                .map(|locked| old_lock.copies_of(self.dir, locked))
                .unwrap_or_default();
            let (part, origin) = match copy {
                None => (CodePart::Called, dir.clone()),
                // The copy is new, so it must hold what the call ran before.
                Some((
                    place,
                    LockedModule {
                        copy_of: Some(original),
                        ..
                    },
                )) if old_copies
                    .values()
                    .all(|old| old.copy_of.as_ref() != Some(original)) =>
                {
                    (
                        CodePart::NewCopy,
                        original.join(dir.seen_from(&place).as_str()),
                    )
                }
                Some(_) => continue,
            };
            changes.entry(part).or_default().extend(self.differences(
                (then, old_lock),
                &origin,
                dir,
            )?);
        }
        for files in changes.values_mut() {
            *files = own_files::without_ignored(git, then, std::mem::take(files))?;
        }
        changes.insert(
            CodePart::Own,
            own_files::changed(git, (then, self.dir), self.files, self.lock, self.dir)?,
        );
        changes.retain(|_, files| !files.is_empty());
        Ok(changes)
    }

    fn has_changed(&self, then: &dyn Files, file: &RelPath) -> Result<bool> {
        Ok(own_files::comparable(then, self.lock, file)?
            != own_files::comparable(self.files, self.lock, file)?)
    }

    /// A module may read a whole folder of its own, so a file that is only added can change what it does.
    fn added_to_copies(&self, then: &dyn Files) -> Result<Vec<RelPath>> {
        let mut found = Vec::new();
        for (place, module) in self
            .lock
            .targets
            .get(self.dir)
            .iter()
            .flat_map(|locked| self.lock.copies_of(self.dir, locked))
        {
            for file in own_files::walk(self.files, self.lock, &place)? {
                if !module.files.contains_key(&file.seen_from(&place))
                    && !own_files::is_setup(&file)
                    && self.has_changed(then, &file)?
                {
                    found.push(file);
                }
            }
        }
        Ok(found)
    }

    fn changed_reads(&self, then: &dyn Files) -> Result<CodeChanges> {
        let mut changes = CodeChanges::new();
        for path in self.paths_outside()? {
            let (part, files) = match then.kind(&path) {
                Some(FileKind::File) => (CodePart::Read, vec![path]),
                Some(FileKind::Dir) => (
                    CodePart::MaybeRead,
                    [
                        own_files::walk(then, self.lock, &path)?,
                        own_files::walk(self.files, self.lock, &path)?,
                    ]
                    .concat(),
                ),
                None => continue,
            };
            for file in BTreeSet::from_iter(files) {
                if self.has_changed(then, &file)? {
                    changes.entry(part).or_default().push(file);
                }
            }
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
                found.push(dir.join(name.as_str()));
            }
        }
        Ok(found)
    }
}

/// Returns the files among `names` that can affect a run of the module in `dir`, which has the files `all`. A module in a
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
