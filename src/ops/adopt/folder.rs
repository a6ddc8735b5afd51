//! Turns an unversioned folder into a component's first version folder.

use std::collections::BTreeMap;

use super::hazards;
use super::layout::Ties;
use super::manifest::{self, Retarget};
use super::vendored::Vendored;
use crate::manifest::Manifests;
use crate::manifest::lock::{Conflicts, Lock, LockedSource, LockedTarget, Revision};
use crate::manifest::target::Part;
use crate::model::source::Origin;
use crate::model::{
    ChangeSet, ComponentId, Content, Diagnostic, Digest, Files, RelPath, Result, Source,
    Suggestion, Version, VersionArg,
};
use crate::ops::adopt::Converted;
use crate::policy::own_files;
use crate::project::Snapshot;
use crate::vendoring::carry;

/// The first version of in-house code, unless the user names another.
const FIRST_VERSION: &str = "1.0.0";

/// Files by their path from the project's root.
type Contents = BTreeMap<RelPath, Content>;

/// Converts folders one after another, gathering the changes and the new lock.
pub struct Converter<'a> {
    snapshot: &'a Snapshot<'a>,
    vendored: Vendored,
    ties: Ties<'a>,
    lock: Lock,
    changes: ChangeSet,
    /// For each new version folder, the old folder that the manifest used to vendor into.
    retargeted: BTreeMap<RelPath, RelPath>,
    /// Why the converted folders would not behave as the old folders do.
    pub hazards: Vec<Diagnostic>,
}

impl<'a> Converter<'a> {
    pub fn new(snapshot: &'a Snapshot<'a>, folders: &[&RelPath]) -> Result<Self> {
        let mut converter = Self {
            snapshot,
            vendored: Vendored::default(),
            ties: Ties::none(snapshot),
            lock: snapshot.lock.clone(),
            changes: ChangeSet::default(),
            retargeted: BTreeMap::new(),
            hazards: Vec::new(),
        };
        if !folders.is_empty() {
            converter.vendored = Vendored::fetch(snapshot, folders)?;
            converter.ties = Ties::find(snapshot, &converter.vendored.absent.over(snapshot.files))?;
        }
        Ok(converter)
    }

    pub fn convert(
        &mut self,
        dir: &RelPath,
        component: &ComponentId,
        named: Option<&Version>,
    ) -> Result<Converted> {
        let snapshot = self.snapshot;
        require_inside(dir, component)?;
        let pinned = snapshot.stacks.pinned_folders();
        // A folder inside this one that stacks run from is another component, unless this one's
        // source brings it.
        let is_other = |path: &RelPath| {
            path != dir
                && path.is_within(dir)
                && (pinned.contains(path) || snapshot.stacks.families.classify(path).is_some())
        };
        let mut locked = self.vendored.locked.clone();
        locked.retain(|path, _| path.is_within(dir) && !is_other(path));
        let files = self.vendored.absent.over(snapshot.files);
        let paths = self.files_of(&files, dir, &locked, &is_other)?;
        if paths.is_empty() {
            return Diagnostic::error(format!(
                "the folder of {component} is missing, and no manifest supplies it"
            ))
            .at(dir)
            .hint("create or vendor it first")
            .fail();
        }
        let contents: Contents = paths
            .iter()
            .filter_map(|path| Some((path.clone(), files.read(path).ok()??)))
            .collect();
        let in_house = !locked.contains_key(dir);
        let version = first_version(component, named, locked.get(dir))?;
        let kept = if in_house {
            Some(format!(
                "that folder is the working folder, which `{}` copies into a version",
                Suggestion::Pull(component, VersionArg::Placeholder)
            ))
        } else {
            self.ties.reason_to_keep(&files, dir, &paths)
        };
        let (family, layout) = self.ties.layout(dir, component, kept.is_some());
        let mut converted = Converted {
            component: component.clone(),
            folder: family.folder(&version),
            version,
            from: dir.clone(),
            layout,
            kept,
            edited: Vec::new(),
            patch: None,
            copies: Vec::new(),
            published: locked
                .get(dir)
                .filter(|locked| locked.edited.is_empty())
                .map(|locked| locked.files.clone()),
        };
        self.move_files(&converted, &contents)?;
        self.move_backend(&converted)?;
        let ignored = hazards::ignored_files(snapshot, &converted, &contents, locked.get(dir))?;
        self.hazards.extend(ignored);

        let keep_old = converted.kept.is_some() && !in_house;
        if in_house {
            locked = [(dir.clone(), frozen(dir, component, &contents))].into();
        } else {
            let retarget = Retarget {
                dir,
                family: &family,
                version: &converted.version,
                keep_old,
                is_other: &is_other,
            };
            let edits = manifest::retarget(
                &self.changes.over(snapshot.files),
                &snapshot.manifests.packages,
                &retarget,
            )?;
            self.changes.extend(edits);
            self.retargeted.extend(
                locked
                    .keys()
                    .map(|old| (converted.destination(old), old.clone())),
            );
        }
        self.lock_folders(&mut converted, locked, &contents, keep_old);
        Ok(converted)
    }

