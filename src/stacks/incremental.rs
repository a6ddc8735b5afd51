//! The units of a project that changes commit by commit. Only the units that a change could affect are
//! resolved again. Most commits change a resource, an input or a comment, and affect no unit.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use rayon::prelude::*;

use super::{Inputs, TOOLS, Unit, atmos, terraform};
use crate::model::files::{Changed, PathChange};
use crate::model::{Files, RelPath, Result};
use crate::stacks::unit::{Dependencies, MinorEdit};

/// Maps a path to the stack paths of the units that depend on it.
type Interested = HashMap<RelPath, BTreeSet<RelPath>>;

#[derive(Default)]
pub struct Units {
    by_stack_path: BTreeMap<RelPath, Unit>,
    readers: Interested,
    /// The units that read a file through a symbolic link, keyed by the link's target.
    linked_readers: Interested,
    watchers: Interested,
    /// Whether any unit is reached through a symbolic link. A new file may then appear under a path
    /// that git does not list as changed.
    has_linked_stacks: bool,
    /// The symbolic links whose targets do not exist.
    broken_links: Vec<RelPath>,
}

impl Units {
    pub fn read(inputs: Inputs<'_>) -> Result<Self> {
        let mut units = Self::default();
        for unit in super::units(inputs)? {
            units.insert(inputs.files, unit);
        }
        Ok(units)
    }

    pub fn all(&self) -> impl Iterator<Item = &Unit> {
        self.by_stack_path.values()
    }

    /// Returns the unit whose doubt covers a stack path. That is the stack's own unit, or a folder
    /// above it that could not be read.
    pub fn doubt_about(&self, stack_path: &RelPath) -> Option<&Unit> {
        let own = self
            .by_stack_path
            .get(stack_path)
            .filter(|unit| unit.doubt.is_some());
        own.or_else(|| {
            stack_path.ancestors().find_map(|dir| {
                self.by_stack_path
                    .get(&dir)
                    .filter(|unit| unit.doubt.is_some() && unit.reads.is_empty())
            })
        })
    }

    /// Returns the unit at a stack path, unless that unit is only a file which other stacks
    /// include.
    pub fn stack(&self, stack_path: &RelPath) -> Option<&Unit> {
        let unit = self.by_stack_path.get(stack_path)?;
        let is_read_by_another = || {
            self.readers
                .get(stack_path)
                .into_iter()
                .flatten()
                .any(|reader| reader != stack_path)
        };
        (!unit.tentative || !is_read_by_another()).then_some(unit)
    }

    /// Whether [`Self::update`] cannot handle these changes, so that all units must be read again.
    /// Changes to symbolic links are the usual cause.
    pub fn is_upset_by(&self, changes: &[Changed], files: &dyn Files) -> bool {
        let upsets = |Changed { path, how }: &Changed| match how {
            PathChange::Edited => false,
            PathChange::CameOrWent => {
                self.has_linked_stacks || self.linked_readers.contains_key(path)
            }
            PathChange::Relinked => true,
        };
        changes.iter().any(upsets)
            || self
                .broken_links
                .iter()
                .any(|link| files.kind(link).is_some())
    }

    /// Parses an edited file ahead of `update`, so that many can be parsed side by side.
    pub fn look_ahead(&self, path: &RelPath, before: &dyn Files, after: &dyn Files) {
        self.minor_edit(path, before, after);
    }

    /// Detects an edit that some units can skip, such as a change to only a resource or an input.
    /// Returns `None` for any other edit, and for a file that fails to parse before or after.
    fn minor_edit(
        &self,
        path: &RelPath,
        before: &dyn Files,
        after: &dyn Files,
    ) -> Option<MinorEdit> {
        let mut readers = self
            .readers
            .get(path)?
            .iter()
            .filter_map(|stack_path| self.by_stack_path.get(stack_path));
        if readers.all(|unit| matches!(unit.dependencies, Dependencies::Everything)) {
            return None;
        }
        match path.name().rsplit_once('.')? {
            (_, "tf" | "tofu") => {
                terraform::folder::keeps_outline(path, before, after).then(MinorEdit::default)
            }
            (_, "yaml" | "yml") => {
                let variables = atmos::outline::changed_variables(path, before, after)?;
                Some(MinorEdit { variables })
            }
            _ => None,
        }
    }

