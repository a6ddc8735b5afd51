//! Builds the targets for any one version of a component, even a version that the manifests do not
//! name today.

use indexmap::IndexMap;

use super::{Draft, Job};
use crate::fetch::{Request, Shape, Want};
use crate::manifest::lock::{LockedSource, LockedTarget};
use crate::manifest::package::Package;
use crate::manifest::target::Target;
use crate::model::address::{identity, normalised};
use crate::model::provenance::Restart;
use crate::model::version::sort_by_number;
use crate::model::{
    Cause, ComponentId, Diagnostic, Error, RelPath, Result, Suggestion, Version, VersionArg,
};
use crate::project::{DeclaredPackage, Snapshot};

/// Lists the jobs that produce a version. A locked version is built as the lock describes, and any
/// other version from the manifests or the working folder.
pub(super) fn jobs_for(
    snapshot: &Snapshot<'_>,
    component: &ComponentId,
    version: &Version,
) -> Result<Vec<Job>> {
    let targets = &snapshot.lock.targets;
    let patched_versions = &snapshot.lock.provenance(component).patched_versions;
    let holds_it = |locked: &LockedTarget| {
        locked.component == *component
            && locked.version.as_ref().is_some_and(|own| {
                own == version
                    || (locked.sources[0].version.as_ref() == Some(version)
                        && !patched_versions.contains_key(own))
            })
    };
    let folders: Vec<&RelPath> = targets
        .iter()
        .filter(|(_, locked)| holds_it(locked))
        .map(|(dir, _)| dir)
        .collect();
    if !folders.is_empty() {
        let within = targets
            .keys()
            .filter(|dir| folders.iter().any(|folder| dir.is_within(folder)));
        return within.map(|dir| locked_job(snapshot, dir)).collect();
    }
    if let Some(patched) = patched_versions.get(version) {
        return patched_version_jobs(snapshot, component, version, &patched.plain);
    }
    if let Some(target) = from_earlier_upstream(snapshot, component, version)? {
        return Ok(vec![Job {
            target,
            declared: false,
        }]);
    }
    let jobs = match from_working_folder(snapshot, component, version)? {
        Some(target) => vec![Job {
            target,
            declared: false,
        }],
        None => from_manifests(snapshot, component, version)?,
    };
    for job in &jobs {
        require_own_source(snapshot, &job.target, version)?;
    }
    Ok(jobs)
}

/// Refuses to rebuild a past version from a local folder, which holds today's code. The folder may
/// become a new version, but not a version that a stage has had, unless the lock shows that the
/// files are the same.
fn require_own_source(snapshot: &Snapshot<'_>, target: &Target, version: &Version) -> Result<()> {
    let component = &target.component;
    let Some(part) = target.parts.iter().find(|part| {
        part.source.is_local()
            && !part
                .source
                .to_string()
                .contains(version.as_str().trim_start_matches('v'))
            && part.filename.is_none()
    }) else {
        return Ok(());
    };
    let is_declared = snapshot
        .packages_of(component)
        .any(|declared| declared.package.written_version() == version.as_str());
    if is_declared
        || snapshot.lock.pruned.contains_key(&target.path)
        || snapshot.has_code(&target.path)
    {
        return Ok(());
    }
    let mut timelines = snapshot
        .ledgers()?
        .get(component)
        .into_iter()
        .flat_map(|ledger| &ledger.timelines);
    if !timelines.any(|timeline| {
        timeline
            .moves()
            .any(|(from, _)| from.version() == Some(version))
    }) {
        return Ok(());
    }
    Diagnostic::error(format!(
        "{component} {version} has run, and neither the lock nor a source can supply its files"
    ))
    .detail(format!(
        "{} holds today's code, which is not that version",
        part.source
    ))
    .hint(format!("restore {} from git", target.path))
    .fail()
}

/// The job that restores a folder of the lock.
pub(super) fn locked_job(snapshot: &Snapshot<'_>, dir: &RelPath) -> Result<Job> {
    let locked = &snapshot.lock.targets[dir];
    Ok(Job {
        target: locked.target(dir, &snapshot.declared_parts(locked))?,
        declared: false,
    })
}

/// A pruned patched version has the sources of its plain version.
fn patched_version_jobs(
    snapshot: &Snapshot<'_>,
    component: &ComponentId,
    patched: &Version,
    plain: &Version,
) -> Result<Vec<Job>> {
    let mut jobs = jobs_for(snapshot, component, plain)?;
    for Job { target, .. } in &mut jobs {
        if let Some((family, version)) = &mut target.member {
            *version = patched.clone();
            target.path = family.folder(patched);
        }
    }
    Ok(jobs)
}

