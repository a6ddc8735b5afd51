//! Reads the callers of instances, whichever tool runs them.

use std::sync::OnceLock;

use super::caller::Callers;
use super::{Inputs, Instance, TOOLS};

/// Reads the caller of each instance. A caller is left out if it cannot be read, or if its tool
/// passes no inputs that vend can see.
pub fn callers(inputs: Inputs<'_>, instances: &[&Instance]) -> Callers {
    let mut all = Callers::new();
    for tool in TOOLS {
        let mut own = instances.to_vec();
        own.retain(|instance| instance.is_run_by(*tool));
        if !own.is_empty() {
            all.extend(tool.callers(inputs, &own));
        }
    }
    all
}

/// The callers of some instances, read on first use and then cached.
pub struct LazyCallers<'a> {
    inputs: Inputs<'a>,
    instances: Vec<&'a Instance>,
    known: OnceLock<Callers>,
}

impl<'a> LazyCallers<'a> {
    pub fn new(inputs: Inputs<'a>, instances: Vec<&'a Instance>) -> Self {
        Self {
            inputs,
            instances,
            known: OnceLock::new(),
        }
    }

    pub fn get(&self) -> &Callers {
        // Reading uses the thread pool, whose other work may ask too, so the cell is not held meanwhile.
        self.known.get().unwrap_or_else(|| {
            let read = callers(self.inputs, &self.instances);
            self.known.get_or_init(|| read)
        })
    }
}
