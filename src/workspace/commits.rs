//! The project as it was in a commit.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use git2::{Oid, Repository};
use jiff::Timestamp;

use super::Disk;
use crate::history::git_history::Commit;
use crate::model::encoding::printable;
use crate::model::files::{DirEntry, FileKind};
use crate::model::{Cause, Content, Diagnostic, Error, Files, ProjectEnv, RelPath, Result};

const MAX_LINK_HOPS: usize = 16;
const MAX_CACHED_TREES: usize = 20_000;

/// An entry of a git tree.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Object {
    Tree(Oid),
    Blob(Oid),
    Link(Oid),
}

/// A tree's entries by name.
type Listing = Arc<BTreeMap<String, Object>>;

/// A file that differs between two commits.
pub struct Changed {
    pub path: RelPath,
    /// Whether it was added or removed, rather than edited.
    pub came_or_went: bool,
}

/// The repository that holds the project, read in process.
pub struct Commits {
    repository: Mutex<Repository>,
    /// The project's root, seen from the top of the work tree.
    prefix: RelPath,
    trees: Mutex<HashMap<Oid, Listing>>,
    /// For what lies outside the repository.
    disk: Disk,
}

fn unreadable(error: git2::Error) -> Error {
    let hint = "vend reads SHA-1 repositories with file refs, and needs their blobs: clone \
                without `--filter`";
    Diagnostic::error(format!("cannot read git's history: {}", error.message()))
        .hint(hint)
        .caused_by(Cause::GitUnreadable)
        .into()
}

impl Commits {
    /// None outside a git repository.
    pub fn open(env: &ProjectEnv) -> Result<Option<Self>> {
        let Some(top) = &env.git_top else {
            return Ok(None);
        };
        let repository = Repository::open(top.under(&env.root)).map_err(unreadable)?;
        Ok(Some(Self {
            repository: Mutex::new(repository),
            prefix: env.prefix(),
            trees: Mutex::default(),
            disk: Disk::new(&env.root),
        }))
    }

    fn repository(&self) -> MutexGuard<'_, Repository> {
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

    pub fn is_shallow(&self) -> bool {
        self.repository().is_shallow()
    }

    pub fn merge_base(&self, one: Oid, other: Oid) -> Option<Oid> {
        self.repository().merge_base(one, other).ok()
    }

    /// The first parent, unless history ends here or the clone does.
    pub fn parent(&self, commit: Oid) -> Option<Oid> {
        self.repository()
            .find_commit(commit)
            .ok()?
            .parent(0)
            .ok()
            .map(|parent| parent.id())
    }

    pub fn describe(&self, id: Oid) -> Result<Commit> {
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
            subject: printable(commit.summary_bytes().unwrap_or_default()),
        })
    }

    pub fn files(&self, commit: Oid) -> Result<CommitFiles<'_>> {
        Ok(CommitFiles {
            commits: self,
            root: self
                .repository()
                .find_commit(commit)
                .map_err(unreadable)?
                .tree_id(),
        })
    }

    fn listing(&self, id: Oid) -> Result<Listing> {
        let mut trees = self.trees.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = trees.get(&id) {
            return Ok(known.clone());
        }
        let repository = self.repository();
        let tree = repository.find_tree(id).map_err(unreadable)?;
        let objects = tree.iter().filter_map(|entry| {
            let object = match entry.filemode() {
                0o040_000 => Object::Tree(entry.id()),
                0o120_000 => Object::Link(entry.id()),
                0o160_000 => return None,
                _ => Object::Blob(entry.id()),
            };
            Some((printable(entry.name_bytes()), object))
        });
        if trees.len() > MAX_CACHED_TREES {
            trees.clear();
        }
        Ok(trees
            .entry(id)
            .or_insert(Arc::new(objects.collect()))
            .clone())
    }

    fn blob(&self, id: Oid) -> Result<Content> {
        Ok(Content::plain(
            self.repository()
                .find_blob(id)
                .map_err(unreadable)?
                .content(),
        ))
    }

    /// Compares two trees, and never enters a subtree that is the same in both.
    fn compare(
        &self,
        dir: &RelPath,
        sides: [Option<Object>; 2],
        changed: &mut Vec<Changed>,
    ) -> Result<()> {
        let is_file = sides.map(|side| matches!(side, Some(Object::Blob(_) | Object::Link(_))));
        if is_file.contains(&true) {
            changed.push(Changed {
                path: dir.seen_from(&self.prefix),
                came_or_went: is_file[0] != is_file[1],
            });
        }
        let [old, new] = sides.map(|side| {
            if let Some(Object::Tree(id)) = side {
                self.listing(id)
            } else {
                Ok(Listing::default())
            }
        });
        let old = old?;
        let new = new?;
        let names: BTreeSet<&String> = old
            .keys()
            .chain(new.keys())
            .filter(|name| old.get(*name) != new.get(*name))
            .collect();
        for name in names {
            self.compare(
                &dir.join(name),
                [old.get(name).copied(), new.get(name).copied()],
                changed,
            )?;
        }
        Ok(())
    }
}

