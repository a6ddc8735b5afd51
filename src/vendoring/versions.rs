//! The targets that make one version of a component, whichever the manifests name today.

use indexmap::IndexMap;

use super::Job;
use crate::fetch::{Request, Shape, Want};
use crate::manifest::lock::LockedTarget;
use crate::manifest::package::Package;
use crate::manifest::target::Target;
use crate::model::{
    Cause, ComponentId, Diagnostic, Error, RelPath, Result, Suggestion, Version, VersionArg,
};
use crate::project::{DeclaredPackage, Snapshot};

/// As the version is locked if it is, else as the manifests or a working folder would make it.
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

/// A local folder holds today's code. It may become a new version, but not one that a stage has
/// had, unless the lock can show it to be the same.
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
        "{component} {version} has run, and neither the lock nor a source of its own has its files"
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

/// A version that was pruned before the numbers started again is not in today's upstream.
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

/// A component written here has no manifest: its lock entries name its working folder.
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
                "add one to vendor.yaml; for code written here, run `{}`",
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

/// For each outermost folder of the version, the place of the package that makes it.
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
        "the {part} of {component} does not depend on `.Version`, so {version} would overwrite \
         what a stage runs or be the same files"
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
                "{} is pinned, and cannot be had from its source, so it stays unlocked",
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
