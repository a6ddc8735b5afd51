//! Blocks and attributes.

use std::collections::HashSet;
use std::sync::Arc;

use super::cursor::{Cursor, LineEnd};
use super::{Block, SourceFile};
use crate::model::Result;

pub fn parse(file: &Arc<SourceFile>) -> Result<Block> {
    let mut cursor = Cursor::new(file);
    let mut whole = Block {
        line: 1,
        span: 0..file.text.len(),
        ..Block::default()
    };
    cursor.body(&mut whole)?;
    if cursor.rest().is_empty() {
        Ok(whole)
    } else {
        Err(cursor.expected("a name"))
    }
}

impl Cursor<'_> {
    /// Reads up to a closing brace or the end of the file.
    fn body(&mut self, block: &mut Block) -> Result<()> {
        let mut names = HashSet::new();
        loop {
            let start = self.skip_lines();
            if self.rest().is_empty() || self.rest().starts_with('}') {
                return Ok(());
            }
            let name = self.require_name()?;
            if !self.take("=") {
                block.blocks.push(self.block(name, start)?);
            } else if names.insert(name) {
                block.attributes.push((name.to_owned(), self.expression()?));
            } else {
                return Err(self.invalid(&format!("`{name}` is set twice")));
            }
            if !self.take("\n") && self.skip_space() < self.file.text.len() {
                return Err(self.expected("the end of the line"));
            }
        }
    }

    fn block(&mut self, kind: &str, start: usize) -> Result<Block> {
        let mut block = Block {
            kind: kind.to_owned(),
            line: self.line(start),
            ..Block::default()
        };
        while !self.take("{") {
            block.labels.push(self.label()?);
        }
        if self.take("\n") {
            self.inside(LineEnd::Ends, |cursor| cursor.body(&mut block))?;
        } else if let Some(name) = self.take_name() {
            self.require("=")?;
            block.attributes.push((name.to_owned(), self.expression()?));
        }
        self.require("}")?;
        block.span = start..self.at;
        Ok(block)
    }

    fn label(&mut self) -> Result<String> {
        if let Some(name) = self.take_name() {
            return Ok(name.to_owned());
        }
        let start = self.skip_space();
        if !self.take("\"") {
            return Err(self.expected("`=`, a label or `{`"));
        }
        let label = self.quoted(start)?;
        label
            .text()
            .map(str::to_owned)
            .ok_or_else(|| self.invalid("a label cannot be a template"))
    }
}
