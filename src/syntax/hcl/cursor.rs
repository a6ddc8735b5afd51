//! The HCL tokenizer: a position in a file, and the methods that read the next token.

use std::sync::Arc;

use unicode_ident::{is_xid_continue, is_xid_start};

use super::{Expr, Form, SourceFile};
use crate::model::{Diagnostic, Error, Location, Result};

const MAX_NESTING: usize = 100;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LineEnd {
    Ends,
    IsSpace,
}

/// Reads a file from its start to its end.
pub struct Cursor<'a> {
    pub file: &'a Arc<SourceFile>,
    pub at: usize,
    line_end: LineEnd,

    depth: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(file: &'a Arc<SourceFile>) -> Self {
        Self {
            file,
            at: 0,
            line_end: LineEnd::Ends,
            depth: 0,
        }
    }

    pub fn rest(&self) -> &'a str {
        &self.file.text[self.at..]
    }

    pub fn line(&self, at: usize) -> u32 {
        self.file.line_ends.partition_point(|end| *end < at) as u32 + 1
    }

    pub fn invalid(&self, reason: &str) -> Error {
        self.fault(
            reason,
            "check the quotes and brackets at and above this line",
        )
    }

    fn fault(&self, reason: &str, hint: &str) -> Error {
        Diagnostic::error(format!("invalid HCL: {reason}"))
            .at(Location::line(&self.file.path, self.line(self.at)))
            .hint(hint)
            .into()
    }

    pub fn expected(&mut self, what: &str) -> Error {
        self.skip_space();
        let found = match self.rest().chars().next() {
            None => "the end of the file".to_owned(),
            Some('\n') => "the end of the line".to_owned(),
            Some(c) if c.is_ascii_graphic() => format!("`{c}`"),
            Some(c) => format!("the character U+{:04X}", u32::from(c)),
        };
        self.invalid(&format!("expected {what}, and found {found}"))
    }

    /// An expression from `start` up to here.
    pub fn expr(&self, start: usize, form: Form) -> Expr {
        Expr {
            form,
            span: start..self.at,
            line: self.line(start),
            file: self.file.clone(),
        }
    }

    /// Runs `read` one nesting level deeper, and fails if the nesting is too deep.
    pub fn inside<T>(
        &mut self,
        line_end: LineEnd,
        read: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        if self.depth == MAX_NESTING {
            return Err(self.fault(
                &format!("it nests more than {MAX_NESTING} deep"),
                "move part of it into a local",
            ));
        }
        self.depth += 1;
        let outer = std::mem::replace(&mut self.line_end, line_end);
        let result = read(self);
        self.line_end = outer;
        self.depth -= 1;
        result
    }

    pub fn line_end(&self) -> LineEnd {
        self.line_end
    }

    /// Skips spaces and comments, and returns the position after them.
    pub fn skip_space(&mut self) -> usize {
        self.skip(self.line_end)
    }

    pub fn skip_lines(&mut self) -> usize {
        self.skip(LineEnd::IsSpace)
    }

    fn skip(&mut self, line_end: LineEnd) -> usize {
        loop {
            self.at += match self.bytes() {
                [b' ' | b'\t' | b'\r', ..] => 1,
                [b'\n', ..] if line_end == LineEnd::IsSpace => 1,
                [b'#', ..] | [b'/', b'/', ..] => {
                    self.rest().find('\n').unwrap_or(self.rest().len())
                }
                [b'/', b'*', ..] => match self.rest()[2..].find("*/") {
                    Some(length) => length + 4,
                    None => return self.at,
                },
                _ => return self.at,
            };
        }
    }

    fn bytes(&self) -> &'a [u8] {
        &self.file.text.as_bytes()[self.at..]
    }

    /// Returns the next byte after any spaces and comments, without consuming anything.
    pub fn peek(&mut self) -> Option<u8> {
        let before = self.at;
        self.skip_space();
        let next = self.bytes().first().copied();
        self.at = before;
        next
    }

    /// Consumes a token if it comes next. Otherwise the position does not change, so that a span
    /// ends at its last token.
    pub fn take(&mut self, sign: &str) -> bool {
        let before = self.at;
        self.skip_space();
        // The first byte mostly settles it, and is much cheaper to compare.
        let is_next =
            self.bytes().first() == sign.as_bytes().first() && self.rest().starts_with(sign);
        self.at = if is_next {
            self.at + sign.len()
        } else {
            before
        };
        is_next
    }

    pub fn require(&mut self, sign: &str) -> Result<()> {
        if self.take(sign) {
            Ok(())
        } else {
            Err(self.expected(&format!("`{sign}`")))
        }
    }

    pub fn take_name(&mut self) -> Option<&'a str> {
        let before = self.at;
        self.skip_space();
        let rest = self.rest();
        if !rest.starts_with(|c| is_xid_start(c) || c == '_') {
            self.at = before;
            return None;
        }
        let length = rest
            .find(|c| !is_xid_continue(c) && c != '-')
            .unwrap_or(rest.len());
        self.at += length;
        Some(&rest[..length])
    }

    pub fn require_name(&mut self) -> Result<&'a str> {
        self.take_name().ok_or_else(|| self.expected("a name"))
    }

    pub fn take_keyword(&mut self, keyword: &str) -> bool {
        let before = self.at;
        let is_next = self.take_name() == Some(keyword);
        if !is_next {
            self.at = before;
        }
        is_next
    }

    pub fn take_digits(&mut self) -> bool {
        let length = self.rest().bytes().take_while(u8::is_ascii_digit).count();
        self.at += length;
        length > 0
    }
}
