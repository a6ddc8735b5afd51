//! Which component an instance's code is. A module goes by its short name, or by its whole path
//! where another has that name too.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::address::{long_name, short_name};
use super::{Code, Instance};
use crate::model::family::{Families, Family};
use crate::model::{ComponentId, RelPath, Version};

/// The component and version that a folder stands for.
pub struct NamedFolder {
    pub component: ComponentId,
    pub member: Option<(Arc<Family>, Version)>,
    /// The folder without its version.
    stem: RelPath,
}

/// `base` is what the pin is relative to: the folder of all components of a type, or a root.
pub fn of_folder(
    base: &RelPath,
    dir: &RelPath,
    families: &Families,
    ambiguous: &BTreeSet<String>,
) -> NamedFolder {
    let member = families
        .classify(dir)
        .filter(|(family, _)| family.stem() != *base && dir != base);
    let stem = member
        .as_ref()
        .map_or_else(|| dir.clone(), |(family, _)| family.stem());
    let component = match stem.below(base) {
        Some(name) if !name.is_empty() => ComponentId::new(name),
        _ if ambiguous.contains(stem.name()) || stem.is_root() => {
            ComponentId::new(&stem.to_string())
        }
        _ => ComponentId::new(stem.name()),
    };
    NamedFolder {
        component,
        member: member.map(|(family, version)| (Arc::new(family), version)),
        stem,
    }
}

pub fn of_module(address: &str, ambiguous: &BTreeSet<String>) -> ComponentId {
    let short = short_name(address);
    if ambiguous.contains(short) {
        ComponentId::new(&long_name(address))
    } else {
        ComponentId::new(short)
    }
}

/// Gives each instance its component and version, and returns the short names that several share.
pub(super) fn assign(instances: &mut [Instance], families: &Families) -> BTreeSet<String> {
    let mut folders: HashMap<(RelPath, RelPath), NamedFolder> = HashMap::new();
    let mut owners: HashMap<String, BTreeSet<String>> = HashMap::new();
    for instance in &*instances {
        match &instance.code {
            Code::Folder { base, dir, .. } => {
                folders
                    .entry((base.clone(), dir.clone()))
                    .or_insert_with(|| of_folder(base, dir, families, &BTreeSet::new()));
            }
            Code::Remote { address, .. } if instance.component.is_none() => {
                let name = short_name(address).to_owned();
                owners.entry(name).or_default().insert(address.clone());
            }
            Code::Remote { .. } | Code::Unknown { .. } => {}
        }
    }
    for named in folders.values() {
        let name = named.component.to_string();
        owners
            .entry(name)
            .or_default()
            .insert(named.stem.to_string());
    }

    owners.retain(|_, owners| owners.len() > 1);
    let ambiguous: BTreeSet<String> = owners.into_keys().collect();
    for ((base, dir), named) in &mut folders {
        if ambiguous.contains(named.component.as_str()) {
            *named = of_folder(base, dir, families, &ambiguous);
        }
    }

    for instance in instances {
        match &mut instance.code {
            Code::Folder { base, dir, family } => {
                let named = &folders[&(base.clone(), dir.clone())];
                instance.component = Some(named.component.clone());
                *family = named.member.as_ref().map(|(family, _)| family.clone());
                instance.version = named.member.as_ref().map(|(_, version)| version.clone());
            }
            Code::Remote { address, .. } if instance.component.is_none() => {
                instance.component = Some(of_module(address, &ambiguous));
            }
            Code::Remote { .. } | Code::Unknown { .. } => {}
        }
    }
    ambiguous
}
