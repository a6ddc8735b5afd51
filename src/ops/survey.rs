//! One reading of a project: its lock, manifests and stacks, and what they say of each component.

use std::collections::{BTreeMap, BTreeSet};

use super::Project;
use crate::manifest::Manifests;
use crate::manifest::lock::{Conflicts, Lock};
use crate::manifest::package::Package;
use crate::manifest::target::Renderer;
use crate::model::family::{Families, Family};
use crate::model::instance::Code;
use crate::model::text::{list, unknown};
use crate::model::{Diagnostic, Error, Files, Instance, RelPath, Result, Stage, Version};
use crate::policy::Supply;
use crate::stacks::{Stacks, terraform};

pub struct Survey<'a> {
    pub files: &'a dyn Files,
    pub lock: Lock,
    pub manifests: Manifests,
    pub families: Families,
    pub stacks: Stacks,
    pub renderer: Renderer<'a>,
    /// The component that each package vendors.
    pub package_components: Vec<String>,
    component_families: BTreeMap<String, BTreeSet<Family>>,
}

impl<'a> Survey<'a> {
    pub fn take(
        project: &'a Project<'_>,
        files: &'a dyn Files,
        conflicts: Conflicts,
    ) -> Result<Self> {
        let lock = Lock::load(files, conflicts)?;
        let manifests = Manifests::load(files, &project.layout(), &lock)?;
        Self::with(project, files, lock, manifests)
    }

    pub fn with(
        project: &'a Project<'_>,
        files: &'a dyn Files,
        lock: Lock,
        manifests: Manifests,
    ) -> Result<Self> {
        let families = manifests.families(&lock);
        let stacks = Stacks::resolve(project.inputs(files), &families)?;
        let renderer = Renderer {
            files,
            layout: project.layout(),
            require_supported: crate::fetch::require_supported,
        };
        let mut component_families: BTreeMap<String, BTreeSet<Family>> = BTreeMap::new();
        let mut note = |component: &str, family: Option<&Family>| {
            if !component_families
                .get(component)
                .is_some_and(|known| family.is_none_or(|family| known.contains(family)))
            {
                component_families
                    .entry(component.to_owned())
                    .or_default()
                    .extend(family.cloned());
            }
        };
        let mut package_components = Vec::new();
        for package in &manifests.packages {
            let target = package.sample_target()?;
            let family = package
                .family()
                .or_else(|| Some(families.classify(&target)?.0));
            package_components.push(renderer.component(package, &target, family.as_ref()));
            note(
                &package_components[package_components.len() - 1],
                family.as_ref(),
            );
        }
        for (path, entry) in &lock.targets {
            note(
                &entry.component,
                entry.member(path).map(|(family, _)| family).as_ref(),
            );
        }
        for instance in &stacks.instances {
            instance
                .component
                .iter()
                .for_each(|component| note(component, instance.family()));
        }
        Ok(Self {
            files,
            lock,
            manifests,
            families,
            stacks,
            renderer,
            package_components,
            component_families,
        })
    }

    pub fn components(&self) -> impl Iterator<Item = &str> {
        self.component_families.keys().map(String::as_str)
    }

    pub fn stages(&self) -> impl Iterator<Item = &Stage> {
        self.stacks
            .instances
            .iter()
            .filter_map(|instance| instance.stage.as_ref())
    }

