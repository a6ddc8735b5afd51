//! Finds the bytes to change so that YAML text has another value, in the file's own style.

use std::ops::Range;

use super::cst::{Cst, CstKind};
use super::{Node, Value};

fn line_end(text: &str) -> &'static str {
    if text.find('\n').is_some_and(|at| text[..at].ends_with('\r')) {
        "\r\n"
    } else {
        "\n"
    }
}

fn column(text: &str, at: usize) -> usize {
    text[..at].rsplit('\n').next().unwrap_or("").chars().count()
}

/// How far this file indents one level.
fn indent_step(text: &str, root: &Cst<'_>) -> Option<usize> {
    let CstKind::Map {
        entries,
        flow: false,
    } = &root.shape
    else {
        return None;
    };
    entries.iter().find_map(|(key, value)| match &value.shape {
        CstKind::Map {
            entries,
            flow: false,
        } => column(text, entries.first()?.0.span.start).checked_sub(column(text, key.span.start)),
        _ => None,
    })
}

/// Text to put in place of some bytes.
#[derive(PartialEq, Eq, Hash)]
pub struct Splice {
    pub span: Range<usize>,
    pub text: String,
}

impl Splice {
    fn over(node: &Cst<'_>, text: String) -> Self {
        Self {
            span: node.span.clone(),
            text,
        }
    }

    fn at(offset: usize, text: String) -> Self {
        Self {
            span: offset..offset,
            text,
        }
    }
}

/// Works out the one splice that sets a value, in the file's own style.
pub struct Editor<'t> {
    text: &'t str,
    step: usize,
    line_end: &'static str,
}

/// The key that a value stands under.
#[derive(Clone, Copy)]
struct Holder<'c, 'a> {
    key: &'c Cst<'a>,
    flow: bool,
}

impl<'t> Editor<'t> {
    pub fn new(text: &'t str, root: Option<&Cst<'_>>) -> Self {
        Self {
            text,
            step: root.and_then(|root| indent_step(text, root)).unwrap_or(2),
            line_end: line_end(text),
        }
    }

    /// Finds the text edit that sets `path` below `root` to the value that `path` has in `wanted`.
    pub fn splice(&self, root: Option<&Cst<'_>>, path: &[&str], wanted: &Node) -> Option<Splice> {
        self.plan(root, None, path, wanted)
    }

    /// Works out the edit for one node. `wanted` is the value that `node` must have afterwards.
    fn plan(
        &self,
        node: Option<&Cst<'_>>,
        holder: Option<Holder<'_, '_>>,
        path: &[&str],
        wanted: &Node,
    ) -> Option<Splice> {
        let Some(node) = node else {
            return Some(self.insert_lines(self.text.len(), self.block(wanted.entries(), 0)));
        };
        let is_empty = node.text() == Some("")
            && node.tag.is_none()
            && matches!(node.shape, CstKind::Scalar { plain: true, .. });
        if is_empty {
            return self.fill(holder, wanted);
        }
        let Some((name, rest)) = path.split_first() else {
            return self.replace(node, holder, wanted);
        };
        match &node.shape {
            CstKind::List(items) => {
                let index: usize = name.parse().ok()?;
                self.plan(
                    Some(items.get(index)?),
                    None,
                    rest,
                    wanted.items().get(index)?,
                )
            }
            CstKind::Map { entries, flow } => {
                match entries.iter().find(|(key, _)| key.text() == Some(name)) {
                    Some((key, value)) => self.plan(
                        Some(value),
                        Some(Holder { key, flow: *flow }),
                        rest,
                        wanted.get(name)?,
                    ),
                    None if *flow => {
                        let entry = format!("{}: {}", spell(name), inline(wanted.get(name)?));
                        Some(match entries.first() {
                            Some((key, _)) => Splice::at(key.span.start, entry + ", "),
                            None => Splice::at(node.span.start + 1, entry),
                        })
                    }
                    None => self.add_to_block(entries, holder, name, wanted),
                }
            }
            CstKind::Alias { .. } if wanted.as_map().is_some() => {
                let alias = &self.text[node.span.clone()];
                let merged = format!(
                    "{{<<: {alias}, {}: {}}}",
                    spell(name),
                    inline(wanted.get(name)?)
                );
                Some(Splice::over(node, merged))
            }
            CstKind::Alias { .. } | CstKind::Scalar { .. } => {
                Some(Splice::over(node, inline(wanted)))
            }
        }
    }

    /// Gives `node` itself another value. A block list only gains its new first item.
    fn replace(
        &self,
        node: &Cst<'_>,
        holder: Option<Holder<'_, '_>>,
        wanted: &Node,
    ) -> Option<Splice> {
        if let Some(text) = wanted.as_str() {
            return Some(Splice::over(
                node,
                respell(&self.text[node.span.clone()], text),
            ));
        }
        if let CstKind::List(items) = &node.shape
            && !self.text[node.span.start..].starts_with('[')
        {
            let dash = self.text[..items.first()?.span.start].rfind('-')?;
            let indent = " ".repeat(column(self.text, dash));
            let line = format!("{indent}- {}", inline(wanted.items().first()?));
            return Some(self.insert_lines(holder?.key.span.end, vec![line]));
        }
        Some(Splice::over(node, inline(wanted)))
    }

