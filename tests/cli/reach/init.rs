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
        .says("No pin can move yet")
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
    .says("would take any version: audit, root");
}
