//! Ordinary accidents, none of which may pass or move the wrong thing.

mod accounting;
mod advice;
mod identity;
mod rollback;
mod seeing;

use crate::fixtures::{A, ATMOS, S3};
use crate::support::Dir;

const STAGES: [&str; 3] = ["dev", "staging", "prod"];
const MODULE: &str = "git::https://git.example.invalid/acme/modules.git//vpc";

fn call(source: &str) -> String {
    format!("module \"vpc\" {{\n  source = \"{source}\"\n}}\n")
}

/// A committed root in each folder, all with one source.
fn roots(folders: &[&str], source: &str) -> Dir {
    let project = Dir::project();
    for folder in folders {
        project.calls(folder, source);
    }
    project.commit("Start");
    project
}

fn remote_roots() -> Dir {
    roots(&STAGES, &format!("{MODULE}?ref={A}"))
}

/// Three committed Atmos stacks on A, each with a state of its own.
fn deployed() -> Dir {
    let project = Dir::three_stages();
    project.write("atmos.yaml", ATMOS);
    for stage in STAGES {
        project.deploy(&format!("{stage}/a"), A, stage);
    }
    project.commit("Start");
    project
}

/// Three committed stacks that take their pin from one catalog.
fn with_catalog() -> Dir {
    let project = Dir::three_stages();
    project.write("atmos.yaml", ATMOS).pin("catalog/vpc", A);
    for stage in STAGES {
        project.write(&format!("stacks/{stage}/a.yaml"), "import: [catalog/vpc]\n");
    }
    project.commit("Start");
    project
}

impl Dir {
    fn calls(&self, folder: &str, source: &str) -> &Self {
        self.write(&format!("{folder}/main.tf"), call(source))
    }

    fn deploy(&self, stack: &str, version: &str, workspace: &str) -> &Self {
        let metadata =
            format!("{{name: vpc, terraform_workspace: {workspace}, component: vpc/{version}}}");
        self.write(
            &format!("stacks/{stack}.yaml"),
            format!("{S3}components: {{terraform: {{vpc: {{metadata: {metadata}}}}}}}\n"),
        )
    }

    /// Commits the change, and gives the rules that it breaks.
    #[track_caller]
    fn verdict(&self) -> String {
        self.commit("Change").errors("--base HEAD^")
    }

    /// Commits a change that must pass with this warning.
    #[track_caller]
    fn warns(&self, rule: &str, text: &str) {
        self.commit("Change")
            .vend("check --base HEAD^")
            .ok()
            .says(&format!("warning[{rule}]"))
            .says(text);
    }

    fn long_ago(&self) -> Self {
        self.with("GIT_COMMITTER_DATE", "2024-01-15T12:00:00Z")
    }
}
