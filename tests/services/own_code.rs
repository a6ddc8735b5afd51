//! Unpinned code through three stages, in each layout, with real applies and the receipts on a real Gitea.

use std::cell::Cell;

use crate::programs::{Gitea, tool};
use crate::support::Dir;
use crate::support::rollout::Host;

const STAGES: [&str; 3] = ["dev", "staging", "prod"];

#[derive(Clone, Copy, Debug)]
enum Layout {
    RootForEachStage,
    Atmos,
    Terragrunt,
    OneRoot,
}

struct Team {
    project: Dir,
    layout: Layout,
    jobs: Cell<usize>,
}

impl Team {
    fn shared_folder(&self) -> &'static str {
        match self.layout {
            Layout::RootForEachStage | Layout::Terragrunt => "modules/web",
            Layout::Atmos => "components/terraform/web",
            Layout::OneRoot => "app",
        }
    }

    /// Writes a stage's own file.
    fn write_stage(&self, stage: &str, size: u32) {
        let backend = "terraform {\n  backend \"local\" {}\n}\n";
        let (file, text) = match self.layout {
            Layout::RootForEachStage => (
                format!("envs/{stage}/main.tf"),
                format!(
                    "{backend}module \"web\" {{\n  source = \"../../modules/web\"\n  size = \
                     {size}\n}}\n"
                ),
            ),
            Layout::Atmos => (
                format!("stacks/{stage}.yaml"),
                format!(
                    "vars: {{stage: {stage}}}\ncomponents: {{terraform: {{web: {{vars: {{size: \
                     {size}}}}}}}}}\n"
                ),
            ),
            Layout::Terragrunt => (
                format!("live/{stage}/terragrunt.hcl"),
                format!(
                    "terraform {{\n  source = \"../../modules/web\"\n}}\ninputs = {{ size = \
                     {size} }}\n"
                ),
            ),
            Layout::OneRoot => (
                format!("app/env/{stage}.tfvars"),
                format!("size = {size}\n"),
            ),
        };
        self.project.write(&file, text);
    }

    /// Merges new shared code. The text `broken` fails to apply.
    fn merge(&self, text: &str) -> String {
        let code = format!(
            "variable \"size\" {{\n  default = 0\n}}\nresource \"terraform_data\" \"web\" {{\n  \
             input = \"{text}\"\n  lifecycle {{\n    postcondition {{\n      condition = \
             self.output != \"broken\"\n      error_message = \"It broke.\"\n    }}\n  }}\n}}\n"
        );
        self.project
            .write(&format!("{}/main.tf", self.shared_folder()), code);
        self.push()
    }

    fn push(&self) -> String {
        self.project.commit("Change").git("push -q origin main");
        self.project.git("rev-parse HEAD")
    }

    /// The three lines of the manual, in a shallow checkout of their own. The result is the exit code of `ready`.
    fn job(&self, stage: &str, commit: &str) -> i32 {
        let name = format!("job{}", self.jobs.replace(self.jobs.get() + 1));
        let job = self.project.repository(&name);
        job.git(&format!(
            "remote add origin {}",
            self.project.git("remote get-url origin")
        ));
        job.git(&format!("fetch -q --depth 1 origin {commit}"));
        job.git("switch -q --detach FETCH_HEAD");
        let (stack, dir) = match self.layout {
            Layout::RootForEachStage => (format!("envs/{stage}"), format!("envs/{stage}")),
            Layout::Terragrunt => (format!("live/{stage}"), format!("live/{stage}")),
            Layout::Atmos => (stage.to_owned(), self.shared_folder().to_owned()),
            Layout::OneRoot => (format!("app:{stage}"), "app".to_owned()),
        };
        let ready = job.vend(&format!("ready --stack {stack}")).code.unwrap();
        if ready != 0 {
            return ready;
        }
        let root = job
            .beside(&format!("{name}/{dir}"))
            .with("TG_TF_PATH", tool("terraform").display());
        let state = self.project.beside("states").path.join(stage);
        let program = tool(if matches!(self.layout, Layout::Terragrunt) {
            "terragrunt"
        } else {
            "terraform"
        });
        root.run(&program, "init").ok();
        let applied = root.run(
            &program,
            &format!("apply -auto-approve -state={}", state.display()),
        );
        let failed = if applied.code == Some(0) {
            ""
        } else {
            "--failed"
        };
        job.vend(&format!("applied --stack {stack} --push {failed}"))
            .ok();
        0
    }

    /// What each stage's real state holds.
    fn running(&self) -> [String; 3] {
        STAGES.map(|stage| {
            let state: serde_json::Value =
                serde_json::from_str(&self.project.beside("states").read(stage)).unwrap();
            state["resources"][0]["instances"][0]["attributes"]["output"]["value"]
                .as_str()
                .unwrap()
                .to_owned()
        })
    }

    #[track_caller]
    fn jobs(&self, commit: &str, stages: &[&str]) -> Vec<i32> {
        stages.iter().map(|stage| self.job(stage, commit)).collect()
    }
}

#[test]
fn three_stages_take_five_edits_in_each_layout() {
    for layout in [
        Layout::RootForEachStage,
        Layout::Atmos,
        Layout::Terragrunt,
        Layout::OneRoot,
    ] {
        let project = Dir::project().with("CHECKPOINT_DISABLE", 1);
        let gitea = Gitea::start(&project);
        gitea.sign_in(&project);
        let team = Team {
            project: gitea.trusted(&project),
            layout,
            jobs: Cell::new(0),
        };
        for stage in STAGES {
            team.write_stage(stage, 1);
        }
        if matches!(layout, Layout::Atmos) {
            team.project.write(
                "atmos.yaml",
                "stacks: {base_path: stacks, name_pattern: '{stage}'}\n",
            );
        }
        team.project
            .write(".gitignore", ".terraform*\n.terragrunt-cache\n")
            .commit("Start");
        gitea.repository(&team.project, "live");
        assert_eq!(
            team.jobs(&team.merge("one"), &STAGES),
            [0, 0, 0],
            "{layout:?}"
        );

        // The jobs of an edit start in the wrong order.
        let two = team.merge("two");
        assert_eq!(
            team.jobs(&two, &["prod", "staging", "dev", "prod", "staging", "prod"]),
            [3, 3, 0, 3, 0, 0],
            "{layout:?}"
        );

        // An apply fails in dev, and the revert waits for nobody.
        assert_eq!(
            team.jobs(&team.merge("broken"), &STAGES),
            [0, 1, 3],
            "{layout:?}"
        );
        assert_eq!(team.running()[1..], ["two", "two"]);
        assert_eq!(
            team.jobs(&team.merge("two"), &["prod", "dev"]),
            [0, 0],
            "{layout:?}"
        );

        team.write_stage("prod", 2);
        assert_eq!(team.job("prod", &team.push()), 0, "{layout:?}");

        // Two merges come close together, and staging's job for the first one is late.
        let (three, four) = (team.merge("three"), team.merge("four"));
        assert_eq!(
            [
                team.job("dev", &three),
                team.job("dev", &four),
                team.job("staging", &four)
            ],
            [0, 0, 0],
            "{layout:?}"
        );
        assert_eq!(
            team.jobs(&three, &["staging", "prod"]),
            [1, 3],
            "{layout:?}"
        );
        assert_eq!(team.running(), ["four", "four", "two"]);
        assert_eq!(team.job("prod", &four), 0, "{layout:?}");
        assert_eq!(team.running(), ["four", "four", "four"]);
    }
}
