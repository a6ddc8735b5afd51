//! Works out the ways in which a root is run. A root with a var file or a workspace for each stage
//! becomes one stack for each stage, such as `app:dev` and `app:prod`.

use std::collections::BTreeSet;

use super::var_files::{VarFile, VarFileGroup, VarFiles};
use super::{Call, Folder, call};
use crate::interface::RootValues;
use crate::model::{PipelineName, RelPath, Result, Site, Stage};
use crate::stacks::Inputs;
use crate::stacks::stages::{Membership, StageClues};
use crate::stacks::terraform::folder::Given;

const WORKSPACE: &str = "terraform.workspace";
/// The workspace that stands in for every workspace which the root does not name.
const DEFAULT_WORKSPACE: &str = "default";

/// One way in which a root is run.
pub struct RootRun {
    /// The stack's name: the root's folder, then a colon and the name of the run if there are
    /// several.
    pub stack: String,
    /// The path or name that a stage's `stacks` setting must match to include this run.
    pub listed_as: String,
    pub stage: Option<Stage>,
    pub pipeline: Option<PipelineName>,
    pub given: Given,
}

impl RootRun {
    /// Whether two different runs have the same backend settings and workspace, as far as vend
    /// knows.
    pub fn has_same_settings_as(&self, other: &Self) -> bool {
        self.stack != other.stack
            && self.given.workspace.is_none()
            && other.given.workspace.is_none()
            && self.given.backend_config == other.given.backend_config
    }
}

/// Works out the runs of one root.
pub struct Runs<'a> {
    inputs: Inputs<'a>,
    membership: &'a Membership<'a>,
    folder: &'a Folder,
    /// The var files that were read.
    pub reads: Vec<RelPath>,
}

impl<'a> Runs<'a> {
    pub fn new(inputs: Inputs<'a>, membership: &'a Membership<'a>, folder: &'a Folder) -> Self {
        Self {
            inputs,
            membership,
            folder,
            reads: Vec::new(),
        }
    }

