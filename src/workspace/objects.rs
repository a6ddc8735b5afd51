//! A repository's trees and blobs, for any number of threads at once.

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use git2::{Oid, Repository};

use super::listing::{Listing, Object};
use crate::model::memo::Memo;
use crate::model::{Cause, Content, Diagnostic, Error, Result};

/// The trees that are kept have at most this many entries in all, which is some 50 MB.
const MAX_KEPT_ENTRIES: usize = 500_000;

/// Reads objects by their ids.
pub(super) struct Objects {
    top: PathBuf,
    submodules: Vec<PathBuf>,
    /// One handle reads one object at a time, so each thread takes one of its own.
    idle: Mutex<Vec<Repository>>,
    trees: Memo<Oid, Arc<Listing>>,
    kept_entries: AtomicUsize,
}

pub(super) fn unreadable(error: git2::Error) -> Error {
    let hint = "vend reads SHA-1 repositories with file refs, and needs their blobs: clone \
                without `--filter`";
    Diagnostic::error(format!("cannot read git's history: {}", error.message()))
        .hint(hint)
        .caused_by(Cause::Unreachable)
        .into()
}

impl Objects {
    /// `submodules` are object stores. As alternates, their commits read like any other.
    pub fn new(top: PathBuf, submodules: Vec<PathBuf>) -> Self {
        Self {
            top,
            submodules,
            idle: Mutex::default(),
            trees: Memo::default(),
            kept_entries: AtomicUsize::new(0),
        }
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Repository>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn open(&self) -> Result<Repository, git2::Error> {
        let repository = Repository::open(&self.top)?;
        for store in &self.submodules {
            repository
                .odb()?
                .add_disk_alternate(&store.to_string_lossy())?;
        }
        Ok(repository)
    }

    fn read<T>(&self, read: impl FnOnce(&Repository) -> Result<T, git2::Error>) -> Result<T> {
        let idle = self.idle().pop();
        let repository = match idle {
            Some(repository) => repository,
            None => self.open().map_err(unreadable)?,
        };
        let result = read(&repository);
        self.idle().push(repository);
        result.map_err(unreadable)
    }

    pub fn blob(&self, id: Oid) -> Result<Content> {
        self.read(|repository| Ok(Content::plain(repository.odb()?.read(id)?.data())))
    }

    pub fn listing(&self, id: Oid) -> Result<Arc<Listing>> {
        self.trees.get_or_make(&id, || {
            let listing = self.read(|repository| read_listing(repository, id))?;
            if self
                .kept_entries
                .fetch_add(listing.len(), Ordering::Relaxed)
                > MAX_KEPT_ENTRIES
            {
                self.kept_entries.store(0, Ordering::Relaxed);
                self.trees.clear();
            }
            Ok(Arc::new(listing))
        })
    }
}

fn read_listing(repository: &Repository, id: Oid) -> Result<Listing, git2::Error> {
    let submodule = |commit| match repository.find_commit(commit) {
        Ok(commit) => Object::Tree(commit.tree_id()),
        Err(_) => Object::Missing,
    };
    Listing::parse(repository.odb()?.read(id)?.data(), &submodule)
        .ok_or_else(|| git2::Error::from_str(&format!("the tree {id} is damaged")))
}
