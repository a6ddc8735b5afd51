//! Rules about instances that a change adds, removes or takes out of lockstep. No other rule would
//! notice those.

use std::collections::BTreeSet;

use super::accounting::{Accounting, Matched};
use super::{Facts, Finding, Rule};
use crate::history::EventKind;
use crate::model::{ComponentId, Diagnostic, RelPath, Result, Stage};
use crate::policy::rules::Base;
use crate::policy::sources;
use crate::stacks::{Instance, Stacks};

const PUT_BACK: &str = "undo that edit, or add an exception for `left-lockstep` to vend.yaml";

pub fn removed(facts: &Facts<'_>) -> Result<Vec<Finding>> {
    let Some(accounting) = &facts.accounting else {
        return Ok(Vec::new());
    };
    let mut findings = Vec::new();
    for old in accounting.removed.iter().filter(|old| old.enabled) {
        if let Some(renamed) = renamed_pin_file(facts, accounting.base, old) {
            let problem = Diagnostic::error(format!(
                "the pin of {} is gone, and no entry of `pins` matches the new {renamed}",
                old.id
            ))
            .at(&renamed)
            .hint("if the file was renamed, make `file` in vend.yaml match its new name")
            .hint("if the pin is meant to go, add an exception for `left-lockstep` to vend.yaml");
            findings.push(Finding::new(Rule::LeftLockstep, problem).on(old));
            continue;
        }
        let left = match (&old.state, old.module_address()) {
            (Some(state), Some(module)) => {
                format!("`{module}` stays in {state} until that root is applied, which destroys it")
            }
            (Some(state), None) => format!("its state stays behind in {state}"),
            (None, _) => "any state that it has stays behind".to_owned(),
        };
        let problem = Diagnostic::error(format!("{} is removed", old.id))
            .detail(left)
            .hint(
                "make sure that its resources are destroyed or taken over, and not just forgotten",
            );
        findings.push(Finding::new(Rule::RemovedInstance, problem).on(old));
    }
    Ok(findings)
}

/// A new file with the same pin, in or below the folder from which a declared pin's file has gone. A script
/// would go on reading the version from there, unseen.
fn renamed_pin_file(facts: &Facts<'_>, base: &Base<'_>, old: &Instance) -> Option<RelPath> {
    let (files, gone) = (facts.inputs.files, old.stack_path());
    if !old.is_declared_pin() || files.is_file(gone) {
        return None;
    }
    // The new file must have the text that stood before the version, such as `APP_VERSION=`.
    let text = base.files.text(gone).ok()??;
    let lead = text
        .get(..old.site()?.span.as_ref()?.start)?
        .rsplit('\n')
        .next()?
        .trim();
    let has_the_pin = |file: &RelPath| matches!(files.text(file), Ok(Some(new)) if new == text || (!lead.is_empty() && new.contains(lead)));
    let near = files
        .walk(&gone.parent(), &|dir| !dir.name().starts_with('.'))
        .ok()?;
    near.into_iter().find(|file| {
        !base.files.is_file(file) && !facts.stacks.reads.contains(file) && has_the_pin(file)
    })
}

pub fn departures(facts: &Facts<'_>) -> Result<Vec<Finding>> {
    let Some(accounting) = &facts.accounting else {
        return Ok(Vec::new());
    };
    let mut findings = Vec::new();
    let mut arrivals = accounting.added.clone();
    for matched in &accounting.matched {
        let Matched { old, new } = *matched;
        if let Some(how) = departure(facts, accounting, *matched)
            && !old
                .component
                .as_ref()
                .is_some_and(|component| reverts_adoption(facts, accounting, component))
        {
            findings.push(
                Finding::new(
                    Rule::LeftLockstep,
                    Diagnostic::error(format!("{} {how}", new.id)).hint(PUT_BACK),
                )
                .on(new),
            );
        } else if new.version.is_none() && !stays_as_it_was(accounting, *matched) {
            arrivals.push(new);
        }
    }
    findings.extend(
        arrivals
            .into_iter()
            .filter_map(|new| without_version(facts, new)),
    );
    Ok(findings)
}

fn stays_as_it_was(accounting: &Accounting<'_>, matched: Matched<'_>) -> bool {
    let Matched { old, new } = matched;
    let is_in_same_stage =
        old.stage.as_ref().map(|stage| accounting.stage(stage)) == new.stage.as_ref();
    is_in_same_stage
        && old.enabled
        && old.version.is_none()
        && (old.dir() == new.dir() || accounting.is_same_component(matched))
}

