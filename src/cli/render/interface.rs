//! How two versions' interfaces differ.

use anstyle::Style;

use super::page::{BOLD, DIM, PLAIN, Page, RED, YELLOW};
use crate::interface::Comparison;
use crate::interface::change::{Bump, Difference};
use crate::interface::changelog::Note;
use crate::model::text::{count, list};
use crate::model::{ComponentId, Suggestion, Version};

/// How many changes, and how many lines of a changelog, a move shows. `vend diff` has the rest.
const BRIEF: usize = 5;

pub fn write(comparison: &Comparison, page: &mut Page) {
    write_verdict(comparison, false, page);
    write_changes(&comparison.changes, "  ", page);
    for (what, addresses) in [
        ("new", &comparison.added_resources),
        ("changed arguments", &comparison.changed_resources),
    ] {
        if !addresses.is_empty() {
            page.line(DIM, format!("  {what}: {}", list(addresses)));
        }
    }
}

/// A few lines for a move. The changes that touch a stack come first.
pub fn write_briefly(
    component: &ComponentId,
    comparison: &Comparison,
    is_planned: bool,
    page: &mut Page,
) {
    write_verdict(comparison, is_planned, page);
    let mut changes = comparison.changes.clone();
    changes.sort_by_key(|change| change.effects.is_empty());
    let mut rest = Vec::from_iter(
        (changes.len() > BRIEF).then(|| count(changes.len() - BRIEF, "more change")),
    );
    changes.truncate(BRIEF);
    write_changes(&changes, "  ", page);
    let all = note_lines(&comparison.notes);
    for (style, line) in all.iter().take(BRIEF + 1) {
        page.line(*style, line);
    }
    rest.extend((all.len() > BRIEF + 1).then(|| "the rest of the changelog".to_owned()));
    if !rest.is_empty() {
        let [from, to] = [&comparison.from, &comparison.to].map(|version| Version::new(version));
        page.line(
            DIM,
            format!(
                "  `{}` shows {}.",
                Suggestion::DiffFiles(component, &from, &to),
                rest.join(" and ")
            ),
        );
    }
}

fn write_verdict(comparison: &Comparison, is_planned: bool, page: &mut Page) {
    page.put(PLAIN, format!("{} -> {}: ", comparison.from, comparison.to));
    if !comparison.changes.is_empty() {
        page.put(BOLD, comparison.bump);
    } else if comparison.changed_files == Some(0) {
        page.put(BOLD, "patch, and no file changed");
    } else {
        page.put(BOLD, "patch, with the same interface");
    }
    page.line(
        PLAIN,
        if comparison.needs_a_plan() && !is_planned {
            "; no plan was made"
        } else {
            ""
        },
    );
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

pub fn write_notes(notes: &[Note], page: &mut Page) {
    for (style, line) in note_lines(notes) {
        page.line(style, line);
    }
}

/// Every Migration section, and then the rest.
fn note_lines(notes: &[Note]) -> Vec<(Style, String)> {
    let migrations = notes.iter().filter_map(|note| {
        Some((
            YELLOW.bold(),
            "Migration, from the changelog",
            note,
            note.migration.as_ref()?,
        ))
    });
    let others = notes
        .iter()
        .filter(|note| !note.text.is_empty())
        .map(|note| (BOLD, "Changelog", note, &note.text));
    let mut lines = Vec::new();
    for (style, heading, note, text) in migrations.chain(others) {
        lines.push((style, format!("{heading}: {}", note.title)));
        // Upstream's lines are set off, so that none can pass for vend's own.
        lines.extend(
            text.lines()
                .map(|line| (PLAIN, format!("  | {line}").trim_end().to_owned())),
        );
    }
    lines
}
