//! Vendored folders without a version that other components call, in every stage at once.

use std::collections::{BTreeMap, BTreeSet};

use crate::interface::Module;
use crate::model::{ComponentId, RelPath, Result};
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
        let mut pending = vec![start.clone()];
        let mut seen = BTreeSet::from([snapshot.files.real_path(start)]);
        while let Some(dir) = pending.pop() {
            for (_, callee) in Module::read_leniently(snapshot.files, &dir)?.local_calls() {
                let vendored = callee
                    .with_ancestors()
                    .find_map(|outer| targets.get_key_value(&outer));
                if let Some((outer, locked)) = vendored
                    && locked.version.is_none()
                    && !start.is_within(outer)
                {
                    callers
                        .entry(outer.clone())
                        .or_default()
                        .insert(component.clone());
                }
                if seen.insert(snapshot.files.real_path(&callee)) {
                    pending.push(callee);
                }
            }
        }
    }
    Ok(callers)
}
