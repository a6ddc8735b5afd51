//! A team that upgrades by release trains, on any forge.

use std::collections::{BTreeMap, BTreeSet};

use super::rollout::{Host, HostedRepository, Pull, PullState, tip};
use super::{Dir, Run};

pub const STAGES: [&str; 3] = ["dev", "staging", "prod"];

/// The version of each component in one stack.
pub type Pins = BTreeMap<String, String>;

pub struct Team<'a> {
    pub project: Dir,
    pub repository: Box<dyn HostedRepository + 'a>,
}

impl<'a> Team<'a> {
    /// Each pipeline has one stack in each stage, `PIPELINE/STAGE`, with its components on 1.0.0.
    pub fn start(project: &Dir, host: &'a dyn Host, pipelines: &[(&str, &[&str])]) -> Self {
        let components: BTreeSet<&str> = pipelines
            .iter()
            .flat_map(|(_, own)| own.iter().copied())
            .collect();
        let mut manifest = "spec:\n  sources:\n".to_owned();
        for name in components {
            let upstream = project.repository(&format!("upstream-{name}"));
            upstream
                .write("main.tf", "variable \"name\" {}\n")
                .release("1.0.0");
            let path = upstream.path.display();
            manifest += &format!(
                "    - component: {name}\n      source: 'git::{path}?ref={{{{.Version}}}}'\n      \
                 version: 1.0.0\n      targets: ['components/terraform/{name}/{{{{.Version}}}}']\n"
            );
        }
        for (pipeline, own) in pipelines {
            let mut stack = "components:\n  terraform:\n".to_owned();
            for name in *own {
                stack += &format!(
                    "    {name}:\n      metadata:\n        component: {name}/1.0.0\n      \
                         vars:\n        name: x\n"
                );
            }
            for stage in STAGES {
                project.write(&format!("stacks/{pipeline}/{stage}.yaml"), &stack);
            }
        }
        let settings = format!(
            "layout: ['stacks/{{pipeline}}/{{stage}}']\nrollout: {{token_env: TOKEN, {}}}\n",
            host.settings()
        );
        project
            .write("vendor.yaml", manifest)
            .write("vend.yaml", settings);
        project.vend("pull").ok();
        Self {
            project: project.with("TOKEN", host.token()),
            repository: host.repository(project, "live"),
        }
    }

    pub fn upstream(&self, component: &str) -> Dir {
        self.project.beside(&format!("upstream-{component}"))
    }

    /// A release that adds an optional input.
    pub fn release(&self, component: &str, version: &str) {
        let input = format!(
            "variable \"v{}\" {{\n  default = 1\n}}\n",
            version.replace('.', "_")
        );
        self.upstream(component)
            .write(&format!("{version}.tf"), input)
            .release(version);
    }

    /// A release that drops the input that every stack sets.
    pub fn release_breaking(&self, component: &str, version: &str) {
        self.upstream(component)
            .write("main.tf", "")
            .release(version);
    }

    /// What the scheduled job does. No stage of a pipeline ever has two pull requests open.
    pub fn run(&self) -> Run {
        let run = self.project.vend("rollout --all --open");
        let open = self.open();
        let places: BTreeSet<&str> = open
            .iter()
            .map(|pull| pull.branch.rsplit_once('-').unwrap().0)
            .collect();
        assert_eq!(places.len(), open.len());
        run
    }

    pub fn open(&self) -> Vec<Pull> {
        let mut pulls = self.repository.pulls();
        pulls.retain(|pull| pull.state == PullState::Open);
        pulls.sort_by_key(|pull| pull.number);
        pulls
    }

    pub fn pull_for(&self, stack: &str) -> Option<Pull> {
        let start = format!("vend/train-{}-", stack.replace('/', "-"));
        self.open()
            .into_iter()
            .find(|pull| pull.branch.starts_with(&start))
    }

    /// Merges a pull request, which must move a pin and pass `check`.
    pub fn merge(&self, pull: &Pull) {
        let before = tip(&self.project);
        self.repository.squash(pull.number);
        self.project.git("pull -q origin main");
        assert_ne!(
            self.project
                .git(&format!("diff --name-only {before} HEAD stacks")),
            ""
        );
        self.project.vend(&format!("check --base {before}")).ok();
    }

    pub fn apply(&self, passed: bool) {
        self.repository.status(&tip(&self.project), "apply", passed);
    }

    /// Runs the job, and merges and applies one stack's pull request.
    pub fn land(&self, stack: &str) -> Pull {
        let run = self.run();
        let Some(pull) = self.pull_for(stack) else {
            panic!("{stack} has no pull request: {}{}", run.stdout, run.stderr);
        };
        self.merge(&pull);
        self.apply(true);
        pull
    }

    /// Lands pull requests until the job opens no more.
    pub fn land_all(&self) {
        loop {
            let run = self.run();
            let Some(pull) = self.open().into_iter().next() else {
                run.ok();
                return;
            };
            self.merge(&pull);
            self.apply(true);
        }
    }

    /// Runs commands, and pushes what they changed.
    pub fn by_hand(&self, lines: &[&str]) {
        for line in lines {
            self.project.vend(line).ok();
        }
        self.project.commit("By hand").git("push -q origin main");
    }

    /// Every combination that a stack has had, oldest first, as git tells it.
    pub fn combinations(&self, stack: &str) -> Vec<Pins> {
        let file = format!("stacks/{stack}.yaml");
        let commits = self
            .project
            .git(&format!("log --reverse --format=%H -- {file}"));
        let pins_at = |commit| {
            let text = self.project.git(&format!("show {commit}:{file}"));
            text.lines()
                .filter_map(|line| line.trim().strip_prefix("component: ")?.split_once('/'))
                .map(|(name, version)| (name.to_owned(), version.to_owned()))
                .collect()
        };
        commits.lines().map(pins_at).collect()
    }

    /// A stack's versions now, in the order of its components' names.
    pub fn versions(&self, stack: &str) -> String {
        let pins = self.combinations(stack).pop().unwrap();
        pins.into_values().collect::<Vec<_>>().join(" ")
    }
}
