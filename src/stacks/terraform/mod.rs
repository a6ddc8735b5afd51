//! Terraform and OpenTofu roots and Terragrunt units, as the same instances that Atmos stacks
//! yield.

mod call;
mod needs;
mod pin;
mod plan;
pub mod provider_edit;
pub mod providers;
mod terragrunt;

use std::collections::BTreeMap;
use std::sync::Arc;

#[cfg(any(test, feature = "fuzzing"))]
pub use self::call::in_module as calls_in;
pub use self::call::{Call, Selector};
use self::pin::HclPin;
use super::address::short_name;
use super::atmos::Config;
use super::instance::{Code, Instance, Obstacle, ObstacleKind, Pin};
use super::needs::Needs;
use super::plan::{PlanRequest, PlanSetup};
use super::stages::Membership;
use super::{Inputs, Reuse, Stacks, Tool, Unit, unit};
use crate::interface::{Module, is_terraform_file};
use crate::model::instance::InstanceKind;
use crate::model::state::State;
use crate::model::text::list;
use crate::model::{Diagnostic, Files, InstanceId, RelPath, Result, Stage, Version, family};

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

    fn units(&self, inputs: Inputs<'_>, reuse: Reuse<'_>) -> Result<Vec<Unit>> {
        let membership = Membership::new(inputs.stages)?;
        let mut homes = folders(inputs.files, &inputs.atmos.component_dirs())?;
        homes.retain(may_be_root);
        unit::resolve_all(inputs, homes, reuse, |dir| {
            resolve(inputs.files, &membership, dir)
        })
    }

    fn may_define_stacks(&self, config: &Config, path: &RelPath) -> bool {
        is_source_file(path)
            && may_be_root(&path.parent())
            && !config
                .component_dirs()
                .iter()
                .any(|dir| path.is_within(dir))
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

fn is_source_file(path: &RelPath) -> bool {
    is_terraform_file(path) || (path.name().ends_with(".hcl") && !path.name().starts_with('.'))
}

/// The folders that hold Terraform files or a Terragrunt unit, outside caches, examples and
/// `skipped`.
pub fn folders(files: &dyn Files, skipped: &[RelPath]) -> Result<Vec<RelPath>> {
    let enter = |dir: &RelPath| {
        !dir.name().starts_with('.') && !FOREIGN.contains(&dir.name()) && !skipped.contains(dir)
    };
    let mut found = files.walk(&RelPath::root(), &enter)?;
    found.retain(|file| is_terraform_file(file) || file.name() == terragrunt::UNIT_FILE);
    let mut dirs: Vec<RelPath> = found.iter().map(RelPath::parent).collect();
    dirs.dedup();
    Ok(dirs)
}

/// Whether a folder is a root unless another calls it.
pub fn may_be_root(dir: &RelPath) -> bool {
    !dir.segments().any(|name| name == "modules")
        && family::by_name(dir).is_none_or(|(_, version)| !version.as_str().contains('.'))
}

/// The roots that are in a stage.
pub fn roots_in<'s>(
    inputs: Inputs<'_>,
    stacks: &'s Stacks,
    stage: &Stage,
) -> Result<Vec<&'s RelPath>> {
    let membership = Membership::new(inputs.stages)?;
    Ok(stacks
        .roots
        .iter()
        .filter(|root| stage_of(&membership, root).as_ref() == Some(stage))
        .collect())
}

fn stage_of(membership: &Membership, dir: &RelPath) -> Option<Stage> {
    membership
        .assigned(&dir.to_string(), dir)
        .or_else(|| membership.mentioned(dir.segments()))
}

/// What a folder calls, and the files that say so.
pub struct Folder {
    pub calls: Vec<Call>,
    module: Module,
    is_terragrunt: bool,
    includes: Vec<RelPath>,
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

fn resolve(files: &dyn Files, membership: &Membership, dir: &RelPath) -> Unit {
    let mut unit = Unit {
        home: dir.clone(),
        tentative: true,
        is_root: true,
        ..Unit::default()
    };
    unit.reads.extend(
        files
            .walk(dir, &|_| false)
            .unwrap_or_default()
            .into_iter()
            .filter(is_source_file),
    );
    let folder = match Folder::read(files, dir) {
        Ok(folder) => folder,
        Err(error) => {
            return Unit {
                broken: true,
                problems: error.diagnostics,
                ..unit
            };
        }
    };
    unit.reads.extend(folder.includes.iter().cloned());

    let stage = stage_of(membership, dir);
    let state = folder.state();
    let mixed = folder.mixed_versions();
    for call in &folder.calls {
        if let Selector::Local(called) = &call.selector
            && called != dir
        {
            unit.reads.insert(called.clone());
        }
        let Some(code) = code_of(dir, call) else {
            continue;
        };
        let obstacle = call
            .obstacle()
            .or_else(|| Some(mixed_obstacle(dir, call, mixed.get(call.address.as_str())?)));
        let (kind, home) = if call.site.file.name().ends_with(".hcl") {
            (terragrunt::KIND, dir.join(terragrunt::UNIT_FILE))
        } else {
            ("terraform", call.site.file.clone())
        };
        let form = Arc::new(HclPin {
            obstacle,
            ..call.pin.clone()
        });
        unit.instances.push(Instance {
            id: InstanceId {
                stack: dir.to_string().into(),
                kind: InstanceKind::new(kind),
                name: call.name.as_str().into(),
            },
            stage: stage.clone(),
            code,
            component: None,
            version: call.version().cloned(),
            pins: vec![Pin {
                home,
                site: Some(call.site.clone()),
                form,
            }],
            workspace: None,
            state: state.clone(),
            inputs: call.inputs.clone(),
            tool: &Terraform,
        });
    }
    unit
}

/// None for a root's own subfolder, which belongs to it and is no component.
fn code_of(root: &RelPath, call: &Call) -> Option<Code> {
    let Selector::Local(called) = &call.selector else {
        return Some(Code::Remote {
            address: call.address.clone(),
            folder: None,
        });
    };
    if called.is_within(root) && family::by_name(called).is_none() {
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
        diagnostic: Diagnostic::error(message)
            .at(call.site.location())
            .hint("give its calls in this root one version"),
    }
}
