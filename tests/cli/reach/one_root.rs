//! One root for all stages.

use super::{CALL, NEW, OLD, STAGES, project};
use crate::support::Dir;

fn one_root(required: &str, settings: &str) -> Dir {
    let root = format!("terraform {{\n  required_version = \"{required}\"\n}}\n{CALL}");
    project(&[
        ("app/main.tf", &root),
        ("app/env/STAGE.tfvars", "name = \"STAGE\"\n"),
        ("vend.yaml", settings),
    ])
}

#[test]
fn adopt_gives_each_stage_a_value_in_the_form_that_the_program_takes() {
    for (program, has_const) in [("terraform", true), ("tofu", false)] {
        let project = one_root(">= 1.15", &format!("terraform: {program}\n"));
        project
            .commit("Start")
            .refuses("promote vpc@v1.1.0 --to dev", "vend adopt vpc");
        project.vend("adopt vpc").ok();
        assert_eq!(project.read("app/main.tf").contains("const"), has_const);
        assert_eq!(
            project.read("app/env/prod.tfvars"),
            "name = \"prod\"\nvpc_version = \"v1.0.0\"\n"
        );
        project.commit("Adopt").vend("check --base HEAD^").ok();
        project.vend("promote vpc@v1.1.0 --to dev").ok();
        assert_eq!(STAGES.map(|stage| project.on(stage)), [NEW, OLD, OLD]);
    }
}

#[test]
fn adopt_says_when_the_required_version_is_too_old() {
    one_root("~> 1.5.0", "").refuses("adopt vpc", "Terraform 1.15 or later");
}

#[test]
fn a_default_is_overridden_in_the_stages_var_file() {
    let project = project(&[("app/main.tf", BY_DEFAULT), ("app/STAGE.tfvars.json", "{}")]);
    project.vend("promote vpc@v1.1.0 --to dev").ok();
    assert_eq!(STAGES.map(|stage| project.on(stage)), [NEW, OLD, OLD]);
}

const BY_DEFAULT: &str = "variable \"v\" {\n  default = \"v1.0.0\"\n}\nmodule \"vpc\" {\n  source \
                          = \"SOURCE?ref=${var.v}\"\n}\n";
const VALUE: &str = "v = \"v1.0.0\"\n";

fn stacks(project: &Dir) -> String {
    let names: Vec<String> = project
        .instances()
        .iter()
        .map(|instance| instance["stack"].as_str().unwrap().to_owned())
        .collect();
    names.join(" ")
}

#[test]
fn every_var_file_that_sets_a_version_is_held_to_lockstep() {
    for (files, edited) in [
        (
            ["app/eu/STAGE.tfvars", "app/us/STAGE.tfvars"],
            "app/eu/prod.tfvars",
        ),
        (
            ["app/env/STAGE/eu.tfvars", "app/env/STAGE/us.tfvars"],
            "app/env/prod/eu.tfvars",
        ),
        (
            ["app/STAGE-backend-api.tfvars", "app/STAGE-web.tfvars"],
            "app/prod-backend-api.tfvars",
        ),
    ] {
        let project = project(&[
            ("app/main.tf", BY_DEFAULT),
            (files[0], VALUE),
            (files[1], VALUE),
        ]);
        project.commit("Start").vend("status").says("6 of 6 pins");
        project
            .replace(edited, OLD, NEW)
            .vend("check --base HEAD")
            .exits(1)
            .says("skipped-stage");
    }
}

#[test]
fn a_stages_own_root_goes_by_its_var_file() {
    let project = project(&[("STAGE/main.tf", BY_DEFAULT), ("STAGE/STAGE.tfvars", VALUE)]);
    project
        .commit("Start")
        .vend("promote vpc@v1.1.0 --to dev")
        .ok();
    assert_eq!(project.read("dev/dev.tfvars"), VALUE.replace(OLD, NEW));
    project
        .replace("prod/prod.tfvars", OLD, NEW)
        .vend("check --base HEAD")
        .exits(1)
        .says("skipped-stage");
}

#[test]
fn a_var_file_of_no_known_stage_is_a_run_too() {
    let project = one_root(">= 1.15", "");
    project
        .write("app/env/live.tfvars", "")
        .write("app/env/common.tfvars", "");
    project.vend("adopt vpc").ok();
    assert_eq!(stacks(&project), "app:dev app:live app:prod app:staging");
    project
        .vend("status")
        .says("3 of 4 pins")
        .says("app/env/live.tfvars:1");
}

#[test]
fn each_version_that_a_workspace_can_pick_is_seen() {
    let root = "locals {\n  v = lookup({ prod = \"v1.0.0\", live = \"v1.0.0\" }, \
                terraform.workspace, \"v1.1.0\")\n}\nmodule \"vpc\" {\n  source = \
                \"SOURCE?ref=${local.v}\"\n}\n";
    assert_eq!(
        stacks(&project(&[("app/main.tf", root)])),
        "app:default app:live app:prod"
    );
    let with_var_files = project(&[("app/main.tf", root), ("app/STAGE.tfvars", "")]);
    assert_eq!(
        STAGES.map(|stage| with_var_files.on(stage)),
        [NEW, NEW, OLD]
    );
}

#[test]
fn two_components_each_get_their_line_in_one_var_file() {
    let project = Dir::project();
    let call = |name: &str| {
        format!(
            "variable \"{name}\" {{\n  default = \"v1.0.0\"\n}}\nmodule \"{name}\" {{\n  source = \"git::https://git.invalid/{name}?ref=${{var.{name}}}\"\n}}\n"
        )
    };
    project
        .write("app/main.tf", call("db") + &call("vpc"))
        .write("app/env/dev.tfvars", "db = \"v1.1.0\"\nvpc = \"v1.1.0\"\n")
        .write("app/env/staging.tfvars", "")
        .write("app/env/prod.tfvars", "")
        .commit("Start");
    project.vend("promote --all --to staging --offline").ok();
    assert_eq!(
        project.read("app/env/staging.tfvars"),
        project.read("app/env/dev.tfvars")
    );
    assert_eq!(project.read("app/env/prod.tfvars"), "");
}
