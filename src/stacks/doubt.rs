//! Tracks the stacks that could not be read, so that each command can tell whether they affect its
//! answer.

use std::collections::BTreeSet;

use crate::model::{Cause, Diagnostic, Files, RelPath};

/// The instances that an unreadable stack might contain, beyond those that were found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DoubtScope {
    Anything,
    /// Only instances of components that the stack's files mention by name.
    WhatItNames,
    /// Most likely none, but there may have been some.
    Unlikely,
}

/// A stack, or a folder that may hold stacks, that vend could not read completely.
///
/// A doubt stops only the commands that it could affect. For example, a Terraform root that cannot be read
/// blocks only the components that its files mention. A broken Atmos stack file blocks every component.
#[derive(Clone)]
pub struct Doubt {
    pub stack_path: RelPath,
    pub reach: DoubtScope,
    /// The files that the stack is known to read.
    pub reads: BTreeSet<RelPath>,
    pub problems: Vec<Diagnostic>,
    /// Whether the `ignore` setting covers the stack. The doubt then matters only for edits and
    /// deletions that could affect the stack.
    pub is_ignored: bool,
}

impl Doubt {
    /// Whether this doubt concerns the stack at `stack_path`. A doubt about a folder that reads no
    /// files itself covers every stack below that folder.
    pub fn covers(&self, stack_path: &RelPath) -> bool {
        *stack_path == self.stack_path
            || (self.reads.is_empty() && stack_path.is_within(&self.stack_path))
    }

    /// Whether the problem is specific to this machine, such as a missing network or submodule.
    pub fn is_from_this_machine(&self) -> bool {
        self.problems
            .iter()
            .any(|problem| problem.cause == Cause::Unreachable)
    }

    /// Whether the stack may contain an instance of a component with one of these names.
    pub fn may_hide(&self, files: &dyn Files, names: &[&str]) -> bool {
        match self.reach {
            DoubtScope::Anything => true,
            DoubtScope::WhatItNames => self.names(files, names),
            DoubtScope::Unlikely => false,
        }
    }

    /// Whether the stack's files contain one of the words. A file that cannot be read counts as
    /// containing them.
    pub fn names(&self, files: &dyn Files, words: &[&str]) -> bool {
        self.reads.iter().any(|file| match files.text(file) {
            Ok(text) => {
                let text = text.unwrap_or_default().to_lowercase();
                // UTF-16 without a byte order mark is valid UTF-8 with a zero byte between the
                // letters, so a search would miss the words.
                text.contains('\0') || words.iter().any(|word| text.contains(&word.to_lowercase()))
            }
            Err(_) => true,
        })
    }

    /// Whether the stack is known to read `file`, which must be a path with symbolic links
    /// resolved.
    pub fn is_known_to_read(&self, files: &dyn Files, file: &RelPath) -> bool {
        self.reads.iter().any(|read| files.real_path(read) == *file)
    }

    /// Whether the stack may read `file`. This is also true if the stack mentions the file but
    /// failed before reading it.
    pub fn may_read(&self, files: &dyn Files, file: &RelPath) -> bool {
        let stem = file.name().split('.').next().unwrap_or_default();
        self.is_known_to_read(files, file)
            || self.names(files, &[stem])
            || (self.reach == DoubtScope::Anything && self.is_from_this_machine())
    }
}
