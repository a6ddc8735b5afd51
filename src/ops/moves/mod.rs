//! `promote` and `rollback`, which travel the same way: decide, edit, prove, record.

mod decide;
mod inspect;
mod prepare;

use serde::Serialize;

use super::diff::Comparison;
use super::plan::Planned;
use super::survey::Survey;
use super::{Project, Spec, gates};
use crate::history::Records;
use crate::history::record::{Exception, Rollout};
use crate::model::{ChangeSet, Diagnostic, InstanceId, Result, Stage, Version};
use crate::policy::{self, Lockstep};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    Promote,
    Rollback,
}

/// Which instances of a stage move, and on what grounds.
#[derive(Clone, Debug, Default)]
pub struct Terms {
    pub stacks: Vec<String>,
    pub instances: Vec<String>,
    /// Exactly these, where names would select too many.
    pub only: Option<Vec<InstanceId>>,
    pub rollout: Option<Rollout>,
    pub reason: Option<String>,
    pub hotfix: bool,
    pub plan: bool,
    pub allow_destroy: bool,
    pub force: bool,
}

pub struct Request {
    pub direction: Direction,
    pub spec: Spec,
    pub to: Option<String>,
    pub from: Option<String>,
    pub terms: Terms,
}

#[derive(Clone, Serialize)]
pub struct Moved {
    #[serde(flatten)]
    pub id: InstanceId,
    pub from: Option<Version>,
    pub to: Version,
    /// Where the pin stands afterwards.
    pub pin: Option<crate::model::Location>,
}

#[derive(Clone, Serialize)]
pub struct Outcome {
    pub kind: Direction,
    pub component: String,
    pub stage: Stage,
    pub moves: Vec<Moved>,
    pub exception: Option<Exception>,
    /// The versions that the stage still owes.
    pub remaining: Vec<Version>,
    pub interface: Vec<Comparison>,
    pub plans: Vec<Planned>,
    /// The command that goes on from here.
    pub next: Option<String>,
    #[serde(skip)]
    pub changes: ChangeSet,
}

pub fn run(project: &Project<'_>, request: &Request) -> Result<Outcome> {
    let survey = project.survey()?;
    let records = project.records(survey.files)?;
    let component = survey.component(&request.spec.component)?;
    survey.require_whole(&component)?;
    let ledger = project.ledger(&survey, &records, &component);
    let version = request.spec.checked_version()?;
    let lockstep = Lockstep::new(
        &ledger,
        &project.settings,
        survey.supply(&ledger.component, version.as_ref()),
        project.now,
    );
    let stage = destination(project, &survey, &lockstep, request)?;
    let mover = Mover {
        project,
        survey: &survey,
        records: &records,
        lockstep: &lockstep,
        stage: &stage,
        direction: request.direction,
        terms: &request.terms,
    };
    let outcome = mover.prepare(mover.decide(version.as_ref())?)?;
    if outcome.moves.is_empty() && version.is_none() && lockstep.previous(&stage).is_none() {
        let note = |hint| {
            Diagnostic::note("vend does not look for newer versions of a remote module by itself")
                .hint(hint)
        };
        survey
            .remote_hint(&ledger.component)
            .into_iter()
            .for_each(|hint| project.observer.notice(note(hint)));
    }
    gates::pass(project, std::slice::from_ref(&outcome), &outcome.changes)?;
    project.workspace.commit(&outcome.changes)?;
    Ok(outcome)
}

fn destination(
    project: &Project<'_>,
    survey: &Survey<'_>,
    lockstep: &Lockstep<'_>,
    request: &Request,
) -> Result<Stage> {
    let component = lockstep.component();
    let named = |name: &Option<String>| {
        name.as_deref()
            .map(|name| project.stage(name, survey.stages()))
            .transpose()
    };
    match (named(&request.to)?, named(&request.from)?) {
        (Some(to), Some(from))
            if lockstep.previous(&to) != Some(&from) && lockstep.present(&to).next().is_some() =>
        {
            let before = lockstep.previous(&to).map_or_else(
                || format!("no stage comes before {to}"),
                |previous| format!("{previous} does"),
            );
            let next = lockstep.next(&from).unwrap_or(&to);
            Diagnostic::error(format!(
                "{from} does not come directly before {to}: {before}"
            ))
            .hint(format!(
                "run `{}`",
                policy::promote_command(component, None, next)
            ))
            .fail()
        }
        (Some(to), _) => Ok(to),
        (None, Some(from)) => lockstep.next(&from).cloned().ok_or_else(|| {
            Diagnostic::error(format!("no stage after {from} has {component}"))
                .hint("`vend status` shows the stages")
                .into()
        }),
        (None, None) => Diagnostic::error("no stage is given")
            .hint("add `--to STAGE`")
            .caused_by(crate::model::Cause::Usage)
            .fail(),
    }
}

/// One move of one component in one stage.
pub(super) struct Mover<'a> {
    pub project: &'a Project<'a>,
    pub survey: &'a Survey<'a>,
    pub records: &'a Records,
    pub lockstep: &'a Lockstep<'a>,
    pub stage: &'a Stage,
    pub direction: Direction,
    pub terms: &'a Terms,
}

impl Mover<'_> {
    fn component(&self) -> &str {
        self.lockstep.component()
    }
}
