//! The commands, apart from their flags and output. Each has a file or a folder here.
//!
//! A command takes a request, reads a snapshot of the project, and decides everything in memory. It
//! then writes the change, and returns a result for `cli` to print. A dry run works out the same change,
//! but skips the stage's gates and required plans.
//!
//! Most commands write one change set, so a failure changes nothing. `rollout`, `release` and `applied`
//! also change git or the forge, and `init` writes CI files above the project separately.
//!
//! No command uses another, apart from `report` and `rollout`, which are built from others.

pub mod adopt;
pub mod applied;
pub mod check;
pub mod consumers;
pub mod diff;
pub mod history;
pub mod init;
pub mod moved;
pub mod outdated;
pub mod patch;
pub mod plan;
pub mod promote;
pub mod prune;
pub mod pull;
pub mod ready;
pub mod reject;
pub mod release;
pub mod report;
pub mod rollback;
pub mod rollout;
pub mod status;
pub mod update;
pub mod verify;
