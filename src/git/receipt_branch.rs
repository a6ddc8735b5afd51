//! The branch that holds receipts. It is read and written as objects and refs alone, so the working
//! tree, the index and the current branch are never touched.

use std::collections::BTreeSet;
use std::collections::{BTreeMap, HashSet};
use std::sync::Mutex;

use git2::Oid;
use rayon::prelude::*;

use super::objects::Object;
use super::repo::Repo;
use super::{Pushed, Remote};
use crate::history::receipt::{self, BRANCH, ReceiptFile, Receipts};
use crate::model::{Content, Diagnostic, RelPath, Result, Severity};

pub const LOCAL: &str = "refs/heads/vend-applied";
const EMPTY_TREE: &str = "4b825dc642cb6eb9a060e54bf8d69288fbee4904";

/// How many of the branch's newest commits are searched for a commit that removed receipts.
const COMMITS_SEARCHED: usize = 200;

/// Lines by the path of their file.
pub type Lines = BTreeMap<RelPath, Vec<Vec<u8>>>;

/// The newest commit of the local branch, and that of the remote's branch as last fetched.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Tips {
    pub local: Option<Oid>,
    pub fetched: Option<Oid>,
}

/// The local branch, together with what was last fetched of the remote's branch.
#[derive(Clone, Copy)]
pub struct ReceiptBranch<'a>(pub &'a Repo);

fn lines_of(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes
        .split(|byte| *byte == b'\n')
        .filter(|line| !line.is_empty())
}

