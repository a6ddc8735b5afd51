//! Decides which target folders a pull must check or install.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;

use super::build::Built;
use super::typed_version::{self, Purpose};
use super::working_folder::{self, WorkingFolder};
use super::{Job, Locking, Options, Selection, ranges, versions};
use crate::manifest::lock::{Lock, LockedTarget};
use crate::manifest::target::{Target, compose};
use crate::model::text::unknown;
use crate::model::{ComponentId, Diagnostic, Error, RelPath, Result, Version};
use crate::project::{DeclaredPackage, Selector, Snapshot};
use crate::stacks::Instance;

/// Lists the jobs of a pull: the targets that the manifests declare, the versions on the command
/// line, the folders in the lock, and pinned folders that are in none of those. An empty result is
/// an error unless `has_remote_pins` is set.
pub(super) fn select(
    snapshot: &Snapshot<'_>,
    selection: &Selection,
    options: Options,
    has_remote_pins: bool,
) -> Result<Vec<Job>> {
    if !has_remote_pins {
        require_something_to_pull(snapshot)?;
    }
    let chosen = Chosen::new(snapshot, selection)?;
    let declared = chosen.declared(options.locking)?;
    let is_declared = |dir: &RelPath| declared.all.contains(dir);
    let mut jobs: Vec<Job> = declared
        .selected
        .into_iter()
        .map(|target| Job {
            target,
            declared: true,
        })
        .collect();
    for spec in &selection.specs {
        if let Some(typed) = spec.checked_version()? {
            let component = snapshot.find_component(&spec.name)?;
            let version = typed_version::find(snapshot, &component, typed, Purpose::Vendor)?;
            jobs.extend(named_version(
                snapshot,
                &component,
                &version,
                options.force,
            )?);
        }
    }

    let pinned = snapshot.stacks.pinned_folders();
    for (dir, locked) in &snapshot.lock.targets {
        if is_declared(dir) || !chosen.takes_folder(&locked.component, dir) {
            continue;
        }
        let in_version = locked.version.is_some()
            || dir
                .ancestors()
                .any(|outer| snapshot.lock.is_version_folder(&outer));
        if in_version || pinned.contains(dir) || options.locking == Locking::Frozen {
            jobs.push(versions::locked_job(snapshot, dir)?);
        }
    }

    let by_folder: IndexMap<&RelPath, &Instance> = chosen
        .instances
        .iter()
        .filter_map(|instance| Some((instance.dir()?, *instance)))
        .collect();
    let mut pinned_only = Vec::new();
    for (dir, instance) in by_folder {
        if let (Some(component), Some(version)) = (&instance.component, &instance.version)
            && !is_declared(dir)
            && !snapshot.lock.targets.contains_key(dir)
            && chosen.takes_folder(component, dir)
        {
            pinned_only.extend(only_pinned(snapshot, instance, dir, component, version));
        }
    }
    jobs.extend(versions::without_hand_made(snapshot, pinned_only));

    if jobs.is_empty() && selection.is_narrowed() && !has_remote_pins {
        return Diagnostic::error("no source in the manifests matches the selection")
            .hint("selectors must all match; `vend pull` alone takes everything")
            .fail();
    }
    let mut seen = BTreeSet::new();
    jobs.retain(|job| seen.insert(job.target.path.clone()));
    Ok(jobs)
}

fn require_something_to_pull(snapshot: &Snapshot<'_>) -> Result<()> {
    let has_manifest = snapshot.manifests.root.is_some() || !snapshot.manifests.packages.is_empty();
    if has_manifest || !snapshot.lock.targets.is_empty() || !snapshot.lock.remotes.is_empty() {
        return Ok(());
    }
    Diagnostic::error("there is no vendor manifest")
        .detail(format!("looked in {}", snapshot.project.env.root.display()))
        .hints(
            snapshot
                .component_ids()
                .find_map(|component| snapshot.remote_hint(component)),
        )
        .hint("write a vendor.yaml, or a component.yaml in a component's folder")
        .fail()
}

/// Lists the jobs for a version that the command line names. With `force`, a version that nothing
/// pins is rebuilt from the current manifests.
fn named_version(
    snapshot: &Snapshot<'_>,
    component: &ComponentId,
    version: &Version,
    force: bool,
) -> Result<Vec<Job>> {
    let is_pinned = snapshot
        .stacks
        .of(component)
        .any(|instance| instance.version.as_ref() == Some(version));
    if force
        && !is_pinned
        && let Ok(anew) = versions::from_manifests(snapshot, component, version)
    {
        return Ok(anew);
    }
    let mut jobs = versions::jobs_for(snapshot, component, version)?;
    if let Some(folder) = WorkingFolder::of(snapshot, component) {
        for job in &mut jobs {
            let path = &job.target.path;
            if !snapshot.lock.targets.contains_key(path)
                && !snapshot.lock.pruned.contains_key(path)
                && !snapshot.has_code(path)
            {
                working_folder::require_newest(snapshot, component, version)?;
            }
            // Only the newest version is compared with the working folder, and may be frozen again.
            job.declared |= folder.newest == *version && snapshot.has_code(path);
        }
    }
    Ok(jobs)
}

