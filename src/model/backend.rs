//! How each kind of Terraform backend lays its states out. No address holds a credential.

use std::fmt;

use super::secret::without_logins;
use super::{Digest, RelPath};
use crate::model::text::after;

pub trait BackendSettings {
    fn setting(&mut self, path: &[&str]) -> Option<String>;

    /// The text to put in an address for a setting that the backend needs and that was not given.
    fn missing(&mut self, _key: &str) -> String {
        String::new()
    }
}

/// The settings that decide where a state is. They are used for the backends that have no special
/// case in `address`.
const LOCATING_KEYS: [&str; 21] = [
    "address",
    "url",
    "host",
    "config_context",
    "endpoints",
    "endpoint",
    "datacenter",
    "region",
    "account",
    "bucket",
    "container",
    "repo",
    "namespace",
    "prefix",
    "workspace_key_prefix",
    "path",
    "subpath",
    "key",
    "schema_name",
    "table_name",
    "secret_suffix",
];

/// For each of those backends, the locating setting that it cannot work without.
const NEEDED_KEYS: [(&str, &str); 7] = [
    ("http", "address"),
    ("consul", "path"),
    ("cos", "bucket"),
    ("oss", "bucket"),
    ("oci", "key"),
    ("kubernetes", "secret_suffix"),
    ("pg", "conn_str"),
];

/// Parts of the name of a query key that holds a credential.
const SECRET_WORDS: [&str; 7] = [
    "token",
    "secret",
    "pass",
    "sig",
    "auth",
    "credential",
    "apikey",
];

/// Query keys that are known not to hold a credential.
const PLAIN_KEYS: [&str; 6] = ["id", "name", "state", "workspace", "env", "project"];

fn or(backend: &mut dyn BackendSettings, key: &str, default: &str) -> String {
    backend
        .setting(&[key])
        .unwrap_or_else(|| default.to_owned())
}

fn needed(backend: &mut dyn BackendSettings, key: &str) -> String {
    backend
        .setting(&[key])
        .unwrap_or_else(|| backend.missing(key))
}

/// Where a backend keeps a workspace's state. For the local backend this is a path from the folder
/// that Terraform runs in.
pub fn address(kind: &str, workspace: &str, backend: &mut dyn BackendSettings) -> String {
    let is_default = workspace == "default";
    match kind {
        "local" if is_default => or(backend, "path", "terraform.tfstate"),
        "local" => format!(
            "{}/{workspace}/terraform.tfstate",
            or(backend, "workspace_dir", "terraform.tfstate.d")
        ),
        "s3" => {
            let bucket = needed(backend, "bucket");
            let folder = if is_default {
                String::new()
            } else {
                format!(
                    "{}/{workspace}/",
                    or(backend, "workspace_key_prefix", "env:")
                )
            };
            let object = format!("s3://{bucket}/{folder}{}", needed(backend, "key"));
            on_server(
                object,
                backend
                    .setting(&["endpoints", "s3"])
                    .or_else(|| backend.setting(&["endpoint"])),
            )
        }
        "gcs" => on_server(
            format!(
                "gs://{}/{}/{workspace}.tfstate",
                needed(backend, "bucket"),
                or(backend, "prefix", "")
            ),
            backend.setting(&["storage_custom_endpoint"]),
        ),
        "azurerm" => {
            let suffix = if is_default {
                String::new()
            } else {
                format!("env:{workspace}")
            };
            format!(
                "azurerm://{}/{}/{}{suffix}",
                needed(backend, "storage_account_name"),
                needed(backend, "container_name"),
                needed(backend, "key")
            )
        }
        "cloud" | "remote" => format!(
            "{kind}://{}/{}/{}",
            or(backend, "hostname", "app.terraform.io"),
            needed(backend, "organization"),
            hosted_workspace(backend, workspace)
        ),
        "http" => without_secret_query(&place(kind, backend)),
        _ => format!("{kind}://{}/{workspace}", place(kind, backend)),
    }
}

fn on_server(object: String, server: Option<String>) -> String {
    match server {
        Some(server) => format!("{object} at {}", without_logins(&server)),
        None => object,
    }
}

/// The workspace's part of the address for HCP Terraform. There is no workspace `default` there,
/// and a block with tags or a prefix leaves the workspace to the run.
fn hosted_workspace(backend: &mut dyn BackendSettings, workspace: &str) -> String {
    if let Some(name) = backend.setting(&["workspaces", "name"]) {
        return name.replace("{terraform_workspace}", workspace);
    }
    let prefix = backend
        .setting(&["workspaces", "prefix"])
        .unwrap_or_default();
    if workspace != "default" {
        return format!("{prefix}{workspace}");
    }
    let tags = after(" with the tags ", backend.setting(&["workspaces", "tags"]));
    format!("{prefix}{}{tags}", backend.missing("workspace"))
}

