//! `diff`, and what `promote` and `rollback` make of it.

use crate::fixtures::{A, B};
use crate::support::Dir;

fn variable(body: &str) -> String {
    format!("variable \"x\" {{\n{body}\n}}\n")
}

fn requires(constraint: &str) -> String {
    format!(
        "terraform {{\n  required_providers {{\n    aws = {{ version = \"{constraint}\" }}\n  \
         }}\n}}\n"
    )
}

const OLD: &str = "resource \"t\" \"old\" {}\n";
const STALE: &str = "moved {\n  from = t.old\n  to = t.old[0]\n}\n";
const RENAMED: &str = "resource \"t\" \"new\" {}\nmoved {\n  from = t.old\n  to = t.new\n}\n";

#[test]
fn each_change_gets_the_least_honest_bump() {
    let output = |value: &str| format!("output \"o\" {{\n  value = {value}\n}}\n");
    for (old, new, bump) in [
        (variable(""), String::new(), "major"),
        (String::new(), variable(""), "major"),
        (variable("default = 1"), variable(""), "major"),
        (variable("default = 1"), variable("default = 2"), "major"),
        (variable("type = any"), variable("type = string"), "major"),
        (
            variable("type = object({a = string})"),
            variable("type = object({a = string, b = bool})"),
            "major",
        ),
        (
            variable(""),
            variable("validation {\n condition = var.x != 1\n}"),
            "major",
        ),
        (output("1"), String::new(), "major"),
        (output("t.a.id"), output("t.a[*].id"), "major"),
        (OLD.into(), OLD.replace("old", "new"), "major"),
        (requires(">= 4.0"), requires(">= 5.0"), "major"),
        (String::new(), variable("default = null"), "minor"),
        (String::new(), output("1"), "minor"),
        (
            variable("type = list(string)"),
            variable("type = list(any)"),
            "minor",
        ),
        (
            variable("type = object({a = string})"),
            variable("type = object({a = string, b = optional(bool)})"),
            "minor",
        ),
        (
            variable("default = {a = 1, b = [2]}"),
            variable("# why\ndescription = \"x\"\ndefault = {\n\"b\" = [2.0,]\na = 1\n}"),
            "patch",
        ),
        (OLD.into(), RENAMED.into(), "patch"),
        (
            OLD.into(),
            RENAMED.replace("to = t.new", "to = t.typo"),
            "major",
        ),
        (
            format!("{OLD}{STALE}"),
            OLD.replace("old", "new") + STALE,
            "major",
        ),
        (OLD.into(), "removed {\n  from = t.old\n}\n".into(), "major"),
        (
            OLD.into(),
            "removed {\n  from = t.old\n  lifecycle {\n    destroy = false\n  }\n}\n".into(),
            "patch",
        ),
        (requires(">= 4.0"), requires(">= 4.9"), "patch"),
    ] {
        let project = Dir::project();
        let found = project
            .write("a/main.tf", &old)
            .write("b/other.tf", &new)
            .vend("diff a b --format json")
            .ok()
            .json();
        assert_eq!(found["bump"], bump, "{old} -> {new}");
    }
}

#[test]
fn changes_are_held_against_the_stacks() {
    let project = Dir::three_stages();
    project.write(
        &format!("components/terraform/vpc/{A}/main.tf"),
        variable("default = 1") + &variable("").replace("\"x\"", "\"gone\""),
    );
    project.write(
        &format!("components/terraform/vpc/{B}/main.tf"),
        variable("default = 2") + &variable("").replace("\"x\"", "\"fresh\""),
    );
    project.replace(
        "stacks/dev/a.yaml",
        "      metadata:",
        "      vars: {gone: 1, x: 1}\n      metadata:",
    );
    let run = project
        .vend(&format!("diff vpc prod {B} --files"))
        .ok()
        .says("dev/a still sets the removed input")
        .says("prod/a relies on this default");
    run.says("staging/a lacks this required input")
        .omits("dev/a relies")
        .says("+default = 2");
    project.refuses(
        &format!("promote vpc@{B} --to dev"),
        "needs the input `fresh`",
    );
    project
        .write("vend.yaml", "supplied_inputs: [fre*]\n")
        .vend(&format!("promote vpc@{B} --to dev"))
        .ok()
        .says("numbered as a minor release, but its changes are major")
        .says("dev/a lacks this required input");
}

#[test]
fn a_version_need_not_be_vendored_to_be_compared() {
    let (project, _upstream) = Dir::vendored();
    project
        .reads(&format!("diff vpc {A} {B} --files"))
        .ok()
        .says(&format!("+# {B}"));
}

#[test]
fn a_rollback_across_a_moved_block_writes_the_reverse() {
    let project = Dir::three_stages();
    project
        .write(&format!("components/terraform/vpc/{A}/main.tf"), OLD)
        .write(&format!("components/terraform/vpc/{B}/main.tf"), RENAMED);
    project
        .take(&["dev"], &[B])
        .vend("rollback vpc --stage dev")
        .ok()
        .says("from t.new to t.old");
}

#[test]
fn moved_lists_what_is_ambiguous_instead_of_guessing() {
    let change = |name: &str, action: &str| serde_json::json!({"address": format!("t.{name}"), "mode": "managed", "type": "t", "name": name, "change": {"actions": [action], "before": {}, "after": {}}});
    let plan = serde_json::json!({"planned_values": {}, "resource_changes": [change("a", "delete"), change("b", "create"), change("c", "create")]});
    Dir::project()
        .write("plan.json", plan.to_string())
        .refuses("moved plan.json", "t.b, t.c")
        .omits("moved {");
    Dir::project()
        .write("plan.json", "{}")
        .refuses("moved plan.json", "not a plan");
}

#[test]
fn moved_does_not_pair_by_name_alone() {
    let resource = |address: &str, change| serde_json::json!({"address": address, "mode": "managed", "type": "t", "name": "this", "change": change});
    let changes = [
        resource(
            "t.this",
            serde_json::json!({"actions": ["delete"], "before": {"input": "db"}}),
        ),
        resource(
            "module.logs.t.this",
            serde_json::json!({"actions": ["create"], "after": {"input": "logs"}}),
        ),
    ];
    let plan = serde_json::json!({"planned_values": {}, "resource_changes": changes});
    Dir::project()
        .write("plan.json", plan.to_string())
        .vend("moved plan.json")
        .exits(1)
        .says("cannot tell which new resource")
        .omits("moved {");
}

#[test]
fn a_state_in_terragrunts_cache_is_not_left_behind() {
    let project = Dir::project();
    for stage in ["dev", "prod"] {
        project.write(
            &format!("{stage}/app/terragrunt.hcl"),
            "terraform {\n  source = \"../../modules/app\"\n}\n",
        );
    }
    project
        .write("modules/app/main.tf", OLD)
        .write("dev/app/.terragrunt-cache/a/b/terraform.tfstate", "{}");
    project.refuses("adopt app", "behind in Terragrunt's cache");
    project.refuses(
        "plan app --stage dev --expect-no-changes",
        "cannot reach the local state",
    );
}
