//! The one writer. Files change by rename, new folders appear whole, and nothing is written through
//! a symlink.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs;
use std::path::Path;

use rayon::prelude::*;

use super::journal::{self, JOURNAL_FILE, Journal};
use super::staging::{check_places, put_in_place, remove_empty_parents, sibling, stage_file};
use crate::model::observer::Tally;
use crate::model::{ChangeSet, Content, Observer, RelPath, Result};
use crate::sys::fs::{AtPath, remove, sync_dir, write_new};
use crate::sys::interrupt;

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
        paths()
            .filter(|path| {
                existing.contains(&path.parent()) || path.name().eq_ignore_ascii_case(".git")
            })
            .cloned(),
    )
}

pub fn apply(root: &Path, changes: &ChangeSet, observer: &dyn Observer) -> Result<()> {
    let written = changes.iter().filter(|(_, change)| change.after.is_some());
    let tally = Tally::new(observer, "Writing files", written.count());
    let _uninterrupted = interrupt::defer();
    let journal = Journal::of(changes);
    match journal
        .write(root)
        .and_then(|()| write_all(root, changes, &tally))
        .and_then(|()| journal::clear(root))
    {
        Ok(()) => Ok(()),
        Err(mut error) => {
            match journal.undo(root, &BTreeSet::new()) {
                Ok(()) => error = error.map(|problem| problem.detail("no file was changed")),
                Err(second) => error.diagnostics.extend(
                    second
                        .map(|problem| {
                            problem.hint("the next command that writes will undo the rest")
                        })
                        .diagnostics,
                ),
            }
            Err(error)
        }
    }
}

/// Everything that needs room is done before the first change, so a full disk leaves nothing to
/// undo.
fn write_all(root: &Path, changes: &ChangeSet, tally: &Tally<'_>) -> Result<()> {
    let staged = stage_all(root, changes, tally)?;
    for (path, _) in changes.iter().filter(|(_, change)| change.after.is_none()) {
        fs::remove_file(path.under(root)).at("remove", &path.under(root))?;
        remove_empty_parents(root, path);
    }
    for path in &staged {
        put_in_place(root, path)?;
    }
    // After a power cut the journal must not be gone while a rename is not yet on the disk.
    let replaced = changes
        .iter()
        .filter(|(_, change)| change.before.is_some() && change.after.is_some());
    let dirs: BTreeSet<RelPath> = replaced.map(|(path, _)| path.parent()).collect();
    for dir in &dirs {
        sync_dir(&dir.under(root))?;
    }
    Ok(())
}

/// Writes each new file or whole new folder beside its place, and returns those places.
fn stage_all(root: &Path, changes: &ChangeSet, tally: &Tally<'_>) -> Result<Vec<RelPath>> {
    let mut new_folders: BTreeMap<RelPath, Vec<(&RelPath, &Content)>> = BTreeMap::new();
    let mut outermost_missing: HashMap<RelPath, Option<RelPath>> = HashMap::new();
    let mut files = Vec::new();
    for (path, change) in changes.iter() {
        let Some(content) = &change.after else {
            continue;
        };
        match outermost_missing
            .entry(path.parent())
            .or_insert_with(|| path.ancestors().find(|dir| !dir.under(root).is_dir()))
        {
            Some(folder) => new_folders
                .entry(folder.clone())
                .or_default()
                .push((path, content)),
            None => {
                stage_file(root, path, content, change.before.is_some())?;
                files.push(path.clone());
                tally.add(1);
            }
        }
    }
    for (folder, files) in &new_folders {
        stage_folder(root, folder, files, tally)?;
    }
    Ok(new_folders.into_keys().chain(files).collect())
}

fn stage_folder(
    root: &Path,
    folder: &RelPath,
    files: &[(&RelPath, &Content)],
    tally: &Tally<'_>,
) -> Result<()> {
    let staging = sibling(folder);
    let mut by_dir: BTreeMap<RelPath, Vec<(&str, &Content)>> = BTreeMap::new();
    for (path, content) in files {
        by_dir
            .entry(path.parent())
            .or_default()
            .push((path.name(), content));
    }
    remove(&staging.under(root))?;
    let written = by_dir.into_par_iter().map(|(dir, files)| {
        let staged = staging.join(dir.seen_from(folder).as_str()).under(root);
        let shown = dir.under(root);
        fs::create_dir_all(&staged).at("create", &shown)?;
        for (name, content) in &files {
            write_new(&staged.join(name), content)
                .map(drop)
                .at("write", &shown.join(name))?;
        }
        tally.add(files.len());
        Ok(())
    });
    written.collect()
}
