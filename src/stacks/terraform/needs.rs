//! Terragrunt's `dependency` and `dependencies`, and `terraform_remote_state`.

use std::collections::{BTreeMap, BTreeSet};

use super::roots::Roots;
use super::{Folder, terragrunt};
use crate::interface::{BackendConfig, Module};
use crate::model::state::State;
use crate::model::{Error, RelPath, Result};
use crate::stacks::Inputs;
use crate::stacks::needs::{Applied, Needs};
use crate::syntax::hcl::Block;
use crate::syntax::hcl::evaluate::evaluate_block;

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

/// The state that a `data` block reads, if it reads one.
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
