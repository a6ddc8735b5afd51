//! `plan`: real plans for a version that is not pinned yet, against the real state, in scratch
//! copies.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;
use std::time::Duration;

use rayon::prelude::*;
use serde::Serialize;
use serde_json::{Value, json};

use super::proof::{self, Moment};
use super::{Project, Spec, remotes};
use crate::gate::Scratch;
use crate::gate::terraform::{Run, TerraformCli, is_installed};
use crate::interface::Module;
use crate::interface::plan::Summary;
use crate::model::instance::TERRAFORM;
use crate::model::state::State;
use crate::model::{
    ChangeSet, Diagnostic, Error, Files, Instance, InstanceId, RelPath, Result, Stage, Version,
};
use crate::policy::{self, Lockstep};
use crate::stacks::edit::{self, Repin};
use crate::stacks::{self, Stacks};
use crate::sys::process::{self, Timeout, last_lines};
use crate::workspace::Disk;

/// Plans mostly wait for a cloud, but each holds providers in memory.
const PARALLEL_PLANS: usize = 4;
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30 * 60);

#[derive(Clone, Serialize)]
pub struct Planned {
    #[serde(flatten)]
    pub id: InstanceId,
    pub stage: Option<Stage>,
    pub version: Option<Version>,
    #[serde(flatten)]
    pub summary: Summary,
}

pub struct Request {
    pub spec: Spec,
    /// None for all stages.
    pub stage: Option<String>,
    pub stacks: Vec<String>,
    pub expect_no_changes: bool,
    pub allow_destroy: bool,
    /// This one of so many, counted from 1.
    pub shard: (usize, usize),
    pub timeout: Duration,
}

pub fn runner(project: &Project<'_>, timeout: Duration) -> TerraformCli {
    let environment = &project.env.variables;
    let found = if is_installed(environment, "terraform") || !is_installed(environment, "tofu") {
        "terraform"
    } else {
        "tofu"
    };
    TerraformCli {
        program: environment
            .get("VEND_TERRAFORM")
            .or(project.settings.terraform.as_deref())
            .unwrap_or(found)
            .to_owned(),
        timeout,
    }
}

pub fn run(project: &Project<'_>, request: &Request) -> Result<Vec<Planned>> {
    let survey = project.survey()?;
    let component = survey.component(&request.spec.component)?;
    survey.require_whole(&component)?;
    let stage = request
        .stage
        .as_deref()
        .map(|name| project.stage(name, survey.stages()))
        .transpose()?;
    let is_selected = |instance: &&Instance| {
        stage
            .as_ref()
            .is_none_or(|stage| instance.stage.as_ref() == Some(stage))
            && (request.stacks.is_empty()
                || request
                    .stacks
                    .iter()
                    .any(|name| **name == *instance.id.stack))
    };
    let all: Vec<&Instance> = survey.stacks.of(&component).filter(is_selected).collect();
    if all.is_empty() {
        return Diagnostic::error(format!("no instance of {component} is selected"))
            .hint(format!(
                "`vend status {} --stacks` lists them",
                policy::spec(&component, None)
            ))
            .fail();
    }
    let mut version = request.spec.checked_version()?;
    if version.is_none() && !request.expect_no_changes {
        let ledger = project.ledger(&survey, &project.records(survey.files)?, &component);
        let lockstep = Lockstep::new(
            &ledger,
            &project.settings,
            survey.supply(&component, None),
            project.now,
        );
        let owed = |stage: &Stage| {
            lockstep
                .sorted(
                    lockstep
                        .present(stage)
                        .flat_map(|runner| lockstep.owed(runner)),
                )
                .first()
                .copied()
        };
        version = stage
            .as_ref()
            .filter(|stage| lockstep.previous(stage).is_some())
            .map_or(lockstep.newest(), owed)
            .cloned();
    }
    let selected: Vec<&Instance> = all
        .into_iter()
        .skip(request.shard.0 - 1)
        .step_by(request.shard.1)
        .collect();
    let moving =
        selected
            .iter()
            .zip(std::iter::repeat(&version))
            .filter_map(|(instance, version)| {
                Some((
                    *instance,
                    version
                        .as_ref()
                        .filter(|version| instance.version.as_ref() != Some(version))?,
                ))
            });
    let mut repins: Vec<Repin<'_>> = moving
        .map(|(instance, version)| Repin {
            instance,
            dir: survey.folder_for(instance, version),
            version: version.clone(),
            revision: None,
        })
        .collect();
    Error::unless_empty(
        repins
            .iter()
            .filter_map(|repin| Some(repin.instance.obstacle()?.diagnostic.clone())),
    )?;
    let absent: BTreeSet<&Version> = repins
        .iter()
        .filter(|repin| repin.dir.as_ref().is_some_and(|dir| !survey.has_code(dir)))
        .map(|repin| &repin.version)
        .collect();
    let mut changes = super::pull::restore(project, &survey, &component, &absent)?;
    remotes::settle(
        project,
        &survey,
        &mut repins,
        &mut survey.lock.clone(),
        false,
    )?;
    changes.extend(edit::repin(survey.files, &survey.stacks, &repins)?);
    let edited = changes.over(survey.files);
    let after = Stacks::resolve(project.inputs(&edited), &survey.families)?;
    // Local state is carried along below; any other change of address would plan against the wrong
    // state.
    if !selected
        .iter()
        .all(|instance| matches!(instance.state, Some(State::InFolder { .. })))
    {
        proof::prove(
            &mut Moment::new(survey.files, &survey.stacks),
            &mut Moment::new(&edited, &after),
            &repins,
        )?;
    }
    let pairs: Vec<_> = selected
        .iter()
        .filter_map(|old| Some((*old, after.get(&old.id)?)))
        .collect();
    let planned = all_of(project, &changes, &pairs, &runner(project, request.timeout))?;
    verdicts(&planned, request.allow_destroy, request.expect_no_changes)
        .into_iter()
        .for_each(|problem| project.observer.notice(problem));
    Ok(planned)
}

