//! Source addresses: `[getter::]address[//subdir][?query]`.

use std::fmt;

use super::address::longhand;
use super::secret::{Login, PLAIN_KEYS, Secret, percent_decode, take_login, without_logins};
use super::{Diagnostic, RelPath, Result};

const GIT_HOSTS: [&str; 3] = ["github.com", "gitlab.com", "bitbucket.org"];
pub const PUBLIC_REGISTRY: &str = "registry.terraform.io";

/// A parsed address. It displays as written, less any credentials.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    shown: String,
    pub origin: Origin,
    /// The subfolder to take from the source. It may be a glob that matches exactly one folder.
    pub subdir: RelPath,
    /// How many redirects by servers, such as a registry's, have led to this address.
    pub pointers: u8,
}

/// Where a source's files come from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    Git {
        remote: GitRemote,
        reference: Option<String>,
    },
    Http(Download),
    Oci(Image),
    Registry(RegistryModule),
    Local(LocalPath),
    /// Any other protocol. Whether it can be fetched is for `fetch` to say.
    Other(OtherAddress),
}

impl Origin {
    /// The word for this kind of source.
    pub fn protocol(&self) -> &str {
        match self {
            Self::Git { .. } => "git",
            Self::Http(_) => "http",
            Self::Oci(_) => "oci",
            Self::Registry(_) => "tfr",
            Self::Local(_) => "file",
            Self::Other(other) => &other.protocol,
        }
    }
}

/// A path as written: relative to the manifest's anchor, or absolute.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LocalPath(pub String);

/// An address of a protocol that vend has no special parser for. It is split only into the parts
/// that all addresses have.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OtherAddress {
    /// The getter, such as `s3`, or else the scheme.
    pub protocol: String,
    /// The address without its subfolder and query.
    pub address: String,
    pub query: Secret,
    pub login: Option<Login>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct GitRemote {
    /// What git is given: a URL, `user@host:path` or a path.
    pub url: String,
    pub login: Option<Login>,
    /// A private key in base64.
    pub ssh_key: Option<Secret>,
}

/// A file or archive at a URL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Download {
    /// The URL up to its query.
    pub url: String,
    /// The part of the query that is for the server.
    pub query: Secret,
    pub login: Option<Login>,
    pub checksum: Option<String>,
    pub archive: Option<String>,
    pub filename: Option<String>,
}

/// An artifact in an OCI registry.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Image {
    pub registry: String,
    pub repository: String,
    /// The image's tag or digest.
    pub reference: String,
    pub login: Option<Login>,
}

/// A module in a Terraform registry.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RegistryModule {
    pub host: String,
    /// False if the address names no host. Terraform and OpenTofu then each use their own registry.
    pub has_host: bool,
    /// The module's path in the registry, as `namespace/name/system`.
    pub path: String,
    pub version: Option<String>,
}

/// The `key=value` pairs after `?`.
struct Query<'a>(Vec<&'a str>);

impl<'a> Query<'a> {
    fn get(&self, key: &str) -> Option<String> {
        let value = self
            .0
            .iter()
            .find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='))?;
        Some(percent_decode(value)).filter(|value| !value.is_empty())
    }

    fn keep(&self, wanted: impl Fn(&str) -> bool) -> String {
        let pairs = self
            .0
            .iter()
            .copied()
            .filter(|pair| wanted(pair.split('=').next().unwrap_or(pair)));
        pairs.collect::<Vec<&'a str>>().join("&")
    }
}

impl Source {
    pub fn local(path: &str) -> Self {
        Self {
            shown: path.to_owned(),
            origin: Origin::Local(LocalPath(path.to_owned())),
            subdir: RelPath::root(),
            pointers: 0,
        }
    }

