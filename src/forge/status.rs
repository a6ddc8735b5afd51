//! What a commit's statuses, check runs and jobs say, in any forge's words.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::Value;

use super::read_all;
use crate::model::Result;

/// What a job is called that exists and never ran.
const NEVER_RAN: [&str; 4] = ["skipped", "manual", "created", "scheduled"];

/// Later variants are worse. Whatever is unknown is pending, never a success.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CommitStatus {
    Success,
    Pending,
    Failure,
}

impl CommitStatus {
    fn of(word: Option<&str>) -> Self {
        match word {
            Some("success") => Self::Success,
            Some(
                "failure" | "failed" | "error" | "canceled" | "cancelled" | "timed_out"
                | "startup_failure",
            ) => Self::Failure,
            _ => Self::Pending,
        }
    }
}

/// One run under one name.
#[derive(Clone)]
pub struct Status {
    pub name: String,
    pub state: CommitStatus,
    /// When it ended.
    pub time: Option<Timestamp>,
    pub url: Option<String>,
    /// False for a job that was skipped, or waits to be started. Its state is pending.
    pub has_run: bool,
    began: Option<Timestamp>,
    id: Option<u64>,
}

/// Reads entries by the keys of their name and their verdict.
pub(super) fn named(entries: &[Value], name: &str, verdict: &str) -> Result<Vec<Status>> {
    read_all(entries, "status", |entry| {
        let word = entry[verdict].as_str();
        let first_of = |keys: &[&str]| {
            keys.iter()
                .find_map(|key| entry[key].as_str().filter(|text| !text.is_empty()))
        };
        let time = |keys: &[&str]| first_of(keys)?.parse().ok();
        Some(Status {
            name: entry[name].as_str()?.to_owned(),
            state: CommitStatus::of(word),
            has_run: word.is_none_or(|word| !NEVER_RAN.contains(&word)),
            time: time(&["completed_at", "finished_at", "updated_at", "created_at"]),
            url: first_of(&["target_url", "html_url"]).map(str::to_owned),
            began: time(&["started_at", "created_at"]),
            id: entry["id"].as_u64(),
        })
    })
}

/// The newest run of each name. A job that never ran counts only where none did, and where nothing
/// tells two apart, the worse counts.
pub(super) fn newest(mut runs: Vec<Status>) -> BTreeMap<String, Status> {
    runs.sort_by_key(|run| {
        let is_queued = run.began.is_none() && run.state == CommitStatus::Pending;
        (run.has_run, is_queued, run.began, run.id, run.state)
    });
    runs.into_iter()
        .map(|run| (run.name.clone(), run))
        .collect()
}
