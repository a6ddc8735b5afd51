//! Finds the folders that are Terraform roots or Terragrunt units, and resolves each into a
//! [`Unit`].

use std::collections::BTreeSet;
use std::sync::Arc;

use super::pin::{HclPin, StageVariable};
use super::runs::{RootRun, Runs};
use super::unread::{self, is_unread};
use super::var_files::is_given_file;
use super::{
    Call, CallVersion, Folder, Terraform, call, folder, is_own, may_be_root, providers, terragrunt,
};
use crate::interface::{Module, is_terraform_file};
use crate::model::address::short_name;
use crate::model::backend::State;
use crate::model::files::Gap;
use crate::model::text::list;
use crate::model::{
    Cause, Diagnostic, Files, InstanceId, InstanceKind, RelPath, Result, Stage, Version, family,
};
use crate::stacks::instance::{Code, Instance, Obstacle, ObstacleKind, Pin};
use crate::stacks::stages::{Membership, StageClues};
use crate::stacks::terraform::folder::Given;
use crate::stacks::unit::{Dependencies, FoundUnits, UnitReader};
use crate::stacks::{DoubtScope, Inputs, RootStack, Unit};
use crate::syntax::hcl::Expr;
use crate::syntax::hcl::evaluate::{NoNames, evaluate};

/// Terraform roots and Terragrunt units.
pub struct Roots<'a> {
    inputs: Inputs<'a>,
    membership: Membership<'a>,
    /// The folders of another tool's components.
    skipped: Vec<RelPath>,
}

impl UnitReader for Roots<'_> {
    fn find(&self) -> Result<FoundUnits> {
        let survey = self.inputs.files.survey(&RelPath::root(), &|dir| {
            is_own(dir, &self.skipped) && dir.name() != "modules"
        })?;
        let mut stack_paths: Vec<RelPath> = survey.files.iter().filter_map(home_by_name).collect();
        stack_paths.sort();
        stack_paths.dedup();
        let stacks_dir = self.inputs.atmos.stacks_dir.as_ref();
        let mut unseen = Vec::new();
        for (path, gap) in &survey.gaps {
            let is_another_tools =
                stacks_dir.is_some_and(|dir| path.is_within(dir) || dir.is_within(path));
            let is_in_stage = !matches!(self.stage(path), Ok(None));
            let matters = *gap == Gap::Submodule
                || is_source_file(path)
                || (is_in_stage && !path.name().contains('.'));
            if matters && !is_another_tools {
                unseen.push(Unit::at_gap(
                    path,
                    *gap,
                    if is_in_stage {
                        DoubtScope::Anything
                    } else {
                        DoubtScope::Unlikely
                    },
                ));
            }
        }
        Ok(FoundUnits {
            stack_paths,
            unseen,
        })
    }

    fn stack_path_of(&self, file: &RelPath) -> Option<RelPath> {
        let dir = file.parent();
        if !self.is_searched(&dir) {
            return None;
        }
        if file.name().contains(".tfvars") || is_given_file(file) {
            let has_code = |dir: &RelPath| {
                self.inputs
                    .files
                    .walk(dir, &|_| false)
                    .is_ok_and(|found| found.iter().any(is_terraform_file))
            };
            return file
                .ancestors()
                .chain([RelPath::root()])
                .filter(has_code)
                .max_by_key(|dir| dir.segments().count());
        }
        home_by_name(file).or(is_source_file(file).then_some(dir))
    }

    fn read(&self, stack_path: &RelPath) -> Option<Unit> {
        let files = self.inputs.files;
        if is_unread(stack_path) && files.is_file(stack_path) {
            return Some(unread::unit(files, stack_path));
        }
        let mut sources = files.walk(stack_path, &|_| false).unwrap_or_default();
        sources.retain(is_source_file);
        if !self.is_searched(stack_path)
            || !sources
                .iter()
                .any(|file| home_by_name(file).as_ref() == Some(stack_path))
        {
            return None;
        }
        let mut unit = Unit {
            stack_path: stack_path.clone(),
            reads: sources.into_iter().collect(),
            tentative: true,
            is_root: true,
            ..Unit::default()
        };
        if let Err(error) = self.add_calls(&mut unit) {
            // The error may be in an included file, so that file counts as read by the unit.
            let at_fault = error
                .diagnostics
                .iter()
                .filter_map(|problem| problem.location.as_ref());
            unit.reads.extend(at_fault.map(|place| place.file.clone()));
            unit.doubt = Some(DoubtScope::WhatItNames);
            unit.problems = error.diagnostics;
            unit.watches.extend(unit.reads.clone());
        }
        Some(unit)
    }
}

