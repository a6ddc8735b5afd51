//! What git's first-parent history shows of the pins.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use indexmap::IndexSet;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{ComponentId, InstanceId, RelPath, Stage, Version};

/// Who made a commit, when and why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Commit {
    pub id: String,
    /// When it was committed, which on a first-parent line is when it landed.
    pub time: Timestamp,
    pub author: String,
    pub subject: String,
}

/// What an instance ran. Folders stay unclassified, since what counts as a version can change with
/// the lock.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Pinned {
    Folder {
        base: RelPath,
        dir: RelPath,
    },
    Remote {
        component: ComponentId,
        version: Option<Version>,
    },
    /// A remote module, whose name depends on which others there are.
    Module {
        address: String,
        version: Option<Version>,
    },
}

/// One instance through time.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Track {
    pub id: InstanceId,
    pub former_ids: Vec<InstanceId>,
    pub stage: Stage,
    /// The stack file that last defined it.
    pub home: RelPath,
    /// Indices into the commits and the pins. No pin means that the instance was removed.
    pub changes: Vec<(usize, Option<usize>)>,
}

/// Every change of a pin up to some commit.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct GitHistory {
    /// Oldest first, and only those that changed a pin or the record.
    pub commits: Vec<Arc<Commit>>,
    pub pins: IndexSet<Pinned>,
    pub tracks: Vec<Track>,
    /// The commit that last brought each record in, by the record's id.
    pub arrivals: HashMap<String, usize>,
    #[serde(skip)]
    pub completeness: Completeness,
}

/// Whether all of git's history could be read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Completeness {
    Whole,
    /// The clone is shallow, or lacks objects.
    #[default]
    Partial,
}

/// An instance as one commit shows it. It has no pin if that could not be evaluated.
pub struct Sighting<'a> {
    pub id: &'a InstanceId,
    pub stage: &'a Stage,
    pub home: &'a RelPath,
    pub pin: Option<Pinned>,
}

impl Track {
    fn pin(&self) -> Option<usize> {
        self.changes.last()?.1
    }
}

impl GitHistory {
    /// Notes how a commit's instances differ from the last, and says whether any do. Those of
    /// `broken` files count as unchanged.
    pub fn observe<'a>(
        &mut self,
        position: usize,
        sightings: impl Iterator<Item = Sighting<'a>>,
        broken: &HashSet<&RelPath>,
    ) -> bool {
        let by_key: HashMap<_, usize> = self
            .tracks
            .iter()
            .enumerate()
            .map(|(index, track)| ((&track.stage, &track.id), index))
            .collect();
        let sightings: Vec<_> = sightings
            .map(|sighting| {
                (
                    by_key.get(&(sighting.stage, sighting.id)).copied(),
                    sighting,
                )
            })
            .collect();
        let mut seen = vec![false; self.tracks.len()];
        for index in sightings.iter().filter_map(|(index, _)| *index) {
            seen[index] = true;
        }
        let mut gone: Vec<usize> = (0..seen.len())
            .filter(|index| {
                !seen[*index]
                    && self.tracks[*index].pin().is_some()
                    && !broken.contains(&self.tracks[*index].home)
            })
            .collect();

        let mut changed = false;
        let mut arrived = HashSet::new();
        for (
            index,
            Sighting {
                id,
                stage,
                home,
                pin,
            },
        ) in sightings
        {
            let Some(pin) = pin.map(|pin| self.pins.insert_full(pin).0) else {
                continue;
            };
            if index.is_none() && !arrived.insert((stage, id)) {
                continue;
            }
            let index = index.unwrap_or_else(|| self.track_for(id, stage, pin, &mut gone));
            let track = &mut self.tracks[index];
            track.home = home.clone();
            if track.pin() != Some(pin) {
                track.changes.push((position, Some(pin)));
                changed = true;
            }
        }
        for index in &gone {
            self.tracks[*index].changes.push((position, None));
        }
        changed || !gone.is_empty()
    }

    /// An instance that appears as its like disappears is the same one, in a stack that was moved
    /// or renamed.
    fn track_for(
        &mut self,
        id: &InstanceId,
        stage: &Stage,
        pin: usize,
        gone: &mut Vec<usize>,
    ) -> usize {
        let is_like = |index: &usize| {
            let track = &self.tracks[*index];
            (&track.stage, &track.id.kind, &track.id.name, track.pin())
                == (stage, &id.kind, &id.name, Some(pin))
        };
        let Some(index) = gone.iter().position(is_like).map(|at| gone.remove(at)) else {
            self.tracks.push(Track {
                id: id.clone(),
                former_ids: Vec::new(),
                stage: stage.clone(),
                home: RelPath::root(),
                changes: Vec::new(),
            });
            return self.tracks.len() - 1;
        };
        let track = &mut self.tracks[index];
        track
            .former_ids
            .push(std::mem::replace(&mut track.id, id.clone()));
        index
    }
}
