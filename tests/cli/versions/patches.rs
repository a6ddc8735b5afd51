//! `patch`, and how patches follow into newer versions.

use super::{STAGES, file};
use crate::fixtures::{ATMOS, S3, manifest};
use crate::support::Dir;

const FIX: (&str, &str) = ("input = \"open\"", "input = \"closed\"");

fn code(size: &str, access: &str) -> String {
    format!(
        "locals {{\n  size = \"{size}\"\n}}\n\nresource \"terraform_data\" \"a\" {{\n  \
         {access}\n}}\n"
    )
}

fn publish(upstream: &Dir, version: &str, access: &str) {
    upstream
        .write("main.tf", code(version, access))
        .release(version);
}

fn source(upstream: &Dir, target: &str) -> String {
    manifest(&[&format!(
        "component: vpc, source: 'git::{}?ref={{{{.Version}}}}', version: 1.0.0, targets: \
         ['components/terraform/{target}']",
        upstream.path.display()
    )])
}

/// Three stages on 1.0.0, of which upstream also has 1.1.0 and 1.2.0.
fn vendored() -> (Dir, Dir) {
    let project = Dir::project();
    let upstream = project.repository("upstream");
    upstream.write("README.md", "vpc\n");
    for version in ["1.0.0", "1.1.0", "1.2.0"] {
        publish(&upstream, version, FIX.0);
    }
    for stage in STAGES {
        project.pin(&format!("{stage}/a"), "1.0.0");
    }
    project
        .write("vendor.yaml", source(&upstream, "vpc/{{.Version}}"))
        .vend("pull")
        .ok();
    project.commit("Start");
    (project, upstream)
}

fn patched() -> (Dir, Dir) {
    let (project, upstream) = vendored();
    project
        .replace(&file("1.0.0", "main.tf"), FIX.0, FIX.1)
        .refuses("pull", "vend patch vpc@1.0.0");
    project.vend("patch vpc@1.0.0 --reason \"Close it\"").ok();
    (project, upstream)
}

#[test]
fn rejecting_a_plain_version_names_its_patched_version() {
    let (project, _upstream) = patched();
    project
        .vend("reject vpc@1.0.0 --reason Bad")
        .ok()
        .says("vend reject vpc@1.0.0+p1 --reason TEXT");
}

#[test]
fn a_patch_survives_three_upgrades_meets_a_conflict_and_is_absorbed() {
    let (project, upstream) = patched();
    assert_eq!(
        project.read(&file("1.0.0", "main.tf")),
        code("1.0.0", FIX.0)
    );
    project.roll("1.0.0+p1", &STAGES);
    publish(&upstream, "1.3.0", FIX.0);
    for version in ["1.1.0", "1.2.0", "1.3.0"] {
        project.vend(&format!("update vpc@{version}")).ok();
        let twin = format!("{version}+p1");
        assert_eq!(project.read(&file(&twin, "main.tf")), code(version, FIX.1));
        project.refuses(
            &format!("promote vpc@{version} --to dev"),
            "lacks the patch \"Close it\"",
        );
        project.roll(&twin, &STAGES).vend("prune").ok();
    }

    publish(&upstream, "2.0.0", "input = \"ajar\"");
    project
        .refuses("pull vpc@2.0.0", "conflicts with vpc 2.0.0 in main.tf")
        .says("--no-patch");
    project.vend("pull vpc@2.0.0 --no-patch").ok();
    project.reads("pull").ok().says("has no patched version");
    project.refuses("promote vpc --to dev", "lacks the patch");
    project
        .write(&file("2.0.0", "main.tf"), code("2.0.0", FIX.1))
        .vend("patch vpc --reason Again")
        .ok()
        .says("the new patch replaces it");
    project.refuses("promote vpc@2.0.0 --to dev", "lacks the patch");
    project.roll("2.0.0+p1", &STAGES);

    publish(&upstream, "2.1.0", FIX.1);
    project
        .vend("pull vpc@2.1.0")
        .ok()
        .says("upstream has taken the patch \"Again\"")
        .omits("+p1");
    publish(&upstream, "2.2.0", "input = \"sealed\"");
    project
        .roll("2.1.0", &STAGES)
        .vend("pull vpc@2.2.0")
        .ok()
        .omits("patch");

    let clone = project.clone_without_code();
    clone.vend("pull --frozen").ok();
    assert!(clone.tree("") == project.tree(""));
    clone.vend("pull vpc@1.1.0+p1").ok();
    assert_eq!(
        clone.read(&file("1.1.0+p1", "main.tf")),
        code("1.1.0", FIX.1)
    );
}

