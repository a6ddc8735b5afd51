//! Edits to many files, held in memory until they are written as one.

use similar::TextDiff;
use std::collections::BTreeMap;

use super::files::{DirEntry, FileKind, ParseSlot, paths_below};
use super::{Content, Digest, Files, RelPath, Result};

/// One file's edit. None means that there is no file.
#[derive(Clone, Debug)]
pub struct FileChange {
    pub before: Option<Content>,
    pub after: Option<Content>,
}

/// Edits to many files, by path, which are held in memory until they are written as one change.
///
/// [`ChangeSet::over`] shows the project as it would be with the edits, which is how a move is
/// checked before anything is written. An edit that leaves a file as it was is dropped.
#[derive(Clone, Debug, Default)]
pub struct ChangeSet(BTreeMap<RelPath, FileChange>);

impl ChangeSet {
    pub fn between(old: &BTreeMap<RelPath, Content>, new: &BTreeMap<RelPath, Content>) -> Self {
        let differing = old
            .keys()
            .chain(new.keys())
            .filter(|path| old.get(*path) != new.get(*path));
        Self(
            differing
                .map(|path| {
                    (
                        path.clone(),
                        FileChange {
                            before: old.get(path).cloned(),
                            after: new.get(path).cloned(),
                        },
                    )
                })
                .collect(),
        )
    }

    /// Sets the content of `path` to `after`, or deletes the file if `after` is None. `base` is the
    /// tree that the whole set applies to.
    pub fn put(&mut self, base: &dyn Files, path: &RelPath, after: Option<Content>) -> Result<()> {
        let before = match self.0.remove(path) {
            Some(earlier) => earlier.before,
            None => base.read(path)?,
        };
        if before != after {
            self.0.insert(path.clone(), FileChange { before, after });
        }
        Ok(())
    }

    /// Adds a file where the caller has seen that there is none.
    pub fn create(&mut self, path: RelPath, content: Content) {
        let before = self.0.remove(&path).and_then(|earlier| earlier.before);
        self.0.insert(
            path,
            FileChange {
                before,
                after: Some(content),
            },
        );
    }

    /// Writes text, keeping the file's mode and any byte-order mark.
    pub fn write(&mut self, base: &dyn Files, path: &RelPath, text: &str) -> Result<()> {
        let content = match base.read(path)? {
            Some(old) => old.with_text(text),
            None => Content::plain(text),
        };
        self.put(base, path, Some(content))
    }

    /// Adds a line to a file as these changes leave it. The bytes before it stay as they are.
    pub fn append_line(&mut self, base: &dyn Files, path: &RelPath, line: &str) -> Result<()> {
        let old = self
            .over(base)
            .read(path)?
            .unwrap_or_else(|| Content::plain(""));
        let separator: &[u8] = if old.bytes.is_empty() || old.bytes.ends_with(b"\n") {
            b""
        } else {
            b"\n"
        };
        let bytes = [&old.bytes, separator, line.as_bytes(), b"\n"]
            .concat()
            .into();
        self.put(base, path, Some(Content { bytes, ..old }))
    }

    /// Adds changes that were worked out on top of these.
    pub fn extend(&mut self, later: Self) {
        for (path, change) in later.0 {
            let before = self
                .0
                .remove(&path)
                .map_or(change.before, |earlier| earlier.before);
            if before != change.after {
                self.0.insert(
                    path,
                    FileChange {
                        before,
                        after: change.after,
                    },
                );
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&RelPath, &FileChange)> {
        self.0.iter()
    }

    /// `base` as it would be after these changes.
    pub fn over<'a>(&'a self, base: &'a dyn Files) -> Overlay<'a> {
        Overlay {
            base,
            changes: self,
        }
    }
}

const NO_FILE: &str = "/dev/null";

impl ChangeSet {
    pub fn unified(&self) -> String {
        self.iter()
            .map(|(path, change)| change.unified(path, 3))
            .collect()
    }
}

impl FileChange {
    /// A unified diff, with `context` lines around each change.
    pub fn unified(&self, path: &RelPath, context: usize) -> String {
        let old = self
            .before
            .as_ref()
            .map_or(NO_FILE.to_owned(), |_| format!("a/{path}"));
        let new = self
            .after
            .as_ref()
            .map_or(NO_FILE.to_owned(), |_| format!("b/{path}"));
        match text_of(path, self.before.as_ref()).zip(text_of(path, self.after.as_ref())) {
            Some((before, after)) => format!(
                "--- {old}\n+++ {new}\n{}",
                TextDiff::from_lines(before, after)
                    .unified_diff()
                    .context_radius(context)
            ),
            None => format!("Binary files {old} and {new} differ\n"),
        }
    }
}

/// A file's text for a diff. A missing file is empty, and a binary file gives None.
fn text_of<'a>(path: &RelPath, content: Option<&'a Content>) -> Option<&'a str> {
    let Some(content) = content else {
        return Some("");
    };
    super::text::decode(path, &content.bytes)
        .ok()
        .filter(|text| !text.contains('\0'))
}

/// Files as they would be after a change set.
pub struct Overlay<'a> {
    base: &'a dyn Files,
    changes: &'a ChangeSet,
}

impl Overlay<'_> {
    /// The change that reaches a file, under its own name or through a link.
    fn change(&self, path: &RelPath) -> Option<&FileChange> {
        if self.changes.is_empty() {
            return None;
        }
        self.changes
            .0
            .get(path)
            .or_else(|| self.changes.0.get(&self.base.real_path(path)))
    }
}

impl Files for Overlay<'_> {
    fn link(&self, path: &RelPath) -> Option<RelPath> {
        self.base.link(path)
    }

    fn kind(&self, path: &RelPath) -> Option<FileKind> {
        if paths_below(&self.changes.0, path).any(|(_, change)| change.after.is_some()) {
            return Some(FileKind::Dir);
        }
        if let Some(change) = self.changes.0.get(path) {
            return change.after.as_ref().map(|_| FileKind::File);
        }
        let emptied = paths_below(&self.changes.0, path).next().is_some()
            && self.list(path).is_ok_and(|entries| entries.is_empty());
        if emptied { None } else { self.base.kind(path) }
    }

    fn read(&self, path: &RelPath) -> Result<Option<Content>> {
        match self.change(path) {
            Some(change) => Ok(change.after.clone()),
            None => self.base.read(path),
        }
    }

    fn parse_slot(&self, path: &RelPath) -> Option<ParseSlot> {
        match self.change(path) {
            Some(_) => None,
            None => self.base.parse_slot(path),
        }
    }

    fn digest(&self, path: &RelPath) -> Result<Option<Digest>> {
        match self.change(path) {
            Some(change) => Ok(change.after.as_ref().map(Content::digest)),
            None => self.base.digest(path),
        }
    }

    fn list(&self, dir: &RelPath) -> Result<Vec<DirEntry>> {
        let mut entries: BTreeMap<String, DirEntry> = self
            .base
            .list(dir)?
            .into_iter()
            .map(|entry| (entry.name.clone(), entry))
            .collect();
        let mut touched: Vec<&str> = paths_below(&self.changes.0, dir)
            .filter_map(|(rest, _)| rest.split('/').next())
            .collect();
        touched.dedup();
        for name in touched {
            match self.kind(&dir.join(name)) {
                Some(kind) => entries.insert(
                    name.to_owned(),
                    DirEntry {
                        name: name.to_owned(),
                        kind,
                        linked: false,
                        gap: None,
                    },
                ),
                None => entries.remove(name),
            };
        }
        Ok(entries.into_values().collect())
    }
}
