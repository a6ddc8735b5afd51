//! Verifies edits by resolving the stacks again. Exactly the intended instances must have moved,
//! and no state address may have changed.

use std::collections::{BTreeSet, HashMap};

use crate::manifest::lock::Lock;
use crate::model::family::Families;
use crate::model::files::IgnoreRules;
use crate::model::generated::is_marked_as_generated;
use crate::model::{Cause, ChangeSet, Diagnostic, Error, Files, Result, Severity};
use crate::policy::destination::module_paths;
use crate::project::Snapshot;
use crate::stacks::state::{Moment, Transition};
use crate::stacks::{self, Instance, Repin, Stacks};

/// Adds the pins' edits to `changes`, verifies them, and gives the stacks as they will be.
pub(super) fn edit(
    snapshot: &Snapshot<'_>,
    repins: &[Repin<'_>],
    force: bool,
    changes: &mut ChangeSet,
    lock: &Lock,
    notices: &mut Vec<Diagnostic>,
) -> Result<Stacks> {
    let families = families(snapshot, lock);
    let edits = match stacks::repin(snapshot.inputs(), &snapshot.stacks, repins) {
        Err(error) if error.has_cause(Cause::EditsCollide) => {
            edit_in_turns(snapshot, repins, &families)?
        }
        edits => edits?,
    };
    require_editable(snapshot, &edits, force)?;
    changes.extend(edits);
    let after = prove(snapshot, repins, changes, lock)?;
    let edited = changes.over(snapshot.files);
    let folders: BTreeSet<_> = repins.iter().filter_map(Repin::folders).collect();
    for (from, to) in folders {
        notices.extend(module_paths(snapshot.files, from, &edited, to)?);
    }
    Ok(after)
}

fn families(snapshot: &Snapshot<'_>, lock: &Lock) -> Families {
    let mut families = snapshot.manifests.families(lock);
    families.extend(snapshot.stacks.families.clone());
    families
}

/// Resolves the stacks as `changes` leave them, and fails unless exactly the `repins` have moved.
pub(super) fn prove(
    snapshot: &Snapshot<'_>,
    repins: &[Repin<'_>],
    changes: &ChangeSet,
    lock: &Lock,
) -> Result<Stacks> {
    let edited = changes.over(snapshot.files);
    let after = Stacks::resolve(snapshot.project.inputs(&edited), &families(snapshot, lock))?;
    Verifier::new(snapshot, &edited, &after).only_these_moved(repins)?;
    Ok(after)
}

/// Edits the pins one component at a time, each on top of the previous edits. This is needed when
/// two components add a line to the same file.
fn edit_in_turns(
    snapshot: &Snapshot<'_>,
    repins: &[Repin<'_>],
    families: &Families,
) -> Result<ChangeSet> {
    let mut edits = ChangeSet::default();
    for own in repins.chunk_by(|a, b| a.instance.component == b.instance.component) {
        let files = edits.over(snapshot.files);
        let so_far = Stacks::resolve(snapshot.project.inputs(&files), families)?;
        let own: Vec<Repin<'_>> = own
            .iter()
            .filter_map(|repin| {
                let instance = so_far.get(&repin.instance.id)?;
                Some(Repin {
                    instance,
                    ..repin.clone()
                })
            })
            .collect();
        edits.extend(stacks::repin(
            snapshot.project.inputs(&files),
            &so_far,
            &own,
        )?);
    }
    Ok(edits)
}

/// A project before and after edits that are not written yet.
pub struct Verifier<'a>(Transition<'a>);

impl<'a> Verifier<'a> {
    /// Creates a verifier. `stacks` are the stacks that were resolved from the `edited` files.
    pub fn new(before: &'a Snapshot<'_>, edited: &'a dyn Files, stacks: &'a Stacks) -> Self {
        Self(Transition {
            before: Moment::new(before.files, &before.stacks),
            after: Moment::new(edited, stacks),
            name: "the move",
        })
    }

    pub fn only_these_moved(&mut self, repins: &[Repin<'_>]) -> Result<()> {
        let before = self.0.before.stacks;
        let after = self.0.after.stacks;
        let newly_unreadable = after.doubts.iter().filter(|new| {
            before
                .doubts
                .iter()
                .all(|old| old.stack_path != new.stack_path)
        });
        Error::unless_empty(
            newly_unreadable
                .flat_map(|doubt| &doubt.problems)
                .map(|problem| {
                    problem
                        .clone()
                        .with_severity(Severity::Error)
                        .detail("the edit would cause this, so nothing was written")
                }),
        )?;
        let pairs = before.instances.iter().zip(&after.instances);
        let ignored = before.ignored.iter().zip(&after.ignored);
        if before.instances.len() != after.instances.len()
            || before.ignored.len() != after.ignored.len()
            || pairs
                .clone()
                .any(|(old, new)| old.id != new.id || old.stage != new.stage)
        {
            return Diagnostic::error("the edit would rename a stack or change its stage")
                .hint("keep the pin out of the stack's name and stage")
                .fail();
        }

        let intended: HashMap<_, _> = repins
            .iter()
            .map(|repin| (&repin.instance.id, repin))
            .collect();
        let mut problems = Vec::new();
        for (instance, problem) in after.shared_downloads() {
            if intended.contains_key(&instance.id) {
                problems.push(problem.detail("the move would cause this"));
            }
        }
        for (old, new) in pairs {
            problems.extend(old.stranded_state(self.0.before.files, new));
            problems.extend(match intended.get(&old.id) {
                Some(repin) => self.went_astray(repin, new)?,
                None if old.obstacle().is_some()
                    && repins.iter().any(|repin| repin.instance.takes_along(old)) =>
                {
                    self.0.address_change(old, new)?
                }
                None => self.was_disturbed(old, new)?,
            });
        }
        for (old, new) in ignored {
            problems.extend(self.was_disturbed(old, new)?.map(|problem| {
                problem
                    .detail("vend.yaml lists that stack under `ignore`, but the stack still runs")
            }));
        }
        Error::unless_empty(problems)
    }

    /// Reports an instance that should have moved, if it ended up on the wrong version or its state
    /// address changed.
    fn went_astray(&mut self, repin: &Repin<'_>, new: &Instance) -> Result<Option<Diagnostic>> {
        if new.dir() != repin.dir.as_ref() || new.version.as_ref() != Some(&repin.version) {
            return Ok(Some(
                Diagnostic::error(format!("the edit would not move {}", new.id))
                    .or_at(new.location())
                    .hint(format!("write {} there as literal text", repin.version)),
            ));
        }
        if let Some(obstacle) = new.obstacle() {
            return Ok(Some(
                obstacle
                    .diagnostic
                    .clone()
                    .detail("the move would cause this"),
            ));
        }
        self.0.address_change(repin.instance, new)
    }

    /// Reports an instance that should have stayed as it was, if the edit affected it.
    fn was_disturbed(&mut self, old: &Instance, new: &Instance) -> Result<Option<Diagnostic>> {
        let stayed = old.dir() == new.dir()
            && ((old.dir().is_some() && !old.is_on_track()) || old.version == new.version);
        if !stayed {
            return Ok(Some(
                Diagnostic::error(format!(
                    "the move would also move {}, which shares the pin",
                    old.id
                ))
                .or_at(old.location())
                .hint("select that instance too, or first give it a pin of its own"),
            ));
        }
        if old.state == new.state {
            Ok(None)
        } else {
            self.0.address_change(old, new)
        }
    }
}

/// Refuses edits to generated files, edits to files that git would not commit, and edits that could
/// affect a stack which cannot be read.
pub fn require_editable(snapshot: &Snapshot<'_>, edits: &ChangeSet, force: bool) -> Result<()> {
    let files = snapshot.files;
    let mut edited = Vec::new();
    let mut problems = Vec::new();
    for (file, change) in edits.iter() {
        let (Some(before), Some(_)) = (&change.before, &change.after) else {
            continue;
        };
        let real = files.real_path(file);
        if real != *file {
            problems.push(
                Diagnostic::error("refusing to write through a symlink")
                    .at(file)
                    .detail(format!(
                        "it leads to {real}, which other stacks may read too"
                    ))
                    .hint("replace the link with a real file or folder"),
            );
            continue;
        }
        edited.push(file.clone());
        if !force && before.text(file).is_ok_and(is_marked_as_generated) {
            problems.push(
                Diagnostic::error("this file is marked as generated, so an edit would not last")
                    .at(file)
                    .hint(
                        "change the version where the file is generated from; `--force` edits it \
                         anyway",
                    ),
            );
        }
        for doubt in snapshot
            .stacks
            .doubts
            .iter()
            .filter(|doubt| doubt.stack_path != *file && doubt.is_known_to_read(files, file))
        {
            problems.push(
                Diagnostic::error(format!(
                    "{} reads this file too, and cannot be read in full",
                    doubt.stack_path
                ))
                .at(file)
                .details(doubt.problems.iter().map(|problem| problem.message.clone()))
                .hint("fix that stack first, since the edit could move it"),
            );
        }
    }
    if !force {
        for file in snapshot.project.ignored(&edited)? {
            problems.push(
                Diagnostic::error("git ignores this file, so the move could not be committed")
                    .at(&file)
                    .hint("commit the file first; `--force` edits it anyway"),
            );
        }
    }
    Error::unless_empty(problems)
}
