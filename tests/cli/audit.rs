//! History from git, and what an auditor asks of it.

use crate::fixtures::{A, B, C};
use crate::support::Dir;

fn on(project: &Dir, day: &str) -> Dir {
    project
        .with("GIT_AUTHOR_DATE", format!("{day}T12:00:00Z"))
        .with("GIT_COMMITTER_DATE", format!("{day}T12:00:00Z"))
}

/// A stage's steps, oldest first, as `kind version`.
fn steps(project: &Dir, stage: &str) -> String {
    let document = project
        .vend(&format!("history vpc --stage {stage} --format json"))
        .ok()
        .json();
    let steps = document["history"]
        .as_array()
        .unwrap()
        .iter()
        .rev()
        .map(|entry| {
            format!(
                "{} {}{}",
                entry["kind"].as_str().unwrap(),
                entry["to"].as_str().unwrap_or("-"),
                if entry["confirmed"] == true {
                    ""
                } else {
                    " (unconfirmed)"
                }
            )
        });
    steps.collect::<Vec<_>>().join(", ")
}

#[test]
fn hand_edits_are_recovered_with_author_date_and_commit() {
    let project = Dir::three_stages();
    on(&project, "2024-01-01").commit("Start");
    let commit = on(project.pin("dev/a", B), "2024-02-01")
        .commit("Bump")
        .git("rev-parse HEAD");
    on(project.pin("dev/a", C), "2024-03-01").commit("Bump again");
    let entry = &project.vend("history --format json").json()["history"][1];
    let fields =
        ["time", "author", "reason", "commit", "source"].map(|key| entry[key].as_str().unwrap());
    assert_eq!(
        fields,
        [
            "2024-02-01T12:00:00Z",
            "Tester <tester@example.invalid>",
            "Bump",
            &commit,
            "git"
        ]
    );
    project
        .vend("history --at 2024-02-01 --stage dev")
        .ok()
        .says(B)
        .omits(C);
    project
        .vend("history --at 2023-12-31")
        .ok()
        .says("The history shows no pin");
    project
        .vend("promote vpc --to staging")
        .ok()
        .says(&format!("to {B}"));
}

#[test]
fn a_revert_is_a_rollback_and_holds_the_version() {
    let project = Dir::three_stages();
    project
        .commit("Start")
        .land(&["dev", "staging", "prod"], B)
        .git("revert --no-edit HEAD");
    project.refuses("promote vpc --to prod", "held");
    assert_eq!(
        steps(project.take(&["prod"], &[B]), "prod"),
        format!("add {A}, promote {B}, rollback {A}, promote {B}")
    );
}

#[test]
fn records_match_their_commits_through_squashes_moves_and_late_adds() {
    let project = Dir::three_stages();
    project.commit("Start").git("switch -qc topic");
    project
        .land(&["dev"], B)
        .land(&["dev"], C)
        .git("switch -q main");
    project.git("merge -q --squash topic");
    project
        .commit("Squash")
        .take(&["staging"], &[C])
        .git("commit -qam \"Forget the new files\"");
    project.git("mv stacks/dev/a.yaml stacks/dev/moved.yaml");
    project.commit("Move");
    assert_eq!(
        [steps(&project, "dev"), steps(&project, "staging")],
        [
            format!("add {A}, promote {B} (unconfirmed), promote {C}"),
            format!("add {A}, promote {C}")
        ]
    );
    project.vend("history").omits("by hand");
    project
        .vend("rollback vpc --stage dev")
        .ok()
        .says(&format!("to {A}"));
}

#[test]
fn a_broken_commit_removes_nothing() {
    let project = Dir::three_stages();
    project
        .commit("Start")
        .write("stacks/dev/a.yaml", "a: [")
        .commit("Break")
        .pin("dev/a", B)
        .commit("Mend");
    assert_eq!(steps(&project, "dev"), format!("add {A}, promote {B}"));
}

#[test]
fn synced_history_survives_a_shallow_clone_and_a_rebase() {
    let project = Dir::three_stages();
    project
        .commit("Start")
        .pin("dev/a", B)
        .commit("By hand")
        .land(&["dev"], C)
        .pin("dev/a", B)
        .commit("Back by hand");
    let expected = format!("add {A}, promote {B}, promote {C}, rollback {B}");
    project.vend("history --sync").ok();
    assert_eq!(project.commit("Sync").errors("--base HEAD^"), "");
    let clone = project.beside("clone");
    clone.git(&format!(
        "clone -q --depth 1 file://{} .",
        project.path.display()
    ));
    on(&project, "2030-01-01").git("rebase -q --root --force-rebase");
    for project in [&project, &clone] {
        assert_eq!(steps(project, "dev"), expected);
        project.reads("history --sync").ok();
    }
}

#[test]
fn a_hand_written_history_becomes_the_earliest_steps() {
    let project = Dir::three_stages();
    let page = format!(
        "# VPC Component Version History\r\n\r\n## Production\r\n- {A} - 2024-01-15 - Added IPv6 \
         support\r\n- 1.0 - Jan 2, 2024 - First\r\n- 0.9 - 01/02/2023\r\n"
    );
    project
        .folder("1.0")
        .write("docs/version-history.md", &page)
        .commit("Start")
        .vend("history --sync")
        .ok()
        .says("docs/version-history.md:6");
    assert_eq!(
        (
            steps(&project, "prod"),
            project.read("docs/version-history.md")
        ),
        (format!("import 1.0, import {A}"), page)
    );
    assert!(
        project
            .read("docs/version-history/vpc.md")
            .contains(&format!("- {A} - 2024-01-15 - Added IPv6 support\n"))
    );
    project.reads("history --sync").ok();
    project
        .vend("rollback vpc --stage prod")
        .ok()
        .says("to 1.0")
        .omits("exception");
}

