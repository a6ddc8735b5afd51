//! Joins the two sides of a history file that a merge left in conflict.

use std::collections::HashMap;

use super::record::{self, Stored};
use crate::model::files::conflict_sides;
use crate::model::{Diagnostic, RelPath, Result};

/// Keeps every line of both sides, ours first.
pub fn join(path: &RelPath, text: &str) -> Result<String> {
    let sides = conflict_sides(text);
    let lines = |side: &'_ String| -> Result<Vec<(Stored, String)>> {
        Ok(record::parse(path, side)?
            .into_iter()
            .zip(
                side.lines()
                    .filter(|line| !line.trim().is_empty())
                    .map(str::to_owned),
            )
            .collect())
    };
    let ours = lines(&sides[0])?;
    let theirs = lines(&sides[1])?;
    let is_in = |side: &[(Stored, String)], stored: &Stored| {
        side.iter().any(|(other, _)| other.id == stored.id)
    };
    let ends = |side: &'_ [(Stored, String)], other: &[(Stored, String)]| -> HashMap<_, _> {
        let own = side
            .iter()
            .map(|(stored, _)| stored)
            .filter(|stored| !is_in(other, stored) && stored.record.commit.is_none());
        own.flat_map(|stored| {
            stored
                .record
                .instances
                .iter()
                .map(|id| (id.clone(), stored.record.to.clone()))
        })
        .collect()
    };
    let their_ends = ends(&theirs, &ours);
    if let Some((id, _)) = ends(&ours, &theirs)
        .into_iter()
        .find(|(id, to)| their_ends.get(id).is_some_and(|other| other != to))
    {
        return Diagnostic::error(format!(
            "the two sides of the merge move {id} to different versions"
        ))
        .at(path)
        .hint("keep the lines of the side whose pin you keep, then run this again")
        .fail();
    }

    let added = theirs.iter().filter(|(stored, _)| !is_in(&ours, stored));
    Ok(ours
        .iter()
        .chain(added)
        .map(|(_, line)| format!("{line}\n"))
        .collect())
}
