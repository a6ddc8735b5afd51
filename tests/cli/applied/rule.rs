//! What receipts allow, and how they show.

use super::{REQUIRED, requiring};
use crate::fixtures::{A, B, C};
use crate::support::Dir;

#[test]
fn a_stage_waits_for_the_apply_before_it() {
    let project = requiring();
    project.move_to("dev", B);
    project
        .reads("promote vpc --to staging")
        .exits(3)
        .says("vend applied vpc --stack dev/a --push")
        .says("git fetch origin");
    project.reads("promote --all --to staging").exits(3);
    project
        .reads("status")
        .ok()
        .says("not applied")
        .omits("--to staging");
    project
        .pin("staging/a", B)
        .vend("check --base HEAD")
        .exits(1)
        .says("not-applied");
    project.git("checkout -q .");
    project.apply("--stack dev/a --failed");
    project.refuses("promote vpc --to staging", "the apply of dev/a failed");
    project.reads("promote --all --to staging").exits(1);
    project.reads("status").says("apply failed");
    project
        .apply("--stage dev")
        .move_to("staging", B)
        .vend("check --base HEAD^")
        .ok();
}

#[test]
fn an_instance_applies_one_version_at_a_time() {
    let project = requiring();
    project
        .move_to("dev", B)
        .reads("promote vpc --to dev")
        .exits(3)
        .says("takes no other version");
    project
        .pin("dev/a", C)
        .vend("check --base HEAD")
        .exits(1)
        .says("not-applied");
    project.git("checkout -q .");
    project
        .reads(&format!(
            "promote vpc@{C} --to dev --hotfix --reason x --dry-run"
        ))
        .ok();
    project.vend("rollback vpc --stage dev").ok();
    project.vend("check --base HEAD").ok();
}

#[test]
fn an_apply_from_before_a_rollback_does_not_count() {
    let project = requiring();
    project.move_to("dev", B).apply("--stage dev");
    let first_try = project.git("rev-parse HEAD");
    project.vend("rollback vpc --stage dev").ok();
    project
        .commit("Roll back")
        .apply("--stage dev")
        .move_to("dev", B);
    project.reads("promote vpc --to staging").exits(3);

    // Nor does a job of that time which reports late.
    project.git(&format!("switch -q --detach {first_try}"));
    project.apply("--stage dev").git("switch -q main");
    project.reads("promote vpc --to staging").exits(3);
    project.apply("--stage dev").move_to("staging", B);
}

#[test]
fn an_apply_on_another_branch_says_nothing_of_the_merge() {
    let project = requiring();
    project.git("switch -qc topic");
    project
        .move_to("dev", B)
        .apply("--stage dev")
        .git("switch -q main");
    project.git("merge -q --squash topic");
    project
        .commit("Squashed")
        .reads("promote vpc --to staging")
        .exits(3);
}

#[test]
fn a_soak_starts_at_the_apply() {
    let project = Dir::three_stages().with("GIT_COMMITTER_DATE", "2024-01-15T12:00:00Z");
    project
        .write("vend.yaml", REQUIRED.replace("dev,", "dev, soak: 1d,"))
        .commit("Start")
        .apply("vpc");
    project
        .move_to("dev", B)
        .apply("--stage dev")
        .reads("promote vpc --to staging")
        .exits(3)
        .says("soaks");
}

#[test]
fn receipts_follow_a_renamed_stack_and_a_moved_project() {
    let top = requiring();
    top.move_to("dev", B)
        .apply("--stage dev")
        .git("mv stacks/dev/a.yaml stacks/dev/z.yaml");
    top.commit("Rename").write("infra/notes.txt", "");
    for entry in top.git("ls-tree --name-only HEAD").lines() {
        top.git(&format!("mv {entry} infra/"));
    }
    top.commit("Move")
        .beside("project/infra")
        .move_to("staging", B);
}

#[test]
fn history_gives_applied_beside_pinned() {
    let project = requiring();
    project.move_to("dev", B);
    let dev = project
        .instances()
        .into_iter()
        .find(|instance| instance["stage"] == "dev")
        .unwrap();
    assert_eq!([&dev["version"], &dev["applied"]], [B, A]);
    project
        .reads("history --at 2999-01-01 --stage dev --format csv")
        .says(&format!("Z,{A},"));
    project
        .reads("history")
        .says("no receipt")
        .omits("not that it was applied");
    project.apply("--stage dev");
    let newest = &project.reads("history --format json").json()["history"][0];
    assert_eq!(newest["applied"], newest["receipts"][0]["time"]);
    project.vend("report --output ../page.html").ok();
    assert!(project.read("../page.html").contains("applied: 2"));
}

#[test]
fn prune_keeps_what_is_still_applied() {
    let (project, _upstream) = Dir::vendored();
    project
        .write("vend.yaml", super::REQUIRED.replace("true", "false"))
        .commit("Start")
        .apply("vpc");
    for version in [B, C] {
        project.vend(&format!("update vpc@{version}")).ok();
        for stage in ["dev", "staging", "prod"] {
            project.move_to(stage, version);
        }
    }
    project.reads("prune").ok();
    project.apply("vpc").vend("prune").ok().says(A);
}

#[test]
fn a_shallow_clone_does_not_count_an_apply_that_was_undone() {
    let project = requiring();
    project
        .move_to("dev", B)
        .apply("--stage dev")
        .git("revert --no-edit HEAD");
    project.apply("--stage dev").git("revert --no-edit HEAD");
    project.with_origin();
    project.apply("--push");
    let job = project.job("job");
    job.git("fetch -q origin vend-applied:refs/remotes/origin/vend-applied");
    job.vend("promote vpc --to staging").exits(3);
}

#[test]
fn edited_code_gets_no_receipt_and_a_rollback_tells_of_a_failure() {
    let (project, _upstream) = Dir::vendored();
    project
        .commit("Start")
        .apply("--stage dev --failed")
        .vend(&format!("pull vpc@{B}"))
        .ok();
    project
        .move_to("dev", B)
        .reads("rollback vpc --stage dev --dry-run")
        .says("failed to apply");
    project
        .write(&format!("components/terraform/vpc/{B}/main.tf"), "")
        .refuses("applied --stage dev", "differs from the lock");
}
