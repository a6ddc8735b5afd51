//! Combines the resolved units into the list of all instances.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use rayon::prelude::*;

use super::unit::are_stacks;
use super::{Doubt, DoubtScope, Inputs, Instance, Unit, names, sharing};
use crate::model::PipelineName;
use crate::model::family::Families;
use crate::model::settings::spellings_of;
use crate::model::{
    Cause, ComponentId, Diagnostic, Error, InstanceId, RelPath, Result, Site, Stage,
};
use crate::stacks::instance::Pin;
use crate::stacks::{FloatingCall, RootStack};
use crate::syntax::glob::{Glob, any_match};

/// Every instance of a project at one moment, together with the stacks that could not be read.
///
/// An empty `doubts` means that the list of instances is complete. Code that concludes something
/// from the absence of an instance, such as `prune`, must check `doubts` first.
#[derive(Default)]
pub struct Stacks {
    /// The instances, sorted by stack, type and name.
    pub instances: Vec<Instance>,
    /// Errors, warnings and notes, once each.
    pub problems: Vec<Diagnostic>,
    /// Where instances may be missing, and why.
    pub doubts: Vec<Doubt>,
    /// The instances that the settings leave out. An edit or a deletion can still reach them.
    pub ignored: Vec<Instance>,
    /// The files that the stacks were resolved from.
    pub reads: BTreeSet<RelPath>,
    /// Maps each imported file to the stage whose stacks import it. The stage is `None` if the
    /// importers are in several stages, or in no stage.
    pub(super) imported_by_one_stage: HashMap<RelPath, Option<Stage>>,
    /// The families of version folders, both those passed in and those found through the pins.
    pub families: Families,
    /// Calls of local folders that do not exist. Those folders could contain more pins.
    pub missing_code: Vec<Diagnostic>,
    /// Calls of remote modules inside code that Terragrunt units generate.
    pub generated_calls: Vec<Diagnostic>,
    /// The folders of the Terraform roots and Terragrunt units.
    pub roots: BTreeSet<RelPath>,
    /// The stacks of those roots and units.
    pub root_stacks: Vec<RootStack>,
    /// The units of Terragrunt stack files whose source has no ref or follows a branch, each with its stack.
    pub floating_units: Vec<(RelPath, FloatingCall)>,

    /// The indexes into `instances` for each component.
    by_component: HashMap<ComponentId, Vec<usize>>,
    by_pipeline: HashMap<(ComponentId, PipelineName), Vec<usize>>,
}

impl Stacks {
    pub fn resolve(inputs: Inputs<'_>, families: &Families) -> Result<Self> {
        let units = super::units(inputs)?;
        let mut stacks = Self {
            families: families.clone(),
            ..Self::default()
        };
        let called: HashSet<&RelPath> = units
            .iter()
            .flat_map(|unit| &unit.instances)
            .filter_map(Instance::dir)
            .collect();
        let mut in_use = HashSet::new();
        for dir in called {
            stacks.families.look_beside(inputs.files, dir);
            in_use.extend(stacks.families.classify(dir).map(|(family, _)| family));
        }

        let ignore = Glob::all(inputs.ignore)?;
        for (is_stack, unit) in are_stacks(&units).into_iter().zip(units) {
            // A version folder that nothing calls yet is still not a root.
            let is_version = || {
                stacks
                    .families
                    .classify(&unit.stack_path)
                    .is_some_and(|(family, _)| in_use.contains(&family))
            };
            if unit.is_root && (families.is_component(&unit.stack_path) || is_version()) {
                continue;
            }
            let is_ignored = any_match(&ignore, unit.stack_path.as_str());
            if is_stack {
                stacks.add(unit, is_ignored);
            } else if unit.is_root && !is_ignored {
                stacks
                    .problems
                    .extend(unit.instances.iter().filter_map(nested_pin));
            }
        }
        let stages = inputs.todays_stages.unwrap_or(inputs.stages);
        names::assign(&mut stacks.instances, &stacks.families, stages);
        names::assign(&mut stacks.ignored, &stacks.families, stages);
        stacks.join_patched_versions();
        sharing::mark(&mut stacks.instances);
        stacks.problems.sort();
        stacks.problems.dedup();
        for (index, instance) in stacks.instances.iter().enumerate() {
            if let Some(component) = &instance.component {
                stacks
                    .by_component
                    .entry(component.clone())
                    .or_default()
                    .push(index);
                if let Some(pipeline) = &instance.pipeline {
                    stacks
                        .by_pipeline
                        .entry((component.clone(), pipeline.clone()))
                        .or_default()
                        .push(index);
                }
            }
        }
        Ok(stacks)
    }

