//! How far the modules and providers that are pinned where they are published are behind.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Lag;
use crate::fetch;
use crate::interface::Module;
use crate::model::address::short_name;
use crate::model::{ComponentId, RelPath, Result, Source, Stage, Version};
use crate::policy::releases;
use crate::project::{ComponentFilter, Snapshot};
use crate::stacks::terraform::{self, nested, providers};
use crate::vendoring::upstream::{self, Upstreams};

/// How far one of a root's modules or providers is behind.
#[derive(Serialize)]
pub struct RootLag {
    pub stack: String,
    pub stage: Option<Stage>,
    pub kind: Dependency,
    pub name: String,
    pub version: Option<Version>,
    pub latest: Option<Version>,
    #[serde(flatten)]
    pub lag: Lag,
}

/// What a root takes from elsewhere.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Dependency {
    Module,
    Provider,
}

impl RootLag {
    fn new(stack: String, kind: Dependency, name: String, version: Option<Version>) -> Self {
        Self {
            stack,
            stage: None,
            kind,
            name,
            version,
            latest: None,
            lag: Lag::default(),
        }
    }

    /// A list that cannot be had is reported, and leaves the lag unknown.
    fn against(
        mut self,
        snapshot: &Snapshot<'_>,
        releases: Result<Vec<Version>>,
        source_at: impl FnMut(&Version) -> Option<Source>,
    ) -> Self {
        match releases {
            Ok(mut published) => {
                self.lag = Lag::new(&published, self.version.as_ref(), source_at);
                self.latest = published.pop();
            }
            Err(error) => snapshot.project.observer.notice_all(error),
        }
        self
    }
}

pub fn lags(
    snapshot: &Snapshot<'_>,
    upstreams: &Upstreams<'_>,
    only: &ComponentFilter,
) -> Result<Vec<RootLag>> {
    let mut lags = Vec::new();
    for instance in snapshot
        .stacks
        .instances
        .iter()
        .filter(|instance| instance.remote_module().is_some())
    {
        let Some(component) = instance
            .component
            .as_ref()
            .filter(|component| only.takes(component))
        else {
            continue;
        };
        let Some(releases) = upstreams
            .releases(component, instance.version.as_ref())
            .transpose()
        else {
            continue;
        };
        let name = component.to_string();
        let lag = RootLag {
            stage: instance.stage.clone(),
            ..RootLag::new(
                instance.id.stack.to_string(),
                Dependency::Module,
                name,
                instance.version.clone(),
            )
        };
        lags.push(lag.against(snapshot, releases, |version| {
            upstream::remote_source(instance, version)
        }));
    }
    lags.extend(of_nested_calls(snapshot, only)?);
    if only.takes_all() {
        lags.extend(of_providers(snapshot)?);
    }
    lags.sort_by(|a, b| a.stack.cmp(&b.stack));
    Ok(lags)
}

/// The remote calls inside local modules.
fn of_nested_calls(snapshot: &Snapshot<'_>, only: &ComponentFilter) -> Result<Vec<RootLag>> {
    let mut calls = Vec::new();
    let mut sources = Vec::new();
    for (dir, call) in nested::find(snapshot.inputs(), &snapshot.stacks)?.calls {
        if only.takes(&ComponentId::new(short_name(&call.address)))
            && let Some(source) = call.remote_module().source_at(&Version::new("0"))
            && fetch::require_supported(&source).is_ok()
        {
            sources.push(source);
            calls.push((dir, call));
        }
    }
    let lists = snapshot
        .project
        .fetcher()
        .versions(&sources.iter().collect::<Vec<_>>());
    let mut lags = Vec::new();
    for ((dir, call), tags) in calls.into_iter().zip(lists) {
        let lag = RootLag::new(
            dir.to_string(),
            Dependency::Module,
            short_name(&call.address).to_owned(),
            call.version().cloned(),
        );
        lags.extend(tags.transpose().map(|tags| {
            lag.against(
                snapshot,
                tags.map(|tags| releases::among(&tags, call.version())),
                |version| call.remote_module().source_at(version),
            )
        }));
    }
    Ok(lags)
}

fn of_providers(snapshot: &Snapshot<'_>) -> Result<Vec<RootLag>> {
    let project = snapshot.project;
    let mut stages = BTreeMap::new();
    for stage in project.settings.stages.iter().map(|stage| &stage.name) {
        stages.extend(
            terraform::roots_in(snapshot.inputs(), &snapshot.stacks, stage)?
                .into_iter()
                .map(|root| (root, stage)),
        );
    }
    let mut lists = BTreeMap::new();
    let mut lags = Vec::new();
    for root in &snapshot.stacks.roots {
        let program =
            providers::program_that_locked(snapshot.files, root).or(project.settings.program());
        for (name, version) in providers_of(snapshot, root) {
            let address = match program {
                Some(program) if name.matches('/').count() == 1 => {
                    format!("{}/{name}", program.registry())
                }
                _ => name.clone(),
            };
            let releases = lists
                .entry((address.clone(), version.clone()))
                .or_insert_with(|| upstream::of_provider(snapshot, &address, version.as_ref()));
            let lag = RootLag {
                stage: stages.get(root).copied().cloned(),
                ..RootLag::new(root.to_string(), Dependency::Provider, name, version)
            };
            lags.push(lag.against(snapshot, releases.clone(), |_| None));
        }
    }
    Ok(lags)
}

/// Each provider that a root locks, with its version, and then each that it only uses.
fn providers_of(snapshot: &Snapshot<'_>, root: &RelPath) -> Vec<(String, Option<Version>)> {
    let mut found = Vec::new();
    if let Ok(Some(locked)) = providers::locked(snapshot.files, root) {
        found.extend(
            locked
                .into_iter()
                .map(|locked| (locked.address, Some(locked.version))),
        );
    }
    if let Ok(module) = Module::read_leniently(snapshot.files, root) {
        let mut required = providers::required(&module);
        required.retain(|provider| {
            found
                .iter()
                .all(|(address, _)| *address != provider.address)
        });
        found.extend(
            required
                .into_iter()
                .map(|provider| (provider.address, None)),
        );
    }
    found
}
