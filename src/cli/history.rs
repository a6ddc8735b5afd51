//! `vend history`.

use clap::Args;
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::console::Format;
use super::page::{DIM, PLAIN, YELLOW, or_dash, plain};
use super::{Context, Writing};
use crate::fetch::Network;
use crate::history::handwritten;
use crate::history::markdown::escape;
use crate::history::record::Kind;
use crate::model::Result;
use crate::model::text::{count, inert, list};
use crate::ops::history::{self, Evidence, HistoryEntry, Request};
use crate::workspace::Intent;

pub const CAVEAT: &str = "History shows what was pinned, not that it was applied.";

/// Show who pinned what, where, when and why
#[derive(Args)]
#[command(after_help = "Examples:
  vend history vpc --stage prod
  vend history --at 2026-03-31
  vend history --sync
  vend history --format csv > audit.csv")]
pub struct History {
    /// Only this component
    component: Option<String>,
    /// Only this stage
    #[arg(long, visible_alias = "env")]
    stage: Option<String>,
    /// Show what was pinned at the end of this day (UTC), or at an RFC 3339 time
    #[arg(long, value_name = "DATE", value_parser = moment)]
    at: Option<Timestamp>,
    /// Write down the steps that only git or docs/version-history.md knows, and mend merge
    /// conflicts
    #[arg(long, conflicts_with_all = ["at", "stage"])]
    sync: bool,
    #[command(flatten)]
    writing: Writing,
}

fn moment(text: &str) -> Result<Timestamp, &'static str> {
    let end_of_day = || {
        handwritten::start_of(handwritten::day(text.trim())?.tomorrow().ok()?)?
            .checked_sub(SignedDuration::from_millis(1))
            .ok()
    };
    let exact = || {
        text.parse()
            .ok()
            .or_else(|| format!("{text}Z").parse().ok())
    };
    end_of_day()
        .or_else(exact)
        .ok_or("write a day as 2026-03-31, or a time as 2026-03-31T14:00:00Z")
}

fn sync(context: &Context, request: &Request, writing: Writing) -> Result<()> {
    let synced = context.in_project(writing.intent(), Network::Online, |project| {
        history::sync::run(project, request, writing.force)
    })?;
    let summary = match synced.changes.is_empty() {
        true => "Nothing to do: the record has every step.".to_owned(),
        false => format!(
            "Recovered {} from git, imported {}, and mended {}.",
            count(synced.recovered, "step"),
            synced.imported,
            count(synced.mended.len(), "conflict")
        ),
    };
    context
        .console
        .answer_written(&synced, &synced.changes, writing.dry_run, |page| {
            _ = page.line(PLAIN, &summary)
        });
    Ok(())
}

fn pinned_at(context: &Context, request: &Request, time: Timestamp) -> Result<()> {
    let pins = context.in_project(Intent::Read, Network::Online, |project| {
        history::at(project, request, time)
    })?;
    let rows = || {
        pins.iter().map(|pin| {
            let since = pin.since.map_or_else(
                || "unknown".to_owned(),
                |since| since.strftime("%Y-%m-%dT%H:%M:%SZ").to_string(),
            );
            vec![
                pin.component.clone(),
                pin.stage.to_string(),
                pin.id.stack.to_string(),
                pin.id.name.to_string(),
                text(pin.version.as_ref()),
                since,
            ]
        })
    };
    if !export(
        context,
        &[
            "component",
            "stage",
            "stack",
            "instance",
            "version",
            "since",
        ],
        rows(),
    ) {
        context
            .console
            .answer(&json!({"at": time, "pins": pins, "note": CAVEAT}), |page| {
                if pins.is_empty() {
                    page.line(PLAIN, "Nothing is known to have been pinned then.");
                    return;
                }
                let cells = rows().map(|row| row.into_iter().map(plain).collect());
                page.table(
                    0,
                    &[
                        "COMPONENT",
                        "STAGE",
                        "STACK",
                        "INSTANCE",
                        "VERSION",
                        "SINCE",
                    ],
                    cells,
                )
                .blank()
                .line(DIM, CAVEAT);
            });
    }
    Ok(())
}

impl History {
    pub(super) fn run(self, context: &Context) -> Result<()> {
        let request = Request {
            component: self.component,
            stage: self.stage,
        };
        if self.sync {
            return sync(context, &request, self.writing);
        }
        if let Some(time) = self.at {
            return pinned_at(context, &request, time);
        }
        let entries = context.in_project(Intent::Read, Network::Online, |project| {
            history::run(project, &request)
        })?;
        let header = [
            "time",
            "component",
            "stage",
            "kind",
            "from",
            "to",
            "stacks",
            "author",
            "reason",
            "exception",
            "commit",
        ];
        if export(context, &header, entries.iter().map(fields)) {
            return Ok(());
        }
        context
            .console
            .answer(&json!({"history": entries, "note": CAVEAT}), |page| {
                if entries.is_empty() {
                    page.line(PLAIN, "No version has been pinned yet.");
                    return;
                }
                page.table(
                    0,
                    &[
                        "WHEN (UTC)",
                        "COMPONENT",
                        "STAGE",
                        "WHAT",
                        "VERSION",
                        "STACKS",
                        "WHO",
                        "WHY",
                    ],
                    entries.iter().map(row),
                )
                .blank()
                .line(DIM, CAVEAT);
            });
        Ok(())
    }
}

