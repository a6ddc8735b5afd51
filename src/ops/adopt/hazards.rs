//! What `adopt` refuses to copy, because the version would not behave as the old folder does.

use std::collections::BTreeMap;

use super::Converted;
use crate::interface::{load_tree, modules_in};
use crate::manifest::lock::LockedTarget;
use crate::model::files::IgnoreRules;
use crate::model::generated::is_generated;
use crate::model::text::list;
use crate::model::{Content, Diagnostic, Error, RelPath, Result, Severity};
use crate::policy::copying;
use crate::project::Snapshot;
use crate::stacks::Instance;
use crate::vendoring::Draft;

/// The git-ignored files of a folder that its code needs, or that would be committed from now on.
/// `contents` are the files that the version gets, and `locked` is the folder's entry if it is vendored.
pub fn ignored_files(
    snapshot: &Snapshot<'_>,
    converted: &Converted,
    contents: &BTreeMap<RelPath, Content>,
    locked: Option<&LockedTarget>,
) -> Result<Vec<Diagnostic>> {
    let (project, files) = (snapshot.project, snapshot.files);
    let Converted { from, folder, .. } = converted;
    let mut hazards = Vec::new();
    for module in load_tree(files, modules_in(files, from)?, &|_, _, callee| {
        callee.is_within(from)
    })? {
        hazards.extend(copying::ignored_reads(
            project,
            files,
            &module.dir,
            from,
            &|file| contents.contains_key(file),
        )?);
        project.observer.notice_all(
            copying::paths_outside(files, &module.dir, from)?
                .into_iter()
                .map(|(path, place)| {
                    Diagnostic::warning(format!(
                        "the code reads {path}, which is outside its folder, so a change to that \
                         file would reach every stage at once"
                    ))
                    .at(place)
                    .hint(format!("move the files that the code reads into {from}"))
                }),
        );
    }
    let mut var_files = files.walk(from, &|_| false)?;
    var_files.retain(|file| {
        file.name().contains(".tfvars")
            && !is_generated(file.name())
            && !contents.contains_key(file)
    });
    let is_root = snapshot
        .stacks
        .instances
        .iter()
        .any(|instance| instance.dir() == Some(from) && instance.module_address().is_none());
    let (loaded, others): (Vec<_>, Vec<_>) = var_files.into_iter().partition(|file| {
        is_root
            && (file.name().starts_with("terraform.tfvars") || file.name().contains(".auto.tfvars"))
    });
    hazards.extend(loaded.iter().map(|file| {
        Diagnostic::error(
            "git ignores this file, which Terraform reads, so the version would lack its values",
        )
        .at(file)
        .hint("pass those values in through the stack or with `TF_VAR_`, and delete the file")
    }));
    if !others.is_empty() {
        project.observer.notice(
            Diagnostic::warning(format!(
                "git ignores {}, so the version does not get those files",
                list(others)
            ))
            .hint(format!("copy them to {folder} if a plan needs them")),
        );
    }
    if let Some(locked) = locked {
        hazards.extend(ignored_edits(snapshot, from, contents, locked)?);
    }
    Ok(hazards)
}

/// Finds edited files of a vendored folder that git ignores. Adoption would turn those edits into a committed patch.
fn ignored_edits(
    snapshot: &Snapshot<'_>,
    from: &RelPath,
    contents: &BTreeMap<RelPath, Content>,
    locked: &LockedTarget,
) -> Result<Vec<Diagnostic>> {
    let (project, files) = (snapshot.project, snapshot.files);
    let mut hazards = Vec::new();
    let edited = locked.drift(files, from)?.changed;
    let ignored = project.ignored(&Vec::from_iter(
        contents.keys().filter(|_| !edited.is_empty()).cloned(),
    ))?;
    if !locked.is_ignored_whole(from, &|file| ignored.contains(file)) {
        hazards.extend(
            edited
                .iter()
                .filter(|file| ignored.contains(file))
                .map(|file| {
                    Diagnostic::error(
                        "git ignores this edited file, and the edit would be committed as a \
                             patch",
                    )
                    .at(file)
                    .hint(
                        "restore the file, or add it to `excluded_paths` so that it is your \
                             own",
                    )
                }),
        );
    }
    Ok(hazards)
}

/// The resource arguments whose value the adoption would change. For an Atmos component and a Terragrunt
/// source, `path.module` is `.` before and after, so only the copies of the modules that they call count.
pub fn path_arguments(
    draft: &Draft<'_>,
    converted: &Converted,
    instances: &[&Instance],
) -> Result<Vec<Diagnostic>> {
    let Converted { from, folder, .. } = converted;
    let files = draft.files();
    let is_called = instances
        .iter()
        .any(|instance| instance.dir() == Some(from) && instance.module_address().is_some());
    let modules = load_tree(&files, [folder.clone()], &|_, _, callee| {
        callee.is_within(folder)
    })?;
    let mut found = copying::path_arguments(&files, &modules, &|dir| {
        is_called || draft.lock.copy_at(dir).is_some()
    })?;
    // The user can edit only the files that the version is made from.
    for place in found
        .iter_mut()
        .filter_map(|hazard| hazard.location.as_mut())
    {
        let (original, top) = match draft.lock.copy_at(&place.file) {
            Some((copy, module)) => (module.copy_of.clone().unwrap_or_else(|| copy.clone()), copy),
            None => (from.clone(), folder.clone()),
        };
        place.file = original.join(place.file.seen_from(&top).as_str());
    }
    Ok(found)
}

/// Fails if there are any hazards. With `force`, it only warns of them.
pub fn settle(snapshot: &Snapshot<'_>, mut hazards: Vec<Diagnostic>, force: bool) -> Result<()> {
    hazards.sort();
    hazards.dedup();
    if force {
        snapshot.project.observer.notice_all(
            hazards
                .drain(..)
                .map(|hazard| hazard.with_severity(Severity::Warning)),
        );
    }
    Error::unless_empty(hazards.into_iter().map(|hazard| {
        hazard.hint("`--force` adopts the component anyway; then read the first plan with care")
    }))
}
