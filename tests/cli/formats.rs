//! What users have stored opens whole. The files in `tests/formats` use every key of their format,
//! and never change.

use serde_json::{Value, json};

use crate::fixtures::{A, ATMOS, B, manifest};
use crate::support::Dir;

fn stored() -> Dir {
    let project = Dir::staged(&[
        ("dev/a", A),
        ("legacy/a", A),
        ("prod/a", A),
        ("experiments/a", A),
    ]);
    project
        .write("config/atmos.yaml", ATMOS)
        .write("components/terraform/shared/context.tf", "context");
    project
        .run(
            "cp",
            &format!("-R \"{}/tests/formats/1/.\" .", env!("CARGO_MANIFEST_DIR")),
        )
        .ok();
    project
        .run("sh", "-c \"mkdir .vend && mv history .vend\"")
        .ok();
    project
}

#[test]
fn the_lock_keeps_every_line_when_it_is_written_again() {
    let project = stored();
    project.vend("verify").ok().says("2 of 2 files");
    let before = project.read("vend.lock");
    project.write("src/a.tf", "").write(
        "vendor.yaml",
        manifest(&["component: new, source: ./src, targets: [a]"]),
    );
    project.vend("pull new").ok();
    let (head, rest) = before.split_once("targets:\n").unwrap();
    let after = project.read("vend.lock");
    assert!(
        after != before
            && after.starts_with(&head.replace("format: 1", "format: 3"))
            && after.ends_with(rest),
        "{after}"
    );
}

#[test]
fn the_history_shows_every_value_of_every_record() {
    let project = stored();
    let shown = project.vend("history vpc --format json").ok().json();
    let files = project.tree(".vend/history");
    let text: String = files.values().map(crate::support::text).collect();
    let lines: Vec<&str> = text.lines().collect();
    assert_eq!(lines.len(), 12);
    for record in lines
        .iter()
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
    {
        let entry = shown["history"]
            .as_array()
            .unwrap()
            .iter()
            .find(|entry| entry["time"] == record["time"]);
        let entry = entry.unwrap_or_else(|| panic!("{record} is not shown"));
        for (key, value) in record
            .as_object()
            .unwrap()
            .iter()
            .filter(|(key, _)| !["format", "before"].contains(&key.as_str()))
        {
            assert_eq!(&entry[key], value, "{key} of {record}");
        }
    }
    let then = project
        .vend("history vpc --stage dev --at 2026-01-03 --format json")
        .json();
    assert_eq!(then["pins"][0]["version"], A);
    assert_eq!(
        project.vend("status vpc --format json").json()["components"][0]["rejected"],
        json!([B])
    );
}

#[test]
fn the_settings_keep_their_meaning() {
    let project = stored();
    let stages: Vec<Value> = project
        .instances()
        .iter()
        .map(|instance| instance["stage"].clone())
        .collect();
    assert_eq!(stages, ["dev", "uat", "prod"]);
    project.folder("1.8.0").pin("legacy/a", "1.8.0");
    let findings = project
        .vend("check --format json")
        .exits(1)
        .says("the limit is 30")
        .json()["findings"]
        .clone();
    let hotfix = findings
        .as_array()
        .unwrap()
        .iter()
        .find(|finding| finding["rule"] == "hotfix")
        .unwrap();
    assert_eq!(hotfix["excepted"], "Agreed until March");
    project
        .take(&["dev", "uat"], &["2.0.0"])
        .vend("promote vpc --to prod")
        .exits(3)
        .says("soak");
    assert_eq!(project.list("changes"), "vpc.md");
}

/// A project with nested modules, patches that have ended in each way, and a new upstream.
fn stored_in_format_2() -> Dir {
    stored_project(2)
}

fn stored_project(format: u32) -> Dir {
    let project = Dir::project();
    project
        .run(
            "cp",
            &format!(
                "-R \"{}/tests/formats/{format}/.\" .",
                env!("CARGO_MANIFEST_DIR")
            ),
        )
        .ok();
    project.run("mv", "dot-vend .vend").ok();
    project
}

#[test]
fn format_2_keeps_its_files_its_lines_and_its_meaning() {
    let project = stored_in_format_2();
    project.vend("verify").ok();
    project.reads("pull --frozen --offline").ok();
    project.refuses(
        "promote vpc@3.0.0 --to prod --hotfix --reason Now",
        "take 3.0.0+p1",
    );
    project
        .vend("promote vpc --to prod")
        .ok()
        .says("2.0.0+p1 -> 3.0.0+p1");
    project
        .vend("promote vpc --to dev")
        .ok()
        .says("3.0.0+p1 -> 0.1.0");

    let before = project.read("vend.lock");
    project.write("src/a.tf", "").write(
        "vendor.yaml",
        manifest(&["component: new, source: ./src, targets: [a]"]),
    );
    project.vend("pull new").ok();
    let (head, rest) = before.split_once("targets:\n").unwrap();
    let after = project.read("vend.lock");
    assert!(
        after.starts_with(&head.replace("format: 2", "format: 3")) && after.ends_with(rest),
        "{after}"
    );
}

#[test]
fn the_stored_modules_of_format_2_are_restored_as_they_are_and_move_in_one_change() {
    let project = stored_in_format_2();
    project.commit("Stored").vend("applied --stage prod").ok();
    let stored = project.tree("");
    project
        .remove(".vend/modules")
        .remove("components/terraform/vpc/2.0.0/_vend_modules_override.tf");
    project.vend("pull --frozen --offline").ok();
    assert!(project.tree("") == stored);

    project.vend("pull --offline").ok().omits("warning");
    assert_eq!(project.list(".vend/modules"), "");
    assert_eq!(
        project.list("components/terraform/vpc/2.0.0+p1"),
        "_vend_modules/label/main.tf _vend_modules/map/roles/main.tf a.txt b.txt main.tf"
    );
    project
        .commit("Move")
        .vend("check --base HEAD^")
        .ok()
        .omits("version-changed")
        .omits("floating-call");
    project.reads("pull --offline").ok();
    project.vend("promote vpc --to prod").ok().omits("warning");
}

/// The lock holds the digests of rewritten files, so every release must rewrite them to the same bytes.
#[test]
fn format_3_keeps_its_files_and_its_lines() {
    let project = stored_project(3);
    project.commit("Stored").vend("verify").ok();
    let stored = project.tree("");
    project.remove("modules/web-1.0.0/_vend_modules").write(
        "modules/web-1.0.0/main.tf",
        project.read("modules/web/main.tf"),
    );
    project.vend("pull --frozen --offline --force").ok();
    assert!(project.tree("") == stored);
    project.write("src/a.tf", "").write(
        "vendor.yaml",
        manifest(&["component: new, source: ./src, targets: [a]"]),
    );
    let before = project.read("vend.lock");
    project.vend("pull new").ok();
    assert!(
        project
            .read("vend.lock")
            .ends_with(before.split_once("targets:\n").unwrap().1)
    );
}
