//! The dependencies between applies, such as a database that must be applied after its network.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use super::Instance;
use crate::model::RelPath;

/// The thing that one apply covers: an Atmos instance, or a whole root or unit.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Applied {
    pub stack: Arc<str>,
    pub instance: Option<Arc<str>>,
}

impl Applied {
    pub fn root(dir: &RelPath) -> Self {
        Self::stack(&dir.to_string())
    }

    pub fn stack(name: &str) -> Self {
        Self {
            stack: name.into(),
            instance: None,
        }
    }

    pub fn of(instance: &Instance) -> Self {
        Self {
            stack: instance.id.stack.clone(),
            instance: instance
                .is_applied_alone()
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

/// For each run, those that must come before it.
pub type Needs = BTreeMap<Applied, BTreeSet<Applied>>;
