//! `ready` for code that has no pin.

use super::{MODULE, STAGES, call, shared_module};
use crate::fixtures::ATMOS;
use crate::support::Dir;

/// Each stage waits until the one before it has applied an edit to `file`.
#[track_caller]
fn assert_edit_goes_in_order(project: &Dir, file: &str) {
    project
        .commit("Set up")
        .applied_in(&STAGES)
        .merge_edit(file, "# edited\n");
    for (stage, expected) in STAGES.into_iter().zip([[0, 3, 3], [0, 0, 3], [0, 0, 0]]) {
        assert_eq!(project.readiness(), expected, "{file} before {stage}");
        project.applied_in(&[stage]);
    }
}

#[test]
fn shared_code_is_followed_to_any_depth() {
    for file in [
        MODULE,
        "modules/disk/main.tf",
        "modules/web/user-data.sh",
        "policy.json",
    ] {
        let project = shared_module();
        project
            .write(
                "modules/web/calls.tf",
                call("../disk") + "locals {\n  a = file(\"${path.module}/../../policy.json\")\n}\n",
            )
            .write("modules/disk/main.tf", "")
            .write("policy.json", "{}");
        assert_edit_goes_in_order(&project, file);
    }
}

#[test]
fn a_shared_module_counts_behind_a_stages_own_module_too() {
    let project = Dir::project();
    for stage in STAGES {
        project
            .write(&format!("{stage}/main.tf"), call("./modules/own"))
            .write(
                &format!("{stage}/modules/own/main.tf"),
                call("../../../modules/web"),
            );
    }
    assert_edit_goes_in_order(project.write(MODULE, ""), MODULE);
}

#[test]
fn atmos_components_and_terragrunt_sources_go_in_order() {
    let (atmos, terragrunt) = (Dir::project(), Dir::project());
    for stage in STAGES {
        atmos.write(
            &format!("stacks/{stage}/a.yaml"),
            "components: {terraform: {web: {}}}\n",
        );
        terragrunt.write(
            &format!("{stage}/web/terragrunt.hcl"),
            "terraform {\n  source = \"../../modules//web\"\n}\n",
        );
    }
    let component = "components/terraform/web/main.tf";
    assert_edit_goes_in_order(
        atmos.write("atmos.yaml", ATMOS).write(component, ""),
        component,
    );
    assert_edit_goes_in_order(terragrunt.write(MODULE, ""), MODULE);
}

#[test]
fn one_root_for_all_stages_goes_in_order_and_a_stages_own_values_do_not_wait() {
    let project = Dir::project();
    for stage in STAGES {
        project.write(&format!("app/env/{stage}.tfvars"), "size = 1\n");
    }
    project
        .write("app/main.tf", "variable \"size\" {}\n")
        .write("app/env/common.tfvars", "");
    for file in ["app/more.tf", "app/env/common.tfvars"] {
        assert_edit_goes_in_order(project.write("app/README.md", file), file);
    }
    for (file, text) in [
        ("app/env/prod.tfvars", "size = 2\n"),
        ("app/config/prod.yaml", "a: 1\n"),
        ("app/README.md", "New"),
    ] {
        project.merge_edit(file, text);
        assert_eq!(project.readiness(), [0, 0, 0], "{file}");
    }
}

#[test]
fn init_offers_the_stages_of_a_root_that_goes_by_its_workspace() {
    let project = Dir::project();
    let entry =
        "roots: [{stacks: [\"app\"], stages: [dev, staging, prod], workspace: \"{stage}\"}]";
    project
        .write("app/main.tf", "locals {\n  name = terraform.workspace\n}\n")
        .vend("init")
        .ok()
        .says(entry);
    project
        .write("vend.yaml", entry)
        .vend("init")
        .ok()
        .says("Next: vend ready --stack app:prod");
    assert_edit_goes_in_order(&project, "app/more.tf");

    let unit = Dir::project();
    unit.write(
        "live/terragrunt.hcl",
        "inputs = {\n  stage = get_env(\"STAGE\")\n}\n",
    )
    .write(
        "vend.yaml",
        "roots: [{stacks: [live], stages: [dev, staging, prod]}]\n",
    );
    assert_edit_goes_in_order(&unit, "live/terragrunt.hcl");
}

