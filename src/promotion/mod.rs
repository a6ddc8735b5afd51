//! Carries out promotions and rollbacks, from the selection of instances to the written files.
//!
//! A command makes a [`Mover`] for one stage, and a [`MoveSpec`] for each component.
//! [`Mover::plan`] asks the lockstep rules, edits the pins in memory, resolves the stacks again to
//! verify the edits, and returns a [`Batch`]. [`Batch::commit`] then runs the [`gates`] of a promotion, and writes
//! the change.
//!
//! Nothing is written until every check has passed. A change is refused unless exactly the selected
//! instances move and every state address stays the same.

pub mod advice;
pub mod batch;
pub mod callers;
pub mod confirm;
pub mod describe;
pub mod gates;
mod interface_changes;

pub mod plan;
pub mod remote_revisions;
pub mod review;

pub mod verify;

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Serialize;

use self::batch::Batch;
use self::plan::Planned;
use crate::history::Completeness;
use crate::history::record::{Exception, Rollout, Train};
use crate::interface::Comparison;
use crate::model::text::{did_you_mean, list};
use crate::model::{
    Cause, ChangeSet, ComponentId, Diagnostic, Error, InstanceId, Location, Result, Severity,
    Stage, Suggestion, Version, VersionArg,
};
use crate::policy::rules::{Rule, lacks_history};
use crate::policy::{Decision, Direction, Lockstep, MoveRequest, Standstill};
use crate::project::{Component, Selector, Snapshot};
use crate::stacks::{Instance, Obstacle};

#[derive(Clone, Debug, Default)]
pub struct MoveOptions {
    /// The time to put in the records, instead of the present time. A pull request that is
    /// regenerated keeps its original time.
    pub time: Option<Timestamp>,
    pub rollout: Option<Rollout>,
    pub train: Option<Train>,
    pub reason: Option<String>,
    pub hotfix: bool,
    pub plan: bool,
    pub allow_destroy: bool,
    pub allow_empty_state: bool,

    /// Whether to overwrite a generated stack file, or a history page that a person has edited.
    pub force: bool,
}

#[derive(Clone, Serialize)]
pub struct MovedPin {
    #[serde(flatten)]
    pub id: InstanceId,
    pub from: Option<Version>,
    pub to: Version,
    /// The file and line of the pin after the move.
    pub pin: Option<Location>,
}

/// A move of one component in one stage, worked out and verified.
#[derive(Clone, Serialize)]
pub struct PreparedMove {
    pub kind: Direction,
    pub component: ComponentId,
    pub stage: Stage,
    pub moves: Vec<MovedPin>,
    pub exception: Option<Exception>,
    /// The versions that the stage still owes.
    pub remaining: Vec<Version>,
    /// Why nothing moves, if nothing does.
    pub standstill: Option<Standstill>,
    pub interface: Vec<Comparison>,
    /// The inputs and `moved` blocks that change with the pins.
    pub edits: Vec<callers::CallerEdit>,
    /// The edits that only a person can make. A move with any such edit is refused, unless the move
    /// becomes a draft pull request.
    #[serde(skip)]
    pub missing: Vec<Diagnostic>,
    /// Further notes about the callers that a reviewer should read.
    #[serde(skip)]
    pub remarks: Vec<Diagnostic>,
    pub plans: Vec<Planned>,
    /// The command to suggest next, such as the promotion to the next stage.
    pub next: Option<String>,
}

impl PreparedMove {
    /// Creates a move with no instances yet.
    fn new(kind: Direction, component: &ComponentId, stage: &Stage) -> Self {
        Self {
            kind,
            component: component.clone(),
            stage: stage.clone(),
            moves: Vec::new(),
            exception: None,
            remaining: Vec::new(),
            standstill: None,
            interface: Vec::new(),
            edits: Vec::new(),
            missing: Vec::new(),
            remarks: Vec::new(),
            plans: Vec::new(),
            next: None,
        }
    }
}

/// One component's move, with the change that made it.
pub struct MadeMove {
    pub moved: PreparedMove,
    pub changes: ChangeSet,
}

/// Moves pins of one stage in one direction.
#[derive(Clone, Copy)]
pub struct Mover<'a> {
    /// The project before the move.
    pub snapshot: &'a Snapshot<'a>,
    pub stage: &'a Stage,
    pub direction: Direction,
    pub options: &'a MoveOptions,
}

