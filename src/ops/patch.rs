//! `patch`: turns the edits to a vendored version into a patched version, or ends a patch.

use serde::Serialize;

use crate::model::provenance::{PatchEnd, PatchId, Provenance};
use crate::model::text::list;
use crate::model::{
    Cause, ChangeSet, ComponentId, Diagnostic, RelPath, Result, Spec, Suggestion, Version,
    VersionArg,
};
use crate::project::{Project, Snapshot};
use crate::vendoring::patches::edits::Edits;
use crate::vendoring::patches::{self, VersionFolder, series};
use crate::vendoring::typed_version::{self, Purpose};
use crate::vendoring::{Draft, Options, PulledFolder};

#[derive(Serialize)]
pub struct Outcome {
    pub component: ComponentId,
    /// The patched version that has the new patch.
    pub version: Option<Version>,
    /// The file of the new patch.
    pub patch: Option<RelPath>,
    /// The files that the new patch changes.
    pub edited: Vec<RelPath>,
    /// The reasons of the patches that were ended.
    pub dropped: Vec<String>,
    /// Every new patched version.
    pub targets: Vec<PulledFolder>,
    #[serde(skip)]
    pub changes: ChangeSet,
}

pub fn make(project: &Project<'_>, spec: &Spec, reason: &str) -> Result<Outcome> {
    let snapshot = project.snapshot()?;
    let component = snapshot.find_component(&spec.name)?;
    let mut draft = Draft::new(&snapshot);
    let version = typed_version::in_spec(&snapshot, &component, spec, Purpose::Use)?;
    let folder = edited_folder(&draft, &component, version.as_ref())?;
    folder.require_one_target(&draft)?;
    let locked = series::locked_files(&draft, &component, &folder.version)?;
    let edits = Edits::find(&draft, &folder, locked)?;
    let names = edits.names();
    if names.is_empty() || edits.edited.0.is_empty() {
        return no_edits(&snapshot, &folder).fail();
    }
    edits.undo(&mut draft, &folder)?;
    let patched = patches::make(&mut draft, &folder, edits.locked, edits.edited, reason)?;
    let version = Some(patched.version.clone());
    let patch = Some(patched.patch.clone());
    let targets = with_newer_patched(&mut draft, &component, vec![patched.into()])?;
    let changes = draft.finish()?;
    project.commit(&changes)?;
    Ok(Outcome {
        component,
        version,
        patch,
        edited: names,
        dropped: Vec::new(),
        targets,
        changes,
    })
}

/// Drops patches, so that newer versions no longer get them. Existing patched versions stay as they
/// are. If other patches remain, new patched versions are made with only those.
pub fn drop(project: &Project<'_>, spec: &Spec) -> Result<Outcome> {
    let snapshot = project.snapshot()?;
    let component = snapshot.find_component(&spec.name)?;
    let version = typed_version::in_spec(&snapshot, &component, spec, Purpose::Use)?;
    let named = patches_named(&snapshot, &component, version.as_ref())?;
    let mut draft = Draft::new(&snapshot);
    let mut dropped = Vec::new();
    for (id, patch) in &mut draft
        .lock
        .components
        .entry(component.clone())
        .or_default()
        .patches
    {
        if named.contains(id) && patch.end != Some(PatchEnd::Dropped) {
            patch.end = Some(PatchEnd::Dropped);
            dropped.push(patch.reason.clone());
        }
    }
    let targets = with_newer_patched(&mut draft, &component, Vec::new())?;
    let changes = draft.finish()?;
    project.commit(&changes)?;
    Ok(Outcome {
        component,
        version: None,
        patch: None,
        edited: Vec::new(),
        dropped,
        targets,
        changes,
    })
}

/// Adds the patched versions that other versions now need, and gives all of them their nested modules.
fn with_newer_patched(
    draft: &mut Draft<'_>,
    component: &ComponentId,
    mut patched_versions: Vec<PulledFolder>,
) -> Result<Vec<PulledFolder>> {
    let versions: Vec<RelPath> = draft
        .lock
        .versions_of(component)
        .into_iter()
        .map(|(dir, _)| dir.clone())
        .collect();
    patched_versions.extend(patches::follow(draft, &versions, &[])?);
    let dirs: Vec<RelPath> = patched_versions
        .iter()
        .map(|patched| patched.target.clone())
        .collect();
    draft.complete(&dirs, dirs.iter().cloned().collect(), Options::default())?;
    Ok(patched_versions)
}

