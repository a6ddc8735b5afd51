//! `vend applied`.

use clap::Args;

use crate::cli::Context;
use crate::cli::render::receipts;
use crate::fetch::Network;
use crate::history::receipt::RunResult;
use crate::model::Result;
use crate::ops::applied::{self, Request};
use crate::project::Selector;
use crate::workspace::Intent;

/// Record that pins were applied, on the branch vend-applied
#[derive(Args)]
#[command(after_help = "Examples:
  vend applied --stack prod-ue1 --push
  vend applied --stack prod-ue1 --failed --push
  vend applied --from-forge --push")]
pub struct AppliedArgs {
    /// Only this component
    component: Option<String>,
    /// Only this stack; may be repeated, or a glob
    #[arg(short, long)]
    stack: Vec<String>,
    /// Only this stage
    #[arg(long)]
    stage: Option<String>,
    /// Only this pipeline
    #[arg(long, value_name = "NAME")]
    pipeline: Option<String>,
    /// Only this instance; may be repeated, or a glob
    #[arg(long)]
    instance: Vec<String>,
    /// The apply failed
    #[arg(long)]
    failed: bool,
    /// Go by the statuses that your pipeline posts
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
            selector: Selector {
                component: self.component,
                stage: self.stage,
                pipeline: self.pipeline,
                stacks: self.stack,
                instances: self.instance,
            },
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
