//! From an untouched Atmos repository to a safe promotion.

use serde_json::Value;

use crate::fixtures::{A, ATMOS, B, S3};
use crate::support::Dir;

pub const CATALOG: &str = "components:\n  terraform:\n    vpc:\n      vars: {a: 1}\n";

/// Three stages that share one unversioned, vendored `vpc` through a catalog.
pub fn untouched(naming: &str, catalog: &str) -> (Dir, Dir) {
    let project = Dir::project();
    let upstream = project.upstream();
    project
        .replace("vendor.yaml", "vpc/{{.Version}}", "vpc")
        .write(
            "atmos.yaml",
            ATMOS.replace("stacks: {", &format!("stacks: {{{naming}")),
        );
    project
        .write("stacks/catalog/backend.yaml", S3)
        .write("stacks/catalog/vpc.yaml", catalog);
    for stage in ["dev", "staging", "prod"] {
        project.write(
            &format!("stacks/{stage}/a.yaml"),
            format!("import: ['catalog/*']\nvars: {{stage: {stage}}}\n"),
        );
    }
    (project, upstream)
}

fn addresses(project: &Dir) -> Vec<Value> {
    project
        .instances()
        .iter()
        .flat_map(|instance| [instance["workspace"].clone(), instance["state"].clone()])
        .collect()
}

/// Adopts, twice, and then walks a new version through without any address changing.
#[track_caller]
fn adopt_and_promote(project: &Dir) -> crate::support::Run {
    let before = addresses(project);
    let run = project.vend("adopt vpc").ok();
    assert_eq!(addresses(project), before);
    project.reads("adopt vpc").ok().says("Nothing to do");
    project.reads("pull vpc").ok();
    project.commit("Adopt").vend(&format!("pull vpc@{B}")).ok();
    assert_eq!(
        addresses(project.take(&["dev", "staging", "prod"], &[B])),
        before
    );
    project.vend("verify").ok();
    run
}

#[test]
fn a_shared_catalog_gets_the_address_and_each_stage_its_own_pin() {
    let workspace = "terraform_workspace_pattern: \"{stage}\"";
    let (project, _upstream) = untouched("name_pattern: '{stage}', ", CATALOG);
    project
        .commit("Start")
        .vend("init")
        .ok()
        .says("its state address depends on the folder");
    adopt_and_promote(&project);
    assert_eq!(
        project.git("diff --name-only HEAD^ HEAD -- stacks"),
        "stacks/catalog/vpc.yaml\nstacks/dev/a.yaml\nstacks/prod/a.yaml\nstacks/staging/a.yaml"
    );
    let catalog = project.git("show HEAD:stacks/catalog/vpc.yaml");
    assert!(
        catalog.contains(workspace)
            && catalog.contains("workspace_key_prefix: vpc\n")
            && catalog.contains("component: vpc/1.9.0"),
        "{catalog}"
    );
}

#[test]
fn every_way_of_defining_an_instance_keeps_its_address() {
    for instances in [
        "vpc: {}, heir: {metadata: {inherits: [vpc], component: vpc}}",
        "base: {metadata: {type: abstract, component: vpc}}, vpc: {metadata: {inherits: [base]}}, \
         edge/a: {metadata: {inherits: [base]}}",
        "vpc: {}, old: {component: vpc}",
        "vpc: {metadata: {terraform_workspace_pattern: '{stage}{base-component}'}}",
        "vpc: {backend_type: gcs, backend: {gcs: {bucket: g}}}, two: {metadata: {component: vpc}, \
         backend_type: azurerm, backend: {azurerm: {container_name: c}}}",
    ] {
        for naming in ["", "name_pattern: '{stage}', "] {
            adopt_and_promote(
                &untouched(
                    naming,
                    &format!("components: {{terraform: {{{instances}}}}}"),
                )
                .0,
            );
        }
    }
}

