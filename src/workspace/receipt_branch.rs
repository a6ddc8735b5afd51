//! The branch that holds receipts. It is read and written as objects and refs alone, so the working
//! tree, the index and the current branch are never touched.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use git2::build::TreeUpdateBuilder;
use git2::{ErrorClass, ErrorCode, FileMode, Oid, Repository, Signature, Tree, TreeEntry};
use rayon::prelude::*;

use crate::history::receipt::{self, BRANCH, FETCH_COMMAND, ReceiptFile, Receipts};
use crate::model::encoding::printable;
use crate::model::{Cause, Diagnostic, Error, ProjectEnv, RelPath, Result, Severity};
use crate::sys::interrupt;

pub const LOCAL: &str = "refs/heads/vend-applied";
pub const FETCHED: &str = "refs/remotes/origin/vend-applied";

/// How many of the newest commits are searched for one that takes receipts away.
const COMMITS_SEARCHED: usize = 200;

/// Lines by the path of their file.
pub type Lines = BTreeMap<RelPath, Vec<Vec<u8>>>;

/// Where the two copies of the branch stand.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Tips {
    pub local: Option<Oid>,
    pub fetched: Option<Oid>,
}

/// The local branch, together with what was last fetched of `origin`'s.
pub struct ReceiptBranch {
    repository: Repository,
    git_dir: PathBuf,
}

fn failed(error: git2::Error) -> Error {
    Diagnostic::error(format!(
        "cannot use the branch {BRANCH}: {}",
        error.message()
    ))
    .hint(format!(
        "if objects are missing, run `{FETCH_COMMAND} --refetch --no-filter`"
    ))
    .caused_by(Cause::Unreachable)
    .into()
}

fn lines_of(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes
        .split(|byte| *byte == b'\n')
        .filter(|line| !line.is_empty())
}

/// A tree that a partial clone lacks is "not found" too, but is an error.
fn entry_at(tree: &Tree, path: &RelPath) -> Result<Option<TreeEntry<'static>>, git2::Error> {
    match tree.get_path(path.as_str().as_ref()) {
        Ok(entry) => Ok(Some(entry)),
        Err(error) if error.code() == ErrorCode::NotFound && error.class() == ErrorClass::Tree => {
            Ok(None)
        }
        Err(error) => Err(error),
    }
}

impl ReceiptBranch {
    /// None outside a git repository.
    pub fn open(env: &ProjectEnv) -> Result<Option<Self>> {
        let Some(top) = &env.git_top else {
            return Ok(None);
        };
        let repository = Repository::open(top.under(&env.root)).map_err(failed)?;
        Ok(Some(Self {
            git_dir: repository.path().to_owned(),
            repository,
        }))
    }

    pub fn tips(&self) -> Result<Tips> {
        let tip = |name| match self.repository.refname_to_id(name) {
            Ok(tip) => Ok(Some(tip)),
            Err(error) if error.code() == ErrorCode::NotFound => Ok(None),
            Err(error) => Err(failed(error)),
        };
        Ok(Tips {
            local: tip(LOCAL)?,
            fetched: tip(FETCHED)?,
        })
    }

    /// Whether the local branch has nothing that was not fetched.
    pub fn is_all_pushed(&self, tips: Tips) -> bool {
        tips.fetched
            .is_some_and(|fetched| tips.local.is_none_or(|local| self.contains(fetched, local)))
    }

    fn contains(&self, tip: Oid, commit: Oid) -> bool {
        tip == commit || self.repository.graph_descendant_of(tip, commit) == Ok(true)
    }

