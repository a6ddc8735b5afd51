//! Sets one value in YAML text and leaves every other byte alone.

use std::ops::Range;

use indexmap::IndexSet;

use super::Node;
use super::cst::{self, Cst, CstKind};
use super::splice::{Editor, Splice, respell};
pub use super::splice::{inline, spell};
use crate::model::{Diagnostic, Location, RelPath, Result};

/// Replaces the scalar at `span`, keeping its quotes.
pub fn replace_scalar(text: &mut String, span: Range<usize>, value: &str) {
    let spelled = respell(&text[span.clone()], value);
    text.replace_range(span, &spelled);
}

/// Returns the text with `value` set at `path`. The result is parsed again, and the edit fails
/// unless that value is the only difference.
pub fn set(file: &RelPath, text: &str, path: &[&str], value: &str) -> Result<String> {
    put(file, text, path, &value.into())
}

/// Like [`set`], but for a value of any kind. A list that only gains a first item keeps its layout.
pub fn put(file: &RelPath, text: &str, path: &[&str], value: &Node) -> Result<String> {
    let expected = Node::parse(file, text)?.with(path, value.clone());
    let root = cst::parse(file, text)?;
    let editor = Editor::new(text, root.as_ref());
    let edited = editor
        .splice(root.as_ref(), path, &expected)
        .map(|Splice { span, text: new }| {
            format!("{}{new}{}", &text[..span.start], &text[span.end..])
        });
    edited
        .filter(|edited| Node::parse(file, edited).is_ok_and(|actual| actual == expected))
        .ok_or_else(|| {
            let line = expected
                .at(&path[..path.len().saturating_sub(1)])
                .and_then(Node::location);
            Diagnostic::error(format!(
                "cannot set `{}` without changing something else that shares it",
                path.join(".")
            ))
            .at(line.unwrap_or_else(|| Location::from(file)))
            .hint(format!(
                "give it a line of its own, without an anchor, and write `{}` there",
                inline(value)
            ))
            .into()
        })
}

/// A value to write at a path of keys. The keys need not exist yet.
pub struct Assignment {
    pub keys: Vec<String>,
    pub value: String,
}

impl Assignment {
    pub fn path(&self) -> Vec<&str> {
        self.keys.iter().map(String::as_str).collect()
    }
}

/// Makes several assignments with a single parse. Returns `None` if the edits overlap or one of
/// them fails.
pub fn set_together(file: &RelPath, text: &str, assignments: &[Assignment]) -> Option<String> {
    let mut expected = Node::parse(file, text).ok()?;
    for assignment in assignments {
        expected = expected.with(&assignment.path(), assignment.value.as_str().into());
    }
    let root = cst::parse(file, text).ok()?;
    let editor = Editor::new(text, root.as_ref());
    // Values below one new key all give the splice that adds it.
    let mut splices = IndexSet::new();
    for assignment in assignments {
        splices.insert(editor.splice(root.as_ref(), &assignment.path(), &expected)?);
    }
    splices.sort_by(|a, b| b.span.start.cmp(&a.span.start));
    let mut edited = text.to_owned();
    let mut untouched = text.len();
    for Splice { span, text } in splices {
        if span.end > untouched {
            return None;
        }
        untouched = span.start;
        edited.replace_range(span, &text);
    }
    (Node::parse(file, &edited).ok()? == expected).then_some(edited)
}

