//! `outdated`: how far each stage and each root is behind what upstream has published.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use crate::fetch::{self, Request, Shape, Want, tag_in};
use crate::interface::Module;
use crate::manifest::lock::{LOCK_FILE, Revision};
use crate::model::address::short_name;
use crate::model::{ComponentId, Diagnostic, RelPath, Result, Source, Stage, Version};
use crate::policy::releases;
use crate::project::{ComponentFilter, Project, Snapshot};
use crate::stacks::terraform::{self, nested, providers};
use crate::stacks::{Code, Instance};
use crate::vendoring::outlines::{self, Releases};
use crate::vendoring::shared::{self, SharedFolderCallers};
use crate::vendoring::upstream::{self, Upstream, Upstreams, remote_source};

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
    /// Whether the version is from an earlier upstream with other numbers, so that its lag cannot
    /// be counted.
    pub earlier_upstream: bool,
    #[serde(flatten)]
    pub lag: Lag,
}

/// How far a shared folder is behind upstream. Such a folder has no versions, and other components
/// call it.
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
    /// How many of the newer releases change the module's own files. None if that cannot be told.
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
        roots: lags(&snapshot, &upstreams, &only)?,
        moved_tags: find(&snapshot, &only),
    };
    count_changing(project, &mut outcome);
    Ok(outcome)
}

fn is_less_behind(one: &Upstream<'_>, other: &Upstream<'_>) -> bool {
    one.behind()
        .is_some_and(|own| other.behind().is_none_or(|other| own < other))
}

/// Fills in how many newer releases change each module's files. All modules are asked about
/// together, so each remote is fetched only once.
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

/// A tag that is no longer what was locked.
#[derive(Serialize)]
pub struct MovedTag {
    pub source: String,
    pub locked: String,
    pub now: String,
}

/// Finds the locked tags that have moved. It warns of each, and of any tag whose source could not
/// be asked.
pub fn find(snapshot: &Snapshot<'_>, only: &ComponentFilter) -> Vec<MovedTag> {
    let mut locked = locked_tags(snapshot, only);
    locked.retain(|_, (source, _)| {
        tag_in(source).is_some_and(|tag| Version::new(tag).number().is_some())
    });
    let requests: Vec<Request<'_>> = locked
        .values()
        .map(|(source, revision)| Request {
            shape: Shape::Presence,
            is_release: true,
            ..Request::whole(source, Want::Refreshed(revision.clone()))
        })
        .collect();
    let observer = snapshot.project.observer;
    let answers = snapshot.project.fetcher().fetch_all(&requests);
    let mut moved = Vec::new();
    let mut unknown = Vec::new();
    for ((source, revision), answer) in locked.values().zip(answers) {
        match answer {
            Ok(fetched) => moved.extend(fetched.moved_to.map(|now| MovedTag {
                source: source.to_string(),
                locked: revision.to_string(),
                now: now.to_string(),
            })),
            Err(error) => unknown.push(format!("{source}: {}", error.message())),
        }
    }
    for MovedTag {
        source,
        locked,
        now,
    } in &moved
    {
        observer.notice(
            Diagnostic::warning(format!("the tag of {source} has moved since it was locked"))
                .at(&RelPath::new(LOCK_FILE))
                .details([format!("locked: {locked}"), format!("now:    {now}")])
                .hint("ask the source's owner why; new content needs a new version"),
        );
    }
    if !unknown.is_empty() {
        observer.notice(
            Diagnostic::warning("cannot tell whether some locked tags have moved")
                .details(unknown)
                .hint("check the network, and that their sources still have them"),
        );
    }
    moved
}

/// The locked tags, keyed by address and revision so that each is asked about only once.
fn locked_tags(
    snapshot: &Snapshot<'_>,
    only: &ComponentFilter,
) -> BTreeMap<String, (Source, Revision)> {
    let lock = &snapshot.lock;
    let mut tags = BTreeMap::new();
    let mut add = |source: Source, revision: Revision| {
        tags.insert(format!("{source} {revision}"), (source, revision))
    };
    for (dir, locked) in lock
        .targets
        .iter()
        .filter(|(_, locked)| only.takes(&locked.component))
    {
        let declared = snapshot.declared_parts(locked);
        let nested = lock
            .copies_of(dir, locked)
            .into_values()
            .flat_map(|module| &module.sources);
        for source in locked.sources.iter().chain(nested) {
            if let (Ok(part), Some(revision)) = (source.part(0, &declared), source.revision()) {
                add(part.source, revision);
            }
        }
    }
    for instance in &snapshot.stacks.instances {
        if let (Code::Remote { address, .. }, Some(component), Some(version)) =
            (&instance.code, &instance.component, &instance.version)
            && only.takes(component)
            && let (Some(source), Some(revision)) = (
                remote_source(instance, version),
                lock.remote(address, version),
            )
        {
            add(source, revision.as_str().into());
        }
    }
    tags
}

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

    /// Fills in the lag from a list of releases. If the list could not be fetched, that is reported
    /// and the lag stays unknown.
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
    let is_selected = |instance: &&Instance| {
        instance
            .component
            .as_ref()
            .is_some_and(|component| only.takes(component))
    };
    let tags = upstream::tags_of_commits(
        snapshot,
        snapshot.stacks.instances.iter().filter(is_selected),
    );
    for instance in snapshot
        .stacks
        .instances
        .iter()
        .filter(|instance| instance.remote_module().is_some())
    {
        let version = match (&instance.code, &instance.version) {
            (Code::Remote { address, .. }, Some(pin)) => {
                Some(tags.get(&(address, pin)).map_or(pin, |(tag, _)| tag))
            }
            (_, pin) => pin.as_ref(),
        };
        let Some(component) = instance
            .component
            .as_ref()
            .filter(|component| only.takes(component))
        else {
            continue;
        };
        let Some(releases) = upstreams.releases(component, version).transpose() else {
            continue;
        };
        let name = component.to_string();
        let lag = RootLag {
            stage: instance.stage.clone(),
            ..RootLag::new(
                instance.id.stack.to_string(),
                Dependency::Module,
                name,
                version.cloned(),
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