    fn add(&mut self, unit: Unit, is_ignored: bool) {
        if let Some(reach) = unit.doubt {
            let mut problems = unit.problems.clone();
            problems.retain(|problem| problem.is_error() || problem.cause == Cause::NotSeen);
            self.doubts.push(Doubt {
                stack_path: unit.stack_path.clone(),
                reach,
                reads: unit.reads.clone(),
                problems,
                is_ignored,
            });
        }
        if let Some(first) = unit.instances.first() {
            let stage = first.stage.as_ref().filter(|stage| {
                !is_ignored && unit.instances.iter().all(|other| other.is_in(stage))
            });
            for file in unit
                .reads
                .iter()
                .filter(|file| file.parent() != unit.stack_path && **file != unit.stack_path)
            {
                let only = self
                    .imported_by_one_stage
                    .entry(file.clone())
                    .or_insert_with(|| stage.cloned());
                only.take_if(|only| Some(&*only) != stage);
            }
        }
        if is_ignored {
            self.ignored.extend(unit.instances);
            return;
        }
        self.floating_units.extend(
            unit.floating_units
                .into_iter()
                .map(|call| (unit.stack_path.parent(), call)),
        );
        self.root_stacks.extend(unit.root_stacks);
        if unit.is_root {
            self.roots.insert(unit.stack_path);
        }
        self.reads.extend(unit.reads);
        self.problems.extend(unit.problems);
        self.missing_code.extend(unit.missing_code);
        self.generated_calls.extend(unit.generated_calls);
        self.instances.extend(unit.instances);
    }

    /// Sorts the instances, and merges those that several files define into one.
    fn join_patched_versions(&mut self) {
        self.instances.par_sort_by(|a, b| a.id.cmp(&b.id));
        self.instances.dedup_by(|patched, first| {
            if patched.id != first.id {
                return false;
            }
            if let Some(problem) = disagreement(first, patched) {
                let stack_path = patched.stack_path().clone();
                self.problems.push(problem.clone());
                self.doubts.push(Doubt {
                    reads: [stack_path.clone()].into(),
                    stack_path,
                    reach: DoubtScope::Anything,
                    problems: vec![problem],
                    is_ignored: false,
                });
            }
            first.pins.append(&mut patched.pins);
            true
        });
    }

    /// Whether a pin is in a file that belongs to its instance's stage, so that the stage's path
    /// filters and code owners see edits to it. The stack's own file qualifies. So does a file that
    /// only this stage reads, if the file lies above the stack or is named after the stage.
    pub fn is_stages_own(&self, instance: &Instance, pin: &Pin) -> bool {
        let Some(Site { file, .. }) = &pin.site else {
            return false;
        };
        let (Some(stage), true) = (&instance.stage, *file != pin.stack_path) else {
            return true;
        };
        let names_stage = || {
            file.as_str()
                .split(['/', '.', '-', '_'])
                .any(|word| spellings_of(stage).any(|own| own == word))
        };
        self.imported_by_one_stage.get(file).is_none_or(|only| {
            only.as_ref() == Some(stage)
                && (pin.stack_path.is_within(&file.parent()) || names_stage())
        })
    }

    /// The doubts about stacks that the settings do not leave out.
    pub fn open_doubts(&self) -> impl Iterator<Item = &Doubt> {
        self.doubts.iter().filter(|doubt| !doubt.is_ignored)
    }

    /// Returns the errors that may have hidden instances, without duplicates.
    pub fn unreadable(&self) -> BTreeSet<Diagnostic> {
        let problems = self.open_doubts().flat_map(|doubt| &doubt.problems);
        problems
            .filter(|problem| problem.is_error())
            .cloned()
            .collect()
    }

    /// Fails if there are stacks, and not one of them could be read.
    pub fn require_some(&self) -> Result<()> {
        if self.instances.is_empty() && self.root_stacks.is_empty() {
            return Error::unless_empty(self.unreadable());
        }
        Ok(())
    }

    /// Lists the name and stage of every stack. A stack may appear more than once.
    pub fn placements(&self) -> impl Iterator<Item = (&Arc<str>, Option<&Stage>)> {
        let of_roots = self
            .root_stacks
            .iter()
            .map(|stack| (&stack.name, stack.stage.as_ref()));
        of_roots.chain(
            self.instances
                .iter()
                .map(|instance| (&instance.id.stack, instance.stage.as_ref())),
        )
    }

    /// Whether the stack at this path, or a folder above it, could not be read because of an error.
    pub fn unreadable_at(&self, stack_path: &RelPath) -> bool {
        self.open_doubts().any(|doubt| {
            doubt.covers(stack_path) && doubt.problems.iter().any(Diagnostic::is_error)
        })
    }

