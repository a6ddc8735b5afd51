//! The whole working tree: the files on disk, and those that a sparse checkout keeps off it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use git2::Oid;

use crate::git::Repo;
use crate::model::files::MAX_TEXT_BYTES;
use crate::model::files::ParseSlot;
use crate::model::files::{DirEntry, FileKind, Gap, paths_below};
use crate::model::memo::Memo;
use crate::model::text::{printable, shell_word};
use crate::model::{Cause, ChangeSet, Content, Diagnostic, Digest, Files, RelPath, Result};
use crate::sys::disk::Disk;

/// The project's files as they would be in a full checkout.
pub struct WorkTree {
    pub(super) disk: Disk,
    /// The files that only git's index has.
    hidden: BTreeMap<RelPath, Indexed>,
    /// The submodules that are not checked out.
    submodules: BTreeSet<RelPath>,
    /// Folders that no listing shows, since they are projects of their own.
    pub left_out: Vec<RelPath>,
    /// Where the hidden files are read from.
    repo: Option<Arc<Repo>>,
    /// What each file has been parsed into.
    parsed: Memo<RelPath, ParseSlot>,
}

/// A file in git's index.
struct Indexed {
    id: Oid,
    is_link: bool,
}

impl WorkTree {
    pub(super) fn open(root: &Path, repo: Option<&Arc<Repo>>) -> Result<Self> {
        let mut tree = Self {
            disk: Disk::new(root),
            hidden: BTreeMap::new(),
            submodules: BTreeSet::new(),
            left_out: Vec::new(),
            repo: repo.cloned(),
            parsed: Memo::default(),
        };
        if let Some(repo) = repo
            && (repo.may_be_sparse()? || repo.top().join(".gitmodules").exists())
        {
            for entry in repo
                .run(&["ls-files", "-t", "--stage", "-z", "--", ":/"])?
                .split_terminator('\0')
            {
                if let Some((fields, path)) = entry.split_once('\t') {
                    tree.note(fields, RelPath::new(path));
                }
            }
        }
        Ok(tree)
    }

    /// Records one entry of git's index. `fields` holds the entry's tag, mode, object id and stage.
    fn note(&mut self, fields: &str, path: RelPath) {
        let fields: Vec<&str> = fields.split(' ').collect();
        let on_disk = path.under(self.disk.root());
        match fields[..] {
            [_, "160000", ..] if !on_disk.join(".git").exists() => {
                self.submodules.insert(path);
            }
            ["S", mode, id, _] if on_disk.symlink_metadata().is_err() => {
                if let Ok(id) = Oid::from_str(id) {
                    self.hidden.insert(
                        path,
                        Indexed {
                            id,
                            is_link: mode == "120000",
                        },
                    );
                }
            }
            _ => {}
        }
    }

    /// Fails if a change touches a file that the sparse checkout leaves out, because git would not
    /// notice that change.
    pub(super) fn require_checked_out(&self, changes: &ChangeSet) -> Result<()> {
        let hidden: Vec<&RelPath> = changes
            .iter()
            .map(|(path, _)| path)
            .filter(|path| self.hidden.contains_key(path))
            .collect();
        let Some(first) = hidden.first() else {
            return Ok(());
        };
        let folders: BTreeSet<String> = hidden
            .iter()
            .map(|path| shell_word(path.parent().as_str()).to_string())
            .collect();
        Diagnostic::error("this file must change, and is outside the sparse checkout")
            .at(*first)
            .hint(format!(
                "run `git sparse-checkout add {}`",
                Vec::from_iter(folders).join(" ")
            ))
            .fail()
    }

    fn read_hidden(&self, path: &RelPath) -> Result<Option<Content>> {
        let (Some(repo), Some(indexed)) = (&self.repo, self.hidden.get(path)) else {
            return Ok(None);
        };
        match repo.blob(indexed.id) {
            Ok(content) => Ok(Some(content)),
            Err(_) => Diagnostic::error(
                "this file is outside the sparse checkout, and the clone does not have it",
            )
            .at(path)
            .hint(format!("run `git sparse-checkout add {}`", path.parent()))
            .caused_by(Cause::Unreachable)
            .fail(),
        }
    }
}

