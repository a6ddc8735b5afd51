//! What receipts decide where no setting asks for them.

use crate::fixtures::{A, B, C};
use crate::support::Dir;

fn recorded() -> Dir {
    let project = Dir::three_stages();
    project.commit("Start").apply("vpc");
    project
}

#[test]
fn the_next_stage_waits_and_skips_while_the_stage_itself_moves_freely() {
    let project = recorded();
    project
        .move_to("dev", B)
        .reads("promote vpc --to staging")
        .exits(3)
        .says("`require_applied: false`");
    project.vend("status").says("`require_applied: false`");
    project
        .move_to("dev", C)
        .apply("--stage dev")
        .vend("promote vpc --to staging --dry-run")
        .ok()
        .says(&format!("{A} -> {C}"));
    project.write(
        "vend.yaml",
        "stages: [{name: dev, require_applied: false}, staging, prod]\n",
    );
    project
        .vend("check --base HEAD")
        .says("no longer requires receipts in dev");
    project
        .vend("promote vpc --to staging")
        .ok()
        .says(&format!("{A} -> {B}"));
}

#[test]
fn an_instance_without_receipts_counts_by_its_pin() {
    let project = Dir::three_stages();
    project
        .pin("dev/b", A)
        .commit("Start")
        .apply("--stack dev/a")
        .move_to("dev", B)
        .apply("--stack dev/a")
        .move_to("staging", B);
}

#[test]
fn a_receipt_for_other_code_does_not_count_and_a_leftover_is_no_code() {
    let project = recorded();
    let file = |name: &str| format!("components/terraform/vpc/{B}/{name}");
    project
        .move_to("dev", B)
        .apply("--stage dev --failed")
        .write(&file("plan.out"), "")
        .apply("--stage dev")
        .remove(&file("plan.out"));
    project.vend("promote vpc --to staging --dry-run").ok();
    project.write(&file("more.tf"), "# More\n").commit("Edit");
    project
        .reads("promote vpc --to staging")
        .exits(3)
        .says("code has changed since");
    project
        .pin("staging/a", B)
        .vend("check --base HEAD")
        .exits(1)
        .says("not-applied");
    project
        .commit("By hand")
        .vend("ready --stack staging/a")
        .exits(3);
    project
        .apply("--stage dev")
        .vend("ready --stack staging/a")
        .ok();
}

#[test]
fn a_failure_survives_an_amended_commit_whether_or_not_the_clone_has_the_old_one() {
    let project = Dir::three_stages();
    project
        .commit("Start")
        .move_to("dev", B)
        .apply("--stage dev --failed");
    project
        .with("GIT_COMMITTER_DATE", "2099-01-01T00:00:00Z")
        .git("commit -q --amend -m Again");
    project.refuses("promote vpc --to staging", "failed");
    project.git("reflog expire --expire=now --all");
    project.git("prune");
    project.refuses("promote vpc --to staging", "failed");
    project.apply("--stage dev").move_to("staging", B);
}

#[test]
fn a_stack_may_be_named_by_a_path_as_for_chdir() {
    let project = Dir::staged(&[]);
    for stage in ["dev", "prod"] {
        project.write(
            &format!("envs/{stage}/main.tf"),
            format!("module \"vpc\" {{\n  source = \"../../components/terraform/vpc/{A}\"\n}}\n"),
        );
    }
    project.commit("Start");
    let whole = format!("--stack {}/envs/dev", project.path.display());
    for selection in [
        "--stack ./envs/dev/",
        "--stack ./envs/d*/",
        "-C envs --stack dev",
        "-C envs/dev --stack .",
        "-C envs/prod --stack ../dev",
        &whole,
    ] {
        for command in [
            "applied --dry-run",
            "ready",
            "history",
            &format!("promote vpc@{B} --to dev --dry-run"),
        ] {
            project
                .vend(&format!("{command} {selection}"))
                .ok()
                .says("envs/dev")
                .omits("envs/prod");
        }
    }
}

#[test]
fn a_late_job_that_applies_an_older_commit_makes_the_next_stage_wait_again() {
    let project = recorded();
    project
        .move_to("dev", B)
        .apply("--stage dev")
        .git("switch -q --detach HEAD^");
    project.apply("--stage dev").git("switch -q main");
    project.reads("promote vpc --to staging").exits(3);
}
