//! The addresses of remote modules: what names them, and where their version stands.

use std::ops::Range;

use super::RelPath;
use super::secret::{percent_decode, without_logins};

/// The query keys that can hold a version.
const VERSION_KEYS: [&str; 5] = ["ref", "rev", "version", "tag", "digest"];

/// The bytes of the value of `key` in an address's query. A subfolder may follow it.
pub fn query_value(address: &str, key: &str) -> Option<Range<usize>> {
    let pair = ['?', '&']
        .iter()
        .find_map(|sign| address.find(&format!("{sign}{key}=")))?;
    let start = pair + key.len() + "?=".len();
    let value = address[start..].split('&').next()?;
    Some(start..start + value.find("//").unwrap_or(value.len()))
}

/// The version in an address's query.
pub fn version_in(address: &str) -> Option<String> {
    let span = VERSION_KEYS
        .iter()
        .rev()
        .find_map(|key| query_value(address, key))?;
    Some(percent_decode(&address[span]))
}

/// Escapes a version for an address's query, where a `+` would mean a space. Slashes are escaped
/// only if they were escaped in the `old` value.
pub fn escaped(version: &str, old: &str) -> String {
    let version = version.replace('+', "%2B");
    if old.to_uppercase().contains("%2F") {
        version.replace('/', "%2F")
    } else {
        version
    }
}

/// Rewrites the shorthands that go-getter accepts into the usual form, with the subfolder after
/// `//` and before the query.
pub fn longhand(source: &str) -> String {
    let (place, query) = source.split_once('?').unwrap_or((source, ""));
    let mut place = place.to_owned();
    let mut query = query.to_owned();
    if let Some(value) = query_value(source, "ref")
        && let Some(rest) = source[value.end..].strip_prefix("//")
    {
        let subdir = format!("//{}", rest.split('&').next().unwrap_or(rest));
        query = query.replacen(&subdir, "", 1);
        place += &subdir;
    }
    if place.starts_with("github.com/")
        && let Some((end, _)) = place.match_indices('/').nth(2)
        && !place[end..].starts_with("//")
        && end + 1 < place.len()
    {
        place = format!("{}/{}", &place[..end], place[end..].replacen("//", "/", 1));
    }
    if query.is_empty() {
        place
    } else {
        format!("{place}?{query}")
    }
}

/// The address with another value for `key`, if it has that key.
pub fn with_query(address: &str, key: &str, value: &str) -> String {
    let mut address = address.to_owned();
    if let Some(span) = query_value(&address, key) {
        let value = escaped(value, &address[span.clone()]);
        address.replace_range(span, &value);
    }
    address
}

/// The address with `version` in whichever key holds its version.
pub fn with_version(address: &str, version: &str) -> String {
    VERSION_KEYS
        .iter()
        .fold(address.to_owned(), |address, key| {
            with_query(&address, key, version)
        })
}

/// A source's address without its version and credentials. The result is the same for SSH and
/// HTTPS.
pub fn identity(source: &str) -> String {
    let source = longhand(source);
    let place = without_logins(source.split('?').next().unwrap_or(&source));
    let place = place.rsplit("::").next().unwrap_or(&place);
    let place = match place.split_once("://") {
        Some((_, rest)) => rest.to_owned(),
        None => place
            .rsplit('@')
            .next()
            .unwrap_or(place)
            .replacen(':', "/", 1),
    };
    let place = place.trim_start_matches('/');
    let (repository, subdir) = place.split_once("//").unwrap_or((place, ""));
    let repository = repository.trim_end_matches('/').trim_end_matches(".git");
    let subdir = RelPath::new(subdir);
    if subdir.is_root() {
        repository.to_owned()
    } else {
        format!("{repository}//{subdir}")
    }
}

/// Normalises a module's address further, as by lower-casing the host and dropping a default port,
/// so that all spellings of one module are equal.
pub fn normalised(address: &str) -> String {
    let (package, subdir) = address.split_once("//").unwrap_or((address, ""));
    let (host, path) = package.split_once('/').unwrap_or((package, ""));
    let host = host.to_lowercase();
    let host = ["22", "80", "443"]
        .iter()
        .find_map(|port| host.strip_suffix(port)?.strip_suffix(':'))
        .unwrap_or(&host);
    let host = match host {
        "www.github.com" | "ssh.github.com" => "github.com",
        "altssh.gitlab.com" => "gitlab.com",
        "ssh.dev.azure.com" => "dev.azure.com",
        other => other,
    };
    let path = match host {
        "dev.azure.com" => path
            .trim_start_matches("v3/")
            .replace("/_git/", "/")
            .to_lowercase(),
        "github.com" | "gitlab.com" | "bitbucket.org" => path.to_lowercase(),
        _ if host.starts_with("registry:") => path.to_lowercase(),
        _ => path.to_owned(),
    };
    format!("{host}/{path}//{subdir}")
}

