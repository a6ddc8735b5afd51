//! One version's files in memory, from wherever they can be had.

use std::collections::BTreeMap;

use super::Locking;
use super::upstream::remote_source;
use crate::fetch::{Fetcher, Request, Want};
use crate::interface::Surface;
use crate::model::files::MemoryFiles;
use crate::model::generated::{is_generated, is_redirection};
use crate::model::settings::NestedModules;
use crate::model::{ComponentId, Diagnostic, Files, RelPath, Result, Suggestion, Version};
use crate::project::Snapshot;
use crate::stacks::Instance;

/// A folder's files by their path in it, without what tools leave behind.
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

/// The files of the remote module that an instance calls, at a version. None if it calls none that
/// can be fetched.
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

/// A version's files, and what they offer their callers.
pub struct VersionCode {
    /// Without the override files that vend writes.
    pub files: MemoryFiles,
    pub surface: Surface,
}

impl VersionCode {
    pub fn in_folder(files: &dyn Files, dir: &RelPath) -> Result<Self> {
        let mut own = of_folder(files, dir)?;
        own.0.retain(|name, _| !is_redirection(name));
        Ok(Self {
            files: own,
            surface: Surface::read(files, dir)?,
        })
    }

    /// From its folder, else from its source, without vendoring it.
    pub fn of(snapshot: &Snapshot<'_>, component: &ComponentId, version: &Version) -> Result<Self> {
        for (dir, held) in snapshot.version_folders(component) {
            if held == *version && snapshot.has_code(&dir) {
                return Self::in_folder(snapshot.files, &dir);
            }
        }
        for instance in snapshot.stacks.of(component) {
            if let Some(files) = of_remote(snapshot.project.fetcher(), instance, version)? {
                return Self::in_folder(&files, &RelPath::root());
            }
        }
        // Its nested modules are those that a pull would give it now.
        let locking = match snapshot.project.settings.nested_modules {
            NestedModules::Vendor => Locking::Extend,
            NestedModules::Remote => Locking::PreferCache,
        };
        let changes = super::restore(snapshot, component, &[version].into(), locking)?;
        let restored = changes.over(snapshot.files);
        let mut dirs = snapshot
            .families_of(component)
            .map(|family| family.folder(version));
        match dirs.find(|dir| restored.is_dir(dir)) {
            Some(dir) => Self::in_folder(&restored, &dir),
            None => Diagnostic::error(format!("the files of {component} {version} cannot be had"))
                .hint(format!(
                    "run `{}`",
                    Suggestion::Pull(component, version.into())
                ))
                .fail(),
        }
    }
}
