//! A read-only view of a project: on disk, in a commit, or with edits laid over it.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use super::text::{BYTE_ORDER_MARK, decode, without_byte_order_mark};
use super::{Diagnostic, Digest, RelPath, Result};

/// The largest configuration file that is parsed.
pub const MAX_TEXT_BYTES: u64 = 16 << 20;
/// How many symlinked folders a walk follows along one path. The limit ends symlink loops.
const MAX_LINKED_DIRS: u8 = 2;
const MAX_LINK_HOPS: usize = 16;

/// A file's bytes and mode.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Content {
    pub bytes: Arc<[u8]>,
    pub executable: bool,
}

impl Content {
    /// The bytes without carriage returns, so that files compare equal whichever line ends a
    /// checkout has.
    pub fn without_returns(&self) -> Vec<u8> {
        Vec::from_iter(self.bytes.iter().copied().filter(|byte| *byte != b'\r'))
    }
    pub fn plain(bytes: impl AsRef<[u8]>) -> Self {
        Self {
            bytes: bytes.as_ref().into(),
            executable: false,
        }
    }

    /// The text of the file at `path`, without any byte-order mark.
    pub fn text(&self, path: &RelPath) -> Result<&str> {
        decode(path, without_byte_order_mark(&self.bytes))
    }

    /// This file with other text. Its mode and any byte-order mark stay.
    pub fn with_text(&self, text: &str) -> Self {
        let mark = if self.bytes.starts_with(BYTE_ORDER_MARK) {
            BYTE_ORDER_MARK
        } else {
            &[]
        };
        Self {
            bytes: [mark, text.as_bytes()].concat().into(),
            executable: self.executable,
        }
    }

    pub fn digest(&self) -> Digest {
        Digest::of(&self.bytes)
    }
}

/// What stands at a path, once links are followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    File,
    Dir,
}

#[derive(Clone, Debug)]
pub struct DirEntry {
    pub name: String,
    /// What the entry is, or what it links to.
    pub kind: FileKind,
    pub linked: bool,
    /// Set if the entry cannot be read, because it is a broken link or a submodule that is not
    /// cloned.
    pub gap: Option<Gap>,
}

/// Why an entry of a folder cannot be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gap {
    BrokenLink,
    Submodule,
}

/// All files below a folder, and the entries there that cannot be read.
#[derive(Default)]
pub struct Survey {
    pub files: Vec<RelPath>,
    pub gaps: Vec<(RelPath, Gap)>,
}

/// A path that differs between two trees of files.
pub struct Changed {
    pub path: RelPath,
    pub how: PathChange,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PathChange {
    Edited,
    CameOrWent,
    /// The path is or was a symlink or a missing submodule. Any other path may therefore lead
    /// somewhere else now.
    Relinked,
}

/// Keeps what one file was parsed into.
pub type ParseSlot = Arc<OnceLock<Box<dyn Any + Send + Sync>>>;

/// A tree of files to read.
///
/// The working tree, a past commit, a change set laid over either, and a map in memory all
/// implement this trait. So the same code reads today's stacks, those of the base, and those that
/// an edit would give. All paths are relative to the project's root.
pub trait Files: Sync {
    fn kind(&self, path: &RelPath) -> Option<FileKind>;

    /// The file at `path`, if there is one.
    fn read(&self, path: &RelPath) -> Result<Option<Content>>;

    /// A folder's entries, by name. A missing folder has none.
    fn list(&self, dir: &RelPath) -> Result<Vec<DirEntry>>;

    fn digest(&self, path: &RelPath) -> Result<Option<Digest>> {
        Ok(self.read(path)?.map(|content| content.digest()))
    }

    /// The place to cache a file's parsed form. Only trees that meet the same file again and again,
    /// as from commit to commit, have one.
    fn parse_slot(&self, _path: &RelPath) -> Option<ParseSlot> {
        None
    }

    /// Where the symlink at `path` points. None if `path` is not a symlink. The caller must have
    /// resolved any symlinks in the folders above `path`.
    fn link(&self, _path: &RelPath) -> Option<RelPath> {
        None
    }

