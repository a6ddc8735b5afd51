//! Aligned columns.

use anstyle::Style;
use unicode_width::UnicodeWidthStr;

use super::page::{BOLD, DIM, PLAIN, Page};
use crate::model::text::inert;

const COLUMN_GAP: usize = 2;

/// One field of a table.
pub struct Cell {
    style: Style,
    text: String,
}

pub fn styled(style: Style, text: impl ToString) -> Cell {
    Cell {
        style,
        text: inert(&text.to_string()),
    }
}

pub fn plain(text: impl ToString) -> Cell {
    styled(PLAIN, text)
}

/// A cell that shows a dash for nothing.
pub fn or_dash(value: Option<impl ToString>) -> Cell {
    value.map_or_else(Cell::dash, plain)
}

impl Cell {
    pub fn dash() -> Self {
        styled(DIM, "-")
    }

    pub fn dimmed(self) -> Self {
        Self { style: DIM, ..self }
    }
}

/// Rows whose cells line up.
#[derive(Default)]
pub struct Table {
    indent: usize,
    rows: Vec<Vec<Cell>>,
}

impl Table {
    pub fn with_header(titles: impl IntoIterator<Item = impl ToString>) -> Self {
        let mut table = Self::default();
        table.row(titles.into_iter().map(|title| styled(BOLD, title)));
        table
    }

    /// For rows that stand below a line of text.
    pub fn indented() -> Self {
        Self {
            indent: 2,
            rows: Vec::new(),
        }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = Cell>) {
        self.rows.push(cells.into_iter().collect());
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn write(&self, page: &mut Page) {
        let widths = self.widths();
        for row in &self.rows {
            // Padding is written only before text, so that no line ends in spaces.
            let mut padding = self.indent;
            for (cell, width) in row.iter().zip(&widths) {
                if !cell.text.is_empty() {
                    page.put(PLAIN, " ".repeat(padding))
                        .put(cell.style, &cell.text);
                    padding = 0;
                }
                padding += width - cell.text.width() + COLUMN_GAP;
            }
            page.newline();
        }
    }

    fn widths(&self) -> Vec<usize> {
        let mut widths = Vec::new();
        for row in &self.rows {
            widths.resize(widths.len().max(row.len()), 0);
            for (width, cell) in widths.iter_mut().zip(row) {
                *width = cell.text.width().max(*width);
            }
        }
        widths
    }
}
