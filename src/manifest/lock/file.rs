//! Reads, checks and writes `vend.lock`, and resolves a merge conflict in it.

use std::collections::btree_map::Entry as Slot;

use super::{LOCK_FILE, Lock, LockedCall, LockedSource, Nested, copy_around};
use crate::model::files::{ConflictSides, has_conflict_markers};
use crate::model::generated::is_redirection;
use crate::model::provenance::Provenance;
use crate::model::text::list;
use crate::model::version::is_commit_like;
use crate::model::{ChangeSet, Diagnostic, Digest, Files, RelPath, Result};
use crate::syntax::yaml::typed;

const FORMAT: u32 = 3;
const HEADER: &str = "# Written by vend. Commit it, and do not edit it.\n";

/// Whether reading may repair the marks of a merge conflict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conflicts {
    Refuse,
    KeepBoth,
}

impl Lock {
    pub fn load(files: &dyn Files, conflicts: Conflicts) -> Result<Self> {
        let path = RelPath::new(LOCK_FILE);
        let Some(content) = files.read(&path)? else {
            return Ok(Self::default());
        };
        let text = content.text(&path)?;
        let lock = match (has_conflict_markers(text), conflicts) {
            (false, _) => Self::parse(&path, text),
            (true, Conflicts::Refuse) => Diagnostic::error("the lock has a merge conflict")
                .at(&path)
                .hint("run `vend pull`, which keeps both sides")
                .fail(),
            (true, Conflicts::KeepBoth) => {
                let ConflictSides { ours, theirs } = ConflictSides::of(text);
                Self::parse(&path, &ours)?.join(&path, Self::parse(&path, &theirs)?)
            }
        }?;
        // One side of a conflict may have a call whose module only the other has.
        match lock.fault() {
            Some(fault) => damaged(Diagnostic::error(fault).at(&path)).fail(),
            None => Ok(lock),
        }
    }

    fn parse(path: &RelPath, text: &str) -> Result<Self> {
        let written = text
            .lines()
            .find_map(|line| line.strip_prefix("format:")?.trim().parse::<u32>().ok());
        if let Some(newer) = written.filter(|format| *format > FORMAT) {
            return Diagnostic::error(format!(
                "the lock has format {newer}, and this vend reads up to format {FORMAT}"
            ))
            .at(path)
            .hint("upgrade vend")
            .fail();
        }
        typed::parse(path, text).map_err(|error| error.map(damaged))
    }

    /// Checks a lock that has been parsed, and says what is wrong with it, if anything. vend writes
    /// to the paths in the lock, so each must be safe.
    fn fault(&self) -> Option<String> {
        let is_revision = |text: &String| is_commit_like(text) || text.parse::<Digest>().is_ok();
        for (address, versions) in &self.remotes {
            if !versions.values().all(is_revision) {
                return Some(format!(
                    "the entry for `{address}` has a bad commit or digest"
                ));
            }
        }
        for (dir, locked) in &self.targets {
            let is_sound = !is_reserved(dir)
                && !locked.sources.is_empty()
                && locked.files.keys().all(is_file_name)
                && locked.sources.iter().all(is_sound_source)
                && self.can_follow(&locked.calls, &locked.nested);
            if !is_sound {
                return Some(format!(
                    "the entry for `{dir}` has a bad path, source or commit"
                ));
            }
        }
        for (dir, pruned) in &self.pruned {
            if pruned.sources.is_empty()
                || !pruned.sources.iter().all(is_sound_source)
                || !self.can_follow(&pruned.calls, &pruned.nested)
            {
                return Some(format!("the entry for `{dir}` has a bad source or call"));
            }
        }
        for (dir, module) in &self.modules {
            let is_sound = module.has_key(dir)
                && module.files.keys().all(is_file_name)
                && module.sources.iter().all(is_sound_source)
                && self.can_follow(&module.calls, &Nested::default());
            if !is_sound {
                return Some(format!(
                    "the entry for `{dir}` does not match the digest in its name"
                ));
            }
        }
        let (component, _) = self
            .components
            .iter()
            .find(|(_, provenance)| !fits_together(provenance))?;
        Some(format!(
            "the patches and patched versions of `{component}` contradict each other"
        ))
    }

    fn can_follow(&self, calls: &[LockedCall], nested: &Nested) -> bool {
        let is_sound_copy = |(place, key)| {
            copy_around(place).as_ref() == Some(place)
                && is_file_name(place)
                && self.modules.contains_key(key)
        };
        nested.copies.iter().all(is_sound_copy)
            && nested
                .links
                .iter()
                .all(|link| is_file_name(&link.file) && is_file_name(&link.to))
            && nested.rewritten.keys().all(is_file_name)
            && calls.iter().all(|call| {
                self.modules.contains_key(&call.module)
                    && is_file_name(&call.file)
                    && is_redirection(&call.file)
                    && !is_reserved(&call.subdir)
            })
    }

