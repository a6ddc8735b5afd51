//! `vend history`.

use clap::Args;
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::cli::Context;
use crate::cli::console::Format;
use crate::cli::flags::Writing;
use crate::cli::render::history::applied_after_failures;
use crate::cli::render::history::{CAVEAT, Sheet, applied, stacks, versions, what, who};
use crate::cli::render::{DIM, PLAIN, Page, Table, YELLOW, or_dash, or_empty, plain, styled};
use crate::fetch::Network;
use crate::history::handwritten;
use crate::history::receipt::Receipt;
use crate::model::Cause;
use crate::model::Diagnostic;
use crate::model::Result;
use crate::model::text::{count, list};
use crate::ops::history::{self, HistoryEntry, PastPin, Request, Rows};
use crate::project::Selector;
use crate::workspace::Intent;

const EXACT_TIME: &str = "%Y-%m-%dT%H:%M:%SZ";
const MINUTE: &str = "%Y-%m-%d %H:%M";
/// The position of the APPLIED column in the history's table, which is next to the version.
const APPLIED_COLUMN: usize = 5;
/// Makes one field of a step's row.
type Field = fn(&HistoryEntry) -> String;
const AUDIT_COLUMNS: [(&str, Field); 5] = [
    ("landed", |entry| exactly(entry.landed)),
    ("pull_request", |entry| or_empty(entry.pull_request)),
    ("applies", applies),
    ("previous_stage_applied", |entry| {
        exactly(entry.previous_stage_applied)
    }),
    ("destroys", |entry| entry.destroys.join("; ")),
];
/// A row names at most this many stacks. Beyond that, the row only counts them.
const STACKS_NAMED: usize = 2;

/// Show who pinned what, where, when and why
#[derive(Args)]
#[command(after_help = "Examples:
  vend history vpc --stage prod
  vend history --at 2026-03-31
  vend history --sync
  vend history --since 2026-01-01 --until 2026-03-31 --format csv > audit.csv")]
pub struct HistoryArgs {
    /// Only this component
    component: Option<String>,
    /// Only this stage
    #[arg(long)]
    stage: Option<String>,
    /// Only this stack, by its name or folder; may be repeated, or a glob
    #[arg(short, long)]
    stack: Vec<String>,
    /// Only the steps that landed on this day (UTC) or later, or from an RFC 3339 time on
    #[arg(long, value_name = "DATE", value_parser = start, conflicts_with = "at")]
    since: Option<Timestamp>,
    /// Only the steps that landed on this day (UTC) or earlier, or up to an RFC 3339 time
    #[arg(long, value_name = "DATE", value_parser = moment, conflicts_with = "at")]
    until: Option<Timestamp>,
    /// Show what was pinned at the end of this day (UTC), or at an RFC 3339 time
    #[arg(long, value_name = "DATE", value_parser = moment)]
    at: Option<Timestamp>,
    /// Add records for the steps that only git or docs/version-history.md has, and resolve merge
    /// conflicts
    #[arg(long, conflicts_with_all = ["at", "stage", "stack", "since", "until"])]
    sync: bool,
    #[command(flatten)]
    writing: Writing,
}

