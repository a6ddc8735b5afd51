//! What a commit's statuses, check runs and jobs say, in any forge's words.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::Value;

use super::read_all;
use crate::model::Result;

/// What a job is called that exists and never ran, which says nothing of an apply.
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
    began: Option<Timestamp>,
    id: Option<u64>,
}

/// Reads the entries that ran, by the keys of their name and their verdict.
pub(super) fn named(entries: &[Value], name: &str, verdict: &str) -> Result<Vec<Status>> {
    let mut ran = entries.to_vec();
    ran.retain(|entry| {
        entry[verdict]
            .as_str()
            .is_none_or(|word| !NEVER_RAN.contains(&word))
    });
    read_all(&ran, "status", |entry| {
        let first_of = |keys: &[&str]| {
            keys.iter()
                .find_map(|key| entry[key].as_str().filter(|text| !text.is_empty()))
        };
        let time = |keys: &[&str]| first_of(keys)?.parse().ok();
        Some(Status {
            name: entry[name].as_str()?.to_owned(),
            state: CommitStatus::of(entry[verdict].as_str()),
            time: time(&["completed_at", "finished_at", "updated_at", "created_at"]),
            url: first_of(&["target_url", "html_url"]).map(str::to_owned),
            began: time(&["started_at", "created_at"]),
            id: entry["id"].as_u64(),
        })
    })
}

/// A run that is queued has yet to begin, and so is the newest. Where nothing tells two apart, the
/// worse counts.
pub(super) fn newest(mut runs: Vec<Status>) -> BTreeMap<String, Status> {
    runs.sort_by_key(|run| {
        let queued = (run.state == CommitStatus::Pending).then_some(Timestamp::MAX);
        (run.began.or(queued), run.id, run.state)
    });
    runs.into_iter()
        .map(|run| (run.name.clone(), run))
        .collect()
}
