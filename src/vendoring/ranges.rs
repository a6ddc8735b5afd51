//! Picks the version of each package whose manifest gives a range.

use std::collections::BTreeMap;

use super::Locking;
use crate::fetch::tag_in;
use crate::manifest::package::Package;
use crate::model::constraint::Constraints;
use crate::model::text::list;
use crate::model::version::sort_by_number;
use crate::model::{Diagnostic, Error, Result, Version};
use crate::project::{DeclaredPackage, Snapshot};

/// The newest version that the lock holds for a package's range.
pub fn locked_version(snapshot: &Snapshot<'_>, package: &Package) -> Option<String> {
    let range = package.range()?;
    let targets = &snapshot.lock.targets;
    let sources = targets
        .values()
        .flat_map(|locked| &locked.sources)
        .filter(|locked| locked.range.as_deref() == Some(range.as_str()));
    let own = sources.filter_map(|locked| {
        let version = locked
            .version
            .as_ref()
            .filter(|version| package.constraints.admits(version))?;
        let target = snapshot
            .renderer
            .render(package, 0, version.as_str())
            .ok()?;
        let is_own = targets.get(&target.path)?.sources.contains(locked)
            && target.parts[0].source.to_string() == locked.source;
        is_own.then_some(version)
    });
    sort_by_number(own)?
        .pop()
        .map(|version| version.to_string())
}

/// Resolves the range of each package, keyed by the package's position in the manifests. Only
/// `selected` packages may use the network.
pub(super) fn versions(
    snapshot: &Snapshot<'_>,
    selected: &[bool],
    locking: Locking,
) -> Result<BTreeMap<usize, String>> {
    let mut versions = BTreeMap::new();
    let mut open = Vec::new();
    let mut sources = Vec::new();
    for declared @ DeclaredPackage { index, package, .. } in snapshot.packages() {
        let known = if package.range().is_none() {
            Some(package.written_version().to_owned())
        } else if locking == Locking::Refresh && selected[index] {
            None
        } else {
            locked_version(snapshot, package)
        };
        if let Some(version) = known {
            versions.insert(index, version);
        } else if selected[index] {
            if locking == Locking::Frozen {
                return about_range(package, "the lock has no version for the range")
                    .hint("run `vend pull` without `--frozen`, and commit the lock")
                    .fail();
            }
            open.push(declared);
            sources.push(
                snapshot
                    .renderer
                    .source(package, package.sample_version())?,
            );
        }
    }
    let published = snapshot
        .project
        .fetcher()
        .versions(&sources.iter().collect::<Vec<_>>());
    let chosen =
        open.into_iter()
            .zip(published)
            .map(|(DeclaredPackage { index, package, .. }, tags)| {
                let tags = tags.map_err(|error| error.or_at(package.location()))?;
                Ok((index, newest_in_range(snapshot, package, tags)?.to_string()))
            });
    versions.extend(Error::collect(chosen)?);
    Ok(versions)
}

fn newest_in_range(
    snapshot: &Snapshot<'_>,
    package: &Package,
    tags: Option<Vec<Version>>,
) -> Result<Version> {
    let Some(tags) = tags else {
        return about_range(
            package,
            "this kind of source has no list of versions to satisfy",
        )
        .hint("give an exact version")
        .fail();
    };
    let versions = versions_of_tags(snapshot, package, &tags);
    let constraints = Constraints {
        range: package.range(),
        ..package.constraints.clone()
    };
    if let Some(newest) = constraints.admitted(&versions, "").pop() {
        return Ok(newest);
    }
    let latest = Constraints::default()
        .admitted(&versions, "")
        .into_iter()
        .rev()
        .take(5);
    about_range(package, "no published version satisfies")
        .detail(format!("the newest are: {}", list(latest)))
        .hint("widen the range or the constraints")
        .fail()
}

fn about_range(package: &Package, problem: &str) -> Diagnostic {
    Diagnostic::error(format!("{problem} `{}`", package.written_version()))
        .or_at(package.location())
}

/// The versions that tags stand for, where the source puts text around `.Version`, as in
/// `ref=vpc/v{{.Version}}`.
pub(super) fn versions_of_tags(
    snapshot: &Snapshot<'_>,
    package: &Package,
    tags: &[Version],
) -> Vec<Version> {
    const PROBE: &str = "90.91.92";
    let probed = snapshot.renderer.source(package, PROBE).ok();
    let (before, after) = probed
        .as_ref()
        .and_then(tag_in)
        .and_then(|tag| tag.split_once(PROBE))
        .unwrap_or_default();
    tags.iter()
        .filter_map(|tag| tag.as_str().strip_prefix(before)?.strip_suffix(after))
        .filter_map(|text| Version::checked(text).ok())
        .collect()
}
