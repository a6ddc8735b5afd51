//! Rollouts against a real Gitea, and the same against stand-ins for GitHub and GitLab.

use std::time::Duration;

use crate::programs::{Gitea, tool};
use crate::support::rollout::{
    Host, HostedRepository, Pull, PullState, by_receipts, by_statuses, play, set_up, tip,
};
use crate::support::stand_in::StandIn;
use crate::support::{Dir, Run};

struct Repository<'a> {
    gitea: &'a Gitea,
    dir: Dir,
    name: String,
}

impl Host for Gitea {
    fn settings(&self) -> String {
        "forge: gitea".to_owned()
    }

    fn token(&self) -> &str {
        &self.token
    }

    fn repository(&self, dir: &Dir, name: &str) -> Box<dyn HostedRepository + '_> {
        let repository = Repository {
            gitea: self,
            dir: self.trusted(dir),
            name: name.to_owned(),
        };
        repository.publish(&repository.dir);
        // A repository counts as empty until its first push has been processed.
        repository.send("GET", "pulls", "{}");
        Box::new(repository)
    }
}

pub fn on_gitea(story: fn(&Dir, &dyn Host)) {
    let project = Dir::project();
    let gitea = Gitea::start(&project);
    gitea.sign_in(&project);
    story(&gitea.trusted(&project), &gitea);
}

fn on_each(story: fn(&Dir, &dyn Host)) {
    on_gitea(story);
    for forge in ["github", "gitlab"] {
        story(&Dir::project(), &StandIn::start(forge));
    }
}

impl Repository<'_> {
    /// Gitea refuses a merge until it has checked the pull request in the background.
    fn send(&self, method: &str, path: &str, body: &str) -> Run {
        let url = format!(
            "https://{}/api/v1/repos/t/{}/{path}",
            self.gitea.host, self.name
        );
        let login = format!("Authorization: token {}", self.gitea.token);
        let mut curl = self.dir.command("curl");
        curl.args([
            "-sS",
            "--fail-with-body",
            "-X",
            method,
            "--json",
            body,
            "-H",
            &login,
            &url,
        ]);
        for _ in 0..100 {
            let output = curl.output().unwrap();
            if output.status.success() {
                return Run::new(path, &output);
            }
            std::thread::sleep(Duration::from_millis(300));
        }
        Run::new(path, &curl.output().unwrap()).ok()
    }
}

