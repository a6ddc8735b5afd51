//! Warns of a change that weakens `vend.yaml` or the baseline, since such a change could otherwise
//! let itself pass.

use std::collections::BTreeSet;
use std::collections::HashSet;

use super::accounting::Accounting;
use super::baseline::{BASELINE_FILE, Baseline};
use super::{Base, CheckSettings, Facts, Finding, Rule};
use crate::model::pipeline::ReceiptRule;
use crate::model::settings::{LockstepMode, SETTINGS_FILE, StageSettings};
use crate::model::text::{count, list};
use crate::model::{Diagnostic, RelPath, Result};

pub fn loosened(facts: &Facts<'_>) -> Result<Vec<Finding>> {
    let Some(accounting) = &facts.accounting else {
        return Ok(Vec::new());
    };
    let loosened = [
        of_stages(facts, accounting),
        of_rules(&accounting.base.settings, facts.settings),
        of_ignore(facts, accounting),
        accounting.base.undeclared.clone(),
    ]
    .concat();
    let mut findings: Vec<Finding> = loosened
        .iter()
        .map(|what| finding(what, SETTINGS_FILE))
        .collect();
    findings.extend(of_baseline(facts, accounting.base));
    Ok(findings)
}

fn finding(what: &str, file: &str) -> Finding {
    let problem = Diagnostic::error(format!("this change {what}"))
        .at(&RelPath::new(file))
        .hint("have that reviewed, ideally in a change of its own");
    Finding::new(Rule::LoosenedSettings, problem)
}

/// The finding for a change that adds to the baseline. If the base's baseline cannot be read, it
/// counts as empty.
fn of_baseline(facts: &Facts<'_>, base: &Base<'_>) -> Option<Finding> {
    let earlier = Baseline::load(base.files).unwrap_or_default();
    let added = Baseline::load(facts.inputs.files)
        .ok()?
        .added_since(&earlier);
    if added.is_empty() {
        return None;
    }
    let what = format!(
        "adds {} to the baseline: {}",
        count(added.len(), "finding"),
        list(added.iter().map(|rule| rule.name()))
    );
    Some(finding(&what, BASELINE_FILE))
}

fn of_stages(facts: &Facts<'_>, accounting: &Accounting<'_>) -> Vec<String> {
    let mut loosened = Vec::new();
    if accounting.base.pipeline.mode == LockstepMode::EveryVersion
        && facts.pipeline.mode != LockstepMode::EveryVersion
    {
        loosened.push("lets stages skip versions".to_owned());
    }
    let in_use: BTreeSet<_> = accounting
        .base
        .stacks
        .stages()
        .map(|stage| accounting.stage(stage))
        .collect();
    let mut earlier = None;
    for old in accounting
        .stages()
        .iter()
        .filter(|stage| stage.ordered && in_use.contains(&stage.name))
    {
        let name = &old.name;
        let Some(new) = facts
            .inputs
            .stages
            .iter()
            .find(|new| new.name == *name && new.ordered)
        else {
            loosened.push(format!("takes {name} out of the order of stages"));
            continue;
        };
        if let Some(earlier) = earlier.replace(&new.name)
            && !facts.pipeline.before(name).contains(earlier)
        {
            loosened.push(format!("puts {name} before {earlier}"));
        }
        loosened.extend(of_stage(old, new));
    }
    loosened
}

fn of_stage(old: &StageSettings, new: &StageSettings) -> Vec<String> {
    let name = &old.name;
    let soak = |stage: &StageSettings| stage.soak.map(|soak| soak.0).unwrap_or_default();
    let mut loosened = Vec::new();
    if soak(new) < soak(old) {
        loosened.push(format!(
            "shortens the soak of {name} from {:#} to {:#}",
            soak(old),
            soak(new)
        ));
    }
    if ReceiptRule::of(new) < ReceiptRule::of(old) {
        loosened.push(format!("no longer requires receipts in {name}"));
    }
    if old.plan && !new.plan {
        loosened.push(format!("no longer has {name} planned first"));
    }
    for gate in old
        .gates
        .iter()
        .filter(|gate| new.gates.iter().all(|kept| kept.run != gate.run))
    {
        loosened.push(format!("removes the gate `{}` from {name}", gate.run));
    }
    loosened
}

fn of_rules(old: &CheckSettings, new: &CheckSettings) -> Vec<String> {
    let mut loosened = Vec::new();
    for rule in Rule::ALL
        .iter()
        .filter(|rule| new.level(**rule) > old.level(**rule))
    {
        loosened.push(format!(
            "lowers `{}` from {} to {}",
            rule.name(),
            old.level(*rule),
            new.level(*rule)
        ));
    }
    let known: HashSet<_> = old.exceptions.iter().collect();
    for exception in new
        .exceptions
        .iter()
        .filter(|exception| !known.contains(exception))
    {
        loosened.push(format!(
            "adds an exception for `{}`: {}",
            exception.rule.name(),
            exception.reason
        ));
    }
    for (name, was, is) in [
        (
            "max_versions_behind",
            old.max_versions_behind,
            new.max_versions_behind,
        ),
        ("max_days_behind", old.max_days_behind, new.max_days_behind),
    ] {
        if was.is_some_and(|was| is.is_none_or(|is| is > was)) {
            loosened.push(format!("raises or drops `{name}`"));
        }
    }
    loosened
}

fn of_ignore(facts: &Facts<'_>, accounting: &Accounting<'_>) -> Vec<String> {
    let base = accounting.base;
    let patterns: Vec<&String> = facts
        .inputs
        .ignore
        .iter()
        .filter(|pattern| !base.ignore.contains(pattern))
        .collect();
    let hidden: BTreeSet<&str> = facts
        .stacks
        .ignored
        .iter()
        .filter(|instance| base.stacks.get(&instance.id).is_some())
        .map(|instance| &*instance.id.stack)
        .collect();
    let mut loosened = Vec::new();
    if !patterns.is_empty() {
        loosened.push(format!("adds {} to `ignore`", list(patterns)));
    }
    if !hidden.is_empty() {
        loosened.push(format!(
            "takes {} out of every check, through `ignore`",
            list(hidden)
        ));
    }
    loosened
}
