//! What a promotion or a rollback moved.

use super::page::{BOLD, GREEN, PLAIN, Page};
use super::table::{Table, or_dash, plain};
use super::{interface, plans};
use crate::model::Version;
use crate::model::text::{count, list};
use crate::policy::{Direction, Standstill};
use crate::promotion::PreparedMove;

/// A move of more instances than this shows only a few examples, so that its warnings stay on the screen.
const MAX_ROWS: usize = 20;
const EXAMPLE_ROWS: usize = 5;

/// Prints the result of moving one component, followed by what to do next.
pub fn write_with_advice(moved: &PreparedMove, dry_run: bool, page: &mut Page) {
    if moved.moves.is_empty() {
        page.line(PLAIN, format!("Nothing to do: {}.", why_not(moved)));
        return;
    }
    write(moved, dry_run, page);
    if moved.kind == Direction::Rollback {
        page.line(
            BOLD,
            "The infrastructure changes only when this is committed and applied.",
        );
    } else if !dry_run {
        match &moved.next {
            Some(next) => page
                .put(PLAIN, "Commit and apply this, then: ")
                .line(BOLD, next),
            None => page.line(PLAIN, "Commit and apply this."),
        }
    }
}

fn why_not(moved: &PreparedMove) -> String {
    let PreparedMove {
        component, stage, ..
    } = moved;
    match &moved.standstill {
        Some(Standstill::Waiting {
            stage: earlier,
            version,
        }) => format!("{stage} is waiting for {earlier} to pass {component} {version}"),
        Some(Standstill::AlreadyOn { version }) => {
            format!("what you selected in {stage} is on {component} {version} already")
        }
        Some(Standstill::SelectionUpToDate) => {
            format!("what you selected in {stage} is up to date on {component}")
        }
        Some(Standstill::NewestAtHand) => {
            format!("{stage} is up to date with the versions of {component} in this repository")
        }
        Some(Standstill::UpToDate) | None => format!("{stage} is up to date on {component}"),
    }
}

pub fn write(moved: &PreparedMove, dry_run: bool, page: &mut Page) {
    let verb = match (moved.kind, dry_run) {
        (Direction::Promote, false) => "Promoted",
        (Direction::Promote, true) => "Would promote",
        (Direction::Rollback, false) => "Rolled back",
        (Direction::Rollback, true) => "Would roll back",
    };
    let versions = list(moved.moves.iter().map(|pin| &pin.to));
    page.put(GREEN.bold(), verb);
    page.put(
        PLAIN,
        format!(" {} to {versions} in {}", moved.component, moved.stage),
    );
    if let Some(exception) = moved.exception {
        page.put(PLAIN, format!(", as an exception ({exception})"));
    }
    page.newline();

    let mut table = Table::indented();
    let shown = if moved.moves.len() > MAX_ROWS {
        EXAMPLE_ROWS
    } else {
        MAX_ROWS
    };
    for pin in moved.moves.iter().take(shown) {
        let from = pin.from.as_ref().map_or("unversioned", Version::as_str);
        table.row([
            plain(&pin.id.stack),
            plain(&pin.id.name),
            plain(format!("{from} -> {}", pin.to)),
            or_dash(pin.pin.as_ref()).dimmed(),
        ]);
    }
    table.write(page);
    if moved.moves.len() > shown {
        page.line(
            PLAIN,
            format!(
                "  and {}; `--format json` lists them all",
                count(moved.moves.len() - shown, "more instance")
            ),
        );
    }
    let mut edits = Table::indented();
    for edit in &moved.edits {
        edits.row([
            plain(&edit.id.stack),
            plain(&edit.what),
            plain(&edit.file).dimmed(),
        ]);
    }
    edits.write(page);
    for comparison in &moved.interface {
        if moved.kind == Direction::Promote || !comparison.changes.is_empty() {
            interface::write_briefly(&moved.component, comparison, !moved.plans.is_empty(), page);
        }
    }
    if !moved.plans.is_empty() {
        plans::write(&moved.plans, page);
    }
    if !moved.remaining.is_empty() {
        let owed = count(moved.remaining.len(), "more version");
        page.line(PLAIN, format!("{owed} owed: {}", list(&moved.remaining)));
    }
}
