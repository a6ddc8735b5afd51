//! Joins the two sides of a lock that git could not merge.

use std::collections::btree_map::Entry as Slot;

use super::Lock;
use crate::model::provenance::Provenance;
use crate::model::text::list;
use crate::model::{Diagnostic, RelPath, Result};

impl Lock {
    pub(super) fn join(mut self, path: &RelPath, theirs: Self) -> Result<Self> {
        for (target, entry) in theirs.targets {
            match self.targets.entry(target) {
                Slot::Vacant(slot) => drop(slot.insert(entry)),
                // One side may have vendored the nested modules that the other had not.
                Slot::Occupied(mut ours) if entry.has_had(ours.get().digest()) => {
                    ours.get_mut().calls = entry.calls;
                }
                Slot::Occupied(ours) if ours.get().has_had(entry.digest()) => {}
                Slot::Occupied(ours) => {
                    let message = format!(
                        "the two sides of the merge lock different files for {}",
                        ours.key()
                    );
                    return Diagnostic::error(message)
                        .at(path)
                        .hint(
                            "keep the entry of the side whose files should stay, then run `vend \
                             pull`",
                        )
                        .fail();
                }
            }
        }
        for (address, version, revision) in theirs.remotes.iter().flat_map(|(address, versions)| {
            versions
                .iter()
                .map(move |(version, revision)| (address, version, revision))
        }) {
            if self
                .remotes
                .entry(address.clone())
                .or_default()
                .entry(version.clone())
                .or_insert(revision.clone())
                != revision
            {
                return Diagnostic::error(format!(
                    "the two sides of the merge lock {address} {version} differently"
                ))
                .at(path)
                .hint("its tag has moved; keep the side that the stages took")
                .fail();
            }
        }
        for (component, provenance) in theirs.components {
            let patched_versions = list(provenance.patched_versions.keys());
            if !join_provenance(
                self.components.entry(component.clone()).or_default(),
                provenance,
            ) {
                return Diagnostic::error(format!(
                    "the two sides of the merge give {component} different patches or upstreams"
                ))
                .at(path)
                .detail(format!("the other side's patched versions: {patched_versions}"))
.hint("abort the merge, and merge the other side without its patch; then make that patch again here")
                .fail();
            }
        }
        self.modules.extend(theirs.modules);
        self.pruned.extend(theirs.pruned);
        self.pruned
            .retain(|target, _| !self.targets.contains_key(target));
        Ok(self)
    }
}

/// False if the sides give one name to different patches or patched versions, or have different upstreams.
fn join_provenance(ours: &mut Provenance, theirs: Provenance) -> bool {
    for (id, patch) in theirs.patches {
        let own = ours.patches.entry(id).or_insert(patch.clone());
        if own.made_as != patch.made_as || own.reason != patch.reason {
            return false;
        }
        own.end = own.end.take().or(patch.end);
        own.absorbed_in.extend(patch.absorbed_in);
    }
    for (version, patched) in theirs.patched_versions {
        if *ours
            .patched_versions
            .entry(version)
            .or_insert(patched.clone())
            != patched
        {
            return false;
        }
    }
    for (index, restart) in theirs.restarts.into_iter().enumerate() {
        match ours.restarts.get_mut(index) {
            Some(own) if own.upstream == restart.upstream => own.versions.extend(restart.versions),
            Some(_) => return false,
            None => ours.restarts.push(restart),
        }
    }
    true
}
