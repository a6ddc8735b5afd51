//! Whether the folder that a move goes to holds what it should, and what the move leaves behind.

use std::collections::{BTreeMap, BTreeSet};

use super::code::WholeCode;
use super::own_files::{self, OwnFileFate};
use super::retention::last_taking;
use super::{Direction, copying};
use crate::history::record::{Fingerprint, Move};
use crate::history::{Ledger, Timeline};
use crate::interface::change::Bump;
use crate::interface::{LoadedModule, is_module, load_tree};
use crate::manifest::lock::{Conflicts, Lock, LockedTarget};
use crate::model::files::{IgnoreRules, Past, PastCommit};
use crate::model::provenance::Provenance;
use crate::model::text::list;
use crate::model::{
    Diagnostic, Error, Files, Pipeline, RelPath, Result, Severity, Stage, Suggestion, Version,
};
use crate::policy::code::CodePart;
use crate::stacks::{Instance, Repin};

/// Checks the folders that a move goes to, against the lock and against what earlier moves recorded
/// about those folders.
pub struct Inspector<'a> {
    pub ledger: &'a Ledger,
    pub pipeline: &'a Pipeline,
    pub git: &'a dyn IgnoreRules,
    pub past: &'a dyn Past,
    /// The project's files and lock before the change that makes the move. None means the last
    /// commit.
    pub base: Option<(&'a dyn Files, &'a Lock)>,
    pub files: &'a dyn Files,
    pub lock: &'a Lock,
    pub direction: Direction,
    pub warnings: &'a mut Vec<Diagnostic>,
}

