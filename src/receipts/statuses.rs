//! Makes receipts from the statuses that a pipeline posts on its forge.
//!
//! A push starts one run, on its last commit, and the next push may cancel that run. So an apply on any commit of the
//! default branch that has a pin is evidence about the pin. How far depends on the name of its status:
//!
//! - A name with the stack in it, such as `apply (prod-ue1)`, always counts, and the newest one decides.
//! - Any other name, such as `apply`, counts only for the first run that finishes. Path filters may have left the
//!   stack out of the later runs.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::public_url;
use super::status_names::{StatusName, StatusNames};
use crate::forge::{CommitStatus, Forge, Status};
use crate::git::Mainline;
use crate::history::applies::LandedMove;
use crate::history::receipt::{Receipt, ReceiptSource, Run, RunResult};
use crate::manifest::lock::Conflicts;
use crate::manifest::lock::Lock;
use crate::model::RelPath;
use crate::model::Result;
use crate::model::files::Past;
use crate::model::files::PastCommit;
use crate::model::settings::RolloutSettings;
use crate::project::Project;
use crate::project::Snapshot;
use crate::stacks::Instance;

/// How many commits to ask the forge about for one pin. The limit applies twice: forward from the
/// commit that set the pin, and backward from the newest commit that has it.
const COMMITS_ASKED: usize = 50;
/// Once a pin has been applied, only this many of the newest commits are asked whether a later apply failed.
const COMMITS_ASKED_AFTER_A_SUCCESS: usize = 10;

/// A run that is still pending after this long is treated as stuck.
const LONGEST_RUN: SignedDuration = SignedDuration::from_hours(24);

/// Gitea and Forgejo call a job's status `WORKFLOW / JOB (EVENT)`.
fn workflow_of<'s>(status: &'s Status, job: &str) -> Option<&'s str> {
    let (workflow, rest) = status.name.split_once(" / ")?;
    let event = rest.strip_prefix(job)?;
    [" (push)", " (workflow_dispatch)"]
        .contains(&event)
        .then_some(workflow)
}

/// Finds the status with a given name. If several workflows have a job of that name, each workflow
/// counts by its newest run, and the worst result wins.
fn named<'s>(statuses: &'s BTreeMap<String, Status>, name: &str) -> Option<&'s Status> {
    // Nobody applies a plan without changes in Atlantis, and such a plan shows that the stack runs the code.
    let empty_plan = || {
        statuses
            .get(&name.replacen("/apply: ", "/plan: ", 1))
            .filter(|plan| plan.is_empty_plan)
    };
    if let Some(exact) = statuses.get(name).or_else(empty_plan) {
        return Some(exact);
    }
    let mut oldest_first: Vec<&Status> = statuses.values().collect();
    oldest_first.sort_by_key(|status| (status.has_run, status.time, status.state));
    let mut by_workflow = BTreeMap::new();
    for status in oldest_first {
        if let Some(workflow) = workflow_of(status, name) {
            by_workflow.insert(workflow, status);
        }
    }
    by_workflow
        .into_values()
        .max_by_key(|status| (status.has_run, status.state))
}

/// A commit of the default branch, with the time at which it landed.
struct LandedCommit {
    id: String,
    time: Timestamp,
}

/// A move whose applies are being looked for, with the forge to ask.
#[derive(Clone, Copy)]
struct Question<'a> {
    project: &'a Project<'a>,
    forge: &'a Forge<'a>,
    landed: &'a LandedMove,
}

/// Asks a forge for commit statuses and turns them into receipts. Each answer is remembered, so no
/// question is asked twice.
#[derive(Default)]
pub struct StatusReader {
    /// One receipt for each apply that has finished. [`add_digests`] fills in their digests.
    pub receipts: Vec<Receipt>,
    statuses: HashMap<String, BTreeMap<String, Status>>,
    merged_heads: HashMap<String, Option<String>>,
    asked: HashSet<(crate::model::InstanceId, String)>,
}

