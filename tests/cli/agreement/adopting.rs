//! `adopt` writes only what Atmos accepts, and names what it leaves.

use super::{CATALOG, atmos, pinned};
use crate::fixtures::A;
use crate::support::Dir;

fn in_house(instance: &str) -> Dir {
    let project = atmos(instance);
    project.write("components/terraform/vpc/main.tf", "");
    project
}

#[test]
fn a_key_from_a_template_is_written_as_atmos_has_it_or_not_at_all() {
    let with_prefix = |prefix| {
        in_house(&format!(
            "backend: {{s3: {{workspace_key_prefix: '{prefix}'}}}}"
        ))
    };
    let project = with_prefix(r#"{{ regexReplaceAll "p" .component "-" }}"#);
    project
        .vend("adopt vpc")
        .ok()
        .says("`vend check --confirm`");
    assert_eq!(project.in_dev("state"), "s3://b/v-c/dev/s.tfstate");
    for prefix in [
        "{{ .component }}{{ .vars.nope }}",
        "{{ camelcase .component }}",
    ] {
        with_prefix(prefix).refuses("adopt vpc", "cannot be worked out");
    }
}

#[test]
fn one_rule_takes_the_place_of_a_workspace_template() {
    let earlier = pinned("");
    earlier.replace(
        CATALOG,
        "name: vpc,",
        "name: vpc, terraform_workspace_template: '{{.vars.stage}}',",
    );
    for project in [in_house(""), earlier] {
        project.vend("adopt vpc").ok();
        assert!(
            !project
                .read(CATALOG)
                .contains("terraform_workspace_template")
        );
        assert!(project.read(CATALOG).contains("terraform_workspace: "));
        assert!(
            !project
                .read("stacks/prod/a.yaml")
                .contains("terraform_workspace")
        );
        assert_eq!(project.in_dev("state"), "s3://b/vpc/dev/s.tfstate");
        project.reads("adopt vpc").ok().says("Nothing to do");
    }
}

#[test]
fn what_goes_by_the_old_folder_is_named() {
    let project = in_house(
        "providers: {aws: {tag: '{{ .component }}'}}, dependencies: {folders: \
         [components/terraform/vpc]}",
    );
    let files = [
        ("policy.rego", "errors[1] { input.component == \"vpc\" }"),
        (".github/CODEOWNERS", "/components/terraform/vpc/ @network"),
        (
            ".github/workflows/a.yaml",
            "paths: [components/terraform/vpc/**]",
        ),
        ("vendor.lock.yaml", "target: components/terraform/vpc"),
    ];
    for (file, text) in files {
        project.write(file, text);
    }
    let mut run = project
        .write("other.yaml", "a: components/terraform/vpc-peering")
        .vend("adopt vpc")
        .ok();
    for (file, _) in files {
        run = run.says(&format!("{file}:1"));
    }
    run.says("`providers` is made from the folder's name")
        .says("atmos vendor verify")
        .omits("other.yaml");
}

#[test]
fn no_base_is_left_on_a_folder_that_is_gone() {
    let project = atmos("metadata: {component: vpc, inherits: [base]}");
    let _upstream = project.upstream();
    project
        .replace("vendor.yaml", "vpc/{{.Version}}", "vpc")
        .vend("pull")
        .ok();
    project.write(
        CATALOG,
        project.read(CATALOG) + "    base: {metadata: {type: abstract, component: vpc}}\n",
    );
    project.vend("adopt vpc").ok();
    assert!(
        project
            .read(CATALOG)
            .contains(&format!("abstract, component: vpc/{A}}}"))
    );
}

#[test]
fn the_hint_to_adopt_ends_once_it_is_followed() {
    let project = in_house("settings: {workspace_key_prefix: vpc}");
    project
        .vend("status")
        .says("`vend adopt` writes that prefix");
    project.vend("adopt vpc").ok();
    project.vend("status").ok().omits("vend adopt");
}

#[test]
fn other_yaml_may_stand_beside_the_manifests() {
    let project = in_house("");
    project
        .write(
            "atmos.yaml",
            project.read("atmos.yaml") + "vendor: {base_path: ./}\n",
        )
        .write("mkdocs.yml", "site: a\n");
    project.vend("adopt vpc").ok();
}

#[test]
fn a_copied_file_is_committed_even_if_a_newer_rule_ignores_its_name() {
    let project = in_house("");
    project
        .write("components/terraform/vpc/a_override.tf", "")
        .commit("Start")
        .write(".gitignore", "*_override.tf\n");
    project.vend("adopt vpc").ok();
    project.commit("Adopt");
    assert!(project.git("ls-files").contains("vpc-1.0.0/a_override.tf"));
}

#[test]
fn an_address_that_init_is_given_must_not_follow_the_folder() {
    in_house("env: {TF_CLI_ARGS_init: '-backend-config=key={{ .component }}'}")
        .refuses("adopt vpc", "would change the state address");
}

#[test]
fn a_folder_outside_the_project_is_refused() {
    let project = atmos("");
    project.beside("shared").write("vpc/main.tf", "");
    project
        .replace("atmos.yaml", "components/terraform", "../shared")
        .refuses("adopt vpc", "outside the project");
}
