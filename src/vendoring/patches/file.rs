//! Patch files, in the form that `git diff` writes and `git apply` reads.

use std::collections::{BTreeMap, BTreeSet};

use diffy::patch_set::{FileMode, FileOperation, ParseOptions, PatchSet};
use similar::{ChangeTag, DiffOp, DiffTag, MergeRegion, TextDiff, TextMerge};

use crate::interface::is_terraform_file;
use crate::model::files::MemoryFiles;
use crate::model::text::{decode, inert};
use crate::model::{ChangeSet, Content, Diagnostic, Files, RelPath, Result};
use crate::syntax::hcl;

const NO_FILE: &str = "/dev/null";

/// Writes the patch that turns one set of files into another. Fails unless applying the patch
/// reproduces `after` exactly.
pub fn print(reason: &str, before: &MemoryFiles, after: &MemoryFiles) -> Result<String> {
    let mut patch = format!("Subject: {}\n\n", inert(reason));
    for (name, change) in ChangeSet::between(&before.0, &after.0).iter() {
        let old = text_of(name, change.before.as_ref())?;
        let new = text_of(name, change.after.as_ref())?;
        let mode = |content: &Content| {
            if content.executable {
                "100755"
            } else {
                "100644"
            }
        };
        let mut options = diffy::DiffOptions::new();
        options
            .set_original_filename(format!("a/{name}"))
            .set_modified_filename(format!("b/{name}"));
        let header = match (&change.before, &change.after) {
            (None, Some(added)) => {
                options.set_original_filename(NO_FILE);
                format!("new file mode {}\n", mode(added))
            }
            (Some(deleted), None) => {
                options.set_modified_filename(NO_FILE);
                format!("deleted file mode {}\n", mode(deleted))
            }
            (Some(before), Some(after)) if before.executable != after.executable => {
                format!("old mode {}\nnew mode {}\n", mode(before), mode(after))
            }
            _ => String::new(),
        };
        patch += &format!("diff --git a/{name} b/{name}\n{header}");
        if old != new {
            patch += &options.create_patch(old, new).to_string();
        }
    }
    if apply(&patch, before).is_none_or(|applied| applied.0 != after.0) {
        return Diagnostic::error("the edits cannot be written as a patch file")
            .hint("give added files plain names, or keep them as files of your own")
            .fail();
    }
    Ok(patch)
}

/// Applies a patch. Returns `None` if the text is not a patch, or does not apply.
pub fn apply(patch: &str, before: &MemoryFiles) -> Option<MemoryFiles> {
    let mut files = before.clone();
    for entry in PatchSet::parse(patch, ParseOptions::gitdiff()) {
        let entry = entry.ok()?;
        let operation = entry.operation().strip_prefix(1);
        let name = match &operation {
            FileOperation::Create(name)
            | FileOperation::Delete(name)
            | FileOperation::Modify { modified: name, .. } => RelPath::new(name),
            FileOperation::Rename { .. } | FileOperation::Copy { .. } => return None,
        };
        let old = files.0.remove(&name);
        if old.is_some() == operation.is_create() {
            return None;
        }
        let text =
            diffy::apply(text_of(&name, old.as_ref()).ok()?, entry.patch().as_text()?).ok()?;
        if !operation.is_delete() {
            let executable = entry
                .new_mode()
                .map_or(old.is_some_and(|old| old.executable), |mode| {
                    *mode == FileMode::Executable
                });
            files.0.insert(
                name,
                Content {
                    executable,
                    ..Content::plain(text)
                },
            );
        }
    }
    Some(files)
}

/// Applies a patch only if the files still look as they did before it. Returns `None` if the files
/// already contain the change, which context lines alone cannot detect at the end of a file.
pub fn apply_again(patch: &str, files: &MemoryFiles) -> Option<MemoryFiles> {
    for entry in PatchSet::parse(patch, ParseOptions::gitdiff()) {
        let entry = entry.ok()?;
        if let FileOperation::Modify { modified, .. } = entry.operation().strip_prefix(1) {
            let name = RelPath::new(&modified);
            let edit = entry.patch().as_text()?;
            let adds_lines = edit
                .hunks()
                .iter()
                .all(|hunk| hunk.new_range().len() >= hunk.old_range().len());
            if adds_lines
                && diffy::apply(text_of(&name, files.0.get(&name)).ok()?, &edit.reverse()).is_ok()
            {
                return None;
            }
        }
    }
    apply(patch, files)
}

