//! What could not be seen, and which questions that leaves open.

use std::collections::BTreeSet;

use crate::model::{Cause, Diagnostic, Files, RelPath};

/// Which instances a unit may have beyond those that were found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DoubtScope {
    Anything,
    /// Only instances of what its files name.
    WhatItNames,
    /// Most likely none, but there may have been some.
    Unlikely,
}

/// A stack, or a place for stacks, that was not read in full.
#[derive(Clone)]
pub struct Doubt {
    pub stack_path: RelPath,
    pub reach: DoubtScope,
    /// The files that it is known to read.
    pub reads: BTreeSet<RelPath>,
    pub problems: Vec<Diagnostic>,
    /// Whether the settings leave it out. It then counts only for what an edit or a deletion would
    /// reach.
    pub is_ignored: bool,
}

impl Doubt {
    /// Whether the stack at `stack_path` is one that it is about. A folder that reads nothing itself
    /// stands for all below it.
    pub fn covers(&self, stack_path: &RelPath) -> bool {
        *stack_path == self.stack_path
            || (self.reads.is_empty() && stack_path.is_within(&self.stack_path))
    }

    /// Whether another machine may see more.
    pub fn is_from_this_machine(&self) -> bool {
        self.problems
            .iter()
            .any(|problem| problem.cause == Cause::Unreachable)
    }

    /// Whether it may hide an instance of something that goes by one of these names.
    pub fn may_hide(&self, files: &dyn Files, names: &[&str]) -> bool {
        match self.reach {
            DoubtScope::Anything => true,
            DoubtScope::WhatItNames => self.names(files, names),
            DoubtScope::Unlikely => false,
        }
    }

    /// Whether its files hold one of the words. One that cannot be read might.
    pub fn names(&self, files: &dyn Files, words: &[&str]) -> bool {
        self.reads.iter().any(|file| match files.text(file) {
            Ok(text) => {
                let text = text.unwrap_or_default().to_lowercase();
                // UTF-16 without its mark passes for UTF-8, with a zero between all letters.
                text.contains('\0') || words.iter().any(|word| text.contains(&word.to_lowercase()))
            }
            Err(_) => true,
        })
    }

    /// `file` is a path without links.
    pub fn is_known_to_read(&self, files: &dyn Files, file: &RelPath) -> bool {
        self.reads.iter().any(|read| files.real_path(read) == *file)
    }

    /// Also if it names the file, and did not get as far as reading it.
    pub fn may_read(&self, files: &dyn Files, file: &RelPath) -> bool {
        let stem = file.name().split('.').next().unwrap_or_default();
        self.is_known_to_read(files, file)
            || self.names(files, &[stem])
            || (self.reach == DoubtScope::Anything && self.is_from_this_machine())
    }
}
