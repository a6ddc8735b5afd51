//! Patch files, in the form that `git diff` writes and `git apply` reads.

use diffy::patch_set::{FileMode, FileOperation, ParseOptions, PatchSet};

use crate::model::encoding::decode;
use crate::model::files::MemoryFiles;
use crate::model::text::inert;
use crate::model::{ChangeSet, Content, Diagnostic, RelPath, Result};

const NO_FILE: &str = "/dev/null";

/// The patch from one folder's files to another's. Fails unless it gives exactly those again.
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
            _ if old == new => continue,
            _ => String::new(),
        };
        patch += &format!("diff --git a/{name} b/{name}\n{header}");
        if old != new {
            patch += &options.create_patch(old, new).to_string();
        }
    }
    if apply(&patch, before).is_none_or(|applied| applied.digests() != after.digests()) {
        return Diagnostic::error("the edits cannot be written as a patch file")
            .hint("give added files plain names, or keep them as files of your own")
            .fail();
    }
    Ok(patch)
}

/// None if the patch is none, or does not fit.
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
            let executable = old.map_or(entry.new_mode() == Some(&FileMode::Executable), |old| {
                old.executable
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

/// The files with a patch, if they still look as they did before it. None also where they have it
/// already, which the context of lines at the end of a file would not show.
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

/// With any byte-order mark, since a patch must give the same bytes. A file that is not there has
/// no lines.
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
}
