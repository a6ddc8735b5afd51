//! Where an instance's Terraform state lives.

use std::fmt;

use super::RelPath;

/// How much of a value could be worked out. Later variants are worse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Certainty {
    Known,
    /// Part of the text is an expression that only Atmos can evaluate.
    Opaque,
    /// That expression refers to the component's folder or version.
    FollowsFolder,
}

/// A state's address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    /// A file inside the component's folder, which a change of folder leaves behind.
    InFolder { file: RelPath },
    /// Anywhere else. Unevaluated parts stand in `address` as written.
    Elsewhere {
        address: String,
        certainty: Certainty,
    },
}

impl State {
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

/// The settings of a Terraform backend.
pub trait Backend {
    fn setting(&mut self, path: &[&str]) -> Option<String>;
}

/// The keys that locate a state in the backends that have no layout of their own below. Credentials
/// are left out.
const LOCATING_KEYS: [&str; 9] = [
    "address",
    "bucket",
    "namespace",
    "prefix",
    "workspace_key_prefix",
    "path",
    "key",
    "schema_name",
    "secret_suffix",
];

/// Where a backend keeps a workspace's state. For the local backend this is a path from the folder
/// that Terraform runs in.
pub fn address(kind: &str, workspace: &str, backend: &mut dyn Backend) -> String {
    let mut or =
        |path: &[&str], default: &str| backend.setting(path).unwrap_or_else(|| default.to_owned());
    let is_default = workspace == "default";
    match kind {
        "local" if is_default => or(&["path"], "terraform.tfstate"),
        "local" => format!(
            "{}/{workspace}/terraform.tfstate",
            or(&["workspace_dir"], "terraform.tfstate.d")
        ),
        "s3" if is_default => format!("s3://{}/{}", or(&["bucket"], ""), or(&["key"], "")),
        "s3" => format!(
            "s3://{}/{}/{workspace}/{}",
            or(&["bucket"], ""),
            or(&["workspace_key_prefix"], "env:"),
            or(&["key"], "")
        ),
        "gcs" => format!(
            "gs://{}/{}/{workspace}.tfstate",
            or(&["bucket"], ""),
            or(&["prefix"], "")
        ),
        "azurerm" => {
            let suffix = if is_default {
                String::new()
            } else {
                format!("env:{workspace}")
            };
            format!(
                "azurerm://{}/{}/{}{suffix}",
                or(&["storage_account_name"], ""),
                or(&["container_name"], ""),
                or(&["key"], "")
            )
        }
        "cloud" | "remote" => {
            let by_prefix = format!("{}{workspace}", or(&["workspaces", "prefix"], ""));
            let name =
                or(&["workspaces", "name"], &by_prefix).replace("{terraform_workspace}", workspace);
            format!(
                "{kind}://{}/{}/{name}",
                or(&["hostname"], "app.terraform.io"),
                or(&["organization"], "")
            )
        }
        _ => {
            let parts: Vec<String> = LOCATING_KEYS
                .iter()
                .filter_map(|key| backend.setting(&[key]))
                .collect();
            let place = super::secret::without_logins(&parts.join("/"));
            if kind == "http" {
                place
            } else {
                format!("{kind}://{place}/{workspace}")
            }
        }
    }
}
