//! Works out the state address that Atmos would use when it runs an instance.

use super::Config;
use super::scope::{Scope, ValueText};
use crate::model::backend::{self, BackendSettings, Certainty, State};
use crate::model::{Digest, RelPath, Result};

/// Reads backend settings, and tracks how certain the least certain of them is.
struct BackendReader<'s, 'a> {
    scope: &'s Scope<'a>,
    kind: &'s str,
    certainty: Certainty,
    used: Vec<Setting>,
}

impl BackendReader<'_, '_> {
    fn take(&mut self, value: ValueText) -> String {
        self.certainty = self.certainty.max(value.certainty);
        value.text
    }

    fn written(&mut self, path: &[&str]) -> Option<String> {
        let node = self.scope.get(&[&["backend", self.kind], path].concat())?;
        Some(self.take(self.scope.text(&node))).filter(|text| !text.is_empty())
    }

    /// Returns the prefix that Atmos gives a state key by default. This is `metadata.name` if it is
    /// set, and otherwise the declared component.
    fn default_prefix(&mut self) -> String {
        let name = self
            .scope
            .get(&["metadata", "name"])
            .filter(|name| name.as_str() != Some(""));
        let node = name.unwrap_or_else(|| self.scope.declared());
        let separator = &self.scope.inputs.atmos.terraform.prefix_separator;
        // Atmos replaces the slashes before it renders any template in the name.
        let value = match (node.tag(), node.as_str()) {
            (None, Some(text)) => self
                .scope
                .render_late(ValueText::exact(text.replace('/', separator))),
            _ => self.scope.text(&node),
        };
        self.take(value)
    }

    fn state(&mut self, is_kind_known: bool, workspace: &str) -> State {
        if !is_kind_known {
            // Any backend could be meant, so the default prefix may matter.
            let prefix = self.default_prefix();
            let address = format!("{}:{prefix}/{workspace}", self.kind);
            return self.elsewhere(address);
        }
        let address = backend::address(self.kind, workspace, self);
        if self.kind != "local" || address.starts_with('/') {
            return self.elsewhere(address);
        }

        self.local_file(&address)
    }

    /// Builds the address of a local state file, from its path relative to the folder in which
    /// Terraform runs.
    fn local_file(&mut self, path: &str) -> State {
        let scope = self.scope;
        let config = scope.inputs.atmos;
        let in_workdir = scope.has_workdir();
        let dir = match &scope.stack {
            Some(stack) if in_workdir => {
                workdir(config, scope.kind, &self.take(stack.clone()), scope.name)
            }
            _ => config
                .component_base(scope.kind)
                .join(&self.take(scope.text(&scope.folder()))),
        };
        let file = dir.join(path);
        if file.is_within(&dir) && !in_workdir && self.certainty == Certainty::Known {
            return State::InFolder { file };
        }
        self.elsewhere(file.to_string())
    }

    fn elsewhere(&self, address: String) -> State {
        State::Elsewhere {
            address,
            certainty: self.certainty,
        }
    }

    fn azure_key(&mut self) -> String {
        let of_type = self
            .scope
            .root
            .at(&[self.scope.kind, "backend", "azurerm", "key"]);
        let own = self.scope.own.at(&["backend", "azurerm", "key"]);
        let merged = self.scope.get(&["backend", "azurerm", "key"]);
        if own.is_some() || merged.as_ref().is_some_and(|key| Some(key) != of_type) {
            return self.written(&["key"]).unwrap_or_default();
        }
        let folder = of_type
            .map(|key| self.take(self.scope.text(key)) + "/")
            .unwrap_or_default();
        format!("{folder}{}.terraform.tfstate", self.default_prefix())
    }
}

impl BackendSettings for BackendReader<'_, '_> {
    fn missing(&mut self, key: &str) -> String {
        self.certainty = self.certainty.max(Certainty::Opaque);
        format!("<{key}>")
    }

