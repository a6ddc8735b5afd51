//! Keeps local changes to vendored code as patches.
//!
//! Patching `1.2.0` creates a separate version, `1.2.0+p1`, which goes through the stages like any
//! other version. Neither folder changes afterwards. Each later upstream version gets the patch
//! too, until upstream includes the same change.

pub mod edits;
pub mod file;
pub mod series;

use std::collections::BTreeSet;

use self::file::Edit;
use self::series::{Conflict, Series};
use super::{Action, Draft, PulledFolder, carry};
use crate::manifest::lock::LockedTarget;
use crate::manifest::{COMPONENT_MANIFESTS, patch_text};
use crate::model::files::MemoryFiles;
use crate::model::provenance::{Patch, PatchEnd, PatchFile, PatchId, PatchedVersion, Provenance};
use crate::model::text::list;
use crate::model::{
    ComponentId, Content, Diagnostic, Error, RelPath, Result, Severity, Suggestion, Version,
};
use crate::policy::{own_files, patches};

const PATCHES_DIR: &str = ".vend/patches";

pub struct VersionFolder {
    pub component: ComponentId,
    pub version: Version,
    pub dir: RelPath,
}

impl VersionFolder {
    pub fn at(draft: &Draft<'_>, dir: &RelPath) -> Option<Self> {
        let locked = draft.lock.targets.get(dir)?;
        Some(Self {
            component: locked.component.clone(),
            version: locked.version.clone()?,
            dir: dir.clone(),
        })
    }

    fn provenance<'d>(&self, draft: &'d mut Draft<'_>) -> &'d mut Provenance {
        draft
            .lock
            .components
            .entry(self.component.clone())
            .or_default()
    }

    fn is_rejected(&self, draft: &Draft<'_>) -> Result<bool> {
        // Most components have no rejection, and a pull then need not read git's history.
        let records = draft.snapshot.records()?.of(&self.component);
        if records.iter().all(|stored| stored.record.range().is_none()) {
            return Ok(false);
        }
        let component = draft.snapshot.component_as_seen(&self.component)?;
        Ok(component
            .lockstep(Some(&self.version))
            .is_rejected(&self.version))
    }

    /// Fails unless the version is a single folder with a single lock entry, which a patch
    /// requires.
    pub fn require_one_target(&self, draft: &Draft<'_>) -> Result<()> {
        let Self {
            component,
            version,
            dir,
        } = self;
        let mut others = draft.lock.targets.iter().filter(|(other, locked)| {
            *other != dir
                && (other.is_within(dir)
                    || (locked.component == *component && locked.version.as_ref() == Some(version)))
        });
        let Some((other, _)) = others.next() else {
            return Ok(());
        };
        Diagnostic::error(format!(
            "{component} {version} is vendored into several folders, so it cannot have a patch"
        ))
        .at(other)
        .hint("give its sources one target, or keep the change in an `_override.tf` file")
        .fail()
    }
}

pub struct NewPatchedVersion {
    pub component: ComponentId,
    pub version: Version,
    pub target: RelPath,
    pub files: usize,
    /// The file of the version's last patch.
    pub patch: RelPath,
}

impl From<NewPatchedVersion> for PulledFolder {
    fn from(patched: NewPatchedVersion) -> Self {
        Self {
            component: patched.component,
            version: Some(patched.version),
            target: patched.target,
            action: Action::Vendored,
            files: patched.files,
        }
    }
}

/// Makes a patch of the edit from `before` to `after`, which are the files of `folder`.
pub fn make(
    draft: &mut Draft<'_>,
    folder: &VersionFolder,
    before: MemoryFiles,
    after: MemoryFiles,
    reason: &str,
) -> Result<NewPatchedVersion> {
    let VersionFolder {
        component, version, ..
    } = folder;
    let provenance = draft.lock.provenance(component);
    let plain = provenance.plain(version).clone();
    let id = provenance.next_patch();
    let made_as = provenance.next_patched_version(&plain);
    let mut series = Series::merged(draft, component, &plain)?;
    let edit = Edit { before, after };
    let problem = match edit.onto(series.top()) {
        Ok(files) if files.0 != series.top().0 => {
            series.steps.push((id, files));
            None
        }
        Ok(_) => Some(format!(
            "the patches of {component} {plain} have these edits already"
        )),
        Err(files) => Some(format!(
            "the edits conflict with the other patches of {component} {plain}, in {}",
            list(files)
        )),
    };
    if let Some(problem) = problem {
        let patched = provenance
            .patched_versions_of(&plain)
            .pop()
            .unwrap_or(&plain);
        return Diagnostic::error(problem)
            .at(&folder.dir)
            .hint(format!(
                "make any further edit in {patched}; `{}` restores this folder",
                Suggestion::PullByForce(component, version.into())
            ))
            .fail();
    }
    folder.provenance(draft).patches.insert(
        id,
        Patch {
            reason: reason.to_owned(),
            made_as,
            absorbed_in: BTreeSet::new(),
            end: None,
        },
    );
    for conflict in &series.conflicts {
        let provenance = draft.lock.provenance(component);
        let name = patches::describe(provenance, conflict.patch);
        if edit.remakes(&conflict.edit) {
            draft.notice(Diagnostic::note(format!(
                "{name} does not apply to {plain}, so the new patch replaces it from that version \
                 on"
            )));
            let end = Some(PatchEnd::Remade {
                version: plain.clone(),
                patch: id,
            });
            folder
                .provenance(draft)
                .patches
                .entry(conflict.patch)
                .and_modify(|patch| patch.end = end);
        } else {
            let drop = patches::drop_command(provenance, component, conflict.patch);
            draft.notice(
                Diagnostic::warning(format!(
                    "{name} does not apply to {plain}, and the new edit changes other lines, so \
                     the new patched version lacks the old patch"
                ))
                .hint(format!(
                    "make the old change again in the patched version; if the new edit replaces \
                     it, run `{drop}`"
                )),
            );
        }
    }
    note_absorbed(draft, folder, &plain, &series);
    add_patched_version(draft, folder, &series)
}

