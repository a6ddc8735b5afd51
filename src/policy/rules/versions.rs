//! The rules that keep a version's files, or its commit, the same in every stage for good.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::accounting::Matched;
use super::{Base, Facts, Finding, Rule, remote_tags};
use crate::history::Ledger;
use crate::interface::Comparison;
use crate::manifest::lock::{LOCK_FILE, LockedTarget, Nested};
use crate::model::files::PastCommit;
use crate::model::settings::NestedModules;
use crate::model::text::list;
use crate::model::{
    ComponentId, Diagnostic, Error, Files, RelPath, Result, Stage, Suggestion, Version, VersionArg,
};
use crate::policy::code::{CodePart, WholeCode};
use crate::policy::destination::{self, Inspector};
use crate::policy::retention::last_taking;
use crate::policy::{Direction, own_files};
use crate::stacks::{Instance, Repin};

const NEW_VERSION: &str =
    "restore the folder and its lock entry from git, and publish the change as a new version";

pub fn changed(facts: &Facts<'_>) -> Result<Vec<Finding>> {
    Ok([in_folders(facts)?, remote_tags::changed(facts)].concat())
}

fn in_folders(facts: &Facts<'_>) -> Result<Vec<Finding>> {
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
    }
    findings.extend(changed_code(facts)?);
    Ok(findings)
}

/// Reports problems with the folders that a move goes to and leaves behind. `promote` and
/// `rollback` run this check.
pub fn destinations(facts: &Facts<'_>) -> Result<Vec<Finding>> {
    let Some(accounting) = &facts.accounting else {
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
            pipeline: facts.pipeline,
            git: facts.git,
            past: facts.past,
            base: Some((old_files, &accounting.base.lock)),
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
                reported = Some(in_folders(facts)?);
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
                && let Ok(old) = accounting.base.lock.surface(old_files, old_dir)
                && let Ok(new) = facts.lock.surface(files, new_dir)
            {
                let bump = Comparison::new(from.as_str(), &old, to.as_str(), &new).bump;
                warnings.extend(destination::understated(from, to, bump));
            }
        }
        report(Rule::RiskyMove, warnings);
    }
    findings.extend(remote_tags::taken(facts, accounting));
    findings.extend(remote_tags::switched(facts, accounting));
    Ok(findings)
}