    /// The packages of a component, each with its place in the manifests.
    pub fn packages<'s>(
        &'s self,
        component: &'s str,
    ) -> impl Iterator<Item = (usize, &'s Package)> {
        self.manifests
            .packages
            .iter()
            .enumerate()
            .filter(move |(index, _)| self.package_components[*index] == component)
    }

    /// The component that a name means: its own, else its name in a manifest, an instance's name,
    /// or its source.
    pub fn component(&self, name: &str) -> Result<String> {
        if self.component_families.contains_key(name) {
            return Ok(name.to_owned());
        }
        let in_manifests = self
            .manifests
            .packages
            .iter()
            .zip(&self.package_components)
            .filter(|(package, _)| package.name.as_deref() == Some(name));
        let is_named = |instance: &&Instance| {
            &*instance.id.name == name
                || match &instance.code {
                    Code::Remote { address, .. } => {
                        address == name || terraform::is_named(address, name)
                    }
                    _ => {
                        instance
                            .family()
                            .map(Family::stem)
                            .or(instance.dir().cloned())
                            == Some(RelPath::new(name))
                    }
                }
        };
        let of_instances = self
            .stacks
            .instances
            .iter()
            .filter(is_named)
            .filter_map(|instance| instance.component.as_deref());
        let found: BTreeSet<&str> = in_manifests
            .map(|(_, component)| component.as_str())
            .chain(of_instances)
            .collect();
        let by_last_part = || {
            self.components()
                .filter(|component| {
                    component
                        .strip_suffix(name)
                        .is_some_and(|rest| rest.ends_with('/'))
                })
                .collect()
        };
        let found = if found.is_empty() {
            by_last_part()
        } else {
            found
        };
        match (found.first(), found.len()) {
            (Some(only), 1) => Ok((*only).to_owned()),
            (Some(_), _) => Diagnostic::error(format!("`{name}` could mean several components"))
                .hint(format!("choose from: {}", list(found)))
                .fail(),
            (None, _) => {
                self.require_whole(name)?;
                let nothing = self.component_families.is_empty().then(|| {
                    "no stacks or manifests were found here; run vend inside your repository, or \
                     pass `-C DIR`"
                        .to_owned()
                });
                unknown("component", name, self.components())
                    .hints(nothing)
                    .fail()
            }
        }
    }

    /// Fails unless every instance that might be of `component` is known.
    pub fn require_whole(&self, component: &str) -> Result<()> {
        let names: BTreeSet<&str> = self
            .stacks
            .of(component)
            .map(|instance| &*instance.id.name)
            .chain([component])
            .collect();
        let is_doubtful = |instance: &&Instance| match &instance.code {
            Code::Unknown { expression } => {
                names.contains(&*instance.id.name) || expression.contains(component)
            }
            _ => instance.is_of(component),
        };
        let places: BTreeSet<_> = self
            .stacks
            .instances
            .iter()
            .filter(is_doubtful)
            .filter(|instance| instance.component.is_none())
            .filter_map(Instance::location)
            .collect();
        let unplaced = self
            .stacks
            .of(component)
            .any(|instance| instance.stage.is_none());
        let matters = |problem: &&Diagnostic| {
            problem.is_error()
                && (unplaced
                    || problem
                        .location
                        .as_ref()
                        .is_some_and(|place| places.contains(place)))
        };
        let unreadable = self.stacks.unreadable.iter().map(|gap| {
            gap.clone()
                .hint("to leave a stack out for now, list its file under `ignore` in vend.yaml")
        });
        Error::unless_empty(
            unreadable.chain(
                self.stacks
                    .problems
                    .iter()
                    .filter(matters)
                    .filter(|problem| !self.stacks.unreadable.contains(problem))
                    .cloned(),
            ),
        )
    }

    pub fn families_of(&self, component: &str) -> impl Iterator<Item = &Family> {
        self.component_families.get(component).into_iter().flatten()
    }

    /// Whether a folder holds anything but what Terraform or a prune left behind.
    pub fn has_code(&self, dir: &RelPath) -> bool {
        let is_code = |name: &str| !name.starts_with('.') && !super::folders::is_generated(name);
        !self.lock.pruned.contains_key(dir)
            && self
                .files
                .list(dir)
                .is_ok_and(|entries| entries.iter().any(|entry| is_code(&entry.name)))
    }

    /// The component's version folders, on disk or in the lock.
    pub fn folders(&self, component: &str) -> BTreeMap<RelPath, Version> {
        let locked = self
            .lock
            .targets
            .iter()
            .filter(|(_, entry)| entry.component == component);
        let mut folders: BTreeMap<RelPath, Version> = locked
            .filter_map(|(path, entry)| Some((path.clone(), entry.version.clone()?)))
            .collect();
        for family in self.families_of(component) {
            let below = family.suffix.split_once('/').map_or("", |(_, below)| below);
            for entry in self.files.list(&family.parent()).unwrap_or_default() {
                let dir = family.parent().join(&entry.name).join(below);
                if dir.as_str().starts_with(&family.prefix) && !folders.contains_key(&dir) {
                    let member = self
                        .families
                        .classify(&dir)
                        .filter(|(found, _)| found == family && self.has_code(&dir));
                    folders.extend(member.map(|(_, version)| (dir, version)));
                }
            }
        }
        folders
    }

    pub fn supply(&self, component: &str, named: Option<&Version>) -> Supply {
        let remote = self
            .stacks
            .of(component)
            .filter(|instance| instance.dir().is_none())
            .filter_map(|instance| instance.version.clone());
        let available: BTreeSet<Version> = self
            .folders(component)
            .into_values()
            .chain(remote)
            .collect();
        let literal = self
            .packages(component)
            .filter(|(_, package)| package.range().is_none());
        let declared = literal
            .filter_map(|(_, package)| {
                Some(
                    package
                        .member(&package.sample_target().ok()?, package.sample_version())?
                        .1,
                )
            })
            .last();
        Supply {
            available: available.into_iter().collect(),
            declared,
            named: named.cloned(),
        }
    }

    /// Whether a component is pinned where it is published, and so is never vendored.
    pub fn is_remote(&self, component: &str) -> bool {
        self.stacks.of(component).next().is_some()
            && self
                .stacks
                .of(component)
                .all(|instance| instance.dir().is_none())
    }

    /// The way to a new version of such a component.
    pub fn remote_hint(&self, component: &str) -> Option<String> {
        let spec = crate::policy::spec(component, None);
        self.is_remote(component).then(|| {
            format!(
                "name the version for the first stage: `vend promote {spec}@VERSION --to STAGE`; \
                 `vend outdated` shows the newest"
            )
        })
    }

    /// The folder that an instance would run `version` from. None for one that fetches its code
    /// when it runs.
    pub fn folder_for(&self, instance: &Instance, version: &Version) -> Option<RelPath> {
        let stem = instance
            .family()
            .map(Family::stem)
            .or(instance.dir().cloned())?;
        let others = self
            .families_of(instance.component.as_deref()?)
            .filter(|family| family.stem() == stem);
        let candidates: Vec<RelPath> = instance
            .family()
            .into_iter()
            .chain(others)
            .chain([&Family::nested(&stem), &Family::siblings(&stem)])
            .map(|family| family.folder(version))
            .collect();
        candidates
            .iter()
            .find(|dir| self.lock.targets.contains_key(dir) || self.has_code(dir))
            .or(candidates.first())
            .cloned()
    }

    /// The folders that some stack runs from.
    pub fn pinned_folders(&self) -> BTreeSet<&RelPath> {
        self.stacks
            .instances
            .iter()
            .filter_map(Instance::dir)
            .collect()
    }
}