    /// A path with all symlinks resolved, so that each file has exactly one such path.
    fn real_path(&self, path: &RelPath) -> RelPath {
        let mut real = RelPath::root();
        let mut rest: Vec<String> = path.segments().rev().map(str::to_owned).collect();
        let mut hops = 0;
        while let Some(name) = rest.pop() {
            real = real.join(&name);
            if hops < MAX_LINK_HOPS
                && name != ".."
                && let Some(target) = self.link(&real)
            {
                hops += 1;
                rest.extend(target.segments().rev().map(str::to_owned));
                real = RelPath::root();
            }
        }
        real
    }

    /// A file's length, where that can be told without reading it.
    fn size(&self, _path: &RelPath) -> Option<u64> {
        None
    }

    fn is_file(&self, path: &RelPath) -> bool {
        self.kind(path) == Some(FileKind::File)
    }

    fn is_dir(&self, path: &RelPath) -> bool {
        self.kind(path) == Some(FileKind::Dir)
    }

    /// The text of a file that users write, if it is there and within the limit on size.
    fn text(&self, path: &RelPath) -> Result<Option<String>> {
        if let Some(bytes) = self.size(path) {
            check_text_size(path, bytes)?;
        }
        let Some(content) = self.read(path)? else {
            return Ok(None);
        };
        check_text_size(path, content.bytes.len() as u64)?;
        Ok(Some(content.text(path)?.to_owned()))
    }

    /// The text of a file that vend writes, which has no limit on its size. A missing file is
    /// empty.
    fn generated_text(&self, path: &RelPath) -> Result<String> {
        match self.read(path)? {
            Some(content) => Ok(content.text(path)?.to_owned()),
            None => Ok(String::new()),
        }
    }

    /// Every file below `dir`, in the folders that `enter` admits. A folder's files come before its
    /// subfolders'.
    fn walk(&self, dir: &RelPath, enter: &dyn Fn(&RelPath) -> bool) -> Result<Vec<RelPath>> {
        Ok(self.survey(dir, enter)?.files)
    }

    /// Like `walk`, with the places that could not be looked into.
    fn survey(&self, dir: &RelPath, enter: &dyn Fn(&RelPath) -> bool) -> Result<Survey> {
        let mut found = Survey::default();
        let mut pending = vec![(dir.clone(), 0)];
        while let Some((dir, links)) = pending.pop() {
            let first_subfolder = pending.len();
            for entry in self.list(&dir)? {
                let path = dir.join(&entry.name);
                let links = links + u8::from(entry.linked);
                if let Some(gap) = entry.gap {
                    if entry.kind == FileKind::File || enter(&path) {
                        found.gaps.push((path, gap));
                    }
                    continue;
                }
                match entry.kind {
                    FileKind::File => found.files.push(path),
                    FileKind::Dir
                        if links <= MAX_LINKED_DIRS && entry.name != ".git" && enter(&path) =>
                    {
                        pending.push((path, links));
                    }
                    FileKind::Dir => {}
                }
            }
            pending[first_subfolder..].reverse();
        }
        Ok(found)
    }
}

impl dyn Files + '_ {
    /// Parses a file, or returns the cached result. `parse` must depend only on the file's path and
    /// content.
    pub fn parse_once<T>(&self, path: &RelPath, parse: impl Fn() -> T) -> T
    where
        T: Any + Clone + Send + Sync,
    {
        let Some(slot) = self.parse_slot(path) else {
            return parse();
        };
        match slot.get_or_init(|| Box::new(parse())).downcast_ref::<T>() {
            Some(parsed) => parsed.clone(),
            None => parse(),
        }
    }
}

fn check_text_size(path: &RelPath, bytes: u64) -> Result<()> {
    if bytes <= MAX_TEXT_BYTES {
        return Ok(());
    }
    let message = format!(
        "the file is larger than the limit of {} MiB",
        MAX_TEXT_BYTES >> 20
    );
    Diagnostic::error(message)
        .at(path)
        .hint("split it into smaller files")
        .fail()
}

/// Whether text holds the markers that git leaves after a failed merge.
pub fn has_conflict_markers(text: &str) -> bool {
    text.starts_with("<<<<<<<") || text.contains("\n<<<<<<<")
}

/// The two versions of a text that has conflict markers, one for each side of the merge.
#[derive(Default)]
pub struct ConflictSides {
    pub ours: String,
    pub theirs: String,
}