#[test]
fn a_key_that_holds_the_version_is_frozen_as_it_is() {
    let (project, _upstream) = untouched(
        "",
        "components: {terraform: {vpc: {metadata: {component: vpc/1.9.0}}}}",
    );
    project
        .replace("vendor.yaml", "terraform/vpc", "terraform/vpc/{{.Version}}")
        .vend("pull")
        .ok();
    adopt_and_promote(&project);
    assert_eq!(
        project.instances()[0]["state"],
        "s3://b/vpc-1.9.0/dev-a-vpc/k".replace("/k", "/s.tfstate")
    );
}

#[test]
fn own_files_and_edits_move_and_leavings_stay() {
    let (project, _upstream) = untouched("", CATALOG);
    for file in [
        "README.md",
        "providers.tf",
        "backend.tf.json",
        ".terraform/x",
    ] {
        project.write(&format!("components/terraform/vpc/{file}"), "# mine\n");
    }
    project.vend("adopt vpc").ok().says("as 1.9.0+p1");
    assert_eq!(
        project.read("components/terraform/vpc/1.9.0+p1/README.md"),
        "# mine\n"
    );
    let expected = ".terraform/x 1.9.0+p1/README.md 1.9.0+p1/main.tf 1.9.0+p1/providers.tf \
                    1.9.0/README.md 1.9.0/main.tf 1.9.0/providers.tf backend.tf.json";
    assert_eq!(project.list("components/terraform/vpc"), expected);
}

#[test]
fn an_edit_that_no_patch_can_hold_stays_with_the_first_version() {
    let (project, _upstream) = untouched("", CATALOG);
    project.write("components/terraform/vpc/README.md", [0xff]);
    adopt_and_promote(&project)
        .says("edited: components/terraform/vpc/1.9.0/README.md")
        .says("no patch was made");
}

#[test]
fn relative_paths_keep_resolving_in_both_directions() {
    let (project, _upstream) = untouched("", CATALOG);
    project.write(
        "components/terraform/roles/main.tf",
        "module \"v\" {\n  source = \"../vpc\"\n}\n",
    );
    project.write(
        "components/terraform/vpc/providers.tf",
        "module \"r\" {\n  source = \"../roles\"\n}\n",
    );
    adopt_and_promote(&project)
        .says("`../roles` in providers.tf still resolves")
        .says("components/terraform/roles refers into it");
    // A version that reads a file from the old folder keeps `update` from moving that folder.
    project.write(
        "components/terraform/vpc-1.9.0/read.tf",
        "locals {\n  a = file(\"${path.module}/../vpc/README.md\")\n}\n",
    );
    project.vend("update").ok();
    assert_eq!(
        [
            project.read("components/terraform/vpc/main.tf"),
            project.read("components/terraform/vpc-1.10.0/main.tf")
        ],
        [format!("# {A}\n"), format!("# {B}\n")]
    );
}

#[test]
fn a_move_that_breaks_a_module_path_is_refused() {
    let project = Dir::three_stages();
    for dir in ["vpc", "vpc/2.0.0"] {
        project.write(
            &format!("components/terraform/{dir}/p.tf"),
            "module \"r\" {\n  source = \"../roles\"\n}\n",
        );
    }
    project
        .write("components/terraform/roles/main.tf", "")
        .write("stacks/dev/a.yaml", CATALOG)
        .refuses("promote vpc --to dev", "vpc/2.0.0/p.tf:2");
    project
        .pin("dev/a", A)
        .vend("promote vpc --to dev")
        .ok()
        .says("leads to no module");
}

#[test]
fn a_literal_ref_and_a_shared_anchor_become_templates() {
    let (project, upstream) = untouched("", CATALOG);
    let text = format!(
        "spec:\n  sources:\n    - &base\n      component: vpc\n      source: git::{}//vpc?ref={A} \
         # why\n      targets:\n        - components/terraform/{{{{.Component}}}}\n    - <<: \
         *base\n      component: other\n",
        upstream.path.display()
    );
    project.write(
        "vendor.yaml",
        text.replace("    - <<: *base\n", "    - <<: *base\n      version: x\n"),
    );
    adopt_and_promote(&project);
    assert!(
        project
            .read("vendor.yaml")
            .contains("?ref={{.Version}}\" # why")
    );
    project.vend("pull").ok();
    assert_eq!(
        project.list("components/terraform/other"),
        "README.md main.tf"
    );
}

