//! Reads commits, trees and blobs from git's object database, on any number of threads at once.
//!
//! libgit2 is given the object folders alone, and never the repository. The format of the refs, the
//! settings and the owner of the checkout therefore cannot stop it.

use std::collections::HashSet;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use git2::{ErrorCode, ObjectType, Odb, Oid};
use jiff::Timestamp;

use crate::model::memo::Memo;
use crate::model::text::printable;
use crate::model::{Cause, Content, Diagnostic, Error, RelPath, Result};

/// The cache of parsed trees is emptied once it holds this many entries, which is about 50 MB.
const MAX_KEPT_ENTRIES: usize = 500_000;

/// The objects of a repository and of its submodules.
pub(super) struct Objects {
    stores: Vec<PathBuf>,
    /// The commits whose parents a shallow clone leaves out.
    pub shallow: HashSet<Oid>,
    /// One handle reads one object at a time, so each thread takes a handle of its own.
    idle: Mutex<Vec<Odb<'static>>>,
    trees: Memo<Oid, Arc<Listing>>,
    kept_entries: AtomicUsize,
    /// How many trees and blobs could not be read, and the latest reason.
    failures: Mutex<(usize, Option<Error>)>,
}

pub struct CommitObject {
    pub tree: Oid,
    /// Empty for the first commit, and where a shallow clone ends.
    pub parents: Vec<Oid>,
    pub author: String,
    /// The committer's time, which a rebase resets.
    pub time: Timestamp,
    pub message: String,
}

/// Notices a tree or blob that could not be read, even where the reader dropped the error.
///
/// [`Files::kind`] cannot fail, and the readers of stacks go on after an error so as to show what
/// they can. In a blobless clone either would make a stack look removed. Code that reads a past
/// commit therefore starts a guard, and asks it before trusting the result.
pub struct ReadGuard<'a> {
    objects: &'a Objects,
    failures_before: usize,
}