impl StatusReader {
    /// Asks the forge about the moves that have not been asked about yet.
    pub fn read<'m>(
        &mut self,
        project: &Project<'_>,
        forge: &Forge<'_>,
        settings: &RolloutSettings,
        moves: impl IntoIterator<Item = &'m LandedMove>,
    ) -> Result<()> {
        let new = Vec::from_iter(moves.into_iter().filter(|landed| {
            self.asked
                .insert((landed.id.clone(), landed.commit.clone()))
        }));
        let line = commits_since(
            project,
            new.iter().map(|landed| landed.commit.as_str()).collect(),
        )?;
        let places: HashMap<&String, usize> =
            line.iter().map(|commit| &commit.id).zip(0..).collect();
        let names = StatusNames::new(project, settings)?;
        for landed in new {
            let Some(first) = places.get(&landed.commit) else {
                continue;
            };
            let end = landed
                .until
                .as_ref()
                .and_then(|until| places.get(until))
                .copied()
                .unwrap_or(line.len());
            let commits = line.get(*first..end).unwrap_or_default();
            let question = Question {
                project,
                forge,
                landed,
            };
            for (commit, status) in self.runs(question, commits, names.of(landed))? {
                // Such a job also fails where `vend ready` stops it before any apply.
                if status.state == CommitStatus::Success || !landed.records_own_failures {
                    self.receipts.extend(receipt(landed, commit, &status));
                }
            }
        }
        Ok(())
    }

    /// The names of the statuses that a commit has, if the forge was asked about it.
    pub fn names_on(&self, commit: &str) -> impl Iterator<Item = &String> {
        self.statuses
            .get(commit)
            .into_iter()
            .flat_map(BTreeMap::keys)
    }

    /// Finds the runs that say something about a pin: the first run on the `commits` that have the
    /// pin, and the newest later run that is known to include the pin's stack.
    fn runs<'c>(
        &mut self,
        question: Question<'_>,
        commits: &'c [LandedCommit],
        mut names: Vec<StatusName>,
    ) -> Result<Vec<(&'c LandedCommit, Status)>> {
        let landed = question.landed;
        let mut runs = Vec::new();
        let mut later = commits.iter();
        let mut is_under_way = false;
        for commit in later.by_ref().take(COMMITS_ASKED) {
            let Some((status, name)) = self.find(question, &commit.id, &mut names)? else {
                continue;
            };
            if status.state == CommitStatus::Pending {
                is_under_way |= question.project.now.duration_since(commit.time) < LONGEST_RUN;
                continue;
            }
            // While an earlier run goes on, a later one may have passed only because it left the stack out.
            let is_first = commit.id == landed.commit
                || landed.recorded.contains(&commit.id)
                || (landed.recorded.is_empty()
                    && !(is_under_way && status.state == CommitStatus::Success));
            runs.extend((name.has_stack || is_first).then_some((commit, status)));
            break;
        }
        let has_succeeded = runs
            .iter()
            .any(|(_, status)| status.state == CommitStatus::Success);
        for commit in later.rev().take(if has_succeeded {
            COMMITS_ASKED_AFTER_A_SUCCESS
        } else {
            COMMITS_ASKED
        }) {
            let mut names = names.clone();
            names.retain(|name| {
                name.has_stack || (!has_succeeded && landed.with_its_root.contains(&commit.id))
            });
            if let Some((status, _)) = self
                .find(question, &commit.id, &mut names)?
                .filter(|(status, _)| status.state != CommitStatus::Pending)
            {
                runs.push((commit, status));
                break;
            }
        }
        Ok(runs)
    }

    /// Finds a run on the commit, or else on the last commit of the pull request that the commit
    /// merged. If a job was skipped, the less specific names are removed from `names`, because no
    /// other job can stand in for the skipped one.
    fn find(
        &mut self,
        Question {
            project,
            forge,
            landed,
        }: Question<'_>,
        commit: &str,
        names: &mut Vec<StatusName>,
    ) -> Result<Option<(Status, StatusName)>> {
        if let Some(own) = self.on(forge, commit, names)? {
            return Ok(Some(own));
        }
        if !self.merged_heads.contains_key(commit) {
            self.merged_heads
                .insert(commit.to_owned(), forge.merged_head(commit)?);
        }
        let Some(head) = self.merged_heads[commit].clone() else {
            return Ok(None);
        };
        let found = self.on(forge, &head, &mut names.clone())?;
        // A later pull request may come from a branch that was cut before the pin moved.
        let has_pin = found.is_some()
            && (commit == landed.commit || descends(project, &head, &landed.commit)?);
        Ok(found.filter(|_| has_pin))
    }

    fn on(
        &mut self,
        forge: &Forge<'_>,
        commit: &str,
        names: &mut Vec<StatusName>,
    ) -> Result<Option<(Status, StatusName)>> {
        if !self.statuses.contains_key(commit) {
            self.statuses
                .insert(commit.to_owned(), forge.statuses(commit)?);
        }
        let found = names
            .iter()
            .enumerate()
            .find_map(|(place, name)| Some((place, named(&self.statuses[commit], &name.text)?)));
        Ok(match found {
            Some((place, status)) if status.has_run => Some((status.clone(), names[place].clone())),
            Some((place, _)) => {
                names.truncate(place + 1);
                None
            }
            None => None,
        })
    }
}

