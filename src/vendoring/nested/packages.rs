//! Gets the packages that calls lead to. Each package is fetched or read once. The remote packages that a
//! round of the linker asks for are fetched side by side after that round.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::folders;
use crate::fetch::{Fetcher, Request, Want, tag_in};
use crate::interface::{Callee, ModuleCall, is_module};
use crate::manifest::lock::{Lock, LockedModule, LockedSource};
use crate::manifest::target::Part;
use crate::model::address::{identity, short_name, version_in};
use crate::model::constraint::{Constrained, Requirement};
use crate::model::files::MemoryFiles;
use crate::model::generated::is_redirection;
use crate::model::source::Origin;
use crate::model::text::list;
use crate::model::{Diagnostic, RelPath, Result, Source, Version};
use crate::policy::own_files;
use crate::syntax::glob::Glob;
use crate::vendoring::{Draft, recover};

/// A repository, an archive or a folder of the project, with the files that a copy of it gets.
pub struct ModulePackage {
    /// The name for the folder of the package's copy, such as `label`.
    pub name: String,
    /// The package's key in `Lock::modules`.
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

/// The packages that have been fetched or read, and those that are requested for the next round.
#[derive(Default)]
pub struct Packages {
    by_id: BTreeMap<PackageId, Result<Rc<ModulePackage>>>,
    /// The released versions of each registry address.
    releases: BTreeMap<String, Result<Vec<Version>>>,
    lacking: BTreeMap<String, Source>,
    lacking_releases: BTreeMap<String, Source>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum PackageId {
    /// A remote package, by its address.
    Remote(String),
    /// A package in the lock, by its key.
    Locked(RelPath),
    /// A folder of the project, as it is after this pull.
    Folder(RelPath),
    /// A package from the project's folder at this path, as that folder was before this pull.
    FolderBefore(RelPath),
}

impl Packages {
    pub fn count(&self) -> usize {
        self.by_id.len() + self.lacking.len()
    }

    /// Resolves a remote call to a source. Returns `None` if the registry's list of versions must
    /// first be fetched in the next round.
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
            return Diagnostic::error(format!("`{constraint}` is not a version constraint"))
                .hint("take a version without that call, or tell the module's owner")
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
            .detail(format!("the stage runs: {}", list(releases.iter().rev())))
            .hint("take a version whose call can be met, or tell the module's owner")
            .fail(),
        }
    }

    /// Returns a remote package. If the package has not been fetched yet, this requests it for the
    /// next round and returns `None`.
    pub fn remote(&mut self, source: &Source) -> Result<Option<Rc<ModulePackage>>> {
        let source = source.package();
        let known = self
            .by_id
            .get(&PackageId::Remote(source.to_string()))
            .cloned();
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
            .entry(PackageId::Locked(key.clone()))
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
        let Some(callee) = folders::find(
            draft,
            top,
            dir,
            source,
            is_known || before.is_version_folder(top),
        ) else {
            return Diagnostic::error(format!("the path `{source}` leads to no module"))
                .hint(
                    "vendor what it calls, with the patched version if that has patches, and run \
                     `vend pull`",
                )
                .fail();
        };
        let folder = folders::vendored_around(draft, &callee).unwrap_or_else(|| callee.clone());
        // A version that is here already goes on with what it has been running, even if this pull updates that.
        let is_updated = before
            .targets
            .get(&folder)
            .zip(draft.lock.targets.get(&folder))
            .is_some_and(|(old, new)| old.files != new.files);
        let package = if is_known && is_updated {
            self.local(
                &Draft::new(draft.snapshot),
                &folder,
                &callee,
                PackageId::FolderBefore,
            )?
        } else {
            self.local(draft, &folder, &callee, PackageId::Folder)?
        };
        folders::require_restorable(draft, version, &folder, &package.files)?;
        Ok((package, callee.seen_from(&folder)))
    }

    fn local(
        &mut self,
        draft: &Draft<'_>,
        folder: &RelPath,
        module: &RelPath,
        id: fn(RelPath) -> PackageId,
    ) -> Result<Rc<ModulePackage>> {
        let get = || {
            folders::require_safe_to_copy(draft, folder, module)?;
            let locked = draft.lock.targets.get(folder);
            let name = locked.map_or(folder.name(), |locked| locked.component.as_str());
            let sources = locked
                .map(|locked| locked.sources.clone())
                .unwrap_or_default();
            Ok(ModulePackage::new(
                name,
                folders::read_folder(draft, folder)?,
                sources,
                Some(folder.clone()),
            ))
        };
        self.by_id
            .entry(id(module.clone()))
            .or_insert_with(get)
            .clone()
    }

    /// Fetches every package and list of releases that was asked for and is not at hand yet.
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
            self.by_id.insert(PackageId::Remote(id.clone()), package);
        }
    }
}

/// Builds the request for a package. A release that is locked for one version is fetched at the
/// same commit for the next, even if its tag has moved.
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

/// Finds the folder in a package that a source's `//subdir` refers to. For an archive, the
/// subfolder may be a glob.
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
