//! `outdated`: how far each stage and each root is behind what upstream has published.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::fetch;
use crate::interface::Module;
use crate::model::address::short_name;
use crate::model::{ComponentId, RelPath, Result, Stage, Version};
use crate::policy::releases;
use crate::project::{ComponentFilter, Project, Snapshot};
use crate::stacks::terraform::{nested, providers};
use crate::vendoring::upstream::{self, Upstream};

/// All that `outdated` shows.
#[derive(Serialize)]
pub struct Outcome {
    pub components: Vec<ComponentLag>,
    pub roots: Vec<RootLag>,
}

/// How far a vendored component's manifest and stages are behind.
#[derive(Serialize)]
pub struct ComponentLag {
    pub component: ComponentId,
    pub current: Option<Version>,
    pub allowed: Option<Version>,
    pub latest: Option<Version>,
    pub behind: Option<usize>,
    pub stages: Vec<StageLag>,
}

/// How far a stage's oldest pin is behind.
#[derive(Serialize)]
pub struct StageLag {
    pub stage: Stage,
    pub version: Version,
    pub behind: Option<usize>,
}

/// How far one of a root's modules or providers is behind.
#[derive(Serialize)]
pub struct RootLag {
    pub stack: String,
    pub kind: Dependency,
    pub name: String,
    pub version: Option<Version>,
    pub latest: Option<Version>,
    pub behind: Option<usize>,
}

/// What a root takes from elsewhere.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Dependency {
    Module,
    Provider,
}

pub fn run(project: &Project<'_>, names: &[String]) -> Result<Outcome> {
    let snapshot = project.snapshot()?;
    let only = snapshot.find_components(names)?;
    // Of a component's several sources, the one that is least behind speaks for it.
    let mut leading: BTreeMap<&ComponentId, Upstream<'_>> = BTreeMap::new();
    for upstream in upstream::of_packages(&snapshot, &only)? {
        match upstream {
            Ok(upstream) => {
                let component = upstream.declared.component;
                if leading
                    .get(component)
                    .is_none_or(|known| is_less_behind(&upstream, known))
                {
                    leading.insert(component, upstream);
                }
            }
            Err(error) => project.observer.notice_all(error),
        }
    }
    project.observer.notice_all(snapshot.stacks.unreadable());

    let components = leading.into_values().map(|upstream| ComponentLag {
        component: upstream.declared.component.clone(),
        stages: stage_lags(&snapshot, &upstream),
        behind: upstream.behind(),
        latest: upstream.releases.last().cloned(),
        current: upstream.current,
        allowed: upstream.allowed,
    });
    Ok(Outcome {
        components: components.collect(),
        roots: root_lags(&snapshot, &only)?,
    })
}

fn is_less_behind(one: &Upstream<'_>, other: &Upstream<'_>) -> bool {
    one.behind()
        .is_some_and(|own| other.behind().is_none_or(|other| own < other))
}

/// An instance of an unversioned folder runs the manifest's version.
fn stage_lags(snapshot: &Snapshot<'_>, upstream: &Upstream<'_>) -> Vec<StageLag> {
    let instances = snapshot.stacks.of(upstream.declared.component);
    let mut lags = Vec::new();
    for stage in snapshot.project.pipeline.arrange(
        instances
            .clone()
            .filter_map(|instance| instance.stage.as_ref()),
    ) {
        let pins = instances
            .clone()
            .filter(|instance| instance.is_in(&stage))
            .filter_map(|instance| instance.version.as_ref().or(upstream.current.as_ref()));
        if let Some((behind, version)) = pins
            .map(|pin| (releases::count_newer(&upstream.releases, pin), pin.clone()))
            .max()
        {
            lags.push(StageLag {
                stage,
                version,
                behind,
            });
        }
    }
    lags
}

fn root_lags(snapshot: &Snapshot<'_>, only: &ComponentFilter) -> Result<Vec<RootLag>> {
    let project = snapshot.project;
    let mut lags = Vec::new();
    let mut add = |mut lag: RootLag, tags: Result<Vec<Version>>| {
        match tags {
            Ok(tags) => {
                let mut published = releases::among(&tags, lag.version.as_ref());
                lag.behind = lag
                    .version
                    .as_ref()
                    .and_then(|version| releases::count_newer(&published, version));
                lag.latest = published.pop();
            }
            Err(error) => project.observer.notice_all(error),
        }
        lags.push(lag);
    };
    for (instance, tags) in upstream::of_modules(snapshot, only) {
        let name = instance.component.clone().unwrap_or_default().to_string();
        add(
            RootLag {
                stack: instance.id.stack.to_string(),
                kind: Dependency::Module,
                name,
                version: instance.version.clone(),
                latest: None,
                behind: None,
            },
            tags,
        );
    }
    for (lag, tags) in nested_lags(snapshot, only)? {
        add(lag, tags);
    }
    if only.takes_all() {
        let mut lists = BTreeMap::new();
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
                let tags = lists
                    .entry(address.clone())
                    .or_insert_with(|| project.fetcher().provider_versions(&address))
                    .clone();
                add(
                    RootLag {
                        stack: root.to_string(),
                        kind: Dependency::Provider,
                        name,
                        version,
                        latest: None,
                        behind: None,
                    },
                    tags,
                );
            }
        }
    }
    lags.sort_by(|a, b| a.stack.cmp(&b.stack));
    Ok(lags)
}

/// The remote calls inside local modules, each with the versions that its source has.
fn nested_lags(
    snapshot: &Snapshot<'_>,
    only: &ComponentFilter,
) -> Result<Vec<(RootLag, Result<Vec<Version>>)>> {
    let mut lags = Vec::new();
    let mut sources = Vec::new();
    for (dir, call) in nested::find(snapshot.inputs(), &snapshot.stacks)?.calls {
        let name = short_name(&call.address);
        if only.takes(&ComponentId::new(name))
            && let Some(source) = call.remote_module().source_at(&Version::new("0"))
            && fetch::require_supported(&source).is_ok()
        {
            sources.push(source);
            lags.push(RootLag {
                stack: dir.to_string(),
                kind: Dependency::Module,
                name: name.to_owned(),
                version: call.version().cloned(),
                latest: None,
                behind: None,
            });
        }
    }
    let lists = snapshot
        .project
        .fetcher()
        .versions(&sources.iter().collect::<Vec<_>>());
    Ok(lags
        .into_iter()
        .zip(lists)
        .filter_map(|(lag, tags)| Some((lag, tags.transpose()?)))
        .collect())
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
