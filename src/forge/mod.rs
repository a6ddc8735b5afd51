//! Talks to GitHub, GitLab, Gitea and Forgejo. It finds, opens and edits pull requests, and reads
//! the statuses of commits.
//!
//! A [`Forge`] is one repository on one of those services. Everything that differs between the
//! services is behind the `Dialect` trait, which has a file for each.
//!
//! Nothing here can merge. A reply that cannot be read is an error and never an empty list, because
//! a missing entry could be a failed apply.

mod api;
mod gitea;
mod github;
mod gitlab;

use std::collections::BTreeMap;

pub use api::Api;
use jiff::Timestamp;
use serde_json::Value;

use crate::model::settings::ForgeKind;
use crate::model::{Diagnostic, Result};
use crate::sys::http::Method;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PullState {
    Open,
    Merged,
    Closed,
}

/// A pull request, or GitLab's merge request.
pub struct PullRequest {
    pub number: u64,
    pub url: String,
    pub state: PullState,
    pub body: String,
}

/// A pull request that is still to be opened.
pub struct PullRequestDraft {
    pub branch: String,
    pub base: String,
    pub title: String,
    pub body: String,
    /// Whether it opens as a draft, which cannot be merged until a person marks it ready.
    pub needs_edits: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Labelling {
    Add,
    Remove,
}

impl PullRequestDraft {
    /// The title with `mark` in front if the pull request is a draft. Gitea and GitLab recognise a
    /// draft by the start of its title.
    fn marked_title(&self, mark: &str) -> String {
        format!("{}{}", if self.needs_edits { mark } else { "" }, self.title)
    }
}

/// All that differs between forges.
trait Dialect: Sync {
    /// Whether a host is this forge's public service, such as github.com, so that `rollout.forge`
    /// need not be set.
    fn is_public_host(&self, host: &str) -> bool;

    /// Whether a repository's path may have more parts than an owner and a name.
    fn has_subgroups(&self) -> bool {
        false
    }
    fn token_variable(&self) -> &'static str;
    /// The API's address, for a forge whose pages are at the origin `web`.
    fn api_base(&self, web: &str) -> String;
    fn repository_path(&self, repository: &str) -> String {
        format!("repos/{repository}")
    }

    fn headers(&self) -> &'static [(&'static str, &'static str)] {
        &[]
    }

    /// The query that asks for the longest pages.
    fn page_size(&self) -> (&'static str, &'static str) {
        ("per_page", "100")
    }

    /// Where pull requests are created, below the repository's address.
    fn pulls(&self) -> &'static str;
    fn draft(&self, draft: &PullRequestDraft) -> Value;
    /// The method and body of the request that changes a pull request's title and description, and
    /// closes it if `state` says so.
    fn edit(&self, draft: &PullRequestDraft, state: PullState) -> (Method, Value);

    /// The requests that add or remove labels.
    fn labelling(
        &self,
        api: &Api<'_>,
        number: u64,
        labels: &[String],
        how: Labelling,
    ) -> Result<Vec<(Method, String, Value)>>;

    fn pull_request(&self, reply: &Value) -> Option<PullRequest>;
    fn of_branch(&self, api: &Api<'_>, branch: &str) -> Result<Vec<Value>>;
    fn statuses(&self, api: &Api<'_>, commit: &str) -> Result<Vec<Status>>;
    /// The last commit of the pull request whose merge made `commit`, if one did.
    fn merged_head(&self, api: &Api<'_>, commit: &str) -> Result<Option<String>>;
}

fn dialect(kind: ForgeKind) -> &'static dyn Dialect {
    match kind {
        ForgeKind::Github => &github::GitHub,
        ForgeKind::Gitlab => &gitlab::GitLab,
        ForgeKind::Gitea | ForgeKind::Forgejo => &gitea::Gitea,
    }
}

/// The environment variable that holds the token, unless the settings name another.
pub fn token_variable(kind: ForgeKind) -> &'static str {
    dialect(kind).token_variable()
}

/// One repository on a forge.
pub struct Forge<'a>(pub Api<'a>);

