//! The jobs that `init --ci` writes, and the pre-commit hook, as they really run.

mod runner;
mod snippets;

use std::collections::BTreeMap;

use self::runner::{Event, Runner};
use crate::programs::tool;
use crate::rollout::on_gitea;
use crate::support::rollout::Host;
use crate::support::stand_in::StandIn;
use crate::support::trains::Team;
use crate::support::{Dir, Reply, Server};

const VEND: &str = env!("CARGO_BIN_EXE_vend");

/// Serves releases of vend, Terraform and Terragrunt. Each is a script that starts the real one.
fn downloads(project: &Dir) -> (Server, BTreeMap<&'static str, String>) {
    let files = project.repository("downloads");
    let starter = |program: &str| format!("#!/bin/sh\nexec '{program}' \"$@\"\n");
    files
        .write("vend", starter(VEND))
        .write("terraform", starter(tool("terraform").to_str().unwrap()));
    files.run("chmod", "+x terraform").ok();
    let architecture = if cfg!(target_arch = "aarch64") {
        "arm64"
    } else {
        "amd64"
    };
    let sums = |file: &str| files.run("sha256sum", file).ok().stdout;
    files.commit("Release");
    for version in ["1.9.8", "1.15.5"] {
        let archive = format!("terraform_{version}_linux_{architecture}.zip");
        files.git(&format!("archive -o {archive} HEAD terraform"));
        files.write(&format!("terraform_{version}_SHA256SUMS"), sums(&archive));
    }
    let terragrunt = format!("terragrunt_linux_{architecture}");
    files
        .write(&terragrunt, starter(tool("terragrunt").to_str().unwrap()))
        .write("SHA256SUMS", sums(&terragrunt));
    let released = format!("vend-linux-{}", std::env::consts::ARCH);
    files
        .write(&released, starter(VEND))
        .write(&format!("{released}.sha256"), sums(&released));
    let checksum = sums("vend")[..64].to_owned();
    let served = files.tree("");
    let server = Server::start(move |request| {
        served
            .get(request.path.rsplit('/').next().unwrap())
            .map_or(Reply::new(404, ""), |file| Reply::new(200, file))
    });
    let variables = BTreeMap::from([
        ("VEND_URL", format!("{}/vend", server.url)),
        ("VEND_SHA256", checksum),
        ("TERRAFORM_MIRROR", server.url.clone()),
        ("TERRAGRUNT_MIRROR", server.url.clone()),
    ]);
    (server, variables)
}

fn every_job_runs(project: &Dir, host: &dyn Host, ci: &'static str) {
    let team = Team::start(project, host, &[("net", &["vpc"])]);
    let settings = project.read("vend.yaml").replace("token_env: TOKEN, ", "");
    let more = "stages: [dev, staging, {name: prod, plan: true}]\nnot_deployed: ['**']\n";
    project.write("vend.yaml", settings + more);
    team.by_hand(&[&format!("init --ci {ci}")]);
    let (server, variables) = downloads(project);
    let mut runner = Runner {
        ci,
        project: project.clone(),
        variables,
        fork: None,
    };
    for event in [Event::Schedule, Event::ByHand] {
        runner.run("divergence", event).unwrap().ok();
    }
    runner.run("check", Event::ByHand).unwrap().ok();
    assert!(runner.run("check", Event::Schedule).is_none());
    assert!(runner.run("train", Event::PullRequest).is_none());

    team.release("vpc", "1.1.0");
    runner
        .run("train", Event::Schedule)
        .unwrap()
        .ok()
        .says("No train runs until");
    let secret = if ci == "gitlab" {
        "GITLAB_TOKEN"
    } else {
        "VEND_TOKEN"
    };
    runner.variables.insert(secret, host.token().to_owned());
    runner
        .run("train", Event::Schedule)
        .unwrap()
        .ok()
        .says("Opened");
    runner
        .run("train", Event::ByHand)
        .unwrap()
        .ok()
        .says("Waiting for the merge");
    team.merge(&team.open()[0]);
    team.apply(false);
    runner
        .run("train", Event::Schedule)
        .unwrap()
        .exits(1)
        .says("failed");

    team.apply(true);
    runner.run("train", Event::Schedule).unwrap().ok();
    team.merge(&team.open()[0]);
    team.apply(true);
    runner.run("train", Event::Schedule).unwrap().ok();
    assert!(team.open()[0].body.contains("## Plans"));

    // The branch passes by itself, and its last commit is harmless.
    project.git("switch -qc topic");
    project
        .replace("stacks/net/prod.yaml", "1.0.0", "1.1.0")
        .commit("Promote");
    project
        .write("README.md", "")
        .commit("Explain")
        .git("push -q origin topic");
    project.git("switch -q main");
    runner.run("check", Event::PullRequest).unwrap().ok();
    team.by_hand(&["rollback vpc --stage staging --reason slow"]);
    runner
        .run("check", Event::PullRequest)
        .unwrap()
        .exits(1)
        .says("abandoned-version");
    if ci == "github" {
        runner
            .run("check", Event::MergeQueue)
            .unwrap()
            .exits(1)
            .says("abandoned-version");
    }
    if ci == "gitlab" {
        let fork = project.beside("fork.git");
        fork.git("init -q --bare");
        project.git("push -q ../fork.git topic topic:main");
        runner.fork = Some(fork.path.display().to_string());
        runner
            .run("check", Event::PullRequest)
            .unwrap()
            .exits(1)
            .says("abandoned-version");
        runner.fork = None;
    }
    project.write(
        "vend.yaml",
        project.read("vend.yaml") + "check: {max_versions_behind: 0}\n",
    );
    team.by_hand(&[]);
    runner
        .run("divergence", Event::Schedule)
        .unwrap()
        .exits(1)
        .says("behind");
    // vend, Terraform and Terraform's checksums, once for all those jobs.
    assert_eq!(server.take_log().len(), 3);

    runner.variables.insert("VEND_SHA256", "0".repeat(64));
    runner
        .run("check", Event::ByHand)
        .unwrap()
        .exits(1)
        .says("did NOT match");
}

