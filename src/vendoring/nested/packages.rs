//! The packages that calls lead to. Each is got once, and all that one round lacks side by side.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::scan::{Scan, links_for, not_literal};
use crate::fetch::{Fetcher, Request, Want, tag_in};
use crate::interface::{Callee, LoadedModule, ModuleCall, is_module};
use crate::manifest::drift::placed;
use crate::manifest::lock::{Lock, LockedModule, LockedSource};
use crate::manifest::target::Part;
use crate::model::address::{identity, short_name, version_in};
use crate::model::constraint::{Constrained, Requirement};
use crate::model::files::{IgnoreRules, MemoryFiles};
use crate::model::generated::{COPIES_DIR, is_redirection};
use crate::model::source::Origin;
use crate::model::text::list;
use crate::model::{
    ComponentId, Content, Diagnostic, Error, RelPath, Result, Source, Suggestion, Version,
};
use crate::policy::{copying, own_files, patches};
use crate::syntax::glob::Glob;
use crate::vendoring::{Draft, recover};

/// A repository, an archive or a folder of the project, with the files that a copy of it gets.
pub struct ModulePackage {
    /// For the folder of its copy, such as `label`.
    pub name: String,
    /// Its key in `Lock::modules`.
    pub key: RelPath,
    pub module: LockedModule,
    pub files: MemoryFiles,
}

impl ModulePackage {
    fn new(
        name: &str,
        mut files: MemoryFiles,
        sources: Vec<LockedSource>,
        copy_of: Option<RelPath>,
    ) -> Rc<Self> {
        // Upstream's rules for git would keep files of the copy out of this repository.
        files.0.retain(|name, _| !own_files::is_setup(name));
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
        let name: String = name
            .replace(|c| !is_plain(c), "-")
            .chars()
            .take(60)
            .collect();
        let module = LockedModule {
            sources,
            copy_of,
            calls: Vec::new(),
            files: files.digests(),
        };
        Rc::new(Self {
            key: module.key(&name),
            name,
            module,
            files,
        })
    }
}

/// The name in a module's key, without the digest, and without the version that format 2 put before it.
fn name_in(key: &RelPath, module: &LockedModule) -> String {
    let name = key
        .name()
        .rsplit_once('-')
        .map_or(key.name(), |(name, _)| name);
    let lead = module.sources.first().filter(|_| !key.parent().is_root());
    let version = lead.and_then(|lead| {
        lead.version
            .as_ref()
            .map(ToString::to_string)
            .or_else(|| version_in(&lead.source))
    });
    version
        .and_then(|version| name.strip_suffix(&format!("-{version}")))
        .unwrap_or(name)
        .replace('.', "-")
}

/// The key that a module which format 2 stored in `folder` has once it is copied into a version.
pub fn stored_key(folder: &RelPath, stored: &LockedModule) -> RelPath {
    let mut module = LockedModule {
        calls: Vec::new(),
        ..stored.clone()
    };
    module.files.retain(|name, _| !own_files::is_setup(name));
    module.key(&name_in(folder, stored))
}

/// What has been got so far, and what is asked for.
#[derive(Default)]
pub struct Packages {
    /// By address, by key in the lock, or by folder.
    by_id: BTreeMap<String, Result<Rc<ModulePackage>>>,
    /// By a registry's address.
    releases: BTreeMap<String, Result<Vec<Version>>>,
    lacking: BTreeMap<String, Source>,
    lacking_releases: BTreeMap<String, Source>,
}

impl Packages {
    pub fn count(&self) -> usize {
        self.by_id.len() + self.lacking.len()
    }

    /// The source that a remote call runs. None until the next round.
    pub fn source_of(&mut self, call: &ModuleCall) -> Result<Option<Source>> {
        let (address, subdir) = match &call.callee {
            Callee::Registered { address, subdir } => (address, subdir),
            Callee::Remote(source) => return Ok(Some((**source).clone())),
            Callee::Folder(_) | Callee::Unknown => return Ok(None),
        };
        let at = |version: &str| {
            Source::parse(&format!(
                "{address}//{}?version={}",
                subdir.as_str(),
                version.replace('+', "%2B")
            ))
        };
        let constraint = call.version.as_deref().unwrap_or(">= 0");
        let Some(requirement) = Requirement::parse(constraint, Constrained::Module) else {
            return Diagnostic::error(format!("`{constraint}` is no version constraint"))
                .hint("take a version without it, or tell the module's owner")
                .fail();
        };
        if let Some(version) = requirement.only_version() {
            return at(&version).map(Some);
        }
        let Some(releases) = self.releases.get(address) else {
            self.lacking_releases.insert(address.clone(), at("0")?);
            return Ok(None);
        };
        let releases = releases.clone()?;
        match requirement.newest_of(&releases) {
            Some(newest) => at(newest.as_str()).map(Some),
            None => Diagnostic::error(format!(
                "no version of {} satisfies `{constraint}`",
                call.source
            ))
            .detail(format!("it has: {}", list(releases.iter().rev())))
            .hint("take a version whose call can be met, or tell the module's owner")
            .fail(),
        }
    }

