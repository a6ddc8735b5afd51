//! `vend status`.

use std::collections::BTreeSet;

use clap::Args;
use serde::Serialize;

use super::Context;
use super::page::{self, BOLD, DIM, GREEN, PLAIN, Page, RED, YELLOW, or_dash, plain};
use crate::fetch::Network;
use crate::model::rule::Finding;
use crate::model::text::{count, list};
use crate::model::{Instance, Location, Observer, Result, Stage, Version};
use crate::ops::status::{self, Cell, Standing};
use crate::workspace::Intent;

/// Show components against stages: versions, what is owed, and what to run next
#[derive(Args)]
#[command(after_help = "Examples:
  vend status
  vend status vpc --stacks
  vend status --format json")]
pub struct Status {
    /// Only this component
    component: Option<String>,
    /// List each instance, with its pin's file and line
    #[arg(long)]
    stacks: bool,
}

#[derive(Serialize)]
struct Document<'a> {
    instances: Vec<Row<'a>>,
    components: &'a [Standing],
    immovable: Vec<Finding>,
}

#[derive(Serialize)]
struct Row<'a> {
    stack: &'a str,
    stage: Option<&'a Stage>,
    #[serde(rename = "type")]
    kind: &'a str,
    instance: &'a str,
    component: Option<&'a str>,
    version: Option<&'a Version>,
    folder: Option<String>,
    pin: Option<Location>,
    workspace: Option<&'a str>,
    state: Option<String>,
}

impl<'a> From<&'a Instance> for Row<'a> {
    fn from(instance: &'a Instance) -> Self {
        Self {
            stack: &instance.id.stack,
            stage: instance.stage.as_ref(),
            kind: &instance.id.kind,
            instance: &instance.id.name,
            component: instance.component.as_deref(),
            version: instance.version.as_ref(),
            folder: instance.folder(),
            pin: instance
                .pins
                .first()
                .and_then(|pin| pin.site.as_ref())
                .map(|site| site.location()),
            workspace: instance.workspace.as_deref(),
            state: instance.state.as_ref().and_then(|state| state.known()),
        }
    }
}

impl Status {
    pub(super) fn run(self, context: &Context) -> Result<()> {
        let status = context.in_project(Intent::Read, Network::Online, |project| {
            status::run(project, self.component.as_deref())
        })?;
        let mut problems: Vec<_> = status.problems.iter().collect();
        problems.sort_by_key(|problem| (problem.severity, &problem.message));
        problems
            .into_iter()
            .for_each(|problem| context.console.notice(problem.clone()));
        let wants_rows = self.stacks || context.console.format == super::Format::Json;
        let document = Document {
            instances: status
                .instances
                .iter()
                .filter(|_| wants_rows)
                .map(Row::from)
                .collect(),
            components: &status.components,
            immovable: status
                .instances
                .iter()
                .filter_map(|instance| {
                    instance.obstacle().map(|obstacle| {
                        obstacle
                            .rule
                            .finds(obstacle.diagnostic.clone())
                            .on(instance)
                    })
                })
                .collect(),
        };
        context.console.answer(&document, |page| {
            if status.components.is_empty() && status.instances.is_empty() {
                page.line(
                    PLAIN,
                    "No stacks or manifests were found here. Run vend inside your repository, or \
                     pass `-C DIR`.",
                );
                return;
            }
            if self.stacks {
                instances(&status, &document.instances, page)
            } else {
                matrix(&status, page)
            }
            if !document.immovable.is_empty() {
                let row = |Finding {
                               diagnostic, rule, ..
                           }: &Finding| {
                    vec![
                        or_dash(diagnostic.location.as_ref()),
                        (YELLOW, rule.name().to_owned()),
                        plain(diagnostic.hints.join("; ")),
                    ]
                };
                page.blank().line(BOLD, "Pins that cannot move").table(
                    2,
                    &[],
                    document.immovable.iter().map(row),
                );
            }
            advice(&status, page);
        });
        Ok(())
    }
}