    /// Adds the lock to a set of changes. A lock in an older format stays as it is until its content changes.
    pub fn write(&self, files: &dyn Files, changes: &mut ChangeSet) -> Result<()> {
        let path = RelPath::new(LOCK_FILE);
        let text = self.print()?;
        let stored = files.generated_text(&path)?;
        if stored.replacen(
            &format!("\nformat: {}", self.format),
            &format!("\nformat: {FORMAT}"),
            1,
        ) == text
        {
            return changes.write(files, &path, &stored);
        }
        changes.write(files, &path, &text)
    }

    pub fn is_in_older_format(&self) -> bool {
        (1..FORMAT).contains(&self.format)
    }

    pub fn print(&self) -> Result<String> {
        Ok(format!(
            "{HEADER}{}",
            typed::print(&Self {
                format: FORMAT,
                ..self.clone()
            })?
        ))
    }
}

fn is_reserved(path: &RelPath) -> bool {
    path.is_outside()
        || path
            .segments()
            .any(|name| name.eq_ignore_ascii_case(".git"))
}

fn is_file_name(path: &RelPath) -> bool {
    !is_reserved(path) && !path.is_root()
}

fn is_sound_source(source: &LockedSource) -> bool {
    source.filename.as_ref().is_none_or(is_file_name)
        && source
            .commit
            .as_ref()
            .is_none_or(|commit| commit.len() == 40 && is_commit_like(commit))
}

fn fits_together(provenance: &Provenance) -> bool {
    let mut files = provenance
        .patched_versions
        .values()
        .flat_map(|patched| &patched.patches);
    files.all(|file| provenance.patches.contains_key(&file.patch) && is_file_name(&file.file))
        && provenance
            .patches
            .iter()
            .all(|(id, patch)| provenance.patches_in(&patch.made_as).contains(id))
}

fn damaged(problem: Diagnostic) -> Diagnostic {
    problem.prefixed("the lock is damaged: ").hint(format!(
        "restore it with `git restore {LOCK_FILE}`, with `--ours` during a merge"
    ))
}

impl Lock {
    pub(super) fn join(mut self, path: &RelPath, theirs: Self) -> Result<Self> {
        for (target, entry) in theirs.targets {
            match self.targets.entry(target) {
                Slot::Vacant(slot) => drop(slot.insert(entry)),
                // One side may have vendored the nested modules that the other had not.
                Slot::Occupied(mut ours) if entry.has_had(ours.get().digest()) => {
                    ours.insert(entry);
                }
                Slot::Occupied(ours) if ours.get().has_had(entry.digest()) => {}
                Slot::Occupied(ours) => {
                    let message = format!(
                        "the two sides of the merge lock different files for {}",
                        ours.key()
                    );
                    return Diagnostic::error(message)
                        .at(path)
                        .hint(
                            "keep the entry of the side whose files should stay, then run `vend \
                             pull`",
                        )
                        .fail();
                }
            }
        }
        for (address, version, revision) in theirs.remotes.iter().flat_map(|(address, versions)| {
            versions
                .iter()
                .map(move |(version, revision)| (address, version, revision))
        }) {
            if self
                .remotes
                .entry(address.clone())
                .or_default()
                .entry(version.clone())
                .or_insert(revision.clone())
                != revision
            {
                return Diagnostic::error(format!(
                    "the two sides of the merge lock {address} {version} differently"
                ))
                .at(path)
                .hint("the tag has moved; keep the side with the commit that the stages ran")
                .fail();
            }
        }
        for (component, provenance) in theirs.components {
            let patched_versions = list(provenance.patched_versions.keys());
            if !join_provenance(
                self.components.entry(component.clone()).or_default(),
                provenance,
            ) {
                return Diagnostic::error(format!(
                    "the two sides of the merge give {component} different patches or upstreams"
                ))
                .at(path)
                .detail(format!(
                    "the other side's patched versions: {patched_versions}"
                ))
                .hint(
                    "abort the merge, and merge the other side without its patch; then make that \
                     patch again here",
                )
                .fail();
            }
        }
        self.modules.extend(theirs.modules);
        self.pruned.extend(theirs.pruned);
        self.pruned
            .retain(|target, _| !self.targets.contains_key(target));
        Ok(self)
    }
}

/// Merges the two sides' patches and upstreams after a conflict. Returns false if the sides use one
/// name for different patches or patched versions, or have different upstreams.
fn join_provenance(ours: &mut Provenance, theirs: Provenance) -> bool {
    for (id, patch) in theirs.patches {
        let own = ours.patches.entry(id).or_insert(patch.clone());
        if own.made_as != patch.made_as || own.reason != patch.reason {
            return false;
        }
        own.end = own.end.take().or(patch.end);
        own.absorbed_in.extend(patch.absorbed_in);
    }
    for (version, patched) in theirs.patched_versions {
        if *ours
            .patched_versions
            .entry(version)
            .or_insert(patched.clone())
            != patched
        {
            return false;
        }
    }
    for (index, restart) in theirs.restarts.into_iter().enumerate() {
        match ours.restarts.get_mut(index) {
            Some(own) if own.upstream == restart.upstream => own.versions.extend(restart.versions),
            Some(_) => return false,
            None => ours.restarts.push(restart),
        }
    }
    true
}
