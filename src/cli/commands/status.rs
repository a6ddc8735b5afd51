//! `vend status`.

use clap::Args;
use serde::Serialize;

use crate::cli::Context;
use crate::cli::console::Format;
use crate::cli::render::{
    DIM, PLAIN, Page, Table, coverage, matrix, or_dash, plain, styled, unpinned,
};
use crate::fetch::Network;
use crate::model::text::count;
use crate::model::{
    ComponentId, Location, Observer, PipelineName, Result, Stage, Suggestion, Version, VersionArg,
};
use crate::ops::status::{self, States, StatusReport};
use crate::policy::rules::{Coverage, Finding};
use crate::policy::standing::Standing;
use crate::receipts::unpinned::CodeStanding;
use crate::stacks::Instance;
use crate::workspace::Intent;

/// Show each stage's versions, and what to run next
#[derive(Args)]
#[command(after_help = "Examples:
  vend status
  vend status vpc --stacks
  vend status --format json")]
pub struct StatusArgs {
    /// Only this component
    component: Option<String>,
    /// List each instance, with its pin's file and line
    #[arg(long)]
    stacks: bool,
}

#[derive(Serialize)]
struct StatusDocument<'a> {
    instances: Vec<InstanceRow<'a>>,
    components: &'a [Standing],
    unpinned: &'a [CodeStanding],
    immovable: &'a [Finding],
    coverage: &'a Coverage,
}

#[derive(Serialize)]
struct InstanceRow<'a> {
    stack: &'a str,
    stage: Option<&'a Stage>,
    pipeline: Option<&'a PipelineName>,
    #[serde(rename = "type")]
    kind: &'a str,
    instance: &'a str,
    component: Option<&'a ComponentId>,
    version: Option<&'a Version>,
    applied: Option<&'a Version>,
    folder: Option<String>,
    pin: Option<Location>,
    workspace: Option<&'a str>,
    state: Option<String>,
    partial_state: Option<String>,
}

impl<'a> InstanceRow<'a> {
    fn new(instance: &'a Instance, status: &'a StatusReport) -> Self {
        Self {
            stack: &instance.id.stack,
            stage: instance.stage.as_ref(),
            pipeline: instance.pipeline.as_ref(),
            kind: instance.id.kind.as_str(),
            instance: &instance.id.name,
            component: instance.component.as_ref(),
            version: instance.version.as_ref(),
            applied: status.applied.get(&instance.id),
            folder: instance.folder_name(),
            pin: pin_location(instance),
            workspace: instance.workspace.as_deref(),
            state: instance.state.as_ref().and_then(|state| state.known()),
            partial_state: instance
                .state
                .as_ref()
                .filter(|state| state.known().is_none())
                .map(ToString::to_string),
        }
    }
}

fn pin_location(instance: &Instance) -> Option<Location> {
    Some(instance.pins.first()?.site.as_ref()?.location())
}

impl StatusArgs {
    pub fn run(self, context: &Context) -> Result<()> {
        let console = &context.console;
        let states = if console.format == Format::Json {
            States::InEffect
        } else {
            States::AsConfigured
        };
        let mut status = context.in_project(Intent::Read, Network::Online, |project| {
            status::run(project, self.component.as_deref(), states)
        })?;
        status
            .problems
            .sort_by(|a, b| (a.severity, &a.message).cmp(&(b.severity, &b.message)));
        for problem in status.problems.drain(..) {
            console.notice(problem);
        }

        let mut document = StatusDocument {
            instances: Vec::new(),
            components: &status.components,
            unpinned: &status.unpinned,
            immovable: &status.coverage.immovable,
            coverage: &status.coverage,
        };
        // Text has no use for the rows, of which there may be many thousands.
        if console.format == Format::Json {
            document.instances = status
                .instances
                .iter()
                .map(|instance| InstanceRow::new(instance, &status))
                .collect();
        }
        console.answer(&document, |page| {
            if status.components.is_empty()
                && status.instances.is_empty()
                && document.immovable.is_empty()
                && status.unpinned.is_empty()
            {
                page.line(PLAIN, why_nothing_shows(&status));
                return;
            }
            if self.stacks {
                write_instances(&status, page);
            } else if !status.components.is_empty() {
                matrix::write(&status, page);
            }
            unpinned::write(&status.unpinned, page);
            coverage::write_immovable(document.immovable, page);
            write_advice(&status, page);
            coverage::write_count(&status.coverage, page);
        });
        Ok(())
    }
}

