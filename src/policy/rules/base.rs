//! The project before a change, and which of today's instances each of its instances has become.

use std::collections::HashMap;

use crate::history::{Ledgers, Records};
use crate::manifest::lock::Lock;
use crate::model::{Files, InstanceId};
use crate::stacks::{Instance, Stacks};

/// The project at the base of a change. All history before it is accepted.
pub struct Base<'a> {
    pub files: &'a dyn Files,
    pub stacks: Stacks,
    pub lock: Lock,
    pub records: Records,
    pub ledgers: Ledgers,
}

impl Base<'_> {
    /// Today's instance for each of the base's that is still there, under its own name or in a
    /// stack that was moved or renamed.
    pub(super) fn successors<'s>(&self, today: &'s Stacks) -> HashMap<&InstanceId, &'s Instance> {
        let came: Vec<&Instance> = today
            .instances
            .iter()
            .filter(|new| self.stacks.get(&new.id).is_none())
            .collect();
        let mut successors = HashMap::new();
        for old in &self.stacks.instances {
            let renamed = || came.iter().copied().find(|new| is_renamed(old, new));
            if let Some(new) = today.get(&old.id).or_else(renamed) {
                successors.insert(&old.id, new);
            }
        }
        successors
    }
}

/// An instance that came is one that went, if they differ only in their stack and a file of the
/// same name defines both.
fn is_renamed(old: &Instance, new: &Instance) -> bool {
    old.stage == new.stage
        && old.id.kind == new.id.kind
        && old.id.name == new.id.name
        && old.component == new.component
        && file_name(old) == file_name(new)
}

fn file_name(instance: &Instance) -> Option<&str> {
    instance.pins.first().map(|pin| pin.home.name())
}
