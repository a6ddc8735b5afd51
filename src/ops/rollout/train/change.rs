//! Makes a wave's change in a project: vendors what it lacks, and promotes its members together.

use super::timetable::{Member, TrainWave};
use crate::history::record::Train;
use crate::model::{Error, Result, Spec};
use crate::ops::pull;
use crate::ops::rollout::advance::is_missing;
use crate::policy::Lockstep;
use crate::project::{Project, Snapshot};
use crate::promotion::batch::Batch;
use crate::promotion::{Direction, Mover, PreparedMove, Terms};
use crate::vendoring::{Options, Selection};

pub fn pull_missing(project: &Project<'_>, wave: &TrainWave) -> Result<()> {
    let snapshot = project.snapshot()?;
    let mut selection = Selection::default();
    for Member {
        component,
        to,
        instances,
        ..
    } in &wave.components
    {
        if is_missing(&snapshot, instances, to) {
            selection
                .specs
                .push(Spec::new(component, Some(&to.before_patches())));
        }
    }
    if !selection.specs.is_empty() {
        pull::run(project, &selection, Options::default())?;
    }
    Ok(())
}

/// What came of making a wave's change.
pub enum Attempt {
    Made(Vec<PreparedMove>),
    /// Only while the wave boards, since later its members go together or not at all.
    Refused(Vec<Refusal>),
}

/// Why one member cannot move.
pub struct Refusal {
    pub member: Member,
    pub error: Error,
}

pub fn promote(project: &Project<'_>, wave: &TrainWave) -> Result<Attempt> {
    let snapshot = project.snapshot()?;
    let error = match prepare(&snapshot, wave, &wave.components) {
        Ok(batch) => {
            batch.commit(project)?;
            return Ok(Attempt::Made(batch.moves));
        }
        Err(error) if !wave.is_boarding || error.is_waiting() => return Err(error),
        Err(error) => error,
    };
    if let [only] = wave.components.as_slice() {
        let member = only.clone();
        return Ok(Attempt::Refused(vec![Refusal { member, error }]));
    }
    let mut refusals = Vec::new();
    for member in &wave.components {
        if let Err(error) = prepare(&snapshot, wave, std::slice::from_ref(member)) {
            let member = member.clone();
            refusals.push(Refusal { member, error });
        }
    }
    if refusals.is_empty() {
        return Err(error.map(|problem| {
            problem.hint(
                "each member passes alone: give some a train of their own in `rollout.trains`",
            )
        }));
    }
    Ok(Attempt::Refused(refusals))
}

fn prepare(snapshot: &Snapshot<'_>, wave: &TrainWave, members: &[Member]) -> Result<Batch> {
    let mut to_come = wave.untaken.clone();
    for member in &wave.components {
        to_come.remove(&member.component);
    }
    let terms = Terms {
        only: Some(wave.instances.iter().cloned().collect()),
        train: Some(Train {
            id: wave.train.clone(),
            to_come,
        }),
        ..Terms::default()
    };
    let mut components = Vec::new();
    for member in members {
        components.push(snapshot.component_as_seen(&member.component)?);
    }
    let locksteps: Vec<Lockstep<'_>> = components
        .iter()
        .zip(members)
        .map(|(component, member)| component.lockstep(Some(&member.to)))
        .collect();
    let mut decisions = Vec::new();
    for (index, member) in members.iter().enumerate() {
        let mover = Mover {
            snapshot,
            component: &components[index],
            lockstep: &locksteps[index],
            stage: &wave.stage,
            direction: Direction::Promote,
            terms: &terms,
        };
        decisions.push((mover, mover.decide(Some(&member.to))?));
    }
    Batch::prepare(decisions)
}
