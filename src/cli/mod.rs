//! The command line: arguments in, text or JSON out. The only code that prints.

mod commands;
mod console;
mod context;
mod exit;
mod flags;
mod help;
mod progress;
mod render;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, CommandFactory, FromArgMatches, Parser};

use self::commands::Command;
use self::console::{Console, Format, Verbosity};
use self::context::Context;
use self::exit::Exit;
use crate::model::Environment;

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

/// The flags that every command has.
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
    let matches = help::with_groups(Cli::command()).try_get_matches_from(arguments);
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
            Suggestion::DiffFiles(component, version, version),
            Suggestion::DropPatch(component, version),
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
}
