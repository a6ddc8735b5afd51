//! Aligned columns that fit the terminal, and never break a word.
//!
//! A table that is too wide first folds its longest cells within their columns. If that is not
//! enough a matrix turns, and any other table puts its last columns below the others.
//!
//! ```text
//! folded                 turned                  in two tiers
//! vpc  1.0.0 (owes       vpc                     WHEN   STAGE
//!      2, 3 behind)        dev   1.2.0               WHO  WHY
//!                          prod  1.0.0 (owes 2)  12:00  dev
//!                                                    Bot  Add IPv6
//! ```

use std::borrow::Cow;

use anstyle::Style;
use textwrap::WordSplitter;
use unicode_width::UnicodeWidthStr;

use super::page::{BOLD, DIM, PLAIN, Page};
use crate::model::text::inert;

const COLUMN_GAP: usize = 2;
const TIER_INDENT: usize = 4;
/// Text that is folded narrower than this is hard to read.
const NARROWEST_FOLD: usize = 18;
const DASH: &str = "-";

#[derive(Clone)]
pub struct Cell {
    style: Style,
    text: String,
    may_fold: bool,
}

pub fn styled(style: Style, text: impl ToString) -> Cell {
    Cell {
        style,
        text: inert(&text.to_string()),
        may_fold: true,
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
        styled(DIM, DASH)
    }

    pub fn dimmed(self) -> Self {
        Self { style: DIM, ..self }
    }

    /// Keeps the cell on one line. This is for commands, which the user will copy.
    pub fn unfolded(self) -> Self {
        Self {
            may_fold: false,
            ..self
        }
    }

    fn width(&self) -> usize {
        self.text.width()
    }

    fn least_width(&self) -> usize {
        if !self.may_fold {
            return self.width();
        }
        let longest_word = self.text.split(' ').map(str::width).max().unwrap_or(0);
        longest_word.max(NARROWEST_FOLD).min(self.width())
    }

    fn lines(&self, width: usize) -> Vec<Cow<'_, str>> {
        if self.width() <= width || !self.may_fold {
            return vec![Cow::Borrowed(&self.text)];
        }
        let options = textwrap::Options::new(width)
            .break_words(false)
            .word_splitter(WordSplitter::NoHyphenation);
        textwrap::wrap(&self.text, options)
    }
}

#[derive(Default)]
pub struct Table {
    indent: usize,
    rows: Vec<Vec<Cell>>,
    is_matrix: bool,
}

impl Table {
    pub fn with_header(titles: impl IntoIterator<Item = impl ToString>) -> Self {
        let mut table = Self::default();
        table.row(titles.into_iter().map(|title| styled(BOLD, title)));
        table
    }

    /// A table with a row for each component and a column for each stage. If it is too wide, it is
    /// printed with the stages as rows.
    pub fn matrix(titles: impl IntoIterator<Item = impl ToString>) -> Self {
        Self {
            is_matrix: true,
            ..Self::with_header(titles)
        }
    }

    /// An indented table without a header, for rows that belong to the line above them.
    pub fn indented() -> Self {
        Self {
            indent: 2,
            ..Self::default()
        }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = Cell>) {
        self.rows.push(cells.into_iter().collect());
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn write(&self, page: &mut Page) {
        let room = page.width.unwrap_or(usize::MAX).saturating_sub(self.indent);
        if let Some(widths) = self.widths_within(room) {
            for row in &self.rows {
                write_row(row, &widths, self.indent, page);
            }
        } else if self.is_matrix {
            self.write_turned(page);
        } else {
            self.write_in_tiers(room, page);
        }
    }

    fn widths(&self, measure: fn(&Cell) -> usize) -> Vec<usize> {
        let mut widths = Vec::new();
        for row in &self.rows {
            widths.resize(widths.len().max(row.len()), 0);
            for (width, cell) in widths.iter_mut().zip(row) {
                *width = measure(cell).max(*width);
            }
        }
        widths
    }

    /// Narrows the widest columns until all fit. None if they cannot.
    fn widths_within(&self, room: usize) -> Option<Vec<usize>> {
        let mut widths = self.widths(Cell::width);
        if span(&widths) <= room {
            return Some(widths);
        }
        let least = self.widths(Cell::least_width);
        while span(&widths) > room {
            let widest = (0..widths.len())
                .filter(|column| widths[*column] > least[*column])
                .max_by_key(|column| widths[*column])?;
            widths[widest] -= 1;
        }
        Some(widths)
    }

    fn write_turned(&self, page: &mut Page) {
        let Some((header, rows)) = self.rows.split_first() else {
            return;
        };
        for row in rows {
            page.line(BOLD, &row[0].text);
            let mut below = Self::indented();
            for (title, cell) in header.iter().zip(row).skip(1) {
                if cell.text != DASH {
                    below.row([plain(&title.text), cell.clone()]);
                }
            }
            below.write(page);
        }
    }

    fn write_in_tiers(&self, room: usize, page: &mut Page) {
        let mut widths = self.widths(Cell::width);
        while widths.len() > 1 && span(&widths) > room {
            widths.pop();
        }
        if let [only] = widths.as_mut_slice() {
            *only = room.min(*only);
        }
        for row in &self.rows {
            let (upper, lower) = row.split_at(widths.len().min(row.len()));
            write_row(upper, &widths, self.indent, page);
            let room = room.saturating_sub(TIER_INDENT);
            write_running(lower, self.indent + TIER_INDENT, room, page);
        }
    }
}

/// The width of columns side by side.
fn span(widths: &[usize]) -> usize {
    widths.iter().sum::<usize>() + COLUMN_GAP * widths.len().saturating_sub(1)
}

fn write_row(row: &[Cell], widths: &[usize], indent: usize, page: &mut Page) {
    let folded: Vec<_> = row
        .iter()
        .zip(widths)
        .map(|(cell, width)| cell.lines(*width))
        .collect();
    for line in 0..folded.iter().map(Vec::len).max().unwrap_or(1) {
        // Padding is written only before text, so that no line ends in spaces.
        let mut padding = indent;
        for ((cell, lines), width) in row.iter().zip(&folded).zip(widths) {
            let text = lines.get(line).map_or("", AsRef::as_ref);
            if !text.is_empty() {
                page.put(PLAIN, " ".repeat(padding)).put(cell.style, text);
                padding = 0;
            }
            padding += width.saturating_sub(text.width()) + COLUMN_GAP;
        }
        page.newline();
    }
}

/// Prints cells one after another without columns, wrapping onto as many lines as they need.
fn write_running(cells: &[Cell], indent: usize, room: usize, page: &mut Page) {
    let mut used = 0;
    for cell in cells.iter().filter(|cell| !cell.text.is_empty()) {
        let foldable = styled(cell.style, &cell.text);
        for text in foldable.lines(room) {
            if used > 0 && used + COLUMN_GAP + text.width() > room {
                page.newline();
                used = 0;
            }
            let gap = if used == 0 { 0 } else { COLUMN_GAP };
            let padding = if used == 0 { indent } else { gap };
            page.put(PLAIN, " ".repeat(padding)).put(cell.style, &text);
            used += gap + text.width();
        }
    }
    if used > 0 {
        page.newline();
    }
}
