//! Gets a version's files from wherever they are, and compares two versions.

use std::collections::BTreeMap;

use super::upstream::remote_source;
use super::{Locking, nested};
use crate::fetch::{Fetcher, Request, Shape, Want};
use crate::interface::{Comparison, Surface, changelog};
use crate::manifest::COMPONENT_MANIFESTS;
use crate::manifest::lock::{Conflicts, Lock};
use crate::model::files::MemoryFiles;
use crate::model::generated::{is_generated, is_redirection};
use crate::model::settings::NestedModules;
use crate::model::source::Origin;
use crate::model::{
    ChangeSet, ComponentId, Diagnostic, Files, RelPath, Result, Source, Suggestion, Version,
};
use crate::project::Snapshot;
use crate::stacks::Instance;

const CHANGELOG: &str = "CHANGELOG.md";
const MAX_DEPTH: usize = 6;

/// A version's code, with the name to show for it.
pub struct NamedCode<'a> {
    pub name: &'a str,
    pub code: &'a mut VersionCode,
}

/// Compares the code of two versions. A nested module that cannot be fetched is judged by its
/// version number instead.
pub fn code(fetcher: &Fetcher<'_>, old: NamedCode<'_>, new: NamedCode<'_>) -> Comparison {
    read_changed_modules(fetcher, &mut old.code.surface, &mut new.code.surface);
    // A folder's own manifest names its version, and so always differs.
    let [before, after] = [&old.code.files.0, &new.code.files.0].map(|files| {
        let mut files = files.clone();
        files.retain(|name, _| !COMPONENT_MANIFESTS.contains(&name.as_str()));
        files
    });
    let mut comparison = Comparison::new(old.name, &old.code.surface, new.name, &new.code.surface);
    comparison.files = ChangeSet::between(&before, &after);
    comparison.changed_files = Some(comparison.files.iter().count());
    if let Some(text) = changelog_in(&new.code.files) {
        let earlier = changelog_in(&old.code.files).unwrap_or_default();
        comparison.notes = changelog::between(
            Some(&earlier),
            &text,
            &Version::new(old.name),
            &Version::new(new.name),
        );
    }
    comparison
}

/// Compares two versions of a component. A component with no changelog of its own gets the notes
/// from its repository's changelog.
pub fn versions(
    snapshot: &Snapshot<'_>,
    fetcher: &Fetcher<'_>,
    component: &ComponentId,
    old: NamedCode<'_>,
    new: NamedCode<'_>,
) -> Comparison {
    let provenance = snapshot.lock.provenance(component);
    let [from, to] = [old.name, new.name].map(|name| provenance.plain(&Version::new(name)).clone());
    let has_changelog = changelog_in(&new.code.files).is_some();
    let mut comparison = code(fetcher, old, new);
    let [old_source, new_source] =
        [&from, &to].map(|version| source_of(snapshot, component, version));
    comparison.link = old_source
        .zip(new_source.as_ref())
        .and_then(|(old, new)| old.link_to_comparison(new));
    if provenance.is_older(&to, &from) {
        comparison.notes.clear();
    } else if !has_changelog
        && let Some(text) = new_source.and_then(|source| changelog_of_repository(fetcher, source))
    {
        comparison.notes = changelog::between(None, &text, &from, &to);
    }
    comparison
}

/// Reads the interfaces of the nested modules that differ, where they are not vendored.
pub fn read_changed_modules(fetcher: &Fetcher<'_>, old: &mut Surface, new: &mut Surface) {
    let mut pending = vec![(old, new, 0)];
    while let Some((old, new, depth)) = pending.pop() {
        let mut later: std::collections::BTreeMap<_, _> = new.modules.iter_mut().collect();
        for (address, was) in &mut old.modules {
            let Some(is) = later.remove(address).filter(|is| was.differs_from(is)) else {
                continue;
            };
            for module in [&mut *was, &mut *is] {
                if module.surface.is_none() {
                    module.surface = nested::surface_of(fetcher, &module.call);
                }
            }
            if let (Some(old), Some(new)) = (&mut was.surface, &mut is.surface)
                && depth < MAX_DEPTH
            {
                pending.push((old, new, depth + 1));
            }
        }
    }
}

fn changelog_in(files: &MemoryFiles) -> Option<String> {
    let (name, content) = files
        .0
        .iter()
        .find(|(name, _)| name.as_str().eq_ignore_ascii_case(CHANGELOG))?;
    Some(content.text(name).ok()?.to_owned())
}

