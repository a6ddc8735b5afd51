//! `vend check`.

use clap::Args;
use serde_json::json;

use crate::cli::console::Format;
use crate::cli::context::Context;
use crate::cli::render::findings;
use crate::fetch::Network;
use crate::model::Result;
use crate::ops::check;
use crate::workspace::Intent;

/// Check pins, the lock and the history: the CI gate
#[derive(Args)]
#[command(after_help = "Examples:
  vend check
  vend check --base origin/main --format github")]
pub struct CheckArgs {
    /// Also check the change since this commit
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// Also ask the installed Atmos or Terragrunt for each instance's code and state address
    #[arg(long)]
    confirm: bool,
}

impl CheckArgs {
    pub fn run(self, context: &Context) -> Result<()> {
        let console = &context.console;
        context.in_project(Intent::Read, Network::Offline, |project| {
            let found = check::run(
                project,
                &check::Request {
                    base: self.base.as_deref(),
                    confirm: self.confirm,
                },
            )?;
            console.count(found.iter().map(|finding| &finding.diagnostic));
            let prefix = project.env.prefix();
            match console.format {
                Format::Sarif => console.raw(format!("{:#}\n", findings::sarif(&found, &prefix))),
                Format::Github => console.raw(findings::annotations(&found, &prefix)),
                _ => console.answer(&json!({"findings": found}), |page| {
                    findings::write(&found, project.files(), page);
                }),
            }
            Ok(())
        })
    }
}
