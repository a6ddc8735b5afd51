//! Which targets a pull is to make sure of.

use std::collections::BTreeSet;

use indexmap::IndexMap;

use super::{Locking, Options, Selection, ranges};
use crate::manifest::package::Package;
use crate::manifest::target::{Part, Target, compose};
use crate::model::text::unknown;
use crate::model::{Diagnostic, Error, Instance, RelPath, Result, Version};
use crate::ops::Project;
use crate::ops::survey::Survey;
use crate::policy;

#[derive(Clone)]
pub struct Job {
    pub target: Target,
    /// Whether a manifest asks for it today, rather than the lock or a pin.
    pub declared: bool,
}

/// A selection with its names looked up.
struct Chosen<'a> {
    survey: &'a Survey<'a>,
    selection: &'a Selection,
    /// Components named without a version, each with the name that was used.
    whole: Vec<(String, &'a str)>,
    in_stacks: Vec<&'a Instance>,
}

impl<'a> Chosen<'a> {
    fn new(survey: &'a Survey<'a>, selection: &'a Selection) -> Result<Self> {
        let mut whole = Vec::new();
        for name in selection
            .specs
            .iter()
            .filter(|spec| spec.version.is_none())
            .map(|spec| spec.component.as_str())
        {
            let labelled = survey
                .manifests
                .packages
                .iter()
                .any(|package| package.name.as_deref() == Some(name));
            whole.push((
                if labelled {
                    name.to_owned()
                } else {
                    survey.component(name)?
                },
                name,
            ));
        }
        let instances = &survey.stacks.instances;
        if let Some(name) = selection.stacks.iter().find(|name| {
            instances
                .iter()
                .all(|instance| *instance.id.stack != ***name)
        }) {
            return unknown(
                "stack",
                name,
                instances.iter().map(|instance| &*instance.id.stack),
            )
            .fail();
        }
        let tags = || {
            survey
                .manifests
                .packages
                .iter()
                .flat_map(|package| &package.tags)
                .map(String::as_str)
        };
        if let Some(tag) = selection
            .tags
            .first()
            .filter(|_| !tags().any(|tag| selection.tags.iter().any(|wanted| wanted == tag)))
        {
            return unknown("tag", tag, tags()).fail();
        }
        let in_stacks = instances
            .iter()
            .filter(|instance| {
                selection.stacks.is_empty()
                    || selection
                        .stacks
                        .iter()
                        .any(|name| **name == *instance.id.stack)
            })
            .collect();
        Ok(Self {
            survey,
            selection,
            whole,
            in_stacks,
        })
    }

    fn is_of_kind(&self, path: &RelPath) -> bool {
        self.selection.kind.as_deref().is_none_or(|wanted| {
            self.survey
                .renderer
                .layout
                .locate(path)
                .map_or("terraform", |(kind, _)| kind)
                == wanted
        })
    }

    fn takes_package(&self, index: usize) -> bool {
        let (package, component) = (
            &self.survey.manifests.packages[index],
            &self.survey.package_components[index],
        );
        let named = self
            .whole
            .iter()
            .any(|(whole, name)| whole == component || package.name.as_deref() == Some(name));
        let in_stack = !self.selection.stacks.is_empty()
            && self
                .in_stacks
                .iter()
                .any(|instance| instance.is_of(component));
        (named || self.selection.specs.is_empty())
            && (in_stack || self.selection.stacks.is_empty())
            && (named || in_stack || !package.on_request)
            && (self.selection.tags.is_empty()
                || package
                    .tags
                    .iter()
                    .any(|tag| self.selection.tags.contains(tag)))
            && package
                .sample_target()
                .is_ok_and(|target| self.is_of_kind(&target))
    }

    /// Whether a folder that no manifest declares today is in the selection.
    fn takes_folder(&self, component: &str, path: &RelPath) -> bool {
        let by_package = self
            .survey
            .packages(component)
            .any(|(index, _)| self.takes_package(index));
        let by_name = self.selection.tags.is_empty()
            && (self.selection.specs.is_empty()
                || self.whole.iter().any(|(whole, _)| whole == component));
        (by_package || by_name)
            && self.is_of_kind(path)
            && (self.selection.stacks.is_empty()
                || self
                    .in_stacks
                    .iter()
                    .any(|instance| instance.dir() == Some(path)))
    }
}

