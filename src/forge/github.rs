//! GitHub and GitHub Enterprise.

use serde_json::{Value, json};

use super::{Api, Dialect, Draft, PullRequest, PullState, Status, named};
use crate::model::Result;

/// The REST API, version 2022-11-28.
pub struct GitHub;

impl Dialect for GitHub {
    fn public_host(&self) -> &'static str {
        "github.com"
    }

    fn token_variable(&self) -> &'static str {
        "GITHUB_TOKEN"
    }

    fn api_base(&self, web: &str) -> String {
        if web.ends_with("://github.com") {
            "https://api.github.com".to_owned()
        } else {
            format!("{web}/api/v3")
        }
    }

    fn headers(&self) -> &'static [(&'static str, &'static str)] {
        &[
            ("accept", "application/vnd.github+json"),
            ("x-github-api-version", "2022-11-28"),
        ]
    }

    fn merged_head(&self, api: &Api<'_>, commit: &str) -> Result<Option<String>> {
        let pulls = api.get(&format!("commits/{commit}/pulls"))?;
        let merged = pulls.as_array().into_iter().flatten().find(|pull| {
            pull["merged_at"].is_string()
                && pull["merge_commit_sha"]
                    .as_str()
                    .is_none_or(|last| last == commit)
        });
        Ok(merged
            .and_then(|pull| pull["head"]["sha"].as_str())
            .map(str::to_owned))
    }

    fn pulls(&self) -> &'static str {
        "pulls"
    }

    fn draft(&self, draft: &Draft) -> Value {
        json!({"head": draft.branch, "base": draft.base, "title": draft.title, "body": draft.body})
    }

    fn pull_request(&self, reply: &Value) -> Option<PullRequest> {
        // Entries of a list have no `merged`.
        let state = match (reply["state"].as_str()?, reply["merged_at"].is_string()) {
            (_, true) => PullState::Merged,
            ("closed", _) => PullState::Closed,
            _ => PullState::Open,
        };
        Some(PullRequest {
            number: reply["number"].as_u64()?,
            url: reply["html_url"].as_str()?.to_owned(),
            state,
        })
    }

    fn of_branch(&self, api: &Api<'_>, branch: &str) -> Result<Vec<Value>> {
        let owner = api.repository.split('/').next().unwrap_or_default();
        api.list(
            "pulls",
            &[("state", "all"), ("head", &format!("{owner}:{branch}"))],
            "",
        )
    }

    fn statuses(&self, api: &Api<'_>, commit: &str) -> Result<Vec<Status>> {
        let statuses = api.list(&format!("commits/{commit}/status"), &[], "/statuses")?;
        let runs = api.list(
            &format!("commits/{commit}/check-runs"),
            &[("filter", "latest")],
            "/check_runs",
        )?;
        Ok([
            named(&statuses, "context", "state")?,
            named(&runs, "name", "conclusion")?,
        ]
        .concat())
    }
}
