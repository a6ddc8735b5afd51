//! Brings folders and the lock in line with their jobs. A version's files never change, and no edit
//! is lost.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;

use super::install::edited;
use super::overlaps::settle_overlaps;
use super::{Action, Job, Locking, Options, Outcome, Pulled, carry};
use crate::fetch::{Fetched, Request, Shape, Want};
use crate::manifest::lock::{LOCK_FILE, Lock, LockedSource, LockedTarget};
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
        let mut outputs: Vec<RelPath> = self
            .survey
            .lock
            .targets
            .keys()
            .cloned()
            .chain(jobs.iter().map(|job| job.target.path.clone()))
            .collect();
        let stale = Error::collect(
            jobs.par_iter()
                .map(|job| self.is_stale(job, &outputs))
                .collect::<Vec<_>>(),
        )?;
        let stale: BTreeSet<&RelPath> = jobs
            .iter()
            .zip(stale)
            .filter(|(_, stale)| *stale)
            .map(|(job, _)| &job.target.path)
            .collect();
        // What one of two nested targets gives up, the other may have to supply.
        let is_entangled = |target: &Target| {
            target.member.is_none()
                && stale
                    .iter()
                    .any(|other| other.is_within(&target.path) || target.path.is_within(other))
        };
        let targets: Vec<&Target> = jobs
            .iter()
            .map(|job| &job.target)
            .filter(|target| stale.contains(&target.path) || is_entangled(target))
            .collect();
        let mut lock = self.survey.lock.clone();
        lock.targets
            .retain(|path, _| !self.is_abandoned(path, jobs));
        for target in targets
            .iter()
            .filter(|target| self.survey.packages(&target.component).next().is_none())
        {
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
        for (built, (entry, own, action)) in built.iter().zip(Error::collect(
            built
                .par_iter()
                .map(|built| self.install(built, &lock))
                .collect::<Vec<_>>(),
        )?) {
            lock.targets.insert(built.target.path.clone(), entry);
            lock.pruned.remove(&built.target.path);
            changes.extend(own);
            actions.insert(&built.target.path, action);
        }
        for built in built.iter().filter(|built| {
            matches!(
                actions[&built.target.path],
                Action::Vendored | Action::Updated
            )
        }) {
            carry::own_files(self.project, self.survey, built.target, &lock, &mut changes)?;
        }
        self.note_ranges(jobs, &mut lock);
        let lock_file = RelPath::new(LOCK_FILE);
        let conflicted = || {
            self.survey
                .files
                .generated_text(&lock_file)
                .is_ok_and(|old| has_conflict_markers(&old))
        };
        if self.options.locking != Locking::Frozen
            && (lock.targets != self.survey.lock.targets || conflicted())
        {
            changes.write(self.survey.files, &lock_file, &lock.print()?)?;
        }
        let pulled = jobs.iter().map(|Job { target, .. }| Pulled {
            component: target.component.clone(),
            version: target.version().cloned(),
            target: target.path.clone(),
            action: actions
                .get(&target.path)
                .copied()
                .unwrap_or(Action::Unchanged),
            files: lock
                .targets
                .get(&target.path)
                .map_or(0, |entry| entry.files.len()),
        });
        Ok(Outcome {
            targets: pulled.collect(),
            changes,
        })
    }

    /// A range that resolves to a folder already vendored must still be locked, or each pull would
    /// resolve it again.
    fn note_ranges(&self, jobs: &[Job], lock: &mut Lock) {
        for job in jobs.iter().filter(|job| job.declared) {
            let sources = lock
                .targets
                .get_mut(&job.target.path)
                .into_iter()
                .flat_map(|entry| &mut entry.sources);
            sources
                .zip(&job.target.parts)
                .for_each(|(locked, part)| locked.range.clone_from(&part.range));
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

    fn entry(&self, target: &Target) -> Option<&LockedTarget> {
        self.survey.lock.targets.get(&target.path)
    }

    fn request<'r>(&self, target: &Target, part: &'r Part, outputs: &'r [RelPath]) -> Request<'r> {
        let sources = self.entry(target).map(|entry| &entry.sources).or(self
            .survey
            .lock
            .pruned
            .get(&target.path)
            .map(|pruned| &pruned.sources));
        let locked = sources.and_then(|sources| {
            sources
                .iter()
                .find(|locked| locked.names(&part.source))?
                .revision()
        });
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
                let message = format!(
                    "the lock does not have {} as the manifest and pins now ask for it",
                    target.label()
                );
                return Diagnostic::error(message)
                    .or_at(target.location())
                    .hint("run `vend pull` without `--frozen`, and commit the lock")
                    .fail();
            }
            return Ok(true);
        };
        let drift = entry.drift(self.survey.files, &target.path)?;
        if !drift.changed.is_empty() && !self.options.force {
            return edited(target, &drift.changed).hints(drift.hint()).fail();
        }
        if !drift.is_clean()
            || (self.options.locking == Locking::Refresh
                && (target.member.is_none()
                    || target.parts.iter().any(|part| !part.source.is_local())))
        {
            return Ok(true);
        }
        let mut local = target
            .parts
            .iter()
            .zip(&entry.sources)
            .filter(|(part, _)| part.source.is_local() && job.declared);
        let changed = local.find(|(part, locked)| {
            self.project
                .fetcher()
                .fetch(&self.request(target, part, outputs))
                .ok()
                .map(|fetched| fetched.revision)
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

    /// A version folder may get other files only on request, and only while no stage has ever run
    /// it.
    pub(super) fn may_replace(&self, target: &Target) -> Result<bool> {
        let asked = self.options.force
            || (self.options.locking == Locking::Refresh
                && !target.parts.iter().any(Part::is_release));
        if !asked
            || !self.survey.stacks.unreadable.is_empty()
            || self.survey.pinned_folders().contains(&target.path)
        {
            return Ok(false);
        }
        let ledgers = self.project.ledgers(
            self.survey,
            &self.project.records(self.survey.files)?,
            &self.project.past(),
        );
        Ok(!ledgers
            .get(&target.component)
            .is_some_and(|ledger| ledger.versions().any(|ran| Some(ran) == target.version())))
    }

    pub fn build<'t>(&self, targets: &[&'t Target], outputs: &[RelPath]) -> Result<Vec<Built<'t>>> {
        let parts: Vec<(&Target, &Part)> = targets
            .iter()
            .flat_map(|target| target.parts.iter().map(move |part| (*target, part)))
            .collect();
        let requests: Vec<Request<'_>> = parts
            .iter()
            .map(|(target, part)| self.request(target, part, outputs))
            .collect();
        let mut reported = BTreeSet::new();
        let results = self
            .project
            .fetcher()
            .fetch_all(&requests)
            .into_iter()
            .zip(&parts)
            .filter_map(|(result, (_, part))| {
                match result {
                    // One unreachable remote is one problem, however many targets use it.
                    Err(error) if !reported.insert(error.message().to_owned()) => None,
                    result => Some(result.map_err(|error| error.or_at(part.location.clone()))),
                }
            });
        let mut fetched = Error::collect(results)?.into_iter();
        let built = targets.iter().map(|target| {
            let mut built = Built {
                target,
                sources: Vec::new(),
                files: BTreeMap::new(),
            };
            for (
                part,
                Fetched {
                    files,
                    revision,
                    moved_to,
                },
            ) in target.parts.iter().zip(&mut fetched)
            {
                if let Some(now) = moved_to {
                    let moved = Diagnostic::warning(format!(
                        "TAG MOVED: {} is no longer what was locked for {}",
                        part.source,
                        target.label()
                    ));
                    let details = [
                        format!("locked: {revision} (kept)"),
                        format!("now:    {now} (not installed)"),
                    ];
                    self.project.observer.notice(
                        moved
                            .or_at(part.location.clone())
                            .details(details)
                            .hint("ask the source's owner why; new content needs a new version"),
                    );
                }
                built.sources.push(LockedSource::new(part, revision));
                built.files.extend(
                    files
                        .into_iter()
                        .map(|(path, content)| (path, (part.rank, content))),
                );
            }
            built
        });
        Ok(built.collect())
    }
}

impl Built<'_> {
    pub fn entry(&self) -> LockedTarget {
        let files: BTreeMap<RelPath, Digest> = self
            .files
            .iter()
            .map(|(name, (_, content))| (name.clone(), content.digest()))
            .collect();
        LockedTarget {
            component: self.target.component.clone(),
            version: self.target.version().cloned(),
            sources: self.sources.clone(),
            edited: Vec::new(),
            files,
        }
    }
}
