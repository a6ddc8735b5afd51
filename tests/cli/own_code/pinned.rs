//! `ready` as the last guard before the apply of a pin.

use super::unpinned::{add_origin, job};
use super::{MODULE, STAGES, call, shared_module};
use crate::support::Dir;

/// Three roots that have applied the first tag of a remote module.
fn remote_roots() -> (Dir, Dir) {
    let project = Dir::project();
    let upstream = project.modules(&["v1.0.0", "v1.1.0", "v1.2.0"]);
    for stage in STAGES {
        project.write(
            &format!("{stage}/main.tf"),
            call("git::https://github.com/acme/modules//vpc?ref=v1.0.0"),
        );
    }
    project.vend("pull").ok();
    project.commit("Start").applied_in(&STAGES);
    (project, upstream)
}

fn promote(project: &Dir, arguments: &str) -> String {
    project.vend(&format!("promote {arguments}")).ok();
    project.commit("Promote").git("rev-parse --short=7 HEAD")
}

#[test]
fn pins_that_move_in_one_commit_are_applied_in_order() {
    let (project, _) = remote_roots();
    for stage in STAGES {
        project.replace(&format!("{stage}/main.tf"), "v1.0.0", "v1.1.0");
    }
    project.refuses("ready --stage dev", "is not committed");
    project
        .commit("All")
        .vend("check --base HEAD^")
        .exits(1)
        .says("vend ready");
    assert_eq!(project.readiness(), [0, 3, 3]);
    assert_eq!(project.applied_in(&["dev"]).readiness(), [0, 0, 3]);
}

#[test]
fn an_apply_may_not_jump_over_a_version_unless_that_is_rejected() {
    let (project, _) = remote_roots();
    for version in ["v1.1.0", "v1.2.0"] {
        promote(&project, &format!("vpc@{version} --to dev"));
        project.applied_in(&["dev"]);
    }
    let first = promote(&project, "vpc --to staging");
    promote(&project, "vpc --to staging");
    project
        .vend("ready --stage staging")
        .exits(3)
        .says(&format!("first apply commit {first}, which pins v1.1.0"));
    project.vend("reject vpc@v1.1.0 --reason Broken").ok();
    project.commit("Reject").vend("ready --stage staging").ok();
}

#[test]
fn a_moved_tag_refuses_and_never_holds_up_a_rollback_or_a_hotfix() {
    let (project, upstream) = remote_roots();
    promote(&project, "vpc@v1.2.0 --to prod --hotfix --reason Outage");
    project.vend("ready --stage prod").ok();
    upstream.git("tag -f v1.0.0 v1.1.0");
    project.refuses("ready --stage dev", "the tag has moved");
    project
        .applied_in(&["prod"])
        .vend("rollback vpc --stage prod")
        .ok();
    project
        .commit("Back")
        .vend("ready --stage prod")
        .ok()
        .says("warning: the tag has moved");
}

#[test]
fn a_version_folder_that_differs_from_the_lock_refuses() {
    let project = shared_module();
    project.vend("adopt web").ok();
    project
        .commit("Adopt")
        .applied_in(&STAGES)
        .merge_edit(MODULE, "# not frozen\n");
    assert_eq!(project.readiness(), [0, 0, 0]);
    project.merge_edit("modules/web-1.0.0/main.tf", "# edited\n");
    project.refuses("ready --stage prod", "differs from the lock");
}

#[test]
fn a_pin_that_cannot_be_ordered_never_passes_in_silence() {
    let remote = "git::https://github.com/acme/modules//web";
    for (source, code, words) in [
        (r#"?ref=${get_env("TAG")}"#, 1, "cannot tell which version"),
        ("", 0, "no exact version"),
        ("?ref=main", 0, "no exact version"),
        ("?ref=v1.0.0", 0, "no earlier stage pins"),
    ] {
        let project = Dir::project();
        let unit = |source: &str| format!("terraform {{\n  source = \"{source}\"\n}}\n");
        project
            .write("modules/app/main.tf", "# one\n")
            .write("staging/terragrunt.hcl", unit("../modules/app"))
            .write("prod/terragrunt.hcl", unit(&format!("{remote}{source}")))
            .commit("Start");
        project.vend("ready --stack prod").exits(code).says(words);

        // The first stage waits for nobody, whatever it runs.
        project
            .write("dev/terragrunt.hcl", unit(&format!("{remote}{source}")))
            .commit("Add dev");
        project.vend("ready --stack dev").ok().omits(words);
    }
}

#[test]
fn a_folder_that_a_script_fetches_is_refused_with_a_selector_that_works() {
    let project = Dir::project();
    project
        .write("app/main.tf", call("./vendor/web"))
        .write("app/dev.tfvars", "")
        .write("app/prod.tfvars", "")
        .write(".gitignore", "vendor/\n")
        .commit("Start");
    project.refuses("ready --stack app:prod", "`--instance root`");
    project.vend("ready -s app:prod --instance root").exits(3);
    project.vend("applied -s app:dev --instance root").ok();
    project.vend("ready -s app:prod --instance root").ok();
}

#[test]
fn a_queued_job_sees_a_rejection_that_landed_after_its_commit() {
    let (project, _) = remote_roots();
    add_origin(&project);
    for stage in STAGES {
        project.git("push -q origin main vend-applied");
        promote(&project, &format!("vpc@v1.1.0 --to {stage}"));
        if stage != "prod" {
            project.applied_in(&[stage]);
        }
    }
    project.git("push -q origin main");
    let queued = job(&project, "queued", &project.git("rev-parse HEAD"));
    // This job has no file contents of later commits, and a branch that the remote lacks.
    project
        .beside("origin.git")
        .git("config uploadpack.allowFilter true");
    let url = project.git("remote get-url origin");
    project.git(&format!("clone -q --filter=blob:none {url} ../blobless"));
    let blobless = project.beside("blobless");
    queued.git("switch -qc master");
    queued.vend("ready --stack prod").ok();
    project.write(".vend/history/other/dev.jsonl", "damaged\n");
    project.commit("Damage").git("push -q origin main");
    queued.vend("ready --stack prod").ok();
    project.remove(".vend/history/other");
    for (line, code) in [("--reason Broken", 1), ("--undo", 0)] {
        project.vend(&format!("reject vpc@v1.1.0 {line}")).ok();
        project.commit("Reject").git("push -q origin main");
        for job in [&queued, &blobless] {
            let run = job.vend("ready --stack prod").exits(code);
            assert_eq!(run.stderr.contains("vend rollback vpc"), code == 1);
        }
    }
}

#[test]
fn a_tag_that_the_source_lacks_fails_the_check() {
    let (project, _) = remote_roots();
    project
        .replace("dev/main.tf", "v1.0.0", "v9.9.9")
        .refuses("check --base HEAD", "error[missing-folder]")
        .says("v9.9.9");
    project.vend("check --base HEAD --offline").ok();
}
