//! `check`, on real branches.

use crate::fixtures::{A, ATMOS, B, C, S3};
use crate::support::Dir;

fn committed() -> Dir {
    let project = Dir::three_stages();
    project.commit("Start");
    project
}

impl Dir {
    /// Promotes into each stage in a commit of its own.
    pub fn land(&self, stages: &[&str], version: &str) -> &Self {
        for stage in stages {
            self.take(&[stage], &[version]).commit("Promote");
        }
        self
    }

    /// The rules that report errors, with spaces between.
    #[track_caller]
    pub fn errors(&self, arguments: &str) -> String {
        let run = self.reads(&format!("check {arguments} --format json"));
        let document = run.json();
        let findings = document["findings"]
            .as_array()
            .unwrap_or_else(|| panic!("{document}"));
        let mut rules: Vec<&str> = findings
            .iter()
            .filter(|finding| finding["severity"] == "error")
            .map(|finding| finding["rule"].as_str().unwrap())
            .collect();
        rules.sort();
        rules.dedup();
        run.exits(i32::from(!rules.is_empty()));
        rules.join(" ")
    }
}

#[test]
fn a_hand_edit_past_staging_fails_and_only_against_the_base() {
    let project = committed();
    project.land(&["dev"], B).git("switch -qc topic");
    project
        .pin("prod/a", B)
        .commit("Skip")
        .refuses("check --base main", "error[skipped-stage]")
        .says("    5 |         component: vpc/1.10.0");
    project.vend("check").ok().says("warning[stage-ahead]");
}

#[test]
fn honest_moves_pass_however_they_are_made() {
    let project = committed();
    for step in [
        &|| _ = project.take(&["dev"], &[B]),
        &|| _ = project.pin("staging/a", B).pin("dev/a", C),
        &|| _ = project.pin("prod/b", B),
        &|| _ = project.pin("dev/a", A),
    ] as [&dyn Fn(); 4]
    {
        step();
        assert_eq!(project.commit("Step").errors("--base HEAD^"), "");
    }
    project
        .vend(&format!(
            "promote vpc@{C} --to prod --hotfix --reason outage"
        ))
        .ok();
    project
        .commit("Hotfix")
        .vend("check --base HEAD^")
        .ok()
        .says("warning[hotfix]");
}

#[test]
fn a_clean_merge_that_leaves_prod_on_an_abandoned_version_fails() {
    let project = committed();
    project.land(&["dev", "staging"], B).git("branch fork");
    project.git("switch -qc topic");
    assert_eq!(project.land(&["prod"], B).errors("--base main"), "");
    project.git("switch -q main");
    project.vend("rollback vpc --stage staging").ok();
    project.commit("Roll back").git("merge -q --no-edit topic");
    assert_eq!(
        [
            project.errors("--base HEAD^"),
            project.errors("--base fork")
        ],
        ["abandoned-version", "abandoned-version"]
    );
}

#[test]
fn each_way_of_breaking_lockstep_has_its_rule() {
    let project = committed();
    assert_eq!(
        project
            .take(&["dev", "staging"], &[B])
            .errors("--base HEAD"),
        "several-stages"
    );
    assert_eq!(
        project
            .write("vend.yaml", "check: {rules: {several-stages: off}}")
            .errors("--base HEAD"),
        ""
    );
    assert_eq!(
        committed().take(&["dev"], &[B, C]).errors("--base HEAD"),
        "skipped-version"
    );
    let project = committed();
    assert_eq!(
        project
            .land(&["dev"], B)
            .land(&["dev"], C)
            .pin("staging/a", C)
            .errors("--base HEAD"),
        "skipped-version"
    );
    project.vend(&format!("reject vpc@{B} --reason bad")).ok();
    assert_eq!(project.errors("--base HEAD"), "");
    assert_eq!(
        project.pin("staging/a", B).errors("--base HEAD"),
        "rejected-version"
    );
    assert_eq!(
        project
            .pin("staging/a", A)
            .folder("0.1")
            .pin("prod/a", "0.1")
            .errors("--base HEAD"),
        "skipped-stage"
    );
    assert_eq!(
        project
            .pin("prod/a", A)
            .pin("prod/new", C)
            .errors("--base HEAD"),
        "skipped-stage"
    );
}