/// The named version's folder, or else the only one that has been edited.
fn edited_folder(
    draft: &Draft<'_>,
    component: &ComponentId,
    version: Option<&Version>,
) -> Result<VersionFolder> {
    let folders = draft.lock.versions_of(component);
    let mut candidates = Vec::new();
    for (dir, own) in &folders {
        let is_meant = match version {
            Some(version) => version == *own,
            None => !draft.lock.targets[*dir]
                .drift(&draft.files(), dir)?
                .changed
                .is_empty(),
        };
        if is_meant {
            candidates.extend(VersionFolder::at(draft, dir));
        }
    }

    let problem = match version {
        _ if folders.is_empty() => Diagnostic::error(format!(
            "{component} has no vendored version to patch"
        ))
        .hint(draft.snapshot.remote_hint(component).map_or(
            format!(
                "`{}` makes one, and keeps its edits as a patch",
                Suggestion::Adopt(component, VersionArg::Omitted)
            ),
            |_| "vendor it first".to_owned(),
        )),
        Some(_) if !candidates.is_empty() => return Ok(candidates.swap_remove(0)),
        None if candidates.len() == 1 => return Ok(candidates.swap_remove(0)),
        Some(version) => Diagnostic::error(format!("{component} {version} is not vendored"))
            .hint(format!(
                "run `{}`, then edit its folder",
                Suggestion::Pull(component, version.into())
            ))
            .caused_by(Cause::NotVendored),
        None => Diagnostic::error(format!(
            "cannot tell which version of {component} is to be patched"
        ))
        .hint(format!(
            "edit its folder, and name it: `{}`",
            Suggestion::Patch(component, VersionArg::Placeholder)
        )),
    };
    problem
        .details((!folders.is_empty()).then(|| {
            format!(
                "vendored: {}",
                list(folders.iter().map(|(_, version)| version))
            )
        }))
        .fail()
}

fn no_edits(snapshot: &Snapshot<'_>, folder: &VersionFolder) -> Diagnostic {
    let VersionFolder {
        component,
        version,
        dir,
    } = folder;
    if !snapshot.has_code(dir) {
        return Diagnostic::error(format!("the folder of {component} {version} is missing"))
            .at(dir)
            .hint(format!(
                "run `{}`, then edit it",
                Suggestion::Pull(component, version.into())
            ));
    }
    Diagnostic::error(format!(
        "{component} {version} has no edits to make a patch of"
    ))
    .at(dir)
    .hint(
        "edit its files first; a change to one of your own files counts only in a folder that is \
         committed, and until that change is merged",
    )
}

/// The patches that `--drop` ends. Without a version, that is all of them. With a version, it is
/// the patch that was made as that version, or else all patches that the version or its patched
/// versions have.
fn patches_named(
    snapshot: &Snapshot<'_>,
    component: &ComponentId,
    version: Option<&Version>,
) -> Result<Vec<PatchId>> {
    let provenance: &Provenance = snapshot.lock.provenance(component);
    let all = provenance.patches.iter();
    let named: Vec<PatchId> = match version {
        None => all.map(|(id, _)| *id).collect(),
        Some(version) => match all.clone().find(|(_, patch)| patch.made_as == *version) {
            Some((id, _)) => vec![*id],
            None => provenance
                .patched_versions_of(version)
                .into_iter()
                .chain([version])
                .flat_map(|patched| provenance.patches_in(patched))
                .collect(),
        },
    };
    if !named.is_empty() {
        return Ok(named);
    }
    Diagnostic::error(format!("{} has no patch", component.argument_at(version)))
        .details(
            provenance
                .patches
                .values()
                .map(|patch| format!("{}: {}", patch.made_as, patch.reason)),
        )
        .hint("name the patched version that first had the patch, such as `1.2.0+p1`")
        .fail()
}