impl<'a> Roots<'a> {
    pub fn new(inputs: Inputs<'a>) -> Result<Self> {
        Ok(Self {
            inputs,
            membership: Membership::new(inputs)?,
            skipped: inputs.atmos.component_dirs(),
        })
    }

    pub fn is_searched(&self, dir: &RelPath) -> bool {
        dir.is_root()
            || (may_be_root(dir) && dir.with_ancestors().all(|dir| is_own(&dir, &self.skipped)))
    }

    pub fn stage(&self, dir: &RelPath) -> Result<Option<Stage>, Diagnostic> {
        self.membership.stage(&StageClues::of_path(
            &dir.to_string(),
            dir,
            &RelPath::root(),
        ))
    }

    pub fn runs(&self, folder: &Folder, stage: Option<Stage>) -> Result<Vec<RootRun>> {
        Runs::new(self.inputs, &self.membership, folder).all(stage)
    }

    /// The units that `stack_path_of` finds among the files of the folders that are searched.
    pub fn units_of(
        &self,
        stack_path_of: impl Fn(&RelPath) -> Option<RelPath>,
    ) -> Result<FoundUnits> {
        let files = self
            .inputs
            .files
            .walk(&RelPath::root(), &|dir| self.is_searched(dir))?;
        Ok(FoundUnits {
            stack_paths: files.iter().filter_map(stack_path_of).collect(),
            unseen: Vec::new(),
        })
    }

    /// Reads a root's folder with the variables of the run that the instance belongs to.
    pub fn run_of(&self, instance: &Instance) -> Result<(Folder, Given)> {
        let Inputs {
            files,
            env,
            program,
            ..
        } = self.inputs;
        let dir = instance.stack_path();
        let folder = Folder::read(files, env, dir, program)?;
        let runs = self.runs(&folder, self.stage(dir).unwrap_or_default())?;
        let own = runs
            .into_iter()
            .find(|run| *run.stack == *instance.id.stack);
        match own {
            Some(run) => Ok((folder, run.given)),
            None => Diagnostic::error(format!("cannot tell how {} is run", instance.id.stack))
                .at(dir)
                .hint(
                    "declare its var files, workspace and backend settings under `roots` in \
                     vend.yaml",
                )
                .fail(),
        }
    }

    fn add_calls(&self, unit: &mut Unit) -> Result<()> {
        let Inputs {
            files,
            env,
            program,
            ..
        } = self.inputs;
        let dir = unit.stack_path.clone();
        let mut folder = Folder::read(files, env, &dir, program)?;
        let stage = self.stage(&dir).unwrap_or_else(|problem| {
            if !folder.calls.is_empty() {
                unit.problems.push(problem);
            }
            None
        });
        add_includes(unit, &mut folder, stage.is_some());
        // A folder with a backend is a root, even if another folder calls it.
        unit.tentative = folder.module.backend().is_none() || folder.unit.is_some();
        unit.problems.extend(unsettled_patched(files, &folder));
        add_generated_calls(files, unit, &folder, stage.as_ref());
        let mut finder = Runs::new(self.inputs, &self.membership, &folder);
        let runs = finder.all(stage)?;
        unit.reads.extend(finder.reads);
        let mut backend_files = BTreeSet::new();
        let mut states = Vec::new();
        for run in &runs {
            unit.reads.extend(folder.run_with(files, &run.given)?);
            unit.reads.extend(run.given.backend_files(&dir));
            states.push(folder.state(files, env, &run.given)?);
        }
        for (run, state) in runs.iter().zip(&states) {
            if runs.len() > 1 {
                folder.run_with(files, &run.given)?;
            }
            backend_files.extend(run.given.backend_files(&dir));
            unit.watches
                .extend(run.given.var_files.iter().map(|file| dir.join(file)));
            // The environment may complete the address of a root whose stages the settings list.
            let is_left_open = !run.given.stages.is_empty()
                && state.as_ref().is_none_or(|state| state.known().is_none());
            let is_undeclared = !is_left_open
                && runs
                    .iter()
                    .zip(&states)
                    .any(|(other, theirs)| theirs == state && run.has_same_settings_as(other));
            let stack = root_stack(&folder, run, state.as_ref(), is_undeclared);
            let serves_other_stages = runs
                .iter()
                .any(|other| other.stage.is_some() && other.stage != run.stage);
            self.add_run(
                unit,
                &folder,
                run,
                stack.state.as_ref(),
                serves_other_stages,
            );
            if folder.unit.as_ref().is_none_or(|unit| !unit.is_skipped) {
                unit.root_stacks.push(stack);
            }
        }
        if folder::is_all_that_counts(&folder) {
            unit.dependencies = Dependencies::Outline {
                whole_files: backend_files,
                variables: BTreeSet::new(),
            };
        }
        Ok(())
    }

