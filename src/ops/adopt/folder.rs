//! Turns an unversioned folder into a component's first version folder.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::layout::Ties;
use super::manifest::{self, Retarget};
use super::references::{self, Reference};
use crate::manifest::filter::Filter;
use crate::manifest::lock::{Conflicts, Lock, LockedSource, LockedTarget, Revision};
use crate::manifest::target::{Part, Target};
use crate::model::source::Origin;
use crate::model::text::list;
use crate::model::{
    ChangeSet, Content, Diagnostic, Digest, Files, RelPath, Result, Source, Version,
};
use crate::ops::pull::{self, Built, Locking, Options, Sync};
use crate::ops::survey::Survey;
use crate::ops::{Project, folders};
use crate::policy;

const FIRST_VERSION: &str = "1.0.0";

#[derive(Serialize)]
pub struct Converted {
    pub component: String,
    pub version: Version,
    pub from: RelPath,
    pub folder: RelPath,
    /// Why the version folders stand where they do.
    pub layout: String,
    /// Why the old folder stays, if it does.
    pub kept: Option<String>,
    pub edited: Vec<RelPath>,
}

pub struct Converter<'a> {
    project: &'a Project<'a>,
    survey: &'a Survey<'a>,
    /// Lock entries for the declared folders, fetched where the lock lacks them.
    entries: BTreeMap<RelPath, LockedTarget>,
    /// The vendored files that are not on disk.
    fetched: ChangeSet,
    references: Vec<Reference>,
    stack_reads: BTreeSet<RelPath>,
    lock: Lock,
    changes: ChangeSet,
    /// Each old folder of a manifest with its new one.
    moved: Vec<(RelPath, RelPath)>,
}

impl<'a> Converter<'a> {
    pub fn new(
        project: &'a Project<'a>,
        survey: &'a Survey<'a>,
        folders: &BTreeMap<&RelPath, &str>,
    ) -> Result<Self> {
        let mut converter = Self {
            project,
            survey,
            entries: BTreeMap::new(),
            fetched: ChangeSet::default(),
            references: Vec::new(),
            stack_reads: BTreeSet::new(),
            lock: survey.lock.clone(),
            changes: ChangeSet::default(),
            moved: Vec::new(),
        };
        if folders.is_empty() {
            return Ok(converter);
        }
        let is_adopted = |path: &RelPath| folders.keys().any(|dir| path.is_within(dir));
        let (mut own, mut absent) = (Vec::new(), Vec::new());
        for (package, component) in survey
            .manifests
            .packages
            .iter()
            .zip(&survey.package_components)
        {
            let target = package.sample_target()?;
            let is_bare = || {
                survey
                    .files
                    .list(&target)
                    .is_ok_and(|entries| entries.iter().all(|entry| !entry.name.ends_with(".tf")))
            };
            if is_adopted(&target) {
                own.push(component.as_str())
            } else if is_bare() {
                absent.push(component.as_str())
            }
        }
        converter.fetch(&own)?;
        // Other components may call into these, and that shows only in their code.
        if let Err(error) = converter.fetch(&absent) {
            let warning = Diagnostic::warning(
                "some vendored code is missing, so paths from it into the adopted folders were \
                 not looked for",
            );
            project.observer.notice(
                warning
                    .detail(error.message())
                    .hint("run `vend pull` first to be sure"),
            );
        }
        let bases = project.atmos.component_dirs();
        let addressing =
            crate::stacks::addressing(project.inputs(survey.files), &survey.stacks.homes())?;
        converter.stack_reads = addressing
            .iter()
            .flat_map(|of| of.reads.iter().filter(|file| is_adopted(file)).cloned())
            .collect();
        converter.references = references::find(&converter.fetched.over(survey.files), bases)?;
        Ok(converter)
    }

    fn fetch(&mut self, components: &[&str]) -> Result<()> {
        if components.is_empty() {
            return Ok(());
        }
        let (survey, targets) = (
            self.survey,
            pull::declared(self.project, self.survey, components)?,
        );
        let mut wanted: Vec<&Target> = Vec::new();
        for target in targets.iter().filter(|target| target.member.is_none()) {
            match survey
                .lock
                .targets
                .get(&target.path)
                .filter(|entry| entry.is_for(target))
            {
                Some(entry) if entry.drift(survey.files, &target.path)?.missing.is_empty() => {
                    _ = self.entries.insert(target.path.clone(), entry.clone())
                }
                _ => wanted.push(target),
            }
        }
        let sync = Sync {
            project: self.project,
            survey,
            options: Options {
                locking: Locking::Extend,
                force: false,
            },
        };
        for built in sync.build(&wanted, &[])? {
            let Built { target, files, .. } = &built;
            let lacking = files
                .iter()
                .map(|(name, (_, content))| (target.path.join(name.as_str()), content))
                .filter(|(path, _)| !survey.files.is_file(path));
            lacking.for_each(|(path, content)| self.fetched.create(path, content.clone()));
            self.entries.insert(target.path.clone(), built.entry());
        }
        Ok(())
    }