    fn setting(&mut self, path: &[&str]) -> Option<String> {
        let earlier = std::mem::replace(&mut self.certainty, Certainty::Known);
        let value = match (self.kind, path) {
            ("s3", ["workspace_key_prefix"]) | ("gcs", ["prefix"]) => {
                Some(self.written(path).unwrap_or_else(|| self.default_prefix()))
            }
            ("azurerm", ["key"]) => Some(self.azure_key()),
            _ => self.written(path),
        };
        if self.scope.is_probing
            && let Some(text) = value.clone()
        {
            let keys = ["backend", self.kind]
                .iter()
                .chain(path)
                .map(|key| (*key).to_owned())
                .collect();
            self.used.push(Setting {
                keys,
                value: ValueText {
                    text,
                    certainty: self.certainty,
                },
            });
        }
        self.certainty = self.certainty.max(earlier);
        value
    }
}

/// A backend setting that is part of a state address, with the keys that lead to it from the
/// instance.
pub struct Setting {
    pub keys: Vec<String>,
    pub value: ValueText,
}

/// Returns the state address. If [`Scope::is_probing`] is set, the result also lists the settings
/// that make up the address.
pub fn state(scope: &Scope<'_>) -> Result<(State, Vec<Setting>)> {
    let kind = scope
        .backend_type()
        .map_or_else(|| ValueText::exact("local"), |kind| scope.text(kind));
    if let (Some(node), Some(kind)) = (scope.backend_type(), kind.known()) {
        let configured = scope.get(&["backend", kind]).is_some();
        if !configured
            && scope
                .get(&["backend"])
                .is_some_and(|all| all.entries().next().is_some() && all.get(kind).is_none())
        {
            return node
                .error(format!(
                    "`backend_type` is `{kind}`, but `backend` has no `{kind}` entry"
                ))
                .hint("add the entry, or correct the type")
                .fail();
        }
    }
    let mut settings = BackendReader {
        scope,
        kind: &kind.text,
        certainty: kind.certainty,
        used: Vec::new(),
    };
    let workspace = settings.take(
        scope
            .workspace
            .clone()
            .unwrap_or_else(|| ValueText::exact("default")),
    );
    let state = settings.state(kind.known().is_some(), &workspace);
    Ok((with_init_arguments(scope, state), settings.used))
}

/// Adjusts a state address for `TF_CLI_ARGS` in the stack's `env`, since `-backend-config` there
/// can put the state anywhere.
fn with_init_arguments(scope: &Scope<'_>, state: State) -> State {
    let given = ["TF_CLI_ARGS", "TF_CLI_ARGS_init"]
        .iter()
        .filter_map(|name| scope.get(&["env", name]));
    let mut texts = given.map(|node| scope.text(&node));
    let Some(arguments) = texts.find(|arguments| arguments.text.contains("-backend-config")) else {
        return state;
    };
    State::Elsewhere {
        address: format!(
            "{state}${{TF_CLI_ARGS {}}}",
            Digest::of(&arguments.text).short()
        ),
        certainty: arguments.certainty.max(Certainty::Opaque),
    }
}

/// Returns the local state that a run uses when no backend is configured.
pub fn local_state(scope: &Scope<'_>) -> State {
    let mut reader = BackendReader {
        scope,
        kind: "local",
        certainty: Certainty::Known,
        used: Vec::new(),
    };
    let workspace = reader.take(
        scope
            .workspace
            .clone()
            .unwrap_or_else(|| ValueText::exact("default")),
    );
    reader.local_file(&backend::address("local", &workspace, &mut NoSettings))
}

/// A backend that is left to its defaults.
struct NoSettings;

impl BackendSettings for NoSettings {
    fn setting(&mut self, _: &[&str]) -> Option<String> {
        None
    }
}

/// Returns the separate working folder in which Atmos runs an instance, if the stack turns on
/// `provision.workdir`.
pub fn workdir(config: &Config, kind: &str, stack: &str, instance: &str) -> RelPath {
    let escaped = instance
        .replace('-', "-h")
        .replace('/', "-s")
        .replace('\\', "-b");
    config
        .base
        .join(&format!(".workdir/{kind}/{stack}-{escaped}"))
}
