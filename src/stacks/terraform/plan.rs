//! Sets up the plan of a Terraform root, and finds the roots that it depends on.

use std::collections::{BTreeMap, BTreeSet};

use super::roots::Roots;
use super::{Folder, terragrunt};
use crate::interface::{BackendConfig, Module};
use crate::model::backend::State;
use crate::model::{Diagnostic, Error, Files, RelPath, Result};
use crate::stacks::Inputs;
use crate::stacks::needs::{Applied, Needs};
use crate::stacks::plan::PlanSetup;
use crate::stacks::terraform::folder::Given;
use crate::syntax::hcl::Block;
use crate::syntax::hcl::evaluate::evaluate_block;

/// Sets up the plan of a root. Fails if a scratch copy would not find the root's state, and so
/// would plan against an empty one.
pub fn setup(files: &dyn Files, folder: &Folder, given: Given) -> Result<PlanSetup> {
    let root = &folder.module.dir;
    if let Some(missing) = given
        .var_files
        .iter()
        .map(|file| root.join(file))
        .find(|file| !files.is_file(file))
    {
        return Diagnostic::error(
            "this var file is missing, so the plan would differ from your pipeline's",
        )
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
            "a plan in a temporary copy cannot reach the local state in {state}"
        ))
        .at(root)
        .hint("give it a remote backend, or a local one with an absolute path")
        .fail();
    }
    let var_files: Vec<String> = given
        .var_files
        .iter()
        .map(|file| format!("-var-file={file}"))
        .collect();
    let backend_config = given
        .backend_config
        .iter()
        .map(|entry| format!("-backend-config={entry}"));
    // A variable in a module's source needs its value during `init`.
    let needed_early = var_files.iter().filter(|_| folder.has_expressions).cloned();
    Ok(PlanSetup {
        dir: root.clone(),
        workspace,
        wrapper: folder.unit.is_some().then_some(&terragrunt::WRAPPER),
        program: folder.unit.as_ref().and_then(|unit| unit.program.clone()),
        init_arguments: backend_config.chain(needed_early).collect(),
        plan_arguments: var_files,
        ..PlanSetup::default()
    })
}

/// Like [`setup`], but uses the Terraform binary that the environment selects for Terragrunt.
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

pub fn of_roots(inputs: Inputs<'_>, roots: &BTreeSet<RelPath>) -> Result<Needs> {
    let Inputs {
        files,
        env,
        program,
        ..
    } = inputs;
    let reader = Roots::new(inputs)?;
    let folders = Error::collect(
        roots
            .iter()
            .map(|root| Folder::read(files, env, root, program)),
    )?;
    let mut runs = BTreeMap::new();
    let mut owners = BTreeMap::new();
    for (root, folder) in roots.iter().zip(&folders) {
        let own = reader.runs(folder, reader.stage(root).unwrap_or_default())?;
        for run in &own {
            owners.extend(
                folder
                    .state(files, env, &run.given)?
                    .map(|state| (state.to_string(), Applied::stack(&run.stack))),
            );
        }
        runs.insert(root, own);
    }
    let mut needs = Needs::new();
    for (root, folder) in roots.iter().zip(&folders) {
        let mut earlier: BTreeSet<Applied> = terragrunt::dependencies(files, env, root)?
            .iter()
            .map(Applied::root)
            .collect();
        let read = folder
            .module
            .blocks("data")
            .filter_map(|(_, data)| state_read(&folder.module, data));
        earlier.extend(
            read.filter_map(|state| owners.get(&state.to_string()))
                .cloned(),
        );
        for run in &runs[root] {
            earlier.remove(&Applied::stack(&run.stack));
        }
        needs.extend(
            runs[root]
                .iter()
                .map(|run| (Applied::stack(&run.stack), earlier.clone())),
        );
    }
    Ok(needs)
}

/// Returns the state that a `terraform_remote_state` block reads.
fn state_read(module: &Module, data: &Block) -> Option<State> {
    if data.label() != "terraform_remote_state" {
        return None;
    }
    let data = evaluate_block(data, &module.scope());
    let workspace = data
        .get("workspace")
        .map_or("default".to_owned(), |name| name.to_text().to_string());
    Some(
        BackendConfig::new(data.get("backend")?, data.get("config")?)
            .state(&module.dir, &workspace),
    )
}