    pub fn parse(text: &str) -> Result<Self> {
        let text = text.trim();
        let (getter, rest) = match text.split_once("::") {
            Some((getter, rest)) if getter.chars().all(|c| c.is_ascii_alphanumeric()) => {
                (Some(getter), rest)
            }
            _ => (None, text),
        };
        if getter.is_none() && rest.starts_with(['.', '/']) {
            return Ok(Self::local(text));
        }
        let rest = longhand(rest);
        let (rest, query) = rest.split_once('?').unwrap_or((&rest, ""));
        let query = Query(query.split('&').filter(|pair| !pair.is_empty()).collect());
        let (rest, login) = take_login(rest);
        let after_scheme = rest.find("://").map_or(0, |at| at + 3);
        let (address, subdir) = match rest[after_scheme..].find("//") {
            Some(at) => (
                &rest[..after_scheme + at],
                RelPath::new(&rest[after_scheme + at..]),
            ),
            None => (rest.as_str(), RelPath::root()),
        };

        let mut shown = getter.map_or_else(|| rest.clone(), |getter| format!("{getter}::{rest}"));
        match query.keep(|key| PLAIN_KEYS.contains(&key)) {
            plain if plain.is_empty() => {}
            plain => shown = format!("{shown}?{}", without_logins(&plain)),
        }
        let invalid = |reason: &str, hint: &str| {
            Diagnostic::error(format!("cannot use source `{shown}`: {reason}"))
                .hint(hint)
                .fail()
        };
        if subdir.is_outside() {
            return invalid(
                "its subfolder leaves the source",
                "remove `..` from the part after `//`",
            );
        }
        if address.is_empty() || address.starts_with('-') || text.contains(char::is_control) {
            return invalid(
                "it is not an address",
                "write a git, HTTP, OCI or registry address, or a path",
            );
        }
        match origin(getter, address, &query, login) {
            Ok(Origin::Local(_)) => Ok(Self {
                shown,
                ..Self::local(rest.strip_prefix("file://").unwrap_or(&rest))
            }),
            Ok(origin) => Ok(Self {
                shown,
                origin,
                subdir,
                pointers: 0,
            }),
            Err(Unusable { reason, hint }) => invalid(reason, hint),
        }
    }

    /// The whole repository or archive, without the subfolder.
    pub fn package(&self) -> Self {
        let end = self.shown.find('?').unwrap_or(self.shown.len());
        let start = self.shown[..end]
            .find("://")
            .map_or(0, |at| at + "://".len());
        let mut shown = self.shown.clone();
        if let Some(at) = self.shown[start..end].find("//") {
            shown.replace_range(start + at..end, "");
        }
        Self {
            shown,
            subdir: RelPath::root(),
            ..self.clone()
        }
    }

    pub fn is_local(&self) -> bool {
        matches!(self.origin, Origin::Local(_))
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shown)
    }
}

/// Why an address cannot be used, and what to write instead.
struct Unusable {
    reason: &'static str,
    hint: &'static str,
}

