//! A version is the same files or the same commit in every stage, for good.

use std::collections::{BTreeMap, BTreeSet};

use super::accounting::Matched;
use super::{Base, Facts, Finding, Rule};
use crate::history::Ledger;
use crate::interface::{Comparison, Surface};
use crate::manifest::lock::{LOCK_FILE, LockedTarget};
use crate::model::generated::is_generated;
use crate::model::text::list;
use crate::model::{ComponentId, Diagnostic, Files, RelPath, Result, Version};
use crate::policy::Direction;
use crate::policy::destination::{self, Inspector};
use crate::policy::retention::last_taking;
use crate::stacks::{Code, Instance, Repin};

const NEW_VERSION: &str =
    "restore the folder and its lock entry from git, and publish the change as a new version";

pub fn changed(facts: &Facts<'_>) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for (dir, locked) in &facts.lock.targets {
        let since_base = facts
            .base
            .and_then(|base| changed_since_base(base, dir, locked));
        let finding = |problem| Finding::new(Rule::VersionChanged, problem).of(&locked.component);
        findings.extend(changed_since_pinned(facts, locked).map(finding));
        findings.extend(since_base.map(finding).map(Finding::of_the_change));
    }
    for (component, ledger) in facts.ledgers {
        let folders: BTreeMap<&RelPath, &Instance> = facts
            .stacks
            .of(component)
            .filter(|instance| instance.version.is_some())
            .filter_map(|instance| Some((instance.dir()?, instance)))
            .collect();
        for (dir, instance) in folders {
            let Some(version) = &instance.version else {
                continue;
            };
            let problem = match lost_lock_entry(facts, ledger, dir, version) {
                Some(problem) => Some(problem),
                None => edited_since_taken(facts, ledger, instance, dir)?,
            };
            findings.extend(
                problem.map(|problem| Finding::new(Rule::VersionChanged, problem).of(component)),
            );
        }
        findings.extend(other_revisions(facts, component));
    }
    Ok(findings)
}

/// What `promote` and `rollback` say about the folders that a move goes to and leaves behind.
pub fn destinations(facts: &Facts<'_>) -> Result<Vec<Finding>> {
    let Some(accounting) = facts.accounting() else {
        return Ok(Vec::new());
    };
    let mut moves: BTreeMap<_, Vec<Matched<'_>>> = BTreeMap::new();
    for &matched @ Matched { old, new } in &accounting.matched {
        if let (Some(component), Some(from), Some(to)) =
            (&new.component, &old.version, &new.version)
            && from != to
            && accounting.is_same_component(matched)
        {
            let key = (component, from, to, old.dir(), new.dir());
            moves.entry(key).or_default().push(matched);
        }
    }
    let (old_files, files) = (accounting.base.files, facts.inputs.files);
    let mut findings = Vec::new();
    let mut reported = None;
    for ((component, from, to, old_dir, new_dir), matched) in moves {
        // A folder that is missing or differs from the lock has rules of its own.
        let is_intact = new_dir.map_or(Ok(true), |dir| facts.lock.is_intact(files, dir))?;
        let Some(ledger) = facts.ledgers.get(component).filter(|_| is_intact) else {
            continue;
        };
        let mut report = |rule, problems: Vec<Diagnostic>| {
            for problem in problems {
                let finding = Finding::new(rule, problem).on(matched[0].new);
                findings.push(finding.of_the_change());
            }
        };
        let is_down = facts.lockstep(ledger).order.is_newer(from, to);
        let mut warnings = Vec::new();
        let mut inspector = Inspector {
            ledger,
            git: facts.git,
            files,
            lock: facts.lock,
            direction: if is_down {
                Direction::Rollback
            } else {
                Direction::Promote
            },
            warnings: &mut warnings,
        };
        let repin = |&Matched { old, .. }| Repin::new(old, to, new_dir.cloned());
        if let Err(error) = inspector.inspect(&Vec::from_iter(matched.iter().map(repin))) {
            if reported.is_none() {
                reported = Some(changed(facts)?);
            }
            if !reported.iter().flatten().any(|known| {
                known.component.as_ref() == Some(component) && known.diagnostic.is_error()
            }) {
                report(Rule::VersionChanged, error.diagnostics);
            }
        }
        if let Some((old_dir, new_dir)) = old_dir.zip(new_dir) {
            match destination::module_paths(old_files, old_dir, files, new_dir) {
                Ok(broken_before) => warnings.extend(broken_before),
                Err(error) => report(Rule::MissingFolder, error.diagnostics),
            }
            // The comparison only informs, so code that cannot be read stops nothing.
            if !is_down
                && old_files.is_dir(old_dir)
                && let Ok(old) = Surface::read(old_files, old_dir)
                && let Ok(new) = Surface::read(files, new_dir)
            {
                let bump = Comparison::new(from.as_str(), &old, to.as_str(), &new).bump;
                warnings.extend(destination::understated(from, to, bump));
            }
        }
        report(Rule::RiskyMove, warnings);
    }
    Ok(findings)
}

