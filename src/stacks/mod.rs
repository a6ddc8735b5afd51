//! Resolves a project's stacks into instances, and edits their pins.

pub mod atmos;
pub mod edit;
pub mod names;
pub mod needs;
mod stages;
pub mod terraform;

use std::collections::BTreeSet;

use rayon::prelude::*;
use stages::Membership;

use crate::model::family::Families;
use crate::model::{
    Content, Diagnostic, Files, Instance, InstanceId, ProjectEnv, RelPath, Result, Settings, Source,
};
use crate::syntax::glob::{Glob, any_match};

/// Fetches the files of a remote import, by their path in the source.
pub trait RemoteFiles: Sync {
    fn fetch(&self, source: &Source) -> Result<Vec<(RelPath, Content)>>;
}

/// Everything that resolving depends on.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub files: &'a dyn Files,
    pub env: &'a ProjectEnv,
    pub settings: &'a Settings,
    pub atmos: &'a atmos::Config,
    pub remote: &'a dyn RemoteFiles,
}

/// What one stack file or root yields. Units resolve independently, so unchanged ones can be
/// reused.
#[derive(Clone, Default)]
pub struct Unit {
    pub home: RelPath,
    /// The files that it was resolved from.
    pub reads: BTreeSet<RelPath>,
    pub instances: Vec<Instance>,
    pub problems: Vec<Diagnostic>,
    /// Whether instances may be missing from `instances`.
    pub broken: bool,
    /// Whether this is a stack only if no other unit reads it.
    pub tentative: bool,
    /// Whether `home` is the folder of a Terraform root or Terragrunt unit, rather than an Atmos
    /// manifest.
    pub is_folder: bool,
}

/// Resolves every unit that `reuse` does not supply.
pub fn units(
    inputs: Inputs<'_>,
    mut reuse: impl FnMut(&RelPath) -> Option<Unit>,
) -> Result<Vec<Unit>> {
    let membership = Membership::new(inputs.settings)?;
    let ignored = Glob::all(&inputs.settings.ignore)?;
    let resolver = atmos::Resolver::new(inputs, &membership);
    let folders = terraform::folders(inputs.files, &inputs.atmos.component_dirs())?
        .into_iter()
        .filter(terraform::may_be_root);
    let homes = resolver
        .stack_files()?
        .into_iter()
        .map(|home| (home, false))
        .chain(folders.map(|dir| (dir, true)));
    let homes: Vec<_> = homes
        .filter(|(home, _)| !any_match(&ignored, home.as_str()))
        .map(|(home, is_folder)| (reuse(&home), home, is_folder))
        .collect();
    let resolve = |home: &RelPath, is_folder| {
        if is_folder {
            terraform::unit(inputs, &membership, home)
        } else {
            resolver.unit(home)
        }
    };
    Ok(homes
        .into_par_iter()
        .map(|(reused, home, is_folder)| reused.unwrap_or_else(|| resolve(&home, is_folder)))
        .collect())
}

/// How each instance of the given stack files gets its state address.
pub fn addressing(
    inputs: Inputs<'_>,
    homes: &BTreeSet<&RelPath>,
) -> Result<Vec<atmos::anchor::Addressing>> {
    let membership = Membership::new(inputs.settings)?;
    let resolver = atmos::Resolver::new(inputs, &membership);
    Ok(homes
        .par_iter()
        .flat_map_iter(|home| resolver.addressing(home))
        .collect())
}

/// All that a run of an Atmos instance is given, as Atmos describes it. Fails on the first value
/// that only Atmos can evaluate.
pub fn evaluate(inputs: Inputs<'_>, instance: &Instance) -> Result<serde_json::Value> {
    atmos::Resolver::new(inputs, &Membership::new(inputs.settings)?).evaluate(instance)
}

/// The roots that have a stage, each with it.
pub fn staged_roots<'s>(
    settings: &Settings,
    stacks: &'s Stacks,
) -> Result<Vec<(&'s RelPath, crate::model::Stage)>> {
    let membership = Membership::new(settings)?;
    Ok(stacks
        .roots
        .iter()
        .filter_map(|root| Some((root, terraform::stage(&membership, root)?)))
        .collect())
}

/// Whether a file's coming or going could change which stacks there are.
pub fn may_define_stacks(config: &atmos::Config, path: &RelPath) -> bool {
    config
        .stacks_dir
        .as_ref()
        .is_some_and(|dir| path.is_within(dir))
        || (terraform::is_source_file(path)
            && terraform::may_be_root(&path.parent())
            && !config
                .component_dirs()
                .iter()
                .any(|dir| path.is_within(dir)))
}

/// Which units are stacks. A broken file that no stack reaches counts too, or an import cycle would
/// hide itself.
pub fn are_stacks(units: &[Unit]) -> Vec<bool> {
    if units.iter().all(|unit| !unit.tentative) {
        return vec![true; units.len()];
    }
    let read_by = |wanted: &dyn Fn(&Unit) -> bool| -> BTreeSet<&RelPath> {
        units
            .iter()
            .filter(|unit| wanted(unit))
            .flat_map(|unit| unit.reads.iter().filter(|read| **read != unit.home))
            .collect()
    };
    let imported = read_by(&|_| true);
    let is_top = |unit: &Unit| !unit.tentative || !imported.contains(&unit.home);
    let reached = read_by(&is_top);
    units
        .iter()
        .map(|unit| is_top(unit) || (unit.broken && !reached.contains(&unit.home)))
        .collect()
}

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
}

impl Stacks {
    pub fn resolve(inputs: Inputs<'_>, families: &Families) -> Result<Self> {
        let units = units(inputs, |_| None)?;
        let mut instances = Vec::new();
        let mut problems = BTreeSet::new();
        let mut unreadable = BTreeSet::new();
        let mut roots = BTreeSet::new();
        for (_, unit) in are_stacks(&units)
            .into_iter()
            .zip(units)
            .filter(|(is_stack, _)| *is_stack)
        {
            if unit.is_folder && families.is_component(&unit.home) {
                continue;
            }
            roots.extend(unit.is_folder.then_some(unit.home));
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
        Ok(Self {
            instances,
            problems: problems.into_iter().collect(),
            unreadable: unreadable.into_iter().collect(),
            roots,
            ambiguous,
        })
    }

    pub fn get(&self, id: &InstanceId) -> Option<&Instance> {
        self.instances
            .binary_search_by(|instance| instance.id.cmp(id))
            .ok()
            .map(|at| &self.instances[at])
    }

    /// The Atmos stack files that define instances.
    pub fn homes(&self) -> BTreeSet<&RelPath> {
        self.instances
            .iter()
            .filter(|instance| instance.hcl_pin().is_none())
            .flat_map(|instance| &instance.pins)
            .map(|pin| &pin.home)
            .collect()
    }

    pub fn of<'a>(&'a self, component: &'a str) -> impl Iterator<Item = &'a Instance> {
        self.instances
            .iter()
            .filter(move |instance| instance.is_of(component))
    }
}

fn disagreement(first: &Instance, twin: &Instance) -> Option<Diagnostic> {
    let homes = || {
        [first, twin]
            .into_iter()
            .filter_map(Instance::location)
            .map(|place| place.to_string())
    };
    ((&first.code, &first.version, &first.state) != (&twin.code, &twin.version, &twin.state)).then(
        || {
            Diagnostic::error(format!("{} is defined twice, differently", first.id))
                .or_at(twin.location())
                .details(homes())
                .hint("make both definitions the same, or remove one")
        },
    )
}
