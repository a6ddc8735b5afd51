//! The releases that a component could take, before any is looked into.

use std::collections::BTreeMap;

use crate::manifest::filter::Filter;
use crate::model::{ComponentId, Result, Source, Stage, Version};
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

/// Where a component's next train would start from.
pub struct Start<'a, 'rules> {
    /// Its place among the riders.
    pub index: usize,
    pub lockstep: &'a Lockstep<'rules>,
    pub stage: &'a Stage,
    pub pin: &'a Version,
}

/// Where a release is.
pub enum Origin {
    Published(Box<Source>, Filter),
    /// A version that someone has vendored, of code that lists no releases.
    Here,
    Provider,
}

/// What upstream has for all components, asked once for all pipelines.
pub struct Upstreams<'s> {
    snapshot: &'s Snapshot<'s>,
    packages: BTreeMap<&'s ComponentId, Result<Upstream<'s>>>,
    modules: BTreeMap<&'s ComponentId, (&'s Instance, Result<Vec<Version>>)>,
}

impl<'s> Upstreams<'s> {
    pub fn ask(snapshot: &'s Snapshot<'s>, components: Vec<ComponentId>) -> Result<Self> {
        let mut upstreams = Self {
            snapshot,
            packages: BTreeMap::new(),
            modules: BTreeMap::new(),
        };
        if components.is_empty() {
            return Ok(upstreams);
        }
        let only = ComponentFilter(components);
        upstreams
            .packages
            .extend(upstream::by_component(snapshot, &only)?);
        for (instance, tags) in upstream::of_modules(snapshot, &only) {
            upstreams.modules.extend(
                instance
                    .component
                    .as_ref()
                    .map(|component| (component, (instance, tags))),
            );
        }
        Ok(upstreams)
    }

    /// For each component, oldest first. The trees of all are fetched side by side.
    pub fn candidates(&self, starts: &[Start<'_, '_>]) -> Vec<Result<Vec<Candidate>>> {
        let all: Vec<Result<Vec<Candidate>>> = starts
            .iter()
            .map(|start| self.pin_and_newer(start.lockstep, start.pin))
            .collect();
        let releases: Vec<Releases> = all
            .iter()
            .map(|own| releases_of(own.as_deref().unwrap_or_default()))
            .collect();
        let changing = outlines::changing(self.snapshot.project.fetcher(), &releases);
        let mut found = Vec::new();
        for (own, changing) in all.into_iter().zip(changing) {
            found.push(own.map(|own| {
                let newer = own.into_iter().skip(1).enumerate();
                newer
                    .filter(|(index, _)| changing.as_ref().is_none_or(|changing| changing[*index]))
                    .map(|(_, candidate)| candidate)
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
        let line = |releases: &[Version]| -> Vec<Version> {
            let newer = releases::newer(releases, plain).unwrap_or_default();
            std::iter::once(plain).chain(newer).cloned().collect()
        };
        // A change of upstream is for someone to make.
        if provenance.restarts_before(pin) < provenance.restarts.len() {
            return Ok(Vec::new());
        }
        if let Some(upstream) = self.packages.get(component) {
            let upstream = upstream.as_ref().map_err(Clone::clone)?;
            let package = upstream.declared.package;
            let limits = package.limits();
            let mut candidates = Vec::new();
            for version in line(&upstream.releases) {
                if version == *plain || limits.admits(&version) {
                    let renderer = &self.snapshot.renderer;
                    let source = renderer.source(package, &package.version_for(&version))?;
                    let origin = Origin::Published(Box::new(source), package.filter.clone());
                    candidates.push(Candidate { version, origin });
                }
            }
            return Ok(candidates);
        }
        let each = |versions: &[Version], origin: &dyn Fn(&Version) -> Option<Origin>| {
            let versions = line(&releases::among(versions, Some(plain))).into_iter();
            versions
                .filter_map(|version| {
                    let origin = origin(&version)?;
                    Some(Candidate { version, origin })
                })
                .collect()
        };
        if self
            .snapshot
            .stacks
            .of(component)
            .any(Instance::is_provider)
        {
            let fetcher = self.snapshot.project.fetcher();
            let tags = fetcher.provider_versions(component.as_str())?;
            return Ok(each(&tags, &|_| Some(Origin::Provider)));
        }
        if let Some((instance, tags)) = self.modules.get(component) {
            return Ok(each(&tags.clone()?, &|version| {
                let source = upstream::remote_source(instance, version)?;
                Some(Origin::Published(Box::new(source), Filter::default()))
            }));
        }
        let mut here: Vec<Version> = self
            .snapshot
            .version_folders(component)
            .into_values()
            .collect();
        here.retain(|version| !provenance.twins.contains_key(version));
        Ok(each(&here, &|_| Some(Origin::Here)))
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