#[test]
fn an_exception_needs_a_reason() {
    let project = committed();
    project
        .pin("prod/a", B)
        .write(
            "vend.yaml",
            "check: {exceptions: [{rule: skipped-stage, stack: 'prod/*', reason: ' '}]}",
        )
        .refuses("check", "needs a `reason`");
    project
        .replace("vend.yaml", "' '", "agreed")
        .vend("check --base HEAD")
        .ok()
        .says("1 excepted");
    project
        .write("vend.yaml", "check: {rules: {skiped-stage: off}}")
        .refuses("check", "did you mean `skipped-stage`");
}

#[test]
fn state_addresses_are_guarded_now_and_in_the_change() {
    let project = Dir::staged(&[("dev/a", A)]);
    project
        .write("atmos.yaml", ATMOS)
        .replace(
            "stacks/dev/a.yaml",
            "components:",
            &format!("{S3}components:"),
        )
        .commit("Start");
    assert_eq!(project.errors(""), "unstable-state");
    assert_eq!(
        project
            .replace(
                "stacks/dev/a.yaml",
                "metadata:",
                "metadata:\n        name: vpc"
            )
            .errors("--base HEAD"),
        "state-changed"
    );
    project.git("restore .");
    project.vend("adopt vpc").ok();
    assert_eq!(project.errors("--base HEAD"), "");
    let project = committed();
    assert_eq!(project.errors(""), "");
    assert_eq!(
        project
            .write("components/terraform/vpc/1.9.0/terraform.tfstate", "{}")
            .errors(""),
        "unstable-state"
    );
}

#[test]
fn folders_are_held_against_pins_and_the_lock() {
    let (project, upstream) = Dir::vendored();
    assert_eq!(
        project.commit("Start").pin("dev/a", B).errors(""),
        "missing-folder"
    );
    assert_eq!(
        project
            .pin("dev/a", A)
            .write("components/terraform/vpc/1.9.0/main.tf", "edited")
            .errors(""),
        "lock-drift"
    );
    upstream.write("vpc/main.tf", "edited").release(A);
    project.remove("vend.lock").vend("pull").ok();
    assert_eq!(project.errors("--base HEAD"), "version-changed");
    project
        .write(".gitignore", "components/\n")
        .git("rm -rqf components");
    assert_eq!(project.errors(""), "");
}

#[test]
fn history_is_appended_to_or_reverted_but_not_rewritten() {
    let project = committed();
    project.land(&["dev"], B).land(&["dev"], C);
    for (from, to) in [
        ("Tester", "Someone"),
        (
            project
                .read(".vend/history/vpc/dev.jsonl")
                .lines()
                .next()
                .unwrap(),
            "",
        ),
    ] {
        project
            .replace(".vend/history/vpc/dev.jsonl", from, to)
            .vend("history --sync")
            .ok();
        assert_eq!(project.errors("--base HEAD"), "history-rewritten");
        project.git("restore .");
        project.git("clean -fdq");
    }
    assert_eq!(
        project
            .replace("docs/version-history/vpc.md", "Promoted", "Approved")
            .errors(""),
        "stale-page"
    );
    project.git("restore .");
    project.git("revert --no-edit HEAD HEAD^");
    assert_eq!(project.errors("--base HEAD^^"), "");
}

#[test]
fn divergence_is_limited_in_versions_or_days() {
    let project = Dir::three_stages();
    project
        .commit("Start")
        .with("GIT_COMMITTER_DATE", "2020-01-01T00:00:00Z")
        .land(&["dev"], B);
    for (limit, expected) in [
        ("max_versions_behind: 1", ""),
        ("max_versions_behind: 0", "divergence"),
        ("max_days_behind: 30", "divergence"),
        ("max_days_behind: 99999", ""),
    ] {
        assert_eq!(
            project
                .write("vend.yaml", format!("check: {{{limit}}}"))
                .errors(""),
            expected,
            "{limit}"
        );
    }
}

#[test]
fn a_shallow_clone_never_passes_for_want_of_evidence() {
    let project = committed();
    project
        .pin("dev/a", B)
        .commit("B")
        .pin("dev/a", C)
        .commit("C")
        .pin("staging/a", C)
        .commit("Skip B");
    for depth in [1, 2] {
        let clone = project.beside(&format!("clone{depth}"));
        clone.git(&format!(
            "clone -q --depth {depth} file://{} .",
            project.path.display()
        ));
        clone.refuses("check --base HEAD^", "git fetch --unshallow");
        clone.vend("status").ok().says("shallow");
    }
    project.refuses("check --base nowhere", "`nowhere`");
}

