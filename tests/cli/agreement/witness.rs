//! `--confirm`, with a script in Atmos's place. The service tests use the real Terragrunt.

use super::{atmos, pinned};
use crate::support::Dir;

/// It goes by the folder that the catalog names, and `prefix` is a shell word.
fn with_atmos(project: &Dir, prefix: &str, validation: u8) -> Dir {
    project.with_program(
        "atmos",
        &format!(
            r#"
test "$1" = validate && exit {validation}
folder=$(grep -o 'vpc.1.0.0' stacks/catalog/vpc.yaml || echo vpc)
printf '{{"component": "%s", "workspace": "%s", "backend_type": "s3", ' "$folder" "$5"
printf '"backend": {{"bucket": "b", "key": "s.tfstate", "workspace_key_prefix": "%s"}}}}' {prefix}"#
        ),
    )
}

fn unadopted(instance: &str) -> Dir {
    let project = atmos(instance);
    project.write("components/terraform/vpc/main.tf", "");
    project
}

#[test]
fn check_reports_each_disagreement() {
    let project = unadopted("");
    with_atmos(&project, "vpc", 0)
        .reads("check --confirm")
        .ok()
        .says("described 2 of 2");
    with_atmos(&project, "other", 0)
        .refuses("check --confirm", "error[tool-disagrees]")
        .says("Atmos: s3://b/other/prod/s.tfstate");
    project
        .with_program("atmos", "echo broken >&2; exit 1")
        .refuses("check --confirm", "error[tool-disagrees]")
        .says("broken");
}

#[test]
fn a_missing_program_is_an_error() {
    let project = pinned("");
    let tools = project.beside("tools");
    tools.run("sh", "-c \"ln -s $(command -v git) git\"").ok();
    project
        .with("PATH", tools.path.display())
        .refuses("check --confirm", "`atmos` is not installed");
}

#[test]
fn adopt_writes_nothing_unless_atmos_agrees() {
    let project = unadopted("");
    with_atmos(&project, "other", 0).refuses("adopt vpc --confirm", "that was before the change");
    with_atmos(&project, "$folder", 0).refuses("adopt vpc --confirm", "that was after the change");
    with_atmos(&project, "vpc", 1).refuses("adopt vpc --confirm", "`atmos validate stacks` failed");
    with_atmos(&project, "vpc", 0)
        .vend("adopt vpc --confirm")
        .ok()
        .says("described 2 instances");
}

#[test]
fn adopt_holds_an_address_that_only_atmos_can_work_out() {
    let project = unadopted("backend: {s3: {workspace_key_prefix: !exec ./prefix}}");
    with_atmos(&project, "$folder", 0).refuses(
        "adopt vpc --confirm",
        "Atmos says that the change would move the state",
    );
}