#[test]
fn git_applies_the_patch_file_to_the_same_result() {
    let (project, upstream) = vendored();
    project
        .write(&file("1.0.0", "own.tf"), "# own\n")
        .commit("Own");
    project
        .replace(&file("1.0.0", "main.tf"), FIX.0, FIX.1)
        .write(&file("1.0.0", "new/fix.tf"), "# no newline")
        .remove(&file("1.0.0", "README.md"));
    let made = project
        .drop_cache()
        .vend("patch vpc@1.0.0 --reason Fix --offline --format json")
        .ok()
        .json();
    assert_eq!(
        project.git("status --short components/terraform/vpc/1.0.0"),
        ""
    );
    upstream.git("checkout -q 1.0.0");
    upstream.git(&format!(
        "apply {}",
        project.path.join(made["patch"].as_str().unwrap()).display()
    ));
    assert!(upstream.write("own.tf", "# own\n").tree("") == project.tree(&file("1.0.0+p1", "")));

    let patch = made["patch"].as_str().unwrap();
    project
        .replace(patch, "closed", "wide open")
        .vend("verify")
        .exits(1)
        .says(patch);
    project.vend("check").exits(1).says("lock-drift");
    project
        .remove(&file("1.0.0+p1", "main.tf"))
        .refuses("pull", "not as it was locked");
}

#[test]
fn a_hotfixed_stage_waits_for_the_twin() {
    let (project, _upstream) = vendored();
    project.vend("pull vpc@1.1.0").ok();
    project
        .roll("1.1.0", &["dev", "staging"])
        .replace(&file("1.0.0", "main.tf"), FIX.0, FIX.1);
    project
        .vend("patch vpc@1.0.0 --reason Fix")
        .ok()
        .says("1.1.0+p1");
    project
        .vend("promote vpc@1.0.0+p1 --to prod --hotfix --reason Now")
        .ok()
        .omits("warning");
    project
        .commit("Hotfix")
        .refuses("promote vpc --to prod", "take 1.1.0+p1 through the stages");
    project
        .pin("prod/a", "1.1.0")
        .vend("check --base HEAD")
        .exits(1)
        .says("lost-patch");
    project.git("checkout .");
    project.vend("prune").ok();
    project.roll("1.1.0+p1", &STAGES);
    project
        .vend("rollback vpc --stage dev")
        .ok()
        .says("warning: vpc 1.1.0 lacks the patch");
}

#[test]
fn patches_stack_and_end_one_at_a_time() {
    let (project, _upstream) = patched();
    project
        .write(&file("1.0.0+p1", "README.md"), "ours\n")
        .vend("patch vpc@1.0.0+p1 --reason Docs")
        .ok()
        .says("1.0.0+p2");
    project
        .roll("1.0.0+p2", &["dev"])
        .vend("pull vpc@1.1.0")
        .ok();
    assert_eq!(project.read(&file("1.1.0+p1", "README.md")), "ours\n");
    project
        .vend("patch vpc@1.0.0+p1 --drop")
        .ok()
        .says("Close it")
        .omits("Docs");
    assert_eq!(
        project.read(&file("1.1.0+p2", "main.tf")),
        code("1.1.0", FIX.0)
    );
    assert_eq!(project.read(&file("1.1.0+p2", "README.md")), "ours\n");
    project.vend("patch vpc --drop").ok().says("Docs");
    project.reads("patch vpc --drop").ok().says("Nothing to do");
    project
        .roll("1.1.0", &["dev"])
        .vend("pull vpc@1.2.0")
        .ok()
        .omits("+p");
}

#[test]
fn what_is_no_patch_is_refused() {
    let (project, _upstream) = vendored();
    project.refuses("patch vpc@1.0.0 --reason Fix", "has no edits");
    project.refuses("patch vpc --reason Fix", "cannot tell which version");
    project.refuses("patch vpc@1.1.0 --reason Fix", "is not vendored");
    project.refuses("patch vpc --drop", "has no patch");
    project
        .write(&file("1.0.0", "main.tf"), [0xff, 0xfe])
        .refuses("patch vpc --reason Fix", "not UTF-8");
    project.vend("patch vpc@1.0.0").exits(2);
}

