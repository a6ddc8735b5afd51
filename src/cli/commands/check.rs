//! `vend check`.

use clap::Args;

use crate::cli::Context;
use crate::cli::console::Format;
use crate::cli::flags::network;
use crate::cli::render::{PLAIN, findings};
use crate::fetch::Network;
use crate::model::text::count;
use crate::model::{Observer, RelPath, Result};
use crate::ops::check;
use crate::ops::check::Baselined;
use crate::policy::rules::baseline::BASELINE_FILE;
use crate::policy::rules::{Finding, Relevance, baseline};
use crate::project::Project;
use crate::promotion::describe;
use crate::workspace;
use crate::workspace::Intent;

/// Check pins, the lock and the history: the CI gate
#[derive(Args)]
#[command(after_help = "Examples:
  vend check
  vend check --write-baseline      From now on only new findings fail
  vend check --base origin/main --format github
  vend check --base origin/main --format markdown    A review of the change's moves")]
pub struct CheckArgs {
    /// Also check the change since this commit
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// Also ask the installed Atmos or Terragrunt for each instance's code and state address
    #[arg(long)]
    confirm: bool,
    /// Do not ask sources whether the tags that the change takes have moved
    #[arg(long)]
    offline: bool,
    /// Record today's findings about modules and providers, so that only new ones fail
    #[arg(long, conflicts_with_all = ["base", "confirm"])]
    write_baseline: bool,
    /// Print the baseline's diff, and change nothing
    #[arg(long, requires = "write_baseline")]
    dry_run: bool,
}

impl CheckArgs {
    pub fn run(self, context: &Context) -> Result<()> {
        let console = &context.console;
        if self.write_baseline {
            return write_baseline(context, self.dry_run);
        }
        let request = check::Request {
            base: self.base.as_deref(),
            confirm: self.confirm,
            network: network(self.offline),
            describes: console.format == Format::Markdown,
        };
        if matches!(console.format, Format::Sarif | Format::Github) {
            write_for_forge(context, &request);
            return Ok(());
        }
        context.in_project(Intent::Read, Network::Offline, |project| {
            let outcome = check::run(project, &request)?;
            let found = &outcome.findings;
            console.count(found.iter().map(|finding| &finding.diagnostic));
            if request.describes {
                console.raw(describe::change(
                    &outcome.review,
                    &outcome.needs_apply,
                    found,
                ));
                return Ok(());
            }
            console.answer(&outcome, |page| {
                findings::write(found, project.files(), console.is_verbose(), page);
                let has_baseline = project.files().is_file(&RelPath::new(BASELINE_FILE));
                if !has_baseline && found.iter().any(is_old_error) {
                    page.line(
                        PLAIN,
                        "To start from today, and fail only on new findings: vend check \
                         --write-baseline",
                    );
                }
            });
            Ok(())
        })
    }
}

fn is_old_error(finding: &Finding) -> bool {
    finding.diagnostic.is_error()
        && finding.relevance == Relevance::OfTheTree
        && baseline::can_hold(finding)
}

fn write_baseline(context: &Context, dry_run: bool) -> Result<()> {
    let console = &context.console;
    console.require_format(&[])?;
    let intent = if dry_run {
        Intent::DryRun
    } else {
        Intent::Write
    };
    context.in_project(intent, Network::Offline, |project| {
        let outcome = check::write_baseline(project)?;
        console.count(outcome.findings.iter().map(|finding| &finding.diagnostic));
        console.answer_written(&outcome, &outcome.changes, dry_run, |page| {
            findings::write(
                &outcome.findings,
                project.files(),
                console.is_verbose(),
                page,
            );
            if outcome.findings.iter().any(Finding::is_open) {
                page.line(
                    PLAIN,
                    "A baseline cannot excuse a finding about what a stage runs, about a state \
                     address, or about a file that cannot be read.",
                );
            }
            if !dry_run {
                page.line(PLAIN, what_was_written(&outcome));
            }
        });
        Ok(())
    })
}

fn what_was_written(outcome: &Baselined) -> String {
    let findings = count(outcome.recorded, "finding");
    match (outcome.recorded, outcome.changes.is_empty()) {
        (0, true) => "There is nothing for a baseline to hold.".to_owned(),
        (0, false) => format!("Removed {BASELINE_FILE}, because all of its findings are fixed."),
        (_, true) => format!("{BASELINE_FILE} is up to date."),
        (_, false) => format!("Recorded {findings} in {BASELINE_FILE}. Commit it."),
    }
}

/// Writes the findings as SARIF or as GitHub annotations. If the project cannot be opened, that
/// error is written as a finding too, so the forge always gets a valid document.
fn write_for_forge(context: &Context, request: &check::Request<'_>) {
    let console = &context.console;
    let mut prefix = RelPath::root();
    let checked = workspace::locate(&context.dir, context.environment.clone()).and_then(|env| {
        prefix = env.prefix();
        Ok(check::run(
            &Project::open(&env, console, Intent::Read, Network::Offline)?,
            request,
        )?
        .findings)
    });
    let found = checked.unwrap_or_else(|error| {
        for problem in &error.diagnostics {
            console.notice(problem.clone());
        }
        check::unreadable(error)
    });
    console.count(found.iter().map(|finding| &finding.diagnostic));
    if console.format == Format::Sarif {
        console.raw(format!("{:#}\n", findings::sarif(&found, &prefix)));
    } else {
        console.raw(findings::annotations(&found, &prefix));
    }
}
