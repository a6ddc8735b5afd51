//! The manual stays true.

mod guides;
mod json;
mod settings;

use std::path::Path;

use crate::support::{Dir, Run};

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
    let help = project
        .vend(&format!("{command} -h"))
        .ok()
        .says("Example")
        .stdout;
    let sections = help
        .split("\n\n")
        .filter(|section| command.is_empty() || !section.starts_with("Global options:"));
    *page += &format!(
        "\n## `vend{command}`\n\n```text\n{}\n```\n",
        sections.collect::<Vec<_>>().join("\n\n").trim_end()
    );
    // Of all the sections only those of commands have rows that start with a bare word.
    let row = regex::Regex::new(r"(?m)^  ([a-z]+)  +[A-Z]").unwrap();
    for name in row
        .captures_iter(&help)
        .map(|found| found[1].to_owned())
        .filter(|name| name != "help")
    {
        describe(project, &format!("{command} {name}"), page);
    }
}

#[test]
fn the_command_reference_is_current_and_each_help_has_an_example() {
    let mut page = "# Commands\n\nGenerated from `vend --help`.\n".to_owned();
    describe(&Dir::project(), "", &mut page);
    is_current("docs/reference/commands.md", &page);
}

#[test]
fn the_schema_is_current() {
    is_current(
        "docs/vend.schema.json",
        &Dir::project().vend("completions schema").ok().stdout,
    );
}

#[test]
fn the_man_page_and_completions_know_every_command() {
    let project = Dir::project();
    let commands = include_str!("../../../docs/reference/commands.md")
        .lines()
        .filter_map(|line| line.strip_prefix("## `vend "));
    let commands: Vec<&str> = commands.map(|line| line.trim_end_matches('`')).collect();
    assert!(commands.len() > 20);
    let page = project.vend("completions man").ok().says(".TH vend 1");
    commands.iter().fold(page, |page, command| {
        page.says(&format!(".SS \"vend {command}\""))
    });
    for shell in ["bash", "zsh", "fish", "elvish", "powershell"] {
        let script = project.vend(&format!("completions {shell}")).ok();
        commands
            .iter()
            .flat_map(|command| command.split(' '))
            .fold(script, Run::says);
    }
}

#[test]
fn every_link_leads_to_a_page_and_a_heading() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let link = regex::Regex::new(r"\]\(([^):#]*)(?:#([^)]*))?\)").unwrap();
    let folders = ["", "docs", "docs/guides", "docs/concepts", "docs/reference"];
    let pages = folders
        .iter()
        .flat_map(|folder| root.join(folder).read_dir().unwrap())
        .map(|entry| entry.unwrap().path());
    for page in pages.filter(|page| page.extension().is_some_and(|extension| extension == "md")) {
        for found in link.captures_iter(&std::fs::read_to_string(&page).unwrap()) {
            let target = if found[1].is_empty() {
                page.clone()
            } else {
                page.with_file_name(&found[1])
            };
            if target.is_dir() {
                continue;
            }
            let text = std::fs::read(&target)
                .unwrap_or_else(|error| panic!("{}: {}: {error}", page.display(), &found[0]));
            let headings = crate::support::text(&text)
                .to_lowercase()
                .replace(['`', ','], "")
                .replace(' ', "-");
            let anchor = found
                .get(2)
                .map(|anchor| format!("#-{}\n", anchor.as_str()));
            assert!(
                anchor.is_none_or(|anchor| headings.contains(&anchor)),
                "{}: {}",
                page.display(),
                &found[0]
            );
        }
    }
}
