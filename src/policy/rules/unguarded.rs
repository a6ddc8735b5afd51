//! The rule about stacks that a change leaves with no earlier stage to try their versions.
//!
//! No such move is wrong in itself, so the finding is a warning. Without it, the stack would take any
//! version from then on, and every check would pass.

use std::collections::{BTreeSet, HashSet};

use super::accounting::{Accounting, Matched};
use super::{Facts, Finding, Rule};
use crate::model::settings::SETTINGS_FILE;
use crate::model::{Diagnostic, Result};
use crate::stacks::Instance;
use crate::stacks::names::Identity;

pub fn stacks(facts: &Facts<'_>) -> Result<Vec<Finding>> {
    let Some(accounting) = &facts.accounting else {
        return Ok(Vec::new());
    };
    let known_stacks: HashSet<&str> = accounting
        .base
        .stacks
        .instances
        .iter()
        .map(|old| &*old.id.stack)
        .collect();
    let mut findings = Vec::new();
    for new in accounting
        .added
        .iter()
        .filter(|new| new.enabled && new.version.is_some())
    {
        let is_new_stack = !known_stacks.contains(&*new.id.stack);
        let problem = is_new_stack
            .then(|| in_no_stage(facts, new))
            .flatten()
            .or_else(|| first_in_pipeline(facts, new))
            .or_else(|| lookalike(facts, new));
        findings.extend(problem.map(|problem| Finding::new(Rule::UnguardedStack, problem).on(new)));
    }
    let mut seen = BTreeSet::new();
    for matched in accounting
        .matched
        .iter()
        .filter(|matched| !accounting.is_same_component(**matched))
    {
        if let Some((later, problem)) = left_alone(facts, accounting, *matched)
            && seen.insert(&later.id)
        {
            findings.push(Finding::new(Rule::UnguardedStack, problem).on(later));
        }
    }
    Ok(findings)
}

/// Today's instances of the same component, in every pipeline.
fn peers<'f>(facts: &Facts<'f>, instance: &Instance) -> Vec<&'f Instance> {
    instance
        .component
        .iter()
        .flat_map(|component| facts.stacks.of(component))
        .collect()
}

/// Whether `earlier` is in a stage before that of `later`.
fn comes_before(facts: &Facts<'_>, earlier: &Instance, later: &Instance) -> bool {
    earlier
        .stage
        .as_ref()
        .zip(later.stage.as_ref())
        .is_some_and(|(earlier, later)| facts.pipeline.before(later).contains(earlier))
}

fn in_no_stage(facts: &Facts<'_>, new: &Instance) -> Option<Diagnostic> {
    let is_listed = |instance: &Instance| {
        facts
            .inputs
            .stages
            .iter()
            .any(|stage| instance.is_in(&stage.name))
    };
    if is_listed(new) || !peers(facts, new).into_iter().any(is_listed) {
        return None;
    }
    let stack = &new.id.stack;
    let message = format!(
        "the new stack {stack} is in no stage of {SETTINGS_FILE}, so it can take any version"
    );
    Some(Diagnostic::warning(message).hint(format!(
        "list it under its stage, as in `{{name: prod, stacks: [{stack}]}}`, or under a stage \
         with `ordered: false`"
    )))
}

fn first_in_pipeline(facts: &Facts<'_>, new: &Instance) -> Option<Diagnostic> {
    let (pipeline, stage, component) = (
        new.pipeline.as_ref()?,
        new.stage.as_ref()?,
        new.component.as_ref()?,
    );
    let mut earlier = peers(facts, new);
    earlier.retain(|peer| comes_before(facts, peer, new));
    if earlier.is_empty() || earlier.iter().any(|peer| peer.pipeline == new.pipeline) {
        return None;
    }
    let message = format!(
        "no stage before {stage} has {component} in the pipeline {pipeline}, so {} can take any \
         version",
        new.id.stack
    );
    Some(Diagnostic::warning(message).hint(
        "add the component to an earlier stage of that pipeline, or check the stack's name \
         against `layout`",
    ))
}

/// A module that no earlier stage has, and that has the name of a module which an earlier stage does have.
fn lookalike(facts: &Facts<'_>, new: &Instance) -> Option<Diagnostic> {
    let own = Identity::of(new)?;
    if peers(facts, new)
        .iter()
        .any(|peer| comes_before(facts, peer, new))
    {
        return None;
    }
    let alike = facts.stacks.components().filter(|component| {
        let mut instances = facts.stacks.of(component);
        instances
            .clone()
            .next()
            .and_then(Identity::of)
            .is_some_and(|other| other.is_same_module(&own))
            && instances
                .any(|other| other.pipeline == new.pipeline && comes_before(facts, other, new))
    });
    let message = format!(
        "{} calls {}, which no earlier stage runs; they run {}",
        new.id,
        own.long,
        alike.min()?
    );
    Some(Diagnostic::warning(message).hint(
        "use the source of the earlier stages, or use this source in the first stage before this \
         stage",
    ))
}

/// The warning for an instance that no earlier stage guards any more, because the earlier stage has
/// switched to another component.
fn left_alone<'f>(
    facts: &Facts<'f>,
    accounting: &Accounting<'_>,
    Matched { old, new }: Matched<'_>,
) -> Option<(&'f Instance, Diagnostic)> {
    let component = accounting.component(old.component.as_ref()?)?;
    let (stage, other) = (new.stage.as_ref()?, new.component.as_ref()?);
    let rest: Vec<&Instance> = facts
        .stacks
        .of(component)
        .filter(|peer| peer.pipeline == new.pipeline && peer.version.is_some())
        .collect();
    let is_first = |later: &Instance| !rest.iter().any(|peer| comes_before(facts, peer, later));
    let later = *rest
        .iter()
        .find(|peer| comes_before(facts, new, peer) && is_first(peer))?;
    let message = format!(
        "{stage} now runs {other} instead of {component}, so {} can take any version of \
         {component}",
        later.id.stack
    );
    Some((
        later,
        Diagnostic::warning(message).hint(format!(
            "bring {stage} back, or move the later stages to {other} too, each with an exception \
             for `left-lockstep`"
        )),
    ))
}