impl ReceiptBranch<'_> {
    /// The remote-tracking branch. None if nothing has been fetched.
    fn fetched_ref(self) -> Result<Option<String>> {
        Ok(self
            .0
            .tracked_remote()?
            .map(|remote| format!("refs/remotes/{remote}/{BRANCH}")))
    }

    pub fn tips(self) -> Result<Tips> {
        let fetched = match self.fetched_ref()? {
            Some(name) => self.0.tip(&name)?,
            None => None,
        };
        Ok(Tips {
            local: self.0.tip(LOCAL)?,
            fetched,
        })
    }

    /// Whether the remote's branch, as last fetched, has every commit of the local branch.
    pub fn is_all_pushed(self, tips: Tips) -> Result<bool> {
        match tips.fetched.zip(tips.local) {
            Some((fetched, local)) => self.0.contains(fetched, local),
            None => Ok(tips.fetched.is_some()),
        }
    }

    /// The object at a path of a commit.
    fn find(self, commit: Oid, path: &RelPath) -> Result<Option<Object>> {
        let mut found = Some(Object::Tree(self.0.commit(commit)?.tree));
        for name in path.segments() {
            let Some(Object::Tree(tree)) = found else {
                return Ok(None);
            };
            found = self.0.objects()?.listing(tree)?.get(name);
        }
        Ok(found)
    }

    /// The content of a receipt file, which is empty if the file is missing. In a blobless clone
    /// this makes git fetch the receipts, since no command can go on without them.
    fn content(self, object: Option<Object>) -> Result<Content> {
        static FETCHING: Mutex<()> = Mutex::new(());
        let Some(Object::Blob(id)) = object else {
            return Ok(Content::plain(""));
        };
        self.0.blob(id).or_else(|error| {
            let _only_one = FETCHING.lock();
            if self.0.blob(id).is_err() {
                // Git fetches all the blobs of a diff at once.
                let tip = self.tips()?.fetched.ok_or(error)?.to_string();
                self.0
                    .run(&["diff", "--shortstat", EMPTY_TREE, &tip, "--"])?;
            }
            self.0.blob(id)
        })
    }

    /// Reads the receipts in some folders, from both the local and the fetched branch. `wanted`
    /// picks the files by name.
    pub fn read(self, folders: &[RelPath], wanted: &dyn Fn(&str) -> bool) -> Result<Receipts> {
        let Tips { local, fetched } = self.tips()?;
        let mut files: BTreeMap<RelPath, Vec<Object>> = BTreeMap::new();
        for tip in fetched.into_iter().chain(local) {
            for folder in folders {
                let Some(Object::Tree(tree)) = self.find(tip, folder)? else {
                    continue;
                };
                for (name, object) in self.0.objects()?.listing(tree)?.iter() {
                    if name.ends_with(".jsonl") && wanted(&name) {
                        files.entry(folder.join(&name)).or_default().push(object);
                    }
                }
            }
        }
        let add = |mut receipts: Receipts, (path, copies): (&RelPath, &Vec<Object>)| {
            receipts.add(self.read_file(path, copies)?);
            Ok(receipts)
        };
        files
            .par_iter()
            .try_fold(Receipts::default, add)
            .try_reduce(Receipts::default, |one, other| Ok(one.joined(other)))
    }

    /// The folder of every project that has receipts in either copy of the branch.
    pub fn projects(self) -> Result<BTreeSet<RelPath>> {
        let Tips { local, fetched } = self.tips()?;
        let root = RelPath::root();
        let mut projects = BTreeSet::new();
        for tip in fetched.into_iter().chain(local) {
            self.0
                .objects()?
                .compare(&root, None, self.find(tip, &root)?, &mut |path, _, _| {
                    if receipt::folder(&path.parent()) == *path {
                        projects.insert(path.parent());
                    }
                })?;
        }
        Ok(projects)
    }

    /// Parses a file of receipts from its copies on the local and the fetched branch. A line that
    /// both copies have counts once.
    fn read_file(self, path: &RelPath, copies: &[Object]) -> Result<ReceiptFile> {
        let fetched = self.content(copies.first().copied())?;
        let mut file = ReceiptFile::parse(path, &fetched.bytes);
        if copies.last() != copies.first() {
            let known: HashSet<&[u8]> = lines_of(&fetched.bytes).collect();
            let local = self.content(copies.last().copied())?;
            let own: Vec<&[u8]> = lines_of(&local.bytes)
                .filter(|line| !known.contains(line))
                .collect();
            let own = ReceiptFile::parse(path, &own.join(&b'\n'));
            file.receipts.extend(own.receipts);
            file.unreadable.extend(own.unreadable);
        }
        Ok(file)
    }

    /// The receipt lines that the commit `one` has and the commit `other` lacks.
    fn only_in(self, one: Oid, other: Oid) -> Result<Lines> {
        let root = RelPath::root();
        let mut changed = Vec::new();
        self.0.objects()?.compare(
            &root,
            self.find(other, &root)?,
            self.find(one, &root)?,
            &mut |path, theirs, own| changed.push((path.clone(), theirs, own)),
        )?;
        let mut lines = Lines::new();
        for (path, theirs, own) in changed {
            let (theirs, own) = (self.content(theirs)?, self.content(own)?);
            if own.bytes.ends_with(b"\n") && theirs.bytes.starts_with(&own.bytes) {
                continue;
            }
            let theirs: HashSet<&[u8]> = lines_of(&theirs.bytes).collect();
            // A damaged line is meant to be taken out.
            let missing: Vec<Vec<u8>> = lines_of(&own.bytes)
                .filter(|line| !theirs.contains(line) && receipt::is_line(line))
                .map(<[u8]>::to_vec)
                .collect();
            if !missing.is_empty() {
                lines.insert(path, missing);
            }
        }
        Ok(lines)
    }

    /// Rebuilds the local branch from the fetched one, the lines that only the local branch has,
    /// and the `new` lines. False if another process moved the branch meanwhile, so that nothing
    /// changed.
    pub fn append(self, tips: Tips, new: &Lines) -> Result<bool> {
        let (base, mut lines) = match (tips.local, tips.fetched) {
            (Some(local), Some(fetched)) if !self.0.contains(local, fetched)? => {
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
            Some(self.0.commit_tree(
                &self.write_tree(base, &lines)?,
                base,
                "Record receipts\n",
                self.0,
            )?)
        };
        match tip {
            Some(tip) if Some(tip) != tips.local => self.0.move_ref(LOCAL, tips.local, tip),
            _ => Ok(true),
        }
    }

    /// Writes the tree of `base` with lines added to its files, and gives the tree's id.
    ///
    /// `git fast-import` writes any number of files in one process. It cannot sign, so only the
    /// tree of its commit is used, and the last `reset` keeps its ref from being written.
    fn write_tree(self, base: Option<Oid>, lines: &Lines) -> Result<String> {
        let from = base
            .map(|base| format!("from {base}\n"))
            .unwrap_or_default();
        let mut stream =
            format!("commit refs/vend/draft\ncommitter vend <> 0 +0000\ndata 0\n{from}")
                .into_bytes();
        for (path, lines) in lines {
            let old = base
                .map(|base| self.find(base, path))
                .transpose()?
                .flatten();
            let mut bytes = self.content(old)?.bytes.to_vec();
            if bytes.last().is_some_and(|last| *last != b'\n') {
                bytes.push(b'\n');
            }
            for line in lines {
                bytes.extend(line);
                bytes.push(b'\n');
            }
            let quoted = path
                .as_str()
                .replace('\\', r"\\")
                .replace('"', "\\\"")
                .replace('\n', r"\n");
            stream.extend(format!("M 100644 inline \"{quoted}\"\ndata {}\n", bytes.len()).bytes());
            stream.extend(bytes);
        }
        stream.extend(b"ls \"\"\n\nreset refs/vend/draft\ndone\n");
        // The answer to `ls` is `040000 tree ID`.
        let answer = self
            .0
            .run_with_input(&["fast-import", "--quiet", "--done"], &stream)?;
        Ok(answer
            .split_whitespace()
            .nth(2)
            .unwrap_or_default()
            .to_owned())
    }

    /// Pushes the local branch, which stands at `local`. The push is never forced.
    pub fn push(self, remote: &Remote<'_>, local: Oid) -> Result<Pushed> {
        let pushed = remote.push(&format!("{local}:{LOCAL}"), &["--no-verify"])?;
        // Git does this itself only in a clone that fetches every branch.
        let fetched = remote.tip(BRANCH)?;
        if fetched != Some(local) {
            self.0.move_ref(&remote.tracking(BRANCH), fetched, local)?;
        }
        Ok(pushed)
    }

    /// Returns a warning if the remote's branch has lost receipts that it had at this clone's
    /// previous fetch, as after a forced push.
    pub fn forced_update(self, tip: Oid) -> Result<Option<Diagnostic>> {
        let Some(name) = self.fetched_ref()? else {
            return Ok(None);
        };
        let log = self.0.run(&[
            "log",
            "--walk-reflogs",
            "--no-show-signature",
            "--format=%gs",
            &name,
            "--",
        ])?;
        for (index, _) in log
            .lines()
            .enumerate()
            .filter(|(_, entry)| entry.ends_with("forced-update"))
        {
            if let Some(earlier) = self.0.find_commit(&format!("{name}@{{{}}}", index + 1))?
                && let Some(loss) = self.loss(earlier, tip)?
            {
                return Ok(Some(loss));
            }
        }
        Ok(None)
    }

    /// Reports a recent commit that took away receipts which have not come back. The search ends at a commit
    /// for which `was_searched` is true, so one new receipt costs one comparison.
    pub fn removal(
        self,
        tip: Oid,
        was_searched: impl Fn(Oid) -> bool,
    ) -> Result<Option<Diagnostic>> {
        let mut commit = tip;
        for _ in 0..COMMITS_SEARCHED {
            if was_searched(commit) {
                break;
            }
            let Some(before) = self.0.parent(commit)? else {
                break;
            };
            if !self.only_in(before, commit)?.is_empty()
                && let Some(loss) = self.loss(before, tip)?
            {
                return Ok(Some(loss));
            }
            commit = before;
        }
        Ok(None)
    }

    fn loss(self, earlier: Oid, tip: Oid) -> Result<Option<Diagnostic>> {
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
