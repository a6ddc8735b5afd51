//! A remote version is the same commit in every stage, however its pin was moved.

use super::STAGES;
use crate::support::Dir;

const TAGS: [&str; 3] = ["v1.0.0", "v1.1.0", "v1.2.0"];

fn roots() -> (Dir, Dir) {
    let project = Dir::project();
    let upstream = project.modules(&TAGS);
    for stage in STAGES {
        let call = super::local_calls::call(
            "vpc",
            "git::https://github.com/acme/modules//vpc?ref=v1.0.0",
        );
        project.write(
            &format!("envs/{stage}/main.tf"),
            format!("terraform {{\n  required_version = \"~> 1.5\"\n}}\n{call}"),
        );
    }
    project.commit("Start");
    (project, upstream)
}

fn by_hand<'p>(project: &'p Dir, stage: &str) -> &'p Dir {
    project.replace(&format!("envs/{stage}/main.tf"), "v1.0.0", "v1.1.0")
}

#[test]
fn pull_locks_the_pins_that_were_written_by_hand() {
    let (project, upstream) = roots();
    project.vend("init").ok().says("Next: vend pull");
    project
        .reads("pull --offline")
        .ok()
        .says("no commit was locked");
    let pulled = project.vend("pull --format json").ok().json();
    assert_eq!(
        pulled["pins"][0]["revision"],
        upstream.git("rev-parse v1.0.0")
    );
    project.reads("pull vpc").ok();
    project.vend("init").ok().omits("vend pull");
}

#[test]
fn a_tag_that_moves_while_a_pull_request_is_open_fails_its_check() {
    let (project, upstream) = roots();
    for stage in STAGES {
        project
            .commit("Before")
            .vend(&format!("promote vpc@v1.1.0 --to {stage}"))
            .ok()
            .omits("warning");
    }
    project.check_change().ok().says("0 warnings");
    upstream.git("tag -f v1.1.0 v1.2.0");
    project
        .vend("check --base HEAD^")
        .exits(1)
        .says("the tag has moved");
    project
        .vend("check --base HEAD^ --offline")
        .ok()
        .says("was not checked against its source");
    upstream.git("tag -d v1.1.0");
    project
        .vend("check --base HEAD^")
        .exits(1)
        .says("the tag has moved");
    upstream.remove(".git");
    project
        .vend("check --base HEAD^")
        .ok()
        .says("was not checked against its source");
}

#[test]
fn a_move_with_no_commit_to_compare_with_says_so() {
    let (project, _upstream) = roots();
    by_hand(&project, "dev")
        .check_change()
        .ok()
        .says("0 warnings");
    project
        .reads("promote vpc --to staging --dry-run")
        .ok()
        .says("no commit was locked when dev took");
    by_hand(&project, "staging")
        .check_change()
        .ok()
        .says("no commit was locked when dev took");
}

#[test]
fn a_lost_lock_entry_is_reported_unless_its_move_is_reverted() {
    let (project, _upstream) = roots();
    project.vend("promote vpc@v1.1.0 --to dev").ok();
    project
        .commit("Promote")
        .remove("vend.lock")
        .check_change()
        .exits(1)
        .says("has lost its entry");
    project.git("reset -q --hard HEAD^");
    project.git("revert --no-edit HEAD");
    project.vend("check --base HEAD^").ok();
}

#[test]
fn a_switch_to_another_source_passes_only_with_the_same_files() {
    for (text, code) in [("# v1.0.0\n", 0), ("# other\n", 1)] {
        let (project, _upstream) = roots();
        let fork = project.repository("fork");
        fork.write("vpc/main.tf", text).release("v1.0.0");
        for stage in STAGES {
            project.replace(
                &format!("envs/{stage}/main.tf"),
                "https://github.com/acme/modules",
                &format!("file://{}", fork.path.display()),
            );
        }
        project.check_change().exits(code);
        project
            .vend("check --base HEAD^ --offline")
            .ok()
            .says("were not compared");
    }
}

#[test]
fn a_receipt_has_the_commit_that_terraform_fetched_or_none() {
    let (project, upstream) = roots();
    project.vend("pull").ok();
    let digest = |run: crate::support::Run| run.ok().json()["receipts"][0]["digest"].clone();
    let line = "applied --stack envs/dev --dry-run --format json";
    assert!(digest(project.commit("Lock").vend(line)).is_null());
    let moved = upstream.git("rev-parse v1.2.0");
    let manifest = "envs/dev/.terraform/modules/modules.json";
    project.write(manifest, r#"{"Modules": [{"Key": "vpc", "Source": "git::https://github.com/acme/modules//vpc?ref=v1.0.0", "Dir": ""}]}"#);
    project.write(
        "envs/dev/.terraform/modules/vpc/.git/HEAD",
        format!("{moved}\n"),
    );
    assert_eq!(
        digest(project.vend(line).says("not the commit that is locked")),
        moved
    );
    assert!(digest(project.replace(manifest, "v1.0.0", "v0.9.0").vend(line)).is_null());
}
