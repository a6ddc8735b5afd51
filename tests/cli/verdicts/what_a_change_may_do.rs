//! Changes that must be noticed, and changes that must not fail.

use super::{MODULE, STAGES, root, roots};
use crate::support::Dir;

#[test]
fn a_new_stack_in_no_stage_is_noticed_once() {
    let (project, _) = roots();
    project.write(
        "envs/live-eu/main.tf",
        root("eu", &format!("{MODULE}?ref=v1.3.0")),
    );
    project
        .judged()
        .ok()
        .says("warning[unguarded-stack]: the new stack envs/live-eu is in no stage");
    project
        .write("README.md", "")
        .judged()
        .ok()
        .omits("unguarded-stack");
}

#[test]
fn a_new_pipeline_with_only_a_late_stage_is_noticed() {
    let project = Dir::project();
    let add = |name: &str| {
        project.write(
            &format!("teams/{name}/main.tf"),
            root(name, &format!("{MODULE}?ref=v1.0.0")),
        )
    };
    add("shop-dev")
        .write("vend.yaml", "layout: ['teams/{pipeline}-{stage}']\n")
        .commit("Start");
    add("shop-prod").judged().ok().omits("unguarded-stack");
    add("shpo-prod")
        .judged()
        .ok()
        .says("no stage before prod has vpc in the pipeline shpo");
}

fn declared_pins() -> Dir {
    let project = Dir::project();
    project
        .write(
            "vend.yaml",
            "pins: [{component: app, file: '{stage}/a.env', match: 'V=(.*)'}]\n",
        )
        .write("dev/a.env", "V=1.0.0\n")
        .write("prod/a.env", "V=1.0.0\n")
        .commit("Start");
    for version in ["1.1.0", "1.2.0"] {
        project
            .write("dev/a.env", format!("V={version}\n"))
            .commit("Dev");
    }
    project
}

#[test]
fn a_renamed_file_of_a_declared_pin_must_stay_declared() {
    let project = declared_pins();
    project.git("mv prod/a.env prod/b.env");
    project
        .vend("check --base HEAD")
        .exits(1)
        .says("no entry of `pins` matches the new prod/b.env");

    project.git("mv dev/a.env dev/b.env");
    project.replace("vend.yaml", "a.env", "b.env").judged().ok();
    assert_eq!(
        project
            .write("prod/b.env", "V=1.2.0\n")
            .errors("--base HEAD"),
        "skipped-version"
    );
}

#[test]
fn an_exception_that_names_nothing_holds_for_the_change_that_adds_it() {
    for (scope, later) in [("", "state-changed"), ("stack: 'envs/*', ", "")] {
        let (project, _) = roots();
        project.write(
            "vend.yaml",
            format!(
                "check: {{exceptions: [{{rule: state-changed, {scope}reason: New bucket}}]}}\n"
            ),
        );
        project.edit_root("dev", "\"st\"", "\"st2\"").judged().ok();
        assert_eq!(
            project
                .edit_root("prod", "prod.tfstate", "prd.tfstate")
                .errors("--base HEAD"),
            later
        );
    }
}

#[test]
fn divergence_fails_only_the_change_that_makes_it_worse() {
    let (project, _) = roots();
    project
        .write("vend.yaml", "check: {max_versions_behind: 1}\n")
        .through("v1.1.0", &["dev"]);
    for version in ["v1.2.0", "v1.3.0"] {
        project
            .vend(&format!("promote vpc@{version} --to dev"))
            .ok();
        project.judged().exits(1).says("error[divergence]");
    }
    project.write("README.md", "").judged().ok();
    project
        .through("v1.1.0", &["staging"])
        .vend("rollback vpc --stage staging")
        .ok();
    project.judged().ok();
    assert_eq!(project.errors(""), "divergence");
}

#[test]
fn a_call_that_was_removed_everywhere_leaves_no_stage_behind() {
    let (project, _) = roots();
    let trial = format!("module \"trial\" {{\n  source = \"{MODULE}?ref=v1.1.0\"\n}}\n");
    for stage in STAGES {
        project.write(&format!("envs/{stage}/trial.tf"), &trial);
    }
    project.commit("Try");
    for stage in STAGES {
        project.remove(&format!("envs/{stage}/trial.tf"));
    }
    project
        .commit("Remove")
        .vend("status")
        .ok()
        .says("Nothing is owed")
        .omits("behind");
}

#[test]
fn listing_a_stack_under_a_stage_keeps_its_records() {
    let (project, _) = roots();
    project
        .write(
            "envs/audit/main.tf",
            root("audit", &format!("{MODULE}?ref=v1.0.0")),
        )
        .write(
            "vend.yaml",
            "stages: [dev, staging, prod, {name: audit, ordered: false}]\n",
        )
        .through("v1.1.0", &["dev", "staging", "prod", "audit"]);
    project.write(
        "vend.yaml",
        "stages: [dev, staging, {name: prod, stacks: [envs/audit]}]\n",
    );
    project.judged().ok().omits("unconfirmed-record");
}

#[test]
fn quiet_output_still_says_why_a_baseline_does_not_pass() {
    let (project, _) = roots();
    project
        .edit_root("dev", "dev.tfstate", "prod.tfstate")
        .vend("check --write-baseline -q")
        .exits(1)
        .says("has the same state");
}
