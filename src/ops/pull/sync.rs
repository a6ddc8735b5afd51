//! Brings folders and the lock in line with their jobs. A version's files never change, and no edit is lost.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;

use super::{Action, Job, Locking, Options, Outcome, Pulled, carry};
use crate::fetch::{Fetched, Request, Shape, Want};
use crate::history::Records;
use crate::manifest::lock::{Entry, LOCK_FILE, Lock, LockedSource};
use crate::manifest::target::{Part, Target};
use crate::model::files::has_conflict_markers;
use crate::model::{ChangeSet, Content, Diagnostic, Digest, Error, RelPath, Result};
use crate::ops::survey::Survey;
use crate::ops::{Project, folders};
use crate::policy;

pub struct Sync<'a> {
    pub project: &'a Project<'a>,
    pub survey: &'a Survey<'a>,
    pub options: Options,
}

/// A target with its sources fetched.
pub struct Built<'a> {
    pub target: &'a Target,
    sources: Vec<LockedSource>,
    /// Each file with the rank of the part that gave it.
    pub files: BTreeMap<RelPath, (usize, Content)>,
}

impl Sync<'_> {
    pub fn run(&self, jobs: &[Job]) -> Result<Outcome> {
        let mut outputs: Vec<RelPath> =
            self.survey.lock.targets.keys().cloned().chain(jobs.iter().map(|job| job.target.path.clone())).collect();
        let stale = Error::collect(jobs.par_iter().map(|job| self.is_stale(job, &outputs)).collect::<Vec<_>>())?;
        let stale: BTreeSet<&RelPath> =
            jobs.iter().zip(stale).filter(|(_, stale)| *stale).map(|(job, _)| &job.target.path).collect();
        // What one of two nested targets gives up, the other may have to supply.
        let is_entangled = |target: &Target| {
            target.member.is_none()
                && stale.iter().any(|other| other.is_within(&target.path) || target.path.is_within(other))
        };
        let targets: Vec<&Target> = jobs
            .iter()
            .map(|job| &job.target)
            .filter(|target| stale.contains(&target.path) || is_entangled(target))
            .collect();
        let mut lock = self.survey.lock.clone();
        lock.targets.retain(|path, _| !self.is_abandoned(path, jobs));
        for target in targets.iter().filter(|target| self.survey.packages(&target.component).next().is_none()) {
            for part in target.parts.iter().filter(|part| part.source.is_local()) {
                outputs.extend(folders::leavings(
                    self.project,
                    self.survey.files,
                    &RelPath::new(&part.source.to_string()),
                )?);
            }
        }
        let mut built = self.build(&targets, &outputs)?;
        settle_overlaps(&mut built, &mut lock, jobs);

        let mut changes = ChangeSet::default();
        let mut actions = BTreeMap::new();
        for (built, (entry, own, action)) in built
            .iter()
            .zip(Error::collect(built.par_iter().map(|built| self.install(built, &lock)).collect::<Vec<_>>())?)
        {
            lock.targets.insert(built.target.path.clone(), entry);
            lock.pruned.remove(&built.target.path);
            changes.extend(own);
            actions.insert(&built.target.path, action);
        }
        for built in
            built.iter().filter(|built| matches!(actions[&built.target.path], Action::Vendored | Action::Updated))
        {
            carry::own_files(self.project, self.survey, built.target, &lock, &mut changes)?;
        }
        self.note_ranges(jobs, &mut lock);
        let lock_file = RelPath::new(LOCK_FILE);
        let conflicted = || {
            self.survey
                .files
                .read(&lock_file)
                .ok()
                .flatten()
                .is_some_and(|old| has_conflict_markers(&String::from_utf8_lossy(&old.bytes)))
        };
        if self.options.locking != Locking::Frozen && (lock.targets != self.survey.lock.targets || conflicted()) {
            changes.write(self.survey.files, &lock_file, &lock.print()?)?;
        }
        let pulled = jobs.iter().map(|Job { target, .. }| Pulled {
            component: target.component.clone(),
            version: target.version().cloned(),
            target: target.path.clone(),
            action: actions.get(&target.path).copied().unwrap_or(Action::Unchanged),
            files: lock.targets.get(&target.path).map_or(0, |entry| entry.files.len()),
        });
        Ok(Outcome { targets: pulled.collect(), changes })
    }

    /// A range that resolves to a folder already vendored must still be locked, or each pull would resolve it again.
    fn note_ranges(&self, jobs: &[Job], lock: &mut Lock) {
        for job in jobs.iter().filter(|job| job.declared) {
            let sources = lock.targets.get_mut(&job.target.path).into_iter().flat_map(|entry| &mut entry.sources);
            sources.zip(&job.target.parts).for_each(|(locked, part)| locked.range.clone_from(&part.range));
        }
    }

    /// Whether both a target's source and its folder have been removed by hand.
    fn is_abandoned(&self, path: &RelPath, jobs: &[Job]) -> bool {
        let (survey, entry) = (self.survey, &self.survey.lock.targets[path]);
        entry.version.is_none()
            && jobs.iter().all(|job| job.target.path != *path)
            && survey.packages(&entry.component).next().is_none()
            && survey.files.kind(path).is_none()
    }

    fn entry(&self, target: &Target) -> Option<&Entry> {
        self.survey.lock.targets.get(&target.path)
    }

    fn request<'r>(&self, target: &Target, part: &'r Part, outputs: &'r [RelPath]) -> Request<'r> {
        let sources = self.entry(target).map(|entry| &entry.sources).or(self
            .survey
            .lock
            .pruned
            .get(&target.path)
            .map(|pruned| &pruned.sources));
        let locked = sources.and_then(|sources| sources.iter().find(|locked| locked.names(&part.source))?.revision());
        let want = match (locked, self.options.locking) {
            (Some(revision), Locking::Refresh) => Want::Refreshed(revision),
            (Some(revision), _) => Want::Locked(revision),
            (None, Locking::PreferCache) => Want::Cached,
            (None, _) => Want::Latest,
        };
        let shape = part.filename.as_ref().map_or(Shape::Folder, Shape::File);
        Request {
            source: &part.source,
            filter: &part.filter,
            shape,
            want,
            is_release: part.is_release(),
            retry: part.retry,
            outputs,
        }
    }

    /// Whether a target needs its sources. Deciding takes no network and no child process.
    fn is_stale(&self, job: &Job, outputs: &[RelPath]) -> Result<bool> {
        let target = &job.target;
        let Some(entry) = self.entry(target).filter(|entry| entry.is_for(target)) else {
            if self.options.locking == Locking::Frozen {
                let message =
                    format!("the lock does not have {} as the manifest and pins now ask for it", target.label());
                return Diagnostic::error(message)
                    .or_at(target.location())
                    .hint("run `vend pull` without `--frozen`, and commit the lock")
                    .fail();
            }
            return Ok(true);
        };
        let drift = entry.drift(self.survey.files, &target.path)?;
        if !drift.changed.is_empty() && !self.options.force {
            return edited(target, &drift.changed).fail();
        }
        if !drift.is_clean()
            || (self.options.locking == Locking::Refresh
                && (target.member.is_none() || target.parts.iter().any(|part| !part.source.is_local())))
        {
            return Ok(true);
        }
        let mut local =
            target.parts.iter().zip(&entry.sources).filter(|(part, _)| part.source.is_local() && job.declared);
        let changed = local.find(|(part, locked)| {
            self.project.fetcher().fetch(&self.request(target, part, outputs)).ok().map(|fetched| fetched.revision)
                != locked.revision()
        });
        match changed {
            Some((part, _)) if target.member.is_some() && !self.may_replace(target)? => {
                let hint = format!(
                    "to vendor its files as they are now, run `vend pull {}@NEW_VERSION`",
                    policy::spec(&target.component, None)
                );
                self.project.observer.notice(
                    Diagnostic::note(format!(
                        "{} has changed since {} was vendored, which stays as it is",
                        part.source,
                        target.label()
                    ))
                    .hint(hint),
                );
                Ok(false)
            }
            changed => Ok(changed.is_some()),
        }
    }

    /// A version folder may get other files only on request, and only while no stage has ever run it.
    fn may_replace(&self, target: &Target) -> Result<bool> {
        let asked = self.options.force
            || (self.options.locking == Locking::Refresh && !target.parts.iter().any(Part::is_release));
        if !asked || !self.survey.stacks.gaps.is_empty() || self.survey.pinned_folders().contains(&target.path) {
            return Ok(false);
        }
        let ledgers = self.project.ledgers(self.survey, &Records::load(self.survey.files)?, &self.project.past());
        Ok(!ledgers
            .get(&target.component)
            .is_some_and(|ledger| ledger.versions().any(|ran| Some(ran) == target.version())))
    }

    pub fn build<'t>(&self, targets: &[&'t Target], outputs: &[RelPath]) -> Result<Vec<Built<'t>>> {
        let parts: Vec<(&Target, &Part)> =
            targets.iter().flat_map(|target| target.parts.iter().map(move |part| (*target, part))).collect();
        let requests: Vec<Request<'_>> =
            parts.iter().map(|(target, part)| self.request(target, part, outputs)).collect();
        let mut reported = BTreeSet::new();
        let results =
            self.project.fetcher().fetch_all(&requests).into_iter().zip(&parts).filter_map(|(result, (_, part))| {
                match result {
                    // One unreachable remote is one problem, however many targets use it.
                    Err(error) if !reported.insert(error.message().to_owned()) => None,
                    result => Some(result.map_err(|error| error.or_at(part.location.clone()))),
                }
            });
        let mut fetched = Error::collect(results)?.into_iter();
        let built = targets.iter().map(|target| {
            let mut built = Built { target, sources: Vec::new(), files: BTreeMap::new() };
            for (part, Fetched { files, revision, moved_to }) in target.parts.iter().zip(&mut fetched) {
                if let Some(now) = moved_to {
                    let moved = Diagnostic::warning(format!(
                        "TAG MOVED: {} is no longer what was locked for {}",
                        part.source,
                        target.label()
                    ));
                    let details = [format!("locked: {revision} (kept)"), format!("now:    {now} (not installed)")];
                    self.project.observer.notice(
                        moved
                            .or_at(part.location.clone())
                            .details(details)
                            .hint("ask the source's owner why; new content needs a new version"),
                    );
                }
                built.sources.push(LockedSource::new(part, revision));
                built.files.extend(files.into_iter().map(|(path, content)| (path, (part.rank, content))));
            }
            built
        });
        Ok(built.collect())
    }

    /// The target's new lock entry, and the changes that make its folder match.
    fn install(&self, built: &Built<'_>, lock: &Lock) -> Result<(Entry, ChangeSet, Action)> {
        let (target, files) = (built.target, self.survey.files);
        let old = lock.targets.get(&target.path);
        let mut entry = built.entry();
        if lock.pruned.get(&target.path).is_some_and(|pruned| pruned.digest != entry.digest())
            && !self.may_replace(target)?
        {
            return would_change(target, std::iter::empty()).fail();
        }
        let is_fixed = |old: &&Entry| old.version.is_some() || self.options.locking == Locking::Frozen;
        if let Some(old) = old.filter(is_fixed).filter(|old| old.files != entry.files) {
            let differs =
                |name: &&RelPath| !old.edited.contains(name) && old.files.get(*name) != entry.files.get(*name);
            let lost: Vec<&RelPath> = old.files.keys().filter(differs).collect();
            let added: Vec<&RelPath> = entry.files.keys().filter(|name| !old.files.contains_key(*name)).collect();
            if lost.is_empty() && (added.is_empty() || old.sources == entry.sources) {
                entry = Entry { sources: entry.sources, ..old.clone() };
            } else if self.options.locking == Locking::Frozen || !self.may_replace(target)? {
                if self.options.locking != Locking::Refresh
                    || !old.is_for(target)
                    || !old.drift(files, &target.path)?.is_clean()
                {
                    return would_change(target, lost.into_iter().chain(added)).fail();
                }
                let kept = Diagnostic::warning(format!(
                    "the source of {} has moved on, but a version that has been pinned stays as it is",
                    target.label()
                ));
                self.project
                    .observer
                    .notice(kept.or_at(target.location()).hint("vendor the new files under a tag or commit"));
                return Ok((old.clone(), ChangeSet::default(), Action::Unchanged));
            }
        }

        let mut changes = ChangeSet::default();
        let (mut edits, mut strangers) = (Vec::new(), Vec::new());
        let filters_changed = old.is_some_and(|old| {
            !old.sources.iter().map(LockedSource::filter).eq(target.parts.iter().map(|part| part.filter.clone()))
        });
        let is_new_folder = files.kind(&target.path).is_none();
        let names: BTreeSet<&RelPath> = entry.files.keys().chain(old.iter().flat_map(|old| old.files.keys())).collect();
        for name in names {
            let path = target.path.join(name.as_str());
            let (wanted, locked) = (entry.files.get(name), old.and_then(|old| old.files.get(name)));
            let content = built.files.get(name).filter(|_| wanted.is_some()).map(|(_, content)| content.clone());
            let on_disk = if is_new_folder { None } else { files.digest(&path)? };
            match (on_disk.as_ref(), content) {
                (on_disk, _) if on_disk == wanted => {}
                _ if entry.edited.contains(name) => {
                    return Diagnostic::error(format!(
                        "{} was adopted with local edits to this file, which its source does not have",
                        target.label()
                    ))
                    .at(&path)
                    .hint("restore it from git")
                    .fail();
                }
                (None, Some(content)) => changes.create(path, content),
                // Excluding an edited file is how it becomes the user's own.
                (on_disk, None) if on_disk != locked && filters_changed => {}
                (on_disk, content) if on_disk == locked || self.options.force => changes.put(files, &path, content)?,
                _ if locked.is_some() => edits.push(path),
                _ => strangers.push(path),
            }
        }
        Error::unless_empty(
            [
                (!edits.is_empty()).then(|| edited(target, &edits)),
                (!strangers.is_empty()).then(|| in_the_way(target, &strangers)),
            ]
            .into_iter()
            .flatten(),
        )?;
        let action = match old {
            None if changes.is_empty() => Action::TakenOver,
            None => Action::Vendored,
            Some(old) if old.files != entry.files => Action::Updated,
            Some(_) if changes.is_empty() => Action::Unchanged,
            Some(_) => Action::Restored,
        };
        Ok((entry, changes, action))
    }
}

