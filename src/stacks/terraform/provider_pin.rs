//! A listed provider as a component, pinned by each root's lock file.

use std::sync::Arc;

use super::given::Given;
use super::providers::{self, LOCK_FILE, Locked};
use super::roots::Roots;
use super::{Folder, plan, provider_edit};
use crate::model::instance::InstanceKind;
use crate::model::{ComponentId, Files, InstanceId, RelPath, Result, Site};
use crate::stacks::edits::{PinEditor, Syntax};
use crate::stacks::instance::{Pin, PinForm};
use crate::stacks::plan::{PlanRequest, PlanSetup};
use crate::stacks::stages::Membership;
use crate::stacks::unit::{FoundUnits, UnitReader};
use crate::stacks::{Code, DoubtScope, Inputs, Instance, Repin, Tool, Unit};

/// Terraform, as the program that installs providers.
pub struct ProviderLocks;

impl Tool for ProviderLocks {
    fn name(&self) -> &'static str {
        "providers"
    }

    fn reader<'a>(&self, inputs: Inputs<'a>) -> Result<Box<dyn UnitReader + 'a>> {
        let listed = inputs
            .declared
            .providers
            .iter()
            .map(|source| providers::address(source))
            .collect();
        Ok(Box::new(LockFiles {
            inputs,
            roots: Roots::new(inputs)?,
            membership: Membership::new(inputs)?,
            listed,
        }))
    }

    fn applies_instances_alone(&self) -> bool {
        false
    }

    fn can_plan(&self, _: &Instance) -> bool {
        true
    }

    fn plan_setup(&self, request: &PlanRequest<'_>) -> Result<PlanSetup> {
        let inputs = request.inputs;
        let root = request.new.stack_path().parent();
        let folder = Folder::read(inputs.files, inputs.env, &root, inputs.program)?;
        plan::as_chosen(
            inputs,
            &folder,
            Given::to(inputs.roots, &root, request.new.stage.as_ref())?,
        )
    }
}

impl Instance {
    pub fn is_provider(&self) -> bool {
        self.is_run_by(&ProviderLocks)
    }

    /// A provider's entry in its lock file.
    pub fn locked_provider(&self, files: &dyn Files) -> Result<Option<Locked>> {
        if !self.is_provider() {
            return Ok(None);
        }
        let mut all = providers::locked(files, &self.stack_path().parent())?
            .into_iter()
            .flatten();
        Ok(all.find(|locked| *locked.address == *self.id.name))
    }
}

/// The lock files of roots and units.
struct LockFiles<'a> {
    inputs: Inputs<'a>,
    roots: Roots<'a>,
    membership: Membership<'a>,
    listed: Vec<String>,
}

impl UnitReader for LockFiles<'_> {
    fn find(&self) -> Result<FoundUnits> {
        if self.listed.is_empty() {
            return Ok(FoundUnits::default());
        }
        let files = self
            .inputs
            .files
            .walk(&RelPath::root(), &|dir| self.roots.is_searched(dir))?;
        Ok(FoundUnits {
            stack_paths: files
                .iter()
                .filter_map(|file| self.stack_path_of(file))
                .collect(),
            unseen: Vec::new(),
        })
    }

    fn stack_path_of(&self, file: &RelPath) -> Option<RelPath> {
        (!self.listed.is_empty()
            && file.name() == LOCK_FILE
            && self.roots.is_searched(&file.parent()))
        .then(|| file.clone())
    }

    fn read(&self, stack_path: &RelPath) -> Option<Unit> {
        let root = self.stack_path_of(stack_path)?.parent();
        let mut unit = Unit {
            stack_path: stack_path.clone(),
            reads: [stack_path.clone()].into(),
            ..Unit::default()
        };
        match providers::locked(self.inputs.files, &root) {
            Ok(locked) => unit.instances.extend(
                locked?
                    .iter()
                    .filter(|locked| self.listed.contains(&locked.address))
                    .map(|locked| self.instance(&root, locked)),
            ),
            Err(error) => {
                unit.doubt = Some(DoubtScope::WhatItNames);
                unit.problems = error.diagnostics;
            }
        }
        Some(unit)
    }
}

impl LockFiles<'_> {
    fn instance(&self, root: &RelPath, locked: &Locked) -> Instance {
        let file = &locked.location.file;
        let address = &locked.address;
        let id = InstanceId {
            stack: root.to_string().into(),
            kind: InstanceKind::new("provider"),
            name: address.as_str().into(),
        };
        let site = Site {
            file: file.clone(),
            line: locked.location.line.unwrap_or(1),
            span: None,
        };
        let pins = vec![Pin {
            stack_path: file.clone(),
            site: Some(site),
            form: Arc::new(LockEntry),
        }];
        let code = Code::Remote {
            address: address.clone(),
            folder: Some(address.clone()),
        };
        Instance {
            stage: self.roots.stage(root).unwrap_or_default(),
            pipeline: self.membership.pipeline(root, None),
            component: Some(ComponentId::new(address)),
            version: Some(locked.version.clone()),
            ..Instance::new(&ProviderLocks, id, file, code, pins)
        }
    }
}

/// A provider's block in a lock file, with the root's exact constraint if it has one.
struct LockEntry;

impl PinForm for LockEntry {
    fn edit(&self, _: &Pin, repin: &Repin<'_>, editor: &mut PinEditor<'_>) -> Result<()> {
        let files = editor.files;
        let Some(locked) = repin.instance.locked_provider(files)? else {
            return Ok(());
        };
        let changes =
            provider_edit::move_to(files, &locked, &repin.version, repin.lock_entry.as_ref())?;
        for (file, _) in changes.iter() {
            let old = files.text(file)?.unwrap_or_default();
            let new = changes.over(files).text(file)?.unwrap_or_default();
            editor
                .edits
                .replace(file, 0..old.len(), new, Syntax::Verbatim);
        }
        Ok(())
    }
}