impl HostedRepository for Repository<'_> {
    fn url(&self) -> String {
        format!("https://{}/t/{}.git", self.gitea.host, self.name)
    }

    fn pulls(&self) -> Vec<Pull> {
        let reply = self.send("GET", "pulls?state=all&limit=50", "{}").stdout;
        let pulls: Vec<serde_json::Value> = serde_json::from_str(&reply).unwrap();
        let read = |pull: &serde_json::Value| Pull {
            number: pull["number"].as_u64().unwrap().try_into().unwrap(),
            branch: pull["head"]["label"].as_str().unwrap().to_owned(),
            title: pull["title"].as_str().unwrap().to_owned(),
            body: pull["body"].as_str().unwrap().to_owned(),
            state: match pull["state"].as_str().unwrap() {
                "open" => PullState::Open,
                _ if pull["merged"] == true => PullState::Merged,
                _ => PullState::Closed,
            },
        };
        pulls.iter().map(read).collect()
    }

    fn squash(&self, number: usize) {
        self.send(
            "POST",
            &format!("pulls/{number}/merge"),
            r#"{"Do": "squash", "delete_branch_after_merge": true}"#,
        );
    }

    fn set_open(&self, number: usize, open: bool) {
        self.send(
            "PATCH",
            &format!("pulls/{number}"),
            &format!(r#"{{"state": "{}"}}"#, if open { "open" } else { "closed" }),
        );
    }

    fn status(&self, commit: &str, name: &str, passed: bool) {
        let state = if passed { "success" } else { "failure" };
        self.send(
            "POST",
            &format!("statuses/{commit}"),
            &format!(r#"{{"state": "{state}", "context": "{name}"}}"#),
        );
    }
}

#[test]
fn a_canary_and_three_stages_roll_out() {
    on_gitea(play);
}

#[test]
fn a_rollout_goes_by_statuses_or_by_receipts() {
    on_gitea(by_statuses);
    on_gitea(by_receipts);
}

#[test]
fn two_repositories_share_the_canary_wave_and_then_go_in_order() {
    on_each(two_repositories);
}

#[test]
fn one_provider_moves_and_the_other_stays() {
    on_each(one_provider);
}

fn two_repositories(control: &Dir, host: &dyn Host) {
    let [one, two] = ["one", "two"].map(|name| {
        let dir = control.repository(name);
        (set_up(&dir, host, name), dir, name)
    });
    let projects = format!(
        "[{{repository: '{}'}}, {{repository: '{}'}}]",
        one.0.url(),
        two.0.url()
    );
    control.write(
        "vend.yaml",
        format!(
            "rollout: {{{}, token_env: TOKEN, projects: {projects}}}",
            host.settings()
        ),
    );
    let control = control.with("TOKEN", host.token());
    let step = || control.vend("rollout vpc@1.1.0 --open");
    let land = |(repository, dir, _): &(Box<dyn HostedRepository + '_>, Dir, &str), number| {
        repository.squash(number);
        repository.status(&tip(dir), "apply", true);
    };
    let second = &control.vend("rollout vpc@1.1.0 --format json").ok().json()["waves"][1];
    assert!(
        second["repository"].as_str().unwrap().ends_with("two.git") && second["canary"] == true,
        "{second}"
    );
    step().ok().says("one/pulls/1").says("two/pulls/1");
    land(&one, 1);
    step().exits(3).says("two/pulls/1");
    land(&two, 1);
    for repository in [&one, &two] {
        for number in 2..=4 {
            step()
                .ok()
                .says(&format!("{}/pulls/{number}", repository.2));
            land(repository, number);
        }
    }
    step().ok().omits("Opened").says("Complete");
}

#[test]
fn a_listed_provider_is_a_component() {
    let project = Dir::project();
    let host = StandIn::start("github");
    let project = provider_roots(&project, &host);
    project.write(
        "vend.yaml",
        project.read("vend.yaml") + "\nproviders: [tf.test/acme/one]\n",
    );
    let live = host.repository(&project, "live");
    project.vend("status").ok().says("4 of 4 pins");
    let lock_file = "dev/canary/.terraform.lock.hcl";
    let before = project.read(lock_file);

    project.vend("promote tf.test/acme/one@1.1.0 --to dev").ok();
    let written = project.read(lock_file);
    project
        .beside("project/dev/canary")
        .run(tool("terraform"), LOCK)
        .ok();
    assert_eq!(project.read(lock_file), written);
    assert_ne!(written, before);
    project.commit("Promote").vend("check --base HEAD^").ok();
    project
        .vend("promote one@1.1.0 --to prod")
        .exits(1)
        .says("staging");
    project.vend("promote --all --to staging").ok();
    assert_eq!(project.git("status --porcelain"), "");
    project.vend("rollback one --stage dev --reason slow").ok();
    assert_eq!(project.read(lock_file), before);

    project.git("reset -q --hard origin/main");
    project
        .write("prod/.terraform.lock.hcl", &written)
        .replace("prod/main.tf", "1.0.0", "1.1.0");
    project
        .commit("Skip")
        .vend("check --base HEAD^")
        .exits(1)
        .says("skipped-stage");
    project.vend("history one").ok().says("1.0.0 -> 1.1.0");

    project.git("reset -q --hard origin/main");
    project
        .vend("rollout --provider tf.test/acme/one@1.1.0 --open")
        .says("/1\n");
    live.squash(1);
    live.status(&tip(&project), "apply", true);
    project.vend("rollout --resume --open").says("/2\n");
}

const LOCK: &str = "providers lock -platform=linux_amd64 -platform=darwin_arm64";
const ROOTS: [(&str, &str); 4] = [
    ("dev/canary", "1.0.0"),
    ("dev/rest", "~> 1.0"),
    ("staging", "1.0.0"),
    ("prod", "1.0.0"),
];

fn code(constraint: &str) -> String {
    let entry = |name: &str, version: &str| {
        format!("    {name} = {{ source = \"tf.test/acme/{name}\", version = \"{version}\" }}\n")
    };
    format!(
        "terraform {{\n  required_providers {{\n{}{}  }}\n}}\n",
        entry("one", constraint),
        entry("two", "~> 1.0")
    )
}

/// Roots that lock two providers at 1.0.0, from a mirror that also has 1.1.0.
pub fn provider_roots(project: &Dir, host: &dyn Host) -> Dir {
    let mirror = project.beside("mirror");
    let packed = project.repository("packed");
    let publish = |version: &str| {
        for (name, platform) in ["one", "two"]
            .into_iter()
            .flat_map(|name| [(name, "linux_amd64"), (name, "darwin_arm64")])
        {
            let binary = format!("terraform-provider-{name}_v{version}");
            let dir = project.beside(&format!("mirror/tf.test/acme/{name}"));
            let archive = dir.path.join(format!(
                "terraform-provider-{name}_{version}_{platform}.zip"
            ));
            packed
                .write(&binary, platform)
                .commit("Build")
                .git(&format!("archive -o {} HEAD {binary}", archive.display()));
        }
    };
    let project = project
        .with("VEND_TERRAFORM", tool("terraform").display())
        .with("CHECKPOINT_DISABLE", 1)
        .with("TOKEN", host.token())
        .with(
            "TF_CLI_ARGS_providers_lock",
            format!("-fs-mirror={}", mirror.path.display()),
        );
    publish("1.0.0");
    for (root, constraint) in ROOTS {
        project
            .beside(&format!("project/{root}"))
            .write("main.tf", code(constraint))
            .run(tool("terraform"), LOCK)
            .ok();
    }
    publish("1.1.0");
    let rollout = format!(
        "{{{}, token_env: TOKEN, canaries: [dev/canary]}}",
        host.settings()
    );
    project.write(
        "vend.yaml",
        format!("platforms: [linux_amd64, darwin_arm64]\nrollout: {rollout}"),
    );
    project
}

fn one_provider(project: &Dir, host: &dyn Host) {
    let project = provider_roots(project, host);
    let live = host.repository(&project, "live");

    project
        .vend("rollout --provider tf.test/acme/one@2.0.0")
        .exits(1)
        .says("dev/rest constrains tf.test/acme/one to `~> 1.0`");
    let step = || project.vend("rollout --provider tf.test/acme/one@1.1.0 --open");
    for number in 1..=4 {
        step().ok().says(&format!("pulls/{number}"));
        live.set_open(number, false);
        step().exits(3).says("closed unmerged");
        live.set_open(number, true);
        live.squash(number);
        step().exits(3).says("the status");
        live.status(&tip(&project), "apply", false);
        step().exits(1).says("failed");
        live.status(&tip(&project), "apply", true);
    }
    step().ok().says("Complete");
    project.git("merge -q origin/main");
    for (root, constraint) in ROOTS {
        let root = project.beside(&format!("project/{root}"));
        let written = root.read(".terraform.lock.hcl");
        assert_eq!(
            root.read("main.tf"),
            code(&constraint.replace("1.0.0", "1.1.0"))
        );
        assert_eq!(
            [
                written.matches("version     = \"1.1.0\"").count(),
                written.matches("version     = \"1.0.0\"").count()
            ],
            [1, 1]
        );
        root.run(tool("terraform"), LOCK).ok();
        assert_eq!(root.read(".terraform.lock.hcl"), written);
    }
}

/// A rollout whose first pull request is open, with a way to post any status.
fn with_a_first_wave(story: impl Fn(&Dir, &Repository<'_>, &dyn Fn(&str, &str, &str, &str))) {
    let sandbox = Dir::project();
    let gitea = Gitea::start(&sandbox);
    gitea.sign_in(&sandbox);
    let project = gitea.trusted(&sandbox).with("TOKEN", gitea.token());
    set_up(&project, &gitea, "live");
    project.vend("rollout vpc@1.1.0 --open").ok();
    let repository = Repository {
        gitea: &gitea,
        dir: project.clone(),
        name: "live".to_owned(),
    };
    story(
        &project,
        &repository,
        &|commit, name, state, description| {
            let status =
                serde_json::json!({"context": name, "state": state, "description": description});
            repository.send("POST", &format!("statuses/{commit}"), &status.to_string());
        },
    );
}

#[test]
fn giteas_descriptions_tell_which_jobs_never_ran() {
    with_a_first_wave(|project, repository, post| {
        repository.squash(1);
        let commit = tip(project);
        for (state, description, code) in [
            ("success", "Has been skipped", 3),
            ("pending", "Waiting to run", 3),
            ("failure", "Has been cancelled", 3),
            ("pending", "Has started running", 3),
            ("failure", "Has been cancelled", 1),
            ("success", "Successful in 3s", 0),
        ] {
            post(&commit, "deploy / apply (push)", state, description);
            project.vend("rollout vpc@1.1.0 --open").exits(code);
        }
    });
}

#[test]
fn the_merged_head_counts_and_not_what_its_branch_got_later() {
    with_a_first_wave(|project, repository, post| {
        let branch = repository.pulls().remove(0).branch;
        tip(project);
        let head = project.git(&format!("rev-parse origin/{branch}"));
        post(
            &head,
            "atlantis/plan: canary",
            "success",
            "Plan: 1 to add, 0 to change, 0 to destroy.",
        );
        repository.send("POST", "pulls/1/merge", r#"{"Do": "merge"}"#);
        let later = project.git(&format!("commit-tree -p {head} -m Later {head}^{{tree}}"));
        project.git(&format!("push -q origin {later}:refs/heads/{branch}"));
        post(&later, "atlantis/apply: canary", "success", "");
        project.git("pull -q origin main");
        project.write(
            "atlantis.yaml",
            "projects: [{name: canary, dir: ./dev/canary}, {name: rest, dir: dev/rest}]\n",
        );
        project
            .vend("applied --from-forge")
            .ok()
            .says("Nothing to record");
        post(
            &head,
            "atlantis/plan: canary",
            "success",
            "No changes. Your infrastructure matches the configuration.",
        );
        project
            .vend("applied --from-forge")
            .ok()
            .says("dev/canary  vpc  1.1.0  applied");
    });
}
