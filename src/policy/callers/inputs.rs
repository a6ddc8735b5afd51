//! Learns from the commit in which a stack took a version what that version asks of its callers.
//!
//! Say that dev changed `cidr = "10.0.0.0/16"` to `cidr_block = "10.0.0.0/16"` along with its pin. The value stayed, so
//! this is a rename, and staging renames its own `cidr`. Had dev changed `size_gb = 20` to `size_mb = 20480`, only a
//! person could say what staging needs. A value is never copied from another stack.

use std::collections::{BTreeMap, BTreeSet};

use crate::history::{Step, Timeline};
use crate::interface::MovedAddress;
use crate::interface::Surface;
use crate::model::{InstanceId, Version};
use crate::policy::Order;
use crate::stacks::caller::{Argument, Caller};
use crate::stacks::caller_edits::InputEdit;

/// One stack's inputs for a module, just before and just after the commit in which that stack took
/// a version.
pub struct Taking {
    pub id: InstanceId,
    pub before: Caller,
    pub after: Caller,
}

/// The steps by which an instance last went up from `from`, or from below it, to `to`. The oldest
/// step comes first.
pub fn climb<'t>(
    timeline: &'t Timeline,
    order: &Order,
    from: &Version,
    to: &Version,
) -> Vec<&'t Step> {
    let mut steps = Vec::new();
    let mut top = to;
    for (left, step) in Vec::from_iter(timeline.moves()).into_iter().rev() {
        if let Some((left, taken)) = left.version().zip(step.to.version())
            && order.is_newer(taken, left)
            && order.is_newer(taken, from)
            && !order.is_newer(taken, top)
        {
            steps.push(step);
            top = left;
        }
    }
    steps.reverse();
    steps
}

impl Taking {
    /// The inputs that were set, changed or removed.
    pub fn changed(&self) -> BTreeSet<&String> {
        let (before, after) = (&self.before.inputs, &self.after.inputs);
        let is_kept = |name: &String| {
            before
                .get(name)
                .zip(after.get(name))
                .is_some_and(|(old, new)| old.is_like(new))
        };
        before
            .keys()
            .chain(after.keys())
            .filter(|name| !is_kept(name))
            .collect()
    }

    /// Each input that was renamed with its value, from its old name to its new one. `versions` are the interfaces
    /// of the older version and of the newer one, where both could be read.
    fn renames(&self, versions: Option<(&Surface, &Surface)>) -> Vec<(&String, &String)> {
        let set_before = || self.before.inputs.keys();
        let removed = Vec::from_iter(set_before().filter(|name| self.has_removed(name)));
        // An inherited input stays set, even in the stack that stopped using it.
        let unused = Vec::from_iter(
            set_before()
                .filter(|name| versions.is_some_and(|(_, new)| !new.inputs.contains_key(*name))),
        );
        let mut renames: Vec<(&String, &String)> = Vec::new();
        for gone in [removed, unused] {
            for name in &gone {
                let (old_names, new_names) = self.with_value_of(name, &gone);
                if let ([from], [to]) = (&old_names[..], &new_names[..])
                    && versions.is_none_or(|(old, _)| can_replace(old, from, to))
                    && renames.iter().all(|(_, taken)| taken != to)
                {
                    renames.push((from, to));
                }
            }
        }
        renames
    }

