//! Stand-ins for GitHub and GitLab, in front of real repositories.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::rollout::{Host, HostedRepository};
use super::server::Request;
use super::{Dir, Reply, Server};

const TOKEN: &str = "s3cret-token";

#[derive(Default)]
pub struct ForgeState {
    /// Branch, state in GitLab's words, and description.
    pub pulls: Vec<(String, &'static str, String)>,
    pub titles: Vec<String>,
    statuses: BTreeMap<(String, String), bool>,
    /// The head of the pull request that each commit merged.
    heads: BTreeMap<String, String>,
    pub is_down: bool,
}

type Repositories = Arc<Mutex<BTreeMap<String, ForgeState>>>;

type ReplyFilter = Box<dyn FnMut(Reply) -> Reply + Send>;

pub struct StandIn {
    forge: &'static str,
    server: Server,
    repositories: Repositories,
    reply_filter: Arc<Mutex<ReplyFilter>>,
}

struct Repository<'a> {
    host: &'a StandIn,
    origin: Dir,
    name: String,
}

fn answer(
    repositories: &mut BTreeMap<String, ForgeState>,
    request: &Request,
    is_github: bool,
) -> Reply {
    let url = url::Url::parse(&format!("http://forge{}", request.path)).unwrap();
    let owner = if is_github {
        "/repos/acme/"
    } else {
        "/projects/acme%2F"
    };
    let (name, path) = url
        .path()
        .strip_prefix(owner)
        .unwrap()
        .split_once('/')
        .unwrap();
    let state = repositories.entry(name.to_owned()).or_default();
    if request.headers["authorization"] != format!("Bearer {TOKEN}") {
        return Reply::new(401, "{}");
    }
    let call = Call {
        is_github,
        name,
        path,
        query: url.query_pairs().into_owned().collect(),
    };
    let reply = match (
        request.method.as_str(),
        path.rsplit('/').next().unwrap(),
        is_github,
    ) {
        ("POST", "pulls", true) | ("POST", "merge_requests", false) => {
            return call.open(state, &serde_json::from_slice(&request.body).unwrap());
        }
        ("GET", "pulls", true) | ("GET", "merge_requests", false) if path.contains("commits/") => {
            call.merged_into(state)
        }
        ("GET", "pulls", true) | ("GET", "merge_requests", false) => call.pulls(state),
        ("GET", "status", true) => json!({"statuses": call.statuses(state, github_status)}),
        ("GET", "check-runs", true) => {
            json!({"check_runs": call.statuses(state, github_check_run)})
        }
        ("GET", "statuses", false) => call.statuses(state, gitlab_status),
        _ => return Reply::new(404, "{}"),
    };
    Reply::new(200, reply.to_string())
}

/// One request to one repository.
struct Call<'a> {
    is_github: bool,
    name: &'a str,
    path: &'a str,
    query: BTreeMap<String, String>,
}

impl Call<'_> {
    /// One entry on each page, to make the client turn them.
    fn page(&self, mut all: impl Iterator<Item = Value>) -> Value {
        json!(
            all.nth(self.query["page"].parse::<usize>().unwrap() - 1)
                .as_slice()
        )
    }

    fn pull(&self, number: usize, state: &str) -> Value {
        let url = format!("http://forge/{}/pulls/{number}", self.name);
        if self.is_github {
            return json!({
                "number": number,
                "html_url": url,
                "state": if state == "opened" { "open" } else { "closed" },
                "merged_at": (state == "merged").then_some("2026-01-01T00:00:00Z"),
            });
        }
        json!({
            "iid": number,
            "web_url": url,
            "state": state,
            "source_project_id": 1,
            "target_project_id": 1,
        })
    }

    fn open(&self, forge: &mut ForgeState, draft: &Value) -> Reply {
        let [head, base, body] = if self.is_github {
            ["head", "base", "body"]
        } else {
            ["source_branch", "target_branch", "description"]
        };
        let is_valid =
            draft[head].is_string() && draft[base] == "main" && draft["title"].is_string();
        if !is_valid || forge.is_down {
            return Reply::new(if self.is_github { 422 } else { 400 }, "{}");
        }
        let text = |key: &str| draft[key].as_str().unwrap().to_owned();
        if forge
            .pulls
            .iter()
            .any(|(branch, state, _)| *branch == text(head) && *state == "opened")
        {
            return Reply::new(if self.is_github { 422 } else { 409 }, "{}");
        }
        forge.pulls.push((text(head), "opened", text(body)));
        forge.titles.push(text("title"));
        Reply::new(201, self.pull(forge.pulls.len(), "opened").to_string())
    }

    fn pulls(&self, forge: &ForgeState) -> Value {
        let branch = if self.is_github {
            self.query["head"].strip_prefix("acme:").unwrap()
        } else {
            &self.query["source_branch"]
        };
        let own = forge
            .pulls
            .iter()
            .zip(1..)
            .filter(|((other, ..), _)| other == branch && self.query["state"] == "all");
        self.page(own.map(|((_, state, _), number)| self.pull(number, state)))
    }

    fn merged_into(&self, forge: &ForgeState) -> Value {
        let heads = forge
            .heads
            .iter()
            .filter(|(commit, _)| self.path.contains(*commit));
        let pull = |(_, head)| {
            if self.is_github {
                json!({"merged_at": "2026-01-01T00:00:00Z", "head": {"sha": head}})
            } else {
                json!({"state": "merged", "sha": head})
            }
        };
        heads.map(pull).collect()
    }

    fn statuses(&self, forge: &ForgeState, entry: fn(&str, bool) -> Option<Value>) -> Value {
        let own = forge
            .statuses
            .iter()
            .filter(|((commit, _), _)| self.path.contains(commit));
        self.page(own.filter_map(|((_, name), passed)| entry(name, *passed)))
    }
}

