//! Picks the version of each package whose manifest gives a range.

use std::collections::BTreeMap;

use super::Locking;
use crate::manifest::package::Package;
use crate::model::constraint::Constraints;
use crate::model::text::list;
use crate::model::version::sort_by_number;
use crate::model::{Diagnostic, Error, Result, Source};
use crate::ops::Project;
use crate::ops::survey::Survey;

/// The newest version that the lock holds for a package's range.
pub fn locked(survey: &Survey<'_>, package: &Package) -> Option<String> {
    let range = package.range()?;
    let sources = survey
        .lock
        .targets
        .values()
        .flat_map(|entry| &entry.sources)
        .filter(|locked| locked.range.as_deref() == Some(range.as_str()));
    let own = sources.filter_map(|locked| {
        let version = locked
            .version
            .as_ref()
            .filter(|version| package.constraints.admits(version))?;
        let target = survey.renderer.render(package, 0, version.as_str()).ok()?;
        (survey
            .lock
            .targets
            .get(&target.path)?
            .sources
            .contains(locked)
            && target.parts[0].source.to_string() == locked.source)
            .then_some(version)
    });
    sort_by_number(own)?
        .pop()
        .map(|version| version.to_string())
}

/// The version of each package that has one, by its place in the manifests. Only `selected` ones
/// may ask the network.
pub fn versions(
    project: &Project<'_>,
    survey: &Survey<'_>,
    selected: &dyn Fn(usize) -> bool,
    locking: Locking,
) -> Result<BTreeMap<usize, String>> {
    let mut versions = BTreeMap::new();
    let mut open: Vec<(usize, &Package, Source)> = Vec::new();
    for (index, package) in survey.manifests.packages.iter().enumerate() {
        let known = match package.range() {
            None => Some(package.written_version().to_owned()),
            Some(_) => {
                locked(survey, package).filter(|_| locking != Locking::Refresh || !selected(index))
            }
        };
        match known {
            Some(version) => drop(versions.insert(index, version)),
            None if !selected(index) => {}
            None if locking == Locking::Frozen => {
                return Diagnostic::error(format!(
                    "the lock has no version for the range `{}`",
                    package.written_version()
                ))
                .or_at(package.location())
                .hint("run `vend pull` without `--frozen`, and commit the lock")
                .fail();
            }
            None => open.push((
                index,
                package,
                survey.renderer.source(package, package.sample_version())?,
            )),
        }
    }
    let published = project
        .fetcher()
        .versions(&open.iter().map(|(.., source)| source).collect::<Vec<_>>());
    let chosen = open
        .iter()
        .zip(published)
        .map(|((index, package, _), published)| {
            let problem = |message: &str| {
                Diagnostic::error(format!("{message} `{}`", package.written_version()))
                    .or_at(package.location())
            };
            let published = published.map_err(|error| error.or_at(package.location()))?;
            let tags = published.ok_or_else(|| {
                problem("this kind of source has no list of versions to satisfy")
                    .hint("give an exact version")
            })?;
            let versions = super::super::outdated::as_versions(survey, package, &tags);
            let newest = Constraints {
                range: package.range(),
                ..package.constraints.clone()
            }
            .admitted(&versions, "")
            .pop();
            let latest = Constraints::default()
                .admitted(&versions, "")
                .into_iter()
                .rev()
                .take(5);
            Ok((
                *index,
                newest
                    .ok_or_else(|| {
                        problem("no published version satisfies")
                            .detail(format!("the newest are: {}", list(latest)))
                            .hint("widen the range or the constraints")
                    })?
                    .to_string(),
            ))
        });
    versions.extend(Error::collect(chosen)?);
    Ok(versions)
}
