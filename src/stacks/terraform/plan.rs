//! Plans of a root or a Terragrunt unit, which run in its own folder.

use super::terragrunt;
use crate::interface::Module;
use crate::model::{Diagnostic, Files, RelPath, Result};
use crate::stacks::plan::{PlanSetup, Wrapper};

/// Fails where a scratch copy would miss the root's state, and plan against none.
pub fn setup(
    files: &dyn Files,
    root: &RelPath,
    wrapper: Option<&'static Wrapper>,
) -> Result<PlanSetup> {
    let workspace = files
        .text(&root.join(".terraform/environment"))?
        .map(|name| name.trim().to_owned());
    let declared = Module::read_leniently(files, root)?
        .declared_state(workspace.as_deref().unwrap_or("default"));
    let outside = declared
        .map(|state| state.to_string())
        .filter(|address| address.starts_with("../"));
    let cached = terragrunt::cached_state(files, root).map(|file| file.to_string());
    if let Some(state) = outside.or(cached) {
        return Diagnostic::error(format!(
            "a plan in a scratch copy cannot reach the local state in {state}"
        ))
        .at(root)
        .hint("give it a remote backend, or a local one with an absolute path")
        .fail();
    }
    Ok(PlanSetup {
        dir: root.clone(),
        workspace,
        wrapper,
        ..PlanSetup::default()
    })
}
