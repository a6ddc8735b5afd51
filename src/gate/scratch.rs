//! A throwaway copy of a project.

use std::path::Path;

use crate::model::{Files, RelPath, Result};
use crate::sys::fs::{self, ScratchDir};

const LEFT_OUT: [&str; 3] = [".terraform", ".terragrunt-cache", "node_modules"];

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
            fs::create_dirs(&file.parent().under(scratch.path()))?;
            files.read(&file)?.map(|content| fs::create(&file.under(scratch.path()), &content)).transpose()?;
        }
        Ok(scratch)
    }

    pub fn write(&self, file: &RelPath, bytes: &[u8]) -> Result<()> {
        fs::publish(&file.under(self.path()), bytes)
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }
}
