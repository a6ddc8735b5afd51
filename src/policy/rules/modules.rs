//! Rules about loose module pins in Terraform code.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;

use super::{Facts, Finding, Rule};
use crate::model::settings::NestedModules;
use crate::model::text::list;
use crate::model::{Diagnostic, RelPath, Result, Stage, Suggestion, VersionArg};
use crate::stacks::FloatingCall;
use crate::stacks::terraform::Folder;
use crate::stacks::terraform::nested::own_folders;

pub fn loose_pins(facts: &Facts<'_>) -> Result<Vec<Finding>> {
    let mut findings: Vec<Finding> = facts
        .stacks
        .instances
        .iter()
        .filter_map(Finding::of_obstacle)
        .collect();
    // One literal is one finding, however many share it.
    let mut shared = BTreeSet::new();
    findings.retain(|finding| {
        finding.rule != Rule::SharedPin || shared.insert(finding.diagnostic.location.clone())
    });
    let floating_units = facts.stacks.floating_units.iter();
    findings.extend(floating_units.map(|(stack, call)| floating(call.clone()).in_folder(stack)));

    let mut folders = own_folders(facts.inputs, facts.stacks)?;
    // No stack runs a working folder, and each version that is frozen from it fixes its calls.
    if facts.nested_modules != NestedModules::Remote {
        let frozen = facts
            .lock
            .targets
            .values()
            .filter(|locked| locked.version.is_some())
            .flat_map(|locked| &locked.sources);
        let working: BTreeSet<RelPath> = frozen
            .filter(|lead| lead.source.starts_with("./"))
            .map(|lead| RelPath::new(&lead.source))
            .collect();
        let pinned = facts.stacks.pinned_folders();
        folders.retain(|dir| {
            !dir.with_ancestors().any(|outer| {
                working.contains(&outer) && !pinned.iter().any(|used| used.is_within(&outer))
            })
        });
    }
    findings.par_extend(folders.par_iter().flat_map_iter(|dir| {
        let is_root = facts.stacks.roots.contains(dir);
        let calls = Folder::read(
            facts.inputs.files,
            facts.inputs.env,
            dir,
            facts.inputs.program,
        )
        .map(|folder| folder.calls)
        .unwrap_or_default();
        // A root's call without a version is an instance, and is found as that.
        let calls = calls.into_iter().filter_map(|call| call.floating());
        calls
            .filter(move |call| call.follows_branch || !is_root)
            .map(|call| floating(call).in_folder(dir))
    }));
    Ok(findings)
}

fn floating(call: FloatingCall) -> Finding {
    let rule = if call.follows_branch {
        Rule::BranchPin
    } else {
        Rule::UnpinnedModule
    };
    Finding::new(rule, call.diagnostic)
        .named(&call.name)
        .with_value(call.written)
        .of(&call.component)
}

pub fn shared(facts: &Facts<'_>) -> Result<Vec<Finding>> {
    let unversioned = facts
        .stacks
        .instances
        .iter()
        .filter(|instance| !instance.is_applied_alone() && instance.version.is_none());
    let calls: Vec<_> = unversioned
        .filter_map(|instance| Some((instance, instance.dir()?, instance.stage.as_ref()?)))
        .collect();
    let mut stages: BTreeMap<&RelPath, BTreeSet<&Stage>> = BTreeMap::new();
    for &(_, dir, stage) in &calls {
        stages.entry(dir).or_default().insert(stage);
    }
    let mut findings = Vec::new();
    for (instance, dir, _) in calls {
        if stages[dir].len() > 1 {
            let component = instance.component.clone().unwrap_or_default();
            let problem = Diagnostic::error(format!(
                "{} share {dir}, so an edit there reaches them all at once",
                list(&stages[dir])
            ))
            .hint(format!(
                "order the applies with `vend ready`, or run `{}`",
                Suggestion::Adopt(&component, VersionArg::Omitted)
            ));
            findings.push(Finding::new(Rule::SharedModule, problem).on(instance));
        }
    }
    Ok(findings)
}

pub fn shared_downloads(facts: &Facts<'_>) -> Result<Vec<Finding>> {
    let mut found = facts.stacks.shared_downloads();
    found.dedup_by_key(|(instance, _)| instance.download());
    Ok(found
        .into_iter()
        .map(|(instance, problem)| Finding::new(Rule::SharedDownload, problem).on(instance))
        .collect())
}
