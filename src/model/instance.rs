//! How one use of a component in one stack is named.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// Names an instance, in output and in the history.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct InstanceId {
    pub stack: Arc<str>,
    #[serde(rename = "type")]
    pub kind: InstanceKind,
    #[serde(rename = "instance")]
    pub name: Arc<str>,
}

impl fmt::Display for InstanceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} in {}", self.name, self.stack)
    }
}

/// What sort of thing an instance is. The list is open, since Atmos lets users add to `terraform`,
/// `helmfile` and `packer`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct InstanceKind(Arc<str>);

impl InstanceKind {
    pub fn new(name: impl Into<Arc<str>>) -> Self {
        Self(name.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}