fn instances(status: &status::Status, rows: &[Row<'_>], page: &mut Page) {
    let mut rows: Vec<&Row<'_>> = rows.iter().collect();
    rows.sort_by_key(|row| {
        (
            row.component,
            row.stage.map_or(usize::MAX, |stage| {
                status
                    .stages
                    .iter()
                    .position(|known| known == stage)
                    .unwrap_or(0)
            }),
        )
    });
    let cells = rows.into_iter().map(|row| {
        vec![
            or_dash(row.component),
            or_dash(row.stage),
            plain(row.stack),
            plain(row.instance),
            or_dash(row.version),
            (DIM, or_dash(row.pin.as_ref()).1),
        ]
    });
    page.table(
        0,
        &["COMPONENT", "STAGE", "STACK", "INSTANCE", "VERSION", "PIN"],
        cells,
    );
}

fn matrix(status: &status::Status, page: &mut Page) {
    let outside: BTreeSet<&Stage> = status
        .components
        .iter()
        .flat_map(|standing| &standing.stages)
        .filter(|cell| !cell.ordered)
        .map(|cell| &cell.stage)
        .collect();
    let stageless: Vec<&Instance> = status
        .instances
        .iter()
        .filter(|instance| instance.stage.is_none())
        .collect();
    let mut header = vec!["COMPONENT".to_owned()];
    header.extend(status.stages.iter().map(|stage| {
        if outside.contains(stage) {
            format!("{stage} *")
        } else {
            stage.to_string()
        }
    }));
    header.extend((!stageless.is_empty()).then(|| "(no stage)".to_owned()));
    let rows = status.components.iter().map(|standing| {
        let cells = status.stages.iter().map(|stage| {
            standing
                .stages
                .iter()
                .find(|cell| cell.stage == *stage)
                .map_or_else(|| or_dash(None::<&str>), |cell| painted(standing, cell))
        });
        let loose: Vec<&str> = stageless
            .iter()
            .filter(|instance| instance.is_of(&standing.component))
            .map(|instance| {
                instance
                    .version
                    .as_ref()
                    .map_or("unversioned", Version::as_str)
            })
            .collect();
        let loose =
            (!stageless.is_empty()).then(|| or_dash((!loose.is_empty()).then(|| list(loose))));
        std::iter::once(plain(&standing.component))
            .chain(cells)
            .chain(loose)
            .collect()
    });
    page.table(
        0,
        &header.iter().map(String::as_str).collect::<Vec<_>>(),
        rows,
    );
    if !outside.is_empty() {
        page.line(DIM, "* outside the order of stages, so pinned freely");
    }
}

/// A cell's pins, and what there is to say about them.
pub fn describe(standing: &Standing, cell: &Cell) -> (String, Vec<String>) {
    let pins = list(
        cell.versions
            .iter()
            .map(Version::as_str)
            .chain((cell.unversioned > 0).then_some("unversioned")),
    );
    let is_first = standing
        .stages
        .first()
        .is_some_and(|first| first.stage == cell.stage);
    let rejected = cell
        .versions
        .iter()
        .any(|version| standing.rejected.contains(version));
    let owed = match (cell.held.first(), cell.owed.first()) {
        (Some(held), Some(next)) if held == next => Some(format!("{held} held")),
        (_, Some(next)) if is_first => Some(format!("{next} ready")),
        (_, Some(_)) => Some(format!("owes {}", cell.owed.len())),
        (_, None) => None,
    };
    let flags = [
        (
            cell.behind > cell.owed.len(),
            format!("{} behind", cell.behind),
        ),
        (cell.ahead, "ahead".into()),
        (cell.hotfix, "hotfix".into()),
        (rejected, "rejected".into()),
    ];
    let notes: Vec<String> = owed
        .into_iter()
        .chain(
            flags
                .into_iter()
                .filter(|(shown, _)| *shown)
                .map(|(_, note)| note),
        )
        .collect();
    (pins, notes)
}

fn painted(standing: &Standing, cell: &Cell) -> page::Cell {
    let (pins, notes) = describe(standing, cell);
    let rejected = cell
        .versions
        .iter()
        .any(|version| standing.rejected.contains(version));
    match notes.is_empty() {
        true => (if cell.versions.is_empty() { DIM } else { GREEN }, pins),
        false => (
            if rejected { RED } else { YELLOW },
            format!("{pins} ({})", notes.join(", ")),
        ),
    }
}

fn advice(status: &status::Status, page: &mut Page) {
    let cells = || {
        status
            .components
            .iter()
            .flat_map(|standing| standing.stages.iter().map(move |cell| (standing, cell)))
    };
    let waiting: Vec<_> = cells()
        .filter_map(|(standing, cell)| {
            Some(vec![
                plain(format!("{} in {}:", standing.component, cell.stage)),
                plain(cell.waiting.as_ref()?),
            ])
        })
        .collect();
    let mut next: Vec<_> = status
        .components
        .iter()
        .flat_map(|standing| &standing.next)
        .map(|advice| vec![plain(&advice.command), (DIM, format!("# {}", advice.why))])
        .collect();
    let unversioned: BTreeSet<&str> = status
        .instances
        .iter()
        .filter(|instance| instance.version.is_none() && instance.dir().is_some())
        .filter_map(|instance| instance.component.as_deref())
        .collect();
    if let Some(first) = unversioned.first() {
        let why = format!(
            "# {} without version folders",
            count(unversioned.len(), "component")
        );
        next.push(vec![
            plain(format!(
                "vend adopt {}",
                if unversioned.len() == 1 {
                    first
                } else {
                    "--all"
                }
            )),
            (DIM, why),
        ]);
    }
    if let Some(loose) = status
        .instances
        .iter()
        .find(|instance| instance.stage.is_none())
    {
        next.push(vec![
            plain("vend init"),
            (
                DIM,
                format!(
                    "# {} has no stage; this works stages out into vend.yaml",
                    loose.id.stack
                ),
            ),
        ]);
    }
    if waiting.is_empty() && next.is_empty() {
        page.blank().line(PLAIN, "Nothing is owed.");
    }
    for (title, rows) in [("Waiting", waiting), ("Next", next)]
        .into_iter()
        .filter(|(_, rows)| !rows.is_empty())
    {
        page.blank().line(BOLD, title).table(2, &[], rows);
    }
}
