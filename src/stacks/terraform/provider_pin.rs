//! A provider as a component: its pin in a root's lock file, and the edit that moves the pin.

use std::sync::Arc;

use super::providers::{self, LOCK_FILE, Locked, Provider};
use super::roots::Roots;
use super::{Folder, plan};
use crate::interface::Module;
use crate::model::constraint::{Constrained, Requirement};
use crate::model::{
    ChangeSet, ComponentId, Diagnostic, Error, Files, InstanceId, InstanceKind, RelPath, Result,
    Site, Stage, Version,
};
use crate::stacks::edits::{PinEditor, Syntax};
use crate::stacks::instance::{Pin, PinForm};
use crate::stacks::plan::{PlanRequest, PlanSetup};
use crate::stacks::stages::Membership;
use crate::stacks::terraform::folder::Given;
use crate::stacks::unit::{FoundUnits, UnitReader};
use crate::stacks::{Code, DoubtScope, Inputs, Instance, Repin, Tool, Unit};
use crate::syntax::hcl;

/// The [`Tool`] for providers, whose pins are in `.terraform.lock.hcl`.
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

    fn plan_setup(&self, request: &PlanRequest<'_>) -> Result<PlanSetup> {
        let inputs = request.inputs;
        let root = request.new.stack_path().parent();
        let folder = Folder::read(inputs.files, inputs.env, &root, inputs.program)?;
        plan::as_chosen(
            inputs,
            &folder,
            Given::to(inputs, &root, request.new.stage.as_ref())?,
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
        self.roots.units_of(|file| self.stack_path_of(file))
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
        let stage = self.roots.stage(&root).map_err(Error::from);
        match providers::locked(self.inputs.files, &root).and_then(|locked| Ok((locked, stage?))) {
            Ok((locked, stage)) => unit.instances.extend(
                locked?
                    .iter()
                    .filter(|locked| self.listed.contains(&locked.address))
                    .map(|locked| self.instance(&root, stage.clone(), locked)),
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
    fn instance(&self, root: &RelPath, stage: Option<Stage>, locked: &Locked) -> Instance {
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
            stage,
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
        let changes = move_to(files, &locked, &repin.version, repin.lock_entry.as_ref())?;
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

fn parse(constraint: &str) -> Option<Requirement> {
    Requirement::parse(constraint, Constrained::Provider)
}

fn is_exact(constraint: &str) -> bool {
    parse(constraint).is_some_and(|requirement| requirement.is_exact())
}

fn admits(constraint: &str, version: &Version) -> bool {
    parse(constraint)
        .zip(version.number())
        .is_some_and(|(requirement, number)| requirement.admits(&number))
}

/// Updates a provider's constraints, version and hashes. Without a `fresh` entry the hashes are
/// left as they are, which is enough for a preview.
pub fn move_to(
    files: &dyn Files,
    locked: &Locked,
    version: &Version,
    fresh: Option<&hcl::Block>,
) -> Result<ChangeSet> {
    let path = &locked.location.file;
    let mut changes = move_constraints(files, &path.parent(), locked, version)?;
    let mut text = changes.over(files).text(path)?.unwrap_or_default();
    if let Some(fresh) = fresh {
        text = with_version_of(path, text, &locked.address, fresh)?;
    } else if let Some(old) = lock_entry(path, &text, &locked.address)?.attribute("version") {
        text.replace_range(old.span.clone(), &format!("\"{version}\""));
    }
    changes.write(files, path, &text)?;
    Ok(changes)
}

/// Updates the root's exact version constraint, in both its code and its lock file. Fails if
/// another constraint excludes the new version.
pub fn move_constraints(
    files: &dyn Files,
    root: &RelPath,
    locked: &Locked,
    version: &Version,
) -> Result<ChangeSet> {
    let moved =
        |constraint: &str| constraint.replacen(locked.version.as_str(), version.as_str(), 1);
    let module = Module::read(files, root)?;
    let required = providers::required(&module);
    let own = required.iter().find(|own| own.address == locked.address);
    let mut changes = ChangeSet::default();
    let children = providers::required_by_children(files, &module, &|_| false)?;
    // The lock's own `constraints` line is only a note, which may be stale.
    let mut binding: Vec<&Provider> = children
        .iter()
        .filter(|child| child.address == locked.address)
        .collect();
    if let Some(
        own @ Provider {
            constraint: Some(constraint),
            ..
        },
    ) = own
    {
        if is_exact(constraint) {
            let text = replace_constraint(files, own, constraint, &moved(constraint))?;
            changes.write(files, &own.location.file, &text)?;
        }
        if changes.is_empty() {
            binding.push(own);
        }
    }

    let path = &locked.location.file;
    let mut text = files.text(path)?.unwrap_or_default();
    if let Some(all) = lock_entry(path, &text, &locked.address)?.attribute("constraints") {
        let written = all.text().unwrap_or_default().split(',').map(str::trim);
        let mut each: Vec<String> = written
            .map(|term| {
                if is_exact(term) && !changes.is_empty() {
                    moved(term)
                } else {
                    term.to_owned()
                }
            })
            .collect();
        each.retain(|term| admits(term, version));
        if each.is_empty() {
            each.push(version.to_string());
        }
        text.replace_range(all.span.clone(), &format!("\"{}\"", each.join(", ")));
    }
    let mut constraints = binding
        .iter()
        .filter_map(|provider| Some((provider.constraint.as_ref()?, &provider.location)));
    if let Some((term, place)) = constraints.find(|(term, _)| !admits(term, version)) {
        return Diagnostic::error(format!(
            "{root} constrains {} to `{term}`, which excludes {version}",
            locked.address
        ))
        .at(place.clone())
        .hint("widen that constraint, here or in the module that sets it, and run `terraform init`")
        .fail();
    }
    changes.write(files, path, &text)?;
    Ok(changes)
}

/// Returns the text of the provider's file with a new constraint. Fails unless the old constraint
/// appears exactly once on its line.
fn replace_constraint(
    files: &dyn Files,
    provider: &Provider,
    old: &str,
    new: &str,
) -> Result<String> {
    let old = format!("\"{old}\"");
    let new = format!("\"{new}\"");
    let text = files.text(&provider.location.file)?.unwrap_or_default();
    let mut edited = String::new();
    for (line, number) in text.split_inclusive('\n').zip(1..) {
        if Some(number) == provider.location.line && line.matches(&old).count() == 1 {
            edited.push_str(&line.replace(&old, &new));
        } else {
            edited.push_str(line);
        }
    }
    Ok(edited)
}

/// A provider's block in the text of a lock file.
pub fn lock_entry(path: &RelPath, text: &str, address: &str) -> Result<hcl::Block> {
    let mut blocks = hcl::parse(path, text)?.blocks.into_iter();
    blocks
        .find(|block| providers::address(block.label()) == address)
        .ok_or_else(|| {
            Diagnostic::error(format!("{address} is not locked"))
                .at(path)
                .hint("run `terraform init`")
                .into()
        })
}

/// The text of a lock file with the version and hashes of the `fresh` block for one provider.
fn with_version_of(
    path: &RelPath,
    mut text: String,
    address: &str,
    fresh: &hcl::Block,
) -> Result<String> {
    let line_end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    for key in ["version", "hashes"] {
        let entry = lock_entry(path, &text, address)?;
        let (Some(old), Some(new)) = (entry.attribute(key), fresh.attribute(key)) else {
            return Diagnostic::error(format!("{address} is locked with no `{key}`"))
                .at(path)
                .hint("run `terraform providers lock`")
                .fail();
        };
        text.replace_range(old.span.clone(), &new.source().replace('\n', line_end));
    }
    Ok(text)
}