impl Files for WorkTree {
    fn kind(&self, path: &RelPath) -> Option<FileKind> {
        let on_disk = self.disk.kind(path);
        if on_disk.is_some() || self.hidden.is_empty() {
            return on_disk;
        }
        let real = self.real_path(path);
        if self.hidden.contains_key(&real) {
            return Some(FileKind::File);
        }
        if paths_below(&self.hidden, &real).next().is_some() {
            return Some(FileKind::Dir);
        }
        self.disk.kind(&real)
    }

    fn read(&self, path: &RelPath) -> Result<Option<Content>> {
        let on_disk = self.disk.read(path)?;
        if on_disk.is_some() || self.hidden.is_empty() {
            return Ok(on_disk);
        }
        let real = self.real_path(path);
        if self.hidden.contains_key(&real) {
            self.read_hidden(&real)
        } else {
            self.disk.read(&real)
        }
    }

    fn digest(&self, path: &RelPath) -> Result<Option<Digest>> {
        match self.disk.digest(path)? {
            None if !self.hidden.is_empty() => Ok(self.read(path)?.map(|content| content.digest())),
            on_disk => Ok(on_disk),
        }
    }

    /// A file that is the same in a commit shares its slot with that commit. So `check --base` parses only
    /// the changed files a second time.
    fn parse_slot(&self, path: &RelPath) -> Option<ParseSlot> {
        let new_slot = || {
            self.size(path)
                .filter(|bytes| *bytes <= MAX_TEXT_BYTES)
                .ok_or(())?;
            let content = self.read(path).ok().flatten().ok_or(())?;
            Ok::<_, ()>(
                self.repo
                    .as_ref()
                    .map(|repo| repo.parse_slot(path, &content))
                    .unwrap_or_default(),
            )
        };
        self.parsed.get_or_make(path, new_slot).ok()
    }

    fn size(&self, path: &RelPath) -> Option<u64> {
        self.disk.size(path)
    }

    fn link(&self, path: &RelPath) -> Option<RelPath> {
        if !self.hidden.get(path).is_some_and(|indexed| indexed.is_link) {
            return self.disk.link(path);
        }
        Some(
            path.parent()
                .join(&printable(&self.read_hidden(path).ok()??.bytes)),
        )
    }

    fn list(&self, dir: &RelPath) -> Result<Vec<DirEntry>> {
        if self.left_out.contains(dir) {
            return Ok(Vec::new());
        }
        if self.hidden.is_empty() && self.submodules.is_empty() {
            return self.disk.list(dir);
        }
        let dir = self.real_path(dir);
        let mut entries: BTreeMap<String, DirEntry> = BTreeMap::new();
        for entry in self.disk.list(&dir)? {
            entries.insert(entry.name.clone(), entry);
        }
        let mut unsettled: BTreeSet<String> = entries
            .values()
            .filter(|entry| entry.gap.is_some())
            .map(|entry| entry.name.clone())
            .collect();
        for (rest, _) in paths_below(&self.hidden, &dir) {
            let name = rest.split('/').next().unwrap_or(rest);
            if !entries.contains_key(name) {
                unsettled.insert(name.to_owned());
            }
        }
        for name in unsettled {
            let path = dir.join(&name);
            let kind = self.kind(&path);
            let entry = DirEntry {
                name: name.clone(),
                kind: kind.unwrap_or(FileKind::File),
                linked: self.link(&path).is_some(),
                gap: kind.is_none().then_some(Gap::BrokenLink),
            };
            entries.insert(name, entry);
        }
        for submodule in self
            .submodules
            .iter()
            .filter(|submodule| submodule.parent() == dir)
        {
            let name = submodule.name().to_owned();
            entries.insert(
                name.clone(),
                DirEntry {
                    name,
                    kind: FileKind::Dir,
                    linked: false,
                    gap: Some(Gap::Submodule),
                },
            );
        }
        Ok(entries.into_values().collect())
    }
}