#[test]
fn github_s_jobs_run() {
    every_job_runs(&Dir::project(), &StandIn::start("github"), "github");
}

#[test]
fn gitlab_s_jobs_run() {
    every_job_runs(&Dir::project(), &StandIn::start("gitlab"), "gitlab");
}

#[test]
fn gitea_s_and_forgejo_s_jobs_run() {
    on_gitea(|project, host| every_job_runs(project, host, "gitea"));
    on_gitea(|project, host| every_job_runs(project, host, "forgejo"));
}

#[test]
fn a_job_builds_the_pinned_tag_and_not_the_newest_commit() {
    let project = Dir::project();
    let source = project.repository("source");
    source
        .write(
            "Cargo.toml",
            "[package]\nname = \"vend\"\nversion = \"0.1.0\"\nedition = \"2021\"\n",
        )
        .write("src/main.rs", "fn main() { println!(\"the pinned one\") }")
        .release(concat!("v", env!("CARGO_PKG_VERSION")));
    source
        .replace("src/main.rs", "pinned", "newest")
        .commit("Go on");
    project.vend("init --ci github").ok();
    StandIn::start("github").repository(&project, "live");
    let variables = BTreeMap::from([("VEND_GIT_URL", format!("file://{}", source.path.display()))]);
    let runner = Runner {
        ci: "github",
        project,
        variables,
        fork: None,
    };
    runner
        .run("divergence", Event::Schedule)
        .unwrap()
        .ok()
        .says("the pinned one");
}

#[test]
fn the_jobs_pass_their_linters() {
    let project = Dir::project();
    project.write(
        "vend.yaml",
        "stages: [{name: dev, plan: true}]\nterraform: tofu\n",
    );
    project.write(".gitlab-ci.yml", "stages: [plan, apply]\n");
    for ci in ["github", "gitea", "forgejo"] {
        project.vend(&format!("init --ci {ci}")).ok();
        let files = format!(".{ci}/workflows/vend.yml .{ci}/workflows/vend-train.yml");
        project
            .run(
                tool("actionlint"),
                &format!("-ignore \"label .docker. is unknown\" {files}"),
            )
            .ok();
    }
    project
        .vend("init --ci gitlab")
        .ok()
        .says("a schedule starts every job");
    assert!(project.read(".gitlab/vend.yml").contains("stage: plan\n"));
    assert!(
        !project
            .read(".gitlab/vend.yml")
            .contains("merge_request_event")
    );
    project
        .run(
            tool("check-jsonschema"),
            "--builtin-schema vendor.gitlab-ci .gitlab/vend.yml",
        )
        .ok();
    let release = concat!(env!("CARGO_MANIFEST_DIR"), "/.github/workflows/release.yml");
    project.run(tool("actionlint"), release).ok();
}

