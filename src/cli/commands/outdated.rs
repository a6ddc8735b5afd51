//! `vend outdated`.

use clap::Args;

use crate::cli::context::Context;
use crate::cli::render::{Cell, PLAIN, Page, Table, YELLOW, or_dash, plain, styled};
use crate::fetch::Network;
use crate::model::{Pipeline, Result, Stage, Version};
use crate::ops::outdated::{self, ComponentLag, Outcome, RootLag};
use crate::workspace::Intent;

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

fn write(Outcome { components, roots }: &Outcome, pipeline: &Pipeline, page: &mut Page) {
    if roots.is_empty() && components.is_empty() {
        page.line(PLAIN, "No source has a list of versions to compare with.");
    }
    if !roots.is_empty() {
        write_roots(roots, page);
    }
    if !components.is_empty() {
        if !roots.is_empty() {
            page.newline();
        }
        write_components(components, pipeline, page);
    }
}

fn write_roots(roots: &[RootLag], page: &mut Page) {
    let mut table = Table::with_header(["ROOT", "MODULE OR PROVIDER", "VERSION", "LATEST"]);
    for root in roots {
        table.row([
            plain(&root.stack),
            plain(&root.name),
            lag(root.version.as_ref(), root.behind),
            or_dash(root.latest.as_ref()),
        ]);
    }
    table.write(page);
}

fn write_components(components: &[ComponentLag], pipeline: &Pipeline, page: &mut Page) {
    let pins = components.iter().flat_map(|component| &component.stages);
    let stages = pipeline.arrange(pins.map(|pin| &pin.stage));
    let mut header = vec!["COMPONENT", "LATEST", "ALLOWED", "MANIFEST"];
    header.extend(stages.iter().map(Stage::as_str));
    let mut table = Table::with_header(header);
    for component in components {
        let mut row = vec![
            plain(&component.component),
            or_dash(component.latest.as_ref()),
            or_dash(component.allowed.as_ref()),
            lag(component.current.as_ref(), component.behind),
        ];
        for stage in &stages {
            row.push(
                match component.stages.iter().find(|pin| pin.stage == *stage) {
                    Some(pin) => lag(Some(&pin.version), pin.behind),
                    None => Cell::dash(),
                },
            );
        }
        table.row(row);
    }
    table.write(page);
}

fn lag(version: Option<&Version>, behind: Option<usize>) -> Cell {
    match (version, behind) {
        (Some(version), Some(behind @ 1..)) => {
            styled(YELLOW, format!("{version} ({behind} behind)"))
        }
        _ => or_dash(version),
    }
}
