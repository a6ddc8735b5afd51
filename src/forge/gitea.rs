//! Gitea and Forgejo, whose pull requests have GitHub's shape.

use super::Labelling;
use serde_json::Value;
use serde_json::json;

use super::github::GitHub;
use super::{Api, Dialect, PullRequest, PullRequestDraft, PullState, Status, named};
use crate::model::Result;
use crate::sys::http::Method;

const DRAFT_MARK: &str = "WIP: ";

pub struct Gitea;

impl Dialect for Gitea {
    fn is_public_host(&self, host: &str) -> bool {
        matches!(host, "codeberg.org" | "gitea.com")
    }

    fn token_variable(&self) -> &'static str {
        "GITEA_TOKEN"
    }

    fn api_base(&self, web: &str) -> String {
        format!("{web}/api/v1")
    }

    fn page_size(&self) -> (&'static str, &'static str) {
        ("limit", "50")
    }

    fn merged_head(&self, api: &Api<'_>, commit: &str) -> Result<Option<String>> {
        let Some(number) = api.get(&format!("commits/{commit}/pull"))?["number"].as_u64() else {
            return Ok(None);
        };
        // The pull request's own `head` follows its branch even after the merge. This ref stays where it was.
        let refs = api.get(&format!("git/refs/pull/{number}/head"))?;
        Ok(refs[0]["object"]["sha"].as_str().map(str::to_owned))
    }

    fn pulls(&self) -> &'static str {
        GitHub.pulls()
    }

    fn draft(&self, draft: &PullRequestDraft) -> Value {
        json!({"head": draft.branch, "base": draft.base, "title": draft.marked_title(DRAFT_MARK), "body": draft.body})
    }

    fn edit(&self, draft: &PullRequestDraft, state: PullState) -> (Method, Value) {
        let (method, mut body) = GitHub.edit(draft, state);
        body["title"] = draft.marked_title(DRAFT_MARK).into();
        (method, body)
    }

    fn labelling(
        &self,
        api: &Api<'_>,
        number: u64,
        labels: &[String],
        how: Labelling,
    ) -> Result<Vec<(Method, String, Value)>> {
        GitHub.labelling(api, number, labels, how)
    }

    fn pull_request(&self, reply: &Value) -> Option<PullRequest> {
        GitHub.pull_request(reply)
    }

    /// The pull requests from a branch. Gitea ignores a filter by branch, so this lists all pull
    /// requests and compares their labels, which outlive a deleted branch.
    fn of_branch(&self, api: &Api<'_>, branch: &str) -> Result<Vec<Value>> {
        let mut all = api.list("pulls", &[("state", "all")], "")?;
        all.retain(|pull| {
            pull["head"]["label"] == branch && pull["head"]["repo_id"] == pull["base"]["repo_id"]
        });
        Ok(all)
    }

    /// The statuses of a commit. They are read one by one, because Gitea's combined state covers
    /// only the first page.
    fn statuses(&self, api: &Api<'_>, commit: &str) -> Result<Vec<Status>> {
        let mut statuses = api.list(&format!("commits/{commit}/status"), &[], "/statuses")?;
        for status in &mut statuses {
            if never_ran(api, commit, status)? {
                status["status"] = "skipped".into();
            }
        }
        named(&statuses, "context", "status")
    }
}

/// Whether a status belongs to a job that never ran. Gitea reports a skipped job as a success and a
/// cancelled job as a failure, so only the description tells. A cancelled job did run if its
/// previous status says that it started.
fn never_ran(api: &Api<'_>, commit: &str, status: &Value) -> Result<bool> {
    if status["description"] != "Has been cancelled" {
        return Ok(status["description"] == "Has been skipped");
    }
    let all = api.list(&format!("commits/{commit}/statuses"), &[], "")?;
    let earlier = all.iter().filter(|other| {
        other["context"] == status["context"] && other["id"].as_u64() < status["id"].as_u64()
    });
    let previous = earlier.max_by_key(|other| other["id"].as_u64());
    Ok(previous.is_none_or(|previous| {
        previous["description"] != "Has started running" && previous["description"] != "In progress"
    }))
}