impl Forge<'_> {
    fn dialect(&self) -> &'static dyn Dialect {
        self.0.dialect
    }

    /// Fails unless the token may open pull requests. No forge lists a token's rights reliably, so
    /// this sends an empty request, which forges check for access before they reject it as invalid.
    pub fn require_write_access(&self) -> Result<()> {
        self.0
            .write(Method::POST, self.dialect().pulls(), &serde_json::json!({}))
            .map(drop)
    }

    /// The newest pull request from a branch, also once the branch is deleted.
    pub fn find(&self, branch: &str) -> Result<Option<PullRequest>> {
        let all = self.dialect().of_branch(&self.0, branch)?;
        let all = read_all(&all, "pull request", |reply| {
            self.dialect().pull_request(reply)
        })?;
        Ok(all.into_iter().max_by_key(|pull| pull.number))
    }

    /// Opens a pull request. If another run or a retried request has opened it first, returns that
    /// pull request.
    pub fn open(&self, draft: &PullRequestDraft) -> Result<PullRequest> {
        let response = self.0.write(
            Method::POST,
            self.dialect().pulls(),
            &self.dialect().draft(draft),
        )?;
        let opened = response
            .json()
            .ok()
            .and_then(|reply| self.dialect().pull_request(&reply));
        match opened {
            Some(opened) => Ok(opened),
            None => self
                .find(&draft.branch)?
                .ok_or_else(|| self.0.rejection(&response)),
        }
    }

    pub fn edit(
        &self,
        pull: &PullRequest,
        draft: &PullRequestDraft,
        state: PullState,
    ) -> Result<()> {
        let (method, body) = self.dialect().edit(draft, state);
        let response = self.0.write(
            method,
            &format!("{}/{}", self.dialect().pulls(), pull.number),
            &body,
        )?;
        if response.status >= 400 {
            return Err(self.0.rejection(&response));
        }
        Ok(())
    }

    pub fn label(&self, pull: &PullRequest, labels: &[String], how: Labelling) -> Result<()> {
        if labels.is_empty() {
            return Ok(());
        }
        for (method, path, body) in self
            .dialect()
            .labelling(&self.0, pull.number, labels, how)?
        {
            let response = self.0.write(method, &path, &body)?;
            if response.status >= 400 {
                return Err(self.0.rejection(&response));
            }
        }
        Ok(())
    }

    /// The statuses of a commit, by name. If several runs have the same name, the newest counts.
    pub fn statuses(&self, commit: &str) -> Result<BTreeMap<String, Status>> {
        Ok(newest(self.dialect().statuses(&self.0, commit)?))
    }

    pub fn merged_head(&self, commit: &str) -> Result<Option<String>> {
        self.dialect().merged_head(&self.0, commit)
    }
}

/// Parses every entry of a forge's list, and fails if any entry cannot be parsed. An entry that was
/// skipped could be the closed pull request or the failed apply that must stop a rollout.
fn read_all<T>(
    entries: &[Value],
    what: &str,
    read: impl Fn(&Value) -> Option<T>,
) -> Result<Vec<T>> {
    entries
        .iter()
        .map(read)
        .collect::<Option<_>>()
        .ok_or_else(|| {
            Diagnostic::error(format!("the forge lists a {what} that cannot be read"))
                .hint("try again; if the error remains, check `rollout.forge` and `rollout.api`")
                .into()
        })
}

/// The states that forges give a job which exists but never ran.
const NEVER_RAN: [&str; 5] = ["skipped", "manual", "created", "scheduled", "stale"];

/// The result of a CI job, from best to worst. A state that vend does not know counts as pending,
/// and never as a success.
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

/// One run of one CI job on a commit.
#[derive(Clone)]
pub struct Status {
    pub name: String,
    pub state: CommitStatus,
    /// When the run ended.
    pub time: Option<Timestamp>,
    pub url: Option<String>,
    /// False for a job that was skipped, was cancelled before it started, or waits for a person. Its state is pending.
    pub has_run: bool,
    /// Whether it is Atlantis's status of a plan without changes.
    pub is_empty_plan: bool,
    began: Option<Timestamp>,
    id: Option<u64>,
}

/// Parses a forge's list of statuses. `name` and `verdict` are the JSON keys of a status's name and
/// of its result.
fn named(entries: &[Value], name: &str, verdict: &str) -> Result<Vec<Status>> {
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
            is_empty_plan: word == Some("success")
                && first_of(&["description"]).is_some_and(|text| text.starts_with("No changes.")),
            time: time(&["completed_at", "finished_at", "updated_at", "created_at"]),
            url: first_of(&["target_url", "html_url", "web_url"]).map(str::to_owned),
            began: time(&["started_at", "created_at"]),
            id: entry["id"].as_u64(),
        })
    })
}

/// Keeps the newest run of each job name. A job that never ran counts only if no job of that name
/// did run. If two runs are equally new, the worse result counts.
fn newest(mut runs: Vec<Status>) -> BTreeMap<String, Status> {
    runs.sort_by_key(|run| {
        let is_queued = run.began.is_none() && run.state == CommitStatus::Pending;
        (run.has_run, is_queued, run.began, run.id, run.state)
    });
    runs.into_iter()
        .map(|run| (run.name.clone(), run))
        .collect()
}
