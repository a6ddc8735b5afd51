//! Runs what must pass before a stage takes a version, in a scratch copy that has the move applied.

pub mod command;
mod programs;
mod scratch;
pub mod terraform;

pub use programs::{InScratch, side_by_side};
pub use scratch::Scratch;