    /// The files that go into the first version: the folder's vendored files, and then the user's
    /// own.
    fn files_of(
        &self,
        files: &dyn Files,
        dir: &RelPath,
        locked: &BTreeMap<RelPath, LockedTarget>,
        is_other: &dyn Fn(&RelPath) -> bool,
    ) -> Result<Vec<RelPath>> {
        let mut vendored = Vec::new();
        for (folder, locked) in locked {
            vendored.extend(locked.files.keys().map(|name| folder.join(name.as_str())));
        }
        let mut own = own_files::list(self.snapshot.project, files, &Lock::default(), dir)?;
        own.retain(|file| {
            !vendored.contains(file) && !file.ancestors().any(|folder| is_other(&folder))
        });
        Ok([vendored, own].concat())
    }

    fn move_files(&mut self, converted: &Converted, contents: &Contents) -> Result<()> {
        let files = self.snapshot.files;
        let Converted {
            component,
            from,
            folder,
            ..
        } = converted;
        if self.snapshot.has_code(folder) {
            for (file, content) in contents {
                let destination = converted.destination(file);
                if files.digest(&destination).ok().flatten() != Some(content.digest()) {
                    let hint = format!(
                        "give the adopted files another version: `{}`",
                        Suggestion::Adopt(component, VersionArg::Placeholder)
                    );
                    return Diagnostic::error(format!(
                        "{folder} exists already, with other files than {from}"
                    ))
                    .at(&destination)
                    .hint(hint)
                    .fail();
                }
            }
        }
        for (file, content) in contents {
            self.changes
                .put(files, &converted.destination(file), Some(content.clone()))?;
            self.changes.put(
                files,
                file,
                converted.kept.is_some().then(|| content.clone()),
            )?;
        }
        Ok(())
    }

    fn move_backend(&mut self, converted: &Converted) -> Result<()> {
        let files = self.snapshot.files;
        if let Some((file, backend)) = carry::backend(self.snapshot, &converted.from)? {
            self.changes
                .put(files, &converted.destination(&file), Some(backend.clone()))?;
            self.changes
                .put(files, &file, converted.kept.is_some().then_some(backend))?;
        }
        Ok(())
    }

    /// Locks the new folders with their files as they are, local edits included.
    fn lock_folders(
        &mut self,
        converted: &mut Converted,
        folders: BTreeMap<RelPath, LockedTarget>,
        contents: &Contents,
        keep_old: bool,
    ) {
        for (old, mut locked) in folders {
            let as_locked = locked.clone();
            for (name, digest) in &mut locked.files {
                if let Some(actual) = contents.get(&old.join(name.as_str())).map(Content::digest)
                    && actual != *digest
                    && !as_locked.holds(self.snapshot.files, &old, name)
                {
                    *digest = actual;
                    locked.edited.push(name.clone());
                }
            }
            let new = converted.destination(&old);
            converted
                .edited
                .extend(locked.edited.iter().map(|name| new.join(name.as_str())));
            if keep_old {
                self.lock.targets.insert(old.clone(), locked.clone());
            } else {
                self.lock.targets.remove(&old);
            }
            locked.version = (old == converted.from).then(|| converted.version.clone());
            self.lock.targets.insert(new, locked);
        }
    }

