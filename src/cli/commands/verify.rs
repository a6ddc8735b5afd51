//! `vend verify`.

use clap::Args;
use serde_json::json;

use crate::cli::Context;
use crate::cli::render::{PLAIN, Page, RED, Table, plain, styled};
use crate::fetch::Network;
use crate::model::Result;
use crate::model::text::count;
use crate::ops::verify::{self, Verified};
use crate::workspace::Intent;

/// Compare the vendored folders with the lock, offline
#[derive(Args)]
#[command(after_help = "Example:\n  vend verify vpc")]
pub struct VerifyArgs {
    /// Only these components
    components: Vec<String>,
    /// The same, as Atmos spells it
    #[arg(short, long)]
    component: Vec<String>,
}

impl VerifyArgs {
    pub fn run(self, context: &Context) -> Result<()> {
        let names = [self.components, self.component].concat();
        let folders = context.in_project(Intent::Read, Network::Offline, |project| {
            verify::run(project, &names)
        })?;
        context
            .console
            .answer(&json!({"targets": folders}), |page| write(&folders, page));
        Ok(())
    }
}

fn write(folders: &[Verified], page: &mut Page) {
    let mut table = Table::default();
    let mut files = 0;
    let mut faults = 0;
    for folder in folders {
        for file in &folder.changed {
            table.row([styled(RED, "changed"), plain(file)]);
        }
        for file in &folder.missing {
            table.row([styled(RED, "missing"), plain(file)]);
        }
        files += folder.files;
        faults += folder.changed.len() + folder.missing.len();
    }
    table.write(page);
    page.line(
        PLAIN,
        format!(
            "{} of {} in {} match the lock.",
            files.saturating_sub(faults),
            count(files, "file"),
            count(folders.len(), "folder")
        ),
    );
}
