//! What git's first-parent history shows of the pins.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{InstanceId, RelPath, Stage, Version};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Commit {
    pub id: String,
    /// When it was committed, which on a first-parent line is when it landed.
    pub time: Timestamp,
    pub author: String,
    pub subject: String,
}

/// What an instance ran. Folders stay unclassified, since what counts as a version can change with the lock.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Pinned {
    Folder { base: RelPath, dir: RelPath },
    Remote { component: Arc<str>, version: Option<Version> },
}

/// One instance through time.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Track {
    pub id: InstanceId,
    pub former_ids: Vec<InstanceId>,
    pub stage: Stage,
    /// Indices into the commits and the pins. No pin means that the instance was removed.
    pub changes: Vec<(usize, Option<usize>)>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Past {
    /// Oldest first, and only those that changed a pin or the record.
    pub commits: Vec<Arc<Commit>>,
    pub pins: Vec<Pinned>,
    pub tracks: Vec<Track>,
    /// The commit that last brought each record in, by the record's id.
    pub arrivals: HashMap<String, usize>,
}
