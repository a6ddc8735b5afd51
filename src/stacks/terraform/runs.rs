//! The runs of a root. One that has a var file or a workspace for each stage is a stack for each.

use std::collections::{BTreeMap, BTreeSet};

use super::given::Given;
use super::{Folder, call};
use crate::interface::{RootValues, is_terraform_file};
use crate::model::stage::DEFAULT_STAGES;
use crate::model::{Diagnostic, PipelineName, RelPath, Result, Stage};
use crate::stacks::Inputs;
use crate::stacks::stages::{Membership, StageClues};

/// How far below a root its var files are looked for.
const MAX_DEPTH: usize = 3;

/// One way in which a root is run.
pub struct Run {
    /// The root's folder, and after a colon what tells this run from its others.
    pub stack: String,
    pub stage: Option<Stage>,
    pub pipeline: Option<PipelineName>,
    pub given: Given,
}

/// Works out the runs of one root.
pub struct Runs<'a> {
    pub inputs: Inputs<'a>,
    pub membership: &'a Membership<'a>,
    pub folder: &'a Folder,
}

impl Runs<'_> {
    fn dir(&self) -> &RelPath {
        &self.folder.module.dir
    }

    /// `stage` is the one that the root's own path gives.
    pub fn all(&self, stage: Option<Stage>) -> Result<Vec<Run>> {
        let dir = self.dir();
        let given = Given::to(self.inputs.roots, dir, stage.as_ref())?;
        let mut runs = Vec::new();
        if stage.is_none() && self.folder.unit.is_none() {
            runs = if given.lacks_stage() {
                self.by_settings()?
            } else {
                self.by_var_files(&given)?
            };
            if runs.is_empty() {
                runs = self.by_workspaces(&given)?;
            }
        }
        if runs.is_empty() {
            let given = if given.lacks_stage() {
                Given::default()
            } else {
                given
            };
            runs.push(Run {
                stack: dir.to_string(),
                stage,
                pipeline: self.membership.pipeline(dir, None),
                given,
            });
        }
        Ok(runs)
    }

    /// `place` is the path that may name its pipeline.
    fn run(&self, name: &str, stage: Stage, place: &RelPath, given: Given) -> Run {
        Run {
            stack: format!("{}:{name}", self.dir()),
            stage: Some(stage),
            pipeline: self.membership.pipeline(place, None),
            given,
        }
    }

    /// Each stage whose var files are there.
    fn by_settings(&self) -> Result<Vec<Run>> {
        let mut runs = Vec::new();
        for stage in &self.membership.names().0 {
            let given = Given::to(self.inputs.roots, self.dir(), Some(stage))?;
            if given
                .var_files
                .iter()
                .all(|file| self.inputs.files.is_file(&self.dir().join(file)))
            {
                runs.push(self.run(stage.as_str(), stage.clone(), self.dir(), given));
            }
        }
        Ok(runs)
    }

    fn by_var_files(&self, common: &Given) -> Result<Vec<Run>> {
        let dir = self.dir();
        let depth = dir.segments().count() + MAX_DEPTH;
        let found = self.inputs.files.walk(dir, &|below| {
            below.segments().count() < depth
                && super::is_own(below, &[])
                && below.name() != "modules"
        })?;
        let other_roots: BTreeSet<RelPath> = found
            .iter()
            .filter(|file| is_terraform_file(file))
            .map(RelPath::parent)
            .filter(|other| other != dir)
            .collect();
        let is_own = |file: &&RelPath| {
            is_given_file(file) && file.ancestors().all(|above| !other_roots.contains(&above))
        };

        let mut runs: BTreeMap<String, Run> = BTreeMap::new();
        let mut backends = Vec::new();
        for file in found.iter().filter(is_own) {
            let Some((name, stage)) = self.stage_of(file)? else {
                continue;
            };
            let path = file.seen_from(dir).to_string();
            if path.contains("backend") {
                backends.push((stage, path));
            } else {
                let run = runs
                    .entry(name.clone())
                    .or_insert_with(|| self.run(&name, stage, file, common.clone()));
                run.given.var_files.push(path);
            }
        }
        for run in runs.values_mut() {
            let mut own = backends
                .iter()
                .filter(|(stage, _)| Some(stage) == run.stage.as_ref());
            if let (Some((_, only)), None) = (own.next(), own.next()) {
                run.given.backend_config.push(only.clone());
            }
        }
        Ok(runs.into_values().collect())
    }

    /// A var file's stage, with the name of its run: the part of its path that tells the stage.
    fn stage_of(&self, file: &RelPath) -> Result<Option<(String, Stage)>, Diagnostic> {
        let below = file.seen_from(self.dir());
        let path = below
            .as_str()
            .trim_end_matches(".json")
            .rsplit_once('.')
            .map_or("", |(stem, _)| stem);
        let names = self.membership.names();
        let by_word = |part: &str| {
            names.recognise(part).or_else(|| {
                if part.contains("non-prod") || part.contains("pre-prod") {
                    return None;
                }
                let mut words = part.split(['.', '_', '-']);
                [words.next(), words.next_back()]
                    .into_iter()
                    .flatten()
                    .find_map(|word| names.recognise(word))
            })
        };
        let told = path
            .split('/')
            .enumerate()
            .find_map(|(index, part)| Some((index, by_word(part)?)));
        let clues = StageClues {
            declared: told.map(|(_, stage)| stage.as_str()),
            path: "",
            ..StageClues::of_path(file.as_str(), file, self.dir())
        };
        let parts: Vec<&str> = path.split('/').collect();
        let last = told.map_or(parts.len() - 1, |(index, _)| index);
        // Folders above and below the stage's, such as a region, tell runs apart too.
        let name = parts[last.min(1)..(last + 1).max(parts.len() - 1)].join("/");
        Ok(self.membership.stage(&clues)?.map(|stage| (name, stage)))
    }

    /// Each stage whose name, as a workspace, tells a version that is otherwise unknown.
    fn by_workspaces(&self, common: &Given) -> Result<Vec<Run>> {
        let known =
            |calls: &[call::Call]| calls.iter().filter(|call| call.version().is_some()).count();
        let mut runs = Vec::new();
        if self
            .folder
            .calls
            .iter()
            .all(|call| !matches!(call.selector, call::Selector::Computed { .. }))
        {
            return Ok(runs);
        }
        let names = self.membership.names();
        let spellings: BTreeSet<&str> = names
            .0
            .iter()
            .map(Stage::as_str)
            .chain(DEFAULT_STAGES.into_iter().flatten().copied())
            .collect();
        let mut module = self.folder.module.clone();
        let mut calls_in = |workspace: Option<&str>| {
            module.given = Some(RootValues {
                workspace: workspace.map(str::to_owned),
                ..RootValues::default()
            });
            call::in_module(self.inputs.files, &module)
        };
        let without = known(&calls_in(None)?);
        let is_written = |word: &str| {
            self.folder
                .module
                .blocks("locals")
                .chain(self.folder.module.blocks("variable"))
                .flat_map(|(_, block)| &block.attributes)
                .any(|(_, expr)| {
                    expr.source()
                        .split(|c: char| !c.is_alphanumeric() && c != '-')
                        .any(|own| own == word)
                })
        };
        for workspace in spellings.into_iter().filter(|word| is_written(word)) {
            if let Some(stage) = names.recognise(workspace)
                && known(&calls_in(Some(workspace))?) > without
            {
                let given = Given {
                    workspace: Some(workspace.to_owned()),
                    ..common.clone()
                };
                runs.push(self.run(workspace, stage.clone(), self.dir(), given));
            }
        }
        Ok(runs)
    }
}

/// Whether a file is one that a run is handed on its command line.
pub fn is_given_file(file: &RelPath) -> bool {
    let name = file.name().trim_end_matches(".json");
    (name.ends_with(".tfvars") && !name.ends_with(".auto.tfvars") && !name.contains("example"))
        || name.ends_with(".tfbackend")
}
