//! Terraform roots and Terragrunt units.

use super::transcript::{plan_to, play, with_scripted_terraform};
use crate::support::Dir;

const PROVIDER_LOCK: &str = "provider \"registry.terraform.io/hashicorp/aws\" {\n  version = \
                             \"5.1.0\"\n  constraints = \"~> 5.0\"\n  hashes = [\"h1:a\"]\n}\n";

/// Roots for dev and prod, and a unit for staging, that call one module from git.
fn roots() -> Dir {
    let project = with_scripted_terraform(&Dir::project());
    let date = "2024-01-15T12:00:00Z";
    let upstream = project
        .repository("modules.git")
        .with("GIT_AUTHOR_DATE", date)
        .with("GIT_COMMITTER_DATE", date);
    upstream
        .write("vpc/main.tf", "variable \"size\" { default = 1 }\n")
        .release("v1.0.0");
    upstream
        .write("vpc/main.tf", "variable \"size\" { default = 2 }\n")
        .release("v1.1.0");
    project.git(&format!(
        "config --global url.{}.insteadOf https://host.invalid/modules.git",
        upstream.path.display()
    ));
    let source = "source = \"git::https://host.invalid/modules.git//vpc?ref=v1.0.0\"";
    for stage in ["dev", "prod"] {
        project.write(
            &format!("envs/{stage}/main.tf"),
            format!("module \"vpc\" {{\n  {source}\n  size = 1\n}}\n"),
        );
    }
    project.write(
        "envs/staging/vpc/terragrunt.hcl",
        format!("terraform {{\n  {source}\n}}\n"),
    );
    project
}

#[test]
fn remote_modules() {
    play("roots", roots, |story| {
        story.project.commit("Start");
        story.vend("outdated");
        story.vend("promote vpc --to dev");
        story.vend("pull");
        story.vend("update vpc");
        story.vend("diff vpc v1.0.0 v1.1.0");
        plan_to(&story.project, &[&["update"]]);
        story.land("promote vpc@v1.1.0 --to dev --plan");
        story.show("../tools/seen");
        story.land("promote vpc --to staging --offline");
        story.vend("status --stacks");
        story.vend("rollout vpc");
        story
            .project
            .beside("modules.git")
            .write("vpc/main.tf", "")
            .release("v1.1.0");
        story.vend("promote vpc --to prod");
        story.vend("consumers vpc@v1.1.0");
        story.vend("consumers db");
    });
}

#[test]
fn loose_pins_and_providers() {
    play("providers", Dir::project, |story| {
        let providers = "terraform {\n  required_providers {\n    aws = { version = \"~> 5.0\" \
                         }\n    tls = { version = \">= 4\" }\n  }\n}\nresource \"random_id\" \
                         \"a\" {}\n";
        let modules = "module \"a\" {\n  source = \"acme/a/aws\"\n  version = \"~> 1.0\"\n}\n\
                       module \"b\" {\n  source = \"git::https://host.invalid/b.git?ref=main\"\n}\n\
                       module \"c\" {\n  source = \"acme/c/aws\"\n}\n";
        let shared = "module \"shared\" {\n  source = \"../../modules/shared\"\n}\n";
        story
            .project
            .write("modules/shared/main.tf", "")
            .write("envs/dev/modules.tf", modules);
        story
            .project
            .write("envs/dev/main.tf", format!("{providers}{shared}"))
            .write("envs/prod/main.tf", shared);
        for stage in ["dev", "prod"] {
            story
                .project
                .write(&format!("envs/{stage}/.terraform.lock.hcl"), PROVIDER_LOCK);
        }
        story
            .project
            .write("vend.yaml", "platforms: [linux_amd64, darwin_arm64]\n")
            .commit("Start");
        story.vend("status");
        story.vend("promote a@1.2.0 --to dev");
        story.vend("consumers a@1.2.0");
        story.vend("rollout --provider aws@5.2.0");
        story.vend("rollout --provider aws@6.0.0");
        story.vend("rollout --provider google@6.0.0");
        story
            .project
            .replace("envs/dev/.terraform.lock.hcl", "5.1.0", "6.0.0");
        story
            .project
            .write("modules/shared/main.tf", "output \"a\" { value = 1 }\n");
        story.vend("check --base HEAD");
    });
}
