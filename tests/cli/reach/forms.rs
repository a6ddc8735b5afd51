//! Every command on every way of writing a pin.

use super::{NEW, OLD, STAGES, project};
use crate::fixtures::ATMOS;
use crate::support::Dir;
use crate::support::rollout::{Host, tip};
use crate::support::stand_in::StandIn;

/// Takes `vpc` through the stages. `pin_file` is the one that holds a stage's version, and
/// `by_hand` moves a stage without vend.
fn journey(project: &Dir, pin_file: &str, by_hand: impl Fn(&str)) {
    let host = StandIn::start("github");
    let settings = project.tree("").remove("vend.yaml").unwrap_or_default();
    project.write(
        "vend.yaml",
        format!(
            "{}rollout: {{token_env: TOKEN, {}}}\n",
            crate::support::text(settings),
            host.settings()
        ),
    );
    let repository = host.repository(project, "live");
    let versions = || STAGES.map(|stage| project.on(stage));
    assert_eq!(versions(), [OLD; 3]);
    project
        .reads("status")
        .ok()
        .says("vend manages 3 of 3 pins.");

    let file = pin_file.replace("STAGE", "dev");
    let before = project.read(&file);
    project.vend("promote vpc@v1.1.0 --to dev").ok();
    assert_eq!(versions(), [NEW, OLD, OLD]);
    assert_ne!(project.read(&file), before);
    project.refuses("promote vpc@v1.1.0 --to prod", "staging");
    project.commit("Promote").vend("check --base HEAD^").ok();
    project.vend("rollback vpc --stage dev --reason slow").ok();
    assert_eq!(project.read(&file), before);
    project.commit("Roll back").vend("check --base HEAD^").ok();

    project.git("reset -q --hard origin/main");
    by_hand("prod");
    project
        .commit("Skip")
        .vend("check --base HEAD^")
        .exits(1)
        .says("skipped-stage");
    project.git("reset -q --hard origin/main");
    by_hand("dev");
    project.commit("Try the new one").git("push -q origin main");
    project.vend("history vpc").ok().says("v1.0.0 -> v1.1.0");

    let applied = tip(project);
    for instance in project.instances() {
        repository.status(
            &applied,
            &format!("apply/{}", instance["stack"].as_str().unwrap()),
            true,
        );
    }
    project
        .with("TOKEN", host.token())
        .vend("rollout vpc@v1.1.0 --open")
        .says("/1\n");
    repository.squash(1);
    project.git("pull -q origin main");
    assert_eq!(versions(), [NEW, NEW, OLD]);
    project.vend("check --base HEAD^").ok();
}

/// For a version that each stage has in a file of its own, in which nothing else changes.
fn in_own_file(pin_file: &str, text: &str, others: &[(&str, &str)]) {
    let project = project(&[&[(pin_file, text)], others].concat());
    let file = |stage: &str| pin_file.replace("STAGE", stage);
    journey(&project, pin_file, |stage| {
        project.write(&file(stage), project.read(&file(stage)).replace(OLD, NEW));
    });
    assert_eq!(
        project.read(&file("staging")),
        project.read(&file("dev")).replace("dev", "staging")
    );
}

fn unit(head: &str, version: &str) -> String {
    format!("{head}\nterraform {{\n  source = \"SOURCE?ref=${{{version}}}\"\n}}\n")
}

const UNIT: &str = "STAGE/vpc/terragrunt.hcl";

#[test]
fn a_terragrunt_config_that_is_read() {
    let unit = unit(
        "locals { env = read_terragrunt_config(find_in_parent_folders(\"env.hcl\")) }",
        "local.env.locals.vpc",
    );
    in_own_file(
        "STAGE/env.hcl",
        "locals {\n  vpc = \"v1.0.0\" # net\n}\n",
        &[(UNIT, &unit)],
    );
}

#[test]
fn an_exposed_include_and_a_lookup() {
    let unit = unit(
        "include \"env\" {\n  path = \"../env.hcl\"\n  expose = true\n}",
        "lookup(include.env.locals.versions, \"vpc\", \"main\")",
    );
    in_own_file(
        "STAGE/env.hcl",
        "locals {\n  versions = { db = \"v3\", vpc = \"v1.0.0\" }\n}\n",
        &[(UNIT, &unit)],
    );
}