fn origin(
    getter: Option<&str>,
    address: &str,
    query: &Query<'_>,
    login: Option<Login>,
) -> Result<Origin, Unusable> {
    let (scheme, place) = address
        .split_once("://")
        .map_or((None, address), |(scheme, place)| (Some(scheme), place));
    let host = place.split('/').next().unwrap_or(place);
    let scp = scheme.is_none() && host.contains('@') && host.contains(':');
    let repository = address.trim_end_matches('/').ends_with(".git") || address.contains("/_git/");
    let git = |url: String| git_origin(url, query, login.clone());
    match (getter, scheme) {
        (None, None) if !repository && query.get("version").is_some() => module(place, query),
        (Some("git") | None, None) if scp => git(address.to_owned()),
        (Some("git") | None, None) if GIT_HOSTS.contains(&host) => {
            if host == "github.com" && place.trim_end_matches('/').split('/').count() != 3 {
                return Err(Unusable {
                    reason: "a GitHub repository is `github.com/OWNER/NAME`",
                    hint: "put `//` between the repository and its subfolder",
                });
            }
            git(format!("https://{}", address.trim_end_matches('/')))
        }
        (Some("git") | None, None)
            if host.contains('.') && !host.starts_with('.') && repository =>
        {
            git(format!("https://{address}"))
        }
        (Some("git"), None | Some("http" | "https" | "ssh" | "git" | "file"))
        | (None, Some("ssh" | "git")) => git(address.to_owned()),
        (None, Some("http" | "https"))
            if repository
                || (GIT_HOSTS.contains(&host)
                    && place.split('/').count() == 3
                    && query.get("ref").is_some()) =>
        {
            git(address.to_owned())
        }
        (None | Some("http" | "https"), Some("http" | "https")) => Ok(Origin::Http(Download {
            url: address.to_owned(),
            query: Secret::new(
                query.keep(|key| !["checksum", "archive", "filename"].contains(&key)),
            ),
            login,
            checksum: query.get("checksum"),
            archive: query.get("archive"),
            filename: query.get("filename"),
        })),
        (None, Some("oci")) => image(place, query, login),
        (None, Some("tfr")) => module(place.trim_start_matches('/'), query),

        (None, None) if query.get("ref").is_some() => Err(Unusable {
            reason: "its host is not a known git host",
            hint: "start it with `git::https://`",
        }),
        (None | Some("file"), None | Some("file")) => {
            Ok(Origin::Local(LocalPath(place.to_owned())))
        }
        _ => {
            let protocol = getter.filter(|getter| *getter != "git").or(scheme);
            Ok(Origin::Other(OtherAddress {
                protocol: protocol.unwrap_or_default().to_owned(),
                address: address.to_owned(),
                query: Secret::new(query.0.join("&")),
                login,
            }))
        }
    }
}

fn git_origin(url: String, query: &Query<'_>, login: Option<Login>) -> Result<Origin, Unusable> {
    if query.get("checksum").is_some() {
        return Err(Unusable {
            reason: "a git source takes no `checksum`",
            hint: "remove it: the lock holds the commit",
        });
    }
    let reference = query.get("ref");
    let is_ref = |name: &str| {
        !name.starts_with(['-', '/', '+'])
            && !name.contains("..")
            && !name.contains(|c: char| c.is_control() || " ~^:?*[\\".contains(c))
    };
    if reference.as_deref().is_some_and(|name| !is_ref(name)) {
        return Err(Unusable {
            reason: "its `ref` is not a git ref",
            hint: "name a tag, branch or commit",
        });
    }
    Ok(Origin::Git {
        remote: GitRemote {
            url,
            login,
            ssh_key: query.get("sshkey").map(Secret::new),
        },
        reference,
    })
}

fn image(place: &str, query: &Query<'_>, login: Option<Login>) -> Result<Origin, Unusable> {
    let Some((registry, name)) = place.split_once('/').filter(|(_, name)| !name.is_empty()) else {
        return Err(Unusable {
            reason: "it names no repository",
            hint: "write `oci://REGISTRY/REPOSITORY:TAG`",
        });
    };
    let (name, digest) = name.split_once('@').map_or((name, None), |(name, digest)| {
        (name, Some(digest.to_owned()))
    });
    let (repository, tag) = name
        .split_once(':')
        .map_or((name, None), |(name, tag)| (name, Some(tag.to_owned())));
    let reference = digest
        .or_else(|| query.get("digest"))
        .or(tag)
        .or_else(|| query.get("tag"))
        .unwrap_or_else(|| "latest".into());
    Ok(Origin::Oci(Image {
        registry: registry.to_owned(),
        repository: repository.to_owned(),
        reference,
        login,
    }))
}