impl Inspector<'_> {
    /// Checks each folder that the repins go to, and returns the digests of each version.
    pub fn inspect(&mut self, repins: &[Repin<'_>]) -> Result<BTreeMap<Version, Fingerprint>> {
        let destinations: BTreeSet<_> = repins
            .iter()
            .filter_map(|repin| Some((repin.dir.as_ref()?, &repin.version)))
            .collect();
        let mut fingerprints = BTreeMap::new();
        for (dir, version) in destinations {
            self.require_as_locked(dir, version)?;
            let mut fingerprint = own_files::fingerprint(self.git, self.files, self.lock, dir)?;
            // A track is no version folder, but what is vendored into it is a version's.
            if repins.iter().any(|repin| repin.instance.is_on_track()) {
                fingerprint.vendored = self.lock.targets.get(dir).map(LockedTarget::digest);
            }
            self.require_as_taken(dir, version, fingerprint)?;
            if !self.lock.targets.contains_key(dir) {
                self.warn_if_others_are_locked(dir, version);
            }
            fingerprints.insert(version.clone(), fingerprint);
        }
        for (from, to) in repins
            .iter()
            .filter_map(Repin::folders)
            .collect::<BTreeSet<_>>()
        {
            self.require_own_files_kept(from, to)?;
        }
        if self.direction == Direction::Promote {
            let by_folder: BTreeMap<_, _> = repins
                .iter()
                .filter(|repin| !repin.instance.is_on_track())
                .filter_map(|repin| {
                    Some((
                        (
                            repin.dir.as_ref()?,
                            &repin.instance.stage,
                            &repin.instance.pipeline,
                        ),
                        repin,
                    ))
                })
                .collect();
            for ((dir, ..), repin) in by_folder {
                self.require_as_previous_stage_ran(dir, repin)?;
                self.warn_of_path_arguments(dir, repin.instance)?;
            }
        }
        for dir in repins.iter().filter_map(|repin| repin.instance.dir()) {
            self.warn_of_edits_left(dir);
        }
        for repin in repins {
            self.warnings.extend(another_modules_tag(
                repin,
                self.lock.provenance(&self.ledger.component),
            ));
            self.warnings.extend(
                repin
                    .instance
                    .download()
                    .and_then(|dir| self.stale_download(dir)),
            );
        }
        self.warnings.dedup();
        Ok(fingerprints)
    }

    /// Warns if Atmos has already fetched this source into a folder that is not a workdir. Atmos
    /// fetches only a workdir again when the version changes.
    fn stale_download(&self, dir: &RelPath) -> Option<Diagnostic> {
        let is_stale = self.files.is_dir(dir) && dir.segments().all(|name| name != ".workdir");
        is_stale.then(|| {
            Diagnostic::warning(
                "Atmos would go on running the code that it has already fetched into this folder",
            )
            .at(dir)
            .hint("delete the folder before you apply")
        })
    }

    fn require_as_locked(&self, dir: &RelPath, version: &Version) -> Result<()> {
        let Some(locked) = self.lock.targets.get(dir) else {
            return Ok(());
        };
        let drift = self.lock.drift(self.files, dir, locked)?;
        if drift.is_clean() {
            return Ok(());
        }
        let component = &self.ledger.component;
        let pull = if drift.changed.is_empty() {
            Suggestion::Pull
        } else {
            Suggestion::PullByForce
        }(component, version.into());
        Diagnostic::error(format!("{component} {version} differs from the lock"))
            .at(dir)
            .details(drift.lines())
            .hints(drift.hint())
            .hint(format!(
                "restore it with `{pull}`; to keep the change, make a new version with `vend \
                 patch`"
            ))
            .fail()
    }

    fn require_as_taken(
        &mut self,
        dir: &RelPath,
        version: &Version,
        now: Fingerprint,
    ) -> Result<()> {
        let component = &self.ledger.component;
        let Some((
            _,
            Move {
                stage,
                fingerprint: then,
                ..
            },
        )) = last_taking(self.ledger, version)
        else {
            return Ok(());
        };
        let locked = self.lock.targets.get(dir);
        let has_other_files = match then.whole {
            // A record that covers the stored modules of format 2 cannot be compared once they have moved.
            _ if locked
                .zip(then.vendored)
                .is_some_and(|(locked, then)| locked.nested.earlier.contains(&then)) =>
            {
                false
            }
            Some(stored) if then.whole != now.whole => {
                !own_files::has_stored_digest(self.git, self.files, self.lock, dir, stored)?
            }
            _ => false,
        };
        // Without a lock entry there is no telling the user's own files from the version's.
        let differs = match then.vendored.zip(now.vendored) {
            Some((then, _)) => locked.is_some_and(|locked| !locked.has_had(then)),
            None => {
                now.vendored.is_none() && has_other_files && self.direction == Direction::Promote
            }
        };
        if differs {
            return Diagnostic::error(format!(
                "{component} {version} no longer has the files that {stage} took"
            ))
            .at(dir)
            .hint(
                "restore the folder and its lock entry from git, or publish the change as a new \
                 version",
            )
            .fail();
        }
        if has_other_files {
            let message = format!(
                "your own files in {component} {version} have changed since {stage} took it"
            );
            self.warnings.push(
                Diagnostic::warning(message)
                    .at(dir)
                    .hint(format!("review them: `git log -p -- {dir}`")),
            );
        }
        Ok(())
    }

    fn warn_if_others_are_locked(&mut self, dir: &RelPath, version: &Version) {
        let component = &self.ledger.component;
        if self
            .lock
            .targets
            .values()
            .any(|locked| locked.component == *component && locked.version.is_some())
        {
            let message = format!(
                "{component} {version} is not in the lock, so its files cannot be verified"
            );
            self.warnings
                .push(Diagnostic::warning(message).at(dir).hint(format!(
                    "`{}` locks it",
                    Suggestion::Pull(component, version.into())
                )));
        }
    }

    /// A promotion must not drop one of the user's own files, or bring back an older copy. A rollback goes to
    /// what ran before, so it only warns.
    fn require_own_files_kept(&mut self, from: &RelPath, to: &RelPath) -> Result<()> {
        if !self.lock.targets.contains_key(from) {
            return Ok(());
        }
        let mut problems = Vec::new();
        for name in own_files::in_version(self.git, self.files, self.lock, from)? {
            let (old, new) = (from.join(name.as_str()), to.join(name.as_str()));
            let problem =
                match own_files::fate(self.past, self.files, self.lock, &old, &new)? {
                    OwnFileFate::Kept => continue,
                    OwnFileFate::Dropped => {
                        Diagnostic::error(format!("{to} lacks your own {name} of {from}"))
                            .hint(format!(
                                "copy {old} to {new}; if that version does not need the file, \
                                 create it there with no content"
                            ))
                            .hints(self.lock.targets[from].nested.links_in(&name).filter_map(
                                |link| {
                                    Some(format!(
                                        "in that copy, give module `{}` its own source `{}` \
                                         again, and run `vend pull`",
                                        link.name,
                                        link.source.as_ref()?
                                    ))
                                },
                            ))
                    }
                    OwnFileFate::Older => Diagnostic::error(format!(
                        "{to} has an older copy of your own {name} than {from}"
                    ))
                    .hint(format!(
                        "make the same change in {new}; if that version does not need the change, \
                         say so in a comment there"
                    )),
                };
            problems.push(problem.at(&old));
        }
        if self.direction == Direction::Rollback {
            let as_warning = |problem: Diagnostic| Diagnostic {
                hints: vec!["check that the stage can do without it before you apply".to_owned()],
                ..problem.with_severity(Severity::Warning)
            };
            self.warnings.extend(problems.drain(..).map(as_warning));
        }
        Error::unless_empty(problems)
    }

    /// Fails if the version's code has changed since the previous stage last ran it. The first
    /// stage may still try changes to a version, so the second stage gets this check only if it is
    /// also the last stage.
    fn require_as_previous_stage_ran(
        &self,
        dir: &RelPath,
        Repin {
            instance, version, ..
        }: &Repin<'_>,
    ) -> Result<()> {
        let Some(stage) = &instance.stage else {
            return Ok(());
        };
        let timelines = |stage: &Stage| {
            let stage = stage.clone();
            self.ledger.timelines.iter().filter(move |timeline| {
                timeline.stage == stage && timeline.pipeline == instance.pipeline
            })
        };
        let Some(previous) = self.pipeline.before(stage).iter().rfind(|earlier| {
            timelines(earlier).any(|timeline| timeline.versions().any(|ran| ran == version))
        }) else {
            return Ok(());
        };
        if self.pipeline.before(previous).is_empty()
            && self
                .pipeline
                .after(stage)
                .iter()
                .any(|later| timelines(later).next().is_some())
        {
            return Ok(());
        }
        let is_still_run =
            timelines(previous).any(|timeline| timeline.now().running() == Some(version));
        let departures = timelines(previous)
            .flat_map(Timeline::moves)
            .filter(|(from, _)| from.running() == Some(version));
        let departure = departures
            .map(|(_, step)| step)
            .max_by_key(|step| step.sequence)
            .and_then(|step| step.commit.as_ref());
        let committed;
        let (then, old_lock) = match (departure.filter(|_| !is_still_run), self.base) {
            (None, Some((files, lock))) => (files, Some(lock)),
            (commit, _) => {
                committed = self.past.files_at(
                    commit.map_or(PastCommit::Head, |commit| PastCommit::Before(&commit.id)),
                )?;
                let Some(files) = &committed else {
                    return Ok(());
                };
                (&**files, None)
            }
        };
        let was_there = then.is_dir(dir)
            || old_lock.map_or_else(
                || Lock::load(then, Conflicts::KeepBoth).map(|lock| lock.targets.contains_key(dir)),
                |lock| Ok(lock.targets.contains_key(dir)),
            )?;
        if !was_there {
            return Ok(());
        }
        let mut changes =
            WholeCode::read(self.files, self.lock, dir)?.changes_since(self.git, then, old_lock)?;
        changes.remove(&CodePart::MaybeRead);
        let Some(first) = changes.values().flatten().next() else {
            return Ok(());
        };
        let component = &self.ledger.component;
        Diagnostic::error(format!(
            "{component} {version} no longer has the code that {previous} ran"
        ))
        .at(first)
        .detail(format!("differs: {}", list(changes.values().flatten())))
        .hint(format!(
            "put those files back, or take a version that {previous} runs with them; `{}` makes a \
             new version from changes to your own files",
            Suggestion::Patch(component, version.into())
        ))
        .fail()
    }

    /// Warns of resource arguments that hold `path.module`. That path contains the version, so
    /// their values change with every move.
    fn warn_of_path_arguments(&mut self, dir: &RelPath, instance: &Instance) -> Result<()> {
        if instance.module_address().is_some() {
            let modules = load_tree(self.files, [dir.clone()], &|_, _, callee| {
                callee.is_within(dir)
            })?;
            let found = copying::path_arguments(self.files, &modules, &|_| true)?;
            self.warnings.extend(
                found
                    .into_iter()
                    .map(|problem| problem.with_severity(Severity::Warning)),
            );
        }
        Ok(())
    }

    fn warn_of_edits_left(&mut self, from: &RelPath) {
        if let Some(locked) = self.lock.targets.get(from)
            && !locked.edited.is_empty()
        {
            let message = format!(
                "local edits to {} stay behind in the old version",
                list(&locked.edited)
            );
            self.warnings
                .push(Diagnostic::warning(message).at(from).hint(
                    "if they are still needed, make them again in the new version's folder, and \
                     run `vend patch`",
                ));
        }
    }
}

