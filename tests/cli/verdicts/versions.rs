//! One version under several names: as typed, with a prefix, and as a commit.

use super::{MODULE, STAGES, root, roots};
use crate::support::Dir;

#[test]
fn a_version_typed_without_its_v_finds_the_tag() {
    let (project, _) = roots();
    project
        .vend("promote vpc@1.1.0 --to dev")
        .ok()
        .says("taking 1.1.0 to mean vpc v1.1.0");
    project
        .commit("Dev")
        .vend("reject vpc@1.1.0..1.2.0 --reason Broken")
        .ok();
    project
        .commit("Reject")
        .vend("promote vpc --to staging")
        .ok();
    assert_eq!(project.on("staging"), "v1.0.0");
    project.refuses("promote vpc@v1.2.0 --to dev", "is rejected");
    project.vend("diff vpc 1.0.0 1.3.0").ok().says("v1.3.0");
    project
        .vend("rollback vpc@1.0.0 --stage dev --offline")
        .ok();
    assert_eq!(project.on("dev"), "v1.0.0");
}

#[test]
fn a_version_that_the_source_lacks_is_refused_with_the_nearest_names() {
    let (project, upstream) = roots();
    for line in [
        "reject vpc@v1.1.9 --reason Typo",
        "promote vpc@v1.1.9 --to dev",
    ] {
        project
            .refuses(line, "has no version v1.1.9")
            .says("did you mean `v1.1.0`?");
    }
    project
        .vend("promote vpc@v1.1.9 --to dev --offline --dry-run")
        .ok();
    upstream.git("branch release-1.4");
    project.vend("promote vpc@release-1.4 --to dev").ok();
}

#[test]
fn only_the_modules_own_series_of_tags_is_matched() {
    let project = Dir::project();
    project.modules(&["vpc/v1.0.0", "vpc/v1.1.0", "db/v1.1.0", "db/v2.0.0"]);
    project
        .write(
            "envs/dev/main.tf",
            root("dev", &format!("{MODULE}?ref=vpc/v1.0.0")),
        )
        .commit("Start");
    project.refuses("promote vpc@2.0.0 --to dev", "vpc/v1.1.0, vpc/v1.0.0");
    project.vend("promote vpc@1.1.0 --to dev").ok();
    assert_eq!(project.on("dev"), "vpc/v1.1.0");
    project
        .commit("Dev")
        .vend("rollback vpc@v1.0.0 --stage dev")
        .ok();
    assert_eq!(project.on("dev"), "vpc/v1.0.0");
}

#[test]
fn a_pull_finds_the_tag_too() {
    let project = Dir::project();
    project.modules(&super::TAGS);
    let source = "{component: vpc, source: 'git::https://github.com/acme/modules//vpc?ref={{.Version}}', \
         version: v1.0.0, targets: ['components/terraform/vpc/{{.Version}}']}";
    project
        .write("vendor.yaml", format!("spec: {{sources: [{source}]}}\n"))
        .vend("pull")
        .ok();
    project.vend("pull vpc@1.2.0").ok();
    assert_eq!(
        project.read("components/terraform/vpc/v1.2.0/main.tf"),
        "# v1.2.0\n"
    );
}

#[test]
fn a_commit_that_dev_once_tried_lets_prod_skip_nothing() {
    let (project, upstream) = roots();
    let trial = upstream.git("rev-parse v1.3.0");
    upstream.git("tag v1.0.1 v1.0.0");
    project
        .edit_root("dev", "v1.0.0", &trial)
        .commit("Try")
        .edit_root("dev", &trial, "v1.0.0")
        .commit("Back");
    project
        .through("v1.1.0", &STAGES[..2])
        .through("v1.2.0", &STAGES[..2]);
    project
        .vend("promote vpc@v1.0.1 --to prod --hotfix --reason Urgent")
        .ok();
    project
        .commit("Hotfix")
        .through("v1.3.0", &STAGES[..2])
        .vend("promote vpc --to prod")
        .ok();
    assert_eq!(project.on("prod"), "v1.1.0");
}

