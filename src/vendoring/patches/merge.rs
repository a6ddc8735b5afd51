//! Carries an edit over to files that upstream has changed too.

use std::collections::BTreeSet;

use similar::TextMerge;

use crate::interface::is_terraform_file;
use crate::model::encoding::decode;
use crate::model::files::MemoryFiles;
use crate::model::{Content, Files, RelPath};
use crate::syntax::hcl;

/// A folder's files before and after a patch.
pub struct Edit {
    pub before: MemoryFiles,
    pub after: MemoryFiles,
}

impl Edit {
    /// `other` with this edit, or else the files in which the two conflict.
    pub fn onto(&self, other: &MemoryFiles) -> Result<MemoryFiles, Vec<RelPath>> {
        let names: BTreeSet<&RelPath> = self.before.0.keys().chain(self.after.0.keys()).collect();
        let mut merged = other.clone();
        let mut conflicts = Vec::new();
        for name in names {
            let [before, after, theirs] =
                [&self.before, &self.after, other].map(|files| files.0.get(name));
            if is_same(before, after) || is_same(after, theirs) {
                continue;
            }
            merged.0.remove(name);
            if is_same(before, theirs) {
                merged
                    .0
                    .extend(after.map(|after| (name.clone(), after.clone())));
            } else if let (Some(before), Some(after), Some(theirs)) = (before, after, theirs)
                && let Some(content) = lines(name, before, after, theirs)
            {
                merged.0.insert(name.clone(), content);
            } else {
                conflicts.push(name.clone());
            }
            // Edits to different lines can clash too, as when both set one argument.
            if is_terraform_file(name)
                && !parses(&merged, name)
                && parses(other, name)
                && parses(&self.after, name)
            {
                conflicts.push(name.clone());
            }
        }
        if conflicts.is_empty() {
            Ok(merged)
        } else {
            Err(conflicts)
        }
    }
}

fn is_same(one: Option<&Content>, other: Option<&Content>) -> bool {
    one.map(|content| &content.bytes) == other.map(|content| &content.bytes)
}

fn lines(name: &RelPath, before: &Content, after: &Content, theirs: &Content) -> Option<Content> {
    let [base, ours, other] =
        [before, after, theirs].map(|content| decode(name, &content.bytes).ok());
    let merge = TextMerge::from_lines(base?, ours?, other?);
    (!merge.is_conflicted()).then(|| Content {
        executable: theirs.executable,
        ..Content::plain(merge.to_string())
    })
}

fn parses(files: &dyn Files, name: &RelPath) -> bool {
    hcl::read(files, name).is_ok_and(|file| file.is_none_or(|file| !file.repeats_itself()))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One file whose lines are the words, or none for `-`.
    fn file(words: &str) -> MemoryFiles {
        let text = format!("{}\n", words.replace(' ', "\n"));
        (words != "-")
            .then(|| (RelPath::new("f"), Content::plain(text)))
            .into_iter()
            .collect()
    }

    #[test]
    fn an_edit_follows_unless_upstream_changed_the_same_lines() {
        for (before, after, theirs, expected) in [
            ("a b c", "A b c", "a b c", Some("A b c")),
            ("a b c", "A b c", "a b C", Some("A b C")),
            ("a b c", "A b c", "A b C", Some("A b C")),
            ("a b c", "A b c", "x b c", None),
            ("a", "A", "-", None),
            ("a", "-", "a", Some("-")),
            ("a", "-", "b", None),
            ("-", "a", "-", Some("a")),
            ("-", "a", "b", None),
        ] {
            let edit = Edit {
                before: file(before),
                after: file(after),
            };
            assert_eq!(
                edit.onto(&file(theirs)).ok().map(|files| files.0),
                expected.map(|words| file(words).0),
                "{before} / {after} / {theirs}"
            );
        }
    }
}
