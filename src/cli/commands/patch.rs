//! `vend patch`.

use clap::Args;

use crate::cli::Context;
use crate::cli::flags::{self, network};
use crate::cli::render::{self, BOLD, GREEN, PLAIN, Page};
use crate::model::text::list;
use crate::model::{Result, Spec, Suggestion};
use crate::ops::patch::{self, Outcome};
use crate::workspace::Intent;

/// Keep your edits to a vendored version as a patch, which newer versions get too
#[derive(Args)]
#[command(after_help = "Examples:
  vend patch vpc@1.2.0 --reason \"Keep the flow logs\"   After editing its folder; makes 1.2.0+p1
  vend patch vpc@1.2.0+p1 --drop                       Newer versions go without it")]
pub struct PatchArgs {
    /// The component, and the version whose folder you edited
    #[arg(value_name = "COMPONENT[@VERSION]")]
    spec: String,
    /// Why, for the patch file and the lock
    #[arg(long, value_name = "TEXT", required_unless_present = "drop", value_parser = flags::reason, allow_hyphen_values = true)]
    reason: Option<String>,
    /// Drop the patch that was made as this version; without a version, drop every patch
    #[arg(long)]
    drop: bool,
    /// Use only the cache
    #[arg(long)]
    offline: bool,
    /// Print the diff, and change nothing
    #[arg(long)]
    dry_run: bool,
}

impl PatchArgs {
    pub fn run(self, context: &Context) -> Result<()> {
        let spec = Spec::parse(&self.spec);
        let intent = if self.dry_run {
            Intent::DryRun
        } else {
            Intent::Write
        };
        let outcome = context.in_project(intent, network(self.offline), |project| {
            match &self.reason {
                Some(reason) if !self.drop => patch::make(project, &spec, reason),
                _ => patch::drop(project, &spec),
            }
        })?;
        context
            .console
            .answer_written(&outcome, &outcome.changes, self.dry_run, |page| {
                write(&outcome, page);
            });
        Ok(())
    }
}

fn write(outcome: &Outcome, page: &mut Page) {
    let component = &outcome.component;
    for reason in &outcome.dropped {
        page.put(GREEN.bold(), "Dropped").line(
            PLAIN,
            format!(" the patch \"{reason}\" of {component}: new versions will not have it."),
        );
    }
    if let (Some(version), Some(patch)) = (&outcome.version, &outcome.patch) {
        page.put(GREEN.bold(), "Patched").line(
            PLAIN,
            format!(
                " {} as {component} {version}, in {patch}",
                list(&outcome.edited)
            ),
        );
    } else if outcome.dropped.is_empty() {
        page.line(PLAIN, "Nothing to do: the patch was dropped already.");
    }
    if !outcome.targets.is_empty() {
        render::pulled::write(&outcome.targets, page);
        page.put(PLAIN, "No pin has moved. To see what to promote: ")
            .line(BOLD, Suggestion::Status(component).to_string());
    }
}