/// Returns a file's text including any byte order mark, because a patch must reproduce the same
/// bytes. A missing file gives empty text.
fn text_of<'a>(name: &RelPath, content: Option<&'a Content>) -> Result<&'a str> {
    let bytes = content.map_or(&[][..], |content| &content.bytes);
    match decode(name, bytes) {
        Ok(text) if !text.contains('\0') => Ok(text),
        _ => Diagnostic::error(format!(
            "{name} is not UTF-8 text, so a patch cannot hold its edit"
        ))
        .hint("save it as UTF-8, or put the file back")
        .fail(),
    }
}

/// A folder's files before and after a patch.
pub struct Edit {
    pub before: MemoryFiles,
    pub after: MemoryFiles,
}

impl Edit {
    /// Merges this edit into `other` with a three-way merge. On failure, returns the files that
    /// conflict.
    pub fn onto(&self, other: &MemoryFiles) -> Result<MemoryFiles, Vec<RelPath>> {
        let names: BTreeSet<&RelPath> = self.before.0.keys().chain(self.after.0.keys()).collect();
        let mut merged = other.clone();
        let mut conflicts = Vec::new();
        for name in names {
            let [before, after, theirs] =
                [&self.before, &self.after, other].map(|files| files.0.get(name));
            let new_mode = before
                .zip(after)
                .filter(|(before, after)| before.executable != after.executable)
                .map(|(_, after)| after.executable);
            let with_mode = |content: Content| Content {
                executable: new_mode
                    .or(theirs.map(|theirs| theirs.executable))
                    .unwrap_or(content.executable),
                ..content
            };
            if is_same(before, after) || is_same(after, theirs) {
                merged
                    .0
                    .extend(theirs.map(|theirs| (name.clone(), with_mode(theirs.clone()))));
                continue;
            }
            merged.0.remove(name);
            if is_same(before, theirs) {
                merged
                    .0
                    .extend(after.map(|after| (name.clone(), with_mode(after.clone()))));
            } else if let (Some(before), Some(after), Some(theirs)) = (before, after, theirs)
                && let Some(content) = lines(name, before, after, theirs)
            {
                merged.0.insert(name.clone(), with_mode(content));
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

    /// Whether this edit is a new attempt at the patch `old`, which no longer applies. That is
    /// assumed if this edit changes one of the same lines, or the lines that `old` conflicts with.
    pub fn remakes(&self, old: &Edit) -> bool {
        let own = self.changed_lines();
        old.changed_lines().iter().any(|line| own.contains(line))
            || self
                .before
                .0
                .keys()
                .any(|name| self.meets_conflict(old, name) == Some(true))
    }

    /// Returns the lines that the edit adds or removes, ignoring lines with only punctuation.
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

/// Whether every Terraform file that parsed in `before` still parses in `after`.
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
    (!merge.is_conflicted()).then(|| Content::plain(merge.to_string()))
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

    fn files(entries: &[(&str, &str)]) -> MemoryFiles {
        entries
            .iter()
            .map(|(name, text)| (RelPath::new(name), Content::plain(text)))
            .collect()
    }

    #[test]
    fn a_patch_gives_the_same_bytes_however_a_file_is_saved() {
        let texts = [
            "",
            "a",
            "a\n",
            "a\r\nb\r\n",
            "\u{feff}a\n",
            "a\rb",
            "-- a\n++ b\n",
            "\n\n",
            "-- \n",
            "diff --git a/x b/x\n",
        ];
        for name in ["main.tf", "a b/ü.tf"] {
            for old in texts {
                let before = files(&[(name, old)]);
                print("why", &before, &files(&[])).unwrap();
                print("why", &files(&[]), &before).unwrap();
                for new in texts.into_iter().filter(|new| *new != old) {
                    let patch = print("--- a\n+++ b", &before, &files(&[(name, new)])).unwrap();
                    assert_eq!(apply(&patch, &before).unwrap().0, files(&[(name, new)]).0);
                }
            }
        }
    }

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
