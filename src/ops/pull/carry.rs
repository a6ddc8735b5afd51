//! The user's own files follow a component into each new version folder.

use crate::manifest::COMPONENT_MANIFESTS;
use crate::manifest::lock::Lock;
use crate::manifest::target::Target;
use crate::model::text::list;
use crate::model::version::sort_by_number;
use crate::model::{ChangeSet, Diagnostic, Files, RelPath, Result, Version};
use crate::ops::survey::Survey;
use crate::ops::{Project, folders};
use crate::policy;
use crate::syntax::yaml::edit;

pub fn own_files(
    project: &Project<'_>,
    survey: &Survey<'_>,
    target: &Target,
    lock: &Lock,
    changes: &mut ChangeSet,
) -> Result<()> {
    let is_frozen_copy = survey.packages(&target.component).next().is_none();
    let Some(from) = predecessor(survey, target).filter(|_| !is_frozen_copy) else {
        return Ok(());
    };
    let (mut copied, mut shadowed) = (Vec::new(), Vec::new());
    for file in folders::own_files(project, survey.files, &survey.lock, from)? {
        let name = file.seen_from(from);
        let destination = target.path.join(name.as_str());
        let Some(mut content) = survey.files.read(&file)? else {
            continue;
        };
        if lock.owner(&destination).is_some() {
            shadowed.push(name);
            continue;
        }
        if let Some(version) = target.parts[0]
            .version
            .as_ref()
            .filter(|_| COMPONENT_MANIFESTS.contains(&name.as_str()))
        {
            let text = survey.files.text(&file)?.unwrap_or_default();
            content = content.with_text(&edit::set(
                &file,
                &text,
                &["spec", "source", "version"],
                version.as_str(),
            )?);
        }
        if changes.over(survey.files).kind(&destination).is_none() {
            changes.create(destination, content);
            copied.push(name);
        }
    }
    if !copied.is_empty() {
        project.observer.notice(Diagnostic::note(format!(
            "your own files follow from {from} into {}: {}",
            target.label(),
            list(copied)
        )));
    }
    if !shadowed.is_empty() {
        let message = format!(
            "{} has its own {}, so yours did not follow from {from}",
            target.label(),
            list(shadowed)
        );
        project
            .observer
            .notice(Diagnostic::warning(message).hint(format!(
                "to use yours, add the name to `excluded_paths` and run `vend pull {} --force`",
                policy::spec(&target.component, target.version())
            )));
    }
    Ok(())
}

/// The vendored folder that a new one succeeds: the next older by number, else the one that the
/// earliest stage runs.
fn predecessor<'s>(survey: &'s Survey<'_>, target: &Target) -> Option<&'s RelPath> {
    let (family, version) = target.member.as_ref()?;
    let kin = survey
        .lock
        .targets
        .range(RelPath::new(&family.prefix)..)
        .take_while(|(path, _)| {
            path.as_str()
                .starts_with(family.prefix.trim_end_matches('/'))
        });
    let kin: Vec<(&RelPath, &Version)> = kin
        .filter_map(|(path, entry)| Some((path, entry.version.as_ref()?)))
        .filter(|(path, other)| {
            family.folder(other) == **path && **path != target.path && survey.files.is_dir(path)
        })
        .collect();
    let Some(sorted) = sort_by_number(kin.iter().map(|(_, other)| *other).chain([version])) else {
        let runs = |path: &&RelPath| {
            survey
                .stacks
                .of(&target.component)
                .filter(|instance| instance.dir() == Some(path))
                .filter_map(|instance| instance.stage.clone())
                .min()
        };
        return kin
            .iter()
            .map(|(path, _)| *path)
            .min_by_key(|path| (runs(path).is_none(), runs(path)));
    };
    let place = sorted.iter().position(|other| other == version)?;
    let nearest = sorted.get(place.checked_sub(1).unwrap_or(1))?;
    kin.iter()
        .find(|(_, other)| *other == nearest)
        .map(|(path, _)| *path)
}