#[test]
fn a_decoded_yaml_file() {
    in_own_file(
        "STAGE/versions.yaml",
        "vpc: 'v1.0.0'\n",
        &[(
            UNIT,
            &unit("", "yamldecode(file(\"../versions.yaml\")).vpc"),
        )],
    );
}

#[test]
fn a_decoded_json_file() {
    in_own_file(
        "STAGE/versions.json",
        "{\"vpc\": \"v1.0.0\"}\n",
        &[(
            UNIT,
            &unit("", "jsondecode(file(\"../versions.json\"))[\"vpc\"]"),
        )],
    );
}

const STACK: &str = "STAGE/terragrunt.stack.hcl";

#[test]
fn a_stack_file_with_the_version_twice() {
    in_own_file(
        STACK,
        "unit \"vpc\" {\n  source = \"SOURCE?ref=v1.0.0\"\n  path = \"vpc\"\n  values = { version \
         = \"v1.0.0\" }\n}\n",
        &[],
    );
}

#[test]
fn consumers_finds_every_caller_that_status_lists() {
    let project = project(&[(
        STACK,
        "unit \"vpc\" {\n  source = \"SOURCE?ref=v1.0.0\"\n  path = \"vpc\"\n}\n",
    )]);
    assert_eq!(project.instances().len(), STAGES.len());
    let found = project.vend("consumers vpc . --format json").ok().json();
    assert_eq!(
        found["groups"][0]["callers"].as_array().unwrap().len(),
        STAGES.len(),
        "{found:#}"
    );
}

#[test]
fn a_stack_of_local_templates() {
    let inner = "unit \"vpc\" {\n  source = \"../../units/vpc\"\n  path = \"vpc\"\n  values = { \
                 ref = values.net }\n}\n";
    in_own_file(
        STACK,
        "stack \"app\" {\n  source = \"../catalog/stacks/app\"\n  path = \"app\"\n  values = { \
         net = \"v1.0.0\" }\n}\n",
        &[
            ("catalog/stacks/app/terragrunt.stack.hcl", inner),
            ("catalog/units/vpc/terragrunt.hcl", &unit("", "values.ref")),
        ],
    );
}

#[test]
fn a_local_of_a_root() {
    in_own_file(
        "STAGE/locals.tf",
        "locals {\n  v = \"v1.0.0\"\n}\n",
        &[(
            "STAGE/main.tf",
            "module \"vpc\" {\n  source = \"SOURCE?ref=${local.v}\"\n}\n",
        )],
    );
}

const BY_VARIABLE: &str =
    "variable \"v\" {}\nmodule \"vpc\" {\n  source = \"SOURCE?ref=${var.v}\"\n}\n";

#[test]
fn a_var_file_for_each_stage() {
    in_own_file(
        "app/env/STAGE.tfvars",
        "v = \"v1.0.0\"\n",
        &[("app/main.tf", BY_VARIABLE)],
    );
}

#[test]
fn a_var_file_that_is_loaded_by_itself() {
    in_own_file(
        "STAGE/terraform.tfvars",
        "v = \"v1.0.0\"\n",
        &[("STAGE/main.tf", BY_VARIABLE)],
    );
}

#[test]
fn a_workspace_for_each_stage() {
    let root = "locals {\n  v = { dev = \"v1.0.0\", staging = \"v1.0.0\", prod = \"v1.0.0\" \
                }\n}\nmodule \"vpc\" {\n  source = \
                \"SOURCE?ref=${local.v[terraform.workspace]}\"\n}\n";
    let project = project(&[("app/main.tf", root)]);
    journey(&project, "app/main.tf", |stage| {
        project.replace(
            "app/main.tf",
            &format!("{stage} = \"{OLD}"),
            &format!("{stage} = \"{NEW}"),
        );
    });
}

#[test]
fn a_declared_match() {
    let settings = "pins: [{component: vpc, file: 'config/{stage}.sh', match: 'TAG=(\\S+)', \
                    source: github.com/acme/modules}]\n";
    in_own_file(
        "config/STAGE.sh",
        "NAME=STAGE\nTAG=\"v1.0.0\"\n",
        &[("vend.yaml", settings)],
    );
}

