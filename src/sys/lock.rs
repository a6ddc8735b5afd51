//! Locks on folders. The system releases them when the process ends, however it ends.

use std::fs::{File, TryLockError};
use std::path::Path;

use super::fs::AtPath;
use super::platform;
use crate::model::{Diagnostic, Observer, Result};

/// Readers share a lock, and a writer has it alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

/// Holds a folder's lock until it is dropped.
#[must_use]
pub struct DirLock {
    _handle: File,
}

impl DirLock {
    /// Waits for the lock, saying so if someone else holds it. `what` names the folder for people.
    pub fn acquire(
        dir: &Path,
        access: Access,
        what: &str,
        observer: &dyn Observer,
    ) -> Result<Self> {
        let handle = platform::open_dir(dir).at("open", dir)?;
        let attempt = if access == Access::Write {
            handle.try_lock()
        } else {
            handle.try_lock_shared()
        };
        match attempt {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => {
                observer.notice(Diagnostic::note(format!(
                    "waiting for another vend command to finish with {what}"
                )));
                if access == Access::Write {
                    handle.lock()
                } else {
                    handle.lock_shared()
                }
                .at("lock", dir)?;
            }
            Err(TryLockError::Error(error)) => {
                observer.notice(
                    Diagnostic::warning(format!("cannot lock {what}: {error}"))
                        .hint("on this file system, run one vend command at a time"),
                );
            }
        }
        Ok(Self { _handle: handle })
    }
}
