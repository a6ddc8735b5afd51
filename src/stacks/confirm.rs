//! Compares vend's reading of an instance with what the real Atmos or Terragrunt says about it.

use super::plan::Programs;
use super::{Code, Inputs, Instance, Stacks, TOOLS};
use crate::model::address::{identity, normalised, version_in};
use crate::model::backend::State;
use crate::model::secret::without_secrets;
use crate::model::{Diagnostic, RelPath, Result};

/// An instance as the real Atmos or Terragrunt describes it.
pub struct ToolDescription {
    /// The name of the program that gave the description.
    pub tool: &'static str,
    pub code: DescribedCode,
    pub workspace: Option<String>,
    /// The state address, or `None` if the tool leaves the backend to the Terraform code.
    pub state: Option<State>,
}

/// Where a tool takes an instance's code from.
pub enum DescribedCode {
    Folder(RelPath),
    /// An address, with the version in it.
    Source(String),
}

/// Asks the instance's tool to describe it. Returns `None` for an instance of a plain Terraform
/// root.
pub fn describe(
    inputs: Inputs<'_>,
    instance: &Instance,
    programs: &dyn Programs,
) -> Result<Option<ToolDescription>> {
    instance.tool.describe(inputs, instance, programs)
}

/// Has each tool that is in use check its own stacks.
pub fn validate(inputs: Inputs<'_>, stacks: &Stacks, programs: &dyn Programs) -> Result<()> {
    for tool in TOOLS {
        if stacks
            .instances
            .iter()
            .any(|instance| instance.is_run_by(*tool))
        {
            tool.validate(inputs, programs)?;
        }
    }
    Ok(())
}

impl ToolDescription {
    /// Lists the differences between the tool's description and vend's. A value that vend treats as
    /// unknown is not a difference.
    pub fn disagreements(&self, instance: &Instance) -> Vec<Diagnostic> {
        let own_state = instance.state.as_ref().and_then(State::known);
        let parts = [
            ("code", self.other_code(instance)),
            (
                "workspace",
                instance.workspace.clone().zip(self.workspace.clone()),
            ),
            (
                "state address",
                own_state.zip(self.state.as_ref().and_then(State::known)),
            ),
        ];
        let mut found = Vec::new();
        for (part, answers) in parts {
            if let Some((own, theirs)) = answers
                && own != theirs
            {
                found.push(
                    Diagnostic::error(format!(
                        "{} and vend disagree on the {part} of {}",
                        self.tool, instance.id
                    ))
                    .or_at(instance.location())
                    .details([format!("vend: {own}"), format!("{}: {theirs}", self.tool)])
                    .hint(
                        "trust the tool, and write the value as literal text so that both read \
                         the same",
                    ),
                );
            }
        }
        found
    }

    /// Returns vend's and the tool's view of where the code comes from, if the two differ.
    fn other_code(&self, instance: &Instance) -> Option<(String, String)> {
        let own = match &instance.code {
            Code::Folder { dir, .. } | Code::Track { dir, .. } => dir.to_string(),
            Code::Remote { address, .. } => format!(
                "{address} {}",
                instance
                    .version
                    .as_ref()
                    .map_or("", |version| version.as_str())
            ),
            Code::Unknown { .. } => return None,
        };
        let theirs = match &self.code {
            DescribedCode::Folder(dir) => dir.to_string(),
            DescribedCode::Source(source) if is_source_of(instance, source) => return None,
            DescribedCode::Source(source) => without_secrets(source),
        };
        Some((own, theirs))
    }
}

fn is_source_of(instance: &Instance, source: &str) -> bool {
    let Some(module) = instance.remote_module() else {
        return false;
    };
    let place = |source: &str| normalised(&identity(source));
    let is_same_place = module
        .source
        .as_ref()
        .is_none_or(|own| place(own.expose()) == place(source));
    let pinned = module
        .revision
        .as_deref()
        .or(instance.version.as_ref().map(|version| version.as_str()));
    is_same_place && pinned.is_none_or(|pinned| version_in(source).as_deref() == Some(pinned))
}
