//! Edits what must change together with a pin: the caller's inputs, and the `moved` blocks beside
//! the call.
//!
//! A promotion repeats the edits that came with the version in an earlier stage. For example, if
//! dev renamed `cidr` to `cidr_block` when it took 2.0.0, staging gets the same rename. A rollback
//! undoes the edits that came with the version in its own stack. In both cases the callers are read
//! again afterwards, and the edits are accepted only if exactly the intended inputs changed.

mod moved_blocks;
mod reader;
mod takings;

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

pub(super) use self::reader::CallerReader;
use self::reader::Tree;
use self::takings::Takings;
use super::interface_changes::{VersionPair, VersionReader};
use super::{MoveOptions, Mover};
use crate::fetch::Network;
use crate::model::secret::masked;
use crate::model::text::list;
use crate::model::{ChangeSet, Diagnostic, Files, InstanceId, RelPath, Result, Severity};
use crate::policy::Direction;
use crate::policy::callers::inputs::{InputPlan, Taking};
use crate::policy::callers::validity::InputCheck;
use crate::project::{Component, Snapshot};
use crate::stacks;
use crate::stacks::caller::Caller;
use crate::stacks::caller_edits::InputEdit;
use crate::stacks::{Callers, Instance, Repin, Stacks};
use crate::syntax::glob::{Glob, any_match};

/// The value of an input with one of these words in its name is never shown, since a message may end up in a pull request.
const SECRET_WORDS: [&str; 6] = [
    "password",
    "secret",
    "token",
    "credential",
    "private_key",
    "api_key",
];

/// One edit that a move makes besides its pin.
#[derive(Clone, Serialize)]
pub struct CallerEdit {
    #[serde(flatten)]
    pub id: InstanceId,
    pub file: RelPath,
    pub what: String,
}

/// The edits to one component's callers in a move, and the problems that were found.
#[derive(Default)]
pub struct CallerChanges {
    pub edits: Vec<CallerEdit>,
    /// Each error here stands for an edit that only a person can make.
    pub problems: Vec<Diagnostic>,
    /// The callers of the instances that move, with the edits.
    pub callers: Callers,
}

/// An instance that moves, with what is known about its caller.
struct Moving<'a> {
    pub instance: &'a Instance,
    pub pair: &'a VersionPair<'a>,
    pub caller: Option<&'a Caller>,
    /// The earlier commits to learn edits from. A promotion uses those of earlier stages,
    /// nearest first, and then those of its own stage. A rollback uses the instance's own, if it has any.
    pub takings: &'a [Taking],
}

