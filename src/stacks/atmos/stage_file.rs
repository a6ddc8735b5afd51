//! Chooses where to write a stack's first pin of its own. The pin goes in a file that the whole
//! stage shares if there is one, and otherwise in the stack's own file. With a shared file, a
//! region that is added later starts on its stage's version.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;

use super::outline::Footprint;
use super::{Resolver, stack_paths};
use crate::model::RelPath;
use crate::stacks::{Edits, Inputs, NewPin, Stacks};

/// An instance, by its stack file, its type and its name.
type Member = (RelPath, String, String);

pub fn write(inputs: Inputs<'_>, stacks: &Stacks, pins: &[NewPin], edits: &mut Edits) {
    let mut groups: BTreeMap<_, Vec<&NewPin>> = BTreeMap::new();
    for pin in pins {
        match shared_by_stage(stacks, pin) {
            Some(file) => groups
                .entry((file, &pin.keys, &pin.value))
                .or_default()
                .push(pin),
            None => edits.set(&pin.stack_path, &pin.path(), pin.value.clone()),
        }
    }
    // A trial with a mark for each group shows whom the value would reach. A later import may override it, and a
    // stack that lacks the instance would gain it.
    let mut trial = Edits::default();
    for (index, ((file, ..), members)) in groups.iter().enumerate() {
        trial.set(file, &members[0].path(), mark(index));
    }
    let reached = match trial.apply(inputs.files) {
        Ok(changes) if !changes.is_empty() => marked(
            Inputs {
                files: &changes.over(inputs.files),
                ..inputs
            },
            stacks,
            pins,
        ),
        _ => BTreeMap::new(),
    };
    for (index, ((file, ..), members)) in groups.iter().enumerate() {
        let wanted = members
            .iter()
            .map(|pin| {
                (
                    pin.stack_path.clone(),
                    pin.keys[1].clone(),
                    pin.keys[2].clone(),
                )
            })
            .collect();
        let fits = reached.get(&mark(index)) == Some(&wanted);
        for pin in members {
            edits.set(
                if fits { file } else { &pin.stack_path },
                &pin.path(),
                pin.value.clone(),
            );
        }
    }
}

fn mark(index: usize) -> String {
    format!("vend-trial-{index}")
}

/// Finds a file that the stack's whole stage imports and no other stage does. The outermost
/// `_defaults` file above the stack file is preferred, and then a file that is named after the
/// stage, such as `mixins/stage/prod.yaml`.
fn shared_by_stage<'s>(stacks: &'s Stacks, pin: &NewPin) -> Option<&'s RelPath> {
    let stage = pin.stage.as_ref()?;
    let own = |file: &RelPath| {
        stacks
            .imported_by_one_stage
            .get_key_value(file)
            .filter(|(_, only)| only.as_ref() == Some(stage))
            .map(|(file, _)| file)
    };
    let defaults = pin
        .stack_path
        .ancestors()
        .flat_map(|dir| ["_defaults.yaml", "_defaults.yml"].map(|name| dir.join(name)));
    let outermost = defaults
        .filter_map(|file| own(&file))
        .min_by_key(|file| file.segments().count());
    outermost.or_else(|| {
        let mixins = ["yaml", "yml"].map(|ending| format!("mixins/stage/{stage}.{ending}"));
        pin.stack_path
            .ancestors()
            .flat_map(|dir| mixins.clone().map(|name| dir.join(&name)))
            .find_map(|file| own(&file))
    })
}

/// Finds which instances each new pin would reach, by resolving the stacks with a marker value in
/// the place of each pin.
fn marked(
    inputs: Inputs<'_>,
    stacks: &Stacks,
    pins: &[NewPin],
) -> BTreeMap<String, BTreeSet<Member>> {
    let paths: BTreeSet<Vec<&str>> = pins.iter().map(|pin| pin.path().split_off(3)).collect();
    let stages: BTreeSet<_> = pins.iter().map(|pin| &pin.stage).collect();
    let resolver = Resolver::new(inputs);
    let in_file = |file: &&RelPath| {
        let found = resolver.visit(file, &mut Footprint::default(), |scope| {
            let values = paths
                .iter()
                .filter_map(|path| Some(scope.get(path)?.as_str()?.to_owned()));
            Ok(Vec::from_iter(values.map(|value| {
                (
                    value,
                    (
                        (*file).clone(),
                        scope.kind.to_string(),
                        scope.name.to_string(),
                    ),
                )
            })))
        });
        found.into_iter().flatten().flatten()
    };
    let files = stack_paths(
        stacks
            .instances
            .iter()
            .filter(|instance| stages.contains(&instance.stage)),
    );
    let mut reached: BTreeMap<String, BTreeSet<Member>> = BTreeMap::new();
    for (value, member) in files.par_iter().flat_map_iter(in_file).collect::<Vec<_>>() {
        reached.entry(value).or_default().insert(member);
    }
    reached
}
