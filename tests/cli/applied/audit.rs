//! What an auditor reads from the history.

use std::collections::BTreeMap;

use crate::fixtures::{A, B, C};
use crate::support::Dir;

const PAGE: &str = "docs/version-history/vpc.md";

fn rows(project: &Dir, selection: &str) -> Vec<BTreeMap<String, String>> {
    let text = project
        .vend(&format!("history {selection} --format csv"))
        .ok()
        .stdout;
    csv::Reader::from_reader(text.as_bytes())
        .deserialize()
        .map(Result::unwrap)
        .collect()
}

#[test]
fn a_period_has_its_steps_with_their_pull_requests_and_every_apply() {
    let project = Dir::three_stages();
    let on = |day: &str| project.with("GIT_COMMITTER_DATE", format!("2024-01-{day}T23:30:00Z"));
    on("01").commit("Start");
    on("10")
        .take(&["dev"], &[B])
        .commit("Promote (#7)")
        .apply("--stage dev --failed")
        .apply("--stage dev");
    on("20").take(&["staging"], &[B]).commit("Promote (#8)");

    let [dev] = &rows(&project, "--since 2024-01-10 --until 2024-01-10")[..] else {
        panic!("not one step")
    };
    assert_eq!(
        [&dev["landed"], &dev["pull_request"], &dev["stacks"]],
        ["2024-01-10T23:30:00Z", "7", "dev/a"]
    );
    assert_eq!(
        Vec::from_iter(dev["applies"].split("; ").map(|run| &run[..13])),
        ["dev/a failure", "dev/a success"]
    );
    let staging = rows(&project, "--stack staging/a");
    assert_eq!(Vec::from_iter(staging.iter().map(|row| &row["to"])), [B, A]);
    assert_eq!(staging[0]["previous_stage_applied"], dev["applied"]);
    project
        .vend("history")
        .says("(after 1 failure)")
        .omits("since)");
    project
        .vend("history --at 2024-01-15 --stack dev/a")
        .ok()
        .says(B)
        .omits("staging");
    project.refuses("history --stack dev/b", "unknown stack");
}

#[test]
fn a_reverted_hotfix_keeps_its_exception_and_reason() {
    let project = Dir::three_stages();
    project
        .commit("Start")
        .vend(&format!(
            "promote vpc@{B} --to prod --hotfix --reason Outage"
        ))
        .ok();
    project.commit("Fix").git("revert --no-edit HEAD");
    for _ in 0..2 {
        let hotfix = &rows(&project, "--stage prod")[1];
        assert_eq!(
            [&hotfix["to"], &hotfix["exception"], &hotfix["reason"]],
            [B, "hotfix", "Outage"]
        );
        project.vend("history --sync").ok();
        project.commit("Sync").vend("check --base HEAD^").ok();
    }
}

#[test]
fn the_page_leaves_out_a_squashed_version_in_every_clone() {
    let project = Dir::three_stages();
    project
        .commit("Start")
        .take(&["dev"], &[B, C])
        .commit("Squash")
        .vend("history --sync")
        .ok();
    project.commit("Sync").with_origin();
    for clone in [project.job("shallow"), project] {
        clone.vend("check").omits("stale-page");
        clone.vend(&format!("reject vpc@{C} --reason Slow")).ok();
        assert!(
            !clone.read(PAGE).contains(B)
                && clone.read(PAGE).contains(&format!("Promoted from {A}")),
            "{}",
            clone.read(PAGE)
        );
    }
}

#[test]
fn the_pages_can_be_turned_off() {
    let project = Dir::three_stages();
    project
        .write("vend.yaml", "history: {markdown: false}\n")
        .commit("Start")
        .move_to("dev", B);
    project.vend("history --sync").ok();
    project.vend("check").ok().omits("stale-page");
    assert_eq!(project.list("docs"), "");
}

#[test]
fn resolving_a_conflict_changes_only_the_files_in_conflict() {
    let project = Dir::three_stages();
    project.pin("dev/b", A).commit("Start").git("branch other");
    for (branch, stack) in [("other", "dev/a"), ("main", "dev/b")] {
        project.git(&format!("switch -q {branch}"));
        project
            .vend(&format!(
                "promote vpc@{B} --to dev --stack {stack} --reason {branch}"
            ))
            .ok();
        project.commit("Promote");
    }
    project
        .pin("prod/a", C)
        .commit("By hand")
        .run("git", "merge other")
        .exits(1);
    let conflicts = project.git("diff --name-only --diff-filter=U");
    let before = project.tree("");
    project
        .vend("history --sync")
        .ok()
        .says("Fixed 2 conflicts");
    let changed = project
        .tree("")
        .into_iter()
        .filter(|(name, bytes)| before.get(name) != Some(bytes));
    assert_eq!(
        Vec::from_iter(changed.map(|(name, _)| name)).join("\n"),
        conflicts
    );
}

#[test]
fn a_failure_after_the_first_success_is_not_shown_as_an_earlier_one() {
    let project = Dir::three_stages();
    project
        .commit("Start")
        .apply("--stage dev")
        .apply("--stage dev --failed");
    let at = || project.vend("history --at 2100-01-01 --stage dev").ok();
    at().says("FAILED_VERSION");
    let run = project.apply("--stage dev").vend("history").ok();
    at().omits("FAILED_VERSION");
    run.says("(1 failure since)").omits("(after");
}

#[test]
fn a_time_that_is_copied_from_the_history_includes_its_apply() {
    let project = Dir::three_stages();
    project.commit("Start").apply("--stage dev");
    let shown = rows(&project, "--stage dev")[0]["applied"].clone();
    let line = format!("history --stage dev --at {shown} --format json");
    assert_eq!(project.vend(&line).ok().json()["pins"][0]["applied"], A);
}