fn start(text: &str) -> Result<Timestamp, &'static str> {
    handwritten::day(text.trim())
        .and_then(handwritten::start_of)
        .map_or_else(|| moment(text), Ok)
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
        if self
            .since
            .zip(self.until)
            .is_some_and(|(since, until)| since > until)
        {
            return Diagnostic::error("`--since` is later than `--until`")
                .hint("swap the two dates")
                .caused_by(Cause::Usage)
                .fail();
        }
        let selector = Selector {
            component: self.component,
            stage: self.stage,
            stacks: context.stack_names(&self.stack),
            ..Selector::default()
        };
        let request = Request {
            selector,
            since: self.since,
            until: self.until,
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
        "Nothing to do: the history's records have every step.".to_owned()
    } else if synced.resolved.is_empty() {
        format!(
            "Recovered {} from git, and imported {}.",
            count(synced.recovered, "step"),
            synced.imported
        )
    } else {
        format!(
            "Fixed {}: {}",
            count(synced.resolved.len(), "conflict"),
            list(&synced.resolved)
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
    let Rows {
        rows: pins,
        has_receipts,
    } = context.in_project(Intent::Read, Network::Online, |project| {
        history::at(project, request, time)
    })?;
    let mut sheet = Sheet {
        header: vec![
            "component",
            "stage",
            "stack",
            "instance",
            "version",
            "since",
        ],
        rows: pins.iter().map(pin_fields).collect(),
    };
    if has_receipts {
        sheet.add_column(
            "applied",
            pins.iter().map(|pin| or_empty(pin.applied.as_ref())),
        );
        sheet.add_column("applied_at", pins.iter().map(|pin| exactly(pin.applied_at)));
    }
    if pins.iter().any(|pin| pin.failed_version.is_some()) {
        let failed = pins.iter().map(|pin| or_empty(pin.failed_version.as_ref()));
        sheet.add_column("failed_version", failed);
    }
    let caveat = (!has_receipts).then_some(CAVEAT);
    let document = json!({"at": time, "pins": pins, "note": caveat});
    answer(context, &sheet, caveat, &document, |page| {
        write_pins(&sheet, caveat, page);
    })
}

fn show_steps(context: &Context, request: &Request) -> Result<()> {
    let Rows {
        rows: entries,
        has_receipts,
    } = context.in_project(Intent::Read, Network::Online, |project| {
        history::run(project, request)
    })?;
    let mut sheet = Sheet {
        header: vec![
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
    if has_receipts {
        sheet.add_column(
            "applied",
            entries.iter().map(|entry| applied(entry, EXACT_TIME)),
        );
    }
    for (title, field) in AUDIT_COLUMNS {
        sheet.add_column(title, entries.iter().map(field));
    }
    let caveat = (!has_receipts).then_some(CAVEAT);
    let document = json!({"history": entries, "note": caveat});
    answer(context, &sheet, caveat, &document, |page| {
        write_steps(&entries, caveat, page);
    })
}

fn answer(
    context: &Context,
    sheet: &Sheet,
    caveat: Option<&str>,
    document: &serde_json::Value,
    text: impl FnOnce(&mut Page),
) -> Result<()> {
    let console = &context.console;
    match console.format {
        Format::Csv => console.raw(sheet.csv()?),
        Format::Markdown => {
            console.raw(sheet.markdown() + &or_empty(caveat.map(|caveat| format!("\n{caveat}\n"))));
        }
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

fn exactly(time: Option<Timestamp>) -> String {
    or_empty(time.map(|time| time.strftime(EXACT_TIME)))
}

/// The applies of a step as one field, such as `prod-ue1 failure 2026-03-31T14:00:00Z`.
fn applies(entry: &HistoryEntry) -> String {
    let run = |receipt: &Receipt| {
        format!(
            "{} {} {}",
            receipt.id.stack,
            if receipt.is_success() {
                "success"
            } else {
                "failure"
            },
            exactly(Some(receipt.run.time))
        )
    };
    Vec::from_iter(entry.receipts.iter().map(run)).join("; ")
}

fn step_fields(entry: &HistoryEntry) -> Vec<String> {
    vec![
        exactly(entry.time),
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

fn write_pins(pins: &Sheet, caveat: Option<&str>, page: &mut Page) {
    if pins.rows.is_empty() {
        page.line(PLAIN, "The history shows no pin at that time.");
        return;
    }
    let mut table = Table::with_header(pins.header.iter().map(|title| title.to_uppercase()));
    for row in &pins.rows {
        table.row(row.iter().map(plain));
    }
    table.write(page);
    write_caveat(caveat, page);
}

fn write_steps(entries: &[HistoryEntry], caveat: Option<&str>, page: &mut Page) {
    if entries.is_empty() {
        page.line(PLAIN, "No step of the history matches that selection.");
        return;
    }
    let mut header = vec![
        "WHEN (UTC)",
        "COMPONENT",
        "STAGE",
        "WHAT",
        "VERSION",
        "STACKS",
        "WHO",
        "WHY",
    ];
    if caveat.is_none() {
        header.insert(APPLIED_COLUMN, "APPLIED");
    }
    let mut table = Table::with_header(header);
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
        let mut row = vec![
            or_dash(entry.time.map(|time| time.strftime(MINUTE))),
            plain(&entry.component),
            or_dash(entry.stage.as_ref()),
            styled(colour, what(entry)),
            plain(versions(entry)),
            plain(stacks),
            or_dash(who(entry)),
            plain(why(entry)),
        ];
        if caveat.is_none() {
            row.insert(APPLIED_COLUMN, plain(applied_after_failures(entry, MINUTE)));
        }
        table.row(row);
    }
    table.write(page);
    write_caveat(caveat, page);
}

/// A step's reason, followed by its short commit id in brackets.
fn why(entry: &HistoryEntry) -> String {
    let mut why = or_empty(entry.reason.as_ref());
    if let Some(commit) = &entry.commit {
        why += &format!(" [{commit:.7}]");
    }
    why.trim().to_owned()
}

fn write_caveat(caveat: Option<&str>, page: &mut Page) {
    if let Some(caveat) = caveat {
        page.newline();
        page.line(DIM, caveat);
    }
}
