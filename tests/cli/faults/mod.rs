//! The promises hold when things go wrong.

mod crowd;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod disk;
mod forge;
mod git_calls;
mod harm;
mod interrupt;
mod network;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod publishing;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod trial;
