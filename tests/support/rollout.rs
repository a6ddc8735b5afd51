//! One story of a rollout, for any forge to play its part in.

use super::Dir;

pub trait Host {
    /// What `rollout` in vend.yaml needs, as the inside of a flow map.
    fn settings(&self) -> String;
    fn token(&self) -> &str;
    /// A new repository that holds the folder's files.
    fn repository(&self, dir: &Dir, name: &str) -> Box<dyn HostedRepository + '_>;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PullState {
    Open,
    Merged,
    Closed,
}

#[derive(Clone)]
pub struct Pull {
    pub number: usize,
    pub branch: String,
    pub title: String,
    pub body: String,
    pub state: PullState,
}

/// What people and pipelines do on a forge.
pub trait HostedRepository {
    fn url(&self) -> String;

    fn publish(&self, dir: &Dir) {
        dir.commit("Start")
            .git(&format!("remote add origin {}", self.url()));
        dir.git("push -q origin main");
    }

    fn pulls(&self) -> Vec<Pull>;
    fn squash(&self, number: usize);
    fn set_open(&self, number: usize, open: bool);
    fn status(&self, commit: &str, name: &str, passed: bool);
}

pub const STACKS: [&str; 4] = ["dev/canary", "dev/rest", "staging/a", "prod/a"];

/// Stacks on 1.0.0 of an upstream that also has 1.1.0, pushed to a new repository.
pub fn set_up<'a>(project: &Dir, host: &'a dyn Host, name: &str) -> Box<dyn HostedRepository + 'a> {
    let settings = host.settings();
    let upstream = project.beside("upstream");
    if upstream.tree("").is_empty() {
        project
            .repository("upstream")
            .write("main.tf", "")
            .release("1.0.0")
            .write("main.tf", "variable \"x\" { default = 1 }\n")
            .release("1.1.0");
    }
    let source = format!("git::{}?ref={{{{.Version}}}}", upstream.path.display());
    let targets = "['components/terraform/vpc/{{.Version}}']";
    project.write(
        "vendor.yaml",
        format!(
            "spec: {{sources: [{{component: vpc, source: '{source}', version: 1.0.0, targets: \
             {targets}}}]}}"
        ),
    );
    for stack in STACKS {
        project.write(
            &format!("stacks/{stack}.yaml"),
            "components: {terraform: {vpc: {metadata: {component: vpc/1.0.0}}}}\n",
        );
    }
    project
        .write(
            "vend.yaml",
            format!("rollout: {{canaries: ['*/canary'], token_env: TOKEN, {settings}}}\n"),
        )
        .vend("pull")
        .ok();
    host.repository(project, name)
}

pub fn tip(project: &Dir) -> String {
    project.git("fetch -q origin");
    project.git("rev-parse origin/main")
}

pub fn play(project: &Dir, host: &dyn Host) {
    let repository = set_up(project, host, "live");
    let token = host.token();
    let line = "rollout vpc@1.1.0 --open -v";
    let resume = "rollout --resume --open";
    let before = project.tree("");
    let start = tip(project);
    project.vend(line).exits(1).says("TOKEN is not set");
    project
        .with("TOKEN", "wrong")
        .vend(line)
        .exits(1)
        .says("token");
    assert_eq!(project.git("ls-remote --heads origin").lines().count(), 1);

    let project = &project.with("TOKEN", token);
    project.vend(resume).ok().says("No rollout");
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| project.vend(line).says("/1\n").omits(token));
        }
    });
    project.vend(line).exits(3).says("the merge of");
    assert_eq!(tip(project), start);
    repository.squash(1);
    let canary = tip(project);
    assert_eq!(
        project
            .git(&format!("diff --name-only {start} {canary}"))
            .lines()
            .collect::<Vec<_>>(),
        [
            ".vend/history/vpc/dev.jsonl",
            "components/terraform/vpc/1.1.0/main.tf",
            "docs/version-history/vpc.md",
            "stacks/dev/canary.yaml",
            "vend.lock"
        ]
    );

    project.vend(line).exits(3).says("`apply/dev/canary`");
    repository.status(&canary, "lint", true);
    project.vend(resume).exits(3);
    repository.status(&canary, "apply/dev/canary", false);
    repository.status(&canary, "apply", true);
    project
        .vend(line)
        .exits(1)
        .says("the apply of dev/canary failed");
    repository.status(&canary, "apply/dev/canary", true);
    project.vend(resume).ok().says("/2\n");
    repository.set_open(2, false);
    project
        .vend(line)
        .exits(3)
        .says("closed unmerged")
        .says("Waiting for someone to reopen");
    repository.set_open(2, true);
    for number in 2..=4 {
        repository.squash(number);
        project.vend(line).exits(3);
        repository.status(&tip(project), "apply", true);
        project
            .vend(line)
            .ok()
            .says(if number < 4 { "Opened" } else { "Complete" });
    }
    project.vend(resume).ok().says("No rollout");
    assert!(before == project.tree(""));
    project.git("merge -q origin/main");
    for stack in &STACKS {
        assert!(
            project
                .read(&format!("stacks/{stack}.yaml"))
                .contains("vpc/1.1.0")
        );
    }
    project.vend("verify").ok();
}

/// Receipts from a status on the merged commit, and from one on the pull request's head.
pub fn by_statuses(project: &Dir, host: &dyn Host) {
    let repository = set_up(project, host, "live");
    let project = &project.with("TOKEN", host.token());
    project
        .replace(
            "vend.yaml",
            "token_env",
            "status: 'atmos/apply/{stack}/{instance}', token_env",
        )
        .commit("Name the status")
        .git("push -q origin main");
    let line = "rollout vpc@1.1.0 --open";
    project.vend(line).ok();
    repository.squash(1);
    repository.status(&tip(project), "atmos/apply/dev/canary/vpc", false);
    project.git("merge -q origin/main");
    project
        .vend("applied --from-forge")
        .ok()
        .says("dev/canary  vpc  1.1.0  failed");
    project
        .vend("applied --from-forge")
        .ok()
        .says("Nothing to record");
    let stopped = project
        .vend(&format!("{line} --format json"))
        .exits(1)
        .json();
    assert_eq!(stopped["steps"][0]["waves"][0]["state"], "failed");

    repository.status(&tip(project), "atmos/apply/dev/canary/vpc", true);
    project.vend(line).ok().says("/2\n");
    let head = project.git("ls-remote origin refs/heads/vend/*")[..40].to_owned();
    repository.status(&head, "atmos/apply/dev/rest/vpc", true);
    repository.squash(2);
    project.git("pull -q origin main");
    project
        .vend("applied --from-forge --push")
        .ok()
        .says("dev/canary  vpc  1.1.0  applied")
        .says("dev/rest    vpc  1.1.0  applied");
    project.vend("promote vpc --to staging").ok();
}

/// A rollout with no status at all.
pub fn by_receipts(project: &Dir, host: &dyn Host) {
    let repository = set_up(project, host, "live");
    let project = &project.with("TOKEN", host.token());
    let line = "rollout vpc@1.1.0 --open";
    for (number, stack) in (1..).zip(STACKS) {
        project.vend(line).ok().says(&format!("/{number}\n"));
        repository.squash(number);
        project.vend(line).exits(3);
        project.git("pull -q origin main");
        project
            .vend(&format!("applied --stack {stack} --failed --push"))
            .ok();
        project.vend(line).exits(1).says("failed");
        project.vend("rollout vpc@1.1.0").exits(1).says("failed");
        project
            .vend(&format!("applied --stack {stack} --push"))
            .ok();
    }
    project.vend(line).ok().says("Complete");
}
