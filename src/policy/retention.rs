//! Which versions must stay as they are, and which may be pruned or replaced.

use std::collections::BTreeSet;

use super::{Blocked, Lockstep};
use crate::history::git_history::Position;
use crate::history::record::Move;
use crate::history::{Ledger, Stored, Timeline};
use crate::model::{RelPath, Result, Version};
use crate::stacks::Stacks;

impl Lockstep<'_> {
    /// The versions that are on their way through the stages, are still applied, or are a
    /// rollback's next target.
    pub fn needed_versions(&self) -> BTreeSet<&Version> {
        let mut needed = BTreeSet::from_iter(self.newest());
        // A patched version has no manifest of its own, and the next one is made from its plain version.
        needed.extend(
            self.newest()
                .map(|newest| self.ledger.provenance.plain(newest)),
        );
        // Where numbers cannot say which is the newest, a version that has yet to be tried may be.
        if !self.order.all_numbered {
            needed.extend(self.candidates.available.iter().filter(|version| {
                self.ledger
                    .versions()
                    .all(|ran| self.order.is_newer(version, ran))
            }));
        }
        // A removal or a move that is not committed yet may still be given up.
        for (from, step) in self
            .ledger
            .timelines
            .iter()
            .filter_map(|timeline| timeline.moves().last())
        {
            if step.sequence.position == Position::WorkingTree && step.stored.is_none() {
                needed.extend(from.version());
            }
        }
        for stage in self.stages() {
            let oldest = self.pins(&stage).first().copied();
            for version in self
                .pipeline
                .before(&stage)
                .iter()
                .flat_map(|earlier| self.kept(earlier))
            {
                if oldest.is_none_or(|oldest| self.order.is_newer(version, oldest))
                    && !self.is_rejected(version)
                {
                    needed.insert(version);
                }
            }
            for instance in self.present(&stage) {
                let coming = self
                    .ahead_of(instance)
                    .into_iter()
                    .filter(|verdict| verdict.passed != Err(Blocked::Rejected));
                needed.extend(coming.map(|verdict| verdict.version));
                for plain in self.passed_without_patches(instance) {
                    needed.extend(self.ledger.provenance.patched_versions_of(plain).pop());
                }
                needed.extend(
                    instance
                        .timeline
                        .last_applied()
                        .map(|receipt| &receipt.version),
                );
                needed.extend(self.rollback_target(instance).map(|target| target.version));
            }
        }
        needed
    }
}

/// The most recent move to `version` whose record has digests of the version's folder.
pub fn last_taking<'l>(ledger: &'l Ledger, version: &Version) -> Option<(&'l Stored, &'l Move)> {
    let moves = ledger
        .move_records()
        .filter_map(|stored| Some((&**stored, stored.record.as_move()?)));
    moves
        .filter(|(_, moved)| moved.to == *version && moved.fingerprint.whole.is_some())
        .max_by_key(|(stored, _)| stored.record.time)
}

/// Whether a version folder may be given other files, which is so only if no stage runs it or ever
/// has. `ledger` is slow and fails unless the whole history is known, so it is called last.
pub fn may_replace<'l>(
    stacks: &Stacks,
    dir: &RelPath,
    version: Option<&Version>,
    ledger: impl FnOnce() -> Result<Option<&'l Ledger>>,
) -> Result<bool> {
    if !stacks.unreadable().is_empty() || stacks.pinned_folders().contains(dir) {
        return Ok(false);
    }
    let has_run = ledger()?
        .zip(version)
        .is_some_and(|(ledger, version)| ledger.has_run(version));
    Ok(!has_run)
}

/// An in-house version may be frozen again while only a branch that has not landed pins it, and no stack has
/// applied it. The history does not follow a stack that is in no stage, so such a pin counts as landed.
pub fn may_freeze_again(
    stacks: &Stacks,
    dir: &RelPath,
    version: &Version,
    ledger: Option<&Ledger>,
) -> bool {
    let mut unfollowed = stacks
        .instances
        .iter()
        .filter(|instance| instance.stage.is_none())
        .chain(&stacks.ignored);
    let has_had_it = |timeline: &Timeline| {
        let mut steps = timeline
            .steps
            .iter()
            .filter(|step| step.to.version() == Some(version));
        steps.any(|step| step.commit.as_ref().is_some_and(|commit| commit.has_landed))
            || timeline
                .applies
                .iter()
                .any(|apply| apply.receipt.version == *version)
    };
    stacks.unreadable().is_empty()
        && unfollowed.all(|instance| instance.dir() != Some(dir))
        && !ledger.is_some_and(|ledger| ledger.timelines.iter().any(has_had_it))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::fixture::{MemoryProject, Story, words};

    #[test]
    fn what_is_needed_besides_the_pins() {
        for (story, expected) in [
            ("dev/a: 1 2 3; vendored: 1 2 3 4 5", "2 5"),
            ("dev/a: 1 2 3 4; prod/a: 1; vendored: 1 2 3 4", "2 3 4"),
            (
                "dev/a: 1 2 3 4; prod/a: 1; vendored: 1 2 3 4; rejected: 2",
                "3 4",
            ),
            ("dev/a: b; vendored: b c d", "c d"),
        ] {
            assert_eq!(
                words(Story::new(story).lockstep().needed_versions()),
                expected,
                "{story}"
            );
        }
    }

    #[test]
    fn only_a_version_that_nothing_ran_may_be_replaced() {
        let story = Story::new("dev/a: 1 2");
        for (other_stack, version, expected) in [
            ("", "1", false),
            ("", "2", false),
            ("", "3", true),
            ("import: [nowhere]", "3", false),
        ] {
            let stacks = MemoryProject::pinned("dev/a: 2")
                .with("stacks/dev/b.yaml", other_stack)
                .stacks();
            let dir = RelPath::new("components/terraform/vpc").join(version);
            let may = may_replace(&stacks, &dir, Some(&Version::new(version)), || {
                Ok(Some(&story.ledger))
            });
            assert_eq!(may.unwrap(), expected, "{version} {other_stack}");
        }
    }
}
