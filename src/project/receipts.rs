//! Reads the receipts, and gives each timeline its own.

use std::collections::{HashMap, HashSet};

use git2::Oid;
use rayon::prelude::*;

use super::Project;
use crate::history::applies::{self, Places};
use crate::history::receipt::{self, Receipts};
use crate::history::timeline::Position;
use crate::history::{GitHistory, Ledgers};
use crate::model::{Diagnostic, RelPath, Result};
use crate::workspace::receipt_branch::{ReceiptBranch, Tips};
use crate::workspace::{Commits, Line};

/// How far back an applied commit is followed to the line.
const LONGEST_BRANCH_SECONDS: i64 = 90 * 86_400;
const LONGEST_BRANCH_COMMITS: usize = 1000;

/// What cannot be read is in [`Receipts::unreadable`], since a rollback must work all the same.
pub fn read(project: &Project<'_>, git: &GitHistory) -> Receipts {
    read_branch(project, git).unwrap_or_else(|error| {
        let mut receipts = Receipts::default();
        receipts.unreadable = error.diagnostics;
        receipts
    })
}

fn read_branch(project: &Project<'_>, git: &GitHistory) -> Result<Receipts> {
    // A repository that cannot be opened is reported where its history is read.
    let Ok(Some(branch)) = ReceiptBranch::open(project.env) else {
        return Ok(Receipts::default());
    };
    let Tips { local, fetched } = branch.tips()?;
    if local.or(fetched).is_none() {
        return Ok(Receipts::default());
    }
    let mut homes = git.folders.clone();
    homes.insert(project.env.prefix());
    let folders: Vec<RelPath> = homes.iter().map(receipt::folder).collect();
    let mut receipts = branch.read(&folders, &|_| true)?;
    if let Some(tip) = fetched
        && let Some(loss) = project.lost_receipts(&branch, tip)?
    {
        if loss.is_error() {
            receipts.unreadable.push(loss);
        } else {
            project.observer.notice(loss);
        }
    }
    Ok(receipts)
}

impl Project<'_> {
    /// Says so if the branch was rewritten. It is an error where a failure was lost.
    pub fn lost_receipts(&self, branch: &ReceiptBranch, tip: Oid) -> Result<Option<Diagnostic>> {
        let cache = self.fetcher().cache();
        let key = format!("receipts only grew up to {tip}");
        let mut warning = branch.forced_update(tip)?;
        if warning.is_none() && cache.note(&key).is_none() {
            warning = branch.removal(tip)?;
            if warning.is_none()
                && let Err(error) = cache.keep_note(&key, "yes")
            {
                self.observer.trace(error.message());
            }
        }
        Ok(warning)
    }
}

/// `git` is the history up to `head`.
pub fn attach(
    project: &Project<'_>,
    ledgers: &mut Ledgers,
    receipts: &Receipts,
    git: &GitHistory,
    head: &str,
) {
    if receipts.is_empty() {
        return;
    }
    let places = places(project, receipts, git, head);
    for (component, ledger) in ledgers {
        let all: Vec<_> = ledger
            .timelines
            .par_iter()
            .map(|timeline| applies::of(timeline, component, receipts, &places))
            .collect();
        for (timeline, applies) in ledger.timelines.iter_mut().zip(all) {
            timeline.applies = applies;
        }
    }
}

/// Empty where there is no history to go by.
fn places(project: &Project<'_>, receipts: &Receipts, git: &GitHistory, head: &str) -> Places {
    let Ok(Some(commits)) = Commits::open(project.env) else {
        return Places::new();
    };
    let applied: HashSet<&str> = receipts
        .all()
        .map(|receipt| receipt.run.commit.as_str())
        .collect();
    let applied: Vec<Oid> = applied
        .into_iter()
        .filter_map(|commit| commit.parse().ok())
        .collect();
    let (Some(head), Some(oldest)) = (
        commits.find(head),
        applied
            .iter()
            .filter_map(|commit| commits.time(*commit))
            .min(),
    ) else {
        return Places::new();
    };
    let line = Line::to(&commits, head, project.settings.history.branch.as_deref());
    let positions = positions_since(&commits, &line, git, head, oldest - LONGEST_BRANCH_SECONDS);
    // A commit of another branch, or a newer one, stands where it leaves the line.
    let place = |commit: &Oid| {
        let ancestors = std::iter::successors(Some(*commit), |commit| commits.parent(*commit));
        let position = ancestors
            .take(LONGEST_BRANCH_COMMITS)
            .find_map(|ancestor| positions.get(&ancestor))?;
        Some((commit.to_string(), Position::Commit(*position)))
    };
    applied.iter().filter_map(place).collect()
}

/// For each commit of the line back to a time, the last one up to it that moved a pin.
fn positions_since(
    commits: &Commits,
    line: &Line<'_>,
    git: &GitHistory,
    head: Oid,
    since: i64,
) -> HashMap<Oid, usize> {
    let mut positions = HashMap::new();
    let mut moves_left = git.commits.len();
    for commit in std::iter::successors(Some(head), |commit| line.before(*commit)) {
        let Some(position) = moves_left.checked_sub(1) else {
            break;
        };
        positions.insert(commit, position);
        if git.commits[position].id == commit.to_string() {
            moves_left -= 1;
        }
        if commits.time(commit).is_none_or(|time| time < since) {
            break;
        }
    }
    positions
}
