//! The command line: arguments in, text or JSON out. The only code that prints.

mod adopt;
mod cache;
mod check;
mod completions;
mod console;
mod consumers;
mod diff_text;
mod exit;
mod history;
mod judge;
mod moves;
mod page;
mod pull;
mod reject;
mod release;
mod report;
mod rollout;
mod status;
mod upkeep;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};
use console::{Console, Format};

use self::exit::Exit;
use crate::fetch::Network;
use crate::model::{Environment, Result};
use crate::ops::Project;
use crate::workspace::{self, Intent};

/// Vendor Terraform components into version folders, and promote them through stages in lockstep.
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
    /// Also print each request and child process
    #[arg(short, long, global = true, action = clap::ArgAction::Count)]
    verbose: u8,
}

#[derive(Subcommand)]
enum Command {
    Pull(pull::Pull),
    Status(status::Status),
    Promote(moves::Promote),
    Rollback(moves::Rollback),
    Reject(reject::Reject),
    History(history::History),
    Check(check::Check),
    Report(report::Report),
    Init(adopt::Init),
    Adopt(adopt::Adopt),
    Verify(upkeep::Verify),
    Outdated(upkeep::Outdated),
    Update(upkeep::Update),
    Prune(upkeep::Prune),
    Diff(judge::Diff),
    Plan(judge::Plan),
    Moved(judge::Moved),
    Release(release::Release),
    Rollout(rollout::Rollout),
    Consumers(consumers::Consumers),
    Cache(cache::Cache),
    Completions(completions::Completions),
}

/// The flags of every command that writes.
#[derive(Args, Clone, Copy)]
struct Writing {
    /// Print the diff, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Overwrite files that were written or edited by hand
    #[arg(long)]
    force: bool,
}

impl Writing {
    fn intent(self) -> Intent {
        if self.dry_run {
            Intent::DryRun
        } else {
            Intent::Write
        }
    }
}

fn network(offline: bool) -> Network {
    if offline {
        Network::Offline
    } else {
        Network::Online
    }
}

/// What a command is run with.
struct Context {
    console: Console,
    dir: PathBuf,
    environment: Environment,
}

impl Context {
    fn in_project<T>(
        &self,
        intent: Intent,
        network: Network,
        work: impl FnOnce(&mut Project<'_>) -> Result<T>,
    ) -> Result<T> {
        let env = workspace::locate(&self.dir, self.environment.clone())?;
        work(&mut Project::open(&env, &self.console, intent, network)?)
    }
}

impl Command {
    /// The formats that the command offers besides text and JSON.
    fn formats(&self) -> &'static [Format] {
        match self {
            Self::History(_) => &[Format::Csv, Format::Markdown],
            Self::Check(_) => &[Format::Sarif, Format::Github],
            _ => &[],
        }
    }

    fn run(self, context: &Context) -> Result<()> {
        context.console.require_format(self.formats())?;
        match self {
            Self::Pull(command) => command.run(context),
            Self::Status(command) => command.run(context),
            Self::Promote(command) => command.run(context),
            Self::Rollback(command) => command.run(context),
            Self::Reject(command) => command.run(context),
            Self::History(command) => command.run(context),
            Self::Check(command) => command.run(context),
            Self::Report(command) => command.run(context),
            Self::Init(command) => command.run(context),
            Self::Adopt(command) => command.run(context),
            Self::Verify(command) => command.run(context),
            Self::Outdated(command) => command.run(context),
            Self::Update(command) => command.run(context),
            Self::Prune(command) => command.run(context),
            Self::Diff(command) => command.run(context),
            Self::Plan(command) => command.run(context),
            Self::Moved(command) => command.run(context),
            Self::Rollout(command) => command.run(context),
            Self::Release(command) => command.run(context),
            Self::Consumers(command) => command.run(context),
            Self::Cache(command) => command.run(context),
            Self::Completions(command) => command.run(context),
        }
    }
}

pub fn run(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    let cli = match Cli::try_parse_from(arguments) {
        Ok(cli) => cli,
        Err(error) => {
            // With nowhere to print, the exit code still tells.
            let _ = error.print();
            return if error.use_stderr() {
                Exit::Usage
            } else {
                Exit::Done
            }
            .into();
        }
    };
    let environment = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .collect();
    let context = Context {
        console: Console::new(&cli.global),
        dir: cli.global.dir.unwrap_or_else(|| ".".into()),
        environment,
    };
    let result = cli.command.run(&context);
    context.console.finish(result).into()
}
