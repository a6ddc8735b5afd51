//! Lists the releases that upstream has published for the modules and providers that a project
//! uses.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::ranges;
use crate::fetch;
use crate::manifest::filter::Filter;
use crate::model::address::short_name;
use crate::model::{ComponentId, Error, Result, Source, Version};
use crate::policy::releases;
use crate::project::{ComponentFilter, DeclaredPackage, Snapshot};
use crate::stacks::{Code, Instance};

/// What upstream has for one package of the manifests.
#[derive(Clone)]
pub struct Upstream<'s> {
    pub declared: DeclaredPackage<'s>,
    pub current: Option<Version>,
    /// The releases of the current version's series, oldest first.
    pub releases: Vec<Version>,
    /// Every version that the source has, whether or not it is a release.
    all: Vec<Version>,
    /// The newest release that the manifest's range and constraints allow.
    pub allowed: Option<Version>,
}

impl<'s> Upstream<'s> {
    fn new(snapshot: &Snapshot<'_>, declared: DeclaredPackage<'s>, tags: &[Version]) -> Self {
        let package = declared.package;
        let current = if package.range().is_some() {
            ranges::locked_version(snapshot, package)
        } else {
            Some(package.written_version().to_owned())
        };
        let current = current
            .filter(|text| !text.is_empty())
            .map(|text| Version::new(&text));
        let all = ranges::versions_of_tags(snapshot, package, tags);
        let releases = releases::among(&all, current.as_ref());
        let constraints = package.limits();
        let allowed = releases
            .iter()
            .rfind(|version| constraints.admits(version))
            .cloned();
        Self {
            declared,
            current,
            releases,
            all,
            allowed,
        }
    }

    /// How many releases are newer than the manifest's, if that has a number.
    pub fn behind(&self) -> Option<usize> {
        releases::count_newer(&self.releases, self.current.as_ref()?)
    }
}

/// The releases of some components. Every command that looks for newer versions asks this, so that
/// all agree on what counts as a release.
pub struct Upstreams<'s> {
    snapshot: &'s Snapshot<'s>,
    packages: BTreeMap<&'s ComponentId, Vec<Result<Upstream<'s>>>>,
    /// The tags of each remote module, with one of the instances that call it.
    modules: BTreeMap<&'s ComponentId, (&'s Instance, Result<Vec<Version>>)>,
}

/// A version that a component could take.
pub struct Release {
    pub version: Version,
    pub origin: ReleaseOrigin,
}

pub enum ReleaseOrigin {
    Published(Box<Source>, Filter),
    /// A version that someone has vendored, of code that lists no releases.
    Here,
    Provider,
}

impl<'s> Upstreams<'s> {
    /// Asks the sources of the manifests alone.
    pub fn of_manifests(snapshot: &'s Snapshot<'s>, only: &ComponentFilter) -> Result<Self> {
        let mut packages: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (component, upstream) in of_packages(snapshot, only)? {
            packages.entry(component).or_default().push(upstream);
        }
        Ok(Self {
            snapshot,
            packages,
            modules: BTreeMap::new(),
        })
    }

    /// Asks the sources of the manifests and of the remote modules, each remote once.
    pub fn ask(snapshot: &'s Snapshot<'s>, only: &ComponentFilter) -> Result<Self> {
        let mut upstreams = Self::of_manifests(snapshot, only)?;
        // A module that is moving has its newest releases at the address of its first stage, which comes last here.
        let mut lists = of_modules(snapshot, only);
        lists.sort_by_key(|(instance, _)| {
            Reverse(
                instance
                    .stage
                    .as_ref()
                    .and_then(|stage| snapshot.project.pipeline.position(stage))
                    .unwrap_or(usize::MAX),
            )
        });
        for (instance, tags) in lists {
            upstreams.modules.extend(
                instance
                    .component
                    .as_ref()
                    .map(|component| (component, (instance, tags))),
            );
        }
        Ok(upstreams)
    }

