//! Reads a commit's files from the cache. A file that has not been fetched yet reads as empty, and
//! is noted so that the next round fetches it.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use git2::{OdbLookupFlags, Oid, Repository};
use sha1::{Digest, Sha1};

use super::remote::CachedRemote;
use crate::fetch::select::{Item, MAX_BYTES, Tree, too_large};
use crate::model::text::printable;
use crate::model::{Content, Diagnostic, RelPath, Result};

const MODE_DIR: i32 = 0o040_000;
const MODE_EXECUTABLE: i32 = 0o100_755;
const MODE_LINK: i32 = 0o120_000;
const MODE_SUBMODULE: i32 = 0o160_000;

/// A submodule's address, and the commit at which the parent repository has it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Submodule {
    pub url: String,
    pub commit: Oid,
}

/// What a read needed, and the cache does not have yet.
#[derive(Default)]
pub struct Lacking {
    /// The missing blobs, each with the URL of the remote to fetch it from.
    pub blobs: BTreeSet<(String, Oid)>,
    pub submodules: BTreeSet<Submodule>,
}

impl Lacking {
    pub fn is_empty(&self) -> bool {
        self.blobs.is_empty() && self.submodules.is_empty()
    }
}

/// One commit of a cached remote, with the submodules that are fetched so far.
pub struct CommitTree<'a> {
    remote: &'a CachedRemote<'a>,
    repository: &'a Repository,
    commit: Oid,
    submodules: &'a [(Submodule, CachedRemote<'a>)],
    needs: RefCell<Lacking>,
    /// The trees that have been parsed. Libgit2 caches only small trees, and would parse a large
    /// tree again for each of its files.
    trees: RefCell<HashMap<Oid, Rc<git2::Tree<'a>>>>,
}

/// Where a path of a commit leads.
enum PathTarget {
    Here {
        id: Oid,
        mode: i32,
    },
    /// The path leads into the submodule at `dir`, and `rest` is the path inside that submodule.
    Inside {
        dir: RelPath,
        commit: Oid,
        rest: RelPath,
    },
    Nowhere,
}

fn item(mode: i32) -> Item {
    match mode {
        MODE_DIR | MODE_SUBMODULE => Item::Dir,
        MODE_LINK => Item::Link,
        _ => Item::File,
    }
}

impl<'a> CommitTree<'a> {
    pub fn new(
        remote: &'a CachedRemote<'a>,
        repository: &'a Repository,
        commit: Oid,
        submodules: &'a [(Submodule, CachedRemote<'a>)],
    ) -> Self {
        Self {
            remote,
            repository,
            commit,
            submodules,
            needs: RefCell::default(),
            trees: RefCell::default(),
        }
    }

    pub fn into_lacking(self) -> Lacking {
        self.needs.into_inner()
    }

    fn sound<T>(&self, result: Result<T, git2::Error>) -> Result<T> {
        result.map_err(|error| self.remote.damaged(&error.message()))
    }

    fn tree(&self, id: Oid) -> Result<Rc<git2::Tree<'a>>> {
        if let Some(known) = self.trees.borrow().get(&id) {
            return Ok(known.clone());
        }
        let tree = Rc::new(self.sound(self.repository.find_tree(id))?);
        self.trees.borrow_mut().insert(id, tree.clone());
        Ok(tree)
    }

    fn find(&self, path: &RelPath) -> Result<PathTarget> {
        let mut id = self
            .sound(self.repository.find_commit(self.commit))?
            .tree_id();
        let mut mode = MODE_DIR;
        let mut dir = RelPath::root();
        for name in path.segments() {
            let tree = if mode == MODE_DIR {
                self.tree(id)?
            } else {
                return Ok(PathTarget::Nowhere);
            };
            let Some(entry) = tree.get_name(name) else {
                return Ok(PathTarget::Nowhere);
            };
            id = entry.id();
            mode = entry.filemode();
            dir = dir.join(name);
            if mode == MODE_SUBMODULE {
                let rest = path.seen_from(&dir);
                return Ok(PathTarget::Inside {
                    dir,
                    commit: id,
                    rest,
                });
            }
        }
        Ok(PathTarget::Here { id, mode })
    }

    /// Runs `ask` on the submodule at `dir`. None if the submodule has not been fetched yet.
    fn inside<T>(
        &self,
        dir: &RelPath,
        commit: Oid,
        ask: impl FnOnce(&CommitTree<'_>) -> Result<T>,
    ) -> Result<Option<T>> {
        let file = RelPath::new(".gitmodules");
        let modules = self.read(&file)?;
        let Some(url) = submodule_url(modules.text(&file)?, dir, self.remote.url()) else {
            if self.needs.borrow().is_empty() {
                return Diagnostic::error(format!(
                    "the submodule `{dir}` of {} has no address",
                    self.remote.url()
                ))
                .hint("exclude its folder")
                .fail();
            }
            return Ok(None);
        };
        let wanted = Submodule { url, commit };
        let Some((_, remote)) = self
            .submodules
            .iter()
            .find(|(submodule, _)| *submodule == wanted)
        else {
            self.needs.borrow_mut().submodules.insert(wanted);
            return Ok(None);
        };
        let repository = remote.open()?;
        let tree = CommitTree::new(remote, &repository, commit, self.submodules);
        let answer = ask(&tree);
        let lacking = tree.into_lacking();
        let mut needs = self.needs.borrow_mut();
        needs.blobs.extend(lacking.blobs);
        needs.submodules.extend(lacking.submodules);
        answer.map(Some)
    }
}

