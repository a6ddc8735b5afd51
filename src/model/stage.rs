//! Stages, and the ways to spell them.

use std::fmt;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A stage's name.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(transparent)]
#[schemars(inline)]
#[schemars(description = "")]
pub struct Stage(Arc<str>);

impl Stage {
    pub fn new(name: &str) -> Self {
        Self(name.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// The default stages, each with its other spellings.
pub const DEFAULT_STAGES: [&[&str]; 3] = [
    &["dev", "development"],
    &["staging", "stage", "stg"],
    &["prod", "production", "prd"],
];

/// The stages that a project knows, to recognise their other spellings by.
#[derive(Clone, Debug, Default)]
pub struct StageNames(pub Vec<Stage>);

impl StageNames {
    /// The known stage that `name` spells.
    pub fn recognise(&self, name: &str) -> Option<&Stage> {
        let spelled = |spellings: &[&str], name: &str| {
            spellings
                .iter()
                .any(|spelling| spelling.eq_ignore_ascii_case(name))
        };
        self.0
            .iter()
            .find(|stage| stage.as_str().eq_ignore_ascii_case(name))
            .or_else(|| {
                let spellings = DEFAULT_STAGES
                    .into_iter()
                    .find(|spellings| spelled(spellings, name))?;
                self.0
                    .iter()
                    .find(|stage| spelled(spellings, stage.as_str()))
            })
    }

    /// The stage that `name` stands for, known or not.
    pub fn stage(&self, name: &str) -> Stage {
        self.recognise(name)
            .cloned()
            .unwrap_or_else(|| Stage::new(name))
    }
}