    /// Returns the stack paths of the units that read a changed file and depend on the part that
    /// changed.
    fn readers_of(&self, changed: &Changed, before: &dyn Files, after: &dyn Files) -> Vec<RelPath> {
        let path = &changed.path;
        let mut stack_paths: Vec<RelPath> = self
            .readers
            .get(path)
            .into_iter()
            .flatten()
            .cloned()
            .collect();
        if changed.how == PathChange::Edited
            && let Some(edit) = self.minor_edit(path, before, after)
        {
            stack_paths.retain(|stack_path| {
                self.by_stack_path
                    .get(stack_path)
                    .is_none_or(|unit| !unit.dependencies.passes_over(path, &edit))
            });
        }
        stack_paths.extend(self.linked_readers.get(path).into_iter().flatten().cloned());
        stack_paths
    }

    /// Applies the changes that were made since the files `before`. Returns the stack paths whose
    /// stacks may now be different.
    pub fn update(
        &mut self,
        inputs: Inputs<'_>,
        before: &dyn Files,
        changes: &[Changed],
    ) -> Result<BTreeSet<RelPath>> {
        let mut stale = BTreeSet::new();
        let mut new_files = Vec::new();
        for changed in changes {
            stale.extend(self.readers_of(changed, before, inputs.files));
            let Changed { path, how } = changed;
            if *how == PathChange::CameOrWent {
                new_files.push(path);
                let stem = path
                    .parent()
                    .join(path.name().split('.').next().unwrap_or_default());
                for place in path.ancestors().chain([path.clone(), stem]) {
                    stale.extend(self.watchers.get(&place).into_iter().flatten().cloned());
                }
            }
        }
        if stale.is_empty() && new_files.is_empty() {
            return Ok(stale);
        }

        let readers = TOOLS
            .iter()
            .map(|tool| tool.reader(inputs))
            .collect::<Result<Vec<_>>>()?;
        for reader in &readers {
            stale.extend(
                new_files
                    .iter()
                    .filter_map(|file| reader.stack_path_of(file)),
            );
        }
        // A folder that could not be read may be readable now, and only a full search can tell.
        if new_files
            .iter()
            .flat_map(|file| file.ancestors())
            .any(|dir| {
                self.by_stack_path
                    .get(&dir)
                    .is_some_and(|unit| unit.doubt.is_some() && unit.reads.is_empty())
            })
        {
            stale.extend(self.by_stack_path.keys().cloned());
            *self = Self::read(inputs)?;
            stale.extend(self.by_stack_path.keys().cloned());
            return Ok(stale);
        }
        let fresh: Vec<Unit> = stale
            .par_iter()
            .flat_map_iter(|stack_path| {
                super::unit::joined(
                    readers
                        .iter()
                        .filter_map(|reader| super::read_unit(inputs, reader.as_ref(), stack_path))
                        .collect(),
                )
            })
            .collect();

        // A unit becomes a stack, or stops being one, as others stop or start reading it.
        let mut touched: BTreeSet<RelPath> = BTreeSet::new();
        for stack_path in &stale {
            touched.extend(
                self.remove(stack_path)
                    .into_iter()
                    .flat_map(|unit| unit.reads),
            );
        }
        for unit in fresh {
            touched.extend(unit.reads.iter().cloned());
            self.insert(inputs.files, unit);
        }
        stale.extend(touched.into_iter().filter(|path| {
            self.by_stack_path
                .get(path)
                .is_some_and(|unit| unit.tentative)
        }));
        Ok(stale)
    }

    fn insert(&mut self, files: &dyn Files, unit: Unit) {
        self.has_linked_stacks |= files.real_path(&unit.stack_path) != unit.stack_path;
        if files.link(&unit.stack_path).is_some() && files.kind(&unit.stack_path).is_none() {
            self.broken_links.push(unit.stack_path.clone());
        }
        for read in &unit.reads {
            self.readers
                .entry(read.clone())
                .or_default()
                .insert(unit.stack_path.clone());
            let real = files.real_path(read);
            if real != *read {
                self.linked_readers
                    .entry(real)
                    .or_default()
                    .insert(unit.stack_path.clone());
            }
        }
        for watched in &unit.watches {
            self.watchers
                .entry(watched.clone())
                .or_default()
                .insert(unit.stack_path.clone());
        }
        self.by_stack_path.insert(unit.stack_path.clone(), unit);
    }

    fn remove(&mut self, stack_path: &RelPath) -> Option<Unit> {
        let unit = self.by_stack_path.remove(stack_path)?;
        for (interested, paths) in [
            (&mut self.readers, &unit.reads),
            (&mut self.watchers, &unit.watches),
        ] {
            for path in paths {
                if let Some(stack_paths) = interested.get_mut(path) {
                    stack_paths.remove(stack_path);
                }
            }
        }
        Some(unit)
    }
}
