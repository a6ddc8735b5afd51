//! Which component an instance's code is. A module goes by its short name, or by its whole path
//! where another has that name too.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::terraform::short_name;
use crate::model::family::{Families, Family};
use crate::model::instance::Code;
use crate::model::{Instance, RelPath, Version};

pub struct Named {
    pub component: Arc<str>,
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
) -> Named {
    let member = families
        .classify(dir)
        .filter(|(family, _)| family.stem() != *base && dir != base);
    let stem = member
        .as_ref()
        .map_or_else(|| dir.clone(), |(family, _)| family.stem());
    let elsewhere = || {
        if ambiguous.contains(stem.name()) || stem.is_root() {
            stem.to_string()
        } else {
            stem.name().to_owned()
        }
    };
    let component = stem
        .below(base)
        .filter(|name| !name.is_empty())
        .map_or_else(elsewhere, str::to_owned)
        .into();
    Named {
        component,
        member: member.map(|(family, version)| (Arc::new(family), version)),
        stem,
    }
}

pub fn of_module(address: &str, ambiguous: &BTreeSet<String>) -> Arc<str> {
    match short_name(address) {
        short if ambiguous.contains(short) => address
            .trim_start_matches("registry:")
            .replace("//", "/")
            .into(),
        short => short.into(),
    }
}

/// Gives each instance its component and version, and returns the short names that several share.
pub fn assign(instances: &mut [Instance], families: &Families) -> BTreeSet<String> {
    let mut folders = HashMap::new();
    let mut owners = HashMap::<Arc<str>, BTreeSet<String>>::new();
    for instance in instances.iter() {
        match &instance.code {
            Code::Folder { base, dir, .. } => {
                folders
                    .entry((base.clone(), dir.clone()))
                    .or_insert_with(|| of_folder(base, dir, families, &BTreeSet::new()));
            }
            Code::Remote { address, .. } if instance.component.is_none() => {
                _ = owners
                    .entry(short_name(address).into())
                    .or_default()
                    .insert(address.clone())
            }
            _ => {}
        }
    }
    for named in folders.values() {
        owners
            .entry(named.component.clone())
            .or_default()
            .insert(named.stem.to_string());
    }
    let ambiguous: BTreeSet<String> = owners
        .into_iter()
        .filter(|(_, owners)| owners.len() > 1)
        .map(|(name, _)| name.to_string())
        .collect();
    for ((base, dir), named) in folders
        .iter_mut()
        .filter(|(_, named)| ambiguous.contains(&*named.component))
    {
        *named = of_folder(base, dir, families, &ambiguous);
    }
    for instance in instances {
        match &mut instance.code {
            Code::Folder { base, dir, family } => {
                let named = &folders[&(base.clone(), dir.clone())];
                instance.component = Some(named.component.clone());
                (*family, instance.version) = named.member.clone().unzip();
            }
            Code::Remote { address, .. } if instance.component.is_none() => {
                instance.component = Some(of_module(address, &ambiguous))
            }
            _ => {}
        }
    }
    ambiguous
}
