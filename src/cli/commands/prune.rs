//! `vend prune`.

use clap::Args;

use crate::cli::Context;
use crate::cli::flags::Writing;
use crate::cli::render::{DIM, GREEN, PLAIN, Page, Table, plain, styled};
use crate::fetch::Network;
use crate::model::Result;
use crate::model::text::{count, list};
use crate::ops::prune::{self, PrunedFolder};

/// Remove the vendored versions that nothing needs any more
#[derive(Args)]
#[command(after_help = "Example:\n  vend prune --dry-run")]
pub struct PruneArgs {
    /// Only these components
    components: Vec<String>,
    #[command(flatten)]
    writing: Writing,
}

impl PruneArgs {
    pub fn run(self, context: &Context) -> Result<()> {
        let Writing { dry_run, force } = self.writing;
        let outcome = context.in_project(self.writing.intent(), Network::Online, |project| {
            prune::run(project, &self.components, force)
        })?;
        context
            .console
            .answer_written(&outcome, &outcome.changes, dry_run, |page| {
                write(&outcome.pruned, page);
                if !outcome.modules.is_empty() {
                    page.line(
                        PLAIN,
                        format!(
                            "Also removed {}.",
                            count(outcome.modules.len(), "nested module")
                        ),
                    );
                }
            });
        Ok(())
    }
}

fn write(folders: &[PrunedFolder], page: &mut Page) {
    if folders.is_empty() {
        page.line(PLAIN, "Nothing to prune.");
        return;
    }
    let mut table = Table::default();
    for pruned in folders {
        let mut files = count(pruned.files, "file");
        if !pruned.left.is_empty() {
            let left = pruned
                .left
                .iter()
                .map(|file| file.seen_from(&pruned.target));
            files += &format!("; your own files stay: {}", list(left));
        }
        table.row([
            styled(GREEN, "Pruned"),
            plain(&pruned.target),
            styled(DIM, files),
        ]);
    }
    table.write(page);
}
