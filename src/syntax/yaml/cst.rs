//! The concrete syntax tree of a YAML file's first document. Aliases are not resolved, and every
//! value has its byte range.

use std::borrow::Cow;
use std::ops::Range;

use granit_parser::{ErrorKind, Event, Parser, ScalarStyle, ScanError, Span, StructureStyle, Tag};

use super::node::MAX_NESTING;
use crate::model::files::has_conflict_markers;
use crate::model::{Diagnostic, Error, Location, RelPath, Result};

/// One value as it is written.
pub struct Cst<'a> {
    pub shape: CstKind<'a>,
    /// The value's own bytes, without anchor or tag. For a block collection, only the start counts.
    pub span: Range<usize>,
    pub line: u32,
    /// Zero when the value has no anchor.
    pub anchor: usize,
    pub tag: Option<String>,
}

pub enum CstKind<'a> {
    Scalar {
        text: Cow<'a, str>,
        plain: bool,
    },
    Alias {
        anchor: usize,
    },
    List(Vec<Cst<'a>>),
    Map {
        entries: Vec<(Cst<'a>, Cst<'a>)>,
        flow: bool,
    },
}

impl Cst<'_> {
    pub fn text(&self) -> Option<&str> {
        match &self.shape {
            CstKind::Scalar { text, .. } => Some(text),
            _ => None,
        }
    }
}

/// Parses the first document. An empty file has none.
pub fn parse<'a>(path: &RelPath, text: &'a str) -> Result<Option<Cst<'a>>> {
    // Atmos reads a block scalar at the very end of a file without a line feed.
    let mut parser = Parser::new_from_str_with_options(
        text,
        granit_parser::options! { block_scalar_eof_without_line_feed: true },
    );
    let mut events = Events {
        path,
        text,
        next: &mut || parser.next_event(),
    };
    loop {
        match events.take()? {
            (Event::StreamStart { .. } | Event::DocumentStart { .. }, _) => {}
            (Event::StreamEnd { .. }, _) => return Ok(None),
            first => {
                let root = events.value(first, 0)?;
                // Stray text after the root only shows when the document is closed.
                events.take()?;
                return Ok(Some(root));
            }
        }
    }
}

/// Finds an invisible character that breaks YAML, such as a tab or a non-breaking space, so that
/// the error can name it.
pub fn stray_character(text: &str) -> Option<String> {
    text.lines().zip(1..).find_map(|(line, number)| {
        let cause = if line.starts_with("```") {
            "a Markdown fence; remove it"
        } else if line.trim_start_matches(' ').starts_with('\t') {
            "a tab in its indentation; use spaces"
        } else if line.contains(":\u{a0}") || line.trim_start_matches(' ').starts_with('\u{a0}') {
            "a no-break space; use a plain one"
        } else {
            return None;
        };
        Some(format!("line {number} has {cause}"))
    })
}

/// A parser's event, and where it is.
type Spanned<'a> = (Event<'a>, Span);

/// Builds values from the parser's events.
struct Events<'a, 'p> {
    path: &'p RelPath,
    text: &'a str,
    next: &'p mut dyn FnMut() -> Option<Result<Spanned<'a>, ScanError>>,
}

impl<'a> Events<'a, '_> {
    fn invalid(&self, line: usize, reason: &str) -> Error {
        let hint = if has_conflict_markers(self.text) {
            "resolve the merge conflict in this file".to_owned()
        } else {
            stray_character(self.text).unwrap_or_else(|| {
                "check the indentation, quotes and brackets at and above this line".to_owned()
            })
        };
        Diagnostic::error(format!("invalid YAML: {reason}"))
            .at(Location::line(self.path, line as u32))
            .hint(hint)
            .into()
    }

    fn too_deep(&self, line: usize) -> Error {
        self.invalid(line, &format!("values nest more than {MAX_NESTING} deep"))
    }

    fn take(&mut self) -> Result<Spanned<'a>> {
        match (self.next)() {
            Some(Ok(event)) => Ok(event),
            // The parser looks ahead through brackets, so it may meet its own, higher limit first.
            Some(Err(error)) if matches!(error.kind(), ErrorKind::RecursionLimitExceeded) => {
                Err(self.too_deep(error.marker().line()))
            }
            Some(Err(error)) => Err(self.invalid(error.marker().line(), &error.info().to_string())),
            None => Err(self.invalid(self.text.lines().count(), "the file ends too early")),
        }
    }

    fn value(&mut self, (event, span): Spanned<'a>, depth: usize) -> Result<Cst<'a>> {
        let line = span.start.line();
        if depth > MAX_NESTING {
            return Err(self.too_deep(line));
        }
        let mut bytes = span.byte_range().unwrap_or_default();
        let name = |tag: Option<Cow<'_, Tag>>| tag.map(|tag| tag.original());
        let (shape, anchor, tag) = match event {
            Event::Alias { anchor_id, .. } => (CstKind::Alias { anchor: anchor_id }, 0, None),
            Event::Scalar {
                value,
                style,
                anchor_id,
                tag,
                ..
            } => {
                let plain = matches!(style, ScalarStyle::Plain { .. });
                // The parser spells a missing value as `~`.
                let missing = plain && value == "~" && self.text.get(bytes.clone()) != Some("~");
                (
                    CstKind::Scalar {
                        text: if missing { Cow::Borrowed("") } else { value },
                        plain,
                    },
                    anchor_id,
                    name(tag),
                )
            }
            Event::SequenceStart { anchor_id, tag, .. } => (
                CstKind::List(self.children(depth, &mut bytes)?),
                anchor_id,
                name(tag),
            ),
            Event::MappingStart {
                style,
                anchor_id,
                tag,
                ..
            } => {
                let mut children = self.children(depth, &mut bytes)?.into_iter();
                let entries = std::iter::from_fn(|| children.next().zip(children.next())).collect();
                (
                    CstKind::Map {
                        entries,
                        flow: style == StructureStyle::Flow,
                    },
                    anchor_id,
                    name(tag),
                )
            }
            _ => return Err(self.invalid(line, "a value is missing")),
        };
        Ok(Cst {
            shape,
            span: bytes,
            line: line as u32,
            anchor,
            tag,
        })
    }

    fn children(&mut self, depth: usize, bytes: &mut Range<usize>) -> Result<Vec<Cst<'a>>> {
        let mut children = Vec::new();
        loop {
            match self.take()? {
                (Event::SequenceEnd { .. } | Event::MappingEnd { .. }, end) => {
                    bytes.end = end.byte_range().map_or(bytes.end, |end| end.end);
                    return Ok(children);
                }
                event => children.push(self.value(event, depth + 1)?),
            }
        }
    }
}
