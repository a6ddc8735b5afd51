//! A version's patches, one on top of the other.

use super::file::{self, Edit, stays_valid};
use crate::manifest::patch_text;
use crate::model::files::MemoryFiles;
use crate::model::provenance::{PatchFile, PatchId, Provenance};
use crate::model::{ComponentId, Diagnostic, Files, RelPath, Result, Version};
use crate::policy::patches;
use crate::vendoring::{Draft, Locking, build, recover, versions};

/// What a plain version becomes with the patches that it needs.
pub struct Series {
    pub plain: MemoryFiles,
    /// The files after each patch that changes them.
    pub steps: Vec<(PatchId, MemoryFiles)>,
    /// The patches whose change upstream already includes in this version.
    pub absorbed: Vec<PatchId>,
    pub conflicts: Vec<Conflict>,
}

/// A patch that does not fit.
pub struct Conflict {
    pub patch: PatchId,
    pub edit: Edit,
    pub files: Vec<RelPath>,
}

impl Series {
    pub fn empty(plain: MemoryFiles) -> Self {
        Self {
            plain,
            steps: Vec::new(),
            absorbed: Vec::new(),
            conflicts: Vec::new(),
        }
    }

    pub fn merged(draft: &Draft<'_>, component: &ComponentId, version: &Version) -> Result<Self> {
        let provenance = draft.lock.provenance(component);
        let mut series = Self::empty(plain_files(draft, component, version)?);
        for patch in patches::needed(provenance, version) {
            if patches::was_absorbed_before(provenance, patch, version) {
                match lacking_again(draft, provenance, patch, version, series.top())? {
                    Some(files) => series.steps.push((patch, files)),
                    None => series.absorbed.push(patch),
                }
                continue;
            }
            let edit = nearest_edit(draft, component, patch, version)?;
            match edit.onto(series.top()) {
                Ok(files) if files.0 == series.top().0 => {
                    series.absorbed.push(patch);
                }
                Ok(files) => series.steps.push((patch, files)),
                Err(files) => series.conflicts.push(Conflict { patch, edit, files }),
            }
        }
        Ok(series)
    }

    pub fn top(&self) -> &MemoryFiles {
        self.steps.last().map_or(&self.plain, |(_, files)| files)
    }
}

/// Reads a patch from the newest patched version up to `version`, since that form of the patch is
/// the least likely to conflict.
fn nearest_edit(
    draft: &Draft<'_>,
    component: &ComponentId,
    patch: PatchId,
    version: &Version,
) -> Result<Edit> {
    let provenance = draft.lock.provenance(component);
    let patched = &provenance.patched_versions[nearest_patched(provenance, patch, version)];
    let mut before = plain_files(draft, component, &patched.plain)?;
    for step in &patched.patches {
        let after = apply(&draft.files(), step, &before)?;
        if step.patch == patch {
            return Ok(Edit { before, after });
        }
        before = after;
    }
    Ok(Edit {
        after: before.clone(),
        before,
    })
}

fn nearest_patched<'p>(
    provenance: &'p Provenance,
    patch: PatchId,
    version: &Version,
) -> &'p Version {
    let mut nearest = &provenance.patches[&patch].made_as;
    for (name, patched) in &provenance.patched_versions {
        if provenance.patches_in(name).contains(&patch)
            && provenance.is_older(nearest, name)
            && !provenance.is_older(version, &patched.plain)
        {
            nearest = name;
        }
    }
    nearest
}

/// Detects that upstream has undone a patch which it once included. After upstream takes a patch,
/// upstream may change that code freely. A later version therefore gets the patch again only if the
/// lines are exactly as they were before the patch.
fn lacking_again(
    draft: &Draft<'_>,
    provenance: &Provenance,
    patch: PatchId,
    version: &Version,
    files: &MemoryFiles,
) -> Result<Option<MemoryFiles>> {
    let patched = &provenance.patched_versions[nearest_patched(provenance, patch, version)];
    let Some(step) = patched.patches.iter().find(|step| step.patch == patch) else {
        return Ok(None);
    };
    let text = read(&draft.files(), step)?;
    Ok(file::apply_again(&text, files).filter(|patched| stays_valid(files, patched)))
}

pub fn apply(files: &dyn Files, step: &PatchFile, before: &MemoryFiles) -> Result<MemoryFiles> {
    file::apply(&read(files, step)?, before).ok_or_else(|| {
        unusable(
            step,
            "does not apply to the files that its version's source gives",
        )
        .into()
    })
}

/// Reads a patch file, and fails if it differs from the lock.
fn read(files: &dyn Files, step: &PatchFile) -> Result<String> {
    let Some(content) = files.read(&step.file)? else {
        return unusable(step, "is missing").fail();
    };
    patch_text::from_file(content.text(&step.file)?, step.digest)
        .ok_or_else(|| unusable(step, "is not as it was locked").into())
}

fn unusable(step: &PatchFile, why: &str) -> Diagnostic {
    Diagnostic::error(format!("this patch file {why}"))
        .at(&step.file)
        .hint("restore it from git; to change a patch, edit its version and run `vend patch`")
}

/// What upstream published as a version, whether its folder is as it was, edited or pruned.
fn plain_files(
    draft: &Draft<'_>,
    component: &ComponentId,
    version: &Version,
) -> Result<MemoryFiles> {
    if let Some((dir, _)) = draft
        .lock
        .versions_of(component)
        .into_iter()
        .find(|(_, own)| *own == version)
    {
        return recover::target(draft, dir);
    }
    let jobs = versions::jobs_for(draft.snapshot, component, version)?;
    let targets: Vec<_> = jobs.iter().map(|job| &job.target).take(1).collect();
    for built in build::all(draft.snapshot, Locking::PreferCache, &targets, &[])? {
        let pruned = draft.lock.pruned.get(&built.target.path);
        if pruned.is_some_and(|pruned| pruned.digest == built.locked().files_digest()) {
            return Ok(built.contents());
        }
    }
    Diagnostic::error(format!(
        "a patch was made on {component} {version}, and vend cannot get that version's files"
    ))
    .hint("restore its folder and its lock entry from git")
    .fail()
}

/// The files of a version as it was locked, whatever has been edited since.
pub fn locked_files(
    draft: &Draft<'_>,
    component: &ComponentId,
    version: &Version,
) -> Result<MemoryFiles> {
    let provenance = draft.lock.provenance(component);
    let mut files = plain_files(draft, component, provenance.plain(version))?;
    for step in provenance
        .patched_versions
        .get(version)
        .into_iter()
        .flat_map(|patched| &patched.patches)
    {
        files = apply(&draft.files(), step, &files)?;
    }
    Ok(files)
}
