//! `vend report`: one HTML page with no script and nothing to fetch.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use super::page::PLAIN;
use super::{Context, Writing, history, status};
use crate::fetch::Network;
use crate::model::diagnostic::Severity;
use crate::model::rule::Finding;
use crate::model::text::{count, inert, list};
use crate::model::{ChangeSet, Diagnostic, Result};
use crate::ops::history::HistoryEntry;
use crate::ops::report;
use crate::ops::status::Standing;
use crate::sys::fs;
use crate::workspace::Intent;

const GENERATOR: &str = r#"<meta name="generator" content="vend">"#;

/// Write one HTML page: the stages, the timelines, exceptions and findings
#[derive(Args)]
#[command(after_help = "Example:\n  vend report --output public/index.html")]
pub struct Report {
    /// Where to write it; `-` is standard output
    #[arg(short, long, value_name = "FILE", default_value = "vend-report.html")]
    output: PathBuf,
    #[command(flatten)]
    writing: Writing,
}

impl Report {
    pub(super) fn run(self, context: &Context) -> Result<()> {
        let page = html(
            &context.in_project(Intent::Read, Network::Offline, |project| {
                report::run(project)
            })?,
        );
        if self.output.as_os_str() == "-" {
            context.console.raw(page.as_bytes());
            return Ok(());
        }
        let (path, shown) = (context.dir.join(&self.output), self.output.display());
        if !self.writing.force
            && fs::read(&path)?.is_some_and(|old| {
                !old.bytes.is_empty()
                    && !old
                        .text(&crate::model::RelPath::root())
                        .is_ok_and(|text| text.contains(GENERATOR))
            })
        {
            return Diagnostic::error(format!("{shown} exists, and is no report of vend's"))
                .hint("choose another `--output`; `--force` overwrites it")
                .fail();
        }
        if !self.writing.dry_run {
            crate::workspace::write_output(&path, page.as_bytes(), &context.console)?;
        }
        let verb = if self.writing.dry_run {
            "Would write"
        } else {
            "Wrote"
        };
        context.console.answer_written(
            &json!({"file": shown.to_string()}),
            &ChangeSet::default(),
            self.writing.dry_run,
            |text| _ = text.line(PLAIN, &format!("{verb} {shown}")),
        );
        Ok(())
    }
}

fn escape(text: impl ToString) -> String {
    inert(&text.to_string())
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}

fn items(tag: &str, items: impl Iterator<Item = String>, if_none: &str) -> String {
    match items.collect::<String>() {
        none if none.is_empty() => format!("<p class=\"soft\">{if_none}</p>"),
        items => format!("<{tag}>\n{items}</{tag}>"),
    }
}

fn html(report: &report::Report) -> String {
    let name = escape(&report.name);
    let columns: String = report
        .stages
        .iter()
        .map(|stage| format!("<th scope=\"col\">{}</th>", escape(stage)))
        .collect();
    let rows: String = report
        .components
        .iter()
        .enumerate()
        .map(|(index, standing)| row(report, index, standing))
        .collect();
    let behind = report
        .components
        .iter()
        .filter(|standing| standing.stages.iter().any(|cell| cell.behind > 0))
        .count();
    let findings = items(
        "ul",
        report
            .findings
            .iter()
            .filter(|finding| finding.excepted.is_none())
            .map(finding),
        "None.",
    );
    let excepted = report
        .findings
        .iter()
        .filter(|finding| finding.excepted.is_some())
        .map(finding);
    let exceptions = items(
        "ul",
        report
            .history
            .iter()
            .filter(|entry| entry.exception.is_some())
            .map(|entry| step(entry, true))
            .chain(excepted),
        "None.",
    );
    let timelines: String = report
        .components
        .iter()
        .enumerate()
        .map(|(index, standing)| {
            let steps = report
                .history
                .iter()
                .filter(|entry| entry.component == standing.component)
                .map(|entry| step(entry, false));
            format!(
                "<h3 id=\"c{index}\">{}</h3>\n{}\n",
                escape(&standing.component),
                items("ol", steps, "No version has been pinned.")
            )
        })
        .collect();
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n{GENERATOR}\n<meta \
         name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n<meta \
         http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src \
         'unsafe-inline'\">\n<title>{name}: \
         versions</title>\n<style>\n{}</style>\n<h1>{name}</h1>\n<p class=\"soft\">{}, {behind} \
         with a stage behind. As of {}. {}</p>\n<h2>Stages</h2>\n<div \
         class=\"scroll\"><table>\n<thead><tr><th \
         scope=\"col\">Component</th>{columns}</tr></thead>\n<tbody>\n{rows}</tbody></table></\
         div>\n<h2>Findings</h2>\n{findings}\n<h2>Exceptions</h2>\n{exceptions}\n<h2>Timelines</\
         h2>\n{timelines}</html>\n",
        include_str!("assets/report.css"),
        count(report.components.len(), "component"),
        report.time.strftime("%Y-%m-%d %H:%M UTC"),
        history::CAVEAT,
    )
}

