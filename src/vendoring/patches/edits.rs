//! What the user has changed in a version's folder.

use super::VersionFolder;
use crate::manifest::COMPONENT_MANIFESTS;
use crate::model::files::MemoryFiles;
use crate::model::{Files, RelPath, Result};
use crate::vendoring::{Draft, own_files};
use crate::workspace::Commits;

/// The folder's vendored files as they are now, and the files that the edit added.
pub fn edited_files(
    draft: &Draft<'_>,
    folder: &VersionFolder,
    locked: &MemoryFiles,
) -> Result<MemoryFiles> {
    let mut edited = MemoryFiles::default();
    for name in locked.0.keys().cloned().chain(added_files(draft, folder)?) {
        let content = draft.files().read(&folder.dir.join(name.as_str()))?;
        edited.0.extend(content.map(|content| (name, content)));
    }
    Ok(edited)
}

/// A file that was committed, or that another version has too, is one of the user's own. Where the
/// folder is not committed, that cannot be told, and all are.
fn added_files(draft: &Draft<'_>, folder: &VersionFolder) -> Result<Vec<RelPath>> {
    let project = draft.snapshot.project;
    let commits = Commits::open(project.env)?;
    let head = commits
        .as_ref()
        .and_then(|commits| commits.files(commits.find("HEAD")?).ok());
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
