//! Change sets as unified diffs.

use similar::TextDiff;

use super::page::{BOLD, CYAN, GREEN, PLAIN, Page, RED};
use crate::model::{ChangeSet, Content, RelPath, text};

const NO_FILE: &str = "/dev/null";

pub fn unified(changes: &ChangeSet) -> String {
    let mut diff = String::new();
    for (path, change) in changes.iter() {
        let old = change
            .before
            .as_ref()
            .map_or(NO_FILE.to_owned(), |_| format!("a/{path}"));
        let new = change
            .after
            .as_ref()
            .map_or(NO_FILE.to_owned(), |_| format!("b/{path}"));
        if let Some(before) = text_of(path, change.before.as_ref())
            && let Some(after) = text_of(path, change.after.as_ref())
        {
            let lines = TextDiff::from_lines(before, after);
            diff += &format!("--- {old}\n+++ {new}\n{}", lines.unified_diff());
        } else {
            diff += &format!("Binary files {old} and {new} differ\n");
        }
    }
    diff
}

/// None for a binary file. A file that is not there has no lines.
fn text_of<'a>(path: &RelPath, content: Option<&'a Content>) -> Option<&'a str> {
    let Some(content) = content else {
        return Some("");
    };
    text::decode(path, &content.bytes)
        .ok()
        .filter(|text| !text.contains('\0'))
}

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
