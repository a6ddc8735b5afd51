//! Each pin that cannot move is named, and counted.

use super::{CALL, project};

#[test]
fn every_pin_that_cannot_move_is_listed_with_its_mend() {
    let generated = format!("// TERRAMATE: GENERATED AUTOMATICALLY DO NOT EDIT\n{CALL}");
    let project = project(&[
        ("dev/a/main.tf", CALL),
        (
            "dev/thin/main.tf",
            "module \"app\" {\n  source = \"../../modules/app\"\n}\nmodule \"lib\" {\n  source = \
             \"../../vendor/lib\"\n}\n",
        ),
        ("modules/app/main.tf", CALL),
        ("modules/frozen/1.0.0/main.tf", CALL),
        (
            "dev/b/main.tf",
            "module \"f\" {\n  source = \"../../modules/frozen/1.0.0\"\n}\n",
        ),
        ("0-bootstrap/modules/net/main.tf", CALL),
        ("tools/main.tf", CALL),
        ("prod/a/main.tf", &generated),
    ]);
    let status = project.reads("status --format json").ok().json();
    let each = status["immovable"]
        .as_array()
        .unwrap()
        .iter()
        .map(|finding| format!("{} {}", finding["rule"], finding["file"]).replace('"', ""));
    let mut listed: Vec<String> = each.collect();
    listed.sort();
    assert_eq!(
        listed,
        [
            "generated-pin prod/a/main.tf",
            "missing-module dev/thin/main.tf",
            "nested-pin 0-bootstrap/modules/net/main.tf",
            "nested-pin modules/app/main.tf",
            "no-stage tools/main.tf"
        ]
    );
    project.reads("status").says("vend manages 2 of 7 pins.");
    project.vend("check").ok().omits("nested-pin");
    project.vend("outdated").ok().says("modules/app");
    project.vend("init").ok().says("vend manages 2 of 7 pins.");
    project
        .write("vend.yaml", "check: {rules: {nested-pin: error}}\n")
        .vend("check")
        .exits(1)
        .says("nested-pin");
}