pub fn verdicts(
    planned: &[Planned],
    allow_destroy: bool,
    expect_no_changes: bool,
) -> Vec<Diagnostic> {
    let judged = planned
        .iter()
        .filter_map(|Planned { id, summary, .. }| match summary {
            _ if expect_no_changes && !summary.is_empty() => Some(
                Diagnostic::error(format!("{id} has changes: {summary}"))
                    .details(summary.destruction())
                    .details(
                        (summary.outputs > 0)
                            .then(|| format!("outputs that change: {}", summary.outputs)),
                    )
                    .hint("apply the pinned version, then run this again"),
            ),
            _ if summary.destroys() && allow_destroy => Some(
                Diagnostic::warning(format!("{id} destroys resources, as allowed"))
                    .details(summary.destruction()),
            ),
            _ if summary.destroys() => Some(
                Diagnostic::error(format!("{id} would replace or delete resources"))
                    .details(summary.destruction())
                    .hint(
                        "if that is meant, add `--allow-destroy --reason TEXT`; after a rename, \
                         `vend moved` writes the blocks",
                    ),
            ),
            _ => summary.only_creates().then(|| {
                Diagnostic::warning(format!(
                    "the plan of {id} only creates, as if it had no state"
                ))
                .hint(
                    "if it is deployed, check its backend and workspace: this plan proves nothing",
                )
            }),
        });
    judged.collect()
}

/// Plans each instance, given as it is and as it will be after `changes`. The calls of one root
/// share a plan.
pub fn all_of(
    project: &Project<'_>,
    changes: &ChangeSet,
    pairs: &[(&Instance, &Instance)],
    runner: &TerraformCli,
) -> Result<Vec<Planned>> {
    let mut distinct = BTreeMap::new();
    for (old, new) in pairs
        .iter()
        .filter(|(_, new)| new.hcl_pin().is_some() || &*new.id.kind == TERRAFORM)
    {
        distinct
            .entry((
                &new.id.stack,
                new.hcl_pin().is_none().then_some(&new.id.name),
            ))
            .or_insert((*old, *new));
    }
    let disk = Disk::new(&project.env.root);
    let plan = |(old, new): &(&Instance, &Instance)| {
        let summary = project
            .observer
            .during(&format!("Planning {}", new.id), || {
                one(project, &changes.over(&disk), old, new, runner)
            });
        let summary = summary.map_err(|error| {
            error.map(|problem| Diagnostic {
                message: format!("{}: {}", new.id, problem.message),
                ..problem
            })
        })?;
        Ok(Planned {
            id: new.id.clone(),
            stage: new.stage.clone(),
            version: new.version.clone(),
            summary,
        })
    };
    let jobs: Vec<_> = distinct.into_values().collect();
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(PARALLEL_PLANS)
        .build();
    Error::collect(pool.map_or_else(
        |_| jobs.iter().map(plan).collect(),
        |pool| {
            pool.install(|| {
                jobs.par_iter()
                    .with_max_len(1)
                    .map(plan)
                    .collect::<Vec<_>>()
            })
        },
    ))
}

/// The workspace that is selected in a root. Fails where a scratch copy would miss its state, and
/// plan against none.
pub(super) fn workspace_of(files: &dyn Files, root: &RelPath) -> Result<Option<String>> {
    let selected = files
        .text(&root.join(".terraform/environment"))?
        .map(|name| name.trim().to_owned());
    let declared = Module::read_leniently(files, root)?
        .declared_state(selected.as_deref().unwrap_or("default"));
    let outside = declared
        .map(|state| state.to_string())
        .filter(|address| address.starts_with("../"));
    match outside.or(proof::cached_state(files, root).map(|file| file.to_string())) {
        Some(state) => Diagnostic::error(format!(
            "a plan in a scratch copy cannot reach the local state in {state}"
        ))
        .at(root)
        .hint("give it a remote backend, or a local one with an absolute path")
        .fail(),
        None => Ok(selected),
    }
}

