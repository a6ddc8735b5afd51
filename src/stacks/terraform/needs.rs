//! Terragrunt's `dependency` and `dependencies`, and `terraform_remote_state`.

use std::collections::{BTreeMap, BTreeSet};

use super::terragrunt;
use crate::interface::Module;
use crate::model::state::{self, Backend};
use crate::model::{Error, Files, RelPath, Result};
use crate::stacks::needs::{Applied, Needs};
use crate::syntax::hcl::{Block, Expr};

pub fn needs(files: &dyn Files, roots: &BTreeSet<RelPath>) -> Result<Needs> {
    let modules = Error::collect(roots.iter().map(|root| Module::read(files, root)))?;
    let state = |module: &Module| match module.declared_state("default") {
        Some(state) => state.to_string(),
        None => module.dir.join("terraform.tfstate").to_string(),
    };
    let owners: BTreeMap<String, &RelPath> = modules
        .iter()
        .map(|module| (state(module), &module.dir))
        .collect();
    let applied = |dir: &RelPath| Applied {
        stack: dir.to_string().into(),
        instance: None,
    };
    let of_root = |module: &Module| {
        let read = module
            .blocks("data")
            .filter_map(|(_, block)| owners.get(&state_read(&module.dir, block)?).copied());
        let units = terragrunt::dependencies(files, &module.dir)?;
        Ok((
            applied(&module.dir),
            read.chain(&units)
                .filter(|dir| **dir != module.dir)
                .map(applied)
                .collect(),
        ))
    };
    modules.iter().map(of_root).collect()
}

struct RemoteStateConfig<'a>(&'a Expr);

impl Backend for RemoteStateConfig<'_> {
    fn setting(&mut self, path: &[&str]) -> Option<String> {
        let value = path.iter().try_fold(self.0, |expr, key| expr.get(key))?;
        Some(value.text().unwrap_or(&value.source).to_owned())
    }
}

fn state_read(dir: &RelPath, data: &Block) -> Option<String> {
    let kind = data
        .text("backend")
        .filter(|_| data.label() == "terraform_remote_state")?;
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
