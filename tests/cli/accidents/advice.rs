//! What is advised works, and what is mistyped is refused.

use super::{STAGES, deployed, remote_roots};
use crate::fixtures::{B, C, S3};
use crate::support::Dir;

#[test]
fn a_promotion_that_would_be_refused_gives_way_to_its_remedy() {
    let project = Dir::three_stages();
    project.replace(
        "stacks/dev/a.yaml",
        "components:",
        &format!("{S3}components:"),
    );
    project
        .vend("status")
        .ok()
        .says("vend adopt vpc")
        .omits("vend promote");
}

#[test]
fn nothing_is_advised_for_a_module_that_became_local() {
    let project = remote_roots();
    for stage in STAGES {
        project.calls(stage, "../modules/vpc");
    }
    project
        .write("modules/vpc/main.tf", "")
        .commit("Move")
        .vend("status")
        .ok()
        .omits("vend promote");
}

#[test]
fn a_reason_never_swallows_a_flag() {
    let project = deployed();
    for flag in ["--stack=dev/a", "--offline", "--plan", "-v"] {
        project
            .reads(&format!("promote vpc@{B} --to dev --reason {flag}"))
            .exits(2);
    }
    project
        .vend(&format!(
            "promote vpc@{B} --to dev --reason \"-5% latency\""
        ))
        .ok();
}

#[test]
fn an_unknown_stack_is_an_error_everywhere() {
    let project = deployed();
    for line in [
        "promote vpc --to dev",
        "promote --all --to dev",
        "rollback vpc --stage dev",
        "plan vpc --stage dev",
    ] {
        project.refuses(&format!("{line} --stack typo"), "unknown stack `typo`");
    }
}

#[test]
fn a_rollback_that_would_be_refused_is_not_advised() {
    let project = deployed();
    project.deploy("dev/a", C, "dev").commit("Promote");
    project
        .vend(&format!("reject vpc@{C} --reason broken"))
        .ok();
    project
        .vend("status")
        .ok()
        .says("vend rollback vpc --stage dev");
    project
        .write("elsewhere.yaml", project.read("stacks/dev/a.yaml"))
        .remove("stacks/dev/a.yaml")
        .link("stacks/dev/a.yaml", "../../elsewhere.yaml")
        .vend("status")
        .ok()
        .omits("vend rollback")
        .says("cannot be rolled back: refusing to write through a symlink");
}