#[test]
fn merge_conflicts_are_mended_unless_the_sides_disagree() {
    for (other, agree) in [
        (format!("vpc@{C} --stack dev/b"), true),
        (format!("vpc@{C} --stack dev/a"), false),
    ] {
        let project = Dir::staged(&[("dev/a", A), ("dev/b", A)]);
        project.commit("Start").git("switch -qc topic");
        project.vend(&format!("promote {other} --to dev")).ok();
        project.commit("Topic").git("switch -q main");
        project
            .vend(&format!("promote vpc@{B} --to dev --stack dev/a"))
            .ok();
        project.commit("Main").run("git", "merge topic").exits(1);
        project.git("checkout --ours stacks/dev/a.yaml");
        project.refuses("history", "--sync");
        if agree {
            project.vend("history --sync").ok();
            assert_eq!(
                (
                    project.commit("Merge").errors("--base HEAD^"),
                    steps(&project, "dev")
                ),
                (String::new(), format!("add {A}, promote {B}, promote {C}"))
            );
        } else {
            project.refuses("history --sync", "different versions");
        }
    }
}

#[test]
fn reasons_stay_text_in_every_format() {
    let project = Dir::three_stages();
    let reason = "=SUM(A1)\u{1b}[31m <script>x</script> [a](b) | c\n## Staging";
    assert!(
        project
            .command(env!("CARGO_BIN_EXE_vend"))
            .args(["promote", "vpc", "--to", "dev", "--reason", reason])
            .output()
            .unwrap()
            .status
            .success()
    );
    assert_eq!(
        project.vend("history --format json").json()["history"][0]["reason"],
        reason
    );
    project.vend("history --color always").omits("\u{1b}[31m");
    project
        .vend("history --format csv")
        .says(",'=SUM(A1)\\u{1b}");
    project
        .vend("history --format markdown")
        .says("&lt;script&gt;x&lt;/script&gt; \\[a\\](b) \\| c ## Staging");
    project
        .vend("report --output -")
        .ok()
        .omits("<script")
        .says("&lt;script&gt;");
    assert_eq!(
        project
            .read("docs/version-history/vpc.md")
            .matches("\n## Staging")
            .count(),
        1
    );
}

#[test]
fn a_soak_waits_from_when_the_pin_landed() {
    let project = Dir::three_stages();
    project
        .write(
            "vend.yaml",
            "stages: [{name: dev, soak: 2d}, staging, prod]",
        )
        .commit("Start")
        .land(&["dev"], B);
    project
        .reads("promote vpc --to staging")
        .exits(3)
        .says("soaks in dev until 20");
    project.reads("promote --all --to staging").exits(3);
    assert_eq!(project.pin("staging/a", B).errors("--base HEAD"), "soak");
    on(project.pin("staging/a", A), "2020-01-01").git("commit -q --amend --no-edit");
    project.vend("promote vpc --to staging").ok();
}

#[test]
fn gates_see_the_move_in_a_scratch_copy() {
    let project = Dir::three_stages();
    let log = project.beside("log");
    let gate = format!(
        "echo $VEND_COMPONENT $VEND_FROM $VEND_TO $VEND_STACKS $(tail -1 stacks/dev/a.yaml) > \
         {}/seen; touch litter; test -z $FAIL",
        log.path.display()
    );
    project
        .write(
            "vend.yaml",
            format!("stages:\n  - name: dev\n    gates:\n      - {gate}\n"),
        )
        .reads("promote vpc --to dev --dry-run")
        .ok();
    project.reads("check").ok();
    assert_eq!(log.list(""), "");
    project
        .with("FAIL", 1)
        .refuses("promote vpc --to dev", "exit code 1");
    project.vend("promote vpc --to dev").ok();
    assert_eq!(
        (log.read("seen"), project.path.join("litter").exists()),
        (format!("vpc {A} {C} dev/a component: vpc/{C}\n"), false)
    );
    project
        .write(
            "vend.yaml",
            "stages: [{name: dev, gates: [{run: sleep 600, timeout: 1s}]}]",
        )
        .vend("rollback vpc --stage dev")
        .ok();
    project.refuses(&format!("promote vpc@{B} --to dev"), "timed out");
}

#[test]
fn promote_all_takes_one_step_each_and_lists_the_held() {
    let project = Dir::project();
    let stack = |version: &str| {
        ["a", "b", "c"]
            .iter()
            .fold("components:\n  terraform:\n".to_owned(), |text, name| {
                format!("{text}    {name}: {{metadata: {{component: {name}/{version}}}}}\n")
            })
    };
    for (name, version) in ["a", "b", "c"]
        .into_iter()
        .flat_map(|name| [9, 10, 11].map(|version| (name, version)))
    {
        project.write(
            &format!("components/terraform/{name}/{version}/main.tf"),
            "",
        );
    }
    project
        .write("stacks/prod.yaml", stack("9"))
        .write("stacks/dev.yaml", stack("10"))
        .commit("Start")
        .write("stacks/dev.yaml", stack("11"));
    project.vend("promote c --to prod").ok();
    project.vend("rollback c --stage prod").ok();
    project
        .vend("promote --all --to prod")
        .ok()
        .says("c 10 is held");
    assert_eq!(project.on("prod"), "10 10 9");
}
