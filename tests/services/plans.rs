//! Plans are the team's own plans.

use crate::programs::tool;
use crate::programs::{Daemon, free_port};
use crate::support::Dir;

const RESOURCE: &str = "resource \"terraform_data\" \"a\" {}\n";
const CALL: &str = "module \"app\" {\n  source = \"../modules/app-1.0.0\"\n}\n";

fn project() -> Dir {
    let path = format!("{}:{}", tool("").display(), std::env::var("PATH").unwrap());
    let project = Dir::project()
        .with("PATH", path)
        .with("CHECKPOINT_DISABLE", 1);
    project
        .write("modules/app-1.0.0/main.tf", RESOURCE)
        .write("modules/app-1.1.0/main.tf", RESOURCE);
    project
}

fn terraform(project: &Dir, lines: &[&str]) {
    for line in lines {
        project
            .run(tool("terraform"), &format!("-chdir=dev {line}"))
            .ok();
    }
}

#[test]
fn a_gate_fails_until_it_is_told_where_the_state_is() {
    let project = project();
    let states = project.beside("states").path.display().to_string();
    project
        .write(
            "dev/main.tf",
            format!("{CALL}variable \"size\" {{}}\nterraform {{\n  backend \"local\" {{}}\n}}\n"),
        )
        .write("dev.tfvars", "size = 1\n");
    terraform(
        &project,
        &[
            &format!("init -backend-config=workspace_dir={states}"),
            "workspace new dev",
            "apply -auto-approve -var size=1",
        ],
    );
    project.remove("dev/.terraform");

    let entry = "stacks: ['*'], var_files: ['../{stage}.tfvars']";
    let promote = "promote app --to dev --plan --dry-run";
    project
        .write("vend.yaml", format!("roots: [{{{entry}}}]"))
        .vend(promote)
        .exits(1)
        .says("saw no state");
    project.vend(&format!("{promote} --allow-empty-state")).ok();
    project
        .write(
            "vend.yaml",
            format!("roots: [{{{entry}}}]\nnot_deployed: [dev]"),
        )
        .vend(promote)
        .ok();
    project.write(
        "vend.yaml",
        format!(
            "roots: [{{{entry}, workspace: '{{stage}}', backend_config: \
             ['workspace_dir={states}']}}]"
        ),
    );
    project.vend(promote).ok().omits("saw no state");
    project
        .remove("dev.tfvars")
        .vend(promote)
        .exits(1)
        .says("var file is missing");
}

#[test]
fn imports_and_forgets_are_counted_and_a_failure_hides_nothing() {
    let project = project();
    project.write("dev/main.tf", format!("{CALL}{RESOURCE}"));
    terraform(&project, &["init", "apply -auto-approve"]);
    let import = "resource \"terraform_data\" \"b\" {}\nimport {\n  to = terraform_data.b\n  id = \
                  \"b\"\n}\n";
    let forget =
        "removed {\n  from = terraform_data.a\n  lifecycle {\n    destroy = false\n  }\n}\n";
    for (text, expected) in [
        (format!("{RESOURCE}{import}"), "1 to import"),
        (forget.to_owned(), "1 to forget"),
    ] {
        project
            .write("dev/main.tf", format!("{CALL}{text}"))
            .vend("plan app --stage dev --expect-no-changes")
            .exits(1)
            .says(expected);
    }
    project.write("prod/main.tf", format!("{CALL}variable \"unset\" {{}}\n"));
    project
        .vend("plan app --all-stages")
        .exits(1)
        .says("app in prod: `terraform plan` failed")
        .says("FORGET");
}

#[test]
fn a_unit_below_the_top_is_planned_by_the_program_that_it_names() {
    let top = project().with("VEND_TERRAFORM", "false");
    let states = top.beside("states").path.display().to_string();
    top.write(
        "root.hcl",
        format!(
            "terraform_binary = \"tofu\"\nremote_state {{\n  backend = \"local\"\n  generate = {{ \
             path = \"b.tf\", if_exists = \"overwrite\" }}\n  config = {{ path = \
             \"{states}/${{get_path_from_repo_root()}}.tfstate\" }}\n}}\n"
        ),
    );
    top.write("infra/vend.yaml", "").write(
        "infra/dev/app/terragrunt.hcl",
        "include {\n  path = \"${get_repo_root()}/root.hcl\"\n}\nterraform {\n  source = \
         \"${get_repo_root()}/modules//app-1.0.0\"\n}\n",
    );
    top.run(
        tool("terragrunt"),
        "apply -auto-approve --non-interactive --working-dir infra/dev/app",
    )
    .ok();
    top.vend("-C infra plan app --stage dev --expect-no-changes")
        .ok();
}

#[test]
fn an_atmos_source_is_planned_with_the_stacks_command_and_requirements() {
    let project = project().with("VEND_TERRAFORM", "false");
    let upstream = project.repository("upstream");
    upstream.write("other.tf", "");
    upstream
        .write(
            "main.tf",
            format!("{RESOURCE}terraform {{\n  required_version = \">= 1\"\n}}\n"),
        )
        .release("v1.0.0");
    let instance = format!(
        "command: tofu, source: {{uri: 'git::file://{}', version: v1.0.0}}",
        upstream.path.display()
    );
    project.write(
        "stacks/dev.yaml",
        format!("components: {{terraform: {{net: {{{instance}}}}}}}"),
    );
    let plan = "plan net --stage dev --allow-empty-state --format json";
    assert_eq!(project.vend(plan).ok().json()["plans"][0]["create"], 1);
    project.replace(
        "stacks/dev.yaml",
        "version: v1",
        "excluded_paths: ['**/main.tf'], version: v1",
    );
    assert_eq!(project.vend(plan).ok().json()["plans"][0]["create"], 0);
    project.replace("stacks/dev.yaml", "**/main.tf", "none");
    project
        .replace(
            "stacks/dev.yaml",
            "command:",
            "required_version: '< 1', command:",
        )
        .vend(plan)
        .exits(1)
        .says("`tofu init` failed");
}

#[test]
fn a_plan_creates_no_workspace_in_an_empty_bucket() {
    let project = project().with("AWS_EC2_METADATA_DISABLED", "true");
    let store = project.beside("store");
    project.beside("store/states");
    let port = free_port();
    let mut rclone = store.command(tool("rclone"));
    let _server = Daemon::start(
        rclone.args([
            "serve",
            "s3",
            ".",
            "--addr",
            &format!("127.0.0.1:{port}"),
            "--auth-key",
            "key,secret",
        ]),
        port,
    );
    let mut settings = format!(
        "bucket = \"states\"\nkey = \"app\"\nregion = \"us-east-1\"\naccess_key = \"key\"\nsecret_key = \"secret\"\nendpoints = {{ s3 = \"http://127.0.0.1:{port}\" }}\n"
    );
    for switch in [
        "use_path_style",
        "skip_credentials_validation",
        "skip_requesting_account_id",
        "skip_metadata_api_check",
        "skip_s3_checksum",
    ] {
        settings += &format!("{switch} = true\n");
    }
    project.write(
        "dev/main.tf",
        format!("terraform {{\nbackend \"s3\" {{\n{settings}}}\n}}\n{CALL}"),
    );
    project.write("vend.yaml", "roots: [{stacks: [dev], workspace: live}]\n");
    project
        .vend("plan app --stage dev --allow-empty-state")
        .ok();
    assert_eq!(store.list(""), "");
    terraform(
        &project,
        &["init", "workspace new live", "apply -auto-approve"],
    );
    project
        .vend("plan app --stage dev --expect-no-changes")
        .ok();
}