#[test]
fn a_declared_key() {
    let settings = "pins: [{component: vpc, file: 'chart/values-{stage}.yaml', key: image.tag}]\n";
    in_own_file(
        "chart/values-STAGE.yaml",
        "image:\n  tag: v1.0.0 # app\n",
        &[("vend.yaml", settings)],
    );
}

const ATMOS_STACK: &str = "stacks/STAGE/a.yaml";

fn atmos(more: &str) -> String {
    format!("{ATMOS}templates: {{settings: {{enabled: true}}}}\n{more}")
}

fn instance(body: &str) -> String {
    format!("components:\n  terraform:\n    vpc:\n      {body}\n")
}

#[test]
fn an_atmos_setting() {
    in_own_file(
        ATMOS_STACK,
        "import: [catalog/vpc]\nvars: {stage: STAGE}\nsettings: {v: v1.0.0}\n",
        &[
            ("atmos.yaml", &atmos("")),
            (
                "stacks/catalog/vpc.yaml",
                &instance("metadata: {name: vpc, component: 'vpc/{{ .settings.v }}'}"),
            ),
            ("components/terraform/vpc/v1.0.0/main.tf", ""),
            ("components/terraform/vpc/v1.1.0/main.tf", ""),
        ],
    );
}

#[test]
fn an_atmos_local() {
    let stack = instance(
        "provision: {workdir: {enabled: true}}\n      source: {uri: 'SOURCE', version: '{{ \
         .locals.v }}'}",
    );
    in_own_file(
        ATMOS_STACK,
        &format!("locals: {{v: v1.0.0}}\nvars: {{stage: STAGE}}\n{stack}"),
        &[("atmos.yaml", &atmos(""))],
    );
}

#[test]
fn the_atmos_version_tracker() {
    let stack = instance(
        "provision: {workdir: {enabled: true}}\n      source: {uri: 'SOURCE', version: !version \
         vpc}",
    );
    let entry =
        |stage: &str, version: &str| format!("  {stage}:\n    vpc:\n      version: {version}\n");
    let lock = format!(
        "version: 1\ntracks:\n{}",
        STAGES.map(|stage| entry(stage, OLD)).concat()
    );
    let project = project(&[
        ("atmos.yaml", &atmos("")),
        (
            ATMOS_STACK,
            &format!("version: {{track: STAGE}}\nvars: {{stage: STAGE}}\n{stack}"),
        ),
        ("versions.lock.yaml", &lock),
    ]);
    journey(&project, "versions.lock.yaml", |stage| {
        project.replace("versions.lock.yaml", &entry(stage, OLD), &entry(stage, NEW));
    });
}

#[test]
fn release_tracks() {
    let source = |stage: &str, version: &str| {
        format!(
            "    - {{component: vpc-{stage}, source: 'SOURCE?ref={{{{.Version}}}}', version: \
             {version}, targets: [components/terraform/vpc/{stage}]}}\n"
        )
        .replace("SOURCE", super::SOURCE)
    };
    let project = project(&[
        ("atmos.yaml", ATMOS),
        (
            ATMOS_STACK,
            &format!(
                "vars: {{stage: STAGE}}\n{}",
                instance("metadata: {name: vpc, component: vpc/STAGE}")
            ),
        ),
        (
            "vendor.yaml",
            &format!(
                "spec:\n  sources:\n{}",
                STAGES.map(|stage| source(stage, OLD)).concat()
            ),
        ),
    ]);
    project
        .write("components/terraform/vpc/staging/own.tf", "")
        .vend("pull")
        .ok();
    journey(&project, "vendor.yaml", |stage| {
        project.replace("vendor.yaml", &source(stage, OLD), &source(stage, NEW));
        project.vend("check").exits(1).says("stale-track");
        project.vend("pull").ok();
    });
    let code =
        STAGES.map(|stage| project.read(&format!("components/terraform/vpc/{stage}/main.tf")));
    assert_eq!(code, ["# v1.1.0\n", "# v1.1.0\n", "# v1.0.0\n"]);
    project.vend("verify").ok();

    project
        .commit("Promote")
        .vend("rollback vpc --stage staging")
        .ok();
    project.commit("Roll back").replace(
        "vendor.yaml",
        &source("staging", OLD),
        &source("staging", NEW),
    );
    project.vend("pull").ok();
    assert_eq!(project.errors("--base HEAD"), "held-version");
}
