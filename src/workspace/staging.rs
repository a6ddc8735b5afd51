//! Writes one file beside its place and renames it there, never through a symlink.

use std::fs;
use std::path::Path;

use crate::model::{Content, Diagnostic, Digest, RelPath, Result};
use crate::sys::fs::{AtPath, remove, write_new};
use crate::sys::platform;

/// Where a path's new content waits. The name is fixed so that recovery can find it.
pub fn sibling(path: &RelPath) -> RelPath {
    path.parent()
        .join(&format!(".vend-new-{}", Digest::of(path.name()).short()))
}

pub fn check_path(root: &Path, path: &RelPath) -> Result<()> {
    check_places(root, path.ancestors().chain([path.clone()]))
}

pub fn check_places(root: &Path, places: impl IntoIterator<Item = RelPath>) -> Result<()> {
    for place in places {
        if place.is_outside() || place.name().eq_ignore_ascii_case(".git") {
            return Diagnostic::error(format!(
                "refusing to write to {place}, which is outside the project"
            ))
            .hint("run vend from a folder that holds all of it, marked by a vend.yaml")
            .fail();
        }
        if place.under(root).is_symlink() {
            return Diagnostic::error("refusing to write through a symlink")
                .at(&place)
                .hint("replace the link with a real file or folder")
                .fail();
        }
    }
    Ok(())
}

/// The new file keeps the mode of the one that it will replace. Errors name that one, which is the
/// one that users know.
pub fn stage_file(root: &Path, path: &RelPath, content: &Content, durable: bool) -> Result<()> {
    let staged = sibling(path).under(root);
    let destination = path.under(root);
    remove(&staged)?;
    let file = write_new(&staged, content).at("write", &destination)?;
    if let Some(old) = fs::metadata(&destination)
        .ok()
        .filter(|old| old.is_file() && platform::is_executable(old) == content.executable)
    {
        file.set_permissions(old.permissions())
            .at("set the mode of", &destination)?;
    }
    if durable {
        file.sync_all().at("write", &destination)
    } else {
        Ok(())
    }
}

pub fn put_in_place(root: &Path, path: &RelPath) -> Result<()> {
    fs::rename(sibling(path).under(root), path.under(root)).at("write", &path.under(root))
}

/// Writes one file by rename.
pub fn replace(root: &Path, path: &RelPath, content: &Content, durable: bool) -> Result<()> {
    stage_file(root, path, content, durable)
        .and_then(|()| put_in_place(root, path))
        .inspect_err(|_| {
            // The first error is the one to tell.
            let _ = remove(&sibling(path).under(root));
        })
}

pub fn remove_empty_parents(root: &Path, path: &RelPath) {
    // The first folder that is not empty ends this.
    for dir in path.ancestors().rev() {
        if fs::remove_dir(dir.under(root))
            .if_present("remove", root)
            .is_err()
        {
            break;
        }
    }
}
