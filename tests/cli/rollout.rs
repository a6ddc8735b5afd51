//! The waves of a rollout.

use serde_json::json;

use crate::fixtures::{A, B, C};
use crate::support::{Dir, Run};

/// Each wave as `version stacks state`.
fn waves(run: &Run) -> Vec<String> {
    let wave = |wave: &serde_json::Value| {
        format!("{} {} {}", wave["version"], wave["stacks"], wave["state"])
    };
    run.json()["waves"]
        .as_array()
        .unwrap()
        .iter()
        .map(|each| wave(each).replace(['"', '[', ']'], ""))
        .collect()
}

fn preview(project: &Dir, arguments: &str) -> Vec<String> {
    waves(
        &project
            .reads(&format!("rollout {arguments} --format json"))
            .ok(),
    )
}

fn root(version: &str, rest: &str) -> String {
    format!("module \"vpc\" {{\n  source = \"acme/vpc/aws\"\n  version = \"{version}\"\n}}\n{rest}")
}

#[test]
fn owed_versions_come_first_and_canaries_lead_their_stage() {
    let project = Dir::staged(&[("dev/a", A), ("staging/a", A), ("prod/a", A), ("prod/z", A)]);
    project
        .write("vend.yaml", "rollout: {canaries: ['*/z']}")
        .take(&["dev"], &[B, C]);
    assert_eq!(
        preview(&project, "vpc@2.0.0"),
        [
            "1.10.0 staging/a ready",
            "1.10.0 prod/z pending",
            "1.10.0 prod/a pending",
            "2.0.0 dev/a done",
            "2.0.0 staging/a pending",
            "2.0.0 prod/z pending",
            "2.0.0 prod/a pending",
        ]
    );
    assert_eq!(
        project.vend("rollout vpc@2.0.0 --format json").json()["waves"][0]["files"],
        json!(["stacks/staging/a.yaml"])
    );
    project.vend("reject vpc@1.10.0 --reason bad").ok();
    assert_eq!(
        preview(&project, "vpc@2.0.0")[..2],
        ["2.0.0 dev/a done", "2.0.0 staging/a ready"]
    );
    project.refuses("rollout vpc@1.10.0", "is rejected");
}

#[test]
fn a_soak_waits_and_a_rollback_stops() {
    let project = Dir::three_stages();
    project
        .write(
            "vend.yaml",
            "stages: [{name: dev, soak: 1d}, staging, prod]",
        )
        .take(&["dev"], &[B]);
    assert_eq!(
        preview(&project, "vpc@1.10.0")[1],
        "1.10.0 staging/a waiting"
    );
    project.vend("rollback vpc --stage dev").ok();
    project
        .refuses("rollout vpc@1.10.0", "dev rolled back")
        .says("stopped");
}

#[test]
fn atmos_dependencies_order_a_stage_also_through_other_components() {
    let project = Dir::staged(&[]);
    let stack = |name: &str, vpc: &str, other: &str| {
        let components = format!(
            "{{terraform: {{vpc: {{metadata: {{component: vpc/{A}}}, {vpc}}}, tgw: {{{other}}}}}}}"
        );
        project.write(
            &format!("stacks/dev/{name}.yaml"),
            format!("vars: {{environment: {name}}}\ncomponents: {components}"),
        );
    };
    stack(
        "a",
        "dependencies: {components: [{component: tgw, stack: dev/b}]}",
        "",
    );
    stack(
        "b",
        "settings: {depends_on: {1: {component: vpc, environment: c}}}",
        "dependencies: {components: [{name: vpc}]}",
    );
    stack("c", "", "");
    stack("d", "", "");
    assert_eq!(
        preview(&project, "vpc@2.0.0"),
        [
            "2.0.0 dev/c,dev/d ready",
            "2.0.0 dev/b pending",
            "2.0.0 dev/a pending"
        ]
    );
    stack(
        "c",
        "dependencies: {components: [{component: vpc, stack: dev/a}]}",
        "",
    );
    project.refuses(
        "rollout vpc@2.0.0",
        "vpc in dev/a -> tgw in dev/b -> vpc in dev/b -> vpc in dev/c -> vpc in dev/a",
    );
}

#[test]
fn remote_state_and_terragrunt_dependencies_order_roots() {
    let project = Dir::project();
    let reads = |backend: &str, config: &str| {
        format!(
            "data \"terraform_remote_state\" \"x\" {{\n  backend = \"{backend}\"\n  config = {{ \
             {config} }}\n}}\n"
        )
    };
    let unit = "terraform {\n  source = \"tfr:///acme/vpc/aws?version=1.0.0\"\n}\n";
    project
        .write(
            "dev/a/terragrunt.hcl",
            format!("{unit}dependencies {{\n  paths = [\"../b\"]\n}}\n"),
        )
        .write(
            "dev/b/terragrunt.hcl",
            format!(
                "{unit}dependency \"c\" {{\n  config_path = \
                 \"${{get_terragrunt_dir()}}/../c\"\n}}\n"
            ),
        )
        .write(
            "dev/c/main.tf",
            root(
                "1.0.0",
                &reads("local", "path = \"${path.module}/../d/terraform.tfstate\""),
            ),
        )
        .write(
            "dev/d/main.tf",
            root("1.0.0", &reads("s3", "bucket = \"b\", key = \"e\"")),
        )
        .write(
            "dev/e/main.tf",
            root(
                "1.0.0",
                "terraform {\n  backend \"s3\" {\n    bucket = \"b\"\n    key = \"e\"\n  }\n}\n",
            ),
        );
    let expected = [
        "e ready",
        "d pending",
        "c pending",
        "b pending",
        "a pending",
    ]
    .map(|wave| format!("1.1.0 dev/{wave}"));
    assert_eq!(preview(&project, "vpc@1.1.0"), expected);
}

#[test]
fn pins_that_cannot_move_are_listed_and_from_picks_among_the_rest() {
    let project = Dir::project();
    project
        .write("dev/a/main.tf", root("1.0.0", ""))
        .write("dev/b/main.tf", root("0.9.0", ""))
        .write("prod/main.tf", root("~> 1.0", ""));
    let run = project
        .reads("rollout vpc@1.1.0 --format json")
        .exits(1)
        .says("prod/main.tf");
    assert_eq!(
        waves(&run),
        ["1.1.0 dev/a,dev/b ready", "1.1.0 prod stopped"]
    );
    assert_eq!(
        preview(&project, "vpc@1.1.0 --from 0.9.0"),
        ["1.1.0 dev/b ready"]
    );
    project.refuses(
        "rollout vpc@1.1.0 --from 0.1.0",
        "no ordered stage has an instance of vpc on 0.1.0",
    );
}

#[test]
fn with_no_version_it_takes_the_newest_published() {
    let project = Dir::three_stages();
    project.remove("components").upstream();
    assert_eq!(preview(&project, "vpc")[0], "2.0.0 dev/a ready");
}

#[test]
fn a_stage_finishes_the_version_it_began() {
    let project = Dir::staged(&[("dev/a", A), ("dev/b", A), ("prod/a", A)]);
    project
        .vend("promote vpc@1.10.0 --to dev --stack dev/a")
        .ok();
    assert_eq!(
        preview(&project, "vpc@2.0.0")[..2],
        ["1.10.0 dev/b ready", "1.10.0 prod/a pending"]
    );
}
