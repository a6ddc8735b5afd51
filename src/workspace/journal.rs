//! What a transaction is about to change, written down first so that it can be undone after any
//! failure.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use super::staging::{check_path, remove_empty_parents, replace, sibling};
use crate::model::{ChangeSet, Content, Diagnostic, Digest, RelPath, Result};
use crate::sys::fs::{create, create_dirs, read, remove, sync_dir};

const JOURNAL_DIR: &str = ".vend/journal";
pub const JOURNAL_FILE: &str = ".vend/journal/changes.json";

/// The entries of the journal file.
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
            .flat_map(|entry| entry.path.ancestors().chain([entry.path.clone()]))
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
