//! What `terraform show -json` says a plan will do.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::interface::MovedAddress;

/// The parts of a plan that vend reads.
#[derive(Deserialize)]
pub struct Plan {
    /// Only a plan has this key. Requiring it keeps a state file from being read as an empty plan.
    #[serde(rename = "planned_values")]
    _planned: serde::de::IgnoredAny,
    #[serde(default)]
    pub resource_changes: Vec<Resource>,
    #[serde(default)]
    output_changes: std::collections::BTreeMap<String, ResourceChange>,
}

#[derive(Deserialize)]
pub struct Resource {
    pub address: String,
    previous_address: Option<String>,
    pub mode: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub name: String,
    #[serde(default)]
    pub index: Value,
    pub change: ResourceChange,
}

#[derive(Deserialize)]
pub struct ResourceChange {
    pub actions: Vec<String>,
    #[serde(default)]
    pub before: Value,
    #[serde(default)]
    pub after: Value,
    #[serde(default)]
    pub after_unknown: Value,
    #[serde(default)]
    importing: Value,
}

/// What a plan does, as counts and resource addresses. It has no values, since those may be
/// secrets.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Summary {
    pub create: usize,
    pub update: usize,
    pub replace: Vec<String>,
    pub delete: Vec<String>,
    pub import: usize,
    /// How many resources are removed from the state without being destroyed.
    pub forget: usize,
    /// How many resources are only moved or forgotten, with no change to the real object.
    pub moved: usize,
    /// The resources that get a new address.
    pub moves: Vec<MovedAddress>,
    pub unchanged: usize,
    /// How many outputs change.
    pub outputs: usize,
    /// Whether the state had any resource or output before the plan.
    pub saw_state: bool,
}

impl Plan {
    pub fn summary(&self) -> Summary {
        let outputs = self
            .output_changes
            .values()
            .filter(|change| change.actions != ["no-op"])
            .count();
        let mut summary = Summary {
            outputs,
            saw_state: self
                .output_changes
                .values()
                .any(|change| !change.before.is_null()),
            ..Summary::default()
        };
        for resource in self
            .resource_changes
            .iter()
            .filter(|resource| resource.mode == "managed")
        {
            let does = |action: &str| {
                resource
                    .change
                    .actions
                    .iter()
                    .any(|planned| planned == action)
            };
            let is_import = !resource.change.importing.is_null();
            summary
                .moves
                .extend(resource.previous_address.clone().map(|from| MovedAddress {
                    from,
                    to: resource.address.clone(),
                }));
            summary.import += usize::from(is_import);
            summary.forget += usize::from(does("forget"));
            summary.saw_state |= !is_import && resource.change.actions != ["create"];
            match (does("create"), does("delete")) {
                (true, true) => summary.replace.push(resource.address.clone()),
                (false, true) => summary.delete.push(resource.address.clone()),
                (true, false) => summary.create += 1,
                _ if does("update") => summary.update += 1,
                _ if does("forget") || resource.previous_address.is_some() => summary.moved += 1,
                _ if is_import => {}
                _ => summary.unchanged += 1,
            }
        }
        summary
    }
}

impl Summary {
    pub fn destroys(&self) -> bool {
        !self.replace.is_empty() || !self.delete.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        self.create + self.update + self.import + self.moved + self.outputs == 0 && !self.destroys()
    }

    pub fn destruction(&self) -> impl Iterator<Item = String> {
        self.replace
            .iter()
            .map(|address| format!("replaces {address}"))
            .chain(
                self.delete
                    .iter()
                    .map(|address| format!("deletes {address}")),
            )
    }
}

impl std::fmt::Display for Summary {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{} to create, {} to update, {} to replace, {} to delete",
            self.create,
            self.update,
            self.replace.len(),
            self.delete.len()
        )?;
        for (number, what) in [(self.import, "import"), (self.forget, "forget")] {
            if number > 0 {
                write!(f, ", {number} to {what}")?;
            }
        }
        Ok(())
    }
}