/// Describes how a change takes an instance out of lockstep, if it does. An instance in the first
/// stage may always leave.
fn departure(
    facts: &Facts<'_>,
    accounting: &Accounting<'_>,
    matched: Matched<'_>,
) -> Option<String> {
    let Matched { old, new } = matched;
    let version = old.version.as_ref()?;
    let stage = old.stage.as_ref()?;
    if accounting.base.pipeline.before(stage).is_empty() && facts.pipeline.before(stage).is_empty()
    {
        return None;
    }
    if new.stage.as_ref() != Some(accounting.stage(stage)) {
        let place = new
            .stage
            .as_ref()
            .map_or("no stage".to_owned(), ToString::to_string);
        return Some(format!("leaves {stage} for {place}"));
    }
    if let Some(pipeline) = &old.pipeline
        && old.pipeline != new.pipeline
        && (old.version != new.version || has_lost_a_stage(facts, accounting, matched))
    {
        return Some(format!("leaves the pipeline {pipeline}"));
    }
    if new.version.is_none() {
        return Some(if new.is_tracked() {
            format!("leaves {version} for code that has no version")
        } else {
            format!("leaves {version} for a pin that cannot be tracked")
        });
    }
    if !accounting.is_same_component(matched) {
        return Some(format!("leaves {version} for another component"));
    }
    // A module may move to a new source as a version does, from the first stage on.
    if sources::have_one_source(old, new) {
        return None;
    }
    let earlier = sources::earlier_at_another_source(facts.stacks, facts.pipeline, new)?;
    Some(format!(
        "leaves {version} for another source, which {} does not have",
        earlier.stage.as_ref()?
    ))
}

/// Whether moving an instance to another pipeline breaks an order. That happens if the new pipeline
/// lacks a stage that used to come before the instance, or if the old pipeline now lacks the
/// instance's stage.
fn has_lost_a_stage(
    facts: &Facts<'_>,
    accounting: &Accounting<'_>,
    Matched { old, new }: Matched<'_>,
) -> bool {
    let stages = |stacks: &Stacks, of: &Instance| -> BTreeSet<Stage> {
        let own = of
            .component
            .iter()
            .flat_map(|component| stacks.of(component));
        own.filter(|other| other.pipeline == of.pipeline)
            .filter_map(|other| other.stage.as_ref())
            .map(|stage| accounting.stage(stage).clone())
            .collect()
    };
    let Some(stage) = &new.stage else {
        return false;
    };
    let had = stages(&accounting.base.stacks, old);
    let has = stages(facts.stacks, new);
    let left_behind = stages(facts.stacks, old);
    facts
        .pipeline
        .before(stage)
        .iter()
        .any(|earlier| had.contains(earlier) && !has.contains(earlier))
        || (!left_behind.contains(stage)
            && facts
                .pipeline
                .after(stage)
                .iter()
                .any(|later| left_behind.contains(later)))
}

/// The finding for a new instance that runs a folder which is not a version folder.
fn without_version(facts: &Facts<'_>, new: &Instance) -> Option<Finding> {
    let dir = new
        .dir()
        .filter(|dir| new.version.is_none() && new.enabled && !dir.is_outside())?;
    let component = new.component.as_ref()?;
    let is_adopted = facts
        .stacks
        .of(component)
        .any(|other| other.version.is_some());
    let has_code = facts
        .inputs
        .files
        .walk(dir, &|_| false)
        .is_ok_and(|files| files.iter().any(|file| !file.name().starts_with('.')));
    // A folder that is vendored need not be committed.
    if !has_code && (is_adopted || !facts.stacks.families.is_vendored(dir)) {
        let problem = Diagnostic::error(format!("{} runs from {dir}, which has no code", new.id))
            .hint("pin it to a version folder, or correct the folder's name");
        return Some(
            Finding::new(Rule::MissingFolder, problem)
                .on(new)
                .of_the_change(),
        );
    }
    let was_adopted = facts.base.is_some_and(|base| {
        base.stacks
            .of(component)
            .any(|other| other.version.is_some())
    });
    if !(is_adopted && was_adopted) || facts.pipeline.before(new.stage.as_ref()?).is_empty() {
        return None;
    }
    let problem = Diagnostic::error(format!(
        "{} runs from {dir}, which is not a version of {component}",
        new.id
    ))
    .hint(
        "pin it to a version that its stage has, or add an exception for `left-lockstep` to \
         vend.yaml",
    );
    Some(Finding::new(Rule::LeftLockstep, problem).on(new))
}

fn reverts_adoption(
    facts: &Facts<'_>,
    accounting: &Accounting<'_>,
    component: &ComponentId,
) -> bool {
    let mut adoptions = accounting
        .base
        .records
        .of(component)
        .iter()
        .filter(|stored| stored.record.kind() == EventKind::Adopt);
    adoptions.any(|adoption| {
        facts
            .records
            .components()
            .flat_map(|name| facts.records.of(name))
            .all(|stored| stored.id != adoption.id)
    })
}
