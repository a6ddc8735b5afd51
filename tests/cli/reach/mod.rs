//! Pins wherever teams write them, in as many pipelines as they have.

mod coverage;
mod forms;
mod init;
mod one_root;
mod pipelines;
mod refusals;

use crate::support::Dir;

const OLD: &str = "v1.0.0";
const NEW: &str = "v1.1.0";
const STAGES: [&str; 3] = ["dev", "staging", "prod"];
const SOURCE: &str = "git::https://github.com/acme/modules//vpc";

/// Each `STAGE` in a path makes a file for each stage. `SOURCE` stands for a module that has both
/// versions.
fn project(files: &[(&str, &str)]) -> Dir {
    let project = Dir::project();
    project.modules(&[OLD, NEW]);
    for (path, text) in files {
        for stage in STAGES {
            project.write(
                &path.replace("STAGE", stage),
                text.replace("STAGE", stage).replace("SOURCE", SOURCE),
            );
        }
    }
    project
}

const CALL: &str = "module \"vpc\" {\n  source = \"SOURCE?ref=v1.0.0\"\n}\n";
