//! Two versions through three stages of two regions, really applied, with the receipts on a real
//! Gitea.

use jiff::Timestamp;

use crate::programs::{Gitea, tool};
use crate::support::Dir;
use crate::support::rollout::Host;

const STAGES: [&str; 3] = ["dev", "staging", "prod"];
const REGIONS: [&str; 2] = ["eu", "us"];

struct Team {
    project: Dir,
    /// What Terraform's states held at some moments, by stack.
    moments: Vec<(Timestamp, Vec<(String, String)>)>,
}

fn stacks() -> impl Iterator<Item = String> {
    STAGES
        .into_iter()
        .flat_map(|stage| REGIONS.map(|region| format!("{stage}/{region}")))
}

impl Team {
    /// What a pipeline does, in a checkout of its own.
    fn job(&mut self, stack: &str, breaks: bool) {
        let name = format!("job{}", self.moments.len());
        self.project.git(&format!(
            "clone -q --depth 1 {} ../{name}",
            self.project.git("remote get-url origin")
        ));
        let job = self.project.beside(&name);
        job.git("switch -q --detach");
        let root = job.beside(&format!("{name}/{stack}"));
        root.run(tool("terraform"), "init").ok();
        let applied = root.run(
            tool("terraform"),
            &format!("apply -auto-approve -var breaks={breaks}"),
        );
        let result = if applied.code == Some(0) {
            ""
        } else {
            "--failed"
        };
        assert_eq!(result.is_empty(), !breaks, "{}", applied.stderr);
        job.vend(&format!("applied --stack {stack} {result} --push"))
            .ok();
        self.project.git("fetch -q origin");

        let states = self.project.beside("states").tree("");
        let running = stacks().filter_map(|stack| {
            let state: serde_json::Value = serde_json::from_slice(states.get(&stack)?).ok()?;
            Some((
                stack,
                state["outputs"]["running"]["value"].as_str()?.to_owned(),
            ))
        });
        self.moments.push((Timestamp::now(), running.collect()));
    }

    fn apply(&mut self, stage: &str) {
        for region in REGIONS {
            self.job(&format!("{stage}/{region}"), false);
        }
    }

    fn merge(&self, line: &str) {
        self.project.vend(line).ok();
        self.project.commit("Move").vend("check --base HEAD^").ok();
        self.project.git("push -q origin main");
    }
}

fn set_up(project: &Dir) {
    let upstream = project.repository("vpc");
    for version in ["1.0.0", "1.1.0", "1.2.0"] {
        let code = format!(
            "variable \"breaks\" {{}}\nresource \"terraform_data\" \"a\" {{\n  input = \
             \"{version}\"\n  lifecycle {{\n    precondition {{\n      condition = var.breaks == \
             \"false\"\n      error_message = \"Broken.\"\n    }}\n  }}\n}}\noutput \"running\" \
             {{\n  value = terraform_data.a.output\n}}\n"
        );
        upstream.write("main.tf", code).release(version);
    }
    for stack in stacks() {
        let state = project.beside("states").path.join(&stack);
        let root = format!(
            "terraform {{\n  backend \"local\" {{\n    path = \"{}\"\n  }}\n}}\nvariable \"breaks\" {{\n  default = \"false\"\n}}\nmodule \"vpc\" {{\n  source = \"git::file://{}?ref=1.0.0\"\n  breaks = var.breaks\n}}\noutput \"running\" {{\n  value = module.vpc.running\n}}\n",
            state.display(),
            upstream.path.display()
        );
        project.write(&format!("{stack}/main.tf"), root);
    }
    let stages = STAGES.map(|stage| format!("{{name: {stage}, require_applied: true}}"));
    project.write("vend.yaml", format!("stages: [{}]\n", stages.join(", ")));
}

#[test]
fn production_gets_only_what_staging_really_ran() {
    let project = Dir::project()
        .with("CHECKPOINT_DISABLE", 1)
        .with("VEND_TERRAFORM", tool("terraform").display());
    let gitea = Gitea::start(&project);
    gitea.sign_in(&project);
    let project = gitea.trusted(&project);
    set_up(&project);
    gitea.repository(&project, "live");
    let mut team = Team {
        project: project.clone(),
        moments: Vec::new(),
    };
    for stage in STAGES {
        team.apply(stage);
    }

    team.merge("promote vpc@1.1.0 --to dev");
    team.job("dev/eu", false);
    project
        .vend("promote vpc --to staging")
        .exits(3)
        .says("--stack dev/us");
    project
        .vend("plan vpc --stage dev --stack dev/us --expect-no-changes --record")
        .exits(1)
        .says("Nothing to record");
    team.job("dev/us", true);
    project
        .vend("promote vpc --to staging")
        .exits(1)
        .says("the apply of dev/us failed");
    team.job("dev/us", false);
    team.merge("promote vpc --to staging");
    team.apply("staging");

    team.merge("rollback vpc --stage staging");
    team.apply("staging");
    team.merge("promote vpc@1.1.0 --to staging");
    project.vend("promote vpc --to prod").exits(3);
    team.apply("staging");
    team.merge("promote vpc --to prod");

    team.merge("promote vpc@1.2.0 --to dev");
    team.apply("dev");
    team.merge("promote vpc --to staging");
    team.apply("staging");
    project
        .vend("promote vpc --to prod")
        .exits(3)
        .says("takes no other version");
    team.apply("prod");
    team.merge("promote vpc --to prod");
    team.apply("prod");

    for (time, running) in &team.moments {
        let pins = project
            .vend(&format!("history --at {time} --format json"))
            .ok()
            .json();
        let told = pins["pins"].as_array().unwrap().iter().filter_map(|pin| {
            Some((
                pin["stack"].as_str()?.to_owned(),
                pin["applied"].as_str()?.to_owned(),
            ))
        });
        assert_eq!(&told.collect::<Vec<_>>(), running, "at {time}");
    }

    project.commit("Nothing");
    let planned = project
        .vend("plan vpc --stage prod --expect-no-changes --record --push --format json")
        .ok()
        .json();
    assert_eq!(planned["recorded"]["receipts"][1]["source"], "plan");
}