    /// None until the next round.
    pub fn remote(&mut self, source: &Source) -> Result<Option<Rc<ModulePackage>>> {
        let source = source.package();
        let known = self.by_id.get(&source.to_string()).cloned();
        if known.is_none() {
            self.lacking.insert(source.to_string(), source);
        }
        known.transpose()
    }

    /// A package that the lock has already.
    pub fn locked(&mut self, draft: &Draft<'_>, key: &RelPath) -> Result<Rc<ModulePackage>> {
        let get = || {
            let module = &draft.lock.modules[key];
            let files = recover::modules(draft, &[module])?.swap_remove(0);
            Ok(ModulePackage::new(
                &name_in(key, module),
                files,
                module.sources.clone(),
                module.copy_of.clone(),
            ))
        };
        self.by_id
            .entry(format!("locked {key}"))
            .or_insert_with(get)
            .clone()
    }

    /// The package that a local call of the version in `version` leads to, and the module's folder in it.
    /// `dir` is the calling module, and `top` is the version or the copied folder that holds `dir`.
    pub fn called_from(
        &mut self,
        draft: &Draft<'_>,
        version: &RelPath,
        top: &RelPath,
        dir: &RelPath,
        source: &str,
    ) -> Result<(Rc<ModulePackage>, RelPath)> {
        let before = &draft.snapshot.lock;
        let is_known = before.is_version_folder(version);
        let Some(callee) = find(
            draft,
            top,
            dir,
            source,
            is_known || before.is_version_folder(top),
        ) else {
            return Diagnostic::error(format!("the path `{source}` leads to no module"))
                .hint("vendor what it calls, with the patched version if that has patches, and run `vend pull`")
                .fail();
        };
        let folder = vendored_around(draft, &callee).unwrap_or_else(|| callee.clone());
        // A version that is here already goes on with what it has been running, even if this pull updates that.
        let is_updated = before
            .targets
            .get(&folder)
            .zip(draft.lock.targets.get(&folder))
            .is_some_and(|(old, new)| old.files != new.files);
        let package = if is_known && is_updated {
            self.local(&Draft::new(draft.snapshot), &folder, &callee, "earlier")?
        } else {
            self.local(draft, &folder, &callee, "local")?
        };
        require_restorable(draft, version, &package)?;
        Ok((package, callee.seen_from(&folder)))
    }

    fn local(
        &mut self,
        draft: &Draft<'_>,
        folder: &RelPath,
        module: &RelPath,
        state: &str,
    ) -> Result<Rc<ModulePackage>> {
        let get = || {
            require_safe_to_copy(draft, folder, module).and_then(|()| read_folder(draft, folder))
        };
        self.by_id
            .entry(format!("{state} {module}"))
            .or_insert_with(get)
            .clone()
    }

    /// Gets all that was asked for in vain.
    pub fn supply(&mut self, fetcher: &Fetcher<'_>, lock: &Lock) {
        let asked = std::mem::take(&mut self.lacking_releases);
        let lists = fetcher.versions(&asked.values().collect::<Vec<_>>());
        for (address, releases) in asked.into_keys().zip(lists) {
            self.releases
                .insert(address, releases.map(Option::unwrap_or_default));
        }
        let asked = std::mem::take(&mut self.lacking);
        let requests: Vec<Request<'_>> =
            asked.values().map(|source| request(source, lock)).collect();
        for ((id, source), fetched) in asked.iter().zip(fetcher.fetch_all(&requests)) {
            let package = fetched.map(|fetched| {
                let locked = LockedSource::new(&Part::whole(source.clone()), fetched.revision);
                ModulePackage::new(
                    &name_of(source),
                    MemoryFiles(fetched.files),
                    vec![locked],
                    None,
                )
            });
            self.by_id.insert(id.clone(), package);
        }
    }
}

/// A release that is locked for one version is the same for the next, even if its tag has moved.
fn request<'r>(source: &'r Source, lock: &Lock) -> Request<'r> {
    let is_release = tag_in(source).is_some_and(|tag| Version::new(tag).is_release());
    let mut sources = lock
        .modules
        .values()
        .filter(|module| module.copy_of.is_none())
        .flat_map(|module| &module.sources);
    let want = match sources
        .find(|locked| locked.names(source))
        .and_then(LockedSource::revision)
    {
        Some(revision) if is_release => Want::Locked(revision),
        _ => Want::Latest,
    };
    Request {
        is_release,
        ..Request::whole(source, want)
    }
}

