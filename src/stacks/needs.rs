//! What must be applied before what.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use super::stages::Membership;
use super::{Inputs, Stacks, atmos, terraform};
use crate::model::{Instance, Result};

/// What is applied in one run: an Atmos instance, or a whole root or unit.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Applied {
    pub stack: Arc<str>,
    pub instance: Option<Arc<str>>,
}

impl Applied {
    pub fn of(instance: &Instance) -> Self {
        Self {
            stack: instance.id.stack.clone(),
            instance: instance
                .hcl_pin()
                .is_none()
                .then(|| instance.id.name.clone()),
        }
    }
}

impl fmt::Display for Applied {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.instance {
            Some(name) => write!(f, "{name} in {}", self.stack),
            None => f.write_str(&self.stack),
        }
    }
}

pub type Needs = BTreeMap<Applied, BTreeSet<Applied>>;

pub fn read(inputs: Inputs<'_>, stacks: &Stacks) -> Result<Needs> {
    let mut needs =
        atmos::Resolver::new(inputs, &Membership::new(inputs.settings)?).needs(&stacks.homes());
    needs.extend(terraform::needs(inputs.files, &stacks.roots)?);
    Ok(needs)
}
