//! Reads the history of the pins from git.
//!
//! The result is cached for the last few heads, so only newer commits are read. A long read also
//! saves checkpoints, so that an interrupted read can resume.

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use git2::Oid;
use rayon::prelude::*;

use super::Project;
use super::scan::{Landing, Scan, membership};
use crate::fetch::cache::Histories;
use crate::git::{CommitFiles, Mainline, Repo};
use crate::history::git_history::Commit;
use crate::history::git_history::pull_request_in;
use crate::history::{Completeness, GitHistory};
use crate::model::files::IgnoreRules;
use crate::model::observer::Tally;
use crate::model::{
    Cause, ChangeSet, Content, Diagnostic, Error, Files, Observer, RelPath, Result, Severity,
};
use crate::stacks::Stacks;
use crate::stacks::atmos::Config;
use crate::syntax::glob::{Glob, any_match};

/// How many commits are diffed and parsed in parallel, before they are added to the history one by
/// one.
const COMMITS_AT_ONCE: usize = 128;

/// Reads the history up to HEAD. A rollback must work even if git's history cannot be read, so a
/// failure gives a warning and an empty history that is marked as partial.
pub fn of_head(project: &Project<'_>, today: &Stacks) -> GitHistory {
    read_head(project, today).unwrap_or_else(|error| {
        for problem in error.clone() {
            project
                .observer
                .notice(problem.with_severity(Severity::Warning).detail(
                    "vend uses only the records in .vend/history, so it does not see earlier \
                     edits by hand",
                ));
        }
        let mut failures = error.diagnostics;
        failures.retain(|problem| problem.cause != Cause::Unreachable);
        GitHistory {
            failures,
            ..GitHistory::default()
        }
    })
}

fn read_head(project: &Project<'_>, today: &Stacks) -> Result<GitHistory> {
    let nothing = GitHistory {
        completeness: Completeness::Whole,
        ..GitHistory::default()
    };
    let Some(repo) = project.repo() else {
        return Ok(nothing);
    };
    let Some(head) = repo.head()? else {
        return Ok(nothing);
    };
    let files = repo.files_before_today(head)?;
    let lent = lent_files(project, today, &files)?;
    let line = Mainline::to(repo, head, project.settings.history.branch.as_deref())?;
    let mut history = HistoryReader {
        project,
        repo,
        lent: &lent,
    }
    .read(&line, head, files)?;
    history.is_on_a_branch |= line.is_other_branch_checked_out()?;
    if !line.has_default_branch
        && project
            .settings
            .stages
            .iter()
            .any(|stage| stage.soak.is_some())
    {
        let message = match line.branch_name() {
            Some(branch) => format!("this clone has no branch `{branch}`"),
            None => "cannot tell which branch is the default".to_owned(),
        };
        project.observer.notice(
            Diagnostic::warning(message)
                .detail("so a soak counts from its commit, even if that commit has not been merged")
                .hint("fetch the default branch, and name it as `history.branch` in vend.yaml"),
        );
    }
    if repo.is_shallow()? {
        project.observer.notice(
            Diagnostic::note(
                "this clone is shallow, so older history is known only from the records in \
                 .vend/history",
            )
            .hint("`git fetch --unshallow` gets the rest"),
        );
    }
    if let Some(spot) = history.blind_spots.first() {
        let problem = Diagnostic::warning(format!(
            "{} cannot be read here as it was in earlier commits, so the history is partial",
            spot.stack_path
        ));
        let causes = spot.why.iter().map(|cause| cause.message.clone());
        project.observer.notice(
            problem
                .details(causes)
                .hint("run `vend status` once with the network and all submodules"),
        );
    }
    Ok(history)
}

/// The files that today's stacks read and that no commit has, since git ignores them or they lie
/// outside the repository. Past commits are read with today's copies.
pub fn lent_files(project: &Project<'_>, today: &Stacks, head: &dyn Files) -> Result<ChangeSet> {
    let files = project.files();
    let prefix = project.env.prefix();
    let is_outside = |path: &&RelPath| prefix.join(path.as_str()).is_outside();
    let uncommitted: Vec<RelPath> = today
        .reads
        .iter()
        .filter(|path| !is_outside(path) && head.kind(path).is_none() && files.is_file(path))
        .cloned()
        .collect();
    let mut lent = ChangeSet::default();
    for path in project
        .ignored(&uncommitted)?
        .iter()
        .chain(today.reads.iter().filter(is_outside))
    {
        if let Some(content) = files.read(path)? {
            lent.create(path.clone(), content);
        }
    }
    Ok(lent)
}

