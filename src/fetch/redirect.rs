//! Sources that a server points to, as a registry does for each version.

use std::sync::LazyLock;

use regex::Regex;
use url::Url;

use super::{Fetcher, git, require_supported};
use crate::fetch::{Fetched, Request};
use crate::model::source::Origin;
use crate::model::text::printable;
use crate::model::{Diagnostic, Result, Source};
use crate::sys::http::Response;

const MAX_POINTERS: u8 = 5;

static META_TAG: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"(?is)<meta\s[^>]*name\s*=\s*["']?terraform-get\b[^>]*>"#).ok());
static CONTENT: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"(?i)content\s*=\s*(?:"([^"]*)"|'([^']*)')"#).ok());

/// The source that a reply redirects to, from its `X-Terraform-Get` header or a page's `<meta
/// name="terraform-get">`.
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

/// Resolves a relative location in a reply against the address that was asked.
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
            "{} points to {source}, which is not a remote repository or archive",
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
