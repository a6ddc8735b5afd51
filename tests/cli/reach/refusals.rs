//! Pins that are seen and cannot move.

use super::{NEW, OLD, project};

const UNIT: &str = "STAGE/vpc/terragrunt.hcl";

fn unit(module: &str, version: &str) -> String {
    format!(
        "locals {{ all = read_terragrunt_config(find_in_parent_folders(\"versions.hcl\")).locals }}\nterraform {{\n  source = \"git::https://github.com/acme/modules//{module}?ref={version}\"\n}}\n"
    )
}

const VERSIONS: &str = "locals {\n  v = \"v1.0.0\"\n  minor = 0\n}\n";

#[test]
fn a_literal_of_all_stages_names_them() {
    project(&[
        ("versions.hcl", VERSIONS),
        (UNIT, &unit("vpc", "${local.all.v}")),
    ])
    .refuses(
        "promote vpc@v1.1.0 --to dev",
        "one literal pins vpc in dev, prod, staging",
    )
    .says("versions.hcl:2");
}

#[test]
fn a_literal_of_several_components_moves_once_it_is_declared() {
    let project = project(&[
        ("STAGE/versions.hcl", VERSIONS),
        (UNIT, &unit("vpc", "${local.all.v}")),
        ("STAGE/db/terragrunt.hcl", &unit("db", "${local.all.v}")),
    ]);
    project.refuses("promote vpc@v1.1.0 --to dev", "several components: db, vpc");
    project.write(
        "vend.yaml",
        "pins: [{component: modules, file: '{stage}/versions.hcl', key: locals.v}]\n",
    );
    project
        .commit("Start")
        .vend("promote modules@v1.1.0 --to dev")
        .ok();
    assert_eq!(
        [project.on("dev"), project.on("prod")],
        [[NEW; 3].join(" "), [OLD; 3].join(" ")]
    );
    project.commit("Promote").vend("check --base HEAD^").ok();
}

#[test]
fn a_version_of_several_parts_is_shown_and_not_moved() {
    let project = project(&[
        ("STAGE/versions.hcl", VERSIONS),
        (UNIT, &unit("vpc", "v1.${local.all.minor}.0")),
    ]);
    assert_eq!(project.on("dev"), OLD);
    project.refuses("promote vpc@v1.1.0 --to dev", "computed-pin");
}

#[test]
fn the_environment_is_never_taken_for_its_default() {
    let project = project(&[
        ("versions.hcl", VERSIONS),
        (UNIT, &unit("vpc", "${get_env(\"TAG\", \"v1.0.0\")}")),
    ]);
    project.refuses("promote vpc@v1.1.0 --to dev", "computed-pin");
}

#[test]
fn a_declared_pin_that_is_gone_is_not_fine() {
    let settings = "pins: [{component: app, file: 'config/{stage}.sh', match: 'TAG=(\\S+)'}]\n";
    let project = project(&[("vend.yaml", settings), ("config/STAGE.sh", "TAG=v1.0.0\n")]);
    project
        .commit("Start")
        .write("config/prod.sh", "# TAG=v1.0.0\n");
    project
        .vend("check --base HEAD")
        .exits(1)
        .says("the pin of app was not found");
    project
        .remove("config")
        .vend("status")
        .says("no file matches");
}

fn stack_file(version: &str) -> String {
    format!(
        "unit \"vpc\" {{\n  source = \"SOURCE?ref=v1.0.0\"\n  path = \"vpc\"\n  values = {{ \
         version = {version} }}\n}}\n"
    )
}

#[test]
fn a_units_values_cannot_move_alone() {
    let project = project(&[("STAGE/terragrunt.stack.hcl", &stack_file("\"v1.0.0\""))]);
    project.commit("Start").replace(
        "prod/terragrunt.stack.hcl",
        "version = \"v1.0.0",
        "version = \"v2.0.0",
    );
    project
        .vend("check --base HEAD")
        .exits(1)
        .says("left-lockstep")
        .says("v2.0.0 in its `values`");
}

#[test]
fn values_that_stages_share_are_not_edited() {
    let shared = stack_file("read_terragrunt_config(\"../versions.hcl\").locals.v");
    project(&[
        ("versions.hcl", VERSIONS),
        ("STAGE/terragrunt.stack.hcl", &shared),
    ])
    .refuses("promote vpc@v1.1.0 --to dev", "units that are not moving");
}

#[test]
fn a_call_in_a_generate_block_is_reported() {
    let unit = format!(
        "generate \"m\" {{\n  path = \"m.tf\"\n  contents = <<EOF\n{}EOF\n}}\n",
        super::CALL
    );
    project(&[(UNIT, &unit)])
        .vend("status")
        .says("generated-pin")
        .says("0 of 3 pins");
}

#[test]
fn a_key_is_not_read_from_only_the_first_of_several_documents() {
    let settings = "pins: [{component: app, file: '{stage}/*', key: tag}]\n";
    project(&[
        ("vend.yaml", settings),
        ("STAGE/app.yaml", "tag: v1\n---\ntag: v2\n"),
    ])
    .vend("check")
    .exits(1)
    .says("several documents");
}
