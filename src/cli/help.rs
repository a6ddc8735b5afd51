//! `vend --help`, with the commands in groups, which clap does not have.

use clap::Command;

const GROUPS: [(&str, &[&str]); 6] = [
    (
        "Main commands",
        &["pull", "promote", "rollback", "status", "history"],
    ),
    ("Getting started", &["init", "adopt"]),
    ("In CI", &["check", "applied", "rollout", "report"]),
    (
        "Choosing a version",
        &["outdated", "diff", "plan", "reject"],
    ),
    (
        "Upkeep",
        &["update", "patch", "verify", "prune", "cache", "completions"],
    ),
    ("For module authors", &["release", "consumers", "moved"]),
];

pub fn with_groups(vend: Command) -> Command {
    let heading = *vend.get_styles().get_header();
    let literal = *vend.get_styles().get_literal();
    let names = vend.get_subcommands().map(Command::get_name);
    let width = names.map(str::len).max().unwrap_or(0);
    let mut template = "{about-with-newline}\n{usage-heading} {usage}\n".to_owned();
    for (title, names) in GROUPS {
        template += &format!("\n{heading}{title}:{heading:#}\n");
        for command in names.iter().filter_map(|name| vend.find_subcommand(name)) {
            let name = command.get_name();
            let about = command.get_about().unwrap_or_default();
            template += &format!("  {literal}{name:width$}{literal:#}  {about}\n");
        }
    }
    template += &format!("\n{heading}Options:{heading:#}\n{{options}}{{after-help}}");
    vend.help_template(template)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;
    use crate::cli::Cli;

    #[test]
    fn every_command_is_in_one_group() {
        let vend = Cli::command();
        let mut all: Vec<&str> = vend.get_subcommands().map(Command::get_name).collect();
        let mut grouped = GROUPS.map(|(_, names)| names).concat();
        all.sort_unstable();
        grouped.sort_unstable();
        assert_eq!(grouped, all);
    }
}
