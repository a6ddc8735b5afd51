//! Every error of `check` is real, and every real error is caught.

mod first_run;
mod moved_modules;
mod reading;
mod states;
mod versions;
mod what_a_change_may_do;

use crate::support::{Dir, Run};

const STAGES: [&str; 3] = ["dev", "staging", "prod"];
const TAGS: [&str; 4] = ["v1.0.0", "v1.1.0", "v1.2.0", "v1.3.0"];
const MODULE: &str = "git::https://github.com/acme/modules//vpc";

fn root(key: &str, source: &str) -> String {
    format!(
        "terraform {{\n  required_version = \"~> 1.6\"\n  backend \"s3\" {{\n    bucket = \
         \"st\"\n    key = \"{key}.tfstate\"\n  }}\n}}\nmodule \"vpc\" {{\n  source = \
         \"{source}\"\n}}\n"
    )
}

/// A committed root for each stage on the first tag, and the repository of their module.
fn roots() -> (Dir, Dir) {
    let project = Dir::project();
    let upstream = project.modules(&TAGS);
    for stage in STAGES {
        project.write(
            &format!("envs/{stage}/main.tf"),
            root(stage, &format!("{MODULE}?ref=v1.0.0")),
        );
    }
    project.commit("Start");
    (project, upstream)
}

impl Dir {
    fn edit_root(&self, stage: &str, from: &str, to: &str) -> &Self {
        self.replace(&format!("envs/{stage}/main.tf"), from, to)
    }

    /// Commits the change and checks it.
    fn judged(&self) -> Run {
        self.commit("Change").vend("check --base HEAD^")
    }

    /// Promotes a version to each stage in turn. Each change must pass.
    #[track_caller]
    fn through(&self, version: &str, stages: &[&str]) -> &Self {
        for stage in stages {
            self.vend(&format!("promote vpc@{version} --to {stage}"))
                .ok();
            self.judged().ok();
        }
        self
    }
}
