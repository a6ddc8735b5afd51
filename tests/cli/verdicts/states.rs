//! State addresses that are shared, partly known, or only newly declared.

use super::{STAGES, root, roots};
use crate::fixtures::{ATMOS, S3};
use crate::support::Dir;

fn states(project: &Dir) -> Vec<Option<String>> {
    project
        .instances()
        .iter()
        .map(|row| row["state"].as_str().map(str::to_owned))
        .collect()
}

#[test]
fn a_copied_root_must_not_keep_the_state_key() {
    let (project, _) = roots();
    project.write("envs/dev/eu/main.tf", project.read("envs/prod/main.tf"));
    project
        .judged()
        .exits(1)
        .says("error[shared-state]: envs/dev/eu has the same state as envs/prod");
    project
        .replace("envs/dev/eu/main.tf", "prod.tfstate", "eu.tfstate")
        .judged()
        .omits("shared-state");
}

#[test]
fn a_copy_is_caught_however_its_path_is_spelled_and_whatever_its_code_reads() {
    let code = |path: &str| {
        format!(
            "terraform {{\n  backend \"local\" {{\n    path = \"{path}\"\n  }}\n}}\nlocals {{\n  \
             name = terraform.workspace\n}}\n"
        )
    };
    let project = Dir::project();
    project
        .write("prod/main.tf", code("/states/prod"))
        .commit("Start");
    assert_eq!(
        project
            .write("dev/main.tf", code("/states/.//prod"))
            .errors("--base HEAD"),
        "shared-state"
    );
}

#[test]
fn roots_without_modules_and_terragrunt_units_can_share_a_state_too() {
    let plain = "terraform {\n  backend \"gcs\" {\n    bucket = \"st\"\n  }\n}\n";
    let unit = "remote_state {\n  backend = \"gcs\"\n  config = { bucket = \"st\" }\n}\n";
    for (file, text) in [("main.tf", plain), ("terragrunt.hcl", unit)] {
        let project = Dir::project();
        project
            .write(&format!("dev/{file}"), text)
            .write(&format!("prod/{file}"), text);
        assert_eq!(project.errors(""), "shared-state", "{file}");
    }
}

#[test]
fn an_address_that_the_pipeline_completes_is_not_called_shared() {
    for settings in [
        "backend \"s3\" {\n    key = \"a\"\n  }",
        "backend \"consul\" {\n    path = \"a\"\n  }",
        "backend \"kubernetes\" {\n    secret_suffix = \"a\"\n  }",
        "backend \"gcs\" {\n    bucket = \"st\"\n  }\n}\nlocals {\n  name = terraform.workspace",
    ] {
        let project = Dir::project();
        for stage in STAGES {
            project.write(
                &format!("{stage}/main.tf"),
                format!("terraform {{\n  {settings}\n}}\n"),
            );
        }
        assert_eq!(project.errors(""), "", "{settings}");
    }
}

#[test]
fn a_cloud_block_with_tags_has_no_known_address_and_its_tags_are_part_of_it() {
    let (project, _) = roots();
    for stage in STAGES {
        let backend =
            format!("backend \"s3\" {{\n    bucket = \"st\"\n    key = \"{stage}.tfstate\"\n");
        let cloud = format!(
            "cloud {{\n    organization = \"acme\"\n    workspaces {{\n      tags = \
             [\"net-{stage}\"]\n    }}\n"
        );
        project.edit_root(stage, &backend, &cloud);
    }
    assert_eq!(states(project.commit("Move")), [None, None, None]);
    project
        .edit_root("prod", "net-prod", "net-dev")
        .judged()
        .exits(1)
        .says("state-changed");
}

#[test]
fn the_stacks_of_one_root_get_one_warning_until_their_states_are_declared() {
    let project = Dir::project();
    project
        .write(
            "app/main.tf",
            root(
                "app",
                "git::https://github.com/acme/modules//vpc?ref=${var.vpc}",
            ) + "variable \"vpc\" {}\n",
        )
        .write("app/dev.tfvars", "vpc = \"v1.0.0\"\n")
        .commit("Start");
    project.write("app/prod-eu.tfvars", "vpc = \"v1.0.0\"\n");
    let entry = "roots: [{stacks: [\"app\"], workspace: \"{name}\"}]";
    project
        .judged()
        .ok()
        .says("0 errors, 1 warning")
        .says("undeclared-state")
        .says(entry);
    assert_eq!(states(&project), [None, None]);

    project
        .write("vend.yaml", entry)
        .judged()
        .ok()
        .says("0 warnings");
    assert_eq!(
        states(&project)[1].as_deref(),
        Some("s3://st/env:/prod-eu/app.tfstate")
    );
    project
        .replace("vend.yaml", "{name}", "{nmae}")
        .refuses("status", "unknown placeholder");
    project.replace("vend.yaml", "{nmae}", "{stage}");
    assert_eq!(project.on("prod"), "v1.0.0");
    project
        .replace("vend.yaml", "{stage}", "main")
        .judged()
        .exits(1)
        .says("shared-state")
        .says("state-changed");
}

