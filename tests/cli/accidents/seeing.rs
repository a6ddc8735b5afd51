//! Everything is seen, or said not to be.

use super::{MODULE, STAGES, call, deployed, remote_roots, roots, with_catalog};
use crate::fixtures::{A, ATMOS, B, C};
use crate::support::Dir;

#[test]
fn a_file_or_folder_that_prod_links_to_is_not_edited_for_dev() {
    for (link, target) in [("prod/main.tf", "../dev/main.tf"), ("prod", "dev")] {
        let project = remote_roots();
        project.remove("prod").link(link, target).commit("Link");
        assert_eq!(project.on("prod"), A);
        project.refuses(
            &format!("promote vpc@{B} --to dev --offline"),
            "vpc in prod",
        );
        assert_eq!(
            project.replace("dev/main.tf", A, B).verdict(),
            "skipped-stage"
        );
    }
}

#[test]
fn a_link_to_a_version_folder_is_a_pin() {
    let project = deployed();
    project
        .link("components/terraform/vpc/current", A)
        .deploy("prod/a", "current", "prod")
        .commit("Link");
    project
        .remove("components/terraform/vpc/current")
        .link("components/terraform/vpc/current", B);
    assert_eq!(project.verdict(), "skipped-stage");
}

#[test]
fn a_sparse_checkout_is_read_whole() {
    let project = with_catalog();
    project.git("sparse-checkout set components stacks/catalog stacks/dev .vend docs");
    project
        .take(&["dev"], &[B])
        .commit("Promote")
        .refuses("promote vpc --to staging", "git sparse-checkout add");
    project.git("sparse-checkout disable");
    assert_eq!(STAGES.map(|stage| project.on(stage)), [B, A, A]);
}

#[test]
fn a_submodule_is_read_in_every_commit_or_reported() {
    let project = with_catalog();
    let catalog = project.repository("catalog");
    catalog
        .write("vpc.yaml", project.read("stacks/catalog/vpc.yaml"))
        .commit("Start");
    project.git("rm -rq stacks/catalog");
    project.git(&format!(
        "submodule add -q {} stacks/catalog",
        catalog.path.display()
    ));
    project
        .commit("Share")
        .beside("project/stacks/catalog")
        .replace("vpc.yaml", A, B)
        .commit("Move");
    assert_eq!(project.verdict(), "several-stages");
    project.git("clone -q . ../bare");
    let bare = project.beside("bare");
    assert_eq!(bare.errors("--base HEAD^"), "unreadable");
    bare.refuses("promote vpc --to prod", "git submodule update");
}

#[test]
fn an_import_that_git_ignores_is_reported_and_hides_no_move() {
    let project = deployed();
    project
        .write(".gitignore", "local.yaml")
        .write("stacks/catalog/local.yaml", "vars: {a: b}\n");
    project
        .replace(
            "stacks/prod/a.yaml",
            "components:",
            "import: [catalog/local]\ncomponents:",
        )
        .warns("not-seen", "local.yaml");
    assert_eq!(
        project.replace("stacks/prod/a.yaml", A, B).verdict(),
        "skipped-stage"
    );
}

#[test]
fn an_include_that_cannot_be_found_or_evaluated_stops_a_move() {
    for path in [
        "\"../../gone.hcl\"",
        "get_env(\"ROOT\")",
        "find_in_parent_folders(\"gone.hcl\")",
    ] {
        let project = remote_roots();
        project.write(
            "staging/b/terragrunt.hcl",
            format!("include {{\n  path = {path}\n}}\n"),
        );
        project.refuses(
            &format!("promote vpc@{B} --to dev --offline"),
            "staging/b/terragrunt.hcl",
        );
        project
            .vend("check")
            .says("staging/b/terragrunt.hcl")
            .omits("Passed:");
    }
}

#[test]
fn doubt_stops_only_what_it_could_affect() {
    let project = remote_roots();
    project
        .write("prod/dns/main.tf", "module \"dns\" {")
        .vend(&format!("promote vpc@{B} --to dev --offline"))
        .ok();
    project
        .write("prod/dns/main.tf", "module \"vpc\" {")
        .refuses("promote vpc --to staging --offline", "prod/dns/main.tf");
}

#[test]
fn a_stacks_folder_that_is_not_there_is_not_an_empty_one() {
    let (project, _upstream) = Dir::vendored();
    project
        .write("atmos.yaml", ATMOS)
        .commit("Start")
        .vend(&format!("pull vpc@{B}"))
        .ok();
    project
        .replace("atmos.yaml", "base_path: stacks", "base_path: stack")
        .warns("not-seen", "does not exist");
    project.vend("status").omits("Nothing is owed.");
    project.refuses("prune", "does not exist");
}

#[test]
fn files_that_hold_pins_and_are_not_read_are_named() {
    for file in ["main.tm.hcl", "net.tfcomponent.hcl", "main.tf.j2"] {
        let project = remote_roots();
        project
            .write(&format!("prod/b/{file}"), call(MODULE))
            .vend("check")
            .ok()
            .says(file)
            .says("not everything was seen");
    }
}

