//! Terragrunt's `dependency` and `dependencies`, and `terraform_remote_state`.

use std::collections::{BTreeMap, BTreeSet};

use super::terragrunt;
use crate::interface::Module;
use crate::model::state::{self, Backend};
use crate::model::{Error, Files, RelPath, Result};
use crate::stacks::needs::{Applied, Needs};
use crate::syntax::hcl::{Block, Expr};

pub fn of_roots(files: &dyn Files, roots: &BTreeSet<RelPath>) -> Result<Needs> {
    let modules = Error::collect(roots.iter().map(|root| Module::read(files, root)))?;
    let owners: BTreeMap<String, &RelPath> = modules
        .iter()
        .map(|module| (module.default_state().to_string(), &module.dir))
        .collect();
    let mut needs = Needs::new();
    for module in &modules {
        let mut earlier = terragrunt::dependencies(files, &module.dir)?;
        for (_, data) in module.blocks("data") {
            if let Some(owner) = state_read(&module.dir, data).and_then(|state| owners.get(&state))
            {
                earlier.push((*owner).clone());
            }
        }
        earlier.retain(|dir| *dir != module.dir);
        needs.insert(
            Applied::root(&module.dir),
            earlier.iter().map(Applied::root).collect(),
        );
    }
    Ok(needs)
}

/// The `config` of a `terraform_remote_state` block.
struct RemoteStateConfig<'a>(&'a Expr);

impl Backend for RemoteStateConfig<'_> {
    fn setting(&mut self, path: &[&str]) -> Option<String> {
        let value = path.iter().try_fold(self.0, |expr, key| expr.get(key))?;
        Some(value.text().unwrap_or(&value.source).to_owned())
    }
}

/// The address of the state that a `data` block reads, if it reads one.
fn state_read(dir: &RelPath, data: &Block) -> Option<String> {
    if data.label() != "terraform_remote_state" {
        return None;
    }
    let kind = data.text("backend")?;
    let address = state::address(
        kind,
        data.text("workspace").unwrap_or("default"),
        &mut RemoteStateConfig(data.attribute("config")?),
    );
    let is_relative = kind == "local" && !address.starts_with('/');
    Some(if is_relative {
        dir.join(
            address
                .trim_matches('"')
                .trim_start_matches("${path.module}/"),
        )
        .to_string()
    } else {
        address
    })
}