    /// The other inputs that were set, changed or removed.
    fn changed_besides<'t>(
        &'t self,
        renames: &'t [(&String, &String)],
    ) -> impl Iterator<Item = &'t String> {
        self.changed()
            .into_iter()
            .filter(|name| renames.iter().all(|(old, new)| old != name && new != name))
    }

    /// A line for each edit. Values are left out, since they may be secrets.
    pub fn summary(&self) -> Vec<String> {
        let renames = self.renames(None);
        let mut lines: Vec<String> = renames
            .iter()
            .map(|(old, new)| format!("input `{old}` is renamed to `{new}`"))
            .collect();
        lines.extend(self.changed_besides(&renames).map(|name| {
            match (self.before.value_of(name), self.after.value_of(name)) {
                (None, _) => format!("input `{name}` is set"),
                (_, None) => format!("input `{name}` is removed"),
                _ => format!("input `{name}` has another value"),
            }
        }));
        lines.extend(
            self.added_moves()
                .map(|(block, _)| format!("a `moved` block leads from {block}")),
        );
        lines
    }

    /// Whether the commit removed the stack's own value for an input. The input may still have an
    /// inherited value.
    fn has_removed(&self, name: &str) -> bool {
        let was_own = self
            .before
            .inputs
            .get(name)
            .is_some_and(|argument| argument.is_own);
        self.after
            .inputs
            .get(name)
            .is_none_or(|argument| was_own && !argument.is_own)
    }

    fn added(&self) -> impl Iterator<Item = &String> {
        self.after
            .inputs
            .keys()
            .filter(|name| !self.before.inputs.contains_key(*name))
    }

    pub fn added_moves(&self) -> impl Iterator<Item = (&MovedAddress, &String)> {
        self.after
            .moves
            .iter()
            .filter(|(block, _)| !self.before.moves.contains_key(block))
    }

    /// Finds the inputs that have the value which `name` had. The first list has such inputs among
    /// `gone`, and the second has such inputs among those that were added.
    fn with_value_of<'t>(
        &'t self,
        name: &str,
        gone: &[&'t String],
    ) -> (Vec<&'t String>, Vec<&'t String>) {
        let value = self.before.value_of(name);
        let old = gone
            .iter()
            .copied()
            .filter(|other| self.before.value_of(other) == value);
        (
            old.collect(),
            self.added()
                .filter(|other| self.after.value_of(other) == value)
                .collect(),
        )
    }
}

/// Whether the input `to` can be the new name of `from`. If the `old` version declares both, then equal values may be
/// a coincidence, unless that version has deprecated `from`.
fn can_replace(old: &Surface, from: &str, to: &str) -> bool {
    !old.inputs.contains_key(to)
        || old
            .inputs
            .get(from)
            .is_some_and(|input| input.is_deprecated)
}

/// The edits for one caller, and what is left to a person.
#[derive(Default)]
pub struct InputPlan {
    pub edits: Vec<InputEdit>,
    /// The caller's inputs as the edits leave them.
    pub inputs: BTreeMap<String, Argument>,
    /// The inputs that vend cannot edit by itself. In a promotion, these are new inputs that
    /// replace one of this stack's inputs with another value. In a rollback, they are inputs that
    /// cannot be restored.
    pub unsettled: BTreeSet<String>,
}

impl InputPlan {
    fn of(own: &Caller) -> Self {
        Self {
            inputs: own.inputs.clone(),
            ..Self::default()
        }
    }

    /// The edits that `takings` show a caller to need on its way from the `old` version to the `new` one.
    pub fn following(own: &Caller, takings: &[Taking], old: &Surface, new: &Surface) -> Self {
        let mut plan = Self::of(own);
        for taking in takings {
            // An inherited input stays set, even in the stack that stopped using it.
            let is_gone = |name: &&String| match new.inputs.get(*name) {
                Some(input) => input.is_deprecated && taking.has_removed(name),
                None => old.inputs.contains_key(*name) || !taking.after.inputs.contains_key(*name),
            };
            let gone: Vec<&String> = taking.before.inputs.keys().filter(is_gone).collect();
            let values: BTreeMap<&String, String> = gone
                .iter()
                .filter_map(|name| Some((*name, plan.inputs.get(*name)?.value.clone())))
                .collect();
            for name in values.keys() {
                // Where several inputs had one value, it must not matter here which of them was renamed.
                let (old_names, new_names) = taking.with_value_of(name, &gone);
                let is_clear = new_names.len() <= old_names.len()
                    && new_names
                        .iter()
                        .all(|target| can_replace(old, name, target))
                    && old_names
                        .iter()
                        .all(|other| values.get(other) == values.get(name));
                match old_names
                    .iter()
                    .zip(&new_names)
                    .find(|(other, _)| is_clear && *other == name)
                {
                    Some((_, target)) => plan.rename(name, target),
                    None if new.inputs.contains_key(*name) => {}
                    None => {
                        let is_rename = |added: &String| {
                            gone.iter().any(|other| {
                                other != name
                                    && taking.with_value_of(other, &gone)
                                        == (vec![*other], vec![added])
                            })
                        };
                        let replacements = taking.added().filter(|added| {
                            if new_names.contains(added) {
                                !is_clear
                            } else {
                                !old.inputs.contains_key(*added) && !is_rename(added)
                            }
                        });
                        plan.unsettled.extend(replacements.cloned());
                        if taking.has_removed(name) {
                            plan.remove(name);
                        }
                    }
                }
            }
        }
        plan.unsettled
            .retain(|name| new.inputs.contains_key(name) && !plan.inputs.contains_key(name));
        plan
    }