fn another_modules_tag(
    Repin {
        instance, version, ..
    }: &Repin<'_>,
    provenance: &Provenance,
) -> Option<Diagnostic> {
    let from = instance.version.as_ref()?;
    if provenance.restarts_before(from) != provenance.restarts_before(version) {
        return None;
    }
    let (old, new) = from.number().zip(version.number())?;
    (old.series != new.series || old.variant() != new.variant()).then(|| {
        Diagnostic::warning(format!(
            "the tag {version} is named differently from {from}, so it may belong to another \
             module"
        ))
        .hint("`vend outdated` shows this module's newest version")
    })
}

/// Refuses a change of folder that breaks a relative module path, and warns of a path that was
/// broken already.
pub fn module_paths(
    old_files: &dyn Files,
    from: &RelPath,
    new_files: &dyn Files,
    to: &RelPath,
) -> Result<Vec<Diagnostic>> {
    let mut warnings = Vec::new();
    let mut refusals = Vec::new();
    for (call, callee) in LoadedModule::read(new_files, to)?.local_calls() {
        if is_module(new_files, callee) {
            continue;
        }
        let place = call.location.clone();
        let path = &call.source;
        if is_module(old_files, &from.join(path)) {
            let hint = "keep version folders at the old folder's depth, such as `NAME-VERSION`; \
                        `vend adopt` picks that layout when it is needed";
            refusals.push(
                Diagnostic::error(format!(
                    "the module path `{path}` resolves from {from}, but would not from {to}"
                ))
                .at(place)
                .hint(hint),
            );
        } else {
            warnings.push(
                Diagnostic::warning(format!("the module path `{path}` leads to no module"))
                    .at(place)
                    .hint(format!("vendor {callee} before you apply")),
            );
        }
    }
    Error::unless_empty(refusals)?;
    Ok(warnings)
}

