//! Stand-ins for GitHub and GitLab, in front of real repositories.

mod api;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use serde_json::Value;

use self::api::Call;
use super::rollout::{Host, HostedRepository, Pull, PullState};
use super::server::Request;
use super::{Dir, Reply, Server};

const TOKEN: &str = "s3cret-token";

#[derive(Default)]
pub struct ForgeState {
    pub pulls: Vec<Pull>,
    /// Oldest first.
    pub runs: Vec<JobRun>,
    /// The head of the pull request that each commit merged.
    pub heads: BTreeMap<String, String>,
    pub is_down: bool,
    /// As GitHub does from a fine-grained token.
    pub hides_check_runs: bool,
    pub renamed_to: Option<String>,
    pub exchanges: Vec<Exchange>,
}

/// One run of a job. A commit can have several under one name.
pub struct JobRun {
    pub commit: String,
    pub name: String,
    pub outcome: Outcome,
    pub ended: Option<String>,
    /// On GitLab only.
    pub is_in_child_pipeline: bool,
}

impl JobRun {
    pub fn new(commit: &str, name: &str, outcome: Outcome) -> Self {
        Self {
            commit: commit.to_owned(),
            name: name.to_owned(),
            outcome,
            ended: None,
            is_in_child_pipeline: false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Passed,
    Failed,
    Cancelled,
    CancelledInQueue,
    Running,
    NeverRan,
}

/// A request that was carried out, with its reply.
#[derive(Clone)]
pub struct Exchange {
    pub method: String,
    /// Below the repository's address.
    pub path: String,
    pub query: BTreeMap<String, String>,
    pub body: Value,
    pub status: u16,
    pub reply: Value,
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
    let (repository, path) = url.path()[owner.len()..].split_once('/').unwrap();
    assert!(url.path().starts_with(owner), "{url}");
    let state = repositories.entry(repository.to_owned()).or_default();
    if request.headers["authorization"] != format!("Bearer {TOKEN}") {
        return Reply::new(401, "{}");
    }
    if let Some(name) = &state.renamed_to {
        let status = if request.method == "GET" { 301 } else { 307 };
        return Reply::new(status, "{}")
            .header("Location", &request.path.replacen(repository, name, 1));
    }
    let call = Call {
        is_github,
        repository,
        method: &request.method,
        path,
        query: url.query_pairs().into_owned().collect(),
        body: serde_json::from_slice(&request.body).unwrap_or_default(),
    };
    let (status, reply) = call.answer(state);
    let text = reply.to_string();
    if status < 300 {
        state.exchanges.push(Exchange {
            method: request.method.clone(),
            path: path.to_owned(),
            query: call.query,
            body: call.body,
            status,
            reply,
        });
    }
    Reply::new(status, text)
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

    fn pulls(&self) -> Vec<Pull> {
        self.host
            .with_state(&self.name, |forge_state| forge_state.pulls.clone())
    }

    fn squash(&self, number: usize) {
        self.host.with_state(&self.name, |forge_state| {
            let pull = &mut forge_state.pulls[number - 1];
            let branch = &pull.branch;
            let commit = self.origin.git(&format!(
                "commit-tree -p main -m Squashed {branch}^{{tree}}"
            ));
            self.origin
                .git(&format!("update-ref refs/heads/main {commit}"));
            forge_state
                .heads
                .insert(commit, self.origin.git(&format!("rev-parse {branch}")));
            self.origin.git(&format!("branch -D {branch}"));
            pull.state = PullState::Merged;
        });
    }

    fn set_open(&self, number: usize, open: bool) {
        self.host.with_state(&self.name, |forge_state| {
            forge_state.pulls[number - 1].state = if open {
                PullState::Open
            } else {
                PullState::Closed
            }
        });
    }

    fn status(&self, commit: &str, name: &str, passed: bool) {
        self.host.with_state(&self.name, |forge_state| {
            forge_state.runs.push(JobRun::new(
                commit,
                name,
                if passed {
                    Outcome::Passed
                } else {
                    Outcome::Failed
                },
            ));
        });
    }
}
