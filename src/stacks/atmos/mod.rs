//! Resolves Atmos stacks the way Atmos does for a run, without running Atmos.

pub(super) mod adoption;
pub(super) mod anchor;
mod backend;
mod caller;
mod config;
pub mod discover;
mod early;
mod evaluate;
mod generate;
mod imports;
mod include;
mod inherit;
mod instance;
mod naming;
mod needs;
pub(super) mod outline;
mod pin;
mod placement;
mod plan;
mod scope;
mod stack_files;
mod stage_file;
mod tracks;
mod value_pin;

use std::collections::BTreeSet;

pub use self::config::Config;
use self::imports::Loader;
use self::outline::Footprint;
use self::scope::{Scope, TERRAFORM};
use self::stack_files::StackFiles;
use super::confirm::ToolDescription;
use super::needs::Needs;
use super::plan::{PlanRequest, PlanSetup, Programs, state_files};
use super::unit::UnitReader;
use super::{Callers, Edits, Inputs, Instance, NewPin, Stacks, Tool};
use crate::model::{Diagnostic, Files, RelPath, Result};
use crate::syntax::yaml::Node;

/// Atmos, which runs each instance in its component's folder.
pub(super) struct Atmos;

impl Tool for Atmos {
    fn name(&self) -> &'static str {
        "atmos"
    }

    fn reader<'a>(&self, inputs: Inputs<'a>) -> Result<Box<dyn UnitReader + 'a>> {
        Ok(Box::new(StackFiles::new(inputs)?))
    }

    fn applies_instances_alone(&self) -> bool {
        true
    }

    fn needs(&self, inputs: Inputs<'_>, stacks: &Stacks) -> Result<Needs> {
        Ok(Resolver::new(inputs).needs(&stack_paths(&stacks.instances)))
    }

    fn callers(&self, inputs: Inputs<'_>, instances: &[&Instance]) -> Callers {
        caller::all(inputs, instances)
    }

    fn write_new_pins(
        &self,
        inputs: Inputs<'_>,
        stacks: &Stacks,
        pins: &[NewPin],
        edits: &mut Edits,
    ) {
        stage_file::write(inputs, stacks, pins, edits);
    }

    fn can_plan(&self, instance: &Instance) -> bool {
        instance.id.kind.as_str() == TERRAFORM
    }

    fn plan_setup(&self, request: &PlanRequest<'_>) -> Result<PlanSetup> {
        plan::setup(request)
    }

    fn describe(
        &self,
        inputs: Inputs<'_>,
        instance: &Instance,
        programs: &dyn Programs,
    ) -> Result<Option<ToolDescription>> {
        plan::instance(inputs, instance, programs).map(Some)
    }

    fn validate(&self, inputs: Inputs<'_>, programs: &dyn Programs) -> Result<()> {
        plan::ask(inputs, programs, &["validate", "stacks"])?;
        Ok(())
    }

    /// Reports a local state file inside the folder into which Atmos downloads the source. Atmos
    /// empties that folder before it fetches another version, which would delete the state.
    fn stranded_state(
        &self,
        files: &dyn Files,
        old: &Instance,
        new: &Instance,
    ) -> Option<Diagnostic> {
        if old.version == new.version {
            return None;
        }
        let file = state_files(files, old.download()?).ok()?.pop()?;
        Some(
            Diagnostic::error(format!(
                "the move would have Atmos delete the local state of {}, along with its download",
                old.id
            ))
            .at(&file)
            .hint("give it a remote backend, run `init -migrate-state`, and delete this file"),
        )
    }

    fn folder_name(&self, base: &RelPath, dir: &RelPath) -> RelPath {
        dir.seen_from(base)
    }
}

/// Returns the stack files that define the Atmos instances among `instances`.
fn stack_paths<'a>(instances: impl IntoIterator<Item = &'a Instance>) -> BTreeSet<&'a RelPath> {
    let own = instances
        .into_iter()
        .filter(|instance| instance.is_run_by(&Atmos));
    own.flat_map(|instance| &instance.pins)
        .map(|pin| &pin.stack_path)
        .collect()
}

/// Reads stack files, sharing the imports that they have in common.
struct Resolver<'a> {
    inputs: Inputs<'a>,
    loader: Loader<'a>,
}

impl<'a> Resolver<'a> {
    fn new(inputs: Inputs<'a>) -> Self {
        Self {
            inputs,
            loader: Loader::new(inputs),
        }
    }

    /// Calls `each` for every instance of a manifest that is not abstract.
    fn visit<T>(
        &self,
        stack_path: &RelPath,
        footprint: &mut Footprint,
        mut each: impl FnMut(Scope<'_>) -> Result<T>,
    ) -> Vec<Result<T>> {
        let root = match self.loader.load(stack_path, footprint) {
            Ok(root) => root,
            Err(error) => return vec![Err(error)],
        };
        let mut outcomes = Vec::new();
        let components = root.at(&["components"]);
        for section in components
            .into_iter()
            .chain(components.into_iter().flat_map(Node::children))
        {
            if section.as_map().is_none() && !section.is_null() {
                outcomes.push(scope::not_a_map(section, "`components` and each type in it").fail());
            }
        }
        for (kind, siblings) in components.into_iter().flat_map(Node::entries) {
            for (name, own) in siblings
                .entries()
                .filter(|(_, own)| own.str_at(&["metadata", "type"]) != Some("abstract"))
            {
                outcomes.push(
                    Scope::new(
                        self.inputs,
                        stack_path,
                        &root,
                        kind,
                        name,
                        own,
                        &footprint.variables,
                    )
                    .and_then(&mut each),
                );
            }
        }
        outcomes
    }
}
