//! What `init` makes of real layouts.

use super::{CALL, project};
use crate::fixtures::ATMOS;

#[test]
fn patterns_cover_a_stack_that_comes_later() {
    let project = project(&[
        ("n/pay-STAGE/main.tf", CALL),
        ("n/search-STAGE/main.tf", CALL),
        ("n/pay-demo/main.tf", CALL),
        ("n/load-test/main.tf", CALL),
        ("n/integration-hub/main.tf", CALL),
    ]);
    let found = project.vend("init --format json").ok().json();
    assert_eq!(
        found["stages"],
        serde_json::json!(["dev", "staging", "prod"])
    );
    assert_eq!(found["unordered"], serde_json::json!(["demo"]));
    assert_eq!(found["layout"], serde_json::json!(["n/{pipeline}-{stage}"]));
    project.write("n/new-prod/main.tf", project.read("n/pay-dev/main.tf"));
    let instances = project.instances();
    let new = instances
        .iter()
        .find(|instance| instance["stack"] == "n/new-prod")
        .unwrap();
    assert_eq!([&new["stage"], &new["pipeline"]], ["prod", "new"]);
}

#[test]
fn var_files_name_stages() {
    let project = project(&[
        ("app/main.tf", CALL),
        ("app/env/STAGE.tfvars", ""),
        ("app/env/qa.tfvars", ""),
        ("app/env/common.tfvars", ""),
    ]);
    project
        .vend("init")
        .ok()
        .says("dev -> qa -> staging -> prod")
        .says("vend manages 0 of")
        .omits("Atmos")
        .omits("common");
}

#[test]
fn accounts_that_would_take_any_version_are_pointed_out() {
    let stack = |stage: &str| {
        format!("vars: {{stage: {stage}}}\ncomponents: {{terraform: {{vpc: {{}}}}}}\n")
    };
    project(&[
        ("atmos.yaml", ATMOS),
        ("stacks/STAGE/a.yaml", &stack("STAGE")),
        ("stacks/core/a.yaml", &stack("root")),
        ("stacks/core/b.yaml", &stack("audit")),
    ])
    .vend("init")
    .ok()
    .says("could take any version: audit, root");
}

#[test]
fn run_again_it_offers_what_is_new_until_that_is_taken() {
    let project = project(&[("envs/STAGE/main.tf", CALL)]);
    let first = project.vend("init").ok().omits("Atmos").stdout;
    assert!(first.lines().last().unwrap().starts_with("Next: vend pull"));
    project.reads("init").ok().says("Kept").omits("In no stage");

    let root = project.read("envs/dev/main.tf");
    for dir in ["envs/qa", "apps/pay-dev", "apps/pay-prod"] {
        project.write(&format!("{dir}/main.tf"), &root);
    }
    project
        .reads("init")
        .ok()
        .says("apps/pay-dev, apps/pay-prod, envs/qa")
        .says("  stages:\n    - qa\n  layout:\n    - \"apps/*-{stage}\"\n")
        .says("Next: add those entries");
    project
        .remove("envs/staging")
        .reads("init")
        .ok()
        .says("No stack is in staging.");
    // The stacks have a place, though not the one that was offered.
    project.write(
        "vend.yaml",
        "stages: [dev, {name: staging, stacks: [envs/qa]}, prod]\nlayout: ['apps/pay-{stage}']\n",
    );
    project
        .reads("init")
        .ok()
        .omits("In no stage")
        .says("Next: vend pull");
}

#[test]
fn code_that_is_not_here_is_not_advised_for_adoption() {
    let stack = "components: {terraform: {vpc: {}}}\n";
    let project = project(&[("atmos.yaml", ATMOS), ("stacks/STAGE/a.yaml", stack)]);
    project
        .vend("init")
        .ok()
        .says("its code is not in the project")
        .omits("vend adopt");
    project.write("components/terraform/vpc/main.tf", "");
    project
        .vend("init")
        .ok()
        .says("`vend adopt` copies the code");
    project.vend("adopt vpc").ok();
    project.vend("init").ok().omits("adopt");
}
