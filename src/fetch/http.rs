//! Files and archives at a URL.

use sha2::Digest as _;

use super::archive::{ArchiveFormat, Compression, Unpacked};
use super::select::select;
use super::{Endpoint, Fetched, Fetcher, Request, Shape, SourceKind, Want, credentials, redirect};
use crate::manifest::lock::Revision;
use crate::model::secret::percent_decode;
use crate::model::source::{Download, Origin};
use crate::model::text::printable;
use crate::model::{Diagnostic, Digest, Result, Source};
use crate::sys::http::{self, parse_url};

pub fn recognise(source: &Source) -> Option<&dyn SourceKind> {
    match &source.origin {
        Origin::Http(download) => Some(download),
        _ => None,
    }
}

impl SourceKind for Download {
    fn fetch(&self, fetcher: &Fetcher<'_>, request: &Request<'_>) -> Result<Fetched> {
        fetch(fetcher, self, request)
    }

    fn endpoint(&self, _: &Source) -> Endpoint {
        Endpoint::at(self.url.clone())
    }
}

fn fetch(fetcher: &Fetcher<'_>, download: &Download, request: &Request<'_>) -> Result<Fetched> {
    let url = match download.query.expose() {
        "" => download.url.clone(),
        query => format!("{}?{query}", download.url),
    };
    let name = download.url.rsplit('/').next().unwrap_or_default();
    let known = match request.settled() {
        Some(Revision::Digest(digest)) => Some(*digest),
        _ => fetcher
            .remembered(&url, &request.want)
            .and_then(|note| note.parse().ok()),
    };
    let mut bytes = match known.and_then(|digest| fetcher.cache.blob(&digest)) {
        Some(bytes) => bytes,
        None => {
            fetcher.require_network(&download.url)?;
            let response = fetcher
                .observer
                .during(&format!("Fetching {}", download.url), || {
                    get(fetcher, &asked(&url, download, request), download, request)
                })?;
            let is_page = is_page(&response) && may_point(download, request);
            if let Some(location) = redirect::pointer(&response, is_page) {
                return redirect::fetch_location(fetcher, &location, request);
            }
            if is_page {
                return Diagnostic::error(format!(
                    "{} answers with a web page instead of a module",
                    download.url
                ))
                .hint("check the address, and whether it needs a login")
                .fail();
            }
            response.body
        }
    };
    if let Some(checksum) = &download.checksum
        && (known.is_none() || !checksum.starts_with("file:"))
    {
        verify(fetcher, &bytes, checksum, name, download, request)?;
    }
    let mut digest = Digest::of(&bytes);

    let mut moved_to = None;
    let must_hold = request.is_release || matches!(request.want, Want::Locked(_));
    if must_hold
        && let Some(Revision::Digest(locked)) = request.want.locked()
        && *locked != digest
    {
        bytes = fetcher
            .cache
            .blob(locked)
            .ok_or_else(|| changed(&download.url, locked, &digest))?;
        moved_to = Some(Revision::Digest(std::mem::replace(&mut digest, *locked)));
    }
    let unpacked = unpack(&bytes, name, download, request)?;
    // Kept only now, so that a corrupt reply is asked for again and not trusted for ever.
    if moved_to.is_none() {
        fetcher.cache.keep_blob(&bytes)?;
        fetcher.cache.keep_note(&url, &digest.to_string())?;
    }

    Ok(Fetched {
        moved_to,
        ..select(&unpacked, request)?.into_fetched(fetcher, Revision::Digest(digest))
    })
}

/// Whether the address may name a module rather than a file. The server may then redirect to the
/// module's real source.
fn may_point(download: &Download, request: &Request<'_>) -> bool {
    let path = download.url.splitn(4, '/').nth(3).unwrap_or_default();
    let has_extension = path.rsplit('/').next().is_some_and(|name| {
        name.rsplit_once('.')
            .is_some_and(|(_, end)| end.starts_with(char::is_alphabetic))
    });
    let is_named = download.archive.is_some()
        || download.filename.is_some()
        || ArchiveFormat::of(&download.url).is_some();
    !is_named
        && !matches!(request.shape, Shape::File(_))
        && (request.source.pointers > 0 || !has_extension)
}

/// The URL to request. For an address that may name a module, this adds `terraform-get=1`, as
/// Terraform does.
fn asked(url: &str, download: &Download, request: &Request<'_>) -> String {
    let sign = if url.contains('?') { '&' } else { '?' };
    if may_point(download, request) {
        format!("{url}{sign}terraform-get=1")
    } else {
        url.to_owned()
    }
}

fn is_page(response: &http::Response) -> bool {
    let start = printable(&response.body[..response.body.len().min(512)]).to_lowercase();
    ["<!doctype html", "<html", "<head", "<meta"]
        .iter()
        .any(|tag| start.trim_start().starts_with(tag))
}

