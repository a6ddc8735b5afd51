//! The edits that travel with a version, the way back, where a pin is written, and the review.

mod going_back;
mod inputs;
mod pins;
mod review;

use crate::support::Dir;

const STAGES: [&str; 3] = ["dev", "staging", "prod"];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Layout {
    Roots,
    Terragrunt,
    Atmos,
}

const LAYOUTS: [Layout; 3] = [Layout::Roots, Layout::Terragrunt, Layout::Atmos];

/// A project whose stages run `vpc` 1.0.0, beside the folders of its other versions.
struct Team {
    project: Dir,
    layout: Layout,
}

/// A module from words: `a` is a required input, `a?` an optional one, `t.a` a resource, `t.a>t.b` a `moved` block,
/// and `a!` an output.
fn module(words: &str) -> String {
    let block = |word: &str| match (
        word.split_once('>'),
        word.strip_prefix("t."),
        word.strip_suffix('?'),
    ) {
        (Some((from, to)), ..) => format!("moved {{\n  from = {from}\n  to = {to}\n}}\n"),
        (_, Some(name), _) => format!("resource \"t\" \"{name}\" {{}}\n"),
        (.., Some(name)) => format!("variable \"{name}\" {{ default = 0 }}\n"),
        _ => match word.strip_suffix('!') {
            Some(name) => format!("output \"{name}\" {{ value = 0 }}\n"),
            None => format!("variable \"{word}\" {{}}\n"),
        },
    };
    words.split_whitespace().map(block).collect()
}

impl Team {
    /// `versions` are the modules of 1.0.0, 2.0.0 and so on. In `inputs`, `N` stands for the stage's number.
    fn new(layout: Layout, versions: &[&str], inputs: &str) -> Self {
        let team = Self {
            project: Dir::project(),
            layout,
        };
        for (index, words) in versions.iter().enumerate() {
            team.project.write(
                &format!("components/terraform/vpc/{}.0.0/main.tf", index + 1),
                module(words),
            );
        }
        for (index, stage) in STAGES.iter().enumerate() {
            team.write(stage, "1.0.0", &inputs.replace('N', &index.to_string()));
        }
        team.project
            .write(
                "vend.yaml",
                "check: {rules: {provider-lock-missing: off}}\n",
            )
            .commit("Start");
        team
    }

    fn file(&self, stage: &str) -> String {
        match self.layout {
            Layout::Roots => format!("{stage}/main.tf"),
            Layout::Terragrunt => format!("{stage}/terragrunt.hcl"),
            Layout::Atmos => format!("stacks/{stage}/a.yaml"),
        }
    }

    /// A stage's file. `inputs` are like `a=1 b=2`.
    fn text(&self, version: &str, inputs: &str) -> String {
        let lines = |indent: &str, sign: &str| {
            inputs
                .split_whitespace()
                .map(|input| format!("{indent}{}\n", input.replace('=', sign)))
                .collect::<String>()
        };
        let source = format!("  source = \"../components/terraform/vpc/{version}\"\n");
        match self.layout {
            Layout::Roots => format!("module \"vpc\" {{\n{source}\n{}}}\n", lines("  ", " = ")),
            Layout::Terragrunt => format!(
                "terraform {{\n{source}}}\ninputs = {{\n{}}}\n",
                lines("  ", " = ")
            ),
            Layout::Atmos => format!(
                "components:\n  terraform:\n    vpc:\n      metadata: {{name: vpc, component: \
                 vpc/{version}}}\n      vars:\n{}",
                lines("        ", ": ")
            ),
        }
    }

    fn write(&self, stage: &str, version: &str, inputs: &str) -> &Self {
        self.project
            .write(&self.file(stage), self.text(version, inputs));
        self
    }

    /// A commit by hand that moves a pin and edits the inputs.
    fn take(&self, stage: &str, version: &str, inputs: &str) -> &Self {
        self.write(stage, version, inputs).project.commit("By hand");
        self
    }

    /// Runs a command that must succeed, commits, and has `check` pass the commit.
    #[track_caller]
    fn land(&self, line: &str) -> crate::support::Run {
        let run = self.project.vend(line).ok();
        self.project
            .commit("Move")
            .vend("check --base HEAD^")
            .ok()
            .omits("moved-blocks");
        run
    }

    /// Holds a stage's file to a version and inputs, whatever the spaces in its lines and the order of those.
    #[track_caller]
    fn has(&self, stage: &str, version: &str, inputs: &str) {
        let lines = |text: &str| {
            std::collections::BTreeSet::from_iter(text.lines().map(|line| line.replace(' ', "")))
        };
        assert_eq!(
            lines(&self.project.read(&self.file(stage))),
            lines(&self.text(version, inputs)),
            "{:?}",
            self.layout
        );
    }
}
