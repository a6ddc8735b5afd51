//! Terraform and OpenTofu roots and Terragrunt units, as the same instances that Atmos stacks
//! yield.

mod call;
pub mod edit;
mod needs;
pub mod providers;
mod terragrunt;

use std::collections::BTreeMap;

#[cfg(any(test, feature = "fuzzing"))]
pub use call::in_module as calls_in;
pub use call::{Call, Selector, is_named, short_name};
pub use needs::needs;

use super::stages::Membership;
use super::{Inputs, Unit};
use crate::interface::{Module, is_terraform_file};
use crate::model::instance::{Code, HclPin, Obstacle, Pin, PinForm, TERRAFORM};
use crate::model::rule::Rule;
use crate::model::state::State;
use crate::model::text::list;
use crate::model::{Diagnostic, Files, Instance, InstanceId, RelPath, Result, family};

const TERRAGRUNT: &str = "terragrunt";
/// Folders whose code is nobody's stack and nobody's to lint.
const FOREIGN: [&str; 5] = [
    "node_modules",
    "examples",
    "example",
    "fixtures",
    "testdata",
];

pub fn is_source_file(path: &RelPath) -> bool {
    is_terraform_file(path) || path.name().ends_with(".hcl") && !path.name().starts_with('.')
}

/// The folders that hold Terraform files or a Terragrunt unit, outside caches, examples and
/// `skipped`.
pub fn folders(files: &dyn Files, skipped: &[RelPath]) -> Result<Vec<RelPath>> {
    let enter = |dir: &RelPath| {
        !dir.name().starts_with('.') && !FOREIGN.contains(&dir.name()) && !skipped.contains(dir)
    };
    let found = files
        .walk(&RelPath::root(), &enter)?
        .into_iter()
        .filter(|file| is_terraform_file(file) || file.name() == terragrunt::UNIT_FILE);
    let mut dirs: Vec<RelPath> = found.map(|file| file.parent()).collect();
    dirs.dedup();
    Ok(dirs)
}

/// Whether a folder is a root unless another calls it.
pub fn may_be_root(dir: &RelPath) -> bool {
    !dir.segments().any(|name| name == "modules")
        && family::by_name(dir).is_none_or(|(_, version)| !version.as_str().contains('.'))
}

/// What a folder calls, and the files that say so.
pub struct Folder {
    pub calls: Vec<Call>,
    pub module: Module,
    pub is_terragrunt: bool,
    includes: Vec<RelPath>,
}

impl Folder {
    pub fn read(files: &dyn Files, dir: &RelPath) -> Result<Self> {
        let module = Module::read(files, dir)?;
        let mut calls = call::in_module(files, &module)?;
        let unit = terragrunt::read(files, dir)?;
        let is_terragrunt = unit.is_some();
        let (own, includes) = unit.unwrap_or_default();
        calls.extend(own);
        Ok(Self {
            calls,
            module,
            is_terragrunt,
            includes,
        })
    }
}

pub(super) fn stage(membership: &Membership, dir: &RelPath) -> Option<crate::model::Stage> {
    membership
        .assigned(&dir.to_string(), dir)
        .or_else(|| membership.mentioned(dir.segments()))
}

pub(super) fn unit(inputs: Inputs<'_>, membership: &Membership, dir: &RelPath) -> Unit {
    let mut unit = Unit {
        home: dir.clone(),
        tentative: true,
        is_folder: true,
        ..Unit::default()
    };
    unit.reads.extend(
        inputs
            .files
            .walk(dir, &|_| false)
            .unwrap_or_default()
            .into_iter()
            .filter(is_source_file),
    );
    let folder = match Folder::read(inputs.files, dir) {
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
    let stack = dir.to_string();
    let stage = stage(membership, dir);
    let state = (!folder.is_terragrunt).then(|| {
        folder
            .module
            .declared_state("default")
            .unwrap_or(State::InFolder {
                file: dir.join("terraform.tfstate"),
            })
    });
    let mut versions: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for call in &folder.calls {
        versions
            .entry(&call.address)
            .or_default()
            .extend(call.version().map(|version| version.as_str()));
    }
    for call in &folder.calls {
        let code = match &call.selector {
            Selector::Local(called) => {
                unit.reads.extend((called != dir).then(|| called.clone()));
                // A root's own subfolder belongs to it, and is no component.
                if called.is_within(dir) && family::by_name(called).is_none() {
                    continue;
                }
                Code::Folder {
                    base: dir.clone(),
                    dir: called.clone(),
                    family: None,
                }
            }
            _ => Code::Remote {
                address: call.address.clone(),
                folder: None,
            },
        };
        let mixed = versions
            .get(call.address.as_str())
            .filter(|versions| versions.iter().any(|version| *version != versions[0]))
            .map(|versions| {
                let problem = Diagnostic::error(format!(
                    "{stack} pins {} at several versions: {}",
                    short_name(&call.address),
                    list(versions)
                ));
                Obstacle {
                    rule: Rule::MixedVersions,
                    diagnostic: problem
                        .at(call.site.location())
                        .hint("give its calls in this root one version"),
                }
            });
        let pin = HclPin {
            obstacle: call.obstacle().or(mixed),
            ..call.pin.clone()
        };
        let is_unit_source = call.site.file.name().ends_with(".hcl");
        let home = if is_unit_source {
            dir.join(terragrunt::UNIT_FILE)
        } else {
            call.site.file.clone()
        };
        unit.instances.push(Instance {
            id: InstanceId {
                stack: stack.as_str().into(),
                kind: if is_unit_source {
                    TERRAGRUNT
                } else {
                    TERRAFORM
                }
                .into(),
                name: call.name.as_str().into(),
            },
            stage: stage.clone(),
            code,
            component: None,
            version: call.version().cloned(),
            pins: vec![Pin {
                home,
                form: PinForm::Hcl(Box::new(pin)),
                site: Some(call.site.clone()),
            }],
            workspace: None,
            state: state.clone(),
        });
    }
    unit
}
