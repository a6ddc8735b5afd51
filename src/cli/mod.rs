//! The command line. This module turns arguments into a request for `ops`, and turns the result
//! into text, JSON and an exit code.
//!
//! `commands` has a file for each command, with its flags and its text. `render` has the output
//! that several commands share. The `Console` does all printing, and works out the exit code from
//! the diagnostics that it was given.
//!
//! No other module prints, and this module decides nothing about versions. All text passes through
//! `render::page::Page`, which escapes control characters from users' files.

mod commands;
mod console;
mod flags;
mod progress;
mod render;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, CommandFactory, FromArgMatches, Parser};

use self::commands::Command;
use self::console::{Console, Exit, Format, Verbosity};
use crate::fetch::Network;
use crate::model::text::after;
use crate::model::{Environment, Result};
use crate::project::Project;
use crate::workspace::{self, Intent};

/// Vendor Terraform modules, and promote their versions from dev to prod in order.
#[derive(Parser)]
#[command(name = "vend", bin_name = "vend", version, max_term_width = 110, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: Global,
}

const EXAMPLES: &str = "\
Examples:
  vend status                      See where every component stands
  vend pull vpc@1.4.0              Vendor a new version beside the others
  vend promote vpc --to dev        Then --to staging, then --to prod
  vend rollback vpc --stage prod   Return to the previous version

Exit codes: 0 done or nothing to do, 1 refused or failed, 2 bad usage, 3 waiting";

#[derive(Args)]
#[command(next_help_heading = "Global options")]
struct Global {
    /// Run as if started in DIR
    #[arg(short = 'C', global = true, value_name = "DIR")]
    dir: Option<PathBuf>,
    /// The form of the result
    #[arg(long, global = true, value_enum, default_value_t)]
    format: Format,
    /// When to use colour; NO_COLOR turns `auto` off
    #[arg(long, global = true, value_name = "WHEN", default_value = "auto", default_missing_value = "always", num_args = 0..=1)]
    color: clap::ColorChoice,
    /// Print no progress, notes or summaries
    #[arg(short, long, global = true, conflicts_with = "verbose")]
    quiet: bool,
    /// Also print each request and child process, and every place of a finding
    #[arg(short, long, global = true, action = clap::ArgAction::Count)]
    verbose: u8,
}

impl Global {
    fn console(&self) -> Console {
        match self.color {
            clap::ColorChoice::Always => anstream::ColorChoice::Always.write_global(),
            clap::ColorChoice::Never => anstream::ColorChoice::Never.write_global(),
            clap::ColorChoice::Auto => {}
        }
        let verbosity = if self.quiet {
            Verbosity::Quiet
        } else if self.verbose > 0 {
            Verbosity::Verbose
        } else {
            Verbosity::Normal
        };
        Console::new(self.format, verbosity)
    }
}

/// Runs one command line, whose first word is the program's name.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    let matches = with_groups(Cli::command()).try_get_matches_from(arguments);
    let cli = match matches.and_then(|matches| Cli::from_arg_matches(&matches)) {
        Ok(cli) => cli,
        Err(error) => {
            // With nowhere to print, the exit code still tells.
            let _ = error.print();
            let exit = if error.use_stderr() {
                Exit::Usage
            } else {
                Exit::Done
            };
            return exit.into();
        }
    };
    crate::sys::git::read_as_git_does();
    let environment: Environment = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .collect();
    crate::syntax::template::VARIABLES.get_or_init(|| environment.clone());
    let context = Context {
        console: cli.global.console(),
        dir: cli.global.dir.unwrap_or_else(|| ".".into()),
        environment,
    };
    let result = cli.command.run(&context);
    context.console.finish(result).into()
}

/// Where vend was started, and where its output goes.
pub struct Context {
    pub console: Console,
    pub dir: PathBuf,
    pub environment: Environment,
}