/// Reads the history up to any commit.
pub struct HistoryReader<'a> {
    pub project: &'a Project<'a>,
    pub repo: &'a Repo,
    pub lent: &'a ChangeSet,
}

impl<'a> HistoryReader<'a> {
    /// Reads the history up to `head`. `files` are the files of that commit.
    pub fn read(
        &self,
        line: &Mainline<'_>,
        head: Oid,
        files: CommitFiles<'a>,
    ) -> Result<GitHistory> {
        // Deepening a clone changes the past of the same head, so a shallow one is never cached.
        let is_shallow = self.repo.is_shallow()?;
        let submodules = self.repo.submodules()?;
        let mut cache =
            (!is_shallow).then(|| HistoryCache::open(self.project, submodules, line, self.lent));
        let reads = self.repo.guard_reads()?;
        // Walk from the head back to the first commit, or to a commit whose history is cached.
        let mut way = vec![(head, files)];
        let mut known = None;
        while let Some((commit, files)) = way.last() {
            known = cache.as_ref().and_then(|cache| cache.get(*commit));
            if known.is_some() {
                break;
            }
            let Some(before) = line.before(*commit)? else {
                break;
            };
            way.push((before, files.earlier(before)?));
        }
        way.reverse();
        reads.require_complete()?;
        let mut history = match known {
            Some(known) if way.len() == 1 => known,
            known => self.scan(line, &way, known, cache.as_mut())?,
        };
        let ignore = Glob::all(&self.project.settings.ignore)?;
        history
            .blind_spots
            .retain(|spot| !any_match(&ignore, spot.stack_path.as_str()));
        history.completeness = if is_shallow || !history.blind_spots.is_empty() {
            Completeness::Partial
        } else {
            Completeness::Whole
        };
        history.head = Some(head.to_string());
        history.is_on_a_branch = !line.has_landed(head);
        Ok(history)
    }

