//! `verify`: the vendored folders against the lock, offline.

use rayon::prelude::*;
use serde::Serialize;

use super::Project;
use crate::manifest::lock::{Conflicts, LOCK_FILE, Lock};
use crate::model::{Diagnostic, Error, RelPath, Result, Version};
use crate::policy;

#[derive(Serialize)]
pub struct Verified {
    pub component: String,
    pub version: Option<Version>,
    pub target: RelPath,
    pub files: usize,
    pub changed: Vec<RelPath>,
    pub missing: Vec<RelPath>,
    #[serde(skip)]
    cause: Option<String>,
}

pub fn run(project: &Project<'_>, names: &[String]) -> Result<Vec<Verified>> {
    let lock = Lock::load(project.files(), Conflicts::Refuse)?;
    if lock.targets.is_empty() {
        project.observer.notice(
            Diagnostic::warning(format!("{LOCK_FILE} lists nothing to verify"))
                .hint("`vend pull` writes it"),
        );
    }
    let survey = (!names.is_empty()).then(|| project.survey()).transpose()?;
    let only = Error::collect(
        survey
            .iter()
            .flat_map(|survey| names.iter().map(|name| survey.component(name))),
    )?;
    let entries: Vec<_> = lock
        .targets
        .iter()
        .filter(|(_, entry)| only.is_empty() || only.contains(&entry.component))
        .collect();
    let verified = entries.into_par_iter().map(|(target, entry)| {
        let drift = entry.drift(project.files(), target)?;
        Ok(Verified {
            component: entry.component.clone(),
            version: entry.version.clone(),
            target: target.clone(),
            files: entry.files.len(),
            cause: drift.hint(),
            changed: drift.changed,
            missing: drift.missing,
        })
    });
    let verified: Vec<Verified> = verified.collect::<Result<_>>()?;
    for folder in verified
        .iter()
        .filter(|folder| !folder.changed.is_empty() || !folder.missing.is_empty())
    {
        let pull = format!(
            "vend pull {}",
            policy::spec(&folder.component, folder.version.as_ref())
        );
        let hint = if folder.changed.is_empty() {
            format!("run `{pull}`")
        } else {
            format!("save any edits that you want to keep, then run `{pull} --force`")
        };
        project.observer.notice(
            Diagnostic::error("the folder differs from the lock")
                .at(&folder.target)
                .hints(folder.cause.clone())
                .hint(hint)
                .hint("if nothing needs it any more, run `vend prune`"),
        );
    }
    Ok(verified)
}