    fn add_run(
        &self,
        unit: &mut Unit,
        folder: &Folder,
        run: &RootRun,
        state: Option<&State>,
        serves_other_stages: bool,
    ) {
        let Inputs {
            files, declared, ..
        } = self.inputs;
        let dir = &folder.module.dir;
        let mixed = folder.mixed_versions();
        for call in &folder.calls {
            if let CallVersion::Local(called) = &call.selector {
                // A test in a stage that calls the root above it does not make that a module.
                if called != dir && !(run.stage.is_some() && dir.is_within(called)) {
                    unit.reads.insert(called.clone());
                }
                let is_declared = declared
                    .pins
                    .iter()
                    .any(|pin| called.segments().any(|name| name == pin.component));
                if family::by_name(called).is_none() && !files.is_dir(called) && !is_declared {
                    unit.missing_code.push(missing_code(call, called));
                }
            }
            if call.selector == CallVersion::Address && run.stage.is_some() {
                unit.problems.push(pinned_by_address(call));
            }
            let Some(code) = code_of(dir, call, serves_other_stages) else {
                continue;
            };
            let obstacle = call
                .obstacle()
                .or_else(|| Some(mixed_obstacle(dir, call, mixed.get(call.address.as_str())?)));
            let (kind, stack_path) = match &folder.unit {
                Some(unit) if !is_terraform_file(&call.file) => {
                    (terragrunt::KIND, unit.file.clone())
                }
                _ => ("terraform", call.file.clone()),
            };
            let form = Arc::new(HclPin {
                obstacle,
                default_of: overridable_default(folder, run, call),
                ..call.pin.clone()
            });
            let id = InstanceId {
                stack: run.stack.as_str().into(),
                kind: InstanceKind::new(kind),
                name: call.name.as_str().into(),
            };
            let pins = vec![Pin {
                stack_path,
                site: Some(call.site.clone()),
                form,
            }];
            unit.instances.push(Instance {
                stage: run.stage.clone(),
                pipeline: run.pipeline.clone(),
                version: call.version().cloned(),
                former_names: folder.former_names(&call.name),
                enabled: call.enabled,
                runs_from_copy: id.kind.as_str() == terragrunt::KIND,
                workspace: run.given.workspace.clone(),
                state: state.cloned(),

                ..Instance::new(&Terraform, id, dir, code, pins)
            });
        }
    }
}

fn root_stack(
    folder: &Folder,
    run: &RootRun,
    state: Option<&State>,
    is_undeclared: bool,
) -> RootStack {
    let dir = &folder.module.dir;
    RootStack {
        name: run.stack.as_str().into(),
        dir: dir.clone(),
        listed_as: run.listed_as.clone(),
        stage: run.stage.clone(),
        pipeline: run.pipeline.clone(),
        var_files: run
            .given
            .var_files
            .iter()
            .map(|file| dir.join(file))
            .collect(),
        own_modules: folder.own_modules(),
        state: if is_undeclared {
            state.map(State::partly_known)
        } else {
            state.cloned()
        },
        has_workspace: run.given.workspace.is_some(),
        is_undeclared,
    }
}

/// Records the files that a Terragrunt unit reads, and the includes that could not be read.
fn add_includes(unit: &mut Unit, folder: &mut Folder, is_in_stage: bool) {
    let Some(terragrunt) = &mut folder.unit else {
        return;
    };
    let includes = std::mem::take(&mut terragrunt.footprint);
    unit.reads.extend(includes.reads);
    unit.watches = includes.probes;
    // A unit's own source wins over any that an include could bring.
    if !includes.missing.is_empty()
        && !folder
            .calls
            .iter()
            .any(|call| call.file.parent() == unit.stack_path)
    {
        unit.doubt = Some(if is_in_stage {
            DoubtScope::Anything
        } else {
            DoubtScope::WhatItNames
        });
    }
    unit.problems.extend(includes.missing);
}

/// Notes remote calls inside `generate` blocks. Terraform runs those calls, but vend cannot track
/// them as instances.
fn add_generated_calls(files: &dyn Files, unit: &mut Unit, folder: &Folder, stage: Option<&Stage>) {
    let Some(terragrunt) = &folder.unit else {
        return;
    };
    let generated = Module {
        dir: unit.stack_path.clone(),
        files: terragrunt.generated.clone(),
        given: None,
    };
    let messages = match call::in_module(files, &generated) {
        Ok(calls) => calls
            .iter()
            .filter(|call| !matches!(call.selector, CallVersion::Local(_)))
            .map(|call| {
                format!(
                    "module `{}` is pinned in a `generate` block, where vend does not follow pins",
                    call.name
                )
            })
            .collect(),
        Err(error) => vec![format!(
            "a `generate` block cannot be read, so a pin in it is not seen: {}",
            error.message()
        )],
    };
    for message in messages {
        let problem = Diagnostic::warning(message)
            .at(&terragrunt.file)
            .hint("move any module call into a `.tf` file beside the unit");
        if stage.is_some() {
            unit.problems
                .push(problem.clone().caused_by(Cause::NotSeen));
        }
        unit.generated_calls.push(problem);
    }
}

