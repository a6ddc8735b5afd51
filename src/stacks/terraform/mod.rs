//! Resolves Terraform and OpenTofu roots and Terragrunt units into the same instances that Atmos
//! stacks give.

mod call;
mod caller;
pub mod folder;
pub mod installed_version;
pub mod nested;
mod pin;
mod plan;
pub mod provider_pin;
pub mod providers;
mod roots;
mod runs;
mod stack_file;
pub mod stage_variables;
mod terragrunt;
mod unread;
mod var_files;

pub use self::call::{Call, CallVersion, in_module as calls_in, is_branch};
pub use self::folder::Folder;
use self::folder::Given;
pub(super) use self::provider_pin::ProviderLocks;
use self::roots::Roots;
pub(super) use self::stack_file::TerragruntStacks;
pub use self::var_files::is_given_file;
use super::Callers;
use super::confirm::ToolDescription;
use super::instance::Instance;
use super::needs::Needs;
use super::plan::{PlanRequest, PlanSetup, Programs};
use super::unit::UnitReader;
use super::{Inputs, Stacks, Tool};
use crate::interface::is_terraform_file;
use crate::model::{Diagnostic, Files, RelPath, Result, Stage};

/// Folders that are never searched for stacks or checked.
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

    fn callers(&self, inputs: Inputs<'_>, instances: &[&Instance]) -> Callers {
        caller::all(inputs, instances)
    }

    fn applies_instances_alone(&self) -> bool {
        false
    }

    fn needs(&self, inputs: Inputs<'_>, stacks: &Stacks) -> Result<Needs> {
        plan::of_roots(inputs, &stacks.roots)
    }

    fn plan_setup(&self, request: &PlanRequest<'_>) -> Result<PlanSetup> {
        let (folder, given) = Roots::new(request.inputs)?.run_of(request.new)?;
        plan::as_chosen(request.inputs, &folder, given)
    }

    fn describe(
        &self,
        inputs: Inputs<'_>,
        instance: &Instance,
        programs: &dyn Programs,
    ) -> Result<Option<ToolDescription>> {
        if !is_unit_source(instance) {
            return Ok(None);
        }
        terragrunt::describe(inputs, instance.stack_path(), programs).map(Some)
    }

    /// Reports a local state in Terragrunt's cache. Terragrunt names its working folder after the
    /// source's path, so a new version folder would start with no state.
    fn stranded_state(
        &self,
        files: &dyn Files,
        old: &Instance,
        new: &Instance,
    ) -> Option<Diagnostic> {
        if !is_unit_source(old) || old.dir() == new.dir() {
            return None;
        }
        let file = terragrunt::cached_state(files, old.stack_path())?;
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
    found.retain(|file| is_terraform_file(file) || terragrunt::UNIT_FILES.contains(&file.name()));
    let mut dirs: Vec<RelPath> = found.iter().map(RelPath::parent).collect();
    dirs.dedup();
    Ok(dirs)
}

/// Whether a folder may hold the project's own code.
pub(super) fn is_own(dir: &RelPath, skipped: &[RelPath]) -> bool {
    !dir.name().starts_with('.') && !FOREIGN.contains(&dir.name()) && !skipped.contains(dir)
}

/// Whether a folder counts as a root if no other folder calls it. Folders under `modules` never do.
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

/// Sets up the plan of a folder that has no `roots` entry in the settings.
pub fn plan_setup(files: &dyn Files, folder: &Folder) -> Result<PlanSetup> {
    plan::setup(files, folder, Given::default())
}
