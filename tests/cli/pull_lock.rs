//! What the lock promises.

use crate::fixtures::{A, B, C};
use crate::support::Dir;

const MAIN: &str = "components/terraform/vpc/1.9.0/main.tf";

#[test]
fn frozen_installs_the_lock_or_fails() {
    let (project, _upstream) = Dir::vendored();
    let lock = project.read("vend.lock");
    project
        .remove("components")
        .drop_cache()
        .vend("pull --frozen")
        .ok();
    assert_eq!(
        (project.read(MAIN), project.read("vend.lock")),
        (format!("# {A}\n"), lock)
    );
    project
        .replace("vendor.yaml", A, B)
        .refuses("pull --frozen", "the lock does not have vpc");
    project
        .remove("vend.lock")
        .refuses("pull --frozen", "the lock does not have vpc");
}

#[test]
fn offline_uses_only_the_cache() {
    let (project, upstream) = Dir::vendored();
    upstream.remove(".git");
    project
        .remove("components")
        .remove("vend.lock")
        .vend("pull --offline")
        .ok();
    project.refuses(&format!("pull vpc@{B} --offline"), "not in the cache");
}

#[test]
fn a_fresh_clone_gets_every_pinned_version() {
    let (project, _upstream) = Dir::vendored();
    project.vend(&format!("pull vpc@{B}")).ok();
    project
        .pin("dev/a", C)
        .remove("components")
        .drop_cache()
        .vend("pull")
        .ok();
    assert_eq!(project.tree("components").len(), 6);
}

#[test]
fn a_rollback_restores_its_folder_from_the_cache() {
    let (project, upstream) = Dir::vendored();
    project.vend(&format!("pull vpc@{B}")).ok();
    upstream.remove(".git");
    project
        .take(&["dev"], &[B])
        .remove("components")
        .vend("rollback vpc --stage dev")
        .ok();
    assert_eq!(project.read(MAIN), format!("# {A}\n"));
    project.refuses(
        &format!("promote vpc@{B} --to dev"),
        &format!("vend pull vpc@{B}"),
    );
}

#[test]
fn a_moved_tag_is_reported_and_never_installed() {
    let (project, upstream) = Dir::vendored();
    upstream.write("vpc/main.tf", "moved").release(A);
    project
        .reads("pull --refresh --force")
        .ok()
        .says("the tag has moved");
    project
        .remove("components")
        .drop_cache()
        .vend("pull")
        .ok()
        .says("the tag has moved");
    assert_eq!(project.read(MAIN), format!("# {A}\n"));

    upstream.remove(".git").git("init -q");
    upstream.release(A);
    project
        .remove("components")
        .drop_cache()
        .refuses("pull", "the tag has moved");
}

#[test]
fn edits_stop_the_pull() {
    let (project, _upstream) = Dir::vendored();
    project.write(MAIN, "edited").refuses("pull", MAIN);
    project.vend("pull --force").ok();
    assert_eq!(project.read(MAIN), format!("# {A}\n"));
}

#[test]
fn files_vendored_earlier_are_taken_over_when_they_match() {
    let (project, _upstream) = Dir::vendored();
    project
        .remove("vend.lock")
        .vend("pull")
        .ok()
        .says("Took over");
    project
        .remove("vend.lock")
        .write(MAIN, "other")
        .refuses("pull", MAIN);
}

#[test]
fn a_version_does_not_change_with_its_filters() {
    let (project, _upstream) = Dir::vendored();
    project
        .replace(
            "vendor.yaml",
            "targets",
            "excluded_paths: ['*.md'], targets",
        )
        .refuses("pull --force", "never change");
}

#[test]
fn another_version_needs_a_target_that_holds_it() {
    let (project, _upstream) = Dir::vendored();
    project
        .replace("vendor.yaml", "vpc/{{.Version}}", "vpc")
        .refuses(&format!("pull vpc@{B}"), "vend adopt vpc");
}

#[test]
fn a_merge_conflict_is_mended_unless_the_sides_disagree() {
    let (project, _upstream) = Dir::vendored();
    project.commit("Start").git("switch -qc topic");
    project.vend(&format!("pull vpc@{C}")).ok();
    project.commit("C").git("switch -q main");
    project.vend("pull vpc@1.10.0").ok();
    let ours = project.read("vend.lock");
    let theirs = project.git("show topic:vend.lock");
    project
        .write(
            "vend.lock",
            format!("<<<<<<< HEAD\n{ours}=======\n{theirs}\n>>>>>>> topic\n"),
        )
        .refuses("verify", "merge conflict");
    project.vend("pull").ok();
    assert_eq!(
        project.vend("verify --format json").ok().json()["targets"]
            .as_array()
            .unwrap()
            .len(),
        3
    );
    project
        .write(
            "vend.lock",
            format!(
                "<<<<<<< HEAD\n{ours}=======\n{}>>>>>>> topic\n",
                ours.replace("README", "OTHER")
            ),
        )
        .refuses("pull", "different files");
}

#[test]
fn a_pinned_branch_stays_on_refresh() {
    let (project, upstream) = Dir::vendored();
    project
        .replace("vendor.yaml", A, "main")
        .pin("dev/a", "main")
        .vend("pull")
        .ok();
    upstream.write("vpc/main.tf", "new").commit("New");
    project.reads("pull --refresh").ok().says("stays as it is");
}

#[test]
fn own_files_follow_and_a_gap_is_pointed_out() {
    let (project, _upstream) = Dir::vendored();
    for file in [
        "providers.tf",
        "terraform.tfstate.backup",
        "backend.tf.json",
        ".terraform/x",
        "notes.tmp",
    ] {
        project.write(&format!("components/terraform/vpc/{A}/{file}"), "");
    }
    project
        .write(".gitignore", "*.tmp\n")
        .vend(&format!("pull vpc@{B}"))
        .ok();
    assert_eq!(
        project.list("components/terraform/vpc/1.10.0"),
        "README.md main.tf providers.tf"
    );
    project
        .write("components/terraform/vpc/1.9.0/late.tf", "# late\n")
        .refuses("promote vpc --to dev", "lacks your own late.tf");
    project
        .write("components/terraform/vpc/1.10.0/late.tf", "")
        .vend("promote vpc --to dev")
        .ok();
    project
        .write("components/terraform/vpc/1.10.0/late.tf", "# late\n")
        .vend("promote vpc --to staging")
        .ok()
        .says("have changed since dev took it");
}
