//! `rollback`: returns a stage to an earlier version.

use serde::Serialize;

use crate::model::{Cause, ChangeSet, Diagnostic, Error, Result, Severity, Spec, Stage};
use crate::policy::{Direction, Lockstep, trains};
use crate::project::{Project, Selector};
use crate::promotion::{MadeMove, MoveOptions, MoveSpec, Mover, PreparedMove};
use crate::receipts::unpinned;
use crate::stacks::Instance;
use crate::vendoring::typed_version::{self, Purpose};

pub fn run(
    project: &Project<'_>,
    spec: &Spec,
    stage: &str,
    selector: &Selector,
    options: &MoveOptions,
) -> Result<MadeMove> {
    let snapshot = project.snapshot()?;
    let stage_name = snapshot.find_stage(stage)?;
    project.observer.notice_all(behind_remote(project));
    let is_pinned = |component| {
        snapshot
            .stacks
            .of(&component)
            .any(|instance| instance.is_in(&stage_name) && instance.version.is_some())
    };
    if !snapshot.find_component(&spec.name).is_ok_and(is_pinned)
        && let Some(advice) = unpinned::way_back(&snapshot, &spec.name, &stage_name)?
    {
        return advice.fail();
    }
    let component = snapshot
        .component_to_roll_back(&spec.name)?
        .within(selector.pipeline.as_deref())?;
    let version = typed_version::in_spec(&snapshot, component.id(), spec, Purpose::Use)?;
    let mover = Mover {
        snapshot: &snapshot,
        stage: &stage_name,
        direction: Direction::Rollback,
        options,
    };
    mover.run(mover.select(&component, version.as_ref(), selector)?)
}

/// The result of `rollback --all`, which undoes a stage's last promoting commit or train as one
/// change.
#[derive(Serialize)]
pub struct AllRolledBack {
    pub stage: Stage,
    pub rollbacks: Vec<PreparedMove>,
    #[serde(skip)]
    pub changes: ChangeSet,
}

pub fn all(
    project: &Project<'_>,
    stage: &str,
    selector: &Selector,
    options: &MoveOptions,
) -> Result<AllRolledBack> {
    let snapshot = project.snapshot()?;
    let stage = snapshot.find_stage(stage)?;
    project.observer.notice_all(behind_remote(project));
    selector.require_known(snapshot.stacks.instances.iter())?;
    // What cannot be read may hold a part of the set.
    let (passing, lasting): (Vec<_>, Vec<_>) = snapshot
        .stacks
        .unreadable()
        .into_iter()
        .partition(|problem| problem.cause == Cause::Unreachable);
    Error::unless_empty(lasting)?;
    project
        .observer
        .notice_all(passing.into_iter().map(|problem| {
            problem
                .with_severity(Severity::Warning)
                .detail("any instances in that stack are not rolled back")
        }));

    let mut components = Vec::new();
    for component in snapshot.components_as_seen()? {
        components.push(component.within(selector.pipeline.as_deref())?);
    }
    let locksteps: Vec<Lockstep<'_>> = components
        .iter()
        .map(|component| component.lockstep(None))
        .collect();
    let set = trains::last_set(&locksteps, &stage, &|id| selector.matches(id));
    if set.is_empty() {
        return Diagnostic::error(format!("{stage} has no promotion to undo"))
            .hint(
                "`vend history` shows what the stage has run; a shallow clone may lack those steps",
            )
            .fail();
    }
    let mover = Mover {
        snapshot: &snapshot,
        stage: &stage,
        direction: Direction::Rollback,
        options,
    };
    let mut decisions = Vec::new();
    for component in &components {
        let instances: Vec<&Instance> = component
            .instances()
            .filter(|instance| set.contains(&instance.id))
            .collect();
        if !instances.is_empty() {
            let mut decision = mover.decide(&MoveSpec {
                component,
                version: None,
                instances,
            })?;
            // A set may have come in several waves.
            decision
                .notices
                .retain(|notice| notice.cause != Cause::WiderThanLastPromotion);
            decisions.push((component, decision));
        }
    }
    let batch = mover.prepare(decisions)?;
    batch.commit(project)?;
    Ok(AllRolledBack {
        stage,
        rollbacks: batch.moves,
        changes: batch.changes,
    })
}

/// A warning if the checkout is behind the remote, since the rollback may then undo the wrong move.
/// A failure to ask the remote never stops a rollback.
fn behind_remote(project: &Project<'_>) -> Option<Diagnostic> {
    let repo = project.repo()?;
    let default = repo
        .default_branch(project.settings.history.branch.as_deref())
        .ok()??;
    let asked = project
        .fetcher()
        .is_online()
        .then(|| repo.remote_if_any().ok()??.ask_tip(&default.name).ok()?)
        .flatten();
    let (tip, head) = (asked.or(default.remote_tip)?, repo.head().ok()??);
    let has_tip = repo.commit_if_present(tip).ok()?.is_some() && repo.contains(head, tip).ok()?;
    (!has_tip).then(|| {
        Diagnostic::warning(format!(
            "this checkout is behind the remote's {}, so the stage may run another version than \
             the one seen here",
            default.name
        ))
        .hint("run `git pull` first, or add `--open` to roll back on the remote's branch")
    })
}
