//! Resolves the names that a user types, such as `vpc` or `--stack 'prod-*'`, to components and
//! instances.

use std::collections::BTreeSet;

use super::snapshot::Snapshot;
use crate::model::text::{list, unknown};
use crate::model::{
    ComponentId, Diagnostic, Error, InstanceId, PipelineName, RelPath, Result, Stage, address,
};
use crate::stacks::{Code, Instance};
use crate::syntax::glob;

/// The instances that a command line names. Each part that is given narrows the selection.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selector {
    pub component: Option<String>,
    pub stage: Option<String>,
    pub pipeline: Option<String>,
    /// Names or globs, of which an instance's stack must match one.
    pub stacks: Vec<String>,
    /// Names or globs, of which the instance's own name must match one.
    pub instances: Vec<String>,
}

impl Selector {
    /// Whether an instance's stack and name match.
    pub fn matches(&self, id: &InstanceId) -> bool {
        glob::selects(&self.stacks, &id.stack) && glob::selects(&self.instances, &id.name)
    }

    /// Fails for a stack or an instance name that matches none of `instances`, since that is a typo.
    pub fn require_known<'i>(
        &self,
        instances: impl Iterator<Item = &'i Instance> + Clone,
    ) -> Result<()> {
        self.require_among(
            instances.clone().map(|instance| &*instance.id.stack),
            instances.map(|instance| &*instance.id.name),
        )
    }

    pub fn require_among<'n>(
        &self,
        stacks: impl Iterator<Item = &'n str> + Clone,
        instances: impl Iterator<Item = &'n str> + Clone,
    ) -> Result<()> {
        require_matches("stack", &self.stacks, stacks)?;
        require_matches("instance", &self.instances, instances)
    }
}

/// A selector whose names have been looked up.
pub(super) struct Filter<'s> {
    selector: &'s Selector,
    component: Option<ComponentId>,
    stage: Option<Stage>,
    pipeline: Option<PipelineName>,
}

impl Filter<'_> {
    pub fn takes(
        &self,
        id: &InstanceId,
        component: Option<&ComponentId>,
        stage: Option<&Stage>,
        pipeline: Option<&PipelineName>,
    ) -> bool {
        (self.component.is_none() || component == self.component.as_ref())
            && (self.stage.is_none() || stage == self.stage.as_ref())
            && (self.pipeline.is_none() || pipeline == self.pipeline.as_ref())
            && self.selector.matches(id)
    }

    pub fn takes_instance(&self, instance: &Instance) -> bool {
        self.takes(
            &instance.id,
            instance.component.as_ref(),
            instance.stage.as_ref(),
            instance.pipeline.as_ref(),
        )
    }
}

fn require_matches<'n>(
    noun: &str,
    patterns: &[String],
    names: impl Iterator<Item = &'n str> + Clone,
) -> Result<()> {
    match patterns
        .iter()
        .find(|pattern| !names.clone().any(|name| glob::is_or_matches(pattern, name)))
    {
        Some(pattern) => unknown(noun, pattern, names.clone())
            .hints(glob::hint_about_slashes(pattern, names))
            .fail(),
        None => Ok(()),
    }
}

impl Snapshot<'_> {
    /// Looks up what a user typed. A component's full name matches first. Next come its name in a
    /// manifest, the name of an instance, and its source. Last comes the end of its name, as `vpc` is of `acme/modules/vpc`.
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

        // The component may be in a stack that cannot be read.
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

    pub fn find_pipeline(&self, name: &str) -> Result<PipelineName> {
        let known: BTreeSet<&PipelineName> = self
            .stacks
            .instances
            .iter()
            .filter_map(|instance| instance.pipeline.as_ref())
            .collect();
        if known.is_empty() {
            return Diagnostic::error("this project has no pipelines")
                .hint("name them with `layout` or `pipeline` in vend.yaml")
                .fail();
        }
        match known.iter().find(|known| known.as_str() == name) {
            Some(found) => Ok((*found).clone()),
            None => unknown("pipeline", name, known.iter().map(|known| known.as_str())).fail(),
        }
    }

    /// The instances that fit every part of a selector. A name that the project lacks is an error.
    pub fn select(&self, selector: &Selector) -> Result<Vec<&Instance>> {
        selector.require_known(self.stacks.instances.iter())?;
        let filter = self.filter(selector, None)?;
        Ok(self
            .stacks
            .instances
            .iter()
            .filter(|instance| filter.takes_instance(instance))
            .collect())
    }

    /// Looks up the names in a selector. `component` is the selector's component, if the caller has
    /// already found it.
    pub(super) fn filter<'s>(
        &self,
        selector: &'s Selector,
        component: Option<ComponentId>,
    ) -> Result<Filter<'s>> {
        let by_name = || {
            selector
                .component
                .as_deref()
                .map(|name| self.find_component(name))
        };
        Ok(Filter {
            selector,
            component: component.map(Ok).or_else(by_name).transpose()?,
            stage: selector
                .stage
                .as_deref()
                .map(|name| self.find_stage(name))
                .transpose()?,
            pipeline: selector
                .pipeline
                .as_deref()
                .map(|name| self.find_pipeline(name))
                .transpose()?,
        })
    }

    /// Looks up the components that a command is limited to. An empty list of names means every
    /// component.
    pub fn find_components(&self, names: &[String]) -> Result<ComponentFilter> {
        Error::collect(names.iter().map(|name| self.find_component(name))).map(ComponentFilter)
    }
}

fn answers_to(instance: &Instance, name: &str) -> bool {
    *instance.id.name == *name
        || match &instance.code {
            Code::Remote { address, .. } => address == name || address::is_named(address, name),
            _ => instance.stem() == Some(RelPath::new(name)),
        }
}

/// The components that a command is limited to. An empty list admits every component.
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
