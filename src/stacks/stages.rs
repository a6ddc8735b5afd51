//! Which stage a stack belongs to.

use crate::model::settings::StageSettings;
use crate::model::stage::StageNames;
use crate::model::{RelPath, Result, Stage};
use crate::syntax::glob::{Glob, any_match};

/// The settings' rules for putting stacks in stages.
pub struct Membership {
    /// Every stage that the settings name, ordered or not.
    named: StageNames,
    members: Vec<(Stage, Vec<Glob>)>,
}

impl Membership {
    pub fn new(stages: &[StageSettings]) -> Result<Self> {
        let mut members = Vec::new();
        for stage in stages {
            members.push((stage.name.clone(), Glob::all(&stage.stacks)?));
        }
        Ok(Self {
            named: StageNames::of(stages),
            members,
        })
    }

    /// The stage whose `stacks` setting names this stack or its file.
    pub fn assigned(&self, stack: &str, home: &RelPath) -> Option<Stage> {
        let found = self
            .members
            .iter()
            .find(|(_, globs)| any_match(globs, stack) || any_match(globs, home.as_str()));
        found.map(|(stage, _)| stage.clone())
    }

    /// The stage that a stack says it is in, known or not.
    pub fn declared(&self, name: &str) -> Stage {
        self.named.stage(name)
    }

    /// The first of `words` that names a known stage.
    pub fn mentioned<'a>(&self, mut words: impl Iterator<Item = &'a str>) -> Option<Stage> {
        words.find_map(|word| self.named.recognise(word)).cloned()
    }
}