impl Built<'_> {
    pub fn entry(&self) -> Entry {
        let files: BTreeMap<RelPath, Digest> =
            self.files.iter().map(|(name, (_, content))| (name.clone(), content.digest())).collect();
        Entry {
            component: self.target.component.clone(),
            version: self.target.version().cloned(),
            sources: self.sources.clone(),
            edited: Vec::new(),
            files,
        }
    }
}

/// Where one target lies inside another, each file gets one owner: the later in the manifests.
fn settle_overlaps(built: &mut [Built<'_>], lock: &mut Lock, jobs: &[Job]) {
    let all: BTreeSet<RelPath> =
        lock.targets.keys().chain(built.iter().map(|built| &built.target.path)).cloned().collect();
    let outer_of = |path: &RelPath| {
        std::iter::once(RelPath::root())
            .chain(path.ancestors())
            .filter(|dir| dir != path && all.contains(dir))
            .collect::<Vec<_>>()
    };
    let nested: BTreeSet<RelPath> = all
        .iter()
        .filter(|path| !outer_of(path).is_empty())
        .flat_map(|path| outer_of(path).into_iter().chain([path.clone()]))
        .collect();
    let mut claims: BTreeMap<RelPath, Vec<(Option<usize>, RelPath)>> = BTreeMap::new();
    for dir in &nested {
        let ranked: Vec<(&RelPath, Option<usize>)> = match built.iter().find(|built| built.target.path == *dir) {
            // A file that it held and no longer has is the weakest claim, which hands the file on.
            Some(built) => {
                let dropped = lock
                    .targets
                    .get(dir)
                    .into_iter()
                    .flat_map(|entry| entry.files.keys())
                    .filter(|name| !built.files.contains_key(*name));
                built
                    .files
                    .iter()
                    .map(|(name, (rank, _))| (name, Some(*rank)))
                    .chain(dropped.map(|name| (name, None)))
                    .collect()
            }
            None => {
                let entry = &lock.targets[dir];
                let job = jobs.iter().find(|job| job.target.path == *dir && entry.version.is_none());
                let rank = job.and_then(|job| job.target.parts.last()).map_or(usize::MAX, |part| part.rank);
                entry.files.keys().map(|name| (name, Some(rank))).collect()
            }
        };
        ranked
            .into_iter()
            .for_each(|(name, rank)| claims.entry(dir.join(name.as_str())).or_default().push((rank, dir.clone())));
    }
    for (path, mut claimants) in claims.into_iter().filter(|(_, claimants)| claimants.len() > 1) {
        claimants.sort();
        let Some((_, winner)) = claimants.pop() else { continue };
        for (_, loser) in claimants {
            let name = path.seen_from(&loser);
            built
                .iter_mut()
                .filter(|built| built.target.path == loser)
                .for_each(|built| drop(built.files.remove(&name)));
            // The winner takes over the knowledge of what is on disk, so that it may replace the file.
            if let Some(digest) = lock
                .targets
                .get_mut(&loser)
                .filter(|entry| entry.version.is_none())
                .and_then(|entry| entry.files.remove(&name))
            {
                let heir = built.iter().find(|built| built.target.path == winner).map(|built| Entry {
                    files: BTreeMap::new(),
                    version: None,
                    ..built.entry()
                });
                if let Some(heir) = heir {
                    lock.targets.entry(winner.clone()).or_insert(heir).files.insert(path.seen_from(&winner), digest);
                }
            }
        }
    }
}

fn edited(target: &Target, files: &[RelPath]) -> Diagnostic {
    Diagnostic::error(format!("vendored files of {} have been edited", target.label()))
        .at(&target.path)
        .details(files.iter().map(|file| format!("changed: {file}")))
        .hint(
            "keep the edits in a file of your own, such as `main_override.tf`; then `vend pull --force` restores these",
        )
}

fn in_the_way(target: &Target, files: &[RelPath]) -> Diagnostic {
    Diagnostic::error(format!("files that vend did not write differ from the source of {}", target.label()))
        .at(&target.path)
        .details(files.iter().map(|file| format!("differs: {file}")))
        .hint("add those that are yours to `excluded_paths`; `vend pull --force` overwrites the rest")
}

fn would_change<'a>(target: &Target, files: impl Iterator<Item = &'a RelPath>) -> Diagnostic {
    Diagnostic::error(format!(
        "the source of {} now gives other files than were locked, and a version's files never change",
        target.label()
    ))
    .or_at(target.location())
    .details(files.map(|file| format!("differs: {}", target.path.join(file.as_str()))))
    .hint("restore the folder from git or undo the change to the source, and vendor the new files as a new version")
    .hint("if no stack has ever pinned this version, `vend pull --force` replaces it")
}
