//! The requests that vend makes of GitHub and GitLab, and their replies.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{ForgeState, JobRun, Outcome};
use crate::support::rollout::{Pull, PullState};

const TIME: &str = "2026-01-01T00:00:00Z";
const GITHUB_BODY_LIMIT: usize = 65_536;

/// One request to one repository.
pub struct Call<'a> {
    pub is_github: bool,
    pub repository: &'a str,
    pub method: &'a str,
    /// Below the repository's address.
    pub path: &'a str,
    pub query: BTreeMap<String, String>,
    pub body: Value,
}

impl Call<'_> {
    /// The status and the body of the reply.
    pub fn answer(&self, forge: &mut ForgeState) -> (u16, Value) {
        let parts: Vec<&str> = self.path.split('/').collect();
        if self.is_github {
            self.as_github(&parts, forge)
        } else {
            self.as_gitlab(&parts, forge)
        }
    }

    fn as_github(&self, parts: &[&str], forge: &mut ForgeState) -> (u16, Value) {
        let reply = match (self.method, parts) {
            ("POST", ["pulls"]) => return self.open(forge),
            ("PATCH", ["pulls", number]) => self.edit(forge, number),
            ("GET", ["pulls"]) => self.pulls(forge, &self.query["head"]["acme:".len()..]),
            ("GET", ["commits", commit, "pulls"]) => self.merged_into(forge, commit),
            ("GET", ["commits", commit, "status"]) => {
                json!({"statuses": self.page(github_statuses(forge, commit))})
            }
            ("GET", ["commits", _, "check-runs"]) if forge.hides_check_runs => {
                let message = "Resource not accessible by personal access token";
                return (403, json!({"message": message}));
            }
            // Each run is in a suite of its own, so `filter=latest` leaves them all.
            ("GET", ["commits", commit, "check-runs"]) => {
                json!({"check_runs": self.page(actions_jobs(forge, commit).map(check_run))})
            }
            ("GET", ["actions", "runs"]) => {
                let runs = actions_jobs(forge, &self.query["head_sha"])
                    .filter(|_| self.query["event"] == "push")
                    .map(|(id, _)| json!({"id": id}));
                json!({"workflow_runs": self.page(runs)})
            }
            ("GET", ["actions", "runs", id, "jobs"]) => {
                let id: usize = id.parse().unwrap();
                json!({"jobs": self.page([job((id, &forge.runs[id]))])})
            }
            ("GET", ["actions", "jobs", id]) => job((
                id.parse().unwrap(),
                &forge.runs[id.parse::<usize>().unwrap()],
            )),
            _ => return (404, json!({})),
        };
        (200, reply)
    }

    fn as_gitlab(&self, parts: &[&str], forge: &mut ForgeState) -> (u16, Value) {
        let reply = match (self.method, parts) {
            ("POST", ["merge_requests"]) => return self.open(forge),
            ("PUT", ["merge_requests", number]) => self.edit(forge, number),
            ("GET", ["merge_requests"]) => self.pulls(forge, &self.query["source_branch"]),
            ("GET", ["repository", "commits", commit, "merge_requests"]) => {
                self.merged_into(forge, commit)
            }
            // Each run is in a pipeline of its own, and all pipelines are listed.
            ("GET", ["repository", "commits", commit, "statuses"]) => self.page(
                runs_on(forge, commit)
                    .filter(|(_, run)| !run.is_in_child_pipeline)
                    .map(gitlab_status),
            ),
            ("GET", ["pipelines"]) => {
                assert_eq!(self.query["source"], "parent_pipeline");
                let children =
                    runs_on(forge, &self.query["sha"]).filter(|(_, run)| run.is_in_child_pipeline);
                self.page(children.map(|(id, _)| json!({"id": id})))
            }
            ("GET", ["pipelines", id, "jobs"]) => self.page([gitlab_status((
                id.parse().unwrap(),
                &forge.runs[id.parse::<usize>().unwrap()],
            ))]),
            _ => return (404, json!({})),
        };
        (200, reply)
    }

    /// One entry on each page, to make the client turn them.
    fn page(&self, all: impl IntoIterator<Item = Value>) -> Value {
        let page: usize = self.query["page"].parse().unwrap();
        json!(all.into_iter().nth(page - 1).as_slice())
    }

    fn shown(&self, pull: &Pull) -> Value {
        let url = format!("http://forge/{}/pulls/{}", self.repository, pull.number);
        if self.is_github {
            return json!({
                "number": pull.number,
                "html_url": url,
                "state": if pull.state == PullState::Open { "open" } else { "closed" },
                "merged_at": (pull.state == PullState::Merged).then_some(TIME),
                "body": pull.body,
            });
        }
        json!({
            "iid": pull.number,
            "web_url": url,
            "state": match pull.state {
                PullState::Open => "opened",
                PullState::Merged => "merged",
                PullState::Closed => "closed",
            },
            "source_project_id": 1,
            "target_project_id": 1,
            "description": pull.body,
        })
    }

    /// A text of the request, by GitHub's name for it or by GitLab's.
    fn field(&self, github: &str, gitlab: &str) -> Option<String> {
        let key = if self.is_github { github } else { gitlab };
        self.body[key].as_str().map(str::to_owned)
    }

    fn drafted(&self, number: usize) -> Option<Pull> {
        let body = self.field("body", "description")?;
        let fits = !self.is_github || body.chars().count() <= GITHUB_BODY_LIMIT;
        if !fits || self.field("base", "target_branch")? != "main" {
            return None;
        }
        Some(Pull {
            number,
            branch: self.field("head", "source_branch")?,
            title: self.field("title", "title")?,
            body,
            state: PullState::Open,
        })
    }

    fn open(&self, forge: &mut ForgeState) -> (u16, Value) {
        let pull = match self.drafted(forge.pulls.len() + 1) {
            Some(pull) if !forge.is_down => pull,
            _ => return (if self.is_github { 422 } else { 400 }, json!({})),
        };
        let is_twin = |other: &Pull| other.branch == pull.branch && other.state == PullState::Open;
        if forge.pulls.iter().any(is_twin) {
            return (if self.is_github { 422 } else { 409 }, json!({}));
        }
        let reply = self.shown(&pull);
        forge.pulls.push(pull);
        (201, reply)
    }

    fn edit(&self, forge: &mut ForgeState, number: &str) -> Value {
        let pull = &mut forge.pulls[number.parse::<usize>().unwrap() - 1];
        pull.title = self.field("title", "title").unwrap();
        pull.body = self.field("body", "description").unwrap();
        if let Some(change) = self.field("state", "state_event") {
            assert_eq!(change, if self.is_github { "closed" } else { "close" });
            pull.state = PullState::Closed;
        }
        self.shown(pull)
    }

    fn pulls(&self, forge: &ForgeState, branch: &str) -> Value {
        assert_eq!(self.query["state"], "all");
        let own = forge.pulls.iter().filter(|pull| pull.branch == branch);
        self.page(own.map(|pull| self.shown(pull)))
    }

    fn merged_into(&self, forge: &ForgeState, commit: &str) -> Value {
        match forge.heads.get(commit) {
            Some(head) if self.is_github => json!([{"merged_at": TIME, "head": {"sha": head}}]),
            Some(head) => json!([{"state": "merged", "sha": head}]),
            None => json!([]),
        }
    }
}

