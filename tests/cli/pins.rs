//! Where a pin is written, and what stops a move.

use crate::fixtures::{A, ATMOS, B, C, S3};
use crate::support::Dir;

fn with_catalog(catalog: &str, stack: &str) -> Dir {
    let project = Dir::staged(&[]);
    project
        .write(
            "atmos.yaml",
            format!("{ATMOS}templates: {{settings: {{enabled: true}}}}\n"),
        )
        .write("stacks/catalog/vpc.yaml", format!("{S3}{catalog}"));
    for stage in ["dev", "prod"] {
        project.write(
            &format!("stacks/{stage}/a.yaml"),
            format!("import: [catalog/vpc]\n{stack}"),
        );
    }
    project
}

fn vpc(body: &str) -> String {
    format!("components:\n  terraform:\n    vpc:\n      {body}\n")
}

#[test]
fn only_the_pin_changes() {
    for text in [
        "\u{feff}# é\r\ncomponents:\r\n    terraform:\r\n        vpc:\r\n            \
         metadata:\r\n                component:   'vpc/1.9.0'   # vpc/1.9.x\r\n",
        "components: {terraform: {vpc: {vars: {tags: {component: vpc}}, metadata: {component: \
         \"vpc/1.9.0\"}}}}",
        "components:\n  terraform:\n    vpc:\n      vars: {id: !terraform.output a b}\n      \
         metadata:\n        component: &pin vpc/1.9.0\n    twin: {metadata: {component: *pin}}\n",
    ] {
        let project = Dir::staged(&[]);
        project.write("stacks/dev.yml", text).take(&["dev"], &[B]);
        assert_eq!(project.read("stacks/dev.yml"), text.replace(A, B));
    }
}

#[test]
fn a_shared_line_is_overridden_even_for_the_last_stage() {
    let project = with_catalog(&vpc("metadata: {name: vpc, component: vpc/1.9.0}"), "");
    project.take(&["dev"], &[B]);
    assert_eq!(
        project.read("stacks/dev/a.yaml"),
        format!(
            "import: [catalog/vpc]\n{}",
            vpc(&format!("metadata:\n        component: vpc/{B}"))
        )
    );
    assert_eq!(project.on("prod"), A);
    assert_eq!(
        project.take(&["prod"], &[B]).read("stacks/prod/a.yaml"),
        project.read("stacks/dev/a.yaml")
    );
    assert_eq!(project.on("prod"), B);
}

#[test]
fn an_alias_is_overridden_and_its_anchor_is_protected() {
    let project = Dir::staged(&[]);
    let text = "components:\n  terraform:\n    a: {metadata: {component: &pin vpc/1.9.0}}\n    b: \
                {metadata: {component: *pin}}\n";
    project
        .write("stacks/dev.yaml", text)
        .refuses("promote vpc --to dev --instance a", "stacks/dev.yaml:3");
    project.vend("promote vpc --to dev --instance b").ok();
    assert_eq!(
        project.read("stacks/dev.yaml"),
        text.replace("*pin", "vpc/2.0.0")
    );
}

#[test]
fn an_anchor_that_also_feeds_a_variable_stays() {
    let project = Dir::staged(&[]);
    let text = format!(
        "vars: {{label: &pin vpc/1.9.0}}\n{}",
        vpc("metadata: {component: *pin}")
    );
    project.write("stacks/dev.yaml", &text).take(&["dev"], &[C]);
    assert_eq!(
        project.read("stacks/dev.yaml"),
        text.replace("*pin", "vpc/2.0.0")
    );
}

#[test]
fn an_heir_is_not_taken_along() {
    let project = Dir::staged(&[]);
    project.write(
        "stacks/dev.yaml",
        vpc("metadata: {component: vpc/1.9.0}") + "    heir: {metadata: {inherits: [vpc]}}\n",
    );
    project.refuses("promote vpc --to dev --instance vpc", "heir in dev");
    project.vend("promote vpc --to dev").ok();
    assert_eq!(project.on("dev"), format!("{C} {C}"));
}

#[test]
fn a_computed_pin_is_overridden_from_afar_and_refused_at_home() {
    let computed =
        vpc("vars: {rel: '1.9'}\n      metadata: {name: vpc, component: 'vpc/{{ .vars.rel }}.0'}");
    assert_eq!(
        with_catalog(&computed, "").take(&["dev"], &[B]).on("prod"),
        A
    );
    with_catalog("", &computed)
        .refuses("promote vpc --to dev", "stacks/dev/a.yaml:6")
        .says("component: vpc/1.9.0");
    with_catalog("", &vpc("metadata: {component: !exec echo vpc/1}"))
        .refuses("promote vpc --to dev", "stacks/dev/a.yaml:5");
}

