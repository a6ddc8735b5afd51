//! A move of a release track vendors the new version into the track's folder.

use std::collections::BTreeSet;

use crate::manifest::lock::Conflicts;
use crate::model::{ChangeSet, Result};
use crate::policy::Direction;
use crate::project::Snapshot;
use crate::stacks::{self, Repin};
use crate::vendoring::{self, Locking};

/// The changes to the tracks' folders and to the lock. The manifest's own edit is not among them.
pub fn vendor(
    snapshot: &Snapshot<'_>,
    repins: &[Repin<'_>],
    direction: Direction,
) -> Result<ChangeSet> {
    let on_tracks = repins.iter().filter(|repin| repin.instance.is_on_track());
    let dirs: BTreeSet<_> = on_tracks.filter_map(|repin| repin.instance.dir()).collect();
    if dirs.is_empty() {
        return Ok(ChangeSet::default());
    }
    let edits = stacks::repin(snapshot.files, &snapshot.stacks, repins)?;
    let edited = edits.over(snapshot.files);
    let locking = match direction {
        Direction::Promote => Locking::Extend,
        Direction::Rollback => Locking::PreferCache,
    };
    vendoring::pull_folders(
        &snapshot.project.snapshot_of(&edited, Conflicts::Refuse)?,
        &dirs,
        locking,
    )
}