fn row(report: &report::Report, index: usize, standing: &Standing) -> String {
    let cells = report.stages.iter().map(|stage| {
        match standing.stages.iter().find(|cell| cell.stage == *stage) {
            None => "<td class=\"soft\">–</td>".to_owned(),
            Some(cell) => {
                let (pins, notes) = status::describe(standing, cell);
                let class = if cell.versions.is_empty() {
                    "soft"
                } else if notes.is_empty() {
                    "good"
                } else {
                    "warn"
                };
                let notes = if notes.is_empty() && !cell.versions.is_empty() {
                    "up to date".to_owned()
                } else {
                    list(notes.iter().chain(&cell.waiting))
                };
                format!(
                    "<td><code>{}</code><small class=\"{class}\">{}</small></td>",
                    escape(pins),
                    escape(notes)
                )
            }
        }
    });
    format!(
        "<tr><th scope=\"row\"><a href=\"#c{index}\">{}</a></th>{}</tr>\n",
        escape(&standing.component),
        cells.collect::<String>()
    )
}

fn finding(finding: &Finding) -> String {
    let diagnostic = &finding.diagnostic;
    let class = if diagnostic.severity == Severity::Error {
        "bad"
    } else {
        "warn"
    };
    let context = diagnostic
        .location
        .iter()
        .map(ToString::to_string)
        .chain(
            finding
                .excepted
                .clone()
                .or(diagnostic.hints.first().cloned()),
        )
        .collect::<Vec<_>>()
        .join(" · ");
    let label = if diagnostic.is_error() {
        "Error"
    } else if finding.excepted.is_some() {
        "Excepted"
    } else {
        "Warning"
    };
    format!(
        "<li class=\"{class}\"><b>{label}</b> <code>{}</code> \
         <span>{}</span><small>{}</small></li>\n",
        finding.rule.name(),
        escape(&diagnostic.message),
        escape(context)
    )
}

fn step(entry: &HistoryEntry, with_component: bool) -> String {
    let when = entry
        .time
        .map(|time| format!("<time>{}</time>", time.strftime("%Y-%m-%d")))
        .unwrap_or_default();
    let place = [
        with_component.then_some(entry.component.as_str()),
        entry.stage.as_ref().map(|stage| stage.as_str()),
    ]
    .into_iter()
    .flatten()
    .collect::<Vec<_>>()
    .join(" in ");
    let who = entry
        .author
        .as_deref()
        .and_then(|author| author.split(" <").next());
    let stacks = list(entry.instances.iter().map(|id| &id.stack));
    let context = [
        entry.reason.as_deref(),
        who,
        Some(stacks.as_str()).filter(|stacks| !stacks.is_empty()),
    ]
    .into_iter()
    .flatten()
    .collect::<Vec<_>>()
    .join(" · ");
    let is_notable = entry.exception.is_some()
        || matches!(
            entry.kind,
            crate::history::record::Kind::Rollback | crate::history::record::Kind::Reject
        );
    let versions = escape(history::versions(entry).replace("->", "→"));
    format!(
        "<li{}>{when}<b>{}</b> <span>{}</span> <code>{versions}</code><small>{}</small></li>\n",
        if is_notable { " class=\"warn\"" } else { "" },
        escape(place),
        history::what(entry),
        escape(context)
    )
}