pub fn jobs(
    project: &Project<'_>,
    survey: &Survey<'_>,
    selection: &Selection,
    Options { locking, force }: Options,
) -> Result<Vec<Job>> {
    let packages = &survey.manifests.packages;
    if packages.is_empty()
        && survey.lock.targets.is_empty()
        && survey.lock.remotes.is_empty()
        && survey.manifests.root.is_none()
    {
        return Diagnostic::error("there is no vendor manifest")
            .detail(format!("looked in {}", project.env.root.display()))
            .hints(
                survey
                    .components()
                    .find_map(|component| survey.remote_hint(component)),
            )
            .hint("write a vendor.yaml, or a component.yaml in a component's folder")
            .fail();
    }
    let chosen = Chosen::new(survey, selection)?;
    let taken: Vec<bool> = (0..packages.len())
        .map(|index| chosen.takes_package(index))
        .collect();
    let versions = ranges::versions(project, survey, &|index| taken[index], locking)?;
    let in_play = versions
        .iter()
        .filter(|(index, _)| taken[**index] || !packages[**index].on_request);
    let rendered = in_play.map(|(index, version)| {
        (
            taken[*index],
            survey.renderer.render(&packages[*index], *index, version),
        )
    });
    // A source that cannot be used stops only a pull that asks for it.
    let rendered = Error::collect(
        rendered
            .filter(|(taken, target)| *taken || target.is_ok())
            .map(|(taken, target)| Ok((taken, target?))),
    )?;
    let selected: BTreeSet<RelPath> = rendered
        .iter()
        .filter(|(taken, _)| *taken)
        .map(|(_, target)| target.path.clone())
        .collect();
    let declared = compose(rendered.into_iter().map(|(_, target)| target));
    let declared_paths: BTreeSet<RelPath> =
        declared.iter().map(|target| target.path.clone()).collect();

    let mut jobs: IndexMap<RelPath, Job> = IndexMap::new();
    let mut add = |found: Vec<Job>| {
        found
            .into_iter()
            .for_each(|job| _ = jobs.entry(job.target.path.clone()).or_insert(job))
    };
    add(declared
        .into_iter()
        .filter(|target| selected.contains(&target.path))
        .map(|target| Job {
            target,
            declared: true,
        })
        .collect());
    for spec in &selection.specs {
        if let Some(version) = spec.checked_version()? {
            let component = survey.component(&spec.component)?;
            // Forcing a version that nothing pins makes it anew, as the manifests now have it.
            let is_free = force
                && survey
                    .stacks
                    .of(&component)
                    .all(|instance| instance.version.as_ref() != Some(&version));
            let anew = is_free
                .then(|| from_manifests(survey, &component, &version).ok())
                .flatten();
            add(anew.map_or_else(|| version_jobs(survey, &component, &version), Ok)?);
        }
    }
    let pinned = survey.pinned_folders();
    for (path, entry) in survey.lock.targets.iter().filter(|(path, entry)| {
        !declared_paths.contains(*path) && chosen.takes_folder(&entry.component, path)
    }) {
        let in_version = path.ancestors().any(|dir| {
            survey
                .lock
                .targets
                .get(&dir)
                .is_some_and(|outer| outer.version.is_some())
        });
        if pinned.contains(path)
            || in_version
            || locking == Locking::Frozen
            || entry.version.is_some()
        {
            add(vec![locked_job(survey, path)?]);
        }
    }
    let lacking: IndexMap<&RelPath, &Instance> = chosen
        .in_stacks
        .iter()
        .filter_map(|instance| Some((instance.dir()?, *instance)))
        .collect();
    for (dir, instance) in lacking.into_iter().filter(|(dir, _)| {
        !declared_paths.contains(*dir) && !survey.lock.targets.contains_key(*dir)
    }) {
        let (Some(component), Some(version)) = (&instance.component, &instance.version) else {
            continue;
        };
        if !chosen.takes_folder(component, dir) {
            continue;
        }
        // A local source holds today's files, which are not those of a version pinned earlier.
        let is_remote = |found: &Vec<Job>| {
            found.first().is_some_and(|job| {
                job.target.path == *dir
                    && job.target.parts.iter().any(|part| {
                        !part.source.is_local()
                            || part.source.to_string().contains(version.as_str())
                    })
            })
        };
        match version_jobs(survey, component, version)
            .ok()
            .filter(is_remote)
        {
            Some(mut found) => {
                found
                    .iter_mut()
                    .flat_map(|job| &mut job.target.parts)
                    .for_each(|part| part.location = instance.location());
                add(found);
            }
            None if survey.has_code(dir) => {}
            None => project.observer.notice(
                Diagnostic::warning(format!(
                    "{} pins {dir}, which is missing, and no manifest can supply it",
                    instance.id
                ))
                .or_at(instance.location())
                .hint("restore the folder from git, or correct the pin"),
            ),
        }
    }
    let is_narrowed = !selection.specs.is_empty()
        || !selection.tags.is_empty()
        || !selection.stacks.is_empty()
        || selection.kind.is_some();
    if jobs.is_empty() && is_narrowed {
        return Diagnostic::error("no source in the manifests matches the selection")
            .hint("selectors must all match; `vend pull` alone takes everything")
            .fail();
    }
    Ok(jobs.into_values().collect())
}

