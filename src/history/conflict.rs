//! Joins the two sides of a history file that a merge left in conflict.

use std::collections::HashMap;

use super::store::{self, Stored};
use crate::model::files::ConflictSides;
use crate::model::{Diagnostic, InstanceId, RelPath, Result, Version};

/// One side of the merge: each record with its line as written.
struct MergeSide<'a>(Vec<(Stored, &'a str)>);

impl<'a> MergeSide<'a> {
    fn parse(path: &RelPath, text: &'a str) -> Result<Self> {
        let lines = text.lines().filter(|line| !line.trim().is_empty());
        Ok(Self(
            store::parse(path, text)?.into_iter().zip(lines).collect(),
        ))
    }

    /// What this side has and `other` lacks.
    fn beyond(&self, other: &Self) -> impl Iterator<Item = &(Stored, &'a str)> {
        self.0
            .iter()
            .filter(|(own, _)| other.0.iter().all(|(theirs, _)| theirs.id != own.id))
    }

    /// Where this side's own moves leave each instance. Steps recovered from git are not its own.
    fn destinations(&self, other: &Self) -> HashMap<InstanceId, Option<Version>> {
        let mut destinations = HashMap::new();
        for (Stored { record, .. }, _) in self.beyond(other) {
            if record.commit().is_none() {
                for id in record.instances() {
                    destinations.insert(id.clone(), record.to().cloned());
                }
            }
        }
        destinations
    }
}

/// Keeps every line of both sides, ours first.
pub fn join(path: &RelPath, text: &str) -> Result<String> {
    let sides = ConflictSides::of(text);
    let ours = MergeSide::parse(path, &sides.ours)?;
    let theirs = MergeSide::parse(path, &sides.theirs)?;
    let their_destinations = theirs.destinations(&ours);
    for (id, to) in ours.destinations(&theirs) {
        if their_destinations
            .get(&id)
            .is_some_and(|other| *other != to)
        {
            return Diagnostic::error(format!(
                "the two sides of the merge move {id} to different versions"
            ))
            .at(path)
            .hint("keep the lines of the side whose pin you keep, then run this again")
            .fail();
        }
    }
    let lines = ours.0.iter().chain(theirs.beyond(&ours));
    Ok(lines
        .map(|(_, line)| format!("{}\n", line.trim_start_matches('\u{feff}')))
        .collect())
}
