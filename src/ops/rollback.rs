//! `rollback`: returns a stage to an earlier version.

use crate::model::{Result, Spec};
use crate::project::Project;
use crate::promotion::{Direction, Mover, PreparedMove, Terms};

pub fn run(project: &Project<'_>, spec: &Spec, stage: &str, terms: &Terms) -> Result<PreparedMove> {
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