#[test]
fn a_change_to_a_stages_own_root_or_to_a_document_does_not_wait() {
    let project = shared_module();
    project.applied_in(&STAGES);
    for file in ["envs/prod/extra.tf", "modules/web/README.md"] {
        project.merge_edit(file, "# new\n");
        assert_eq!(project.readiness(), [0, 0, 0], "{file}");
    }
}

#[test]
fn the_message_names_the_stacks_and_says_how_to_begin() {
    let project = shared_module();
    project
        .write("envs/dev/eu/main.tf", call("../../../modules/web"))
        .commit("Region");
    project
        .vend("ready --stack envs/staging")
        .exits(3)
        .says("vend applied --stage dev --push");
    let before = project.applied_in(&STAGES).git("rev-parse --short=7 HEAD");
    let commit = project.merge_edit(MODULE, "# two\n");
    project.vend("applied --stack envs/dev").ok();
    project
        .vend("ready --stack envs/staging")
        .exits(3)
        .says(&format!(
            "envs/staging waits for envs/dev/eu to apply modules/web as of commit {commit}"
        ))
        .says(&format!("envs/dev/eu last applied commit {before}"));
}

#[test]
fn a_failed_apply_refuses_and_a_revert_never_waits() {
    let project = shared_module();
    project.applied_in(&STAGES).merge_edit(MODULE, "# broken\n");
    project.vend("applied --stage dev --failed").ok();
    assert_eq!(project.readiness(), [0, 1, 3]);
    project.merge_edit(MODULE, "# one\n");
    assert_eq!(project.readiness(), [0, 0, 0]);
}

#[test]
fn code_that_the_previous_stage_went_back_from_does_not_pass() {
    let project = shared_module();
    let bad = project.applied_in(&STAGES).merge_edit(MODULE, "# bad\n");
    project.applied_in(&["dev"]).merge_edit(MODULE, "# one\n");
    project
        .applied_in(&["dev"])
        .git(&format!("switch -q --detach {bad}"));
    project
        .vend("ready --stage staging")
        .exits(3)
        .says("has since returned to older code");
}

#[test]
fn a_soak_counts_from_the_apply() {
    let project = shared_module();
    project
        .write(
            "vend.yaml",
            "stages: [{name: dev, soak: 1d}, staging, prod]\n",
        )
        .commit("Soak")
        .applied_in(&STAGES);
    project.merge_edit(MODULE, "# two\n");
    project
        .applied_in(&["dev"])
        .vend("ready --stage staging")
        .exits(3)
        .says("soaks in dev until");
}

#[test]
fn uncommitted_edits_refuse_and_get_no_receipt() {
    for file in [MODULE, "modules/web/new.tf"] {
        let project = shared_module();
        project
            .write("modules/web/tfplan", "")
            .vend("ready --stage dev")
            .ok();
        project
            .write(file, "# edited\n")
            .refuses("ready --stage dev", "not committed")
            .says(file);
        project.refuses("applied --stage dev", "gets no receipt");
    }
}

/// A job's checkout of one commit: shallow, detached, and with no receipts.
pub fn job(project: &Dir, name: &str, commit: &str) -> Dir {
    let job = project.repository(name);
    job.git(&format!(
        "remote add origin {}",
        project.git("remote get-url origin")
    ));
    job.git(&format!("fetch -q --depth 1 origin {commit}"));
    job.git("switch -q --detach FETCH_HEAD");
    job
}

pub fn add_origin(project: &Dir) {
    let origin = project.beside("origin.git");
    project.git(&format!("init -q --bare {}", origin.path.display()));
    project.git(&format!(
        "remote add origin file://{}",
        origin.path.display()
    ));
    origin.git("symbolic-ref HEAD refs/heads/main");
}

