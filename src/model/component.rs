//! Which component something belongs to.

use std::borrow::Borrow;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Version;
use super::text::shell_word;

/// A component of the project, as the history and the lock know it. What a user types is only a
/// name, until `Snapshot::find_component` has looked it up.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ComponentId(Arc<str>);

impl ComponentId {
    pub fn new(name: &str) -> Self {
        Self(name.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// `vpc`, ready for a shell.
    pub fn argument(&self) -> String {
        shell_word(&self.0)
    }

    /// `vpc@1.2.3`, or `vpc` without a version, ready for a shell.
    pub fn argument_at<'v>(&self, version: impl Into<Option<&'v Version>>) -> String {
        match version.into() {
            Some(version) => shell_word(&format!("{self}@{version}")),
            None => self.argument(),
        }
    }
}

impl Borrow<str> for ComponentId {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for ComponentId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