    /// Reads the commits of `way`, oldest first. `known` is the cached history up to and including
    /// the first of those commits.
    fn scan(
        &self,
        line: &Mainline<'_>,
        way: &[(Oid, CommitFiles<'a>)],
        known: Option<GitHistory>,
        mut cache: Option<&mut HistoryCache<'_>>,
    ) -> Result<GitHistory> {
        let reads = self.repo.guard_reads()?;
        let first = usize::from(known.is_some());
        let unseen: Vec<usize> = (first..way.len()).collect();
        let tally = Tally::new(self.project.observer, "Reading git's history", unseen.len());
        let mut scan = Scan::new(self.project, self.lent, known.unwrap_or_default());
        if let Some((_, files)) = way[..first].last() {
            scan.resume_at(files);
        }
        let head = way.last().map(|(commit, _)| *commit);
        let mut take_in = |landings: &[Landing<'_>]| {
            scan.look_ahead(landings);
            for landing in landings {
                let commit = landing.commit;
                if scan.step(landing)? {
                    scan.add_commit(self.describe(line, commit)?);
                }
                reads.require_complete()?;
                if let Some(cache) = &mut cache
                    && !scan.is_blind()
                {
                    if Some(commit) == head || commit == line.landed {
                        cache.keep(commit, &scan.history());
                    } else {
                        cache.keep_now_and_then(commit, || scan.history());
                    }
                }
                tally.add(1);
            }
            landings.par_iter().map(forget_replaced).collect::<()>();
            Ok::<(), Error>(())
        };
        // Commits are taken in one by one, so the other threads compare the next commits' trees meanwhile.
        let mut landings = Vec::new();
        for places in unseen.chunks(COMMITS_AT_ONCE) {
            let compare = || {
                places
                    .par_iter()
                    .map(|place| landing_at(way, *place))
                    .collect::<Result<_>>()
            };
            let (taken, next) = rayon::join(|| take_in(&landings), compare);
            taken?;
            landings = next?;
        }
        take_in(&landings)?;
        Ok(scan.finish())
    }

    fn describe(&self, line: &Mainline<'_>, commit: Oid) -> Result<Commit> {
        let stored = self.repo.commit(commit)?;
        Ok(Commit {
            id: commit.to_string(),
            subject: stored.subject(),
            time: stored.time,
            author: stored.author,
            has_landed: line.has_landed(commit),
            pull_request: pull_request_in(&stored.message),
            reverted_records: Vec::new(),
        })
    }
}

fn landing_at<'w>(way: &'w [(Oid, CommitFiles<'w>)], place: usize) -> Result<Landing<'w>> {
    let (commit, files) = &way[place];
    let earlier = way[..place].last().map(|(_, files)| files);
    Ok(Landing {
        commit: *commit,
        files,
        earlier,
        changes: files.changed_since(earlier)?,
    })
}

fn forget_replaced(landing: &Landing<'_>) {
    if let Some(earlier) = landing.earlier {
        for changed in &landing.changes {
            earlier.forget(&changed.path);
        }
    }
}

/// The version of the cache's format. Raise this number whenever a change to vend would read the
/// same commits differently.
const READER: u32 = 12;
/// An interrupted read loses about this much of its work.
const BETWEEN_CHECKPOINTS: Duration = Duration::from_secs(1);
/// With a large history, checkpoints are spaced out so that saving them takes at most one twentieth
/// of the time.
const SHARE_OF_CHECKPOINTS: u32 = 20;

/// The cached histories of one project under one set of settings. A failure to save shows only with
/// `--verbose`, because the only effect is that the next command is slower.
pub struct HistoryCache<'a> {
    histories: Result<Histories>,
    observer: &'a dyn Observer,
    names: HashSet<String>,
    line: &'a Mainline<'a>,
    /// The name of the latest checkpoint of this read. The next checkpoint replaces it.
    checkpoint: Option<String>,
    next_checkpoint: Instant,
}

impl<'a> HistoryCache<'a> {
    pub fn open(
        project: &'a Project<'_>,
        submodules: &[PathBuf],
        line: &'a Mainline<'a>,
        lent: &ChangeSet,
    ) -> Self {
        let key = key(project, submodules, line, lent);
        let histories = Histories::open(project.fetcher().cache(), &key);
        Self {
            names: histories.iter().flat_map(Histories::names).collect(),
            histories,
            observer: project.observer,
            line,
            checkpoint: None,
            next_checkpoint: Instant::now() + BETWEEN_CHECKPOINTS,
        }
    }

    /// Returns the cache name for the history up to `head`. For a commit on a branch, the name
    /// includes the last commit that has reached the default branch, because the history depends on
    /// that commit.
    fn name(&self, head: Oid) -> String {
        if self.line.has_landed(head) {
            head.to_string()
        } else {
            format!("{head}@{}", self.line.landed)
        }
    }

    pub fn get(&self, head: Oid) -> Option<GitHistory> {
        let name = self.names.get(&self.name(head))?;
        serde_json::from_str(&self.histories.as_ref().ok()?.read(name)?).ok()
    }

    pub fn keep(&mut self, head: Oid, history: &GitHistory) {
        let Ok(json) = serde_json::to_string(history) else {
            return;
        };
        let replaces = self.checkpoint.take();
        let kept = match &self.histories {
            Ok(histories) => histories.keep(&self.name(head), &json, replaces.as_deref()),
            Err(error) => Err(error.clone()),
        };
        if let Err(error) = kept {
            self.observer
                .trace(&format!("the history is not cached: {}", error.message()));
        }
    }

    /// Saves the history up to `commit` as a checkpoint, if enough time has passed since the last
    /// checkpoint.
    pub fn keep_now_and_then(&mut self, commit: Oid, history: impl FnOnce() -> GitHistory) {
        let start = Instant::now();
        if start < self.next_checkpoint {
            return;
        }
        self.keep(commit, &history());
        self.checkpoint = Some(self.name(commit));
        self.next_checkpoint =
            Instant::now() + BETWEEN_CHECKPOINTS.max(start.elapsed() * SHARE_OF_CHECKPOINTS);
    }
}

/// Builds the cache key from everything that a history depends on, apart from the commits.
fn key(
    project: &Project<'_>,
    submodules: &[PathBuf],
    line: &Mainline<'_>,
    lent: &ChangeSet,
) -> String {
    let variables: Vec<_> = project
        .env
        .variables
        .iter()
        .filter(|(name, _)| Config::may_depend_on_variable(name))
        .collect();
    let lent: Vec<_> = lent
        .iter()
        .map(|(path, change)| (path, change.after.as_ref().map(Content::digest)))
        .collect();
    let inputs = (
        &project.known_as,
        membership(&project.settings.stages),
        &project.config_files,
        &project.settings.roots,
        project.settings.declarations(),
        project.settings.program(),
        variables,
        submodules,
        line.branch_name(),
        lent,
    );
    format!("history {READER} {} {inputs:?}", env!("CARGO_PKG_VERSION"))
}
