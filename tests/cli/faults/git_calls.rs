//! Makes each git call of a command fail in turn. A refusal must never become a pass.

use crate::fixtures::{A, B, C};
use crate::git_setups::failed_in_dev;
use crate::support::sandbox::programs;
use crate::support::{Dir, sample};

/// Stands in for git. It numbers its calls, and fails the call that `FAILING_CALL` names.
const WRAPPER: &str = r#"#!/bin/sh
call=1
while ! mkdir "$CALLS/$call" 2>/dev/null; do call=$((call + 1)); done
if [ "$call" = "$FAILING_CALL" ]; then
  echo "fatal: the disk has failed" >&2
  exit "$FAILING_CODE"
fi
exec "$REAL_GIT" "$@"
"#;

/// `line` must be refused with `refusal` while git works, and must not pass when any call fails.
fn sweep(project: &Dir, line: &str, refusal: &str) {
    let tools = project.beside("tools");
    tools.write("git", WRAPPER).run("chmod", "+x git").ok();
    let wrapped = project
        .with(
            "PATH",
            format!("{}:{}", tools.path.display(), programs().display()),
        )
        .with("REAL_GIT", programs().join("git").display());
    let run = |call: usize, code: u8| {
        let calls = project
            .drop_cache()
            .beside("calls")
            .remove("")
            .beside("calls");
        let run = wrapped
            .with("CALLS", calls.path.display())
            .with("FAILING_CALL", call)
            .with("FAILING_CODE", code)
            .vend(line);
        (run, std::fs::read_dir(&calls.path).unwrap().count())
    };
    let before = project.tree("");
    let (undisturbed, calls) = run(0, 0);
    undisturbed.exits(1).says(refusal);
    assert!(calls >= 2, "`{line}` ran git {calls} times");
    for call in 1..=calls {
        for code in sample([1, 128], 2) {
            println!("call {call} of `{line}` exits with {code}");
            run(call, code).0.exits(1).omits("panicked");
            assert!(project.tree("") == before);
        }
    }
}

/// A clone on a branch of its own, whose receipts are only on the remote-tracking branch.
fn branch_of(project: &Dir) -> Dir {
    project.git(&format!(
        "clone -q --origin upstream file://{} ../clone",
        project.path.display()
    ));
    let clone = project.beside("clone");
    clone.git("switch -qc topic");
    clone.commit("One").commit("Two");
    clone
}

#[test]
fn a_failed_apply_stops_a_version_whichever_git_call_fails() {
    let clone = branch_of(&failed_in_dev());
    sweep(
        &clone,
        "promote vpc --to staging",
        "the apply of dev/a failed",
    );
    sweep(
        &clone,
        "promote --all --to staging",
        "the apply of dev/a failed",
    );
    sweep(
        &clone,
        &format!("rollout vpc@{B}"),
        "the apply of dev/a failed",
    );
    clone.pin("staging/a", B).commit("By hand");
    sweep(
        &clone,
        "check --base upstream/main",
        "the apply of dev/a failed",
    );
}

#[test]
fn what_only_commits_show_stops_a_version_whichever_git_call_fails() {
    let project = Dir::three_stages();
    project
        .commit("Start")
        .pin("dev/a", B)
        .commit("By hand")
        .pin("dev/a", C)
        .commit("By hand");
    project
        .pin("staging/a", B)
        .commit("By hand")
        .pin("staging/a", A)
        .commit("Back");
    let clone = branch_of(&project);
    sweep(&clone, "promote vpc --to staging", "is held");
    sweep(
        &clone,
        &format!("promote vpc@{C} --to staging"),
        "comes first",
    );
    clone.pin("staging/a", C).commit("Skip");
    sweep(&clone, "check --base upstream/main", "skipped-version");
}

#[test]
fn an_ignored_pin_is_not_edited_whichever_git_call_fails() {
    let project = Dir::three_stages();
    project
        .write(".gitignore", "/stacks/dev/\n")
        .commit("Start");
    project.git("rm -rq --cached --ignore-unmatch stacks/dev");
    sweep(&project, "promote vpc --to dev", "git ignores this file");
}
