//! Resolves a project's stacks into instances, and edits their pins.
//!
//! [`Stacks`] holds every [`Instance`] of a project, together with a [`Doubt`] for each stack that
//! could not be read. Resolving never runs Atmos, Terraform or Terragrunt, and it reads through
//! [`Files`], so it works the same on the working tree, on a past commit and on edits that are not
//! written yet. A value that cannot be evaluated is marked as unknown, and is never guessed.
//!
//! Everything that differs between the tools is behind two traits. A [`Tool`] finds stacks and sets
//! up their plans, and a [`PinForm`] edits one kind of pin. To support a new place for pins,
//! implement both and add the tool to [`TOOLS`].

pub mod atmos;
pub mod caller;
pub mod caller_edits;
mod callers;
pub mod confirm;
mod declarations;
mod declared;
mod doubt;
mod edits;
#[cfg(test)]
pub mod fixture;
pub mod identity;
mod incremental;
mod instance;
mod moved_modules;
pub mod names;
pub mod needs;
pub mod plan;
mod repin;
mod resolve;
mod scope;
mod sharing;
mod stages;
pub mod state;
pub mod terraform;
#[cfg(test)]
mod tests;
mod unit;
pub mod unpinned;

use rayon::prelude::*;
use std::collections::BTreeSet;

pub use self::atmos::adoption::{included_files, pin_and_anchor, templates_on_the_folder};
pub use self::atmos::anchor::{Risk, risks};
pub use self::caller::Callers;
pub use self::callers::{LazyCallers, callers};
use self::confirm::ToolDescription;
pub use self::declarations::Declarations;
pub use self::doubt::{Doubt, DoubtScope};
pub use self::edits::{Edits, NewPin, Syntax};
pub use self::incremental::Units;
pub use self::instance::{Backend, Code, Instance, Obstacle, ObstacleKind, Repin};
use self::needs::Needs;
use self::plan::{PlanRequest, PlanSetup, Programs};
pub use self::repin::repin;
pub use self::resolve::Stacks;
pub use self::scope::Scope;
use self::unit::UnitReader;
pub use self::unit::{FloatingCall, RootStack, Unit};
use crate::interface::Program;
use crate::model::observer::Tally;
use crate::model::settings::{RootSettings, StageSettings};
use crate::model::{Content, Diagnostic, Files, Observer, ProjectEnv, RelPath, Result, Source};

const TOOLS: &[&dyn Tool] = &[
    &atmos::Atmos,
    &terraform::Terraform,
    &terraform::TerragruntStacks,
    &terraform::ProviderLocks,
    &declared::DeclaredPins,
];

/// Whether Atmos runs the instance. Use this only for wording, and for naming components. Every other
/// difference between tools belongs in [`Tool`].
pub fn is_run_by_atmos(instance: &Instance) -> bool {
    instance.is_run_by(&atmos::Atmos)
}

/// Fetches the files of a remote import, by their path in the source.
pub trait RemoteFiles: Sync {
    fn fetch(&self, source: &Source) -> Result<Vec<(RelPath, Content)>>;
}

/// Everything that is needed to resolve stacks: the files, the settings and the environment.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub files: &'a dyn Files,
    pub env: &'a ProjectEnv,
    pub stages: &'a [StageSettings],
    /// Today's stages. This is set only when `files` and `stages` come from a past commit.
    pub todays_stages: Option<&'a [StageSettings]>,
    /// The `layout` setting at the base of a change, so that the base's stacks get the stages that
    /// they had then.
    pub layout_at_base: Option<&'a [String]>,
    /// Globs of the stack files and roots to leave out.
    pub ignore: &'a [String],
    /// The only stacks to read, or `None` to read them all.
    pub scope: Option<&'a Scope>,
    pub atmos: &'a atmos::Config,
    /// Terraform or OpenTofu, if the settings name one.
    pub program: Option<Program>,
    pub roots: &'a [RootSettings],
    /// The `roots` of the base of a change.
    pub roots_at_base: Option<&'a [RootSettings]>,
    pub declared: Declarations<'a>,
    pub remote: &'a dyn RemoteFiles,
    /// Receives progress reports. Problems are returned in the result instead.
    pub observer: &'a dyn Observer,
}

/// Everything that vend needs to know about a program that runs stacks, such as Atmos or
/// Terragrunt.
trait Tool: Sync {
    /// A unique name, by which tools are compared.
    fn name(&self) -> &'static str;

