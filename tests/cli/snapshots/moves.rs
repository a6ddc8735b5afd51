//! Moving pins, and all that reads their history.

use super::transcript::{Transcript, plan_to, play, with_scripted_terraform};
use crate::fixtures::{A, ATMOS, B, C, S3};
use crate::support::Dir;
use crate::support::rollout::{Host, set_up, tip};
use crate::support::stand_in::StandIn;

fn four_stacks() -> Dir {
    Dir::staged(&[
        ("dev/a", A),
        ("staging/a", A),
        ("staging/b", A),
        ("prod/a", A),
    ])
}

#[test]
fn promote() {
    play("promote", four_stacks, |story| {
        story.project.commit("Start");
        story.vend("promote vpc --to staging");
        story.vend("promote vpc@1.10.0 --to prod");
        story.vend("promote vpx --to dev");
        story.vend("promote vpc --to deb");
        story.vend("promote vpc@1.11.0 --to dev");
        story.vend("promote vpc --from dev --to prod");
        story.vend("promote vpc --from prod");
        story.vend("promote vpc --to dev --stack nowhere");
        story.vend("promote vpc");
        story.vend("promote vpc --to dev --format csv");
        story.vend("promote vpc@1.10.0 --to dev --dry-run");
        story.land("promote vpc@1.10.0 --to dev --reason \"New subnets\"");
        story.land("promote vpc --to dev --quiet");
        story.vend("promote vpc@1.9.0 --to dev");
        story.vend("promote vpc@2.0.0 --to staging");
        story.land("promote vpc --from dev --stack staging/a");
        story.vend("promote vpc --to prod");
        story.vend("promote --all --to prod");
        story.vend("status");
        story.land("promote --all --to staging");
        story.vend("promote --all --to dev");
        story.project.write(
            "vend.yaml",
            "stages: [dev, {name: staging, soak: 36500d}, prod]\n",
        );
        story.vend("promote vpc --to prod");
        story.vend("promote --all --to prod");
        story.vend("status --stacks");
        story.land("promote vpc@2.0.0 --to prod --hotfix --reason \"Open port\"");
        story.vend("check");
        story.show(".vend/history/vpc/prod.jsonl");
        story.show("docs/version-history/vpc.md");
    });
}

#[test]
fn rollback_and_reject() {
    play("rollback", four_stacks, |story| {
        story
            .project
            .commit("Start")
            .take(&["dev", "staging"], &[B])
            .commit("Promote")
            .take(&["dev", "staging"], &[C])
            .commit("Promote");
        story.vend("rollback vpc --stage prod");
        story.vend("rollback vpc@2.0.0 --stage prod");
        story.vend("rollback vpc --stage dev --dry-run");
        story.land("rollback vpc --stage dev --reason Flaps");
        story.vend("promote vpc --to dev");
        story.vend("reject vpc --reason Bad");
        story.vend("reject vpc@3.0.0 --reason Bad");
        story.vend("reject vpc@2.0.0..1.10.0 --reason Bad");
        story.land("reject vpc@1.10.0..2.0.0 --reason \"Bad <b> & 'worse'\"");
        story.vend("reject vpc@2.0.0 --reason Again");
        story.vend("promote vpc --to prod");
        story.vend("promote vpc@2.0.0 --to prod");
        story.vend("status vpc");
        story.vend("check");
        story.vend_once("report --output -");
        story.vend("report");
        story.vend("report --output stacks/dev/a.yaml");
        story.land("reject vpc@2.0.0 --undo");
        story.vend("reject vpc@2.0.0 --undo");
        story.show(".vend/history/vpc/_rejected.jsonl");
        story.show("docs/version-history/vpc.md");
    });
}

#[test]
fn history() {
    play("history", Dir::three_stages, |story| {
        story
            .project
            .commit("Start")
            .pin("dev/a", B)
            .pin("dev/b", B)
            .commit("By hand");
        story
            .project
            .remove("stacks/dev/b.yaml")
            .commit("Retire b")
            .take(&["staging"], &[B]);
        story.project.vend("reject vpc@2.0.0 --reason =1+1").ok();
        story.project.commit("Promote").pin("prod/a", B);
        story.vend("history");
        story.vend("history vpc --stage dev");
        story.vend("history nothing");
        story.vend("history --at 2024-01-15");
        story.vend("history --at 2020-01-01");
        story.vend("history --at 03/04/2026");
        story.vend_once("history --format csv");
        story.vend_once("history --at 2024-01-15 --format markdown");
        let page = "# VPC\n## Production\n- 1.0.0 - 2023-05-01 - First\n- soon\n## Moon\n- 1.0.0 \
                    - 2023-05-02\n";
        story.project.write("docs/version-history.md", page);
        story.vend("history --sync");
        story.vend("history --sync --quiet");
        story.show(".vend/history/vpc/dev.jsonl");
        story.show(".vend/history/vpc/prod.jsonl");
        story.show("docs/version-history/vpc.md");
        story
            .project
            .write(".vend/history/vpc/prod.jsonl", "{\"format\": 1}\n");
        story.vend("history");
        story.vend("status");
    });
}