/// A module's short name, such as `vpc` for `host/org/modules//vpc` and for the registry's
/// `acme/vpc/aws`.
pub fn short_name(address: &str) -> &str {
    let mut parts = address.rsplit('/').filter(|part| !part.is_empty());
    let ends_in_system = address.starts_with("registry:") && !address.contains("//");
    if ends_in_system {
        parts.next();
    }
    parts.next().unwrap_or(address)
}

/// A module's name without the words that depend on where it is published. It is `vpc` for the
/// registry's `acme/vpc/aws`, for the repository `terraform-aws-vpc` and for the folder `modules//vpc`.
pub fn module_name(address: &str) -> String {
    const PROVIDERS: [&str; 6] = ["aws", "google", "gcp", "azurerm", "azure", "kubernetes"];
    let name = short_name(address).to_lowercase();
    let mut words: Vec<&str> = name.split(['-', '_']).collect();
    if words.len() > 2 && matches!(words[0], "terraform" | "tf") && PROVIDERS.contains(&words[1]) {
        words.remove(1);
    }
    words.retain(|word| !matches!(*word, "terraform" | "tf" | "module"));
    if words.is_empty() {
        name
    } else {
        words.join("-")
    }
}

/// Whether the address is that of a module in a registry.
pub fn is_in_registry(address: &str) -> bool {
    address.starts_with("registry:")
}

/// A module's whole address as one path. This is the component's name if another module has the
/// same short name.
pub fn long_name(address: &str) -> String {
    address.trim_start_matches("registry:").replace("//", "/")
}

/// Whether `name` is the short name of the module at `address`, the end of its path, or its source.
pub fn is_named(address: &str, name: &str) -> bool {
    if short_name(address) == name {
        return true;
    }
    let ending = long_name(&identity(name.trim_start_matches("registry:")));
    name.contains('/') && format!("/{}", long_name(address)).ends_with(&format!("/{ending}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_source_has_one_identity() {
        for source in [
            "git::https://me:hush@host.io/acme/modules.git//vpc?ref=v1",
            "git@host.io:acme/modules.git//vpc/?ref=v2",
            "git::ssh://git@host.io/acme/modules//vpc",
        ] {
            assert_eq!(identity(source), "host.io/acme/modules//vpc", "{source}");
        }
    }

    #[test]
    fn shorthands_are_written_out() {
        for (short, long) in [
            ("github.com/a/b/c/d?ref=1", "github.com/a/b//c/d?ref=1"),
            (
                "github.com/a/b?ref=1//c&depth=1",
                "github.com/a/b//c?ref=1&depth=1",
            ),
            ("github.com/a/b/c//d", "github.com/a/b//c/d"),
            ("github.com/a/b/?ref=a/1", "github.com/a/b/?ref=a/1"),
        ] {
            assert_eq!(longhand(short), long);
        }
    }

    #[test]
    #[rustfmt::skip]
    fn a_host_takes_some_spellings_for_the_same() {
        for (one, other, is_same) in [
            ("GitHub.com/Acme/Modules//vpc", "github.com:22/acme/modules//vpc", true),
            ("github.com/acme/modules//VPC", "github.com/acme/modules//vpc", false),
            ("host.io/Acme/modules", "host.io/acme/modules", false),
            ("host.io:2222/a", "host.io/a", false),
            ("ssh.dev.azure.com/v3/o/p/r", "dev.azure.com/o/p/_git/r", true),
        ] {
            assert_eq!(normalised(one) == normalised(other), is_same, "{one}");
        }
    }

    #[test]
    fn a_module_goes_by_its_short_name_or_the_end_of_its_path() {
        for (address, name, expected) in [
            ("host.io/acme/modules//vpc", "vpc", true),
            ("host.io/acme/modules//vpc", "modules/vpc", true),
            ("host.io/acme/modules//vpc", "ules/vpc", false),
            ("host.io/acme/modules//vpc", "modules", false),
            ("registry:host.io/acme/vpc/aws", "vpc", true),
            ("registry:host.io/acme/vpc/aws", "aws", false),
        ] {
            assert_eq!(is_named(address, name), expected, "{address} as {name}");
        }
    }

    #[test]
    fn only_the_version_in_a_query_changes() {
        for (before, after) in [
            ("a?ref=1&depth=1", "a?ref=2&depth=1"),
            ("a?xref=1&tag=1", "a?xref=1&tag=2"),
            ("a/ref=1", "a/ref=1"),
            ("a?ref=1//b", "a?ref=2//b"),
        ] {
            assert_eq!(with_version(before, "2"), after);
        }
    }
}
