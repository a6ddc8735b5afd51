//! What is asked of a source, and what it gives.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use url::Url;

use super::{Fetcher, git, require_supported};
use crate::manifest::filter::{Algorithm, Filter};
use crate::manifest::lock::Revision;
use crate::model::settings::Retry;
use crate::model::source::Origin;
use crate::model::text::printable;
use crate::model::{Content, Diagnostic, RelPath, Result, Source};
use crate::sys::http::Response;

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

/// One thing to fetch.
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

const MAX_POINTERS: u8 = 5;

static META_TAG: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"(?is)<meta\s[^>]*name\s*=\s*["']?terraform-get\b[^>]*>"#).ok());
static CONTENT: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"(?i)content\s*=\s*(?:"([^"]*)"|'([^']*)')"#).ok());

/// Where a reply points, in its header or in a page's `<meta name="terraform-get">`.
pub fn pointer(response: &Response, is_page: bool) -> Option<String> {
    if let Some(location) = response.header("x-terraform-get") {
        return Some(absolute(&response.url, location));
    }
    let page = is_page.then(|| printable(&response.body))?;
    let found = CONTENT
        .as_ref()?
        .captures(META_TAG.as_ref()?.find(&page)?.as_str())?;
    Some(absolute(
        &response.url,
        &found
            .get(1)
            .or(found.get(2))?
            .as_str()
            .replace("&amp;", "&"),
    ))
}

/// A location from a reply, where it is relative to the address that was asked.
pub fn absolute(base: &Url, location: &str) -> String {
    let is_relative = ["/", "./", "../"]
        .iter()
        .any(|start| location.starts_with(start));
    match base.join(location) {
        Ok(url) if is_relative => url.into(),
        _ => location.to_owned(),
    }
}

/// Fetches the source that a server pointed to. A server may not point at this machine's files.
pub fn fetch_location(
    fetcher: &Fetcher<'_>,
    location: &str,
    request: &Request<'_>,
) -> Result<Fetched> {
    let mut source = Source::parse(location)?;
    require_supported(&source)?;
    let allowed = match &source.origin {
        Origin::Git { remote, .. } => !git::is_local(&remote.url),
        Origin::Http(_) | Origin::Oci(_) => true,
        Origin::Registry(_) | Origin::Local(_) | Origin::Other(_) => false,
    };
    if !allowed || request.source.pointers == MAX_POINTERS {
        return Diagnostic::error(format!(
            "{} points to {source}, which is no remote repository or archive",
            request.source
        ))
        .hint("tell the server's owner")
        .fail();
    }
    source.subdir = source.subdir.join(request.source.subdir.as_str());
    source.pointers = request.source.pointers + 1;
    fetcher.fetch(&Request {
        source: &source,
        ..request.clone()
    })
}
