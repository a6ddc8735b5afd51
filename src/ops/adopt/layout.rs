//! Where an adopted component's version folders go, and whether its old folder must stay.

use std::collections::BTreeSet;

use super::mentions::{self, Reference};
use crate::manifest::package::Role;
use crate::model::family::Family;
use crate::model::text::list;
use crate::model::{ComponentId, Files, RelPath, Result};
use crate::project::{DeclaredPackage, Snapshot};
use crate::stacks;

/// The relative paths and includes that lead into and out of component folders. They decide where
/// the version folders can go.
pub struct Ties<'a> {
    snapshot: &'a Snapshot<'a>,
    references: Vec<Reference>,
    /// The files that stacks import or include.
    included: BTreeSet<RelPath>,
}

impl<'a> Ties<'a> {
    pub fn none(snapshot: &'a Snapshot<'a>) -> Self {
        Self {
            snapshot,
            references: Vec::new(),
            included: BTreeSet::new(),
        }
    }

    /// Finds those paths. `files` must have all vendored code, including code that is not on disk.
    pub fn find(snapshot: &'a Snapshot<'a>, files: &dyn Files) -> Result<Self> {
        Ok(Self {
            snapshot,
            references: mentions::find(files, snapshot.project.atmos.component_dirs())?,
            included: stacks::included_files(snapshot.inputs(), &snapshot.stacks),
        })
    }

    /// The reason why the old folder must stay after the adoption, such as another component that
    /// refers into it. None if the folder can go.
    pub fn reason_to_keep(
        &self,
        files: &dyn Files,
        dir: &RelPath,
        contents: &[RelPath],
    ) -> Option<String> {
        let inward = self
            .references
            .iter()
            .filter(|reference| reference.to.is_within(dir) && !reference.file.is_within(dir));
        let callers: Vec<RelPath> = inward.map(|reference| reference.file.parent()).collect();
        if !callers.is_empty() {
            return Some(format!("{} refers into it", list(callers)));
        }
        if self.included.iter().any(|file| file.is_within(dir)) {
            return Some("a stack includes a file from it".to_owned());
        }
        let pinned = self.snapshot.stacks.pinned_folders();
        let mut folders = contents.iter().flat_map(RelPath::ancestors);
        if let Some(inner) =
            folders.find(|folder| folder != dir && folder.is_within(dir) && pinned.contains(folder))
        {
            return Some(format!("stacks also run from {inner}"));
        }
        let link = contents
            .iter()
            .flat_map(|file| file.with_ancestors())
            .find(|path| is_link(files, path))?;
        Some(format!("{link} is a symlink"))
    }

    /// Chooses between `vpc/1.0.0` and `vpc-1.0.0` for a folder's versions, and returns the reason
    /// for the choice.
    pub fn layout(
        &self,
        dir: &RelPath,
        component: &ComponentId,
        is_kept: bool,
    ) -> (Family, String) {
        let outward = self
            .references
            .iter()
            .find(|reference| reference.file.is_within(dir) && !reference.to.is_within(dir));
        if let Some(family) = self
            .snapshot
            .families_of(component)
            .find(|family| family.stem() == *dir)
            && (outward.is_none() || *family != Family::nested(dir))
        {
            return (family.clone(), "like its other versions".to_owned());
        }
        let has_relative_source =
            self.snapshot
                .packages_of(component)
                .any(|DeclaredPackage { package, .. }| {
                    !matches!(package.role, Role::Vendor { .. })
                        && package
                            .source
                            .as_str()
                            .is_some_and(|uri| uri.starts_with('.'))
                });
        let why = if let Some(reference) = outward {
            format!(
                "so that `{}` in {} still resolves",
                reference.written,
                reference.file.seen_from(dir)
            )
        } else if has_relative_source {
            "so that the relative paths in component.yaml still resolve".to_owned()
        } else if is_kept {
            return (Family::siblings(dir), "beside the old folder".to_owned());
        } else {
            let why = "inside the old folder, since no relative path leads in or out";
            return (Family::nested(dir), why.to_owned());
        };
        (
            Family::siblings(dir),
            format!("beside the old folder, {why}"),
        )
    }
}

fn is_link(files: &dyn Files, path: &RelPath) -> bool {
    files.list(&path.parent()).is_ok_and(|entries| {
        entries
            .iter()
            .any(|entry| entry.linked && entry.name == path.name())
    })
}