    /// Adds the key `name` to a block map that has these entries.
    fn add_to_block(
        &self,
        entries: &[(Cst<'_>, Cst<'_>)],
        holder: Option<Holder<'_, '_>>,
        name: &str,
        wanted: &Node,
    ) -> Option<Splice> {
        let (first_key, _) = entries.first()?;
        let (_, last_value) = entries.last()?;
        let start = first_key.span.start;
        let lines = self.block(
            wanted.entries().filter(|(key, _)| key.as_ref() == name),
            column(self.text, start),
        );
        if let Some(holder) = holder {
            return Some(self.insert_lines(holder.key.span.end, lines));
        }
        // A line added at the very end would give a last block scalar a line feed.
        if !self.text.ends_with('\n') && self.ends_in_block_scalar(last_value) {
            return Some(Splice::at(start, lines.join(self.line_end) + self.line_end));
        }
        if column(self.text, start) == 0 {
            return Some(self.insert_lines(self.end_of_document(start), lines));
        }
        let (_, scalar) = entries.iter().find(|(_, value)| value.text().is_some())?;
        Some(self.insert_lines(scalar.span.end, lines))
    }

    fn ends_in_block_scalar(&self, node: &Cst<'_>) -> bool {
        match &node.shape {
            CstKind::Scalar { plain, .. } => {
                !plain && !self.text[node.span.clone()].starts_with(['"', '\''])
            }
            CstKind::List(items) => items
                .last()
                .is_some_and(|last| self.ends_in_block_scalar(last)),
            CstKind::Map { entries, .. } => entries
                .last()
                .is_some_and(|(_, last)| self.ends_in_block_scalar(last)),
            CstKind::Alias { .. } => false,
        }
    }

    /// Gives a value to a key that has none.
    fn fill(&self, holder: Option<Holder<'_, '_>>, wanted: &Node) -> Option<Splice> {
        let Some(Holder { key, flow }) = holder else {
            return self.plan(None, None, &[], wanted);
        };
        if flow || wanted.as_map().is_none() {
            let colon = key.span.end + self.text[key.span.end..].find(':')? + 1;
            return Some(Splice::at(colon, format!(" {}", inline(wanted))));
        }
        Some(self.insert_lines(
            key.span.end,
            self.block(
                wanted.entries(),
                column(self.text, key.span.start) + self.step,
            ),
        ))
    }

    /// A place on the last line of the document that holds `start`.
    fn end_of_document(&self, start: usize) -> usize {
        let marker = ["\n---", "\n..."]
            .iter()
            .filter_map(|marker| self.text[start..].find(marker))
            .min();
        marker.map_or(self.text.len(), |at| start + at)
    }

    /// Puts lines after the line that holds `after`. A missing final newline stays missing.
    fn insert_lines(&self, after: usize, lines: Vec<String>) -> Splice {
        let lines = lines.join(self.line_end);
        let end = self.text.len();
        match self.text[after..].find('\n').map(|at| after + at + 1) {
            Some(at) => Splice::at(at, lines + self.line_end),
            None if self.text.is_empty() || self.text.ends_with('\n') => {
                Splice::at(end, lines + self.line_end)
            }
            None => Splice::at(end, format!("{}{lines}", self.line_end)),
        }
    }

    fn block<'n>(
        &self,
        entries: impl Iterator<Item = (&'n std::sync::Arc<str>, &'n Node)>,
        indent: usize,
    ) -> Vec<String> {
        let mut lines = Vec::new();
        for (key, value) in entries {
            let head = format!("{:indent$}{}:", "", spell(key));
            if value.entries().next().is_some() {
                lines.push(head);
                lines.extend(self.block(value.entries(), indent + self.step));
            } else {
                lines.push(format!("{head} {}", inline(value)));
            }
        }
        lines
    }
}

/// Quotes a new value in the same style as the scalar that it replaces.
pub fn respell(old: &str, value: &str) -> String {
    match old.chars().next() {
        Some('"') => quoted(value),
        Some('\'') => format!("'{}'", value.replace('\'', "''")),
        // The line of a block scalar, which needs no quotes and keeps its line end.
        _ if old.ends_with(char::is_whitespace) => old.replacen(old.trim(), value, 1),
        _ => spell(value),
    }
}

fn quoted(value: &str) -> String {
    serde_json::Value::from(value).to_string()
}

/// Writes text as a YAML scalar, with quotes if any YAML reader could take it for a number, a
/// boolean or null.
pub fn spell(value: &str) -> String {
    let lower = value.to_lowercase();
    let typed = lower.replace('_', "").parse::<f64>().is_ok()
        || ["true", "false", "null", "yes", "no", "on", "off", "y", "n"].contains(&lower.as_str())
        || ["0x", "0o", "0b"]
            .iter()
            .any(|radix| lower.starts_with(radix))
        || value.parse::<jiff::civil::Date>().is_ok();
    let safe = value.starts_with(char::is_alphanumeric)
        && value
            .chars()
            .all(|c| c.is_alphanumeric() || "-_./+@".contains(c));
    if safe && !typed {
        value.to_owned()
    } else {
        quoted(value)
    }
}

/// Writes a value on one line, in flow style. A whole map is written only when a new key would hide
/// a map that `<<` brought in.
pub fn inline(node: &Node) -> String {
    let body = match node.value() {
        Value::Null => "null".to_owned(),
        Value::Scalar { text, plain: true }
            if node.as_bool().is_some() || text.parse::<f64>().is_ok() =>
        {
            text.to_string()
        }
        Value::Scalar { text, .. } => spell(text),
        Value::List(items) => format!(
            "[{}]",
            items.iter().map(inline).collect::<Vec<_>>().join(", ")
        ),
        Value::Map(map) => format!(
            "{{{}}}",
            map.iter()
                .map(|(key, value)| format!("{}: {}", spell(key), inline(value)))
                .collect::<Vec<_>>()
                .join(", ")
        ),
    };
    node.tag()
        .map_or_else(|| body.clone(), |tag| format!("{tag} {body}"))
}