    pub fn convert(
        &mut self,
        dir: &RelPath,
        component: &str,
        named: Option<&Version>,
    ) -> Result<Converted> {
        let (survey, fetched) = (self.survey, self.fetched.clone());
        let files = fetched.over(survey.files);
        let pinned = survey.pinned_folders();
        // A folder inside this one that stacks run from is another component, unless this one's
        // source brings it.
        let is_other = |path: &RelPath| {
            path != dir
                && path.is_within(dir)
                && (pinned.contains(path) || survey.families.classify(path).is_some())
        };
        let mut entries: BTreeMap<RelPath, LockedTarget> = self
            .entries
            .iter()
            .filter(|(path, _)| path.is_within(dir) && !is_other(path))
            .map(|(path, entry)| (path.clone(), entry.clone()))
            .collect();
        let vendored: Vec<RelPath> = entries
            .iter()
            .flat_map(|(path, entry)| entry.files.keys().map(|name| path.join(name.as_str())))
            .collect();
        let mut own = folders::own_files(self.project, &files, &Lock::default(), dir)?;
        own.retain(|file| {
            !vendored.contains(file) && !file.ancestors().any(|folder| is_other(&folder))
        });
        if own.is_empty() && vendored.is_empty() {
            return Diagnostic::error(format!(
                "the folder of {component} is missing, and no manifest supplies it"
            ))
            .at(dir)
            .hint("create or vendor it first")
            .fail();
        }

        let in_house = !entries.contains_key(dir);
        let version = self.version(component, named, entries.get(dir))?;
        let kept = self.ties().reason_to_keep(
            &files,
            dir,
            in_house,
            &vendored.iter().chain(&own).collect::<Vec<_>>(),
        );
        let (family, layout) = self.ties().layout(dir, component, kept.is_some());
        let folder = family.folder(&version);
        let converted = |edited| Converted {
            component: component.to_owned(),
            version: version.clone(),
            from: dir.clone(),
            folder: folder.clone(),
            layout,
            kept: kept.clone(),
            edited,
        };
        let contents: BTreeMap<&RelPath, Content> = vendored
            .iter()
            .chain(&own)
            .filter_map(|file| Some((file, files.read(file).ok()??)))
            .collect();
        let destination = |file: &RelPath| folder.join(file.seen_from(dir).as_str());
        if let Some(clash) = contents.iter().find(|(file, content)| {
            survey.has_code(&folder)
                && survey.files.digest(&destination(file)).ok().flatten() != Some(content.digest())
        }) {
            let hint = format!(
                "give the adopted files another version: `vend adopt {}@VERSION`",
                policy::spec(component, None)
            );
            return Diagnostic::error(format!(
                "{folder} exists already, with other files than {dir}"
            ))
            .at(&destination(clash.0))
            .hint(hint)
            .fail();
        }
        for (file, content) in &contents {
            self.changes
                .put(survey.files, &destination(file), Some(content.clone()))?;
            self.changes
                .put(survey.files, file, kept.as_ref().map(|_| content.clone()))?;
        }

        let is_loaded = |file: &RelPath| {
            !folders::is_generated(file.name())
                && (crate::interface::is_terraform_file(file) || file.name().contains(".tfvars"))
        };
        let left: Vec<RelPath> = survey
            .files
            .walk(dir, &|_| false)?
            .into_iter()
            .filter(|file| is_loaded(file) && !contents.contains_key(file))
            .collect();
        if !left.is_empty() {
            self.project.observer.notice(
                Diagnostic::warning(format!(
                    "git ignores {}, which Terraform reads, so they stay behind",
                    list(left)
                ))
                .hint(format!("copy them to {folder} if a plan needs them")),
            );
        }

        let mut edited = Vec::new();
        if in_house {
            entries = [(dir.clone(), frozen(dir, component, &contents))].into();
        } else {
            let retarget = Retarget {
                dir,
                family: &family,
                version: &version,
                keep_old: kept.is_some(),
                is_other: &is_other,
            };
            let edits = manifest::retarget(
                &self.changes.over(survey.files),
                &survey.manifests.packages,
                &retarget,
            )?;
            self.changes.extend(edits);
            self.moved
                .extend(entries.keys().map(|path| (path.clone(), destination(path))));
        }
        for (path, mut entry) in entries {
            for (name, digest) in &mut entry.files {
                if let Some(actual) = contents
                    .get(&path.join(name.as_str()))
                    .map(Content::digest)
                    .filter(|actual| actual != digest)
                {
                    *digest = actual;
                    entry.edited.push(name.clone());
                }
            }
            edited.extend(
                entry
                    .edited
                    .iter()
                    .map(|name| destination(&path.join(name.as_str()))),
            );
            match kept.is_some() && !in_house {
                true => self.lock.targets.insert(path.clone(), entry.clone()),
                false => self.lock.targets.remove(&path),
            };
            entry.version = (path == *dir).then(|| version.clone());
            self.lock.targets.insert(destination(&path), entry);
        }
        if !edited.is_empty() {
            let warning = Diagnostic::warning(format!(
                "{component} has local edits to vendored files; {version} keeps them, but later \
                 versions will not have them"
            ));
            self.project.observer.notice(
                warning
                    .details(edited.iter().map(|file| format!("edited: {file}")))
                    .hint(
                        "move each edit into an `_override.tf` file, which follows into every \
                         version",
                    ),
            );
        }
        Ok(converted(edited))
    }

