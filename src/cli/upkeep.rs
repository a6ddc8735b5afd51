//! `vend verify`, `outdated`, `update` and `prune`.

use clap::Args;
use serde_json::json;

use super::page::{DIM, GREEN, PLAIN, RED, YELLOW, or_dash, plain};
use super::{Context, Writing};
use crate::fetch::Network;
use crate::model::text::{count, list};
use crate::model::{Result, Version};
use crate::ops::{Spec, outdated, prune, update, verify};
use crate::workspace::Intent;

/// Compare the vendored folders with the lock, offline
#[derive(Args)]
#[command(after_help = "Example:\n  vend verify vpc")]
pub struct Verify {
    /// Only these components
    components: Vec<String>,
    /// The same, as Atmos spells it
    #[arg(short, long)]
    component: Vec<String>,
}

impl Verify {
    pub(super) fn run(self, context: &Context) -> Result<()> {
        let folders = context.in_project(Intent::Read, Network::Offline, |project| {
            verify::run(project, &[self.components, self.component].concat())
        })?;
        context
            .console
            .answer(&json!({"targets": folders}), |page| {
                let faults = folders.iter().flat_map(|folder| {
                    folder
                        .changed
                        .iter()
                        .map(|file| ("changed", file))
                        .chain(folder.missing.iter().map(|file| ("missing", file)))
                });
                let rows: Vec<_> = faults
                    .map(|(fault, file)| vec![(RED, fault.to_owned()), plain(file)])
                    .collect();
                let files = folders.iter().map(|folder| folder.files).sum::<usize>();
                let summary = format!(
                    "{} of {} in {} match the lock.",
                    files - rows.len(),
                    count(files, "file"),
                    count(folders.len(), "folder")
                );
                page.table(0, &[], rows).line(PLAIN, &summary);
            });
        Ok(())
    }
}

/// Show how far each stage is behind what upstream has published
#[derive(Args)]
#[command(after_help = "Example:\n  vend outdated vpc")]
pub struct Outdated {
    /// Only these components
    components: Vec<String>,
}

fn lag(version: Option<&Version>, behind: Option<usize>) -> super::page::Cell {
    match (version, behind) {
        (Some(version), Some(behind @ 1..)) => (YELLOW, format!("{version} ({behind} behind)")),
        (version, _) => or_dash(version),
    }
}

impl Outdated {
    pub(super) fn run(self, context: &Context) -> Result<()> {
        let (outcome, pipeline) = context.in_project(Intent::Read, Network::Online, |project| {
            Ok((
                outdated::run(project, &self.components)?,
                project.settings.pipeline(),
            ))
        })?;
        context.console.answer(&outcome, |page| {
            let found = &outcome.components;
            if !outcome.roots.is_empty() {
                let rows = outcome.roots.iter().map(|row| {
                    vec![
                        plain(&row.stack),
                        plain(&row.name),
                        lag(row.version.as_ref(), row.behind),
                        or_dash(row.latest.as_ref()),
                    ]
                });
                page.table(
                    0,
                    &["ROOT", "MODULE OR PROVIDER", "VERSION", "LATEST"],
                    rows,
                );
            }
            if found.is_empty() {
                if outcome.roots.is_empty() {
                    page.line(PLAIN, "No source has a list of versions to compare with.");
                }
                return;
            }
            if !outcome.roots.is_empty() {
                page.blank();
            }
            let stages = pipeline.arrange(
                found
                    .iter()
                    .flat_map(|row| &row.stages)
                    .map(|lag| &lag.stage),
            );
            let header: Vec<&str> = ["COMPONENT", "LATEST", "ALLOWED", "MANIFEST"]
                .into_iter()
                .chain(stages.iter().map(|stage| stage.as_str()))
                .collect();
            let rows = found.iter().map(|row| {
                let pins = stages
                    .iter()
                    .map(|stage| row.stages.iter().find(|lag| lag.stage == *stage))
                    .map(|pin| lag(pin.map(|pin| &pin.version), pin.and_then(|pin| pin.behind)));
                [
                    plain(&row.component),
                    or_dash(row.latest.as_ref()),
                    or_dash(row.allowed.as_ref()),
                    lag(row.current.as_ref(), row.behind),
                ]
                .into_iter()
                .chain(pins)
                .collect()
            });
            page.table(0, &header, rows);
        });
        Ok(())
    }
}

/// Move the manifests to the newest versions that their constraints allow, and pull
#[derive(Args)]
#[command(after_help = "Examples:\n  vend update vpc\n  vend update vpc@1.4.0")]
pub struct Update {
    /// Only these components, each to the newest version or to the one given
    #[arg(value_name = "COMPONENT[@VERSION]")]
    specs: Vec<String>,
    /// The same, as Atmos spells it
    #[arg(short, long)]
    component: Vec<String>,
    /// The same as @VERSION
    #[arg(long, requires = "specs")]
    version: Option<String>,
    #[command(flatten)]
    writing: Writing,
}

impl Update {
    pub(super) fn run(self, context: &Context) -> Result<()> {
        let specs = Spec::all(
            self.specs.iter().chain(&self.component),
            self.version.as_deref(),
        )?;
        let outcome = context.in_project(self.writing.intent(), Network::Online, |project| {
            update::run(project, &specs, self.writing.force)
        })?;
        context
            .console
            .answer_written(&outcome, &outcome.changes, self.writing.dry_run, |page| {
                if outcome.updates.is_empty() {
                    page.line(
                        PLAIN,
                        "Nothing to do: the manifests have the newest versions that they allow.",
                    );
                    return;
                }
                let rows = outcome.updates.iter().map(|updated| {
                    let change = format!("{} -> {}", or_dash(updated.from.as_ref()).1, updated.to);
                    vec![
                        (GREEN, "Updated".to_owned()),
                        plain(&updated.component),
                        plain(change),
                        (DIM, or_dash(updated.manifest.as_ref()).1),
                    ]
                });
                super::pull::summary(&outcome.targets, page.table(0, &[], rows));
                if !self.writing.dry_run {
                    page.line(
                        PLAIN,
                        "No pin has moved; `vend status` shows what can be promoted.",
                    );
                }
            });
        Ok(())
    }
}

/// Remove vendored versions that are not declared, pinned, owed or the next rollback target
#[derive(Args)]
#[command(after_help = "Example:\n  vend prune --dry-run")]
pub struct Prune {
    /// Only these components
    components: Vec<String>,
    #[command(flatten)]
    writing: Writing,
}

impl Prune {
    pub(super) fn run(self, context: &Context) -> Result<()> {
        let outcome = context.in_project(self.writing.intent(), Network::Online, |project| {
            prune::run(project, &self.components, self.writing.force)
        })?;
        context
            .console
            .answer_written(&outcome, &outcome.changes, self.writing.dry_run, |page| {
                let rows = outcome.pruned.iter().map(|pruned| {
                    let left = if pruned.left.is_empty() {
                        String::new()
                    } else {
                        format!(
                            "; your own stay: {}",
                            list(
                                pruned
                                    .left
                                    .iter()
                                    .map(|file| file.seen_from(&pruned.target))
                            )
                        )
                    };
                    vec![
                        (GREEN, "Pruned".to_owned()),
                        plain(&pruned.target),
                        (DIM, format!("{}{left}", count(pruned.files, "file"))),
                    ]
                });
                if page.table(0, &[], rows).styled().is_empty() {
                    page.line(PLAIN, "Nothing to prune.");
                }
            });
        Ok(())
    }
}
