//! `vend` vendors Terraform components into version folders and promotes them through stages in
//! lockstep.
//!
//! The supported interface is the command line, its JSON and its files. `docs/architecture.md` maps
//! the code.

// Nothing that a user gives may end in a panic.
#![warn(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod cli;
mod fetch;
mod forge;
#[cfg(any(test, feature = "fuzzing"))]
#[doc(hidden)]
pub mod fuzz;
mod gate;
mod git;
mod history;
mod interface;
mod manifest;
mod model;
mod ops;
mod policy;
mod project;
mod promotion;
mod receipts;
mod stacks;
mod syntax;
mod sys;
mod vendoring;
mod workspace;

/// Runs the command line. The first argument is the program's name.
pub fn run(arguments: impl IntoIterator<Item = std::ffi::OsString>) -> std::process::ExitCode {
    cli::run(arguments)
}
