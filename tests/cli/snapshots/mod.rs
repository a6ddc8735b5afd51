//! The whole output of every command, held against the files in `tests/snapshots`.
//!
//! Each story is played twice, as text and as JSON. `SNAPSHOTS=overwrite cargo test` writes the
//! files again.

mod authors;
mod moves;
mod roots;
mod teams;
pub mod transcript;
mod upkeep;
