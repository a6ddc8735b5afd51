//! The repository's commits, trees and blobs.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use git2::{Oid, Repository};
use jiff::Timestamp;

use super::disk::Disk;
use crate::history::git_history::Commit;
use crate::model::encoding::printable;
use crate::model::{Cause, Content, Diagnostic, Error, ProjectEnv, RelPath, Result};

const MAX_CACHED_TREES: usize = 20_000;

/// An entry of a git tree.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Object {
    /// A folder, or a submodule that is here.
    Tree(Oid),
    Blob(Oid),
    Link(Oid),
    /// A submodule whose commit is not here.
    Missing,
}

/// A tree's entries by name.
pub(super) type Listing = Arc<BTreeMap<String, Object>>;

/// The repository that holds the project, read in process.
pub struct Commits {
    repository: Mutex<Repository>,
    /// The project's root, seen from the top of the work tree.
    pub(super) prefix: RelPath,
    trees: Mutex<HashMap<Oid, Listing>>,
    /// For what lies outside the repository.
    pub(super) disk: Disk,
    /// The object stores of the submodules that have been cloned.
    pub submodules: Vec<PathBuf>,
}

pub(super) fn unreadable(error: git2::Error) -> Error {
    let hint = "vend reads SHA-1 repositories with file refs, and needs their blobs: clone \
                without `--filter`";
    Diagnostic::error(format!("cannot read git's history: {}", error.message()))
        .hint(hint)
        .caused_by(Cause::Unreachable)
        .into()
}

impl Commits {
    /// None outside a git repository.
    pub fn open(env: &ProjectEnv) -> Result<Option<Self>> {
        let Some(top) = &env.git_top else {
            return Ok(None);
        };
        let repository = Repository::open(top.under(&env.root)).map_err(unreadable)?;
        let mut submodules = Vec::new();
        find_object_stores(&repository.commondir().join("modules"), &mut submodules);
        find_object_stores(&repository.path().join("modules"), &mut submodules);
        if top.under(&env.root).join(".gitmodules").exists() {
            for submodule in repository.submodules().unwrap_or_default() {
                submodules.extend(submodule.open().map(|own| own.path().join("objects")));
            }
        }
        submodules.sort();
        submodules.dedup();
        // With these as alternates, a submodule's commit reads like any other.
        for store in &submodules {
            repository
                .odb()
                .and_then(|odb| odb.add_disk_alternate(&store.to_string_lossy()))
                .map_err(unreadable)?;
        }
        Ok(Some(Self {
            submodules,
            repository: Mutex::new(repository),
            prefix: env.prefix(),
            trees: Mutex::default(),
            disk: Disk::new(&env.root),
        }))
    }

    pub(super) fn repository(&self) -> MutexGuard<'_, Repository> {
        self.repository
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    /// The commit that a revision such as `HEAD` or `origin/main` names.
    pub fn find(&self, revision: &str) -> Option<Oid> {
        self.repository()
            .revparse_single(revision)
            .ok()?
            .peel_to_commit()
            .ok()
            .map(|commit| commit.id())
    }

    /// Whether the current branch has no commit yet.
    pub fn is_before_first(&self) -> bool {
        self.repository()
            .head()
            .is_err_and(|error| error.code() == git2::ErrorCode::UnbornBranch)
    }

    /// A commit's first parent, unless history ends there or the clone does.
    pub fn parent(&self, commit: Oid) -> Option<Oid> {
        Some(
            self.repository()
                .find_commit(commit)
                .ok()?
                .parent(0)
                .ok()?
                .id(),
        )
    }

    /// When a commit was made, in seconds. None if it is not here.
    pub fn time(&self, commit: Oid) -> Option<i64> {
        Some(self.repository().find_commit(commit).ok()?.time().seconds())
    }

    pub fn is_shallow(&self) -> bool {
        self.repository().is_shallow()
    }

    pub fn merge_base(&self, one: Oid, other: Oid) -> Option<Oid> {
        self.repository().merge_base(one, other).ok()
    }

    pub fn describe(&self, id: Oid, has_landed: bool) -> Result<Commit> {
        let repository = self.repository();
        let commit = repository.find_commit(id).map_err(unreadable)?;

        let author = format!(
            "{} <{}>",
            printable(commit.author().name_bytes()),
            printable(commit.author().email_bytes())
        );
        let time = Timestamp::from_second(commit.time().seconds()).unwrap_or_default();
        Ok(Commit {
            id: id.to_string(),
            time,
            author,
            has_landed,
            subject: printable(commit.summary_bytes().unwrap_or_default()),
        })
    }

    pub(super) fn listing(&self, id: Oid) -> Result<Listing> {
        let mut trees = self.trees.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = trees.get(&id) {
            return Ok(known.clone());
        }
        let repository = self.repository();
        let tree = repository.find_tree(id).map_err(unreadable)?;
        let objects = tree.iter().map(|entry| {
            let object = match entry.filemode() {
                0o040_000 => Object::Tree(entry.id()),
                0o120_000 => Object::Link(entry.id()),
                0o160_000 => match repository.find_commit(entry.id()) {
                    Ok(commit) => Object::Tree(commit.tree_id()),
                    Err(_) => Object::Missing,
                },
                _ => Object::Blob(entry.id()),
            };
            (printable(entry.name_bytes()), object)
        });
        if trees.len() > MAX_CACHED_TREES {
            trees.clear();
        }
        Ok(trees
            .entry(id)
            .or_insert(Arc::new(objects.collect()))
            .clone())
    }

    pub(super) fn blob(&self, id: Oid) -> Result<Content> {
        Ok(Content::plain(
            self.repository()
                .find_blob(id)
                .map_err(unreadable)?
                .content(),
        ))
    }
}

fn find_object_stores(dir: &Path, found: &mut Vec<PathBuf>) {
    if dir.join("HEAD").is_file() {
        found.push(dir.join("objects"));
        return find_object_stores(&dir.join("modules"), found);
    }
    for entry in std::fs::read_dir(dir).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            find_object_stores(&entry.path(), found);
        }
    }
}
