//! The packages that calls lead to. Each is got once, and all that one round lacks side by side.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::is_module;
use crate::fetch::{Fetcher, Request, Want, tag_in};
use crate::interface::{Callee, ModuleCall};
use crate::manifest::lock::{Lock, LockedCall, LockedSource};
use crate::manifest::target::Part;
use crate::model::address::{identity, short_name};
use crate::model::constraint::{Constrained, Requirement};
use crate::model::files::MemoryFiles;
use crate::model::source::Origin;
use crate::model::text::list;
use crate::model::{ComponentId, Diagnostic, Files, RelPath, Result, Source, Suggestion, Version};
use crate::policy::{own_files, patches};
use crate::vendoring::{Draft, recover};

/// A repository, an archive or a folder of the project, with all of its files.
pub struct ModulePackage {
    /// Its address or folder, which tells it from others.
    pub id: String,
    /// For the folder that it is stored in.
    pub name: String,
    pub files: MemoryFiles,
    pub sources: Vec<LockedSource>,
    pub copy_of: Option<RelPath>,
    /// The calls that are locked for it already.
    pub calls: Vec<LockedCall>,
}

/// What has been got so far, and what is asked for.
#[derive(Default)]
pub struct Packages {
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

    /// A folder of the project as Terraform would run it, with the user's own files.
    pub fn local(&mut self, draft: &Draft<'_>, dir: &RelPath) -> Result<Rc<ModulePackage>> {
        let package = self
            .by_id
            .entry(dir.to_string())
            .or_insert_with(|| read_folder(draft, dir).map(Rc::new));
        package.clone()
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
            let package = fetched.map(|fetched| ModulePackage {
                id: id.clone(),
                name: name_of(source),
                files: without_git_rules(MemoryFiles(fetched.files)),
                sources: vec![LockedSource::new(
                    &Part::whole(source.clone()),
                    fetched.revision,
                )],
                copy_of: None,
                calls: Vec::new(),
            });
            self.by_id.insert(id.clone(), package.map(Rc::new));
        }
    }
}

/// A release that is locked for one version is the same for the next, even if its tag has moved.
fn request<'r>(source: &'r Source, lock: &Lock) -> Request<'r> {
    let is_release = tag_in(source).is_some_and(|tag| {
        Version::new(tag)
            .number()
            .is_some_and(|number| number.parts.len() > 2)
    });
    let mut sources = lock.modules.values().flat_map(|module| &module.sources);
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
    let name = match &source.origin {
        Origin::Registry(_) => short_name(&format!("registry:{address}")).to_owned(),
        _ => short_name(&address).to_owned(),
    };
    match tag_in(source) {
        Some(tag) => format!("{name}-{tag:.20}"),
        None => name,
    }
}

/// They were written for another repository, and would keep files of the copy out of this one.
fn without_git_rules(mut files: MemoryFiles) -> MemoryFiles {
    files
        .0
        .retain(|name, _| !matches!(name.name(), ".gitignore" | ".gitattributes"));
    files
}

fn read_folder(draft: &Draft<'_>, dir: &RelPath) -> Result<ModulePackage> {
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
            files
                .read(file)?
                .map(|content| (file.seen_from(dir), content)),
        );
    }
    let name = match locked {
        Some(locked) => {
            let version = locked
                .version
                .as_ref()
                .or(locked.sources[0].version.as_ref());
            version.map_or_else(
                || locked.component.to_string(),
                |version| format!("{}-{version}", locked.component),
            )
        }
        None => dir.name().to_owned(),
    };
    Ok(ModulePackage {
        id: dir.to_string(),
        name,
        files: without_git_rules(contents),
        sources: locked
            .map(|locked| locked.sources.clone())
            .unwrap_or_default(),
        copy_of: Some(dir.clone()),
        calls: locked
            .map(|locked| locked.calls.clone())
            .unwrap_or_default(),
    })
}

/// The module that `source` leads to from `dir`, which lies in the vendored folder `top`.
///
/// Upstream wrote the path for folders without versions. Where it leads nowhere as it stands, it is
/// read so, and a component that has only version folders gives its current one.
pub fn find(draft: &Draft<'_>, top: &RelPath, dir: &RelPath, source: &str) -> Option<RelPath> {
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
    if draft.snapshot.lock.targets.contains_key(top) && draft.lock.is_version_folder(top) {
        return Some(found);
    }
    with_patches(draft, found)
}

/// The vendored folder that holds a module.
pub fn vendored_around(draft: &Draft<'_>, module: &RelPath) -> Option<RelPath> {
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
