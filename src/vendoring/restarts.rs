//! Notices when a component's new upstream has lower numbers than its old one.

use super::Draft;
use crate::manifest::lock::LockedSource;
use crate::model::address::{identity, normalised};
use crate::model::provenance::Restart;
use crate::model::version::sort_by_number;
use crate::model::{ComponentId, Diagnostic, RelPath, Version};

/// Gives each newly locked version its place after any restart.
pub fn note(draft: &mut Draft<'_>, fresh: &[RelPath]) {
    for dir in fresh {
        let Some(locked) = draft.lock.targets.get(dir) else {
            continue;
        };
        let (Some(version), Some(upstream)) =
            (locked.version.clone(), upstream_of(&locked.sources))
        else {
            continue;
        };
        let component = locked.component.clone();
        let known = known_versions(draft, &component);
        let restarts = &draft.lock.provenance(&component).restarts;
        let provenance = draft.lock.provenance(&component);
        let of_same_upstream = known
            .iter()
            .filter(|(_, known)| *known == upstream)
            .map(|(known, _)| provenance.restarts_before(known));
        let begun = restarts
            .iter()
            .rposition(|restart| restart.upstream == upstream)
            .map(|place| place + 1);
        let restarts_before = match begun.or(of_same_upstream.max()) {
            Some(count) => count,
            None => restarts.len() + usize::from(starts_again(draft, &component, &version, &known)),
        };
        let Some(place) = restarts_before.checked_sub(1) else {
            continue;
        };
        if place == restarts.len() {
            draft.notice(
                Diagnostic::note(format!("{component} has a new upstream with lower numbers, so {version} counts as newer than every earlier version"))
                    .detail(format!("upstream: {upstream}")),
            );
        }
        let restarts = &mut draft.lock.components.entry(component).or_default().restarts;
        match restarts.get_mut(place) {
            Some(restart) => _ = restart.versions.insert(version),
            None => restarts.push(Restart {
                upstream,
                versions: [version].into(),
            }),
        }
    }
}

/// The address of a folder's first source, without its version. A local source has none.
fn upstream_of(sources: &[LockedSource]) -> Option<String> {
    let lead = sources
        .first()
        .filter(|lead| !lead.source.starts_with(['.', '/']))?;
    let address = match &lead.version {
        Some(version) => {
            identity(&lead.source).replace(version.as_str().trim_start_matches('v'), "*")
        }
        None => identity(&lead.source),
    };
    Some(normalised(&address).trim_end_matches('/').to_owned())
}

/// The versions that were locked before this pull, each with its upstream.
fn known_versions(draft: &Draft<'_>, component: &ComponentId) -> Vec<(Version, String)> {
    let lock = &draft.snapshot.lock;
    let mut known = Vec::new();
    for (dir, version) in lock.versions_of(component) {
        known.extend(
            upstream_of(&lock.targets[dir].sources).map(|upstream| (version.clone(), upstream)),
        );
    }
    for (dir, pruned) in &lock.pruned {
        let version = draft
            .snapshot
            .families_of(component)
            .find_map(|family| family.version_of(dir));
        known.extend(version.zip(upstream_of(&pruned.sources)));
    }
    known
}

/// A repository that only moved goes on from the old numbers. So the manifest's version decides,
/// and not an older one that is pulled for a rollback.
fn starts_again(
    draft: &Draft<'_>,
    component: &ComponentId,
    version: &Version,
    known: &[(Version, String)],
) -> bool {
    let provenance = draft.lock.provenance(component);
    let mut packages = draft
        .snapshot
        .packages_of(component)
        .map(|declared| declared.package);
    let declared =
        packages.rfind(|package| package.range().is_none() && package.family().is_some());
    let first = declared.map_or(version.clone(), |package| {
        Version::new(package.written_version())
    });
    let mut current = known
        .iter()
        .map(|(known, _)| provenance.plain(known))
        .filter(|known| provenance.restarts_before(known) == provenance.restarts.len());
    let is_new = known.iter().all(|(known, _)| *known != first);
    // Tags of another series, such as `v1` after `vpc/v3`, start again too.
    is_new
        && first.number().is_some()
        && current.any(|old| {
            old.number().is_some()
                && sort_by_number([old, &first]).is_none_or(|sorted| sorted[0] == first)
        })
}