/// The project's files in one commit.
pub struct CommitFiles<'a> {
    commits: &'a Commits,
    root: Oid,
}

impl CommitFiles<'_> {
    pub fn changed_since(&self, earlier: Option<&Self>) -> Result<Vec<Changed>> {
        let mut changed = Vec::new();
        self.commits.compare(
            &RelPath::root(),
            [
                earlier.map(|earlier| Object::Tree(earlier.root)),
                Some(Object::Tree(self.root)),
            ],
            &mut changed,
        )?;
        Ok(changed)
    }

    fn is_outside(&self, path: &RelPath) -> bool {
        path.is_outside() && self.commits.prefix.join(path.as_str()).is_outside()
    }

    /// The object at a path from the top of the repository, through any links.
    fn object(&self, path: &RelPath, hops: usize) -> Result<Option<Object>> {
        let mut object = Object::Tree(self.root);
        let mut names = path.segments();
        let mut depth = 0;
        while let Some(name) = names.next() {
            let Object::Tree(id) = object else {
                return Ok(None);
            };
            object = match self.commits.listing(id)?.get(name) {
                Some(Object::Link(id)) if hops < MAX_LINK_HOPS => {
                    let dir = path
                        .segments()
                        .take(depth)
                        .fold(RelPath::root(), |dir, name| dir.join(name));
                    let target = dir.join(&printable(&self.commits.blob(*id)?.bytes));
                    return self.object(
                        &names.fold(target, |target, name| target.join(name)),
                        hops + 1,
                    );
                }
                Some(Object::Link(_)) | None => return Ok(None),
                Some(found) => *found,
            };
            depth += 1;
        }
        Ok(Some(object))
    }

    fn find(&self, path: &RelPath) -> Result<Option<Object>> {
        self.object(&self.commits.prefix.join(path.as_str()), 0)
    }
}

impl Files for CommitFiles<'_> {
    fn kind(&self, path: &RelPath) -> Option<FileKind> {
        match self.find(path).ok()? {
            _ if self.is_outside(path) => self.commits.disk.kind(path),
            Some(Object::Tree(_)) => Some(FileKind::Dir),
            found => found.map(|_| FileKind::File),
        }
    }

    fn read(&self, path: &RelPath) -> Result<Option<Content>> {
        match self.find(path)? {
            _ if self.is_outside(path) => self.commits.disk.read(path),
            Some(Object::Blob(id)) => self.commits.blob(id).map(Some),
            _ => Ok(None),
        }
    }

    fn list(&self, dir: &RelPath) -> Result<Vec<DirEntry>> {
        let Some(Object::Tree(id)) = self.find(dir)? else {
            return if self.is_outside(dir) {
                self.commits.disk.list(dir)
            } else {
                Ok(Vec::new())
            };
        };
        let listing = self.commits.listing(id)?;
        let entries = listing.iter().filter_map(|(name, object)| {
            let kind = match object {
                Object::Tree(_) => FileKind::Dir,
                Object::Blob(_) => FileKind::File,
                Object::Link(_) => self.kind(&dir.join(name))?,
            };
            Some(DirEntry {
                name: name.clone(),
                kind,
                linked: matches!(object, Object::Link(_)),
            })
        });
        Ok(entries.collect())
    }
}
