//! `vend.lock`: for each vendored folder, where its files came from and what they hold.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry as Slot;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::filter::{Algorithm, Filter};
use super::target::{Part, Target};
use crate::model::address::normalised;
use crate::model::family::Family;
use crate::model::files::{ConflictSides, has_conflict_markers};
use crate::model::generated::is_generated;
use crate::model::retry::Retry;
use crate::model::source::Origin;
use crate::model::{
    ChangeSet, ComponentId, Diagnostic, Digest, Files, RelPath, Result, Source, Version,
};
use crate::syntax::yaml::typed;

pub const LOCK_FILE: &str = "vend.lock";
const FORMAT: u32 = 1;
const HEADER: &str = "# Written by vend. Commit it, and do not edit it.\n";

/// What a remote source was when it was fetched.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Revision {
    Commit(String),
    Digest(Digest),
}

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Commit(commit) => f.write_str(commit),
            Self::Digest(digest) => digest.fmt(f),
        }
    }
}

/// The whole file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lock {
    format: u32,
    #[serde(default)]
    pub targets: BTreeMap<RelPath, LockedTarget>,
    /// Versions whose files were removed. They come back only as they were, and what is left in
    /// their folders is no version.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub pruned: BTreeMap<RelPath, PrunedTarget>,
    /// The commit or digest of each version of a module that is pinned but not vendored, by its
    /// address.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub remotes: BTreeMap<String, BTreeMap<Version, String>>,
}

/// What is kept of a version whose files were removed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PrunedTarget {
    pub sources: Vec<LockedSource>,
    pub digest: Digest,
}

/// One vendored folder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LockedTarget {
    pub component: ComponentId,
    /// Set for a version folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<Version>,
    pub sources: Vec<LockedSource>,
    /// Files that had local edits when the folder was adopted, and are locked with them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub edited: Vec<RelPath>,
    pub files: BTreeMap<RelPath, Digest>,
}

/// One source of a folder: what was asked of it, and the revision that it gave.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LockedSource {
    pub source: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<Version>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub range: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    commit: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    digest: Option<Digest>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    filter: Option<Algorithm>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    include: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    exclude: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    filename: Option<RelPath>,
}

impl LockedSource {
    pub fn new(part: &Part, revision: Revision) -> Self {
        let (commit, digest) = match revision {
            Revision::Commit(commit) => (Some(commit), None),
            Revision::Digest(digest) => (None, Some(digest)),
        };
        Self {
            source: part.source.to_string(),
            version: part.version.clone(),
            range: part.range.clone(),
            commit,
            digest,
            filter: Some(part.filter.algorithm)
                .filter(|algorithm| *algorithm != Algorithm::default()),
            include: part.filter.include.clone(),
            exclude: part.filter.exclude.clone(),
            filename: part.filename.clone(),
        }
    }

    pub fn revision(&self) -> Option<Revision> {
        self.commit
            .clone()
            .map(Revision::Commit)
            .or(self.digest.map(Revision::Digest))
    }

    pub fn filter(&self) -> Filter {
        Filter {
            algorithm: self.filter.unwrap_or_default(),
            include: self.include.clone(),
            exclude: self.exclude.clone(),
        }
    }

    /// Whether `source` names the same content, however it is spelled.
    pub fn names(&self, source: &Source) -> bool {
        let git = |source: &Source| match &source.origin {
            Origin::Git { remote, reference } => Some((
                remote.url.trim_end_matches(".git").to_owned(),
                reference.clone(),
            )),
            _ => None,
        };
        self.source == source.to_string()
            || git(source).is_some_and(|wanted| {
                Source::parse(&self.source).ok().and_then(|own| git(&own)) == Some(wanted)
            })
    }

    /// Whether `part` asks for the same files.
    pub fn is_for(&self, part: &Part) -> bool {
        self.source == part.source.to_string()
            && self.filename == part.filename
            && self.filter() == part.filter
    }
}

