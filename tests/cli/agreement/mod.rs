//! What vend says of a stack is what the real tool does. The expected values are the tools' own.

mod adopting;
mod atmos_source;
mod roots;
mod servers;
mod states;
mod units;
mod witness;

use crate::fixtures::{ATMOS, S3};
use crate::support::Dir;

const STAGES: [&str; 2] = ["dev", "prod"];
const CATALOG: &str = "stacks/catalog/vpc.yaml";

/// Two stacks that take `vpc` from one catalog. `instance` is the inside of a flow map.
fn atmos(instance: &str) -> Dir {
    let project = Dir::project();
    project
        .write(
            "atmos.yaml",
            format!(
                "{ATMOS}templates: {{settings: {{enabled: true, sprig: {{enabled: true}}}}}}\n"
            ),
        )
        .replace(
            "atmos.yaml",
            "stacks: {",
            "stacks: {name_template: '{{.vars.stage}}', ",
        )
        .write(
            CATALOG,
            format!("{S3}components:\n  terraform:\n    vpc: {{{instance}}}\n"),
        );
    for stage in STAGES {
        project.write(
            &format!("stacks/{stage}/a.yaml"),
            format!("import: [catalog/vpc]\nvars: {{stage: {stage}}}\n"),
        );
    }
    project
}

/// The same, with version folders, and an address that does not follow them.
fn pinned(more: &str) -> Dir {
    let project = atmos(&format!(
        "metadata: {{name: vpc, component: vpc/1.0.0}}, {more}"
    ));
    project.folder("1.0.0").folder("2.0.0");
    project
}

impl Dir {
    /// A key of the first instance in dev, as text.
    #[track_caller]
    fn in_dev(&self, key: &str) -> String {
        let instances = self.instances();
        let value = &instances
            .iter()
            .find(|instance| instance["stage"] == "dev")
            .unwrap()[key];
        value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_owned)
    }

    /// Puts a shell script on the PATH.
    fn with_program(&self, name: &str, script: &str) -> Self {
        let tools = self.beside("tools");
        tools
            .write(name, format!("#!/bin/sh\n{script}\n"))
            .run("chmod", &format!("+x {name}"))
            .ok();
        self.with(
            "PATH",
            format!(
                "{}:{}",
                tools.path.display(),
                crate::support::sandbox::programs().display()
            ),
        )
    }
}