    fn dir(&self) -> &'a RelPath {
        &self.folder.module.dir
    }

    /// Lists the root's runs. `stage` is the stage that the root's own path implies, if any.
    pub fn all(&mut self, stage: Option<Stage>) -> Result<Vec<RootRun>> {
        let given = Given::to(self.inputs, self.dir(), stage.as_ref())?;
        let mut runs = match &stage {
            _ if !given.stages.is_empty() => self.by_settings(&given.stages)?,
            _ if self.folder.unit.is_some() => Vec::new(),
            Some(stage) => self.within(stage, &given)?,
            None if given.lacks_stage() && !given.var_files.is_empty() => {
                self.by_settings(&self.membership.names().0)?
            }
            None => self.by_var_files()?,
        };
        if runs.is_empty() && given.lacks_stage() && stage.is_none() && self.folder.unit.is_none() {
            runs = self.by_settings(&self.membership.names().0)?;
        }
        let given = if given.lacks_stage() {
            Given::default()
        } else {
            given
        };
        if stage.is_none() && self.folder.unit.is_none() {
            self.add_workspaces(&mut runs, &given)?;
        }
        if runs.is_empty() {
            runs.push(self.run("", stage, given));
        }
        for RootRun { stack, given, .. } in &mut runs {
            given.fill_name(
                stack
                    .split_once(':')
                    .map_or(self.dir().name(), |(_, name)| name),
            );
            // The base of a change is read with the backend files that the change declares, if it has them.
            if self.inputs.roots_at_base.is_some() {
                given.backend_config.retain(|entry| {
                    entry.contains('=') || self.inputs.files.is_file(&self.dir().join(entry))
                });
            }
        }
        Ok(runs)
    }

    fn run(&self, name: &str, stage: Option<Stage>, given: Given) -> RootRun {
        let dir = self.dir();
        let stack = if name.is_empty() {
            dir.to_string()
        } else {
            format!("{dir}:{name}")
        };
        RootRun {
            listed_as: stack.clone(),
            stack,
            stage,
            pipeline: self.membership.pipeline(dir, None),
            given,
        }
    }

    /// Makes one run for each stage that the settings list, if that stage's var files exist.
    fn by_settings(&self, stages: &[Stage]) -> Result<Vec<RootRun>> {
        let mut runs = Vec::new();
        for stage in stages {
            let stage = &self.membership.names().stage(stage.as_str());
            let given = Given::to(self.inputs, self.dir(), Some(stage))?;
            if given
                .var_files
                .iter()
                .all(|file| self.inputs.files.is_file(&self.dir().join(file)))
            {
                runs.push(self.run(stage.as_str(), Some(stage.clone()), given));
            }
        }
        Ok(runs)
    }

    fn var_files(&mut self) -> Result<VarFiles> {
        let found = VarFiles::of(self.inputs.files, self.membership, &self.folder.module)?;
        self.reads.extend(found.reads.iter().cloned());
        Ok(found)
    }

    fn given_with(&self, given: &Given, found: &VarFiles, group: &VarFileGroup) -> Given {
        let mut given = given.clone();
        given.var_files.extend(
            found
                .common
                .iter()
                .chain(&group.files)
                .map(|file| self.way_to(file)),
        );
        given
    }

    fn way_to(&self, file: &VarFile) -> String {
        file.path.seen_from(self.dir()).to_string()
    }

    /// Lists the runs of a root that is in one stage. Such a root may still take its versions from
    /// var files, such as one for each region.
    fn within(&mut self, stage: &Stage, given: &Given) -> Result<Vec<RootRun>> {
        if !self.folder.has_expressions || !given.var_files.is_empty() {
            return Ok(Vec::new());
        }
        let found = self.var_files()?;
        let groups = found.within(stage);
        Ok(groups
            .iter()
            .map(|group| {
                self.run(
                    &group.name,
                    Some(stage.clone()),
                    self.given_with(given, &found, group),
                )
            })
            .collect())
    }

    fn by_var_files(&mut self) -> Result<Vec<RootRun>> {
        let found = self.var_files()?;
        let mut runs = Vec::new();
        for group in found.by_stage() {
            let Some(first) = group.files.first() else {
                continue;
            };
            let declared = Given::to(self.inputs, self.dir(), first.stage.as_ref())?;
            let declared = if declared.lacks_stage() {
                Given::default()
            } else {
                declared
            };
            let mut given = self.given_with(&declared, &found, &group);
            let mut backends = found
                .backends
                .iter()
                .filter(|file| file.stage.is_some() && file.stage == first.stage);
            if let (Some(only), None) = (backends.next(), backends.next()) {
                given.backend_config.push(self.way_to(only));
            }
            runs.push(RootRun {
                pipeline: first.pipeline.clone(),
                listed_as: first.path.to_string(),
                ..self.run(&group.name, first.stage.clone(), given)
            });
        }
        Ok(runs)
    }

    /// Handles a root whose versions depend on `terraform.workspace`. Each run is assumed to use
    /// the workspace of the same name, and a workspace that has a version but no run yet gets one.
    fn add_workspaces(&self, runs: &mut Vec<RootRun>, given: &Given) -> Result<()> {
        if !self.folder.has_expressions || given.workspace.is_some() {
            return Ok(());
        }
        let words = self.words_near_workspaces();
        if words.is_empty() {
            return Ok(());
        }
        let unknown = self.pins_in(None)?;
        let by_default = self.pins_in(Some(DEFAULT_WORKSPACE))?;
        let mut workspaces = Vec::new();
        for word in words.into_iter().filter(|word| *word != DEFAULT_WORKSPACE) {
            let pins = self.pins_in(Some(word))?;
            if pins != by_default && pins != unknown {
                workspaces.push(word);
            }
        }
        if by_default != unknown && runs.is_empty() {
            workspaces.push(DEFAULT_WORKSPACE);
        }
        if workspaces.is_empty() {
            return Ok(());
        }
        for run in runs.iter_mut().filter(|run| run.given.workspace.is_none()) {
            run.given.workspace = run.stack.rsplit([':', '/']).next().map(str::to_owned);
        }
        for workspace in workspaces {
            if runs
                .iter()
                .all(|run| run.given.workspace.as_deref() != Some(workspace))
            {
                runs.push(self.in_workspace(workspace, given)?);
            }
        }
        Ok(())
    }

    fn in_workspace(&self, workspace: &str, given: &Given) -> Result<RootRun> {
        let run = self.run(
            workspace,
            None,
            Given {
                workspace: Some(workspace.to_owned()),
                ..given.clone()
            },
        );
        let clues = StageClues {
            environment: Some(workspace),
            ..StageClues::of_path(&run.stack, self.dir(), self.dir())
        };
        Ok(RootRun {
            stage: self.membership.stage(&clues)?,
            ..run
        })
    }

    /// Collects the words that may be workspace names, from each expression that mentions the
    /// workspace or a stage. The result is empty if the root never mentions the workspace.
    fn words_near_workspaces(&self) -> BTreeSet<&'a str> {
        let module = &self.folder.module;
        let blocks = ["locals", "variable", "module"]
            .into_iter()
            .flat_map(|kind| module.blocks(kind));
        let texts: Vec<&str> = blocks
            .flat_map(|(_, block)| &block.attributes)
            .map(|(_, expr)| expr.source())
            .collect();
        if !texts.iter().any(|text| text.contains(WORKSPACE)) {
            return BTreeSet::new();
        }
        let words =
            |text: &'a str| text.split(|c: char| !c.is_alphanumeric() && c != '-' && c != '_');
        let is_near = |text: &&'a str| {
            text.contains(WORKSPACE)
                || words(text).any(|word| self.membership.names().recognise(word).is_some())
        };
        texts
            .into_iter()
            .filter(is_near)
            .flat_map(words)
            .filter(|word| !word.is_empty())
            .collect()
    }

    /// Returns the places of the pins that can be evaluated in a given workspace.
    fn pins_in(&self, workspace: Option<&str>) -> Result<Vec<Site>> {
        let mut module = self.folder.module.clone();
        module.given = Some(RootValues {
            workspace: workspace.map(str::to_owned),
            ..RootValues::default()
        });
        let calls: Vec<Call> = call::in_module(self.inputs.files, &module)?;
        Ok(calls
            .into_iter()
            .filter(|call| call.version().is_some())
            .map(|call| call.site)
            .collect())
    }
}
