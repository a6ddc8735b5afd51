//! Reads an Atmos instance's merged `vars` as a caller.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use rayon::prelude::*;

use super::outline::Footprint;
use super::scope::Scope;
use super::{Resolver, naming, stack_paths};
use crate::model::{InstanceId, RelPath};
use crate::stacks::caller::{Argument, Caller, CallerForm, Callers, Spelling};
use crate::stacks::{Inputs, Instance};
use crate::syntax::yaml::Node;
use crate::syntax::yaml::edit::inline;

pub fn all(inputs: Inputs<'_>, instances: &[&Instance]) -> Callers {
    let wanted: HashSet<&InstanceId> = instances.iter().map(|instance| &instance.id).collect();
    let resolver = Resolver::new(inputs);
    let in_file = |file: &&RelPath| {
        let written = inputs
            .files
            .text(file)
            .ok()
            .flatten()
            .and_then(|text| Node::parse(file, &text).ok());
        let found = resolver.visit(file, &mut Footprint::default(), |scope| {
            let id = scope.id(&naming::stack_name(&scope)?);
            Ok((wanted.contains(&id) && scope.is_terraform())
                .then(|| (id, read(&scope, file, written.as_ref()))))
        });
        found.into_iter().flatten().flatten()
    };
    stack_paths(instances.iter().copied())
        .par_iter()
        .flat_map_iter(in_file)
        .collect()
}

/// Reads an instance's `vars` as a [`Caller`]. `written` is the stack's own file without its
/// imports.
fn read(scope: &Scope<'_>, file: &RelPath, written: Option<&Node>) -> Caller {
    let keys = ["components", scope.kind, scope.name, "vars"];
    let own = written.and_then(|root| root.at(&keys));
    let [vars, env] =
        ["vars", "env"].map(|section| scope.get(&[section]).unwrap_or_else(Node::empty_map));
    let from_env = env
        .entries()
        .filter_map(|(name, value)| Some((name.strip_prefix("TF_VAR_")?, value)));
    let mut inputs = BTreeMap::new();
    for (name, value) in from_env
        .chain(vars.entries().map(|(name, value)| (&**name, value)))
        .filter(|(_, value)| value.tag() != Some("!unset"))
    {
        let argument = Argument {
            expression: inline(value),
            value: inline(value),
            location: value.location(),
            is_own: own.is_some_and(|own| own.get(name).is_some()),
            spelling: Spelling::Yaml(value.clone()),
        };
        inputs.insert(name.to_owned(), argument);
    }
    Caller {
        inputs,
        is_complete: vars.tag().is_none()
            && scope
                .get(&["generate"])
                .is_none_or(|files| files.entries().all(|(name, _)| !name.contains(".tfvars"))),
        file: file.clone(),
        form: CallerForm::Atmos(keys.map(str::to_owned)),
        moves: BTreeMap::new(),
        objects: Arc::default(),
    }
}
