//! Checks the inputs that stages on different versions inherit from one file.
//!
//! Say that 2.0.0 renames the input `cidr` to `cidr_block`, and a catalog sets it for every stage.
//! Terraform ignores an Atmos var or a Terragrunt input that the module does not declare. So a stack
//! that gets the wrong name falls back to the default, and its plan may replace a resource.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

use super::accounting::{Accounting, Matched};
use super::callers::{callers, surface};
use super::{Base, Facts, Finding, Rule};
use crate::interface::{Surface, is_terraform_file};
use crate::model::{ComponentId, Result, Version};
use crate::policy::callers::validity::InputCheck;
use crate::stacks::{self, Instance};

pub fn findings(facts: &Facts<'_>) -> Result<Vec<Finding>> {
    let Some(accounting) = &facts.accounting else {
        return Ok(Vec::new());
    };
    let mut findings = early_edits(facts, accounting);
    findings.extend(new_callers(facts, accounting));
    Ok(findings)
}

/// Finds the stacks that stay on their version, while the change renames or removes an input to suit
/// another stage's version. An edit to a shared catalog or include does that.
fn early_edits(facts: &Facts<'_>, accounting: &Accounting<'_>) -> Vec<Finding> {
    let mut in_use: BTreeMap<_, BTreeMap<_, &Instance>> = BTreeMap::new();
    for instance in &facts.stacks.instances {
        if let Some(version) = &instance.version {
            let versions = in_use.entry(&instance.component).or_default();
            versions.entry(version).or_insert(instance);
        }
    }
    // The `module` block of a root with one stack is not shared, and Terraform rejects a wrong name there.
    let may_share = |instance: &Instance| {
        instance.module_address().is_none() || *instance.id.stack != *instance.stack_path().as_str()
    };
    let staying = Vec::from_iter(accounting.matched.iter().filter(|Matched { old, new }| {
        new.enabled
            && old.version == new.version
            && in_use.get(&new.component).is_some_and(|all| all.len() > 1)
            && may_share(new)
    }));
    if staying.is_empty() || !has_lost_a_key(facts, accounting.base, &staying) {
        return Vec::new();
    }
    let (before, after) = callers(facts, accounting.base, staying.iter().copied());
    let mut surfaces = Surfaces::default();
    let mut findings = Vec::new();
    for Matched { old, new } in staying {
        let (Some(before), Some(now), Some(own)) =
            (before.get(&old.id), after.get(&new.id), &new.version)
        else {
            continue;
        };
        if before
            .inputs
            .keys()
            .all(|name| now.inputs.contains_key(name))
        {
            continue;
        }
        let problems = in_use[&new.component]
            .iter()
            .filter_map(|(version, other)| {
                let check = InputCheck {
                    instance: new,
                    version,
                    old: &*surfaces.of(facts, new, own)?,
                    new: &*surfaces.of(facts, other, version)?,
                    supplied: facts.supplied_inputs,
                };
                let renamed = check.renamed_too_early(before, now);
                let removed =
                    || Some((Rule::DoubtfulInputs, check.removed_too_early(before, now)?));
                renamed
                    .map(|problem| (Rule::InvalidInputs, problem))
                    .or_else(removed)
            });
        // If several versions are in use, the most serious finding counts.
        let worst = problems.min_by_key(|(_, problem)| problem.severity);
        findings.extend(worst.map(|(rule, problem)| Finding::new(rule, problem).on(new)));
    }
    findings
}

/// Whether the files that the callers of `instances` may be written in have lost a key. This is far
/// quicker than reading every caller. Each file is counted by itself, because an override that is
/// added to one file must not cancel out a removal from another.
fn has_lost_a_key(facts: &Facts<'_>, base: &Base<'_>, instances: &[&Matched<'_>]) -> bool {
    let roots = HashSet::<_>::from_iter(instances.iter().map(|each| each.new.stack_path()));
    for file in facts.stacks.reads.union(&base.stacks.reads) {
        if is_terraform_file(file) && !roots.contains(&file.parent()) {
            continue;
        }
        let [old, new] = [base.files, facts.inputs.files]
            .map(|files| files.text(file).ok().flatten().unwrap_or_default());
        if old == new {
            continue;
        }
        let mut gains: HashMap<&str, i64> = HashMap::new();
        for (text, gain) in [(&old, -1), (&new, 1)] {
            for key in keys(text) {
                *gains.entry(key).or_default() += gain;
            }
        }
        if gains.values().any(|gain| *gain < 0) {
            return true;
        }
    }
    false
}

/// The words that stand before a `:` or a `=`, as the keys of YAML and HCL do.
fn keys(text: &str) -> impl Iterator<Item = &str> {
    let is_gap = |c: char| !c.is_alphanumeric() && c != '_' && c != '-';
    let pieces = text.rsplit([':', '=']).skip(1);
    pieces.filter_map(move |piece| piece.rsplit(is_gap).find(|word| !word.is_empty()))
}

/// Finds the new stacks that inherit an input under the name that it had before their version. The
/// stacks that moved got the new name in their own files, and the shared file kept the old name.
fn new_callers(facts: &Facts<'_>, accounting: &Accounting<'_>) -> Vec<Finding> {
    let mut pairs = Vec::new();
    for &new in &accounting.added {
        let ledger = new
            .component
            .as_ref()
            .and_then(|id| accounting.base.ledgers.get(id));
        let timelines = ledger.into_iter().flat_map(|ledger| &ledger.timelines);
        let mut alike = timelines.filter(|timeline| {
            timeline.id.name == new.id.name && timeline.now().version() == new.version.as_ref()
        });
        if new.enabled && new.module_address().is_none() {
            pairs.extend(alike.find_map(|timeline| {
                let (left, _) = timeline.moves().last()?;
                Some((new, facts.stacks.get(&timeline.id)?, left.version()?))
            }));
        }
    }
    let instances = Vec::from_iter(pairs.iter().flat_map(|(new, other, _)| [*new, *other]));
    let callers = stacks::callers(facts.inputs, &instances);
    let mut surfaces = Surfaces::default();
    let finding = |(new, other, left): (&Instance, &Instance, &Version)| {
        let (own, version) = (callers.get(&new.id)?, new.version.as_ref()?);
        let check = InputCheck {
            instance: new,
            version,
            old: &*surfaces.of(facts, new, left)?,
            new: &*surfaces.of(facts, new, version)?,
            supplied: facts.supplied_inputs,
        };
        let problem = check.lost_value((own, own), (other, callers.get(&other.id)?))?;
        Some(Finding::new(Rule::DoubtfulInputs, problem).on(new))
    };
    pairs.into_iter().filter_map(finding).collect()
}

/// Reads the interface of each version of a component only once.
#[derive(Default)]
struct Surfaces(HashMap<(Option<ComponentId>, Version), Option<Rc<Surface>>>);

impl Surfaces {
    fn of(
        &mut self,
        facts: &Facts<'_>,
        instance: &Instance,
        version: &Version,
    ) -> Option<Rc<Surface>> {
        let read = || surface(facts, (facts.inputs.files, facts.lock), instance, version);
        let key = (instance.component.clone(), version.clone());
        self.0
            .entry(key)
            .or_insert_with(|| read().map(Rc::new))
            .clone()
    }
}