    /// Whether the stack at this path, or a folder above it, was not read completely.
    pub fn is_in_doubt(&self, stack_path: &RelPath) -> bool {
        self.open_doubts().any(|doubt| doubt.covers(stack_path))
    }

    pub fn get(&self, id: &InstanceId) -> Option<&Instance> {
        let at = self
            .instances
            .binary_search_by(|instance| instance.id.cmp(id))
            .ok()?;
        Some(&self.instances[at])
    }

    pub fn of<'a>(
        &'a self,
        component: &ComponentId,
    ) -> impl Iterator<Item = &'a Instance> + Clone + use<'a> {
        self.of_pipeline(component, None)
    }

    /// A component's instances in one pipeline, or all of its instances if no pipeline is given.
    pub fn of_pipeline<'a>(
        &'a self,
        component: &ComponentId,
        pipeline: Option<&PipelineName>,
    ) -> impl Iterator<Item = &'a Instance> + Clone + use<'a> {
        let indices = match pipeline {
            Some(pipeline) => self.by_pipeline.get(&(component.clone(), pipeline.clone())),
            None => self.by_component.get(component),
        };
        indices
            .into_iter()
            .flatten()
            .map(|index| &self.instances[*index])
    }

    /// Lists the components that have at least one instance, in no particular order.
    pub fn components(&self) -> impl Iterator<Item = &ComponentId> {
        self.by_component.keys()
    }

    /// The stage of each instance that has one.
    pub fn stages(&self) -> impl Iterator<Item = &Stage> {
        self.instances
            .iter()
            .filter_map(|instance| instance.stage.as_ref())
    }

    /// Finds instances that download different code into the same folder. One of them could end up
    /// running the other's code.
    pub fn shared_downloads(&self) -> Vec<(&Instance, Diagnostic)> {
        let mut by_folder: BTreeMap<&RelPath, Vec<&Instance>> = BTreeMap::new();
        for instance in self
            .instances
            .iter()
            .chain(&self.ignored)
            .filter(|instance| instance.enabled)
        {
            if let Some(dir) = instance.download() {
                by_folder.entry(dir).or_default().push(instance);
            }
        }
        let mut found = Vec::new();
        for (dir, sharers) in by_folder {
            for instance in &sharers {
                let Some(other) = sharers
                    .iter()
                    .find(|other| other.version != instance.version)
                else {
                    break;
                };
                let message = format!(
                    "{} and {} are on different versions, and Atmos fetches both into {dir}",
                    instance.id, other.id
                );
                let problem = Diagnostic::error(message)
                    .or_at(instance.location())
                    .detail("whichever stack runs first decides the code for both")
                    .hint(
                        "give each its own workdir, with `provision: {workdir: {enabled: true}}`",
                    );
                found.push((*instance, problem));
            }
        }
        found
    }

    /// The folders that some stack runs from, ignored or not.
    pub fn pinned_folders(&self) -> BTreeSet<&RelPath> {
        self.instances
            .iter()
            .chain(&self.ignored)
            .filter_map(Instance::dir)
            .collect()
    }

    /// The folders that instances run from, each with its component.
    pub fn component_folders(&self) -> BTreeMap<&RelPath, &ComponentId> {
        self.instances
            .iter()
            .filter_map(|instance| instance.dir().zip(instance.component.as_ref()))
            .collect()
    }
}

fn disagreement(first: &Instance, patched: &Instance) -> Option<Diagnostic> {
    if first.code == patched.code
        && first.version == patched.version
        && first.state == patched.state
    {
        return None;
    }
    let places = [first, patched].into_iter().filter_map(Instance::location);
    Some(
        Diagnostic::error(format!("{} is defined twice, differently", first.id))
            .or_at(patched.location())
            .details(places.map(|place| place.to_string()))
            .hint("make both definitions the same, or remove one"),
    )
}

/// Warns about a versioned call inside a stage's own child module. That call selects what the stage
/// runs, but vend does not track it as an instance.
fn nested_pin(call: &Instance) -> Option<Diagnostic> {
    let (Some(stage), Some(version)) = (&call.stage, &call.version) else {
        return None;
    };
    let message = format!(
        "{stage} runs {} {version} through the child module {}, where vend does not follow pins",
        call.id.name,
        call.stack_path()
    );
    Some(
        Diagnostic::warning(message)
            .or_at(call.location())
            .hint("call it from the root, or freeze the child module into version folders")
            .caused_by(Cause::NotSeen),
    )
}
