//! `vend rollback`.

use clap::Args;

use crate::cli::Context;
use crate::cli::flags::MoveFlags;
use crate::cli::render::BOLD;
use crate::cli::render::{PLAIN, Page, moves};
use crate::fetch::Network;
use crate::model::{Result, Spec};
use crate::ops::{rollback, rollout};
use crate::project::Project;
use crate::promotion::{MadeMove, MoveOptions, PreparedMove};
use crate::workspace::Intent;

/// Return a stage to its previous version
#[derive(Args)]
#[command(after_help = "Examples:
  vend rollback vpc --stage prod --reason \"NAT gateways flap\"
  vend rollback vpc@1.2.0 --stage prod
  vend rollback --all --stage prod")]
pub struct RollbackArgs {
    /// The component, and the version if not the previous one
    #[arg(value_name = "COMPONENT[@VERSION]", required_unless_present = "all")]
    spec: Option<String>,
    /// Undo the stage's last promoting commit or train, for every component that it moved
    #[arg(long, conflicts_with_all = ["spec"])]
    all: bool,
    /// The stage that goes back
    #[arg(long)]
    stage: String,
    /// Plan first, and show what going back would do
    #[arg(long)]
    plan: bool,
    /// Make the change on the remote's default branch, and open its pull request
    #[arg(long, conflicts_with_all = ["dry_run", "offline"])]
    open: bool,
    #[command(flatten)]
    flags: MoveFlags,
}

impl RollbackArgs {
    pub fn run(self, context: &Context) -> Result<()> {
        let flags = &self.flags;

        let options = MoveOptions {
            plan: self.plan,
            ..flags.options()
        };
        let network = match flags.network() {
            Network::Online => Network::Impatient,
            other => other,
        };
        if self.open {
            return self.open(context, &options);
        }
        let dry_run = flags.writing.dry_run;
        let Some(spec) = &self.spec else {
            let all = context.in_project(flags.writing.intent(), network, |project| {
                rollback::all(project, &self.stage, &flags.selector(context), &options)
            })?;
            context
                .console
                .answer_written(&all, &all.changes, dry_run, |page| {
                    write_all(&all.rollbacks, dry_run, page);
                });
            return Ok(());
        };
        let spec = Spec::parse(spec);
        let MadeMove { moved, changes } =
            context.in_project(flags.writing.intent(), network, |project| {
                rollback::run(
                    project,
                    &spec,
                    &self.stage,
                    &flags.selector(context),
                    &options,
                )
            })?;
        context
            .console
            .answer_written(&moved, &changes, dry_run, |page| {
                moves::write_with_advice(&moved, dry_run, page);
            });
        Ok(())
    }
}

impl RollbackArgs {
    fn open(&self, context: &Context, options: &MoveOptions) -> Result<()> {
        let (stage, selector) = (&self.stage, self.flags.selector(context));
        let roll_back = |project: &Project<'_>| match &self.spec {
            Some(spec) => Ok(vec![
                rollback::run(project, &Spec::parse(spec), stage, &selector, options)?.moved,
            ]),
            None => Ok(rollback::all(project, stage, &selector, options)?.rollbacks),
        };
        let proposed = context.in_project(Intent::Read, Network::Online, |project| {
            rollout::rollback::open(project, options.reason.as_deref(), roll_back)
        })?;
        context.console.answer(&proposed, |page| {
            for moved in &proposed.rollbacks {
                moves::write(moved, true, page);
            }
            match &proposed.pull_request {
                Some(url) => page.line(BOLD, format!("Merge and apply {url}")),
                None => page.line(PLAIN, "Nothing to do: no pin moves on the default branch."),
            }
        });
        Ok(())
    }
}

fn write_all(rollbacks: &[PreparedMove], dry_run: bool, page: &mut Page) {
    let Some((last, others)) = rollbacks.split_last() else {
        page.line(
            PLAIN,
            "Nothing to do: the stage's last promotion did not move any of the selected instances.",
        );
        return;
    };
    for moved in others {
        moves::write(moved, dry_run, page);
    }
    moves::write_with_advice(last, dry_run, page);
}