    fn tree(&self, commit: Oid) -> Result<Tree<'_>> {
        self.repository
            .find_commit(commit)
            .and_then(|commit| commit.tree())
            .map_err(failed)
    }

    /// The receipts in some folders, from both copies. `wanted` picks files by name.
    pub fn read(&self, folders: &[RelPath], wanted: &dyn Fn(&str) -> bool) -> Result<Receipts> {
        let Tips { local, fetched } = self.tips()?;
        let mut blobs: BTreeMap<RelPath, Vec<Oid>> = BTreeMap::new();
        for tip in fetched.into_iter().chain(local) {
            for folder in folders {
                let Some(entry) = entry_at(&self.tree(tip)?, folder).map_err(failed)? else {
                    continue;
                };
                for file in &self.repository.find_tree(entry.id()).map_err(failed)? {
                    let name = printable(file.name_bytes());
                    if name.ends_with(".jsonl") && wanted(&name) {
                        blobs.entry(folder.join(&name)).or_default().push(file.id());
                    }
                }
            }
        }
        // A repository cannot be shared between threads.
        let git_dir = &self.git_dir;
        let blobs: Vec<(RelPath, Vec<Oid>)> = blobs.into_iter().collect();
        let share = blobs.len().div_ceil(rayon::current_num_threads()).max(1);
        let parts = blobs.par_chunks(share).map(|part| {
            let repository = Repository::open(git_dir)?;
            let mut receipts = Receipts::default();
            for (path, copies) in part {
                receipts.add(read_file(&repository, path, copies)?);
            }
            Ok(receipts)
        });
        let parts: Vec<Receipts> = parts.collect::<Result<_, git2::Error>>().map_err(failed)?;
        Ok(parts
            .into_iter()
            .reduce(Receipts::joined)
            .unwrap_or_default())
    }

    /// The lines that `one` has and `other` lacks.
    fn only_in(&self, one: Oid, other: Oid) -> Result<Lines> {
        let diff = self
            .repository
            .diff_tree_to_tree(Some(&self.tree(other)?), Some(&self.tree(one)?), None)
            .map_err(failed)?;
        let mut lines = Lines::new();
        for delta in diff.deltas() {
            let path = RelPath::new(&printable(
                delta.new_file().path_bytes().unwrap_or_default(),
            ));
            let theirs = self.bytes(delta.old_file().id())?;
            let theirs: HashSet<&[u8]> = lines_of(&theirs).collect();
            let own = self.bytes(delta.new_file().id())?;
            // A damaged line is meant to be taken out.
            let missing: Vec<Vec<u8>> = lines_of(&own)
                .filter(|line| !theirs.contains(line) && receipt::is_line(line))
                .map(<[u8]>::to_vec)
                .collect();
            if !missing.is_empty() {
                lines.insert(path, missing);
            }
        }
        Ok(lines)
    }

    fn bytes(&self, blob: Oid) -> Result<Vec<u8>> {
        if blob.is_zero() {
            return Ok(Vec::new());
        }
        Ok(self
            .repository
            .find_blob(blob)
            .map_err(failed)?
            .content()
            .to_vec())
    }

    /// Makes the local branch the fetched one with all that only it has, and then `new`. False if
    /// another process moved it meanwhile, so that nothing changed.
    pub fn append(&self, tips: Tips, new: &Lines) -> Result<bool> {
        let (base, mut lines) = match (tips.local, tips.fetched) {
            (Some(local), Some(fetched)) if !self.contains(local, fetched) => {
                (Some(fetched), self.only_in(local, fetched)?)
            }
            (local, fetched) => (local.or(fetched), Lines::new()),
        };
        for (path, more) in new {
            lines
                .entry(path.clone())
                .or_default()
                .extend(more.iter().cloned());
        }
        let tip = if lines.is_empty() {
            base
        } else {
            Some(self.commit(base, &lines).map_err(failed)?)
        };
        match tip {
            Some(tip) if Some(tip) != tips.local => self.move_ref(LOCAL, tips.local, tip),
            _ => Ok(true),
        }
    }

    fn commit(&self, base: Option<Oid>, lines: &Lines) -> Result<Oid, git2::Error> {
        let repository = &self.repository;
        let parent = base.map(|base| repository.find_commit(base)).transpose()?;
        let old = match &parent {
            Some(parent) => parent.tree()?,
            None => repository.find_tree(repository.treebuilder(None)?.write()?)?,
        };
        let mut update = TreeUpdateBuilder::new();
        for (path, lines) in lines {
            let mut bytes = match entry_at(&old, path)? {
                Some(entry) => repository.find_blob(entry.id())?.content().to_vec(),
                None => Vec::new(),
            };
            if bytes.last().is_some_and(|last| *last != b'\n') {
                bytes.push(b'\n');
            }
            for line in lines {
                bytes.extend(line);
                bytes.push(b'\n');
            }
            update.upsert(path.as_str(), repository.blob(&bytes)?, FileMode::Blob);
        }
        let tree = repository.find_tree(update.create_updated(repository, &old)?)?;
        let signature = repository
            .signature()
            .or_else(|_| Signature::now("vend", "vend@localhost"))?;
        repository.commit(
            None,
            &signature,
            &signature,
            "Record receipts",
            &tree,
            &Vec::from_iter(&parent),
        )
    }

    /// False if the ref is no longer at `from`, or another process holds it.
    pub fn move_ref(&self, name: &str, from: Option<Oid>, to: Oid) -> Result<bool> {
        let _uninterrupted = interrupt::defer();
        match self.repository.reference_matching(
            name,
            to,
            true,
            from.unwrap_or(Oid::ZERO_SHA1),
            "vend applied",
        ) {
            Ok(_) => Ok(true),
            Err(error)
                if matches!(
                    error.code(),
                    ErrorCode::Modified | ErrorCode::Locked | ErrorCode::Exists
                ) =>
            {
                Ok(false)
            }
            Err(error) => Err(failed(error)),
        }
    }

    /// Says so if `origin`'s branch no longer has receipts that it had when this clone fetched it.
    pub fn forced_update(&self, tip: Oid) -> Result<Option<Diagnostic>> {
        let log = self.repository.reflog(FETCHED).map_err(failed)?;
        for entry in log.iter().filter(|entry| {
            entry
                .message_bytes()
                .is_some_and(|message| message.ends_with(b"forced-update"))
        }) {
            let earlier = entry.id_old();
            if self.repository.find_commit(earlier).is_ok()
                && let Some(loss) = self.loss(earlier, tip)?
            {
                return Ok(Some(loss));
            }
        }
        Ok(None)
    }

    /// Says so if a recent commit took away receipts that have not come back.
    pub fn removal(&self, tip: Oid) -> Result<Option<Diagnostic>> {
        let parent = |commit: &Oid| {
            Some(
                self.repository
                    .find_commit(*commit)
                    .ok()?
                    .parent(0)
                    .ok()?
                    .id(),
            )
        };
        for commit in std::iter::successors(Some(tip), parent).take(COMMITS_SEARCHED) {
            if let Some(before) = parent(&commit)
                && !self.only_in(before, commit)?.is_empty()
                && let Some(loss) = self.loss(before, tip)?
            {
                return Ok(Some(loss));
            }
        }
        Ok(None)
    }

    fn loss(&self, earlier: Oid, tip: Oid) -> Result<Option<Diagnostic>> {
        let lost = self.only_in(earlier, tip)?;
        if lost.is_empty() {
            return Ok(None);
        }
        let has_failure = |(path, lines): (&RelPath, &Vec<Vec<u8>>)| {
            ReceiptFile::parse(path, &lines.join(&b'\n'))
                .receipts
                .iter()
                .any(|receipt| !receipt.is_success())
        };
        let severity = if lost.iter().any(has_failure) {
            Severity::Error
        } else {
            Severity::Warning
        };
        Ok(Some(
            Diagnostic::new(
                severity,
                format!(
                    "{BRANCH} was rewritten: it lacks receipts that it had at {:.7}",
                    earlier.to_string()
                ),
            )
            .hint(format!(
                "to put them back: `vend applied --push && git branch --force {BRANCH} {earlier} \
                 && vend applied --push`"
            ))
            .hint("have the forge protect the branch from forced pushes"),
        ))
    }
}

/// A line that both copies have counts once.
fn read_file(
    repository: &Repository,
    path: &RelPath,
    copies: &[Oid],
) -> Result<ReceiptFile, git2::Error> {
    let (Some(first), Some(last)) = (copies.first(), copies.last()) else {
        return Ok(ReceiptFile::default());
    };
    let fetched = repository.find_blob(*first)?;
    let mut file = ReceiptFile::parse(path, fetched.content());
    if last != first {
        let known: HashSet<&[u8]> = lines_of(fetched.content()).collect();
        let local = repository.find_blob(*last)?;
        let own: Vec<&[u8]> = lines_of(local.content())
            .filter(|line| !known.contains(line))
            .collect();
        let own = ReceiptFile::parse(path, &own.join(&b'\n'));
        file.receipts.extend(own.receipts);
        file.unreadable.extend(own.unreadable);
    }
    Ok(file)
}