/// The jobs for a folder that a stack pins, and that is neither declared nor locked.
fn only_pinned(
    snapshot: &Snapshot<'_>,
    instance: &Instance,
    dir: &RelPath,
    component: &ComponentId,
    version: &Version,
) -> Vec<Job> {
    let mut jobs = versions::jobs_for(snapshot, component, version).unwrap_or_default();
    // A local source holds today's files, which are not those of a version pinned earlier.
    let gives_that_version = jobs.first().is_some_and(|Job { target, .. }| {
        target.path == *dir
            && target.parts.iter().any(|part| {
                !part.source.is_local() || part.source.to_string().contains(version.as_str())
            })
    });
    if gives_that_version {
        for part in jobs.iter_mut().flat_map(|job| &mut job.target.parts) {
            part.location = instance.location();
        }
        return jobs;
    }
    if !snapshot.has_code(dir) {
        let message = format!(
            "{} pins {dir}, which is missing, and no manifest can supply it",
            instance.id
        );
        snapshot.project.observer.notice(
            Diagnostic::warning(message)
                .or_at(instance.location())
                .hint("restore the folder from git, or correct the pin"),
        );
    }
    Vec::new()
}

impl Selection {
    fn is_narrowed(&self) -> bool {
        !self.specs.is_empty()
            || !self.tags.is_empty()
            || self.selector != Selector::default()
            || self.kind.is_some()
    }
}

/// A selection with its names looked up.
struct Chosen<'a> {
    snapshot: &'a Snapshot<'a>,
    selection: &'a Selection,
    /// The names that are given without a version.
    names: Vec<&'a str>,
    /// The components that those names refer to.
    components: Vec<ComponentId>,
    /// The instances of the selected stacks.
    instances: Vec<&'a Instance>,
}

struct DeclaredTargets {
    selected: Vec<Target>,
    /// The folders of all instances, selected or not.
    all: BTreeSet<RelPath>,
}

impl<'a> Chosen<'a> {
    fn new(snapshot: &'a Snapshot<'a>, selection: &'a Selection) -> Result<Self> {
        let packages = &snapshot.manifests.packages;
        let names: Vec<&str> = selection
            .specs
            .iter()
            .filter(|spec| spec.version.is_none())
            .map(|spec| spec.name.as_str())
            .collect();
        let mut components = Vec::new();
        for name in &names {
            // A manifest's own name for a source picks that source, even if it fills several
            // components.
            let is_label = packages
                .iter()
                .any(|package| package.name.as_deref() == Some(name));
            components.push(if is_label {
                ComponentId::new(name)
            } else {
                snapshot.find_component(name)?
            });
        }

        let tags = packages.iter().flat_map(|package| &package.tags);
        if let Some(first) = selection.tags.first()
            && !tags.clone().any(|tag| selection.tags.contains(tag))
        {
            return unknown("tag", first, tags.map(String::as_str)).fail();
        }

        let instances = snapshot.select(&selection.selector)?;
        Ok(Self {
            snapshot,
            selection,
            names,
            components,
            instances,
        })
    }

    fn declared(&self, locking: Locking) -> Result<DeclaredTargets> {
        let packages = &self.snapshot.manifests.packages;
        let taken: Vec<bool> = self
            .snapshot
            .packages()
            .map(|declared| self.takes_package(declared))
            .collect();
        let mut selected = BTreeSet::new();
        let mut rendered = Vec::new();
        for (index, version) in ranges::versions(self.snapshot, &taken, locking)? {
            if !taken[index] && packages[index].on_request {
                continue;
            }
            let target = self
                .snapshot
                .renderer
                .render(&packages[index], index, &version);
            if let Ok(target) = &target
                && taken[index]
            {
                selected.insert(target.path.clone());
            }
            // A source that cannot be used stops only a pull that asks for it.
            if taken[index] || target.is_ok() {
                rendered.push(target);
            }
        }
        let mut targets = compose(Error::collect(rendered)?);
        let all = targets.iter().map(|target| target.path.clone()).collect();
        targets.retain(|target| selected.contains(&target.path));
        Ok(DeclaredTargets {
            selected: targets,
            all,
        })
    }

    fn is_of_kind(&self, dir: &RelPath) -> bool {
        let Some(wanted) = &self.selection.kind else {
            return true;
        };
        self.snapshot
            .renderer
            .layout
            .locate(dir)
            .map_or("terraform", |(kind, _)| kind)
            == wanted
    }

