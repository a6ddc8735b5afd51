//! `vend applied`.

use clap::Args;

use crate::cli::Context;
use crate::cli::flags::ApplyFlags;
use crate::cli::render::receipts;
use crate::fetch::Network;
use crate::history::receipt::RunResult;
use crate::model::Result;
use crate::ops::applied::{self, Request};
use crate::workspace::Intent;

/// Record what was applied, on the branch vend-applied
#[derive(Args)]
#[command(after_help = "Examples:
  vend applied --stack prod-ue1 --push
  vend applied --stack prod-ue1 --failed --push
  vend applied --from-forge --push")]
pub struct AppliedArgs {
    #[command(flatten)]
    selection: ApplyFlags,
    /// The apply failed
    #[arg(long)]
    failed: bool,
    /// Make the receipts from the statuses that your pipeline posts
    #[arg(long, conflicts_with = "failed")]
    from_forge: bool,
    /// Push the branch to the remote
    #[arg(long)]
    push: bool,
    /// Show the receipts, and record nothing
    #[arg(long)]
    dry_run: bool,
}

impl AppliedArgs {
    pub fn run(self, context: &Context) -> Result<()> {
        let request = Request {
            selector: self.selection.selector(context),
            result: if self.failed {
                RunResult::Failure
            } else {
                RunResult::Success
            },
            from_forge: self.from_forge,
            push: self.push,
        };
        let intent = if self.dry_run {
            Intent::DryRun
        } else {
            Intent::Read
        };
        let recorded = context.in_project(intent, Network::Online, |project| {
            applied::run(project, &request)
        })?;
        context.console.answer(&recorded, |page| {
            receipts::write(&recorded, self.dry_run, page);
        });
        Ok(())
    }
}