fn text(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

fn fields(entry: &HistoryEntry) -> Vec<String> {
    let stacks: indexmap::IndexSet<&str> = entry.instances.iter().map(|id| &*id.stack).collect();
    vec![
        text(entry.time.map(|time| time.strftime("%Y-%m-%dT%H:%M:%SZ"))),
        entry.component.clone(),
        text(entry.stage.as_ref()),
        entry.kind.name().to_owned(),
        text(entry.from.as_ref()),
        text(entry.to.as_ref()),
        stacks.into_iter().collect::<Vec<_>>().join(" "),
        text(entry.author.as_ref()),
        text(entry.reason.as_ref()),
        text(entry.exception.map(|exception| exception.name())),
        text(entry.commit.as_ref()),
    ]
}

pub fn versions(entry: &HistoryEntry) -> String {
    match (&entry.from, &entry.to) {
        (Some(from), Some(to)) if from != to => {
            format!(
                "{from}{}{to}",
                if entry.stage.is_some() { " -> " } else { ".." }
            )
        }
        (from, to) => text(to.as_ref().or(from.as_ref())),
    }
}

pub fn what(entry: &HistoryEntry) -> String {
    match (entry.exception, entry.source) {
        (Some(exception), _) => format!("{} ({})", entry.kind.name(), exception.name()),
        (None, Evidence::Pins) if entry.kind == Kind::Add => "start".to_owned(),
        (None, Evidence::Git | Evidence::Pins) if entry.kind != Kind::Add => {
            format!("{} (by hand)", entry.kind.name())
        }
        _ => entry.kind.name().to_owned(),
    }
}

fn row(entry: &HistoryEntry) -> Vec<super::page::Cell> {
    let (version, what) = (
        versions(entry),
        (
            if entry.exception.is_some() {
                YELLOW
            } else {
                PLAIN
            },
            what(entry),
        ),
    );
    let stacks: indexmap::IndexSet<&str> = entry.instances.iter().map(|id| &*id.stack).collect();
    let stacks = if stacks.len() > 2 {
        count(stacks.len(), "stack")
    } else {
        list(stacks)
    };
    let who = entry
        .author
        .as_deref()
        .map(|author| author.split(" <").next().unwrap_or(author));
    let commit = entry
        .commit
        .as_ref()
        .map(|commit| format!(" [{}]", commit.chars().take(7).collect::<String>()));
    let why = format!("{}{}", text(entry.reason.as_ref()), text(commit));
    vec![
        or_dash(entry.time.map(|time| time.strftime("%Y-%m-%d %H:%M"))),
        plain(&entry.component),
        or_dash(entry.stage.as_ref()),
        what,
        plain(version),
        plain(stacks),
        or_dash(who),
        plain(why.trim()),
    ]
}

/// Prints rows as CSV or Markdown, if one of those is asked for.
fn export(context: &Context, header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> bool {
    let header: Vec<String> = header.iter().map(|title| (*title).to_owned()).collect();
    let bytes = match context.console.format {
        Format::Csv => {
            let mut writer = csv::Writer::from_writer(Vec::new());
            // Writing to memory cannot fail.
            std::iter::once(header).chain(rows).for_each(|row| {
                drop(writer.write_record(row.iter().map(|field| not_a_formula(field))))
            });
            writer.into_inner().unwrap_or_default()
        }
        Format::Markdown => {
            let rule = vec!["---".to_owned(); header.len()];
            let lines = [header, rule].into_iter().chain(rows).map(|row| {
                format!(
                    "| {} |\n",
                    row.iter()
                        .map(|field| escape(field))
                        .collect::<Vec<_>>()
                        .join(" | ")
                )
            });
            format!("{}\n{CAVEAT}\n", lines.collect::<String>()).into_bytes()
        }
        _ => return false,
    };
    context.console.raw(&bytes);
    true
}

/// A spreadsheet runs a cell that starts with one of these signs, unless an apostrophe stands
/// first.
fn not_a_formula(field: &str) -> String {
    let field = inert(field);
    if field.trim_start().starts_with(['=', '+', '-', '@']) {
        format!("'{field}")
    } else {
        field
    }
}