#[test]
fn check() {
    play("check", Dir::three_stages, |story| {
        story.vend("check --base main");
        story
            .project
            .commit("Start")
            .take(&["dev"], &[B])
            .commit("Promote");
        story.vend("check --base HEAD^");
        story
            .project
            .pin("prod/a", B)
            .pin("dev/a", C)
            .pin("staging/a", C)
            .pin("dev/b", "7.0.0");
        story
            .project
            .write("docs/version-history/vpc.md", "- 1 - 2024-01-01 - Mine\n");
        story.vend("check --base HEAD");
        story.vend_once("check --base HEAD --format github");
        story.vend_once("check --format sarif");
        let settings = "check:\n  max_versions_behind: 0\n  rules: {stale-page: off}\n  \
                        exceptions: [{rule: missing-folder, stack: 'dev/*', reason: Soon}]\n";
        story.project.write("vend.yaml", settings).remove(".vend");
        story.project.write(
            "stacks/staging/a.yaml",
            "components: {terraform: {vpc: {}}}\n",
        );
        story.vend("check --base HEAD");
        story.project.write("stacks/prod/a.yaml", "components: [\n");
        story.vend("promote vpc --to dev");
        story.vend("status");
        story.project.write("vend.yaml", "stagse: []\n");
        story.vend("check");
    });
}

#[test]
fn files_that_are_not_utf8() {
    play("encoding", Dir::three_stages, |story| {
        story.project.write("stacks/prod/a.yaml", b"\xff\xfea\0");
        story.vend("promote vpc --to dev");
        story
            .project
            .write("stacks/prod/a.yaml", b"vars: {}\n# caf\xe9\n");
        story.vend("check");
    });
}

fn planned_stacks() -> Dir {
    let project = with_scripted_terraform(&Dir::staged(&[]));
    project.write("atmos.yaml", ATMOS);
    for stage in ["dev", "prod"] {
        let instance = format!(
            "{{metadata: {{name: vpc, component: vpc/{A}}}, vars: {{size: 1}}, env: {{REGION: \
             eu}}}}"
        );
        project.write(
            &format!("stacks/{stage}/a.yaml"),
            format!("{S3}components: {{terraform: {{vpc: {instance}}}}}\n"),
        );
    }
    project.write(
        "components/terraform/vpc/1.9.0/main.tf",
        "variable \"size\" { default = 1 }\n",
    );
    project.write(
        "components/terraform/vpc/1.10.0/main.tf",
        "variable \"zones\" { default = 1 }\n",
    );
    project
}

#[test]
fn plans_gates_and_interfaces() {
    play("plan", planned_stacks, |story| {
        story.vend("diff vpc dev 1.10.0 --files");
        story.vend("diff vpc 1.9.0 3.0.0");
        story.vend("diff components/terraform/vpc/1.9.0 components/terraform/vpc/2.0.0");
        plan_to(&story.project, &[&["create"]]);
        story.vend("plan vpc --stage dev");
        story.vend("plan vpc --stage prod --expect-no-changes");
        story.vend("plan vpc --all-stages --stack none");
        plan_to(
            &story.project,
            &[&["update"], &["delete", "create"], &["delete"]],
        );
        story.vend("plan vpc@1.10.0 --all-stages --shard 2/2");
        story.vend("promote vpc@1.10.0 --to dev --plan");
        story.vend("promote vpc@1.10.0 --to dev --plan --allow-destroy --reason Meant");
        story.show("../tools/seen");
        story.show(".vend/history/vpc/dev.jsonl");
        let gate = "echo $VEND_COMPONENT $VEND_FROM $VEND_TO $VEND_STACKS; exit 4";
        story.project.write(
            "vend.yaml",
            format!("stages: [dev, {{name: prod, gates: ['{gate}']}}]\n"),
        );
        story.vend("promote vpc --to prod --dry-run --quiet");
        story.vend("promote vpc --to prod");
        story
            .project
            .replace("stacks/prod/a.yaml", "name: vpc, ", "");
        story.vend("promote vpc --to prod");
        story.vend("check");
    });
}

#[test]
fn rollout() {
    play("rollout", Dir::project, |story: &mut Transcript| {
        let forge = StandIn::start("github");
        let repository = set_up(&story.project, &forge, "live");
        story.vend("rollout vpc");
        story.vend("rollout vpc@1.1.0 --from 0.9.0");
        story.vend("rollout --resume");
        story.vend("rollout vpc@1.1.0 --open");
        story.project = story.project.with("TOKEN", forge.token());
        story.vend("rollout --resume --open");
        story.vend("rollout vpc@1.1.0 --open");
        story.vend("rollout vpc@1.1.0 --open");
        repository.set_open(1, false);
        story.vend("rollout vpc@1.1.0 --open");
        repository.squash(1);
        story.vend("rollout --resume --open");
        repository.status(&tip(&story.project), "apply", false);
        story.vend("rollout vpc@1.1.0 --open");
        let description = forge.with_state("live", |forge_state| forge_state.pulls[0].body.clone());
        story.project.write("../description.md", description);
        story.show("../description.md");
    });
}
