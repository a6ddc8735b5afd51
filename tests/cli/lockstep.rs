//! The lockstep rules, case by case. A is older than B, and B than C.

use crate::fixtures::{A, B, C};
use crate::support::Dir;

const ALL: &[&str] = &["dev", "staging", "prod"];

fn two_staging_stacks() -> Dir {
    Dir::staged(&[
        ("dev/a", A),
        ("staging/a", A),
        ("staging/b", A),
        ("prod/a", A),
    ])
}

fn all_at(version: &str) -> Dir {
    Dir::staged(&[
        ("dev/a", version),
        ("staging/a", version),
        ("prod/a", version),
    ])
}

#[track_caller]
fn next_is(project: &Dir, stage: &str, version: &str) -> crate::support::Run {
    let run = project.vend(&format!("promote vpc --to {stage}")).ok();
    assert_eq!(project.on(stage), version);
    run
}

fn hotfix(project: &Dir, stage: &str, version: &str) {
    project
        .folder(version)
        .vend(&format!(
            "promote vpc@{version} --to {stage} --hotfix --reason urgent"
        ))
        .ok();
}

#[test]
fn the_oldest_owed_comes_first() {
    let project = Dir::three_stages();
    project.take(&["dev"], &[B, C]).refuses(
        &format!("promote vpc@{C} --to staging"),
        &format!("{B} comes first"),
    );
    next_is(&project, "staging", B).says("1 more version owed");
}

#[test]
fn previous_stage_mode_may_skip_versions_but_not_stages() {
    let project = Dir::three_stages();
    project
        .write("vend.yaml", "lockstep: previous-stage\n")
        .take(&["dev"], &[B, C])
        .take(&["staging"], &[C]);
    project.refuses(
        &format!("promote vpc@{B} --to prod"),
        "staging skipped vpc 1.10.0",
    );
}

#[test]
fn a_stage_cannot_be_skipped() {
    Dir::three_stages()
        .take(&["dev"], &[B])
        .refuses(&format!("promote vpc@{B} --to prod"), "staging has not run")
        .says("--to staging");
}

#[test]
fn a_lagging_stack_is_named() {
    let project = two_staging_stacks();
    project
        .take(&["dev"], &[B])
        .vend("promote vpc --to staging --stack staging/a")
        .ok();
    project.refuses("promote vpc --to prod", "staging/b");
}

#[test]
fn only_those_that_owe_the_version_move() {
    let project = two_staging_stacks();
    project
        .take(&["dev"], &[B, C])
        .vend("promote vpc --to staging --stack staging/a")
        .ok();
    next_is(&project, "staging", &format!("{B} {B}"));
}

#[test]
fn a_rejected_version_is_skipped_until_that_is_undone() {
    let project = Dir::three_stages();
    project
        .take(&["dev"], &[B, C])
        .vend(&format!("reject vpc@{B} --reason broken"))
        .ok();
    project
        .refuses(&format!("promote vpc@{B} --to staging"), "rejected")
        .says("broken");
    project
        .reads("promote vpc --to staging --dry-run")
        .ok()
        .says(&format!("+        component: vpc/{C}"));
    project.vend(&format!("reject vpc@{B} --undo")).ok();
    next_is(&project, "staging", B);
}

#[test]
fn a_run_of_versions_can_be_rejected() {
    let project = Dir::three_stages();
    project
        .vend(&format!("reject vpc@{B}..{C} --reason broken"))
        .ok();
    project
        .reads("promote vpc --to dev")
        .ok()
        .says("Nothing to do");
    project.refuses(
        &format!("reject vpc@{C}..{B} --reason broken"),
        "2.0.0 is newer than 1.10.0",
    );
}

#[test]
fn a_version_that_dev_rolled_back_is_not_owed() {
    let project = Dir::three_stages();
    project
        .take(&["dev"], &[B])
        .vend("rollback vpc --stage dev")
        .ok();
    next_is(project.take(&["dev"], &[C]), "staging", C);
}

#[test]
fn going_below_a_version_drops_it() {
    let project = Dir::three_stages();
    project
        .take(&["dev"], &[B, C])
        .vend(&format!("rollback vpc@{A} --stage dev"))
        .ok();
    next_is(project.take(&["dev"], &[C]), "staging", C);
}

#[test]
fn with_nothing_owed_nothing_changes() {
    Dir::three_stages().reads("promote vpc --to prod").ok();
}

#[test]
fn starting_pins_count_as_run() {
    next_is(
        &Dir::staged(&[("dev/a", C), ("staging/a", A), ("prod/a", A)]),
        "staging",
        C,
    );
    next_is(
        Dir::staged(&[("dev/a", A), ("staging/a", A), ("prod/a", B)])
            .take(&["dev", "staging"], &[C]),
        "prod",
        C,
    );
}

#[test]
fn a_stack_added_later_is_not_waited_for() {
    next_is(
        Dir::three_stages()
            .take(&["dev", "staging"], &[B, C])
            .pin("staging/b", C),
        "prod",
        B,
    );
}

#[test]
fn a_removed_stack_is_not_waited_for_but_still_counts() {
    let project = Dir::three_stages();
    project
        .take(&["dev", "staging"], &[B, C])
        .pin("staging/b", C)
        .remove("stacks/staging/a.yaml");
    next_is(&project, "prod", B);
}

#[test]
fn promote_never_moves_down() {
    Dir::three_stages().take(ALL, &[B]).refuses(
        &format!("promote vpc@{A} --to prod"),
        "vend rollback vpc@1.9.0 --stage prod",
    );
}

