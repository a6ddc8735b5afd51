//! The real binary, run on real files and git repositories.

// A test is a story or a table, and reads best in one piece.
#![allow(clippy::too_many_lines)]

#[path = "../support/mod.rs"]
mod support;

mod accidents;
mod adopt;
mod agreement;
mod applied;
mod architecture;
mod as_saved;
mod atmos_cases;
mod audit;
mod bad_input;
mod baseline;
mod check;
mod diff;
mod faults;
mod fixtures;
mod forges;
mod formats;
mod git_setups;
mod journeys;
mod limits;
mod lockstep;
mod main_job;
mod manual;
mod messages;
mod own_code;
mod pins;
mod properties;
mod pull_cases;
mod pull_git;
mod pull_lock;
mod pull_remote;
mod random_walk;
mod reach;
mod reading_history;
mod registries;
mod rollout;
mod roots;
mod same_answer;
mod snapshots;
mod spellings;
mod stays_text;
mod tables;
mod trains;
mod upkeep;
mod verdicts;
mod versions;
mod whole_change;
