//! What is said is true, and is in the user's words.

use serde_json::{Value, json};

use crate::fixtures::{A, B, C};
use crate::snapshots::transcript::{plan_to, with_scripted_terraform};
use crate::support::Dir;

#[test]
fn nothing_to_do_says_why() {
    let project = Dir::staged(&[("dev/a", A), ("staging/a", A), ("prod/a", A), ("prod/b", A)]);
    let says = |line: &str, why: &str| {
        project
            .reads(line)
            .ok()
            .says(&format!("Nothing to do: {why}."));
    };
    says(
        "promote vpc --to prod",
        "prod is waiting for dev to pass vpc 2.0.0",
    );
    project.take(&["dev"], &[B, C]);
    for line in ["promote vpc --to prod", "promote --all --to prod"] {
        says(line, "prod is waiting for staging to pass vpc 1.10.0");
    }
    assert_eq!(
        project.vend("promote vpc --to prod --format json").json()["standstill"],
        json!({"reason": "waiting", "stage": "staging", "version": B})
    );
    project.take(&["staging"], &[B, C]).take(&["prod"], &[B]);
    for line in [
        "promote vpc@1.10.0 --to prod",
        "rollback vpc@1.10.0 --stage prod",
    ] {
        says(line, "what you selected in prod is on vpc 1.10.0 already");
    }
    project.vend("promote vpc --to prod --stack prod/a").ok();
    says(
        "promote vpc --to prod --stack prod/a",
        "what you selected in prod is up to date on vpc",
    );
    says(
        "promote --all --to prod --stack prod/a",
        "what you selected in prod is up to date",
    );
    project.vend("promote vpc --to prod").ok();
    says("promote vpc --to prod", "prod is up to date on vpc");
    says("promote --all --to prod", "prod is up to date");
}

#[test]
fn after_a_hotfix_the_version_that_was_rolled_back_is_not_advised() {
    let project = Dir::three_stages();
    project.take(&["dev", "staging", "prod"], &[C]);
    project.vend("rollback vpc --stage prod").ok();
    project
        .vend(&format!("promote vpc@{B} --to prod --hotfix --reason Fix"))
        .ok()
        .omits(C);
    project
        .vend("status")
        .ok()
        .omits("vend promote")
        .says("vend reject vpc@2.0.0 --reason TEXT");
    project.vend("reject vpc@2.0.0 --reason TEXT").ok();
    project.vend("status").ok().omits("vend reject");
}

#[test]
fn a_plan_without_a_version_is_of_the_next_promotion() {
    let stacks = [("dev/a", A), ("staging/a", A), ("prod/a", A), ("prod/b", A)];
    let project = with_scripted_terraform(&Dir::staged(&stacks));
    plan_to(&project, &[&["no-op"]]);
    let planned = |flags: &str| -> Vec<Value> {
        let line = format!("plan vpc --stage prod {flags} --allow-empty-state --format json");
        let plans = project.reads(&line).ok().json()["plans"].clone();
        plans
            .as_array()
            .unwrap()
            .iter()
            .map(|plan| plan["version"].clone())
            .collect()
    };
    assert_eq!(planned(""), [A, A]);
    project
        .vend("plan vpc --stage prod --allow-empty-state")
        .says("today's pins are planned");
    project.take(&["dev", "staging"], &[B, C]);
    project.vend("promote vpc --to prod --stack prod/b").ok();
    assert_eq!(planned("--stack prod/b"), [C]);
    project.vend("promote vpc --to prod --stack prod/b").ok();
    assert_eq!(planned(""), [B, C]);
}

/// Each key of the schema, as the YAML before and after its value.
fn places(schema: &Value, node: &Value, [before, after]: [&str; 2], found: &mut Vec<[String; 2]>) {
    if let Some(name) = node["$ref"].as_str() {
        places(
            schema,
            schema.pointer(&name[1..]).unwrap(),
            [before, after],
            found,
        );
    }
    for choice in ["allOf", "anyOf"]
        .iter()
        .filter_map(|key| node[key].as_array())
        .flatten()
    {
        places(schema, choice, [before, after], found);
    }
    let mut inner = Vec::new();
    if let Some(items) = node.get("items") {
        inner.push((items, [format!("{before}["), format!("]{after}")]));
    }
    for (key, value) in node["properties"].as_object().into_iter().flatten() {
        // One rule stands for all.
        if !before.ends_with("rules: ") || key == "hotfix" {
            inner.push((value, [format!("{before}{{{key}: "), format!("}}{after}")]));
        }
    }
    for (node, [before, after]) in inner {
        places(schema, node, [&before, &after], found);
        found.push([before, after]);
    }
}

#[test]
fn no_wrong_setting_is_refused_in_the_words_of_rust() {
    let schema: Value = serde_json::from_str(include_str!("../../docs/vend.schema.json")).unwrap();
    let mut found = vec![[String::new(), String::new()]];
    places(&schema, &schema, ["", ""], &mut found);
    assert!(found.len() > 70);
    let rust = regex::Regex::new(
        r"\b(struct|enum|variant|field|[ui](size|\d+)|sequence|unit|identifier|invalid type|[A-Z][a-z]+[A-Z]\w+)\b",
    )
    .unwrap();
    let project = Dir::project();
    for [before, after] in found {
        for value in ["word", "-1.5", "[[a]]", "{a: b}", "~"] {
            let text = format!("{before}{value}{after}");
            let said = project.write("vend.yaml", &text).vend("verify").stderr;
            assert!(!rust.is_match(&said), "{text}: {said}");
        }
    }
    project
        .write("vend.yaml", "check:\n  max_days_behind: soon\n")
        .refuses(
            "status",
            "check.max_days_behind: found \"soon\", expected a whole number",
        )
        .says("vend.yaml:2");
}

#[test]
fn a_hotfix_in_one_stage_does_not_condemn_what_another_rolled_back() {
    let project = Dir::three_stages();
    project.take(&["dev", "staging"], &[C]);
    project.vend("rollback vpc --stage staging").ok();
    project
        .vend(&format!("promote vpc@{B} --to prod --hotfix --reason Fix"))
        .ok();
    project
        .vend("status")
        .ok()
        .says("2.0.0 is held")
        .omits("vend promote")
        .omits("vend reject");
    project
        .vend("check")
        .ok()
        .says("would lose the hotfix")
        .omits("vend rollback");
}
