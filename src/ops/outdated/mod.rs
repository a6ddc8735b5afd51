//! `outdated`: how far each stage and each root is behind what upstream has published.

mod moved_tags;
mod roots;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use self::moved_tags::MovedTag;
use crate::model::{ComponentId, RelPath, Result, Source, Stage, Version};
use crate::policy::releases;
use crate::project::{Project, Snapshot};
use crate::vendoring::outlines::{self, Releases};
use crate::vendoring::shared::{self, SharedFolderCallers};
use crate::vendoring::upstream::{Upstream, Upstreams};

pub use self::roots::RootLag;

/// All that `outdated` shows.
#[derive(Serialize)]
pub struct Outcome {
    pub components: Vec<ComponentLag>,
    pub roots: Vec<RootLag>,
    pub moved_tags: Vec<MovedTag>,
}

/// How far a vendored component's manifest and stages are behind.
#[derive(Serialize)]
pub struct ComponentLag {
    pub component: ComponentId,
    pub current: Option<Version>,
    pub allowed: Option<Version>,
    pub latest: Option<Version>,
    #[serde(flatten)]
    pub lag: Lag,
    pub stages: Vec<StageLag>,
    pub shared: Vec<SharedLag>,
}

/// How far a stage's oldest pin is behind.
#[derive(Serialize)]
pub struct StageLag {
    pub stage: Stage,
    pub version: Version,
    /// Whether it is from before the numbers started again, so that no count says how far.
    pub earlier_upstream: bool,
    #[serde(flatten)]
    pub lag: Lag,
}

/// How far a folder is behind that has no versions, and that other components call.
#[derive(Serialize)]
pub struct SharedLag {
    pub folder: RelPath,
    pub version: Option<Version>,
    pub callers: Vec<ComponentId>,
    #[serde(flatten)]
    pub lag: Lag,
}

/// The releases that are newer than a version.
#[derive(Default, Serialize)]
pub struct Lag {
    pub behind: Option<usize>,
    /// How many of them change the module's own files, where that can be told.
    pub changing: Option<usize>,
    #[serde(skip)]
    releases: Releases,
}

impl Lag {
    fn new(
        published: &[Version],
        version: Option<&Version>,
        source_at: impl FnMut(&Version) -> Option<Source>,
    ) -> Self {
        let Some((version, newer)) =
            version.and_then(|version| Some((version, releases::newer(published, version)?)))
        else {
            return Self::default();
        };
        let sources: Option<Vec<Source>> = std::iter::once(version)
            .chain(newer.iter().copied())
            .map(source_at)
            .collect();
        Self {
            behind: Some(newer.len()),
            changing: None,
            releases: Releases {
                sources: sources.unwrap_or_default(),
                ..Releases::default()
            },
        }
    }
}

pub fn run(project: &Project<'_>, names: &[String]) -> Result<Outcome> {
    let snapshot = project.snapshot()?;
    let only = snapshot.find_components(names)?;
    // Of a component's several sources, the one that is least behind speaks for it.
    let mut leading: BTreeMap<&ComponentId, Upstream<'_>> = BTreeMap::new();
    let upstreams = Upstreams::ask(&snapshot, &only)?;
    for upstream in upstreams.packages() {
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
    let callers = shared::callers(&snapshot)?;
    let mut outcome = Outcome {
        components: leading
            .values()
            .map(|upstream| component_lag(&snapshot, upstream, &callers))
            .collect(),
        roots: roots::lags(&snapshot, &upstreams, &only)?,
        moved_tags: moved_tags::find(&snapshot, &only),
    };
    count_changing(project, &mut outcome);
    Ok(outcome)
}

fn is_less_behind(one: &Upstream<'_>, other: &Upstream<'_>) -> bool {
    one.behind()
        .is_some_and(|own| other.behind().is_none_or(|other| own < other))
}

/// Asks for all lags at once, so that each remote is fetched from once.
fn count_changing(project: &Project<'_>, outcome: &mut Outcome) {
    let mut lags: Vec<&mut Lag> = outcome.roots.iter_mut().map(|root| &mut root.lag).collect();
    for ComponentLag {
        lag,
        stages,
        shared,
        ..
    } in &mut outcome.components
    {
        lags.push(lag);
        lags.extend(stages.iter_mut().map(|stage| &mut stage.lag));
        lags.extend(shared.iter_mut().map(|shared| &mut shared.lag));
    }
    let releases: Vec<Releases> = lags
        .iter_mut()
        .map(|lag| std::mem::take(&mut lag.releases))
        .collect();
    let found = outlines::changing(project.fetcher(), &releases);
    for (lag, changing) in lags.into_iter().zip(found) {
        lag.changing = changing.map(|each| each.into_iter().filter(|changes| *changes).count());
    }
}

fn component_lag(
    snapshot: &Snapshot<'_>,
    upstream: &Upstream<'_>,
    callers: &SharedFolderCallers,
) -> ComponentLag {
    let package = upstream.declared.package;
    let component = upstream.declared.component;
    let provenance = snapshot.lock.provenance(component);
    let mut sources: BTreeMap<Version, Option<Source>> = BTreeMap::new();
    let restarts = upstream
        .current
        .as_ref()
        .map_or(0, |current| provenance.restarts_before(current));
    let mut lag_of = |version: Option<&Version>| {
        // The numbers of an earlier upstream say nothing about this one's releases.
        let version = version.filter(|version| provenance.restarts_before(version) >= restarts);
        let mut lag = Lag::new(
            &upstream.releases,
            version.map(|version| provenance.plain(version)),
            |version| {
                let render = || {
                    snapshot
                        .renderer
                        .source(package, &package.version_for(version))
                        .ok()
                };
                sources
                    .entry(version.clone())
                    .or_insert_with(render)
                    .clone()
            },
        );
        lag.releases.filter = package.filter.clone();
        lag
    };
    let instances = snapshot.stacks.of(component);
    let mut stages = Vec::new();
    for stage in snapshot.project.pipeline.arrange(
        instances
            .clone()
            .filter_map(|instance| instance.stage.as_ref()),
    ) {
        // An instance of an unversioned folder runs the manifest's version.
        let pins = instances
            .clone()
            .filter(|instance| instance.is_in(&stage))
            .filter_map(|instance| instance.version.as_ref().or(upstream.current.as_ref()));
        let oldest = pins.max_by_key(|pin| {
            (
                Reverse(provenance.restarts_before(pin)),
                releases::count_newer(&upstream.releases, pin),
                *pin,
            )
        });
        if let Some(version) = oldest {
            stages.push(StageLag {
                stage,
                version: version.clone(),
                earlier_upstream: provenance.restarts_before(version) < restarts,
                lag: lag_of(Some(version)),
            });
        }
    }
    let mut shared = Vec::new();
    for (folder, callers) in callers {
        let locked = &snapshot.lock.targets[folder];
        if locked.component == *component {
            let version = locked.sources[0].version.clone();
            shared.push(SharedLag {
                folder: folder.clone(),
                lag: lag_of(version.as_ref()),
                version,
                callers: callers.iter().cloned().collect(),
            });
        }
    }
    ComponentLag {
        component: component.clone(),
        current: upstream.current.clone(),
        allowed: upstream.allowed.clone(),
        latest: upstream.releases.last().cloned(),
        lag: lag_of(upstream.current.as_ref()),
        stages,
        shared,
    }
}
