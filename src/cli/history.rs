//! `vend history`.

use clap::Args;
use serde_json::json;

use super::Context;
use super::console::Format;
use super::page::{DIM, PLAIN, YELLOW, or_dash, plain};
use crate::fetch::Network;
use crate::history::markdown::escape;
use crate::history::record::Kind;
use crate::model::Result;
use crate::model::words::{count, inert, list};
use crate::ops::history::{self, Entry, Evidence, Request};
use crate::workspace::Intent;

const CAVEAT: &str = "History shows what was pinned, not that it was applied.";

/// Show who pinned what, where, when and why
#[derive(Args)]
#[command(after_help = "Examples:
  vend history vpc --stage prod
  vend history --format csv > audit.csv")]
pub struct History {
    /// Only this component
    component: Option<String>,
    /// Only this stage
    #[arg(long, visible_alias = "env")]
    stage: Option<String>,
}

impl History {
    pub(super) fn run(self, context: &Context) -> Result<()> {
        let request = Request { component: self.component, stage: self.stage };
        let entries = context.in_project(Intent::Read, Network::Online, |project| history::run(project, &request))?;
        let header =
            ["time", "component", "stage", "kind", "from", "to", "stacks", "author", "reason", "exception", "commit"];
        if export(context, &header, entries.iter().map(fields)) {
            return Ok(());
        }
        context.console.answer(&json!({"history": entries, "note": CAVEAT}), |page| {
            if entries.is_empty() {
                page.line(PLAIN, "No version has been pinned yet.");
                return;
            }
            page.table(
                0,
                &["WHEN (UTC)", "COMPONENT", "STAGE", "WHAT", "VERSION", "STACKS", "WHO", "WHY"],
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

fn fields(entry: &Entry) -> Vec<String> {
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

fn row(entry: &Entry) -> Vec<super::page::Cell> {
    let version = match (&entry.from, &entry.to) {
        (Some(from), Some(to)) if from != to => {
            format!("{from}{}{to}", if entry.stage.is_some() { " -> " } else { ".." })
        }
        (from, to) => text(to.as_ref().or(from.as_ref())),
    };
    let what = match (entry.exception, entry.source) {
        (Some(exception), _) => (YELLOW, format!("{} ({})", entry.kind.name(), exception.name())),
        (None, Evidence::Pins) if entry.kind == Kind::Add => plain("start"),
        (None, Evidence::Git | Evidence::Pins) if entry.kind != Kind::Add => {
            plain(format!("{} (by hand)", entry.kind.name()))
        }
        _ => plain(entry.kind.name()),
    };
    let stacks: indexmap::IndexSet<&str> = entry.instances.iter().map(|id| &*id.stack).collect();
    let stacks = if stacks.len() > 2 { count(stacks.len(), "stack") } else { list(stacks) };
    let who = entry.author.as_deref().map(|author| author.split(" <").next().unwrap_or(author));
    let commit = entry.commit.as_ref().map(|commit| format!(" [{}]", commit.chars().take(7).collect::<String>()));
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
            std::iter::once(header)
                .chain(rows)
                .for_each(|row| drop(writer.write_record(row.iter().map(|field| not_a_formula(field)))));
            writer.into_inner().unwrap_or_default()
        }
        Format::Markdown => {
            let rule = vec!["---".to_owned(); header.len()];
            let lines = [header, rule]
                .into_iter()
                .chain(rows)
                .map(|row| format!("| {} |\n", row.iter().map(|field| escape(field)).collect::<Vec<_>>().join(" | ")));
            format!("{}\n{CAVEAT}\n", lines.collect::<String>()).into_bytes()
        }
        _ => return false,
    };
    context.console.raw(&bytes);
    true
}

/// A spreadsheet runs a cell that starts with one of these signs, unless an apostrophe stands first.
fn not_a_formula(field: &str) -> String {
    let field = inert(field);
    if field.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{field}") } else { field }
}