fn locked_job(survey: &Survey<'_>, path: &RelPath) -> Result<Job> {
    let entry = &survey.lock.targets[path];
    let versions: BTreeSet<&str> = entry
        .sources
        .iter()
        .map(|source| source.version.as_ref().map_or("", Version::as_str))
        .collect();
    let rendered = survey
        .packages(&entry.component)
        .flat_map(|(index, package)| {
            versions
                .iter()
                .filter_map(move |version| survey.renderer.render(package, index, version).ok())
        });
    let declared: Vec<Part> = rendered.flat_map(|target| target.parts).collect();
    Ok(Job {
        target: entry.target(path, &declared)?,
        declared: false,
    })
}

/// The jobs for one version of a component: as locked if it is, else as the manifests would make
/// it.
pub fn version_jobs(survey: &Survey<'_>, component: &str, version: &Version) -> Result<Vec<Job>> {
    let is_it = |entry: &crate::manifest::lock::LockedTarget| {
        entry.version.as_ref() == Some(version)
            || (entry.version.is_some() && entry.sources[0].version.as_ref() == Some(version))
    };
    let locked: Vec<&RelPath> = survey
        .lock
        .targets
        .iter()
        .filter(|(_, entry)| entry.component == component && is_it(entry))
        .map(|(path, _)| path)
        .collect();
    if !locked.is_empty() {
        return survey
            .lock
            .targets
            .keys()
            .filter(|path| locked.iter().any(|dir| path.is_within(dir)))
            .map(|path| locked_job(survey, path))
            .collect();
    }
    let frozen = survey
        .lock
        .targets
        .iter()
        .rfind(|(_, entry)| entry.component == component && entry.version.is_some());
    match frozen.filter(|_| survey.packages(component).next().is_none()) {
        Some((path, entry))
            if entry
                .target(path, &[])?
                .parts
                .iter()
                .all(|part| part.source.is_local()) =>
        {
            // A component written here has no manifest: its lock entries name its working folder.
            let target = entry.target(path, &[])?;
            let member = target.member.map(|(family, _)| (family, version.clone()));
            let path = member
                .as_ref()
                .map_or(target.path, |(family, _)| family.folder(version));
            Ok(vec![Job {
                target: Target {
                    path,
                    member,
                    ..target
                },
                declared: false,
            }])
        }
        _ => from_manifests(survey, component, version),
    }
}

fn from_manifests(survey: &Survey<'_>, component: &str, version: &Version) -> Result<Vec<Job>> {
    let is_local = |package: &Package| {
        survey
            .renderer
            .source(package, package.sample_version())
            .is_ok_and(|source| source.is_local())
    };
    let can_make = |package: &Package| {
        package.target_follows_version() && (package.source_follows_version() || is_local(package))
    };
    let writes_it = |package: &Package| {
        package.written_version() == version.as_str() && package.family().is_some()
    };
    let mut leads: IndexMap<RelPath, usize> = IndexMap::new();
    let mut candidates: Vec<(usize, &Package)> = survey
        .packages(component)
        .filter(|(_, package)| !package.is_mixin() && (can_make(package) || writes_it(package)))
        .collect();
    // Of several declarations of one folder, the one for this version leads, else the last.
    candidates.sort_by_key(|(_, package)| writes_it(package));
    for (index, package) in candidates {
        let own = package.target(&package.version_for(version))?;
        if !leads
            .keys()
            .any(|outer| own.is_within(outer) && own != *outer)
        {
            leads.insert(own, index);
        }
    }
    let Some((_, first)) = survey.packages(component).next() else {
        return Diagnostic::error(format!("no manifest has a source for {component}"))
            .hint(survey.remote_hint(component).unwrap_or_else(|| {
                format!(
                    "add one to vendor.yaml; for code written here, run `vend adopt {}`",
                    policy::spec(component, None)
                )
            }))
            .fail();
    };
    if leads.is_empty() {
        let (part, advice) = if first.target_follows_version() {
            ("source", "add `?ref={{.Version}}` to it, or ")
        } else {
            ("target", "")
        };
        return Diagnostic::error(format!(
            "the {part} of {component} does not depend on `.Version`, so {version} would \
             overwrite what a stage runs or be the same files"
        ))
        .or_at(first.location())
        .hint(format!(
            "{advice}run `vend adopt {}` to give it version folders",
            policy::spec(component, None)
        ))
        .fail();
    }
    let packages = &survey.manifests.packages;
    let targets = leads.into_values().map(|index| {
        survey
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
