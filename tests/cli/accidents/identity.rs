//! History is what the default branch's pins were, whatever things are called.

use super::{MODULE, STAGES, deployed, remote_roots};
use crate::fixtures::{A, B, C};
use crate::support::Dir;

const SOAK: &str = "stages: [dev, {name: staging, soak: 2d}, prod]\n";

#[test]
fn the_losing_side_of_a_merge_did_not_run() {
    let project = deployed();
    project.land(&["dev"], B).git("switch -qc topic");
    project.land(&["staging"], B).git("switch -q main");
    project
        .deploy("staging/a", C, "staging")
        .commit("Edit")
        .git("merge -q --no-edit -X ours topic");
    project.refuses(
        &format!("promote vpc@{B} --to prod"),
        "staging skipped vpc 1.10.0",
    );
    project.vend("check").says("warning[unconfirmed-record]");
    project.vend("history").says("(unconfirmed)");
}

#[test]
fn a_branchs_own_soak_starts_when_it_lands() {
    let project = deployed();
    let then = project.long_ago();
    then.write("vend.yaml", SOAK)
        .land(&["dev"], B)
        .git("switch -qc topic");
    then.deploy("staging/a", B, "staging")
        .commit("Edit")
        .vend("history --sync")
        .ok();
    then.commit("Sync").vend("promote vpc --to prod").exits(3);
    project.git("switch -q main");
    project.git("merge -q --no-ff --no-edit topic");
    project.vend("promote vpc --to prod").exits(3);
}

#[test]
fn mains_steps_and_soaks_stay_mains_on_a_branch() {
    let project = deployed();
    project
        .write("vend.yaml", SOAK)
        .commit("Soak")
        .git("branch topic");
    for version in [B, C] {
        for stage in ["dev", "staging"] {
            project
                .long_ago()
                .deploy(&format!("{stage}/a"), version, stage)
                .commit("Edit");
        }
    }
    project.git("switch -q topic");
    project
        .write("notes.txt", "")
        .commit("Note")
        .git("merge -q --no-edit main");
    project.vend("promote vpc --to prod").ok();
    assert_eq!(project.on("prod"), B);
}

#[test]
fn no_rename_loses_what_is_owed_or_rejected() {
    let renames: [fn(&Dir) -> Dir; 4] = [
        |project| {
            project.git("mv stacks/staging/a.yaml stacks/staging/b.yaml");
            project.clone()
        },
        |project| {
            project.git("mv stacks/staging stacks/uat");
            project
                .write("vend.yaml", "stages: [dev, uat, prod]")
                .clone()
        },
        |project| {
            project.git("mv components/terraform/vpc components/terraform/net");
            for stage in STAGES {
                project.replace(&format!("stacks/{stage}/a.yaml"), "vpc/", "net/");
            }
            project.clone()
        },
        |project| {
            let below = project.beside("project/infra");
            project.git("mv .vend atmos.yaml components docs stacks infra");
            below
        },
    ];
    for rename in renames {
        let project = deployed();
        for version in ["1.9.1", B, C] {
            for stage in ["dev", "staging"] {
                project
                    .folder(version)
                    .deploy(&format!("{stage}/a"), version, stage)
                    .commit("Edit");
            }
        }
        project.vend("reject vpc@1.9.1 --reason Bad").ok();
        let project = rename(project.commit("Reject"));
        project.vend("history --sync").ok();
        assert_eq!(project.verdict(), "");
        project.vend("promote vpc --to prod").ok();
        assert_eq!(project.on("prod"), B);
    }
}

#[test]
fn a_namesake_lifts_no_rejection_and_takes_none() {
    let project = remote_roots();
    for line in [
        format!("promote vpc@{B} --to dev --offline"),
        format!("reject vpc@{B} --reason Bad"),
    ] {
        project.vend(&line).ok();
    }
    project
        .commit("Reject")
        .calls(
            "dev/b",
            &format!("{}?ref={A}", MODULE.replace("acme", "other")),
        )
        .commit("Add");
    project.refuses(
        &format!("promote acme/modules/vpc@{B} --to staging --offline"),
        "rejected",
    );
    project
        .vend(&format!("promote other/modules/vpc@{B} --to dev --offline"))
        .ok();
}

#[test]
fn history_shows_the_names_of_the_time() {
    let project = Dir::three_stages();
    project
        .long_ago()
        .commit("Start")
        .git("mv stacks/prod/a.yaml stacks/prod/b.yaml");
    project
        .commit("Rename")
        .vend("history --at 2024-06-01")
        .ok()
        .says("prod/a")
        .omits("prod/b");
}

#[test]
fn a_disabled_instance_neither_passes_a_version_nor_is_waited_for() {
    let project = deployed();
    project
        .deploy("staging/b", A, "b")
        .replace("stacks/staging/b.yaml", "name:", "enabled: false, name:")
        .commit("Add")
        .land(&["dev"], B);
    project
        .vend("promote vpc --to staging --stack staging/b")
        .ok();
    project
        .commit("Promote")
        .refuses(&format!("promote vpc@{B} --to prod"), "staging has not run");
    project.git("revert --no-edit HEAD");
    project
        .vend("promote vpc --to staging --stack staging/a")
        .ok();
    assert_eq!(
        project.commit("Promote").take(&["prod"], &[B]).verdict(),
        ""
    );
}

#[test]
fn a_pin_that_became_computed_is_no_longer_tracked() {
    remote_roots()
        .replace("dev/main.tf", A, "${local.vpc}")
        .commit("Compute")
        .vend("history")
        .ok()
        .says("no longer tracked")
        .omits("remove");
}

#[test]
fn a_version_outside_the_order_of_stages_leaves_the_order_alone() {
    let project = remote_roots();
    project.write(
        "vend.yaml",
        "stages: [dev, staging, prod, {name: sandbox, ordered: false}]",
    );
    for version in [C, "edge"] {
        project
            .calls("sandbox", &format!("{MODULE}?ref={version}"))
            .commit("Edit");
    }
    for version in [B, C] {
        project
            .vend(&format!("promote vpc@{version} --to dev --offline"))
            .ok();
        project.commit("Promote");
    }
    project.vend("promote vpc --to staging --offline").ok();
    assert_eq!(project.on("staging"), B);
}

#[test]
fn a_pull_that_merges_keeps_mains_steps() {
    let project = deployed();
    project.git("clone -q . ../colleague");
    for version in [B, C] {
        for stage in ["dev", "staging"] {
            project
                .deploy(&format!("{stage}/a"), version, stage)
                .commit("Edit");
        }
    }
    let colleague = project.beside("colleague");
    colleague
        .write("notes.txt", "")
        .commit("Note")
        .git("pull -q --no-rebase --no-edit");
    colleague.vend("promote vpc --to prod").ok();
    assert_eq!(colleague.on("prod"), B);
}

#[test]
fn a_soak_says_when_the_default_branch_is_unknown() {
    let project = deployed();
    project.write("vend.yaml", SOAK).git("branch -m trunk");
    project.vend("status").says("which branch is the default");
    project
        .write("vend.yaml", format!("{SOAK}history: {{branch: trunk}}"))
        .vend("status")
        .omits("branch");
}
