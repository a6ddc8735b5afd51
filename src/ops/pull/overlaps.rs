//! Targets that lie inside one another.

use std::collections::{BTreeMap, BTreeSet};

use super::Job;
use super::sync::Built;
use crate::manifest::lock::{Lock, LockedTarget};
use crate::model::RelPath;

/// Where one target lies inside another, each file gets one owner: the later in the manifests.
pub fn settle_overlaps(built: &mut [Built<'_>], lock: &mut Lock, jobs: &[Job]) {
    let all: BTreeSet<RelPath> = lock
        .targets
        .keys()
        .chain(built.iter().map(|built| &built.target.path))
        .cloned()
        .collect();
    let outer_of = |path: &RelPath| {
        std::iter::once(RelPath::root())
            .chain(path.ancestors())
            .filter(|dir| dir != path && all.contains(dir))
            .collect::<Vec<_>>()
    };
    let nested: BTreeSet<RelPath> = all
        .iter()
        .filter(|path| !outer_of(path).is_empty())
        .flat_map(|path| outer_of(path).into_iter().chain([path.clone()]))
        .collect();
    let mut claims: BTreeMap<RelPath, Vec<(Option<usize>, RelPath)>> = BTreeMap::new();
    for dir in &nested {
        let ranked: Vec<(&RelPath, Option<usize>)> =
            match built.iter().find(|built| built.target.path == *dir) {
                // A file that it held and no longer has is the weakest claim, which hands the file
                // on.
                Some(built) => {
                    let dropped = lock
                        .targets
                        .get(dir)
                        .into_iter()
                        .flat_map(|entry| entry.files.keys())
                        .filter(|name| !built.files.contains_key(*name));
                    built
                        .files
                        .iter()
                        .map(|(name, (rank, _))| (name, Some(*rank)))
                        .chain(dropped.map(|name| (name, None)))
                        .collect()
                }
                None => {
                    let entry = &lock.targets[dir];
                    let job = jobs
                        .iter()
                        .find(|job| job.target.path == *dir && entry.version.is_none());
                    let rank = job
                        .and_then(|job| job.target.parts.last())
                        .map_or(usize::MAX, |part| part.rank);
                    entry.files.keys().map(|name| (name, Some(rank))).collect()
                }
            };
        ranked.into_iter().for_each(|(name, rank)| {
            claims
                .entry(dir.join(name.as_str()))
                .or_default()
                .push((rank, dir.clone()))
        });
    }
    for (path, mut claimants) in claims
        .into_iter()
        .filter(|(_, claimants)| claimants.len() > 1)
    {
        claimants.sort();
        let Some((_, winner)) = claimants.pop() else {
            continue;
        };
        for (_, loser) in claimants {
            let name = path.seen_from(&loser);
            built
                .iter_mut()
                .filter(|built| built.target.path == loser)
                .for_each(|built| drop(built.files.remove(&name)));
            // The winner takes over the knowledge of what is on disk, so that it may replace the
            // file.
            if let Some(digest) = lock
                .targets
                .get_mut(&loser)
                .filter(|entry| entry.version.is_none())
                .and_then(|entry| entry.files.remove(&name))
            {
                let heir = built
                    .iter()
                    .find(|built| built.target.path == winner)
                    .map(|built| LockedTarget {
                        files: BTreeMap::new(),
                        version: None,
                        ..built.entry()
                    });
                if let Some(heir) = heir {
                    lock.targets
                        .entry(winner.clone())
                        .or_insert(heir)
                        .files
                        .insert(path.seen_from(&winner), digest);
                }
            }
        }
    }
}
