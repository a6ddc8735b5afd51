//! Text for people. All of it passes through here, where control characters from users' files are
//! made inert.

use std::fmt::Display;

use anstyle::{AnsiColor, Style};

use crate::model::Diagnostic;
use crate::model::text::inert;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const CYAN: Style = AnsiColor::Cyan.on_default();

/// Styled text on its way to the terminal.
#[derive(Default)]
pub struct Page {
    text: String,
    /// How many columns tables may take. None if the output is not a terminal.
    pub width: Option<usize>,
}

impl Page {
    pub fn with_width(width: Option<usize>) -> Self {
        Self {
            text: String::new(),
            width,
        }
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Adds to the current line.
    pub fn put(&mut self, style: Style, text: impl Display) -> &mut Self {
        // Tabs are harmless, and diffs need theirs.
        let pieces: Vec<String> = text.to_string().split('\t').map(inert).collect();
        self.text += &format!("{style}{}{style:#}", pieces.join("\t"));
        self
    }

    pub fn line(&mut self, style: Style, text: impl Display) {
        self.put(style, text).newline();
    }

    pub fn newline(&mut self) {
        self.text.push('\n');
    }

    pub fn heading(&mut self, text: &str) {
        self.newline();
        self.line(BOLD, text);
    }

    /// Unstyled text that may have several lines.
    pub fn paragraph(&mut self, text: &str) {
        for line in text.lines() {
            self.line(PLAIN, line);
        }
    }

    /// Prints the lines below a diagnostic's message: its place, details and hints.
    pub fn explain(&mut self, diagnostic: &Diagnostic) {
        if let Some(place) = &diagnostic.location {
            self.put(CYAN, "  --> ").line(PLAIN, place);
        }
        self.details_and_hints(diagnostic);
    }

    pub fn details_and_hints(&mut self, diagnostic: &Diagnostic) {
        for detail in &diagnostic.details {
            self.line(PLAIN, format!("      {detail}"));
        }
        for hint in &diagnostic.hints {
            self.put(CYAN, "  hint: ").line(PLAIN, hint);
        }
    }
}
