//! The version that vend shows is the one that Terraform or Terragrunt takes.

use super::MODULE;
use crate::support::Dir;

fn source(version: &str) -> String {
    format!("terraform {{\n  source = \"{MODULE}?ref={version}\"\n}}\n")
}

fn in_prod(files: &[(&str, &str)]) -> Dir {
    let project = Dir::project();
    for (path, text) in files {
        project.write(path, text);
    }
    project
}

fn unit(more: &str) -> String {
    format!("unit \"vpc\" {{\n  source = \"../../catalog/vpc\"\n  path = \"vpc\"\n{more}}}\n")
}

const STACK: &str = "live/prod/terragrunt.stack.hcl";
const TEMPLATE: &str = "catalog/vpc/terragrunt.hcl";

#[test]
fn a_variables_type_applies_before_its_value_is_used() {
    for (declared, value, expression) in [
        (
            "type = object({ vpc = optional(string, \"v2\") })",
            "{}",
            "try(var.pick.vpc, \"v1\")",
        ),
        (
            "type = map(object({ a = string }))",
            "{ x = { a = 1, b = \"v1\" } }",
            "try(var.pick.x.b, \"v2\")",
        ),
        (
            "type = bool",
            "\"true\"",
            "var.pick == true ? \"v2\" : \"v1\"",
        ),
        ("type = string", "1", "var.pick == \"1\" ? \"v2\" : \"v1\""),
        (
            "default = \"v2\"\n  nullable = false",
            "null",
            "coalesce(var.pick, \"v1\")",
        ),
    ] {
        let code = format!(
            "variable \"pick\" {{\n  {declared}\n}}\nmodule \"vpc\" {{\n  source = \
             \"{MODULE}?ref=${{{expression}}}\"\n}}\n"
        );
        let project = in_prod(&[
            ("prod/main.tf", &code),
            ("prod/terraform.tfvars", &format!("pick = {value}\n")),
        ]);
        assert_eq!(project.on("prod"), "v2", "{declared}");
    }
}

#[test]
fn opentofu_can_turn_a_call_off_in_its_lifecycle() {
    let code = format!(
        "module \"vpc\" {{\n  source = \"{MODULE}?ref=v1\"\n  lifecycle {{\n    enabled = \
             false\n  }}\n}}\n"
    );
    let project = in_prod(&[
        ("dev/main.tf", &code),
        ("prod/main.tf", &code.replace("false", "true")),
    ]);
    project
        .commit("Start")
        .vend("promote vpc@v2 --to prod --offline")
        .ok()
        .says("its instances of vpc are disabled");
}

#[test]
fn a_template_is_evaluated_where_it_is_generated() {
    let template = format!(
        "locals {{\n  pins = \
         read_terragrunt_config(find_in_parent_folders(\"pins.hcl\")).locals\n}}\n{}",
        source("${local.pins.vpc}")
    );
    let project = in_prod(&[
        (TEMPLATE, &template),
        (STACK, &unit("")),
        ("pins.hcl", "locals { vpc = \"v1\" }\n"),
        ("live/prod/pins.hcl", "locals { vpc = \"v2\" }\n"),
    ]);
    assert_eq!(project.on("prod"), "v2");

    project
        .write(
            TEMPLATE,
            "terraform {\n  source = \"../../../../modules/vpc-1.2.0\"\n}\n",
        )
        .write("modules/vpc-1.2.0/main.tf", "");
    assert_eq!(
        (project.on("prod"), project.errors("")),
        ("1.2.0".to_owned(), String::new())
    );
}

#[test]
fn an_autoinclude_wins_over_the_units_own_source() {
    let block = format!("  autoinclude {{\n{}  }}\n", source("v2"));
    assert_eq!(
        in_prod(&[(TEMPLATE, &source("v1")), (STACK, &unit(&block))]).on("prod"),
        "v2"
    );
    let beside = [
        ("prod/terragrunt.hcl", &*source("v1")),
        ("prod/terragrunt.autoinclude.hcl", &source("v2")),
    ];
    assert_eq!(in_prod(&beside).on("prod"), "v2");
}

#[test]
fn a_source_without_a_dot_in_front_is_a_folder() {
    let unit = "terraform {\n  source = \"modules/net/vpc-1.2.0\"\n}\n";
    assert_eq!(
        in_prod(&[
            ("prod/terragrunt.hcl", unit),
            ("prod/modules/net/vpc-1.2.0/main.tf", "")
        ])
        .on("prod"),
        "1.2.0"
    );
}

#[test]
fn features_var_files_and_a_version_attribute_can_be_promoted() {
    for (unit, edited) in [
        (
            format!(
                "feature \"vpc\" {{\n  default = \"1.0.0\"\n}}\n{}",
                source("${feature.vpc.value}")
            ),
            "terragrunt.hcl",
        ),
        (
            source("${jsondecode(read_tfvars_file(mark_as_read(\"pins.tfvars\"))).vpc}"),
            "pins.tfvars",
        ),
        (
            "terraform {\n  source = \"tfr:///acme/vpc/aws\"\n  version = \"1.0.0\"\n}\n"
                .to_owned(),
            "terragrunt.hcl",
        ),
    ] {
        let project = in_prod(&[
            ("prod/terragrunt.hcl", &unit),
            ("prod/pins.tfvars", "vpc = \"1.0.0\"\n"),
        ]);
        project
            .commit("Start")
            .vend("promote vpc@1.1.0 --to prod --offline")
            .ok();
        assert!(
            project
                .read(&format!("prod/{edited}"))
                .contains("\"1.1.0\""),
            "{unit}"
        );
    }
}

#[test]
fn a_stack_unit_breaks_the_same_rules_as_a_module_block() {
    for (query, version, errors) in [
        ("", "main", "branch-pin unpinned-module"),
        ("", "v1.0.0", "unpinned-module"),
        ("?ref=main", "main", "branch-pin"),
        ("?ref=v1.0.0", "v1.0.0", ""),
    ] {
        let unit = format!(
            "unit \"vpc\" {{\n  source = \"{MODULE}{query}\"\n  path = \"vpc\"\n  values = {{ \
             version = \"{version}\" }}\n}}\n"
        );
        assert_eq!(in_prod(&[(STACK, &unit)]).errors(""), errors, "{unit}");
    }
}