/// The instances of one component that are asked to move.
pub struct MoveSpec<'a> {
    pub component: &'a Component<'a>,
    /// The version to move to, or `None` to let the lockstep rules choose.
    pub version: Option<&'a Version>,
    pub instances: Vec<&'a Instance>,
}

impl MoveOptions {
    /// Whether the move will become a pull request. In that case vend uses the network to fill in
    /// the description.
    fn is_proposed(&self) -> bool {
        self.rollout.is_some() || self.train.is_some()
    }
}

impl<'a> Mover<'a> {
    /// Asks the rules about each spec, and works all the moves out as one change. Nothing is written.
    pub fn plan(&self, specs: &[MoveSpec<'a>]) -> Result<Batch> {
        let decided = specs
            .iter()
            .map(|spec| Ok((spec.component, self.decide(spec)?)));
        self.prepare(Error::collect(decided)?)
    }

    /// Plans one component's move, runs the gates, and writes the change.
    pub fn run(&self, spec: MoveSpec<'a>) -> Result<MadeMove> {
        let project = self.snapshot.project;
        let mut batch = self.plan(std::slice::from_ref(&spec))?;
        if batch.changes.is_empty()
            && spec.version.is_none()
            && spec.component.lockstep(None).previous(self.stage).is_none()
            && let Some(hint) = self.snapshot.remote_hint(spec.component.id())
        {
            project.observer.notice(
                Diagnostic::note(
                    "vend does not look for newer versions of a remote module by itself",
                )
                .hint(hint),
            );
        }
        batch.commit(project)?;
        Ok(MadeMove {
            moved: batch.moves.remove(0),
            changes: batch.changes,
        })
    }
}

impl<'a> Mover<'a> {
    /// Checks that the selected pins can be edited, and then asks the lockstep rules what should
    /// move.
    pub fn decide(&self, spec: &MoveSpec<'_>) -> Result<Decision> {
        let &MoveSpec {
            component,
            version,
            instances: ref selected,
        } = spec;
        if self.direction == Direction::Promote && !self.options.hotfix {
            self.snapshot.require_readable_history()?;
        }
        Error::unless_empty(
            selected
                .iter()
                .filter_map(|instance| instance.obstacle())
                .map(cannot_move),
        )?;
        let available = component.candidates().available;
        if let Some(version) = version {
            let is_known = available.contains(version) || component.ledger().has_run(version);
            if !is_known
                && selected
                    .iter()
                    .any(|instance| instance.dir().is_some() && !instance.is_on_track())
            {
                return not_vendored(component, version).fail();
            }
        } else if available.is_empty()
            && selected.iter().all(|instance| instance.version.is_none())
            && let Some(first) = selected.first()
        {
            return no_versions(component.id(), first).fail();
        }

        let ids: BTreeSet<&InstanceId> = selected.iter().map(|instance| &instance.id).collect();
        let request = MoveRequest {
            stage: self.stage,
            version,
            selects: &|id| ids.contains(id),
            hotfix: self.options.hotfix,
        };
        let mut outcomes = Vec::new();
        for part in component.by_pipeline() {
            if part.instances().any(|instance| ids.contains(&instance.id)) {
                let lockstep = part.lockstep(version);
                outcomes.push(match self.direction {
                    Direction::Promote => lockstep.promote(request),
                    Direction::Rollback => self.roll_back(&lockstep, request),
                });
            }
        }
        // If the command names no version, a refusal in one pipeline does not stop the others.
        let may_leave_some = version.is_none() && self.direction == Direction::Promote;
        combine(outcomes, may_leave_some)
    }

    /// Decides a rollback. If part of git's history is missing, the stage may have run versions
    /// that vend cannot see, and the result carries a warning about that.
    fn roll_back(&self, lockstep: &Lockstep<'_>, request: MoveRequest<'_>) -> Result<Decision> {
        let mut outcome = lockstep.rollback(request);

        if self.snapshot.git_history().completeness == Completeness::Whole {
            return outcome;
        }
        let doubt = lacks_history(&format!("what {} ran before", self.stage));
        match &mut outcome {
            Ok(decision) if decision.exception == Some(Exception::FirstRollback) => {
                decision.notices.push(
                    doubt
                        .with_severity(Severity::Warning)
                        .detail("so vend chose the next lower version that is available"),
                );
            }
            Ok(_) => {}
            Err(error) => error.diagnostics.push(doubt),
        }
        outcome
    }

