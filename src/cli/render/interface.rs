//! How two versions' interfaces differ.

use super::page::{BOLD, DIM, PLAIN, Page, RED, YELLOW};
use crate::interface::Comparison;
use crate::interface::change::{Bump, Difference};
use crate::interface::changelog::Note;
use crate::model::text::list;

pub fn write(comparison: &Comparison, page: &mut Page) {
    page.put(PLAIN, format!("{} -> {}: ", comparison.from, comparison.to));
    if !comparison.changes.is_empty() {
        page.line(BOLD, comparison.bump);
    } else if comparison.changed_files == Some(0) {
        page.line(BOLD, "patch, and no file changed");
    } else {
        page.line(BOLD, "patch, with the same interface");
    }
    write_changes(&comparison.changes, "  ", page);
}

fn write_changes(changes: &[Difference], indent: &str, page: &mut Page) {
    let below = format!("{indent}       ");
    for change in changes {
        let colour = match change.bump {
            Bump::Patch => DIM,
            Bump::Minor => YELLOW,
            Bump::Major => RED,
        };
        page.put(colour, format!("{indent}{}  ", change.bump))
            .line(PLAIN, &change.message);
        if !change.effects.is_empty() {
            let colour = if change.bump == Bump::Major {
                YELLOW
            } else {
                DIM
            };
            page.line(colour, format!("{below}{}", list(&change.effects)));
        }
        write_changes(&change.nested, &below, page);
    }
}

/// Every Migration section in full, and then up to `limit` lines of the rest.
pub fn write_notes(notes: &[Note], limit: usize, page: &mut Page) {
    // Upstream's lines are set off, so that none can pass for vend's own.
    let quote = |line: &str, page: &mut Page| page.line(PLAIN, format!("  | {line}").trim_end());
    for note in notes {
        if let Some(migration) = &note.migration {
            page.line(
                YELLOW.bold(),
                format!("Migration, from the changelog: {}", note.title),
            );
            for line in migration.lines() {
                quote(line, page);
            }
        }
    }
    let mut shown = 0;
    for note in notes.iter().filter(|note| !note.text.is_empty()) {
        page.line(BOLD, format!("Changelog: {}", note.title));
        for line in note.text.lines() {
            if shown == limit {
                page.line(DIM, "  `vend diff` shows the rest.");
                return;
            }
            quote(line, page);
            shown += 1;
        }
    }
}
