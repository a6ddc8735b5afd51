//! Turns bytes into text, and puts lists, counts and names into messages.

use std::fmt::Display;

use super::{Diagnostic, Location, RelPath, Result};

/// A number with its noun, such as `1 file` or `2 files`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// `value` with `lead` in front of it, such as ` of net`. Empty if there is no value.
pub fn after(lead: &str, value: Option<impl Display>) -> String {
    value.map_or_else(String::new, |value| format!("{lead}{value}"))
}

/// Joins the distinct items as `a, b, c`. A long list becomes a few examples and a count, as in
/// `a, b, c, d, e and 9 more`.
pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    const MAX_WHOLE: usize = 8;
    const EXAMPLES: usize = 5;
    let items: indexmap::IndexSet<String> =
        items.into_iter().map(|item| item.to_string()).collect();
    let items = Vec::from_iter(items);
    if items.len() <= MAX_WHOLE {
        return items.join(", ");
    }
    format!(
        "{} and {} more",
        items[..EXAMPLES].join(", "),
        items.len() - EXAMPLES
    )
}

/// The choice that `wanted` is most likely a misspelling of.
pub fn nearest<'a>(wanted: &str, choices: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let wanted = wanted.to_lowercase();
    choices
        .into_iter()
        .map(|choice| {
            (
                strsim::damerau_levenshtein(&wanted, &choice.to_lowercase()),
                choice,
            )
        })
        .filter(|(distance, choice)| {
            *distance <= (choice.len().max(wanted.len()) / 3).max(1) || choice.starts_with(&wanted)
        })
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, choice)| choice)
}

pub fn did_you_mean<'a>(
    wanted: &str,
    choices: impl IntoIterator<Item = &'a str>,
) -> Option<String> {
    nearest(wanted, choices).map(|choice| format!("did you mean `{choice}`?"))
}

/// An error which says that there is no `noun` called `wanted`, and lists the names that do exist.
pub fn unknown<'a>(
    noun: &str,
    wanted: &str,
    choices: impl IntoIterator<Item = &'a str>,
) -> Diagnostic {
    let choices: Vec<&str> = choices.into_iter().collect();
    let known = (!choices.is_empty()).then(|| format!("choose from: {}", list(&choices)));
    Diagnostic::error(format!("unknown {noun} `{wanted}`"))
        .hints(did_you_mean(wanted, choices))
        .hints(known)
}

/// Quotes text, if needed, so that a shell reads it as one word. Hints use this for the commands
/// that they suggest.
pub fn shell_word(text: &str) -> String {
    if !text.is_empty()
        && text
            .chars()
            .all(|c| c.is_alphanumeric() || "-_./@:+=".contains(c))
    {
        return text.to_owned();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// Makes text safe to print on one line, by replacing line breaks and escaping terminal control
/// characters.
pub fn inert(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\n' | '\r' | '\t' | '\u{2028}' | '\u{2029}' => shown.push(' '),
            '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => shown.extend(c.escape_unicode()),
            c if c.is_control() => shown.extend(c.escape_unicode()),
            c => shown.push(c),
        }
    }
    shown
}

/// What some editors put at the start of a UTF-8 file.
pub const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// A file's bytes as text. Anything but UTF-8 is refused, with the file's name.
#[expect(clippy::disallowed_methods, reason = "this is the one place")]
pub fn decode<'a>(path: &RelPath, bytes: &'a [u8]) -> Result<&'a str> {
    std::str::from_utf8(bytes).map_err(|error| {
        let line = bytes[..error.valid_up_to()]
            .split(|byte| *byte == b'\n')
            .count();
        Diagnostic::error("the file is not valid UTF-8")
            .at(Location::line(path, line as u32))
            .hint("save it as UTF-8")
            .into()
    })
}

pub fn without_byte_order_mark(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes)
}

/// Turns bytes into text, replacing any invalid UTF-8. This is for a program's output and for names
/// in git or an archive. Files go through [`decode`], which refuses invalid UTF-8.
#[expect(clippy::disallowed_methods, reason = "this is the one place")]
pub fn printable(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

#[cfg(test)]
mod tests {

    use super::*;

    #[test]
    fn a_bad_byte_is_refused_with_its_file_and_line() {
        for (bytes, place) in [
            (&b"\xff\xfea\0"[..], "a.yaml:1"),
            (b"a: 1\n# caf\xe9\n", "a.yaml:2"),
        ] {
            let error = decode(&RelPath::new("a.yaml"), bytes).unwrap_err();
            assert_eq!(
                error.diagnostics[0].location.as_ref().unwrap().to_string(),
                place
            );
        }
    }
}
