//! `vend init`.

use std::path::PathBuf;

use clap::Args;

use crate::cli::context::Context;
use crate::cli::flags::Writing;
use crate::cli::render::{BOLD, DIM, GREEN, PLAIN, Page, Table, coverage, plain, styled};
use crate::fetch::Network;
use crate::model::text::list;
use crate::model::{Result, Stage};
use crate::ops::init::ci::Ci;
use crate::ops::init::{self, Outcome};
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
                page.newline();
                write_next(&outcome, page);
                coverage::write_count(&outcome.coverage, page);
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
    let atmos = match &outcome.atmos {
        Some(file) => plain(file),
        None => plain("none found, so stack names are a guess"),
    };
    table.row([plain("Atmos configuration"), atmos]);
    let stages: Vec<&str> = outcome.stages.iter().map(Stage::as_str).collect();
    table.row([plain("Stages"), plain(stages.join(" -> "))]);
    if !outcome.layout.is_empty() {
        table.row([plain("Layout"), plain(list(&outcome.layout))]);
    }
    if !outcome.unordered.is_empty() {
        table.row([plain("Outside the order"), plain(list(&outcome.unordered))]);
    }
    table.write(page);
}

fn write_next(outcome: &Outcome, page: &mut Page) {
    let Some(first) = outcome.not_safe.first() else {
        let verdict = match &outcome.coverage {
            Coverage { total: 0, .. } => "There is nothing to promote yet.",
            Coverage { managed: 0, .. } => "No pin can move yet.",
            Coverage {
                managed,
                total,
                complete,
                ..
            } if managed < total || !complete => "Not every pin can move yet.",
            _ => "Every component is safe to promote.",
        };
        page.put(PLAIN, format!("{verdict} Next: "))
            .line(BOLD, "vend status");
        return;
    };
    page.line(BOLD, "Not yet safe to promote");
    let mut table = Table::indented();
    for found in &outcome.not_safe {
        let reasons: Vec<&str> = found.reasons.iter().copied().collect();
        table.row([plain(&found.component), styled(DIM, reasons.join("; "))]);
    }
    table.write(page);
    page.newline();
    page.put(PLAIN, "Next: ")
        .put(BOLD, format!("vend adopt {}", first.component))
        .line(PLAIN, ", or `vend adopt --all`");
}
