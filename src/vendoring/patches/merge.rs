//! Carries an edit over to files that upstream has changed too.

use std::collections::{BTreeMap, BTreeSet};

use similar::{ChangeTag, DiffOp, DiffTag, MergeRegion, TextDiff, TextMerge};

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
        // A block that the edit takes out may have moved to another file.
        let deleted = &declared(&self.before).into_keys().collect::<BTreeSet<_>>()
            - &declared(&self.after).into_keys().collect();
        conflicts.extend(
            declared(&merged)
                .into_iter()
                .filter(|(block, _)| deleted.contains(block))
                .map(|(_, file)| file),
        );
        conflicts.sort();
        conflicts.dedup();
        if conflicts.is_empty() {
            Ok(merged)
        } else {
            Err(conflicts)
        }
    }

    /// Whether this edit makes `old` again, where that did not fit the files before this one: it changes
    /// one of the same lines, or lines that `old` conflicts with.
    pub fn remakes(&self, old: &Edit) -> bool {
        let own = self.changed_lines();
        old.changed_lines().iter().any(|line| own.contains(line))
            || self
                .before
                .0
                .keys()
                .any(|name| self.meets_conflict(old, name) == Some(true))
    }

    /// Those that are added or taken away, and hold a word.
    fn changed_lines(&self) -> BTreeSet<String> {
        let mut lines = BTreeSet::new();
        for name in self.before.0.keys().chain(self.after.0.keys()) {
            let [before, after] =
                [&self.before, &self.after].map(|files| text(files, name).unwrap_or_default());
            let diff = TextDiff::from_lines(before, after);
            let changed = diff
                .iter_all_changes()
                .filter(|change| change.tag() != ChangeTag::Equal);
            lines.extend(changed.map(|change| change.value().trim().to_owned()));
        }
        lines.retain(|line| line.contains(char::is_alphanumeric));
        lines
    }

    fn meets_conflict(&self, old: &Edit, name: &RelPath) -> Option<bool> {
        let theirs = text(&self.before, name)?;
        let merge =
            TextMerge::from_lines(text(&old.before, name)?, text(&old.after, name)?, theirs);
        let diff = TextDiff::from_lines(theirs, text(&self.after, name)?);
        let mut edited = diff
            .ops()
            .iter()
            .filter(|op| op.tag() != DiffTag::Equal)
            .map(DiffOp::old_range);
        Some(edited.any(|own| {
            merge
                .conflicts()
                .map(MergeRegion::theirs_range)
                .any(|other| own.start <= other.end && other.start <= own.end)
        }))
    }
}

fn text<'f>(files: &'f MemoryFiles, name: &RelPath) -> Option<&'f str> {
    decode(name, &files.0.get(name)?.bytes).ok()
}

/// Whether Terraform can read all that it could in `before`.
pub fn stays_valid(before: &MemoryFiles, after: &MemoryFiles) -> bool {
    after
        .0
        .keys()
        .filter(|name| is_terraform_file(name))
        .all(|name| parses(after, name) || !parses(before, name))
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

/// The file of each block that has a name, by its folder, kind and labels.
fn declared(files: &MemoryFiles) -> BTreeMap<String, RelPath> {
    let mut found = BTreeMap::new();
    for name in files.0.keys().filter(|name| is_terraform_file(name)) {
        if let Ok(Some(file)) = hcl::read(files, name) {
            for block in file.blocks.iter().filter(|block| !block.labels.is_empty()) {
                found.insert(
                    format!("{} {} {:?}", name.parent(), block.kind, block.labels),
                    name.clone(),
                );
            }
        }
    }
    found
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