#[test]
fn a_literal_pin_in_a_template_file_is_edited_there() {
    let project = Dir::staged(&[]);
    let text = format!(
        "{{{{ range list 1 2 }}}}# é\n{{{{ end }}}}\n{}",
        vpc("metadata: {component: vpc/1.9.0}")
    );
    project
        .write("stacks/dev/a.yaml.tmpl", &text)
        .take(&["dev"], &[B]);
    assert_eq!(project.read("stacks/dev/a.yaml.tmpl"), text.replace(A, B));
}

#[test]
fn source_pins_move_and_stay_text() {
    for (before, after) in [
        (
            "source: {uri: github.com/a/b//vpc, version: 1.9.0}",
            "source: {uri: github.com/a/b//vpc, version: \"1.10\"}",
        ),
        (
            "source: 'github.com/a/b//vpc?ref=1.9.0&depth=1'",
            "source: 'github.com/a/b//vpc?ref=1.10&depth=1'",
        ),
    ] {
        let project = with_catalog(
            "",
            &vpc(&format!(
                "{before}\n      provision: {{workdir: {{enabled: true}}}}"
            )),
        );
        project.vend("promote vpc@1.10 --to dev --offline").ok();
        project.vend("promote vpc --to prod --offline").ok();
        assert!(project.read("stacks/prod/a.yaml").contains(after));
    }
}

#[test]
fn a_move_that_changes_the_state_address_is_refused_even_as_a_hotfix() {
    let project = with_catalog(
        "",
        &vpc("metadata: {component: vpc/1.9.0}\n      settings: {workspace_key_prefix: vpc}"),
    );
    let refusal = project.refuses(
        "promote vpc@2.0.0 --to dev --hotfix --reason now",
        "would change the state address",
    );
    refusal
        .says("s3://b/vpc-1.9.0/dev-a-vpc/s.tfstate")
        .says("s3://b/vpc-2.0.0/dev-a-vpc/s.tfstate")
        .says("vend adopt vpc");
    project
        .vend("status")
        .ok()
        .says("never reads `settings.workspace_key_prefix`");
}

#[test]
fn an_unknown_address_passes_unless_it_refers_to_the_folder() {
    let with_prefix = |prefix: &str| {
        with_catalog(
            "",
            &vpc(&format!(
                "metadata: {{component: vpc/1.9.0}}\n      backend:\n        s3:\n          \
                 workspace_key_prefix: {prefix}"
            )),
        )
    };
    let project = with_prefix("!store ssm prefix");
    assert!(project.instances()[0]["state"].is_null());
    project.take(&["dev"], &[B]);
    with_prefix("!exec echo {{ .component }}")
        .refuses("promote vpc --to dev", "would change the state address");
    with_prefix("'{{ strings.Slug .component }}'")
        .refuses("promote vpc --to dev", "refers to the folder");
}

#[test]
fn local_state_stops_a_move_only_when_it_exists() {
    let project = Dir::three_stages();
    project.write(
        "components/terraform/vpc/1.9.0/terraform.tfstate.d/x/terraform.tfstate",
        "{}",
    );
    project.refuses("promote vpc --to dev", "-migrate-state");
}

#[test]
fn a_backend_that_the_folder_declares_counts() {
    let project = Dir::three_stages();
    for version in [A, B] {
        project.write(
            &format!("components/terraform/vpc/{version}/backend.tf"),
            format!("terraform {{\n  backend \"s3\" {{\n    key = \"{version}\"\n  }}\n}}\n"),
        );
    }
    project.refuses(&format!("promote vpc@{B} --to dev"), "different backends");
    project.refuses(&format!("promote vpc@{C} --to dev"), "state address");
}

#[test]
fn a_folder_that_differs_from_the_lock_is_refused() {
    let (project, _upstream) = Dir::vendored();
    project.vend(&format!("pull vpc@{B}")).ok();
    project
        .write(&format!("components/terraform/vpc/{B}/main.tf"), "edited")
        .refuses("promote vpc --to dev", "main.tf")
        .says("--force");
}

#[test]
fn a_version_relocked_with_other_files_does_not_go_on() {
    let (project, upstream) = Dir::vendored();
    project.vend(&format!("pull vpc@{B}")).ok();
    upstream.write("vpc/main.tf", "other").release(B);
    project
        .take(&["dev"], &[B])
        .remove("vend.lock")
        .remove("components")
        .vend("pull")
        .ok();
    project.refuses(
        "promote vpc --to staging",
        "no longer has the files that dev took",
    );
}

#[test]
fn a_symlinked_stack_is_not_replaced() {
    let project = Dir::staged(&[("catalog/real", A)]);
    std::os::unix::fs::symlink("catalog/real.yaml", project.path.join("stacks/dev.yaml")).unwrap();
    project.refuses("promote vpc --to dev", "symlink");
}
