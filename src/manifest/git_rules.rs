//! The lines that vend adds to a `.gitignore` or `.gitattributes` file in a vendored folder.
//!
//! The lines stand between two marks, and are no part of the file as the lock knows it. Taking them out
//! gives the file's other bytes back exactly.

use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::model::text::printable;
use crate::model::{Content, RelPath};

pub const IGNORE_FILE: &str = ".gitignore";
pub const ATTRIBUTES_FILE: &str = ".gitattributes";

const START: &str = "# Added by vend, so that git keeps the locked files as they are.";
const END: &str = "# End of vend's lines.";

/// Matches the block of lines that vend added, with either kind of line end, since git may have
/// converted them.
static BLOCK: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(&format!(r"(?s-u)(?:\A|\r?\n){START}\r?\n(.*?){END}\r?\n")).ok());

pub fn is_git_rules(file: &RelPath) -> bool {
    [IGNORE_FILE, ATTRIBUTES_FILE].contains(&file.name())
}

/// The file without vend's lines. None if vend's lines are all that it has.
pub fn without_added(content: &Content) -> Option<Content> {
    let Some(block) = BLOCK
        .as_ref()
        .and_then(|pattern| pattern.find(&content.bytes))
    else {
        return Some(content.clone());
    };
    let rest = [
        &content.bytes[..block.start()],
        &content.bytes[block.end()..],
    ]
    .concat();
    (!rest.is_empty() || !block.as_bytes().starts_with(b"#")).then(|| Content {
        bytes: rest.into(),
        executable: content.executable,
    })
}

/// The file with `lines` added to vend's block. The block is at the end of the file, so its rules
/// override the others.
pub fn with_added(old: Option<&Content>, lines: &[String]) -> Content {
    let earlier = old
        .zip(BLOCK.as_ref())
        .and_then(|(old, pattern)| pattern.captures(&old.bytes))
        .map(|found| printable(&found[1]));
    let kept = earlier
        .iter()
        .flat_map(|text| text.lines())
        .filter(|line| !lines.iter().any(|new| new == line));
    let body: String = kept
        .chain(lines.iter().map(String::as_str))
        .flat_map(|line| [line, "\n"])
        .collect();
    let block = format!("{START}\n{body}{END}\n");
    match old.and_then(without_added) {
        Some(own) => Content {
            bytes: [&own.bytes, &b"\n"[..], block.as_bytes()].concat().into(),
            ..own
        },
        None => Content::plain(block),
    }
}

/// The pattern that matches just this path, from the folder of the file that holds the pattern.
pub fn pattern(path: &RelPath) -> String {
    let mut pattern = "/".to_owned();
    for c in path.as_str().chars() {
        match c {
            // A space would end a pattern of `.gitattributes`, and a line cannot hold a line end.
            ' ' => pattern += "[[:space:]]",
            c if c.is_ascii_control() => pattern.push('?'),
            '\\' | '*' | '?' | '[' => pattern.extend(['\\', c]),
            c => pattern.push(c),
        }
    }
    pattern
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn taking_the_lines_out_gives_the_file_back() {
        for own in [
            None,
            Some(""),
            Some("*.zip"),
            Some("*.zip\n"),
            Some("*.zip\r\n\r\n"),
        ] {
            let own = own.map(Content::plain);
            let once = with_added(own.as_ref(), &["!/a.zip".to_owned()]);
            let twice = with_added(Some(&once), &["!/b.zip".to_owned()]);
            assert!(printable(&twice.bytes).contains("\n!/a.zip\n!/b.zip\n"));
            assert_eq!(without_added(&twice), own);
        }
    }
}
