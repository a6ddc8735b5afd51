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
    let query: BTreeMap<_, _> = url.query_pairs().into_owned().collect();
    let below = url
        .path()
        .strip_prefix(if is_github {
            "/repos/acme/"
        } else {
            "/projects/acme%2F"
        })
        .unwrap();
    let (name, path) = below.split_once('/').unwrap();
    let forge_state = repositories.entry(name.to_owned()).or_default();
    if request.headers["authorization"] != format!("Bearer {TOKEN}") {
        return Reply::new(401, "{}");
    }
    let pull = |number: usize, state: &str| match is_github {
        true => {
            json!({"number": number, "html_url": format!("http://forge/{name}/pulls/{number}"), "state": if state == "opened" { "open" } else { "closed" }, "merged_at": (state == "merged").then_some("2026-01-01T00:00:00Z")})
        }
        false => {
            json!({"iid": number, "web_url": format!("http://forge/{name}/pulls/{number}"), "state": state, "source_project_id": 1, "target_project_id": 1})
        }
    };
    // One entry on each page, to make the client turn them.
    let page = |all: Vec<Value>| {
        Vec::from_iter(
            all.into_iter()
                .nth(query["page"].parse::<usize>().unwrap() - 1),
        )
    };
    let statuses = |keep: fn(&str) -> bool, entry: fn(&str, bool) -> Value| {
        let own = forge_state
            .statuses
            .iter()
            .filter(|((commit, name), _)| path.contains(commit) && keep(name));
        page(
            own.map(|((_, name), passed)| entry(name, *passed))
                .collect(),
        )
    };
    let reply = match (
        request.method.as_str(),
        path.rsplit('/').next().unwrap(),
        is_github,
    ) {
        ("POST", "pulls", true) | ("POST", "merge_requests", false) => {
            let draft: Value = serde_json::from_slice(&request.body).unwrap();
            let [head, base, body] = if is_github {
                ["head", "base", "body"]
            } else {
                ["source_branch", "target_branch", "description"]
            };
            let Some(branch) = draft[head].as_str().filter(|_| {
                draft[base] == "main" && draft["title"].is_string() && !forge_state.is_down
            }) else {
                return Reply::new(if is_github { 422 } else { 400 }, "{}");
            };
            if forge_state
                .pulls
                .iter()
                .any(|(other, state, _)| other == branch && *state == "opened")
            {
                return Reply::new(if is_github { 422 } else { 409 }, "{}");
            }
            forge_state.pulls.push((
                branch.to_owned(),
                "opened",
                draft[body].as_str().unwrap().to_owned(),
            ));
            forge_state
                .titles
                .push(draft["title"].as_str().unwrap().to_owned());
            return Reply::new(201, pull(forge_state.pulls.len(), "opened").to_string());
        }
        ("GET", "pulls", true) | ("GET", "merge_requests", false) => {
            let branch = if is_github {
                query["head"].strip_prefix("acme:").unwrap()
            } else {
                &query["source_branch"]
            };
            let own = forge_state
                .pulls
                .iter()
                .zip(1..)
                .filter(|((other, ..), _)| other == branch && query["state"] == "all");
            json!(page(
                own.map(|((_, state, _), number)| pull(number, state))
                    .collect()
            ))
        }
        ("GET", "status", true) => {
            json!({"statuses": statuses(|name| name != "apply", |name, passed| json!({"context": name, "state": if passed { "success" } else { "failure" }}))})
        }
        ("GET", "check-runs", true) => {
            json!({"check_runs": statuses(|name| name == "apply", |name, passed| json!({"name": name, "status": "completed", "conclusion": if passed { "success" } else { "failure" }}))})
        }
        ("GET", "statuses", false) => json!(statuses(
            |_| true,
            |name, passed| json!({"name": name, "status": if passed { "success" } else { "failed" }})
        )),
        _ => return Reply::new(404, "{}"),
    };
    Reply::new(200, reply.to_string())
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
