//! Finds vendored folders without a version that other components call or read files from. A change
//! to such a folder reaches every stage at once.

use std::collections::{BTreeMap, BTreeSet};

use crate::interface::load_tree;
use crate::model::{ComponentId, RelPath, Result};
use crate::policy::copying;
use crate::project::Snapshot;

/// The components that call into each such folder.
pub type SharedFolderCallers = BTreeMap<RelPath, BTreeSet<ComponentId>>;

pub fn callers(snapshot: &Snapshot<'_>) -> Result<SharedFolderCallers> {
    let targets = &snapshot.lock.targets;
    let mut callers = SharedFolderCallers::new();
    if targets.values().all(|locked| locked.version.is_some()) {
        return Ok(callers);
    }
    for (start, component) in snapshot
        .stacks
        .component_folders()
        .into_iter()
        .chain(snapshot.lock.component_folders())
    {
        for module in load_tree(snapshot.files, [start.clone()], &|_, _, _| true)? {
            let read = copying::paths_outside(snapshot.files, &module.dir, start)?;
            for path in read.keys().chain([&module.dir]) {
                if let Some((outer, locked)) = path
                    .with_ancestors()
                    .find_map(|outer| targets.get_key_value(&outer))
                    && locked.version.is_none()
                    && !start.is_within(outer)
                {
                    callers
                        .entry(outer.clone())
                        .or_default()
                        .insert(component.clone());
                }
            }
        }
    }
    Ok(callers)
}
