//! The commands, apart from their flags and output. Each has a file or a folder here.
//!
//! A command takes a request, reads a snapshot of the project, and decides everything in memory. It
//! then writes at most one change set, and returns a result for `cli` to print. So a command that
//! fails has changed nothing, and a dry run does exactly the same work.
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