    /// The edits that undo `takings` for the caller `own` of the instance `id`. Of another stack's
    /// taking, only the renames are undone.
    pub fn undoing(
        (id, own): (&InstanceId, &Caller),
        takings: &[Taking],
        versions: Option<(&Surface, &Surface)>,
    ) -> Self {
        let mut plan = Self::of(own);
        for taking in takings.iter().rev() {
            let renames = taking.renames(versions);
            // A rename is undone with today's value, which keeps any later change of that value.
            for (old, new) in &renames {
                let value = |name: &String| plan.inputs.get(name).map(|argument| &argument.value);
                let is_own = |name: &String| plan.inputs.get(name).is_some_and(|set| set.is_own);
                if value(old) == value(new) {
                    plan.remove(new);
                } else if is_own(old) && is_own(new) {
                    plan.unsettled.insert((*old).clone());
                } else {
                    plan.rename(new, old);
                }
            }
            if taking.id != *id {
                continue;
            }
            let removed_objects = Vec::from_iter(taking.before.objects.difference(&own.objects));
            for name in taking.changed_besides(&renames) {
                let before = taking.before.inputs.get(name);
                let expression = before
                    .map(|argument| argument.expression.replace(' ', ""))
                    .unwrap_or_default();
                if removed_objects
                    .iter()
                    .any(|address| expression.contains(*address))
                {
                    plan.unsettled.insert(name.clone());
                } else {
                    plan.restore(name, before, taking.after.inputs.get(name));
                }
            }
        }
        // A value that only the older version reads may have been tidied away in a later commit.
        if let (Some(first), Some((older, newer))) = (takings.first(), versions)
            && first.id == *id
        {
            let lost = first.before.inputs.keys().filter(|name| {
                older.inputs.contains_key(*name)
                    && !newer.inputs.contains_key(*name)
                    && !plan.inputs.contains_key(*name)
            });
            plan.unsettled.extend(lost.cloned());
        }
        plan
    }

    fn rename(&mut self, from: &str, to: &str) {
        let Some(argument) = self.inputs.get(from).cloned() else {
            return;
        };
        if self
            .inputs
            .get(to)
            .is_some_and(|present| present.is_own || !argument.is_own)
        {
            return self.remove(from);
        }
        if argument.is_own {
            self.inputs.remove(from);
        }
        let mut renamed = argument.clone();
        renamed.is_own = true;
        self.inputs.insert(to.to_owned(), renamed);
        self.edits.push(InputEdit::Rename {
            from: from.to_owned(),
            to: to.to_owned(),
            argument,
        });
    }

    /// Removes an input that the stack sets itself. An inherited input stays, since other stacks
    /// may need it.
    fn remove(&mut self, name: &str) {
        if self
            .inputs
            .get(name)
            .is_some_and(|argument| argument.is_own)
        {
            self.inputs.remove(name);
            self.edits.push(InputEdit::Remove(name.to_owned()));
        }
    }

    fn restore(&mut self, name: &str, before: Option<&Argument>, after: Option<&Argument>) {
        let now = self.inputs.get(name);
        let is = |then: Option<&Argument>| {
            now.zip(then)
                .map_or(now.is_none() && then.is_none(), |(now, then)| {
                    now.is_like(then)
                })
        };
        if is(before) {
            return;
        }
        match before {
            // With the same expression, what changed is a variable. That stays, since other calls may read it too.
            Some(before)
                if is(after) && now.is_none_or(|now| now.expression != before.expression) =>
            {
                self.edits
                    .push(InputEdit::Restore(name.to_owned(), before.clone()));
                self.inputs.insert(name.to_owned(), before.clone());
            }
            None if is(after) && now.is_some_and(|now| now.is_own) => self.remove(name),
            _ => _ = self.unsettled.insert(name.to_owned()),
        }
    }
}
