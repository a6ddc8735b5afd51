//! `vend reject`.

use clap::Args;

use crate::cli::Context;
use crate::cli::flags::{self, Writing};
use crate::cli::render::PLAIN;
use crate::fetch::Network;
use crate::model::text::list;
use crate::model::{Result, Spec};
use crate::ops::reject::{self, Outcome, Request};

/// Bar a version, or a range of versions, so that every stage skips it
#[derive(Args)]
#[command(after_help = "Examples:
  vend reject vpc@1.4.0 --reason \"Replaces the NAT gateways\"
  vend reject vpc@1.4.0..1.4.2 --reason \"Fixed in 1.4.3\"
  vend reject vpc@1.4.0 --undo")]
pub struct RejectArgs {
    /// The component, with one version or FROM..TO
    #[arg(value_name = "COMPONENT@VERSION")]
    spec: String,
    /// Why, for the history
    #[arg(long, value_name = "TEXT", required_unless_present = "undo", value_parser = flags::reason, allow_hyphen_values = true)]
    reason: Option<String>,
    /// Lift a rejection
    #[arg(long)]
    undo: bool,
    #[command(flatten)]
    writing: Writing,
}

impl RejectArgs {
    pub fn run(self, context: &Context) -> Result<()> {
        let request = Request {
            spec: Spec::parse(&self.spec),
            reason: self.reason,
            undo: self.undo,
            force: self.writing.force,
        };
        let outcome = context.in_project(self.writing.intent(), Network::Online, |project| {
            reject::run(project, &request)
        })?;
        context
            .console
            .answer_written(&outcome, &outcome.changes, self.writing.dry_run, |page| {
                page.line(PLAIN, summary(&self.spec, &outcome));
            });
        Ok(())
    }
}

fn summary(asked: &str, outcome: &Outcome) -> String {
    if outcome.versions.is_empty() {
        let state = if outcome.rejected {
            "rejected already"
        } else {
            "not rejected"
        };
        return format!("Nothing to do: {asked} is {state}.");
    }
    let versions = format!("{} {}", outcome.component, list(&outcome.versions));
    if outcome.rejected {
        format!("Rejected {versions}: no further stage will take it.")
    } else {
        format!("{versions} is no longer rejected.")
    }
}