#[test]
fn a_tag_is_one_version_however_its_ref_is_spelled() {
    let (project, _) = roots();
    project
        .edit_root("staging", "=v1", "=tags/v1")
        .edit_root("prod", "=v1", "=refs/tags/v1")
        .judged()
        .ok()
        .says("0 warnings");
    project.through("v1.1.0", &STAGES[..1]);
    assert_eq!(
        project
            .edit_root("prod", "v1.0.0", "v1.1.0")
            .errors("--base HEAD"),
        "skipped-stage"
    );
    project.git("checkout .");
    project.through("v1.1.0", &STAGES[1..]);
    assert_eq!(
        STAGES.map(|stage| project.on(stage)),
        ["v1.1.0", "tags/v1.1.0", "refs/tags/v1.1.0"]
    );
}

#[test]
fn a_fixed_prefix_before_a_local_can_be_promoted() {
    let (project, upstream) = roots();
    project
        .edit_root("dev", "v1.0.0", "v${local.vpc}")
        .write("envs/dev/locals.tf", "locals {\n  vpc = \"1.0.0\"\n}\n");
    project.judged().ok().says("0 warnings");
    project.through("v1.1.0", &["dev"]);
    assert_eq!(
        project.read("envs/dev/locals.tf"),
        "locals {\n  vpc = \"1.1.0\"\n}\n"
    );
    upstream.git("tag 2.0.0");
    project.refuses("promote vpc@2.0.0 --to dev", "puts `v` before the version");
}

#[test]
fn a_tag_may_become_its_own_commit_and_no_other() {
    for (tag, errors) in [("v1.0.0", ""), ("v1.1.0", "version-changed")] {
        let (project, upstream) = roots();
        let pin = format!("{}\" # v1.0.0", upstream.git(&format!("rev-parse {tag}")));
        assert_eq!(
            project
                .edit_root("prod", "v1.0.0\"", &pin)
                .errors("--base HEAD"),
            errors
        );
    }
}

#[test]
fn a_rejected_version_is_rejected_by_its_commit_too() {
    let (project, upstream) = roots();
    let commit = upstream.git("rev-parse v1.2.0");
    project
        .vend("reject vpc@v1.2.0..v1.9.9 --reason Broken")
        .ok();
    project.commit("Reject").refuses(
        &format!("promote vpc@{commit} --to dev"),
        "v1.2.0 is rejected",
    );
    assert_eq!(
        project
            .edit_root("dev", "v1.0.0", &commit)
            .errors("--base HEAD"),
        "rejected-version"
    );
}

#[test]
fn the_edit_that_rollback_advises_for_a_moved_tag_passes() {
    let (project, upstream) = roots();
    let ran = upstream.git("rev-parse v1.0.0");
    project.vend("pull").ok();
    project.commit("Lock").through("v1.1.0", &STAGES);
    upstream.git("tag -f v1.0.0 v1.3.0");
    project
        .vend("rollback vpc --stage prod")
        .ok()
        .says(&format!("`?ref={ran}`"));
    project.edit_root("prod", "v1.0.0", &ran).judged().ok();
    assert_eq!(project.on("prod"), "v1.0.0");
}

#[test]
fn a_bare_commit_is_its_modules_own_tag() {
    let project = Dir::project();
    let upstream = project.modules(&["vpc-v1.1.0", "vpc-v1.1.1", "db-v3.0.0"]);
    upstream.git("tag db-v1.0.0 vpc-v1.1.0");
    let source = format!("{MODULE}?ref={}", upstream.git("rev-parse vpc-v1.1.0"));
    for stage in STAGES {
        project.write(&format!("envs/{stage}/main.tf"), root(stage, &source));
    }
    let lag = &project
        .commit("Start")
        .vend("outdated --format json")
        .json()["roots"][0];
    assert_eq!(
        [&lag["version"], &lag["latest"]],
        ["vpc-v1.1.0", "vpc-v1.1.1"]
    );
    project.vend("applied --stage dev").ok();

    project.vend("pull").ok().says("Locked vpc vpc-v1.1.0");
    project.judged().ok().says("0 warnings");
    assert_eq!(project.on("prod"), "vpc-v1.1.0");
    assert_eq!(project.instances()[0]["applied"], "vpc-v1.1.0");
    project.through("1.1.1", &STAGES[..1]);
    project.vend("applied --stage dev").ok();
    project.through("1.1.1", &STAGES[1..2]);
    assert!(
        project
            .read("envs/staging/main.tf")
            .contains(&upstream.git("rev-parse vpc-v1.1.1"))
    );
}
