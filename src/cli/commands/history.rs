//! `vend history`.

use clap::Args;
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::cli::console::Format;
use crate::cli::context::Context;
use crate::cli::flags::Writing;
use crate::cli::render::export::Sheet;
use crate::cli::render::history::{CAVEAT, stacks, versions, what, who};
use crate::cli::render::{DIM, PLAIN, Page, Table, YELLOW, or_dash, or_empty, plain, styled};
use crate::fetch::Network;
use crate::history::handwritten;
use crate::model::Result;
use crate::model::text::{count, list};
use crate::ops::history::{self, HistoryEntry, PastPin, Request};
use crate::workspace::Intent;

const EXACT_TIME: &str = "%Y-%m-%dT%H:%M:%SZ";
/// More stacks than this are counted, not named.
const STACKS_NAMED: usize = 2;

/// Show who pinned what, where, when and why
#[derive(Args)]
#[command(after_help = "Examples:
  vend history vpc --stage prod
  vend history --at 2026-03-31
  vend history --sync
  vend history --format csv > audit.csv")]
pub struct HistoryArgs {
    /// Only this component
    component: Option<String>,
    /// Only this stage
    #[arg(long, visible_alias = "env")]
    stage: Option<String>,
    /// Show what was pinned at the end of this day (UTC), or at an RFC 3339 time
    #[arg(long, value_name = "DATE", value_parser = moment)]
    at: Option<Timestamp>,
    /// Write down the steps that only git or docs/version-history.md knows, and resolve merge
    /// conflicts
    #[arg(long, conflicts_with_all = ["at", "stage"])]
    sync: bool,
    #[command(flatten)]
    writing: Writing,
}

fn moment(text: &str) -> Result<Timestamp, &'static str> {
    if let Some(end) = end_of_day(text.trim()) {
        return Ok(end);
    }
    let exact = text.parse().or_else(|_| format!("{text}Z").parse());
    exact.or(Err(
        "write a day as 2026-03-31, or a time as 2026-03-31T14:00:00Z",
    ))
}

fn end_of_day(text: &str) -> Option<Timestamp> {
    let next_day = handwritten::day(text)?.tomorrow().ok()?;
    handwritten::start_of(next_day)?
        .checked_sub(SignedDuration::from_millis(1))
        .ok()
}

impl HistoryArgs {
    pub fn run(self, context: &Context) -> Result<()> {
        if self.sync {
            return sync(context, self.component.as_deref(), self.writing);
        }
        let request = Request {
            component: self.component,
            stage: self.stage,
        };
        match self.at {
            Some(time) => show_pins(context, &request, time),
            None => show_steps(context, &request),
        }
    }
}

fn sync(context: &Context, component: Option<&str>, writing: Writing) -> Result<()> {
    let synced = context.in_project(writing.intent(), Network::Online, |project| {
        history::sync::run(project, component, writing.force)
    })?;
    let summary = if synced.changes.is_empty() {
        "Nothing to do: the record has every step.".to_owned()
    } else {
        format!(
            "Recovered {} from git, imported {}, and mended {}.",
            count(synced.recovered, "step"),
            synced.imported,
            count(synced.resolved.len(), "conflict")
        )
    };
    context
        .console
        .answer_written(&synced, &synced.changes, writing.dry_run, |page| {
            page.line(PLAIN, summary);
        });
    Ok(())
}

fn show_pins(context: &Context, request: &Request, time: Timestamp) -> Result<()> {
    let pins = context.in_project(Intent::Read, Network::Online, |project| {
        history::at(project, request, time)
    })?;
    let sheet = Sheet {
        header: &[
            "component",
            "stage",
            "stack",
            "instance",
            "version",
            "since",
        ],
        rows: pins.iter().map(pin_fields).collect(),
    };
    let document = json!({"at": time, "pins": pins, "note": CAVEAT});
    answer(context, &sheet, &document, |page| write_pins(&sheet, page))
}

