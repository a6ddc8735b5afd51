//! Writes down all that commands print, and compares it with a snapshot.

use std::fmt::Write;
use std::path::Path;

use regex::Regex;
use snapbox::{Assert, Data, Redactions};

use crate::support::Dir;

/// What differs from run to run, and what stands for it in a snapshot.
const VARYING: [(&str, &str); 6] = [
    (
        "[TIME]",
        r"[0-9]{4}-[0-9]{2}-[0-9]{2}([T ][0-9]{2}:[0-9]{2}(:[0-9.]+)?Z?)?",
    ),
    ("[COMMIT]", r"\b[0-9a-f]{40}\b"),
    (
        "[SHORT]",
        r"( \[| on |\n  |\n    \x22)(?<redacted>[0-9a-f]{7})\b",
    ),
    ("[ID]", r"\b[0-9a-f]{16}\b"),
    ("[HOST]", r"127\.0\.0\.1:[0-9]+"),
    (
        "[SIZE]",
        r#"(remove|Removed|"bytes":) (?<redacted>[0-9.]+( KiB| B)?)"#,
    ),
];

/// A project, and everything that vend has printed in it.
pub struct Transcript {
    pub project: Dir,
    flags: &'static str,
    text: String,
}

impl Transcript {
    /// Runs a command in the format that the story is being played in.
    pub fn vend(&mut self, line: &str) {
        self.vend_as_written(&format!("{line}{}", self.flags));
    }

    /// Runs a command that names its own format. Only the text playing writes it down.
    pub fn vend_once(&mut self, line: &str) {
        if self.flags.is_empty() {
            self.vend_as_written(line);
        }
    }

    fn vend_as_written(&mut self, line: &str) {
        let run = self.project.vend(line);
        writeln!(self.text, "$ vend {line}\n--- exit {}", run.code.unwrap()).unwrap();
        for (name, stream) in [("stdout", run.stdout), ("stderr", run.stderr)] {
            if !stream.is_empty() {
                write!(self.text, "--- {name}\n{stream}").unwrap();
            }
        }
        self.text.push('\n');
    }

    /// Writes down a file as it is now, in the text playing.
    pub fn show(&mut self, file: &str) {
        if self.flags.is_empty() {
            writeln!(self.text, "$ cat {file}\n{}", self.project.read(file)).unwrap();
        }
    }

    /// Runs a command, and commits what it wrote.
    pub fn land(&mut self, line: &str) {
        self.vend(line);
        self.project.commit("Go on");
    }
}

/// Plays a story in the project that `start` makes, and compares it with `NAME.txt` and
/// `NAME.json.txt`.
pub fn play(name: &str, start: fn() -> Dir, story: impl Fn(&mut Transcript)) {
    for (flags, extension) in [("", "txt"), (" --format json", "json.txt")] {
        // Commits of long ago always sort before the records that are written now.
        let project = start()
            .with("GIT_AUTHOR_DATE", "2024-01-15T12:00:00Z")
            .with("GIT_COMMITTER_DATE", "2024-01-15T12:00:00Z");
        let mut transcript = Transcript {
            project,
            flags,
            text: String::new(),
        };
        story(&mut transcript);

        let mut redactions = Redactions::new();
        redactions
            .insert(
                "[SANDBOX]",
                transcript.project.path.parent().unwrap().to_owned(),
            )
            .unwrap();
        for (placeholder, pattern) in VARYING {
            redactions
                .insert(placeholder, Regex::new(pattern).unwrap())
                .unwrap();
        }
        let file = Path::new(env!("CARGO_MANIFEST_DIR"))
            .join(format!("tests/snapshots/{name}.{extension}"));
        Assert::new().action_env("SNAPSHOTS").eq(
            redactions.redact(&transcript.text),
            Data::read_from(&file, None).raw(),
        );
    }
}

/// Puts a script in Terraform's place. Its plan is the sandbox's `plan.json`, and `seen` lists what
/// it was given.
pub fn with_scripted_terraform(project: &Dir) -> Dir {
    let script = r#"#!/bin/sh
here="$(dirname "$0")"
case "$1" in
  plan) { echo "workspace=$TF_WORKSPACE region=$REGION"; cat ./*.json ./*.tf 2>/dev/null; echo; } >> "$here/seen" ;;
  show) cat "$here/plan.json" ;;
  test) echo '{"type": "test_summary", "test_summary": {"passed": 1}}' ;;
esac
"#;
    let tools = project.beside("tools");
    tools
        .write("terraform", script)
        .run("chmod", "+x terraform")
        .ok();
    project.with("VEND_TERRAFORM", tools.path.join("terraform").display())
}

/// Makes the scripted Terraform plan these actions, each on a resource of its own.
pub fn plan_to(project: &Dir, actions: &[&[&str]]) {
    let mut changes = Vec::new();
    for (index, actions) in actions.iter().enumerate() {
        changes.push(serde_json::json!({
            "address": format!("aws_vpc.r{index}"),
            "mode": "managed",
            "type": "aws_vpc",
            "name": format!("r{index}"),
            "change": {"actions": actions},
        }));
    }
    let plan = serde_json::json!({"planned_values": {}, "resource_changes": changes});
    project.beside("tools").write("plan.json", plan.to_string());
}
