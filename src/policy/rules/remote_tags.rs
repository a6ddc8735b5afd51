//! The rules that keep a remote version on the same commit in every stage, although its tag can be
//! moved.

use std::collections::{BTreeMap, BTreeSet};

use super::accounting::{Accounting, Matched};
use super::{Facts, Finding, Rule};
use crate::manifest::lock::LOCK_FILE;
use crate::model::address::{long_name, normalised, short_name};
use crate::model::files::PastCommit;
use crate::model::{Cause, ComponentId, Diagnostic, Error, RelPath, Source, Version};
use crate::policy::destination::{moved_tag, nothing_to_compare};
use crate::policy::sources::{self, SourceCheck};
use crate::policy::{Candidates, Lockstep};
use crate::stacks::{Code, Instance};

/// The findings that follow from the pins and the lock alone, without asking any source.
pub(super) fn changed(facts: &Facts<'_>) -> Vec<Finding> {
    let of_pins = facts
        .ledgers
        .keys()
        .flat_map(|component| other_revisions(facts, component));
    of_pins.chain(lost_entries(facts)).collect()
}

/// An instance's pin of a remote module by a tag or a registry's version.
struct TagPin<'a> {
    address: &'a String,
    version: &'a Version,
    /// The source to ask about the tag, or `None` if the address cannot be evaluated.
    source: Option<Source>,
}

impl<'a> TagPin<'a> {
    fn of(instance: &'a Instance) -> Option<Self> {
        let (Code::Remote { address, .. }, Some(version), Some(module)) =
            (&instance.code, &instance.version, instance.remote_module())
        else {
            return None;
        };
        module.revision.is_none().then(|| Self {
            address,
            version,
            source: instance.source_at(version),
        })
    }

    fn unchecked(&self, why: Option<&Error>) -> Diagnostic {
        Diagnostic::warning(format!(
            "{} {} was not checked against its source",
            long_name(self.address),
            self.version
        ))
        .detail(why.map_or("its address cannot be evaluated", Error::message))
        .hint("check again where the source can be reached, and without `--offline`")
    }
}

/// Finds remote versions that are in use, and whose entry the change removes from the lock. Without
/// the entry, vend could not notice a moved tag.
fn lost_entries(facts: &Facts<'_>) -> Vec<Finding> {
    let Some(base) = facts
        .base
        .filter(|base| base.lock.remotes != facts.lock.remotes)
    else {
        return Vec::new();
    };
    let mut users: BTreeMap<String, Vec<&Instance>> = BTreeMap::new();
    for instance in &facts.stacks.instances {
        if let Code::Remote { address, .. } = &instance.code {
            users.entry(normalised(address)).or_default().push(instance);
        }
    }
    let mut findings = Vec::new();
    for (address, versions) in &base.lock.remotes {
        let users = users
            .get(&normalised(address))
            .map_or(&[][..], Vec::as_slice);
        let Some(component) = users.iter().find_map(|user| user.component.as_ref()) else {
            continue;
        };
        for (version, old) in versions {
            let is_pinned = users
                .iter()
                .any(|user| user.version.as_ref() == Some(version));
            // Reverting the first move to a version takes its entry out too.
            let is_needed = is_pinned
                || facts.ledgers.get(component).is_some_and(|ledger| {
                    ledger.by_pipeline().iter().any(|part| {
                        let lockstep = facts.lockstep(part);
                        lockstep
                            .stages()
                            .iter()
                            .any(|stage| lockstep.keeps(stage, version))
                    })
                });
            let what = match facts.lock.remote(address, version) {
                None if is_needed => "has lost its entry in the lock",
                // `other_revisions` reports a version that is pinned.
                Some(new) if new != old && !is_pinned => "is locked at another commit than before",
                _ => continue,
            };
            let problem = Diagnostic::error(format!("{} {version} {what}", long_name(address)))
                .at(&RelPath::new(LOCK_FILE))
                .detail(format!("it was: {old}"))
                .hint("restore the entry from git");
            findings.push(
                Finding::new(Rule::VersionChanged, problem)
                    .of(component)
                    .of_the_change(),
            );
        }
    }
    findings
}

