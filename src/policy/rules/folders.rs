//! Rules about version folders and the lock.

use std::collections::BTreeSet;

use super::{Facts, Finding, Rule};
use crate::model::files::PastCommit;
use crate::model::generated::is_left_by_a_run;
use crate::model::text::list;
use crate::model::{Diagnostic, RelPath, Result, Suggestion};

pub fn missing(facts: &Facts<'_>) -> Result<Vec<Finding>> {
    let mut missing: BTreeSet<&RelPath> = facts.stacks.pinned_folders();
    missing.retain(|dir| !facts.lock.has_code(facts.inputs.files, dir));
    // A locked folder that git ignores is not meant to be there until a pull.
    let first_file =
        |dir: &&RelPath| Some(dir.join(facts.lock.targets.get(dir)?.files.keys().next()?.as_str()));
    let ignored = facts
        .git
        .ignored(&missing.iter().filter_map(first_file).collect::<Vec<_>>())?;
    missing.retain(|dir| !ignored.iter().any(|file| file.is_within(dir)));

    let mut findings = Vec::new();
    for instance in &facts.stacks.instances {
        let (Some(dir), Some(component), Some(version)) =
            (instance.dir(), &instance.component, &instance.version)
        else {
            continue;
        };
        if missing.contains(dir) {
            let problem = Diagnostic::error(format!(
                "{} is pinned to {dir}, which is missing",
                instance.id
            ))
            .hint(format!(
                "correct the pin, or run `{}` and commit the result",
                Suggestion::Pull(component, version.into())
            ));
            findings.push(Finding::new(Rule::MissingFolder, problem).on(instance));
        }
    }
    Ok(findings)
}

pub fn drift(facts: &Facts<'_>) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for (dir, locked) in &facts.lock.targets {
        let drift = facts
            .lock
            .drift_with_patches(facts.inputs.files, dir, locked)?;
        // A folder that is gone altogether matters only if it is pinned.
        let missing = drift
            .missing
            .iter()
            .filter(|file| locked.files.contains_key(&file.seen_from(dir)));
        if missing.count() == locked.files.len() {
            continue;
        }
        let Some(first) = drift.changed.first().or(drift.missing.first()) else {
            continue;
        };
        let pull = Suggestion::PullByForce(&locked.component, locked.version.as_ref().into());
        let problem = Diagnostic::error(format!("{dir} differs from the lock"))
            .at(first)
            .details(drift.lines())
            .hints(drift.hint())
            .hint(format!(
                "restore it with `{pull}`; to keep the change, make a new version with `vend \
                 patch`"
            ));
        findings.push(Finding::new(Rule::LockDrift, problem).of(&locked.component));
    }
    Ok(findings)
}

/// Finds locked files that git ignores. Such a file is on the author's disk and in no commit, so it
/// passes every other rule here and fails in every clone.
pub fn ignored(facts: &Facts<'_>) -> Result<Vec<Finding>> {
    let head = facts.past.files_at(PastCommit::Head)?;
    let mut uncommitted = Vec::new();
    for (dir, locked) in &facts.lock.targets {
        let mut files: Vec<RelPath> = facts
            .lock
            .tree(dir, locked)
            .into_keys()
            .chain(facts.lock.patch_files(locked).into_keys())
            .collect();
        files.retain(|file| head.as_ref().is_none_or(|head| !head.is_file(file)));
        uncommitted.push((dir, locked, files));
    }
    let all: Vec<RelPath> = uncommitted
        .iter()
        .flat_map(|(.., files)| files.clone())
        .collect();
    let ignored = facts.git.ignored_by(&all)?;
    let mut findings = Vec::new();
    for (dir, locked, mut files) in uncommitted {
        // A lock of format 1 or 2 may list state that came from a local source, which must stay ignored.
        files.retain(|file| {
            ignored.contains_key(file)
                && facts.inputs.files.is_file(file)
                && !file.segments().any(is_left_by_a_run)
        });
        if !files.is_empty() && !locked.is_ignored_whole(dir, &|file| ignored.contains_key(file)) {
            let pull = Suggestion::Pull(&locked.component, locked.version.as_ref().into());
            let problem = Diagnostic::error(format!(
                "git ignores locked files of {dir}, so no clone will have them"
            ))
            .at(dir)
            .detail(format!(
                "ignored by {}: {}",
                ignored[&files[0]].place,
                list(&files)
            ))
            .hint(format!(
                "run `{pull}`, which tells git to keep them. It leaves out a file that may hold a \
                 secret from someone's disk; commit such a file only after you have read it"
            ));
            findings.push(Finding::new(Rule::IgnoredModules, problem).of(&locked.component));
        }
    }
    Ok(findings)
}

/// Finds release tracks whose manifest version was edited without a pull, which leaves the track on
/// its old code.
pub fn stale_tracks(facts: &Facts<'_>) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for instance in facts
        .stacks
        .instances
        .iter()
        .filter(|instance| instance.is_on_track())
    {
        let locked = instance.dir().and_then(|dir| facts.lock.targets.get(dir));
        if let (Some(locked), Some(version)) = (locked, &instance.version)
            && locked
                .sources
                .iter()
                .all(|source| source.version.as_ref() != Some(version))
        {
            let problem = Diagnostic::error(format!(
                "{} is pinned to {version}, and its track is vendored at another version",
                instance.id
            ))
            .hint("run `vend pull`");
            findings.push(Finding::new(Rule::StaleTrack, problem).on(instance));
        }
    }
    Ok(findings)
}
