//! Plans of a root or a Terragrunt unit, which run in its own folder.

use super::given::Given;
use super::{Folder, terragrunt};
use crate::model::{Diagnostic, Files, Result};
use crate::stacks::Inputs;
use crate::stacks::plan::PlanSetup;

/// Fails where a scratch copy would miss the root's state, and plan against none.
pub fn setup(files: &dyn Files, folder: &Folder, given: Given) -> Result<PlanSetup> {
    let root = &folder.module.dir;
    if let Some(missing) = given
        .var_files
        .iter()
        .map(|file| root.join(file))
        .find(|file| !files.is_file(file))
    {
        return Diagnostic::error("this var file is missing, so the plan would not be the team's")
            .at(&missing)
            .hint("create it, or correct `roots` in vend.yaml")
            .fail();
    }
    let selected = files
        .text(&root.join(".terraform/environment"))?
        .map(|name| name.trim().to_owned());
    let workspace = given.workspace.or(selected);
    let declared = folder.module.backend().map(|backend| {
        backend
            .state(root, workspace.as_deref().unwrap_or("default"))
            .to_string()
    });
    let outside = declared.filter(|address| address.starts_with("../"));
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
        wrapper: folder.unit.is_some().then_some(&terragrunt::WRAPPER),
        program: folder.unit.as_ref().and_then(|unit| unit.program.clone()),
        init_arguments: given
            .backend_config
            .iter()
            .map(|entry| format!("-backend-config={entry}"))
            .collect(),
        plan_arguments: given
            .var_files
            .iter()
            .map(|file| format!("-var-file={file}"))
            .collect(),
        ..PlanSetup::default()
    })
}

/// The same, with the program that the environment has Terragrunt run.
pub fn as_chosen(inputs: Inputs<'_>, folder: &Folder, given: Given) -> Result<PlanSetup> {
    let mut setup = setup(inputs.files, folder, given)?;
    if let Some(wrapper) = setup.wrapper
        && let Some(chosen) = inputs
            .env
            .variables
            .first_of(&[wrapper.terraform_variable, "TERRAGRUNT_TFPATH"])
    {
        setup.program = Some(chosen.to_owned());
    }
    Ok(setup)
}
