//! `ready` and `applied` read one pipeline, and skip git's history where they can. Their answers must equal those
//! of a full read, which a glob in `--stack` forces.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::support::{Dir, is_full_sweep};

const STAGES: [&str; 3] = ["dev", "staging", "prod"];
const SLOW_PATH: &str = "git's history is read";

fn pin(project: &Dir, root: &str, call: &str, version: usize) {
    let key = root.trim_start_matches("teams/");
    let source =
        format!("git::https://git.example.invalid/acme/modules.git//vpc?ref=v1.{version}.0");
    let backend = format!(
        "terraform {{\n  backend \"s3\" {{\n    bucket = \"b\"\n    key = \"{key}\"\n  }}\n}}"
    );
    project.write(
        &format!("{root}/main.tf"),
        format!("{backend}\nmodule \"{call}\" {{\n  source = \"{source}\"\n}}\n"),
    );
}

/// The pipelines `a` and `b`, with every root on v1.0.0.
fn two_teams() -> Dir {
    let project = Dir::project();
    project.write(
        "vend.yaml",
        "layout: ['teams/{pipeline}-{stage}']\nstages: [dev, staging, prod]\n",
    );
    for team in ["a", "b"] {
        for stage in STAGES {
            pin(&project, &format!("teams/{team}-{stage}"), "vpc", 0);
        }
    }
    project.commit("Start").clone()
}

#[test]
fn a_usual_promotion_needs_no_history_and_no_other_pipeline() {
    let project = two_teams();
    project
        .apply("--stack teams/a-dev")
        .apply("--stack teams/a-staging");
    project.write("teams/b-dev/main.tf", "module {");
    pin(&project, "teams/a-dev", "vpc", 1);
    pin(&project, "teams/a-staging", "vpc", 1);
    project.commit("Promote");
    project
        .vend("ready --stack teams/a-staging -v")
        .exits(3)
        .says("dev")
        .omits("b-dev");

    project.apply("--stack teams/a-dev");
    project
        .vend("ready --stack teams/a-staging -v")
        .ok()
        .omits(SLOW_PATH)
        .omits("b-dev");
}

#[test]
fn a_rejection_makes_ready_read_the_history() {
    let project = two_teams();
    project
        .apply("--stack teams/a-dev")
        .apply("--stack teams/a-staging");
    pin(&project, "teams/a-dev", "vpc", 1);
    pin(&project, "teams/a-staging", "vpc", 1);
    project.commit("Promote").apply("--stack teams/a-dev");
    project.vend("reject vpc@v1.1.0 --reason Broken").ok();
    project
        .commit("Reject")
        .vend("ready --stack teams/a-staging -v")
        .exits(1)
        .says(SLOW_PATH)
        .says("rejected");
}

#[test]
fn the_verdict_is_that_of_a_full_read() {
    let mut shortcuts = 0;
    let mut refusals = 0;
    for seed in 0..if is_full_sweep() { 60 } else { 4 } {
        let mut random = StdRng::seed_from_u64(seed);
        let project = two_teams();
        let mut versions = [0; 3];
        let mut calls = ["vpc"; 3];
        for step in 0..25 {
            let stage = random.random_range(0..3);
            let root = format!("teams/a-{}", STAGES[stage]);
            match random.random_range(0..16) {
                0..=5 => _ = project.apply(&format!("--stack {root}")),
                6 => _ = project.apply(&format!("--stack {root} --failed")),
                7..=10 => {
                    versions[stage] = if stage == 0 {
                        versions[0] + 1
                    } else {
                        versions[stage - 1]
                    }
                }
                11 => versions[stage] = random.random_range(0..=versions[0]),
                12 => calls[stage] = "network",
                13 => {
                    _ = project.vend(&format!(
                        "reject vpc@v1.{}.0 --reason Broken",
                        versions[stage]
                    ));
                }
                14 => {
                    if project.vend(&format!("rollback vpc --stack {root}")).code == Some(0) {
                        let text = project.read(&format!("{root}/main.tf"));
                        versions[stage] = text
                            .split("v1.")
                            .nth(1)
                            .and_then(|rest| rest.split('.').next())
                            .unwrap()
                            .parse()
                            .unwrap();
                    }
                }
                _ => pin(&project, "teams/b-dev", "vpc", step),
            }
            pin(&project, &root, calls[stage], versions[stage]);
            project.commit("Step");
            for stage in &STAGES[1..] {
                let short = project.vend(&format!("ready --stack teams/a-{stage} -v"));
                let full = project.vend(&format!("ready --stack teams/a-{stage}*"));
                assert_eq!(
                    short.code, full.code,
                    "seed {seed}, step {step}, {stage}:\n{}\n{}",
                    short.stderr, full.stderr
                );
                shortcuts += usize::from(!short.stderr.contains(SLOW_PATH));
                refusals += usize::from(short.code != Some(0));
            }
        }
    }
    assert!(
        shortcuts > 20 && refusals > 5,
        "{shortcuts} shortcuts, {refusals} refusals"
    );
}

#[test]
fn a_root_that_moved_into_a_subfolder_keeps_its_receipts() {
    let project = two_teams();
    project
        .apply("--stack teams/a-dev")
        .apply("--stack teams/a-staging");
    for version in [1, 2] {
        pin(&project, "teams/a-dev", "vpc", version);
        project.commit("Promote").apply("--stack teams/a-dev");
    }
    let text = project.read("teams/a-staging/main.tf");
    project
        .remove("teams/a-staging/main.tf")
        .write("teams/a-staging/eu/main.tf", &text)
        .commit("Move");
    project
        .replace("teams/a-staging/eu/main.tf", "v1.0.0", "v1.2.0")
        .commit("Skip");
    project
        .vend("ready --stack teams/a-staging/eu")
        .exits(3)
        .says("v1.1.0");
}

#[test]
fn a_pipeline_may_have_a_root_below_the_folder_of_another_pipeline() {
    let project = Dir::project();
    project.write(
        "vend.yaml",
        "layout: ['teams/*/apps/{pipeline}/{stage}', 'teams/{pipeline}/{stage}']\nstages: [dev, \
         prod]\n",
    );
    let roots = ["teams/x/apps/pay/dev", "teams/pay/prod"];
    for root in roots {
        pin(&project, root, "vpc", 0);
    }
    project
        .commit("Start")
        .apply("--stage dev")
        .apply("--stage prod");
    for root in roots {
        pin(&project, root, "vpc", 1);
    }
    project
        .commit("Promote")
        .vend("ready --stack teams/pay/prod")
        .exits(3)
        .says(roots[0]);
}
