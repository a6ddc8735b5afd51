//! The commands. Each takes a request, decides in memory, commits one change set and gives a
//! report.
//!
//! No command uses another, apart from `report` and `rollout`, which are made of others.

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
