//! `vend` vendors Terraform components into version folders and promotes them through stages in
//! lockstep.
//!
//! The supported interface is the command line, its JSON and its files. `docs/architecture.md` maps
//! the code.

mod cli;
mod fetch;
mod forge;
mod gate;
mod history;
mod interface;
#[cfg(any(test, feature = "fuzzing"))]
#[doc(hidden)]
pub mod laws;
mod manifest;
mod model;
mod ops;
mod policy;
mod stacks;
mod syntax;
mod sys;
mod workspace;

/// Runs the command line. The first argument is the program's name.
pub fn run(arguments: impl IntoIterator<Item = std::ffi::OsString>) -> std::process::ExitCode {
    cli::run(arguments)
}
