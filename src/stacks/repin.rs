//! Moves pins to other versions, and refuses where an edit would move another instance too.

use super::{Inputs, TOOLS};
use std::collections::{HashMap, HashSet};

use super::{Repin, Stacks};
use crate::model::generated::is_marked_as_generated;
use crate::model::{ChangeSet, Error, Files, RelPath, Result, Site, Version};
use crate::stacks::edits::PinEditor;

/// Returns the file changes that move pins.
///
/// A pin is edited in place if its line belongs to the stage and serves only the instances that
/// move. Otherwise an override is written in one of the stage's files. For example, a version that
/// every stage inherits from the catalog stays as it is, and dev gets a line of its own.
pub fn repin(inputs: Inputs<'_>, stacks: &Stacks, repins: &[Repin<'_>]) -> Result<ChangeSet> {
    let files = inputs.files;
    let mut editor = PinEditor::new(files, shared_sites(files, stacks, repins));
    for repin in repins {
        for pin in &repin.instance.pins {
            pin.form.edit(pin, repin, &mut editor)?;
        }
    }
    Error::unless_empty(editor.refusals)?;
    for tool in TOOLS {
        tool.write_new_pins(inputs, stacks, &editor.new_pins, &mut editor.edits);
    }
    editor.edits.apply(files)
}

/// Finds the pins that must not be edited in place, because other instances use or might use the
/// same text, or because the file does not belong to this project.
fn shared_sites<'a>(files: &dyn Files, stacks: &Stacks, repins: &[Repin<'a>]) -> HashSet<&'a Site> {
    let destinations: HashMap<_, _> = repins
        .iter()
        .map(|repin| (&repin.instance.id, &repin.version))
        .collect();
    let mut real_paths: HashMap<RelPath, RelPath> = HashMap::new();
    let mut place_of = |site: &Site| {
        let file = real_paths
            .entry(site.file.clone())
            .or_insert_with(|| files.real_path(&site.file));
        Site {
            file: file.clone(),
            ..site.clone()
        }
    };
    let mut wanted: HashMap<Site, Vec<Option<&Version>>> = HashMap::new();
    let moving = stacks
        .instances
        .iter()
        .map(|instance| (instance, destinations.get(&instance.id).copied()));
    for (instance, destination) in
        moving.chain(stacks.ignored.iter().map(|instance| (instance, None)))
    {
        for site in instance.pins.iter().filter_map(|pin| pin.site.as_ref()) {
            let known = wanted.entry(place_of(site)).or_default();
            if !known.contains(&destination) {
                known.push(destination);
            }
        }
    }

    let mut off_limits = HashMap::new();
    let mut shared = HashSet::new();
    for (instance, pin) in repins
        .iter()
        .flat_map(|repin| repin.instance.pins.iter().map(|pin| (repin.instance, pin)))
    {
        let Some(site) = &pin.site else { continue };
        let place = place_of(site);
        let is_kept = site.file != pin.stack_path
            && *off_limits
                .entry(&site.file)
                .or_insert_with(|| is_off_limits(files, stacks, &site.file));
        // `adopt` gives every stage its first version at once, so that may stand in a shared file.
        let is_inherited = instance.version.is_some()
            && pin.form.can_override(pin)
            && !stacks.is_stages_own(instance, pin);
        if is_kept
            || is_inherited
            || wanted
                .get(&place)
                .is_some_and(|destinations| destinations.len() > 1)
        {
            shared.insert(site);
        }
    }
    shared
}

/// Whether an imported file should be overridden instead of edited, such as a generated file or a
/// file in a submodule.
fn is_off_limits(files: &dyn Files, stacks: &Stacks, file: &RelPath) -> bool {
    let real = files.real_path(file);
    let is_in_submodule = real
        .ancestors()
        .any(|dir| files.kind(&dir.join(".git")).is_some());
    let is_generated = matches!(files.text(file), Ok(Some(text)) if is_marked_as_generated(&text));
    real != *file
        || is_in_submodule
        || is_generated
        || stacks
            .doubts
            .iter()
            .any(|doubt| doubt.may_read(files, &real))
}