    /// Each package that has a list of versions. The packages that could not be asked come first,
    /// and the rest are in the order of the manifests.
    pub fn packages(&self) -> Vec<Result<Upstream<'s>>> {
        let mut all: Vec<_> = self.packages.values().flatten().cloned().collect();
        all.sort_by_key(|upstream| {
            upstream
                .as_ref()
                .ok()
                .map(|upstream| upstream.declared.index)
        });
        all
    }

    /// Returns what upstream has for the component's last package in the manifests. Fails if that
    /// package's source could not be asked.
    fn package(&self, component: &ComponentId) -> Result<Option<&Upstream<'s>>> {
        self.packages
            .get(component)
            .and_then(|all| all.last())
            .map(|last| last.as_ref().map_err(Clone::clone))
            .transpose()
    }

    fn is_provider(&self, component: &ComponentId) -> bool {
        self.snapshot
            .stacks
            .of(component)
            .any(Instance::is_provider)
    }

    /// Every version that the component's source lists. None if it lists none, or could not be asked.
    pub fn tags(&self, component: &ComponentId) -> Option<BTreeSet<Version>> {
        let all = match self.package(component).ok()? {
            Some(upstream) => &upstream.all,
            None => self.modules.get(component)?.1.as_ref().ok()?,
        };
        Some(all.iter().cloned().collect())
    }

    /// Lists the published releases that can be compared with `pin`, oldest first. Returns `None`
    /// if the component's source has no list of versions.
    pub fn releases(
        &self,
        component: &ComponentId,
        pin: Option<&Version>,
    ) -> Result<Option<Vec<Version>>> {
        if let Some(upstream) = self.package(component)? {
            return Ok(Some(upstream.releases.clone()));
        }
        if self.is_provider(component) {
            return of_provider(self.snapshot, component.as_str(), pin).map(Some);
        }
        let Some((_, tags)) = self.modules.get(component) else {
            return Ok(None);
        };
        Ok(Some(releases::among(
            tags.as_ref().map_err(Clone::clone)?,
            pin,
        )))
    }

    /// The release that `pin` is made from, and then each newer release that the manifests allow.
    pub fn pin_and_newer(&self, component: &ComponentId, pin: &Version) -> Result<Vec<Release>> {
        let provenance = self.snapshot.lock.provenance(component);
        let plain = provenance.plain(pin);
        // A change of upstream is for a person to make.
        if provenance.restarts_before(pin) < provenance.restarts.len() {
            return Ok(Vec::new());
        }
        let all = self.releases(component, Some(plain))?.unwrap_or_else(|| {
            let mut here: Vec<Version> = self
                .snapshot
                .version_folders(component)
                .into_values()
                .collect();
            here.retain(|version| !provenance.patched_versions.contains_key(version));
            releases::among(&here, Some(plain))
        });
        let mut found = Vec::new();
        for version in
            std::iter::once(plain).chain(releases::newer(&all, plain).unwrap_or_default())
        {
            let origin = if let Some(Upstream {
                declared: DeclaredPackage { package, .. },
                ..
            }) = self.package(component)?
            {
                if version != plain && !package.limits().admits(version) {
                    continue;
                }
                let source = self
                    .snapshot
                    .renderer
                    .source(package, &package.version_for(version))?;
                ReleaseOrigin::Published(Box::new(source), package.filter.clone())
            } else if let Some((instance, _)) = self.modules.get(component) {
                let Some(source) = remote_source(instance, version) else {
                    continue;
                };
                ReleaseOrigin::Published(Box::new(source), Filter::default())
            } else if self.is_provider(component) {
                ReleaseOrigin::Provider
            } else {
                ReleaseOrigin::Here
            };
            found.push(Release {
                version: version.clone(),
                origin,
            });
        }
        Ok(found)
    }
}

/// The releases of a provider that compare with `pin`, oldest first.
pub fn of_provider(
    snapshot: &Snapshot<'_>,
    address: &str,
    pin: Option<&Version>,
) -> Result<Vec<Version>> {
    Ok(releases::among(
        &snapshot.project.fetcher().provider_versions(address)?,
        pin,
    ))
}

/// Asks each remote once. A package whose source has no list of versions is left out.
fn of_packages<'s>(
    snapshot: &'s Snapshot<'_>,
    only: &ComponentFilter,
) -> Result<Vec<(&'s ComponentId, Result<Upstream<'s>>)>> {
    let mut packages: Vec<DeclaredPackage<'_>> = snapshot.packages().collect();
    packages.retain(
        |DeclaredPackage {
             package, component, ..
         }| {
            !package.is_mixin() && package.source_follows_version() && only.takes(component)
        },
    );
    let sources = Error::collect(packages.iter().map(|DeclaredPackage { package, .. }| {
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
    let source = instance.source_at(version)?;
    fetch::require_supported(&source).is_ok().then_some(source)
}

/// The tags of each remote module that an instance calls. One whose source has no list is left out.
fn of_modules<'s>(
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
        .filter_map(|(instance, tags)| {
            let versions = |tags: Vec<Version>| {
                tags.iter()
                    .map(|tag| instance.version_of_release(tag))
                    .collect()
            };
            Some((instance, tags.transpose()?.map(versions)))
        })
        .collect()
}

/// The tag and the full commit for each bare commit that instances pin, by address and commit. A commit that
/// is no release, or whose source cannot be asked, is left out.
pub fn tags_of_commits<'i>(
    snapshot: &Snapshot<'_>,
    instances: impl IntoIterator<Item = &'i Instance>,
) -> BTreeMap<(&'i String, &'i Version), (Version, String)> {
    let mut bare = BTreeMap::new();
    for instance in instances {
        if let (Code::Remote { address, .. }, Some(commit)) = (&instance.code, &instance.version)
            && commit.is_revision()
            && !bare.contains_key(&(address, commit))
        {
            bare.extend(remote_source(instance, commit).map(|source| ((address, commit), source)));
        }
    }
    let listed = snapshot
        .project
        .fetcher()
        .tagged_commits(&bare.values().collect::<Vec<_>>());
    let named = bare
        .into_keys()
        .zip(listed)
        .filter_map(|((address, commit), tags)| {
            let tags = tags.ok()??;
            let tag = releases::of_commit(&tags, short_name(address), commit)?;
            Some(((address, commit), (tag.clone(), tags[tag].clone())))
        });
    named.collect()
}

/// A component's newest published release. None if its source lists no release.
pub fn newest(snapshot: &Snapshot<'_>, component: &ComponentId) -> Result<Option<Version>> {
    let pin = snapshot
        .stacks
        .of(component)
        .find_map(|instance| instance.version.as_ref());
    let upstreams = Upstreams::ask(snapshot, &ComponentFilter(vec![component.clone()]))?;
    Ok(upstreams
        .releases(component, pin)?
        .and_then(|mut releases| releases.pop()))
}
