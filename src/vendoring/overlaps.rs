//! Targets that lie inside one another.

use std::collections::{BTreeMap, BTreeSet};

use super::Job;
use super::build::Built;
use crate::manifest::lock::{Lock, LockedTarget};
use crate::model::RelPath;

/// How strongly a target claims a file, weakest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Claim {
    /// It held the file and no longer has it, which hands the file on.
    Dropped,
    /// By the place in the manifests of the part that gives it.
    Ranked(usize),
    /// A version, or a target that this pull leaves alone, gives nothing up.
    Fixed,
}

/// Where one target lies inside another, each file gets one owner: the later in the manifests.
pub(super) fn settle(built: &mut [Built<'_>], lock: &mut Lock, jobs: &[Job]) {
    let mut claims: BTreeMap<RelPath, Vec<(Claim, RelPath)>> = BTreeMap::new();
    for dir in nested(built, lock) {
        for (name, claim) in claims_of(&dir, built, lock, jobs) {
            claims
                .entry(dir.join(name.as_str()))
                .or_default()
                .push((claim, dir.clone()));
        }
    }
    for (file, mut claimants) in claims {
        claimants.sort();
        let Some((_, winner)) = claimants.pop() else {
            continue;
        };
        for (_, loser) in claimants {
            hand_over(&file, &loser, &winner, built, lock);
        }
    }
}

/// The targets that hold another, or lie in one.
fn nested(built: &[Built<'_>], lock: &Lock) -> BTreeSet<RelPath> {
    let all: BTreeSet<&RelPath> = lock
        .targets
        .keys()
        .chain(built.iter().map(|built| &built.target.path))
        .collect();
    let mut nested = BTreeSet::new();
    for &inner in &all {
        for outer in std::iter::once(RelPath::root()).chain(inner.ancestors()) {
            if outer != *inner && all.contains(&outer) {
                nested.extend([outer, inner.clone()]);
            }
        }
    }
    nested
}

fn claims_of<'a>(
    dir: &RelPath,
    built: &'a [Built<'_>],
    lock: &'a Lock,
    jobs: &[Job],
) -> BTreeMap<&'a RelPath, Claim> {
    let locked = lock.targets.get(dir);
    let held = locked.into_iter().flat_map(|locked| locked.files.keys());
    if let Some(built) = built.iter().find(|built| built.target.path == *dir) {
        let mut claims: BTreeMap<_, _> = held.map(|name| (name, Claim::Dropped)).collect();
        claims.extend(
            built
                .files
                .iter()
                .map(|(name, file)| (name, Claim::Ranked(file.rank))),
        );
        return claims;
    }
    let last_part = jobs
        .iter()
        .find(|job| job.target.path == *dir)
        .and_then(|job| job.target.parts.last());
    let claim = match last_part {
        Some(part) if !lock.is_version_folder(dir) => Claim::Ranked(part.rank),
        _ => Claim::Fixed,
    };
    held.map(|name| (name, claim)).collect()
}

/// The winner takes over the knowledge of what is on disk, so that it may replace the file.
fn hand_over(
    file: &RelPath,
    loser: &RelPath,
    winner: &RelPath,
    built: &mut [Built<'_>],
    lock: &mut Lock,
) {
    let name = file.seen_from(loser);
    for built in built.iter_mut().filter(|built| built.target.path == *loser) {
        built.files.remove(&name);
    }
    let Some(locked) = lock
        .targets
        .get_mut(loser)
        .filter(|locked| locked.version.is_none())
    else {
        return;
    };
    let Some(digest) = locked.files.remove(&name) else {
        return;
    };
    let Some(heir) = built.iter().find(|built| built.target.path == *winner) else {
        return;
    };
    let locked = lock
        .targets
        .entry(winner.clone())
        .or_insert_with(|| LockedTarget {
            files: BTreeMap::new(),
            version: None,
            ..heir.locked()
        });
    locked.files.insert(file.seen_from(winner), digest);
}
