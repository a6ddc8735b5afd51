//! Real projects, repositories and servers for tests and benchmarks.

// Each test crate uses its own share of this.
#![allow(dead_code, unused_imports)]

pub mod rollout;
pub mod sandbox;
pub mod server;
pub mod stand_in;

pub use sandbox::{Dir, Run};
pub use server::{Reply, Server};
