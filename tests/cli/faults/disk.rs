//! Each command that writes meets a kill, Ctrl-C and a full disk at every step, and each of its
//! folders read-only.

use proptest::prelude::*;

use super::trial::{Fault, Trial, tree};
use crate::adopt::{CATALOG, untouched};
use crate::fixtures::{A, B, C, manifest};
use crate::support::{Dir, is_full_sweep, sample};

/// Each step has three kinds of fault, so a stride that three does not divide meets them all.
const STRIDE: usize = 11;

fn survives(project: &Dir, line: &str) {
    let trial = Trial::new(project, "project", line);
    assert_ne!(trial.before, trial.after);
    for fault in sample(trial.faults(), STRIDE).chain(trial.denials()) {
        let run = trial.reset().meet(fault);
        let now = tree(project);
        let context = format!("`{line}` with {fault:?}:\n{}", run.stderr);
        match fault {
            Fault::Kill(_) => {
                assert_eq!(run.code, None, "{context}");
                // Even before recovery no file is torn.
                for (path, text) in now.iter().filter(|(path, _)| !path.contains(".vend-new-")) {
                    assert!(
                        [&trial.before, &trial.after]
                            .iter()
                            .any(|end| end.get(path) == Some(text)),
                        "{context}"
                    );
                }
            }
            Fault::Interrupt(_) => {
                assert!(
                    (now == trial.after || now == trial.before) && !trial.is_unfinished(),
                    "{context}"
                );
            }
            _ if run.code == Some(0) => assert_eq!(now, trial.after, "{context}"),
            _ => {
                assert_eq!(now, trial.before, "{context}");
                let hint = if matches!(fault, Fault::Full(_)) {
                    "free some disk space"
                } else {
                    "check the permissions"
                };
                run.exits(1).says(hint).omits(".vend-new-");
            }
        }
        trial.recovers(&fault);
    }
}

/// Two stacks in dev, so that a move can be half done.
fn two_in_dev() -> Dir {
    Dir::staged(&[("dev/a", A), ("dev/b", A), ("prod/a", A)])
}

#[test]
fn pull() {
    survives(&Dir::vendored().0, &format!("pull vpc@{B}"));
}

#[test]
fn pull_that_replaces_removes_and_swaps_files_for_folders() {
    let project = Dir::project();
    let source = project.beside("source");
    source
        .write("changed", "1")
        .write("gone/deep", "1")
        .write("to-folder", "1")
        .write("to-file/inner", "1");
    project
        .write(
            "vendor.yaml",
            manifest(&["component: m, source: ../source, targets: [out]"]),
        )
        .vend("pull")
        .ok();
    source.remove("gone").remove("to-folder").remove("to-file");
    source
        .write("changed", "2")
        .write("to-folder/inner", "2")
        .write("to-file", "2");
    project
        .write("out/to-file/mine", "")
        .refuses("pull --force", "out/to-file/mine");
    survives(project.remove("out/to-file/mine"), "pull --force");
    assert_eq!(project.list("out"), "changed to-file to-folder/inner");
}

#[test]
fn promote() {
    survives(&two_in_dev(), "promote vpc --to dev");
}

#[test]
fn promote_all() {
    let project = two_in_dev();
    project
        .write("components/terraform/db/1/main.tf", "")
        .write("components/terraform/db/2/main.tf", "");
    project.write(
        "stacks/dev/c.yaml",
        "components: {terraform: {db: {metadata: {component: db/1}}}}",
    );
    survives(&project, "promote --all --to dev");
}

#[test]
fn rollback() {
    survives(
        two_in_dev().take(&["dev"], &[B]),
        "rollback vpc --stage dev",
    );
}

#[test]
fn reject() {
    survives(&two_in_dev(), &format!("reject vpc@{C} --reason bad"));
}

#[test]
fn history_sync() {
    survives(
        two_in_dev()
            .commit("Start")
            .pin("dev/a", B)
            .commit("By hand"),
        "history --sync",
    );
}

