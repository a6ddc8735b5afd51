//! The table of `status`, with a row for each component and a column for each stage.

use std::collections::BTreeSet;

use super::page::{BOLD, DIM, GREEN, Page, RED, YELLOW};
use super::standing::{self, Urgency};
use super::table::{Cell, Table, plain, styled};
use crate::model::text::list;
use crate::model::{ComponentId, Stage, Version};
use crate::ops::status::StatusReport;
use crate::policy::standing::Standing;
use crate::stacks::Instance;

pub fn write(status: &StatusReport, page: &mut Page) {
    let all: Vec<&Standing> = status.components.iter().collect();
    let cells = all.iter().flat_map(|component| &component.stages);
    let matrix = Matrix {
        stages: &status.stages,
        unordered: cells
            .filter(|cell| !cell.ordered)
            .map(|cell| &cell.stage)
            .collect(),
        stageless: status
            .instances
            .iter()
            .filter(|instance| instance.stage.is_none())
            .collect(),
    };
    let (calm, mut urgent): (Vec<_>, Vec<_>) = all
        .iter()
        .copied()
        .partition(|component| standing::worst_urgency(component) == Urgency::Calm);
    if all.len() <= standing::MOST_IN_ONE_LIST || urgent.is_empty() {
        matrix.write(&all, page);
    } else {
        urgent.sort_by_cached_key(|component| standing::worst_urgency(component));
        page.line(
            BOLD,
            format!("Needing attention: {} of {}", urgent.len(), all.len()),
        );
        matrix.write(&urgent, page);
        if !calm.is_empty() {
            page.heading(&format!("The other {}", calm.len()));
            matrix.write(&calm, page);
        }
    }
    if !matrix.unordered.is_empty() {
        page.line(
            DIM,
            "* outside the order of stages, so it may take any version",
        );
    }
}

struct Matrix<'a> {
    stages: &'a [Stage],
    unordered: BTreeSet<&'a Stage>,
    stageless: Vec<&'a Instance>,
}

impl Matrix<'_> {
    fn write(&self, components: &[&Standing], page: &mut Page) {
        let mut header = vec!["COMPONENT".to_owned()];
        for stage in self.stages {
            let mark = if self.unordered.contains(stage) {
                " *"
            } else {
                ""
            };
            header.push(format!("{stage}{mark}"));
        }
        if !self.stageless.is_empty() {
            header.push("(no stage)".to_owned());
        }
        let mut table = Table::matrix(header);
        for component in components {
            let mut row = vec![plain(component.title())];
            row.extend(self.stages.iter().map(|stage| stage_cell(component, stage)));
            if !self.stageless.is_empty() {
                row.push(stageless_cell(&component.component, &self.stageless));
            }
            table.row(row);
        }
        table.write(page);
        write_other_states(components, page);
    }
}

/// A cell has room for one state. This lists the other states of each stage that is in several.
fn write_other_states(components: &[&Standing], page: &mut Page) {
    for component in components {
        for stage in &component.stages {
            let others = Vec::from_iter(
                standing::notes(component, stage)
                    .into_iter()
                    .skip(1)
                    .map(|note| note.explanation),
            );
            if !others.is_empty() {
                page.line(
                    DIM,
                    format!(
                        "{} in {} {}.",
                        component.title(),
                        stage.stage,
                        others.join(", and ")
                    ),
                );
            }
        }
    }
}

fn stage_cell(component: &Standing, stage: &Stage) -> Cell {
    let Some(stage) = component.in_stage(stage) else {
        return Cell::dash();
    };
    let pins = standing::pins(stage);
    let Some(note) = standing::notes(component, stage).into_iter().next() else {
        return styled(
            if stage.versions.is_empty() {
                DIM
            } else {
                GREEN
            },
            pins,
        );
    };
    let colour = if standing::urgency(component, stage) == Urgency::Broken {
        RED
    } else {
        YELLOW
    };
    styled(colour, format!("{pins} ({})", note.label))
}

fn stageless_cell(component: &ComponentId, stageless: &[&Instance]) -> Cell {
    let own = stageless
        .iter()
        .filter(|instance| instance.is_of(component));
    let pins: Vec<&str> = own
        .map(|instance| {
            instance
                .version
                .as_ref()
                .map_or("unversioned", Version::as_str)
        })
        .collect();
    if pins.is_empty() {
        Cell::dash()
    } else {
        plain(list(pins))
    }
}
