//! What resolving a stack touched, which tells the changes that could affect it.

use std::cell::RefCell;
use std::collections::BTreeSet;

use crate::model::RelPath;
use crate::stacks::minor_edit::Dependencies;

/// The files that a stack read, the places where it looked for more, and the variables that it
/// asked for.
#[derive(Default)]
pub struct Footprint {
    pub reads: BTreeSet<RelPath>,
    /// Those of them that `!include` read.
    pub included: BTreeSet<RelPath>,
    pub watches: BTreeSet<RelPath>,
    pub variables: RefCell<AskedVariables>,
}

/// The names that were looked up in instances' `vars`.
#[derive(Default)]
pub struct AskedVariables {
    names: BTreeSet<String>,
    is_all: bool,
}

impl AskedVariables {
    /// With no name, all were asked for at once.
    pub fn add(&mut self, name: Option<&str>) {
        match name {
            Some(name) if self.names.contains(name) => {}
            Some(name) => _ = self.names.insert(name.to_owned()),
            None => self.is_all = true,
        }
    }
}

impl Footprint {
    pub fn dependencies(&self) -> Dependencies {
        let variables = self.variables.borrow();
        if variables.is_all {
            return Dependencies::Everything;
        }
        Dependencies::Outline {
            whole_files: self.included.clone(),
            variables: variables.names.clone(),
        }
    }
}
