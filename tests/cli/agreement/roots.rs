//! Addresses, files and providers of Terraform roots.

use super::STAGES;
use crate::support::Dir;

const SOURCE: &str = "github.com/acme/modules//vpc?ref=v1.0.0";

fn call(source: &str) -> String {
    format!("module \"vpc\" {{\n  source = \"{source}\"\n}}\n")
}

fn roots(source: &str) -> Dir {
    let project = Dir::project();
    project.modules(&["v1.0.0", "v1.1.0", "v1.1.0+b2"]);
    for stage in STAGES {
        project.write(&format!("{stage}/main.tf"), call(source));
    }
    project
}

#[test]
fn every_part_of_an_address_stays_through_an_edit() {
    for source in [
        "github.com/acme/modules?ref=PIN//vpc",
        "github.com/acme/modules/vpc?ref=PIN",
        "git::https://github.com/acme/modules//vpc?depth=1&ref=PIN",
    ] {
        let project = roots(&source.replace("PIN", "v1.0.0"));
        project.vend("promote vpc@v1.1.0+b2 --to dev").ok();
        assert_eq!(
            project.read("dev/main.tf"),
            call(&source.replace("PIN", "v1.1.0%2Bb2"))
        );
        assert_eq!(project.on("dev"), "v1.1.0+b2");
    }
}

#[test]
fn a_module_in_gitlabs_registry_is_no_repository() {
    let project = roots("gitlab.com/acme/vpc/aws\"\n  version = \"1.0.0");
    project.vend("check").ok();
    assert_eq!(project.on("dev"), "1.0.0");
}

#[test]
fn the_file_that_the_program_reads_is_the_one_that_moves() {
    for (program, moved, kept) in [("terraform", "tf", "tofu"), ("tofu", "tofu", "tf")] {
        let project = roots(SOURCE);
        project
            .write("dev/main.tofu", call(SOURCE))
            .vend("status")
            .says("as OpenTofu does");
        project
            .write("vend.yaml", format!("terraform: {program}"))
            .vend("promote vpc@v1.1.0 --to dev")
            .ok();
        assert!(
            project
                .read(&format!("dev/main.{moved}"))
                .contains("v1.1.0")
        );
        assert_eq!(project.read(&format!("dev/main.{kept}")), call(SOURCE));
    }
}

#[test]
fn a_child_modules_provider_needs_a_lock() {
    let project = Dir::project();
    project
        .write("prod/main.tf", call("./names"))
        .write("prod/names/main.tf", "resource \"random_id\" \"a\" {}\n");
    project.vend("check").exits(1).says("provider-lock-missing");
}

#[test]
fn an_overridden_default_is_a_change() {
    let variable = |default: u32| format!("variable \"a\" {{\n  default = {default}\n}}\n");
    let project = Dir::project();
    project
        .write("old/main.tf", variable(1))
        .write("new/main.tf", variable(1))
        .write("new/a_override.tf", variable(2));
    project
        .vend("diff old new")
        .ok()
        .says("has another default");
}

#[test]
fn the_settings_complete_a_partial_backend() {
    let project = roots(SOURCE);
    project.write("dev/backend.tf", "terraform {\n  backend \"s3\" {}\n}\n");
    assert_eq!(project.in_dev("partial_state"), "s3://<bucket>/<key>");
    project.write(
        "vend.yaml",
        "roots: [{stacks: [dev], backend_config: ['../{stage}.hcl', 'key=k'], workspace: \
         '{stage}'}]",
    );
    project
        .vend("check")
        .exits(1)
        .says("backend configuration of dev is missing");
    assert_eq!(
        project.write("dev.hcl", "bucket = \"b\"\n").in_dev("state"),
        "s3://b/env:/dev/k"
    );
    project
        .commit("Start")
        .write("dev.hcl", "bucket = \"other\"\n")
        .vend("check --base HEAD")
        .exits(1)
        .says("error[state-changed]");
}

#[test]
fn a_mirror_that_git_has_only_for_this_project_is_used() {
    let project = roots("github.com/acme/mirrored//vpc?ref=v1.0.0");
    let home = project.beside("home");
    home.write(
        "work.gitconfig",
        format!(
            "[url \"file://{}\"]\ninsteadOf = https://github.com/acme/mirrored\n",
            project.beside("modules").path.display()
        ),
    );
    project.git(&format!(
        "config --global includeIf.gitdir:{}/.path work.gitconfig",
        project.path.display()
    ));
    project
        .with("GIT_ALLOW_PROTOCOL", "file")
        .vend("promote vpc@v1.1.0 --to dev")
        .ok();
}