/// A registry address, as Terraform writes it or after `tfr://`.
pub fn registry_module(place: &str, version: Option<String>) -> Option<RegistryModule> {
    let (host, path) = match place.split('/').collect::<Vec<_>>().as_slice() {
        [namespace, _, _] if !namespace.contains(['.', ':']) => (PUBLIC_REGISTRY, place),
        [host, _, _, _] if !["github.com", "bitbucket.org"].contains(host) => {
            place.split_once('/')?
        }
        _ => return None,
    };
    let plain = path
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "-_/".contains(c));
    plain.then(|| RegistryModule {
        has_host: path != place,
        host: host.to_owned(),
        path: path.to_owned(),
        version,
    })
}

fn module(place: &str, query: &Query<'_>) -> Result<Origin, Unusable> {
    let unusable = || Unusable {
        reason: "it is not a registry module",
        hint: "write `tfr://HOST/NAMESPACE/NAME/SYSTEM?version=VERSION`",
    };
    registry_module(place, query.get("version"))
        .map(Origin::Registry)
        .ok_or_else(unusable)
}

impl Source {
    /// The page on which a public forge compares this source's ref with that of `other`.
    pub fn link_to_comparison(&self, other: &Self) -> Option<String> {
        let (
            Origin::Git {
                remote,
                reference: Some(from),
            },
            Origin::Git {
                reference: Some(to),
                ..
            },
        ) = (&self.origin, &other.origin)
        else {
            return None;
        };
        let repository = super::address::identity(&remote.url);
        let page = match repository.split('/').next()? {
            "github.com" | "codeberg.org" | "gitea.com" => "compare",
            "gitlab.com" => "-/compare",
            _ => return None,
        };
        let link = format!("https://{repository}/{page}/{from}...{to}");
        (from != to
            && link
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || ":/.-_+".contains(c)))
        .then_some(link)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn git(text: &str) -> (String, String, Option<String>) {
        let source = Source::parse(text).unwrap();
        let Origin::Git { remote, reference } = source.origin else {
            panic!("{text} is not git")
        };
        (remote.url, source.subdir.as_str().to_owned(), reference)
    }

    #[test]
    #[rustfmt::skip]
    fn untidy_git_addresses_mean_one_thing() {
        for (text, url, subdir) in [
            ("github.com/a/b.git//m/vpc?ref=v1", "https://github.com/a/b.git", "m/vpc"),
            ("github.com/a/b.git//?ref=v1", "https://github.com/a/b.git", ""),
            ("github.com/a/b///?ref=v1", "https://github.com/a/b", ""),
            ("github.com/a/b.git///m?ref=v1&depth=1", "https://github.com/a/b.git", "m"),
            ("git@host:a/b.git//m?ref=v1", "git@host:a/b.git", "m"),
            ("ssh://git@host:22/a/b.git?ref=v1", "ssh://git@host:22/a/b.git", ""),
            ("git::file:///srv/b//m?ref=v1", "file:///srv/b", "m"),
            ("git::/srv/b//m?ref=v1", "/srv/b", "m"),
        ] {
            assert_eq!(
                git(text),
                (url.to_owned(), subdir.to_owned(), Some("v1".to_owned())),
                "{text}"
            );
        }
    }

    #[test]
    fn credentials_never_show() {
        for text in [
            "git::https://me:hush@host/a.git//m?ref=v1",
            "git::https://me:hu/hush@host/a.git",
            "hush@github.com/a/b?ref=v1",
            "https://host/a.zip?token=hush&checksum=file:https://me:hush@host/sums",
            "git::ssh://git:hush@host/a.git?sshkey=hush",
            "oci://me:hush@host/a:1",
        ] {
            let source = Source::parse(text).unwrap();
            assert!(!source.to_string().contains("hush"), "{source}");
        }
    }

    #[test]
    fn options_and_escapes_are_refused() {
        for text in [
            "git::-oProxyCommand=x",
            "github.com/a/b?ref=--upload-pack=x",
            "github.com/a/b//../x",
            "github.com/a",
        ] {
            assert!(Source::parse(text).is_err(), "{text}");
        }
    }
}
