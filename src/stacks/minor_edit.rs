//! Edits that leave most units as they are. Most commits change a resource, an input or a comment,
//! and history need not resolve anything for those.

use std::collections::BTreeSet;

use crate::model::RelPath;

/// An edit that changed nothing that stacks are resolved from, unless it is these variables of
/// Atmos instances.
#[derive(Default)]
pub struct MinorEdit {
    pub variables: BTreeSet<String>,
}

/// What a unit depends on in the files that it reads.
#[derive(Clone, Default)]
pub enum Dependencies {
    #[default]
    Everything,
    /// What no minor edit changes, and besides that these.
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