impl LockedTarget {
    pub fn member(&self, path: &RelPath) -> Option<(Family, Version)> {
        let version = self.version.clone()?;
        Some((Family::around(path, &version)?, version))
    }

    pub fn digest(&self) -> Digest {
        Digest::of_tree(&self.files)
    }

    pub fn is_for(&self, target: &Target) -> bool {
        self.sources.len() == target.parts.len()
            && self
                .sources
                .iter()
                .zip(&target.parts)
                .all(|(locked, part)| locked.is_for(part))
    }

    /// The target that restores this entry. The lock holds no credentials, so `declared` parts lend
    /// theirs.
    pub fn target(&self, path: &RelPath, declared: &[Part]) -> Result<Target> {
        let lock_file = RelPath::new(LOCK_FILE);
        let parts = self.sources.iter().enumerate().map(|(rank, locked)| {
            let twin = declared
                .iter()
                .find(|part| part.source.to_string() == locked.source);
            Ok(Part {
                source: twin
                    .map_or_else(
                        || Source::parse(&locked.source),
                        |twin| Ok(twin.source.clone()),
                    )
                    .map_err(|error| error.or_at(Some((&lock_file).into())))?,
                filter: locked.filter(),
                filename: locked.filename.clone(),
                version: locked.version.clone(),
                range: locked.range.clone(),
                retry: twin.map_or_else(Retry::default, |twin| twin.retry),
                rank: twin.map_or(rank, |twin| twin.rank),
                location: Some((&lock_file).into()),
            })
        });
        Ok(Target {
            path: path.clone(),
            component: self.component.clone(),
            member: self.member(path),
            parts: parts.collect::<Result<_>>()?,
        })
    }
}

/// Whether reading may repair the marks of a merge conflict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conflicts {
    Refuse,
    KeepBoth,
}

impl Lock {
    pub fn load(files: &dyn Files, conflicts: Conflicts) -> Result<Self> {
        let path = RelPath::new(LOCK_FILE);
        let Some(content) = files.read(&path)? else {
            return Ok(Self::default());
        };
        let text = content.text(&path)?;
        match (has_conflict_markers(text), conflicts) {
            (false, _) => Self::parse(&path, text),
            (true, Conflicts::Refuse) => Diagnostic::error("the lock has a merge conflict")
                .at(&path)
                .hint("run `vend pull`, which keeps both sides")
                .fail(),
            (true, Conflicts::KeepBoth) => {
                let ConflictSides { ours, theirs } = ConflictSides::of(text);
                Self::parse(&path, &ours)?.join(&path, Self::parse(&path, &theirs)?)
            }
        }
    }

    fn parse(path: &RelPath, text: &str) -> Result<Self> {
        let written = text
            .lines()
            .find_map(|line| line.strip_prefix("format:")?.trim().parse::<u32>().ok());
        if let Some(newer) = written.filter(|format| *format > FORMAT) {
            return Diagnostic::error(format!(
                "the lock has format {newer}, and this vend reads format {FORMAT}"
            ))
            .at(path)
            .hint("upgrade vend")
            .fail();
        }
        let damaged = |problem: Diagnostic| {
            Diagnostic {
                message: format!("the lock is damaged: {}", problem.message),
                ..problem
            }
            .hint(format!("restore it with `git restore {LOCK_FILE}`"))
        };
        let lock: Self = typed::parse(path, text).map_err(|error| error.map(damaged))?;
        let is_reserved = |path: &RelPath| {
            path.is_outside()
                || path
                    .segments()
                    .any(|name| name.eq_ignore_ascii_case(".git"))
        };
        let is_revision = |text: &String| {
            crate::model::number::is_commit_like(text) || text.parse::<Digest>().is_ok()
        };
        if let Some((address, _)) = lock
            .remotes
            .iter()
            .find(|(_, versions)| !versions.values().all(is_revision))
        {
            return damaged(
                Diagnostic::error(format!(
                    "the entry for `{address}` has a bad commit or digest"
                ))
                .at(path),
            )
            .fail();
        }
        for (target, entry) in &lock.targets {
            let is_commit = |commit: &String| {
                commit.len() == 40 && crate::model::number::is_commit_like(commit)
            };
            let sound = !is_reserved(target)
                && !entry.sources.is_empty()
                && entry
                    .files
                    .keys()
                    .chain(entry.sources.iter().flat_map(|source| &source.filename))
                    .all(|file| !is_reserved(file) && !file.is_root())
                && entry
                    .sources
                    .iter()
                    .all(|source| source.commit.as_ref().is_none_or(is_commit));
            if !sound {
                return damaged(
                    Diagnostic::error(format!(
                        "the entry for `{target}` has a bad path, source or commit"
                    ))
                    .at(path),
                )
                .fail();
            }
        }
        Ok(lock)
    }

