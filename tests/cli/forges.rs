//! Rollouts against stand-ins for GitHub and GitLab, in front of a real repository.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::rollout::{Hands, play, set_up};
use crate::support::server::Request;
use crate::support::{Dir, Reply, Server};

const TOKEN: &str = "s3cret-token";

#[derive(Default)]
struct Books {
    /// Branch, state in GitLab's words, and description.
    pulls: Vec<(String, &'static str, String)>,
    statuses: BTreeMap<(String, String), bool>,
    is_down: bool,
}

struct StandIn {
    project: Dir,
    books: Arc<Mutex<Books>>,
}

fn answer(books: &mut Books, request: &Request, is_github: bool) -> Reply {
    let url = url::Url::parse(&format!("http://forge{}", request.path)).unwrap();
    let query: BTreeMap<_, _> = url.query_pairs().into_owned().collect();
    let path = url.path().strip_prefix(if is_github { "/repos/acme/live/" } else { "/projects/acme%2Flive/" }).unwrap();
    if request.headers["authorization"] != format!("Bearer {TOKEN}") {
        return Reply::new(401, "{}");
    }
    let pull = |number: usize, state: &str| match is_github {
        true => {
            json!({"number": number, "html_url": format!("http://forge/pull/{number}"), "state": if state == "opened" { "open" } else { "closed" }, "merged_at": (state == "merged").then_some("2026-01-01T00:00:00Z")})
        }
        false => {
            json!({"iid": number, "web_url": format!("http://forge/merge_requests/{number}"), "state": state, "source_project_id": 1, "target_project_id": 1})
        }
    };
    // One entry on each page, to make the client turn them.
    let page = |all: Vec<Value>| Vec::from_iter(all.into_iter().nth(query["page"].parse::<usize>().unwrap() - 1));
    let statuses = |keep: fn(&str) -> bool, entry: fn(&str, bool) -> Value| {
        let own = books.statuses.iter().filter(|((commit, name), _)| path.contains(commit) && keep(name));
        page(own.map(|((_, name), passed)| entry(name, *passed)).collect())
    };
    let reply = match (request.method.as_str(), path.rsplit('/').next().unwrap(), is_github) {
        ("POST", "pulls", true) | ("POST", "merge_requests", false) => {
            let draft: Value = serde_json::from_slice(&request.body).unwrap();
            let [head, base, body] =
                if is_github { ["head", "base", "body"] } else { ["source_branch", "target_branch", "description"] };
            let Some(branch) =
                draft[head].as_str().filter(|_| draft[base] == "main" && draft["title"].is_string() && !books.is_down)
            else {
                return Reply::new(if is_github { 422 } else { 400 }, "{}");
            };
            if books.pulls.iter().any(|(other, state, _)| other == branch && *state == "opened") {
                return Reply::new(if is_github { 422 } else { 409 }, "{}");
            }
            books.pulls.push((branch.to_owned(), "opened", draft[body].as_str().unwrap().to_owned()));
            return Reply::new(201, pull(books.pulls.len(), "opened").to_string());
        }
        ("GET", "pulls", true) | ("GET", "merge_requests", false) => {
            let branch = if is_github { query["head"].strip_prefix("acme:").unwrap() } else { &query["source_branch"] };
            let own = books.pulls.iter().zip(1..).filter(|((other, ..), _)| other == branch && query["state"] == "all");
            json!(page(own.map(|((_, state, _), number)| pull(number, state)).collect()))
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
    fn start(forge: &'static str) -> Self {
        let (project, books) = (Dir::project(), Arc::<Mutex<Books>>::default());
        let (origin, shared) = (project.beside("origin"), books.clone());
        let server = Server::start(move |request| answer(&mut shared.lock().unwrap(), request, forge == "github"));
        origin.git("init -q --bare -b main");
        project
            .git(&format!("config --global url.{}.insteadOf git@forge.invalid:acme/live.git", origin.path.display()));
        set_up(&project, "git@forge.invalid:acme/live.git", &format!("forge: {forge}, api: '{}'", server.url));
        Self { project, books }
    }
}

impl Hands for StandIn {
    fn squash(&self, number: usize) {
        let (branch, state, _) = &mut self.books.lock().unwrap().pulls[number - 1];
        let origin = self.project.beside("origin");
        let commit = origin.git(&format!("commit-tree -p main -m Squashed {branch}^{{tree}}"));
        origin.git(&format!("update-ref refs/heads/main {commit}"));
        origin.git(&format!("branch -D {branch}"));
        *state = "merged";
    }

    fn set_open(&self, number: usize, open: bool) {
        self.books.lock().unwrap().pulls[number - 1].1 = if open { "opened" } else { "closed" };
    }

    fn status(&self, commit: &str, name: &str, passed: bool) {
        self.books.lock().unwrap().statuses.insert((commit.to_owned(), name.to_owned()), passed);
    }
}

#[test]
fn a_rollout_runs_to_its_end_on_each() {
    for forge in ["github", "gitlab"].map(StandIn::start) {
        play(&forge.project, TOKEN, &forge);
        let description = &forge.books.lock().unwrap().pulls[1].2;
        for part in ["vpc in dev/rest", "has run\n\n- dev/canary", "major: input", "to prod: prod/a"] {
            assert!(description.contains(part), "{description}");
        }
    }
}

#[test]
fn a_branch_left_by_a_failed_run_is_opened_and_never_overwritten() {
    let forge = StandIn::start("github");
    let (project, line) = (forge.project.with("TOKEN", TOKEN), "rollout vpc 1.1.0 --mode apply");
    forge.books.lock().unwrap().is_down = true;
    project.vend(line).exits(1).says("the branch is kept");
    forge.books.lock().unwrap().is_down = false;
    let origin = project.beside("origin");
    let branch = origin.git("for-each-ref --format=%(refname) refs/heads/vend");
    let pushed = origin.git(&format!("rev-parse {branch}"));
    let foreign = origin.git("commit-tree -p main -m Mine main^{tree}");
    origin.git(&format!("update-ref {branch} {foreign}"));
    project.vend(line).exits(1).says("other changes");
    origin.git(&format!("update-ref {branch} {pushed} {foreign}"));
    project.vend(line).ok().says("Opened");
    assert_eq!(origin.git(&format!("rev-parse {branch}")), pushed);
}