    fn reader<'a>(&self, inputs: Inputs<'a>) -> Result<Box<dyn UnitReader + 'a>>;

    /// Whether each instance has a run and a state of its own. Otherwise a stack is applied as a
    /// whole.
    fn applies_instances_alone(&self) -> bool;

    /// Returns the dependencies between the tool's stacks, which decide the order of applies.
    fn needs(&self, _inputs: Inputs<'_>, _stacks: &Stacks) -> Result<Needs> {
        Ok(Needs::new())
    }

    /// Reads the inputs that the tool's stacks pass to their instances.
    fn callers(&self, _inputs: Inputs<'_>, _instances: &[&Instance]) -> Callers {
        Callers::new()
    }

    /// Writes the overrides that the pin forms asked for, and chooses a file for each.
    fn write_new_pins(
        &self,
        _inputs: Inputs<'_>,
        _stacks: &Stacks,
        _pins: &[NewPin],
        _edits: &mut Edits,
    ) {
    }

    /// Returns the prefix of an instance's resource addresses, such as `module.vpc`, if there is
    /// one.
    fn module_address(&self, _instance: &Instance) -> Option<String> {
        None
    }

    /// Whether Terraform runs the instance, so that it has a plan.
    fn can_plan(&self, _instance: &Instance) -> bool {
        true
    }

    /// Describes the files and arguments that Terraform needs to plan an instance in a scratch
    /// copy.
    fn plan_setup(&self, request: &PlanRequest<'_>) -> Result<PlanSetup>;

    /// Asks the real program to describe an instance. Returns `None` if the tool has no such
    /// command.
    fn describe(
        &self,
        _inputs: Inputs<'_>,
        _instance: &Instance,
        _programs: &dyn Programs,
    ) -> Result<Option<ToolDescription>> {
        Ok(None)
    }

    /// Has the tool's own program check all of its stacks, if it can.
    fn validate(&self, _inputs: Inputs<'_>, _programs: &dyn Programs) -> Result<()> {
        Ok(())
    }

    /// Reports a local state that a move from `old` to `new` would lose, because the tool keeps
    /// that state in a folder of its own.
    fn stranded_state(
        &self,
        _files: &dyn Files,
        _old: &Instance,
        _new: &Instance,
    ) -> Option<Diagnostic> {
        None
    }

    /// A component's folder as the tool's users name it. `base` is what their pins are relative to.
    fn folder_name(&self, _base: &RelPath, dir: &RelPath) -> RelPath {
        dir.clone()
    }
}

/// Resolves the units of every tool, including those that the settings ignore.
fn units(inputs: Inputs<'_>) -> Result<Vec<Unit>> {
    let mut units = Vec::new();
    let in_scope = inputs
        .scope
        .map(|scope| scope.files(inputs))
        .transpose()?
        .flatten();
    for tool in TOOLS {
        let reader = tool.reader(inputs)?;
        let found = match &in_scope {
            Some(files) => {
                let stack_paths: BTreeSet<RelPath> = files
                    .iter()
                    .filter_map(|file| reader.stack_path_of(file))
                    .collect();
                unit::FoundUnits {
                    stack_paths: Vec::from_iter(stack_paths),
                    unseen: Vec::new(),
                }
            }
            None => reader.find()?,
        };
        let tally = Tally::new(inputs.observer, "Reading stacks", found.stack_paths.len());
        units.par_extend(
            found
                .stack_paths
                .par_iter()
                .filter_map(|stack_path| tally.one(read_unit(inputs, reader.as_ref(), stack_path))),
        );
        units.extend(found.unseen);
    }
    Ok(if inputs.declared.pins.is_empty() {
        units
    } else {
        unit::joined(units)
    })
}

fn read_unit(inputs: Inputs<'_>, reader: &dyn UnitReader, stack_path: &RelPath) -> Option<Unit> {
    let mut unit = reader.read(stack_path)?;
    unit.follow_links(inputs.files);
    Some(unit)
}

/// Collects the dependencies between stacks from every tool.
pub fn needs(inputs: Inputs<'_>, stacks: &Stacks) -> Result<Needs> {
    let mut needs = Needs::new();
    for tool in TOOLS {
        needs.extend(tool.needs(inputs, stacks)?);
    }
    Ok(needs)
}
