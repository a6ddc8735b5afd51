//! `vend cache`.

use clap::{Args, Subcommand};
use serde_json::json;

use super::Context;
use super::page::PLAIN;
use crate::fetch::cache;
use crate::model::Result;

/// Find or empty the download cache
#[derive(Args)]
#[command(after_help = "Example:\n  du -sh \"$(vend cache dir)\"")]
pub struct Cache {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Print the cache's folder; VEND_CACHE_DIR chooses another
    #[command(after_help = "Example:\n  vend cache dir")]
    Dir,
    /// Empty the cache
    #[command(after_help = "Example:\n  vend cache clean --dry-run")]
    Clean {
        /// Say how much it holds, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
}

impl Cache {
    pub(super) fn run(self, context: &Context) -> Result<()> {
        let cache = cache::Cache::new(&context.environment, &context.console);
        let dir = cache.dir()?.display().to_string();
        let (result, line) = match self.action {
            Action::Dir => (json!({"dir": dir}), dir),
            Action::Clean { dry_run } => {
                let bytes = cache.clean(dry_run)?;
                let verb = if dry_run { "Would remove" } else { "Removed" };
                (
                    json!({"dir": dir, "bytes": bytes, "dry_run": dry_run}),
                    format!("{verb} {} from {dir}", indicatif::HumanBytes(bytes)),
                )
            }
        };
        context
            .console
            .answer(&result, |page| _ = page.line(PLAIN, &line));
        Ok(())
    }
}
