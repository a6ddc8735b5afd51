//! Runs a generated job's own scripts, in a checkout made as its forge makes it.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::programs::tool;
use crate::support::{Dir, Run};

/// What starts a job.
#[derive(Clone, Copy, PartialEq)]
pub enum Event {
    /// Of the branch `topic`.
    PullRequest,
    /// With the commits of `topic` rebased on `main`.
    MergeQueue,
    Schedule,
    ByHand,
}

/// A machine that keeps nothing between jobs but their cache.
pub struct Runner {
    pub ci: &'static str,
    /// Has the job files, and `origin`.
    pub project: Dir,
    /// The forge's variables and secrets.
    pub variables: BTreeMap<&'static str, String>,
    /// Where the branch `topic` is, if not in the project itself.
    pub fork: Option<String>,
}

impl Runner {
    /// None if the event does not start the job.
    pub fn run(&self, job: &str, event: Event) -> Option<Run> {
        let work = self.project.beside("work");
        if self.ci == "gitlab" {
            work.git("init -q");
            work.git("clean -qffdx -e .vend-ci");
            work.remove(".git");
            return self.on_gitlab(&work, job, event);
        }
        self.project.beside("").remove("work");
        self.on_actions(&self.project.beside("work"), job, event)
    }

    fn read(&self, file: &str) -> Value {
        let json = self
            .project
            .run(tool("yq"), &format!("-o json . {file}"))
            .ok()
            .stdout;
        serde_json::from_str(&json).unwrap()
    }

    fn origin(&self) -> String {
        self.project.git("config remote.origin.url")
    }

    fn on_actions(&self, work: &Dir, name: &str, event: Event) -> Option<Run> {
        let file = if name == "train" {
            "vend-train"
        } else {
            "vend"
        };
        let workflow = self.read(&format!(".{}/workflows/{file}.yml", self.ci));
        let event_name = match event {
            Event::PullRequest => "pull_request",
            Event::MergeQueue => "merge_group",
            Event::Schedule => "schedule",
            Event::ByHand => "workflow_dispatch",
        };
        let job = &workflow["jobs"][name];
        workflow["on"].get(event_name)?;
        if !job["if"]
            .as_str()
            .is_none_or(|test| holds(test, &[("github.event_name", event_name)]))
        {
            return None;
        }
        let temp = work.beside("temp");
        temp.write("path", "").write("env", "");
        let shell = work
            .with("GITHUB_EVENT_NAME", event_name)
            .with("RUNNER_TEMP", temp.path.display())
            .with("GITHUB_PATH", temp.path.join("path").display())
            .with("GITHUB_ENV", temp.path.join("env").display());
        let mut last = None;
        for step in job["steps"].as_array().unwrap() {
            match step["uses"].as_str() {
                Some("actions/checkout@v4") => {
                    self.check_out(work, event, step["with"]["fetch-depth"] == 0);
                }
                Some("actions/cache@v4") => {
                    assert_eq!(step["with"]["path"], "${{ runner.temp }}/vend");
                }
                Some(other) => panic!("{other} is not modelled"),
                None => {
                    let run = self.run_step(&shell, step, event);
                    if run.code != Some(0) {
                        return Some(run);
                    }
                    last = Some(run);
                }
            }
        }
        last
    }

    fn run_step(&self, shell: &Dir, step: &Value, event: Event) -> Run {
        let temp = shell.beside("temp");
        let added = temp.read("path").replace('\n', ":");
        let mut shell = shell.with("PATH", added + &machine_path(shell));
        for (name, value) in temp
            .read("env")
            .lines()
            .filter_map(|line| line.split_once('='))
        {
            shell = shell.with(name, value);
        }
        for (name, value) in step["env"].as_object().into_iter().flatten() {
            let expression = value.as_str().unwrap().trim_matches(['$', '{', '}', ' ']);
            let mut choices = expression
                .split(" || ")
                .filter_map(|name| self.context(name, event));
            shell = shell.with(name, choices.next().unwrap_or_default());
        }
        temp.write("step.sh", step["run"].as_str().unwrap());
        shell.run("sh", "-e ../temp/step.sh")
    }

    fn context(&self, name: &str, event: Event) -> Option<String> {
        match name {
            "github.base_ref" => (event == Event::PullRequest).then(|| "main".to_owned()),
            "github.event.repository.default_branch" => Some("main".to_owned()),
            "github.event.merge_group.base_sha" => {
                (event == Event::MergeQueue).then(|| self.project.git("rev-parse origin/main"))
            }
            _ => {
                let own = name.strip_prefix("vars.").or(name.strip_prefix("secrets."));
                self.variables.get(own.expect(name)).cloned()
            }
        }
    }

