//! `plan`: real plans for a version that is not pinned yet, with nothing written.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::Serialize;

use crate::history::receipt::{ReceiptSource, RunResult};
use crate::model::backend::State;
use crate::model::{
    Cause, ChangeSet, ComponentId, Diagnostic, Error, InstanceId, Result, Stage, Suggestion,
    Version,
};
use crate::policy::Direction;
use crate::policy::plans::PlanLimits;
use crate::project::{ApplySelection, Project, Selector, Snapshot};
use crate::promotion::plan::{self, Planned, Repinned};
use crate::promotion::remote_revisions::{Asking, lock_providers, lock_remote_revisions};
use crate::promotion::verify::Verifier;
use crate::promotion::{batch, callers};
use crate::receipts::{self, Recorded};
use crate::stacks::needs::Applied;
use crate::stacks::{self, Instance, Repin, Stacks};
use crate::vendoring;
use crate::vendoring::typed_version::{self, Purpose};

/// What to plan, and what the plans may do.
pub struct Request {
    /// The instances to plan. If it names no stage, every stage is planned.
    pub selector: Selector,
    pub version: Option<Version>,
    pub terms: PlanLimits,
    pub shard: Shard,
    pub timeout: Duration,
    pub recording: Recording,
}

/// Whether a plan without changes is recorded as a receipt, and whether that is pushed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Recording {
    None,
    Local,
    Pushed,
}

/// The plans, and the receipts that were made of them.
#[derive(Serialize)]
pub struct Outcome {
    pub plans: Vec<Planned>,
    pub recorded: Option<Recorded>,
}

/// One of several shares of the instances, for jobs that run side by side.
#[derive(Clone, Copy)]
pub struct Shard {
    /// The share's number, counted from 1.
    pub number: usize,
    pub of: usize,
}

pub fn run(project: &Project<'_>, request: &Request) -> Result<Outcome> {
    let snapshot = project.snapshot()?;
    let component =
        snapshot.find_component(request.selector.component.as_deref().unwrap_or_default())?;
    snapshot.require_every_instance(&component)?;
    let stage = request
        .selector
        .stage
        .as_deref()
        .map(|name| snapshot.find_stage(name))
        .transpose()?;
    let selected = select(&snapshot, &component, request)?;
    let version = request
        .version
        .clone()
        .map(|typed| typed_version::find(&snapshot, &component, typed, Purpose::Inspect))
        .transpose()?;
    if version.is_some() && request.recording != Recording::None {
        return Diagnostic::error("`--record` is for the versions that are pinned")
            .hint("leave the version out")
            .caused_by(Cause::Usage)
            .fail();
    }
    let mut repins = Vec::new();
    if let Some(version) = &version {
        let moving = selected
            .iter()
            .filter(|instance| instance.version.as_ref() != Some(version));
        repins.extend(moving.map(|instance| snapshot.repin(instance, version)));
    } else if !request.terms.expect_no_changes {
        repins = next_moves(&snapshot, &component, stage.as_ref(), &selected, request)?;
    }
    let changes = edit(&snapshot, &component, &mut repins)?;
    let edited = changes.over(snapshot.files);
    let after = Stacks::resolve(project.inputs(&edited), &snapshot.stacks.families)?;
    // A plan takes local state along; any other change of address would plan against the wrong
    // state.
    if !selected
        .iter()
        .all(|instance| matches!(instance.state, Some(State::InFolder { .. })))
    {
        Verifier::new(&snapshot, &edited, &after).only_these_moved(&repins)?;
    }

    let plans = plan::all(
        project,
        &changes,
        &Repinned::all(selected.iter().copied(), &after),
        &after,
        &plan::terraform(project, request.timeout),
    )?;
    project.observer.notice_all(plans.verdicts(request.terms));
    let recorded = record(&snapshot, &selected, &plans.made, request.recording)?;
    Ok(Outcome {
        plans: plans.made,
        recorded,
    })
}

