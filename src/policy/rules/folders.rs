//! Rules about version folders and the lock.

use std::collections::BTreeSet;

use super::{Base, Facts, Finding, Rule};
use crate::manifest::lock::{LOCK_FILE, LockedTarget};
use crate::model::{Diagnostic, RelPath, Result};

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
                "correct the pin, or run `vend pull {}` and commit the result",
                component.argument_at(version)
            ));
            findings.push(Finding::new(Rule::MissingFolder, problem).on(instance));
        }
    }
    Ok(findings)
}

pub fn drift(facts: &Facts<'_>) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for (dir, locked) in &facts.lock.targets {
        let drift = locked.drift(facts.inputs.files, dir)?;
        // A folder that is gone altogether matters only if it is pinned.
        if drift.missing.len() == locked.files.len() {
            continue;
        }
        let Some(first) = drift.changed.first().or(drift.missing.first()) else {
            continue;
        };
        let spec = locked.component.argument_at(locked.version.as_ref());
        let problem = Diagnostic::error(format!("{dir} differs from the lock"))
            .at(first)
            .details(drift.lines())
            .hints(drift.hint())
            .hint(format!(
                "restore it with `vend pull {spec} --force`; a change belongs in a new version"
            ));
        findings.push(Finding::new(Rule::LockDrift, problem).of(&locked.component));
    }
    Ok(findings)
}

pub fn changed_versions(facts: &Facts<'_>) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for (dir, locked) in &facts.lock.targets {
        let since_base = facts
            .base
            .and_then(|base| changed_since_base(base, dir, locked));
        for problem in changed_since_pinned(facts, locked)
            .into_iter()
            .chain(since_base)
        {
            findings.push(Finding::new(Rule::VersionChanged, problem).of(&locked.component));
        }
    }
    Ok(findings)
}

fn changed_since_pinned(facts: &Facts<'_>, locked: &LockedTarget) -> Option<Diagnostic> {
    let (stored, recorded) =
        facts
            .records
            .of(&locked.component)
            .iter()
            .rev()
            .find_map(|stored| {
                let moved = stored
                    .record
                    .as_move()
                    .filter(|moved| Some(&moved.to) == locked.version.as_ref())?;
                Some((stored, moved.fingerprint.vendored?))
            })?;
    // A record does not say which of a version's several folders it speaks of.
    let folders = facts
        .lock
        .targets
        .values()
        .filter(|other| other.component == locked.component && other.version == locked.version);
    if recorded == locked.digest() || folders.count() > 1 {
        return None;
    }
    let spec = locked.component.argument_at(locked.version.as_ref());
    Some(
        Diagnostic::error(format!(
            "{spec} is locked with other files than it had when it was pinned"
        ))
        .at(stored.location.clone())
        .hint(
            "restore the folder and its lock entry from git, and publish the change as a new \
             version",
        ),
    )
}

fn changed_since_base(base: &Base<'_>, dir: &RelPath, locked: &LockedTarget) -> Option<Diagnostic> {
    let version = locked.version.as_ref()?;
    let earlier = match base.lock.targets.get(dir) {
        Some(old) => old.digest(),
        None => base.lock.pruned.get(dir)?.digest,
    };
    if earlier == locked.digest() {
        return None;
    }
    let message = format!("{dir} is locked with other files than before");
    let has_run = base
        .ledgers
        .get(&locked.component)
        .is_some_and(|ledger| ledger.has_run(version));
    let problem = if has_run {
        Diagnostic::error(message)
    } else {
        Diagnostic::warning(message).detail("no stage had pinned it yet")
    };
    Some(
        problem
            .at(&RelPath::new(LOCK_FILE))
            .hint("restore the folder and its lock entry, and publish the change as a new version"),
    )
}
