//! Takes one entry out of YAML text and leaves every other byte alone.

use std::ops::Range;

use super::Node;
use super::cst::{self, Cst, CstKind};
use crate::model::{Diagnostic, Location, RelPath, Result};

/// The text without the `key` whose scalar is on `line`. The result is parsed again, and must
/// differ in that entry alone.
pub fn entry(file: &RelPath, text: &str, key: &str, line: u32) -> Result<String> {
    let expected = without(&Node::parse(file, text)?, key, line);
    let edited = cst::parse(file, text)?.and_then(|root| cut(text, &root, None, key, line));
    match edited {
        Some(edited) if Node::parse(file, &edited).is_ok_and(|actual| actual == expected) => {
            Ok(edited)
        }
        _ => Diagnostic::error(format!(
            "cannot remove `{key}` without changing something else"
        ))
        .at(Location::line(file, line))
        .hint("give it a line of its own, in a plain YAML file")
        .fail(),
    }
}

fn without(node: &Node, key: &str, line: u32) -> Node {
    if node.as_map().is_none() {
        return node.clone();
    }
    let kept = node.entries().filter(|(name, value)| {
        ***name != *key || value.site().is_none_or(|site| site.line != line)
    });
    kept.map(|(name, value)| (name.clone(), without(value, key, line)))
        .collect::<super::Map>()
        .into()
}

/// `holder` is the key that `node` stands under.
fn cut(
    text: &str,
    node: &Cst<'_>,
    holder: Option<&Cst<'_>>,
    key: &str,
    line: u32,
) -> Option<String> {
    let CstKind::Map { entries, flow } = &node.shape else {
        return None;
    };
    let Some(index) = entries
        .iter()
        .position(|(name, value)| name.text() == Some(key) && value.line == line)
    else {
        return entries
            .iter()
            .find_map(|(name, value)| cut(text, value, Some(name), key, line));
    };
    let (name, value) = &entries[index];
    let mut edited = text.to_owned();
    if !*flow {
        edited.replace_range(whole_lines(text, name.span.start..value.span.end), "");
        // A key with nothing below it would be null.
        if entries.len() == 1 {
            let after_key = holder?.span.end;
            edited.insert_str(after_key + text[after_key..].find(':')? + 1, " {}");
        }
    } else if let Some((next, _)) = entries.get(index + 1) {
        edited.replace_range(name.span.start..next.span.start, "");
    } else {
        let start = index
            .checked_sub(1)
            .map_or(name.span.start, |before| entries[before].1.span.end);
        edited.replace_range(start..value.span.end, "");
    }
    Some(edited)
}

fn whole_lines(text: &str, span: Range<usize>) -> Range<usize> {
    let last = span.start + text[span.clone()].trim_end().len();
    let start = text[..span.start].rfind('\n').map_or(0, |at| at + 1);
    start
        ..text[last..]
            .find('\n')
            .map_or(text.len(), |at| last + at + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_layout_keeps_its_other_bytes() {
        for (before, after) in [
            ("a:\n  k: '1' # why\n  b: 2\n", "a:\n  b: 2\n"),
            ("a: # note\r\n  k: 1\r\nb: 2", "a: {} # note\r\nb: 2"),
            ("\na: {k: \"1\", b: 2}", "\na: {b: 2}"),
            ("\na: {b: 2, k: 1}", "\na: {b: 2}"),
            ("k: 0\na: {k: 1}", "k: 0\na: {}"),
        ] {
            assert_eq!(entry(&RelPath::root(), before, "k", 2).unwrap(), after);
        }
    }
}
