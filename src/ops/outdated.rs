//! `outdated`: how far each stage is behind what upstream has published.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Project;
use super::behind::{self, Behind};
use super::survey::Survey;
use crate::manifest::package::Package;
use crate::model::constraint::Constraints;
use crate::model::source::Origin;
use crate::model::{Error, Result, Source, Stage, Version};

/// What upstream has for one package.
pub(super) struct Upstream<'a> {
    pub index: usize,
    pub package: &'a Package,
    pub current: Option<Version>,
    /// The releases of the current version's series, oldest first.
    pub published: Vec<Version>,
    /// The newest that the manifest's range and constraints allow.
    pub allowed: Option<Version>,
}

#[derive(Serialize)]
pub struct Lag {
    pub stage: Stage,
    /// The stage's oldest pin.
    pub version: Version,
    pub behind: Option<usize>,
}

#[derive(Serialize)]
pub struct Outdated {
    pub component: String,
    pub current: Option<Version>,
    pub allowed: Option<Version>,
    pub latest: Option<Version>,
    pub behind: Option<usize>,
    pub stages: Vec<Lag>,
}

fn reference(source: &Source) -> Option<&str> {
    match &source.origin {
        Origin::Git { reference, .. } => reference.as_deref(),
        Origin::Oci(image) => Some(&image.reference),
        Origin::Registry(module) => module.version.as_deref(),
        _ => None,
    }
}

/// The versions that tags stand for, where the source puts text around `.Version`, as in
/// `ref=vpc/v{{.Version}}`.
pub(super) fn as_versions(
    survey: &Survey<'_>,
    package: &Package,
    tags: &[Version],
) -> Vec<Version> {
    const HOLE: &str = "90.91.92";
    let probe = survey.renderer.source(package, HOLE).ok();
    let (before, after) = probe
        .as_ref()
        .and_then(reference)
        .and_then(|tag| tag.split_once(HOLE))
        .unwrap_or_default();
    tags.iter()
        .filter_map(|tag| tag.as_str().strip_prefix(before)?.strip_suffix(after))
        .filter_map(|text| Version::checked(text).ok())
        .collect()
}

/// The releases among `tags` that compare with `current`, oldest first. Prereleases count only for
/// one who is on one.
pub(super) fn releases(tags: &[Version], current: Option<&Version>) -> Vec<Version> {
    let number = current.and_then(Version::number);
    let no_prereleases = number.as_ref().is_none_or(|number| number.pre.is_empty());
    let mut releases = Constraints {
        no_prereleases,
        ..Constraints::default()
    }
    .admitted(tags, number.as_ref().map_or("", |number| &number.series));
    // Floating tags such as `v1` follow releases, and are none themselves.
    let is_floating = |release: &Version| {
        tags.iter().any(|tag| {
            tag.as_str()
                .trim_start_matches('v')
                .starts_with(&format!("{}.", release.as_str().trim_start_matches('v')))
        })
    };
    releases.retain(|release| {
        release
            .number()
            .is_some_and(|number| number.parts.len() > 2)
            || !is_floating(release)
    });
    releases.reverse();
    releases.dedup_by(|a, b| {
        a.number()
            .zip(b.number())
            .is_some_and(|(a, b)| a.compare(&b).is_eq())
    });
    releases.reverse();
    releases
}

pub(super) fn newer_than(published: &[Version], version: &Version) -> Option<usize> {
    let number = version.number()?;
    Some(
        published
            .iter()
            .filter(|other| {
                other
                    .number()
                    .is_some_and(|other| other.compare(&number).is_gt())
            })
            .count(),
    )
}

