//! The history for people: a page for each component, made from its record alone.

use std::fmt::Write;
use std::sync::Arc;

use super::record::{Exception, Kind, Record, Stored, component_path};
use crate::model::stage::DEFAULT_STAGES;
use crate::model::text::inert;
use crate::model::{Diagnostic, Location, RelPath, Result, Settings, Stage};

const MARKER: &str = "<!-- Written by vend from .vend/history. Edits here are not kept. -->";
const TITLES: [&str; 3] = ["Development", "Staging", "Production"];

pub fn path(settings: &Settings, component: &str) -> RelPath {
    settings
        .history
        .markdown
        .join(&format!("{}.md", component_path(component)))
}

/// Text that Markdown shows as it is.
pub fn escape(text: &str) -> String {
    let plain: Vec<char> = inert(text).chars().collect();
    let mut escaped = String::new();
    for (at, c) in plain.iter().enumerate() {
        let in_word = at > 0
            && plain[at - 1].is_alphanumeric()
            && plain.get(at + 1).is_some_and(|next| next.is_alphanumeric());
        match c {
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '&' => escaped.push_str("&amp;"),
            '_' if in_word => escaped.push('_'),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' => escaped.extend(['\\', *c]),
            _ => escaped.push(*c),
        }
    }
    escaped
}

fn title(stage: &Stage) -> String {
    let known = DEFAULT_STAGES
        .iter()
        .position(|spellings| spellings.contains(&stage.as_str()));
    known.map_or_else(|| escape(stage.as_str()), |index| TITLES[index].to_owned())
}

fn entry(record: &Record) -> Option<String> {
    let from = record.from.as_ref().map(|from| escape(from.as_str()));
    let to = record.to.as_ref().map(|to| escape(to.as_str()));
    let since = from
        .as_ref()
        .map(|from| format!(" from {from}"))
        .unwrap_or_default();
    let (version, what) = match (record.kind, record.exception) {
        (Kind::Promote, Some(Exception::Hotfix)) => (to?, "hotfix".to_owned()),
        (Kind::Promote, _) => (to?, format!("promoted{since}")),
        (Kind::Rollback, None) => (to?, format!("rolled back{since}")),
        (Kind::Rollback, Some(_)) => (to?, format!("rolled back{since}, as an exception")),
        (Kind::Adopt, _) => (to?, "adopted".to_owned()),
        (Kind::Add, _) => (to?, "added".to_owned()),
        (Kind::Import, _) => (to?, "imported".to_owned()),
        (Kind::Remove, _) => (from?, "removed".to_owned()),
        (Kind::Reject | Kind::Unreject, _) => {
            let versions = if from == to {
                to?
            } else {
                format!("{}..{}", from?, to?)
            };
            (
                versions,
                if record.kind == Kind::Reject {
                    "rejected"
                } else {
                    "no longer rejected"
                }
                .to_owned(),
            )
        }
    };
    let needs_no_gloss = matches!(record.kind, Kind::Promote | Kind::Import | Kind::Reject)
        && record.exception.is_none();
    let reason = match record.reason.as_deref().map(escape) {
        Some(reason) if needs_no_gloss => reason,
        Some(reason) => format!("{reason} ({what})"),
        None => what[..1].to_uppercase() + &what[1..],
    };
    Some(format!(
        "- {version} - {} - {reason}",
        record.time.strftime("%Y-%m-%d")
    ))
}

pub fn render(settings: &Settings, component: &str, records: &[Arc<Stored>]) -> String {
    let pipeline = settings.pipeline();
    let outside = pipeline
        .arrange(
            records
                .iter()
                .filter_map(|stored| stored.record.stage.as_ref()),
        )
        .into_iter()
        .filter(|stage| pipeline.position(stage).is_none());
    let mut page = format!(
        "# Version history of {}\n\n{MARKER}\n\nWhat was pinned, newest first. A pin takes effect \
         when its stack is applied.\n",
        escape(component)
    );
    // Stages without a move keep their heading, so that branches that move different stages merge.
    for stage in pipeline
        .0
        .iter()
        .rev()
        .cloned()
        .chain(outside)
        .map(Some)
        .chain([None])
    {
        let own = records
            .iter()
            .rev()
            .filter(|stored| stored.record.stage == stage);
        let mut entries: Vec<String> = own.filter_map(|stored| entry(&stored.record)).collect();
        entries.dedup();
        if stage.is_some() || !entries.is_empty() {
            let _ = write!(
                page,
                "\n## {}\n",
                stage
                    .as_ref()
                    .map_or_else(|| "Rejections".to_owned(), title)
            );
        }
        if !entries.is_empty() {
            let _ = write!(page, "\n{}\n", entries.join("\n"));
        }
    }
    page
}

/// Refuses to replace a page that holds something a person wrote.
pub fn guard(path: &RelPath, old: &str, new: &str) -> Result<()> {
    let generated = |line: &str| {
        let is_entry = line.starts_with("- ")
            && line
                .split(" - ")
                .nth(1)
                .is_some_and(|date| date.parse::<jiff::civil::Date>().is_ok());
        is_entry
            || ["## ", "<<<<<<<", "=======", "|||||||", ">>>>>>>"]
                .iter()
                .any(|start| line.starts_with(start))
    };
    let is_ours = is_generated(old);
    let written = old.lines().zip(1..).find(|(line, _)| {
        !(line.trim().is_empty() || is_ours && (generated(line) || new.contains(line.trim())))
    });
    let Some((_, line)) = written else {
        return Ok(());
    };
    Diagnostic::error("the history page holds text that vend did not write")
        .at(Location::line(path, line))
        .hint(
            "move the text, or set `history.markdown` in vend.yaml to another folder; `--force` \
             overwrites it",
        )
        .fail()
}

pub fn is_generated(page: &str) -> bool {
    page.contains(MARKER)
}

/// A page's entries, each with its line and heading. Nothing else on a page states a fact.
pub fn entries(page: &str) -> Vec<(u32, (&str, &str))> {
    let lines = page
        .lines()
        .map(str::trim_end)
        .zip(1..)
        .scan("", |heading, (line, number)| {
            *heading = line.strip_prefix("## ").unwrap_or(heading);
            Some((number, (*heading, line)))
        });
    lines
        .filter(|(_, (_, line))| line.starts_with("- ") || line.starts_with("<<<<<<<"))
        .collect()
}
