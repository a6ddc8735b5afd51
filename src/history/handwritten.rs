//! Reads a history that people kept by hand: a title for each component, a heading for each stage,
//! a line for each version.

use jiff::Timestamp;
use jiff::civil::Date;

use crate::model::{Diagnostic, Location, RelPath, Version};

pub const FILE: &str = "docs/version-history.md";
const DATE_FORMATS: [&str; 7] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%B %d, %Y",
    "%b %d, %Y",
    "%d %B %Y",
    "%d %b %Y",
];

pub struct Line {
    pub component: String,
    pub stage: String,
    pub version: Version,
    pub time: Timestamp,
    pub reason: Option<String>,
    pub location: Location,
}

/// The lines from oldest to newest, and a warning for each that cannot be read.
pub fn parse(path: &RelPath, text: &str) -> (Vec<Line>, Vec<Diagnostic>) {
    let mut lines = Vec::new();
    let mut warnings = Vec::new();
    let mut component = String::new();
    let mut stage = String::new();
    for (line, number) in text.lines().map(str::trim_end).zip(1..) {
        if let Some(title) = line.strip_prefix("# ") {
            let title = title.to_lowercase();
            let words = title
                .split_whitespace()
                .filter(|word| !["component", "version", "history"].contains(word));
            (component, stage) = (words.collect::<Vec<_>>().join("-"), String::new());
        } else if let Some(heading) = line.strip_prefix("## ") {
            stage = heading.trim().to_owned();
        } else if let Some(item) = line
            .strip_prefix(['-', '*'])
            .filter(|item| item.starts_with(' ') && !stage.is_empty())
        {
            let location = Location::line(path, number);
            match entry(item) {
                Some((version, time, reason)) => lines.push(Line {
                    component: component.clone(),
                    stage: stage.clone(),
                    version,
                    time,
                    reason,
                    location,
                }),
                None => warnings.push(
                    Diagnostic::warning("this line was not imported")
                        .at(location)
                        .hint("write it as `- v1.2.3 - 2024-01-15 - reason`"),
                ),
            }
        }
    }
    // Such pages are kept newest first, which settles the order within one day.
    lines.reverse();
    lines.sort_by_key(|line| line.time);
    (lines, warnings)
}

fn entry(item: &str) -> Option<(Version, Timestamp, Option<String>)> {
    let item = item.replace(" – ", " - ").replace(" — ", " - ");
    let mut parts = item.splitn(3, " - ").map(str::trim);
    let version = Version::checked(parts.next()?.trim_matches(['`', '*'])).ok()?;
    Some((
        version,
        start_of(day(parts.next()?)?)?,
        parts.next().map(str::to_owned),
    ))
}

/// A day in a spelling that cannot be misread; `01/02/2024` is none.
pub fn day(text: &str) -> Option<Date> {
    DATE_FORMATS
        .iter()
        .find_map(|format| Date::strptime(format, text).ok())
        .filter(|day| day.year() > 1969)
}

pub fn start_of(day: Date) -> Option<Timestamp> {
    format!("{day}T00:00:00Z").parse().ok()
}
