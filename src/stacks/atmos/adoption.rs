//! Gives instances their first pins, and keeps their state addresses from following the folder.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::anchor::{self, Address, Addressing, Need};
use super::placement;
use crate::model::{ChangeSet, Error, InstanceId, Observer, RelPath, Result};
use crate::stacks::{Code, Edits, Inputs, Instance, Repin, Stacks, repin};

/// A value in a shared file may be overridden, and one at home is inherited by heirs, so anchoring
/// takes a few rounds.
const MAX_ROUNDS: usize = 6;

/// Every file that a stack imports or includes.
pub fn included_files(inputs: Inputs<'_>, stacks: &Stacks) -> BTreeSet<RelPath> {
    let addressing = anchor::addressing(inputs, &stacks.instances);
    addressing
        .iter()
        .flat_map(|of| of.reads.iter().cloned())
        .collect()
}

/// The changes that make the `repins`, and write out whatever keeps the state of each `adopted`
/// instance where it is.
pub fn pin_and_anchor(
    inputs: Inputs<'_>,
    stacks: &Stacks,
    adopted: &[&Instance],
    repins: &[Repin<'_>],
    observer: &dyn Observer,
) -> Result<ChangeSet> {
    let original = anchor::addressing(inputs, &stacks.instances);
    for addressing in &original {
        if repins
            .iter()
            .any(|repin| repin.instance.id == addressing.id)
        {
            observer.notice_all(addressing.inputs_that_follow());
        }
    }
    let pins = pin(inputs, stacks, &original, repins)?;
    let anchoring = Anchoring {
        inputs,
        stacks,
        adopted: adopted.iter().map(|instance| &instance.id).collect(),
        original: &original,
    };
    // A rule in a shared file can break a stack that renders the file early; literal values at home
    // cannot.
    if let Ok(Some(changes)) = anchoring.run(pins.clone(), Placement::Shared) {
        return Ok(changes);
    }
    Ok(anchoring
        .run(pins.clone(), Placement::AtHome)?
        .unwrap_or(pins))
}

/// Moves the pins that are written somewhere, and writes the others in as few places as will do.
fn pin(
    inputs: Inputs<'_>,
    stacks: &Stacks,
    everyone: &[Addressing],
    repins: &[Repin<'_>],
) -> Result<ChangeSet> {
    let mut written = Vec::new();
    let mut first_pins: HashMap<&InstanceId, String> = HashMap::new();
    for repin in repins {
        if repin.instance.pins.iter().any(|pin| pin.site.is_some()) {
            written.push(repin.clone());
        } else if let (Code::Folder { base, .. }, Some(dir)) = (&repin.instance.code, &repin.dir) {
            first_pins.insert(&repin.instance.id, dir.seen_from(base).to_string());
        }
    }
    let mut changes = repin(inputs.files, stacks, &written)?;
    let needs = everyone.iter().filter_map(|of| {
        let folder = first_pins.get(&of.id)?.clone();
        Some(Need::new(of, &["metadata", "component"], folder))
    });
    let mut edits = Edits::default();
    placement::shared(inputs.files, everyone, needs.collect(), &mut edits);
    changes.extend(edits.apply(&changes.over(inputs.files))?);
    Ok(changes)
}

/// Where the values that anchor an address are written.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Placement {
    Shared,
    AtHome,
}

/// The instances whose addresses must stay as they are today.
struct Anchoring<'a> {
    inputs: Inputs<'a>,
    stacks: &'a Stacks,
    adopted: HashSet<&'a InstanceId>,
    original: &'a [Addressing],
}

impl Anchoring<'_> {
    /// Adds to `changes` until every address is today's again. None if that breaks a stack.
    fn run(&self, mut changes: ChangeSet, first_round: Placement) -> Result<Option<ChangeSet>> {
        let today: HashMap<(&RelPath, &InstanceId), &Address> = self
            .original
            .iter()
            .filter_map(|of| Some(((&of.home, &of.id), &of.addresses.as_ref()?.now)))
            .collect();
        for round in 0..MAX_ROUNDS {
            let edited = changes.over(self.inputs.files);
            let current = anchor::addressing(
                Inputs {
                    files: &edited,
                    ..self.inputs
                },
                &self.stacks.instances,
            );
            if current.len() != self.original.len() {
                return Ok(None);
            }
            let mut needs = Vec::new();
            for of in &current {
                let Some(wanted) = today.get(&(&of.home, &of.id)) else {
                    continue;
                };
                let has_strayed = of
                    .addresses
                    .as_ref()
                    .is_some_and(|addresses| addresses.now.state != wanted.state);
                if has_strayed || self.adopted.contains(&of.id) {
                    needs.push(of.needs(wanted, self.inputs.atmos));
                }
            }
            let needs: Vec<Need<'_>> = Error::collect(needs)?.into_iter().flatten().collect();

            let mut edits = Edits::default();
            if round == 0 && first_round == Placement::Shared {
                placement::shared(&edited, &current, needs, &mut edits);
            } else {
                placement::at_home(&needs, &mut edits);
            }
            if edits.is_empty() {
                break;
            }
            changes.extend(edits.apply(&edited)?);
        }
        Ok(Some(changes))
    }
}