#[test]
fn a_late_job_cannot_undo_an_apply_that_failed_part_way() {
    let project = shared_module();
    let older = project.applied_in(&STAGES).git("rev-parse HEAD");
    project.merge_edit(MODULE, "# two\n");
    project.applied_in(&["dev", "staging"]);
    project.vend("applied --stage prod --failed").ok();
    project.vend("ready --stage prod").ok();
    project.git(&format!("switch -q --detach {older}"));
    project.refuses("ready --stage prod", "may have partly applied");
    project
        .applied_in(&["prod"])
        .vend("ready --stage prod")
        .ok();
}

#[test]
fn history_has_one_row_for_each_call_and_keeps_the_applies_from_before_an_adoption() {
    let project = shared_module().with("GIT_COMMITTER_DATE", "");
    let fix = project.applied_in(&STAGES).merge_edit(MODULE, "# fix\n");
    project
        .vend("ready --stage prod --hotfix --reason Pager")
        .ok();
    project.applied_in(&["prod"]);
    let in_prod = || {
        let line = "history web --stage prod --at 2100-01-01 --format json";
        let rows = project.vend(line).ok().json();
        let rows = rows["pins"].as_array().unwrap().iter();
        Vec::from_iter(rows.map(|row| row["version"].as_str().unwrap().to_owned()))
    };
    assert_eq!(in_prod(), [format!("commit:{fix}")]);
    let adopted = project.vend("adopt web@1.0.0").ok();
    adopted.says("is not applied in dev, staging,");
    project.commit("Adopt");
    assert_eq!(in_prod(), ["1.0.0"]);
    project.vend("history web").ok().says("Pager").says("adopt");
    project.vend("history --format csv").ok().says("Pager");
}

#[test]
fn a_late_job_in_a_shallow_clone_cannot_roll_a_stack_back() {
    let project = shared_module();
    add_origin(&project);
    let mut commits = Vec::new();
    for text in ["# two\n", "# three\n"] {
        project.merge_edit(MODULE, text);
        project.git("push -q origin main");
        commits.push(project.git("rev-parse HEAD"));
    }
    let (late, newer) = (
        job(&project, "late", &commits[0]),
        job(&project, "newer", &commits[1]),
    );
    newer.vend("ready --stage staging").exits(3);
    job(&project, "dev", &commits[1])
        .vend("applied --stage dev --push")
        .ok();
    newer.reads("ready --stage staging").ok();
    late.refuses("ready --stage dev", "would roll it back");

    project.remove("../origin.git");
    newer.refuses("ready --stage staging", "cannot read the receipts");
}

#[test]
fn history_shows_a_hotfix_and_an_apply_out_of_order() {
    let project = shared_module();
    project.applied_in(&STAGES).merge_edit(MODULE, "# fix\n");
    project
        .reads("ready --stage prod --hotfix --reason Outage")
        .ok();
    project.applied_in(&["prod", "staging", "dev"]);
    let entries = project.vend("history --format json").json()["history"].clone();
    let summary = |index: usize| {
        ["stage", "exception", "reason"]
            .map(|key| entries[index][key].as_str().unwrap_or("-").to_owned())
            .join(" ")
    };
    assert_eq!(
        [0, 1, 2].map(summary),
        ["dev - -", "staging out-of-order -", "prod hotfix Outage"]
    );
    project.vend("report").ok();
    assert!(project.read("vend-report.html").contains("commit:"));
}

#[test]
fn status_counts_the_changes_and_rollback_names_the_commits() {
    let project = shared_module();
    project.vend("check").says("shared-module");
    let start = project.applied_in(&STAGES).git("rev-parse --short=7 HEAD");
    project.vend("check").omits("shared-module");
    let first = project.merge_edit(MODULE, "# two\n");
    project.merge_edit("README.md", "");
    let second = project.merge_edit(MODULE, "# three\n");
    let third = project.applied_in(&["dev"]).merge_edit(MODULE, "# four\n");

    let stages = project.vend("status --format json").json()["unpinned"][0]["stages"].clone();
    let row = |index: usize| {
        let commit = |key: &str| {
            stages[index][key]
                .as_str()
                .map_or("-".to_owned(), |commit| commit[..7].to_owned())
        };
        format!(
            "{} {} {}",
            commit("applied"),
            stages[index]["changes"],
            commit("may_apply")
        )
    };
    assert_eq!(
        [0, 1, 2].map(row),
        [
            format!("{second} 1 {third}"),
            format!("{start} 3 {second}"),
            format!("{start} 3 -")
        ]
    );
    project
        .vend("status")
        .ok()
        .says("3 changes to take")
        .omits("Nothing is owed")
        .omits("vend adopt");
    project.refuses(
        "rollback web --stage dev",
        &format!("merge the result: {second}, {first}"),
    );
}

