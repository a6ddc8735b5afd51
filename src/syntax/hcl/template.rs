//! Quoted strings and heredocs, with their interpolations and directives.

use super::cursor::{Cursor, LineEnd};
use super::{Expr, Form};
use crate::model::Result;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum End<'a> {
    Quote,
    Marker(&'a str),
    File,
}

impl Cursor<'_> {
    /// Parses a quoted string whose opening quote, at `start`, has been consumed.
    pub fn quoted(&mut self, start: usize) -> Result<Expr> {
        let parts = self.parts(End::Quote)?;
        self.at += 1;
        Ok(self.expr(start, joined(parts)))
    }

    pub fn heredoc(&mut self, start: usize) -> Result<Expr> {
        let is_indented = self.take("-");
        let marker = self.require_name()?;
        let Some(line_end) = ["\n", "\r\n"]
            .into_iter()
            .find(|end| self.rest().starts_with(end))
        else {
            return Err(self.expected("the end of the line"));
        };
        self.at += line_end.len();
        let first = self.at;
        let mut parts = self.parts(End::Marker(marker))?;
        if is_indented {
            self.unindent(first, &mut parts);
        }
        self.at += self.rest().lines().next().unwrap_or_default().len();
        Ok(self.expr(start, joined(parts)))
    }

    fn unindent(&self, first: usize, parts: &mut [Expr]) {
        let lines = self.file.text[first..self.at]
            .lines()
            .filter(|line| !line.trim().is_empty());
        let indent = lines
            .map(|line| line.chars().take_while(|c| c.is_whitespace()).count())
            .min()
            .unwrap_or(0);
        for part in parts {
            let starts_a_line = self.file.text[..part.span.start].ends_with('\n');
            let Form::Text(text) = &mut part.form else {
                continue;
            };
            let mut kept = String::new();
            for (index, line) in text.split_inclusive('\n').enumerate() {
                let is_blank = line.ends_with('\n') && line.trim().is_empty();
                let cut = if (index > 0 || starts_a_line) && !is_blank {
                    indent
                } else {
                    0
                };
                kept.extend(line.chars().skip(cut));
            }
            *text = kept;
        }
    }

    fn is_at(&self, end: End<'_>) -> bool {
        match end {
            End::Quote => self.rest().starts_with('"'),
            End::Marker(marker) => {
                self.file.text[..self.at].ends_with('\n')
                    && self
                        .rest()
                        .lines()
                        .next()
                        .is_some_and(|line| line.trim() == marker)
            }
            End::File => self.rest().is_empty(),
        }
    }

    /// Parses the parts of a string up to its end marker, and does not consume the marker.
    pub fn parts(&mut self, end: End<'_>) -> Result<Vec<Expr>> {
        let mut parts = Vec::new();
        while !self.is_at(end) {
            let start = self.at;
            if self.is_at_opening() {
                self.inside(LineEnd::IsSpace, |cursor| cursor.braces(&mut parts))?;
                continue;
            }
            let mut text = String::new();
            while !self.is_at(end) && !self.is_at_opening() {
                self.literal(end, &mut text)?;
            }
            parts.push(self.expr(start, Form::Text(text)));
        }
        Ok(parts)
    }

    fn is_at_opening(&self) -> bool {
        matches!(self.rest().as_bytes(), [b'$' | b'%', b'{', ..])
    }

    /// Takes one escape, or a run of plain text.
    fn literal(&mut self, end: End<'_>, text: &mut String) -> Result<()> {
        let rest = self.rest();
        let length = match rest.as_bytes() {
            [] | [b'\n', ..] if end == End::Quote => {
                return Err(self.invalid("a quoted string does not end on its line"));
            }
            [] => return Err(self.invalid("a heredoc does not end")),
            [b'\\', ..] if end == End::Quote => {
                text.push(self.escape()?);
                return Ok(());
            }
            [b'$', b'$', b'{', ..] | [b'%', b'%', b'{', ..] => {
                self.at += 1;
                2
            }
            bytes => bytes
                .iter()
                .position(|byte| b"$%\"\\\n".contains(byte))
                .unwrap_or(bytes.len())
                .max(1),
        };
        text.push_str(&self.rest()[..length]);
        self.at += length;
        Ok(())
    }

    fn escape(&mut self) -> Result<char> {
        let rest = self.rest();
        let by_number = |length| {
            Some((
                char::from_u32(u32::from_str_radix(rest.get(2..length)?, 16).ok()?)?,
                length,
            ))
        };
        let found = match rest.as_bytes().get(1) {
            Some(b'n') => Some(('\n', 2)),
            Some(b'r') => Some(('\r', 2)),
            Some(b't') => Some(('\t', 2)),
            Some(b'"') => Some(('"', 2)),
            Some(b'\\') => Some(('\\', 2)),
            Some(b'u') => by_number(6),
            Some(b'U') => by_number(10),
            _ => None,
        };
        let (character, length) =
            found.ok_or_else(|| self.invalid("a backslash starts no escape here"))?;
        self.at += length;
        Ok(character)
    }

    /// Parses one `${…}` interpolation or `%{…}` directive into `parts`. A directive, or a `~` that strips spaces, leaves the text
    /// unknown.
    fn braces(&mut self, parts: &mut Vec<Expr>) -> Result<()> {
        let start = self.at;
        let is_directive = self.rest().starts_with('%');
        self.at += 2;
        let strips_before = self.take("~");
        if is_directive {
            match self.require_name()? {
                "if" => _ = self.expression()?,
                "for" => _ = self.loop_head()?,
                "else" | "endif" | "endfor" => {}
                other => {
                    return Err(self.invalid(&format!("`{other}` is not a template directive")));
                }
            }
        } else {
            parts.push(self.expression()?);
        }
        let strips_after = self.take("~");
        self.require("}")?;
        if is_directive || strips_before || strips_after {
            parts.push(self.expr(start, Form::Other));
        }
        Ok(())
    }
}

/// Combines the parts of a string. A single piece of text becomes a plain string, and anything else
/// a template.
pub fn joined(mut parts: Vec<Expr>) -> Form {
    match parts.as_mut_slice() {
        [] => Form::Text(String::new()),
        [
            Expr {
                form: Form::Text(text),
                ..
            },
        ] => Form::Text(std::mem::take(text)),
        _ => Form::Template(parts),
    }
}