    /// The component's instances in this stage that a selector names. A name that matches none of them
    /// is an error.
    pub fn select(
        &self,
        component: &'a Component<'a>,
        version: Option<&'a Version>,
        selector: &Selector,
    ) -> Result<MoveSpec<'a>> {
        let mut instances: Vec<&Instance> = component
            .instances()
            .filter(|instance| instance.is_in(self.stage))
            .collect();
        if instances.is_empty() {
            return self.not_in_stage(component).fail();
        }
        let among = |error: Error| {
            error.map(|problem| {
                problem.detail(format!(
                    "among those of {} that have {}",
                    self.stage,
                    component.id()
                ))
            })
        };
        selector
            .require_known(instances.iter().copied())
            .map_err(among)?;
        instances.retain(|instance| selector.matches(&instance.id));
        if instances.is_empty() {
            return Err(among(
                Diagnostic::error("no instance matches both `--stack` and `--instance`")
                    .hint(format!(
                        "`{}` lists them",
                        Suggestion::StatusOfStacks(component.id())
                    ))
                    .into(),
            ));
        }
        Ok(MoveSpec {
            component,
            version,
            instances,
        })
    }

    fn not_in_stage(&self, whole: &Component<'_>) -> Diagnostic {
        let component = whole.id();
        let stage = self.stage;
        let mut problem = Diagnostic::error(format!("{stage} has no instance of {component}"));
        let stages = whole.lockstep(None).stages();
        if !stages.is_empty() {
            problem = problem.detail(format!("the component is in: {}", list(stages)));
        }
        if let Some(unplaced) = whole.instances().find(|instance| instance.stage.is_none()) {
            problem = problem.hint(format!(
                "stack {} has no stage; list it under a stage in vend.yaml",
                unplaced.id.stack
            ));
        }
        problem.hint(format!(
            "add {component} to a stack of {stage} first, or name another stage"
        ))
    }
}

fn no_versions(component: &ComponentId, instance: &Instance) -> Diagnostic {
    let hint = if instance.dir().is_some() {
        format!(
            "run `{}` to turn its folder into the first version",
            Suggestion::Adopt(component, VersionArg::Omitted)
        )
    } else {
        format!("name one: `{}@VERSION`", component.argument())
    };
    Diagnostic::error(format!("{component} has no versions yet"))
        .or_at(instance.location())
        .hint(hint)
}

fn not_vendored(component: &Component<'_>, version: &Version) -> Diagnostic {
    let lockstep = component.lockstep(Some(version));
    let component = component.id();
    let available = &lockstep.candidates.available;
    let others = lockstep
        .order
        .sorted(available.iter().filter(|other| *other != version));
    let mut problem = Diagnostic::error(format!("{component} {version} is not vendored"))
        .hint(format!(
            "run `{}`",
            Suggestion::Pull(component, version.into())
        ))
        .caused_by(Cause::NotVendored);
    if !others.is_empty() {
        problem = problem.detail(format!("vendored: {}", list(&others)));
    }
    if !available.contains(version) {
        problem = problem.hints(did_you_mean(
            version.as_str(),
            others.into_iter().rev().map(Version::as_str),
        ));
    }
    problem
}

fn cannot_move(obstacle: &Obstacle) -> Diagnostic {
    let rule = Rule::from(obstacle.kind);
    obstacle
        .diagnostic
        .clone()
        .detail(format!("so it cannot be moved ({})", rule.name()))
}

/// Merges the decisions of several pipelines into one. With `may_leave_some`, a refusal in one
/// pipeline does not stop the others.
fn combine(outcomes: Vec<Result<Decision>>, may_leave_some: bool) -> Result<Decision> {
    let mut all = Decision::default();
    let mut refusals = Vec::new();
    for outcome in outcomes {
        match outcome {
            Ok(decision) => {
                all.moves.extend(decision.moves);
                all.exception = all.exception.or(decision.exception);
                all.retakes_held |= decision.retakes_held;
                all.standstill = all.standstill.max(decision.standstill);
                all.notices.extend(decision.notices);
                let known = all.remaining.clone();
                all.remaining.extend(
                    decision
                        .remaining
                        .into_iter()
                        .filter(|version| !known.contains(version)),
                );
            }
            Err(error) => refusals.extend(error),
        }
    }
    if !all.moves.is_empty() {
        all.standstill = None;
    }
    if all.moves.is_empty() || !may_leave_some {
        Error::unless_empty(refusals)?;
    } else {
        all.notices.extend(refusals.into_iter().map(|problem| {
            problem
                .with_severity(Severity::Warning)
                .caused_by(Cause::Other)
        }));
    }
    Ok(all)
}
