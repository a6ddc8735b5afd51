//! Terragrunt's includes, functions and states.

use super::STAGES;
use crate::support::Dir;

fn source(address: &str) -> String {
    format!("terraform {{\n  source = \"{address}\"\n}}\n")
}

fn remote(module: &str) -> String {
    source(&format!("github.com/acme/modules//{module}?ref=v1.0.0"))
}

fn include(name: &str, more: &str) -> String {
    format!("include \"{name}\" {{\n  path = \"../../{name}.hcl\"\n{more}}}\n")
}

fn units(text: &str) -> Dir {
    let project = Dir::project();
    project
        .write("vpc.hcl", remote("vpc"))
        .write("db.hcl", remote("db"));
    for stage in STAGES {
        project.write(&format!("{stage}/vpc/terragrunt.hcl"), text);
    }
    project
}

#[test]
fn an_include_that_is_not_merged_gives_no_source() {
    let project =
        units(&(include("vpc", "") + &include("db", "  merge_strategy = \"no_merge\"\n")));
    assert_eq!(project.in_dev("component"), "vpc");
}

#[test]
fn the_repositorys_top_is_not_the_projects() {
    let top = Dir::project();
    let project = top.beside("project/infra");
    project
        .write("vend.yaml", "")
        .write("vpc.hcl", remote("vpc"));
    project.write(
        "dev/vpc/terragrunt.hcl",
        "include {\n  path = \
         \"${get_repo_root()}/infra/${basename(get_terragrunt_dir())}.hcl\"\n}\n",
    );
    assert_eq!(project.on("dev"), "v1.0.0");
}

#[test]
fn a_units_own_source_keeps_the_double_slash() {
    let project = units(&include("app", ""));
    project.write("app.hcl", source("../../modules//app-1.0.0"));
    project
        .write("modules/app-1.0.0/main.tf", "")
        .write("modules/app-1.1.0/main.tf", "");
    project.vend("promote app --to dev").ok();
    assert!(
        project
            .read("dev/vpc/terragrunt.hcl")
            .contains("\"../../modules//app-1.1.0\"")
    );
}

#[test]
fn a_block_on_one_line_can_take_a_source() {
    let project = units(&(include("vpc", "") + "terraform { copy_terraform_lock_file = false }\n"));
    project.vend("promote vpc@v1.1.0 --to dev --offline").ok();
    assert_eq!(
        [project.on("dev"), project.on("prod")],
        ["v1.1.0", "v1.0.0"]
    );
}

#[test]
fn a_unit_in_json_moves() {
    let project = Dir::project();
    let text = r#"{"terraform": {"source": "github.com/acme/modules//vpc?ref=v1.0.0"}}"#;
    project
        .write("dev/vpc/terragrunt.hcl.json", text)
        .vend("promote vpc@v1.1.0 --to dev --offline")
        .ok();
    assert_eq!(
        project.read("dev/vpc/terragrunt.hcl.json"),
        text.replace("v1.0", "v1.1")
    );
}

#[test]
fn a_unit_that_reads_another_stages_source_is_not_taken_along() {
    let project = units(&remote("vpc"));
    project.write(
        "prod/vpc/terragrunt.hcl",
        source("${read_terragrunt_config(\"../../dev/vpc/terragrunt.hcl\").terraform.source}"),
    );
    project.refuses(
        "promote vpc@v1.1.0 --to dev --offline",
        "one literal pins vpc in dev, prod",
    );
}

#[test]
fn moving_a_unit_moves_the_state_that_its_path_names() {
    for backend in [
        "remote_state {\n  backend = \"s3\"\n  config = { bucket = \"b\", key = \
         \"${path_relative_to_include()}/s\" }\n}\n",
        "generate \"b\" {\n  path = \"b.tf\"\n  contents = <<EOF\nterraform {\n  backend \"s3\" \
         {\n    bucket = \"b\"\n    key = \"${path_relative_to_include()}/s\"\n  }\n}\nEOF\n}\n",
    ] {
        let project = units(&(include("vpc", "") + &include("root", "")));
        assert_eq!(
            project.write("root.hcl", backend).in_dev("state"),
            "s3://b/dev/vpc/s"
        );
        project.commit("Start").git("mv prod/vpc prod/network");
        project
            .vend("check --base HEAD")
            .exits(1)
            .says("error[state-changed]");
    }
}