fn unpack(
    bytes: &[u8],
    name: &str,
    download: &Download,
    request: &Request<'_>,
) -> Result<Unpacked> {
    let plain = (ArchiveFormat::Single(Compression::None), name);
    let (format, stem) = match download.archive.as_deref() {
        Some("false") => plain,
        Some(forced) => match ArchiveFormat::of(&format!(".{forced}")) {
            Some((format, _)) => (format, name),
            None => {
                return Diagnostic::error(format!("unknown archive format `{forced}`"))
                    .hint("use zip, tar, tar.gz, tar.bz2, tar.xz, tar.zst or false")
                    .fail();
            }
        },
        None if request.source.pointers > 0 && ArchiveFormat::of(name).is_none() => {
            match ArchiveFormat::sniff(bytes) {
                Some(format) => (format, name),
                None => {
                    return Diagnostic::error(format!(
                        "a server points to {}, which is not a remote repository or archive",
                        download.url
                    ))
                    .hint("tell the server's owner")
                    .fail();
                }
            }
        }
        None => ArchiveFormat::of(name).unwrap_or(plain),
    };
    // A bare tar has no checksum, and one that is cut between entries would read as whole.
    if format == ArchiveFormat::Tar(Compression::None) && !bytes.ends_with(&[0; 512]) {
        return Diagnostic::error(format!(
            "cannot unpack {}: the archive is cut short",
            download.url
        ))
        .hint("try again; if the error remains, tell the archive's owner")
        .fail();
    }
    let decoded = percent_decode(stem);
    let file_name = if matches!(request.shape, Shape::File(_)) {
        "file"
    } else {
        download.filename.as_deref().unwrap_or(&decoded)
    };
    let mut unpacked = Unpacked::default();
    unpacked.unpack(bytes, format, file_name, &download.url)?;
    Ok(unpacked)
}

fn changed(url: &str, locked: &Digest, now: &Digest) -> Diagnostic {
    Diagnostic::error(format!(
        "{url} has changed since it was locked, and the cache lacks the locked content"
    ))
    .details([format!("locked: {locked}"), format!("now:    {now}")])
    .hint(
        "restore the folder from git; for an address that is meant to change, run `vend pull \
         --refresh`",
    )
}

fn get(
    fetcher: &Fetcher<'_>,
    url: &str,
    download: &Download,
    request: &Request<'_>,
) -> Result<http::Response> {
    let url = parse_url(url)?;
    let is_own_host = parse_url(&download.url).is_ok_and(|own| own.origin() == url.origin());
    let authorization = match &download.login {
        Some(login) if is_own_host => Some(http::basic(login)),
        _ => credentials::for_download(&fetcher.env.variables, &url),
    };
    fetcher
        .http
        .send(
            &http::Request::get(url).authorized(authorization),
            &request.retry,
        )?
        .success()
}

fn verify(
    fetcher: &Fetcher<'_>,
    bytes: &[u8],
    checksum: &str,
    name: &str,
    download: &Download,
    request: &Request<'_>,
) -> Result<()> {
    let expected = match checksum.strip_prefix("file:") {
        None => checksum
            .rsplit(':')
            .next()
            .unwrap_or(checksum)
            .to_lowercase(),
        Some(url) => {
            let list = printable(&get(fetcher, url, download, request)?.body);
            let names_it = |line: &&str| {
                line.split([' ', '\t', '*', '(', ')', '/'])
                    .any(|word| word == name)
                    || !line.trim().contains(' ')
            };
            let sum = list
                .lines()
                .filter(names_it)
                .flat_map(str::split_whitespace)
                .find(|word| word.len() >= 32 && hex::decode(word).is_ok());
            sum.ok_or_else(|| {
                Diagnostic::error(format!("the checksum file lists no `{name}`"))
                    .hint("check the `checksum` address")
            })?
            .to_lowercase()
        }
    };
    let actual = match expected.len() {
        32 => hex::encode(md5::Md5::digest(bytes)),
        40 => hex::encode(sha1::Sha1::digest(bytes)),
        64 => hex::encode(sha2::Sha256::digest(bytes)),
        128 => hex::encode(sha2::Sha512::digest(bytes)),
        _ => {
            return Diagnostic::error(format!("`{expected}` is not a checksum"))
                .hint("give an md5, sha1, sha256 or sha512 sum in hex")
                .fail();
        }
    };
    if actual == expected {
        return Ok(());
    }
    Diagnostic::error(format!("{} does not match its checksum", download.url))
        .details([
            format!("expected: {expected}"),
            format!("actual:   {actual}"),
        ])
        .hint("find out why before you change the checksum")
        .fail()
}
