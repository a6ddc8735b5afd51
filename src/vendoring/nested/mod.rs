//! Makes the modules that a version calls a part of that version.
//!
//! A called module is copied into the version's `_vend_modules` folder, and the call's `source` is rewritten
//! to lead there. `scan` finds the calls that leave the version, `packages` and `folders` get what they lead to, and
//! `linker` makes the copies and the edits. `precedents` lets a call keep the module that the lock has for it.
//! `store` makes the disk match a lock that has all this already.

mod folders;
mod linker;
mod packages;
mod precedents;
mod scan;
pub mod store;

use std::collections::BTreeSet;

use self::linker::Linker;
use self::packages::Packages;
use super::{Draft, Options};
use crate::fetch::{Fetcher, Request, Want};
use crate::interface::{ModuleCall, Surface, is_module};
use crate::manifest::lock::Lock;
use crate::model::files::MemoryFiles;
use crate::model::{RelPath, Result};

/// Restores the copied modules of some vendored folders, and rewrites the calls that do not point
/// to a copy yet. Returns the folders in which a file changed.
pub(super) fn vendor(
    draft: &mut Draft<'_>,
    dirs: &[RelPath],
    options: Options,
) -> Result<BTreeSet<RelPath>> {
    // What is locked comes first, since a new version may take a copy of it.
    store::remove_unused(draft, options.force)?;
    let mut touched = store::remove_strays(draft, dirs, options.force)?;
    touched.extend(store::install(draft, dirs, options.force)?);
    touched.extend(Linker::new(options).link_all(draft, dirs)?);
    store::remove_unused(draft, options.force)?;
    draft.lock.forget_unused_modules();
    Ok(touched)
}

/// The interface of the module that a remote call runs, if it can be fetched and read.
pub fn surface_of(fetcher: &Fetcher<'_>, call: &ModuleCall) -> Option<Surface> {
    let mut packages = Packages::default();
    packages.source_of(call).ok()?;
    packages.supply(fetcher, &Lock::default());
    let source = packages.source_of(call).ok()??;
    let fetched = fetcher
        .fetch(&Request::whole(&source.package(), Want::Cached))
        .ok()?;
    let files = MemoryFiles(fetched.files);
    if !is_module(&files, &source.subdir) {
        return None;
    }
    Surface::read(&files, &source.subdir).ok()
}
