//! `vend diff`.

use clap::Args;
use serde_json::json;

use crate::cli::context::Context;
use crate::cli::flags::network;
use crate::cli::render;
use crate::fetch::{Fetcher, Network};
use crate::model::{Cause, Diagnostic, Result};
use crate::ops::diff::{self, Outcome};
use crate::workspace::{self, Intent};

/// Compare two versions' interfaces, and say which stacks each change touches
#[derive(Args)]
#[command(
    override_usage = "vend diff [OPTIONS] <COMPONENT> <FROM> <TO>\n       vend diff [OPTIONS] \
                      <FOLDER> <FOLDER>",
    after_help = "Examples:
  vend diff vpc 1.2.0 1.3.0
  vend diff vpc prod latest
  vend diff vpc prod staging --files"
)]
pub struct DiffArgs {
    /// A component and two versions, stages or `latest`; or two folders
    #[arg(num_args = 2..=3, required = true)]
    what: Vec<String>,
    /// Also show the file diff
    #[arg(long)]
    files: bool,
    /// Use only the cache
    #[arg(long)]
    offline: bool,
}

impl DiffArgs {
    pub fn run(self, context: &Context) -> Result<()> {
        let Outcome { interface, files } = self.compare(context)?;
        let files = self.files.then(|| render::diff::unified(&files));
        let document = json!({
            "from": interface.from,
            "to": interface.to,
            "bump": interface.bump,
            "changes": interface.changes,
            "changed_files": interface.changed_files,
            "notes": interface.notes,
            "diff": files,
        });
        context.console.answer(&document, |page| {
            render::interface::write(&interface, page);
            render::interface::write_notes(&interface.notes, usize::MAX, page);
            if let Some(files) = &files {
                page.newline();
                render::diff::write(files, page);
            }
        });
        Ok(())
    }

    fn compare(&self, context: &Context) -> Result<Outcome> {
        match self.what.as_slice() {
            [component, from, to] => {
                context.in_project(Intent::Read, network(self.offline), |project| {
                    diff::versions(project, component, from, to)
                })
            }
            [from, to] => {
                let env = workspace::locate(&context.dir, context.environment.clone())?;
                let fetcher = Fetcher::new(&env, &context.console, network(self.offline))
                    .quietly(Network::Impatient);
                diff::folders(&fetcher, &context.dir.join(from), &context.dir.join(to))
            }
            _ => Diagnostic::error("there are too many things to compare")
                .hint("name a component and two versions, or two folders")
                .caused_by(Cause::Usage)
                .fail(),
        }
    }
}
