//! Stack files and roots, each resolved by itself.

use std::collections::BTreeSet;

use rayon::prelude::*;

use super::{Inputs, Instance, Reuse};
use crate::model::{Diagnostic, RelPath, Result};
use crate::syntax::glob::{Glob, any_match};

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
    pub(super) tentative: bool,
    /// Whether `home` is the folder of a Terraform root or Terragrunt unit, rather than a file.
    pub(super) is_root: bool,
}

/// The unit at each home that is not ignored: from `reuse` if it has one, else from `resolve`.
pub(super) fn resolve_all(
    inputs: Inputs<'_>,
    mut homes: Vec<RelPath>,
    reuse: Reuse<'_>,
    resolve: impl Fn(&RelPath) -> Unit + Sync,
) -> Result<Vec<Unit>> {
    let ignored = Glob::all(inputs.ignore)?;
    homes.retain(|home| !any_match(&ignored, home.as_str()));
    let reused: Vec<Option<Unit>> = homes.iter().map(reuse).collect();
    let units = reused
        .into_par_iter()
        .zip(homes)
        .map(|(reused, home)| reused.unwrap_or_else(|| resolve(&home)));
    Ok(units.collect())
}

/// The units that are stacks. A broken file that no stack reaches counts too, or an import cycle
/// would hide itself.
pub fn only_stacks(units: &[Unit]) -> Vec<&Unit> {
    let stacks = units.iter().zip(are_stacks(units));
    stacks
        .filter_map(|(unit, is_stack)| is_stack.then_some(unit))
        .collect()
}

pub(super) fn are_stacks(units: &[Unit]) -> Vec<bool> {
    if units.iter().all(|unit| !unit.tentative) {
        return vec![true; units.len()];
    }
    let imported = read_by(units.iter());
    let is_top = |unit: &Unit| !unit.tentative || !imported.contains(&unit.home);
    let reached = read_by(units.iter().filter(|unit| is_top(unit)));
    units
        .iter()
        .map(|unit| is_top(unit) || (unit.broken && !reached.contains(&unit.home)))
        .collect()
}

/// What the units read, apart from their own homes.
fn read_by<'a>(units: impl Iterator<Item = &'a Unit>) -> BTreeSet<&'a RelPath> {
    units
        .flat_map(|unit| unit.reads.iter().filter(|read| **read != unit.home))
        .collect()
}
