//! Writes a change set to disk as one transaction. Files are replaced by rename, new folders appear
//! whole, and nothing is written through a symbolic link. A journal of the old content is written
//! first, so that any failure can be undone.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::model::observer::Tally;
use crate::model::{ChangeSet, Content, Diagnostic, Digest, Observer, RelPath, Result};
use crate::sys::fs::{AtPath, create, create_dirs, read, remove, sync_dir, write_new};
use crate::sys::{interrupt, platform};

pub fn check(root: &Path, changes: &ChangeSet) -> Result<()> {
    let journal = RelPath::new(JOURNAL_FILE);
    let paths = || changes.iter().map(|(path, _)| path).chain([&journal]);
    let dirs: BTreeSet<RelPath> = paths()
        .map(RelPath::parent)
        .collect::<BTreeSet<_>>()
        .into_iter()
        .flat_map(|dir| dir.with_ancestors().collect::<Vec<_>>())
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
        .and_then(|()| clear(root))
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

/// Writes all the changes. Every new file is staged before the first rename, so a full disk leaves
/// nothing to undo.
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

const JOURNAL_DIR: &str = ".vend/journal";
pub const JOURNAL_FILE: &str = ".vend/journal/changes.json";

#[derive(Serialize, Deserialize)]
pub struct Journal(Vec<JournalEntry>);

/// What it takes to put one file back.
#[derive(Serialize, Deserialize)]
struct JournalEntry {
    path: RelPath,
    /// The old bytes in base64, and whether they were executable.
    before: Option<(String, bool)>,
    after: Option<Digest>,
}

impl Journal {
    pub fn find(root: &Path) -> Result<Option<Self>> {
        let Some(content) = read(&root.join(JOURNAL_FILE))? else {
            return Ok(None);
        };
        let journal = serde_json::from_slice::<Self>(&content.bytes)
            .ok()
            .filter(|journal| {
                journal
                    .0
                    .iter()
                    .all(|entry| check_path(root, &entry.path).is_ok())
            });
        journal.map(Some).ok_or_else(|| {
            let problem =
                Diagnostic::error("an earlier command was interrupted, and its journal is damaged")
                    .at(&RelPath::new(JOURNAL_FILE));
            problem
                .hint(format!(
                    "review `git status`, put back what is half done, and delete {JOURNAL_DIR}"
                ))
                .into()
        })
    }

    pub fn of(changes: &ChangeSet) -> Self {
        let entries = changes.iter().map(|(path, change)| JournalEntry {
            path: path.clone(),
            before: change
                .before
                .as_ref()
                .map(|content| (BASE64_STANDARD.encode(&content.bytes), content.executable)),
            after: change.after.as_ref().map(Content::digest),
        });
        Self(entries.collect())
    }

    pub fn write(&self, root: &Path) -> Result<()> {
        let dir = root.join(JOURNAL_DIR);
        create_dirs(&dir)?;
        create(&dir.join(".gitignore"), &Content::plain("*\n"))?;
        let text = serde_json::to_vec(self)
            .map_err(|error| Diagnostic::error(format!("cannot write the journal: {error}")))?;
        // Only old bytes can be lost to a power cut, so a change that only creates need not wait
        // for the disk.
        let durable = self.0.iter().any(|entry| entry.before.is_some());
        replace(
            root,
            &RelPath::new(JOURNAL_FILE),
            &Content::plain(text),
            durable,
        )?;
        if durable {
            sync_dir(&dir)?;
        }
        Ok(())
    }

    /// Puts back every file that has its new content. A file that someone has changed since stops
    /// the undo before it starts.
    ///
    /// The `committed` files are left alone. A journal can lie unnoticed for weeks, since git ignores
    /// it, and by then the same content may have arrived in a commit.
    pub fn undo(&self, root: &Path, committed: &BTreeSet<RelPath>) -> Result<()> {
        let mut to_undo = Vec::new();
        let mut strangers = Vec::new();
        for entry in self
            .0
            .iter()
            .filter(|entry| !committed.contains(&entry.path))
        {
            let before = entry.before.as_ref().and_then(|(text, executable)| {
                Some(Content {
                    bytes: BASE64_STANDARD.decode(text).ok()?.into(),
                    executable: *executable,
                })
            });
            match read(&entry.path.under(root))? {
                now if now == before => {}
                now if now.as_ref().map(Content::digest) == entry.after => {
                    to_undo.push((&entry.path, before));
                }
                _ => strangers.push(entry.path.to_string()),
            }
        }
        if !strangers.is_empty() {
            return Diagnostic::error(
                "an earlier command was interrupted, and these files have changed since, so it \
                 cannot be undone",
            )
            .at(&RelPath::new(JOURNAL_FILE))
            .details(strangers)
            .hint(format!(
                "review `git diff`, put back what is half done, and delete {JOURNAL_DIR}"
            ))
            .fail();
        }
        let places: BTreeSet<RelPath> = self
            .0
            .iter()
            .flat_map(|entry| entry.path.with_ancestors())
            .collect();
        for place in &places {
            remove(&sibling(place).under(root))?;
        }
        // Removals go first, since a file may be coming back where a folder is now.
        to_undo.sort_by_key(|(_, before)| before.is_some());
        for (path, before) in to_undo {
            match before {
                Some(content) => create_dirs(&path.parent().under(root))
                    .and_then(|()| replace(root, path, &content, true))?,
                None => remove(&path.under(root)).map(|()| remove_empty_parents(root, path))?,
            }
        }
        for entry in self.0.iter().filter(|entry| entry.before.is_none()) {
            remove_empty_parents(root, &entry.path);
        }
        clear(root)
    }
}

/// Deletes the journal, which is the moment that a transaction commits.
pub fn clear(root: &Path) -> Result<()> {
    let dir = root.join(JOURNAL_DIR);
    if fs::symlink_metadata(&dir).is_ok() {
        check_path(root, &RelPath::new(JOURNAL_FILE))?;
        remove(&root.join(JOURNAL_FILE))?;
        // The change has committed, and the next command clears whatever is left.
        let _ = remove(&dir);
        remove_empty_parents(root, &RelPath::new(JOURNAL_DIR));
    }
    Ok(())
}

/// Where a path's new content waits. The name is fixed so that recovery can find it.
fn sibling(path: &RelPath) -> RelPath {
    path.parent()
        .join(&format!(".vend-new-{}", Digest::of(path.name()).short()))
}

pub fn check_path(root: &Path, path: &RelPath) -> Result<()> {
    check_places(root, path.with_ancestors())
}

fn check_places(root: &Path, places: impl IntoIterator<Item = RelPath>) -> Result<()> {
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

/// Writes a file's new content beside its final place, with the mode of the file that it will
/// replace. Errors name the final path, which is the path that users know.
fn stage_file(root: &Path, path: &RelPath, content: &Content, durable: bool) -> Result<()> {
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

fn put_in_place(root: &Path, path: &RelPath) -> Result<()> {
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