/// A warning if a version's number claims a smaller change than its interface really has.
pub fn understated(from: &Version, to: &Version, actual: Bump) -> Option<Diagnostic> {
    let claimed = Bump::claimed(from, to).filter(|claimed| *claimed < actual)?;
    Some(
        Diagnostic::warning(format!(
            "{to} is numbered as a {claimed} release, but its changes are {actual}"
        ))
        .hint("read the changes; `--plan` shows what they do"),
    )
}

/// The refusal of a remote version whose tag no longer stands for the `locked` commit or digest.
pub fn moved_tag(address: &str, version: &Version, locked: &str, now: &str) -> Diagnostic {
    Diagnostic::error(format!(
        "the tag has moved: {address} {version} is no longer the commit that was locked"
    ))
    .details([format!("locked: {locked}"), format!("now:    {now}")])
    .hint(
        "ask the source's owner to move the tag back, and to publish new content as a new version",
    )
    .hint(
        "if the earlier stages really ran what the tag has now, delete its entry from vend.lock \
         and run `vend pull`; that change needs an exception for `version-changed`",
    )
}

/// A warning for a move to a remote version that the lock has no commit for, if an earlier stage
/// has run that version. The tag may have moved in between, and vend cannot tell.
pub fn nothing_to_compare(
    ledger: &Ledger,
    pipeline: &Pipeline,
    instance: &Instance,
    version: &Version,
) -> Option<Diagnostic> {
    let stage = instance.stage.as_ref()?;
    let has_run = |stage: &Stage| {
        ledger.timelines.iter().any(|timeline| {
            timeline.stage == *stage && timeline.versions().any(|ran| ran == version)
        })
    };
    let earlier = pipeline
        .before(stage)
        .iter()
        .rfind(|earlier| has_run(earlier))
        .filter(|_| !has_run(stage))?;
    Some(
        Diagnostic::warning(format!(
            "no commit was locked when {earlier} took {} {version}, so nothing shows that {stage} \
             gets the same code",
            ledger.component
        ))
        .hint("run `vend pull` whenever you change a pin by hand; it locks the commit"),
    )
}