fn source_of(
    snapshot: &Snapshot<'_>,
    component: &ComponentId,
    version: &Version,
) -> Option<Source> {
    let mut packages = snapshot
        .packages_of(component)
        .map(|declared| declared.package);
    match packages.find(|package| !package.is_mixin() && package.source_follows_version()) {
        Some(package) => snapshot
            .renderer
            .source(package, &package.version_for(version))
            .ok(),
        None => snapshot
            .stacks
            .of(component)
            .find_map(|instance| remote_source(instance, version)),
    }
}

fn changelog_of_repository(fetcher: &Fetcher<'_>, mut source: Source) -> Option<String> {
    if source.subdir.is_root() || !matches!(source.origin, Origin::Git { .. }) {
        return None;
    }
    let name = RelPath::new(CHANGELOG);
    source.subdir = name.clone();
    let request = Request {
        shape: Shape::File(&name),
        ..Request::whole(&source, Want::Cached)
    };
    changelog_in(&MemoryFiles(fetcher.fetch(&request).ok()?.files))
}

/// Reads a folder's files into memory, without the files that tools generate.
pub fn of_folder(files: &dyn Files, dir: &RelPath) -> Result<MemoryFiles> {
    let mut found = BTreeMap::new();
    for file in files.walk(dir, &|below| !is_generated(below.name()))? {
        if !is_generated(file.name())
            && let Some(content) = files.read(&file)?
        {
            found.insert(file.seen_from(dir), content);
        }
    }
    Ok(MemoryFiles(found))
}

/// Fetches the remote module that an instance calls, at a given version. Returns `None` if the
/// instance calls no module that can be fetched.
pub fn of_remote(
    fetcher: &Fetcher<'_>,
    instance: &Instance,
    version: &Version,
) -> Result<Option<MemoryFiles>> {
    let Some(source) = remote_source(instance, version) else {
        return Ok(None);
    };
    Ok(Some(MemoryFiles(
        fetcher.fetch(&Request::whole(&source, Want::Cached))?.files,
    )))
}

/// A version's files and its interface.
pub struct VersionCode {
    /// The files as their authors wrote them. Copies of local modules are included, and copies of
    /// remote modules are not.
    pub files: MemoryFiles,
    pub surface: Surface,
}

impl VersionCode {
    pub fn named<'a>(&'a mut self, name: &'a str) -> NamedCode<'a> {
        NamedCode { name, code: self }
    }
    /// Reads a folder that is not in any lock.
    pub fn in_folder(files: &dyn Files, dir: &RelPath) -> Result<Self> {
        Self::in_project(files, &Lock::default(), dir)
    }

    pub fn in_project(files: &dyn Files, lock: &Lock, dir: &RelPath) -> Result<Self> {
        let mut published = MemoryFiles::default();
        for (name, content) in of_folder(files, dir)?.0 {
            let file = dir.join(name.as_str());
            if !is_redirection(&name) && !lock.is_in_remote_copy(&file) {
                published.0.extend(
                    lock.published(&file, content)
                        .map(|content| (name, content)),
                );
            }
        }
        Ok(Self {
            files: published,
            surface: lock.surface(files, dir)?,
        })
    }

    /// Reads a folder as it will be once `changes` have vendored it.
    pub fn after(snapshot: &Snapshot<'_>, changes: &ChangeSet, dir: &RelPath) -> Result<Self> {
        let files = changes.over(snapshot.files);
        Self::in_project(&files, &Lock::load(&files, Conflicts::Refuse)?, dir)
    }

    /// Reads a version from its folder, or else fetches it from its source without vendoring it.
    pub fn of(snapshot: &Snapshot<'_>, component: &ComponentId, version: &Version) -> Result<Self> {
        for (dir, held) in snapshot.version_folders(component) {
            if held == *version && snapshot.has_code(&dir) {
                return Self::in_project(snapshot.files, &snapshot.lock, &dir);
            }
        }
        for instance in snapshot.stacks.of(component) {
            if let Some(files) = of_remote(snapshot.project.fetcher(), instance, version)? {
                return Self::in_folder(&files, &RelPath::root());
            }
        }
        // Its nested modules are those that a pull would give it now.
        let locking = match snapshot.project.settings.nested_modules {
            NestedModules::Fixed | NestedModules::Vendor => Locking::Extend,
            NestedModules::Remote => Locking::PreferCache,
        };
        let changes = super::restore(snapshot, component, &[version].into(), locking)?;
        let restored = changes.over(snapshot.files);
        let mut dirs = snapshot
            .families_of(component)
            .map(|family| family.folder(version));
        match dirs.find(|dir| restored.is_dir(dir)) {
            Some(dir) => Self::after(snapshot, &changes, &dir),
            None => Diagnostic::error(format!("cannot get the files of {component} {version}"))
                .hint(format!(
                    "run `{}`",
                    Suggestion::Pull(component, version.into())
                ))
                .fail(),
        }
    }
}
