//! All the rules: which version may go where and when, what may be deleted, and what `check` finds.
//!
//! The rules about versions are methods of [`Lockstep`], with a file for each question. A command
//! makes a [`MoveRequest`], and gets a [`Decision`] with the allowed moves, or an error that says
//! why not. `rules` has the rules of `vend check`, and `trains` lays moves out as waves.
//!
//! Nothing here touches the disk, the network or the clock, so every rule can be tested with a
//! history that is written on one line (see `fixture.rs`).

pub mod callers;
pub mod code;
pub mod copying;
pub mod destination;
#[cfg(test)]
mod fixture;
mod instance_history;
pub mod lockstep;
mod order;
pub mod own_files;
pub mod patches;
pub mod plans;
mod promote;
pub mod releases;
pub mod retention;
mod rollback;
pub mod rules;
pub mod sources;
pub mod standing;
pub mod trains;

use serde::Serialize;

use self::admission::Grounds;
pub use self::instance_history::InstanceHistory;
pub use self::lockstep::{Blocked, Candidates, Lockstep, admission};
pub use self::order::Order;
pub use self::promote::Standstill;
use crate::history::record::Exception;
use crate::model::{Diagnostic, InstanceId, Stage, Version};

/// A move that someone asks for.
#[derive(Clone, Copy)]
pub struct MoveRequest<'a> {
    pub stage: &'a Stage,
    /// The version to move to. With None, the rules choose it.
    pub version: Option<&'a Version>,
    pub selects: &'a dyn Fn(&InstanceId) -> bool,
    pub hotfix: bool,
}

impl MoveRequest<'_> {
    fn grounds(&self) -> Grounds {
        match self.version {
            _ if self.hotfix => Grounds::Hotfix,
            Some(_) => Grounds::Named,
            None => Grounds::Routine,
        }
    }
}

/// One instance's part in a decision.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InstanceMove {
    pub id: InstanceId,
    pub from: Option<Version>,
    pub to: Version,
}

/// The moves that the rules allow for a request. An empty list of moves means that there is nothing
/// to do.
#[derive(Debug, Default)]
pub struct Decision {
    pub moves: Vec<InstanceMove>,
    pub exception: Option<Exception>,
    /// Whether the request names a version that the stage rolled back from.
    pub retakes_held: bool,
    /// The versions that the selected instances still owe afterwards, oldest first.
    pub remaining: Vec<Version>,
    /// Why there are no moves, if there are none.
    pub standstill: Option<Standstill>,
    pub notices: Vec<Diagnostic>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    Promote,
    Rollback,
}