/// Creates a patched version for each of these folders that needs one. `fresh` lists the folders
/// that were just vendored. A conflict in one of those stops the command, and a conflict in any
/// other gives a warning.
pub fn follow(
    draft: &mut Draft<'_>,
    dirs: &[RelPath],
    fresh: &[RelPath],
) -> Result<Vec<PulledFolder>> {
    let mut folders: Vec<VersionFolder> = dirs
        .iter()
        .filter_map(|dir| VersionFolder::at(draft, dir))
        .collect();
    folders.retain(|folder| draft.lock.components.contains_key(&folder.component));
    // Each patched version is made from the one before it.
    folders.sort_by_cached_key(|folder| {
        let provenance = draft.lock.provenance(&folder.component);
        let versions = draft.lock.versions_of(&folder.component);
        versions
            .iter()
            .filter(|(_, other)| provenance.is_older(other, &folder.version))
            .count()
    });
    let mut patched_versions = Vec::new();
    for folder in folders {
        let is_fresh = fresh.contains(&folder.dir);
        if !patches::lacks_patched_version(
            draft.lock.provenance(&folder.component),
            &folder.version,
            is_fresh,
        ) {
            continue;
        }
        // A patched version is a new version, so it would bring the rejected code back.
        if folder.is_rejected(draft)? {
            continue;
        }
        folder.require_one_target(draft)?;
        let series = Series::merged(draft, &folder.component, &folder.version)?;
        if !series.conflicts.is_empty() {
            let conflicts = conflicts(draft, &folder, &series, is_fresh);
            if is_fresh {
                return Err(Error {
                    diagnostics: conflicts,
                });
            }
            draft.snapshot.project.observer.notice_all(conflicts);
            continue;
        }
        note_absorbed(draft, &folder, &folder.version, &series);
        if patches::lacks_patched_version(
            draft.lock.provenance(&folder.component),
            &folder.version,
            is_fresh,
        ) {
            warn_of_own_files_replaced(draft, &folder, &series)?;
            patched_versions.push(add_patched_version(draft, &folder, &series)?.into());
        }
    }
    Ok(patched_versions)
}

/// Warns when a patch overwrites a later version's copy of one of the user's own files. The patch
/// holds such a file whole, so it cannot be merged.
fn warn_of_own_files_replaced(
    draft: &Draft<'_>,
    folder: &VersionFolder,
    series: &Series,
) -> Result<()> {
    let VersionFolder {
        component,
        version,
        dir,
    } = folder;
    let provenance = draft.lock.provenance(component);
    let Some((family, _)) = draft.lock.targets[dir].member(dir) else {
        return Ok(());
    };
    let files = draft.files();
    for name in series
        .top()
        .0
        .keys()
        .filter(|name| !series.plain.0.contains_key(*name))
    {
        let own = draft
            .lock
            .read_published(&files, &dir.join(name.as_str()))?;
        let mut originals = series.steps.iter().map(|(patch, _)| {
            family
                .folder(provenance.plain(&provenance.patches[patch].made_as))
                .join(name.as_str())
        });
        if own.is_some()
            && !originals.any(|original| {
                draft
                    .lock
                    .read_published(&files, &original)
                    .is_ok_and(|original| original == own)
            })
        {
            draft.notice(
                Diagnostic::warning(format!(
                    "a patch replaces your own {name} of {component} {version}, which differs \
                     from the file that was patched"
                ))
                .at(&dir.join(name.as_str()))
                .hint(
                    "compare it with the patched version's file, and patch that version again if \
                     something is missing",
                ),
            );
        }
    }
    Ok(())
}

fn note_absorbed(draft: &mut Draft<'_>, folder: &VersionFolder, plain: &Version, series: &Series) {
    let component = &folder.component;
    for id in &series.absorbed {
        let provenance = draft.lock.provenance(component);
        if !patches::was_absorbed_before(provenance, *id, plain) {
            let name = patches::describe(provenance, *id);
            draft.notice(Diagnostic::note(format!(
                "upstream has taken {name}, so {component} {plain} no longer needs it"
            )));
        }
        if let Some(patch) = folder.provenance(draft).patches.get_mut(id) {
            patch.absorbed_in.insert(plain.clone());
        }
    }
}