#[test]
fn init() {
    survives(&untouched("", CATALOG).0, "init --ci github");
}

#[test]
fn adopt() {
    let (project, _upstream) = untouched("", CATALOG);
    project.vend("pull").ok();
    survives(&project, "adopt vpc");
}

#[test]
fn update() {
    survives(&Dir::vendored().0, "update vpc");
}

#[test]
fn prune() {
    let (project, _upstream) = Dir::vendored();
    project.vend(&format!("pull vpc@{B}")).ok();
    project.vend(&format!("reject vpc@{B} --reason bad")).ok();
    survives(&project, "prune");
}

#[test]
fn report() {
    two_in_dev().refuses("report --output site/", "is not a file name");
    survives(&two_in_dev(), "report --output site/index.html");
}

#[test]
fn moved() {
    let change = |name: &str, action: &str, side: &str| {
        serde_json::json!({"address": format!("t.{name}"), "mode": "managed", "type": "t", "name": name,
            "change": {"actions": [action], side: {"size": 1}}})
    };
    let changes = [
        change("old", "delete", "before"),
        change("new", "create", "after"),
    ];
    let plan = serde_json::json!({"planned_values": {}, "resource_changes": changes});
    survives(
        Dir::project().write("plan.json", plan.to_string()),
        "moved plan.json --output moved.tf",
    );
}

/// The shim follows into git, so git too is killed at each of its writes.
fn the_cache_survives(project: &Dir, line: &str) -> Trial {
    let trial = Trial::new(project, "cache", line);
    let mut faults = trial.faults();
    faults.retain(|fault| !matches!(fault, Fault::Interrupt(_)));
    for fault in sample(faults, STRIDE).chain(trial.denials()) {
        let run = trial.reset().meet(fault);
        let expected = if run.code == Some(0) {
            &trial.after
        } else {
            &trial.before
        };
        assert_eq!(
            &tree(project),
            expected,
            "`{line}` with {fault:?}:\n{}",
            run.stderr
        );
        if line == "cache clean" {
            project.remove("components").vend("pull").ok();
        }
        trial.recovers(&fault);
    }
    trial
}

#[test]
fn a_first_fetch() {
    let project = Dir::project();
    project.upstream();
    project.replace(
        "vendor.yaml",
        "targets",
        "retry: {max_attempts: 1}, targets",
    );
    assert!(
        the_cache_survives(&project, "pull")
            .steps
            .iter()
            .any(|path| path.ends_with("shallow.lock"))
    );
}

#[test]
fn cache_clean() {
    the_cache_survives(&Dir::vendored().0, "cache clean");
}

#[test]
fn recovery_itself_can_fail_any_number_of_times() {
    let trial = Trial::new(
        two_in_dev().take(&["dev"], &[B]),
        "project",
        &format!("promote vpc@{C} --to dev"),
    );
    let step = || 1..trial.steps.len() * 2;
    let fault = prop_oneof![3 => step().prop_map(Fault::Kill), 1 => step().prop_map(Fault::Full)];
    let outcome = crate::support::seeded(if is_full_sweep() { 40 } else { 8 }).run(
        &prop::collection::vec(fault, 2..6),
        |faults| {
            trial.reset();
            for fault in &faults {
                trial.meet(*fault);
            }
            trial.recovers(&faults);
            Ok(())
        },
    );
    outcome.unwrap();
}

#[test]
fn recovery_keeps_what_someone_edited_after_the_crash() {
    let project = two_in_dev();
    let trial = Trial::new(&project, "project", "promote vpc --to dev");
    let last_rename = trial
        .steps
        .iter()
        .rposition(|path| path.ends_with("stacks/dev/b.yaml"))
        .unwrap();
    trial.reset().meet(Fault::Kill(last_rename + 1));
    project
        .reads("status")
        .says("an earlier command was interrupted");
    project.replace("stacks/dev/a.yaml", "components:", "# mine\ncomponents:");
    project
        .refuses("promote vpc --to dev", "stacks/dev/a.yaml")
        .says("have changed since");
}
