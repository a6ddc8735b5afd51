//! `vend pull`.

use clap::Args;

use super::page::{DIM, GREEN, PLAIN, Page, plain};
use super::{Context, Writing, network};
use crate::fetch::Want;
use crate::model::text::count;
use crate::model::{Diagnostic, Result};
use crate::ops::Spec;
use crate::ops::pull::{self, Action, Locking, Options, Pulled, Selection};

/// Vendor what the manifests declare and what the pins still need
#[derive(Args)]
#[command(after_help = "Examples:
  vend pull                Vendor everything
  vend pull vpc@1.4.0      Add one version beside the others; the manifest stays as it is
  vend pull --frozen       In CI: install exactly the lock, or fail")]
pub struct Pull {
    /// Only these components, each at the manifest's version or at another
    #[arg(value_name = "COMPONENT[@VERSION]")]
    specs: Vec<String>,
    /// The same, as Atmos spells it
    #[arg(short, long, value_name = "COMPONENT")]
    component: Vec<String>,
    /// The same as @VERSION
    #[arg(long)]
    version: Option<String>,
    /// Only sources with any of these tags
    #[arg(long, value_delimiter = ',')]
    tags: Vec<String>,
    /// Only the components that this stack uses
    #[arg(short, long)]
    stack: Vec<String>,
    /// Only components of this type
    #[arg(short = 't', long = "type", value_name = "TYPE", value_parser = ["terraform", "helmfile", "packer"])]
    kind: Option<String>,
    /// Everything, which is the default
    #[arg(long, conflicts_with_all = ["specs", "component", "tags", "stack"])]
    everything: bool,
    /// Install exactly what the lock says, or fail
    #[arg(long, conflicts_with = "refresh")]
    frozen: bool,
    /// Use only the cache
    #[arg(long, conflicts_with = "refresh")]
    offline: bool,
    /// Resolve ranges and branches again, and check that no tag has moved
    #[arg(long, alias = "refresh-lock")]
    refresh: bool,
    #[command(flatten)]
    writing: Writing,
}

impl Pull {
    pub(super) fn run(self, context: &Context) -> Result<()> {
        let specs = Spec::all(
            self.specs.iter().chain(&self.component),
            self.version.as_deref(),
        )?;
        if self.version.is_some() && specs.is_empty() {
            return Diagnostic::error("`--version` needs a component")
                .hint("write `vend pull COMPONENT --version VERSION`")
                .caused_by(crate::model::Cause::Usage)
                .fail();
        }
        let locking = match (self.frozen, self.refresh) {
            (true, _) => Locking::Frozen,
            (_, true) => Locking::Refresh,
            _ => Locking::Extend,
        };
        let selection = Selection {
            specs,
            tags: self.tags,
            stacks: self.stack,
            kind: self.kind,
        };
        let outcome =
            context.in_project(self.writing.intent(), network(self.offline), |project| {
                if self.refresh {
                    project.imports.want = Want::Latest;
                }
                pull::run(
                    project,
                    &selection,
                    Options {
                        locking,
                        force: self.writing.force,
                    },
                )
            })?;
        context
            .console
            .answer_written(&outcome, &outcome.changes, self.writing.dry_run, |page| {
                summary(&outcome.targets, page)
            });
        Ok(())
    }
}

pub fn summary(targets: &[Pulled], page: &mut Page) {
    let rows = targets.iter().filter_map(|pulled| {
        let verb = match pulled.action {
            Action::Vendored => "Vendored",
            Action::Updated => "Updated",
            Action::Restored => "Restored",
            Action::TakenOver => "Took over",
            Action::Unchanged => return None,
        };
        let version = pulled
            .version
            .as_ref()
            .map(ToString::to_string)
            .unwrap_or_default();
        Some(vec![
            (GREEN, verb.to_owned()),
            plain(&pulled.component),
            plain(version),
            plain(&pulled.target),
            (DIM, count(pulled.files, "file")),
        ])
    });
    page.table(0, &[], rows);
    match targets
        .iter()
        .filter(|pulled| pulled.action == Action::Unchanged)
        .count()
    {
        unchanged if unchanged == targets.len() => page.line(
            PLAIN,
            &format!("Nothing to do: {} up to date.", count(unchanged, "folder")),
        ),
        0 => page,
        unchanged => page.line(
            DIM,
            &format!("{} up to date.", count(unchanged, "other folder")),
        ),
    };
}
