//! `vend rollback`.

use clap::Args;

use crate::cli::context::Context;
use crate::cli::flags::MoveFlags;
use crate::cli::render::moves;
use crate::fetch::Network;
use crate::model::{Result, Spec};
use crate::ops::rollback;
use crate::promotion::Terms;

/// Return a stage to its previous version
#[derive(Args)]
#[command(after_help = "Examples:
  vend rollback vpc --stage prod --reason \"NAT gateways flap\"
  vend rollback vpc --stage prod --version 1.2.0")]
pub struct RollbackArgs {
    /// The component, and the version if not the previous one
    #[arg(value_name = "COMPONENT[@VERSION]")]
    spec: String,
    /// The stage that goes back
    #[arg(long, visible_alias = "env")]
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
        let spec = Spec::parse(&self.spec, flags.version.as_deref())?;
        let terms = Terms {
            plan: self.plan,
            ..flags.terms()
        };
        let network = match flags.network() {
            Network::Online => Network::Impatient,
            other => other,
        };
        let moved = context.in_project(flags.writing.intent(), network, |project| {
            rollback::run(project, &spec, &self.stage, &terms)
        })?;
        let dry_run = flags.writing.dry_run;
        context
            .console
            .answer_written(&moved, &moved.changes, dry_run, |page| {
                moves::write_with_advice(&moved, dry_run, page);
            });
        Ok(())
    }
}