fn why_nothing_shows(status: &StatusReport) -> &'static str {
    if !status.has_seen_all {
        "No component was found in the files that could be read."
    } else if status.has_roots {
        "No root here calls a module, so there is no version to show. `vend ready` can order the \
         applies of a root that serves several stages."
    } else {
        "No stacks or manifests were found here. Run vend inside your repository, or pass `-C DIR`."
    }
}

fn write_instances(status: &StatusReport, page: &mut Page) {
    let mut instances: Vec<&Instance> = status.instances.iter().collect();
    instances.sort_by_key(|instance| {
        let column = status.stages.iter().position(|stage| instance.is_in(stage));
        (&instance.component, column.unwrap_or(status.stages.len()))
    });
    let has_receipts = !status.applied.is_empty();
    let header = ["COMPONENT", "STAGE", "STACK", "INSTANCE", "VERSION", "PIN"];
    let mut table = Table::with_header(header.into_iter().chain(has_receipts.then_some("APPLIED")));
    for instance in instances {
        let applied = has_receipts.then(|| or_dash(status.applied.get(&instance.id)));
        let cells = [
            or_dash(instance.component.as_ref()),
            or_dash(instance.stage.as_ref()),
            plain(&instance.id.stack),
            plain(&instance.id.name),
            or_dash(instance.version.as_ref()),
            or_dash(pin_location(instance)).dimmed(),
        ];
        table.row(cells.into_iter().chain(applied));
    }
    table.write(page);
}

fn write_advice(status: &StatusReport, page: &mut Page) {
    let waiting = waiting(status);
    let next = next_commands(status);
    let is_applied = status
        .unpinned
        .iter()
        .flat_map(|code| &code.stages)
        .all(|stage| stage.changes == Some(0));
    if waiting.is_empty() && next.is_empty() && is_applied {
        page.newline();
        page.line(
            PLAIN,
            if status.has_seen_all {
                "Nothing is owed."
            } else {
                "Nothing is owed in the stacks that could be read."
            },
        );
    }
    write_section("Waiting", &waiting, page);
    write_section("Next", &next, page);
}

fn waiting(status: &StatusReport) -> Table {
    let mut table = Table::indented();
    for component in &status.components {
        for cell in &component.stages {
            if let Some(why) = &cell.waiting {
                table.row([
                    plain(format!("{} in {}:", component.title(), cell.stage)),
                    plain(why),
                ]);
            }
        }
    }
    table
}

fn next_commands(status: &StatusReport) -> Table {
    let mut table = Table::indented();
    let mut advise = |command: &str, why: &str| {
        table.row([
            plain(command).unfolded(),
            styled(DIM, format!("# {why}")).unfolded(),
        ]);
    };
    for advice in status
        .components
        .iter()
        .flat_map(|component| &component.next)
    {
        advise(&advice.command, &advice.why);
    }

    let unversioned = &status.adoptable;
    if let Some(first) = unversioned.first() {
        let adopt = if unversioned.len() == 1 {
            Suggestion::Adopt(first, VersionArg::Omitted).to_string()
        } else {
            "vend adopt --all".to_owned()
        };
        advise(
            &adopt,
            &format!(
                "{} without version folders; or order the applies with `vend ready`",
                count(unversioned.len(), "component")
            ),
        );
    }
    if !status.has_settings
        && let Some(stageless) = status
            .instances
            .iter()
            .find(|instance| instance.stage.is_none())
    {
        let stack = &stageless.id.stack;
        advise(
            "vend init",
            &format!("{stack} has no stage; this command finds the stages and writes vend.yaml"),
        );
    }
    table
}

fn write_section(title: &str, table: &Table, page: &mut Page) {
    if !table.is_empty() {
        page.heading(title);
        table.write(page);
    }
}
