//! The one writer. Files change by rename, new folders appear whole, and nothing is written through a symlink.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs;
use std::path::Path;

use rayon::prelude::*;

use super::journal::{self, JOURNAL_FILE, Journal};
use crate::model::{ChangeSet, Content, Diagnostic, Digest, RelPath, Result};
use crate::sys::fs::{AtPath, create, create_dirs, remove};
use crate::sys::{interrupt, platform};

/// Where a path's new content waits. The name is fixed so that recovery can find it.
pub fn sibling(path: &RelPath) -> RelPath {
    path.parent().join(&format!(".vend-new-{}", Digest::of(path.name()).short()))
}

pub fn check_path(root: &Path, path: &RelPath) -> Result<()> {
    check_places(root, path.ancestors().chain([path.clone()]))
}

fn check_places(root: &Path, places: impl IntoIterator<Item = RelPath>) -> Result<()> {
    for place in places {
        if place.is_outside() || place.name().eq_ignore_ascii_case(".git") {
            return Diagnostic::error(format!("refusing to write to {place}, which is outside the project"))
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

pub fn check(root: &Path, changes: &ChangeSet) -> Result<()> {
    let journal = RelPath::new(JOURNAL_FILE);
    let paths = || changes.iter().map(|(path, _)| path).chain([&journal]);
    let dirs: BTreeSet<RelPath> = paths()
        .map(RelPath::parent)
        .collect::<BTreeSet<_>>()
        .into_iter()
        .flat_map(|dir| dir.ancestors().chain([dir.clone()]).collect::<Vec<_>>())
        .collect();
    check_places(root, dirs.iter().filter(|dir| !dir.is_root()).cloned())?;
    let existing: BTreeSet<&RelPath> = dirs.iter().filter(|dir| dir.under(root).exists()).collect();
    check_places(
        root,
        paths().filter(|path| existing.contains(&path.parent()) || path.name().eq_ignore_ascii_case(".git")).cloned(),
    )
}

pub fn apply(root: &Path, changes: &ChangeSet) -> Result<()> {
    let _uninterrupted = interrupt::defer();
    let journal = Journal::of(changes);
    match journal.write(root).and_then(|()| write_all(root, changes)).and_then(|()| journal::clear(root)) {
        Ok(()) => Ok(()),
        Err(mut error) => {
            match journal.undo(root) {
                Ok(()) => error = error.map(|problem| problem.detail("no file was changed")),
                Err(second) => error.diagnostics.extend(
                    second.map(|problem| problem.hint("the next command that writes will undo the rest")).diagnostics,
                ),
            }
            Err(error)
        }
    }
}

fn write_all(root: &Path, changes: &ChangeSet) -> Result<()> {
    for (path, _) in changes.iter().filter(|(_, change)| change.after.is_none()) {
        fs::remove_file(path.under(root)).at("remove", &path.under(root))?;
        remove_empty_parents(root, path);
    }
    let mut new_folders: BTreeMap<RelPath, Vec<(&RelPath, &Content)>> = BTreeMap::new();
    let mut outermost_missing: HashMap<RelPath, Option<RelPath>> = HashMap::new();
    let mut single = Vec::new();
    for (path, change) in changes.iter() {
        let Some(content) = &change.after else { continue };
        match outermost_missing
            .entry(path.parent())
            .or_insert_with(|| path.ancestors().find(|dir| !dir.under(root).exists()))
        {
            Some(folder) => new_folders.entry(folder.clone()).or_default().push((path, content)),
            None => single.push((path, content, change.before.is_some())),
        }
    }
    for (folder, files) in new_folders {
        let staging = sibling(&folder);
        let staged = |path: &RelPath| staging.join(path.seen_from(&folder).as_str());
        let mut by_dir: BTreeMap<RelPath, Vec<(&str, &Content)>> = BTreeMap::new();
        files
            .into_iter()
            .for_each(|(path, content)| by_dir.entry(path.parent()).or_default().push((path.name(), content)));
        remove(&staging.under(root))?;
        by_dir.into_par_iter().try_for_each(|(dir, files)| {
            let dir = staged(&dir).under(root);
            create_dirs(&dir)?;
            files.into_iter().try_for_each(|(name, content)| create(&dir.join(name), content).map(drop))
        })?;
        fs::rename(staging.under(root), folder.under(root)).at("create", &folder.under(root))?;
    }
    single.into_iter().try_for_each(|(path, content, durable)| replace(root, path, content, durable))
}

/// Puts a file in place by rename, keeping the mode of the one that it replaces.
pub fn replace(root: &Path, path: &RelPath, content: &Content, durable: bool) -> Result<()> {
    let (staged, destination) = (sibling(path).under(root), path.under(root));
    remove(&staged)?;
    let file = create(&staged, content)?;
    if let Some(old) = fs::metadata(&destination)
        .ok()
        .filter(|old| old.is_file() && platform::is_executable(old) == content.executable)
    {
        file.set_permissions(old.permissions()).at("set the mode of", &destination)?;
    }
    if durable {
        file.sync_all().at("write", &destination)?;
    }
    fs::rename(&staged, &destination).at("write", &destination)
}

pub fn remove_empty_parents(root: &Path, path: &RelPath) {
    // The first folder that is not empty ends this.
    let _ =
        path.ancestors().rev().try_for_each(|dir| fs::remove_dir(dir.under(root)).if_present("remove", root).map(drop));
}