fn show_steps(context: &Context, request: &Request) -> Result<()> {
    let entries = context.in_project(Intent::Read, Network::Online, |project| {
        history::run(project, request)
    })?;
    let sheet = Sheet {
        header: &[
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
        ],
        rows: entries.iter().map(step_fields).collect(),
    };
    let document = json!({"history": entries, "note": CAVEAT});
    answer(context, &sheet, &document, |page| {
        write_steps(&entries, page);
    })
}

fn answer(
    context: &Context,
    sheet: &Sheet,
    document: &serde_json::Value,
    text: impl FnOnce(&mut Page),
) -> Result<()> {
    let console = &context.console;
    match console.format {
        Format::Csv => console.raw(sheet.csv()?),
        Format::Markdown => console.raw(format!("{}\n{CAVEAT}\n", sheet.markdown())),
        _ => console.answer(document, text),
    }
    Ok(())
}

fn pin_fields(pin: &PastPin) -> Vec<String> {
    let since = match pin.since {
        Some(since) => since.strftime(EXACT_TIME).to_string(),
        None => "unknown".to_owned(),
    };
    vec![
        pin.component.to_string(),
        pin.stage.to_string(),
        pin.id.stack.to_string(),
        pin.id.name.to_string(),
        or_empty(pin.version.as_ref()),
        since,
    ]
}

fn step_fields(entry: &HistoryEntry) -> Vec<String> {
    vec![
        or_empty(entry.time.map(|time| time.strftime(EXACT_TIME))),
        entry.component.to_string(),
        or_empty(entry.stage.as_ref()),
        if entry.confirmed {
            entry.kind.to_string()
        } else {
            what(entry)
        },
        or_empty(entry.from.as_ref()),
        or_empty(entry.to.as_ref()),
        stacks(entry).join(" "),
        or_empty(entry.author.as_ref()),
        or_empty(entry.reason.as_ref()),
        or_empty(entry.exception),
        or_empty(entry.commit.as_ref()),
    ]
}

fn write_pins(pins: &Sheet, page: &mut Page) {
    if pins.rows.is_empty() {
        page.line(PLAIN, "Nothing is known to have been pinned then.");
        return;
    }
    let mut table = Table::with_header(pins.header.iter().map(|title| title.to_uppercase()));
    for row in &pins.rows {
        table.row(row.iter().map(plain));
    }
    table.write(page);
    page.newline();
    page.line(DIM, CAVEAT);
}

fn write_steps(entries: &[HistoryEntry], page: &mut Page) {
    if entries.is_empty() {
        page.line(PLAIN, "No version has been pinned yet.");
        return;
    }
    let mut table = Table::with_header([
        "WHEN (UTC)",
        "COMPONENT",
        "STAGE",
        "WHAT",
        "VERSION",
        "STACKS",
        "WHO",
        "WHY",
    ]);
    for entry in entries {
        let stacks = stacks(entry);
        let stacks = if stacks.len() > STACKS_NAMED {
            count(stacks.len(), "stack")
        } else {
            list(stacks)
        };
        let colour = if entry.exception.is_some() {
            YELLOW
        } else {
            PLAIN
        };
        table.row([
            or_dash(entry.time.map(|time| time.strftime("%Y-%m-%d %H:%M"))),
            plain(&entry.component),
            or_dash(entry.stage.as_ref()),
            styled(colour, what(entry)),
            plain(versions(entry)),
            plain(stacks),
            or_dash(who(entry)),
            plain(why(entry)),
        ]);
    }
    table.write(page);
    page.newline();
    page.line(DIM, CAVEAT);
}

/// The reason, and the start of the commit's id.
fn why(entry: &HistoryEntry) -> String {
    let mut why = or_empty(entry.reason.as_ref());
    if let Some(commit) = &entry.commit {
        why += &format!(" [{commit:.7}]");
    }
    why.trim().to_owned()
}
