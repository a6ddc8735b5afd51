//! Real plans for pins that are not written yet, against the real state, in scratch copies.

use std::collections::BTreeMap;
use std::process::Command;
use std::time::Duration;

use rayon::prelude::*;
use serde::Serialize;

use crate::gate::Scratch;
use crate::gate::terraform::{TerraformCli, is_installed};
use crate::interface::plan::Summary;
use crate::model::{
    ChangeSet, Content, Diagnostic, Error, Files, InstanceId, RelPath, Result, Stage, Version,
};
use crate::policy::plans::PlanTerms;
use crate::project::Project;
use crate::stacks::needs::Applied;
use crate::stacks::plan::{Answer, PlanRequest, PlanSetup, Programs, Question};
use crate::stacks::{Instance, Stacks};
use crate::sys::process::{self, Timeout, last_lines};
use crate::workspace::WorkTree;

/// Plans mostly wait for a cloud, but each holds providers in memory.
const PARALLEL_PLANS: usize = 4;
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30 * 60);
const EMPTY_BACKEND: &str =
    "terraform {\n  backend \"local\" {\n    path = \"vend-empty.tfstate\"\n  }\n}\n";

/// What an instance's plan would do.
#[derive(Clone, Serialize)]
pub struct Planned {
    #[serde(flatten)]
    pub id: InstanceId,
    pub stage: Option<Stage>,
    pub version: Option<Version>,
    #[serde(flatten)]
    pub summary: Summary,
}

/// An instance as it is, and as it will be.
#[derive(Clone, Copy)]
pub struct Repinned<'a> {
    old: &'a Instance,
    new: &'a Instance,
}

impl<'a> Repinned<'a> {
    pub fn all(instances: impl IntoIterator<Item = &'a Instance>, after: &'a Stacks) -> Vec<Self> {
        instances
            .into_iter()
            .filter_map(|old| {
                Some(Self {
                    old,
                    new: after.get(&old.id)?,
                })
            })
            .collect()
    }
}

/// The Terraform or OpenTofu that the project uses.
pub fn terraform(project: &Project<'_>, timeout: Duration) -> TerraformCli {
    let variables = &project.env.variables;
    let has_only_tofu = !is_installed(variables, "terraform") && is_installed(variables, "tofu");
    let installed = if has_only_tofu { "tofu" } else { "terraform" };
    let chosen = variables
        .get("VEND_TERRAFORM")
        .or(project.settings.terraform.as_deref());
    TerraformCli {
        program: chosen.unwrap_or(installed).to_owned(),
        timeout,
    }
}

pub fn verdicts(planned: &[Planned], terms: PlanTerms) -> Vec<Diagnostic> {
    planned
        .iter()
        .filter_map(|planned| terms.verdict(&planned.id, &planned.summary))
        .collect()
}

/// Plans each instance as it will be after `changes`. Those that are applied together share a plan.
pub fn all(
    project: &Project<'_>,
    changes: &ChangeSet,
    instances: &[Repinned<'_>],
    terraform: &TerraformCli,
) -> Result<Vec<Planned>> {
    let mut runs = BTreeMap::new();
    for instance in instances
        .iter()
        .filter(|instance| instance.new.can_be_planned())
    {
        runs.entry(Applied::of(instance.new)).or_insert(*instance);
    }
    let runs: Vec<Repinned<'_>> = runs.into_values().collect();
    let disk = WorkTree::open(project.env)?;
    let plan = |instance: &Repinned<'_>| {
        let Instance {
            id, stage, version, ..
        } = instance.new;
        let summary = project.observer.during(&format!("Planning {id}"), || {
            one(project, &changes.over(&disk), *instance, terraform)
        });
        let summary =
            summary.map_err(|error| error.map(|problem| problem.prefixed(&format!("{id}: "))))?;
        Ok(Planned {
            id: id.clone(),
            stage: stage.clone(),
            version: version.clone(),
            summary,
        })
    };
    let results: Vec<Result<Planned>> = match rayon::ThreadPoolBuilder::new()
        .num_threads(PARALLEL_PLANS)
        .build()
    {
        Ok(pool) => pool.install(|| runs.par_iter().with_max_len(1).map(plan).collect()),
        Err(_) => runs.iter().map(plan).collect(),
    };
    Error::collect(results)
}

fn one(
    project: &Project<'_>,
    files: &dyn Files,
    Repinned { old, new }: Repinned<'_>,
    terraform: &TerraformCli,
) -> Result<Summary> {
    let scratch = Scratch::of(files)?;
    let programs = InScratch {
        project,
        scratch: &scratch,
        timeout: terraform.timeout,
    };
    let setup = PlanRequest {
        inputs: project.inputs(files),
        old,
        new,
        programs: &programs,
    }
    .setup()?;
    if let Some(summary) = terraform.plan(&scratch, &setup)? {
        return Ok(summary);
    }
    // Its workspace does not exist, so an empty local state shows what it would create.
    let from_nothing = PlanSetup {
        files: vec![(
            setup.dir.join("zz_vend_override.tf"),
            Content::plain(EMPTY_BACKEND),
        )],
        workspace: Some("default".to_owned()),
        wrapper: None,
        ..setup
    };
    Ok(terraform.plan(&scratch, &from_nothing)?.unwrap_or_default())
}

/// Runs a tool's own program in a scratch copy.
struct InScratch<'a> {
    project: &'a Project<'a>,
    scratch: &'a Scratch,
    timeout: Duration,
}

impl Programs for InScratch<'_> {
    fn is_installed(&self, program: &str) -> bool {
        is_installed(&self.project.env.variables, program)
    }

    fn absolute(&self, path: &RelPath) -> String {
        path.under(self.scratch.path()).display().to_string()
    }

    fn run(&self, question: &Question<'_>) -> Result<Answer> {
        self.project.observer.trace(&question.why);
        let mut command = Command::new(question.program);
        command
            .args(question.arguments)
            .current_dir(self.scratch.path())
            .envs(question.variables.iter().cloned());
        let output = process::run(&mut command, b"", Timeout::Total(self.timeout))?;
        Ok(Answer {
            complaints: last_lines(&output.errors(), 10),
            stdout: output.stdout,
        })
    }
}
