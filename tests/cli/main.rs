//! The real binary, run on real files and git repositories.

#[path = "../support/mod.rs"]
mod support;

mod adopt;
mod atmos_cases;
mod audit;
mod bad_input;
mod check;
mod diff;
mod docs;
mod fixtures;
mod forges;
mod lockstep;
mod main_job;
mod pins;
mod pull_cases;
mod pull_git;
mod pull_lock;
mod pull_remote;
mod random_walk;
mod rollout;
mod roots;
mod upkeep;