    fn takes_package(
        &self,
        DeclaredPackage {
            package, component, ..
        }: DeclaredPackage<'_>,
    ) -> bool {
        let Selection {
            specs,
            tags,
            selector,
            ..
        } = self.selection;
        let is_named = self.components.contains(component)
            || package
                .name
                .as_deref()
                .is_some_and(|name| self.names.contains(&name));
        let is_in_stack = *selector != Selector::default()
            && self
                .instances
                .iter()
                .any(|instance| instance.is_of(component));
        (is_named || specs.is_empty())
            && (is_in_stack || *selector == Selector::default())
            && (is_named || is_in_stack || !package.on_request)
            && (tags.is_empty() || package.tags.iter().any(|tag| tags.contains(tag)))
            && package
                .sample_target()
                .is_ok_and(|target| self.is_of_kind(&target))
    }

    /// Whether a folder that no manifest declares today is in the selection.
    fn takes_folder(&self, component: &ComponentId, dir: &RelPath) -> bool {
        let Selection {
            specs,
            tags,
            selector,
            ..
        } = self.selection;
        let by_package = self
            .snapshot
            .packages_of(component)
            .any(|declared| self.takes_package(declared));
        let by_name = tags.is_empty() && (specs.is_empty() || self.components.contains(component));
        let by_stack = *selector == Selector::default()
            || self
                .instances
                .iter()
                .any(|instance| instance.dir() == Some(dir));
        (by_package || by_name) && by_stack && self.is_of_kind(dir)
    }
}

/// How strongly a target claims a file, weakest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Claim {
    /// The target used to have the file and no longer does, so another target may take it.
    Dropped,
    /// The target has the file, ranked by its source's position in the manifests.
    Ranked(usize),
    /// The target keeps the file, because it is a version folder or is not part of this pull.
    Fixed,
}

/// Where one target lies inside another, each file gets one owner: the later in the manifests.
pub(super) fn settle(built: &mut [Built<'_>], lock: &mut Lock, jobs: &[Job]) {
    let mut claims: BTreeMap<RelPath, Vec<(Claim, RelPath)>> = BTreeMap::new();
    for dir in nested(built, lock) {
        for (name, claim) in claims_of(&dir, built, lock, jobs) {
            claims
                .entry(dir.join(name.as_str()))
                .or_default()
                .push((claim, dir.clone()));
        }
    }
    for (file, mut claimants) in claims {
        claimants.sort();
        let Some((_, winner)) = claimants.pop() else {
            continue;
        };
        for (_, loser) in claimants {
            hand_over(&file, &loser, &winner, built, lock);
        }
    }
}

/// The targets that hold another, or lie in one.
fn nested(built: &[Built<'_>], lock: &Lock) -> BTreeSet<RelPath> {
    let all: BTreeSet<&RelPath> = lock
        .targets
        .keys()
        .chain(built.iter().map(|built| &built.target.path))
        .collect();
    let mut nested = BTreeSet::new();
    for &inner in &all {
        for outer in std::iter::once(RelPath::root()).chain(inner.ancestors()) {
            if outer != *inner && all.contains(&outer) {
                nested.extend([outer, inner.clone()]);
            }
        }
    }
    nested
}

fn claims_of<'a>(
    dir: &RelPath,
    built: &'a [Built<'_>],
    lock: &'a Lock,
    jobs: &[Job],
) -> BTreeMap<&'a RelPath, Claim> {
    let locked = lock.targets.get(dir);
    let held = locked.into_iter().flat_map(|locked| locked.files.keys());
    if let Some(built) = built.iter().find(|built| built.target.path == *dir) {
        let mut claims: BTreeMap<_, _> = held.map(|name| (name, Claim::Dropped)).collect();
        claims.extend(
            built
                .files
                .iter()
                .map(|(name, file)| (name, Claim::Ranked(file.rank))),
        );
        return claims;
    }
    let last_part = jobs
        .iter()
        .find(|job| job.target.path == *dir)
        .and_then(|job| job.target.parts.last());
    let claim = match last_part {
        Some(part) if !lock.is_version_folder(dir) => Claim::Ranked(part.rank),
        _ => Claim::Fixed,
    };
    held.map(|name| (name, claim)).collect()
}

/// Moves a file's lock entry from one target to another, so that the new owner may replace the file
/// on disk.
fn hand_over(
    file: &RelPath,
    loser: &RelPath,
    winner: &RelPath,
    built: &mut [Built<'_>],
    lock: &mut Lock,
) {
    let name = file.seen_from(loser);
    for built in built.iter_mut().filter(|built| built.target.path == *loser) {
        built.files.remove(&name);
    }
    let Some(locked) = lock
        .targets
        .get_mut(loser)
        .filter(|locked| locked.version.is_none())
    else {
        return;
    };
    let Some(digest) = locked.files.remove(&name) else {
        return;
    };
    let Some(heir) = built.iter().find(|built| built.target.path == *winner) else {
        return;
    };
    let locked = lock
        .targets
        .entry(winner.clone())
        .or_insert_with(|| LockedTarget {
            files: BTreeMap::new(),
            version: None,
            ..heir.locked()
        });
    locked.files.insert(file.seen_from(winner), digest);
}
