//! One release that renames an input, drops another and moves a resource, with real applies and a real Gitea.

use crate::programs::{Gitea, tool};
use crate::support::Dir;
use crate::support::rollout::Host;

const STAGES: [&str; 3] = ["dev", "staging", "prod"];

/// The first version has a `moved` block of its own, at the start of whose chain a rollback must aim.
fn release(upstream: &Dir) {
    let resource = |name: &str, input: &str| {
        format!(
            "resource \"terraform_data\" \"{name}\" {{\n  triggers_replace = \
             var.{input}\n}}\nvariable \"{input}\" {{\n  default = \"none\"\n}}\n"
        )
    };
    let moved = |from: &str, to: &str| {
        format!("moved {{\n  from = terraform_data.{from}\n  to = terraform_data.{to}\n}}\n")
    };
    let second =
        resource("network", "cidr_block") + &moved("first", "vpc") + &moved("vpc", "network");
    upstream
        .write(
            "vpc/main.tf",
            resource("vpc", "cidr")
                + &moved("first", "vpc")
                + "variable \"legacy\" {\n  default = 0\n}\n",
        )
        .release("v1.0.0");
    upstream.write("vpc/main.tf", &second).release("v2.0.0");
    upstream
        .write("vpc/main.tf", second + "# A comment\n")
        .release("v2.0.1");
}

fn write_stack(project: &Dir, program: &str, stage: &str) {
    let source = format!(
        "  source = \"git::file://{}//vpc?ref=v1.0.0\"\n",
        project.beside("upstream").path.display()
    );
    let inputs = format!("  cidr   = \"{stage}\"\n  legacy = 1\n");
    let state = project.beside("states").path.join(stage);
    let backend = format!(
        "terraform {{\n  backend \"local\" {{\n    path = \"{}\"\n  }}\n}}\n",
        state.display()
    );
    project.write(&format!("{stage}/backend.tf"), backend);
    if program == "terragrunt" {
        project.write(
            &format!("{stage}/terragrunt.hcl"),
            format!("terraform {{\n{source}}}\ninputs = {{\n{inputs}}}\n"),
        );
    } else {
        project.write(
            &format!("{stage}/main.tf"),
            format!("module \"vpc\" {{\n  count  = 2\n{source}{inputs}}}\n"),
        );
    }
}

/// Applies the default branch in a stage, which must destroy nothing.
fn apply(project: &Dir, program: &str, stage: &str) {
    project.git("pull -q origin main");
    let root = project.beside(&format!("project/{stage}"));
    root.run(tool(program), "init -upgrade").ok();
    root.run(tool(program), "apply -auto-approve -no-color")
        .ok()
        .says(" 0 destroyed");
    root.run(tool("terraform"), "fmt -check").ok();
    project
        .vend(&format!("applied --stack {stage} --push"))
        .ok();
}

#[test]
fn a_breaking_release_goes_through_three_stages_back_and_forward_again() {
    for program in ["terraform", "terragrunt"] {
        let sandbox = Dir::project().with("CHECKPOINT_DISABLE", 1);
        let gitea = Gitea::start(&sandbox);
        gitea.sign_in(&sandbox);
        let terraform = tool("terraform").display().to_string();
        let project = gitea
            .trusted(&sandbox)
            .with("TG_TF_PATH", &terraform)
            .with("VEND_TERRAFORM", &terraform)
            .with("GITEA_TOKEN", gitea.token());
        release(&project.repository("upstream"));
        for stage in STAGES {
            write_stack(&project, program, stage);
        }
        let plans = program == "terraform";
        project.write(
            "vend.yaml",
            format!(
                "stages: [dev, {{name: staging, plan: {plans}}}, prod]\nrollout: {{forge: gitea, \
                 labels: {{empty_plans: [harmless]}}}}\n"
            ),
        );
        project
            .write(".gitignore", ".terraform*\n.terragrunt-cache\n")
            .vend("pull")
            .ok();
        let repository = gitea.repository(&project, "live");
        let api = |method: &str, path: &str, body: &str| {
            let url = format!("https://{}/api/v1/repos/t/live/{path}", gitea.host);
            let mut curl = project.command("curl");
            curl.args([
                "-sSf",
                "-X",
                method,
                "--json",
                body,
                "-H",
                &format!("Authorization: token {}", gitea.token),
                &url,
            ]);
            crate::support::Run::new(path, &curl.output().unwrap()).ok()
        };
        api(
            "POST",
            "labels",
            r##"{"name": "harmless", "color": "#00aa00"}"##,
        );
        for stage in STAGES {
            apply(&project, program, stage);
        }
        let by_hand = |line: &str, stage: &str| {
            project.vend(line).ok();
            project
                .commit("Move")
                .vend("check --base HEAD^")
                .ok()
                .omits("moved-blocks");
            project.git("push -q origin main");
            apply(&project, program, stage);
        };
        let by_pull_request = |line: &str, stage: &str| {
            project.vend(line).ok();
            let pull = repository
                .pulls()
                .into_iter()
                .max_by_key(|pull| pull.number)
                .unwrap();
            repository.squash(pull.number);
            apply(&project, program, stage);
            project
                .vend("check --base HEAD^")
                .ok()
                .omits("moved-blocks");
            pull
        };

        let file = if plans {
            "dev/main.tf"
        } else {
            "dev/terragrunt.hcl"
        };
        project
            .replace(file, "cidr   =", "cidr_block =")
            .replace(file, "  legacy = 1\n", "");
        project
            .beside("project/dev")
            .run(tool("terraform"), "fmt")
            .ok();
        by_hand("promote vpc@v2.0.0 --to dev", "dev");
        if plans {
            // Without the rename, the resources would be replaced and this would fail.
            project.vend("plan vpc --stage staging").ok().says("v2.0.0");
        }
        let staging = by_pull_request("rollout vpc@v2.0.0 --open", "staging");
        assert_eq!(
            staging.body.contains("  - moves module.vpc"),
            plans,
            "{}",
            staging.body
        );
        by_pull_request("rollout vpc@v2.0.0 --open", "prod");
        by_pull_request("rollback vpc --stage prod --open", "prod");
        by_hand("promote vpc@v2.0.0 --to prod", "prod");
        assert!(
            project
                .beside("states")
                .read("prod")
                .contains("\"network\"")
                && !project.list("prod").contains("prod/vend_rollback")
        );

        by_hand("promote vpc@v2.0.1 --to dev", "dev");
        let empty = by_pull_request("rollout vpc@v2.0.1 --open", "staging");
        let is_labelled = |number: usize| {
            api("GET", &format!("issues/{number}/labels"), "{}")
                .stdout
                .contains("harmless")
        };
        assert_eq!(
            [
                empty.body.contains("Every plan is empty"),
                is_labelled(empty.number),
                is_labelled(staging.number)
            ],
            [plans, plans, false]
        );
    }
}