fn name_of(source: &Source) -> String {
    let address = identity(&source.to_string());
    match &source.origin {
        Origin::Registry(_) => short_name(&format!("registry:{address}")).to_owned(),
        _ => short_name(&address).to_owned(),
    }
}

/// The folder of a package that a source's subfolder means. An archive's may be a glob.
pub fn module_in(package: &ModulePackage, subdir: &RelPath) -> Result<RelPath> {
    if package.files.0.keys().any(is_redirection) {
        return Diagnostic::error("it holds override files that vend wrote for another project")
            .hint("call the module's own source instead")
            .fail();
    }
    if is_module(&package.files, subdir) {
        return Ok(subdir.clone());
    }
    let glob = Glob::new(subdir.as_str())?;
    let dirs = package.files.0.keys().flat_map(RelPath::ancestors);
    let matching: BTreeSet<RelPath> = dirs.filter(|dir| glob.matches(dir.as_str())).collect();
    match Vec::from_iter(matching).as_slice() {
        [only] if is_module(&package.files, only) => Ok(only.clone()),
        _ => Diagnostic::error(format!("its source has no module at `{subdir}`"))
            .hint("take a version whose call can be met, or tell the module's owner")
            .fail(),
    }
}

/// A relative path that is left as it is would lead elsewhere from a copy. So a folder is copied only if the
/// same can be done for every folder that it calls in turn.
fn require_safe_to_copy(draft: &Draft<'_>, folder: &RelPath, module: &RelPath) -> Result<()> {
    let files = draft.files();
    let mut pending = vec![(folder.clone(), module.clone())];
    let mut seen = BTreeSet::from([module.clone()]);
    while let Some((folder, module)) = pending.pop() {
        if folder.is_root() {
            return Diagnostic::error("it calls the whole project")
                .hint("move that module into a folder of its own")
                .fail();
        }
        let locked = draft.lock.targets.get(&folder);
        let scan = Scan::of(
            &files,
            &folder,
            vec![module],
            &locked
                .map(|locked| locked.nested.clone())
                .unwrap_or_default(),
        )?;
        let is_vendored = |file: &RelPath| draft.lock.owner(file).is_some();
        for LoadedModule {
            dir, unreadable, ..
        } in &scan.modules
        {
            Error::unless_empty(
                unreadable
                    .iter()
                    .cloned()
                    .chain(copying::read_outside(&files, dir, &folder)?),
            )?;
            Error::unless_empty(copying::ignored_reads(
                draft.snapshot.project,
                &files,
                dir,
                &folder,
                &is_vendored,
            )?)?;
        }
        for open in &scan.open {
            if let Some(callee) = open
                .call
                .folder()
                .filter(|callee| is_module(&files, callee))
            {
                if open.is_ambiguous
                    || links_for(
                        &files,
                        &folder,
                        &open.dir,
                        &open.call.name,
                        &RelPath::new(COPIES_DIR),
                    )
                    .is_none()
                {
                    return not_literal()
                        .prefixed(&format!(
                            "it calls module `{}` in turn, and ",
                            open.call.name
                        ))
                        .at(open.call.location.clone())
                        .fail();
                }
                if seen.insert(callee.clone()) {
                    pending.push((
                        vendored_around(draft, callee).unwrap_or_else(|| callee.clone()),
                        callee.clone(),
                    ));
                }
            }
        }
    }
    Ok(())
}

/// Where git ignores the version's folder, a clone rebuilds the copy from a commit of the original. So the
/// files that no source has must be in a commit.
fn require_restorable(draft: &Draft<'_>, version: &RelPath, package: &ModulePackage) -> Result<()> {
    let project = draft.snapshot.project;
    let (Some(original), Some(head)) = (&package.module.copy_of, project.head_files()?) else {
        return Ok(());
    };
    let is_committed = |(file, content): &(RelPath, Content)| {
        draft.lock.owner(file).is_some()
            || draft
                .lock
                .read_published(&head, file)
                .is_ok_and(|old| old.is_some_and(|old| old.bytes == content.bytes))
    };
    let Some((file, _)) = package
        .files
        .placed(original)
        .find(|file| !is_committed(file))
    else {
        return Ok(());
    };
    let locked = &draft.lock.targets[version];
    let ignored = project.ignored(&Vec::from_iter(
        placed(version, &locked.files).map(|(file, _)| file),
    ))?;
    if !locked.is_ignored_whole(version, &|file| ignored.contains(file)) {
        return Ok(());
    }
    Diagnostic::error(format!("git ignores {version}, and no commit has {file} as it is now, so no clone could rebuild the copy"))
        .hint("commit that file, and run `vend pull` again")
        .fail()
}

