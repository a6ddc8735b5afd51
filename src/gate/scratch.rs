//! A throwaway copy of a project.

use std::path::Path;

use crate::model::{Files, RelPath, Result};
use crate::sys::fs::{self, ScratchDir};
use crate::sys::interrupt;

const LEFT_OUT: [&str; 3] = [".terraform", ".terragrunt-cache", "node_modules"];

/// A copy that other programs may write in. It goes when this is dropped.
pub struct Scratch(ScratchDir);

impl Scratch {
    /// Copies everything but git's and Terraform's own folders.
    pub fn of(files: &dyn Files) -> Result<Self> {
        let scratch = Self(ScratchDir::new()?);
        for file in files
            .walk(&RelPath::root(), &|dir| !LEFT_OUT.contains(&dir.name()))?
            .into_iter()
            .filter(|file| file.name() != ".git")
        {
            // An interrupt removes the folder, which must not be made again behind it.
            let _uninterrupted = interrupt::defer();
            fs::create_dirs(&file.parent().under(scratch.path()))?;
            if let Some(content) = files.read(&file)? {
                fs::create(&file.under(scratch.path()), &content)?;
            }
        }
        Ok(scratch)
    }

    pub fn write(&self, file: &RelPath, bytes: &[u8]) -> Result<()> {
        let _uninterrupted = interrupt::defer();
        fs::publish(&file.under(self.path()), bytes)
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }
}
