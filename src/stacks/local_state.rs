//! State that Terraform keeps where it runs.

use crate::model::{Files, RelPath, Result};

/// The state files in a folder.
pub fn state_files(files: &dyn Files, dir: &RelPath) -> Result<Vec<RelPath>> {
    let workspaces = dir.join("terraform.tfstate.d");
    let mut found = files.walk(dir, &|below| below.is_within(&workspaces))?;
    found.retain(|path| path.name().ends_with(".tfstate"));
    Ok(found)
}
