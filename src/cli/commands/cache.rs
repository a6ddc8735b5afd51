//! `vend cache`.

use clap::{Args, Subcommand};
use indicatif::HumanBytes;
use serde_json::json;

use crate::cli::Context;
use crate::cli::render::PLAIN;
use crate::fetch::cache::Cache;
use crate::model::Result;

/// Find or empty the cache of downloads and history
#[derive(Args)]
#[command(after_help = "Example:\n  du -sh \"$(vend cache dir)\"")]
pub struct CacheArgs {
    #[command(subcommand)]
    command: CacheCommand,
}

#[derive(Subcommand)]
enum CacheCommand {
    /// Print the cache's folder; VEND_CACHE_DIR chooses another
    #[command(after_help = "Example:\n  vend cache dir")]
    Dir,
    /// Empty the cache
    #[command(after_help = "Example:\n  vend cache clean --dry-run")]
    Clean {
        /// Show the cache's size, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
}

impl CacheArgs {
    pub fn run(self, context: &Context) -> Result<()> {
        let console = &context.console;
        let cache = Cache::new(&context.environment, console);
        let dir = cache.dir()?.display().to_string();
        match self.command {
            CacheCommand::Dir => {
                console.answer(&json!({"dir": dir}), |page| page.line(PLAIN, &dir));
            }
            CacheCommand::Clean { dry_run } => {
                let bytes = cache.clean(dry_run)?;
                let verb = if dry_run { "Would remove" } else { "Removed" };
                let document = json!({"dir": dir, "bytes": bytes, "dry_run": dry_run});
                console.answer(&document, |page| {
                    page.line(PLAIN, format!("{verb} {} from {dir}", HumanBytes(bytes)));
                });
            }
        }
        Ok(())
    }
}
