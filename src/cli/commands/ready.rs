//! `vend ready`.

use clap::Args;

use crate::cli::Context;
use crate::cli::flags;
use crate::cli::flags::ApplyFlags;
use crate::cli::render::PLAIN;
use crate::fetch::Network;
use crate::model::text::list;
use crate::model::{Cause, Diagnostic, Result};
use crate::ops::ready::{self, Request};
use crate::project::Selector;
use crate::workspace::Intent;

/// Say whether a stack may apply this commit: exit 0 to apply, 3 to wait, 1 if refused
#[derive(Args)]
#[command(after_help = "Examples:
  vend ready --stack envs/prod
  vend ready vpc --stack prod-ue1
  vend ready --stack envs/prod --hotfix --reason \"NAT gateways flap\"")]
pub struct ReadyArgs {
    #[command(flatten)]
    selection: ApplyFlags,
    /// Skip every rule; the next receipt records the hotfix
    #[arg(long, requires = "reason")]
    hotfix: bool,
    /// Why this is a hotfix
    #[arg(long, value_name = "TEXT", requires = "hotfix", value_parser = flags::reason, allow_hyphen_values = true)]
    reason: Option<String>,
}

impl ReadyArgs {
    pub fn run(self, context: &Context) -> Result<()> {
        let request = Request {
            selector: self.selection.selector(context),
            hotfix: self.reason,
        };
        if request.selector == Selector::default() {
            return Diagnostic::error("`vend ready` needs to know what is about to be applied")
                .hint("name a component, or add `--stack`, `--stage` or `--instance`")
                .caused_by(Cause::Usage)
                .fail();
        }
        let outcome = context.in_project(Intent::Read, Network::Online, |project| {
            ready::run(project, &request)
        })?;
        context.console.answer(&outcome, |page| {
            let how = if self.hotfix { " as a hotfix" } else { "" };
            page.line(
                PLAIN,
                format!(
                    "{} may apply commit {:.7}{how}.",
                    list(&outcome.stacks),
                    outcome.commit
                ),
            );
        });
        Ok(())
    }
}
