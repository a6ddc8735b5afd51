//! What a receipt says of the code that was applied.

use std::collections::HashMap;

use crate::model::{RelPath, Result};
use crate::policy::own_files;
use crate::project::Snapshot;
use crate::stacks::{Code, Instance};

/// Reads each folder once, however many instances run it.
pub struct CodeOnDisk<'a> {
    snapshot: &'a Snapshot<'a>,
    digests: HashMap<&'a RelPath, Option<String>>,
    differs: HashMap<&'a RelPath, bool>,
}

impl<'a> CodeOnDisk<'a> {
    pub fn new(snapshot: &'a Snapshot<'a>) -> Self {
        Self {
            snapshot,
            digests: HashMap::new(),
            differs: HashMap::new(),
        }
    }

    pub fn differs_from_lock(&mut self, dir: &'a RelPath) -> Result<bool> {
        if let Some(known) = self.differs.get(dir) {
            return Ok(*known);
        }
        let differs = match self.snapshot.lock.targets.get(dir) {
            Some(locked) => !locked.drift(self.snapshot.files, dir)?.changed.is_empty(),
            None => false,
        };
        self.differs.insert(dir, differs);
        Ok(differs)
    }

    /// That of the instance's folder, or the revision of its remote module.
    pub fn digest(&mut self, instance: &'a Instance) -> Result<Option<String>> {
        let Snapshot {
            project,
            files,
            lock,
            ..
        } = self.snapshot;
        if let Code::Remote { address, .. } = &instance.code {
            let version = instance.version.as_ref();
            let locked = version.and_then(|version| lock.remote(address, version));
            let pinned = instance
                .remote_module()
                .and_then(|module| module.revision.as_ref());
            return Ok(locked.or(pinned).cloned());
        }
        let Some(dir) = instance.dir() else {
            return Ok(None);
        };
        if let Some(known) = self.digests.get(dir) {
            return Ok(known.clone());
        }
        let fingerprint = own_files::fingerprint(*project, *files, lock, dir)?;
        let digest = fingerprint.whole.map(|digest| digest.to_string());
        self.digests.insert(dir, digest.clone());
        Ok(digest)
    }
}
