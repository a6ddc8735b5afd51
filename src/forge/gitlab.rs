use super::Labelling;
use serde_json::{Value, json};

use super::{Api, Dialect, PullRequest, PullRequestDraft, PullState, Status, named};
use crate::model::Result;
use crate::sys::http::Method;

pub struct GitLab;

impl Dialect for GitLab {
    fn is_public_host(&self, host: &str) -> bool {
        host == "gitlab.com"
    }

    fn has_subgroups(&self) -> bool {
        true
    }

    fn token_variable(&self) -> &'static str {
        "GITLAB_TOKEN"
    }

    fn api_base(&self, web: &str) -> String {
        format!("{web}/api/v4")
    }

    fn repository_path(&self, repository: &str) -> String {
        format!("projects/{}", repository.replace('/', "%2F"))
    }

    fn merged_head(&self, api: &Api<'_>, commit: &str) -> Result<Option<String>> {
        let requests = api.get(&format!("repository/commits/{commit}/merge_requests"))?;
        let merged = requests
            .as_array()
            .into_iter()
            .flatten()
            .find(|request| request["state"] == "merged" && ends_in(request, commit));
        Ok(merged
            .and_then(|request| request["sha"].as_str())
            .map(str::to_owned))
    }

    fn pulls(&self) -> &'static str {
        "merge_requests"
    }

    fn draft(&self, draft: &PullRequestDraft) -> Value {
        json!({
            "source_branch": draft.branch,
            "target_branch": draft.base,
            "title": draft.marked_title("Draft: "),
            "description": draft.body,
        })
    }

    fn edit(&self, draft: &PullRequestDraft, state: PullState) -> (Method, Value) {
        let mut body = json!({"title": draft.marked_title("Draft: "), "description": draft.body});
        if state == PullState::Closed {
            body["state_event"] = "close".into();
        }
        (Method::PUT, body)
    }

    fn labelling(
        &self,
        _: &Api<'_>,
        number: u64,
        labels: &[String],
        how: Labelling,
    ) -> Result<Vec<(Method, String, Value)>> {
        let key = if how == Labelling::Add {
            "add_labels"
        } else {
            "remove_labels"
        };
        Ok(vec![(
            Method::PUT,
            format!("merge_requests/{number}"),
            json!({key: labels.join(",")}),
        )])
    }

    fn pull_request(&self, reply: &Value) -> Option<PullRequest> {
        let state = match reply["state"].as_str()? {
            "merged" => PullState::Merged,
            "closed" => PullState::Closed,
            _ => PullState::Open,
        };
        Some(PullRequest {
            number: reply["iid"].as_u64()?,
            url: reply["web_url"].as_str()?.to_owned(),
            state,
            body: reply["description"].as_str().unwrap_or_default().to_owned(),
        })
    }

    fn of_branch(&self, api: &Api<'_>, branch: &str) -> Result<Vec<Value>> {
        let mut all = api.list(
            "merge_requests",
            &[("state", "all"), ("source_branch", branch)],
            "",
        )?;
        // A fork may have a branch of the same name.
        all.retain(|request| {
            let projects = request
                .get("source_project_id")
                .zip(request.get("target_project_id"));
            projects.is_none_or(|(source, target)| source == target)
        });
        Ok(all)
    }

    fn statuses(&self, api: &Api<'_>, commit: &str) -> Result<Vec<Status>> {
        let mut jobs = api.list(&format!("repository/commits/{commit}/statuses"), &[], "")?;
        // A commit's statuses leave out the jobs of child pipelines.
        for child in api.list(
            "pipelines",
            &[("sha", commit), ("source", "parent_pipeline")],
            "",
        )? {
            jobs.extend(api.list(&format!("pipelines/{}/jobs", child["id"]), &[], "")?);
        }
        for job in jobs
            .iter_mut()
            .filter(|job| job["status"] == "canceled" && job["started_at"].is_null())
        {
            job["status"] = "skipped".into();
        }
        named(&jobs, "name", "status")
    }
}

/// Whether `commit` is the last commit that a merge request added. After a fast-forward merge, an
/// earlier commit of the request may have other pins than the head that was applied.
fn ends_in(request: &Value, commit: &str) -> bool {
    request.get("merge_commit_sha").is_none()
        || ["merge_commit_sha", "squash_commit_sha", "sha"]
            .iter()
            .any(|key| request[key] == commit)
}