impl ConflictSides {
    pub fn of(text: &str) -> Self {
        let mut sides = Self::default();
        let mut marker = ">>>>>>>";
        for line in text.split_inclusive('\n') {
            if let Some(next @ ("<<<<<<<" | "|||||||" | "=======" | ">>>>>>>")) = line.get(..7) {
                marker = next;
                continue;
            }
            if matches!(marker, "<<<<<<<" | ">>>>>>>") {
                sides.ours.push_str(line);
            }
            if matches!(marker, "=======" | ">>>>>>>") {
                sides.theirs.push_str(line);
            }
        }
        sides
    }
}

/// A line that tells git to leave paths out.
#[derive(Clone, Debug, Default)]
pub struct IgnoreRule {
    pub pattern: String,
    /// The file and line of the rule. The file may be outside the project.
    pub place: String,
}

/// Says which paths git is told to leave out.
pub trait IgnoreRules: Sync {
    /// The paths among `paths` that git ignores, each with its rule. A tracked file never counts as
    /// ignored.
    fn ignored_by(&self, paths: &[RelPath]) -> Result<BTreeMap<RelPath, IgnoreRule>>;

    fn ignored(&self, paths: &[RelPath]) -> Result<Vec<RelPath>> {
        Ok(self.ignored_by(paths)?.into_keys().collect())
    }
}

/// A commit to read the project's files from.
#[derive(Clone, Copy)]
pub enum PastCommit<'a> {
    Head,
    At(&'a str),
    /// The first parent of this commit.
    Before(&'a str),
}

/// Reads the project as earlier commits have it.
pub trait Past: Sync {
    /// Returns the project's files in a past commit, or `None` if there is no such commit.
    fn files_at(&self, commit: PastCommit<'_>) -> Result<Option<Box<dyn Files + '_>>>;

    /// The commits that changed a file or folder, newest first.
    fn changes_to(&self, path: &RelPath) -> Result<Vec<String>>;
}

#[derive(Clone, Default)]
pub struct MemoryFiles(pub BTreeMap<RelPath, Content>);

impl MemoryFiles {
    pub fn digests(&self) -> BTreeMap<RelPath, Digest> {
        self.0
            .iter()
            .map(|(name, content)| (name.clone(), content.digest()))
            .collect()
    }

    /// The files, with `dir` put in front of each path.
    pub fn placed(&self, dir: &RelPath) -> impl Iterator<Item = (RelPath, Content)> {
        self.0
            .iter()
            .map(|(name, content)| (dir.join(name.as_str()), content.clone()))
    }
}

impl FromIterator<(RelPath, Content)> for MemoryFiles {
    fn from_iter<I: IntoIterator<Item = (RelPath, Content)>>(files: I) -> Self {
        Self(files.into_iter().collect())
    }
}

impl Files for MemoryFiles {
    fn kind(&self, path: &RelPath) -> Option<FileKind> {
        if self.0.contains_key(path) {
            return Some(FileKind::File);
        }
        paths_below(&self.0, path).next().map(|_| FileKind::Dir)
    }

    fn read(&self, path: &RelPath) -> Result<Option<Content>> {
        Ok(self.0.get(path).cloned())
    }

    fn list(&self, dir: &RelPath) -> Result<Vec<DirEntry>> {
        let mut kinds = BTreeMap::new();
        for (rest, _) in paths_below(&self.0, dir) {
            match rest.split_once('/') {
                Some((name, _)) => kinds.insert(name, FileKind::Dir),
                None => kinds.insert(rest, FileKind::File),
            };
        }
        Ok(kinds
            .into_iter()
            .map(|(name, kind)| DirEntry {
                name: name.to_owned(),
                kind,
                linked: false,
                gap: None,
            })
            .collect())
    }
}

/// The entries of a map that lie below `dir`, by the rest of their path.
pub fn paths_below<'a, T>(
    map: &'a BTreeMap<RelPath, T>,
    dir: &'a RelPath,
) -> impl Iterator<Item = (&'a str, &'a T)> {
    let candidates = map
        .range(dir.clone()..)
        .take_while(|(path, _)| path.as_str().starts_with(dir.as_str()));
    candidates
        .filter_map(|(path, value)| Some((path.below(dir).filter(|rest| !rest.is_empty())?, value)))
}