fn is_source_file(path: &RelPath) -> bool {
    is_terraform_file(path)
        || (path.name().trim_end_matches(".json").ends_with(".hcl")
            && !path.name().starts_with('.'))
}

/// Returns the stack path of the unit that a file belongs to, judging only by the file's name.
fn home_by_name(file: &RelPath) -> Option<RelPath> {
    if is_unread(file) {
        return Some(file.clone());
    }
    (is_terraform_file(file) || terragrunt::UNIT_FILES.contains(&file.name()))
        .then(|| file.parent())
}

/// Returns the variable whose default is the call's whole pin, if the run has a var file in which
/// to override it.
fn overridable_default(folder: &Folder, run: &RootRun, call: &Call) -> Option<StageVariable> {
    let module = &folder.module;
    let file = module.dir.join(run.given.var_files.last()?);
    let is_the_pin = |default: &Expr| {
        matches!(call.selector, CallVersion::Exact(_))
            && default.holds(&call.site)
            && evaluate(default, &NoNames).to_text().site() == Some(&call.site)
    };
    let (_, variable) = module
        .blocks("variable")
        .find(|(_, variable)| variable.attribute("default").is_some_and(is_the_pin))?;
    Some(StageVariable {
        name: variable.label().to_owned(),
        file,
    })
}

fn missing_code(call: &Call, dir: &RelPath) -> Diagnostic {
    Diagnostic::warning(format!(
        "module `{}` comes from {dir}, which is not here",
        call.name
    ))
    .at(call.site.location())
    .hint(
        "if a script fetches it, declare that version under `pins` in vend.yaml, and name the \
         component after one of the folders in this path",
    )
}

fn pinned_by_address(call: &Call) -> Diagnostic {
    Diagnostic::warning(format!(
        "module `{}` comes from {}, whose version vend cannot tell",
        call.name, call.address
    ))
    .at(call.site.location())
    .hint("vendor it into version folders, or call it by a git, OCI or registry address")
    .caused_by(Cause::NotSeen)
}

/// Works out the code that a call runs. Returns `None` for a root's own subfolder, which is part of
/// that root and not a component, unless several stages share the root.
pub fn code_of(root: &RelPath, call: &Call, is_shared: bool) -> Option<Code> {
    let CallVersion::Local(called) = &call.selector else {
        return Some(Code::Remote {
            address: call.address.clone(),
            folder: None,
        });
    };
    if called.is_within(root) && family::by_name(called).is_none() && (!is_shared || called == root)
    {
        return None;
    }
    Some(Code::Folder {
        base: root.clone(),
        dir: called.clone(),
        family: None,
    })
}

fn mixed_obstacle(root: &RelPath, call: &Call, versions: &[&Version]) -> Obstacle {
    let message = format!(
        "{root} pins {} at several versions: {}",
        short_name(&call.address),
        list(versions)
    );
    Obstacle {
        kind: ObstacleKind::MixedVersions,
        written: Some(call.address_and_pin()),
        diagnostic: Diagnostic::error(message)
            .at(call.site.location())
            .hint("give its calls in this root one version"),
    }
}

/// Warns about a call in a `.tofu` file that has a `.tf` twin, when vend cannot tell whether
/// OpenTofu or Terraform runs the root.
fn unsettled_patched(files: &dyn Files, folder: &Folder) -> Option<Diagnostic> {
    let counterpart = |call: &Call| {
        call.file
            .parent()
            .join(&call.file.name().replacen(".tofu", ".tf", 1))
    };
    let call = folder
        .calls
        .iter()
        .find(|call| counterpart(call) != call.file && files.is_file(&counterpart(call)))?;
    if folder.program.is_some()
        || providers::program_that_locked(files, &folder.module.dir).is_some()
    {
        return None;
    }
    Some(
        Diagnostic::warning(format!(
            "vend reads this file, as OpenTofu does, and not {}",
            counterpart(call)
        ))
        .at(&call.file)
        .hint("set `terraform` in vend.yaml to the program that you run")
        .caused_by(Cause::NotSeen),
    )
}
