//! Finds and opens pull requests, and reads commit statuses. Nothing here can merge.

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

/// What has become of a pull request.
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
}

/// A pull request that is still to be opened.
pub struct Draft {
    pub branch: String,
    pub base: String,
    pub title: String,
    pub body: String,
}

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
            Some("failure" | "failed" | "error" | "canceled" | "cancelled" | "timed_out") => {
                Self::Failure
            }
            _ => Self::Pending,
        }
    }
}

/// One status or check run of a commit.
#[derive(Clone)]
pub struct Status {
    pub name: String,
    pub state: CommitStatus,
    pub time: Option<Timestamp>,
    pub url: Option<String>,
}

/// All that differs between forges.
trait Dialect: Sync {
    /// The host that needs no `rollout.forge`.
    fn public_host(&self) -> &'static str;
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
    fn draft(&self, draft: &Draft) -> Value;
    fn pull_request(&self, reply: &Value) -> Option<PullRequest>;
    fn of_branch(&self, api: &Api<'_>, branch: &str) -> Result<Vec<Value>>;
    fn statuses(&self, api: &Api<'_>, commit: &str) -> Result<Vec<Status>>;
    /// The last commit of the pull request whose merge made `commit`, if one did.
    fn merged_head(&self, api: &Api<'_>, commit: &str) -> Result<Option<String>>;
}

const DIALECTS: [(ForgeKind, &dyn Dialect); 4] = [
    (ForgeKind::Github, &github::GitHub),
    (ForgeKind::Gitlab, &gitlab::GitLab),
    (ForgeKind::Gitea, &gitea::Gitea),
    (ForgeKind::Forgejo, &gitea::Gitea),
];

/// One repository on a forge.
pub struct Forge<'a>(pub Api<'a>);

impl Forge<'_> {
    fn dialect(&self) -> &'static dyn Dialect {
        self.0.dialect
    }

    /// No forge tells a token's rights reliably, but each checks them before it finds an empty
    /// request invalid.
    pub fn require_write_access(&self) -> Result<()> {
        self.0
            .post(self.dialect().pulls(), &serde_json::json!({}))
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

    /// Another run, or a retried request, may have opened it first.
    pub fn open(&self, draft: &Draft) -> Result<PullRequest> {
        let response = self
            .0
            .post(self.dialect().pulls(), &self.dialect().draft(draft))?;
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

    /// By name. Of a status and a check run with one name, the worse counts.
    pub fn statuses(&self, commit: &str) -> Result<BTreeMap<String, Status>> {
        let mut all = self.dialect().statuses(&self.0, commit)?;
        all.sort_by_key(|status| status.state);
        Ok(all
            .into_iter()
            .map(|status| (status.name.clone(), status))
            .collect())
    }

    pub fn merged_head(&self, commit: &str) -> Result<Option<String>> {
        self.dialect().merged_head(&self.0, commit)
    }
}

/// An entry that was left out could be the closed pull request or the failed apply that must stop a
/// rollout.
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
                .hint("try again; if it stays so, check `rollout.forge` and `rollout.api`")
                .into()
        })
}

fn named(entries: &[Value], name: &str, verdict: &str) -> Result<Vec<Status>> {
    read_all(entries, "status", |entry| {
        let first_of = |keys: &[&str]| {
            keys.iter()
                .find_map(|key| entry[key].as_str().filter(|text| !text.is_empty()))
        };
        Some(Status {
            name: entry[name].as_str()?.to_owned(),
            state: CommitStatus::of(entry[verdict].as_str()),
            time: first_of(&["completed_at", "finished_at", "updated_at", "created_at"])
                .and_then(|time| time.parse().ok()),
            url: first_of(&["target_url", "html_url"]).map(str::to_owned),
        })
    })
}
