//! The releases that a component could take, before any is looked into.

use std::collections::BTreeMap;

use crate::manifest::filter::Filter;
use crate::model::{ComponentId, Result, Source, Version};
use crate::policy::{Lockstep, releases};
use crate::project::{ComponentFilter, Snapshot};
use crate::stacks::Instance;
use crate::vendoring::outlines::{self, Releases};
use crate::vendoring::upstream::{self, Upstream};

/// A release that is newer than a component's first stage, and changes its files.
pub struct Candidate {
    pub version: Version,
    pub origin: Origin,
}

/// Where a release is.
pub enum Origin {
    Published(Box<Source>, Filter),
    /// A version that someone has vendored, of code that lists no releases.
    Here,
    Provider,
}

/// What upstream has for all components, asked once for all pipelines.
pub struct Published<'s> {
    snapshot: &'s Snapshot<'s>,
    packages: BTreeMap<&'s ComponentId, Result<Upstream<'s>>>,
    modules: BTreeMap<&'s ComponentId, (&'s Instance, Result<Vec<Version>>)>,
}

impl<'s> Published<'s> {
    pub fn ask(snapshot: &'s Snapshot<'s>, components: Vec<ComponentId>) -> Result<Self> {
        let mut published = Self {
            snapshot,
            packages: BTreeMap::new(),
            modules: BTreeMap::new(),
        };
        if components.is_empty() {
            return Ok(published);
        }
        let only = ComponentFilter(components);
        published
            .packages
            .extend(upstream::by_component(snapshot, &only)?);
        for (instance, tags) in upstream::of_modules(snapshot, &only) {
            published.modules.extend(
                instance
                    .component
                    .as_ref()
                    .map(|component| (component, (instance, tags))),
            );
        }
        Ok(published)
    }

    /// For each component and its pin, oldest first. The trees of all are fetched side by side.
    pub fn candidates(&self, riders: &[(&Lockstep<'_>, &Version)]) -> Vec<Result<Vec<Candidate>>> {
        let all: Vec<Result<Vec<Candidate>>> = riders
            .iter()
            .map(|(lockstep, pin)| self.pin_and_newer(lockstep, pin))
            .collect();
        let releases: Vec<Releases> = all
            .iter()
            .map(|own| releases_of(own.as_deref().unwrap_or_default()))
            .collect();
        let changing = outlines::changing(self.snapshot.project.fetcher(), &releases);
        let mut found = Vec::new();
        for ((own, changing), (lockstep, _)) in all.into_iter().zip(changing).zip(riders) {
            let limits = self
                .packages
                .get(lockstep.component())
                .and_then(|upstream| upstream.as_ref().ok())
                .map(|upstream| upstream.declared.package.limits());
            found.push(own.map(|own| {
                let newer = own.into_iter().skip(1).enumerate();
                newer
                    .filter(|(index, _)| changing.as_ref().is_none_or(|changing| changing[*index]))
                    .map(|(_, candidate)| candidate)
                    .filter(|candidate| {
                        limits
                            .as_ref()
                            .is_none_or(|limits| limits.admits(&candidate.version))
                    })
                    .collect()
            }));
        }
        found
    }

    /// The pin itself comes first, to hold the next release against.
    fn pin_and_newer(&self, lockstep: &Lockstep<'_>, pin: &Version) -> Result<Vec<Candidate>> {
        let component = lockstep.component();
        let provenance = &lockstep.ledger.provenance;
        let plain = provenance.plain(pin);
        let line = |releases: &[Version], origin: &dyn Fn(&Version) -> Option<Origin>| {
            let newer = releases::newer(releases, plain).unwrap_or_default();
            let each = std::iter::once(plain).chain(newer).map(|version| {
                Some(Candidate {
                    version: version.clone(),
                    origin: origin(version)?,
                })
            });
            each.collect::<Option<Vec<_>>>().unwrap_or_default()
        };
        // A change of upstream is for someone to make.
        if provenance.restarts_before(pin) < provenance.restarts.len() {
            return Ok(Vec::new());
        }
        if let Some(upstream) = self.packages.get(component) {
            let upstream = upstream.as_ref().map_err(Clone::clone)?;
            let package = upstream.declared.package;
            return Ok(line(&upstream.releases, &|version| {
                let source = self
                    .snapshot
                    .renderer
                    .source(package, &package.version_for(version))
                    .ok()?;
                Some(Origin::Published(Box::new(source), package.filter.clone()))
            }));
        }
        if self
            .snapshot
            .stacks
            .of(component)
            .any(Instance::is_provider)
        {
            let tags = self
                .snapshot
                .project
                .fetcher()
                .provider_versions(component.as_str())?;
            return Ok(line(&releases::among(&tags, Some(plain)), &|_| {
                Some(Origin::Provider)
            }));
        }
        if let Some((instance, tags)) = self.modules.get(component) {
            let origin = |version: &Version| {
                Some(Origin::Published(
                    Box::new(upstream::remote_source(instance, version)?),
                    Filter::default(),
                ))
            };
            return Ok(line(&releases::among(&tags.clone()?, Some(plain)), &origin));
        }
        let mut here: Vec<Version> = self
            .snapshot
            .version_folders(component)
            .into_values()
            .collect();
        here.retain(|version| !provenance.twins.contains_key(version));
        Ok(line(&releases::among(&here, Some(plain)), &|_| {
            Some(Origin::Here)
        }))
    }
}

fn releases_of(candidates: &[Candidate]) -> Releases {
    let mut releases = Releases::default();
    for candidate in candidates {
        if let Origin::Published(source, filter) = &candidate.origin {
            releases.sources.push((**source).clone());
            releases.filter = filter.clone();
        }
    }
    releases
}
