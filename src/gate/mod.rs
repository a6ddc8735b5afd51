//! Runs what must pass before a stage takes a version, in a scratch copy that has the move applied.

pub mod command;
mod scratch;
pub mod terraform;

pub use scratch::Scratch;
