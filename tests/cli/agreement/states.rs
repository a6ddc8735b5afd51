//! Which backend an Atmos instance's runs use.

use super::{CATALOG, atmos, pinned};
use crate::support::Dir;

const OLD: &str = "components/terraform/vpc/1.0.0";
const COMMITTED: &str = r#"{"terraform": {"backend": {"s3": {"bucket": "own", "key": "k"}}}}"#;

fn without_generation(project: &Dir) -> &Dir {
    project.replace("atmos.yaml", ", auto_generate_backend_file: true", "")
}

#[test]
fn a_backend_that_atmos_does_not_write_is_not_in_effect() {
    let project = pinned("");
    assert_eq!(project.in_dev("state"), "s3://b/vpc/dev-vpc/s.tfstate");
    let local = format!("{OLD}/terraform.tfstate.d/dev-vpc/terraform.tfstate");
    assert_eq!(without_generation(&project).in_dev("state"), local);
    project
        .vend("check")
        .ok()
        .says("warning[unwritten-backend]");
    project
        .write(&local, "{}")
        .refuses("promote vpc --to dev", "leave the local state");
}

#[test]
fn a_committed_backend_must_be_in_the_next_folder_too() {
    let project = pinned("");
    without_generation(&project).write(&format!("{OLD}/backend.tf.json"), COMMITTED);
    assert_eq!(project.in_dev("state"), "s3://own/env:/dev-vpc/k");
    project.refuses("promote vpc --to dev", "declare different backends");
    project
        .commit("Start")
        .replace(CATALOG, "1.0.0", "2.0.0")
        .vend("check --base HEAD")
        .exits(1)
        .says("error[state-changed]");
}

#[test]
fn a_committed_backend_follows_into_each_version() {
    let project = atmos("");
    without_generation(&project)
        .write("components/terraform/vpc/main.tf", "")
        .write("components/terraform/vpc/backend.tf.json", COMMITTED);
    for line in ["adopt vpc", "pull vpc@1.1.0", "promote vpc --to dev"] {
        project.vend(line).ok();
        assert_eq!(project.in_dev("state"), "s3://own/env:/dev/k", "{line}");
    }
}

#[test]
fn a_backend_that_git_ignores_is_no_change() {
    let project = pinned("");
    without_generation(&project)
        .write(".gitignore", "backend.tf.json\n")
        .commit("Start");
    project
        .write(&format!("{OLD}/backend.tf.json"), COMMITTED)
        .vend("check --base HEAD")
        .ok();
}

#[test]
fn an_override_file_wins_over_the_stack() {
    let project = pinned("");
    project.write(&format!("{OLD}/a_override.tf.json"), COMMITTED);
    assert_eq!(project.in_dev("state"), "s3://own/env:/dev-vpc/k");
    project.refuses("promote vpc --to dev", "would change the state address");
}

#[test]
fn a_generated_backend_counts() {
    for content in [
        "{terraform: {backend: {local: {workspace_dir: '/s/{{ .component }}'}}}}",
        r#""terraform {\n backend \"local\" {\n workspace_dir = \"/s/{{ .component }}\"\n }\n}\n""#,
    ] {
        let project = pinned(&format!("generate: {{a_override.tf: {content}}}"));
        project.replace(
            "atmos.yaml",
            "auto_generate_",
            "auto_generate_files: true, auto_generate_",
        );
        assert_eq!(
            project.in_dev("state"),
            "/s/vpc/1.0.0/dev-vpc/terraform.tfstate"
        );
        project.refuses("promote vpc --to dev", "would change the state address");
    }
}

#[test]
fn what_is_not_known_shows_as_such() {
    for prefix in [r#"{{ camelcase "a_b" }}"#, "{{ .vars.nope }}"] {
        let project = pinned(&format!(
            "backend: {{s3: {{workspace_key_prefix: '{prefix}'}}}}"
        ));
        assert_eq!(project.in_dev("state"), "null");
        assert_eq!(
            project.in_dev("partial_state"),
            format!("s3://b/{prefix}/dev-vpc/s.tfstate")
        );
    }
}

#[test]
fn sprig_counts_only_where_it_is_enabled() {
    let project = pinned(r#"backend: {s3: {workspace_key_prefix: '{{ title "net" }}'}}"#);
    assert_eq!(project.in_dev("state"), "s3://b/Net/dev-vpc/s.tfstate");
    assert_eq!(
        project
            .replace("atmos.yaml", "sprig:", "gomplate:")
            .in_dev("state"),
        "null"
    );
}

#[test]
fn an_include_reads_hcl() {
    let project = pinned("backend: {s3: {bucket: !include values.tfvars .bucket}}");
    assert_eq!(
        project
            .write("values.tfvars", "bucket = \"own\"\n")
            .in_dev("state"),
        "s3://own/vpc/dev-vpc/s.tfstate"
    );
}

#[test]
fn a_locked_instance_is_not_waited_for() {
    let project = pinned("");
    project.write(
        "stacks/dev/b.yaml",
        "name: dev-b\nimport: [catalog/vpc]\nvars: {stage: dev}\ncomponents: {terraform: {vpc: \
         {metadata: {locked: true}}}}\n",
    );
    project.vend("promote vpc --to dev --stack dev").ok();
    project.vend("promote vpc --to prod").ok();
    assert_eq!(project.on("prod"), "2.0.0");
}

#[test]
fn a_slash_that_a_template_brings_stays_in_the_workspace() {
    let project = atmos("metadata: {component: a/b, terraform_workspace: 'x/{{ .component }}'}");
    assert_eq!(project.in_dev("workspace"), "x-a/b");
}
