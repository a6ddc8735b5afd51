//! `vend reject`.

use clap::Args;

use super::page::PLAIN;
use super::{Context, Writing};
use crate::fetch::Network;
use crate::model::Result;
use crate::model::text::list;
use crate::ops::{Spec, reject};

/// Bar a version, or a run of them, from further stages
#[derive(Args)]
#[command(after_help = "Examples:
  vend reject vpc@1.4.0 --reason \"Replaces the NAT gateways\"
  vend reject vpc@1.4.0..1.4.2 --reason \"Fixed in 1.4.3\"
  vend reject vpc@1.4.0 --undo")]
pub struct Reject {
    /// The component, with one version or FROM..TO
    #[arg(value_name = "COMPONENT@VERSION")]
    spec: String,
    /// The same as @VERSION
    #[arg(long)]
    version: Option<String>,
    /// Why, for the history
    #[arg(long, value_name = "TEXT", required_unless_present = "undo", value_parser = super::moves::reason, allow_hyphen_values = true)]
    reason: Option<String>,
    /// Lift a rejection
    #[arg(long)]
    undo: bool,
    #[command(flatten)]
    writing: Writing,
}

impl Reject {
    pub(super) fn run(self, context: &Context) -> Result<()> {
        let request = reject::Request {
            spec: Spec::new(&self.spec, self.version.as_deref())?,
            reason: self.reason,
            undo: self.undo,
            force: self.writing.force,
        };
        let outcome = context.in_project(self.writing.intent(), Network::Online, |project| {
            reject::run(project, &request)
        })?;
        let (component, versions) = (&outcome.component, list(&outcome.versions));
        let summary = match (outcome.versions.is_empty(), self.undo) {
            (true, false) => format!("Nothing to do: {} is rejected already.", self.spec),
            (true, true) => format!("Nothing to do: {} is not rejected.", self.spec),
            (false, false) => {
                format!("Rejected {component} {versions}: no further stage will take it.")
            }
            (false, true) => format!("{component} {versions} is no longer rejected."),
        };
        context
            .console
            .answer_written(&outcome, &outcome.changes, self.writing.dry_run, |page| {
                _ = page.line(PLAIN, &summary)
            });
        Ok(())
    }
}
