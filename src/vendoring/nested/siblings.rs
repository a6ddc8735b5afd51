//! Which of the project's folders a call such as `../account-map/modules/roles` means.

use super::scan::is_module;
use crate::model::{ComponentId, RelPath};
use crate::policy::patches;
use crate::vendoring::Draft;

/// The module that `source` leads to from `dir`, which lies in the vendored folder `top`.
///
/// Upstream wrote the path for folders without versions. Where it leads nowhere as it stands, it is
/// read so, and a component that has only version folders gives its current one.
pub fn find(draft: &Draft<'_>, top: &RelPath, dir: &RelPath, source: &str) -> Option<RelPath> {
    let mut places = vec![dir.join(source)];
    if let Some((family, _)) = draft
        .lock
        .targets
        .get(top)
        .and_then(|locked| locked.member(top))
    {
        places.push(family.stem().join(dir.seen_from(top).as_str()).join(source));
    }
    let in_versions: Vec<RelPath> = places
        .iter()
        .filter_map(|place| in_current_version(draft, place))
        .collect();
    let found = places
        .into_iter()
        .chain(in_versions)
        .find(|place| is_module(&draft.files(), place))?;
    // A version that is here already goes on with what it has been running.
    if draft.snapshot.lock.targets.contains_key(top) && draft.lock.is_version_folder(top) {
        return Some(found);
    }
    with_patches(draft, found)
}

/// The vendored folder that holds a module.
pub fn vendored_around(draft: &Draft<'_>, module: &RelPath) -> Option<RelPath> {
    module
        .ancestors()
        .chain([module.clone()])
        .find(|dir| draft.lock.targets.contains_key(dir))
}

/// A folder without versions has no patches, so the patched version of the version that it holds stands in for
/// it. None if that patched version is not vendored.
fn with_patches(draft: &Draft<'_>, module: RelPath) -> Option<RelPath> {
    let Some(shared) = vendored_around(draft, &module) else {
        return Some(module);
    };
    let locked = &draft.lock.targets[&shared];
    let provenance = draft.lock.provenance(&locked.component);
    let plain = match (&locked.version, &locked.sources[0].version) {
        (None, Some(plain)) if !patches::needed(provenance, plain).is_empty() => plain,
        _ => return Some(module),
    };
    let patched = patches::as_needed(provenance, plain);
    let (dir, _) = draft
        .lock
        .versions_of(&locked.component)
        .into_iter()
        .find(|(_, version)| *version == patched && patched != plain)?;
    Some(dir.join(module.seen_from(&shared).as_str()))
}

fn in_current_version(draft: &Draft<'_>, place: &RelPath) -> Option<RelPath> {
    let (component, rest) = draft.lock.targets.iter().find_map(|(dir, locked)| {
        let (family, _) = locked.member(dir)?;
        Some((&locked.component, place.below(&family.stem())?))
    })?;
    Some(current_folder(draft, component)?.join(rest))
}

/// That of the manifest's version, or else of the newest. A patched version stands in for its plain version.
fn current_folder(draft: &Draft<'_>, component: &ComponentId) -> Option<RelPath> {
    let provenance = draft.lock.provenance(component);
    let folders = draft.lock.versions_of(component);
    let declared = draft
        .snapshot
        .packages_of(component)
        .rev()
        .find_map(|declared| {
            let target = declared.package.sample_target().ok()?;
            Some(folders.iter().find(|(dir, _)| **dir == target)?.1.clone())
        });
    let version = match declared {
        Some(version) => version,
        None => provenance
            .sort(folders.iter().map(|(_, version)| *version))?
            .pop()?,
    };
    let version = patches::as_needed(provenance, provenance.plain(&version));
    Some(folders.iter().find(|(_, own)| *own == version)?.0.clone())
}
