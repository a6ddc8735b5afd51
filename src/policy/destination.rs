//! Whether the folder that a move goes to holds what it should, and what the move leaves behind.

use std::collections::{BTreeMap, BTreeSet};

use super::retention::last_taking;
use super::{Direction, own_files};
use crate::history::Ledger;
use crate::history::record::{Fingerprint, Move};
use crate::interface::Module;
use crate::interface::change::Bump;
use crate::manifest::COMPONENT_MANIFESTS;
use crate::manifest::lock::{Lock, LockedTarget};
use crate::model::files::IgnoreRules;
use crate::model::provenance::Provenance;
use crate::model::text::list;
use crate::model::{Diagnostic, Error, Files, RelPath, Result, Suggestion, Version};
use crate::stacks::Repin;

/// Holds folders against the lock, and against what earlier moves recorded of them.
pub struct Inspector<'a> {
    pub ledger: &'a Ledger,
    pub git: &'a dyn IgnoreRules,
    pub files: &'a dyn Files,
    pub lock: &'a Lock,
    pub direction: Direction,
    pub warnings: &'a mut Vec<Diagnostic>,
}

impl Inspector<'_> {
    /// Gives the fingerprint of each version that the repins go to.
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
            self.warn_of_own_files_left(from, to)?;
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

    /// Only a workdir is fetched again when its version changes.
    fn stale_download(&self, dir: &RelPath) -> Option<Diagnostic> {
        let is_stale = self.files.is_dir(dir) && dir.segments().all(|name| name != ".workdir");
        is_stale.then(|| {
            Diagnostic::warning("Atmos goes on running what it has fetched here")
                .at(dir)
                .hint("delete the folder before you apply")
        })
    }

    fn require_as_locked(&self, dir: &RelPath, version: &Version) -> Result<()> {
        let Some(locked) = self.lock.targets.get(dir) else {
            return Ok(());
        };
        let drift = self.lock.drift(self.files, dir, locked, BTreeMap::new())?;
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
                "restore it with `{pull}`; a change belongs in a new version, which `vend patch` makes"
            ))
            .fail()
    }

    fn require_as_taken(
        &mut self,
        dir: &RelPath,
        version: &Version,
        mut now: Fingerprint,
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
        let is_from_before_nested = self.lock.targets.get(dir).is_some_and(|locked| {
            !locked.calls.is_empty() && then.vendored == Some(locked.files_digest())
        });
        if is_from_before_nested {
            now = own_files::fingerprint_without_calls(self.git, self.files, self.lock, dir)?;
        }
        // Without a lock entry there is no telling the user's own files from the version's.
        let differs = match then.vendored.zip(now.vendored) {
            Some((then, now)) => then != now,
            None => {
                now.vendored.is_none()
                    && then.whole != now.whole
                    && self.direction == Direction::Promote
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
        if then.whole != now.whole {
            let message =
                format!("your own files in {component} {version} changed after {stage} took it");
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

    fn warn_of_own_files_left(&mut self, from: &RelPath, to: &RelPath) -> Result<()> {
        if !self.lock.targets.contains_key(from) {
            return Ok(());
        }
        let mut own = own_files::list(self.git, self.files, self.lock, from)?;
        let patched_versions = &self
            .lock
            .provenance(&self.ledger.component)
            .patched_versions;
        if self
            .lock
            .targets
            .get(to)
            .and_then(|locked| locked.version.as_ref())
            .is_some_and(|version| patched_versions.contains_key(version))
        {
            own.retain(|file| !COMPONENT_MANIFESTS.contains(&file.name()));
        }
        let absent: Vec<RelPath> = own
            .iter()
            .map(|file| file.seen_from(from))
            .filter(|name| !self.files.is_file(&to.join(name.as_str())))
            .collect();
        if !absent.is_empty() {
            self.warnings.push(
                Diagnostic::warning(format!("{to} lacks your own {} of {from}", list(absent)))
                    .hint("copy what is still needed before you apply"),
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
                    "if they are still needed, put them in an `_override.tf` file in the new \
                     folder",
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
            "{version} is named unlike {from}, so it may be another module's tag"
        ))
        .hint("`vend outdated` shows this module's newest")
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
    for (call, callee) in Module::read_leniently(new_files, to)?.local_calls() {
        if is_module(new_files, &callee) {
            continue;
        }
        let place = call.location;
        let path = &call.source;
        if is_module(old_files, &from.join(path)) {
            let hint = "keep version folders at the old folder's depth, such as \
                            `NAME-VERSION`; `vend adopt` picks that layout when it is needed";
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

fn is_module(files: &dyn Files, dir: &RelPath) -> bool {
    let is_code = |file: &RelPath| file.name().contains(".tf") || file.name().contains(".tofu");
    files
        .walk(dir, &|_| false)
        .is_ok_and(|found| found.iter().any(is_code))
}

/// Says so where a version's number claims a smaller change than its interface has.
pub fn understated(from: &Version, to: &Version, actual: Bump) -> Option<Diagnostic> {
    let claimed = Bump::claimed(from, to).filter(|claimed| *claimed < actual)?;
    Some(
        Diagnostic::warning(format!(
            "{to} is numbered as a {claimed} release, but its changes are {actual}"
        ))
        .hint("read the changes; `--plan` shows what they do"),
    )
}
