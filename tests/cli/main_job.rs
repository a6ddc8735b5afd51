//! Pull, promote, roll back and read the history, as in the README.

use serde_json::json;

use crate::fixtures::{A, ATMOS, B, S3, manifest};
use crate::support::Dir;

#[test]
fn a_version_travels_from_upstream_to_prod_and_back() {
    let project = Dir::three_stages();
    let upstream = project.remove("components").upstream();
    project.git(&format!(
        "config --global url.{}.insteadOf https://github.com/acme/modules.git",
        upstream.path.display()
    ));
    let written = manifest(&[&format!(
        "component: vpc, source: 'github.com/acme/modules.git//vpc?ref={{{{.Version}}}}', \
         version: {A}, targets: ['components/terraform/vpc/{{{{.Version}}}}']"
    )]);
    project.write("vendor.yaml", &written).vend("pull").ok();
    project.vend(&format!("pull vpc@{B}")).ok();
    project.reads("pull").ok().says("Nothing to do");
    assert_eq!(project.read("vendor.yaml"), written);
    assert_eq!(
        project.list("components/terraform/vpc"),
        format!("{B}/README.md {B}/main.tf {A}/README.md {A}/main.tf")
    );

    project.commit("Vendor");
    for stage in ["dev", "staging", "prod"] {
        project
            .vend(&format!(
                "-C stacks/dev promote vpc --to {stage} --reason \"Add IPv6\""
            ))
            .ok();
    }
    assert_eq!(
        project.git("diff --numstat"),
        "1\t1\tstacks/dev/a.yaml\n1\t1\tstacks/prod/a.yaml\n1\t1\tstacks/staging/a.yaml"
    );
    project.vend("rollback vpc --stage prod").ok();
    assert_eq!(project.git("diff stacks/prod"), "");

    let history = project
        .vend("history vpc --stage prod --format json")
        .json();
    let rollback = &history["history"][0];
    let day = &history["history"][0]["time"].as_str().unwrap()[..10];
    assert_eq!(
        (&rollback["kind"], &rollback["author"]),
        (
            &json!("rollback"),
            &json!("Tester <tester@example.invalid>")
        )
    );
    let page = project.read("docs/version-history/vpc.md");
    assert!(
        page.contains(&format!(
            "## Production\n\n- {A} - {day} - Rolled back from {B}\n- {B} - {day} - Add IPv6\n- \
             {A} - {day} - Starting version\n\n## Staging\n"
        )),
        "{page}"
    );
}

#[test]
fn status_has_the_documented_json() {
    let project = Dir::project();
    project.write(
        "atmos.yaml",
        ATMOS.replace(
            "stacks: {",
            "stacks: {name_pattern: '{stage}-{environment}', ",
        ),
    );
    project.write(
        "stacks/prod/ue1.yaml",
        format!(
            "vars: {{stage: production, environment: ue1}}\n{S3}components:\n  terraform:\n    \
             vpc:\n      metadata: {{name: vpc, component: vpc/v1.12.3}}\n    base: {{metadata: \
             {{type: abstract}}}}\n  helmfile:\n    app: {{}}\n"
        ),
    );
    let status = project.vend("status --format json").ok().json();
    let expected = json!([
        {"stack": "production-ue1", "stage": "prod", "pipeline": null, "type": "helmfile", "instance": "app", "component": "app", "version": null, "applied": null,
         "folder": "app", "pin": null, "workspace": null, "state": null, "partial_state": null},
        {"stack": "production-ue1", "stage": "prod", "pipeline": null, "type": "terraform", "instance": "vpc", "component": "vpc", "version": "v1.12.3", "applied": null,
         "folder": "vpc/v1.12.3", "pin": {"file": "stacks/prod/ue1.yaml", "line": 6}, "workspace": "production-ue1-vpc",
         "state": "s3://b/vpc/production-ue1-vpc/s.tfstate", "partial_state": null},
    ]);
    assert_eq!(
        (&status["instances"], &status["problems"]),
        (&expected, &json!([]))
    );
}

#[test]
fn status_is_an_aligned_matrix_with_the_next_command() {
    let project = Dir::three_stages();
    project.take(&["dev"], &[B]);
    let expected = "\
COMPONENT  dev                   staging         prod
vpc        1.10.0 (2.0.0 ready)  1.9.0 (owes 1)  1.9.0 (1 behind)

Next
  vend promote vpc --to dev      # takes 2.0.0
  vend promote vpc --to staging  # takes 1.10.0

vend manages 3 of 3 pins.
";
    assert_eq!(project.vend("status").ok().stdout, expected);
    project.vend("status --color always").says("\u{1b}[");
    project
        .vend("status vpc --stacks")
        .says("stacks/prod/a.yaml:5");
}

#[test]
fn status_shows_the_rest_when_a_stack_is_broken() {
    let project = Dir::three_stages();
    let status = project
        .write("stacks/prod/b.yaml", "import: [nowhere]\n")
        .vend("status --format json")
        .exits(1)
        .json();
    assert_eq!(status["instances"].as_array().unwrap().len(), 3);
    assert_eq!(
        (
            &status["problems"][0]["file"],
            &status["problems"][0]["line"]
        ),
        (&json!("stacks/prod/b.yaml"), &json!(1))
    );
    project.refuses("promote vpc --to dev", "import `nowhere` matches no file");
    project
        .write("vend.yaml", "ignore: [stacks/prod/b.yaml]\n")
        .vend("promote vpc --to dev")
        .ok();
}

#[test]
fn a_page_that_someone_wrote_is_not_overwritten() {
    let project = Dir::three_stages();
    project
        .write("docs/version-history/vpc.md", "My notes\n")
        .refuses("promote vpc --to dev", "--force");
    project
        .write("vend.yaml", "history: {markdown: log}\n")
        .vend("promote vpc --to dev")
        .ok();
    assert_eq!(project.list("log"), "vpc.md");
}

#[test]
fn status_offers_a_rollback_from_a_rejected_version_only_if_there_is_one() {
    let project = Dir::three_stages();
    project
        .take(&["dev"], &[B])
        .vend(&format!("reject vpc@{A}..2.0.0 --reason bad"))
        .ok();
    project
        .vend("status")
        .ok()
        .says("vend rollback vpc --stage dev")
        .omits("--stage prod")
        .says("prod needs a newer");
}

#[test]
fn a_hotfix_is_no_finding_once_the_stages_before_have_passed_it() {
    let project = Dir::three_stages();
    project
        .vend(&format!(
            "promote vpc@{B} --to prod --hotfix --reason urgent"
        ))
        .ok();
    project
        .take(&["dev"], &[B])
        .vend("check")
        .says("as a hotfix");
    project
        .take(&["staging"], &[B])
        .vend("check")
        .omits("as a hotfix");
}

#[test]
fn the_rest_of_a_first_stage_is_sent_after_its_canary() {
    let project = Dir::staged(&[("dev/a", A), ("dev/b", A)]);
    project
        .vend(&format!("promote vpc@{B} --to dev --stack dev/a"))
        .ok()
        .says(&format!("then: vend promote vpc@{B} --to dev"));
}