/// A folder of the project as Terraform would run it, with the user's own files and without vend's edits.
fn read_folder(draft: &Draft<'_>, dir: &RelPath) -> Result<Rc<ModulePackage>> {
    let files = draft.files();
    let mut contents = recover::target(draft, dir)?;
    let locked = draft.lock.targets.get(dir);
    if let Some(locked) = locked {
        let drift = locked.drift(&files, dir)?;
        if !drift.changed.is_empty() {
            return Diagnostic::error(format!("{dir} has been edited, so it is not copied"))
                .details(drift.lines())
                .hint(format!(
                    "restore it with `{}`",
                    Suggestion::PullByForce(&locked.component, locked.version.as_ref().into())
                ))
                .fail();
        }
    }
    let mut others = own_files::list(draft.snapshot.project, &files, &draft.lock, dir)?;
    for (inner, locked) in draft
        .lock
        .targets
        .iter()
        .filter(|(inner, _)| inner.is_within(dir) && *inner != dir)
    {
        if !inner
            .with_ancestors()
            .any(|outer| outer != *dir && draft.lock.is_version_folder(&outer))
        {
            others.extend(locked.files.keys().map(|name| inner.join(name.as_str())));
        }
    }
    for file in &others {
        contents.0.extend(
            draft
                .lock
                .read_published(&files, file)?
                .map(|content| (file.seen_from(dir), content)),
        );
    }
    let name = locked.map_or(dir.name(), |locked| locked.component.as_str());

    let sources = locked
        .map(|locked| locked.sources.clone())
        .unwrap_or_default();
    Ok(ModulePackage::new(
        name,
        contents,
        sources,
        Some(dir.clone()),
    ))
}

/// The module that `source` leads to from `dir`, which lies in the vendored folder `top`.
///
/// Upstream wrote the path for folders without versions. Where it leads nowhere as it stands, it is
/// read so, and a component that has only version folders gives its current one.
fn find(
    draft: &Draft<'_>,
    top: &RelPath,
    dir: &RelPath,
    source: &str,
    is_running: bool,
) -> Option<RelPath> {
    let mut places = vec![dir.join(source)];
    if let Some((family, _)) = draft
        .lock
        .targets
        .get(top)
        .and_then(|locked| locked.member(top))
    {
        places.push(family.stem().join(dir.seen_from(top).as_str()).join(source));
    }
    let in_versions: Vec<RelPath> = places
        .iter()
        .filter_map(|place| in_current_version(draft, place))
        .collect();
    let found = places
        .into_iter()
        .chain(in_versions)
        .find(|place| is_module(&draft.files(), place))?;
    // A version that is here already goes on with what it has been running.
    if is_running {
        return Some(found);
    }
    with_patches(draft, found)
}

/// The vendored folder that holds a module.
fn vendored_around(draft: &Draft<'_>, module: &RelPath) -> Option<RelPath> {
    module
        .with_ancestors()
        .find(|dir| draft.lock.targets.contains_key(dir))
}

/// A folder without versions has no patches, so the patched version of the version that it holds stands in for
/// it. None if that patched version is not vendored.
fn with_patches(draft: &Draft<'_>, module: RelPath) -> Option<RelPath> {
    let Some(shared) = vendored_around(draft, &module) else {
        return Some(module);
    };
    let locked = &draft.lock.targets[&shared];
    let provenance = draft.lock.provenance(&locked.component);
    let plain = match (&locked.version, &locked.sources[0].version) {
        (None, Some(plain)) if !patches::needed(provenance, plain).is_empty() => plain,
        _ => return Some(module),
    };
    let patched = patches::as_needed(provenance, plain);
    let (dir, _) = draft
        .lock
        .versions_of(&locked.component)
        .into_iter()
        .find(|(_, version)| *version == patched && patched != plain)?;
    Some(dir.join(module.seen_from(&shared).as_str()))
}

fn in_current_version(draft: &Draft<'_>, place: &RelPath) -> Option<RelPath> {
    let (component, rest) = draft.lock.targets.iter().find_map(|(dir, locked)| {
        let (family, _) = locked.member(dir)?;
        Some((&locked.component, place.below(&family.stem())?))
    })?;
    Some(current_folder(draft, component)?.join(rest))
}

/// That of the manifest's version, or else of the newest. A patched version stands in for its plain version.
fn current_folder(draft: &Draft<'_>, component: &ComponentId) -> Option<RelPath> {
    let provenance = draft.lock.provenance(component);
    let folders = draft.lock.versions_of(component);
    let declared = draft
        .snapshot
        .packages_of(component)
        .rev()
        .find_map(|declared| {
            let target = declared.package.sample_target().ok()?;
            Some(folders.iter().find(|(dir, _)| **dir == target)?.1.clone())
        });
    let version = match declared {
        Some(version) => version,
        None => provenance
            .sort(folders.iter().map(|(_, version)| *version))?
            .pop()?,
    };
    let version = patches::as_needed(provenance, provenance.plain(&version));
    Some(folders.iter().find(|(_, own)| *own == version)?.0.clone())
}
