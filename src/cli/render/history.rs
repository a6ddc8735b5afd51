//! The words for a step of the history, in the terminal and on the HTML page.

use std::collections::HashSet;

use indexmap::IndexSet;

use super::or_empty;
use crate::history::EventKind;
use crate::history::markdown::escape;
use crate::model::text::count;
use crate::model::text::inert;
use crate::model::{Diagnostic, Result};
use crate::ops::history::{EntryKind, HistoryEntry, KnownFrom};

pub const CAVEAT: &str = "History shows what was pinned, not that it was applied.";

/// A move as `A -> B`, and a range as `A..B`.
pub fn versions(entry: &HistoryEntry) -> String {
    match (&entry.from, &entry.to) {
        (Some(from), Some(to)) if from != to && entry.stage.is_some() => format!("{from} -> {to}"),
        (Some(from), Some(to)) if from != to => format!("{from}..{to}"),
        (from, to) => or_empty(to.as_ref().or(from.as_ref())),
    }
}

/// The kind of step, and whether it was an exception or made by hand.
pub fn what(entry: &HistoryEntry) -> String {
    let kind = entry.kind;
    if !entry.confirmed {
        return format!("{kind} (unconfirmed)");
    }
    if let Some(exception) = entry.exception {
        return format!("{kind} ({exception})");
    }
    match (entry.source, kind) {
        (KnownFrom::Pins, EntryKind::Event(EventKind::Add)) => "start".to_owned(),
        (KnownFrom::Record, _) | (_, EntryKind::Event(EventKind::Add) | EntryKind::Untrack) => {
            kind.to_string()
        }
        (KnownFrom::Git | KnownFrom::Pins, _) => format!("{kind} (by hand)"),
    }
}

/// The author without an email address.
pub fn who(entry: &HistoryEntry) -> Option<&str> {
    entry.author.as_deref()?.split(" <").next()
}

pub fn stacks(entry: &HistoryEntry) -> Vec<&str> {
    let distinct: IndexSet<&str> = entry.instances.iter().map(|id| &*id.stack).collect();
    distinct.into_iter().collect()
}

/// The text that says whether a step was applied: a time, `failed`, `2 of 3` or `no receipt`.
/// `time` is the format for the time.
pub fn applied(entry: &HistoryEntry, time: &str) -> String {
    let count = entry.applies;
    match entry.applied {
        Some(applied) => applied.strftime(time).to_string(),
        None if count.failed > 0 => "failed".to_owned(),
        None if count.succeeded > 0 => {
            format!("{} of {}", count.succeeded, count.succeeded + count.missing)
        }
        None if count.missing > 0 => "no receipt".to_owned(),
        None => String::new(),
    }
}

/// Like [`applied`], but also mentions the failures that a successful apply has since cleared.
pub fn applied_after_failures(entry: &HistoryEntry, time: &str) -> String {
    let mut text = applied(entry, time);
    if entry.applies.failed > 0 {
        return text;
    }
    let mut succeeded = HashSet::new();
    let (mut before, mut since) = (0, 0);
    let mut receipts = Vec::from_iter(&entry.receipts);
    receipts.sort_by_key(|receipt| receipt.run.time);
    for receipt in receipts {
        if receipt.is_success() {
            succeeded.insert(&receipt.id);
        } else if succeeded.contains(&receipt.id) {
            since += 1;
        } else {
            before += 1;
        }
    }
    if before > 0 {
        text += &format!(" (after {})", count(before, "failure"));
    }
    if since > 0 {
        text += &format!(" ({} since)", count(since, "failure"));
    }
    text
}

/// A table without styles.
pub struct Sheet {
    pub header: Vec<&'static str>,
    pub rows: Vec<Vec<String>>,
}

impl Sheet {
    pub fn add_column(&mut self, title: &'static str, fields: impl IntoIterator<Item = String>) {
        self.header.push(title);
        for (row, field) in self.rows.iter_mut().zip(fields) {
            row.push(field);
        }
    }

    pub fn csv(&self) -> Result<Vec<u8>> {
        self.write_csv().map_err(|error| {
            Diagnostic::error(format!("cannot make the CSV: {error}"))
                .hint("use `--format json`")
                .into()
        })
    }

    fn write_csv(&self) -> std::io::Result<Vec<u8>> {
        let mut writer = csv::Writer::from_writer(Vec::new());
        writer.write_record(&self.header)?;
        for row in &self.rows {
            writer.write_record(row.iter().map(|field| not_a_formula(field)))?;
        }
        writer.into_inner().map_err(csv::IntoInnerError::into_error)
    }

    pub fn markdown(&self) -> String {
        let mut table = markdown_row(&self.header);
        table += &markdown_row(&vec!["---"; self.header.len()]);
        for row in &self.rows {
            table += &markdown_row(row);
        }
        table
    }
}

fn markdown_row(fields: &[impl AsRef<str>]) -> String {
    let fields: Vec<String> = fields.iter().map(|field| escape(field.as_ref())).collect();
    format!("| {} |\n", fields.join(" | "))
}

/// Stops a spreadsheet from running a CSV field as a formula, by putting an apostrophe before a
/// leading `=`, `+`, `-` or `@`.
fn not_a_formula(field: &str) -> String {
    let field = inert(field);
    if field.trim_start().starts_with(['=', '+', '-', '@']) {
        format!("'{field}")
    } else {
        field
    }
}
