//! `vend init`.

use std::path::PathBuf;

use clap::Args;

use crate::cli::Context;
use crate::cli::flags::Writing;
use crate::cli::render::{BOLD, DIM, GREEN, PLAIN, Page, Table, coverage, plain, styled};
use crate::fetch::Network;
use crate::model::settings::SETTINGS_FILE;
use crate::model::text::list;
use crate::model::{RelPath, Result, Stage, Suggestion, VersionArg};
use crate::ops::init::ci::Ci;
use crate::ops::init::{self, Offer, Outcome};
use crate::policy::rules::Coverage;
use crate::project::Project;
use crate::workspace;

/// Work out the stages, write vend.yaml, and say what comes next
#[derive(Args)]
#[command(after_help = "Examples:\n  vend init\n  vend init --ci github")]
pub struct InitArgs {
    /// The atmos.yaml to use, where the repository has several
    #[arg(long, value_name = "FILE")]
    atmos: Option<PathBuf>,
    /// Also write the check, divergence and train jobs for this forge
    #[arg(long, value_name = "FORGE")]
    ci: Option<Ci>,
    #[command(flatten)]
    writing: Writing,
}

impl InitArgs {
    pub fn run(self, context: &Context) -> Result<()> {
        let mut environment = context.environment.clone();
        if let Some(file) = &self.atmos
            && let Ok(file) = std::path::absolute(context.dir.join(file))
        {
            environment.set("ATMOS_CONFIG", &file.to_string_lossy());
        }
        let env = workspace::locate(&context.dir, environment)?;
        let project = Project::open(
            &env,
            &context.console,
            self.writing.intent(),
            Network::Online,
        )?;
        let Writing { dry_run, force } = self.writing;
        let outcome = init::run(&project, self.ci, force)?;
        context
            .console
            .answer_written(&outcome, &outcome.changes, dry_run, |page| {
                write_found(&outcome, dry_run, page);
                write_offer(&outcome.offer, page);
                write_unsafe(&outcome, page);
                write_choice(&outcome, page);
                if outcome.coverage.total > 0 {
                    coverage::write_count(&outcome.coverage, page);
                }
                page.newline();
                write_next(&outcome, dry_run, page);
            });
        Ok(())
    }
}

fn write_found(outcome: &Outcome, dry_run: bool, page: &mut Page) {
    let mut table = Table::default();
    if !dry_run {
        for (file, _) in outcome.changes.iter() {
            table.row([styled(GREEN, "Wrote"), plain(file)]);
        }
    }
    let settings = RelPath::new(SETTINGS_FILE);
    if outcome.changes.iter().all(|(file, _)| *file != settings) {
        table.row([plain("Kept"), plain(settings)]);
    }
    match &outcome.atmos {
        Some(file) => table.row([plain("Atmos configuration"), plain(file)]),
        None if outcome.has_atmos_stacks => table.row([
            plain("Atmos configuration"),
            plain("none found, so stack names are a guess"),
        ]),
        None => {}
    }
    let stages: Vec<&str> = outcome.stages.iter().map(Stage::as_str).collect();
    let order = if stages.is_empty() {
        "none found".to_owned()
    } else {
        stages.join(" -> ")
    };
    table.row([plain("Stages"), plain(order)]);
    if !outcome.layout.is_empty() {
        table.row([plain("Layout"), plain(list(&outcome.layout))]);
    }
    if !outcome.unordered.is_empty() {
        table.row([plain("Outside the order"), plain(list(&outcome.unordered))]);
    }
    table.write(page);
}

fn write_offer(offer: &Offer, page: &mut Page) {
    if offer.lines.is_empty() {
        return;
    }
    page.heading(&format!(
        "In no stage of {SETTINGS_FILE}: {}",
        list(&offer.stacks)
    ));
    page.line(PLAIN, "These entries would place them:");
    for line in offer.lines.iter().flat_map(|entry| entry.lines()) {
        page.line(PLAIN, format!("  {line}"));
    }
    if !offer.unused.is_empty() {
        page.line(PLAIN, format!("No stack is in {}.", list(&offer.unused)));
    }
}

fn write_unsafe(outcome: &Outcome, page: &mut Page) {
    let mut table = Table::indented();
    for found in &outcome.not_safe {
        let reasons: Vec<&str> = found.reasons.iter().copied().collect();
        table.row([plain(&found.component), styled(DIM, reasons.join("; "))]);
    }
    if !table.is_empty() {
        page.heading("Not yet safe to promote");
        table.write(page);
    }
}

fn write_choice(outcome: &Outcome, page: &mut Page) {
    if outcome.shares_own_code.is_none() {
        return;
    }
    page.heading("Stages share your own code");
    page.line(
        PLAIN,
        "`vend ready` makes each stage wait until the previous stage has applied that code, and \
         changes no file.",
    );
    if outcome
        .not_safe
        .iter()
        .any(|found| found.adoptable && found.is_own_code)
    {
        page.line(
            PLAIN,
            "`vend adopt` copies the code into version folders. Only those give a rollback by \
             pin, and have every stage replay every version.",
        );
    }
}

fn write_next(outcome: &Outcome, dry_run: bool, page: &mut Page) {
    let (step, why) = next_step(outcome, dry_run);
    page.put(PLAIN, "Next: ")
        .put(BOLD, step)
        .line(DIM, format!("  # {why}"));
}

/// The command that `init` advises running next, and the reason for running it.
fn next_step(outcome: &Outcome, dry_run: bool) -> (String, &'static str) {
    const ADOPTING: &str = "makes version folders, and moves no state";
    if dry_run && !outcome.changes.is_empty() {
        return (
            "the same without --dry-run".to_owned(),
            "writes these files",
        );
    }
    if !outcome.offer.lines.is_empty() {
        let step = format!("add those entries to {SETTINGS_FILE}");
        return (step, "each stage at its place in the order");
    }
    if !outcome.has_stacks {
        let step = "vend -C DIR init".to_owned();
        return (step, "no stack or Terraform root was found here");
    }
    if outcome.stages.is_empty() {
        return (
            format!("give the stacks their stages in {SETTINGS_FILE}"),
            "no stack is in an ordered stage yet",
        );
    }
    let adoptable: Vec<_> = outcome
        .not_safe
        .iter()
        .filter(|found| found.adoptable)
        .collect();
    if let Some(stack) = &outcome.shares_own_code
        && adoptable.iter().all(|found| found.is_own_code)
    {
        return (
            Suggestion::Ready(stack).to_string(),
            "before each stack's apply; docs/guides/own-code.md has the job",
        );
    }
    let Coverage { managed, total, .. } = outcome.coverage;
    match adoptable.as_slice() {
        [only] => (
            Suggestion::Adopt(&only.component, VersionArg::Omitted).to_string(),
            ADOPTING,
        ),
        [_, ..] => ("vend adopt --all".to_owned(), ADOPTING),
        [] if outcome.has_unlocked_tags => (
            "vend pull".to_owned(),
            "locks the commit of each pinned tag, so that a moved tag shows",
        ),
        [] if managed < total => ("vend status".to_owned(), "says why some pins cannot move"),
        [] if total == 0 => (
            "vend check".to_owned(),
            "no stack pins a version to promote yet",
        ),
        [] => ("vend status".to_owned(), "shows each stage's versions"),
    }
}