#[test]
fn pre_commit_runs_the_hook_from_the_first_commit_on() {
    let binaries = std::path::Path::new(VEND).parent().unwrap().display();
    let project = Dir::project().with(
        "PATH",
        format!("{binaries}:{}", std::env::var("PATH").unwrap()),
    );
    let hooks = project.repository("hooks");
    hooks
        .write(
            ".pre-commit-hooks.yaml",
            include_str!("../../../.pre-commit-hooks.yaml"),
        )
        .release("v1");
    // `language: system` takes the vend under test, instead of building another.
    project.write(
        ".pre-commit-config.yaml",
        format!(
            "repos: [{{repo: '{}', rev: v1, hooks: [{{id: vend-check, language: system}}]}}]",
            hooks.path.display()
        ),
    );
    project.run(tool("pre-commit"), "install").ok();
    let commit = || {
        project.git("add .");
        project.run("git", "commit -m Change")
    };
    for stage in ["dev", "prod"] {
        project.write(
            &format!("stacks/{stage}.yaml"),
            "components: {terraform: {vpc: {metadata: {component: vpc/1}}}}\n",
        );
    }
    commit().exits(1).says("missing-folder");
    project
        .write("components/terraform/vpc/1/main.tf", "")
        .write("components/terraform/vpc/2/main.tf", "");
    commit().ok().says("Passed");
    project.replace("stacks/prod.yaml", "vpc/1", "vpc/2");
    commit().exits(1).says("skipped-stage");
}

#[test]
fn the_jobs_install_what_roots_and_units_ask_for() {
    for (ci, is_unit) in ["github", "gitlab", "gitea", "forgejo"]
        .into_iter()
        .flat_map(|ci| [(ci, false), (ci, true)])
    {
        let forge = StandIn::start(if ci == "gitlab" { ci } else { "github" });
        let project = Dir::project();
        let upstream = project.repository("vpc");
        upstream
            .write("main.tf", "")
            .release("v1.0.0")
            .write("main.tf", "resource \"terraform_data\" \"a\" {}\n")
            .release("v1.1.0");
        let source = format!(
            "  source = \"git::file://{}?ref=v1.0.0\"\n",
            upstream.path.display()
        );
        let file = |stage: &str| {
            format!(
                "{stage}/vpc/{}",
                if is_unit { "terragrunt.hcl" } else { "main.tf" }
            )
        };
        for stage in ["dev", "prod"] {
            let root = format!(
                "terraform {{\n  required_version = \"~> 1.9\"\n}}\nmodule \"vpc\" \
                 {{\n{source}}}\n"
            );
            project.write(
                &file(stage),
                if is_unit {
                    format!("terraform {{\n{source}}}\n")
                } else {
                    root
                },
            );
        }
        if is_unit {
            project
                .write(".tool-versions", "terraform-docs 0.19.0\nterraform 1.9.8\n")
                .write(".terragrunt-version", "v0.99.1\n");
        }
        project.write(
            "vend.yaml",
            format!(
                "stages: [{{name: dev, plan: true}}, prod]\nnot_deployed: ['**']\nrollout: \
                 {{token_env: TOKEN, {}}}\n",
                forge.settings()
            ),
        );
        project.vend(&format!("init --ci {ci}")).ok();
        let repository = forge.repository(&project, "live");
        let (server, mut variables) = downloads(&project);
        variables.insert("TOKEN", forge.token().to_owned());
        let runner = Runner {
            ci,
            project: project.clone(),
            variables,
            fork: None,
        };

        runner.run("divergence", Event::Schedule).unwrap().ok();
        runner
            .run("train", Event::Schedule)
            .unwrap()
            .ok()
            .says("Opened");
        assert!(repository.pulls()[0].body.contains("## Plans"), "{ci}");
        let folders: std::collections::BTreeSet<String> = server
            .take_log()
            .iter()
            .map(|(request, _)| request.path.split('/').nth(1).unwrap().to_owned())
            .collect();
        assert_eq!(
            Vec::from_iter(folders).join(" "),
            if is_unit {
                "1.9.8 v0.99.1 vend"
            } else {
                "1.15.5 vend"
            }
        );
        project.git("switch -qc topic");
        project
            .replace(&file("prod"), "v1.0.0", "v1.1.0")
            .commit("Skip dev")
            .git("push -q origin topic");
        runner
            .run("check", Event::PullRequest)
            .unwrap()
            .exits(1)
            .says("skipped-stage");
    }
}
