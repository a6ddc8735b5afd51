//! The operating system: files, locks, processes, git, HTTP and the clock.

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
