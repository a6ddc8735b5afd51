//! `rollback`: returns a stage to an earlier version.

use serde::Serialize;

use crate::model::{Cause, ChangeSet, Diagnostic, Error, Result, Severity, Spec, Stage};
use crate::policy::{Lockstep, trains};
use crate::project::Project;
use crate::promotion::batch::Batch;
use crate::promotion::{Direction, MadeMove, Mover, PreparedMove, Terms};

pub fn run(project: &Project<'_>, spec: &Spec, stage: &str, terms: &Terms) -> Result<MadeMove> {
    let snapshot = project.snapshot()?;
    let component = snapshot
        .component_to_roll_back(&spec.name)?
        .within(terms.pipeline.as_deref())?;
    let version = spec.checked_version()?;
    let mover = Mover {
        snapshot: &snapshot,
        component: &component,
        lockstep: &component.lockstep(version.as_ref()),
        stage: &snapshot.find_stage(stage)?,
        direction: Direction::Rollback,
        terms,
    };
    mover.run(version.as_ref())
}

/// A stage's last set of promotions, undone as one change.
#[derive(Serialize)]
pub struct AllRolledBack {
    pub stage: Stage,
    pub rollbacks: Vec<PreparedMove>,
    #[serde(skip)]
    pub changes: ChangeSet,
}

pub fn all(project: &Project<'_>, stage: &str, terms: &Terms) -> Result<AllRolledBack> {
    let snapshot = project.snapshot()?;
    let stage = snapshot.find_stage(stage)?;
    snapshot.require_known("stack", &terms.stacks, |id| &id.stack)?;
    snapshot.require_known("instance", &terms.instances, |id| &id.name)?;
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
                .detail("what it hides is not rolled back")
        }));

    let mut components = Vec::new();
    for component in snapshot.components_as_seen()? {
        components.push(component.within(terms.pipeline.as_deref())?);
    }
    let locksteps: Vec<Lockstep<'_>> = components
        .iter()
        .map(|component| component.lockstep(None))
        .collect();
    let set = trains::last_set(&locksteps, &stage, &|id| terms.names(id));
    if set.is_empty() {
        return Diagnostic::error(format!("{stage} has no promotion to undo"))
            .hint("`vend history` shows what it has run; a shallow clone may lack that")
            .fail();
    }
    let terms = &Terms {
        only: Some(set.clone()),
        is_for_all: true,
        ..terms.clone()
    };
    let mut decisions = Vec::new();
    for (component, lockstep) in components.iter().zip(&locksteps) {
        let mover = Mover {
            snapshot: &snapshot,
            component,
            lockstep,
            stage: &stage,
            direction: Direction::Rollback,
            terms,
        };
        if component
            .instances()
            .any(|instance| set.contains(&instance.id))
            && !mover.select()?.is_empty()
        {
            let mut decision = mover.decide(None)?;
            // A set may have come in several waves.
            decision
                .notices
                .retain(|notice| notice.cause != Cause::WiderThanLastPromotion);
            decisions.push((mover, decision));
        }
    }
    let batch = Batch::prepare(decisions)?;
    batch.commit(project)?;
    Ok(AllRolledBack {
        stage,
        rollbacks: batch.moves,
        changes: batch.changes,
    })
}