/// Asks the source about each tag that the change moves an instance to. The tag must exist, and
/// must still be on its locked commit if it has one.
pub(super) fn taken(facts: &Facts<'_>, accounting: &Accounting<'_>) -> Vec<Finding> {
    let moved = accounting
        .matched
        .iter()
        .filter(|Matched { old, new }| !is_same_release(old, new))
        .map(|matched| matched.new);
    let mut seen = BTreeSet::new();
    let mut findings = other_code(facts, accounting);
    let mut asked = Vec::new();
    for instance in moved
        .chain(accounting.added.iter().copied())
        .filter(|instance| instance.enabled)
    {
        let Some(pin) = TagPin::of(instance).filter(|pin| seen.insert((pin.address, pin.version)))
        else {
            continue;
        };

        let mut warn = |warning| findings.push(Finding::new(Rule::RiskyMove, warning).on(instance));
        let was_locked = accounting.base.lock.remote(pin.address, pin.version);
        if was_locked.is_none()
            && accounting.base.stacks.get(&instance.id).is_some()
            && let Some(ledger) = instance
                .component
                .as_ref()
                .and_then(|component| accounting.base.ledgers.get(component))
            && let Some(warning) = nothing_to_compare(ledger, facts.pipeline, instance, pin.version)
        {
            warn(warning);
        }
        match (
            was_locked.or(facts.lock.remote(pin.address, pin.version)),
            &pin.source,
        ) {
            (locked, Some(source)) => asked.push((instance, locked, source.clone(), pin)),
            (Some(_), None) => warn(pin.unchecked(None)),
            (None, None) => {}
        }
    }
    let answers = facts.sources.revisions(
        &asked
            .iter()
            .map(|(_, _, source, _)| source)
            .collect::<Vec<_>>(),
    );
    for ((instance, locked, _, pin), answer) in asked.iter().zip(answers) {
        let finding = match (locked, answer) {
            (None, Err(error)) if error.has_cause(Cause::NotFound) => Finding::new(
                Rule::MissingFolder,
                Diagnostic::error(error.message())
                    .or_at(instance.location())
                    .hint("pin a version that exists; `vend outdated` shows the newest"),
            ),
            (None, _) => continue,
            (Some(locked), Ok(now)) if now.starts_with(*locked) => continue,
            (Some(locked), Ok(now)) => Finding::new(
                Rule::VersionChanged,
                moved_tag(pin.address, pin.version, locked, &now),
            ),
            (Some(locked), Err(error)) if error.has_cause(Cause::NotFound) => Finding::new(
                Rule::VersionChanged,
                moved_tag(pin.address, pin.version, locked, error.message()),
            ),
            (Some(_), Err(error)) => Finding::new(Rule::RiskyMove, pin.unchecked(Some(&error))),
        };
        findings.push(finding.on(instance).of_the_change());
    }
    findings
}

/// Whether two instances have the same version. After a move to a registry, the tag `v1.2.0` and
/// the version `1.2.0` count as the same.
fn is_same_release(old: &Instance, new: &Instance) -> bool {
    let release = |instance: &Instance| {
        instance
            .version
            .as_ref()
            .map(|version| version.with_v(false))
    };
    old.version == new.version || (old.code != new.code && release(old) == release(new))
}

/// Finds the moves whose version is other code than it seems: from another address, or a tag's commit that
/// the lock does not know as that tag.
fn other_code(facts: &Facts<'_>, accounting: &Accounting<'_>) -> Vec<Finding> {
    let moved = accounting
        .matched
        .iter()
        .filter(|Matched { old, new }| !is_same_release(old, new));
    let moved = moved.map(|matched| (Some(matched.old), matched.new));
    let check = SourceCheck {
        stacks: facts.stacks,
        lock: facts.lock,
        pipeline: facts.pipeline,
        sources: facts.sources,
    };
    let mut seen = BTreeSet::new();
    let mut findings = Vec::new();
    for (old, new) in moved
        .chain(accounting.added.iter().map(|new| (None, *new)))
        .filter(|(_, new)| new.enabled)
    {
        let (Some(address), Some(component), Some(version)) =
            (sources::address(new), &new.component, &new.version)
        else {
            continue;
        };
        if !seen.insert((address, version, &new.pipeline, &new.stage)) {
            continue;
        }
        let name_at_base = old
            .and_then(|old| old.component.as_ref())
            .unwrap_or(component);
        if let Some(problem) = accounting
            .base
            .ledgers
            .get(name_at_base)
            .and_then(|ledger| check.of(ledger, new, version))
        {
            let was = old.and_then(|old| old.version.as_ref());
            let is_rollback =
                was.is_some_and(|was| facts.lock.provenance(component).is_older(version, was));
            let rule = if problem.is_error() && !is_rollback {
                Rule::VersionChanged
            } else {
                Rule::RiskyMove
            };
            findings.push(Finding::new(rule, problem).on(new).of_the_change());
        }
        findings.extend(unlocked_commit(facts, new, address, version));
    }
    findings
}

