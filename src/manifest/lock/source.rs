//! What the lock says of one source: what was asked of it, and the revision that it gave.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::LOCK_FILE;
use crate::manifest::filter::{Algorithm, Filter};
use crate::manifest::target::Part;
use crate::model::settings::Retry;
use crate::model::source::Origin;
use crate::model::{Digest, RelPath, Result, Source, Version};

/// The exact state of a source when it was fetched: a git commit, or a digest of the content.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Revision {
    Commit(String),
    Digest(Digest),
}

impl From<&str> for Revision {
    fn from(text: &str) -> Self {
        text.parse()
            .map_or_else(|_| Self::Commit(text.to_owned()), Self::Digest)
    }
}

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Commit(commit) => f.write_str(commit),
            Self::Digest(digest) => digest.fmt(f),
        }
    }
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
    pub(super) commit: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    digest: Option<Digest>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    filter: Option<Algorithm>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    include: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    exclude: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) filename: Option<RelPath>,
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

    /// Whether `source` is the same address as this locked source, even if it is spelled
    /// differently.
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

    /// The part that fetches this source again. The lock holds no credentials, so they are taken
    /// from the `declared` part with the same address.
    pub fn part(&self, rank: usize, declared: &[Part]) -> Result<Part> {
        let location = Some((&RelPath::new(LOCK_FILE)).into());
        let same = declared
            .iter()
            .find(|part| part.source.to_string() == self.source);
        let source = match same {
            Some(same) => same.source.clone(),
            None => Source::parse(&self.source).map_err(|error| error.or_at(location.clone()))?,
        };
        Ok(Part {
            source,
            filter: self.filter(),
            filename: self.filename.clone(),
            version: self.version.clone(),
            range: self.range.clone(),
            retry: same.map_or_else(Retry::default, |same| same.retry),
            rank: same.map_or(rank, |same| same.rank),
            location,
        })
    }

    /// Whether `part` asks for the same files.
    pub fn is_for(&self, part: &Part) -> bool {
        self.source == part.source.to_string()
            && self.filename == part.filename
            && self.filter() == part.filter
    }
}
