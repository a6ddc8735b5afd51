//! `vend report`.

use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::json;

use crate::cli::Context;
use crate::cli::flags::Writing;
use crate::cli::render::{PLAIN, html};
use crate::fetch::Network;
use crate::model::{ChangeSet, Diagnostic, RelPath, Result};
use crate::ops::report;
use crate::sys::fs;
use crate::workspace::{self, Intent};

/// Write one HTML page with the stages, the findings and each component's history
#[derive(Args)]
#[command(after_help = "Example:\n  vend report --output public/index.html")]
pub struct ReportArgs {
    /// Where to write it; `-` is standard output
    #[arg(short, long, value_name = "FILE", default_value = "vend-report.html")]
    output: PathBuf,
    #[command(flatten)]
    writing: Writing,
}

impl ReportArgs {
    pub fn run(self, context: &Context) -> Result<()> {
        let overview = context.in_project(Intent::Read, Network::Offline, |project| {
            report::run(project)
        })?;
        let html = html::page(&overview)?;
        if self.output.as_os_str() == "-" {
            context.console.raw(html);
            return Ok(());
        }
        let Writing { dry_run, force } = self.writing;
        let path = context.dir.join(&self.output);
        let shown = self.output.display().to_string();
        if !force && is_users_own(&path)? {
            return Diagnostic::error(format!(
                "{shown} exists, and is not a report that vend wrote"
            ))
            .hint("choose another `--output`; `--force` overwrites it")
            .fail();
        }
        if !dry_run {
            workspace::write_output(&path, html.as_bytes(), &context.console)?;
        }
        let verb = if dry_run { "Would write" } else { "Wrote" };
        context.console.answer_written(
            &json!({"file": shown}),
            &ChangeSet::default(),
            dry_run,
            |page| page.line(PLAIN, format!("{verb} {shown}")),
        );
        Ok(())
    }
}

/// Whether the output path holds a file of the user's, as opposed to nothing or an earlier report.
fn is_users_own(path: &Path) -> Result<bool> {
    let Some(old) = fs::read(path)? else {
        return Ok(false);
    };
    let is_report = old
        .text(&RelPath::root())
        .is_ok_and(|text| text.contains(html::GENERATOR));
    Ok(!old.bytes.is_empty() && !is_report)
}
