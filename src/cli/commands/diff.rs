//! `vend diff`.

use clap::Args;
use serde_json::json;

use crate::cli::flags::network;
use crate::cli::{Context, render};
use crate::fetch::{Fetcher, Network};
use crate::model::{Cause, Diagnostic, Result, Spec, secret};
use crate::ops::diff::{self, Outcome};
use crate::workspace::{self, Intent};

/// Compare two versions' inputs, outputs and resources
#[derive(Args)]
#[command(
    override_usage = "vend diff [OPTIONS] <COMPONENT> <FROM> <TO>
       vend diff [OPTIONS] <COMPONENT[@VERSION]> --stage <STAGE>
       vend diff [OPTIONS] <FOLDER> <FOLDER>",
    after_help = "Examples:
  vend diff vpc@1.2.0 vpc@1.3.0
  vend diff vpc@1.3.0 --stage prod    What 1.3.0 would bring to prod
  vend diff vpc prod staging --files"
)]
pub struct DiffArgs {
    /// A component and two versions, stages, `latest` or `working`; or two folders
    #[arg(num_args = 1..=3, required = true)]
    what: Vec<String>,
    /// Compare what this stage is on with @VERSION, or with the latest
    #[arg(long)]
    stage: Option<String>,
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
        let files = self
            .files
            .then(|| secret::masked(&render::diff::unified(&files)));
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
        let versions = |component: &str, from: &str, to: &str| {
            context.in_project(Intent::Read, network(self.offline), |project| {
                diff::versions(project, component, from, to)
            })
        };
        match (self.what.as_slice(), &self.stage) {
            ([component, from, to], None) => versions(component, from, to),
            ([spec], Some(stage)) => {
                let Spec { name, version } = Spec::parse(spec);
                versions(&name, stage, version.as_deref().unwrap_or("latest"))
            }
            ([first, second], None) => {
                if let Some((component, from)) = first.rsplit_once('@')
                    && !context.dir.join(first).is_dir()
                {
                    return match second.rsplit_once('@') {
                        None => versions(component, from, second),
                        Some((same, to)) if same == component => versions(component, from, to),
                        Some(_) => misuse("those are versions of two components"),
                    };
                }
                let env = workspace::locate(&context.dir, context.environment.clone())?;
                let fetcher = Fetcher::new(&env, &context.console, network(self.offline))
                    .quietly(Network::Impatient);
                diff::folders(
                    &fetcher,
                    &context.dir.join(first),
                    &context.dir.join(second),
                )
            }
            _ => misuse("`diff` compares exactly two things"),
        }
    }
}

fn misuse(message: &str) -> Result<Outcome> {
    Diagnostic::error(message)
        .hint("name a component and two versions, a component and `--stage`, or two folders")
        .caused_by(Cause::Usage)
        .fail()
}
