//! What git's history shows of the pins.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use indexmap::IndexSet;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{ComponentId, Diagnostic, InstanceId, PipelineName, RelPath, Stage, Version};
use crate::stacks::{Code, Instance};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Commit {
    pub id: String,
    /// The committer's time. For a commit on the default branch, this is when the change landed.
    pub time: Timestamp,
    pub author: String,
    pub subject: String,
    /// False for a branch's own commit, which the default branch does not have yet.
    pub has_landed: bool,
    /// The number of the pull request that its message names.
    pub pull_request: Option<u64>,
    /// The history records that this commit added and that a later commit removed, as a revert
    /// does.
    pub reverted_records: Vec<String>,
}

/// The number of the pull request that a commit merged, by the messages that GitHub, Gitea and GitLab write.
pub fn pull_request_in(message: &str) -> Option<u64> {
    let subject = message.lines().next()?;
    let on_gitlab = || {
        message
            .lines()
            .find_map(|line| Some(line.strip_prefix("See merge request ")?.rsplit_once('!')?.1))
    };
    let squashed = || {
        Some(subject.rsplit_once(" (#")?.1)
            .filter(|rest| rest.ends_with(')') || subject.starts_with("Merge pull request"))
    };
    let number = subject
        .strip_prefix("Merge pull request #")
        .or_else(on_gitlab)
        .or_else(squashed)?;
    number.split([' ', ')']).next()?.parse().ok()
}

/// The code that an instance was pinned to in some commit. A folder is stored as a path and not as
/// a version, because what counts as a version can change with the lock.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Pinned {
    Folder {
        base: RelPath,
        dir: RelPath,
    },
    /// Code that Atmos fetches when it runs, or a release track. The tool gives the component's
    /// name.
    Remote {
        component: ComponentId,
        version: Option<Version>,
    },
    Module {
        address: String,
        version: Option<Version>,
        /// Where it is fetched from, without credentials, so that its files can be compared after the module has moved.
        source: Option<Arc<str>>,
    },
    Unknown,
}

impl Pinned {
    pub fn of(instance: &Instance) -> Self {
        let version = instance.version.clone();
        match &instance.code {
            Code::Folder { base, dir, .. } => Self::Folder {
                base: base.clone(),
                dir: dir.clone(),
            },
            Code::Track { base, dir } => Self::Remote {
                component: ComponentId::new(dir.parent().seen_from(base).as_str()),
                version,
            },
            Code::Remote {
                folder: Some(folder),
                ..
            } => Self::Remote {
                component: ComponentId::new(folder),
                version,
            },
            Code::Remote { address, .. } => Self::Module {
                address: address.clone(),
                version,
                source: instance
                    .remote_module()
                    .and_then(|module| module.public_source())
                    .map(Arc::from),
            },
            Code::Unknown { .. } => Self::Unknown,
        }
    }
}

/// An instance as one commit shows it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sighting {
    pub id: InstanceId,
    pub stage: Stage,
    /// An index into [`GitHistory::pins`].
    pub pin: usize,
    pub is_enabled: bool,
    /// False if the pin is a range or an expression, which names no single version.
    pub is_tracked: bool,
}

/// The state of an instance after a commit that changed it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TrailChange {
    pub position: Position,
    /// The instance as the commit left it, or `None` if the commit removed the instance.
    pub sighting: Option<Sighting>,
}

/// One instance through all commits, followed across renames and changes of stage.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct InstanceTrail {
    /// The stack file or root that last had the instance.
    pub stack_path: RelPath,
    /// The instance's last known state address.
    pub state: Option<String>,
    /// The pipeline that the instance was last in. Its whole past counts for that pipeline.
    pub pipeline: Option<PipelineName>,
    pub changes: Vec<TrailChange>,
}

impl InstanceTrail {
    /// The instance as of the last commit. None if the instance has been removed.
    pub fn now(&self) -> Option<&Sighting> {
        self.changes.last()?.sighting.as_ref()
    }
}

/// A stack that this machine could not read in some commit.
#[derive(Clone, Debug)]
pub struct BlindSpot {
    pub stack_path: RelPath,
    pub position: Position,
    pub why: Vec<Diagnostic>,
}

/// Every change of a pin up to some commit, as read from git.
///
/// This is the expensive part of the history, so it is cached and later extended with new commits.
/// It has only what the commits show. `Ledger::all` combines it with the records and today's
/// stacks.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct GitHistory {
    /// The commits that changed a pin or added a record, oldest first.
    pub commits: Vec<Arc<Commit>>,
    pub pins: IndexSet<Pinned>,
    pub trails: Vec<InstanceTrail>,
    /// For each record's id, the commit that last added the record.
    pub arrivals: HashMap<String, Position>,
    /// Every folder of the repository that the project has been in.
    pub folders: BTreeSet<RelPath>,
    /// The stacks that could not be read in some commit. A history that has any is never cached.
    #[serde(skip)]
    pub blind_spots: Vec<BlindSpot>,
    #[serde(skip)]
    pub completeness: Completeness,
    /// Why git could not be asked at all. Unlike a shallow clone, this stops a promotion.
    #[serde(skip)]
    pub failures: Vec<Diagnostic>,
    /// The commit that the history ends with.
    #[serde(skip)]
    pub head: Option<String>,
    /// Whether the working tree is that of another branch than the default one.
    #[serde(skip)]
    pub is_on_a_branch: bool,
    /// Whether the history is empty because the command chose not to read it.
    #[serde(skip)]
    pub is_left_unread: bool,
}

impl GitHistory {
    /// The commit at a position. None for the working tree.
    pub fn commit_at(&self, position: Position) -> Option<&Arc<Commit>> {
        match position {
            Position::Commit(index) => self.commits.get(index),
            Position::WorkingTree => None,
        }
    }
    /// Whether git cannot show what changed at `position`. That holds for the clone's first commit,
    /// the working tree, and a commit that cannot be read. Records that arrive there are trusted as
    /// they are.
    pub fn is_silent_at(&self, position: Position) -> bool {
        position == Position::FIRST
            || self.commit_at(position).is_none()
            || self
                .blind_spots
                .iter()
                .any(|spot| spot.position == position)
    }
}

/// Whether all of git's history could be read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Completeness {
    Whole,
    /// The clone is shallow, or this machine lacks objects, a submodule or a remote import.
    #[default]
    Partial,
}

/// A step's place in git's history: one of the commits, or the working tree after all commits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Position {
    /// An index into [`GitHistory::commits`].
    Commit(usize),
    WorkingTree,
}

impl Position {
    pub const FIRST: Self = Self::Commit(0);
}

#[cfg(test)]
mod tests {
    use super::pull_request_in;

    #[test]
    fn a_merge_or_a_squash_names_its_pull_request() {
        for (message, number) in [
            ("Merge pull request #12 from acme/topic", Some(12)),
            ("Promote vpc (#13)\n\nSee #4", Some(13)),
            (
                "Merge pull request 'Fix (#2)' (#14) from topic into main",
                Some(14),
            ),
            (
                "Merge branch 'topic' into 'main'\n\nSee merge request acme/live!15",
                Some(15),
            ),
            ("Revert \"Promote vpc (#13)\"", None),
            ("Fix #7", None),
        ] {
            assert_eq!(pull_request_in(message), number, "{message}");
        }
    }
}
