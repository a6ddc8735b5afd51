//! What a changelog in Markdown says of the releases between two versions.

use serde::Serialize;

use crate::model::Version;
use crate::model::version::Number;

const MIGRATION_WORDS: [&str; 3] = ["migrat", "upgrad", "breaking"];

/// One entry of a changelog. The text is upstream's, so vend only ever quotes it.
#[derive(Clone, PartialEq, Serialize)]
pub struct Note {
    pub title: String,
    /// The entry's Migration sections, which say what callers must do.
    pub migration: Option<String>,
    /// The entry's text without the Migration sections.
    pub text: String,
}

impl Note {
    /// The entry's first line that is not a heading, without any list marker.
    pub fn first_line(&self) -> Option<&str> {
        let migration = self.migration.iter().flat_map(|text| text.lines());
        let lines = self.text.lines().chain(migration).map(str::trim);
        let line = lines
            .filter(|line| !line.starts_with(['#', '<']) && !line.starts_with("```"))
            .find(|line| line.contains(char::is_alphabetic))?;
        Some(
            line.strip_prefix("- ")
                .or(line.strip_prefix("* "))
                .unwrap_or(line),
        )
    }
}

struct OpenEntry<'a> {
    title: &'a str,
    level: usize,
    lines: Vec<ChangelogLine<'a>>,
}

/// A line, with its level if it is a heading.
#[derive(Clone, Copy)]
struct ChangelogLine<'a> {
    text: &'a str,
    level: Option<usize>,
}

/// The changelog entries for the releases after `from`, up to and including `to`. An entry whose
/// version cannot be placed by number is included if the `old` changelog is known and lacks that
/// entry.
pub fn between(old: Option<&str>, new: &str, from: &Version, to: &Version) -> Vec<Note> {
    let known: Option<Vec<Note>> =
        old.map(|old| entries(old).iter().map(OpenEntry::note).collect());
    let span = from
        .number()
        .zip(to.number())
        .filter(|(from, to)| from.series == to.series && from.order(to).is_le());
    let mut notes = Vec::new();
    for entry in entries(new) {
        let note = entry.note();
        let is_between = match (number_in(entry.title), &span) {
            (Some(own), Some((from, to))) => {
                (own.series.is_empty() || own.series == to.series)
                    && own.order(from).is_gt()
                    && own.order(to).is_le()
            }
            (number, _) => {
                (entry.level > 1 || number.is_some())
                    && !span
                        .as_ref()
                        .is_some_and(|(from, _)| is_about_earlier(entry.title, from))
                    && known.as_ref().is_some_and(|known| !known.contains(&note))
            }
        };
        if is_between && (note.migration.is_some() || !note.text.is_empty()) {
            notes.push(note);
        }
    }
    notes
}

/// Whether a heading such as "Changes included in `v0.3.0`" names only releases before `from`. Upstream may reword
/// such notes, which does not make them new.
fn is_about_earlier(title: &str, from: &Number) -> bool {
    let words = title.split([' ', '[', ']', '(', ')', ':', '`', '*', ',']);
    let named: Vec<Number> = words
        .filter_map(Number::parse)
        .filter(|number| number.parts.len() == 3)
        .collect();
    !named.is_empty() && named.iter().all(|number| number.order(from).is_lt())
}

fn entries(text: &str) -> Vec<OpenEntry<'_>> {
    let mut entries: Vec<OpenEntry<'_>> = Vec::new();
    let mut is_in_code = false;
    for text in text.lines() {
        is_in_code ^= text.trim_start().starts_with("```");
        let title = text.trim_start_matches('#');
        let level = (!is_in_code && title.len() < text.len() && title.starts_with(' '))
            .then_some(text.len() - title.len());
        let is_above_last = |level: usize| {
            entries.last().is_none_or(|last| {
                level <= last.level || (last.level == 1 && number_in(last.title).is_none())
            })
        };
        match level {
            Some(level)
                if (number_in(title).is_some()
                    && (is_above_last(level) || leads_with_number(title)))
                    || (level <= 2 && is_above_last(level) && !starts_migration(title)) =>
            {
                entries.push(OpenEntry {
                    title: title.trim(),
                    level,
                    lines: Vec::new(),
                });
            }
            _ => {
                if let Some(entry) = entries.last_mut() {
                    entry.lines.push(ChangelogLine { text, level });
                }
            }
        }
    }
    entries
}

