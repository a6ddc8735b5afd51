//! `pull`: vendors what the manifests declare and what the pins still need.

use crate::manifest::lock::Conflicts;
use crate::model::Result;
use crate::project::Project;
use crate::vendoring::{self, Locking, Options, Pulled, Selection};

pub fn run(project: &Project<'_>, selection: &Selection, options: Options) -> Result<Pulled> {
    let conflicts = if options.locking == Locking::Frozen {
        Conflicts::Refuse
    } else {
        Conflicts::KeepBoth
    };
    let snapshot = project.snapshot_of(project.files(), conflicts)?;
    let pulled = vendoring::pull(&snapshot, selection, options)?;
    project.commit(&pulled.changes)?;
    Ok(pulled)
}
