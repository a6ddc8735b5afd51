//! Rules about state addresses.

use std::collections::HashMap;

use super::accounting::Matched;
use super::{Facts, Finding, Rule};
use crate::interface::GENERATED_BACKEND;
use crate::model::backend::{Certainty, State};
use crate::model::{Cause, ChangeSet, Diagnostic, RelPath, Result, Suggestion, VersionArg};
use crate::stacks::Risk;
use crate::stacks::state::{self, Moment, Transition};

pub fn unstable(facts: &Facts<'_>) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for (instance, risk) in crate::stacks::risks(facts.inputs, facts.stacks)? {
        let (id, Some(component), Some(_)) = (&instance.id, &instance.component, &instance.version)
        else {
            continue;
        };
        let problem = match risk {
            Risk::Unversioned => continue,
            Risk::AddressFollowsFolder { now, after } => Diagnostic::error(format!(
                "the next move would change the state address of {id}"
            ))
            .details([format!("now:   {now}"), format!("after: {after}")])
            .hint(format!(
                "run `{}`",
                Suggestion::Adopt(component, VersionArg::Omitted)
            )),
            Risk::LocalState { file } => Diagnostic::error(format!(
                "the next move would leave the local state of {id} behind"
            ))
            .detail(file)
            .hint("move the state to a remote backend, or out of the folder"),
        };
        findings.push(Finding::new(Rule::UnstableState, problem).on(instance));
    }
    Ok(findings)
}

/// The cause is one setting, so this is one finding.
pub fn unwritten(facts: &Facts<'_>) -> Result<Vec<Finding>> {
    let problem = state::unwritten_backend(facts.inputs, facts.stacks)?;
    Ok(Vec::from_iter(problem.map(|problem| {
        Finding::new(Rule::UnwrittenBackend, problem)
    })))
}

/// An heir inherits a workspace that was written out for its base, and with it the base's state.
pub fn shared(facts: &Facts<'_>) -> Result<Vec<Finding>> {
    let mut owners = HashMap::new();
    let mut findings = Vec::new();
    for instance in facts
        .stacks
        .instances
        .iter()
        .filter(|instance| instance.is_applied_alone())
    {
        let Some(State::Elsewhere {
            address,
            certainty: Certainty::Known,
        }) = &instance.state
        else {
            continue;
        };
        let Some(other) = owners.insert(address, &instance.id) else {
            continue;
        };
        let message = format!(
            "{} has the same state as {other}, so applying one would undo the other",
            instance.id
        );
        let hint = "give the newer one a workspace of its own, with the \
                    `metadata.terraform_workspace…` key that it inherits";
        findings.push(
            Finding::new(
                Rule::SharedState,
                Diagnostic::error(message).detail(address).hint(hint),
            )
            .on(instance),
        );
    }
    Ok(findings)
}

pub fn changed(facts: &Facts<'_>) -> Result<Vec<Finding>> {
    let Some(accounting) = facts.accounting() else {
        return Ok(Vec::new());
    };
    let base = accounting.base;
    // No commit has a backend that git ignores, so it cannot be compared.
    let files = facts.inputs.files;
    let mut backends: Vec<RelPath> = facts
        .stacks
        .pinned_folders()
        .iter()
        .map(|dir| dir.join(GENERATED_BACKEND))
        .collect();
    backends.retain(|file| files.is_file(file));
    let mut ignored = ChangeSet::default();
    for file in facts.git.ignored(&backends)? {
        ignored.put(files, &file, None)?;
    }
    let committable = ignored.over(files);
    let mut transition = Transition {
        before: Moment::new(base.files, &base.stacks),
        after: Moment::new(&committable, facts.stacks),
        name: "this change",
    };
    let mut findings = Vec::new();
    for Matched { old, new } in accounting.matched {
        // A folder that is not committed cannot show the backend that it declares.
        let is_committed = old.dir().is_none_or(|dir| {
            base.files.is_dir(dir) && new.dir().is_none_or(|dir| facts.inputs.files.is_dir(dir))
        });
        let stack_moves_it =
            old.state != new.state && !matches!(old.state, Some(State::InFolder { .. }));
        let mut problem = if is_committed || stack_moves_it {
            transition.address_change(old, new)?
        } else {
            None
        };
        if problem.is_none() {
            problem = transition.rename(old, new)?;
        }
        if let Some(mut problem) = problem {
            problem.location = None;
            if old.id != new.id {
                problem = problem.detail(format!("{} takes its place", new.id));
                problem.hints.clear();
            }
            // A root's backend is its own, so adopting a module of it would change nothing.
            if new.module_address().is_some() && problem.cause == Cause::AddressFollowsFolder {
                problem.hints.clear();
            }
            let problem = problem.hint(
                "if you are moving the state on purpose, add an exception for `state-changed` to \
                 vend.yaml",
            );
            findings.push(Finding::new(Rule::StateChanged, problem).on(new));
        }
    }
    Ok(findings)
}
