//! What is asked of a source, and what it gives.

use std::collections::BTreeMap;

use crate::manifest::filter::{Algorithm, Filter};
use crate::manifest::lock::Revision;
use crate::model::settings::Retry;
use crate::model::{Content, RelPath, Source};

/// Which content of a source to fetch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Want {
    /// What the remote has now.
    Latest,
    /// What the cache last saw, else what the remote has now.
    Cached,
    Locked(Revision),
    /// What a branch has now, but what was locked for a release.
    Refreshed(Revision),
}

impl Want {
    pub(super) fn locked(&self) -> Option<&Revision> {
        match self {
            Self::Locked(revision) | Self::Refreshed(revision) => Some(revision),
            Self::Latest | Self::Cached => None,
        }
    }
}

/// What part of a source is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape<'a> {
    Folder,
    /// One file, to land under this name.
    File(&'a RelPath),
    /// YAML files by their whole path in the source, where the subfolder may be a glob or lack its
    /// extension.
    Manifests,
    /// No files: only that the subfolder is there, and the revision.
    Presence,
    /// A folder whose files hold only something that stands for their content. Git gives that
    /// without fetching them.
    Outline,
}

#[derive(Clone)]
pub struct Request<'a> {
    pub source: &'a Source,
    pub filter: &'a Filter,
    pub shape: Shape<'a>,
    pub want: Want,
    /// Whether the address names a release. Git knows better, and ignores this.
    pub is_release: bool,
    pub retry: Retry,
    /// Folders of the project that a local source must not take in, since they are vendored from
    /// it.
    pub outputs: &'a [RelPath],
}

impl<'a> Request<'a> {
    pub fn whole(source: &'a Source, want: Want) -> Self {
        static EVERYTHING: Filter = Filter {
            algorithm: Algorithm::Vendor,
            include: Vec::new(),
            exclude: Vec::new(),
        };
        Self {
            source,
            filter: &EVERYTHING,
            shape: Shape::Folder,
            want,
            is_release: false,
            retry: Retry::default(),
            outputs: &[],
        }
    }

    /// The revision to take without asking the remote what it has now.
    pub(super) fn settled(&self) -> Option<&Revision> {
        if let Want::Locked(revision) = &self.want {
            Some(revision)
        } else {
            None
        }
    }
}

/// The selected files, and the revision that they are from.
#[derive(Clone)]
pub struct Fetched {
    pub files: BTreeMap<RelPath, Content>,
    pub revision: Revision,
    /// What the remote has now, if that was seen to differ from a locked release.
    pub moved_to: Option<Revision>,
    /// When it was committed or tagged, whichever is later. Only git tells.
    pub published: Option<jiff::Timestamp>,
}
