//! What a team adds to the main job: receipts, patches, trains and a baseline.

use super::transcript::play;
use crate::fixtures::{A, B};
use crate::support::Dir;
use crate::support::stand_in::StandIn;
use crate::support::trains::Team;

fn committed() -> Dir {
    let (project, _) = Dir::vendored();
    project.commit("Start");
    project
}

#[test]
fn receipts_patches_and_a_baseline() {
    play("teams", committed, |story| {
        story.vend("applied --stage dev");
        story
            .project
            .write(&format!("components/terraform/vpc/{A}/main.tf"), "# mine\n");
        story.land(&format!("patch vpc@{A} --reason Mine"));
        story.vend("patch vpc --drop");
        story.project.vend(&format!("pull vpc@{B}")).ok();
        story.land("promote --all --to dev");
        story.vend("promote --all --to prod");
        story.vend("rollback --all --stage dev");
        story
            .project
            .write("envs/dev/main.tf", "provider \"aws\" {}\n");
        story.vend("check --write-baseline");
        story.show(".vend/baseline.jsonl");
    });
}

#[test]
fn a_train() {
    play("trains", Dir::project, |story| {
        let forge = StandIn::start("github");
        let team = Team::start(&story.project, &forge, &[("net", &["db", "vpc"])]);
        team.release("db", "1.1.0");
        team.release_breaking("vpc", "2.0.0");
        story.project = team.project.clone();
        story.vend("rollout --all");
        story.vend("rollout --all --open");
    });
}

#[test]
fn code_without_pins() {
    const MODULE: &str = "modules/web/main.tf";
    let start = || {
        let project = Dir::project();
        for stage in ["dev", "prod"] {
            project.write(
                &format!("envs/{stage}/main.tf"),
                "module \"web\" {\n  source = \"../../modules/web\"\n}\n",
            );
        }
        project
    };
    play("own-code", start, |story| {
        story.project.write(MODULE, "# one\n").commit("Start");
        story.land("init");
        story.vend("ready --stack envs/prod");
        story.vend("applied --stack envs/dev --stack envs/prod");
        story.project.write(MODULE, "# two\n").commit("Edit");
        story.vend("ready --stack envs/prod");
        story.vend("ready --stack envs/dev");
        story.vend("applied --stack envs/dev");
        story.vend("status");
        story.vend("rollback web --stage dev");
        story.vend("ready --stack envs/prod --hotfix --reason Outage");
        story.vend("applied --stack envs/prod");
        story.vend("history");
    });
}