#[test]
fn annotations_name_files_from_the_top_of_the_repository() {
    let top = Dir::project();
    let project = top.beside("project/in fra");
    project.folder(A).pin("dev/a", "9").write("vend.yaml", "");
    top.commit("Start");
    let output = project
        .vend("check --base HEAD --format github")
        .exits(1)
        .stdout;
    assert!(
        output.starts_with(
            "::error file=in fra/stacks/dev/a.yaml,line=5,title=missing-folder::vpc in dev/a"
        ) && output.lines().count() == 1,
        "{output}"
    );
    project
        .vend("check --format sarif")
        .exits(1)
        .says("in%20fra/stacks/dev/a.yaml");
    project.vend("init --ci github").ok();
    assert!(
        top.read(".github/workflows/vend.yml")
            .contains("vend -C 'in fra' check --base ")
    );
}

#[test]
fn every_rule_is_in_the_manual() {
    let sarif: serde_json::Value =
        serde_json::from_str(&Dir::project().vend("check --format sarif").ok().stdout).unwrap();
    let row = |rule: &serde_json::Value| {
        format!(
            "| `{}` | {} | {} | {} | {} |\n",
            rule["id"].as_str().unwrap(),
            if rule["defaultConfiguration"]["enabled"] == true {
                rule["defaultConfiguration"]["level"].as_str().unwrap()
            } else {
                "off"
            },
            rule["properties"]["tags"][0].as_str().unwrap(),
            rule["shortDescription"]["text"].as_str().unwrap(),
            rule["help"]["text"].as_str().unwrap()
        )
    };
    let rows: String = sarif["runs"][0]["tool"]["driver"]["rules"]
        .as_array()
        .unwrap()
        .iter()
        .map(row)
        .collect();
    crate::manual::is_current(
        "docs/reference/rules.md",
        &format!(
            "# Rules\n\nThese are the rules of [`vend check`](../guides/ci.md). The page is \
             generated from the code.\n\n- A `safety` rule is about what a stage runs, where its \
             state is, or whether `vend` can tell.\n- A `practice` rule is about how modules and \
             providers are pinned. Only these findings can go into a \
             [baseline](../guides/ci.md#starting-with-a-baseline).\n- A `change` rule is about \
             the change since the base, and runs only with `--base`.\n\n| Rule | Default | About \
             | Finds | Example |\n|---|---|---|---|---|\n{rows}"
        ),
    );
}

#[test]
fn an_instance_cannot_slip_out_of_lockstep() {
    let project = committed();
    assert_eq!(
        project
            .replace("stacks/prod/a.yaml", "vpc/1.9.0", "vpc")
            .errors("--base HEAD"),
        "left-lockstep"
    );
    assert_eq!(
        project
            .pin("prod/a", C)
            .replace(
                "stacks/prod/a.yaml",
                "components:",
                "vars: {stage: prd2}\ncomponents:"
            )
            .errors("--base HEAD"),
        "left-lockstep"
    );
}

#[test]
fn a_branch_that_merged_main_still_owes_what_main_passed() {
    let project = committed();
    project.git("switch -qc topic");
    project.commit("Begin").git("switch -q main");
    project
        .pin("dev/a", B)
        .commit("B")
        .pin("dev/a", C)
        .commit("C")
        .git("switch -q topic");
    project.git("merge -q --no-edit main");
    assert_eq!(
        project.pin("staging/a", C).errors("--base main"),
        "skipped-version"
    );
}

#[test]
fn sarif_has_a_place_for_each_result_and_none_that_is_excepted() {
    let project = Dir::three_stages();
    let results = |code| {
        let sarif = project.vend("check --format sarif").exits(code).stdout;
        serde_json::from_str::<serde_json::Value>(&sarif).unwrap()["runs"][0]["results"].clone()
    };
    project.pin("dev/a", "9.9.9");
    assert_eq!(results(1)[0]["ruleId"], "missing-folder");
    project.write(
        "vend.yaml",
        "check: {exceptions: [{rule: missing-folder, reason: known}]}",
    );
    assert!(!results(0).to_string().contains("missing-folder"));
    project.write("vend.yaml", "stages: [");
    let place = &results(1)[0]["locations"][0]["physicalLocation"];
    assert_eq!(place["artifactLocation"]["uri"], "vend.yaml");
}
