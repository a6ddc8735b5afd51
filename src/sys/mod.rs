//! Wraps the operating system: files, locks, processes, git, HTTP and the clock.
//!
//! The main types are [`git::Git`] and [`http::Client`]. No child process or request can prompt for
//! input or run without a timeout, and an interrupt cleans up children and scratch folders. File
//! errors always name their path. Everything that needs Unix is in [`platform`].

pub mod clock;
pub mod disk;
pub mod fs;
pub mod git;
pub mod http;
pub mod interrupt;
pub mod lock;
pub mod platform;
pub mod process;

pub mod retry;