fn changed_since_pinned(facts: &Facts<'_>, locked: &LockedTarget) -> Option<Diagnostic> {
    let (stored, taking) = last_taking(
        facts.ledgers.get(&locked.component)?,
        locked.version.as_ref()?,
    )?;
    // A record does not say which of a version's several folders it speaks of.
    let folders = facts
        .lock
        .targets
        .values()
        .filter(|other| other.component == locked.component && other.version == locked.version);
    if locked.has_had(taking.fingerprint.vendored?) || folders.count() > 1 {
        return None;
    }
    let spec = locked.component.argument_at(locked.version.as_ref());
    Some(
        Diagnostic::error(format!(
            "{spec} is locked with other files than it had when it was pinned"
        ))
        .at(stored.location.clone())
        .hint(NEW_VERSION),
    )
}

fn changed_since_base(base: &Base<'_>, dir: &RelPath, locked: &LockedTarget) -> Option<Diagnostic> {
    let version = locked.version.as_ref()?;
    let (files, calls) = match base.lock.targets.get(dir) {
        Some(old) => (old.files_digest(), &old.calls),
        None => base
            .lock
            .pruned
            .get(dir)
            .map(|pruned| (pruned.digest, &pruned.calls))?,
    };
    // Vendoring its nested modules fixes what a version runs, and changes nothing.
    if files == locked.files_digest() && (calls.is_empty() || *calls == locked.calls) {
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

/// Without its entry, nothing holds a folder to what the stages took.
fn lost_lock_entry(
    facts: &Facts<'_>,
    ledger: &Ledger,
    dir: &RelPath,
    version: &Version,
) -> Option<Diagnostic> {
    let was_locked = facts
        .base
        .is_some_and(|base| base.lock.is_version_folder(dir))
        || last_taking(ledger, version)
            .is_some_and(|(_, taking)| taking.fingerprint.vendored.is_some());
    if !was_locked
        || facts.lock.targets.contains_key(dir)
        || !facts.lock.has_code(facts.inputs.files, dir)
    {
        return None;
    }
    Some(
        Diagnostic::error(format!(
            "{dir} is pinned, and has lost its entry in the lock"
        ))
        .at(&RelPath::new(LOCK_FILE))
        .hint("restore the entry from git"),
    )
}

/// Holds a folder that the change edits or newly pins against the commit in which a stage first
/// took its version.
fn edited_since_taken(
    facts: &Facts<'_>,
    ledger: &Ledger,
    instance: &Instance,
    dir: &RelPath,
) -> Result<Option<Diagnostic>> {
    let (Some(base), Some(version)) = (facts.base, &instance.version) else {
        return Ok(None);
    };
    let today = facts.inputs.files;
    let was_pinned = base
        .stacks
        .instances
        .iter()
        .any(|old| old.dir() == Some(dir));
    let mut differences = if was_pinned {
        differences(base.files, dir, today, dir)?
    } else {
        Vec::new()
    };
    let is_taken = |new: &&Instance| {
        new.dir() == Some(dir)
            && base
                .stacks
                .get(&new.id)
                .is_none_or(|old| old.dir() != new.dir())
    };
    if differences.is_empty()
        && let Some(taker) = facts.stacks.of(&ledger.component).find(is_taken)
        && let Some(stage) = &taker.stage
    {
        let lockstep = facts.lockstep(ledger);
        let peers = lockstep
            .previous(stage)
            .into_iter()
            .flat_map(|previous| lockstep.present(previous));
        let taking = peers
            .filter_map(|peer| Some((peer.took(version)?, facts.stacks.get(peer.id())?)))
            .max_by_key(|(step, _)| step.sequence);
        if let Some((step, peer)) = taking
            && let (Some(commit), Some(family)) = (&step.commit, peer.family())
        {
            let theirs = family.folder(version);
            let then = facts.past.at(&commit.id, &theirs)?;
            differences = self::differences(&then, &theirs, today, dir)?;
        }
    }

    // The lock speaks for the vendored files, and the user's own may be fixed.
    let locked = facts.lock.targets.get(dir);
    differences.retain(|name| locked.is_none_or(|locked| !locked.owns(name)));
    let ignored = facts.git.ignored(
        &differences
            .iter()
            .map(|name| dir.join(name.as_str()))
            .collect::<Vec<_>>(),
    )?;
    differences.retain(|name| !ignored.contains(&dir.join(name.as_str())));
    if differences.is_empty() {
        return Ok(None);
    }
    let problem = match locked {
        Some(_) => Diagnostic::warning(format!(
            "your own files in {dir} changed after a stage took it"
        ))
        .hint("every stage on this version gets that at once"),
        None => Diagnostic::error(format!("{dir} no longer has the files that a stage took"))
            .hint("put them back, and publish the change as a new version"),
    };
    Ok(Some(
        problem
            .at(dir)
            .detail(format!("differs: {}", list(differences))),
    ))
}

/// The names of the files that differ between two folders, line ends aside. None do if the old one
/// was not committed, or the new one is not there.
fn differences(
    old: &dyn Files,
    old_dir: &RelPath,
    new: &dyn Files,
    new_dir: &RelPath,
) -> Result<Vec<RelPath>> {
    if !old.is_dir(old_dir) || !new.is_dir(new_dir) {
        return Ok(Vec::new());
    }
    let mut names = BTreeSet::new();
    for (files, dir) in [(old, old_dir), (new, new_dir)] {
        let found = files.walk(dir, &|below| !is_generated(below.name()))?;
        names.extend(
            found
                .iter()
                .filter(|file| !is_generated(file.name()))
                .map(|file| file.seen_from(dir)),
        );
    }
    let content = |files: &dyn Files, file: RelPath| -> Result<Option<Vec<u8>>> {
        Ok(files.read(&file)?.map(|content| content.without_returns()))
    };
    let mut differing = Vec::new();
    for name in names {
        if content(old, old_dir.join(name.as_str()))? != content(new, new_dir.join(name.as_str()))?
        {
            differing.push(name);
        }
    }
    Ok(differing)
}

/// The comment beside a commit is a claim. It is held to the lock, or else to what the base or an
/// earlier stage pins under that version.
fn other_revisions(facts: &Facts<'_>, component: &ComponentId) -> Vec<Finding> {
    let mut by_stage: Vec<&Instance> = facts.stacks.of(component).collect();
    by_stage.sort_by_key(|instance| {
        (
            instance.stage.is_none(),
            instance
                .stage
                .as_ref()
                .map(|stage| facts.pipeline.sort_key(stage)),
        )
    });
    let revision_of = |instance: &Instance| instance.remote_module()?.revision.clone();
    let mut findings = Vec::new();
    for instance in &by_stage {
        let (Code::Remote { address, .. }, Some(version)) = (&instance.code, &instance.version)
        else {
            continue;
        };
        let locked = facts.lock.remote(address, version).cloned();
        let was_locked = facts
            .base
            .and_then(|base| base.lock.remote(address, version))
            .cloned();
        let Some(own) = revision_of(instance).or(locked.clone()) else {
            continue;
        };
        let at_base = facts
            .base
            .into_iter()
            .flat_map(|base| base.stacks.of(component));
        let mut peers = at_base
            .chain(by_stage.iter().copied())
            .filter(|peer| peer.version == instance.version);
        let Some(known) = was_locked
            .or(locked)
            .or_else(|| peers.find_map(revision_of))
        else {
            continue;
        };
        if known == own && is_unproven(facts, instance, &own) {
            let problem = Diagnostic::error(format!(
                "{} says {version}, and nothing shows that {own} is that version",
                instance.id
            ))
            .hint(
                "put the pin back, and move it with `vend promote`, which asks the source and \
                 locks the answer",
            );
            findings.push(Finding::new(Rule::VersionChanged, problem).on(instance));
        }
        if !known.starts_with(&own) && !own.starts_with(&known) {
            let problem = Diagnostic::error(format!(
                "{} says {version}, and pins another commit than that version has",
                instance.id
            ))
            .details([format!("{version}: {known}"), format!("pinned: {own}")])
            .hint("put the pin and the lock back, and move it with `vend promote`");
            findings.push(Finding::new(Rule::VersionChanged, problem).on(instance));
        }
    }
    findings
}

/// Whether the change pins a commit for a version that ran before, and neither the lock nor a pin
/// of that time has that commit.
fn is_unproven(facts: &Facts<'_>, instance: &Instance, revision: &str) -> bool {
    let (Some(base), Some(component), Some(version), Code::Remote { address, .. }) = (
        facts.base,
        &instance.component,
        &instance.version,
        &instance.code,
    ) else {
        return false;
    };
    let has_it = |old: &Instance| {
        old.remote_module()
            .is_some_and(|module| module.revision.as_deref() == Some(revision))
    };
    if facts.lock.remote(address, version).is_some()
        || version.as_str() == revision
        || base.stacks.of(component).any(has_it)
    {
        return false;
    }
    let mut has_run = false;
    for timeline in base
        .ledgers
        .get(component)
        .into_iter()
        .flat_map(|ledger| &ledger.timelines)
    {
        for step in timeline
            .steps
            .iter()
            .filter(|step| step.to.version() == Some(version))
        {
            has_run = true;
            let file = base
                .stacks
                .get(&timeline.id)
                .and_then(Instance::location)
                .map(|place| place.file);
            if let (Some(commit), Some(file)) = (&step.commit, file)
                && let Ok(then) = facts.past.at(&commit.id, &file.parent())
                && matches!(then.text(&file), Ok(Some(text)) if text.contains(revision))
            {
                return false;
            }
        }
    }
    has_run
}
