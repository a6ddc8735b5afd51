//! A change to the vendored folders and the lock, while it is being worked out.

use crate::manifest::lock::Lock;
use crate::model::change::Overlay;
use crate::model::{ChangeSet, Content, Diagnostic, RelPath, Result};
use crate::project::Snapshot;

/// What the steps so far have made of a snapshot.
pub struct Draft<'a> {
    pub snapshot: &'a Snapshot<'a>,
    pub lock: Lock,
    pub changes: ChangeSet,
}

impl<'a> Draft<'a> {
    pub fn new(snapshot: &'a Snapshot<'a>) -> Self {
        Self {
            snapshot,
            lock: snapshot.lock.clone(),
            changes: ChangeSet::default(),
        }
    }

    pub fn files(&self) -> Overlay<'_> {
        self.changes.over(self.snapshot.files)
    }

    pub fn put(&mut self, path: &RelPath, content: Option<Content>) -> Result<()> {
        self.changes.put(self.snapshot.files, path, content)
    }

    pub fn notice(&self, diagnostic: Diagnostic) {
        self.snapshot.project.observer.notice(diagnostic);
    }

    /// The changes, with the lock among them if it differs.
    pub fn finish(mut self) -> Result<ChangeSet> {
        if self.lock != self.snapshot.lock {
            self.lock.write(self.snapshot.files, &mut self.changes)?;
        }
        Ok(self.changes)
    }
}