#[test]
fn a_merge_that_terraform_would_refuse_is_a_conflict() {
    let (project, upstream) = vendored();
    project
        .replace(
            &file("1.0.0", "main.tf"),
            "locals {",
            "output \"o\" {\n  value = 1\n}\nlocals {",
        )
        .vend("patch vpc --reason Output")
        .ok();
    upstream
        .write(
            "main.tf",
            code("1.3.0", FIX.0) + "output \"o\" {\n  value = 2\n}\n",
        )
        .release("1.3.0");
    project.refuses("pull vpc@1.3.0", "conflicts with vpc 1.3.0 in main.tf");
}

#[test]
fn a_version_that_another_branch_pulled_gets_its_twin_after_the_merge() {
    let (project, _upstream) = patched();
    project.commit("Patch").git("checkout -q -b other HEAD^");
    project.vend("pull vpc@1.1.0").ok();
    project.commit("Pull").git("checkout -q main");
    project.run("git", "merge other");
    project.vend("pull").ok().says("1.1.0+p1");
    project.vend("verify").ok();
}

#[test]
fn adopt_turns_edits_into_a_patch() {
    let project = Dir::project();
    let upstream = project.repository("upstream");
    publish(&upstream, "1.0.0", FIX.0);
    publish(&upstream, "1.1.0", FIX.0);
    project.write(
        "atmos.yaml",
        ATMOS.replace("stacks: {", "stacks: {name_pattern: '{stage}', "),
    );
    project.write(
        "stacks/dev/a.yaml",
        format!("{S3}vars: {{stage: dev}}\ncomponents:\n  terraform:\n    vpc: {{}}\n"),
    );
    project.write("vendor.yaml", source(&upstream, "vpc"));
    project
        .write("components/terraform/vpc/main.tf", code("1.0.0", FIX.1))
        .write("components/terraform/vpc/own.tf", "# own\n");
    project
        .commit("Start")
        .vend("adopt vpc")
        .ok()
        .says("as 1.0.0+p1")
        .omits("warning");
    assert_eq!(
        project.read(&file("1.0.0+p1", "main.tf")),
        code("1.0.0", FIX.1)
    );
    project.commit("Adopt").vend("check --base HEAD^").ok();
    project.reads("pull --frozen").ok();
    project.vend("update").ok();
    project.roll("1.1.0+p1", &["dev"]);
    assert_eq!(project.list(&file("1.1.0+p1", "")), "main.tf own.tf");
    assert_eq!(
        project.read(&file("1.1.0+p1", "main.tf")),
        code("1.1.0", FIX.1)
    );
}

#[test]
fn a_fix_that_was_made_by_hand_leaves_pull_working() {
    let (project, _upstream) = vendored();
    project
        .write(&file("1.0.1", "main.tf"), "# fix\n")
        .vend("promote vpc@1.0.1 --to prod --hotfix --reason Fix")
        .ok();
    project.reads("pull").ok().says("stays unlocked");
    project.reads("pull --offline").ok();
}

#[test]
fn a_fix_that_reached_only_one_line_of_releases_is_not_lost() {
    let (project, upstream) = patched();
    publish(&upstream, "1.0.1", FIX.1);
    project
        .roll("1.0.0+p1", &["dev"])
        .vend("pull vpc@1.0.1")
        .ok()
        .says("upstream has taken");
    project.vend("pull vpc@1.2.0").ok();
    assert_eq!(
        project.read(&file("1.2.0+p1", "main.tf")),
        code("1.2.0", FIX.1)
    );
    project.refuses("promote vpc@1.2.0 --to dev", "lacks the patch");
}

#[test]
fn an_edit_elsewhere_does_not_stand_in_for_a_patch() {
    let (project, upstream) = patched();
    publish(&upstream, "2.0.0", "input = \"ajar\"");
    project
        .roll("1.0.0+p1", &["dev"])
        .vend("pull vpc@2.0.0 --no-patch")
        .ok();
    project
        .replace(&file("2.0.0", "main.tf"), "size", "width")
        .vend("patch vpc --reason Other")
        .ok()
        .says("the new patched version lacks the old patch");
    project.refuses("promote vpc --to dev", "lacks the patch \"Close it\"");
    project
        .replace(&file("2.0.0+p1", "main.tf"), "ajar", "shut")
        .vend("patch vpc --reason Again")
        .ok()
        .says("the new patch replaces it");
    project.roll("2.0.0+p2", &["dev"]);
}

