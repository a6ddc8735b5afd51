//! Holds the stacks as edited against the stacks as they are: exactly the intended instances moved,
//! and no state address did.

use std::collections::HashMap;

use crate::model::{Diagnostic, Error, Files, Location, RelPath, Result};
use crate::project::Snapshot;
use crate::stacks::state::{Moment, Transition};
use crate::stacks::{Instance, Repin, Stacks};

/// A project before and after edits that are not written yet.
pub struct Verifier<'a>(Transition<'a>);

impl<'a> Verifier<'a> {
    /// `stacks` are those of the `edited` files, resolved anew.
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
        let place =
            |problem: &Diagnostic| problem.location.as_ref().map(|place| place.file.clone());
        let newly_unreadable = after
            .unreadable
            .iter()
            .filter(|new| before.unreadable.iter().all(|old| place(old) != place(new)));
        Error::unless_empty(newly_unreadable.map(|problem| {
            problem
                .clone()
                .detail("the edit would cause this, so nothing was written")
        }))?;
        let pairs = before.instances.iter().zip(&after.instances);
        if before.instances.len() != after.instances.len()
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
        for (old, new) in pairs {
            problems.extend(old.stranded_state(self.0.before.files, new));
            problems.extend(match intended.get(&old.id) {
                Some(repin) => self.went_astray(repin, new)?,
                None => self.was_disturbed(old, new)?,
            });
        }
        Error::unless_empty(problems)
    }

    /// What is wrong with an instance that is meant to move, if anything.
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
                    .detail("that is what this move would leave"),
            ));
        }
        self.0.address_change(repin.instance, new)
    }

    /// What is wrong with an instance that is meant to stay, if anything.
    fn was_disturbed(&mut self, old: &Instance, new: &Instance) -> Result<Option<Diagnostic>> {
        let stayed = old.dir() == new.dir() && (old.dir().is_some() || old.version == new.version);
        if !stayed {
            return Ok(Some(
                Diagnostic::error(format!(
                    "the move would take {} along, which shares the pin",
                    old.id
                ))
                .or_at(old.location())
                .hint("move it too, or give it a pin of its own first"),
            ));
        }
        if old.state == new.state {
            Ok(None)
        } else {
            self.0.address_change(old, new)
        }
    }

    /// Refuses a change of folder that breaks a relative module path, and warns of one that was
    /// broken already.
    pub fn module_paths(&mut self, from: &RelPath, to: &RelPath) -> Result<Vec<Diagnostic>> {
        let old_files = self.0.before.files;
        let new_files = self.0.after.files;
        let mut warnings = Vec::new();
        let mut refusals = Vec::new();
        for (file, source, path) in self.0.after.module(to)?.local_calls() {
            if is_module(new_files, &to.join(path)) {
                continue;
            }
            let place = Location::line(file, source.line);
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
                        .hint(format!("vendor {} before you apply", to.join(path))),
                );
            }
        }
        Error::unless_empty(refusals)?;
        Ok(warnings)
    }
}

fn is_module(files: &dyn Files, dir: &RelPath) -> bool {
    let is_code = |file: &RelPath| file.name().contains(".tf") || file.name().contains(".tofu");
    files
        .walk(dir, &|_| false)
        .is_ok_and(|found| found.iter().any(is_code))
}
