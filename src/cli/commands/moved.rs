//! `vend moved`.

use std::path::PathBuf;

use clap::Args;

use crate::cli::Context;
use crate::cli::flags::Writing;
use crate::model::{Diagnostic, Result};
use crate::ops::moved;
use crate::workspace;

/// Print the `moved` blocks for a refactor, from its plan
#[derive(Args)]
#[command(
    after_help = "Example:\n  terraform plan -out=plan && terraform show -json plan > plan.json\n  vend moved plan.json --output moved.tf"
)]
pub struct MovedArgs {
    /// The output of `terraform show -json`
    #[arg(value_name = "PLAN.json")]
    plan: PathBuf,
    /// Write the blocks to this file instead of printing them
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    writing: Writing,
}

impl MovedArgs {
    pub fn run(self, context: &Context) -> Result<()> {
        let console = &context.console;
        let pairing = moved::run(&context.dir, &self.plan, console)?;
        let blocks = moved::blocks(&pairing);
        if let Some(file) = &self.output
            && !self.writing.dry_run
            && !blocks.is_empty()
        {
            let file = context.dir.join(file);
            if file.exists() && !self.writing.force {
                return Diagnostic::error(format!("{} exists", file.display()))
                    .hint("choose another `--output`; `--force` overwrites it")
                    .fail();
            }
            workspace::write_output(&file, blocks.as_bytes(), console)?;
            console.answer(&pairing, |_| {});
        } else {
            console.answer(&pairing, |page| page.paragraph(&blocks));
        }
        Ok(())
    }
}
