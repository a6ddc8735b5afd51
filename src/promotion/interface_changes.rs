//! Reads the two versions that instances move between, and compares them.

use std::collections::BTreeMap;

use crate::fetch::{Fetcher, Network};
use crate::interface::{Comparison, Surface};
use crate::manifest::lock::Lock;
use crate::model::{Diagnostic, Files, RelPath, Version};
use crate::policy::Direction;
use crate::project::Snapshot;
use crate::stacks::{Callers, Instance, Repin, caller};
use crate::vendoring::compare::{self, VersionCode};

/// A project's files with its lock, before a move or after it.
pub type Tree<'a> = (&'a dyn Files, &'a Lock);

/// The instances that move from one version to another, with the code of both versions.
pub struct VersionPair<'a> {
    pub from: &'a Version,
    pub to: &'a Version,
    pub instances: Vec<&'a Instance>,
    /// The code of the old and the new version, or `None` if either cannot be read in this
    /// checkout.
    codes: Option<(VersionCode, VersionCode)>,
}

/// The context that is needed to read and compare two versions.
#[derive(Clone, Copy)]
pub struct VersionReader<'a> {
    pub snapshot: &'a Snapshot<'a>,
    /// Fetches the versions of remote modules.
    pub fetcher: &'a Fetcher<'a>,
    pub before: Tree<'a>,
    pub after: Tree<'a>,
}

impl VersionReader<'_> {
    pub fn pairs<'r>(&self, repins: &'r [Repin<'r>], for_details: Network) -> Vec<VersionPair<'r>> {
        let mut groups: BTreeMap<(&Version, &Version), Vec<&Repin<'_>>> = BTreeMap::new();
        for repin in repins {
            if let Some(from) = &repin.instance.version {
                groups
                    .entry((from, &repin.version))
                    .or_default()
                    .push(repin);
            }
        }
        let pair = |((from, to), group): ((&'r Version, &'r Version), Vec<&'r Repin<'r>>)| {
            let Repin { instance, dir, .. } = group[0];
            let mut codes = self
                .code(self.before, instance, from, instance.dir())
                .zip(self.code(self.after, instance, to, dir.as_ref()));
            if let Some((old, new)) = &mut codes {
                compare::read_changed_modules(
                    &self.fetcher.quietly(for_details),
                    &mut old.surface,
                    &mut new.surface,
                );
            }
            VersionPair {
                from,
                to,
                instances: group.iter().map(|repin| repin.instance).collect(),
                codes,
            }
        };
        groups.into_iter().map(pair).collect()
    }

    /// Reads a version's code from its folder, or from its source if there is no folder.
    fn code(
        &self,
        (files, lock): Tree<'_>,
        instance: &Instance,
        version: &Version,
        dir: Option<&RelPath>,
    ) -> Option<VersionCode> {
        let code = match dir {
            Some(dir) if files.is_dir(dir) => VersionCode::in_project(files, lock, dir),
            Some(_) => VersionCode::of(self.snapshot, instance.component.as_ref()?, version),
            None => VersionCode::in_folder(
                &compare::of_remote(self.fetcher, instance, version).ok()??,
                &RelPath::root(),
            ),
        };
        code.ok().filter(|code| !code.files.0.is_empty())
    }
}

impl VersionPair<'_> {
    /// The interface of the version that the instances leave, and that of the version which they take.
    pub fn surfaces(&self) -> Option<(&Surface, &Surface)> {
        self.codes
            .as_ref()
            .map(|(old, new)| (&old.surface, &new.surface))
    }

    /// Counts the `moved` blocks of the version that is left as undone, so that the comparison does not call their
    /// resources lost.
    pub fn note_reverse_blocks(&mut self) {
        if let Some((newer, older)) = &mut self.codes {
            let reversed = Vec::from_iter(
                newer
                    .surface
                    .moved
                    .difference(&older.surface.moved)
                    .map(|(from, to)| (to.clone(), from.clone())),
            );
            older.surface.moved.extend(reversed);
        }
    }

    /// Compares the two versions of a pair. `fetcher` downloads optional details, such as a
    /// changelog. `callers` are the callers as they will be after the move.
    pub fn compare(
        &mut self,
        snapshot: &Snapshot<'_>,
        fetcher: &Fetcher<'_>,
        callers: &Callers,
    ) -> Option<Comparison> {
        let (old, new) = self.codes.as_mut()?;
        let component = self.instances[0].component.as_ref()?;
        let mut comparison = compare::versions(
            snapshot,
            fetcher,
            component,
            old.named(self.from.as_str()),
            new.named(self.to.as_str()),
        );
        comparison.add_effects(&caller::inputs_set(callers, &self.instances));
        Some(comparison)
    }

    /// Builds the warning that the versions could not be read, and so were not compared.
    pub fn unread(&self, direction: Direction) -> Diagnostic {
        let message = format!(
            "the interfaces of {} and {} were not compared: one of them cannot be read here",
            self.from, self.to
        );
        match direction {
            Direction::Promote => Diagnostic::note(message),
            Direction::Rollback => Diagnostic::warning(message).hint(
                "if the newer version has `moved` blocks, going back destroys the resources that \
                 they moved, so read the plan before you apply",
            ),
        }
    }
}