/// The moves that each pipeline's next promotion would make. The version is chosen for the whole
/// stage, so every shard gets the same one.
fn next_moves<'s>(
    snapshot: &Snapshot<'_>,
    component: &ComponentId,
    stage: Option<&Stage>,
    selected: &[&'s Instance],
    request: &Request,
) -> Result<Vec<Repin<'s>>> {
    let mut repins = Vec::new();
    for part in snapshot.component(component.as_str())?.by_pipeline() {
        let lockstep = part.lockstep(None);
        let selects = |id: &InstanceId| request.selector.matches(id);
        let Some(version) = lockstep.next_version(stage, &selects) else {
            continue;
        };
        if stage.is_some_and(|stage| lockstep.is_held(stage, version)) {
            continue;
        }
        for instance in selected {
            let is_below = instance
                .version
                .as_ref()
                .is_none_or(|pin| lockstep.order.is_newer(version, pin));
            if is_below && instance.pipeline == part.ledger().pipeline {
                repins.push(snapshot.repin(instance, version));
            }
        }
    }
    if repins.is_empty() {
        snapshot.project.observer.notice(
            Diagnostic::note("no newer version is due, so today's pins are planned").hint(format!(
                "to plan another version, name it: `{}@VERSION`",
                component.argument()
            )),
        );
    }
    Ok(repins)
}

/// Records a receipt for each plan without changes. A plan that saw no state gets none, even with
/// `--allow-empty-state`, since it proves nothing.
fn record(
    snapshot: &Snapshot<'_>,
    selected: &[&Instance],
    plans: &[Planned],
    recording: Recording,
) -> Result<Option<Recorded>> {
    if recording == Recording::None {
        return Ok(None);
    }
    let project = snapshot.project;
    let clean = plans
        .iter()
        .filter(|planned| planned.summary.saw_state && planned.summary.is_empty());
    let runs: BTreeSet<Applied> = clean
        .filter_map(|planned| Some(Applied::of(snapshot.stacks.get(&planned.id)?)))
        .collect();
    let mut proven = selected.to_vec();
    proven.retain(|instance| runs.contains(&Applied::of(instance)));
    let proven = ApplySelection {
        instances: proven,
        folders: Vec::new(),
        stacks: BTreeSet::new(),
    };
    let made = receipts::for_head(snapshot, &proven, RunResult::Success, ReceiptSource::Plan)?;
    let origin = (recording == Recording::Pushed)
        .then(|| receipts::remote_with_token(project, None))
        .transpose()?;
    receipts::record(project, &made, origin.as_ref()).map(Some)
}

fn select<'s>(
    snapshot: &'s Snapshot<'_>,
    component: &ComponentId,
    request: &Request,
) -> Result<Vec<&'s Instance>> {
    let selected = snapshot.select(&request.selector)?;
    if selected.is_empty() {
        return Diagnostic::error(format!("no instance of {component} is selected"))
            .hint(format!(
                "`{}` lists them",
                Suggestion::StatusOfStacks(component)
            ))
            .fail();
    }
    Ok(selected
        .into_iter()
        .skip(request.shard.number - 1)
        .step_by(request.shard.of)
        .collect())
}

/// The changes that move the pins with their inputs, and bring in any version that is not vendored.
fn edit(
    snapshot: &Snapshot<'_>,
    component: &ComponentId,
    repins: &mut [Repin<'_>],
) -> Result<ChangeSet> {
    Error::unless_empty(
        repins
            .iter()
            .filter_map(|repin| Some(repin.instance.obstacle()?.diagnostic.clone())),
    )?;
    let absent = repins.iter().filter(|repin| {
        repin
            .dir
            .as_ref()
            .is_some_and(|dir| !snapshot.has_code(dir))
    });
    let absent: BTreeSet<&Version> = absent.map(|repin| &repin.version).collect();
    let mut changes = vendoring::restore(
        snapshot,
        component,
        &absent,
        vendoring::Locking::PreferCache,
    )?;
    lock_remote_revisions(
        snapshot,
        repins,
        &mut snapshot.lock.clone(),
        Asking::OnlyForEdits,
    )?;
    lock_providers(snapshot.project, repins)?;
    changes.extend(batch::vendor(snapshot, repins, Direction::Promote)?);
    changes.extend(stacks::repin(snapshot.inputs(), &snapshot.stacks, repins)?);
    if !repins.is_empty() {
        let component = snapshot.component_as_seen(component)?;
        callers::preview(snapshot, &component, repins, &mut changes)?;
    }
    Ok(changes)
}
