//! Decides which stage and pipeline a stack belongs to.

use super::Inputs;
use super::declarations::Pattern;
use crate::model::settings::{StageNames, StageSettings};
use crate::model::text::list;
use crate::model::{Cause, Diagnostic, Files, PipelineName, RelPath, Result, Stage};
use crate::syntax::glob::{Glob, any_match};

/// A spelling of staging that is also the usual name for a folder of all stages.
const STAGE: &str = "stage";

pub struct StageClues<'a> {
    pub stack: &'a str,
    pub stack_path: &'a RelPath,
    /// The stage that the stack declares, even if the settings do not list that stage.
    pub declared: Option<&'a str>,
    /// The stack's `environment` variable, which counts only if it names a known stage.
    pub environment: Option<&'a str>,
    /// The folder that `path` starts in.
    pub top: &'a RelPath,
    /// The stack's path, which counts only if one of its segments names a known stage.
    pub path: &'a str,
}

impl<'a> StageClues<'a> {
    /// Builds the clues for a stack that declares nothing, so that only its path can decide.
    pub fn of_path(stack: &'a str, stack_path: &'a RelPath, top: &'a RelPath) -> Self {
        Self {
            stack,
            stack_path,
            declared: None,
            environment: None,
            top,
            path: stack_path.as_str(),
        }
    }
}

/// Puts stacks in stages.
pub struct Membership<'a> {
    files: &'a dyn Files,
    own: Rules,
    today: Option<Rules>,
    has_pipelines: bool,
}

/// The stage rules from one version of the settings.
struct Rules {
    /// Every stage that the settings name, ordered or not.
    named: StageNames,
    ordered: Vec<Stage>,
    members: Vec<(Stage, Vec<Glob>)>,
    layout: Vec<Pattern>,
}

impl<'a> Membership<'a> {
    pub fn new(inputs: Inputs<'a>) -> Result<Self> {
        Ok(Self {
            files: inputs.files,
            own: Rules::new(
                inputs.stages,
                inputs.layout_at_base.unwrap_or(inputs.declared.layout),
            )?,
            today: inputs
                .todays_stages
                .map(|stages| Rules::new(stages, inputs.declared.layout))
                .transpose()?,
            has_pipelines: inputs.declared.has_pipelines(),
        })
    }

    /// The stages of today's settings.
    pub fn names(&self) -> &StageNames {
        &self.today.as_ref().unwrap_or(&self.own).named
    }

    /// Returns a stack's pipeline, or `None` if the project does not use pipelines. `declared` is
    /// the pipeline that the stack itself names.
    pub fn pipeline(&self, path: &RelPath, declared: Option<PipelineName>) -> Option<PipelineName> {
        self.has_pipelines.then(|| {
            declared
                .or_else(|| self.pipeline_by_layout(path))
                .unwrap_or_else(|| PipelineName::new(PipelineName::DEFAULT))
        })
    }

    /// The pipeline that everything below a folder is certain to be in. Only the first pattern of `layout` can
    /// tell, since a later pattern gives way to an earlier pattern that matches a subfolder.
    pub fn pipeline_of_all_below(&self, dir: &RelPath) -> Option<PipelineName> {
        let layout = &self.today.as_ref().unwrap_or(&self.own).layout;
        layout.first()?.read(dir.as_str())?.pipeline
    }

    fn pipeline_by_layout(&self, path: &RelPath) -> Option<PipelineName> {
        let layout = &self.today.as_ref().unwrap_or(&self.own).layout;
        layout
            .iter()
            .find_map(|pattern| pattern.read(path.as_str())?.pipeline)
    }

    /// Whether the settings list the stack under a stage, which overrides every other clue.
    pub fn is_listed(&self, stack: &str, stack_path: &RelPath) -> bool {
        self.own.listed(stack, stack_path).is_some()
    }

    /// Works out a stack's stage, and fails if its path names several stages. In a past commit, a
    /// stack that had no ordered stage gets the stage that today's settings give it.
    pub fn stage(&self, clues: &StageClues<'_>) -> Result<Option<Stage>, Diagnostic> {
        let own = self.own.stage(self.files, clues);
        let Some(today) = &self.today else { return own };
        match own {
            Ok(Some(stage)) if self.own.ordered.contains(&stage) => {
                Ok(Some(today.named.stage(stage.as_str())))
            }
            _ => today.stage(self.files, clues),
        }
    }
}

impl Rules {
    fn new(stages: &[StageSettings], layout: &[String]) -> Result<Self> {
        let named = StageNames::of(stages);
        let mut members = Vec::new();
        for stage in stages {
            members.push((stage.name.clone(), Glob::all(&stage.stacks)?));
        }
        let ordered = stages
            .iter()
            .filter(|stage| stage.ordered)
            .map(|stage| stage.name.clone())
            .collect();
        Ok(Self {
            layout: layout
                .iter()
                .map(|pattern| Pattern::new(pattern, &named))
                .collect::<Result<_>>()?,
            named,
            ordered,
            members,
        })
    }

    fn listed(&self, stack: &str, stack_path: &RelPath) -> Option<&Stage> {
        let (stage, _) = self
            .members
            .iter()
            .find(|(_, globs)| any_match(globs, stack) || any_match(globs, stack_path.as_str()))?;
        Some(stage)
    }

    fn stage(
        &self,
        files: &dyn Files,
        clues: &StageClues<'_>,
    ) -> Result<Option<Stage>, Diagnostic> {
        if let Some(stage) = self.listed(clues.stack, clues.stack_path) {
            return Ok(Some(stage.clone()));
        }
        let by_layout = self
            .layout
            .iter()
            .find_map(|pattern| pattern.read(clues.stack_path.as_str())?.stage);
        if let Some(name) = by_layout.or(clues.declared) {
            return Ok(Some(self.named.stage(name)));
        }
        if let Some(stage) = clues
            .environment
            .and_then(|name| self.named.recognise(name))
        {
            return Ok(Some(stage.clone()));
        }

        let words: Vec<&str> = clues.path.split('/').collect();
        let mut found: Vec<&Stage> = Vec::new();
        let mut weak = None;
        for (index, word) in words.iter().enumerate() {
            let Some(stage) = self.named.recognise(word) else {
                continue;
            };
            if *word != STAGE {
                if !found.contains(&stage) {
                    found.push(stage);
                }
            } else if !self.holds_other_stages(
                files,
                &clues.top.join(&words[..=index].join("/")),
                stage,
            ) {
                weak = Some(stage);
            }
        }
        if found.len() > 1 {
            return Err(Diagnostic::warning(format!(
                "the path of {} names several stages: {}",
                clues.stack,
                list(found)
            ))
            .at(clues.stack_path)
            .hint("list it under `stacks` of its stage in vend.yaml")
            .caused_by(Cause::NotSeen));
        }
        Ok(found.pop().or(weak).cloned())
    }

    fn holds_other_stages(&self, files: &dyn Files, dir: &RelPath, own: &Stage) -> bool {
        files.list(dir).unwrap_or_default().iter().any(|entry| {
            let name = entry.name.split('.').next().unwrap_or_default();
            self.named.recognise(name).is_some_and(|stage| stage != own)
        })
    }
}
