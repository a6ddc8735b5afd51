//! The manual stays true.

use std::path::Path;

use crate::support::Dir;

/// Compares a generated file with what the binary says now, or writes it again when asked to.
#[track_caller]
pub fn is_current(path: &str, expected: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(path);
    if std::env::var_os("VEND_UPDATE_DOCS").is_some() {
        std::fs::write(&path, expected).unwrap();
    }
    assert!(
        std::fs::read_to_string(&path).unwrap() == expected,
        "{} is out of date: run `VEND_UPDATE_DOCS=1 cargo test`",
        path.display()
    );
}

fn describe(project: &Dir, command: &str, page: &mut String) {
    let help = project.vend(&format!("{command} -h")).ok().says("Example").stdout;
    let sections = help.split("\n\n").filter(|section| command.is_empty() || !section.starts_with("Global options:"));
    *page +=
        &format!("\n## `vend{command}`\n\n```text\n{}\n```\n", sections.collect::<Vec<_>>().join("\n\n").trim_end());
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    for name in listed
        .filter(|line| !line.starts_with("   "))
        .filter_map(|line| line.split_whitespace().next())
        .filter(|name| *name != "help")
    {
        describe(project, &format!("{command} {name}"), page);
    }
}

#[test]
fn the_command_reference_is_current_and_each_help_has_an_example() {
    let mut page = "# Commands\n\nGenerated from `vend --help`.\n".to_owned();
    describe(&Dir::project(), "", &mut page);
    is_current("docs/commands.md", &page);
}

#[test]
fn the_settings_in_the_manual_are_valid() {
    let page = include_str!("../../docs/settings.md");
    let example = page.split("```yaml\n").nth(1).unwrap().split("```").next().unwrap();
    Dir::three_stages()
        .write("vend.yaml", example)
        .write("config/atmos.yaml", "stacks: {base_path: stacks}")
        .vend("status")
        .ok()
        .says("staging");
}