    /// Checks that the edited manifests declare exactly what was locked, and returns the changes
    /// and the new lock.
    pub fn finish(mut self) -> Result<(ChangeSet, Lock)> {
        if self.retargeted.is_empty() {
            return Ok((self.changes, self.lock));
        }
        let project = self.snapshot.project;
        let edited = self.changes.over(self.snapshot.files);
        let manifests = Manifests::load(
            &edited,
            &project.layout(),
            &Lock::load(&edited, Conflicts::Refuse)?,
        )?;
        let renderer = project.renderer(&edited);
        for (new, old) in &self.retargeted {
            let Some(locked) = self.lock.targets.get_mut(new) else {
                continue;
            };
            let adopted = locked.version.clone().or(locked.sources[0].version.clone());
            let mut parts = Vec::new();
            for (rank, package) in manifests.packages.iter().enumerate() {
                let version = package
                    .range()
                    .and(adopted.as_ref())
                    .map_or(package.written_version(), Version::as_str);
                if let Ok(target) = renderer.render(package, rank, version)
                    && target.path == *new
                {
                    parts.extend(target.parts);
                }
            }
            if parts.len() != locked.sources.len()
                || locked
                    .sources
                    .iter()
                    .zip(&parts)
                    .any(|(source, part)| !source.is_for(part))
            {
                return Diagnostic::error(format!(
                    "cannot rewrite the manifest so that it vendors {old} into {new}"
                ))
                .hint("put `{{.Version}}` in its source and target by hand, then run this again")
                .fail();
            }
            for (source, part) in locked.sources.iter_mut().zip(parts) {
                source.version = part.version;
            }
        }
        Ok((self.changes, self.lock))
    }
}

fn require_inside(dir: &RelPath, component: &ComponentId) -> Result<()> {
    if !dir.is_outside() {
        return Ok(());
    }
    Diagnostic::error(format!("the folder of {component} is outside the project"))
        .at(dir)
        .hint("put vend.yaml in a folder that holds both the stacks and the components")
        .fail()
}

/// The version to adopt a folder as. Vendored code keeps the version that its source gave it. The
/// user may choose a version only for local code.
fn first_version(
    component: &ComponentId,
    named: Option<&Version>,
    locked: Option<&LockedTarget>,
) -> Result<Version> {
    let lead = locked.and_then(|locked| locked.sources.first());
    let source = lead.and_then(|lead| Source::parse(&lead.source).ok());
    let is_local = source.as_ref().is_none_or(Source::is_local);
    let reference = match source.as_ref().map(|source| &source.origin) {
        Some(Origin::Git { reference, .. }) => reference.as_deref(),
        _ => None,
    };
    let in_use = lead.and_then(|lead| {
        lead.version.as_ref().filter(|version| {
            is_local
                || lead
                    .source
                    .contains(version.as_str().trim_start_matches('v'))
        })
    });

    match (in_use.map(Version::as_str).or(reference), named) {
        (Some(known), Some(named)) if known != named.as_str() && !is_local => {
            Diagnostic::error(format!("{component} is vendored at {known}, not {named}"))
                .hint(format!(
                    "run `{}`, then `{}`",
                    Suggestion::Adopt(component, VersionArg::Omitted),
                    Suggestion::Pull(component, named.into())
                ))
                .fail()
        }
        (_, Some(named)) => Ok(named.clone()),
        (Some(known), None) => Version::checked(known),
        (None, None) if is_local => Ok(Version::new(FIRST_VERSION)),
        (None, None) => Diagnostic::error(format!("the source of {component} names no version"))
            .hint("add `?ref={{.Version}}` to it, with the tag or commit that you run as `version`")
            .fail(),
    }
}

/// The lock entry for the first version of in-house code. Its source is the working folder, so the
/// component needs no manifest.
fn frozen(dir: &RelPath, component: &ComponentId, contents: &Contents) -> LockedTarget {
    let files: BTreeMap<RelPath, Digest> = contents
        .iter()
        .map(|(file, content)| (file.seen_from(dir), content.digest()))
        .collect();
    let part = Part::whole(Source::local(&format!("./{dir}")));
    let source = LockedSource::new(&part, Revision::Digest(Digest::of_tree(&files)));
    LockedTarget::new(component, None, vec![source], files)
}
