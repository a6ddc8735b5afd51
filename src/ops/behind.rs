//! For `outdated`: how far each root's modules and providers are behind what is published.

use std::collections::BTreeMap;

use serde::Serialize;

use super::outdated::{newer_than, releases};
use super::survey::Survey;
use super::{Project, remotes};
use crate::model::{Result, Version};
use crate::stacks::terraform::providers;

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Dependency {
    Module,
    Provider,
}

#[derive(Serialize)]
pub struct Behind {
    pub stack: String,
    pub kind: Dependency,
    pub name: String,
    pub version: Option<Version>,
    pub latest: Option<Version>,
    pub behind: Option<usize>,
}

/// With `only`, just those components' modules.
pub fn of_roots(project: &Project<'_>, survey: &Survey<'_>, only: &[String]) -> Vec<Behind> {
    let row = |stack: &str,
               kind,
               name: &str,
               version: Option<&Version>,
               published: Result<Vec<Version>>| {
        let published = published
            .map_err(|error| {
                error
                    .diagnostics
                    .into_iter()
                    .for_each(|problem| project.observer.notice(problem))
            })
            .ok()
            .map(|tags| releases(&tags, version));
        let behind = published
            .as_ref()
            .zip(version)
            .and_then(|(published, version)| newer_than(published, version));
        Behind {
            stack: stack.to_owned(),
            kind,
            name: name.to_owned(),
            version: version.cloned(),
            latest: published.and_then(|mut published| published.pop()),
            behind,
        }
    };
    let wanted = survey.stacks.instances.iter().filter(|instance| {
        only.is_empty() || only.iter().any(|component| instance.is_of(component))
    });
    let modules: Vec<_> = wanted
        .filter_map(|instance| Some((instance, remotes::source_at(instance, &Version::new("0"))?)))
        .collect();
    let lists = project
        .fetcher()
        .versions(&modules.iter().map(|(_, source)| source).collect::<Vec<_>>());
    let mut rows: Vec<Behind> = modules
        .iter()
        .zip(lists)
        .filter_map(|((instance, _), list)| {
            Some(row(
                &instance.id.stack,
                Dependency::Module,
                instance.component.as_deref()?,
                instance.version.as_ref(),
                list.transpose()?,
            ))
        })
        .collect();

    let mut lists = BTreeMap::new();
    for root in survey.stacks.roots.iter().filter(|_| only.is_empty()) {
        let locked = providers::locked(survey.files, root)
            .ok()
            .flatten()
            .unwrap_or_default();
        let required = crate::interface::Module::read_leniently(survey.files, root)
            .map(|module| providers::required(&module))
            .unwrap_or_default();
        let unlocked = required
            .iter()
            .map(|provider| (&provider.address, None))
            .filter(|(address, _)| locked.iter().all(|locked| locked.address != **address));
        for (address, version) in locked
            .iter()
            .map(|locked| (&locked.address, Some(&locked.version)))
            .chain(unlocked)
        {
            let published = lists
                .entry(address.clone())
                .or_insert_with(|| project.fetcher().provider_versions(address))
                .clone();
            rows.push(row(
                &root.to_string(),
                Dependency::Provider,
                address,
                version,
                published,
            ));
        }
    }
    rows.sort_by(|a, b| a.stack.cmp(&b.stack));
    rows
}
