//! What the user has changed in a version's folder.

use super::VersionFolder;
use crate::git::Repo;
use crate::interface::is_terraform_file;
use crate::manifest::COMPONENT_MANIFESTS;
use crate::model::files::MemoryFiles;
use crate::model::generated::{is_generated, is_redirection};
use crate::model::text::list;
use crate::model::{Content, Diagnostic, Files, RelPath, Result};
use crate::policy::own_files;
use crate::vendoring::Draft;

/// The folder's vendored files as they are now, and the files that the edit added.
pub fn edited_files(
    draft: &Draft<'_>,
    folder: &VersionFolder,
    locked: &MemoryFiles,
) -> Result<MemoryFiles> {
    let mut edited = MemoryFiles::default();
    for name in locked.0.keys().cloned().chain(added_files(draft, folder)?) {
        let content = draft.files().read(&folder.dir.join(name.as_str()))?;
        let content = content.map(|content| with_line_ends_of(locked.0.get(&name), &name, content));
        edited.0.extend(content.map(|content| (name, content)));
    }
    draft
        .snapshot
        .project
        .observer
        .notice_all(left_out(draft, folder, &edited)?);
    Ok(edited)
}

/// A file that was committed, or that another version has too, is one of the user's own. Where the
/// folder is not committed, that cannot be told, and all are.
fn added_files(draft: &Draft<'_>, folder: &VersionFolder) -> Result<Vec<RelPath>> {
    let project = draft.snapshot.project;
    let head = project.repo().map_or(Ok(None), Repo::head_files)?;
    let Some(head) = head.filter(|head| head.is_dir(&folder.dir)) else {
        return Ok(Vec::new());
    };
    let files = draft.files();
    let versions = draft.lock.versions_of(&folder.component);
    let is_own_elsewhere = |name: &RelPath| {
        versions
            .iter()
            .filter(|(dir, _)| **dir != folder.dir)
            .any(|(dir, _)| {
                let file = dir.join(name.as_str());
                files.is_file(&file) && draft.lock.owner(&file).is_none()
            })
    };
    let own = own_files::list(project, &files, &draft.lock, &folder.dir)?;
    let new = own
        .iter()
        .filter(|file| !head.is_file(file))
        .map(|file| file.seen_from(&folder.dir));
    Ok(new
        .filter(|name| {
            !is_own_elsewhere(name)
                && !COMPONENT_MANIFESTS.contains(&name.as_str())
                && !name.name().starts_with('.')
        })
        .collect())
}

/// Git or an editor may have converted them, which is no edit.
fn with_line_ends_of(original: Option<&Content>, name: &RelPath, edited: Content) -> Content {
    let (Some(Ok(old)), Ok(new)) = (
        original.map(|original| original.text(name)),
        edited.text(name),
    ) else {
        return edited;
    };
    match (old.contains("\r\n"), new.contains("\r\n")) {
        (false, true) => edited.with_text(&new.replace("\r\n", "\n")),
        (true, false) => edited.with_text(&new.replace('\n', "\r\n")),
        _ => edited,
    }
}

/// Says so if there is code that may be part of the edit, and is not in the patch.
fn left_out(
    draft: &Draft<'_>,
    folder: &VersionFolder,
    edited: &MemoryFiles,
) -> Result<Option<Diagnostic>> {
    let head = draft.snapshot.project.head_files()?;
    let mut files = draft
        .files()
        .walk(&folder.dir, &|below| !is_generated(below.name()))?;
    files.retain(|file| {
        is_terraform_file(file)
            && !is_generated(file.name())
            && !is_redirection(file)
            && !edited.0.contains_key(&file.seen_from(&folder.dir))
            && !head.as_ref().is_some_and(|head| head.is_file(file))
    });
    Ok((!files.is_empty()).then(|| {
        Diagnostic::warning(format!(
            "these count as your own files, and are not in the patch: {}",
            list(files)
        ))
        .hint(
            "every stage on this version runs them; move any that is part of the fix into the patched version",
        )
    }))
}
