//! The names of components, instances, stages and pipelines.

use std::borrow::Borrow;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::text::shell_word;
use super::{Result, Version};

/// Defines a kind of name: text that is cheap to clone, and has a type of its own.
macro_rules! name {
    ($(#[$attribute:meta])* $name:ident) => {
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        $(#[$attribute])*
        #[serde(transparent)]
        pub struct $name(Arc<str>);

        impl $name {
            pub fn new(name: &str) -> Self {
                Self(name.into())
            }

            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

name! {
    /// A component of the project, as the history and the lock know it. What a user types is only
    /// text, until `Snapshot::find_component` has looked it up.
    #[derive(Default)]
    ComponentId
}

name! {
    /// What sort of thing an instance is. The list is open, since Atmos lets users add to
    /// `terraform`, `helmfile` and `packer`.
    InstanceKind
}

name! {
    /// An environment, such as dev or prod.
    #[derive(schemars::JsonSchema)]
    #[schemars(inline, description = "")]
    Stage
}

name! {
    /// One team's or tenant's chain of stages. Lockstep holds within each pipeline.
    PipelineName
}

impl PipelineName {
    /// The pipeline of the stacks that name none, where other stacks do name one.
    pub const DEFAULT: &str = "default";

    pub fn is_default(&self) -> bool {
        self.as_str() == Self::DEFAULT
    }
}

impl ComponentId {
    /// The component's name, quoted for a shell if needed.
    pub fn argument(&self) -> String {
        shell_word(&self.0)
    }

    /// The component as `vpc@1.2.3`, or as `vpc` without a version, quoted for a shell if needed.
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

/// A `COMPONENT` or `COMPONENT@VERSION` as the user typed it. Neither part has been looked up yet.
#[derive(Clone, Debug, PartialEq)]
pub struct Spec {
    pub name: String,
    pub version: Option<String>,
}

impl Spec {
    pub fn parse(text: &str) -> Self {
        let (name, written) = match text.rsplit_once('@') {
            // The `@` of `git@host:path` starts no version.
            Some((name, version)) if !version.contains(':') || version.starts_with("sha256:") => {
                (name, Some(version))
            }
            _ => (text, None),
        };
        Self {
            name: name.trim_end_matches('/').to_owned(),
            version: written.map(str::to_owned),
        }
    }

    pub fn parse_all<'a>(texts: impl IntoIterator<Item = &'a String>) -> Vec<Self> {
        texts.into_iter().map(|text| Self::parse(text)).collect()
    }

    pub fn new(component: &super::ComponentId, version: Option<&Version>) -> Self {
        Self {
            name: component.to_string(),
            version: version.map(Version::to_string),
        }
    }

    pub fn checked_version(&self) -> Result<Option<Version>> {
        self.version.as_deref().map(Version::checked).transpose()
    }
}