/// Adds the callers' edits to `changes`, which has the pins' edits already and leads to the stacks `after`.
pub(super) fn make(
    mover: &Mover<'_>,
    reader: &CallerReader<'_>,
    component: &Component<'_>,
    pairs: &[VersionPair<'_>],
    after: &Stacks,
    changes: &mut ChangeSet,
) -> Result<CallerChanges> {
    let snapshot = mover.snapshot;
    let instances: Vec<&Instance> = pairs
        .iter()
        .flat_map(|pair| pair.instances.clone())
        .collect();
    let before = reader.read(Tree::Edited, &changes.over(snapshot.files), &instances);
    let takings = Takings::read(mover, reader, component, pairs)?;
    let mut moving = Vec::new();
    for pair in pairs {
        moving.extend(pair.instances.iter().map(|instance| Moving {
            instance,
            pair,
            caller: before.get(&instance.id),
            takings: takings.of(instance),
        }));
    }
    // An earlier stack may have set a new input only after the commit that took the version.
    let examples = moving
        .iter()
        .filter(|each| mover.direction == Direction::Promote && each.drops_an_input())
        .filter_map(|each| snapshot.stacks.get(&each.takings.first()?.id));
    let ahead = reader.read(
        Tree::Edited,
        &changes.over(snapshot.files),
        &Vec::from_iter(examples),
    );
    let plans: BTreeMap<&InstanceId, InputPlan> = moving
        .iter()
        .filter_map(|each| Some((&each.instance.id, each.plan(mover.direction)?)))
        .collect();
    let mut outcome = CallerChanges {
        callers: before.clone(),
        ..CallerChanges::default()
    };
    if plans.values().any(|plan| !plan.edits.is_empty()) {
        outcome.edit_inputs(mover, &instances, &plans, changes)?;
    }
    for each in &moving {
        let now = each.caller.zip(outcome.callers.get(&each.instance.id));
        let example = each
            .takings
            .first()
            .and_then(|taking| Some((snapshot.stacks.get(&taking.id)?, ahead.get(&taking.id)?)));
        let plan = plans.get(&each.instance.id);
        outcome
            .problems
            .extend(each.problems(mover, now, plan, example)?);
    }
    moved_blocks::make(mover, component, &moving, after, changes, &mut outcome)?;
    if !outcome.edits.is_empty() {
        reader.forget_edited();
    }
    if mover.direction == Direction::Rollback {
        for problem in &mut outcome.problems {
            problem.severity = problem.severity.max(Severity::Warning);
        }
    }
    Ok(outcome)
}

/// Adds to `changes` the callers' edits that a promotion or a rollback would make for `repins`, so
/// that `vend plan` plans the whole change. `changes` has the pins' edits already.
pub fn preview(
    snapshot: &Snapshot<'_>,
    component: &Component<'_>,
    repins: &[Repin<'_>],
    changes: &mut ChangeSet,
) -> Result<()> {
    let edited = changes.over(snapshot.files);
    let after = Stacks::resolve(snapshot.project.inputs(&edited), &snapshot.stacks.families)?;
    let reader = CallerReader::new(snapshot, [component.id()]);
    let mut groups: BTreeMap<_, Vec<Repin<'_>>> = BTreeMap::new();
    let order = component
        .lockstep(repins.first().map(|repin| &repin.version))
        .order;
    for repin in repins {
        if let (Some(stage), Some(from)) = (&repin.instance.stage, &repin.instance.version) {
            let is_down = order.is_newer(from, &repin.version);
            groups
                .entry((stage, is_down))
                .or_default()
                .push(repin.clone());
        }
    }
    for ((stage, is_down), repins) in groups {
        let versions = VersionReader {
            snapshot,
            fetcher: snapshot.project.fetcher(),
            before: (snapshot.files, &snapshot.lock),
            after: (&changes.over(snapshot.files), &snapshot.lock),
        };
        let pairs = versions.pairs(&repins, Network::Offline);
        let mover = Mover {
            snapshot,
            stage,
            direction: if is_down {
                Direction::Rollback
            } else {
                Direction::Promote
            },
            options: &MoveOptions::default(),
        };
        // The plan itself shows whatever Terraform does not accept.
        make(&mover, &reader, component, &pairs, &after, changes)?;
    }
    Ok(())
}

impl CallerChanges {
    fn edit_inputs(
        &mut self,
        mover: &Mover<'_>,
        instances: &[&Instance],
        plans: &BTreeMap<&InstanceId, InputPlan>,
        changes: &mut ChangeSet,
    ) -> Result<()> {
        let (snapshot, project) = (mover.snapshot, mover.snapshot.project);
        let files = changes.over(snapshot.files);
        // Another instance may inherit from an edited one, or share its `module` block.
        let homes: BTreeSet<&RelPath> = instances
            .iter()
            .map(|instance| instance.stack_path())
            .collect();
        let all = snapshot
            .stacks
            .instances
            .iter()
            .chain(&snapshot.stacks.ignored);
        let near: Vec<&Instance> = all
            .filter(|other| {
                other.component == instances[0].component || homes.contains(other.stack_path())
            })
            .collect();
        let before = stacks::callers(project.inputs(&files), &near);
        let mut obstacle = String::new();
        // An override that came with the version is taken out again, unless the inherited value has changed since.
        for prefers_inheriting in [true, false] {
            let Some(edits) = write(&files, &before, plans, prefers_inheriting)? else {
                obstacle = "an input is written in a form that vend cannot edit".to_owned();
                continue;
            };
            let after = stacks::callers(project.inputs(&edits.over(&files)), &near);
            let is_as_planned = |(id, old): &(&InstanceId, &Caller)| {
                let wanted = plans.get(id).map_or(&old.inputs, |plan| &plan.inputs);
                after.get(id).is_some_and(|new| {
                    wanted
                        .iter()
                        .all(|(name, argument)| new.value_of(name) == Some(&argument.value))
                        && new.inputs.iter().all(|(name, argument)| {
                            wanted.contains_key(name)
                                || (plans.contains_key(id) && !argument.is_own)
                        })
                })
            };
            match before.iter().find(|caller| !is_as_planned(caller)) {
                Some((id, _)) if plans.contains_key(id) => {
                    obstacle = format!("the edit would not give {id} the intended values");
                }
                Some((id, _)) => {
                    obstacle = format!("the edit would also change the inputs of {id}");
                }
                None => {
                    for (id, plan) in plans {
                        self.edits.extend(plan.edits.iter().map(|edit| CallerEdit {
                            id: (*id).clone(),
                            file: before[id].file.clone(),
                            what: edit.to_string(),
                        }));
                    }
                    self.callers = after;
                    changes.extend(edits);
                    return Ok(());
                }
            }
        }
        for (id, plan) in plans.iter().filter(|(_, plan)| !plan.edits.is_empty()) {
            let problem = Diagnostic::error(format!(
                "the inputs of {id} must change with its version, but {obstacle}"
            ));
            self.problems.push(
                problem
                    .at(&self.callers[id].file)
                    .details(plan.edits.iter().map(ToString::to_string))
                    .hint("make these edits by hand, in the same change as the pin"),
            );
        }
        Ok(())
    }
}

/// Turns the planned edits into file changes. Returns `None` if one of the edits cannot be made.
fn write(
    files: &dyn Files,
    callers: &Callers,
    plans: &BTreeMap<&InstanceId, InputPlan>,
    prefers_inheriting: bool,
) -> Result<Option<ChangeSet>> {
    let mut changes = ChangeSet::default();
    // Several stacks of one root share a `module` block.
    let mut made = BTreeSet::new();
    for (id, plan) in plans {
        let Some(caller) = callers.get(id) else {
            return Ok(None);
        };
        for edit in plan
            .edits
            .iter()
            .filter(|edit| made.insert((caller.place(), edit.to_string())))
        {
            let edit = match edit {
                InputEdit::Restore(name, earlier) if prefers_inheriting && !earlier.is_own => {
                    &InputEdit::Remove(name.clone())
                }
                edit => edit,
            };
            let text = changes.over(files).text(&caller.file)?.unwrap_or_default();
            let Some(edited) = caller.edited(&text, edit) else {
                return Ok(None);
            };
            changes.write(files, &caller.file, &edited)?;
        }
    }
    Ok(Some(changes))
}

impl Moving<'_> {
    fn drops_an_input(&self) -> bool {
        self.pair
            .surfaces()
            .is_some_and(|(old, new)| new.drops_an_input_of(old))
    }

    fn plan(&self, direction: Direction) -> Option<InputPlan> {
        Some(match direction {
            Direction::Promote => {
                let (old, new) = self.pair.surfaces()?;
                InputPlan::following(self.caller?, self.takings, old, new)
            }
            Direction::Rollback => InputPlan::undoing(
                (&self.instance.id, self.caller?),
                self.takings,
                self.pair.surfaces().map(|(newer, older)| (older, newer)),
            ),
        })
    }

    /// Lists the problems with one instance's caller. `callers` holds the caller before the edits
    /// and after them. `example` is a stack that has made this move, with its caller of today.
    fn problems(
        &self,
        mover: &Mover<'_>,
        callers: Option<(&Caller, &Caller)>,
        plan: Option<&InputPlan>,
        example: Option<(&Instance, &Caller)>,
    ) -> Result<Vec<Diagnostic>> {
        let Some((before, now)) = callers else {
            return Ok(Vec::new());
        };
        let id = &self.instance.id;
        let unsettled = plan.map(|plan| plan.unsettled.clone()).unwrap_or_default();
        let mut problems = BTreeMap::new();
        let mut all = Vec::new();
        if let Some((old, new)) = self.pair.surfaces() {
            let check = InputCheck {
                instance: self.instance,
                version: self.pair.to,
                old,
                new,
                supplied: &mover.snapshot.project.settings.supplied_inputs,
            };
            if mover.direction == Direction::Promote {
                let supplied = Glob::all(check.supplied)?;
                let lacking = unsettled
                    .iter()
                    .filter(|name| now.is_module() || !any_match(&supplied, name));
                problems.extend(lacking.map(|name| (name.clone(), check.lacking(now, name))));
            }
            problems.extend(check.problems(before, now)?);
            if !problems.values().any(Diagnostic::is_error) {
                all.extend(example.and_then(|example| check.lost_value((before, now), example)));
            }
        }
        if mover.direction == Direction::Rollback {
            all.extend((!unsettled.is_empty()).then(|| {
                Diagnostic::warning(format!(
                    "these inputs of {id} changed with {}, and were not put back: {}",
                    self.pair.from,
                    list(&unsettled)
                ))
                .at(&now.file)
                .detail(
                    "each of those inputs has been changed again since, takes its value from a \
                     variable or a shared file, or refers to a resource that is gone",
                )
                .hint(format!(
                    "check that {} can run with today's values before you apply",
                    self.pair.to
                ))
            }));
        } else {
            all.extend(self.other_changes(before, now, &problems));
        }
        for (name, problem) in problems {
            let example = self
                .takings
                .iter()
                .find_map(|taking| Some((&taking.id.stack, taking.after.inputs.get(&name)?)));
            let example = example.filter(|_| !now.inputs.contains_key(&name));
            let input = self
                .pair
                .surfaces()
                .and_then(|(_, new)| new.inputs.get(&name));
            let is_secret = input.is_some_and(|input| input.is_sensitive)
                || SECRET_WORDS
                    .iter()
                    .any(|word| name.to_lowercase().contains(word));
            all.push(problem.details(example.map(|(stack, argument)| {
                if is_secret {
                    format!("{stack} set {name} to a value that may be a secret")
                } else {
                    masked(&format!("{stack} set {name} = {}", argument.expression))
                }
            })));
        }
        Ok(all)
    }

    /// Lists the inputs that the nearest stage changed along with its pin, and that stay as they are here.
    fn other_changes(
        &self,
        before: &Caller,
        now: &Caller,
        reported: &BTreeMap<String, Diagnostic>,
    ) -> Option<Diagnostic> {
        let nearest = &self.takings.first()?.id;
        let own = self.takings.iter().filter(|taking| taking.id == *nearest);
        let differing = own.flat_map(|taking| {
            taking
                .changed()
                .into_iter()
                .filter(|name| taking.after.value_of(name) != now.value_of(name))
        });
        let names: BTreeSet<&String> = differing
            .filter(|name| {
                before.value_of(name) == now.value_of(name) && !reported.contains_key(*name)
            })
            .collect();
        let message = format!(
            "{} also changed these inputs when it took {}: {}",
            nearest.stack,
            self.pair.to,
            list(&names)
        );
        let severity = if self.pair.surfaces().is_some() {
            Severity::Note
        } else {
            Severity::Warning
        };
        (!names.is_empty()).then(|| {
            Diagnostic::new(severity, message).hint(
                "vend copies no value between stacks, so make the same change here if it is needed",
            )
        })
    }
}
