//! `check --base` accounts for every instance.

use super::{MODULE, STAGES, deployed, remote_roots, roots};
use crate::fixtures::{A, B, C};
use crate::support::Dir;

#[test]
fn a_removed_instance_names_the_state_that_it_leaves() {
    deployed()
        .remove("stacks/prod")
        .warns("removed-instance", "vpc/prod/s.tfstate");
}

#[test]
fn a_rename_passes_only_with_its_state_and_its_version() {
    for (version, workspace, expected) in [
        (A, "prod", ""),
        (A, "other", "state-changed"),
        (B, "prod", "skipped-stage"),
    ] {
        assert_eq!(
            deployed()
                .remove("stacks/prod/a.yaml")
                .deploy("prod/b", version, workspace)
                .verdict(),
            expected
        );
    }
    assert_eq!(
        remote_roots()
            .replace("prod/main.tf", "module \"vpc\"", "module \"net\"")
            .verdict(),
        "state-changed"
    );
}

#[test]
fn every_way_out_of_lockstep_is_one() {
    for source in [
        format!("{}?ref={C}", MODULE.replace("vpc", "network")),
        format!("{MODULE}?ref=${{local.vpc}}"),
        "../modules/vpc".to_owned(),
        "https://files.example.invalid/vpc.zip".to_owned(),
    ] {
        assert_eq!(
            remote_roots()
                .write("modules/vpc/main.tf", "")
                .calls("prod", &source)
                .verdict(),
            "left-lockstep",
            "{source}"
        );
    }
    assert_eq!(
        deployed()
            .replace(
                "stacks/prod/a.yaml",
                "components:",
                "vars: {stage: live}\ncomponents:"
            )
            .verdict(),
        "left-lockstep"
    );
}

#[test]
fn a_new_instance_needs_a_version_folder() {
    let stack = "components: {terraform: {vpc: {}}}\n";
    assert_eq!(
        deployed().write("stacks/prod/b.yaml", stack).verdict(),
        "missing-folder"
    );
    assert_eq!(
        deployed()
            .write("components/terraform/vpc/main.tf", "")
            .write("stacks/prod/b.yaml", stack)
            .verdict(),
        "left-lockstep"
    );
}

#[test]
fn new_instances_and_moves_down_go_by_the_base_too() {
    let project = deployed();
    assert_eq!(
        project
            .land(&["dev"], B)
            .take(&["staging"], &[B])
            .deploy("prod/b", B, "b")
            .verdict(),
        "several-stages"
    );
    let project = deployed();
    project.folder("1.0.0");
    for stage in STAGES {
        project.deploy(&format!("{stage}/a"), "1.0.0", stage);
    }
    assert_eq!(project.verdict(), "several-stages");
}

#[test]
fn a_component_that_is_new_everywhere_passes() {
    let project = deployed();
    for stage in STAGES {
        project.calls(stage, &format!("{}?ref={A}", MODULE.replace("vpc", "dns")));
    }
    assert_eq!(project.verdict(), "");
}

#[test]
fn a_broken_base_gives_way_to_the_last_commit_that_can_be_read() {
    for file in ["stacks/prod/a.yaml", "atmos.yaml", "vend.yaml"] {
        let project = deployed();
        let sound = project.write("vend.yaml", "{}").commit("Settle").read(file);
        project
            .write(file, "a: [")
            .commit("Break")
            .write(file, &sound)
            .warns("not-seen", "the last commit that can");
        project
            .write(file, "a: [")
            .commit("Break")
            .write(file, &sound);
        assert_eq!(
            project.deploy("prod/a", B, "prod").verdict(),
            "skipped-stage",
            "{file}"
        );
    }
}

#[test]
fn loosened_settings_are_named() {
    let strict = "stages: [dev, {name: staging, soak: 2d}, prod]\n";
    for (settings, text) in [
        (
            "stages: [dev, staging, prod]".to_owned(),
            "shortens the soak of staging",
        ),
        (
            "stages: [dev, prod]".to_owned(),
            "takes staging out of the order",
        ),
        (format!("{strict}lockstep: previous-stage"), "skip versions"),
        (
            format!("{strict}check: {{rules: {{soak: off, loosened-settings: off}}}}"),
            "lowers `soak`",
        ),
        (
            format!("{strict}ignore: ['stacks/staging/*']"),
            "takes staging/a out of every check",
        ),
    ] {
        let project = deployed();
        project
            .write("vend.yaml", strict)
            .commit("Settle")
            .write("vend.yaml", settings)
            .vend("check --base HEAD")
            .says("warning[loosened-settings]")
            .says(text);
    }
}

