//! The real binary against real servers and real Terraform, all on loopback.
//! `scripts/service-tests` runs these.

// A test is a story or a table, and reads best in one piece.
#![allow(clippy::too_many_lines)]

#[path = "../support/mod.rs"]
mod support;

mod applied;
mod ci;
mod differential;
mod github_api;
mod guide;
mod jobs;
mod judging;
mod nested;
mod own_code;
mod packaging;
mod plans;
mod programs;
mod rollout;
mod roots;
mod sources;
mod trains;
mod whole_change;
mod whole_version;
