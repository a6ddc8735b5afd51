//! `vend diff`.

use clap::Args;
use serde_json::json;

use crate::cli::console::Format;
use crate::cli::flags::network;
use crate::cli::{Context, render};
use crate::fetch::{Fetcher, Network};
use crate::interface::Comparison;
use crate::model::{Cause, Diagnostic, Result, Spec, secret};
use crate::ops::diff;
use crate::promotion::describe;
use crate::workspace;
use crate::workspace::Intent;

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
        let interface = self.compare(context)?;
        if context.console.format == Format::Markdown {
            let name = self.what[0]
                .rsplit_once('@')
                .map_or(self.what[0].as_str(), |(component, _)| component);
            context.console.raw(describe::comparison(name, &interface));
            return Ok(());
        }
        let files = self
            .files
            .then(|| secret::masked(&interface.files.unified()));
        let document = json!({
            "from": interface.from,
            "to": interface.to,
            "bump": interface.bump,
            "changes": interface.changes,
            "changed_files": interface.changed_files,
            "added_resources": interface.added_resources,
            "changed_resources": interface.changed_resources,
            "link": interface.link,
            "notes": interface.notes,
            "diff": files,
        });
        context.console.answer(&document, |page| {
            render::interface::write(&interface, page);
            render::interface::write_notes(&interface.notes, page);
            if let Some(files) = &files {
                page.newline();
                render::diff::write(files, page);
            }
        });
        Ok(())
    }

    fn compare(&self, context: &Context) -> Result<Comparison> {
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
                        Some(_) => misuse("those versions belong to two different components"),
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

fn misuse(message: &str) -> Result<Comparison> {
    Diagnostic::error(message)
        .hint("name a component and two versions, a component and `--stage`, or two folders")
        .caused_by(Cause::Usage)
        .fail()
}
