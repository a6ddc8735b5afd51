//! Terraform and OpenTofu roots and Terragrunt units, as the same instances that Atmos stacks
//! yield.

mod call;
mod needs;
mod pin;
mod plan;
pub mod provider_edit;
pub mod providers;
mod roots;
mod terragrunt;

use std::collections::BTreeMap;

#[cfg(any(test, feature = "fuzzing"))]
pub use self::call::in_module as calls_in;
pub use self::call::{Call, Selector};
use self::roots::Roots;
use super::instance::Instance;
use super::needs::Needs;
use super::plan::{PlanRequest, PlanSetup};
use super::unit::UnitReader;
use super::{Inputs, Stacks, Tool};
use crate::interface::{Module, is_terraform_file};
use crate::model::state::State;
use crate::model::{Diagnostic, Files, RelPath, Result, Stage, Version};
use crate::syntax::hcl::Expr;

/// Folders whose code is nobody's stack and nobody's to lint.
const FOREIGN: [&str; 5] = [
    "node_modules",
    "examples",
    "example",
    "fixtures",
    "testdata",
];

/// Terraform or OpenTofu, run in a root's folder by itself or by Terragrunt.
pub(super) struct Terraform;

impl Tool for Terraform {
    fn name(&self) -> &'static str {
        "terraform"
    }

    fn reader<'a>(&self, inputs: Inputs<'a>) -> Result<Box<dyn UnitReader + 'a>> {
        Ok(Box::new(Roots::new(inputs)?))
    }

    fn module_address(&self, instance: &Instance) -> Option<String> {
        (!is_unit_source(instance)).then(|| format!("module.{}", instance.id.name))
    }

    fn applies_instances_alone(&self) -> bool {
        false
    }

    fn needs(&self, inputs: Inputs<'_>, stacks: &Stacks) -> Result<Needs> {
        needs::of_roots(inputs.files, &stacks.roots)
    }

    fn can_plan(&self, _: &Instance) -> bool {
        true
    }

    fn plan_setup(&self, request: &PlanRequest<'_>) -> Result<PlanSetup> {
        let wrapper = is_unit_source(request.new).then_some(&terragrunt::WRAPPER);
        plan::setup(
            request.inputs.files,
            &RelPath::new(&request.new.id.stack),
            wrapper,
        )
    }

    /// Terragrunt names its working folder after the source's path, so a new path starts with no
    /// state.
    fn stranded_state(
        &self,
        files: &dyn Files,
        old: &Instance,
        new: &Instance,
    ) -> Option<Diagnostic> {
        if !is_unit_source(old) || old.dir() == new.dir() {
            return None;
        }
        let file = terragrunt::cached_state(files, &RelPath::new(&old.id.stack))?;
        let message = format!(
            "the move would leave the local state of {} behind in Terragrunt's cache",
            old.id
        );
        Some(Diagnostic::error(message).at(&file).hint(
            "give the unit a `remote_state` block, run `terragrunt init -migrate-state`, and \
             delete the cache",
        ))
    }
}

/// Whether an instance is a Terragrunt unit's source, rather than a `module` block.
fn is_unit_source(instance: &Instance) -> bool {
    instance.id.kind.as_str() == terragrunt::KIND
}

/// The folders that hold Terraform files or a Terragrunt unit, outside caches, examples and
/// `skipped`.
pub fn folders(files: &dyn Files, skipped: &[RelPath]) -> Result<Vec<RelPath>> {
    let mut found = files.walk(&RelPath::root(), &|dir| is_own(dir, skipped))?;
    found.retain(|file| is_terraform_file(file) || file.name() == terragrunt::UNIT_FILE);
    let mut dirs: Vec<RelPath> = found.iter().map(RelPath::parent).collect();
    dirs.dedup();
    Ok(dirs)
}

/// Whether a folder may hold the project's own code.
fn is_own(dir: &RelPath, skipped: &[RelPath]) -> bool {
    !dir.name().starts_with('.') && !FOREIGN.contains(&dir.name()) && !skipped.contains(dir)
}

/// Whether a folder is a root unless another calls it.
pub fn may_be_root(dir: &RelPath) -> bool {
    !dir.segments().any(|name| name == "modules")
}

/// The roots that are in a stage.
pub fn roots_in<'s>(
    inputs: Inputs<'_>,
    stacks: &'s Stacks,
    stage: &Stage,
) -> Result<Vec<&'s RelPath>> {
    let reader = Roots::new(inputs)?;
    Ok(stacks
        .roots
        .iter()
        .filter(|root| matches!(reader.stage(root), Ok(Some(own)) if own == *stage))
        .collect())
}

/// What a folder calls, and the files that say so.
pub struct Folder {
    pub calls: Vec<Call>,
    module: Module,
    is_terragrunt: bool,
    includes: terragrunt::Includes,
}

impl Folder {
    pub fn read(files: &dyn Files, dir: &RelPath) -> Result<Self> {
        let module = Module::read(files, dir)?;
        let mut calls = call::in_module(files, &module)?;
        let unit = terragrunt::read(files, dir)?;
        let is_terragrunt = unit.is_some();
        let unit = unit.unwrap_or_default();
        calls.extend(unit.call);
        Ok(Self {
            calls,
            module,
            is_terragrunt,
            includes: unit.includes,
        })
    }

    pub fn plan_setup(&self, files: &dyn Files) -> Result<PlanSetup> {
        plan::setup(
            files,
            &self.module.dir,
            self.is_terragrunt.then_some(&terragrunt::WRAPPER),
        )
    }

    /// None for a Terragrunt unit, whose backend is generated when it runs.
    fn state(&self) -> Option<State> {
        (!self.is_terragrunt).then(|| self.module.default_state())
    }

    /// The names from which `moved` blocks lead to a call, in one step or several.
    fn former_names(&self, name: &str) -> Vec<String> {
        let mut names = vec![name.to_owned()];
        let renames = || {
            self.module.blocks("moved").filter_map(|(_, block)| {
                Some((
                    call_named(block.attribute("from")?)?,
                    call_named(block.attribute("to")?)?,
                ))
            })
        };
        while let Some((from, _)) =
            renames().find(|(from, to)| names.contains(to) && !names.contains(from))
        {
            names.push(from);
        }
        names.split_off(1)
    }

    /// The addresses that are called at more than one version, each with the version of every call.
    fn mixed_versions(&self) -> BTreeMap<&str, Vec<&Version>> {
        let mut versions: BTreeMap<&str, Vec<&Version>> = BTreeMap::new();
        for call in &self.calls {
            versions
                .entry(&call.address)
                .or_default()
                .extend(call.version());
        }
        versions.retain(|_, versions| versions.iter().any(|version| *version != versions[0]));
        versions
    }
}

/// The call that an address such as `module.vpc` or `module.vpc[0]` names as a whole.
fn call_named(address: &Expr) -> Option<String> {
    let rest = address.source.trim().strip_prefix("module.")?;
    let name = match rest.split_once('[') {
        Some((name, key)) if key.find(']')? + 1 == key.len() => name,
        _ => rest,
    };
    (!name.contains(['.', '['])).then(|| name.to_owned())
}