impl Context {
    /// Turns the values of `--stack` into stack names. A value may be the path to a root or a unit,
    /// which is relative to the starting folder as for `terraform -chdir`.
    pub fn stack_names(&self, typed: &[String]) -> Vec<String> {
        let name_of = |typed: &String| {
            let (path, run) = typed
                .split_once(':')
                .map_or((typed.as_str(), None), |(path, run)| (path, Some(run)));
            let name =
                workspace::root_at(&self.dir, path, &self.environment).map(|root| root.to_string());
            name.unwrap_or_else(|| {
                path.trim_start_matches("./")
                    .trim_end_matches('/')
                    .to_owned()
            }) + &after(":", run)
        };
        typed.iter().map(name_of).collect()
    }
    /// Opens the project around the starting folder for as long as `work` takes.
    pub fn in_project<T>(
        &self,
        intent: Intent,
        network: Network,
        work: impl FnOnce(&mut Project<'_>) -> Result<T>,
    ) -> Result<T> {
        let env = workspace::locate(&self.dir, self.environment.clone())?;
        let mut project = Project::open(&env, &self.console, intent, network)?;
        // The repository holds every parsed file. The process ends soon, and freeing them one by one is slow.
        std::mem::forget(project.workspace.repo.clone());
        work(&mut project)
    }
}

const GROUPS: [(&str, &[&str]); 6] = [
    (
        "Main commands",
        &["pull", "promote", "rollback", "status", "history"],
    ),
    ("Getting started", &["init", "adopt"]),
    ("In CI", &["check", "ready", "applied", "rollout", "report"]),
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

pub fn with_groups(vend: clap::Command) -> clap::Command {
    let heading = *vend.get_styles().get_header();
    let literal = *vend.get_styles().get_literal();
    let names = vend.get_subcommands().map(clap::Command::get_name);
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
    use std::collections::HashSet;

    use clap::Parser;
    use strum::EnumCount;

    use super::Cli;
    use crate::model::{
        ComponentId, MoveArgs, PipelineName, RelPath, Stage, Suggestion, Version, VersionArg,
    };

    #[test]
    fn every_suggestion_is_a_valid_command() {
        let (component, version, stage) = (
            &ComponentId::new("vpc"),
            &Version::new("1.0.0"),
            &Stage::new("dev"),
        );
        let (pipeline, file) = (&PipelineName::new("net"), &RelPath::new("atmos.yaml"));
        let narrowed = MoveArgs {
            stacks: ["a", "b"].into(),
            instances: ["c"].into(),
            ..MoveArgs::new(component, version, stage, Some(pipeline)).hotfix()
        };
        let all = [
            Suggestion::Adopt(component, VersionArg::Placeholder),
            Suggestion::Applied(component, ["a", "b"].into()),
            Suggestion::AppliedStage(stage),
            Suggestion::Ready("envs/prod"),
            Suggestion::DiffFiles(component, version, version),
            Suggestion::DropPatch(component, version),
            Suggestion::PlanAllStages(component),
            Suggestion::InitWithAtmos(file),
            Suggestion::Outdated(component),
            Suggestion::Patch(component, version.into()),
            Suggestion::Promote(narrowed.clone()),
            Suggestion::PromoteWithPlan(narrowed.clone()),
            Suggestion::Pull(component, VersionArg::Omitted),
            Suggestion::PullByForce(component, version.into()),
            Suggestion::PullWithoutPatches(component, version),
            Suggestion::Reject(component, version),
            Suggestion::Rollback(narrowed),
            Suggestion::Rollout(component, version.into(), Some(pipeline)),
            Suggestion::Status(component),
            Suggestion::StatusOfStacks(component),
            Suggestion::Unreject(component, version),
        ];
        assert_eq!(
            all.iter()
                .map(std::mem::discriminant)
                .collect::<HashSet<_>>()
                .len(),
            Suggestion::COUNT
        );
        for line in all.map(|suggestion| suggestion.to_string()) {
            assert!(Cli::try_parse_from(line.split(' ')).is_ok(), "{line}");
        }
    }

    use clap::CommandFactory;

    use super::*;

    #[test]
    fn every_command_is_in_one_group() {
        let vend = Cli::command();
        let mut all: Vec<&str> = vend
            .get_subcommands()
            .map(clap::Command::get_name)
            .collect();
        let mut grouped = GROUPS.map(|(_, names)| names).concat();
        all.sort_unstable();
        grouped.sort_unstable();
        assert_eq!(grouped, all);
    }
}
