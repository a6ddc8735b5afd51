//! Credentials, and how they are kept out of what is shown.

use std::fmt;
use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use regex::Regex;

/// Query keys that steer the fetch and hold no secret. Any other may be a signature or token.
pub(super) const PLAIN_KEYS: [&str; 8] = [
    "ref", "depth", "checksum", "archive", "filename", "version", "tag", "digest",
];

/// Text that must reach no output, file or process argument.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Secret(String);

impl Secret {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("***")
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Login {
    pub user: Secret,
    pub password: Secret,
}

/// Text with its `%` escapes undone.
pub fn percent_decode(text: &str) -> String {
    super::text::printable(&percent_decode_str(text).collect::<Vec<u8>>())
}

/// Splits credentials off an address. An SSH user name is no secret and stays.
pub(super) fn take_login(address: &str) -> (String, Option<Login>) {
    let (scheme, rest) = address
        .find("://")
        .map_or(("", address), |at| address.split_at(at + 3));
    let authority = authority(rest, !scheme.is_empty());
    let Some((userinfo, host)) = authority.rsplit_once('@') else {
        return (address.to_owned(), None);
    };
    let (user, password) = userinfo.split_once(':').unwrap_or((userinfo, ""));
    let place = &rest[userinfo.len() + 1..];
    if scheme == "ssh://" || (scheme.is_empty() && host.contains(':')) {
        return (format!("{scheme}{user}@{place}"), None);
    }
    let login = Login {
        user: Secret::new(percent_decode(user)),
        password: Secret::new(percent_decode(password)),
    };
    (format!("{scheme}{place}"), Some(login))
}

/// The part of an address before its path: any login, the host and the port. A colon that is not
/// followed by a port starts a password, and a password may contain a slash.
fn authority(place: &str, has_scheme: bool) -> &str {
    let first = place.split('/').next().unwrap_or(place);
    let is_cut = has_scheme
        && !first.contains(['@', ']'])
        && first
            .split_once(':')
            .is_some_and(|(_, port)| port.parse::<u16>().is_err());
    match place.find('@') {
        Some(at) if is_cut => &place[..=at],
        _ => first,
    }
}

/// Whether an address has a login, or a query value that could be a credential.
pub fn has_credentials(address: &str) -> bool {
    let address = address.rsplit("::").next().unwrap_or(address);
    let query = address.split_once('?').map_or("", |(_, query)| query);
    let mut keys = query
        .split('&')
        .filter_map(|pair| Some(pair.split_once('=')?.0));
    take_login(address).1.is_some() || keys.any(|key| !PLAIN_KEYS.contains(&key))
}

/// Text with the credentials of every URL in it removed.
pub fn without_logins(text: &str) -> String {
    let mut pieces = text.split("://");
    let mut clean = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let authority = authority(piece.split([' ', '\n', '\'']).next().unwrap_or(piece), true);
        clean.push_str("://");
        clean.push_str(&piece[authority.rfind('@').map_or(0, |at| at + 1)..]);
    }
    clean
}

/// A line of a user's file with credentials, and any query value that could be one, removed.
pub fn without_secrets(line: &str) -> String {
    let line = without_logins(line);
    let Some((before, query)) = line.split_once('?') else {
        return line;
    };
    let masked = query.split('&').map(|pair| match pair.split_once('=') {
        Some((key, _)) if !key.contains(' ') && !PLAIN_KEYS.contains(&key) => format!("{key}=***"),
        _ => pair.to_owned(),
    });
    format!("{before}?{}", masked.collect::<Vec<_>>().join("&"))
}

/// Text with `***` for each password or token in an address, and otherwise as it is.
pub fn masked(text: &str) -> String {
    static CREDENTIAL: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let login =
            r#"(https?://)[^\s"'/@]+(@)|(://)[^\s"'/@:]+:(?:\d*[^\s"'@\d/][^\s"'@]*|\d+)(@)"#;
        let key = r#"([?&][\w-]*(?i:key|token|secret|password|sig|signature|credential)(?:_id)?=)[^\s"'&]+"#;
        Regex::new(&format!("{login}|{key}")).ok()
    });
    CREDENTIAL.as_ref().map_or_else(
        || without_secrets(text),
        |pattern| {
            pattern
                .replace_all(text, "${1}${3}${5}***${2}${4}")
                .into_owned()
        },
    )
}
