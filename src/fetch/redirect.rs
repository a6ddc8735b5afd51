//! Sources that a server points to, as a registry does for each version.

use url::Url;

use super::archive::ArchiveFormat;
use super::request::{Fetched, Request};
use super::{Fetcher, git, require_supported};
use crate::model::source::Origin;
use crate::model::{Diagnostic, Result, Source};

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
        Origin::Http(download) => {
            ArchiveFormat::of(&download.url).is_some() || download.archive.is_some()
        }
        Origin::Oci(_) => true,
        Origin::Registry(_) | Origin::Local(_) | Origin::Other(_) => false,
    };
    if !allowed
        || (request.source.is_pointed_to && matches!(request.source.origin, Origin::Http(_)))
    {
        return Diagnostic::error(format!(
            "{} points to {source}, which is no remote repository or archive",
            request.source
        ))
        .hint("tell the server's owner")
        .fail();
    }
    source.subdir = source.subdir.join(request.source.subdir.as_str());
    source.is_pointed_to = true;
    fetcher.fetch(&Request {
        source: &source,
        ..request.clone()
    })
}
