//! `promote`: moves a stage's pins up, for one component or for all.

use serde::Serialize;

use crate::model::{
    Cause, ChangeSet, ComponentId, Diagnostic, Error, Result, Severity, Spec, Stage, Version,
};
use crate::policy::{Decision, Direction, Lockstep, Standstill};
use crate::project::{Project, Selector, Snapshot};
use crate::promotion::{MadeMove, MoveOptions, MoveSpec, Mover, PreparedMove};
use crate::stacks::{DoubtScope, Instance};
use crate::vendoring::typed_version::{self, Purpose};

pub struct Request {
    pub spec: Spec,
    pub to: Option<String>,
    /// The previous stage. If `to` is not given, the promotion goes to the stage after this one.
    pub from: Option<String>,
    pub selector: Selector,
    pub options: MoveOptions,
}

pub fn run(project: &Project<'_>, request: &Request) -> Result<MadeMove> {
    let snapshot = project.snapshot()?;
    let component = snapshot
        .component(&request.spec.name)?
        .within(request.selector.pipeline.as_deref())?;
    let version = typed_version::in_spec(&snapshot, component.id(), &request.spec, Purpose::Use)?;
    let lockstep = component.lockstep(version.as_ref());
    let stage = destination(&snapshot, &lockstep, request)?;
    let mover = Mover {
        snapshot: &snapshot,
        stage: &stage,
        direction: Direction::Promote,
        options: &request.options,
    };
    mover.run(mover.select(&component, version.as_ref(), &request.selector)?)
}

fn destination(
    snapshot: &Snapshot<'_>,
    lockstep: &Lockstep<'_>,
    request: &Request,
) -> Result<Stage> {
    let component = lockstep.component();
    let find = |name: &Option<String>| {
        name.as_deref()
            .map(|name| snapshot.find_stage(name))
            .transpose()
    };
    match (find(&request.to)?, find(&request.from)?) {
        (Some(to), Some(from)) if lockstep.previous(&to) != Some(&from) && lockstep.is_in(&to) => {
            let before = match lockstep.previous(&to) {
                Some(previous) => format!("{previous} does"),
                None => format!("no stage comes before {to}"),
            };
            let instead = lockstep.promote_command(None, lockstep.next(&from).unwrap_or(&to));
            Diagnostic::error(format!(
                "{from} does not come directly before {to}: {before}"
            ))
            .hint(format!("run `{instead}`"))
            .fail()
        }
        (Some(to), _) => Ok(to),
        (None, Some(from)) => match lockstep.next(&from) {
            Some(next) => Ok(next.clone()),
            None => Diagnostic::error(format!("no stage after {from} has {component}"))
                .hint("`vend status` shows the stages")
                .fail(),
        },
        (None, None) => Diagnostic::error("no stage is given")
            .hint("add `--to STAGE`")
            .caused_by(Cause::Usage)
            .fail(),
    }
}

/// One owed step for every component, as one change.
#[derive(Serialize)]
pub struct AllPromoted {
    pub stage: Stage,
    pub promotions: Vec<PreparedMove>,
    pub stayed: Vec<Stayed>,
    pub awaited: Vec<Awaited>,
    #[serde(skip)]
    pub changes: ChangeSet,
}

/// A version that is not owed yet, since an earlier stage has not passed it.
#[derive(Serialize)]
pub struct Awaited {
    pub component: ComponentId,
    pub version: Version,
    pub stage: Stage,
}

/// A component that is held or waiting.
#[derive(Serialize)]
pub struct Stayed {
    pub component: ComponentId,
    /// Whether the component only waits for a soak to end.
    pub soaking: bool,
    /// Whether the component only waits, for a soak or for an apply, as opposed to being refused.
    pub waiting: bool,
    pub why: Vec<Diagnostic>,
}

pub fn all(
    project: &Project<'_>,
    stage: &str,
    selector: &Selector,
    options: &MoveOptions,
) -> Result<AllPromoted> {
    let snapshot = project.snapshot()?;
    let stage = snapshot.find_stage(stage)?;
    selector.require_known(snapshot.stacks.instances.iter())?;
    snapshot.stacks.require_some()?;
    require_no_boundless_doubt(&snapshot)?;
    snapshot.require_readable_history()?;
    let mut components = Vec::new();
    for component in snapshot.components_as_seen()? {
        // A provider moves in a change of its own.
        if !component.instances().any(Instance::is_provider) {
            components.push(component.within(selector.pipeline.as_deref())?);
        }
    }
    let mover = Mover {
        snapshot: &snapshot,
        stage: &stage,
        direction: Direction::Promote,
        options,
    };
    let mut is_any_selected = false;
    let mut decisions = Vec::new();
    let mut stayed = Vec::new();
    let mut awaited = Vec::new();
    for component in &components {
        let in_stage = component
            .instances()
            .filter(|instance| instance.is_in(&stage));
        let instances: Vec<&Instance> = in_stage
            .clone()
            .filter(|instance| selector.matches(&instance.id))
            .collect();
        is_any_selected |= !instances.is_empty();
        if instances.is_empty() || in_stage.clone().all(|instance| instance.version.is_none()) {
            continue;
        }
        let spec = MoveSpec {
            component,
            version: None,
            instances,
        };
        match snapshot
            .require_every_instance(component.id())
            .and_then(|()| mover.decide(&spec))
        {
            Ok(Decision {
                standstill: Some(Standstill::Waiting { stage, version }),
                ..
            }) => awaited.push(Awaited {
                component: component.id().clone(),
                version,
                stage,
            }),
            Ok(decision) if decision.moves.is_empty() => {}
            Ok(decision) => decisions.push((component, decision)),
            Err(error) => stayed.push(Stayed {
                component: component.id().clone(),
                soaking: error.has_cause(Cause::Waiting),
                waiting: error.is_waiting(),
                why: error.diagnostics,
            }),
        }
    }
    let is_narrowed = !selector.stacks.is_empty() || !selector.instances.is_empty();
    if is_narrowed && !is_any_selected {
        return Diagnostic::error(format!(
            "no instance in {stage} matches both `--stack` and `--instance`"
        ))
        .hint("`vend status --stacks` lists them")
        .fail();
    }
    let batch = mover.prepare(decisions)?;
    batch.commit(project)?;
    Ok(AllPromoted {
        stage,
        promotions: batch.moves,
        stayed,
        awaited,
        changes: batch.changes,
    })
}

/// Fails if some unreadable stack could hold any component. A stack that can hide only certain
/// components stops just those.
fn require_no_boundless_doubt(snapshot: &Snapshot<'_>) -> Result<()> {
    Error::unless_empty(
        snapshot
            .stacks
            .open_doubts()
            .filter(|doubt| doubt.reach == DoubtScope::Anything)
            .flat_map(|doubt| doubt.problems.clone())
            .map(|problem| problem.with_severity(Severity::Error)),
    )
}