fn conflicts(
    draft: &Draft<'_>,
    folder: &VersionFolder,
    series: &Series,
    is_fresh: bool,
) -> Vec<Diagnostic> {
    let VersionFolder {
        component,
        version,
        dir,
    } = folder;
    let provenance = draft.lock.provenance(component);
    let mut found = Vec::new();
    for Conflict { patch, files, .. } in &series.conflicts {
        let mut problem = Diagnostic::error(format!(
            "{} conflicts with {component} {version} in {}",
            patches::describe(provenance, *patch),
            list(files)
        ));
        if is_fresh {
            problem = problem.hint(format!(
                "`{}` vendors it without the patch",
                Suggestion::PullWithoutPatches(component, version)
            ));
        } else {
            problem = problem
                .with_severity(Severity::Warning)
                .detail("so that version has no patched version");
        }
        found.push(
            problem
                .hint(format!(
                    "make the patch again: edit {dir}, then run `{}`",
                    Suggestion::Patch(component, version.into())
                ))
                .hint(format!(
                    "if the patch is no longer needed: `{}`",
                    patches::drop_command(provenance, component, *patch)
                )),
        );
    }
    found
}

/// Writes a patched version's folder and patch files beside `source`, which is its plain version or another patched version.
fn add_patched_version(
    draft: &mut Draft<'_>,
    source: &VersionFolder,
    series: &Series,
) -> Result<NewPatchedVersion> {
    let component = &source.component;
    let provenance = draft.lock.provenance(component);
    let plain = provenance.plain(&source.version).clone();
    let version = provenance.next_patched_version(&plain);
    let locked = draft.lock.targets[&source.dir].clone();
    let Some((family, _)) = locked.member(&source.dir) else {
        return Diagnostic::error(format!(
            "the name of this folder does not contain its version, so there is no folder for \
             {version}"
        ))
        .at(&source.dir)
        .hint("put `{{.Version}}` in the manifest's target")
        .fail();
    };
    let dir = family.folder(&version);
    if draft.lock.has_code(&draft.files(), &dir) {
        return Diagnostic::error(format!(
            "{component} {version} cannot be made, because its folder exists already"
        ))
        .at(&dir)
        .hint("move that folder elsewhere")
        .fail();
    }
    let mut files = Vec::new();
    let mut before = &series.plain;
    for (patch, after) in &series.steps {
        let edit = Edit {
            before: before.clone(),
            after: after.clone(),
        };
        files.push(write_patch(draft, component, &version, *patch, edit)?);
        before = after;
    }
    let patch = files
        .last()
        .map(|last| last.file.clone())
        .unwrap_or_default();
    source.provenance(draft).patched_versions.insert(
        version.clone(),
        PatchedVersion {
            plain,
            patches: files,
        },
    );

    let mut contents: MemoryFiles = series.top().placed(&dir).collect();
    let on_disk = draft.files();
    let mut own = own_files::list(draft.snapshot.project, &on_disk, &draft.lock, &source.dir)?;
    // A manifest in the patched version would declare a version that upstream does not have.
    own.retain(|file| !COMPONENT_MANIFESTS.contains(&file.seen_from(&source.dir).as_str()));
    own.extend(carry::backend_file(draft.snapshot, &source.dir));
    for file in own {
        if let Some(content) = draft.lock.read_published(&on_disk, &file)? {
            contents
                .0
                .entry(dir.join(file.seen_from(&source.dir).as_str()))
                .or_insert(content);
        }
    }
    for (file, content) in contents.0 {
        draft.put(&file, Some(content))?;
    }
    let patched = LockedTarget {
        edited: locked.edited,
        ..LockedTarget::new(
            component,
            Some(version.clone()),
            locked.sources,
            series.top().digests(),
        )
    };
    draft.lock.targets.insert(dir.clone(), patched);
    Ok(NewPatchedVersion {
        component: component.clone(),
        version,
        target: dir,
        files: series.top().0.len(),
        patch,
    })
}

/// Writes a patch file. Patched versions to which the patch applies identically share one file.
fn write_patch(
    draft: &mut Draft<'_>,
    component: &ComponentId,
    patched: &Version,
    patch: PatchId,
    edit: Edit,
) -> Result<PatchFile> {
    let provenance = draft.lock.provenance(component);
    let content = Content::plain(patch_text::to_file(&file::print(
        &provenance.patches[&patch].reason,
        &edit.before,
        &edit.after,
    )?));
    let digest = content.digest();
    let mut known = provenance
        .patched_versions
        .values()
        .flat_map(|patched| &patched.patches);
    if let Some(same) = known.find(|known| known.patch == patch && known.digest == digest) {
        return Ok(same.clone());
    }
    let name = format!("{patch}-{}.patch", patched.as_str().replace('/', "-"));
    let file = RelPath::new(PATCHES_DIR)
        .join(
            RelPath::new(component.as_str())
                .as_str()
                .trim_start_matches("../"),
        )
        .join(&name);
    draft.put(&file, Some(content))?;
    Ok(PatchFile {
        patch,
        file,
        digest,
    })
}
