//! Text for people. All of it passes through here, where control characters from users' files are
//! made inert.

use std::fmt::Write;

use anstyle::{AnsiColor, Style};
use unicode_width::UnicodeWidthStr;

use crate::model::Diagnostic;
use crate::model::text::inert;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const CYAN: Style = AnsiColor::Cyan.on_default();

pub type Cell = (Style, String);

pub fn plain(text: impl ToString) -> Cell {
    (PLAIN, text.to_string())
}

/// A cell that shows a dash for nothing.
pub fn or_dash(value: Option<impl ToString>) -> Cell {
    value.map_or_else(|| (DIM, "-".to_owned()), plain)
}

#[derive(Default)]
pub struct Page(String);

impl Page {
    pub fn styled(&self) -> &str {
        &self.0
    }

    pub fn put(&mut self, style: Style, text: &str) -> &mut Self {
        // Tabs are harmless, and diffs need theirs.
        let text = text.split('\t').map(inert).collect::<Vec<_>>().join("\t");
        let _ = write!(self.0, "{style}{text}{style:#}");
        self
    }

    pub fn line(&mut self, style: Style, text: &str) -> &mut Self {
        self.put(style, text).blank()
    }

    pub fn blank(&mut self) -> &mut Self {
        self.0.push('\n');
        self
    }

    /// A diagnostic's place, details and hints.
    pub fn context(&mut self, diagnostic: &Diagnostic) {
        if let Some(place) = &diagnostic.location {
            self.put(CYAN, "  --> ").line(PLAIN, &place.to_string());
        }
        self.advice(diagnostic);
    }

    pub fn advice(&mut self, diagnostic: &Diagnostic) {
        for detail in &diagnostic.details {
            self.line(PLAIN, &format!("      {detail}"));
        }
        for hint in &diagnostic.hints {
            self.put(CYAN, "  hint: ").line(PLAIN, hint);
        }
    }

    /// Aligned columns, under a header unless that is empty.
    pub fn table(
        &mut self,
        indent: usize,
        header: &[&str],
        rows: impl IntoIterator<Item = Vec<Cell>>,
    ) -> &mut Self {
        let header = (!header.is_empty()).then(|| {
            header
                .iter()
                .map(|title| (BOLD, (*title).to_owned()))
                .collect()
        });
        let rows: Vec<Vec<Cell>> = header
            .into_iter()
            .chain(rows)
            .map(|row: Vec<Cell>| {
                row.into_iter()
                    .map(|(style, text)| (style, inert(&text)))
                    .collect()
            })
            .collect();
        let mut widths = Vec::new();
        for row in &rows {
            widths.resize(widths.len().max(row.len()), 0);
            widths
                .iter_mut()
                .zip(row)
                .for_each(|(width, (_, text))| *width = text.width().max(*width));
        }
        for row in &rows {
            let mut padding = indent;
            for ((style, text), width) in row.iter().zip(&widths) {
                if !text.is_empty() {
                    let _ = write!(self.0, "{:padding$}{style}{text}{style:#}", "");
                    padding = 0;
                }
                padding += width - text.width() + 2;
            }
            self.blank();
        }
        self
    }
}