/// With their ids, newest first.
fn runs_on<'a>(
    forge: &'a ForgeState,
    commit: &'a str,
) -> impl Iterator<Item = (usize, &'a JobRun)> {
    let all = forge.runs.iter().enumerate().rev();
    all.filter(move |(_, run)| run.commit == commit)
}

/// On GitHub a name that starts with a word and a `/` is a status, and any other is a job of Actions.
fn is_status(name: &str) -> bool {
    name.split(" (").next().unwrap().contains('/')
}
fn actions_jobs<'a>(
    forge: &'a ForgeState,
    commit: &'a str,
) -> impl Iterator<Item = (usize, &'a JobRun)> {
    runs_on(forge, commit).filter(|(_, run)| !is_status(&run.name))
}

/// Only the latest of each name.
fn github_statuses(forge: &ForgeState, commit: &str) -> Vec<Value> {
    let mut latest = BTreeMap::new();
    for (id, run) in runs_on(forge, commit).filter(|(_, run)| is_status(&run.name)) {
        let state = match run.outcome {
            Outcome::Passed => "success",
            Outcome::Failed | Outcome::Cancelled => "failure",
            Outcome::Running | Outcome::NeverRan | Outcome::CancelledInQueue => "pending",
        };
        let status = json!({"id": id, "context": run.name, "state": state});
        latest.entry(&run.name).or_insert(status);
    }
    latest.into_values().collect()
}

fn check_run(run: (usize, &JobRun)) -> Value {
    let mut reply = job(run);
    reply.as_object_mut().unwrap().remove("steps");
    reply["app"] = json!({"slug": "github-actions"});
    reply
}

fn job((id, run): (usize, &JobRun)) -> Value {
    let conclusion = match run.outcome {
        Outcome::Passed => Some("success"),
        Outcome::Failed => Some("failure"),
        Outcome::Cancelled | Outcome::CancelledInQueue => Some("cancelled"),
        Outcome::NeverRan => Some("skipped"),
        Outcome::Running => None,
    };
    let status = conclusion.map_or("queued", |_| "completed");
    let steps = Vec::from_iter(
        (run.outcome != Outcome::CancelledInQueue).then(|| json!({"name": "apply"})),
    );
    json!({"id": id, "name": run.name, "status": status, "conclusion": conclusion, "started_at": TIME, "completed_at": run.ended, "steps": steps})
}

fn gitlab_status((id, run): (usize, &JobRun)) -> Value {
    let status = match run.outcome {
        Outcome::Passed => "success",
        Outcome::Failed => "failed",
        Outcome::Cancelled | Outcome::CancelledInQueue => "canceled",
        Outcome::NeverRan => "manual",
        Outcome::Running => "running",
    };
    let started = (run.outcome != Outcome::CancelledInQueue).then_some(TIME);
    json!({"id": id, "name": run.name, "status": status, "pipeline_id": id, "started_at": started, "finished_at": run.ended})
}