/// On GitHub `apply` is a check run, and all others are statuses.
fn github_status(name: &str, passed: bool) -> Option<Value> {
    let state = if passed { "success" } else { "failure" };
    (name != "apply").then(|| json!({"context": name, "state": state}))
}

fn github_check_run(name: &str, passed: bool) -> Option<Value> {
    let conclusion = if passed { "success" } else { "failure" };
    (name == "apply")
        .then(|| json!({"name": name, "status": "completed", "conclusion": conclusion}))
}

fn gitlab_status(name: &str, passed: bool) -> Option<Value> {
    Some(json!({"name": name, "status": if passed { "success" } else { "failed" }}))
}

impl StandIn {
    pub fn start(forge: &'static str) -> Self {
        let repositories = Repositories::default();
        let reply_filter = Arc::new(Mutex::<ReplyFilter>::new(Box::new(|reply| reply)));
        let forge_state = repositories.clone();
        let filter = reply_filter.clone();
        let server = Server::start(move |request| {
            let reply = answer(&mut forge_state.lock().unwrap(), request, forge == "github");
            filter.lock().unwrap()(reply)
        });
        Self {
            forge,
            server,
            repositories,
            reply_filter,
        }
    }

    /// From now on each reply passes through `reply_filter`, after its request has taken effect.
    pub fn filter_replies(&self, reply_filter: impl FnMut(Reply) -> Reply + Send + 'static) {
        *self.reply_filter.lock().unwrap() = Box::new(reply_filter);
    }

    pub fn with_state<T>(&self, name: &str, work: impl FnOnce(&mut ForgeState) -> T) -> T {
        work(
            self.repositories
                .lock()
                .unwrap()
                .entry(name.to_owned())
                .or_default(),
        )
    }
}

impl Host for StandIn {
    fn settings(&self) -> String {
        format!("forge: {}, api: '{}'", self.forge, self.server.url)
    }

    fn token(&self) -> &str {
        TOKEN
    }

    fn repository(&self, dir: &Dir, name: &str) -> Box<dyn HostedRepository + '_> {
        let repository = Repository {
            host: self,
            origin: dir.beside(&format!("{name}.git")),
            name: name.to_owned(),
        };
        repository.origin.git("init -q --bare -b main");
        dir.git(&format!(
            "config --global url.{}.insteadOf {}",
            repository.origin.path.display(),
            repository.url()
        ));
        repository.publish(dir);
        Box::new(repository)
    }
}

impl HostedRepository for Repository<'_> {
    fn url(&self) -> String {
        format!("git@forge.invalid:acme/{}.git", self.name)
    }

    fn squash(&self, number: usize) {
        self.host.with_state(&self.name, |forge_state| {
            let (branch, state, _) = &mut forge_state.pulls[number - 1];
            let commit = self.origin.git(&format!(
                "commit-tree -p main -m Squashed {branch}^{{tree}}"
            ));
            self.origin
                .git(&format!("update-ref refs/heads/main {commit}"));
            forge_state
                .heads
                .insert(commit, self.origin.git(&format!("rev-parse {branch}")));
            self.origin.git(&format!("branch -D {branch}"));
            *state = "merged";
        });
    }

    fn set_open(&self, number: usize, open: bool) {
        self.host.with_state(&self.name, |forge_state| {
            forge_state.pulls[number - 1].1 = if open { "opened" } else { "closed" }
        });
    }

    fn status(&self, commit: &str, name: &str, passed: bool) {
        self.host.with_state(&self.name, |forge_state| {
            forge_state
                .statuses
                .insert((commit.to_owned(), name.to_owned()), passed)
        });
    }
}