#[test]
fn declaring_backend_files_moves_no_state_and_editing_them_does() {
    let (project, _) = roots();
    for stage in STAGES {
        project
            .edit_root(stage, "    bucket = \"st\"\n", "")
            .write(&format!("envs/{stage}/backend.hcl"), "bucket = \"st\"\n");
    }
    project.commit("Pass the bucket").write(
        "vend.yaml",
        "roots: [{stacks: ['envs/**'], backend_config: [backend.hcl]}]\n",
    );
    project.vend("check --base HEAD").ok();
    project.write("envs/prod/backend.hcl", "bucket = \"other\"\n");
    assert_eq!(project.errors("--base HEAD"), "state-changed");
}

#[test]
fn overriding_a_declared_key_moves_the_state() {
    let (project, _) = roots();
    project
        .write(
            "vend.yaml",
            "roots: [{stacks: [envs/prod], backend_config: [key=a]}]\n",
        )
        .commit("Declare");
    assert_eq!(
        project
            .replace("vend.yaml", "key=a", "key=a, key=b")
            .errors("--base HEAD"),
        "state-changed"
    );
}

#[test]
fn a_setting_may_move_into_a_new_backend_file_only_with_its_value() {
    for (bucket, errors) in [("st", ""), ("other", "state-changed")] {
        let (project, _) = roots();
        project
            .edit_root("prod", "    bucket = \"st\"\n", "")
            .write("envs/prod/backend.hcl", format!("bucket = \"{bucket}\"\n"))
            .write(
                "vend.yaml",
                "roots: [{stacks: [envs/prod], backend_config: [backend.hcl]}]\n",
            );
        assert_eq!(project.errors("--base HEAD"), errors);
    }
}

/// Two stacks that are named by a template. `catalog` says whether they define `app` in a shared file.
fn templated(catalog: bool) -> Dir {
    let project = Dir::project();
    let naming = ATMOS.replace(
        "stacks: {",
        "stacks: {name_template: '{{.vars.stage}}-{{.vars.environment}}', ",
    );
    let app = "components:\n  terraform:\n    app: {}\n";
    project
        .write(
            "atmos.yaml",
            naming + "templates: {settings: {enabled: true}}\n",
        )
        .write("components/terraform/app/main.tf", "")
        .write(
            "stacks/catalog/all.yaml",
            format!("{S3}{}", if catalog { app } else { "" }),
        );
    for stage in ["dev", "prod"] {
        let own = if catalog { "" } else { app };
        project.write(
            &format!("stacks/{stage}/ue1.yaml"),
            format!("import: [catalog/all]\nvars: {{stage: {stage}, environment: ue1}}\n{own}"),
        );
    }
    project.commit("Start");
    project
}

#[track_caller]
fn assert_a_copy_gets_its_own_state(project: &Dir) {
    let copy = project
        .read("stacks/prod/ue1.yaml")
        .replace("environment: ue1", "environment: ew1");
    let expected = ["dev-ue1", "prod-ew1", "prod-ue1"]
        .map(|workspace| Some(format!("s3://b/app/{workspace}/s.tfstate")));
    assert_eq!(
        states(project.write("stacks/prod/ew1.yaml", copy)),
        expected
    );
}

#[test]
fn a_copied_stack_file_has_its_own_state_after_adoption() {
    for catalog in [true, false] {
        let project = templated(catalog);
        project.vend("adopt --all").ok();
        assert_a_copy_gets_its_own_state(&project);
    }
}

#[test]
fn literal_workspaces_of_an_earlier_adoption_become_one_rule() {
    let project = templated(true);
    project
        .replace("atmos.yaml", "enabled: true", "enabled: false")
        .vend("adopt --all")
        .ok();
    assert!(
        project
            .read("stacks/prod/ue1.yaml")
            .contains("terraform_workspace: prod-ue1")
    );
    project.vend("check").ok().omits("literal-workspace");

    project
        .replace("atmos.yaml", "enabled: false", "enabled: true")
        .commit("Adopt");
    project
        .vend("check")
        .ok()
        .says("warning[literal-workspace]")
        .says("vend adopt app");
    project.vend("adopt app").ok();
    project.judged().ok().says("0 warnings");
    assert_a_copy_gets_its_own_state(&project);
}

#[test]
fn backend_arguments_in_atmos_yaml_move_every_state() {
    let project = templated(true);
    project.write(
        "atmos.yaml",
        project.read("atmos.yaml") + "env: {TF_CLI_ARGS_init: -backend-config=bucket=second}\n",
    );
    assert_eq!(project.errors("--base HEAD"), "state-changed");
}
