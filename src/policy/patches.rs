//! Which versions need a patch, and which moves would lose one.
//!
//! A patch is needed from the version that it was made on until another is made in its place,
//! or it is dropped. Whether upstream has it goes version by version, since a fix may reach only one
//! line of releases.

use crate::model::provenance::{PatchEnd, PatchId, Provenance};
use crate::model::{ComponentId, Suggestion, Version};

/// The patches that a plain version needs, in the order in which they apply.
pub fn needed(provenance: &Provenance, version: &Version) -> Vec<PatchId> {
    let mut needed = Vec::new();
    for (id, patch) in &provenance.patches {
        let has_begun = !provenance.is_older(version, provenance.plain(&patch.made_as));
        if has_begun
            && !patch.absorbed_in.contains(version)
            && !has_ended(provenance, patch.end.as_ref(), version)
        {
            needed.push(*id);
        }
    }
    needed
}

fn has_ended(provenance: &Provenance, end: Option<&PatchEnd>, version: &Version) -> bool {
    match end {
        None => false,
        Some(PatchEnd::Dropped) => true,
        Some(PatchEnd::Remade { version: last, .. }) => {
            !provenance.is_older(provenance.plain(version), last)
        }
    }
}

/// Whether a version is a plain version that needs patches, and has no patched version with exactly
/// those patches. If the numbers cannot tell whether the version is newer than a patch, `is_fresh`
/// decides.
pub fn lacks_patched_version(provenance: &Provenance, version: &Version, is_fresh: bool) -> bool {
    let needed = needed(provenance, version);
    let is_known_to_follow = |id: &PatchId| {
        let first = provenance.plain(&provenance.patches[id].made_as);
        first == version || provenance.is_older(first, version)
    };
    !provenance.patched_versions.contains_key(version)
        && !needed.is_empty()
        && (is_fresh || needed.iter().all(is_known_to_follow))
        && provenance
            .patched_versions_of(version)
            .into_iter()
            .all(|patched| provenance.patches_in(patched) != needed)
}

/// The patched version that has just the patches that a plain version needs, or else the version itself.
pub fn as_needed<'v>(provenance: &'v Provenance, plain: &'v Version) -> &'v Version {
    let needed = needed(provenance, plain);
    provenance
        .patched_versions_of(plain)
        .into_iter()
        .rfind(|patched| provenance.patches_in(patched) == needed)
        .unwrap_or(plain)
}

/// Whether upstream had taken in a patch's change before `version`, and no release since has needed
/// the patch again.
pub fn was_absorbed_before(provenance: &Provenance, patch: PatchId, version: &Version) -> bool {
    let mut earlier = provenance.patches[&patch]
        .absorbed_in
        .iter()
        .filter(|absorbed| !provenance.is_older(version, absorbed));
    earlier.any(|absorbed| {
        let is_between = |plain: &Version| {
            provenance.is_older(absorbed, plain) && provenance.is_older(plain, version)
        };
        !provenance.patched_versions.iter().any(|(name, patched)| {
            provenance.patches_in(name).contains(&patch) && is_between(&patched.plain)
        })
    })
}

/// The patches that a move from `from` to `to` would lose: those that `from` has, and that `to`
/// needs and lacks.
pub fn lost(provenance: &Provenance, from: &Version, to: &Version) -> Vec<PatchId> {
    let mut lost = provenance.patches_in(from);
    lost.retain(|patch| is_lacking(provenance, *patch, to));
    lost
}

fn is_lacking(provenance: &Provenance, id: PatchId, version: &Version) -> bool {
    let Some(own) = provenance.patches.get(&id) else {
        return false;
    };
    let end = own.end.as_ref();
    if provenance.patches_in(version).contains(&id)
        || own.absorbed_in.contains(provenance.plain(version))
    {
        return false;
    }
    match end {
        Some(PatchEnd::Remade { patch, .. })
            if *patch > id && has_ended(provenance, end, version) =>
        {
            is_lacking(provenance, *patch, version)
        }
        _ => !has_ended(provenance, end, version),
    }
}

pub fn has_dropped_patch(provenance: &Provenance, version: &Version) -> bool {
    provenance
        .patches_in(version)
        .iter()
        .any(|id| provenance.patches[id].end == Some(PatchEnd::Dropped))
}

/// A patch's name for messages, such as `the patch "Keep the bucket"`.
pub fn describe(provenance: &Provenance, patch: PatchId) -> String {
    format!("the patch \"{}\"", provenance.patches[&patch].reason)
}

pub fn drop_command(provenance: &Provenance, component: &ComponentId, patch: PatchId) -> String {
    Suggestion::DropPatch(component, &provenance.patches[&patch].made_as).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::Direction;
    use crate::policy::fixture::{Story, expect, words};

    #[test]
    #[rustfmt::skip]
    fn a_patched_instance_takes_only_versions_that_keep_its_patch() {
        let rows = [
            ("staging/a: 1 1+p1 2+p1; prod/a: 1 1+p1", "prod", "prod/a 2+p1"),
            ("staging/a: 1 2 2+p1; prod/a: 1 1+p1", "prod", "prod/a 2+p1"),
            ("staging/a: 1 2 2+p1; prod/a: 1", "prod", "prod/a 2"),
            ("staging/a: 1 2; prod/a: 1 1+p1", "prod", "vpc 2 lacks the patch"),
            ("staging/a: 1 2; prod/a: 1 1+p1", "prod 2 hotfix", "vpc 2 lacks the patch"),
            ("staging/a: 1 2; prod/a: 1 1+p1", "prod 2+p1", "staging has not run"),
            ("staging/a: 1 2; prod/a: 1 1+p1; dropped: yes", "prod", "prod/a 2"),
            ("staging/a: 1 2 3; prod/a: 1 1+p1; absorbed: 3", "prod", "prod/a 3"),
            ("dev/a: 1 1+p1; vendored: 2 2+p1", "dev", "dev/a 2+p1"),
            ("dev/a: 1 1+p1; vendored: 2 2+p1; dropped: yes", "dev", "dev/a 2"),
                ];
        for (story, request, expected) in rows {
            expect(Direction::Promote, &[(&format!("patched: 1 2; {story}"), request, expected)]);
        }
    }

    #[test]
    fn a_patch_is_needed_from_its_version_on_unless_upstream_has_it() {
        let story = Story::new("patched: 2; absorbed: 4");
        let needs =
            |version: &&str| !needed(&story.ledger.provenance, &Version::new(version)).is_empty();
        assert_eq!(
            words(["1", "2", "3", "4", "5"].into_iter().filter(needs)),
            "2 3 5"
        );
    }
}