fn changed_since_pinned(facts: &Facts<'_>, locked: &LockedTarget) -> Option<Diagnostic> {
    let (stored, taking) = last_taking(
        facts.ledgers.get(&locked.component)?,
        locked.version.as_ref()?,
    )?;
    // A version can have several folders, and a record does not say which folder it describes.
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
    let (files, calls, nested) = match base.lock.targets.get(dir) {
        Some(old) => (old.files_digest(), &old.calls, &old.nested),
        None => base
            .lock
            .pruned
            .get(dir)
            .map(|pruned| (pruned.digest, &pruned.calls, &pruned.nested))?,
    };
    // Fixing more calls changes nothing, which `changed_code` confirms for local calls.
    let keeps_copies = nested
        .copies
        .iter()
        .all(|(place, key)| locked.nested.copies.get(place) == Some(key))
        && nested.links.iter().all(|link| {
            // `changed_code` judges a call in one of the user's own files that now leads elsewhere.
            locked.nested.links_in(&link.file).any(|now| {
                now == link
                    || (now.name == link.name
                        && now.source != link.source
                        && !locked.owns(&link.file))
            })
        });
    let as_stored = LockedTarget {
        calls: calls.clone(),
        nested: Nested::default(),
        ..locked.clone()
    };
    if files == locked.files_digest()
        && keeps_copies
        && (calls.is_empty() || locked.has_had(as_stored.digest()))
    {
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

/// Reports a version folder that has lost its entry in `vend.lock`. Without the entry, nothing
/// shows that the folder still has the code that the stages took.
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

/// Reports edits to a version that a stage past the first has taken, by comparing the version with
/// the base of the change.
///
/// The user's own files in the folder must never change again. A folder that the version calls must
/// not change for as long as such a stage runs the version.
fn changed_code(facts: &Facts<'_>) -> Result<Vec<Finding>> {
    let Some(base) = facts.base else {
        return Ok(Vec::new());
    };
    let is_later = |stage: &Stage| !base.pipeline.before(stage).is_empty();
    let mut versions: BTreeMap<&RelPath, TakenVersion<'_>> = BTreeMap::new();
    for (dir, locked) in base
        .lock
        .targets
        .iter()
        .filter(|(dir, _)| facts.lock.targets.contains_key(dir))
    {
        let timelines = base
            .ledgers
            .get(&locked.component)
            .into_iter()
            .flat_map(|ledger| &ledger.timelines);
        if let Some(version) = &locked.version
            && let Some(taker) =
                timelines
                    .filter(|timeline| is_later(&timeline.stage))
                    .find(|timeline| {
                        timeline
                            .steps
                            .iter()
                            .any(|step| step.to.running() == Some(version))
                    })
        {
            versions.insert(
                dir,
                TakenVersion {
                    component: &locked.component,
                    version,
                    stage: &taker.stage,
                    is_running: false,
                },
            );
        }
    }
    for old in base
        .stacks
        .instances
        .iter()
        .filter(|old| old.enabled && !old.is_on_track())
    {
        if let (Some(dir), Some(component), Some(version), Some(stage)) =
            (old.dir(), &old.component, &old.version, &old.stage)
            && is_later(stage)
            && facts
                .stacks
                .get(&old.id)
                .is_none_or(|new| new.dir() == Some(dir))
        {
            versions.insert(
                dir,
                TakenVersion {
                    component,
                    version,
                    stage,
                    is_running: true,
                },
            );
        }
    }
    let found: Vec<_> = versions
        .par_iter()
        .map(|(dir, taken)| taken.findings(facts, base, dir))
        .collect();
    Ok(Error::collect(found)?.concat())
}

/// A version, with a stage past the first that has taken it.
struct TakenVersion<'a> {
    component: &'a ComponentId,
    version: &'a Version,
    stage: &'a Stage,
    /// Whether the stage runs the version both before and after the change.
    is_running: bool,
}

impl TakenVersion<'_> {
    fn findings(&self, facts: &Facts<'_>, base: &Base<'_>, dir: &RelPath) -> Result<Vec<Finding>> {
        let files = facts.inputs.files;
        if !facts.lock.has_code(files, dir) {
            return Ok(Vec::new());
        }
        let mut findings = Vec::new();
        for (part, changed) in WholeCode::read(files, facts.lock, dir)?.changes_since(
            facts.git,
            base.files,
            Some(&base.lock),
        )? {
            if let Some(problem) = self.problem(facts, dir, part, &changed[0]) {
                let problem = problem
                    .at(&changed[0])
                    .detail(format!("differs: {}", list(&changed)));
                findings.push(
                    Finding::new(Rule::VersionChanged, problem)
                        .of(self.component)
                        .of_the_change(),
                );
            }
        }
        Ok(findings)
    }

    /// Describes the problem with an edit to `file`, or returns `None` if that part of the code is
    /// allowed to change.
    fn problem(
        &self,
        facts: &Facts<'_>,
        dir: &RelPath,
        part: CodePart,
        file: &RelPath,
    ) -> Option<Diagnostic> {
        let Self {
            component,
            version,
            stage,
            is_running,
        } = *self;
        let is_locked = facts.lock.targets.contains_key(dir);
        let runs = format!("{stage} runs {component} {version}");
        let pull = Suggestion::Pull(component, VersionArg::Omitted);
        Some(match part {
            // `edited_since_taken` covers the files of a folder that is not locked.
            CodePart::Own if is_locked => Diagnostic::error(format!(
                "your own files in {component} {version} changed after {stage} took it"
            ))
            .hint(match facts.inputs.files.link(file) {
                Some(target) => format!(
                    "this is a link to {target}: restore that file, replace the link with a copy \
                     in each version, and then make the change again"
                ),
                None => format!(
                    "run `{}`, which moves the change into a new version",
                    Suggestion::Patch(component, version.into())
                ),
            }),
            CodePart::AddedToCopy => Diagnostic::error(format!(
                "files were added to a copy in {component} {version} after {stage} took it"
            ))
            .hint("delete them, and add them to the original module for the next version"),
            CodePart::NewCopy if is_running => Diagnostic::error(format!(
                "{runs}, and its new copy of a module differs from the module that it called \
                 before"
            ))
            .hint(format!(
                "restore {dir}, {LOCK_FILE} and the called folder from the base, and run \
                 `{pull}`; after that, change the called folder again"
            )),
            CodePart::Called if is_running => Diagnostic::error(format!(
                "{runs}, and this changes a module which that version calls"
            ))
            .hint(match facts.nested_modules {
                _ if !is_locked => "put those files back, copy the called folder into the \
                                    version, and call it there"
                    .to_owned(),
                NestedModules::Remote => "put those files back, take `nested_modules: remote` out \
                                          of vend.yaml, and run `vend pull`; the version then has \
                                          a copy of its own"
                    .to_owned(),
                _ => format!(
                    "put those files back, and run `{pull}`, which gives the version a copy of \
                     its own or says why it cannot"
                ),
            }),
            CodePart::Read if is_running => Diagnostic::error(format!(
                "{runs}, and this changes a file which that version reads"
            ))
            .hint(
                "put the file back, and give the next version the file in its own folder; if all \
                 stages may get this change at once, add an exception for `version-changed` with \
                 that `file`",
            ),
            CodePart::MaybeRead if is_running => Diagnostic::warning(format!(
                "{runs}, and this changes a folder which that version reads files from"
            ))
            .hint(format!(
                "if {stage} reads one of these files, that stage gets the change at once"
            )),
            _ => return None,
        })
    }
}

/// Compares a folder with the commit in which a stage took its version. This covers folders that
/// are not in the lock, and that the change edits or newly pins.
fn edited_since_taken(
    facts: &Facts<'_>,
    ledger: &Ledger,
    instance: &Instance,
    dir: &RelPath,
) -> Result<Option<Diagnostic>> {
    let (Some(base), Some(version), false) = (
        facts.base,
        &instance.version,
        facts.lock.targets.contains_key(dir),
    ) else {
        return Ok(None);
    };
    let today = facts.inputs.files;
    let was_pinned = base
        .stacks
        .instances
        .iter()
        .any(|old| old.dir() == Some(dir));
    let since = |then: &dyn Files, old_dir: &RelPath| {
        if then.is_dir(old_dir) && today.is_dir(dir) {
            own_files::changed(facts.git, (then, old_dir), today, facts.lock, dir)
        } else {
            Ok(Vec::new())
        }
    };
    let mut differences = if was_pinned {
        since(base.files, dir)?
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
            && let Some(then) = facts.past.files_at(PastCommit::At(&commit.id))?
        {
            differences = since(&*then, &family.folder(version))?;
        }
    }

    Ok((!differences.is_empty()).then(|| {
        Diagnostic::error(format!("{dir} no longer has the files that a stage took"))
            .at(dir)
            .detail(format!(
                "differs: {}",
                list(differences.iter().map(|file| file.seen_from(dir)))
            ))
            .hint("put them back, and publish the change as a new version")
    }))
}
