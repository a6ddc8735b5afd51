//! Terragrunt's stack files, each of whose units is an instance.

use std::sync::Arc;

use super::pin::{Companion, HclPin};
use super::roots::{Roots, code_of};
use super::terragrunt::WRAPPER;
use super::terragrunt::stack::{STACK_FILE, StackExpansion, StackMember};
use crate::model::backend::{Certainty, State};
use crate::model::{Diagnostic, InstanceId, InstanceKind, RelPath, Result, Site};
use crate::stacks::instance::{Pin, PinForm};
use crate::stacks::plan::{PlanRequest, PlanSetup, Question};
use crate::stacks::stages::Membership;
use crate::stacks::terraform::Call;
use crate::stacks::unit::{FoundUnits, UnitReader};
use crate::stacks::{DoubtScope, Inputs, Instance, Tool, Unit};

/// Terragrunt, where it generates the units that it runs.
pub struct TerragruntStacks;

impl Tool for TerragruntStacks {
    fn name(&self) -> &'static str {
        "terragrunt-stack"
    }

    fn reader<'a>(&self, inputs: Inputs<'a>) -> Result<Box<dyn UnitReader + 'a>> {
        Ok(Box::new(TerragruntStackFiles {
            inputs,
            roots: Roots::new(inputs)?,
            membership: Membership::new(inputs)?,
        }))
    }

    fn applies_instances_alone(&self) -> bool {
        true
    }

    fn plan_setup(&self, request: &PlanRequest<'_>) -> Result<PlanSetup> {
        let PlanRequest {
            inputs,
            new,
            programs,
            ..
        } = *request;
        let members = StackExpansion::of(inputs.files, inputs.env, new.stack_path())?.members;
        let Some(unit) = members
            .into_iter()
            .find(|member| member.is_unit && *member.call.name == *new.id.name)
        else {
            return Diagnostic::error(
                "a stack from a remote source is several plans, which vend cannot tell apart",
            )
            .at(new.stack_path())
            .hint("give its stage a gate that runs `terragrunt stack run plan`")
            .fail();
        };
        programs.run(&Question {
            program: WRAPPER.program,
            dir: &new.stack_path().parent(),
            arguments: &["stack", "generate", "--non-interactive"],
            variables: Vec::new(),
        })?;
        let program = inputs
            .env
            .variables
            .get(WRAPPER.terraform_variable)
            .map(str::to_owned);
        Ok(PlanSetup {
            dir: unit.dir,
            wrapper: Some(&WRAPPER),
            program,
            ..PlanSetup::default()
        })
    }
}

/// Finds the Terragrunt stack files, except those that are only a template for another stack.
struct TerragruntStackFiles<'a> {
    inputs: Inputs<'a>,
    roots: Roots<'a>,
    membership: Membership<'a>,
}

impl UnitReader for TerragruntStackFiles<'_> {
    fn find(&self) -> Result<FoundUnits> {
        self.roots.units_of(|file| self.stack_path_of(file))
    }

    fn stack_path_of(&self, file: &RelPath) -> Option<RelPath> {
        (file.name() == STACK_FILE && self.roots.is_searched(&file.parent())).then(|| file.clone())
    }

    fn read(&self, stack_path: &RelPath) -> Option<Unit> {
        let Inputs { files, env, .. } = self.inputs;
        self.stack_path_of(stack_path)
            .filter(|file| files.is_file(file))?;
        let mut unit = Unit {
            stack_path: stack_path.clone(),
            reads: [stack_path.clone()].into(),
            tentative: true,
            ..Unit::default()
        };
        match StackExpansion::of(files, env, stack_path) {
            Ok(StackExpansion {
                members,
                footprint,
                floating,
                ..
            }) => {
                unit.floating_units = floating.iter().filter_map(Call::floating).collect();
                unit.reads.extend(footprint.reads);
                unit.watches = footprint.probes;
                unit.doubt = (!footprint.missing.is_empty()).then_some(DoubtScope::WhatItNames);
                unit.problems = footprint.missing;
                for member in &members {
                    self.add(&mut unit, member);
                }
            }
            Err(error) => {
                unit.reads.extend(
                    error
                        .diagnostics
                        .iter()
                        .filter_map(|problem| Some(problem.location.clone()?.file)),
                );
                unit.doubt = Some(DoubtScope::WhatItNames);
                unit.problems = error.diagnostics;
            }
        }
        Some(unit)
    }
}

impl TerragruntStackFiles<'_> {
    fn add(&self, unit: &mut Unit, StackMember { call, dir, is_unit }: &StackMember) {
        let stack = unit.stack_path.parent();
        let Some(code) = code_of(&stack, call, false) else {
            return;
        };
        let stage = self.roots.stage(&stack).unwrap_or_else(|problem| {
            unit.problems.push(problem.at(&unit.stack_path));
            None
        });
        let id = InstanceId {
            stack: stack.to_string().into(),
            kind: InstanceKind::new(if *is_unit { "unit" } else { "stack" }),
            name: call.name.as_str().into(),
        };
        let form = Arc::new(HclPin {
            obstacle: call.obstacle(),
            ..call.pin.clone()
        });
        let pin = |site: &Site, form: Arc<dyn PinForm>| Pin {
            stack_path: unit.stack_path.clone(),
            site: Some(site.clone()),
            form,
        };
        let mut pins = vec![pin(&call.site, form.clone())];
        pins.extend(
            call.pin
                .companions
                .iter()
                .map(|site| pin(site, Arc::new(Companion(form.clone())))),
        );
        // The backend is in files that have not been generated yet, and its key usually depends on
        // the unit's path.
        let state = State::Elsewhere {
            address: format!("${{state of {dir}}}"),
            certainty: Certainty::Opaque,
        };
        let instance = Instance::new(&TerragruntStacks, id, &unit.stack_path, code, pins);
        unit.reads.extend(instance.dir().cloned());
        unit.instances.push(Instance {
            stage,
            pipeline: self.membership.pipeline(&stack, None),
            version: call.version().cloned(),
            enabled: call.enabled,
            state: Some(state),
            ..instance
        });
    }
}
