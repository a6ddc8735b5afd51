//! Turns moves into edits. Each pin's own form says which.

use std::collections::{HashMap, HashSet};

use super::edits::PinEditor;
use super::{Repin, Stacks};
use crate::model::{ChangeSet, Error, Files, Result, Site};

/// The changes that move pins: in place where a line serves only what moves, else by an override in
/// the stack's own file.
pub fn repin(files: &dyn Files, stacks: &Stacks, repins: &[Repin<'_>]) -> Result<ChangeSet> {
    let mut editor = PinEditor::new(files, shared_sites(stacks, repins));
    for repin in repins {
        for pin in &repin.instance.pins {
            pin.form.edit(pin, repin, &mut editor)?;
        }
    }
    Error::unless_empty(editor.refusals)?;
    editor.edits.apply(files)
}

/// The sites whose instances are not all going to the same place.
fn shared_sites<'a>(stacks: &'a Stacks, repins: &[Repin<'_>]) -> HashSet<&'a Site> {
    let destinations: HashMap<_, _> = repins
        .iter()
        .map(|repin| (&repin.instance.id, &repin.version))
        .collect();
    let mut first_seen = HashMap::new();
    let mut shared = HashSet::new();
    for instance in &stacks.instances {
        let destination = destinations.get(&instance.id);
        for site in instance.pins.iter().filter_map(|pin| pin.site.as_ref()) {
            if *first_seen.entry(site).or_insert(destination) != destination {
                shared.insert(site);
            }
        }
    }
    shared
}
