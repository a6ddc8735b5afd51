//! What the user has changed in a version's folder.

use std::collections::BTreeMap;

use super::VersionFolder;
use crate::interface::is_terraform_file;
use crate::model::files::MemoryFiles;
use crate::model::generated::is_generated;
use crate::model::text::list;
use crate::model::{ChangeSet, Content, Diagnostic, Error, Files, RelPath, Result};
use crate::policy::own_files;
use crate::vendoring::Draft;

/// The edits to a version, as its authors would see them: without vend's own edits to its calls.
pub struct Edits {
    /// The vendored files as they were locked.
    pub locked: MemoryFiles,
    /// The vendored files as they are now, and the user's own files that the edit adds or changes.
    pub edited: MemoryFiles,
    /// The content of each of the user's own files before the edit, or `None` for a file that the
    /// edit adds.
    own_before: BTreeMap<RelPath, Option<Content>>,
}

impl Edits {
    pub fn find(
        draft: &Draft<'_>,
        folder: &VersionFolder,
        mut locked: MemoryFiles,
    ) -> Result<Self> {
        let (files, dir) = (draft.files(), &folder.dir);
        let entry = &draft.lock.targets[dir];
        let mut in_copies = draft.lock.drift(&files, dir, entry)?.changed;
        in_copies.retain(|file| draft.lock.copy_at(file).is_some());
        if let Some(file) = in_copies.first() {
            return Diagnostic::error(
                "a patch cannot change the version's copy of a module that it calls",
            )
            .at(file)
            .hint(
                "restore the file; to run other code, put that code into a new subfolder of the \
                 version, and point the call there",
            )
            .fail();
        }
        take_committed_modes(draft, dir, &mut locked)?;
        let mut edited = MemoryFiles::default();
        for (name, original) in &locked.0 {
            let content = draft
                .lock
                .read_published(&files, &dir.join(name.as_str()))?
                .map(|now| {
                    if entry.holds(&files, dir, name) {
                        Content {
                            executable: now.executable,
                            ..original.clone()
                        }
                    } else {
                        with_line_ends_of(Some(original), name, now)
                    }
                });
            edited
                .0
                .extend(content.map(|content| (name.clone(), content)));
        }
        let own_before = own_edits(draft, folder, edited.0 != locked.0)?;
        for name in own_before.keys() {
            // A patch cannot delete a file that upstream does not have, so it leaves that file empty.
            let content = draft
                .lock
                .read_published(&files, &dir.join(name.as_str()))?
                .unwrap_or_else(|| Content::plain(""));
            edited.0.insert(name.clone(), content);
        }
        draft
            .snapshot
            .project
            .observer
            .notice_all(left_out(draft, folder, &edited)?);
        Ok(Self {
            locked,
            edited,
            own_before,
        })
    }

    /// The files that the edit changes.
    pub fn names(&self) -> Vec<RelPath> {
        ChangeSet::between(&self.locked.0, &self.edited.0)
            .iter()
            .map(|(name, _)| name.clone())
            .collect()
    }

    /// Gives the version's folder the files that it had before the edit.
    pub fn undo(&self, draft: &mut Draft<'_>, folder: &VersionFolder) -> Result<()> {
        let entry = draft.lock.targets[&folder.dir].clone();
        for (name, original) in &self.locked.0 {
            if self.edited.0.get(name) != Some(original)
                || !entry.holds(&draft.files(), &folder.dir, name)
            {
                draft.put(
                    &folder.dir.join(name.as_str()),
                    Some(entry.nested.linked(name, original.clone())),
                )?;
            }
        }
        for (name, before) in &self.own_before {
            draft.put(&folder.dir.join(name.as_str()), before.clone())?;
        }
        Ok(())
    }
}

/// The lock holds no modes, so the last commit says which vendored files were executable.
fn take_committed_modes(draft: &Draft<'_>, dir: &RelPath, locked: &mut MemoryFiles) -> Result<()> {
    let project = draft.snapshot.project;
    if let (Some(repo), Some(head)) = (project.repo(), project.head_files()?) {
        let executables = repo.executables("HEAD", dir)?;
        for (name, content) in locked
            .0
            .iter_mut()
            .filter(|(name, _)| head.is_file(&dir.join(name.as_str())))
        {
            content.executable = executables.contains(name);
        }
    }
    Ok(())
}

/// Finds the user's own files that the edit adds, changes or deletes, each with its earlier
/// content.
///
/// The edit is normally the uncommitted change. If there is none, the user may be responding to a
/// failed `check`, so the edit is taken from the branch's commits, or else from the last commit.
fn own_edits(
    draft: &Draft<'_>,
    folder: &VersionFolder,
    has_vendored_edits: bool,
) -> Result<BTreeMap<RelPath, Option<Content>>> {
    let (project, files, dir) = (draft.snapshot.project, draft.files(), &folder.dir);
    let mut edits = BTreeMap::new();
    let Some((repo, head)) = project
        .repo()
        .map(|repo| Ok::<_, Error>(repo.head()?.map(|head| (repo, head))))
        .transpose()?
        .flatten()
    else {
        return Ok(edits);
    };
    let default = repo
        .default_branch(project.settings.history.branch.as_deref())?
        .and_then(|branch| branch.remote_tip.or(branch.local_tip));
    let fork = default
        .map(|tip| repo.merge_base(tip, head))
        .transpose()?
        .flatten();
    for commit in [Some(head), fork, repo.parent(head)?].into_iter().flatten() {
        let then = repo.files_before_today(commit)?;
        if then.is_dir(dir) {
            let mut changed = own_files::changed(project, (&then, dir), &files, &draft.lock, dir)?;
            // A new file that another version has too is one that follows from version to version.
            if has_vendored_edits {
                changed.retain(|file| {
                    then.is_file(file) || !is_own_elsewhere(draft, folder, &file.seen_from(dir))
                });
            }
            let executables = repo.executables(&commit.to_string(), dir)?;
            for name in changed.iter().map(|file| file.seen_from(dir)) {
                let before = then.read(&dir.join(name.as_str()))?.map(|content| Content {
                    executable: executables.contains(&name),
                    ..content
                });
                edits.insert(name, before);
            }
        }
        if has_vendored_edits || !edits.is_empty() {
            break;
        }
    }
    Ok(edits)
}

fn is_own_elsewhere(draft: &Draft<'_>, folder: &VersionFolder, name: &RelPath) -> bool {
    let others = draft
        .lock
        .versions_of(&folder.component)
        .into_iter()
        .filter(|(dir, _)| **dir != folder.dir);
    others
        .map(|(dir, _)| dir.join(name.as_str()))
        .any(|file| draft.files().is_file(&file) && draft.lock.owner(&file).is_none())
}

/// Converts an edited file back to the original's line endings. Git or an editor may have changed
/// those, which is not a real edit.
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

/// Warns about code that may be part of the user's edit, but that the patch does not include.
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
            && draft.lock.owner(file).is_none()
            && !edited.0.contains_key(&file.seen_from(&folder.dir))
            && !head.as_ref().is_some_and(|head| head.is_file(file))
    });
    Ok((!files.is_empty()).then(|| {
        Diagnostic::warning(format!(
            "these count as your own files, and are not in the patch: {}",
            list(files)
        ))
        .hint(
            "every stage on this version runs them; move any that is part of the fix into the \
             patched version",
        )
    }))
}
