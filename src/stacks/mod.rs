//! Resolves a project's stacks into instances, and edits their pins.
//!
//! All that differs between Atmos, Terraform and Terragrunt is behind two traits. A [`Tool`] finds
//! stacks and sets up their plans, and a [`PinForm`] moves one pin. A new place for pins is a file
//! that implements both, and a line in [`TOOLS`].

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

/// Only for choosing a message's words. All else that differs between tools belongs in [`Tool`].
pub fn is_run_by_atmos(instance: &Instance) -> bool {
    instance.is_run_by(&atmos::Atmos)
}

/// Fetches the files of a remote import, by their path in the source.
pub trait RemoteFiles: Sync {
    fn fetch(&self, source: &Source) -> Result<Vec<(RelPath, Content)>>;
}

/// Everything that resolving depends on.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub files: &'a dyn Files,
    pub env: &'a ProjectEnv,
    pub stages: &'a [StageSettings],
    /// Set where `files` and `stages` are those of a past commit.
    pub todays_stages: Option<&'a [StageSettings]>,
    /// The `layout` of the base of a change, which puts its stacks in the stages that they had.
    pub layout_at_base: Option<&'a [String]>,
    /// Globs of the stack files and roots to leave out.
    pub ignore: &'a [String],
    /// The only stacks to read. None reads all of them.
    pub scope: Option<&'a Scope>,
    pub atmos: &'a atmos::Config,
    /// The program that the settings name.
    pub program: Option<Program>,
    pub roots: &'a [RootSettings],
    /// The `roots` of the base of a change.
    pub roots_at_base: Option<&'a [RootSettings]>,
    pub declared: Declarations<'a>,
    pub remote: &'a dyn RemoteFiles,
    /// Is told only how far the reading has come.
    pub observer: &'a dyn Observer,
}

/// A program that runs stacks, as far as vend must know it.
trait Tool: Sync {
    /// Tells tools apart.
    fn name(&self) -> &'static str;

    fn reader<'a>(&self, inputs: Inputs<'a>) -> Result<Box<dyn UnitReader + 'a>>;

    /// Whether each instance has a run and a state of its own. Otherwise a stack is applied as a
    /// whole.
    fn applies_instances_alone(&self) -> bool;

    /// What each of the tool's stacks must be applied after.
    fn needs(&self, _inputs: Inputs<'_>, _stacks: &Stacks) -> Result<Needs> {
        Ok(Needs::new())
    }

    /// What the stacks of the tool's own instances say around their pins.
    fn callers(&self, _inputs: Inputs<'_>, _instances: &[&Instance]) -> Callers {
        Callers::new()
    }

    /// Chooses the files for the pins that the tool's pin forms left without a place.
    fn write_new_pins(
        &self,
        _inputs: Inputs<'_>,
        _stacks: &Stacks,
        _pins: &[NewPin],
        _edits: &mut Edits,
    ) {
    }

    /// What the addresses of an instance's resources start with, if they start with anything.
    fn module_address(&self, _instance: &Instance) -> Option<String> {
        None
    }

    /// Whether Terraform runs the instance, so that it has a plan.
    fn can_plan(&self, _instance: &Instance) -> bool {
        true
    }

    /// What a scratch copy needs before Terraform can plan an instance in it.
    fn plan_setup(&self, request: &PlanRequest<'_>) -> Result<PlanSetup>;

    /// What the tool's own program says of an instance. None where there is no program to ask.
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

    /// Says so if a move from `old` to `new` would leave behind a state that the tool keeps in a
    /// place of its own.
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

/// Every unit of every tool, whether or not the settings ignore it.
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

/// What must be applied before what.
pub fn needs(inputs: Inputs<'_>, stacks: &Stacks) -> Result<Needs> {
    let mut needs = Needs::new();
    for tool in TOOLS {
        needs.extend(tool.needs(inputs, stacks)?);
    }
    Ok(needs)
}
