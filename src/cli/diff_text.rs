//! Change sets as unified diffs.

use std::fmt::Write;

use similar::TextDiff;

use super::page::{BOLD, CYAN, GREEN, PLAIN, Page, RED};
use crate::model::{ChangeSet, Content};

pub fn unified(changes: &ChangeSet) -> String {
    let mut diff = String::new();
    for (path, change) in changes.iter() {
        let name = |side: &Option<Content>, prefix: &str| {
            side.as_ref()
                .map_or_else(|| "/dev/null".to_owned(), |_| format!("{prefix}/{path}"))
        };
        let text = |side: &Option<Content>| {
            side.as_ref().map_or(Some(String::new()), |content| {
                crate::model::encoding::decode(path, &content.bytes)
                    .ok()
                    .map(str::to_owned)
                    .filter(|text| !text.contains('\0'))
            })
        };
        let (old, new) = (name(&change.before, "a"), name(&change.after, "b"));
        let _ = match text(&change.before).zip(text(&change.after)) {
            Some((before, after)) => {
                write!(
                    diff,
                    "--- {old}\n+++ {new}\n{}",
                    TextDiff::from_lines(&before, &after).unified_diff()
                )
            }
            None => writeln!(diff, "Binary files {old} and {new} differ"),
        };
    }
    diff
}

pub fn paint(diff: &str, page: &mut Page) {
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