    /// GitHub checks a pull request out merged, and the others check out its head.
    fn check_out(&self, work: &Dir, event: Event, is_whole: bool) {
        work.git("init -q");
        work.git(&format!("remote add origin {}", self.origin()));
        work.git(if is_whole {
            "fetch -q origin"
        } else {
            "fetch -q --depth 1 origin main"
        });
        match event {
            Event::Schedule | Event::ByHand => work.git("checkout -q -B main origin/main"),
            Event::PullRequest if self.ci == "github" => {
                work.git("checkout -q --detach origin/main");
                work.git("merge -q --no-ff --no-edit origin/topic")
            }
            Event::PullRequest => work.git("checkout -q --detach origin/topic"),
            Event::MergeQueue => {
                work.git("checkout -q --detach origin/topic");
                work.git("rebase -q origin/main")
            }
        };
    }

    fn on_gitlab(&self, work: &Dir, name: &str, event: Event) -> Option<Run> {
        let pipeline = self.read(".gitlab-ci.yml");
        let job = &pipeline[format!("vend-{name}")];
        let shared = &pipeline[job["extends"].as_str().unwrap()];
        let (source, branch) = match event {
            Event::PullRequest => ("merge_request_event", "topic"),
            Event::Schedule => ("schedule", "main"),
            Event::ByHand => ("web", "main"),
            Event::MergeQueue => return None,
        };
        let known = [("$CI_PIPELINE_SOURCE", source), ("$VEND_JOB", "")];
        job["rules"]
            .as_array()
            .unwrap()
            .iter()
            .find(|rule| holds(rule["if"].as_str().unwrap(), &known))?;

        // It fetches the pipeline's own branch and no other.
        let origin = self.fork.clone().unwrap_or(self.origin());
        assert_eq!(shared["variables"]["GIT_DEPTH"], "0");
        work.git("init -q");
        work.git(&format!("remote add origin {origin}"));
        work.git(&format!(
            "fetch -q origin +refs/heads/{branch}:refs/remotes/origin/{branch}"
        ));
        work.git(&format!("checkout -qf --detach origin/{branch}"));
        let mut shell = work
            .with("PATH", machine_path(work))
            .with("CI_PROJECT_DIR", work.path.display())
            .with("CI_PROJECT_URL", origin.trim_end_matches(".git"))
            .with("CI_DEFAULT_BRANCH", "main")
            .with("VEND_CACHE_DIR", work.path.join(".vend-ci/cache").display());
        if event == Event::PullRequest {
            shell = shell
                .with("CI_MERGE_REQUEST_TARGET_BRANCH_NAME", "main")
                .with(
                    "CI_MERGE_REQUEST_PROJECT_URL",
                    self.origin().trim_end_matches(".git"),
                );
        }
        for (name, value) in &self.variables {
            shell = shell.with(name, value);
        }
        let parts = [&shared["before_script"], &job["script"]].map(|part| part.as_array().unwrap());
        let script: String = parts
            .into_iter()
            .flatten()
            .map(|part| part.as_str().unwrap())
            .collect();
        work.beside("temp").write("job.sh", script);
        Some(shell.run("bash", "-eo pipefail ../temp/job.sh"))
    }
}

/// The usual programs, with neither vend nor Terraform.
fn machine_path(dir: &Dir) -> String {
    let programs = dir.beside("programs");
    if programs.list("").is_empty() {
        let rust = std::path::Path::new(env!("CARGO"));
        programs
            .link("unzip", tool("unzip").to_str().unwrap())
            .link("cargo", rust.to_str().unwrap())
            .link("rustc", rust.with_file_name("rustc").to_str().unwrap())
            .link("node", "/bin/true");
    }
    format!("{}:/usr/bin:/bin", programs.path.display())
}

/// Comparisons that are joined by `||` and `&&`.
fn holds(condition: &str, known: &[(&str, &str)]) -> bool {
    let is_true = |comparison: &str| {
        let words: Vec<&str> = comparison.split(' ').collect();
        let (_, value) = known
            .iter()
            .find(|(name, _)| *name == words[0])
            .expect(comparison);
        (*value == words[2].trim_matches(['\'', '"'])) == (words[1] == "==")
    };
    condition
        .split(" || ")
        .any(|all| all.split(" && ").all(is_true))
}