impl ReadGuard<'_> {
    /// Fails if any tree or blob could not be read since the guard was started.
    pub fn require_complete(&self) -> Result<()> {
        match &*locked(&self.objects.failures) {
            (count, Some(error)) if *count > self.failures_before => Err(error.clone()),
            _ => Ok(()),
        }
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn missing(id: Oid) -> Error {
    Diagnostic::error(format!(
        "cannot read git's history: this clone lacks the object {id}"
    ))
    .hint("clone without `--filter`, or run `git fetch --refetch --no-filter`")
    .caused_by(Cause::Unreachable)
    .into()
}

fn damaged(id: Oid, why: &str) -> Error {
    Diagnostic::error(format!("cannot read git's object {id}: {why}"))
        .hint("run `git fsck`, or clone the repository again")
        .into()
}

impl Objects {
    pub fn new(stores: Vec<PathBuf>, shallow: HashSet<Oid>) -> Self {
        Self {
            stores,
            shallow,
            idle: Mutex::default(),
            trees: Memo::default(),
            kept_entries: AtomicUsize::new(0),
            failures: Mutex::default(),
        }
    }

    pub fn guard(&self) -> ReadGuard<'_> {
        ReadGuard {
            objects: self,
            failures_before: locked(&self.failures).0,
        }
    }

    fn open(&self) -> Result<Odb<'static>, git2::Error> {
        let database = Odb::new()?;
        for store in &self.stores {
            database.add_disk_alternate(&store.to_string_lossy())?;
        }
        Ok(database)
    }

    /// Reads a git object, or returns `None` if the clone does not have it.
    fn read<T>(
        &self,
        id: Oid,
        parse: impl FnOnce(ObjectType, &[u8]) -> Result<T>,
    ) -> Result<Option<T>> {
        let idle = locked(&self.idle).pop();
        let database = match idle {
            Some(database) => database,
            None => self.open().map_err(|error| damaged(id, error.message()))?,
        };
        let parsed = match database.read(id) {
            Ok(object) => parse(object.kind(), object.data()).map(Some),
            Err(error) if error.code() == ErrorCode::NotFound => Ok(None),
            Err(error) => Err(damaged(id, error.message())),
        };
        locked(&self.idle).push(database);
        parsed
    }

    /// Reads an object that a commit refers to, so that its absence is a failure.
    fn require<T>(&self, id: Oid, parse: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
        self.read(id, |_, bytes| parse(bytes))
            .and_then(|found| found.ok_or_else(|| missing(id)))
            .inspect_err(|error| {
                let mut failures = locked(&self.failures);
                *failures = (failures.0 + 1, Some(error.clone()));
            })
    }

    pub fn blob(&self, id: Oid) -> Result<Content> {
        self.require(id, |bytes| Ok(Content::plain(bytes)))
    }

    /// Reads a commit, or returns `None` if the clone has no such commit.
    pub fn commit(&self, id: Oid) -> Result<Option<CommitObject>> {
        let parse = |kind, bytes: &[u8]| match kind {
            ObjectType::Commit => CommitObject::parse(&printable(bytes))
                .map(Some)
                .ok_or_else(|| damaged(id, "the commit is malformed")),
            _ => Ok(None),
        };
        let mut commit = self.read(id, parse)?.flatten();
        if let Some(commit) = &mut commit
            && self.shallow.contains(&id)
        {
            commit.parents.clear();
        }
        Ok(commit)
    }

    pub fn listing(&self, id: Oid) -> Result<Arc<Listing>> {
        self.trees.get_or_make(&id, || {
            let listing = self.require(id, |bytes| self.parse_tree(id, bytes))?;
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

    fn parse_tree(&self, id: Oid, bytes: &[u8]) -> Result<Listing> {
        let mut failure = None;
        let listing = Listing::parse(bytes, &mut |commit| match self.commit(commit) {
            Ok(Some(commit)) => Object::Tree(commit.tree),
            other => {
                failure = failure.take().or(other.err());
                Object::Missing
            }
        });
        match failure {
            Some(error) => Err(error),
            None => listing.ok_or_else(|| damaged(id, "the tree is malformed")),
        }
    }

    /// Calls `found` for each path at or below `path` that differs between two objects. A subtree
    /// that is the same in both is never entered.
    pub fn compare(
        &self,
        path: &RelPath,
        old: Option<Object>,
        new: Option<Object>,
        found: &mut impl FnMut(&RelPath, Option<Object>, Option<Object>),
    ) -> Result<()> {
        found(path, old, new);
        let entries = |object| match object {
            Some(Object::Tree(id)) => self.listing(id).map(Some),
            _ => Ok(None),
        };
        let (old, new) = match (entries(old)?, entries(new)?) {
            (None, None) => return Ok(()),
            (old, new) => (old.unwrap_or_default(), new.unwrap_or_default()),
        };
        for EntryChange { name, old, new } in old.differences(&new) {
            self.compare(&path.join(&printable(name)), old, new, found)?;
        }
        Ok(())
    }
}

impl CommitObject {
    fn parse(text: &str) -> Option<Self> {
        let (header, message) = text.split_once("\n\n").unwrap_or((text, ""));
        let fields = |name| {
            header
                .lines()
                .filter_map(move |line| line.strip_prefix(name))
        };
        // A person is written as `Name <address> SECONDS ZONE`.
        let person = |role| fields(role).next().and_then(|line| line.rsplit_once('>'));
        let seconds =
            person("committer ").and_then(|(_, when)| when.split_whitespace().next()?.parse().ok());
        Some(Self {
            tree: fields("tree ").next()?.parse().ok()?,
            parents: fields("parent ")
                .map(|id| id.parse().ok())
                .collect::<Option<_>>()?,
            author: format!("{}>", person("author ").map_or("<", |(who, _)| who)),
            time: Timestamp::from_second(seconds.unwrap_or(0)).unwrap_or_default(),
            message: message.to_owned(),
        })
    }

    /// The first paragraph of the message, on one line.
    pub fn subject(&self) -> String {
        let lines = self
            .message
            .trim_start()
            .lines()
            .map(str::trim)
            .take_while(|line| !line.is_empty());
        Vec::from_iter(lines).join(" ")
    }
}

const ID_BYTES: usize = 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Object {
    /// A folder, or a submodule that has been cloned.
    Tree(Oid),
    Blob(Oid),
    Link(Oid),
    /// A submodule whose commit this machine does not have.
    Missing,
}

/// A tree's entries, sorted by name. History reads many trees, so each takes only two allocations.
#[derive(Default)]
pub(super) struct Listing {
    names: Vec<u8>,
    entries: Vec<TreeEntry>,
}

/// One object, and where its name is in the listing's text.
struct TreeEntry {
    name: Range<usize>,
    object: Object,
}

/// A name that has different objects in two trees, or that only one of the trees has.
pub(super) struct EntryChange<'a> {
    pub name: &'a [u8],
    pub old: Option<Object>,
    pub new: Option<Object>,
}

impl Listing {
    /// Reads git's own format: for each entry a mode, a space, a name, a zero and an id. Unlike
    /// libgit2, and like git, it takes a tree that has a name twice.
    pub fn parse(mut bytes: &[u8], submodule: &mut dyn FnMut(Oid) -> Object) -> Option<Self> {
        let mut names = Vec::with_capacity(bytes.len());
        let mut entries = Vec::new();
        while !bytes.is_empty() {
            let space = bytes.iter().position(|byte| *byte == b' ')?;
            let zero = memchr::memchr(0, bytes)?;
            let (id, rest) = bytes[zero + 1..].split_at_checked(ID_BYTES)?;
            let id = Oid::from_bytes(id).ok()?;
            let object = match &bytes[..space] {
                b"40000" | b"040000" => Object::Tree(id),
                b"120000" => Object::Link(id),
                b"160000" => submodule(id),
                _ => Object::Blob(id),
            };
            let start = names.len();
            names.extend_from_slice(bytes.get(space + 1..zero)?);
            entries.push(TreeEntry {
                name: start..names.len(),
                object,
            });
            bytes = rest;
        }
        entries.sort_by_key(|entry| &names[entry.name.clone()]);
        entries.dedup_by_key(|entry| &names[entry.name.clone()]);
        Some(Self { names, entries })
    }

    fn name(&self, entry: &TreeEntry) -> &[u8] {
        &self.names[entry.name.clone()]
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn get(&self, name: &str) -> Option<Object> {
        let found = self
            .entries
            .binary_search_by_key(&name.as_bytes(), |entry| self.name(entry));
        Some(self.entries[found.ok()?].object)
    }

    pub fn iter(&self) -> impl Iterator<Item = (String, Object)> {
        self.raw().map(|(name, object)| (printable(name), object))
    }

    fn raw(&self) -> impl Iterator<Item = (&[u8], Object)> {
        self.entries
            .iter()
            .map(|entry| (self.name(entry), entry.object))
    }

    pub fn differences<'a>(&'a self, newer: &'a Self) -> Vec<EntryChange<'a>> {
        let mut olds = self.raw().peekable();
        let mut news = newer.raw().peekable();
        let mut found = Vec::new();
        loop {
            let name = match (olds.peek(), news.peek()) {
                (Some(old), Some(new)) if old == new => {
                    olds.next();
                    news.next();
                    continue;
                }
                (Some((old, _)), Some((new, _))) if old > new => *new,
                (Some((name, _)), _) | (None, Some((name, _))) => *name,
                (None, None) => return found,
            };
            let old = olds
                .next_if(|(own, _)| *own == name)
                .map(|(_, object)| object);
            let new = news
                .next_if(|(own, _)| *own == name)
                .map(|(_, object)| object);
            if old != new {
                found.push(EntryChange { name, old, new });
            }
        }
    }
}
