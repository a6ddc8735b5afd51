//! From the name that a user types to a component, and whether all of its instances can be seen.

use std::collections::BTreeSet;

use super::snapshot::Snapshot;
use crate::model::text::{list, unknown};
use crate::model::{ComponentId, Diagnostic, Error, RelPath, Result};
use crate::stacks::{Code, Instance, address};

impl Snapshot<'_> {
    /// The component that a name means: its own, else its name in a manifest, an instance's name or
    /// its source, else the end of its own.
    pub fn find_component(&self, name: &str) -> Result<ComponentId> {
        if let Some(exact) = self
            .component_ids()
            .find(|component| component.as_str() == name)
        {
            return Ok(exact.clone());
        }
        let in_manifests = self
            .packages()
            .filter(|declared| declared.package.name.as_deref() == Some(name));
        let instances = self
            .stacks
            .instances
            .iter()
            .filter(|instance| answers_to(instance, name));
        let mut found: BTreeSet<&ComponentId> =
            in_manifests.map(|declared| declared.component).collect();
        found.extend(instances.filter_map(|instance| instance.component.as_ref()));
        if found.is_empty() {
            let ending = format!("/{name}");
            found.extend(
                self.component_ids()
                    .filter(|component| component.as_str().ends_with(&ending)),
            );
        }
        if found.len() > 1 {
            return Diagnostic::error(format!("`{name}` could mean several components"))
                .hint(format!("choose from: {}", list(found)))
                .fail();
        }
        if let Some(only) = found.pop_first() {
            return Ok(only.clone());
        }

        // It may be in a stack that cannot be read.
        self.require_every_instance(&ComponentId::new(name))?;
        let mut problem = unknown(
            "component",
            name,
            self.component_ids().map(ComponentId::as_str),
        );
        if self.component_ids().next().is_none() {
            problem = problem.hint(
                "no stacks or manifests were found here; run vend inside your repository, or pass \
                 `-C DIR`",
            );
        }
        problem.fail()
    }

    /// The components that a command is narrowed to. With no names that is all.
    pub fn find_components(&self, names: &[String]) -> Result<ComponentFilter> {
        Error::collect(names.iter().map(|name| self.find_component(name))).map(ComponentFilter)
    }

    /// Fails unless every instance that might be of `component` is known.
    pub fn require_every_instance(&self, component: &ComponentId) -> Result<()> {
        let stacks = &self.stacks;
        let mut names: BTreeSet<&str> = stacks
            .of(component)
            .map(|instance| &*instance.id.name)
            .collect();
        names.insert(component.as_str());
        let may_be_one = |instance: &&Instance| match &instance.code {
            Code::Unknown { expression } => {
                names.contains(&*instance.id.name) || expression.contains(component.as_str())
            }
            _ => false,
        };
        let doubtful: BTreeSet<_> = stacks
            .instances
            .iter()
            .filter(may_be_one)
            .filter_map(Instance::location)
            .collect();
        let one_lacks_a_stage = stacks
            .of(component)
            .any(|instance| instance.stage.is_none());

        let hint = "to leave a stack out for now, list its file under `ignore` in vend.yaml";
        let mut problems: Vec<Diagnostic> = stacks
            .unreadable
            .iter()
            .map(|problem| problem.clone().hint(hint))
            .collect();
        for problem in stacks.problems.iter().filter(|problem| problem.is_error()) {
            let is_at_doubtful = problem
                .location
                .as_ref()
                .is_some_and(|place| doubtful.contains(place));
            if (one_lacks_a_stage || is_at_doubtful) && !stacks.unreadable.contains(problem) {
                problems.push(problem.clone());
            }
        }
        Error::unless_empty(problems)
    }
}

fn answers_to(instance: &Instance, name: &str) -> bool {
    *instance.id.name == *name
        || match &instance.code {
            Code::Remote { address, .. } => address == name || address::is_named(address, name),
            _ => instance.stem() == Some(RelPath::new(name)),
        }
}

/// Some components, or with none all.
#[derive(Default)]
pub struct ComponentFilter(pub Vec<ComponentId>);

impl ComponentFilter {
    pub fn takes_all(&self) -> bool {
        self.0.is_empty()
    }

    pub fn takes(&self, component: &ComponentId) -> bool {
        self.takes_all() || self.0.contains(component)
    }
}
