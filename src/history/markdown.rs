//! Writes the Markdown page of a component's history, from its records.
//!
//! A page leaves out the moves that never reached the default branch, and lists their ids in an
//! HTML comment. A shallow clone cannot work out which moves those are, so it trusts that comment.

use std::collections::BTreeSet;
use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::record::{EventKind, Exception, Record};
use super::starts;
use super::store::{Stored, component_path};
use crate::model::Version;
use crate::model::settings::DEFAULT_STAGES;
use crate::model::text::{after, inert};
use crate::model::{ComponentId, Diagnostic, Location, Pipeline, RelPath, Result, Stage};

const MARKER: &str = "<!-- Written by vend from .vend/history. Edits here are not kept. -->";
const LEFT_OUT: &str = "<!-- No commit shows the moves of these records:";
/// The headings of the default stages.
const TITLES: [&str; 3] = ["Development", "Staging", "Production"];

pub fn path(pages_dir: &RelPath, component: &ComponentId) -> RelPath {
    pages_dir.join(&format!("{}.md", component_path(component)))
}

/// Escapes text, so that Markdown shows it literally.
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

/// How much detail a page has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    Whole,
    /// Only the moves, without starting versions and summaries. `check` accepts a stored page of
    /// this form too.
    MovesOnly,
}

/// The ids of the records that a page leaves out.
pub fn left_out(page: &str) -> BTreeSet<String> {
    let lists = page
        .lines()
        .filter_map(|line| line.strip_prefix(LEFT_OUT)?.trim_end().strip_suffix("-->"));
    lists
        .flat_map(str::split_whitespace)
        .map(str::to_owned)
        .collect()
}

/// The records that are not `left_out`. Each comes with the version that its instances really left,
/// which differs from the record's `from` if the move before it was left out.
fn landed<'r>(
    records: &'r [Arc<Stored>],
    left_out: &BTreeSet<String>,
) -> Vec<(&'r Record, Option<&'r Version>)> {
    let mut starts = HashMap::new();
    let mut kept = Vec::new();
    for Stored { record, id, .. } in records.iter().map(AsRef::as_ref) {
        let from = starts
            .remove(&(record.stage(), record.instances(), record.from()))
            .unwrap_or(record.from());
        if left_out.contains(id) {
            starts.insert((record.stage(), record.instances(), record.to()), from);
        } else {
            kept.push((record, from));
        }
    }
    kept
}

pub fn render(
    pipeline: &Pipeline,
    component: &ComponentId,
    records: &[Arc<Stored>],
    left_out: &BTreeSet<String>,
    detail: Detail,
) -> String {
    let newest_first = || records.iter().rev().map(|stored| &stored.record);
    let landed = landed(records, left_out);
    let lines_of = |stage: Option<&Stage>| -> Vec<String> {
        let own = landed
            .iter()
            .rev()
            .filter(|(record, _)| record.stage() == stage);
        own.filter_map(|(record, from)| line(record, *from, detail))
            .collect()
    };
    let started = newest_first()
        .flat_map(Record::starts)
        .map(|start| &start.stage);
    let mut outside = pipeline.arrange(newest_first().filter_map(Record::stage).chain(started));
    outside.retain(|stage| !pipeline.contains(stage));
    let mut page = format!(
        "# Version history of {}\n\n{MARKER}\n\nWhat was pinned, newest first. A pin takes effect \
         when its stack is applied.\n",
        escape(component.as_str())
    );
    let ids = Vec::from_iter(
        records
            .iter()
            .map(|stored| stored.id.as_str())
            .filter(|id| left_out.contains(*id)),
    );
    if !ids.is_empty() {
        page += &format!("\n{LEFT_OUT} {} -->\n", ids.join(" "));
    }
    // Stages without a move keep their heading, so that branches that move different stages merge.
    for stage in pipeline.stages().iter().rev().chain(&outside) {
        let mut lines = lines_of(Some(stage));
        if detail == Detail::Whole {
            for (version, time) in starts::of(stage, records) {
                lines.push(entry(&escape(version.as_str()), time, "Starting version"));
            }
        }
        page += &section(&title(stage), lines);
    }
    let rejections = lines_of(None);
    if !rejections.is_empty() {
        page += &section("Rejections", rejections);
    }
    page
}

fn title(stage: &Stage) -> String {
    let known = DEFAULT_STAGES
        .iter()
        .position(|spellings| spellings.contains(&stage.as_str()));
    known.map_or_else(|| escape(stage.as_str()), |index| TITLES[index].to_owned())
}

