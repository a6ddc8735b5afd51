//! Renames, removes and sets one argument of a block or one key of an object, and leaves every other line alone.

use std::ops::Range;

use super::Expr;

/// The arguments of a block, or the keys of an object, in the text of their file.
///
/// Each method gives the file's new text, or None where the entry is written in a way that it cannot edit.
/// Entries whose `=` signs were aligned, as `terraform fmt` aligns them, are aligned again.
pub struct Entries<'a> {
    pub text: &'a str,
    /// The byte range of the block or object, ending just after the closing brace.
    pub span: Range<usize>,
    pub entries: &'a [(String, Expr)],
}

impl Entries<'_> {
    pub fn rename(&self, name: &str, new: &str) -> Option<String> {
        let (key, _) = self.find(name)?;
        Some(self.splice(key, new))
    }

    pub fn remove(&self, name: &str) -> Option<String> {
        let (key, value) = self.find(name)?;
        let lines = self.whole_lines(key.start..value.end);
        let after = self.text[value.end..].trim_start_matches([' ', ',']);
        Some(self.splice(
            lines.unwrap_or(key.start..self.text.len() - after.len()),
            "",
        ))
    }

    /// Sets an entry's value. A new entry goes below the entry `follows` if that exists, and
    /// otherwise at the end.
    pub fn set(&self, name: &str, value: &str, follows: Option<&str>) -> Option<String> {
        if self.entries.iter().any(|(own, _)| own == name) {
            return Some(self.splice(self.find(name)?.1, value));
        }
        let end = line_end(self.text);
        let neighbour = follows
            .and_then(|name| self.find(name))
            .or_else(|| self.find(&self.entries.last()?.0));
        let Some((key, last)) = neighbour else {
            let brace = self.span.end - 1;
            let lead = if self.text[..brace].ends_with('\n') {
                ""
            } else {
                end
            };
            return Some(self.splice(brace..brace, &format!("{lead}  {name} = {value}{end}")));
        };
        Some(match self.whole_lines(key.start..last.end) {
            Some(lines) => self.splice(
                lines.end..lines.end,
                &format!(
                    "{}{name} = {value}{end}",
                    &self.text[lines.start..key.start]
                ),
            ),
            None => self.splice(last.end..last.end, &format!(", {name} = {value}")),
        })
    }

    /// The bytes of an entry's key, and those of its value.
    fn find(&self, name: &str) -> Option<(Range<usize>, Range<usize>)> {
        let (_, value) = self.entries.iter().find(|(own, _)| own == name)?;
        let before = self.text[..value.span.start]
            .trim_end()
            .strip_suffix(['=', ':'])?
            .trim_end();
        let key = before.strip_suffix('"').unwrap_or(before);
        let start = key.strip_suffix(name)?.len();
        let quotes = before.len() - key.len();
        Some((
            start - quotes..before.len(),
            value.span.start..value.span.start + value.source().trim_end().len(),
        ))
    }

    /// Returns the whole lines of an entry, or `None` if it shares a line with anything other than
    /// a comment.
    fn whole_lines(&self, entry: Range<usize>) -> Option<Range<usize>> {
        let start = self.text[..entry.start].rfind('\n')? + 1;
        let end = entry.end + self.text[entry.end..].find('\n')? + 1;
        let rest = self.text[entry.end..end]
            .trim()
            .trim_start_matches([',', ' ']);
        let is_alone = self.text[start..entry.start].trim().is_empty()
            && (rest.is_empty() || rest.starts_with(['#', '/']));
        is_alone.then_some(start..end)
    }

    fn splice(&self, bytes: Range<usize>, new: &str) -> String {
        let Range { start, end } = self.span;
        let mut body = [
            &self.text[start..bytes.start],
            new,
            &self.text[bytes.end..end],
        ]
        .concat();
        let first = self.entries.first().and_then(|(name, _)| self.find(name));
        if let Some(indent) = first.and_then(|(key, _)| self.text[..key.start].rsplit('\n').next())
            && aligned(&self.text[start..end], indent) == self.text[start..end]
        {
            body = aligned(&body, indent);
        }
        [&self.text[..start], &body, &self.text[end..]].concat()
    }
}

pub fn line_end(text: &str) -> &'static str {
    if text.contains("\r\n") { "\r\n" } else { "\n" }
}

/// Aligns the `=` signs of neighbouring entries that have this indent and fit on one line each.
fn aligned<'t>(body: &'t str, indent: &str) -> String {
    let parts = |line: &'t str| {
        let (key, value) = line.strip_prefix(indent)?.split_once('=')?;
        let key = key.trim_end();
        let is_closed =
            value.matches(['{', '[', '(']).count() <= value.matches(['}', ']', ')']).count();
        (is_closed && !key.contains([' ', '\t', '#'])).then_some((key, value))
    };
    let lines: Vec<&str> = body.split_inclusive('\n').collect();
    let mut text = String::new();
    for run in lines.chunk_by(|a, b| parts(a).is_some() && parts(b).is_some()) {
        let width = run
            .iter()
            .filter_map(|line| parts(line))
            .map(|(key, _)| key.len())
            .max()
            .unwrap_or(0);
        for line in run {
            text += &parts(line).map_or((*line).to_owned(), |(key, value)| {
                format!("{indent}{key:width$} ={value}")
            });
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::RelPath;

    fn edited(text: &str, edit: fn(&Entries<'_>) -> Option<String>) -> String {
        let file = super::super::parse(&RelPath::new("a.hcl"), text).unwrap();
        let (span, entries) = match file.attribute("inputs") {
            Some(object) => (object.span.clone(), object.entries()),
            None => (
                file.blocks[0].span.clone(),
                file.blocks[0].attributes.as_slice(),
            ),
        };
        edit(&Entries {
            text,
            span,
            entries,
        })
        .unwrap()
    }

    #[test]
    #[rustfmt::skip]
    fn an_edit_keeps_the_layout_that_it_finds() {
        let rename: fn(&Entries<'_>) -> _ = |entries| entries.rename("a", "longer");
        let remove: fn(&Entries<'_>) -> _ = |entries| entries.remove("a");
        let add: fn(&Entries<'_>) -> _ = |entries| entries.set("new", "3", Some("a"));
        for (text, edit, expected) in [
            ("m {\n  a  = 1\n  bb = 2\n}\n", rename, "m {\n  longer = 1\n  bb     = 2\n}\n"),
            ("m {\n  a = 1\n  bb = 2\n}\n", rename, "m {\n  longer = 1\n  bb = 2\n}\n"),
            ("m {\n  bb = 2\n  a = {\n    x = 1\n  }\n}\n", rename, "m {\n  bb = 2\n  longer = {\n    x = 1\n  }\n}\n"),
            ("inputs = {\"a\" : 1}\n", rename, "inputs = {longer : 1}\n"),
            ("m {\r\n  a = [\r\n1] # Why\r\n  b = 2\r\n}\r\n", remove, "m {\r\n  b = 2\r\n}\r\n"),
            ("m {\n  a = <<E\nx\nE\n  b = 2\n}\n", remove, "m {\n  b = 2\n}\n"),
            ("inputs = { a = 1, b = 2 }\n", remove, "inputs = { b = 2 }\n"),
            ("m {\n  a = 1\n  b = 2\n}\n", add, "m {\n  a   = 1\n  new = 3\n  b   = 2\n}\n"),
            ("inputs = { a = 1 }\n", add, "inputs = { a = 1, new = 3 }\n"),
            ("inputs = {}\n", add, "inputs = {\n  new = 3\n}\n"),
        ] {
            assert_eq!(edited(text, edit), expected);
        }
    }
}