#[test]
fn a_reverted_call_is_gone_back_from_and_a_renamed_call_still_stops_a_late_job() {
    let project = shared_module();
    let start = project.applied_in(&STAGES).git("rev-parse HEAD");
    for stage in STAGES {
        project.replace(&format!("envs/{stage}/main.tf"), "\"web\"", "\"site\"");
    }
    let renamed = project.merge_edit(MODULE, "# bad\n");
    project
        .applied_in(&["dev", "staging"])
        .git("revert --no-edit HEAD");
    project
        .applied_in(&["dev", "staging"])
        .git(&format!("switch -q --detach {renamed}"));
    project
        .vend("ready --stage prod")
        .exits(3)
        .says("has since returned");
    project
        .applied_in(&["prod"])
        .git(&format!("switch -q --detach {start}"));
    project.refuses("ready --stage prod", "would roll it back");
}

#[test]
fn a_revert_to_what_a_later_stage_runs_is_going_back() {
    let project = shared_module();
    let newer = project.merge_edit(MODULE, "# two\n");
    project
        .applied_in(&["dev"])
        .git("switch -q --detach HEAD~1");
    project.applied_in(&["staging"]).git("switch -q main");
    project.merge_edit(MODULE, "# one\n");
    project
        .applied_in(&["dev"])
        .git(&format!("switch -q --detach {newer}"));
    project
        .vend("ready --stage staging")
        .exits(3)
        .says("has since returned");
}

#[test]
fn a_module_that_the_previous_stage_reaches_through_another_is_waited_for() {
    let project = shared_module();
    project
        .write(MODULE, call("../net"))
        .write("modules/net/main.tf", "")
        .write("envs/prod/main.tf", call("../../modules/net"));
    project
        .commit("Nest")
        .applied_in(&STAGES)
        .merge_edit("modules/net/main.tf", "# two\n");
    assert_eq!(project.readiness(), [0, 3, 3]);
    assert_eq!(
        project.applied_in(&["dev", "staging"]).readiness(),
        [0, 0, 0]
    );
}

#[test]
fn no_stack_leaves_the_order_unnoticed() {
    let project = shared_module();
    project
        .write("envs/blue/main.tf", call("../../modules/web"))
        .commit("Add");
    project.refuses("ready --stack envs/blue", "is in no stage");
    project.write("envs/dev/main.tf", "");
    project.refuses("ready --stage staging", "is not committed");
    project
        .commit("Drop")
        .vend("ready --stage staging")
        .ok()
        .says("dev does not run modules/web");
    project.vend("ready --stage dev").ok();
    project.refuses("ready --stage prod --stack envs/dev", "no instance matches");
    project.vend("adopt web").ok();
    project.merge_edit("envs/prod/main.tf", &call("../../modules/web"));
    project.refuses("ready --stage prod", "runs the working folder");
}

#[test]
fn an_apply_that_undoes_an_unmerged_hotfix_is_warned_of() {
    let project = shared_module();
    project.applied_in(&STAGES).git("switch -q -c fix");
    project.merge_edit(MODULE, "# fix\n");
    project
        .vend("ready --stage prod --hotfix --reason Outage")
        .ok();
    project.applied_in(&["prod"]).git("switch -q main");
    project.merge_edit("README.md", "Words");
    project
        .vend("ready --stage prod")
        .ok()
        .says("undoes the hotfix \"Outage\"");
}
