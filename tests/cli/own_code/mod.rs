//! Lockstep for a team's own code: by the order of applies, and with version folders.

mod pinned;
mod unpinned;
mod walk;
mod working_folder;

use crate::support::Dir;

const STAGES: [&str; 3] = ["dev", "staging", "prod"];
const MODULE: &str = "modules/web/main.tf";

fn call(source: &str) -> String {
    format!("module \"web\" {{\n  source = \"{source}\"\n}}\n")
}

/// A committed root for each stage, all of which call one local module.
fn shared_module() -> Dir {
    let project = Dir::project();
    for stage in STAGES {
        project.write(&format!("envs/{stage}/main.tf"), call("../../modules/web"));
    }
    project.write(MODULE, "# one\n").commit("Start");
    project
}

impl Dir {
    /// The exit code of `ready` for each stage.
    fn readiness(&self) -> [i32; 3] {
        STAGES.map(|stage| self.reads(&format!("ready --stage {stage}")).code.unwrap())
    }

    /// Records an apply of the last commit in each of the stages.
    #[track_caller]
    fn applied_in(&self, stages: &[&str]) -> &Self {
        for stage in stages {
            self.vend(&format!("applied --stage {stage}")).ok();
        }
        self
    }

    /// Commits new text for a file, and gives the commit's short name.
    fn merge_edit(&self, file: &str, text: &str) -> String {
        self.write(file, text)
            .commit("Edit")
            .git("rev-parse --short=7 HEAD")
    }
}
