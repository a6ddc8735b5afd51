//! What has been published of the things that a project vendors or calls.

use super::ranges;
use crate::fetch;
use crate::model::ComponentId;
use crate::model::{Error, Result, Source, Version};
use crate::policy::releases;
use crate::project::{ComponentFilter, Declared, Snapshot};
use crate::stacks::Instance;

/// What upstream has for one package.
pub struct Upstream<'s> {
    pub declared: Declared<'s>,
    pub current: Option<Version>,
    /// The releases of the current version's series, oldest first.
    pub releases: Vec<Version>,
    /// The newest that the manifest's range and constraints allow.
    pub allowed: Option<Version>,
}

impl<'s> Upstream<'s> {
    fn new(snapshot: &Snapshot<'_>, declared: Declared<'s>, tags: &[Version]) -> Self {
        let package = declared.package;
        let current = if package.range().is_some() {
            ranges::locked_version(snapshot, package)
        } else {
            Some(package.written_version().to_owned())
        };
        let current = current
            .filter(|text| !text.is_empty())
            .map(|text| Version::new(&text));
        let releases = releases::among(
            &ranges::versions_of_tags(snapshot, package, tags),
            current.as_ref(),
        );
        let constraints = package.limits();
        let allowed = releases
            .iter()
            .rfind(|version| constraints.admits(version))
            .cloned();
        Self {
            declared,
            current,
            releases,
            allowed,
        }
    }

    /// How many releases are newer than the manifest's, if that has a number.
    pub fn behind(&self) -> Option<usize> {
        releases::count_newer(&self.releases, self.current.as_ref()?)
    }
}

/// Asks each remote once. A package whose source has no list of versions is left out.
pub fn of_packages<'s>(
    snapshot: &'s Snapshot<'_>,
    only: &ComponentFilter,
) -> Result<Vec<Result<Upstream<'s>>>> {
    Ok(by_component(snapshot, only)?
        .into_iter()
        .map(|(_, upstream)| upstream)
        .collect())
}

/// The same, each with its component.
pub fn by_component<'s>(
    snapshot: &'s Snapshot<'_>,
    only: &ComponentFilter,
) -> Result<Vec<(&'s ComponentId, Result<Upstream<'s>>)>> {
    let mut packages: Vec<Declared<'_>> = snapshot.packages().collect();
    packages.retain(
        |Declared {
             package, component, ..
         }| {
            !package.is_mixin() && package.source_follows_version() && only.takes(component)
        },
    );
    let sources = Error::collect(packages.iter().map(|Declared { package, .. }| {
        snapshot.renderer.source(package, package.sample_version())
    }))?;
    let lists = snapshot
        .project
        .fetcher()
        .versions(&sources.iter().collect::<Vec<_>>());
    let mut upstreams = Vec::new();
    for (declared, tags) in packages.into_iter().zip(lists) {
        match tags {
            Ok(Some(tags)) => upstreams.push((
                declared.component,
                Ok(Upstream::new(snapshot, declared, &tags)),
            )),
            Ok(None) => {}
            Err(error) => upstreams.push((
                declared.component,
                Err(error.or_at(declared.package.location())),
            )),
        }
    }
    Ok(upstreams)
}

/// The source of the remote module that an instance calls, at a version, if vend can evaluate and
/// fetch it.
pub fn remote_source(instance: &Instance, version: &Version) -> Option<Source> {
    let source = instance.remote_module()?.source_at(version)?;
    fetch::require_supported(&source).is_ok().then_some(source)
}

/// The tags of each remote module that an instance calls. One whose source has no list is left out.
pub fn of_modules<'s>(
    snapshot: &'s Snapshot<'_>,
    only: &ComponentFilter,
) -> Vec<(&'s Instance, Result<Vec<Version>>)> {
    let any_version = Version::new("0");
    let wanted = snapshot.stacks.instances.iter().filter(|instance| {
        instance
            .component
            .as_ref()
            .is_some_and(|component| only.takes(component))
    });
    let (instances, sources): (Vec<&Instance>, Vec<Source>) = wanted
        .filter_map(|instance| Some((instance, remote_source(instance, &any_version)?)))
        .unzip();
    let lists = snapshot
        .project
        .fetcher()
        .versions(&sources.iter().collect::<Vec<_>>());
    instances
        .into_iter()
        .zip(lists)
        .filter_map(|(instance, tags)| Some((instance, tags.transpose()?)))
        .collect()
}
