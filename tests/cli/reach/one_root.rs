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
    let root = "variable \"v\" {\n  default = \"v1.0.0\"\n}\nmodule \"vpc\" {\n  source = \
                \"SOURCE?ref=${var.v}\"\n}\n";
    let project = project(&[("app/main.tf", root), ("app/STAGE.tfvars.json", "{}")]);
    project.vend("promote vpc@v1.1.0 --to dev").ok();
    assert_eq!(STAGES.map(|stage| project.on(stage)), [NEW, OLD, OLD]);
}
