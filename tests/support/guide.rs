//! Follows a guide as its reader would.

use super::{Dir, Run};

/// Runs the commands of a section's `console` blocks, and looks for the lines that they show. A
/// command must fail if, and only if, it shows an error. Each move is committed.
pub fn follow(project: &Dir, section: &str) {
    let blocks = section
        .split("```console")
        .skip(1)
        .map(|block| block.split("```").next().unwrap());
    let steps: Vec<&str> = blocks
        .flat_map(|block| block.split("\n$ ").skip(1))
        .collect();
    assert!(!steps.is_empty(), "no commands in {section}");
    for step in steps {
        let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
        let run = match command.split_once(' ').unwrap() {
            ("vend", arguments) if !arguments.contains('>') => project.vend(arguments),
            _ => {
                let script = format!("vend() {{ \"$0\" \"$@\"; }}; {command}");
                Run::new(
                    command,
                    &project
                        .command("sh")
                        .args(["-c", &script, env!("CARGO_BIN_EXE_vend")])
                        .output()
                        .unwrap(),
                )
            }
        };
        shown
            .lines()
            .fold(run.exits(i32::from(shown.starts_with("error"))), Run::says);
        if command.starts_with("vend promote") || command.starts_with("vend rollback") {
            project.commit("Move");
        }
    }
}