fn one(
    project: &Project<'_>,
    files: &dyn Files,
    old: &Instance,
    new: &Instance,
    runner: &TerraformCli,
) -> Result<Summary> {
    let scratch = Scratch::of(files)?;
    let root = RelPath::new(&new.id.stack);
    let no_folder = || {
        Diagnostic::error("it has no folder to plan in")
            .hint("Atmos fetches its source when it runs; plan it there")
    };
    let dir = if new.hcl_pin().is_some() {
        &root
    } else {
        new.dir().ok_or_else(no_folder)?
    };
    let mut run = Run::new(runner, &scratch, dir)?;
    run.is_terragrunt = &*new.id.kind != TERRAFORM;
    if new.hcl_pin().is_none() {
        let described = describe(project, files, &scratch, new, runner)?;
        let text = |value: &Value| {
            value
                .as_str()
                .map_or_else(|| value.to_string(), str::to_owned)
        };
        run.variables.extend(
            described["env"]
                .as_object()
                .into_iter()
                .flatten()
                .map(|(name, value)| (name.clone(), text(value))),
        );
        scratch.write(
            &dir.join("zz-vend.auto.tfvars.json"),
            described["vars"].to_string().as_bytes(),
        )?;
        let backend = match described["backend_type"].as_str().unwrap_or_default() {
            "" => json!({}),
            "cloud" => json!({"terraform": {"cloud": described["backend"]}}),
            kind => json!({"terraform": {"backend": {kind: described["backend"]}}}),
        };
        let workspace = new.workspace.as_deref().unwrap_or_default();
        scratch.write(
            &dir.join("backend.tf.json"),
            backend
                .to_string()
                .replace("{terraform_workspace}", workspace)
                .as_bytes(),
        )?;
        if let Some(providers) = described["providers"]
            .as_object()
            .filter(|providers| !providers.is_empty())
        {
            scratch.write(
                &dir.join("providers_override.tf.json"),
                json!({"provider": providers}).to_string().as_bytes(),
            )?;
        }
        if let (Some(State::InFolder { file: was }), Some(State::InFolder { file: is })) =
            (&old.state, &new.state)
        {
            files
                .read(was)?
                .map(|state| scratch.write(is, &state.bytes))
                .transpose()?;
        }
    }
    if new.hcl_pin().is_none() && new.workspace.is_none() {
        return Diagnostic::error("its workspace cannot be worked out")
            .hint("give it a literal one")
            .fail();
    }
    let workspace = if new.hcl_pin().is_some() {
        workspace_of(files, &root)?
    } else {
        new.workspace.clone()
    };
    if let Some(summary) = run.plan(workspace.as_deref())? {
        return Ok(summary);
    }
    // Its workspace does not exist, so an empty local state shows what it would create.
    scratch.write(
        &dir.join("zz_vend_override.tf"),
        b"terraform {\n  backend \"local\" {\n    path = \"vend-empty.tfstate\"\n  }\n}\n",
    )?;
    let variables = run.variables;
    let mut run = Run::new(runner, &scratch, dir)?;
    run.variables = variables;
    Ok(run.plan(Some("default"))?.unwrap_or_default())
}

/// An Atmos instance's variables, backend and environment: from vend where it can evaluate them
/// all, else from Atmos.
fn describe(
    project: &Project<'_>,
    files: &dyn Files,
    scratch: &Scratch,
    instance: &Instance,
    runner: &TerraformCli,
) -> Result<Value> {
    let unknown = match stacks::evaluate(project.inputs(files), instance) {
        Ok(described) => return Ok(described),
        Err(unknown) if !is_installed(&project.env.variables, "atmos") => {
            return Err(unknown);
        }
        Err(unknown) => unknown,
    };
    project
        .observer
        .trace(&format!("asking Atmos: {}", unknown.message()));
    let mut atmos = Command::new("atmos");
    atmos
        .args([
            "describe",
            "component",
            &instance.id.name,
            "--stack",
            &instance.id.stack,
            "--format",
            "json",
        ])
        .current_dir(scratch.path())
        .env("ATMOS_DESCRIBE_COMPONENT_FILTER", "full");
    atmos.envs(
        project
            .atmos
            .file
            .as_ref()
            .map(|file| ("ATMOS_CLI_CONFIG_PATH", file.parent().under(scratch.path()))),
    );
    let output = process::run(&mut atmos, b"", Timeout::Total(runner.timeout))?;
    serde_json::from_slice(&output.stdout).map_err(|_| {
        Diagnostic::error("`atmos describe component` failed")
            .details(last_lines(&output.errors(), 10))
            .hint("run it yourself to see why")
            .into()
    })
}
