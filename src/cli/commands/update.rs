//! `vend update`.

use clap::Args;

use crate::cli::Context;
use crate::cli::flags::Writing;
use crate::cli::render::{GREEN, PLAIN, Page, Table, or_dash, plain, pulled, styled};
use crate::fetch::Network;
use crate::model::{Result, Spec, Version};
use crate::ops::update::{self, Outcome};
use crate::vendoring::Options;

/// Move the manifests to the newest allowed versions, and pull
#[derive(Args)]
#[command(after_help = "Examples:\n  vend update vpc\n  vend update vpc@1.4.0")]
pub struct UpdateArgs {
    /// Only these components, each to the newest version or to the one given
    #[arg(value_name = "COMPONENT[@VERSION]")]
    specs: Vec<String>,
    /// The same, as Atmos spells it
    #[arg(short, long)]
    component: Vec<String>,
    /// Vendor new versions without their patched versions
    #[arg(long)]
    no_patch: bool,
    #[command(flatten)]
    writing: Writing,
}

impl UpdateArgs {
    pub fn run(self, context: &Context) -> Result<()> {
        let specs = Spec::parse_all(self.specs.iter().chain(&self.component));
        let Writing { dry_run, force } = self.writing;
        let outcome = context.in_project(self.writing.intent(), Network::Online, |project| {
            update::run(
                project,
                &specs,
                Options {
                    force,
                    plain_only: self.no_patch,
                    ..Options::default()
                },
            )
        })?;
        context
            .console
            .answer_written(&outcome, &outcome.changes, dry_run, |page| {
                write(&outcome, dry_run, page);
            });
        Ok(())
    }
}

fn write(outcome: &Outcome, dry_run: bool, page: &mut Page) {
    if outcome.updates.is_empty() {
        page.line(
            PLAIN,
            "Nothing to do: the manifests have the newest versions that they allow.",
        );
        return;
    }
    let mut table = Table::default();
    for updated in &outcome.updates {
        let from = updated.from.as_ref().map_or("-", Version::as_str);
        table.row([
            styled(GREEN, "Updated"),
            plain(&updated.component),
            plain(format!("{from} -> {}", updated.to)),
            or_dash(updated.manifest.as_ref()).dimmed(),
        ]);
    }
    table.write(page);
    pulled::write(&outcome.targets, page);
    if !dry_run {
        page.line(
            PLAIN,
            "No pin has moved; `vend status` shows what can be promoted.",
        );
    }
}
