//! Runs `terraform plan` for pins that are not written yet. Each plan runs in a scratch copy of the
//! project, against the real state.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use crate::gate::terraform::TerraformCli;
use crate::gate::{InScratch, Scratch, side_by_side};
use crate::interface::plan::Summary;
use crate::model::observer::Tally;
use crate::model::{
    ChangeSet, Content, Diagnostic, Error, Files, InstanceId, Result, Stage, Version,
};
use crate::policy::plans::PlanLimits;
use crate::project::Project;
use crate::stacks::needs::Applied;
use crate::stacks::plan::{PlanRequest, PlanSetup};
use crate::stacks::{Instance, Stacks};
use crate::syntax::glob::{Glob, any_match};
use crate::sys::process::is_installed;
use crate::vendoring::compare;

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
    #[serde(skip)]
    pub applied: Applied,
    /// Whether the instance is known to have no state yet.
    #[serde(skip)]
    pub is_not_deployed: bool,
}

/// The plans that could be made, and why the others could not.
pub struct Plans {
    pub made: Vec<Planned>,
    failures: Vec<Diagnostic>,
}

/// An instance before and after its pin is edited.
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
        is_chosen: chosen.is_some(),
        timeout,
    }
}

impl Plans {
    pub fn all_made(self) -> Result<Vec<Planned>> {
        Error::unless_empty(self.failures)?;
        Ok(self.made)
    }

    pub fn verdicts(&self, terms: PlanLimits) -> Vec<Diagnostic> {
        let mut verdicts = self.failures.clone();
        for planned in &self.made {
            let terms = PlanLimits {
                allow_empty_state: terms.allow_empty_state || planned.is_not_deployed,
                ..terms
            };
            verdicts.extend(terms.verdict(&planned.id, &planned.summary));
        }
        verdicts
    }
}

/// Plans each instance as it will be after `changes`. Instances that are applied together, such as
/// the calls of one root, share a plan.
pub fn all(
    project: &Project<'_>,
    changes: &ChangeSet,
    instances: &[Repinned<'_>],
    after: &Stacks,
    terraform: &TerraformCli,
) -> Result<Plans> {
    let mut runs = BTreeMap::new();
    for instance in instances
        .iter()
        .filter(|instance| instance.new.can_be_planned())
    {
        runs.entry(Applied::of(instance.new)).or_insert(*instance);
    }
    let runs: Vec<Repinned<'_>> = runs.into_values().collect();
    let disk = project.workspace.fresh_files()?;
    let not_deployed = Glob::all(&project.settings.not_deployed)?;
    let plan = |instance: &Repinned<'_>| {
        let Instance {
            id, stage, version, ..
        } = instance.new;
        let summary = project.observer.during(&format!("Planning {id}"), || {
            one(project, &changes.over(&disk), *instance, after, terraform)
        });
        let summary =
            summary.map_err(|error| error.map(|problem| problem.prefixed(&format!("{id}: "))))?;
        Ok(Planned {
            id: id.clone(),
            stage: stage.clone(),
            version: version.clone(),
            summary,
            applied: Applied::of(instance.new),
            // A call that is turned off says nothing of its root's state.
            is_not_deployed: (!instance.new.enabled && instance.new.module_address().is_none())
                || any_match(&not_deployed, &id.stack)
                || any_match(&not_deployed, instance.new.stack_path().as_str()),
        })
    };
    let mut plans = Plans {
        made: Vec::new(),
        failures: Vec::new(),
    };
    let tally = Tally::new(project.observer, "Making plans", runs.len());
    for result in side_by_side::<_, Result<Planned>>(&runs, |run| tally.one(plan(run))) {
        match result {
            Ok(planned) => plans.made.push(planned),
            Err(error) => plans.failures.extend(error),
        }
    }
    Ok(plans)
}

fn one(
    project: &Project<'_>,
    files: &dyn Files,
    Repinned { old, new }: Repinned<'_>,
    after: &Stacks,
    terraform: &TerraformCli,
) -> Result<Summary> {
    let scratch = Scratch::for_stacks(files, project.env, after)?;
    let programs = InScratch {
        scratch: &scratch,
        variables: &project.env.variables,
        observer: project.observer,
        timeout: terraform.timeout,
    };
    let fetched = match (new.download(), &new.version) {
        (Some(_), Some(version)) => compare::of_remote(project.fetcher(), new, version)?,
        _ => None,
    };
    let setup = PlanRequest {
        inputs: project.inputs(files),
        old,
        new,
        fetched: fetched.as_ref(),
        programs: &programs,
    }
    .setup()?;
    // The local backend would create the workspace's folder in the project.
    let lacks_local_state = setup.workspace.is_some()
        && new.remote_state().is_some_and(|address| {
            address.starts_with('/') && !std::path::Path::new(address).exists()
        });
    if !(lacks_local_state && setup.wrapper.is_none())
        && let Some(summary) = terraform.plan(&scratch, &setup)?
    {
        return Ok(summary);
    }
    // The workspace does not exist, so an empty local state is used to show what the apply would
    // create.
    let backend = (
        setup.dir.join("zz_vend_override.tf"),
        Content::plain(EMPTY_BACKEND),
    );
    let from_nothing = PlanSetup {
        files: [setup.files, vec![backend]].concat(),
        workspace: Some("default".to_owned()),
        wrapper: None,
        init_arguments: Vec::new(),
        ..setup
    };
    Ok(terraform.plan(&scratch, &from_nothing)?.unwrap_or_default())
}
