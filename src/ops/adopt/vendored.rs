//! What the manifests put into the folders that are being adopted, whether or not it has been
//! pulled.

use std::collections::BTreeMap;

use crate::manifest::lock::LockedTarget;
use crate::manifest::target::Target;
use crate::model::{ChangeSet, ComponentId, Diagnostic, RelPath, Result};
use crate::project::{DeclaredPackage, Snapshot};
use crate::vendoring::{self, Locking, build};

/// The unversioned folders that the manifests declare.
#[derive(Default)]
pub struct Vendored {
    /// Their entries in the lock, or the entries that they would have.
    pub locked: BTreeMap<RelPath, LockedTarget>,
    /// Their files that are not on disk.
    pub absent: ChangeSet,
}

impl Vendored {
    /// Fetches what is missing of the `adopted` folders, and of others that have no code here.
    pub fn fetch(snapshot: &Snapshot<'_>, adopted: &[&RelPath]) -> Result<Self> {
        let mut own = Vec::new();
        let mut unpulled = Vec::new();
        for DeclaredPackage {
            package, component, ..
        } in snapshot.packages()
        {
            let target = package.sample_target()?;
            if adopted.iter().any(|dir| target.is_within(dir)) {
                own.push(component);
            } else if snapshot
                .files
                .list(&target)
                .is_ok_and(|entries| entries.iter().all(|entry| !entry.name.ends_with(".tf")))
            {
                unpulled.push(component);
            }
        }
        let mut vendored = Self::default();
        vendored.add(snapshot, &own)?;
        // Other components may call into these, and that shows only in their code.
        if let Err(error) = vendored.add(snapshot, &unpulled) {
            let message = "some vendored code is missing, so paths from it into the adopted \
                           folders were not looked for";
            snapshot.project.observer.notice(
                Diagnostic::warning(message)
                    .detail(error.message())
                    .hint("run `vend pull` first to be sure"),
            );
        }
        Ok(vendored)
    }

    fn add(&mut self, snapshot: &Snapshot<'_>, components: &[&ComponentId]) -> Result<()> {
        if components.is_empty() {
            return Ok(());
        }
        let targets = vendoring::declared_targets(snapshot, components)?;
        let mut to_fetch: Vec<&Target> = Vec::new();
        for target in targets.iter().filter(|target| target.member.is_none()) {
            if let Some(locked) = snapshot.lock.targets.get(&target.path)
                && locked.is_for(target)
                && locked
                    .drift(snapshot.files, &target.path)?
                    .missing
                    .is_empty()
            {
                self.locked.insert(target.path.clone(), locked.clone());
            } else {
                to_fetch.push(target);
            }
        }
        for built in build::all(snapshot, Locking::Extend, &to_fetch, &[])? {
            let dir = &built.target.path;
            for (name, file) in &built.files {
                let path = dir.join(name.as_str());
                if !snapshot.files.is_file(&path) {
                    self.absent.create(path, file.content.clone());
                }
            }
            self.locked.insert(dir.clone(), built.locked());
        }
        Ok(())
    }
}