#[test]
fn a_units_local_module_is_no_root() {
    let project = units(&source("../../code//app"));
    project.write("code/app/main.tf", "resource \"random_id\" \"a\" {}\n");
    project
        .vend("check")
        .says("dev/vpc")
        .omits("code/app has")
        .omits("code/app uses");
}

fn s3(key: &str) -> String {
    format!(
        "remote_state {{\n  backend = \"s3\"\n  config = {{ bucket = \"b\", key = {key} }}\n}}\n"
    )
}

#[test]
fn a_credential_is_neither_written_out_nor_shown() {
    let project = units(&include("vpc", ""));
    project.write("token", "hush").write(
        "vpc.hcl",
        source("git::https://ci:${file(\"token\")}@h.invalid/m.git//vpc?ref=v1.0.0")
            + &s3("base64decode(file(\"token\"))"),
    );
    project
        .refuses(
            "promote vpc@v1.1.0 --to dev --offline",
            "cannot be written out",
        )
        .omits("hush");
    project.vend("status --format json").ok().omits("hush");
}

#[test]
fn a_version_that_an_unknown_address_is_made_from_does_not_move() {
    for key in [
        "templatefile(\"k\", { v = local.v })",
        "[for part in [local.v] : part][0]",
    ] {
        let project = units(&format!(
            "locals {{\n  v = \"v1.0.0\"\n}}\n{}{}",
            source("github.com/acme/modules//vpc?ref=${local.v}"),
            s3(key)
        ));
        project.refuses(
            "promote vpc@v1.1.0 --to dev --offline",
            "would change the state address",
        );
    }
}

#[test]
fn a_change_to_an_address_shows_even_where_that_is_unknown() {
    let arguments = "terraform {\n  source = \"github.com/acme/modules//vpc?ref=v1.0.0\"\n  \
                     extra_arguments \"a\" {\n    arguments = [\"-backend-config\", \
                     \"key=one\"]\n  }\n}\n";
    for (text, old) in [
        (remote("vpc") + &s3("\"k\""), "remote_state"),
        (
            remote("vpc") + &s3("lookup({ eu = \"one\" }, get_env(\"R\"))"),
            "one",
        ),
        (
            remote("vpc")
                + "generate \"a\" {\n  path = \"state.tf\"\n  contents = templatefile(\"t\", { \
                   key = \"one\" })\n}\n",
            "one",
        ),
        (arguments.to_owned(), "one"),
    ] {
        let project = units(&text);
        project
            .commit("Start")
            .replace("prod/vpc/terragrunt.hcl", old, "two");
        project
            .vend("check --base HEAD")
            .exits(1)
            .says("error[state-changed]");
    }
}

#[test]
fn a_file_that_a_function_cannot_read_is_named() {
    let project = units(&source(
        "github.com/acme/modules//vpc?ref=${read_terragrunt_config(\"../../env.hcl\").locals.v}",
    ));
    project
        .write("env.hcl", "locals {")
        .vend("check")
        .exits(1)
        .says("env.hcl:1");
}

#[test]
fn a_units_own_backend_can_win_over_a_generated_one() {
    for (file, if_exists, bucket) in [
        ("a_override.tf", "overwrite", "own"),
        ("b.tf", "skip", "own"),
        ("b.tf", "overwrite", "b"),
    ] {
        let generate =
            format!("  generate = {{ path = \"b.tf\", if_exists = \"{if_exists}\" }}\n  backend");
        let project = units(&(remote("vpc") + &s3("\"k\"").replace("  backend", &generate)));
        project.write(
            &format!("dev/vpc/{file}"),
            "terraform {\n  backend \"s3\" {\n    bucket = \"own\"\n    key = \"k\"\n  }\n}\n",
        );
        assert_eq!(project.in_dev("state"), format!("s3://{bucket}/k"));
    }
}