/// Asks each remote once. A package whose source has no list of versions is left out.
pub(super) fn upstreams<'s>(
    project: &Project<'_>,
    survey: &'s Survey<'_>,
    names: &[String],
) -> Result<Vec<Result<Upstream<'s>>>> {
    let only = Error::collect(names.iter().map(|name| survey.component(name)))?;
    let packages = survey
        .manifests
        .packages
        .iter()
        .enumerate()
        .filter(|(index, package)| {
            !package.is_mixin()
                && package.source_follows_version()
                && (only.is_empty() || only.contains(&survey.package_components[*index]))
        });
    let packages: Vec<(usize, &Package)> = packages.collect();
    let sources = Error::collect(
        packages
            .iter()
            .map(|(_, package)| survey.renderer.source(package, package.sample_version())),
    )?;
    let lists = project
        .fetcher()
        .versions(&sources.iter().collect::<Vec<_>>());
    let upstreams = packages
        .into_iter()
        .zip(lists)
        .filter_map(|((index, package), list)| {
            let upstream = |tags: Vec<Version>| {
                let written = if package.range().is_some() {
                    super::pull::locked_version(survey, package)
                } else {
                    Some(package.written_version().to_owned())
                };
                let current = written
                    .filter(|text| !text.is_empty())
                    .map(|text| Version::new(&text));
                let versions = as_versions(survey, package, &tags);
                let published = releases(&versions, current.as_ref());
                let constraints = Constraints {
                    range: package.range().or(package.constraints.range.clone()),
                    ..package.constraints.clone()
                };
                Upstream {
                    index,
                    package,
                    allowed: published
                        .iter()
                        .rfind(|version| constraints.admits(version))
                        .cloned(),
                    current,
                    published,
                }
            };
            list.map_err(|error| error.or_at(package.location()))
                .transpose()
                .map(|tags| tags.map(upstream))
        });
    Ok(upstreams.collect())
}

#[derive(Serialize)]
pub struct Outcome {
    pub components: Vec<Outdated>,
    pub roots: Vec<Behind>,
}

pub fn run(project: &Project<'_>, names: &[String]) -> Result<Outcome> {
    let survey = project.survey()?;
    let mut newest: BTreeMap<&str, Upstream<'_>> = BTreeMap::new();
    for upstream in upstreams(project, &survey, names)? {
        match upstream {
            Ok(upstream) => {
                let lag = |upstream: &Upstream<'_>| {
                    upstream
                        .current
                        .as_ref()
                        .and_then(|current| newer_than(&upstream.published, current))
                        .unwrap_or(usize::MAX)
                };
                let component = survey.package_components[upstream.index].as_str();
                if newest
                    .get(component)
                    .is_none_or(|known| lag(&upstream) < lag(known))
                {
                    newest.insert(component, upstream);
                }
            }
            Err(error) => error
                .diagnostics
                .into_iter()
                .for_each(|problem| project.observer.notice(problem)),
        }
    }
    survey
        .stacks
        .unreadable
        .iter()
        .for_each(|gap| project.observer.notice(gap.clone()));
    let rows = newest.into_iter().map(|(component, upstream)| Outdated {
        component: component.to_owned(),
        stages: lags(
            project,
            &survey,
            component,
            upstream.current.as_ref(),
            &upstream.published,
        ),
        behind: upstream
            .current
            .as_ref()
            .and_then(|current| newer_than(&upstream.published, current)),
        latest: upstream.published.last().cloned(),
        current: upstream.current,
        allowed: upstream.allowed,
    });
    let only = Error::collect(names.iter().map(|name| survey.component(name)))?;
    Ok(Outcome {
        components: rows.collect(),
        roots: behind::of_roots(project, &survey, &only),
    })
}

/// An instance of an unversioned folder runs the manifest's version.
fn lags(
    project: &Project<'_>,
    survey: &Survey<'_>,
    component: &str,
    declared: Option<&Version>,
    published: &[Version],
) -> Vec<Lag> {
    let stages = project.settings.pipeline().arrange(
        survey
            .stacks
            .of(component)
            .filter_map(|instance| instance.stage.as_ref()),
    );
    let oldest = |stage: Stage| {
        let pins = survey
            .stacks
            .of(component)
            .filter(|instance| instance.stage.as_ref() == Some(&stage))
            .filter_map(|instance| instance.version.as_ref().or(declared));
        let (behind, version) = pins
            .map(|version| (newer_than(published, version), version.clone()))
            .max()?;
        Some(Lag {
            stage,
            version,
            behind,
        })
    };
    stages.into_iter().filter_map(oldest).collect()
}
