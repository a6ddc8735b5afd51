//! Lets a patch file survive the tools that strip trailing whitespace and fix line ends.
//!
//! Whitespace at the end of a line matters in a patch, and so does an empty last line. So a patch file ends
//! with a line that records all such whitespace, as in `Line-Ends: 20=7,9`, which says that lines 7 and 9
//! end in a space. `git apply` skips that line.

use std::collections::BTreeMap;

use crate::model::Digest;
use crate::model::text::printable;

const RECORD: &str = "Line-Ends:";

/// A patch has at most this many lines of context at its end.
const CONTEXT_LINES: usize = 3;

/// The text of the file that holds a patch.
pub fn to_file(patch: &str) -> String {
    let mut numbers: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for (line, number) in patch.split('\n').zip(1_usize..) {
        let end = &line[line.trim_end().len()..];
        if !end.is_empty() {
            numbers
                .entry(hex::encode(end))
                .or_default()
                .push(number.to_string());
        }
    }
    let record: String = numbers
        .iter()
        .map(|(end, lines)| format!(" {end}={}", lines.join(",")))
        .collect();
    format!("{patch}{RECORD}{record}\n")
}

/// The patch that a file holds, with any stripped whitespace put back. None if the file was locked
/// with another `digest`, which means that more than such whitespace has changed.
pub fn from_file(text: &str, digest: Digest) -> Option<String> {
    // A patch file that a lock of format 2 names has no record, and may have lost empty lines at its end.
    let repairs = (0..=CONTEXT_LINES).map(|lost| as_recorded(text) + &"\n".repeat(lost));
    let whole = std::iter::once(text.to_owned())
        .chain(repairs)
        .find(|text| Digest::of(text) == digest)?;
    let end = whole
        .rfind(&format!("\n{RECORD}"))
        .map_or(whole.len(), |at| at + 1);
    Some(whole[..end].to_owned())
}

fn as_recorded(text: &str) -> String {
    let mut lines: Vec<String> = text
        .trim_end()
        .split('\n')
        .map(|line| line.trim_end().to_owned())
        .collect();
    let record = lines
        .last()
        .and_then(|last| last.strip_prefix(RECORD))
        .unwrap_or_default()
        .to_owned();
    for (end, numbers) in record.split(' ').filter_map(|entry| entry.split_once('=')) {
        let end = printable(&hex::decode(end).unwrap_or_default());
        for index in numbers
            .split(',')
            .filter_map(|number| number.parse::<usize>().ok()?.checked_sub(1))
        {
            if let Some(line) = lines.get_mut(index) {
                *line += &end;
            }
        }
    }
    lines.join("\n") + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fixed(text: &str) -> String {
        text.trim_end()
            .lines()
            .map(str::trim_end)
            .collect::<Vec<_>>()
            .join("\n")
            + "\n"
    }

    #[test]
    fn a_patch_comes_back_whole_unless_more_than_line_ends_changed() {
        for hunk in ["-a\n+b\n", "-a\n+b\n\n\n", " x\t\n-a \r\n+b \r\n \r\n"] {
            let patch = format!("Subject: x\n\ndiff --git a/f b/f\n{hunk}");
            let file = to_file(&patch);
            for saved in [
                file.clone(),
                fixed(&file),
                file.replace('\n', "\r\n"),
                file.trim_end().to_owned(),
            ] {
                assert_eq!(from_file(&saved, Digest::of(&file)).as_ref(), Some(&patch));
                assert_eq!(
                    from_file(&saved.replace("+b", "+c"), Digest::of(&file)),
                    None
                );
            }
        }
    }

    #[test]
    fn a_patch_with_no_record_gets_its_empty_context_back() {
        let patch = "Subject: x\n\ndiff --git a/f b/f\n\n-a\n+b\n\n";
        assert_eq!(from_file(&fixed(patch), Digest::of(patch)).unwrap(), patch);
    }
}
