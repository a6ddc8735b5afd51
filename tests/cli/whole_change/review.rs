//! The review of a change, and what is asked of plans.

use serde_json::json;

use super::{LAYOUTS, Layout, Team};
use crate::fixtures::{A, B};
use crate::support::Dir;

#[test]
fn a_review_has_the_lines_that_changed_and_the_runs_that_are_due() {
    for layout in LAYOUTS {
        let filler: String = (0..300).map(|number| format!("t.r{number} ")).collect();
        let team = Team::new(
            layout,
            &[&format!("a {filler}"), &format!("b {filler} t.fresh")],
            "a=1N",
        );
        team.take("dev", "2.0.0", "b=10")
            .land("promote vpc --to staging");
        let review = team
            .project
            .reads("check --base HEAD^ --format markdown")
            .ok()
            .omits("r100");
        let review = review
            .says("+variable \"b\"")
            .says("vpc adds t.fresh")
            .says("is renamed to")
            .says("vpc 2.0.0 in dev, with no receipt");
        assert!(review.stdout.lines().count() < 60, "{}", review.stdout);
        let due =
            team.project.vend("check --base HEAD^ --format json").json()["needs_apply"].clone();
        let (stack, instance, folder) = if layout == Layout::Atmos {
            ("staging/a", Some("vpc"), None)
        } else {
            ("staging", None, Some("staging"))
        };
        assert_eq!(
            due,
            json!([{"stack": stack, "instance": instance, "folder": folder, "stage": "staging", "pipeline": null, "components": ["vpc"]}])
        );
        team.write("prod", "2.0.0", "")
            .project
            .vend("check --base HEAD --format markdown")
            .exits(1)
            .says("## Fix before you merge");
    }
}

#[test]
fn diff_links_to_upstream_and_never_calls_a_changed_argument_harmless() {
    let project = Dir::project();
    let upstream = project.modules(&["v0.9.0"]);
    for (tag, size, notes) in [("v1.0.0", 1, "."), ("v1.0.1", 2, "!\n## 1.0.1\n\nBigger.")] {
        upstream.write(
            "vpc/CHANGELOG.md",
            format!("## Changes included in `v0.3.0`\n\nDestroy the queue{notes}\n"),
        );
        upstream
            .write(
                "vpc/main.tf",
                format!("resource \"t\" \"a\" {{\n  size = {size}\n}}\n"),
            )
            .release(tag);
    }
    project.write("dev/main.tf", "module \"vpc\" {\n  source = \"git::https://github.com/acme/modules//vpc?ref=v1.0.0\"\n}\n");
    for format in ["text", "markdown"] {
        project
            .vend(&format!("diff vpc v1.0.0 v1.0.1 --format {format}"))
            .ok()
            .says("no plan was made")
            .says("t.a")
            .says("Bigger.")
            .omits("Destroy the queue");
    }
    project
        .vend("diff vpc v1.0.0 v1.0.1 --format markdown")
        .says("(https://github.com/acme/modules/compare/v1.0.0...v1.0.1)")
        .says("+  size = 2");
}

#[test]
fn forges_fold_version_folders_and_nothing_else() {
    let (project, _upstream) = Dir::vendored();
    project.vend(&format!("pull vpc@{B}")).ok();
    let is_folded = |path: &str| {
        project
            .git(&format!(
                "check-attr linguist-generated components/terraform/{path}"
            ))
            .ends_with("true")
    };
    assert!(
        is_folded(&format!("vpc/{A}/main.tf")) && is_folded(&format!("vpc/{B}/modules/a/main.tf"))
    );
    assert!(!is_folded("vpc/1.tf") && !is_folded("vpc/modules/main.tf"));
    assert_eq!(project.read(".gitattributes").lines().count(), 1);
}

#[test]
fn a_move_up_by_hand_is_reported_where_a_stage_has_gates() {
    let team = Team::new(Layout::Roots, &["", ""], "");
    team.project
        .write(
            "vend.yaml",
            "stages: [{name: dev, gates: ['true']}, staging, prod]\n",
        )
        .commit("Gate");
    team.write("dev", "2.0.0", "")
        .project
        .vend("check --base HEAD")
        .ok()
        .says("warning[unplanned-move]");
    team.project.git("restore .");
    team.project.vend("promote vpc@2.0.0 --to dev").ok();
    team.project
        .vend("check --base HEAD")
        .ok()
        .omits("unplanned-move");
}

#[test]
fn a_rollout_that_needs_an_edit_opens_a_draft_and_a_rollback_opens_its_pull_request() {
    let forge = crate::support::stand_in::StandIn::start("gitlab");
    let project = Dir::project().with("TOKEN", crate::support::rollout::Host::token(&forge));
    let repository = crate::support::rollout::set_up(&project, &forge, "live");
    project
        .beside("upstream")
        .write("main.tf", "variable \"size\" {}\n")
        .release("2.0.0");
    project
        .write(
            "vend.yaml",
            project.read("vend.yaml") + "stages: [{name: dev, plan: true}, staging, prod]\n",
        )
        .commit("Plan")
        .git("push -q origin main");
    project
        .vend("rollout vpc@2.0.0 --open")
        .ok()
        .says("is a draft");
    let draft = &repository.pulls()[0];
    assert!(
        draft.title.starts_with("Draft: ")
            && draft
                .body
                .starts_with("## Fix before you merge\n\n- vpc 2.0.0 needs the input"),
        "{}",
        draft.body
    );
    repository.squash(1);
    project.git("pull -q origin main");
    project
        .vend("check --base HEAD^")
        .exits(1)
        .says("invalid-inputs")
        .says("unplanned-move");
    for _ in 0..2 {
        project
            .reads("rollback vpc --stage dev --open --reason Broken")
            .ok()
            .says("Merge and apply");
    }
    assert_eq!(
        Vec::from_iter(
            repository.pulls()[1..]
                .iter()
                .map(|pull| pull.title.clone())
        ),
        ["Roll back vpc to 1.0.0 in dev: Broken"]
    );
}

#[test]
fn a_stage_that_moves_in_the_same_change_has_not_tried_the_version() {
    let team = Team::new(Layout::Roots, &["a", "a"], "a=1");
    team.write("dev", "2.0.0", "a=1")
        .write("staging", "2.0.0", "a=1")
        .project
        .vend("check --base HEAD --format markdown")
        .says("Nowhere yet");
}