fn place(kind: &str, backend: &mut dyn BackendSettings) -> String {
    let mut parts = Vec::from_iter(backend.setting(&["conn_str"]).map(|text| database(&text)));
    parts.extend(
        LOCATING_KEYS
            .iter()
            .filter_map(|key| backend.setting(&[key])),
    );
    if let Some((_, key)) = NEEDED_KEYS.iter().find(|(own, _)| *own == kind)
        && backend.setting(&[key]).is_none()
    {
        parts.push(backend.missing(key));
    }
    // Without one of these, the environment picks the server.
    let server: &[&str] = match kind {
        "consul" => &["address"],
        "kubernetes" => &["host", "config_context"],
        _ => &[],
    };
    if !server.is_empty() && server.iter().all(|key| backend.setting(&[key]).is_none()) {
        parts.insert(0, backend.missing("server"));
    }
    parts.retain(|part| !part.is_empty());
    without_logins(&parts.join("/"))
}

/// The server and database of a PostgreSQL connection string, which is a URL or `key=value` pairs.
fn database(text: &str) -> String {
    let text = without_logins(text);
    let (place, pairs) = match text.split_once("://") {
        Some((_, rest)) => rest.split_once('?').unwrap_or((rest, "")),
        None if text.contains('=') => ("", &*text),
        None => (&*text, ""),
    };
    let value = |key: &str| {
        pairs
            .split([' ', '&'])
            .find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='))
    };
    let mut parts = vec![place];
    parts.extend(
        ["host", "hostaddr", "port", "dbname"]
            .into_iter()
            .filter_map(value),
    );
    parts.retain(|part| !part.is_empty());
    parts.join("/")
}

fn without_secret_query(url: &str) -> String {
    let Some((place, query)) = url.split_once('?') else {
        return url.to_owned();
    };
    let mut kept = Vec::new();
    for pair in query.split('&') {
        let (key, value) = pair.split_once('=').unwrap_or(("", pair));
        let word = key.to_lowercase();
        if PLAIN_KEYS.contains(&word.as_str()) {
            kept.push(pair.to_owned());
        } else if !SECRET_WORDS.iter().any(|secret| word.contains(secret)) {
            // It may tell states apart, and it may be a credential.
            kept.push(format!("{key}=…{}", Digest::of(value).short()));
        }
    }
    if kept.is_empty() {
        place.to_owned()
    } else {
        format!("{place}?{}", kept.join("&"))
    }
}

/// How much of a value could be worked out, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Certainty {
    Known,
    /// Part of the text is an expression that vend cannot evaluate, or is left for `init` to be
    /// given.
    Opaque,
    /// Part of the text is an expression that vend cannot evaluate, and that refers to the
    /// component's folder or version.
    FollowsFolder,
}

/// A state's address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    /// A file inside the component's folder, which a change of folder leaves behind.
    InFolder { file: RelPath },
    /// A state outside the component's folder. Any part that could not be evaluated appears in
    /// `address` as it was written.
    Elsewhere {
        address: String,
        certainty: Certainty,
    },
}

impl State {
    /// The state's address. None unless the address is fully known and the state is outside the
    /// folder that Terraform runs in.
    pub fn remote(&self) -> Option<&str> {
        match self {
            Self::Elsewhere {
                address,
                certainty: Certainty::Known,
            } => Some(address),
            _ => None,
        }
    }
    /// The same address, marked as only partly known. This is for a run whose pipeline may pass
    /// settings that vend does not see.
    pub fn partly_known(&self) -> Self {
        Self::Elsewhere {
            address: self.to_string(),
            certainty: Certainty::Opaque,
        }
    }
    pub fn known(&self) -> Option<String> {
        match self {
            Self::Elsewhere { certainty, .. } if *certainty != Certainty::Known => None,
            _ => Some(self.to_string()),
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::InFolder { file } => file.fmt(f),
            Self::Elsewhere { address, .. } => f.write_str(address),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl BackendSettings for &str {
        fn setting(&mut self, path: &[&str]) -> Option<String> {
            self.split("; ").find_map(|pair| {
                Some(
                    pair.strip_prefix(&format!("{}: ", path.join(".")))?
                        .to_owned(),
                )
            })
        }
        fn missing(&mut self, key: &str) -> String {
            format!("<{key}>")
        }
    }

    #[test]
    #[rustfmt::skip]
    fn an_address_has_what_tells_states_apart_and_no_credential() {
        for (kind, mut settings, expected) in [
            ("s3", "key: k; secret_key: hush", "s3://<bucket>/env:/w/k"),
            ("s3", "bucket: b; key: k; endpoints.s3: https://me:hush@h", "s3://b/env:/w/k at https://h"),
            ("pg", "conn_str: postgres://me:hush@h:1/d?password=hush; schema_name: s", "pg://h:1/d/s/w"),
            ("pg", "conn_str: password=hush dbname=d host=h", "pg://h/d/w"),
            ("pg", "", "pg://<conn_str>/w"),
            ("http", "address: https://h/s?id=1&access_token=hush", "https://h/s?id=1"),
            ("consul", "address: h; datacenter: d; path: p; access_token: hush", "consul://h/d/p/w"),
            ("kubernetes", "config_context: c; secret_suffix: s", "kubernetes://c/s/w"),
            ("oss", "region: r; bucket: b", "oss://r/b/w"),
            ("remote", "organization: o; workspaces.prefix: p-", "remote://app.terraform.io/o/p-w"),
        ] {
            assert_eq!(address(kind, "w", &mut settings), expected);
        }
    }
}
