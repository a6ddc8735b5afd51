//! Atmos stacks, resolved as Atmos does for a run, without running anything.

pub(super) mod adoption;
pub(super) mod anchor;
mod backend;
mod config;
pub mod discover;
mod early;
mod evaluate;
mod import_paths;
mod imports;
mod include;
mod inherit;
mod instance;
mod naming;
mod needs;
mod pin;
mod placement;
mod plan;
mod scope;

use std::collections::BTreeSet;

pub use self::config::Config;
use self::import_paths::EXTENSIONS;
use self::imports::Loader;
use self::instance::InstanceReader;
use self::scope::{Scope, TERRAFORM};
use super::needs::Needs;
use super::plan::{PlanRequest, PlanSetup};
use super::stages::Membership;
use super::{Inputs, InputsSet, Instance, Reuse, Stacks, Tool, Unit, unit};
use crate::model::{RelPath, Result};
use crate::syntax::glob::{self, Glob, any_match};
use crate::syntax::yaml::Node;

/// Atmos, which runs each instance in its component's folder.
pub(super) struct Atmos;

impl Tool for Atmos {
    fn name(&self) -> &'static str {
        "atmos"
    }

    fn units(&self, inputs: Inputs<'_>, reuse: Reuse<'_>) -> Result<Vec<Unit>> {
        let membership = Membership::new(inputs.stages)?;
        let resolver = Resolver::new(inputs);
        unit::resolve_all(inputs, resolver.stack_files()?, reuse, |home| {
            resolver.unit(home, &membership)
        })
    }

    fn may_define_stacks(&self, config: &Config, path: &RelPath) -> bool {
        config
            .stacks_dir
            .as_ref()
            .is_some_and(|dir| path.is_within(dir))
    }

    fn applies_instances_alone(&self) -> bool {
        true
    }

    fn needs(&self, inputs: Inputs<'_>, stacks: &Stacks) -> Result<Needs> {
        Ok(Resolver::new(inputs).needs(&homes(&stacks.instances)))
    }

    fn inputs_set(&self, inputs: Inputs<'_>, instances: &[&Instance]) -> Result<InputsSet> {
        let mut set = InputsSet::new();
        for of in anchor::addressing(inputs, instances.iter().copied()) {
            if of.variables.tag().is_none() {
                let names = of.variables.entries().map(|(name, _)| name.to_string());
                set.entry(of.id).or_insert_with(|| names.collect());
            }
        }
        Ok(set)
    }

    fn can_plan(&self, instance: &Instance) -> bool {
        instance.id.kind.as_str() == TERRAFORM
    }

    fn plan_setup(&self, request: &PlanRequest<'_>) -> Result<PlanSetup> {
        plan::setup(request)
    }

    fn folder_name(&self, base: &RelPath, dir: &RelPath) -> RelPath {
        dir.seen_from(base)
    }
}

/// The stack files that define those of the instances that Atmos runs.
fn homes<'a>(instances: impl IntoIterator<Item = &'a Instance>) -> BTreeSet<&'a RelPath> {
    let own = instances
        .into_iter()
        .filter(|instance| instance.is_run_by(&Atmos));
    own.flat_map(|instance| &instance.pins)
        .map(|pin| &pin.home)
        .collect()
}

/// Reads stack files, sharing the imports that they have in common.
struct Resolver<'a> {
    inputs: Inputs<'a>,
    loader: Loader<'a>,
}

impl<'a> Resolver<'a> {
    fn new(inputs: Inputs<'a>) -> Self {
        Self {
            inputs,
            loader: Loader::new(inputs),
        }
    }

    /// The top-level manifests or, with no configuration, every file that might be one.
    fn stack_files(&self) -> Result<Vec<RelPath>> {
        let config = self.inputs.atmos;
        let Some(dir) = &config.stacks_dir else {
            return Ok(Vec::new());
        };
        let with_extensions = |pattern: &String| match RelPath::new(pattern) {
            pattern if pattern.name().contains('.') => vec![dir.join(pattern.as_str())],
            pattern => EXTENSIONS
                .iter()
                .map(|extension| dir.join(&format!("{pattern}{extension}")))
                .collect(),
        };
        let patterns: Vec<RelPath> = config.included.iter().flat_map(with_extensions).collect();
        let excluded = config
            .excluded
            .iter()
            .map(|pattern| Glob::new(dir.join(pattern).as_str()))
            .collect::<Result<Vec<_>>>()?;
        let included = Glob::all(patterns.iter().map(RelPath::as_str))
            .map_err(|error| error.or_at(config.file.as_ref().map(Into::into)))?;
        let mut found: BTreeSet<RelPath> = self
            .inputs
            .files
            .walk(dir, &|dir| !dir.name().starts_with(".terra"))?
            .into_iter()
            .collect();
        found.retain(|path| any_match(&included, path.as_str()));
        for outside in patterns.iter().filter(|pattern| !pattern.is_within(dir)) {
            found.extend(glob::expand(self.inputs.files, outside)?);
        }
        found.retain(|path| {
            !any_match(&excluded, path.as_str())
                && EXTENSIONS
                    .iter()
                    .any(|extension| path.name().ends_with(extension))
        });
        Ok(found.into_iter().collect())
    }

    fn unit(&self, home: &RelPath, membership: &Membership) -> Unit {
        let mut unit = Unit {
            home: home.clone(),
            tentative: self.inputs.atmos.is_guess(),
            ..Unit::default()
        };
        let mut reader = InstanceReader {
            home,
            membership,
            problems: &mut unit.problems,
        };
        for outcome in self.visit(home, &mut unit.reads, |scope| reader.read(scope)) {
            match outcome {
                Ok(instance) => unit.instances.push(instance),
                Err(error) => {
                    unit.broken = true;
                    unit.problems.extend(error.or_at(Some(home.into())));
                }
            }
        }
        unit
    }

    /// Calls `each` for every instance of a manifest that is not abstract.
    fn visit<T>(
        &self,
        home: &RelPath,
        reads: &mut BTreeSet<RelPath>,
        mut each: impl FnMut(Scope<'_>) -> Result<T>,
    ) -> Vec<Result<T>> {
        let root = match self.loader.load(home, reads) {
            Ok(root) => root,
            Err(error) => return vec![Err(error)],
        };
        let mut outcomes = Vec::new();
        let components = root.at(&["components"]);
        for section in components
            .into_iter()
            .chain(components.into_iter().flat_map(Node::children))
        {
            if section.as_map().is_none() && !section.is_null() {
                outcomes.push(scope::not_a_map(section, "`components` and each type in it").fail());
            }
        }
        for (kind, siblings) in components.into_iter().flat_map(Node::entries) {
            for (name, own) in siblings
                .entries()
                .filter(|(_, own)| own.str_at(&["metadata", "type"]) != Some("abstract"))
            {
                outcomes.push(
                    Scope::new(self.inputs, home, &root, kind, name, own).and_then(&mut each),
                );
            }
        }
        outcomes
    }
}