/// Removes the entry `key` whose value is on `line`. The result is parsed again, and the edit fails
/// unless that entry is the only difference.
pub fn remove_entry(file: &RelPath, text: &str, key: &str, line: u32) -> Result<String> {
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

/// Searches `node` for the entry and cuts it out of the text. `holder` is the key whose value is
/// `node`.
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
        edited.replace_range(
            whole_lines(
                text,
                name.span.start..end_of(text, value).max(name.span.end),
            ),
            "",
        );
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

/// Where a value ends. A block collection ends with its last item.
fn end_of(text: &str, value: &Cst<'_>) -> usize {
    let last = match &value.shape {
        CstKind::Map {
            entries,
            flow: false,
        } => entries.last().map(|(_, last)| last),
        CstKind::List(items) if !text[value.span.start..].starts_with('[') => items.last(),
        _ => None,
    };
    last.map_or(value.span.end, |last| end_of(text, last))
}

/// Renames the key at `path`. Returns `None` unless the key is written there directly, as opposed
/// to coming from an alias.
pub fn rename_key(file: &RelPath, text: &str, path: &[&str], new: &str) -> Option<String> {
    let root = cst::parse(file, text).ok()??;
    let (mut key, mut value) = (&root, &root);
    for name in path {
        let CstKind::Map { entries, .. } = &value.shape else {
            return None;
        };
        (key, value) = entries
            .iter()
            .find(|(key, _)| key.text() == Some(name))
            .map(|(key, value)| (key, value))?;
    }
    let mut edited = text.to_owned();
    replace_scalar(&mut edited, key.span.clone(), new);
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

    fn edited(text: &str) -> Result<String> {
        set(&RelPath::new("f.yaml"), text, &["a", "b", "c"], "v/2")
    }

    #[test]
    #[rustfmt::skip]
    fn every_layout_keeps_its_other_bytes() {
        for (before, after) in [
            ("a:\n  b:\n    c: v/1 # why\n", "a:\n  b:\n    c: v/2 # why\n"),
            ("é: ü\na: {b: {c: 'v/1', d: 1.10}}", "é: ü\na: {b: {c: 'v/2', d: 1.10}}"),
            ("\u{feff}a:\r\n  b:\r\n    c: \"v/1\"\r\n", "\u{feff}a:\r\n  b:\r\n    c: \"v/2\"\r\n"),
            ("a:\n  b:\n    c: >-\n      v/1\nz: 1\n", "a:\n  b:\n    c: >-\n      v/2\nz: 1\n"),
            (
                "a:\n    b: # note\n        # about d\n        d: 1\n",
                "a:\n    b: # note\n        c: v/2\n        # about d\n        d: 1\n",
            ),
            ("x:\r\n    y: 1", "x:\r\n    y: 1\r\na:\r\n    b:\r\n        c: v/2"),
            ("x: 1\n---\ny: 2\n", "x: 1\na:\n  b:\n    c: v/2\n---\ny: 2\n"),
            ("a:\n  b:\nz: 1\n", "a:\n  b:\n    c: v/2\nz: 1\n"),
            ("a:\n  b:\n    c: # none\n", "a:\n  b:\n    c: v/2 # none\n"),
            ("x: |\n  text", "a:\n  b:\n    c: v/2\nx: |\n  text"),
            ("a: {}\n", "a: {b: {c: v/2}}\n"),
            ("a: null\n", "a: {b: {c: v/2}}\n"),
            ("a: { d: 1 }\n", "a: { b: {c: v/2}, d: 1 }\n"),
            ("# only a comment\n", "# only a comment\na:\n  b:\n    c: v/2\n"),
            ("x: &p v/1\na:\n  b:\n    c: *p\n", "x: &p v/1\na:\n  b:\n    c: v/2\n"),
            ("x: &m {c: v/1, d: 1}\na:\n  b: *m\n", "x: &m {c: v/1, d: 1}\na:\n  b: {<<: *m, c: v/2}\n"),
            (
                "x: &m {b: {c: v/1, d: true}}\na:\n  <<: *m\n",
                "x: &m {b: {c: v/1, d: true}}\na:\n  b:\n    c: v/2\n    d: true\n  <<: *m\n",
            ),
        ] {
            assert_eq!(
                edited(before).unwrap_or_else(|error| panic!("{before:?}: {error:?}")),
                after
            );
        }
    }

    #[test]
    fn values_are_set_together_as_they_would_be_one_by_one() {
        let file = RelPath::new("f.yaml");
        let assignments = ["a.b.c", "a.d", "a.e.f", "a.x"].map(|path| Assignment {
            keys: path.split('.').map(str::to_owned).collect(),
            value: "v".to_owned(),
        });
        for text in ["a:\n  x: 1 # why\n  e: {g: 1}\n", "a: {x: '1', e: {}}"] {
            let mut one_by_one = text.to_owned();
            for assignment in &assignments {
                one_by_one = set(&file, &one_by_one, &assignment.path(), "v").unwrap();
            }
            assert_eq!(set_together(&file, text, &assignments), Some(one_by_one));
        }
        assert_eq!(
            set_together(&file, "a: {x: &p 1}\nz: *p\n", &assignments),
            None
        );
    }

    #[test]
    fn an_anchor_that_others_use_is_not_edited() {
        assert!(edited("a:\n  b:\n    c: &p v/1\nz: *p\n").is_err());
        assert!(edited("a:\n  b: &m\n    d: 1\nz: *m\n").is_err());
    }

    #[test]
    fn text_that_looks_typed_is_quoted() {
        assert_eq!(
            ["1.10", "no", "2024-01-05", "1.2.3", "a: b"].map(spell),
            ["\"1.10\"", "\"no\"", "\"2024-01-05\"", "1.2.3", "\"a: b\""]
        );
    }

    #[test]
    fn a_removal_keeps_every_other_byte() {
        for (before, after) in [
            ("a:\n  k: '1' # why\n  b: 2\n", "a:\n  b: 2\n"),
            ("a: # note\r\n  k: 1\r\nb: 2", "a: {} # note\r\nb: 2"),
            ("\na: {k: \"1\", b: 2}", "\na: {b: 2}"),
            ("\na: {b: 2, k: 1}", "\na: {b: 2}"),
            ("k: 0\na: {k: 1}", "k: 0\na: {}"),
        ] {
            assert_eq!(
                remove_entry(&RelPath::root(), before, "k", 2).unwrap(),
                after
            );
        }
    }
}
