//! Follows a guide as its reader would.

use super::{Dir, Run};

/// Goes through a section's blocks. A `yaml` block that starts with `# FILE` is written to that
/// file, and the commands of a `console` block are run.
pub fn follow(project: &Dir, section: &str) {
    let mut commands = 0;
    for block in section.split("```").skip(1).step_by(2) {
        if let Some(named) = block.strip_prefix("yaml\n# ") {
            let (file, text) = named.split_once('\n').unwrap();
            project.write(file, text);
        } else if block.starts_with("console") {
            for step in block.split("\n$ ").skip(1) {
                take_step(project, step);
                commands += 1;
            }
        }
    }
    assert!(commands > 0, "no commands in {section}");
}

/// Runs a command, and looks for the lines that stand below it. It must fail or wait if, and only
/// if, they say so. A move is committed.
fn take_step(project: &Dir, step: &str) {
    let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
    let script = format!("vend() {{ \"$0\" \"$@\"; }}; {command}");
    let output = project
        .command("sh")
        .args(["-c", &script, env!("CARGO_BIN_EXE_vend")])
        .output()
        .unwrap();
    let code = if shown.starts_with("waiting") {
        3
    } else {
        i32::from(shown.starts_with("error"))
    };
    shown
        .lines()
        .fold(Run::new(command, &output).exits(code), Run::says);
    if command.starts_with("vend promote") || command.starts_with("vend rollback") {
        project.commit("Move");
    }
}
