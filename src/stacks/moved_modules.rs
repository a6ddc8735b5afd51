//! Recognises a remote module that is moving to a new address, one stage at a time.
//!
//! Two addresses are one component if they have one [`module_name`], and one takes the other's place in
//! another stage. For example, `envs/dev` calls `module "vpc"` from `acme/vpc/aws` in the registry, while
//! `envs/prod` still calls `module "vpc"` from `github.com/acme/terraform-aws-vpc`.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{Code, Instance};
use crate::model::address::{is_in_registry, module_name, normalised};
use crate::model::settings::{StageNames, StageSettings};
use crate::model::{ComponentId, Stage};

/// Returns the address of a remote module whose component is named after that address. Returns
/// `None` if a tool or the settings name the component.
fn address_of(instance: &Instance) -> Option<&String> {
    match &instance.code {
        Code::Remote {
            address,
            folder: None,
        } => Some(address),
        _ => None,
    }
}

/// A call of a module whose name is shared by several addresses.
struct Namesake<'a> {
    instance: &'a Instance,
    stage: &'a Stage,
    address: String,
}

/// Maps each address of a moving module to the address that names the component. The address in the
/// latest stage is used, so the component keeps its name until the move is complete.
pub(super) fn naming_addresses(
    instances: &[Instance],
    stages: &[StageSettings],
) -> HashMap<String, String> {
    let mut by_name: BTreeMap<String, BTreeSet<&String>> = BTreeMap::new();
    for address in instances
        .iter()
        .filter_map(address_of)
        .collect::<BTreeSet<_>>()
    {
        by_name
            .entry(module_name(address))
            .or_default()
            .insert(address);
    }
    by_name.retain(|_, addresses| addresses.len() > 1);
    let names: HashMap<&String, &String> = by_name
        .iter()
        .flat_map(|(name, addresses)| addresses.iter().map(move |address| (*address, name)))
        .collect();

    let mut calls: BTreeMap<_, Vec<Namesake<'_>>> = BTreeMap::new();
    for instance in instances {
        if let (Some(address), Some(stage)) = (address_of(instance), &instance.stage)
            && let Some(name) = names.get(address)
        {
            let namesake = Namesake {
                instance,
                stage,
                address: normalised(address),
            };
            calls
                .entry((*name, &instance.id.name, &instance.pipeline))
                .or_default()
                .push(namesake);
        }
    }

    let mut latest: HashMap<&String, Option<usize>> = HashMap::new();
    for call in calls.values().flatten() {
        let place = stages
            .iter()
            .position(|stage| stage.ordered && stage.name == *call.stage);
        let known = latest.entry(&call.address).or_default();
        *known = place.max(*known);
    }
    let mut modules: Vec<BTreeSet<&String>> = Vec::new();
    for mut addresses in calls.values().flat_map(|calls| in_each_others_place(calls)) {
        for joined in modules
            .extract_if(.., |module| !module.is_disjoint(&addresses))
            .collect::<Vec<_>>()
        {
            addresses.extend(joined);
        }
        modules.push(addresses);
    }
    let mut naming = HashMap::new();
    for module in modules {
        if let Some(last) = module.iter().max_by_key(|address| latest[**address]) {
            naming.extend(
                module
                    .iter()
                    .map(|address| ((*address).clone(), (*last).clone())),
            );
        }
    }
    naming
}

/// Groups the addresses that replace each other, among calls of modules with one name. Addresses
/// replace each other if their stacks differ only in the stage, or if no stage uses more than one
/// of them.
fn in_each_others_place<'c>(calls: &'c [Namesake<'_>]) -> Vec<BTreeSet<&'c String>> {
    let mut by_stage: BTreeMap<&Stage, BTreeSet<&String>> = BTreeMap::new();
    let mut by_stack: BTreeMap<String, BTreeSet<&String>> = BTreeMap::new();
    for call in calls {
        by_stage
            .entry(call.stage)
            .or_default()
            .insert(&call.address);
        by_stack
            .entry(without_stage(&call.instance.id.stack, call.stage))
            .or_default()
            .insert(&call.address);
    }
    let mut sets: Vec<_> = by_stack.into_values().collect();
    if by_stage.values().all(|addresses| addresses.len() == 1) {
        sets.push(by_stage.into_values().flatten().collect());
    }
    sets.retain(|addresses| addresses.len() > 1);
    sets
}

/// Removes the stage from a stack's name. Both `envs/dev/eu` and `envs/production/eu` give `envs
/// eu`.
fn without_stage(stack: &str, stage: &Stage) -> String {
    let own = StageNames(vec![stage.clone()]);
    let is_of_stage = |word: &&str| {
        own.recognise(word).is_some() || stage.as_str().split('-').any(|part| part == *word)
    };
    let words = stack.split(|c: char| !c.is_alphanumeric());
    words
        .filter(|word| !is_of_stage(word))
        .collect::<Vec<_>>()
        .join(" ")
}

/// A registry lists the tag `v1.2.0` as `1.2.0`. While a module moves between git and a registry, all its
/// stages go by the name of the tag.
pub(super) fn spell_as_tags(instances: &mut [Instance]) {
    let is_tagged = |instance: &&Instance| {
        address_of(instance).is_some_and(|address| !is_in_registry(address))
            && instance
                .version
                .as_ref()
                .is_some_and(crate::model::Version::has_v)
    };
    let tagged: BTreeSet<ComponentId> = instances
        .iter()
        .filter(is_tagged)
        .filter_map(|instance| instance.component.clone())
        .collect();
    for instance in instances {
        if address_of(instance).is_some_and(|address| is_in_registry(address))
            && instance
                .component
                .as_ref()
                .is_some_and(|component| tagged.contains(component))
            && let Some(version) = instance.version.as_mut().filter(|version| !version.has_v())
        {
            *version = version.with_v(true);
            instance.omits_v = true;
        }
    }
}
