//! Defines [`Unit`], the result of resolving one stack file or one root by itself.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::doubt::DoubtScope;
use super::instance::{Code, Instance};
use crate::model::backend::State;
use crate::model::files::Gap;
use crate::model::{
    Cause, ComponentId, Diagnostic, Files, PipelineName, RelPath, Result, Stage, family,
};

/// The result of resolving one stack file or root. Units are resolved independently, so the history
/// can keep the units that a commit did not affect.
#[derive(Clone, Default)]
pub struct Unit {
    pub stack_path: RelPath,
    /// The files that the unit was resolved from.
    pub reads: BTreeSet<RelPath>,
    /// The paths at which adding or removing a file could change the unit. Each is a folder, a
    /// file, or a file without its extension.
    pub(super) watches: BTreeSet<RelPath>,
    pub(super) dependencies: Dependencies,
    pub instances: Vec<Instance>,
    pub root_stacks: Vec<RootStack>,
    /// The units of a Terragrunt stack file whose source has no ref, or follows a branch.
    pub floating_units: Vec<FloatingCall>,
    pub problems: Vec<Diagnostic>,
    /// Calls of local folders that do not exist. Those folders could contain more pins.
    pub missing_code: Vec<Diagnostic>,
    /// Calls of remote modules inside code that the unit generates.
    pub generated_calls: Vec<Diagnostic>,
    /// Set if instances may be missing from `instances`.
    pub doubt: Option<DoubtScope>,
    /// Whether this is a stack only if no other unit reads it.
    pub(super) tentative: bool,
    /// Whether `stack_path` is the folder of a Terraform root or Terragrunt unit, rather than a file.
    pub(super) is_root: bool,
}

/// A call of a remote module that has no version, or that follows a branch.
#[derive(Clone)]
pub struct FloatingCall {
    pub name: String,
    pub component: ComponentId,
    /// The call's address and branch, without credentials.
    pub written: String,
    pub follows_branch: bool,
    pub diagnostic: Diagnostic,
}

/// One way in which a Terraform root or a Terragrunt unit is applied, whether or not it calls a module.
#[derive(Clone)]
pub struct RootStack {
    pub name: Arc<str>,
    pub dir: RelPath,
    /// The folder, var file or name that a stage's `stacks` setting must match to include this
    /// stack.
    pub listed_as: String,
    pub stage: Option<Stage>,
    pub pipeline: Option<PipelineName>,
    /// The var files that the run is given.
    pub var_files: Vec<RelPath>,
    /// The root's own subfolders that it calls as modules.
    pub own_modules: Vec<RelPath>,
    pub state: Option<State>,
    /// Whether the settings name the run's workspace.
    pub has_workspace: bool,
    /// Whether another stack of its root has the same backend settings, and neither has a workspace.
    /// The pipeline must then tell their states apart in a way that vend does not see.
    pub is_undeclared: bool,
}

/// Finds and resolves one tool's units in one tree of files.
pub(super) trait UnitReader: Sync {
    fn find(&self) -> Result<FoundUnits>;

    /// Returns the stack path of the unit that a file belongs to, whether or not the file exists.
    fn stack_path_of(&self, file: &RelPath) -> Option<RelPath>;

    /// Resolves the unit at a stack path, or returns `None` if there is no unit there.
    fn read(&self, stack_path: &RelPath) -> Option<Unit>;
}

#[derive(Default)]
pub(super) struct FoundUnits {
    pub stack_paths: Vec<RelPath>,
    /// The places that could not be searched, and that may hold more units.
    pub unseen: Vec<Unit>,
}

impl Unit {
    /// A place that may hold stacks, and was not read.
    pub(super) fn unseen(stack_path: &RelPath, reach: DoubtScope, mut problem: Diagnostic) -> Self {
        if problem.cause == Cause::Other {
            problem.cause = Cause::NotSeen;
        }
        Self {
            stack_path: stack_path.clone(),
            problems: vec![problem.or_at(Some(stack_path.into()))],
            doubt: Some(reach),
            ..Self::default()
        }
    }