/// Whether `commit` descends from `ancestor`. Returns false if this clone lacks `commit`.
fn descends(project: &Project<'_>, commit: &str, ancestor: &str) -> Result<bool> {
    let repo = project.require_repo("reading statuses")?;
    match commit.parse().ok().zip(ancestor.parse().ok()) {
        Some((commit, ancestor)) if repo.commit_if_present(commit)?.is_some() => {
            repo.contains(commit, ancestor)
        }
        _ => Ok(false),
    }
}

/// The commits of the default branch, from the oldest of `wanted` to the newest that this checkout has.
fn commits_since(project: &Project<'_>, mut wanted: HashSet<&str>) -> Result<Vec<LandedCommit>> {
    let repo = project.require_repo("reading statuses")?;
    let mut commits = Vec::new();
    let Some(head) = repo.head()? else {
        return Ok(commits);
    };
    let line = Mainline::to(repo, head, project.settings.history.branch.as_deref())?;
    let mut next = Some(line.landed);
    while let Some(id) = next.filter(|_| !wanted.is_empty()) {
        let commit = LandedCommit {
            id: id.to_string(),
            time: repo.commit(id)?.time,
        };
        wanted.remove(commit.id.as_str());
        commits.push(commit);
        next = line.before(id)?;
    }
    commits.reverse();
    Ok(commits)
}

/// Turns a status into a receipt, or returns `None` if the run has not finished.
fn receipt(landed: &LandedMove, commit: &LandedCommit, status: &Status) -> Option<Receipt> {
    let result = match status.state {
        CommitStatus::Success => RunResult::Success,
        CommitStatus::Failure => RunResult::Failure,
        CommitStatus::Pending => return None,
    };
    let run = Run {
        hotfix: None,
        committed: Some(commit.time),
        // An apply before the merge counts from the merge.
        time: status.time.unwrap_or(commit.time).max(commit.time),
        commit: commit.id.clone(),
        result,
        source: ReceiptSource::Forge,
        author: format!("the status {}", status.name),
        url: status.url.as_deref().and_then(public_url),
    };
    Some(Receipt {
        id: landed.id.clone(),
        component: landed.component.clone(),
        version: landed.version.clone(),
        digest: None,
        run: Arc::new(run),
    })
}

/// Gives each receipt for a version folder the digest that the folder had in the commit that was applied.
pub fn add_digests(snapshot: &Snapshot<'_>, receipts: &mut [Receipt]) -> Result<()> {
    let mut by_commit: BTreeMap<String, Vec<(&RelPath, &mut Receipt)>> = BTreeMap::new();
    for receipt in receipts {
        let instance = snapshot
            .stacks
            .get(&receipt.id)
            .filter(|instance| instance.version.as_ref() == Some(&receipt.version));
        if let Some(dir) = instance.and_then(Instance::dir) {
            by_commit
                .entry(receipt.run.commit.clone())
                .or_default()
                .push((dir, receipt));
        }
    }
    for (commit, mut own) in by_commit {
        let Some(files) = snapshot.project.files_at(PastCommit::At(&commit))? else {
            continue;
        };
        let lock = Lock::load(&*files, Conflicts::KeepBoth)?;
        own.sort_by_key(|(dir, _)| *dir);
        // A folder that git ignores is in no commit, so its receipts count by their version.
        for of_folder in own
            .chunk_by_mut(|a, b| a.0 == b.0)
            .filter(|of_folder| files.is_dir(of_folder[0].0))
        {
            let digest = snapshot
                .project
                .code_digest(&*files, &lock, of_folder[0].0)?;
            for (_, receipt) in of_folder {
                receipt.digest = Some(digest.to_string());
            }
        }
    }
    Ok(())
}