impl Tree for CommitTree<'_> {
    fn item(&self, path: &RelPath) -> Result<Option<Item>> {
        Ok(match self.find(path)? {
            PathTarget::Here { mode, .. } => Some(item(mode)),
            PathTarget::Inside { dir, commit, rest } => self
                .inside(&dir, commit, |tree| tree.item(&rest))?
                .flatten(),
            PathTarget::Nowhere => None,
        })
    }

    fn list(&self, dir: &RelPath) -> Result<Vec<(String, Item)>> {
        Ok(match self.find(dir)? {
            PathTarget::Here { id, .. } => self
                .tree(id)?
                .iter()
                .map(|entry| (printable(entry.name_bytes()), item(entry.filemode())))
                .collect(),
            PathTarget::Inside { dir, commit, rest } => self
                .inside(&dir, commit, |tree| tree.list(&rest))?
                .unwrap_or_default(),
            PathTarget::Nowhere => Vec::new(),
        })
    }

    fn outline(&self, path: &RelPath) -> Result<Content> {
        Ok(Content::plain(match self.find(path)? {
            PathTarget::Here { id, mode } => format!("{id} {mode}"),
            PathTarget::Inside { commit, .. } => commit.to_string(),
            PathTarget::Nowhere => String::new(),
        }))
    }

    fn read(&self, path: &RelPath) -> Result<Content> {
        let (id, mode) = match self.find(path)? {
            PathTarget::Here { id, mode } => (id, mode),
            PathTarget::Inside { dir, commit, rest } => {
                return Ok(self
                    .inside(&dir, commit, |tree| tree.read(&rest))?
                    .unwrap_or_else(|| Content::plain("")));
            }
            PathTarget::Nowhere => {
                return Diagnostic::error(format!("cannot find `{path}` in {}", self.remote.url()))
                    .hint("exclude it; its name may not be UTF-8")
                    .fail();
            }
        };
        let store = self.sound(self.repository.odb())?;
        // Otherwise each blob that is not there yet would have the cache's folder listed again.
        if !store.exists_ext(id, OdbLookupFlags::NO_REFRESH) {
            let url = self.remote.url().to_owned();
            self.needs.borrow_mut().blobs.insert((url, id));
            return Ok(Content::plain(""));
        }
        let (size, _) = self.sound(store.read_header(id))?;
        if size > MAX_BYTES {
            return too_large(path.as_str()).fail();
        }
        let blob = self.sound(store.read(id))?;
        let header = format!("blob {}\0", blob.len());
        if Sha1::new_with_prefix(header)
            .chain_update(blob.data())
            .finalize()[..]
            != *id.as_bytes()
        {
            return Err(self
                .remote
                .damaged(&format!("`{path}` does not match its id")));
        }
        Ok(Content {
            bytes: blob.data().into(),
            executable: mode == MODE_EXECUTABLE,
        })
    }
}

/// The address that `.gitmodules` gives a folder, with a relative one resolved against `parent`.
fn submodule_url(modules: &str, dir: &RelPath, parent: &str) -> Option<String> {
    let value = |section: &str, key: &str| {
        let mut pairs = section.lines().filter_map(|line| line.split_once('='));
        pairs
            .find(|(name, _)| name.trim().eq_ignore_ascii_case(key))
            .map(|(_, value)| value.trim().trim_matches('"').to_owned())
    };
    let section = modules
        .split("[submodule")
        .find(|section| value(section, "path").is_some_and(|path| RelPath::new(&path) == *dir))?;
    let url = value(section, "url")?;
    if !url.starts_with("./") && !url.starts_with("../") {
        return Some(url);
    }
    let mut resolved = parent.trim_end_matches('/').to_owned();
    for part in url.split('/').filter(|part| *part != ".") {
        match part {
            ".." => resolved.truncate(
                resolved
                    .rfind('/')
                    .or(resolved.rfind(':').map(|colon| colon + 1))?,
            ),
            _ if resolved.ends_with(':') => resolved.push_str(part),
            _ => resolved = format!("{resolved}/{part}"),
        }
    }
    Some(resolved)
}