fn section(title: &str, mut lines: Vec<String>) -> String {
    lines.dedup();
    if lines.is_empty() {
        format!("\n## {title}\n")
    } else {
        format!("\n## {title}\n\n{}\n", lines.join("\n"))
    }
}

fn line(record: &Record, from: Option<&Version>, detail: Detail) -> Option<String> {
    let from = from.map(|from| escape(from.as_str()));
    let to = record.to().map(|to| escape(to.as_str()));
    let since = after(" from ", from.as_ref());
    let what = match (record.kind(), record.exception()) {
        (EventKind::Promote, Some(Exception::Hotfix)) => "hotfix".to_owned(),
        (EventKind::Promote, _) => format!("promoted{since}"),
        (EventKind::Rollback, None) => format!("rolled back{since}"),
        (EventKind::Rollback, Some(_)) => format!("rolled back{since}, as an exception"),
        (EventKind::Adopt, _) => "adopted".to_owned(),
        (EventKind::Add, _) => "added".to_owned(),
        (EventKind::Import, _) => "imported".to_owned(),
        (EventKind::Remove, _) => "removed".to_owned(),
        (EventKind::Reject, _) => "rejected".to_owned(),
        (EventKind::Unreject, _) => "no longer rejected".to_owned(),
    };
    let version = if record.range().is_some() && from != to {
        format!("{}..{}", from?, to?)
    } else {
        to.or(from)?
    };
    let reason_says_all = matches!(
        record.kind(),
        EventKind::Promote | EventKind::Import | EventKind::Reject
    ) && record.exception().is_none();
    let mut reason = match record.reason.as_deref().map(escape) {
        Some(reason) if reason_says_all => reason,
        Some(reason) => format!("{reason} ({what})"),
        None => what[..1].to_uppercase() + &what[1..],
    };
    if detail == Detail::Whole
        && let Some(changed) = record.as_move().and_then(|moved| moved.changed.as_deref())
    {
        reason = format!(
            "{}. Changed: {}",
            reason.trim_end_matches('.'),
            escape(changed)
        );
    }
    Some(entry(&version, record.time, &reason))
}

fn entry(version: &str, time: Timestamp, text: &str) -> String {
    format!("- {version} - {} - {text}", time.strftime("%Y-%m-%d"))
}

pub fn is_generated(page: &str) -> bool {
    page.contains(MARKER)
}

/// Refuses to replace a page that holds something a person wrote.
pub fn require_generated(path: &RelPath, old: &str, new: &str) -> Result<()> {
    let is_ours = is_generated(old);
    for (line, number) in old.lines().zip(1..) {
        let may_go = line.trim().is_empty()
            || (is_ours && (looks_generated(line) || new.contains(line.trim())));
        if !may_go {
            return Diagnostic::error("the history page holds text that vend did not write")
                .at(Location::line(path, number))
                .hint(
                    "move the text, or set `history.markdown` in vend.yaml to another folder; \
                     `--force` overwrites it",
                )
                .fail();
        }
    }
    Ok(())
}

/// Whether a line has the shape of an entry, a heading or a conflict marker.
fn looks_generated(line: &str) -> bool {
    let is_dated = line
        .split(" - ")
        .nth(1)
        .is_some_and(|date| date.parse::<jiff::civil::Date>().is_ok());
    (line.starts_with("- ") && is_dated)
        || ["## ", LEFT_OUT, "<<<<<<<", "=======", "|||||||", ">>>>>>>"]
            .iter()
            .any(|start| line.starts_with(start))
}

/// One list item of a page. The items are the only part of a page that states facts.
pub struct PageEntry<'a> {
    pub line: u32,
    heading: &'a str,
    text: &'a str,
}

impl PageEntry<'_> {
    pub fn says_the_same_as(&self, other: &Self) -> bool {
        self.heading == other.heading && self.text == other.text
    }
}

pub fn entries(page: &str) -> Vec<PageEntry<'_>> {
    let mut heading = "";
    let mut entries = Vec::new();
    for (text, line) in page.lines().map(str::trim_end).zip(1..) {
        heading = text.strip_prefix("## ").unwrap_or(heading);
        if text.starts_with("- ") || text.starts_with("<<<<<<<") {
            entries.push(PageEntry {
                line,
                heading,
                text,
            });
        }
    }
    entries
}