    /// Makes the unit for a missing submodule or a broken link. That is an error in a place where
    /// stacks are expected, and a warning anywhere else.
    pub(super) fn at_gap(path: &RelPath, gap: Gap, reach: DoubtScope) -> Self {
        let (message, hint) = match gap {
            Gap::Submodule => (
                "this submodule is not here, so any stacks in it were not seen",
                "run `git submodule update --init --recursive`",
            ),
            Gap::BrokenLink => (
                "this symlink leads nowhere, so any stacks behind it were not seen",
                "correct the link, or remove it",
            ),
        };
        let mut problem = if reach == DoubtScope::Anything {
            Diagnostic::error(message)
        } else {
            Diagnostic::warning(message)
        };
        if gap == Gap::Submodule && reach == DoubtScope::Anything {
            problem.cause = Cause::Unreachable;
        }
        Self::unseen(path, reach, problem.hint(hint))
    }

    /// A pin on a link to a version folder, such as `vpc/current`, runs that version.
    pub(super) fn follow_links(&mut self, files: &dyn Files) {
        for instance in &mut self.instances {
            if let Code::Folder { dir, .. } = &mut instance.code
                && let Some(target) = files.link(dir)
            {
                let target = if files.link(&target).is_some() {
                    files.real_path(&target)
                } else {
                    target
                };
                if family::by_name(&target).is_some() {
                    *dir = target;
                }
            }
        }
    }
}

/// Merges units that have the same stack path. That happens when a declared pin is in a stack file.
pub(super) fn joined(mut units: Vec<Unit>) -> Vec<Unit> {
    units.sort_by(|a, b| a.stack_path.cmp(&b.stack_path));
    units.dedup_by(|later, first| {
        if later.stack_path != first.stack_path {
            return false;
        }
        first.reads.append(&mut later.reads);
        first.watches.append(&mut later.watches);
        first.instances.append(&mut later.instances);
        first.problems.append(&mut later.problems);
        first.dependencies = Dependencies::Everything;
        first.doubt = first.doubt.or(later.doubt);
        first.tentative &= later.tentative;
        true
    });
    units
}

/// Decides which units are stacks, as opposed to files that only other stacks import. A broken file
/// that no stack reaches counts as a stack, or else an import cycle would hide itself.
pub(super) fn are_stacks(units: &[Unit]) -> Vec<bool> {
    if units.iter().all(|unit| !unit.tentative) {
        return vec![true; units.len()];
    }
    let imported = read_by(units.iter());
    let is_top = |unit: &Unit| !unit.tentative || !imported.contains(&unit.stack_path);
    let reached = read_by(units.iter().filter(|unit| is_top(unit)));
    units
        .iter()
        .map(|unit| is_top(unit) || (unit.doubt.is_some() && !reached.contains(&unit.stack_path)))
        .collect()
}

/// What the units read, apart from their own stack paths.
fn read_by<'a>(units: impl Iterator<Item = &'a Unit>) -> BTreeSet<&'a RelPath> {
    units
        .flat_map(|unit| unit.reads.iter().filter(|read| **read != unit.stack_path))
        .collect()
}

/// An edit that affects no stack, unless a stack depends on one of the listed Atmos variables.
#[derive(Default)]
pub struct MinorEdit {
    pub variables: BTreeSet<String>,
}

/// What a unit depends on in the files that it reads.
#[derive(Clone, Default)]
pub enum Dependencies {
    #[default]
    Everything,
    /// The unit ignores a [`MinorEdit`], unless the edit is in one of `whole_files` or changes one
    /// of `variables`.
    Outline {
        whole_files: BTreeSet<RelPath>,
        variables: BTreeSet<String>,
    },
}

impl Dependencies {
    pub fn passes_over(&self, path: &RelPath, edit: &MinorEdit) -> bool {
        match self {
            Self::Everything => false,
            Self::Outline {
                whole_files,
                variables,
            } => !whole_files.contains(path) && variables.is_disjoint(&edit.variables),
        }
    }
}
