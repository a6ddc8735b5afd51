//! `vend plan`.

use clap::Args;

use crate::cli::render::{PLAIN, plans, receipts};
use crate::cli::{Context, flags};
use crate::fetch::Network;
use crate::model::settings::Period;
use crate::model::{Result, Spec};
use crate::ops::plan::{self, Recording, Request, Shard};
use crate::policy::plans::PlanLimits;
use crate::project::Selector;
use crate::workspace::Intent;

/// Plan a version against the real state, and change nothing
#[derive(Args)]
#[command(after_help = "Examples:
  vend plan vpc@1.4.0 --all-stages
  vend plan vpc --stage prod --expect-no-changes     Prove that the pins are applied")]
pub struct PlanArgs {
    /// The component; without a version, plan what the next promotion would take, or else today's
    /// pins
    #[arg(value_name = "COMPONENT[@VERSION]")]
    spec: String,
    /// The stage to plan
    #[arg(long, required_unless_present = "all_stages")]
    stage: Option<String>,
    /// Plan every stage; without a version, plan the newest that is vendored or pinned
    #[arg(long, conflicts_with = "stage")]
    all_stages: bool,
    /// Only this stack; may be repeated, or a glob
    #[arg(short, long)]
    stack: Vec<String>,
    /// Only this pipeline
    #[arg(long, value_name = "NAME")]
    pipeline: Option<String>,

    /// Fail on any change; without a version, plan today's pins
    #[arg(long)]
    expect_no_changes: bool,
    /// Record a receipt for each plan that changes nothing
    #[arg(long, requires = "expect_no_changes")]
    record: bool,
    /// Push those receipts to the remote
    #[arg(long, requires = "record")]
    push: bool,
    /// Let replacements and deletes pass
    #[arg(long, requires = "reason")]
    allow_destroy: bool,
    /// Let a plan pass that finds no state, as for a first deployment
    #[arg(long)]
    allow_empty_state: bool,
    /// Why replacements and deletes may pass
    #[arg(long, value_name = "TEXT", value_parser = flags::reason)]
    reason: Option<String>,
    /// Take only this share of the instances
    #[arg(long, value_name = "I/N", default_value = "1/1", value_parser = shard)]
    shard: Shard,
    /// How long each Terraform command may take
    #[arg(long, default_value = "30m", value_parser = period)]
    timeout: Period,
}

fn shard(text: &str) -> Result<Shard, &'static str> {
    if let Some((number, of)) = text.split_once('/')
        && let (Ok(number), Ok(of)) = (number.parse(), of.parse())
        && (1..=of).contains(&number)
    {
        return Ok(Shard { number, of });
    }
    Err("write it as 1/4, counting from 1")
}

fn period(text: &str) -> Result<Period, String> {
    Period::try_from(text.to_owned())
}

impl PlanArgs {
    pub fn run(self, context: &Context) -> Result<()> {
        let spec = Spec::parse(&self.spec);
        let request = Request {
            version: spec.checked_version()?,
            selector: Selector {
                component: Some(spec.name),
                stage: self.stage,
                stacks: context.stack_names(&self.stack),
                pipeline: self.pipeline,
                instances: Vec::new(),
            },
            terms: PlanLimits {
                expect_no_changes: self.expect_no_changes,
                allow_destroy: self.allow_destroy,
                allow_empty_state: self.allow_empty_state,
            },
            shard: self.shard,
            recording: if self.push {
                Recording::Pushed
            } else if self.record {
                Recording::Local
            } else {
                Recording::None
            },
            timeout: self.timeout.0.unsigned_abs(),
        };
        let outcome = context.in_project(Intent::Read, Network::Online, |project| {
            plan::run(project, &request)
        })?;
        context.console.answer(&outcome, |page| {
            if outcome.plans.is_empty() {
                page.line(PLAIN, "No Terraform instance was planned.");
            } else {
                plans::write(&outcome.plans, page);
            }
            if let Some(recorded) = &outcome.recorded {
                receipts::write(recorded, false, page);
            }
        });
        Ok(())
    }
}
