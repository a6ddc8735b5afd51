//! Rules about the modules that components call.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;

use super::{Facts, Finding, Rule};
use crate::interface::{Module, ModuleCall, is_module, load_tree};
use crate::model::settings::NestedModules;
use crate::model::{ComponentId, Diagnostic, RelPath, Result, Suggestion, VersionArg};
use crate::stacks::terraform::nested::own_folders;
use crate::stacks::terraform::{Call, CallVersion, calls_in};

/// Finds the calls whose code can change while the component's version does not. It follows local
/// calls from each component's folder.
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

/// The findings for the calls below one component's folder. `own` are the folders in which other
/// rules already report branches and missing versions.
fn below(
    facts: &Facts<'_>,
    start: &RelPath,
    component: &ComponentId,
    own: &BTreeSet<RelPath>,
) -> Result<Vec<Finding>> {
    let files = facts.inputs.files;
    let mode = if facts.lock.is_version_folder(start) {
        facts.nested_modules
    } else {
        NestedModules::Remote
    };
    let is_meant_to_be_whole = mode != NestedModules::Remote;
    let is_in_version = |dir: &RelPath| dir.is_within(start) || facts.lock.copy_at(dir).is_some();
    let mut findings = Vec::new();
    for module in load_tree(files, [start.clone()], &|_, _, callee| {
        !is_meant_to_be_whole || is_in_version(callee)
    })? {
        if is_meant_to_be_whole {
            let unread = module
                .unreadable
                .iter()
                .map(|problem| problem.clone().prefixed("cannot tell what this calls: "));
            findings.extend(
                unread.map(|problem| Finding::new(Rule::FloatingCall, problem).of(component)),
            );
        }
        let is_settled = |call: &ModuleCall| match call.folder() {
            Some(callee) => {
                !is_meant_to_be_whole || (is_in_version(callee) && is_module(files, callee))
            }
            None => call.is_exact() && mode != NestedModules::Vendor,
        };
        let open: BTreeMap<&str, &ModuleCall> = module
            .calls
            .iter()
            .filter(|call| !is_settled(call))
            .map(|call| (call.name.as_str(), call))
            .collect();
        if open.is_empty() {
            continue;
        }
        for call in calls_in(files, &Module::read_leniently(files, &module.dir)?)? {
            let Some(open) = open.get(call.name.as_str()) else {
                continue;
            };
            let why = match &call.selector {
                CallVersion::Local(callee) if is_module(files, callee) => {
                    Some(format!("runs {callee}, which is not part of its version"))
                }
                CallVersion::Local(_) => {
                    Some(format!("calls `{}`, which leads to no module", open.source))
                }
                CallVersion::Branch(_) | CallVersion::Missing(_) if own.contains(&module.dir) => {
                    None
                }
                _ => how_it_floats(&call).or_else(|| {
                    is_meant_to_be_whole
                        .then(|| "is fetched whenever Terraform is initialised".to_owned())
                }),
            };
            if let Some(why) = why {
                let problem = Diagnostic::warning(format!("module `{}` {why}", call.name))
                    .at(call.site.location())
                    .hint(remedy(facts, start, component));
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
        CallVersion::Missing(_) => Some(format!("takes the newest version of {address}")),
        CallVersion::Computed {
            written,
            value: None,
        } => Some(format!(
            "takes its version from `{written}`, which vend cannot evaluate"
        )),
        _ => None,
    }
}

fn remedy(facts: &Facts<'_>, dir: &RelPath, component: &ComponentId) -> String {
    match (facts.lock.is_version_folder(dir), facts.nested_modules) {
        (true, NestedModules::Remote) => {
            "take `nested_modules: remote` out of vend.yaml, and run `vend pull`".to_owned()
        }
        (true, _) => format!(
            "`{}` copies it into the version, or says why it cannot",
            Suggestion::Pull(component, VersionArg::Omitted)
        ),
        (false, _) => {
            "pin the call to an exact version, or give the component version folders".to_owned()
        }
    }
}

/// Finds instances whose tool copies only a subfolder of the version, as Terragrunt and Atmos's
/// workdirs do, so that the copies of nested modules are left behind.
pub fn out_of_reach(facts: &Facts<'_>) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for instance in facts
        .stacks
        .instances
        .iter()
        .filter(|instance| instance.runs_from_copy)
    {
        let Some((dir, (version, locked))) = instance.dir().and_then(|dir| {
            Some((
                dir,
                dir.with_ancestors()
                    .find_map(|outer| facts.lock.targets.get_key_value(&outer))?,
            ))
        }) else {
            continue;
        };
        let hint = if dir == version && !locked.calls.is_empty() {
            "run `vend pull`, which moves the copies into the version's folder"
        } else if dir != version
            && locked
                .nested
                .links
                .iter()
                .any(|link| version.join(link.file.as_str()).is_within(dir))
        {
            "vendor that subfolder as a component of its own, or call it from a `module` block"
        } else {
            continue;
        };
        let problem = Diagnostic::error(format!(
            "{} runs from a copy of {dir}, and that copy lacks the modules that the code calls",
            instance.id
        ))
        .hint(hint);
        findings.push(Finding::new(Rule::UnreachableModules, problem).on(instance));
    }
    Ok(findings)
}
