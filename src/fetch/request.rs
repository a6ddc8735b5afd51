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
    /// A branch is fetched at its newest commit, while a release stays at this locked revision.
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
    /// A single file, which is saved under this name.
    File(&'a RelPath),
    /// The YAML files of a remote stack import, each under its whole path in the source. The
    /// import's path may be a glob, or lack its extension.
    Manifests,
    /// No files. The fetch only checks that the subfolder exists, and returns the revision.
    Presence,
    /// The folder's file names, each with an id of its content instead of the content. This tells
    /// whether two releases differ, and git can give it without fetching any file.
    Outline,
}

#[derive(Clone)]
pub struct Request<'a> {
    pub source: &'a Source,
    pub filter: &'a Filter,
    pub shape: Shape<'a>,
    pub want: Want,
    /// Whether the address names a release, which must not change, rather than something like a
    /// branch. Git sources ignore this, since git can tell a tag from a branch.
    pub is_release: bool,
    pub retry: Retry,
    /// The targets that are vendored from this source. A local source must leave them out, or it
    /// would copy its own output.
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
    /// When the revision was committed or tagged, whichever is later. Only git sources have this.
    pub published: Option<jiff::Timestamp>,
}
