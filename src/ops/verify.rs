//! `verify`: the vendored folders against the lock, offline.

use rayon::prelude::*;
use serde::Serialize;

use crate::manifest::lock::{Conflicts, LOCK_FILE, Lock};
use crate::model::observer::Tally;
use crate::model::{ComponentId, Diagnostic, RelPath, Result, Suggestion, Version};
use crate::project::{ComponentFilter, Project};

/// How one folder compares with the lock.
#[derive(Serialize)]
pub struct Verified {
    pub component: ComponentId,
    pub version: Option<Version>,
    pub target: RelPath,
    pub files: usize,
    pub changed: Vec<RelPath>,
    pub missing: Vec<RelPath>,
    /// A likely cause of the changes.
    #[serde(skip)]
    hint: Option<String>,
}

pub fn run(project: &Project<'_>, names: &[String]) -> Result<Vec<Verified>> {
    let lock = Lock::load(project.files(), Conflicts::Refuse)?;
    if lock.targets.is_empty() {
        project.observer.notice(
            Diagnostic::warning(format!("{LOCK_FILE} lists no vendored files to verify")).hint(
                "`vend pull` vendors files; `vend check --base` and `vend ready` check remote tags",
            ),
        );
    }
    // The stacks are read only to look names up.
    let only = if names.is_empty() {
        ComponentFilter::default()
    } else {
        project.snapshot()?.find_components(names)?
    };
    let mut selected: Vec<_> = lock.targets.iter().collect();
    selected.retain(|(_, locked)| only.takes(&locked.component));
    let tally = Tally::new(project.observer, "Verifying folders", selected.len());
    let verified = selected.into_par_iter().map(|(dir, locked)| {
        let files = lock.tree(dir, locked).len() + lock.patch_files(locked).len();
        let drift = lock.drift_with_patches(project.files(), dir, locked)?;
        tally.add(1);
        Ok(Verified {
            component: locked.component.clone(),
            version: locked.version.clone(),
            target: dir.clone(),
            files,
            hint: drift.hint(),
            changed: drift.changed,
            missing: drift.missing,
        })
    });
    let verified: Vec<Verified> = verified.collect::<Result<_>>()?;
    project
        .observer
        .notice_all(verified.iter().filter_map(Verified::problem));
    Ok(verified)
}

impl Verified {
    fn problem(&self) -> Option<Diagnostic> {
        if self.changed.is_empty() && self.missing.is_empty() {
            return None;
        }
        let pull = Suggestion::Pull(&self.component, self.version.as_ref().into()).to_string();
        let remedy = if self.changed.is_empty() {
            format!("run `{pull}`")
        } else {
            format!("save any edits that you want to keep, then run `{pull} --force`")
        };
        Some(
            Diagnostic::error("the folder differs from the lock")
                .at(&self.target)
                .hints(self.hint.clone())
                .hint(remedy)
                .hint("if nothing needs it any more, run `vend prune`"),
        )
    }
}
