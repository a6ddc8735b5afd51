//! Finds remote calls inside local modules. Such a call is not pinned per stage, so every stage
//! that uses the local module runs the same version.

use std::collections::HashSet;

use rayon::prelude::*;

use super::{Call, CallVersion, Folder};
use crate::interface::is_terraform_file;
use crate::model::family::Family;
use crate::model::{Error, RelPath, Result};
use crate::stacks::{Inputs, Instance, Stacks};
use crate::syntax::glob::{Glob, any_match};

/// What the project's own modules call.
#[derive(Default)]
pub struct Nested {
    /// The remote calls, each with the folder of the module that makes it.
    pub calls: Vec<(RelPath, Call)>,
    pub unreadable: Vec<Error>,
}

/// Every folder of the project's own Terraform code, roots and modules alike.
pub fn own_folders(inputs: Inputs<'_>, stacks: &Stacks) -> Result<Vec<RelPath>> {
    let mut folders = super::folders(inputs.files, &inputs.atmos.component_dirs())?;
    let ignored = Glob::all(inputs.ignore)?;
    folders.retain(|dir| !stacks.families.is_vendored(dir) && !any_match(&ignored, dir.as_str()));
    Ok(folders)
}

/// Finds the remote calls in the project's own modules. Calls in version folders are skipped,
/// because those move with their version.
pub fn find(inputs: Inputs<'_>, stacks: &Stacks) -> Result<Nested> {
    // A name such as `0-bootstrap` only looks like a version.
    let in_use: HashSet<&Family> = stacks
        .instances
        .iter()
        .filter_map(Instance::family)
        .collect();
    let is_version = |dir: RelPath| {
        stacks
            .families
            .classify(&dir)
            .is_some_and(|(family, _)| in_use.contains(&family))
    };
    let is_in_version = |dir: &RelPath| dir.with_ancestors().any(is_version);
    let mut modules = own_folders(inputs, stacks)?;
    modules.retain(|dir| !stacks.roots.contains(dir) && !is_in_version(dir));
    let folders: Vec<Result<Folder>> = modules
        .par_iter()
        .map(|dir| Folder::read(inputs.files, inputs.env, dir, inputs.program))
        .collect();

    let mut nested = Nested::default();
    for (dir, folder) in modules.iter().zip(folders) {
        // The source of a template that a stack uses is that stack's pin.
        let is_nested = |call: &Call| {
            !matches!(call.selector, CallVersion::Local(_))
                && (is_terraform_file(&call.file)
                    || !(stacks.reads.contains(dir) || stacks.reads.contains(&call.file)))
        };
        match folder {
            Ok(folder) => nested.calls.extend(
                folder
                    .calls
                    .into_iter()
                    .filter(is_nested)
                    .map(|call| (dir.clone(), call)),
            ),
            Err(error) => nested.unreadable.push(error),
        }
    }
    Ok(nested)
}