#[test]
fn a_unit_of_old_terragrunt_is_named_and_a_plain_var_file_is_not() {
    let project = remote_roots();
    project
        .write("prod/b/terraform.tfvars", "source_range = \"10.0.0.0/8\"\n")
        .vend("check")
        .ok()
        .omits("not everything was seen");
    let unit = format!("terragrunt = {{\n  terraform {{\n    source = \"{MODULE}\"\n  }}\n}}\n");
    project
        .write("prod/b/terraform.tfvars", unit)
        .vend("check")
        .ok()
        .says("prod/b/terraform.tfvars")
        .says("not everything was seen");
}

#[test]
fn a_remote_import_that_is_out_of_reach_leaves_nothing_in_the_cache() {
    let project = deployed();
    let shared = project.repository("shared");
    shared.write("base.yaml", "vars: {a: b}\n").release("v1");
    let import = format!(
        "import: ['git::{}//base.yaml?ref=v1']\ncomponents:",
        shared.path.display()
    );
    project
        .replace("stacks/dev/a.yaml", "components:", &import)
        .commit("Import");
    project
        .replace("stacks/dev/a.yaml", A, B)
        .commit("Edit")
        .replace("stacks/dev/a.yaml", B, C)
        .commit("Edit");
    assert_eq!(project.errors(""), "unreadable");
    project.vend("promote vpc --to staging").ok();
    assert_eq!(project.on("staging"), B);
}

#[test]
fn an_ignored_stack_is_neither_moved_nor_pruned() {
    let project = with_catalog();
    project
        .write(
            "vend.yaml",
            "ignore: ['stacks/staging/*', 'stacks/prod/*']\n",
        )
        .take(&["dev"], &[B]);
    assert_eq!(project.remove("vend.yaml").on("prod"), A);

    let (project, _upstream) = Dir::vendored();
    for version in [B, C] {
        project.vend(&format!("pull vpc@{version}")).ok();
    }
    project
        .pin("old/a", B)
        .write("vend.yaml", "ignore: ['stacks/old/*']\n")
        .commit("Start")
        .reads("prune")
        .ok();
    project
        .write("stacks/old/a.yaml", "import: [catalog/net]\nx: [")
        .refuses("prune", "that stack may pin a version of vpc");
    project
        .remove("stacks/old")
        .commit("Remove")
        .vend("prune")
        .ok()
        .says(B);
}

#[test]
fn how_a_name_ends_hides_no_root_and_freezes_no_module() {
    let project = roots(&["dev/eks-1.29", "prod/eks-v2"], "../../modules/api-v2");
    project
        .write("modules/api-v2/main.tf", "")
        .vend("check")
        .says("shared-module");
    assert_eq!([project.on("dev"), project.on("prod")], ["-", "-"]);
    assert_eq!(
        project
            .calls("prod/eks-v2", "../../modules/app-1.2.0")
            .on("prod"),
        "1.2.0"
    );
}

#[test]
fn a_path_with_two_stages_is_settled_or_reported() {
    let project = roots(&["stage/dev", "stage/prod"], &format!("{MODULE}?ref={A}"));
    assert_eq!(STAGES.map(|stage| project.on(stage)), [A, "", A]);
    project
        .calls("prod/dev", &format!("{MODULE}?ref={A}"))
        .refuses(
            &format!("promote vpc@{B} --to dev --offline"),
            "names several stages",
        );
}

#[test]
fn a_generated_file_needs_force() {
    let project = remote_roots();
    let promote = format!("promote vpc@{B} --to dev --offline");
    project
        .replace(
            "dev/main.tf",
            "module \"",
            "# Code generated by a tool. DO NOT EDIT.\nmodule \"",
        )
        .refuses(&promote, "marked as generated");
    project.vend(&format!("{promote} --force")).ok();
    assert_eq!(project.on("dev"), B);
}

#[test]
fn a_test_that_calls_a_root_does_not_hide_it() {
    let project = remote_roots();
    project.calls("prod/tests/setup", "../..").commit("Test");
    assert_eq!(
        project.replace("prod/main.tf", A, C).verdict(),
        "skipped-stage"
    );
}

#[test]
fn a_pin_in_a_stages_child_module_is_named() {
    remote_roots()
        .calls("prod/b", "./net")
        .calls("prod/b/net", &format!("{MODULE}?ref={C}"))
        .warns("not-seen", "prod/b/net");
}

#[test]
fn nothing_is_pruned_while_a_units_folder_cannot_be_told() {
    let (project, _upstream) = Dir::vendored();
    project
        .write(
            "prod/b/terragrunt.hcl",
            "terraform {\n  source = \"../../${run_cmd(\"pick\")}\"\n}\n",
        )
        .refuses("prune", "cannot tell which folder");
}
