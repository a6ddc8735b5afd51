//! All of a project's instances, from its units.

use std::collections::{BTreeSet, HashMap};

use rayon::prelude::*;

use super::unit::are_stacks;
use super::{Inputs, Instance, names};
use crate::model::family::Families;
use crate::model::{ComponentId, Diagnostic, InstanceId, RelPath, Result, Stage};

/// Every instance of a project at one moment, with what could not be read.
pub struct Stacks {
    /// Sorted by stack, type and name.
    pub instances: Vec<Instance>,
    /// Errors, warnings and notes, once each.
    pub problems: Vec<Diagnostic>,
    /// The errors after which instances may be missing.
    pub unreadable: Vec<Diagnostic>,
    /// The folders of the Terraform roots and Terragrunt units.
    pub roots: BTreeSet<RelPath>,
    /// The short names that several modules have.
    pub ambiguous: BTreeSet<String>,
    /// Indices into `instances`.
    by_component: HashMap<ComponentId, Vec<usize>>,
}

impl Stacks {
    pub fn resolve(inputs: Inputs<'_>, families: &Families) -> Result<Self> {
        let units = super::units(inputs, |_| None)?;
        let mut instances = Vec::new();
        let mut problems = BTreeSet::new();
        let mut unreadable = BTreeSet::new();
        let mut roots = BTreeSet::new();
        for (is_stack, unit) in are_stacks(&units).into_iter().zip(units) {
            if !is_stack || (unit.is_root && families.is_component(&unit.home)) {
                continue;
            }
            if unit.is_root {
                roots.insert(unit.home);
            }
            if unit.broken {
                unreadable.extend(
                    unit.problems
                        .iter()
                        .filter(|problem| problem.is_error())
                        .cloned(),
                );
            }
            problems.extend(unit.problems);
            instances.extend(unit.instances);
        }

        let ambiguous = names::assign(&mut instances, families);
        instances.par_sort_by(|a, b| a.id.cmp(&b.id));
        instances.dedup_by(|twin, first| {
            let same = twin.id == first.id;
            if same {
                unreadable.extend(disagreement(first, twin));
                first.pins.append(&mut twin.pins);
            }
            same
        });
        problems.extend(unreadable.iter().cloned());
        let mut by_component: HashMap<ComponentId, Vec<usize>> = HashMap::new();
        for (index, instance) in instances.iter().enumerate() {
            if let Some(component) = &instance.component {
                by_component
                    .entry(component.clone())
                    .or_default()
                    .push(index);
            }
        }
        Ok(Self {
            instances,
            by_component,
            problems: problems.into_iter().collect(),
            unreadable: unreadable.into_iter().collect(),
            roots,
            ambiguous,
        })
    }

    pub fn get(&self, id: &InstanceId) -> Option<&Instance> {
        let at = self
            .instances
            .binary_search_by(|instance| instance.id.cmp(id))
            .ok()?;
        Some(&self.instances[at])
    }

    pub fn of<'a>(
        &'a self,
        component: &ComponentId,
    ) -> impl Iterator<Item = &'a Instance> + Clone + use<'a> {
        let indices = self
            .by_component
            .get(component)
            .map_or(&[][..], Vec::as_slice);
        indices.iter().map(|index| &self.instances[*index])
    }

    /// The stage of each instance that has one.
    pub fn stages(&self) -> impl Iterator<Item = &Stage> {
        self.instances
            .iter()
            .filter_map(|instance| instance.stage.as_ref())
    }

    /// The folders that some stack runs from.
    pub fn pinned_folders(&self) -> BTreeSet<&RelPath> {
        self.instances.iter().filter_map(Instance::dir).collect()
    }
}

fn disagreement(first: &Instance, twin: &Instance) -> Option<Diagnostic> {
    if first.code == twin.code && first.version == twin.version && first.state == twin.state {
        return None;
    }
    let places = [first, twin].into_iter().filter_map(Instance::location);
    Some(
        Diagnostic::error(format!("{} is defined twice, differently", first.id))
            .or_at(twin.location())
            .details(places.map(|place| place.to_string()))
            .hint("make both definitions the same, or remove one"),
    )
}
