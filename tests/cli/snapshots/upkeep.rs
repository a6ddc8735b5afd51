//! Vendoring, and getting a project ready.

use super::transcript::play;
use crate::fixtures::{A, ATMOS, B, S3, manifest};
use crate::support::Dir;

fn with_upstream() -> Dir {
    let project = Dir::three_stages();
    project.remove("components").upstream();
    project
}

#[test]
fn pull_and_verify() {
    play("pull", with_upstream, |story| {
        story.vend("verify");
        story.vend("status");
        story.vend("pull --frozen");
        story.vend("pull --offline");
        story.vend("pull");
        story.vend("pull vpc");
        story.vend("pull --tags none");
        story.vend("pull vpc@1.9.1");
        story
            .project
            .write("components/terraform/vpc/1.9.0/mine.tf", "# mine\n");
        story.vend("pull vpc@1.10.0");
        story.show("vend.lock");
        story.vend("verify vpc");
        story
            .project
            .write("components/terraform/vpc/1.10.0/main.tf", "# edited\n");
        story
            .project
            .remove("components/terraform/vpc/1.9.0/README.md");
        story.vend("verify");
        story.vend("check");
        story.vend("promote vpc --to dev");
        story.vend("pull");
        story.vend("pull --force --dry-run");
        story.vend("cache dir");
        story.vend("cache clean --dry-run");
        story.vend("cache clean");
        story.project.write(
            "vendor.yaml",
            manifest(&["source: 's3::https://me:hush@host/a', tragets: [x], targets: [x]"]),
        );
        story.vend("pull");
        story.project.remove("vendor.yaml").remove("vend.lock");
        story.vend("pull");
    });
}

#[test]
fn outdated_update_and_prune() {
    play("upkeep", with_upstream, |story| {
        story.project.vend("pull").ok();
        story.vend("outdated");
        story.vend("outdated vpx");
        story.vend("update vpc@1.10.0");
        story.vend("update");
        story.vend("update vpc");
        story.vend("prune");
        story.project.vend(&format!("pull vpc@{B}")).ok();
        story
            .project
            .vend(&format!("reject vpc@{B} --reason Bad"))
            .ok();
        story
            .project
            .write("components/terraform/vpc/1.10.0/mine.tf", "");
        story
            .project
            .write("components/terraform/vpc/1.10.0/main.tf", "# edited\n");
        story.vend("prune");
        story.vend("prune vpc --force");
        story
            .project
            .write("stacks/prod/a.yaml", "import: [nowhere]\n");
        story.vend("prune");
        story.vend("outdated");
    });
}

/// A project as Atmos has it before vend: one unversioned folder, and one written here.
fn unversioned() -> Dir {
    let project = Dir::project();
    project.upstream();
    project
        .replace("vendor.yaml", "vpc/{{.Version}}'", "vpc'")
        .write("atmos.yaml", ATMOS);
    project.write("components/terraform/app/main.tf", "# app\n");
    project.write(
        "stacks/catalog/all.yaml",
        format!("{S3}components:\n  terraform:\n    vpc: {{}}\n    app: {{}}\n"),
    );
    for stage in ["dev", "prod", "sandbox"] {
        project.write(
            &format!("stacks/{stage}/a.yaml"),
            format!("import: [catalog/all]\nvars: {{stage: {stage}}}\n"),
        );
    }
    project.vend("pull").ok();
    project
}

#[test]
fn init_and_adopt() {
    play("adopt", unversioned, |story| {
        story.vend("status");
        story.vend("init --dry-run");
        story.vend("init --ci gitlab");
        story.vend("init");
        story.vend("promote vpc --to dev");
        story.vend("rollback vpc --stage dev");
        story.vend("adopt vpc@2.0.0");
        story.vend("adopt");
        story.vend(&format!("adopt vpc@{A}"));
        story.vend("adopt --all");
        story.vend("adopt app");
        for file in [
            "vendor.yaml",
            "stacks/catalog/all.yaml",
            "stacks/prod/a.yaml",
            ".vend/history/app/prod.jsonl",
        ] {
            story.show(file);
        }
        story.vend("status");
    });
}

#[test]
fn an_empty_folder() {
    play("empty", Dir::project, |story| {
        for line in [
            "status",
            "init",
            "check",
            "history",
            "outdated",
            "promote vpc --to dev",
            "completions nu",
        ] {
            story.vend(line);
        }
        story.vend_once("--help");
        story.vend_once("completions man");
        story.vend_once("completions fish");
    });
}
