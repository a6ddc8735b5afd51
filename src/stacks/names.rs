//! Names the component that an instance runs. A module gets its short name, such as `vpc`, unless
//! another module has the same short name. In that case both get their full paths.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::{Code, Instance};
use crate::model::address::{long_name, module_name, normalised, short_name};
use crate::model::family::{Families, Family};
use crate::model::settings::StageSettings;
use crate::model::{ComponentId, RelPath, Version};
use crate::stacks::moved_modules;

/// The identity of a component, independent of the name that is shown for it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ComponentKey {
    /// A component that its tool addresses by name, as Atmos does with the folders under
    /// `components/terraform`.
    Named(ComponentId),
    /// A folder without its version.
    Folder(RelPath),
    /// A normalised address.
    Module(String),
}

impl ComponentKey {
    pub fn as_str(&self) -> &str {
        match self {
            Self::Named(name) => name.as_str(),
            Self::Folder(stem) => stem.as_str(),
            Self::Module(address) => address,
        }
    }
}

/// A component's key, and the names that it can go by.
#[derive(Clone)]
pub struct Identity {
    pub key: ComponentKey,
    pub short: ComponentId,
    pub long: ComponentId,
    /// The [`module_name`] of a remote module.
    module: Option<String>,
}

impl Identity {
    pub fn named(component: &ComponentId) -> Self {
        Self {
            key: ComponentKey::Named(component.clone()),
            short: component.clone(),
            long: component.clone(),
            module: None,
        }
    }

    pub fn of_module(address: &str) -> Self {
        Self {
            key: ComponentKey::Module(normalised(address)),
            short: ComponentId::new(short_name(address)),
            long: ComponentId::new(&long_name(address)),
            module: Some(module_name(address)),
        }
    }

    /// Builds the identity of a local folder. `stem` is the folder without its version, and `base`
    /// is the folder that its pin is relative to.
    pub fn of_folder(base: &RelPath, stem: &RelPath) -> Self {
        if let Some(name) = stem.below(base)
            && !name.is_empty()
        {
            // A root's `./modules/web` is `web`, as `../modules/web` is.
            let in_modules = name
                .strip_prefix("modules/")
                .filter(|rest| !rest.contains('/'));
            return Self {
                short: ComponentId::new(in_modules.unwrap_or(name)),
                ..Self::named(&ComponentId::new(name))
            };
        }
        let long = ComponentId::new(&stem.to_string());
        let short = if stem.is_root() {
            long.clone()
        } else {
            ComponentId::new(stem.name())
        };
        Self {
            key: ComponentKey::Folder(stem.clone()),
            short,
            long,
            module: None,
        }
    }

    /// Builds the identity of an instance's component, or returns `None` if its code is unknown.
    pub fn of(instance: &Instance) -> Option<Self> {
        match &instance.code {
            Code::Folder { base, .. } | Code::Track { base, .. } => {
                Some(Self::of_folder(base, &instance.stem()?))
            }
            Code::Remote {
                folder: Some(folder),
                ..
            } => Some(Self::named(&ComponentId::new(folder))),
            Code::Remote { address, .. } => Some(Self::of_module(address)),
            Code::Unknown { .. } => None,
        }
    }

    pub fn answers_to(&self, name: &ComponentId) -> bool {
        self.short == *name || self.long == *name
    }

    /// Whether both are addresses of remote modules that may be one module which has moved.
    pub fn is_same_module(&self, other: &Self) -> bool {
        self.module.is_some() && self.module == other.module
    }
}

/// The component and version that a folder stands for.
pub struct NamedFolder {
    pub component: ComponentId,
    pub member: Option<(Arc<Family>, Version)>,
    /// The folder without its version.
    pub stem: RelPath,
}

/// Works out the component and version of a folder. `base` is the folder that the pin is relative
/// to, which is Atmos's components folder or a Terraform root.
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
    let identity = Identity::of_folder(base, &stem);
    // A history that is stored under `modules/web` must go on under that name, and not under `web`.
    let is_recorded_by_path =
        matches!(identity.key, ComponentKey::Named(_)) && families.has_history_in("modules");
    let component = if is_recorded_by_path || ambiguous.contains(identity.short.as_str()) {
        identity.long
    } else {
        identity.short
    };
    NamedFolder {
        component,
        member: member.map(|(family, version)| (Arc::new(family), version)),
        stem,
    }
}

fn of_module(address: &str, ambiguous: &BTreeSet<String>) -> ComponentId {
    let short = short_name(address);
    if ambiguous.contains(short) {
        ComponentId::new(&long_name(address))
    } else {
        ComponentId::new(short)
    }
}

/// Gives each instance its component and version.
pub(super) fn assign(instances: &mut [Instance], families: &Families, stages: &[StageSettings]) {
    let moving = moved_modules::naming_addresses(instances, stages);
    let mut folders: HashMap<(RelPath, RelPath), NamedFolder> = HashMap::new();
    // One module can be spelled in several ways, and one of those spellings names the component.
    let mut spellings: BTreeMap<String, String> = BTreeMap::new();
    let mut owners: HashMap<String, BTreeSet<String>> = HashMap::new();
    for instance in &*instances {
        match &instance.code {
            Code::Folder { base, dir, .. } => {
                folders
                    .entry((base.clone(), dir.clone()))
                    .or_insert_with(|| {
                        let mut named = of_folder(base, dir, families, &BTreeSet::new());
                        if super::is_run_by_atmos(instance)
                            && let Some(path) =
                                named.stem.below(base).filter(|path| !path.is_empty())
                        {
                            named.component = ComponentId::new(path);
                        }
                        named
                    });
            }
            Code::Remote { address, .. } if instance.component.is_none() => {
                let first = spellings
                    .entry(normalised(address))
                    .or_insert_with(|| address.clone());
                if address < first {
                    first.clone_from(address);
                }
            }
            Code::Track { .. } | Code::Remote { .. } | Code::Unknown { .. } => {}
        }
    }
    for (own, naming) in &moving {
        spellings.insert(own.clone(), spellings[naming].clone());
    }
    for address in spellings.values() {
        owners
            .entry(short_name(address).to_owned())
            .or_default()
            .insert(address.clone());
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

    for instance in &mut *instances {
        match &mut instance.code {
            Code::Folder { base, dir, family } => {
                let named = &folders[&(base.clone(), dir.clone())];
                instance.component = Some(named.component.clone());
                *family = named.member.as_ref().map(|(family, _)| family.clone());
                instance.version = named.member.as_ref().map(|(_, version)| version.clone());
            }
            Code::Remote { address, .. } if instance.component.is_none() => {
                instance.component = Some(of_module(&spellings[&normalised(address)], &ambiguous));
                if let Some(tag) = instance
                    .version
                    .as_ref()
                    .and_then(|commit| families.tags.tag_of(address, commit))
                {
                    instance.version = Some(tag.clone());
                }
            }
            Code::Track { .. } | Code::Remote { .. } | Code::Unknown { .. } => {}
        }
    }
    if !moving.is_empty() {
        moved_modules::spell_as_tags(instances);
    }
}
