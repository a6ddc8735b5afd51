//! `check` on a repository that has many findings already.

use serde_json::Value;

use crate::fixtures::B;
use crate::support::Dir;

const BASELINE: &str = ".vend/baseline.jsonl";

fn root(constraint: &str) -> String {
    format!(
        "terraform {{\n  required_version = \"~> 1.9\"\n  required_providers {{\n    aws = \
         \"{constraint}\"\n  }}\n}}\n"
    )
}

/// Three stages of `vpc`, and ten roots whose lock files git ignores.
fn untouched() -> Dir {
    let project = Dir::three_stages();
    for team in 0..10 {
        project.write(&format!("teams/t{team}/dev/main.tf"), root("~> 5.0"));
    }
    project
        .write(".gitignore", "*.log\n*.lock.hcl\n")
        .commit("Start");
    project
}

fn with_baseline() -> Dir {
    let project = untouched();
    project.vend("check --write-baseline").ok();
    project.commit("Start from today");
    project
}

#[test]
fn one_line_of_gitignore_is_one_finding_in_text_and_every_place_elsewhere() {
    let project = untouched();
    let text = project
        .reads("check")
        .exits(1)
        .says("take `*.lock.hcl` out of .gitignore:2")
        .says("The same in 9 more places")
        .says("teams/t9/dev")
        .says("Failed: 1 error in 10 places")
        .says("vend check --write-baseline");
    assert_eq!(text.stdout.matches("error[").count(), 1);
    assert_eq!(
        project.vend("check -v").stdout.matches("error[").count(),
        20
    );
    let json = project.vend("check --format json").json();
    assert_eq!(json["findings"].as_array().unwrap().len(), 20);
    let sarif: Value = serde_json::from_str(&project.vend("check --format sarif").stdout).unwrap();
    assert_eq!(sarif["runs"][0]["results"].as_array().unwrap().len(), 20);

    project.write("teams/t0/.gitignore", "!*.lock.hcl\n");
    project
        .vend("check")
        .says("error[provider-lock-missing]: teams/t0/dev")
        .says("Failed: 2 errors in 10 places");
}

#[test]
fn only_new_findings_fail() {
    let project = untouched();
    project
        .reads("check --write-baseline --dry-run")
        .ok()
        .says("+{\"format\":1");
    project
        .vend("check --write-baseline")
        .ok()
        .says("Recorded 20 findings");
    project
        .reads("check --write-baseline")
        .ok()
        .says("is up to date");
    project
        .reads("check --base HEAD")
        .ok()
        .says("this change adds 20 findings to the baseline");
    project.commit("Start from today");
    project
        .reads("check --base HEAD")
        .ok()
        .says("Passed: 0 errors, 0 warnings, 20 in the baseline");
    assert_eq!(project.vend("check --format github").ok().stdout, "");
    assert_eq!(
        project.vend("check --format json").json()["findings"][0]["in_baseline"],
        true
    );

    project.remove("teams/t0/dev/main.tf");
    project.write(
        "teams/t0/dev/versions.tf",
        format!("\n\n{}", root("~> 5.1")),
    );
    project.vend("check").ok();
    project.write("teams/t1/dev/main.tf", root(">= 5.0"));
    project.write("teams/new/dev/main.tf", root("~> 5.0"));
    project
        .vend("check")
        .exits(1)
        .says("unbounded-provider")
        .says("of teams/new/dev")
        .says("Failed: 2 errors")
        .omits("To start from today");
}

#[test]
fn a_move_and_a_state_address_are_never_excused() {
    let project = with_baseline();
    project.pin("prod/a", B).vend("check --write-baseline").ok();
    project
        .vend("check --base HEAD")
        .exits(1)
        .says("skipped-stage");

    project.write(
        &format!("components/terraform/vpc/{B}/terraform.tfstate"),
        "{}",
    );
    project
        .reads("check --write-baseline")
        .exits(1)
        .says("error[unstable-state]")
        .says("A baseline cannot excuse");
}

#[test]
fn findings_about_the_change_come_first() {
    let project = untouched();
    project
        .pin("prod/a", B)
        .write("teams/t9/dev/main.tf", root(">= 5.0"));
    let text = project.vend("check --base HEAD").exits(1).stdout;
    let place = |part: &str| text.find(part).unwrap();
    assert!(
        place("skipped-stage") < place("unbounded-provider"),
        "{text}"
    );
    assert!(place("unbounded-provider") < place("teams/t0"), "{text}");
}

#[test]
fn what_is_fixed_leaves_the_baseline() {
    let project = with_baseline();
    project
        .remove("teams/t0")
        .vend("check")
        .ok()
        .says("still has 2 findings");
    project.vend("check --write-baseline").ok();
    project
        .vend("check --base HEAD")
        .ok()
        .omits("still holds")
        .omits("loosened");
    project
        .remove("teams")
        .vend("check --write-baseline")
        .ok()
        .says("Removed");
    assert_eq!(project.list(".vend"), "");
}

#[test]
fn a_baseline_that_cannot_be_read_excuses_nothing() {
    let project = with_baseline();
    let text = project.read(BASELINE);
    project.write(
        BASELINE,
        format!("\u{feff}{}\r\n", text.replace('\n', " \r\n")),
    );
    project.vend("check").ok();
    for (damaged, cause) in [
        (
            format!("<<<<<<< a\n{text}=======\n>>>>>>> b\n"),
            "has a merge conflict",
        ),
        (format!("{text}{{\"format\""), "is not valid JSON"),
        (
            text.replace("\"format\":1", "\"format\":2"),
            "written by a newer vend",
        ),
        (
            text.replace("lock-missing", "lock-mislaid"),
            "names no finding",
        ),
    ] {
        project
            .write(BASELINE, damaged)
            .refuses("check", cause)
            .says("provider-lock-ignored");
        project.vend("check --write-baseline").ok();
        assert_eq!(project.read(BASELINE), text);
    }
}

#[test]
fn another_branch_range_source_or_locked_version_is_a_new_finding() {
    let project = Dir::project();
    let calls = "module \"a\" {\n  source = \"git::https://me:hush@example.com/acme/a.git?ref=main\"\n}\n\
                 module \"b\" {\n  source = \"acme/b/aws\"\n  version = \"~> 1.0\"\n}\n";
    let lock = "provider \"registry.terraform.io/hashicorp/aws\" {\n  version = \"4.0.0\"\n}\n";
    project
        .write("envs/prod/main.tf", root(">= 5.0") + calls)
        .write("envs/prod/.terraform.lock.hcl", lock);
    project.write("vend.yaml", "check: {rules: {module-range: error}}");
    project.vend("check --write-baseline").ok();
    assert!(!project.commit("Start").read(BASELINE).contains("hush"));
    project.vend("check -v").ok().says("note[branch-pin]");
    for (file, old, new, rule) in [
        ("main.tf", "ref=main", "ref=experiment", "branch-pin"),
        ("main.tf", "acme/a.git", "other/a.git", "branch-pin"),
        ("main.tf", "~> 1.0", "~> 9.0", "module-range"),
        ("main.tf", ">= 5.0", ">= 4.5", "unbounded-provider"),
        (
            ".terraform.lock.hcl",
            "4.0.0",
            "2.0.0",
            "provider-lock-stale",
        ),
    ] {
        project.replace(&format!("envs/prod/{file}"), old, new);
        project
            .vend("check --base HEAD")
            .exits(1)
            .says(&format!("error[{rule}]"));
        project.git("checkout -q .");
    }
}
