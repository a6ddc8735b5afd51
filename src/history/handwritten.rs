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

/// One line of a hand-written history: a version that a stage took. The names are as the page
/// spells them.
pub struct PageLine {
    pub component: String,
    pub stage: String,
    pub version: Version,
    pub time: Timestamp,
    pub reason: Option<String>,
    pub location: Location,
}

/// What a hand-written page says.
#[derive(Default)]
pub struct Handwritten {
    /// From oldest to newest.
    pub items: Vec<PageLine>,
    /// One for each line that cannot be read.
    pub warnings: Vec<Diagnostic>,
}

pub fn parse(path: &RelPath, text: &str) -> Handwritten {
    let mut page = Handwritten::default();
    let mut component = String::new();
    let mut stage = "";
    for (line, number) in text.lines().map(str::trim_end).zip(1..) {
        if let Some(title) = line.strip_prefix("# ") {
            component = component_in(title);
            stage = "";
        } else if let Some(heading) = line.strip_prefix("## ") {
            stage = heading.trim();
        } else if let Some(text) = line.strip_prefix(['-', '*'])
            && text.starts_with(' ')
            && !stage.is_empty()
        {
            let location = Location::line(path, number);
            match item(&component, stage, text, &location) {
                Some(item) => page.items.push(item),
                None => page.warnings.push(
                    Diagnostic::warning("this line was not imported")
                        .at(location)
                        .hint("write it as `- v1.2.3 - 2024-01-15 - reason`"),
                ),
            }
        }
    }
    // Such pages are kept newest first, which settles the order within one day.
    page.items.reverse();
    page.items.sort_by_key(|item| item.time);
    if page.items.is_empty() && page.warnings.is_empty() && !text.trim().is_empty() {
        page.warnings.push(
            Diagnostic::warning("no line of this page could be imported")
                .at(path)
                .hint(
                    "save it as UTF-8, with `- v1.2.3 - 2024-01-15 - reason` lines below a `## \
                     Stage` heading",
                ),
        );
    }
    page
}

fn component_in(title: &str) -> String {
    let title = title.to_lowercase();
    let mut words: Vec<&str> = title.split_whitespace().collect();
    words.retain(|word| !["component", "version", "history"].contains(word));
    words.join("-")
}

fn item(component: &str, stage: &str, text: &str, location: &Location) -> Option<PageLine> {
    let text = text.replace(" – ", " - ").replace(" — ", " - ");
    let mut parts = text.splitn(3, " - ").map(str::trim);
    let version = Version::checked(parts.next()?.trim_matches(['`', '*'])).ok()?;
    let time = start_of(day(parts.next()?)?)?;
    Some(PageLine {
        component: component.to_owned(),
        stage: stage.to_owned(),
        version,
        time,
        reason: parts.next().map(str::to_owned),
        location: location.clone(),
    })
}

/// Parses a date, if it is written in a way that cannot be misread. `01/02/2024` gives None.
pub fn day(text: &str) -> Option<Date> {
    DATE_FORMATS
        .iter()
        .find_map(|format| Date::strptime(format, text).ok())
        .filter(|day| day.year() > 1969)
}

pub fn start_of(day: Date) -> Option<Timestamp> {
    format!("{day}T00:00:00Z").parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_is_read_only_where_it_cannot_be_misread() {
        for (text, expected) in [
            ("2026-03-31", Some("2026-03-31")),
            ("2026/03/31", Some("2026-03-31")),
            ("31 Mar 2026", Some("2026-03-31")),
            ("March 31, 2026", Some("2026-03-31")),
            ("03/04/2026", None),
            ("26-03-31", None),
        ] {
            assert_eq!(
                day(text).map(|day| day.to_string()).as_deref(),
                expected,
                "{text}"
            );
        }
    }
}
