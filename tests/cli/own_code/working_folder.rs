//! The development loop of an in-house module that has version folders.

use super::{MODULE, STAGES, call, shared_module};
use crate::support::Dir;

fn adopted() -> Dir {
    let project = shared_module();
    project
        .write("modules/web/calls.tf", call("../disk"))
        .write("modules/disk/main.tf", "# disk\n")
        .vend("adopt web")
        .ok();
    project.commit("Adopt");
    project
}

#[test]
fn a_rollback_brings_a_pruned_version_back_from_git() {
    let project = adopted();
    let contents = || project.git("ls-files --stage modules/web-1.0.0");
    let before = contents();
    assert!(before.contains("_vend_modules/disk/main.tf"));
    for version in ["2.0.0", "3.0.0"] {
        project
            .write(MODULE, format!("# {version}\n"))
            .write("modules/disk/main.tf", format!("# {version}\n"))
            .vend(&format!("pull web@{version}"))
            .ok();
        for stage in STAGES {
            project.vend(&format!("promote web --to {stage}")).ok();
            project.commit("Promote");
        }
    }
    project.vend("prune").ok();
    project.commit("Prune");
    assert_eq!(contents(), "");
    project.vend("rollback web@1.0.0 --stage prod").ok();
    project.commit("Roll back").vend("check --base HEAD^").ok();
    assert_eq!(contents(), before);
}

#[test]
fn changes_that_no_version_holds_are_shown_with_the_next_number() {
    for (file, text, next) in [
        (MODULE, "# fixed\n", "1.0.1"),
        ("modules/disk/main.tf", "# fixed\n", "1.0.1"),
        (MODULE, "output \"port\" {\n  value = 80\n}\n", "1.1.0"),
        (MODULE, "variable \"size\" {}\n", "2.0.0"),
    ] {
        let project = adopted();
        project
            .write("modules/web/README.md", "Words")
            .vend("check")
            .omits("unfrozen-changes");
        project.merge_edit(file, text);
        let command = format!("vend pull web@{next}");
        project
            .vend("status")
            .ok()
            .says(&command)
            .omits("Nothing is owed");
        project
            .vend("check")
            .ok()
            .says("warning[unfrozen-changes]")
            .says(file)
            .says(&command);
        project.vend(&command["vend ".len()..]).ok();
        project.vend("check").ok().omits("unfrozen-changes");
    }
}

#[test]
fn diff_compares_the_working_folder() {
    let project = adopted();
    project
        .write(MODULE, "variable \"size\" {}\n")
        .vend("diff web prod working --files")
        .says("+variable \"size\"")
        .omits("_vend_modules");
}

#[test]
fn a_first_stage_on_the_working_folder_is_shown_the_way_back() {
    let project = adopted();
    project
        .replace("envs/dev/main.tf", "web-1.0.0", "web")
        .commit("Try")
        .vend("check --base HEAD^")
        .ok();
    project
        .vend("status")
        .ok()
        .says("vend promote web --to dev")
        .omits("vend adopt");
    project.vend("promote web --to dev").ok();
    assert_eq!(project.on("dev"), "1.0.0");
}

#[test]
fn a_version_is_frozen_again_only_until_the_default_branch_has_it() {
    let project = adopted();
    project.git("switch -qc feature");
    project.write(MODULE, "# two\n").vend("pull web@1.1.0").ok();
    project.vend("promote web --to dev").ok();
    project
        .commit("Two")
        .write(MODULE, "# reviewed\n")
        .write("modules/disk/main.tf", "# reviewed\n");
    project
        .reads("pull web@1.1.0")
        .ok()
        .says("has changed since")
        .says("--force");
    project.vend("pull web@1.1.0 --force").ok();
    assert_eq!(project.read("modules/web-1.1.0/main.tf"), "# reviewed\n");
    project
        .commit("Review")
        .vend("check --base main")
        .ok()
        .omits("unfrozen-changes");

    project.git("switch -q main");
    project.git("merge -q --squash feature");
    project
        .commit("Merge")
        .write(MODULE, "# too late\n")
        .reads("pull web@1.1.0 --force")
        .says("stays as it is");
    project.vend("promote web --to staging").ok();
}

#[test]
fn a_number_below_the_newest_is_refused() {
    let project = adopted();
    project
        .write(MODULE, "# untried\n")
        .vend("pull web@1.1.0")
        .ok();
    project.refuses("pull web@1.0.1", "vend patch web@1.0.0");
}

#[test]
fn a_hand_written_v2_is_another_module() {
    let project = adopted();
    project
        .write("modules/web-v2/main.tf", "")
        .write(MODULE, "# two\n")
        .vend("pull web@1.1.0")
        .ok();
    project.vend("promote web --to dev").ok();
    assert_eq!(project.on("dev"), "1.1.0");
}

fn one_root(source: &str) -> Dir {
    let project = Dir::project();
    for stage in STAGES {
        project.write(&format!("app/env/{stage}.tfvars"), "");
    }
    project
        .write("app/main.tf", call(source))
        .write(&format!("app/{source}/main.tf"), "# one\n")
        .commit("Start");
    project
}

#[test]
fn a_root_with_var_files_and_only_local_modules_can_be_adopted() {
    for source in ["../modules/web", "./modules/web"] {
        let project = one_root(source);
        project.vend("adopt web").ok();
        project
            .commit("Adopt")
            .write(&format!("app/{source}/main.tf"), "# two\n")
            .vend("pull web@1.1.0")
            .ok();
        project.vend("promote web --to dev").ok();
        assert_eq!(
            STAGES.map(|stage| project.on(stage)),
            ["1.1.0", "1.0.0", "1.0.0"],
            "{source}"
        );
    }
}

#[test]
fn adoption_writes_nothing_that_the_projects_terraform_cannot_read() {
    for (file, text) in [
        (".terraform-version", "1.9.5\n"),
        ("app/.tool-versions", "nodejs 22.1.0\nterraform 1.9.5\n"),
        ("mise.toml", "[tools]\nterraform = \"1.9\"\n"),
    ] {
        one_root("../modules/web")
            .write(file, text)
            .refuses("adopt web", "this project uses 1.9");
    }
}

#[test]
fn a_module_below_its_root_goes_by_its_own_name_unless_its_history_has_its_path() {
    let project = one_root("./modules/web");
    let name = || project.vend("status --format json").json()["instances"][0]["component"].clone();
    assert_eq!(name(), "web");
    project.write(".vend/history/modules/web/dev.jsonl", "");
    assert_eq!(name(), "modules/web");
}