/// The version that a heading such as `[1.2.0](link) - 2026-01-05` or `Release v1.2.0` names.
fn number_in(title: &str) -> Option<Number> {
    let words = title
        .split([' ', '[', ']', '(', ')', ':', '`', '*'])
        .filter(|word| !word.is_empty());
    if starts_migration(title) {
        return None;
    }
    words
        .take(2)
        .filter(|word| word.contains('.') && !word.contains("//"))
        .find_map(Number::parse)
}

/// Whether a heading starts like a release's heading, as `v1.2.0` and `Release 1.2.0` do.
/// `Terraform 0.13 dropped` does not.
fn leads_with_number(title: &str) -> bool {
    let title = title
        .trim_start_matches([' ', '[', '`', '*'])
        .to_lowercase();
    title
        .trim_start_matches('v')
        .starts_with(|c: char| c.is_ascii_digit())
        || title.starts_with("release")
        || title.starts_with("version")
}

fn starts_migration(title: &str) -> bool {
    let first = title
        .trim_start_matches(|c: char| !c.is_alphanumeric())
        .to_lowercase();
    MIGRATION_WORDS.iter().any(|word| first.starts_with(word))
}

impl OpenEntry<'_> {
    fn note(&self) -> Note {
        let mut migration = Vec::new();
        let mut rest = Vec::new();
        // The level of the heading whose section is being read, if that is about migrating.
        let mut open: Option<usize> = None;
        for line in &self.lines {
            let is_bold = line.text.starts_with("**")
                && line.text.trim_end().trim_end_matches(':').ends_with("**");
            if let Some(level) = line.level.or(is_bold.then_some(usize::MAX))
                && open.is_none_or(|open| level <= open)
            {
                let title = line.text.to_lowercase();
                open = MIGRATION_WORDS
                    .iter()
                    .any(|word| title.contains(word))
                    .then_some(level);
            }
            if open.is_some() {
                migration.push(line.text);
            } else {
                rest.push(line.text);
            }
        }
        let joined = |lines: Vec<&str>| {
            lines
                .join("\n")
                .trim_matches(['\n', '\r'])
                .trim_end()
                .to_owned()
        };
        Note {
            title: self.title.to_owned(),
            migration: (!migration.is_empty()).then(|| joined(migration)),
            text: joined(rest),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn titles(old: Option<&str>, new: &str, from: &str, to: &str) -> Vec<String> {
        between(old, new, &Version::new(from), &Version::new(to))
            .into_iter()
            .map(|note| note.title)
            .collect()
    }

    #[test]
    fn entries_are_picked_by_number_or_else_by_being_new() {
        let numbered = "# Changelog\nAbout\n## 3.0.0\nc\n## [v2.0.0](x) - 2026-01-05\nb\n### \
                        [1.1.0]\n### Fixes\na\n## 1.0.0\nfirst\n";
        assert_eq!(
            titles(None, numbered, "v1.0.0", "v2.0.0"),
            ["[v2.0.0](x) - 2026-01-05", "[1.1.0]"]
        );
        assert!(titles(None, numbered, "1.0.0", "1.0.0").is_empty());
        let old = "# Changes\n## Pull 7\nold\n";
        let new = "# Changes\n## Pull 9\nnew\n## Pull 7\nold\n";
        assert_eq!(titles(Some(old), new, "1.0.0", "2.0.0"), ["Pull 9"]);
        assert!(titles(None, new, "1.0.0", "2.0.0").is_empty());
    }

    #[test]
    fn a_migration_section_is_set_apart_with_its_code() {
        let text = "## 2.0.0\n### Terraform 0.13 dropped\nx\n### Migration from 1.0.0\n```sh\n# \
                    1.0.0\n```\n#### Then\ny\n### Fixed\nz\n";
        let notes = between(None, text, &Version::new("1.0.0"), &Version::new("2.0.0"));
        assert_eq!(
            notes[0].migration.as_deref(),
            Some("### Migration from 1.0.0\n```sh\n# 1.0.0\n```\n#### Then\ny")
        );
        assert_eq!(notes[0].text, "### Terraform 0.13 dropped\nx\n### Fixed\nz");
    }
}
