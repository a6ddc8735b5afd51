//! Stages and their order.

use std::fmt;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(transparent)]
#[schemars(inline)]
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

/// The stages that versions travel through, first to last.
#[derive(Clone, Debug)]
pub struct Pipeline(pub Vec<Stage>);

impl Pipeline {
    /// The ordered stage that `name` spells.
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

    /// The stage that `name` stands for, in the order or outside it.
    pub fn stage(&self, name: &str) -> Stage {
        self.recognise(name)
            .cloned()
            .unwrap_or_else(|| Stage::new(name))
    }

    pub fn position(&self, stage: &Stage) -> Option<usize> {
        self.0.iter().position(|known| known == stage)
    }

    /// The stages before `stage`, first to last. One outside the order has none.
    pub fn before(&self, stage: &Stage) -> &[Stage] {
        &self.0[..self.position(stage).unwrap_or(0)]
    }

    pub fn after(&self, stage: &Stage) -> &[Stage] {
        self.position(stage)
            .map_or(&[], |position| &self.0[position + 1..])
    }

    /// The given stages once each: the ordered ones in order, then the others by name.
    pub fn arrange<'a>(&self, stages: impl IntoIterator<Item = &'a Stage>) -> Vec<Stage> {
        let distinct: std::collections::BTreeSet<&Stage> = stages.into_iter().collect();
        let mut stages: Vec<Stage> = distinct.into_iter().cloned().collect();
        stages.sort_by_key(|stage| self.position(stage).unwrap_or(usize::MAX));
        stages
    }
}
