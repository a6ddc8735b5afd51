//! Colours a unified diff.

use super::page::{BOLD, CYAN, GREEN, PLAIN, Page, RED};

pub fn write(diff: &str, page: &mut Page) {
    for line in diff.lines() {
        let style = match line.as_bytes() {
            [b'-', b'-', b'-', b' ', ..] | [b'+', b'+', b'+', b' ', ..] => BOLD,
            [b'-', ..] => RED,
            [b'+', ..] => GREEN,
            [b'@', ..] => CYAN,
            _ => PLAIN,
        };
        page.line(style, line);
    }
}
