//! The project's files as they are on disk. Each is read once, so a command sees one state of it.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::fs::{AtPath, read};
use crate::model::files::{DirEntry, FileKind, Gap};
use crate::model::memo::Memo;
use crate::model::{Content, Diagnostic, Digest, Files, RelPath, Result};

/// A folder on disk, with a cache of the files that have been read from it.
pub struct Disk {
    root: PathBuf,
    seen: Mutex<HashMap<RelPath, Option<Content>>>,
    links: Memo<RelPath, Option<RelPath>>,
}

impl Disk {
    pub fn new(root: &Path) -> Self {
        Self {
            root: root.to_path_buf(),
            seen: Mutex::default(),
            links: Memo::default(),
        }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    fn seen(&self) -> MutexGuard<'_, HashMap<RelPath, Option<Content>>> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Fails if a file has changed since it was read. The project lock keeps other vend commands
    /// out, but not editors or git.
    pub fn confirm_unchanged(&self) -> Result<()> {
        for (path, seen) in self.seen().iter() {
            if read(&path.under(&self.root))? != *seen {
                return Diagnostic::error(
                    "the file changed while vend was working, so nothing was written",
                )
                .at(path)
                .hint("run the command again")
                .fail();
            }
        }
        Ok(())
    }
}

fn kind(file_type: fs::FileType) -> Option<FileKind> {
    file_type
        .is_dir()
        .then_some(FileKind::Dir)
        .or(file_type.is_file().then_some(FileKind::File))
}

impl Files for Disk {
    fn kind(&self, path: &RelPath) -> Option<FileKind> {
        kind(fs::metadata(path.under(&self.root)).ok()?.file_type())
    }

    fn read(&self, path: &RelPath) -> Result<Option<Content>> {
        if let Some(seen) = self.seen().get(path) {
            return Ok(seen.clone());
        }
        let content = read(&path.under(&self.root))?;
        Ok(self.seen().entry(path.clone()).or_insert(content).clone())
    }

    fn link(&self, path: &RelPath) -> Option<RelPath> {
        if let Some(known) = self.links.get(path) {
            return known;
        }
        let target = fs::read_link(path.under(&self.root)).ok().map(|target| {
            if target.is_absolute() {
                RelPath::between(&self.root, &target)
            } else {
                path.parent().join(&target.to_string_lossy())
            }
        });
        self.links.insert(path.clone(), target.clone());
        target
    }

    fn size(&self, path: &RelPath) -> Option<u64> {
        Some(fs::metadata(path.under(&self.root)).ok()?.len())
    }

    /// Hashes a file without caching its content, because vendored files are numerous and are only
    /// ever compared.
    fn digest(&self, path: &RelPath) -> Result<Option<Digest>> {
        Ok(read(&path.under(&self.root))?.map(|content| content.digest()))
    }

    fn list(&self, dir: &RelPath) -> Result<Vec<DirEntry>> {
        let path = dir.under(&self.root);
        let mut entries = Vec::new();
        for entry in fs::read_dir(&path)
            .if_present("list", &path)?
            .into_iter()
            .flatten()
        {
            let entry = entry.at("list", &path)?;
            let name = entry.file_name().to_string_lossy().into_owned();
            let file_type = entry.file_type().at("list", &path)?;
            let linked = file_type.is_symlink();
            let kind = if linked {
                self.kind(&dir.join(&name))
            } else {
                kind(file_type)
            };
            match kind {
                Some(kind) => entries.push(DirEntry {
                    name,
                    kind,
                    linked,
                    gap: None,
                }),
                None if linked => entries.push(DirEntry {
                    name,
                    kind: FileKind::File,
                    linked,
                    gap: Some(Gap::BrokenLink),
                }),
                None => {}
            }
        }
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(entries)
    }
}
