//! `vend init` and `vend adopt`.

use std::path::PathBuf;

use clap::Args;

use super::page::{BOLD, DIM, GREEN, PLAIN, plain};
use super::{Context, Writing, network};
use crate::fetch::Network;
use crate::model::Result;
use crate::model::text::{count, list};
use crate::ops::{Project, Spec, adopt, init};
use crate::workspace;

/// Write vend.yaml, and list the components that are not yet safe to promote
#[derive(Args)]
#[command(after_help = "Examples:\n  vend init\n  vend init --ci github")]
pub struct Init {
    /// The atmos.yaml to use, where the repository has several
    #[arg(long, value_name = "FILE")]
    atmos: Option<PathBuf>,
    /// Also write the check and divergence jobs for this forge
    #[arg(long, value_name = "FORGE")]
    ci: Option<crate::ops::ci::Ci>,
    #[command(flatten)]
    writing: Writing,
}

impl Init {
    pub(super) fn run(self, context: &Context) -> Result<()> {
        let mut environment = context.environment.clone();
        if let Some(file) = self
            .atmos
            .and_then(|file| std::path::absolute(context.dir.join(file)).ok())
        {
            environment.set("ATMOS_CONFIG", &file.to_string_lossy());
        }
        let env = workspace::locate(&context.dir, environment)?;
        let outcome = init::run(
            &Project::open(
                &env,
                &context.console,
                self.writing.intent(),
                Network::Online,
            )?,
            self.ci,
            self.writing.force,
        )?;
        context
            .console
            .answer_written(&outcome, &outcome.changes, self.writing.dry_run, |page| {
                let written = outcome
                    .changes
                    .iter()
                    .map(|(file, _)| vec![(GREEN, "Wrote".to_owned()), plain(file)])
                    .filter(|_| !self.writing.dry_run);
                let atmos = outcome.atmos.as_ref().map_or_else(
                    || "none found, so stack names are a guess".to_owned(),
                    ToString::to_string,
                );
                let stages = outcome
                    .stages
                    .iter()
                    .map(ToString::to_string)
                    .collect::<Vec<_>>()
                    .join(" -> ");
                let unordered = (!outcome.unordered.is_empty())
                    .then(|| vec![plain("Outside the order"), plain(list(&outcome.unordered))]);
                page.table(
                    0,
                    &[],
                    written
                        .chain([
                            vec![plain("Atmos configuration"), plain(atmos)],
                            vec![plain("Stages"), plain(stages)],
                        ])
                        .chain(unordered),
                )
                .blank();
                if outcome.not_safe.is_empty() {
                    page.put(PLAIN, "Every component is safe to promote. Next: ")
                        .line(BOLD, "vend status");
                    return;
                }
                let rows = outcome.not_safe.iter().map(|found| {
                    vec![
                        plain(&found.component),
                        (
                            DIM,
                            found.reasons.iter().copied().collect::<Vec<_>>().join("; "),
                        ),
                    ]
                });
                page.line(BOLD, "Not yet safe to promote")
                    .table(2, &[], rows)
                    .blank();
                page.put(PLAIN, "Next: ")
                    .put(
                        BOLD,
                        &format!("vend adopt {}", outcome.not_safe[0].component),
                    )
                    .line(PLAIN, ", or `vend adopt --all`");
            });
        Ok(())
    }
}

/// Make a component safe to promote, without moving any state
#[derive(Args)]
#[command(after_help = "Examples:
  vend adopt vpc --dry-run
  vend adopt app@0.1.0      For code written here: freeze today's folder as this version
  vend adopt --all")]
pub struct Adopt {
    /// The components; a version names the first one of code that has none
    #[arg(value_name = "COMPONENT[@VERSION]", required_unless_present = "all")]
    specs: Vec<String>,
    /// Every component that a stack uses
    #[arg(long, conflicts_with = "specs")]
    all: bool,
    /// The same as @VERSION
    #[arg(long, requires = "specs")]
    version: Option<String>,
    /// Use only the cache
    #[arg(long)]
    offline: bool,
    #[command(flatten)]
    writing: Writing,
}

impl Adopt {
    pub(super) fn run(self, context: &Context) -> Result<()> {
        let specs: Vec<Spec> = self
            .specs
            .iter()
            .map(|text| Spec::new(text, self.version.as_deref()))
            .collect::<Result<_>>()?;
        let outcome =
            context.in_project(self.writing.intent(), network(self.offline), |project| {
                adopt::run(project, &specs, self.writing.force)
            })?;
        context
            .console
            .answer_written(&outcome, &outcome.changes, self.writing.dry_run, |page| {
                if outcome.changes.is_empty() {
                    page.line(PLAIN, "Nothing to do: safe to promote already.");
                    return;
                }
                for converted in &outcome.adopted {
                    page.put(
                        GREEN.bold(),
                        if self.writing.dry_run {
                            "Would adopt"
                        } else {
                            "Adopted"
                        },
                    )
                    .line(
                        PLAIN,
                        &format!(" {} as {}", converted.component, converted.version),
                    );
                    page.line(
                        PLAIN,
                        &format!("  {}: {}", converted.folder, converted.layout),
                    );
                    converted.kept.iter().for_each(|why| {
                        _ = page.line(PLAIN, &format!("  {} stays: {why}", converted.from))
                    });
                }
                page.line(
                    PLAIN,
                    &format!(
                        "The state addresses of {} are the same as before, and no longer follow \
                         the folder.",
                        count(outcome.instances, "instance")
                    ),
                );
                page.line(
                    PLAIN,
                    "Review and commit this. Unless a warning says otherwise, a plan will show no \
                     changes.",
                );
            });
        Ok(())
    }
}
