//! Lockstep holds within a pipeline, and a rejection in all.

use super::{CALL, project};
use crate::fixtures::ATMOS;
use crate::support::Dir;

fn teams() -> Dir {
    let project = project(&[
        ("vend.yaml", "layout: ['n/{pipeline}-{stage}']\n"),
        ("n/pay-STAGE/main.tf", CALL),
        ("n/search-STAGE/main.tf", CALL),
    ]);
    project.commit("Start");
    project
}

#[test]
fn a_team_waits_for_its_own_stages_only() {
    let project = teams();
    for stage in super::STAGES {
        project
            .vend(&format!("promote vpc@v1.1.0 --to {stage} --pipeline pay"))
            .ok();
        project.commit("Promote").vend("check --base HEAD^").ok();
    }
    assert_eq!(project.on("prod"), "v1.1.0 v1.0.0");
    project.refuses("promote vpc@v1.1.0 --to staging --pipeline search", "dev");
    project.refuses("promote vpc --to dev --pipeline serach", "search");
    project.replace("n/search-prod/main.tf", "v1.0.0", "v1.1.0");
    project
        .commit("Skip")
        .vend("check --base HEAD^")
        .exits(1)
        .says("skipped-stage");
}

#[test]
fn a_rejection_holds_for_all() {
    let project = teams();
    project
        .vend("promote vpc@v1.1.0 --to dev --pipeline pay")
        .ok();
    project
        .vend("reject vpc@v1.1.0 --reason broken")
        .ok()
        .says("--pipeline pay");
    project.refuses("promote vpc@v1.1.0 --to dev --pipeline search", "broken");
}

#[test]
fn a_rollout_can_keep_to_one() {
    teams()
        .reads("rollout vpc@v1.1.0 --pipeline search")
        .ok()
        .says("n/search-prod")
        .omits("n/pay-");
}

#[test]
fn a_change_cannot_escape_by_splitting_pipelines_unseen() {
    let project = project(&[
        ("vend.yaml", "layout: ['n/*-{stage}']\n"),
        ("n/pay-STAGE/main.tf", CALL),
    ]);
    project
        .commit("Start")
        .replace("vend.yaml", "*", "{pipeline}");
    project.vend("check --base HEAD").says("loosened-settings");
}

#[test]
fn prune_asks_every_tenant() {
    let stack = |tenant: &str| {
        format!(
            "vars: {{stage: STAGE, tenant: {tenant}}}\ncomponents: {{terraform: {{vpc: \
             {{metadata: {{name: vpc, component: vpc/1.0.0}}}}}}}}\n"
        )
    };
    let project = project(&[
        ("atmos.yaml", ATMOS),
        ("vend.yaml", "pipeline: vars.tenant\n"),
        ("stacks/STAGE/a.yaml", &stack("a")),
        ("stacks/STAGE/b.yaml", &stack("b")),
    ]);
    project
        .folder("1.0.0")
        .folder("1.1.0")
        .folder("1.2.0")
        .folder("1.3.0")
        .commit("Start");
    for version in ["1.1.0", "1.2.0", "1.3.0"] {
        for stage in super::STAGES {
            project
                .vend(&format!("promote vpc@{version} --to {stage} --pipeline a"))
                .ok();
            project.commit("Promote");
        }
    }
    project.vend("prune").ok();
    assert_eq!(project.on("prod"), "1.3.0 1.0.0");
    assert!(
        project
            .tree("components")
            .keys()
            .any(|file| file.contains("1.0.0"))
    );
}

#[test]
fn a_stack_cannot_leave_its_earlier_stages_behind() {
    for stage in ["staging", "prod"] {
        let project = teams();
        project.git(&format!("mv n/pay-{stage} n/solo-{stage}"));
        project
            .vend("check --base HEAD")
            .exits(1)
            .says("leaves the pipeline pay");
    }
}

#[test]
fn a_new_layout_cannot_take_prod_out_of_its_stage() {
    let project = project(&[("envs/STAGE/app/main.tf", CALL)]);
    project
        .commit("Start")
        .write("vend.yaml", "layout: ['envs/prod/{stage}']\n");
    project
        .vend("check --base HEAD")
        .exits(1)
        .says("leaves prod for app");
}