fn unlocked_commit(
    facts: &Facts<'_>,
    instance: &Instance,
    address: &str,
    commit: &Version,
) -> Option<Finding> {
    let source = commit.is_revision().then(|| instance.source_at(commit))??;
    let tag = facts.sources.tag_of(&source, short_name(address), commit)?;
    let ledger = facts.ledgers.get(instance.component.as_ref()?)?;
    let candidates = Candidates {
        named: Some(tag.clone()),
        ..Candidates::default()
    };
    let (rule, consequence) =
        if Lockstep::new(ledger, facts.pipeline, candidates, facts.now).is_rejected(&tag) {
            (Rule::RejectedVersion, "which is rejected")
        } else {
            (
                Rule::RiskyMove,
                "and lockstep treats the commit and the tag as different versions",
            )
        };
    let problem = Diagnostic::error(format!(
        "{} takes the commit of {tag}, {consequence}",
        instance.id
    ))
    .hint("run `vend pull`, which locks the tag of that commit");
    Some(Finding::new(rule, problem).on(instance))
}

/// Finds instances that switch to another source at the same version. A stage after the first may
/// do that only if the files are the same there.
pub(super) fn switched(facts: &Facts<'_>, accounting: &Accounting<'_>) -> Vec<Finding> {
    let mut seen = BTreeSet::new();
    let mut findings = Vec::new();
    for &Matched { old, new } in accounting
        .matched
        .iter()
        .filter(|Matched { old, new }| is_same_release(old, new) && old.code != new.code)
    {
        let (Some(was), Some(is), Some(stage)) = (TagPin::of(old), TagPin::of(new), &new.stage)
        else {
            continue;
        };
        if normalised(was.address) == normalised(is.address)
            || facts.pipeline.before(stage).is_empty()
            || !seen.insert((was.address, is.address, is.version))
        {
            continue;
        }
        let old_commit = accounting.base.lock.remote(was.address, was.version);
        if old_commit.is_some() && old_commit == facts.lock.remote(is.address, is.version) {
            continue;
        }
        let digests = was
            .source
            .as_ref()
            .zip(is.source.as_ref())
            .map(|(old, new)| {
                Ok::<_, Error>((
                    facts.sources.files_digest(old, old_commit)?,
                    facts.sources.files_digest(new, None)?,
                ))
            });
        let switch = format!(
            "{} takes {} from {} instead of {}",
            new.id,
            is.version,
            long_name(is.address),
            long_name(was.address)
        );
        let finding = match digests.transpose() {
            Ok(Some((before, after))) if before == after => continue,
            Ok(Some(_)) => Finding::new(
                Rule::VersionChanged,
                Diagnostic::error(format!("{switch}, and the files there differ")).hint(
                    "publish the other code under a new version, and take that version through \
                     the stages",
                ),
            ),
            unknown => Finding::new(
                Rule::RiskyMove,
                Diagnostic {
                    message: format!("{switch}, and the two were not compared"),
                    ..is.unchecked(unknown.err().as_ref())
                },
            ),
        };
        findings.push(finding.on(new).of_the_change());
    }
    findings
}

/// Checks the version comment beside each pinned commit. The commit must be the one that the lock
/// has for that version, or else the one that the base or an earlier stage pins for it.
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
            findings.extend(
                against_source(facts, instance, version, &own)
                    .map(|problem| Finding::new(Rule::VersionChanged, problem).on(instance)),
            );
        }
        if !known.starts_with(&own) && !own.starts_with(&known) {
            let problem = Diagnostic::error(format!(
                "{} is labelled {version}, but pins another commit than that version has",
                instance.id
            ))
            .details([format!("{version}: {known}"), format!("pinned: {own}")])
            .hint("put the pin and the lock back, and move it with `vend promote`");
            findings.push(Finding::new(Rule::VersionChanged, problem).on(instance));
        }
    }
    findings
}

/// Asks the source whether a commit that is pinned under a tag's name is that tag's commit.
fn against_source(
    facts: &Facts<'_>,
    instance: &Instance,
    version: &Version,
    pinned: &str,
) -> Option<Diagnostic> {
    let answer = instance
        .source_at(version)
        .and_then(|source| facts.sources.revisions(&[&source]).pop());
    let problem = Diagnostic::error(format!(
        "{} is labelled {version}, but nothing shows that {pinned} is that version",
        instance.id
    ));
    Some(match answer {
        Some(Ok(commit)) if commit.starts_with(pinned) => return None,
        Some(Ok(commit)) => problem
            .detail(format!("the source has {version} at {commit}"))
            .hint("put the pin back, or pin that commit"),
        unanswered => problem
            .details(
                unanswered
                    .and_then(Result::err)
                    .map(|error| error.message().to_owned()),
            )
            .hint(
                "check again where the source can be reached, or run `vend pull` there before \
                 this change, which locks the tag",
            ),
    })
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
                && let Ok(Some(then)) = facts.past.files_at(PastCommit::At(&commit.id))
                && matches!(then.text(&file), Ok(Some(text)) if text.contains(revision))
            {
                return false;
            }
        }
    }
    has_run
}