#[test]
fn rollbacks_walk_back_and_stop() {
    let project = Dir::three_stages();
    project.folder("1.0.0").take(&["dev"], &[B, C]);
    for version in [B, A] {
        project
            .vend("rollback vpc --stage dev")
            .ok()
            .says("applied");
        assert_eq!(project.on("dev"), version);
    }
    project.refuses(
        "rollback vpc --stage dev",
        "dev has run no version of vpc older than",
    );
}

#[test]
fn rollback_moves_only_those_on_the_newest() {
    let project = Dir::staged(&[("dev/a", C), ("staging/a", C), ("staging/b", B)]);
    project
        .vend("rollback vpc --stage staging")
        .ok()
        .omits("exception");
    assert_eq!(project.on("staging"), format!("{B} {B}"));
}

#[test]
fn a_stage_that_never_moved_may_go_one_lower() {
    let project = all_at(C);
    project.refuses(&format!("rollback vpc@{A} --stage prod"), "--hotfix");
    assert_eq!(
        project
            .vend("rollback vpc --stage prod --format json")
            .ok()
            .json()["exception"],
        "first-rollback"
    );
    assert_eq!(project.on("prod"), B);
    project
        .vend(&format!(
            "rollback vpc@{A} --stage prod --hotfix --reason outage"
        ))
        .ok();
}

#[test]
fn rollback_warns_of_a_later_stage_that_is_ahead() {
    Dir::three_stages()
        .take(ALL, &[B])
        .vend("rollback vpc --stage staging")
        .ok()
        .says(&format!("prod is ahead of staging, on vpc {B}"));
}

#[test]
fn a_rolled_back_version_is_held_until_named() {
    let project = Dir::three_stages();
    project
        .take(ALL, &[B])
        .vend("rollback vpc --stage prod")
        .ok();
    project.refuses("promote vpc --to prod", "held");
    assert_eq!(project.take(&["prod"], &[B]).on("prod"), B);
}

#[test]
fn a_pin_set_back_by_hand_is_held_too() {
    Dir::three_stages()
        .take(ALL, &[B])
        .pin("prod/a", A)
        .refuses("promote vpc --to prod", "held");
}

#[test]
fn the_first_stage_holds_too() {
    let project = Dir::three_stages();
    next_is(&project, "dev", C);
    project.vend("rollback vpc --stage dev").ok();
    project.refuses("promote vpc --to dev", "held");
}

#[test]
fn doubt_in_an_earlier_stage_only_warns() {
    let project = Dir::three_stages();
    project
        .take(&["dev", "staging"], &[B])
        .vend("rollback vpc --stage dev")
        .ok();
    next_is(&project, "prod", B).says("dev has rolled back");
}

#[test]
fn a_hotfix_goes_on_to_later_stages() {
    let project = Dir::three_stages();
    project
        .reads("promote vpc@2.0.0 --to staging --hotfix")
        .exits(2)
        .says("--reason");
    hotfix(&project, "staging", "1.9.1");
    next_is(&project, "prod", "1.9.1");
    project.vend("history vpc").says("hotfix").says("urgent");
}

#[test]
fn leaving_a_hotfix_warns_that_its_fix_may_be_lost() {
    let project = Dir::three_stages();
    hotfix(&project, "prod", "1.9.1");
    next_is(project.take(&["dev", "staging"], &[B]), "prod", B).says("may be lost");
}

#[test]
fn a_newer_hotfix_owes_nothing() {
    let project = Dir::three_stages();
    hotfix(&project, "prod", "1.10.1");
    project
        .take(&["dev", "staging"], &[B])
        .reads("promote vpc --to prod")
        .ok();
}

#[test]
fn from_implies_the_next_stage_and_must_be_the_one_before() {
    let project = Dir::three_stages();
    project.take(&["dev"], &[B]).refuses(
        "promote vpc --from dev --to prod",
        "dev does not come directly before prod",
    );
    project.vend("promote vpc --from Development").ok();
    assert_eq!(project.on("staging"), B);
}

#[test]
fn a_stage_without_the_component_is_left_out() {
    next_is(&Dir::staged(&[("dev/a", B), ("prod/a", A)]), "prod", B);
    next_is(&Dir::staged(&[("prod/a", A)]), "prod", C).says("no stage before prod");
}

#[test]
fn stages_outside_the_order_are_free() {
    let project = Dir::three_stages();
    project.pin("x/a", A).replace(
        "stacks/x/a.yaml",
        "components:",
        "vars: {stage: sandbox}\ncomponents:",
    );
    next_is(&project, "sandbox", C);
    project.vend("status").says("sandbox *");
}

#[test]
fn namesakes_speak_for_each_other() {
    let project = Dir::project();
    project.folder(A).folder(B);
    for stage in ["dev", "prod"] {
        project.write(
            &format!("stacks/{stage}.yaml"),
            format!(
                "components:\n  terraform:\n    edge: {{metadata: {{component: vpc/{A}}}}}\n    \
                 core: {{metadata: {{component: vpc/{A}}}}}\n"
            ),
        );
    }
    project.vend("promote vpc --to dev --instance edge").ok();
    next_is(&project, "prod", &format!("{A} {B}"));
}

#[test]
fn versions_without_numbers_go_by_first_pin() {
    let project = Dir::project();
    project.write(
        "vendor.yaml",
        crate::fixtures::manifest(&[
            "source: ./src, version: zebra, targets: ['components/terraform/vpc/{{.Version}}']",
        ]),
    );
    project
        .write("src/main.tf", "")
        .pin("dev/a", "zebra")
        .pin("prod/a", "zebra")
        .vend("pull")
        .ok();
    project.vend("pull vpc@mole vpc@ant").ok();
    next_is(project.take(&["dev"], &["mole", "ant"]), "prod", "mole");
    project.refuses("promote vpc@zebra --to prod", "rollback");
}