/// Builds the target for a pruned version from the source that it originally came from. This
/// applies when the component has since moved to an upstream whose version numbers started again.
fn from_earlier_upstream(
    snapshot: &Snapshot<'_>,
    component: &ComponentId,
    version: &Version,
) -> Result<Option<Target>> {
    let provenance = snapshot.lock.provenance(component);
    if provenance.restarts_before(version) == provenance.restarts.len() {
        return Ok(None);
    }
    for family in snapshot.families_of(component) {
        let path = family.folder(version);
        if let Some(pruned) = snapshot.lock.pruned.get(&path) {
            let parts = pruned
                .sources
                .iter()
                .enumerate()
                .map(|(rank, source)| source.part(rank, &[]));
            return Ok(Some(Target {
                path,
                component: component.clone(),
                member: Some((family.clone(), version.clone())),
                parts: parts.collect::<Result<_>>()?,
            }));
        }
    }
    Ok(None)
}

/// Builds the target for a component that is written in this repository. Such a component has no
/// manifest, so its lock entries name its working folder.
fn from_working_folder(
    snapshot: &Snapshot<'_>,
    component: &ComponentId,
    version: &Version,
) -> Result<Option<Target>> {
    if snapshot.is_declared(component) {
        return Ok(None);
    }
    let frozen = snapshot
        .lock
        .targets
        .iter()
        .rfind(|(_, locked)| locked.component == *component && locked.version.is_some());
    let Some((dir, locked)) = frozen else {
        return Ok(None);
    };
    let mut target = locked.target(dir, &[])?;
    if !target.parts.iter().all(|part| part.source.is_local()) {
        return Ok(None);
    }
    if let Some((family, held)) = &mut target.member {
        *held = version.clone();
        target.path = family.folder(version);
    }
    Ok(Some(target))
}

pub(super) fn from_manifests(
    snapshot: &Snapshot<'_>,
    component: &ComponentId,
    version: &Version,
) -> Result<Vec<Job>> {
    let Some(first) = snapshot.packages_of(component).next() else {
        let hint = snapshot.remote_hint(component).unwrap_or_else(|| {
            format!(
                "add a source to vendor.yaml; for code written here, run `{}`",
                Suggestion::Adopt(component, VersionArg::Omitted)
            )
        });
        return Diagnostic::error(format!("no manifest has a source for {component}"))
            .hint(hint)
            .fail();
    };
    let leads = leads(snapshot, component, version)?;
    if leads.is_empty() {
        return ignores_version(first.package, component, version).fail();
    }
    let packages = &snapshot.manifests.packages;
    let targets = leads.into_iter().map(|index| {
        snapshot
            .renderer
            .at_version(packages, index, &packages[index].version_for(version))
    });
    Ok(Error::collect(targets)?
        .into_iter()
        .flatten()
        .map(|target| Job {
            target,
            declared: false,
        })
        .collect())
}

/// Returns the position of the package that produces each top-level folder of the version.
fn leads(
    snapshot: &Snapshot<'_>,
    component: &ComponentId,
    version: &Version,
) -> Result<Vec<usize>> {
    let is_local = |package: &Package| {
        snapshot
            .renderer
            .source(package, package.sample_version())
            .is_ok_and(|source| source.is_local())
    };
    let can_make_any = |package: &Package| {
        package.target_follows_version() && (package.source_follows_version() || is_local(package))
    };
    let names_it = |package: &Package| {
        package.written_version() == version.as_str() && package.family().is_some()
    };
    let mut candidates: Vec<DeclaredPackage<'_>> = snapshot.packages_of(component).collect();
    candidates.retain(|DeclaredPackage { package, .. }| {
        !package.is_mixin() && (can_make_any(package) || names_it(package))
    });
    // Of several declarations of one folder, the one for this version leads, else the last.
    candidates.sort_by_key(|declared| names_it(declared.package));
    let mut leads: IndexMap<RelPath, usize> = IndexMap::new();
    for DeclaredPackage { index, package, .. } in candidates {
        let own = package.target(&package.version_for(version))?;
        if !leads
            .keys()
            .any(|outer| own.is_within(outer) && own != *outer)
        {
            leads.insert(own, index);
        }
    }
    Ok(leads.into_values().collect())
}

fn ignores_version(package: &Package, component: &ComponentId, version: &Version) -> Diagnostic {
    let (part, advice) = if package.target_follows_version() {
        ("source", "add `?ref={{.Version}}` to it, or ")
    } else {
        ("target", "")
    };
    let message = format!(
        "the {part} of {component} does not depend on `.Version`, so {version} would either \
         overwrite what a stage runs, or have the same files"
    );
    Diagnostic::error(message)
        .or_at(package.location())
        .hint(format!(
            "{advice}run `{}` to give it version folders",
            Suggestion::Adopt(component, VersionArg::Omitted)
        ))
}

