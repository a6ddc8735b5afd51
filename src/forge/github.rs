//! GitHub and GitHub Enterprise.

use super::Labelling;
use serde_json::{Value, json};

use super::{Api, Dialect, PullRequest, PullRequestDraft, PullState, Status, named};
use crate::model::{Cause, Diagnostic, Result};
use crate::sys::http::Method;

const SUITES_LISTED: usize = 1000;
/// The events whose workflow runs may be applies. Scheduled runs are left out, since there are so
/// many that they would hide the others.
const APPLYING_EVENTS: [&str; 4] = ["push", "pull_request", "workflow_dispatch", "workflow_run"];

pub struct GitHub;

impl Dialect for GitHub {
    fn is_public_host(&self, host: &str) -> bool {
        host == "github.com" || host.ends_with(".ghe.com")
    }

    fn token_variable(&self) -> &'static str {
        "GITHUB_TOKEN"
    }

    fn api_base(&self, web: &str) -> String {
        if web.ends_with("://github.com") || web.ends_with(".ghe.com") {
            web.replacen("://", "://api.", 1)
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

    fn draft(&self, draft: &PullRequestDraft) -> Value {
        json!({"head": draft.branch, "base": draft.base, "title": draft.title, "body": draft.body, "draft": draft.needs_edits})
    }

    fn edit(&self, draft: &PullRequestDraft, state: PullState) -> (Method, Value) {
        let mut body = json!({"title": draft.title, "body": draft.body});
        if state == PullState::Closed {
            body["state"] = "closed".into();
        }
        (Method::PATCH, body)
    }

    fn labelling(
        &self,
        api: &Api<'_>,
        number: u64,
        labels: &[String],
        how: Labelling,
    ) -> Result<Vec<(Method, String, Value)>> {
        let path = format!("issues/{number}/labels");
        if how == Labelling::Add {
            return Ok(vec![(Method::POST, path, json!({"labels": labels}))]);
        }
        let present = api.get(&path)?;
        let names = || {
            present
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(|label| label["name"].as_str())
        };
        let is_ours = |name: &&str| labels.iter().any(|label| label.eq_ignore_ascii_case(name));
        let others: Vec<&str> = names().filter(|name| !is_ours(name)).collect();
        Ok(Vec::from_iter(
            names()
                .any(|name| is_ours(&name))
                .then(|| (Method::PUT, path, json!({"labels": others}))),
        ))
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
            body: reply["body"].as_str().unwrap_or_default().to_owned(),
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
        let mut runs = check_runs(api, commit)?;
        for run in runs
            .iter_mut()
            .filter(|run| run["conclusion"] == "cancelled")
        {
            if never_started(api, run)? {
                run["conclusion"] = "skipped".into();
            }
        }
        Ok([
            named(&statuses, "context", "state")?,
            named(&runs, "name", "conclusion")?,
        ]
        .concat())
    }
}

/// Whether a GitHub Actions job never started. A job has a starting time from the moment that it is
/// queued, so this looks at the job's steps.
fn never_started(api: &Api<'_>, run: &Value) -> Result<bool> {
    if run["app"]["slug"] != "github-actions" {
        return Ok(run["started_at"].is_null() || run["steps"] == json!([]));
    }
    match api.get(&format!("actions/jobs/{}", run["id"])) {
        Err(error) if error.has_cause(Cause::Forbidden) => Ok(false),
        job => Ok(job?["steps"] == json!([])),
    }
}

/// The check runs of a commit. A fine-grained token may not read check runs, and GitHub lists only
/// those of a commit's newest suites. In both cases this reads the jobs of Actions instead.
fn check_runs(api: &Api<'_>, commit: &str) -> Result<Vec<Value>> {
    let mut runs = match api.list(
        &format!("commits/{commit}/check-runs"),
        &[("filter", "latest")],
        "/check_runs",
    ) {
        Ok(runs) if runs.len() < SUITES_LISTED => return Ok(runs),
        Ok(runs) => runs,
        Err(error) if error.has_cause(Cause::Forbidden) => Vec::new(),
        Err(error) => return Err(error),
    };
    match jobs(api, commit) {
        Ok(jobs) => runs.extend(jobs),
        Err(error) if error.has_cause(Cause::Forbidden) => api.warn(
            Diagnostic::warning(
                "the token may not read the jobs of Actions, so their applies are not seen",
            )
            .hint("give it read access to Actions"),
        ),
        Err(error) => return Err(error),
    }
    Ok(runs)
}

fn jobs(api: &Api<'_>, commit: &str) -> Result<Vec<Value>> {
    let mut jobs = Vec::new();
    for event in APPLYING_EVENTS {
        for run in api.list(
            "actions/runs",
            &[("head_sha", commit), ("event", event)],
            "/workflow_runs",
        )? {
            jobs.extend(api.list(
                &format!("actions/runs/{}/jobs", run["id"]),
                &[("filter", "latest")],
                "/jobs",
            )?);
        }
    }
    Ok(jobs)
}
