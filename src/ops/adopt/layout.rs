//! Where an adopted component's version folders go, and whether its old folder must stay.

use std::collections::BTreeSet;

use super::references::Reference;
use crate::manifest::package::Role;
use crate::model::family::Family;
use crate::model::text::list;
use crate::model::{Files, RelPath};
use crate::ops::survey::Survey;

/// What leads into and out of component folders.
pub struct Ties<'a> {
    pub survey: &'a Survey<'a>,
    pub references: &'a [Reference],
    pub stack_reads: &'a BTreeSet<RelPath>,
}

impl Ties<'_> {
    pub fn reason_to_keep(
        &self,
        files: &dyn Files,
        dir: &RelPath,
        in_house: bool,
        contents: &[&RelPath],
    ) -> Option<String> {
        let callers: Vec<RelPath> = self
            .references
            .iter()
            .filter(|reference| reference.to.is_within(dir) && !reference.file.is_within(dir))
            .map(|reference| reference.file.parent())
            .collect();
        let pinned = self.survey.pinned_folders();
        let inner = contents
            .iter()
            .flat_map(|file| file.ancestors())
            .find(|folder| folder != dir && folder.is_within(dir) && pinned.contains(folder));
        let is_link = |path: &RelPath| {
            files.list(&path.parent()).is_ok_and(|entries| {
                entries
                    .iter()
                    .any(|entry| entry.linked && entry.name == path.name())
            })
        };
        match (in_house, inner) {
            (true, _) => Some(
                "it is the working folder, which `vend pull COMPONENT@VERSION` freezes".to_owned(),
            ),
            _ if !callers.is_empty() => Some(format!("{} refers into it", list(callers))),
            _ if self.stack_reads.iter().any(|file| file.is_within(dir)) => {
                Some("a stack includes a file from it".to_owned())
            }
            (_, Some(inner)) => Some(format!("stacks also run from {inner}")),
            _ => contents
                .iter()
                .flat_map(|file| file.ancestors().chain([(*file).clone()]))
                .find(is_link)
                .map(|link| format!("{link} is a symlink")),
        }
    }

    pub fn layout(&self, dir: &RelPath, component: &str, is_kept: bool) -> (Family, String) {
        let outward = self
            .references
            .iter()
            .find(|reference| reference.file.is_within(dir) && !reference.to.is_within(dir));
        let has_local_source = self.survey.packages(component).any(|(_, package)| {
            !matches!(package.role, Role::Vendor { .. })
                && package
                    .source
                    .as_str()
                    .is_some_and(|uri| uri.starts_with('.'))
        });
        let existing = self
            .survey
            .families_of(component)
            .find(|family| family.stem() == *dir)
            .filter(|family| outward.is_none() || **family != Family::nested(dir));
        match (existing, outward) {
            (Some(family), _) => (family.clone(), "like its other versions".to_owned()),
            (_, Some(reference)) => (
                Family::siblings(dir),
                format!(
                    "beside the old folder, so that `{}` in {} still resolves",
                    reference.written,
                    reference.file.seen_from(dir)
                ),
            ),
            _ if has_local_source => (
                Family::siblings(dir),
                "beside the old folder, so that the relative paths in component.yaml still resolve"
                    .to_owned(),
            ),
            _ if is_kept => (
                Family::siblings(dir),
                "beside the old folder, which stays".to_owned(),
            ),
            _ => (
                Family::nested(dir),
                "inside the old folder, since no relative path leads in or out".to_owned(),
            ),
        }
    }
}
