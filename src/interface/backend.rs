//! A backend as HCL configures it, and the state that it leads to.

use crate::model::RelPath;
use crate::model::backend::{self, BackendSettings, Certainty, State};
use crate::syntax::go_path::clean_path;
use crate::syntax::hcl::value::Value;

/// A `backend` or `cloud` block, or what a tool makes one from.
#[derive(Clone)]
pub struct BackendConfig {
    pub kind: Value,
    /// Maps of backend settings, in which a later map overrides an earlier one.
    pub settings: Vec<Value>,
}

impl BackendConfig {
    pub fn new(kind: Value, settings: Value) -> Self {
        Self {
            kind,
            settings: vec![settings],
        }
    }

    /// The local backend, which Terraform uses if no backend is declared.
    pub fn local() -> Self {
        Self::new(Value::text("local"), Value::Null)
    }

    /// The state that this backend leads to in a workspace. `dir` is the folder that Terraform runs
    /// in.
    pub fn state(&self, dir: &RelPath, workspace: &str) -> State {
        let mut reader = SettingsReader {
            settings: &self.settings,
            certainty: Certainty::Known,
        };
        let kind = reader.text(&self.kind);
        let address = backend::address(&kind, workspace, &mut reader);
        let certainty = reader.certainty;
        let address = if kind == "local" && address.starts_with('/') {
            clean_path(&address)
        } else {
            address
        };
        if kind != "local" || address.starts_with('/') || certainty != Certainty::Known {
            return State::Elsewhere { address, certainty };
        }
        match dir.join(&address) {
            file if file.is_within(dir) => State::InFolder { file },
            file => State::Elsewhere {
                address: file.to_string(),
                certainty,
            },
        }
    }
}

/// Looks backend settings up, and remembers whether every setting that it was asked for has a known
/// value.
struct SettingsReader<'a> {
    settings: &'a [Value],
    certainty: Certainty,
}

impl SettingsReader<'_> {
    fn text(&mut self, value: &Value) -> String {
        if !value.is_known() {
            self.certainty = Certainty::Opaque;
        }
        match value {
            Value::List(_) | Value::Map(_) if value.is_known() => value.to_string(),
            _ => value.to_text().to_string(),
        }
    }
}

impl BackendSettings for SettingsReader<'_> {
    fn setting(&mut self, path: &[&str]) -> Option<String> {
        let in_layer = |layer: &Value| {
            path.iter()
                .try_fold(layer.clone(), |value, key| value.get(key))
                .filter(|value| !matches!(value, Value::Null))
        };
        let value = self.settings.iter().rev().find_map(in_layer)?;
        Some(self.text(&value))
    }

    fn missing(&mut self, key: &str) -> String {
        self.certainty = Certainty::Opaque;
        format!("<{key}>")
    }
}