#[test]
fn the_base_is_read_with_its_own_settings() {
    let project = deployed();
    project
        .land(&["dev"], B)
        .write("vend.yaml", "ignore: ['stacks/staging/*']");
    assert_eq!(
        project.deploy("prod/a", B, "prod").verdict(),
        "skipped-stage"
    );
}

#[test]
fn a_folder_is_held_to_what_the_earlier_stage_took() {
    let project = deployed();
    project
        .land(&["dev", "staging"], B)
        .deploy("dev/a", C, "dev")
        .commit("Edit")
        .deploy("staging/a", C, "staging")
        .commit("Edit");
    project
        .write(
            &format!("components/terraform/vpc/{B}/main.tf"),
            "# other\n",
        )
        .commit("Edit");
    assert_eq!(
        project.deploy("prod/a", B, "prod").verdict(),
        "version-changed"
    );
}

#[test]
fn a_commit_is_held_to_the_lock_whatever_its_comment_says() {
    let project = Dir::project();
    let upstream = project.upstream();
    project.remove("vendor.yaml");
    let pin = |stage: &str, tag: &str, comment: &str| {
        let source = format!(
            "git::{}//vpc?ref={}",
            upstream.path.display(),
            upstream.git(&format!("rev-parse {tag}"))
        );
        project.calls(stage, &source).replace(
            &format!("{stage}/main.tf"),
            "\"\n}",
            &format!("\" # {comment}\n}}"),
        )
    };
    for stage in STAGES {
        pin(stage, A, A);
    }
    project.commit("Start").land(&["dev", "staging"], B);
    assert_eq!(pin("prod", C, B).errors("--base HEAD"), "version-changed");
    assert_eq!(pin("prod", B, B).errors("--base HEAD"), "");
}

#[test]
fn a_source_may_be_spelled_another_way() {
    let project = roots(
        &STAGES,
        &format!("git::https://github.com/acme/modules.git//vpc?ref={A}"),
    );
    assert_eq!(
        project
            .calls("prod", &format!("git@github.com:Acme/modules//vpc?ref={A}"))
            .verdict(),
        ""
    );
}

#[test]
fn a_moved_block_carries_only_the_call_that_it_names() {
    for (from, source, expected) in [
        ("vpc", MODULE.to_owned(), ""),
        ("vpc_endpoints", MODULE.to_owned(), "state-changed"),
        ("vpc", MODULE.replace("acme", "fork"), "left-lockstep"),
    ] {
        let project = remote_roots();
        project.calls("prod", &format!("{source}?ref={A}")).replace(
            "prod/main.tf",
            "module \"vpc\"",
            "module \"net\"",
        );
        assert_eq!(
            project
                .write(
                    "prod/moved.tf",
                    format!("moved {{\n  from = module.{from}\n  to = module.net\n}}\n")
                )
                .verdict(),
            expected
        );
    }
}

#[test]
fn a_root_that_moves_out_of_every_stage_leaves_lockstep() {
    assert_eq!(
        remote_roots()
            .remove("prod")
            .calls("live", &format!("{MODULE}?ref={C}"))
            .verdict(),
        "left-lockstep"
    );
}

#[test]
fn a_commit_that_is_not_locked_must_be_one_that_ran() {
    let pin = |project: &Dir, stage: &str, commit: &str, tag: &str| {
        project
            .calls(stage, &format!("{MODULE}?ref={}", commit.repeat(40)))
            .replace(
                &format!("{stage}/main.tf"),
                "\"\n}",
                &format!("\" # {tag}\n}}"),
            );
    };
    let project = roots(&["dev", "prod"], &format!("{MODULE}?ref={A}"));
    for (commit, tag) in [("b", B), ("c", C)] {
        pin(&project, "dev", commit, tag);
        project.commit("Edit");
    }
    for (commit, expected) in [("b", ""), ("d", "version-changed")] {
        pin(&project, "prod", commit, B);
        assert_eq!(project.errors("--base HEAD"), expected);
    }
}
