//! Several components' moves in one stage, as one change.

use super::{Direction, Mover, PreparedMove, gates};
use crate::manifest::lock::Conflicts;
use crate::model::{ChangeSet, Error, Result};
use crate::policy::Decision;
use crate::project::Project;

/// Moves that are worked out and verified together.
#[derive(Default)]
pub struct Batch {
    pub moves: Vec<PreparedMove>,
    pub changes: ChangeSet,
}

/// The move that cannot be made, by its place among the decisions, and why.
pub struct Refused {
    pub index: usize,
    pub error: Error,
}

impl From<Refused> for Error {
    fn from(refused: Refused) -> Self {
        refused.error
    }
}

impl Batch {
    pub fn prepare(decisions: Vec<(Mover<'_, '_>, Decision)>) -> Result<Self, Refused> {
        let mut batch = Self::default();
        for (index, (mover, decision)) in decisions.into_iter().enumerate() {
            batch
                .add(mover, decision)
                .map_err(|error| Refused { index, error })?;
        }
        Ok(batch)
    }

    /// Components share files, so each is edited on top of the others' edits.
    fn add(&mut self, mover: Mover<'_, '_>, decision: Decision) -> Result<()> {
        let edited = self.changes.over(mover.snapshot.files);
        let so_far = mover
            .snapshot
            .project
            .snapshot_of(&edited, Conflicts::Refuse)?;
        let moved = Mover {
            snapshot: &so_far,
            ..mover
        }
        .prepare(decision)?;
        self.changes.extend(moved.changes.clone());
        self.moves.push(moved);
        Ok(())
    }

    /// Runs the gates of promotions, and writes the change.
    pub fn commit(&self, project: &Project<'_>) -> Result<()> {
        if let Some(first) = self.moves.first()
            && first.kind == Direction::Promote
        {
            gates::pass(project, &first.stage, &self.moves, &self.changes)?;
        }
        project.commit(&self.changes)
    }
}