#[test]
fn a_deleted_block_that_upstream_moved_is_a_conflict() {
    let (project, upstream) = vendored();
    project
        .remove(&file("1.0.0", "main.tf"))
        .vend("patch vpc@1.0.0 --reason Gone")
        .ok();
    upstream.git("mv main.tf moved.tf");
    upstream.release("1.3.0");
    project.refuses("pull vpc@1.3.0", "conflicts with vpc 1.3.0 in moved.tf");
}

#[test]
fn converted_line_ends_are_no_edit_and_a_twin_need_not_be_committed() {
    let (project, _upstream) = vendored();
    project.write(&file("1.0.0", "README.md"), "vpc\r\n").write(
        &file("1.0.0", "main.tf"),
        code("1.0.0", FIX.1).replace('\n', "\r\n"),
    );
    project
        .vend("patch vpc --reason Fix")
        .ok()
        .says("Patched main.tf as");
    assert_eq!(
        project.read(&file("1.0.0+p1", "main.tf")),
        code("1.0.0", FIX.1)
    );
    project
        .replace(&file("1.0.0+p1", "main.tf"), "closed", "shut")
        .write(&file("1.0.0+p1", "extra.tf"), "");
    project
        .vend("patch vpc --reason More")
        .ok()
        .says("1.0.0+p2")
        .says("not in the patch");
    project.vend("verify").ok();
    project
        .vend("diff vpc 1.0.0+p1 latest")
        .ok()
        .says("shows that change as removed");
}

#[test]
fn a_manifest_in_the_folder_outlives_patches_and_prunes() {
    let project = Dir::project();
    let upstream = project.repository("upstream");
    for version in ["1.0.0", "1.1.0", "1.2.0"] {
        publish(&upstream, version, FIX.0);
    }
    let source = format!("git::{}?ref={{{{.Version}}}}", upstream.path.display());
    project.pin("dev/a", "1.0.0").write(
        &file("1.0.0", "component.yaml"),
        format!(
            "kind: ComponentVendorConfig\nspec:\n  source:\n    uri: '{source}'\n    version: \
             1.0.0\n"
        ),
    );
    project.vend("pull").ok();
    project
        .commit("Start")
        .replace(&file("1.0.0", "main.tf"), FIX.0, FIX.1)
        .vend("patch vpc --reason Fix")
        .ok();
    project.vend("promote vpc --to dev").ok().omits("warning");
    for version in ["1.1.0", "1.2.0"] {
        project.vend(&format!("pull vpc@{version}")).ok();
        project
            .roll(&format!("{version}+p1"), &["dev"])
            .vend("prune")
            .ok();
    }
}

#[test]
fn status_says_why_a_hotfix_keeps_a_stage_behind() {
    let (project, upstream) = vendored();
    publish(&upstream, "1.3.0", "input = \"other\"");
    project.vend("pull vpc@1.3.0").ok();
    project.replace("components/terraform/vpc/1.0.0/main.tf", FIX.0, FIX.1);
    project.vend("patch vpc@1.0.0 --reason Fix").ok();
    project
        .vend("promote vpc@1.0.0+p1 --to prod --hotfix --reason Fix")
        .ok();
    project.commit("Hotfix");
    for stage in ["dev", "staging"] {
        let line = format!("promote vpc@1.3.0 --to {stage}");
        project.vend(&line).ok();
        project.commit("Promote");
    }
    project
        .vend("status")
        .ok()
        .says("vpc 1.3.0 lacks the patch")
        .omits("Nothing is owed");
}

#[test]
fn a_patch_does_not_bring_a_rejected_version_back() {
    let (project, _) = vendored();
    for line in [
        "pull vpc@1.1.0",
        "pull vpc@1.2.0",
        "reject vpc@1.1.0 --reason Broken",
    ] {
        project.vend(line).ok();
    }
    project.commit("Reject");
    project.replace("components/terraform/vpc/1.0.0/main.tf", FIX.0, FIX.1);
    let patched = project.vend("patch vpc@1.0.0 --reason Fix").ok();
    patched.says("1.2.0+p1").omits("1.1.0+p1");
    project.vend("pull").ok().omits("1.1.0+p1");
    project.vend("check").ok();
}
