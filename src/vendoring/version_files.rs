//! One version's files in memory, from wherever they can be had.

use std::collections::BTreeMap;

use super::upstream::remote_source;
use crate::fetch::{Fetcher, Request, Want};
use crate::model::files::MemoryFiles;
use crate::model::generated::is_generated;
use crate::model::{ComponentId, Files, RelPath, Result, Version};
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

/// A version's files: from its folder, else from its source, without vendoring it.
pub fn of_version(
    snapshot: &Snapshot<'_>,
    component: &ComponentId,
    version: &Version,
) -> Result<MemoryFiles> {
    for (dir, held) in snapshot.version_folders(component) {
        if held == *version && snapshot.has_code(&dir) {
            return of_folder(snapshot.files, &dir);
        }
    }
    for instance in snapshot.stacks.of(component) {
        if let Some(files) = of_remote(snapshot.project.fetcher(), instance, version)? {
            return Ok(files);
        }
    }
    let changes = super::restore(snapshot, component, &[version].into())?;
    let restored = changes.over(snapshot.files);
    let dir = snapshot
        .families_of(component)
        .map(|family| family.folder(version))
        .find(|dir| restored.is_dir(dir));
    of_folder(&restored, &dir.unwrap_or_default())
}
