//! `vend pull`.

use clap::Args;

use crate::cli::Context;
use crate::cli::flags::{Writing, network};
use crate::cli::render::{self, GREEN, PLAIN};
use crate::model::generated::COPIES_DIR;
use crate::model::text::count;
use crate::model::{Result, Spec};
use crate::ops::pull;
use crate::project::Selector;
use crate::vendoring::{Locking, Options, Selection};

/// Vendor what the manifests declare and what the pins still need
#[derive(Args)]
#[command(after_help = "Examples:
  vend pull                Vendor everything
  vend pull vpc@1.4.0      Add one version beside the others; the manifest stays as it is
  vend pull --frozen       In CI: install exactly the lock, or fail")]
pub struct PullArgs {
    /// Only these components, each at the manifest's version or at another
    #[arg(value_name = "COMPONENT[@VERSION]")]
    specs: Vec<String>,
    /// The same, as Atmos spells it
    #[arg(short, long, value_name = "COMPONENT")]
    component: Vec<String>,
    /// Only sources with any of these tags
    #[arg(long, value_delimiter = ',')]
    tags: Vec<String>,
    /// Only the components that this stack uses; may be repeated, or a glob
    #[arg(short, long)]
    stack: Vec<String>,
    /// Only the components that this pipeline uses
    #[arg(long, value_name = "NAME")]
    pipeline: Option<String>,

    /// Only components of this type
    #[arg(short = 't', long = "type", value_name = "TYPE", value_parser = ["terraform", "helmfile", "packer"])]
    kind: Option<String>,
    /// Everything, which is the default; as Atmos spells it
    #[arg(long, conflicts_with_all = ["specs", "component", "tags", "stack", "pipeline"])]
    everything: bool,
    /// Install exactly what the lock says, or fail
    #[arg(long, conflicts_with = "refresh")]
    frozen: bool,
    /// Use only the cache
    #[arg(long, conflicts_with = "refresh")]
    offline: bool,
    /// Resolve ranges and branches again, and check that no tag has moved
    #[arg(long)]
    refresh: bool,
    /// Vendor new versions without their patched versions
    #[arg(long)]
    no_patch: bool,
    #[command(flatten)]
    writing: Writing,
}

impl PullArgs {
    pub fn run(self, context: &Context) -> Result<()> {
        let specs = Spec::parse_all(self.specs.iter().chain(&self.component));

        let options = Options {
            locking: self.locking(),
            force: self.writing.force,
            plain_only: self.no_patch,
            ..Options::default()
        };
        let selection = Selection {
            specs,
            tags: self.tags,
            selector: Selector {
                stacks: context.stack_names(&self.stack),
                pipeline: self.pipeline,
                ..Selector::default()
            },
            kind: self.kind,
        };
        let pulled =
            context.in_project(self.writing.intent(), network(self.offline), |project| {
                if self.refresh {
                    project.refresh_imports();
                }
                pull::run(project, &selection, options)
            })?;
        context
            .console
            .answer_written(&pulled, &pulled.changes, self.writing.dry_run, |page| {
                for pin in &pulled.pins {
                    page.put(GREEN, "Locked").line(
                        PLAIN,
                        format!(
                            " {} {} at {:.12}",
                            pin.component,
                            pin.version,
                            pin.revision.trim_start_matches("sha256:")
                        ),
                    );
                }
                if pulled.pins.is_empty() || !pulled.targets.is_empty() {
                    render::pulled::write(&pulled.targets, page);
                }
                if !pulled.modules.is_empty() {
                    page.line(
                        PLAIN,
                        format!(
                            "Copied {} into the versions' {COPIES_DIR} folders.",
                            count(pulled.modules.len(), "nested module")
                        ),
                    );
                }
            });
        Ok(())
    }

    fn locking(&self) -> Locking {
        if self.frozen {
            Locking::Frozen
        } else if self.refresh {
            Locking::Refresh
        } else {
            Locking::Extend
        }
    }
}
