//! Rules about the modules that components call.

use std::collections::BTreeSet;

use rayon::prelude::*;

use super::{Facts, Finding, Rule};
use crate::interface::Module;
use crate::manifest::lock::MODULES_DIR;
use crate::model::settings::NestedModules;
use crate::model::{ComponentId, Diagnostic, RelPath, Result, Suggestion, VersionArg};
use crate::stacks::terraform::nested::own_folders;
use crate::stacks::terraform::{Call, CallVersion, calls_in};

/// Looks at what Terraform would run from each component's folder, through its local calls.
pub fn floating(facts: &Facts<'_>) -> Result<Vec<Finding>> {
    let own: BTreeSet<RelPath> = own_folders(facts.inputs, facts.stacks)?
        .into_iter()
        .collect();
    let mut starts = facts.lock.component_folders();
    starts.extend(facts.stacks.component_folders());
    let found: Vec<Vec<Finding>> = starts
        .par_iter()
        .map(|(dir, component)| below(facts, dir, component, &own))
        .collect::<Result<_>>()?;
    // A folder that several components call has each finding once.
    let mut seen = BTreeSet::new();
    Ok(found
        .into_iter()
        .flatten()
        .filter(|finding| seen.insert(finding.diagnostic.clone()))
        .collect())
}

/// `own` are the folders whose branches and missing versions other rules find.
fn below(
    facts: &Facts<'_>,
    start: &RelPath,
    component: &ComponentId,
    own: &BTreeSet<RelPath>,
) -> Result<Vec<Finding>> {
    let files = facts.inputs.files;
    let is_meant_to_be_whole =
        facts.nested_modules == NestedModules::Vendor && facts.lock.is_version_folder(start);
    let is_fixed = |dir: &RelPath| {
        dir.is_within(&RelPath::new(MODULES_DIR))
            || dir
                .with_ancestors()
                .any(|outer| facts.lock.is_version_folder(&outer))
    };
    let mut findings = Vec::new();
    let mut pending = vec![start.clone()];
    let mut seen = BTreeSet::from([files.real_path(start)]);
    while let Some(dir) = pending.pop() {
        if is_meant_to_be_whole && let Err(error) = Module::read(files, &dir) {
            let unread = error.map(|problem| problem.prefixed("cannot tell what this calls: "));
            findings.extend(
                unread
                    .into_iter()
                    .map(|problem| Finding::new(Rule::FloatingCall, problem).of(component)),
            );
        }
        for call in calls_in(files, &Module::read_leniently(files, &dir)?)? {
            let why = match &call.selector {
                CallVersion::Local(callee) if is_meant_to_be_whole && !is_fixed(callee) => {
                    Some(format!("runs {callee}, which is no part of its version"))
                }
                CallVersion::Local(callee) => {
                    if seen.insert(files.real_path(callee)) {
                        pending.push(callee.clone());
                    }
                    None
                }
                CallVersion::Branch(_) | CallVersion::Missing(_) if own.contains(&dir) => None,
                _ => how_it_floats(&call).or_else(|| {
                    is_meant_to_be_whole
                        .then(|| "is fetched whenever Terraform is initialised".to_owned())
                }),
            };
            if let Some(why) = why {
                let problem = Diagnostic::warning(format!("module `{}` {why}", call.name))
                    .at(call.site.location())
                    .hint(remedy(facts, &call, start, component));
                findings.push(
                    Finding::new(Rule::FloatingCall, problem)
                        .on_call(&call)
                        .of(component),
                );
            }
        }
    }
    Ok(findings)
}

fn how_it_floats(call: &Call) -> Option<String> {
    let address = call.address.trim_start_matches("registry:");
    match &call.selector {
        CallVersion::Branch(branch) => Some(format!("follows the branch `{branch}` of {address}")),
        CallVersion::Range(range) => Some(format!("takes any version `{range}` of {address}")),
        CallVersion::Missing(_) => Some(format!("takes whatever is newest of {address}")),
        CallVersion::Computed {
            written,
            value: None,
        } => Some(format!(
            "takes its version from `{written}`, which cannot be told here"
        )),
        _ => None,
    }
}

fn remedy(facts: &Facts<'_>, call: &Call, dir: &RelPath, component: &ComponentId) -> String {
    if matches!(&call.selector, CallVersion::Local(callee) if !facts.stacks.families.is_vendored(callee))
    {
        return "vendor that folder as versions, and have the next version of its caller call one of them".to_owned();
    }
    let pull = Suggestion::Pull(component, VersionArg::Omitted);
    match (facts.lock.is_version_folder(dir), facts.nested_modules) {
        (true, NestedModules::Vendor) => format!("`{pull}` vendors it with its version, or says why it cannot"),
        (true, NestedModules::Remote) => "set `nested_modules: vendor` in vend.yaml, and run `vend pull`".to_owned(),
        (false, _) => "pin the call; or vendor the component as versions, with `nested_modules: vendor` in vend.yaml".to_owned(),
    }
}

pub fn out_of_reach(facts: &Facts<'_>) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for instance in facts
        .stacks
        .instances
        .iter()
        .filter(|instance| instance.runs_from_copy)
    {
        if let Some(locked) = instance.dir().and_then(|dir| facts.lock.targets.get(dir))
            && !locked.calls.is_empty()
        {
            let problem = Diagnostic::error(format!(
                "{} runs from a copy of its folder, which does not reach {MODULES_DIR}",
                instance.id
            ))
            .hint("call it from a `module` block, or run it without a workdir");
            findings.push(Finding::new(Rule::UnreachableModules, problem).on(instance));
        }
    }
    Ok(findings)
}

pub fn ignored(facts: &Facts<'_>) -> Result<Vec<Finding>> {
    let problems = facts.lock.ignored_parts(facts.git)?.into_iter();
    Ok(problems
        .map(|(component, problem)| Finding::new(Rule::IgnoredModules, problem).of(component))
        .collect())
}