    fn join(mut self, path: &RelPath, theirs: Self) -> Result<Self> {
        for (target, entry) in theirs.targets {
            match self.targets.entry(target) {
                Slot::Vacant(slot) => drop(slot.insert(entry)),
                Slot::Occupied(ours) if ours.get().files == entry.files => {}
                Slot::Occupied(ours) => {
                    let message = format!(
                        "the two sides of the merge lock different files for {}",
                        ours.key()
                    );
                    return Diagnostic::error(message)
                        .at(path)
                        .hint(
                            "keep the entry of the side whose files should stay, then run `vend \
                             pull`",
                        )
                        .fail();
                }
            }
        }
        for (address, version, revision) in theirs.remotes.iter().flat_map(|(address, versions)| {
            versions
                .iter()
                .map(move |(version, revision)| (address, version, revision))
        }) {
            if self
                .remotes
                .entry(address.clone())
                .or_default()
                .entry(version.clone())
                .or_insert(revision.clone())
                != revision
            {
                return Diagnostic::error(format!(
                    "the two sides of the merge lock {address} {version} differently"
                ))
                .at(path)
                .hint("its tag has moved; keep the side that the stages took")
                .fail();
            }
        }
        self.pruned.extend(theirs.pruned);
        self.pruned
            .retain(|target, _| !self.targets.contains_key(target));
        Ok(self)
    }

    /// Whether a folder holds anything but what Terraform or a prune left behind.
    pub fn has_code(&self, files: &dyn Files, dir: &RelPath) -> bool {
        let is_code = |name: &str| !name.starts_with('.') && !is_generated(name);
        !self.pruned.contains_key(dir)
            && files
                .list(dir)
                .is_ok_and(|entries| entries.iter().any(|entry| is_code(&entry.name)))
    }

    /// The commit or digest of a remote module's version, however its address is spelled.
    pub fn remote(&self, address: &str, version: &Version) -> Option<&String> {
        let wanted = normalised(address);
        self.remotes
            .iter()
            .filter(|(known, _)| normalised(known) == wanted)
            .find_map(|(_, versions)| versions.get(version))
    }

    pub fn is_version_folder(&self, dir: &RelPath) -> bool {
        self.targets
            .get(dir)
            .is_some_and(|locked| locked.version.is_some())
    }

    /// Adds the lock, as it is now, to a set of changes.
    pub fn write(&self, files: &dyn Files, changes: &mut ChangeSet) -> Result<()> {
        changes.write(files, &RelPath::new(LOCK_FILE), &self.print()?)
    }

    pub fn print(&self) -> Result<String> {
        Ok(format!(
            "{HEADER}{}",
            typed::print(&Self {
                format: FORMAT,
                ..self.clone()
            })?
        ))
    }

    /// The entry that owns `file`.
    pub fn owner(&self, file: &RelPath) -> Option<&RelPath> {
        std::iter::once(RelPath::root())
            .chain(file.ancestors())
            .find_map(|dir| {
                let (path, entry) = self.targets.get_key_value(&dir)?;
                entry
                    .files
                    .contains_key(&file.seen_from(&dir))
                    .then_some(path)
            })
    }
}
