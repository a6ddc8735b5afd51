//! Moves pins, up or down: select, decide, edit, verify, plan, record and gate.
//!
//! A [`Mover`] decides one component's move. A [`Batch`] works the moves of any number out as one
//! change set, runs the [`gates`] on that, and commits it.

pub mod advice;
pub mod batch;
pub mod confirm;
mod destination;
pub mod gates;
mod interface_changes;
pub mod plan;
mod prepare;
pub mod provider_locks;
pub mod remote_revisions;
mod select;
pub mod tracks;
pub mod verify;

use std::collections::BTreeSet;

use serde::Serialize;

use self::batch::Batch;
use self::plan::Planned;
use crate::history::record::{Exception, Rollout, Train};
use crate::interface::Comparison;
use crate::model::{
    ChangeSet, ComponentId, Diagnostic, InstanceId, Location, Result, Stage, Version,
};
use crate::policy::{Lockstep, Standstill};
use crate::project::{Component, Snapshot};

/// Which way pins move.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    Promote,
    Rollback,
}

/// Which instances of a stage move, and on what grounds.
#[derive(Clone, Debug, Default)]
pub struct Terms {
    /// Names or globs. With none, all stacks.
    pub stacks: Vec<String>,
    pub instances: Vec<String>,
    pub pipeline: Option<String>,
    /// Exactly these, where names would select too many.
    pub only: Option<BTreeSet<InstanceId>>,
    pub rollout: Option<Rollout>,
    pub train: Option<Train>,
    pub reason: Option<String>,
    pub hotfix: bool,
    pub plan: bool,
    pub allow_destroy: bool,
    pub allow_empty_state: bool,
    /// Whether they are meant for every component, so that a name need not match this one's
    /// instances.
    pub is_for_all: bool,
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

/// Works out one move of one component in one stage.
#[derive(Clone, Copy)]
pub struct Mover<'a, 'rules> {
    /// The files that the edits go on top of.
    pub snapshot: &'a Snapshot<'a>,
    pub component: &'a Component<'a>,
    pub lockstep: &'a Lockstep<'rules>,
    pub stage: &'a Stage,
    pub direction: Direction,
    pub terms: &'a Terms,
}

impl Terms {
    /// Whether the move is to become a pull request, whose description is worth a fetch.
    fn is_proposed(&self) -> bool {
        self.rollout.is_some() || self.train.is_some()
    }
}

impl Mover<'_, '_> {
    /// Makes the move from start to end: to `version`, or with none to the one that the rules
    /// choose.
    pub fn run(&self, version: Option<&Version>) -> Result<MadeMove> {
        let project = self.snapshot.project;
        let mut batch = Batch::prepare(vec![(*self, self.decide(version)?)])?;
        let takes_newest = version.is_none() && self.lockstep.previous(self.stage).is_none();
        if batch.changes.is_empty()
            && takes_newest
            && let Some(hint) = self.snapshot.remote_hint(self.component.id())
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
