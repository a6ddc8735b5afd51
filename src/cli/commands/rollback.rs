//! `vend rollback`.

use clap::Args;

use crate::cli::Context;
use crate::cli::flags::MoveFlags;
use crate::cli::render::{PLAIN, Page, moves};
use crate::fetch::Network;
use crate::model::{Result, Spec};
use crate::ops::rollback;
use crate::promotion::{MadeMove, MoveOptions, PreparedMove};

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
    /// Undo the stage's last set of promotions, as one change
    #[arg(long, conflicts_with_all = ["spec"])]
    all: bool,
    /// The stage that goes back
    #[arg(long)]
    stage: String,
    /// Plan first, and show what going back would do
    #[arg(long)]
    plan: bool,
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
        let dry_run = flags.writing.dry_run;
        let Some(spec) = &self.spec else {
            let all = context.in_project(flags.writing.intent(), network, |project| {
                rollback::all(project, &self.stage, &flags.selector(), &options)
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
                rollback::run(project, &spec, &self.stage, &flags.selector(), &options)
            })?;
        context
            .console
            .answer_written(&moved, &changes, dry_run, |page| {
                moves::write_with_advice(&moved, dry_run, page);
            });
        Ok(())
    }
}

fn write_all(rollbacks: &[PreparedMove], dry_run: bool, page: &mut Page) {
    let Some((last, others)) = rollbacks.split_last() else {
        page.line(PLAIN, "Nothing to do: the last set has no such instance.");
        return;
    };
    for moved in others {
        moves::write(moved, dry_run, page);
    }
    moves::write_with_advice(last, dry_run, page);
}