    fn version(
        &self,
        component: &str,
        named: Option<&Version>,
        entry: Option<&LockedTarget>,
    ) -> Result<Version> {
        let lead = entry.and_then(|entry| entry.sources.first());
        let source = lead.and_then(|lead| Source::parse(&lead.source).ok());
        let reference = source.as_ref().and_then(|source| {
            if let Origin::Git { reference, .. } = &source.origin {
                reference.as_deref()
            } else {
                None
            }
        });
        let is_local = source.as_ref().is_none_or(Source::is_local);
        let in_use = lead.and_then(|lead| {
            lead.version.as_ref().filter(|version| {
                is_local
                    || lead
                        .source
                        .contains(version.as_str().trim_start_matches('v'))
            })
        });
        let known = in_use.map(Version::as_str).or(reference);
        let spec = policy::spec(component, None);
        match (known, named) {
            (Some(known), Some(named)) if known != named.as_str() && !is_local => {
                Diagnostic::error(format!("{component} is vendored at {known}, not {named}"))
                    .hint(format!(
                        "run `vend adopt {spec}`, then `vend pull {spec}@{named}`"
                    ))
                    .fail()
            }
            (_, Some(named)) => Ok(named.clone()),
            (Some(known), None) => Version::checked(known),
            (None, None) if is_local => Ok(Version::new(FIRST_VERSION)),
            (None, None) => {
                Diagnostic::error(format!("the source of {component} names no version"))
                    .hint(
                        "add `?ref={{.Version}}` to it, with the tag or commit that you run as \
                         `version`",
                    )
                    .fail()
            }
        }
    }

    fn ties(&self) -> Ties<'_> {
        Ties {
            survey: self.survey,
            references: &self.references,
            stack_reads: &self.stack_reads,
        }
    }

    /// The changes and the new lock, once the edited manifests are seen to declare exactly what was
    /// locked.
    pub fn finish(mut self) -> Result<(ChangeSet, Lock)> {
        if self.moved.is_empty() {
            return Ok((self.changes, self.lock));
        }
        let edited = self.changes.over(self.survey.files);
        let manifests = crate::manifest::Manifests::load(
            &edited,
            &self.project.layout(),
            &Lock::load(&edited, Conflicts::Refuse)?,
        )?;
        let renderer = crate::manifest::target::Renderer {
            files: &edited,
            layout: self.project.layout(),
            require_supported: crate::fetch::require_supported,
        };
        for (old, new) in &self.moved {
            let Some(entry) = self.lock.targets.get_mut(new) else {
                continue;
            };
            let version = entry.version.clone().or(entry.sources[0].version.clone());
            let rendered = manifests
                .packages
                .iter()
                .enumerate()
                .filter_map(|(rank, package)| {
                    let version = package
                        .range()
                        .and(version.as_ref())
                        .map_or(package.written_version(), Version::as_str);
                    renderer.render(package, rank, version).ok()
                });
            let parts: Vec<Part> = rendered
                .filter(|target| target.path == *new)
                .flat_map(|target| target.parts)
                .collect();
            if parts.len() != entry.sources.len()
                || entry
                    .sources
                    .iter()
                    .zip(&parts)
                    .any(|(locked, part)| !locked.is_for(part))
            {
                return Diagnostic::error(format!(
                    "cannot rewrite the manifest so that it vendors {old} into {new}"
                ))
                .hint("put `{{.Version}}` in its source and target by hand, then run this again")
                .fail();
            }
            entry
                .sources
                .iter_mut()
                .zip(&parts)
                .for_each(|(locked, part)| locked.version.clone_from(&part.version));
        }
        Ok((self.changes, self.lock))
    }
}

/// The lock entry of code written here. It names the working folder, which no manifest needs to.
fn frozen(dir: &RelPath, component: &str, contents: &BTreeMap<&RelPath, Content>) -> LockedTarget {
    let files: BTreeMap<RelPath, Digest> = contents
        .iter()
        .map(|(file, content)| (file.seen_from(dir), content.digest()))
        .collect();
    let part = Part {
        source: Source::local(&format!("./{dir}")),
        filter: Filter::default(),
        filename: None,
        version: None,
        range: None,
        retry: Default::default(),
        rank: 0,
        location: None,
    };
    LockedTarget {
        component: component.to_owned(),
        version: None,
        sources: vec![LockedSource::new(
            &part,
            Revision::Digest(Digest::of_tree(&files)),
        )],
        edited: Vec::new(),
        files,
    }
}
