//! The repository's commits.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use git2::{Oid, Repository};
use jiff::Timestamp;

use super::disk::Disk;
use super::objects::{Objects, unreadable};
use crate::history::git_history::Commit;
use crate::model::encoding::printable;
use crate::model::files::ParseSlot;
use crate::model::memo::Memo;
use crate::model::{ProjectEnv, RelPath, Result};

/// The repository that holds the project, read in process.
pub struct Commits {
    repository: Mutex<Repository>,
    /// The project's root, seen from the top of the work tree.
    pub(super) prefix: RelPath,
    pub(super) objects: Objects,
    /// What each blob was parsed into, under the path that it had.
    pub(super) parsed: Memo<(RelPath, Oid), ParseSlot>,
    /// For what lies outside the repository.
    pub(super) disk: Disk,
    /// The object stores of the submodules that have been cloned.
    pub submodules: Vec<PathBuf>,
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
        Ok(Some(Self {
            objects: Objects::new(top.under(&env.root), submodules.clone()),
            submodules,
            repository: Mutex::new(repository),
            prefix: env.prefix(),
            parsed: Memo::default(),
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
