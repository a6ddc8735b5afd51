//! `vend outdated`.

use std::collections::{BTreeMap, BTreeSet};

use clap::Args;

use crate::cli::Context;
use crate::cli::render::{Cell, PLAIN, Page, Table, YELLOW, or_dash, plain, styled};
use crate::fetch::Network;
use crate::model::text::{count, list};
use crate::model::{Pipeline, Result, Stage, Version};
use crate::ops::outdated::{self, ComponentLag, Lag, Outcome, RootLag};
use crate::workspace::Intent;

/// A row names at most this many roots. Beyond that, the row only counts them.
const ROOTS_NAMED: usize = 3;

/// Show how far each stage is behind what upstream has published
#[derive(Args)]
#[command(after_help = "Example:\n  vend outdated vpc")]
pub struct OutdatedArgs {
    /// Only these components
    components: Vec<String>,
}

impl OutdatedArgs {
    pub fn run(self, context: &Context) -> Result<()> {
        context.in_project(Intent::Read, Network::Online, |project| {
            let outcome = outdated::run(project, &self.components)?;
            context
                .console
                .answer(&outcome, |page| write(&outcome, &project.pipeline, page));
            Ok(())
        })
    }
}

fn write(
    Outcome {
        components, roots, ..
    }: &Outcome,
    pipeline: &Pipeline,
    page: &mut Page,
) {
    if roots.is_empty() && components.is_empty() {
        page.line(PLAIN, "No source has a list of versions to compare with.");
    }
    if !roots.is_empty() {
        write_roots(roots, pipeline, page);
    }
    if !components.is_empty() {
        if !roots.is_empty() {
            page.newline();
        }
        write_components(components, pipeline, page);
        write_shared(components, page);
    }
}

/// Prints the roots, with one row for each group of roots that share a stage and a version.
fn write_roots(roots: &[RootLag], pipeline: &Pipeline, page: &mut Page) {
    let mut groups: BTreeMap<_, Vec<&RootLag>> = BTreeMap::new();
    for root in roots {
        let place = root
            .stage
            .as_ref()
            .map_or(usize::MAX, |stage| pipeline.sort_key(stage));
        groups
            .entry((root.kind, &root.name, place, &root.stage, &root.version))
            .or_default()
            .push(root);
    }
    let mut table =
        Table::with_header(["MODULE OR PROVIDER", "STAGE", "VERSION", "LATEST", "ROOTS"]);
    for group in groups.values() {
        let first = group[0];
        let stacks: BTreeSet<&str> = group.iter().map(|root| root.stack.as_str()).collect();
        table.row([
            plain(&first.name),
            or_dash(first.stage.as_ref()),
            lag(first.version.as_ref(), &first.lag),
            or_dash(first.latest.as_ref()),
            plain(if stacks.len() > ROOTS_NAMED {
                count(stacks.len(), "root")
            } else {
                list(stacks)
            }),
        ]);
    }
    table.write(page);
}

fn write_shared(components: &[ComponentLag], page: &mut Page) {
    let mut table = Table::with_header(["SHARED FOLDER", "VERSION", "CALLED BY"]);
    let mut folders = components
        .iter()
        .flat_map(|component| &component.shared)
        .peekable();
    if folders.peek().is_none() {
        return;
    }
    for shared in folders {
        table.row([
            plain(&shared.folder),
            lag(shared.version.as_ref(), &shared.lag),
            plain(list(&shared.callers)),
        ]);
    }
    page.newline();
    table.write(page);
}

fn write_components(components: &[ComponentLag], pipeline: &Pipeline, page: &mut Page) {
    let pins = components.iter().flat_map(|component| &component.stages);
    let stages = pipeline.arrange(pins.map(|pin| &pin.stage));
    let mut header = vec!["COMPONENT", "LATEST", "ALLOWED", "MANIFEST"];
    header.extend(stages.iter().map(Stage::as_str));
    let mut table = Table::matrix(header);
    for component in components {
        let mut row = vec![
            plain(&component.component),
            or_dash(component.latest.as_ref()),
            or_dash(component.allowed.as_ref()),
            lag(component.current.as_ref(), &component.lag),
        ];
        for stage in &stages {
            row.push(
                match component.stages.iter().find(|pin| pin.stage == *stage) {
                    Some(pin) if pin.earlier_upstream => {
                        styled(YELLOW, format!("{} (earlier upstream)", pin.version))
                    }
                    Some(pin) => lag(Some(&pin.version), &pin.lag),
                    None => Cell::dash(),
                },
            );
        }
        table.row(row);
    }
    table.write(page);
}

/// The cell that says how far a version is behind upstream. It counts the releases that change the
/// module's files, or all newer releases if vend cannot tell which do.
fn lag(version: Option<&Version>, lag: &Lag) -> Cell {
    match (version, lag.changing.or(lag.behind)) {
        (Some(version), Some(behind @ 1..)) => {
            styled(YELLOW, format!("{version} ({behind} behind)"))
        }
        (Some(version), _) if lag.behind > Some(0) => plain(format!("{version} (same files)")),
        _ => or_dash(version),
    }
}