#[test]
fn a_component_manifest_follows_into_each_version() {
    let (project, upstream) = untouched("", CATALOG);
    let text = format!(
        "kind: ComponentVendorConfig\nspec:\n  source:\n    uri: \
         git::{}//vpc?ref={{{{.Version}}}}\n    version: {A}\n  mixins: [{{uri: ../shared.tf, \
         filename: shared.tf}}]\n",
        upstream.path.display()
    );
    project
        .remove("vendor.yaml")
        .write("components/terraform/shared.tf", "")
        .write("components/terraform/vpc/component.yaml", &text);
    adopt_and_promote(&project);
    assert_eq!(
        (
            project.read("components/terraform/vpc-1.10.0/component.yaml"),
            project.list("components/terraform/vpc-1.10.0").as_str()
        ),
        (
            text.replace(A, B),
            "README.md component.yaml main.tf shared.tf"
        )
    );
    project.reads("pull").ok();
}

#[test]
fn code_written_here_is_frozen_version_by_version() {
    let (project, _upstream) = untouched("", CATALOG);
    project
        .remove("vendor.yaml")
        .write("components/terraform/vpc/main.tf", "# one\n")
        .write("components/terraform/vpc/.terraform/x", "");
    adopt_and_promote(&project).says("working folder");
    project
        .write("components/terraform/vpc/main.tf", "# two\n")
        .reads("pull")
        .ok();
    project.vend("pull vpc@2.0.0").ok();
    assert_eq!(
        ["1.0.0", B, "2.0.0"]
            .map(|version| project.read(&format!("components/terraform/vpc-{version}/main.tf"))),
        ["# one\n", "# one\n", "# two\n"]
    );
    assert_eq!(project.list("components/terraform/vpc-2.0.0"), "main.tf");
}

#[test]
fn no_workspace_is_written_from_a_guess_and_local_state_is_not_left_behind() {
    let (project, _upstream) = untouched("", CATALOG);
    project
        .remove("atmos.yaml")
        .refuses("adopt --all", "atmos.yaml");
    project
        .remove("stacks/catalog/backend.yaml")
        .write("components/terraform/vpc/terraform.tfstate", "{}")
        .refuses("adopt vpc", "local state");
}

#[test]
fn init_works_out_stages_and_leaves_an_existing_file_alone() {
    let project = Dir::project();
    for stage in ["dev", "prod", "qa"] {
        project.write(
            &format!("stacks/{stage}/a.yaml"),
            format!("vars: {{stage: ue1}}\n{CATALOG}"),
        );
    }
    project.vend("init").ok().says("dev -> qa -> prod");
    assert_eq!(project.on("qa"), "-");
    project.write("vend.yaml", "# mine\n").reads("init").ok();
}

#[test]
fn what_adoption_cannot_keep_is_pointed_out() {
    let (project, _upstream) = untouched(
        "name_pattern: '{stage}', ",
        &CATALOG.replace(
            "{a: 1}",
            "{name: '{{ .component }}', text: !include components/terraform/vpc/README.md}",
        ),
    );
    project
        .write(".gitignore", "*.tfvars")
        .write("components/terraform/vpc/a.auto.tfvars", "")
        .vend("pull")
        .ok();
    project.refuses("adopt vpc", "a.auto.tfvars");
    project
        .vend("adopt vpc --force")
        .ok()
        .says("stacks/catalog/vpc.yaml:4")
        .says("a.auto.tfvars")
        .says("a stack includes a file from it");
    project.write(
        "stacks/catalog/heir.yaml",
        "components: {terraform: {heir: {metadata: {inherits: [vpc]}}}}",
    );
    assert_eq!(project.errors(""), "shared-state");
}
