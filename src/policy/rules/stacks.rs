//! What reading the stacks and manifests ran into.

use std::collections::BTreeSet;

use super::{Facts, Finding, Rule};
use crate::interface::is_terraform_file;
use crate::model::{Cause, Diagnostic, RelPath, Result, Severity};

pub fn problems(facts: &Facts<'_>) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for problem in facts.stacks.problems.iter().chain(facts.manifest_warnings) {
        if problem.cause == Cause::IgnoredVersion {
            findings.push(Finding::new(
                Rule::UnpinnedModule,
                problem.clone().with_severity(Severity::Error),
            ));
            continue;
        }
        let rule = if problem.is_error() {
            Rule::Unreadable
        } else if problem.cause == Cause::NotSeen {
            Rule::NotSeen
        } else {
            Rule::IgnoredSetting
        };
        findings.push(Finding::new(rule, problem.clone()));
    }
    Ok(findings)
}

/// A file that git ignores differs from clone to clone, and no change to it shows.
pub fn not_committed(facts: &Facts<'_>) -> Result<Vec<Finding>> {
    let staged = facts
        .stacks
        .instances
        .iter()
        .filter(|instance| instance.stage.is_some());
    let with_pins: BTreeSet<&RelPath> = staged
        .flat_map(|instance| &instance.pins)
        .filter_map(|pin| Some(&pin.site.as_ref()?.file))
        .collect();
    let matters = |file: &&RelPath| {
        !file.is_outside()
            && (with_pins.contains(file) || !is_terraform_file(file))
            && facts.inputs.files.is_file(file)
    };
    let read: BTreeSet<RelPath> = facts
        .stacks
        .reads
        .iter()
        .filter(matters)
        .map(|file| facts.inputs.files.real_path(file))
        .collect();
    let mut findings = Vec::new();
    for file in facts.git.ignored(&Vec::from_iter(read))? {
        let problem = Diagnostic::error(
            "stacks read this file, and git ignores it, so no change to it is seen",
        )
        .at(&file)
        .hint("commit it; until then, earlier commits are read with today's copy");
        findings.push(Finding::new(Rule::NotSeen, problem));
    }
    Ok(findings)
}
