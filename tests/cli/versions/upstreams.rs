//! A component that changes its upstream.

use super::{STAGES, file};
use crate::fixtures::{A, B};
use crate::support::Dir;

/// Points the manifest at another repository, which has these tags.
fn change_upstream(project: &Dir, from: &str, tags: &[&str]) {
    let new = project.repository("new");
    for tag in tags {
        new.write("vpc/main.tf", format!("# new {tag}\n"))
            .release(tag);
    }
    project
        .replace("vendor.yaml", "/upstream//", "/new//")
        .replace("vendor.yaml", from, tags[0]);
}

#[test]
fn numbers_that_start_again_come_after_the_old_ones() {
    let (project, _upstream) = Dir::vendored();
    project.vend(&format!("update vpc@{B}")).ok();
    project
        .write(&file(B, "own.tf"), "# own\n")
        .roll(B, &["dev", "staging"]);
    change_upstream(&project, B, &["v0.2.0", "v0.3.0"]);
    project.vend("pull").ok().says("counts as newer");
    assert_eq!(project.list(&file("v0.2.0", "")), "main.tf own.tf");
    project
        .vend("promote vpc --to dev --dry-run")
        .ok()
        .omits("warning");
    project
        .roll("v0.2.0", &["dev", "staging"])
        .roll(B, &["prod"])
        .roll("v0.2.0", &["prod"]);
    project.vend("update").ok();
    project.roll("v0.3.0", &STAGES).vend("prune").ok();
    for expected in ["v0.2.0", B, A] {
        project.vend("rollback vpc --stage prod").ok();
        assert_eq!(project.commit("Roll back").on("prod"), expected);
    }
    let moved = project.beside("moved");
    moved.git(&format!(
        "clone -q {} .",
        project.beside("new").path.display()
    ));
    project.replace("vendor.yaml", "/new//", "/moved//");
    for version in ["v0.4.0", "v0.5.0"] {
        moved.write("vpc/main.tf", version).release(version);
        project.vend(&format!("pull vpc@{version}")).ok();
        project.roll(version, &["dev"]);
    }
    project.vend("history vpc").ok().says(A).says("v0.3.0");
}

#[test]
fn a_repository_that_only_moved_keeps_the_order() {
    let (project, _upstream) = Dir::vendored();
    change_upstream(&project, A, &[B, "1.0.0"]);
    project.vend("pull vpc@1.0.0").ok().omits("counts as newer");
    project.vend("pull").ok();
    assert!(!project.read("vend.lock").contains("\ncomponents:"));
    project.roll(B, &["dev"]);
}
