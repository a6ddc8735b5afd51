//! Moves pins, up or down: select, decide, edit, verify, plan, record and gate.
//!
//! A command makes a [`Mover`] for one stage, and a [`MoveSpec`] for each component. [`Mover::plan`]
//! works all the moves out as one [`Batch`], which runs the [`gates`] and writes the change.

pub mod advice;
pub mod batch;
pub mod confirm;
pub mod gates;
mod interface_changes;
pub mod plan;
mod prepare;
pub mod provider_locks;
pub mod remote_revisions;
mod select;
pub mod tracks;
pub mod verify;

use jiff::Timestamp;
use serde::Serialize;

use self::batch::Batch;
use self::plan::Planned;
use crate::history::record::{Exception, Rollout, Train};
use crate::interface::Comparison;
use crate::model::{
    ChangeSet, ComponentId, Diagnostic, Error, InstanceId, Location, Result, Stage, Version,
};
use crate::policy::{Direction, Standstill};
use crate::project::{Component, Snapshot};
use crate::stacks::Instance;

/// How a move is made and recorded.
#[derive(Clone, Debug, Default)]
pub struct MoveOptions {
    /// The time for the records, if not the present. A pull request that is made again keeps its own.
    pub time: Option<Timestamp>,
    pub rollout: Option<Rollout>,
    pub train: Option<Train>,
    pub reason: Option<String>,
    pub hotfix: bool,
    pub plan: bool,
    pub allow_destroy: bool,
    pub allow_empty_state: bool,

    /// Whether a history page that someone wrote in, or a generated file, is overwritten.
    pub force: bool,
}

/// One instance's move.
#[derive(Clone, Serialize)]
pub struct MovedPin {
    #[serde(flatten)]
    pub id: InstanceId,
    pub from: Option<Version>,
    pub to: Version,
    /// Where the pin stands afterwards.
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
    pub plans: Vec<Planned>,
    /// The command that goes on from here.
    pub next: Option<String>,
}

/// One component's move, with the change that made it.
pub struct MadeMove {
    pub moved: PreparedMove,
    pub changes: ChangeSet,
}

/// Moves pins of one stage in one direction.
#[derive(Clone, Copy)]
pub struct Mover<'a> {
    /// The files that the edits go on top of.
    pub snapshot: &'a Snapshot<'a>,
    pub stage: &'a Stage,
    pub direction: Direction,
    pub options: &'a MoveOptions,
}

/// The instances of one component that are asked to move.
pub struct MoveSpec<'a> {
    pub component: &'a Component<'a>,
    /// None lets the rules choose.
    pub version: Option<&'a Version>,
    pub instances: Vec<&'a Instance>,
}

impl MoveOptions {
    /// Whether the move is to become a pull request, whose description is worth a fetch.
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

    /// Makes one component's move from start to end.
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