/// Leaves out the folders that have code which their source never published.
pub(super) fn without_hand_made(snapshot: &Snapshot<'_>, mut jobs: Vec<Job>) -> Vec<Job> {
    let fetcher = snapshot.project.fetcher();
    let present: Vec<&Target> = jobs
        .iter()
        .map(|job| &job.target)
        .filter(|target| target.member.is_some() && snapshot.has_code(&target.path))
        .collect();
    let requests: Vec<Request<'_>> = present
        .iter()
        .map(|target| Request {
            shape: Shape::Presence,
            ..Request::whole(&target.parts[0].source, Want::Cached)
        })
        .collect();
    let mut hand_made = Vec::new();
    for (target, found) in present.iter().zip(fetcher.fetch_all(&requests)) {
        if let Err(error) = found
            && (error.has_cause(Cause::NotFound) || !fetcher.is_online())
        {
            let warning = Diagnostic::warning(format!(
                "{} is pinned, but its source does not have it, so it stays unlocked",
                target.label()
            ))
            .at(&target.path)
            .detail(error.message())
            .hint("`vend patch` makes a locked version of a local fix");
            snapshot.project.observer.notice(warning);
            hand_made.push(target.path.clone());
        }
    }
    jobs.retain(|job| hand_made.iter().all(|dir| !job.target.path.is_within(dir)));
    jobs
}

/// Records the order of newly locked versions when a component's version numbers have started
/// again, such as after a move to a fork.
pub fn note(draft: &mut Draft<'_>, fresh: &[RelPath]) {
    for dir in fresh {
        let Some(locked) = draft.lock.targets.get(dir) else {
            continue;
        };
        let (Some(version), Some(upstream)) =
            (locked.version.clone(), upstream_of(&locked.sources))
        else {
            continue;
        };
        let component = locked.component.clone();
        let known = known_versions(draft, &component);
        let restarts = &draft.lock.provenance(&component).restarts;
        let provenance = draft.lock.provenance(&component);
        let of_same_upstream = known
            .iter()
            .filter(|(_, known)| *known == upstream)
            .map(|(known, _)| provenance.restarts_before(known));
        let begun = restarts
            .iter()
            .rposition(|restart| restart.upstream == upstream)
            .map(|place| place + 1);
        let restarts_before = match begun.or(of_same_upstream.max()) {
            Some(count) => count,
            None => restarts.len() + usize::from(starts_again(draft, &component, &version, &known)),
        };
        let Some(place) = restarts_before.checked_sub(1) else {
            continue;
        };
        if place == restarts.len() {
            draft.notice(
                Diagnostic::note(format!(
                    "{component} has a new upstream with lower numbers, so {version} counts as \
                     newer than every earlier version"
                ))
                .detail(format!("upstream: {upstream}")),
            );
        }
        let restarts = &mut draft.lock.components.entry(component).or_default().restarts;
        match restarts.get_mut(place) {
            Some(restart) => _ = restart.versions.insert(version),
            None => restarts.push(Restart {
                upstream,
                versions: [version].into(),
            }),
        }
    }
}

/// The address of a folder's first source, without its version. A local source has none.
fn upstream_of(sources: &[LockedSource]) -> Option<String> {
    let lead = sources
        .first()
        .filter(|lead| !lead.source.starts_with(['.', '/']))?;
    let address = match &lead.version {
        Some(version) => {
            identity(&lead.source).replace(version.as_str().trim_start_matches('v'), "*")
        }
        None => identity(&lead.source),
    };
    Some(normalised(&address).trim_end_matches('/').to_owned())
}

/// The versions that were locked before this pull, each with its upstream.
fn known_versions(draft: &Draft<'_>, component: &ComponentId) -> Vec<(Version, String)> {
    let lock = &draft.snapshot.lock;
    let mut known = Vec::new();
    for (dir, version) in lock.versions_of(component) {
        known.extend(
            upstream_of(&lock.targets[dir].sources).map(|upstream| (version.clone(), upstream)),
        );
    }
    for (dir, pruned) in &lock.pruned {
        let version = draft
            .snapshot
            .families_of(component)
            .find_map(|family| family.version_of(dir));
        known.extend(version.zip(upstream_of(&pruned.sources)));
    }
    known
}

/// Whether a new upstream restarts the version numbers, as opposed to continuing them at a new
/// address. The manifest's current version decides, and not an older version that is pulled for a
/// rollback.
fn starts_again(
    draft: &Draft<'_>,
    component: &ComponentId,
    version: &Version,
    known: &[(Version, String)],
) -> bool {
    let provenance = draft.lock.provenance(component);
    let mut packages = draft
        .snapshot
        .packages_of(component)
        .map(|declared| declared.package);
    let declared =
        packages.rfind(|package| package.range().is_none() && package.family().is_some());
    let first = declared.map_or(version.clone(), |package| {
        Version::new(package.written_version())
    });
    let mut current = known
        .iter()
        .map(|(known, _)| provenance.plain(known))
        .filter(|known| provenance.restarts_before(known) == provenance.restarts.len());
    let is_new = known.iter().all(|(known, _)| *known != first);
    // Tags of another series, such as `v1` after `vpc/v3`, start again too.
    is_new
        && first.number().is_some()
        && current.any(|old| {
            old.number().is_some()
                && sort_by_number([old, &first]).is_none_or(|sorted| sorted[0] == first)
        })
}
