//! `docs/guides/atmos.md`, with real Terraform and an S3 server.

use serde_json::{Value, json};

use crate::programs::{Daemon, free_port, tool};
use crate::support::guide::follow;
use crate::support::{Dir, Run};

/// Runs Terraform for a stage as Atmos would: in its folder, with a generated backend, in its
/// workspace.
fn terraform(project: &Dir, port: u16, stage: &str, line: &str) -> Run {
    let status = project.vend("status --format json").ok().json();
    let instance = status["instances"]
        .as_array()
        .unwrap()
        .iter()
        .find(|instance| instance["stage"] == stage)
        .unwrap();
    let text = |key: &str| instance[key].as_str().unwrap();
    let [_, _, bucket, prefix, _, key] = text("state").split('/').collect::<Vec<_>>()[..] else {
        panic!("{instance}")
    };
    let mut backend = json!({"bucket": bucket, "key": key, "workspace_key_prefix": prefix, "region": "us-east-1", "access_key": "dummy", "secret_key": "dummysecret",
        "endpoints": {"s3": format!("http://127.0.0.1:{port}")}});
    for flag in [
        "use_path_style",
        "skip_credentials_validation",
        "skip_requesting_account_id",
        "skip_metadata_api_check",
        "skip_s3_checksum",
    ] {
        backend[flag] = Value::Bool(true);
    }
    let folder = project
        .beside(&format!("project/components/terraform/{}", text("folder")))
        .with("CHECKPOINT_DISABLE", 1)
        .with("AWS_EC2_METADATA_DISABLED", true);
    folder.write(
        "backend.tf.json",
        json!({"terraform": {"backend": {"s3": backend}}}).to_string(),
    );
    folder
        .run(tool("terraform"), "init -input=false -reconfigure")
        .ok();
    folder
        .run(
            tool("terraform"),
            &format!("workspace select -or-create {}", text("workspace")),
        )
        .ok();
    folder.run(tool("terraform"), &format!("{line} -no-color -input=false"))
}

#[test]
fn adopting_changes_no_plan_and_promoting_changes_only_devs() {
    let project = Dir::project();
    let port = free_port();
    let storage = project.beside("s3/state").beside("s3");
    let _s3 = Daemon::start(
        storage.command(tool("rclone")).args([
            "-q",
            "serve",
            "s3",
            ".",
            "--addr",
            &format!("127.0.0.1:{port}"),
            "--auth-key",
            "dummy,dummysecret",
        ]),
        port,
    );
    let upstream = project.repository("upstream");
    for version in ["1.0.0", "1.1.0"] {
        upstream
            .write(
                "main.tf",
                format!("resource \"terraform_data\" \"vpc\" {{\n  input = \"{version}\"\n}}\n"),
            )
            .release(version);
    }
    let source = format!("git::{}?ref={{{{.Version}}}}", upstream.path.display());
    project.write(
        "vendor.yaml",
        format!(
            "spec:\n  sources:\n    - {{component: vpc, source: '{source}', version: 1.0.0, \
             targets: [components/terraform/vpc]}}\n"
        ),
    );
    project.write(
        "atmos.yaml",
        "base_path: ./\ncomponents: {terraform: {base_path: components/terraform, \
         auto_generate_backend_file: true}}\nstacks: {base_path: stacks, included_paths: ['*'], \
         name_pattern: '{stage}'}\n",
    );
    project.write(
        "stacks/catalog/vpc.yaml",
        "terraform: {backend_type: s3, backend: {s3: {bucket: state, key: \
         terraform.tfstate}}}\ncomponents:\n  terraform:\n    vpc: {}\n",
    );
    project
        .write(".gitignore", ".terraform/\nbackend.tf.json\n")
        .vend("pull")
        .ok();
    let stages = ["dev", "staging", "prod"];
    for stage in stages {
        terraform(
            project.write(
                &format!("stacks/{stage}.yaml"),
                format!("import: [catalog/vpc]\nvars: {{stage: {stage}}}\n"),
            ),
            port,
            stage,
            "apply -auto-approve",
        )
        .ok();
    }
    let states = storage.list("state");
    assert_eq!(
        states,
        "vpc/dev/terraform.tfstate vpc/prod/terraform.tfstate vpc/staging/terraform.tfstate"
    );

    let sections: Vec<&str> = include_str!("../../docs/guides/atmos.md")
        .split("\n## ")
        .collect();
    follow(&project, sections[1]);
    follow(&project, sections[2]);
    for stage in &stages {
        terraform(&project, port, stage, "plan -detailed-exitcode").ok();
    }
    follow(&project, sections[3]);
    terraform(&project, port, "dev", "plan -detailed-exitcode")
        .exits(2)
        .says("0 to add, 1 to change, 0 to destroy");
    for stage in &stages[1..] {
        terraform(&project, port, stage, "plan -detailed-exitcode").ok();
    }
    assert_eq!(storage.list("state"), states);
}
