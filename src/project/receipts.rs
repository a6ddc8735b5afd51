//! Reads the receipts, and gives each timeline its own.

use std::collections::{HashMap, HashSet};

use git2::Oid;
use rayon::prelude::*;

use super::Project;
use crate::history::applies::{self, Places};
use crate::history::receipt::{self, Receipts};
use crate::history::timeline::Position;
use crate::history::{GitHistory, Ledgers};
use crate::model::{RelPath, Result};
use crate::workspace::receipt_branch::{ReceiptBranch, Tips};
use crate::workspace::{Commits, Line};

/// How far a commit's time may lie before its parent's.
const CLOCK_SLACK_SECONDS: i64 = 86_400;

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
    let receipts = branch.read(&folders, &|_| true)?;
    if let Some(tip) = fetched {
        project.warn_if_rewritten(&branch, tip)?;
    }
    Ok(receipts)
}

impl Project<'_> {
    pub fn warn_if_rewritten(&self, branch: &ReceiptBranch, tip: Oid) -> Result<()> {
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
        self.observer.notice_all(warning);
        Ok(())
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
    let places = places(project, receipts, git, head).unwrap_or_default();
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

/// Goes back along the line only as far as the oldest commit that was applied.
fn places(
    project: &Project<'_>,
    receipts: &Receipts,
    git: &GitHistory,
    head: &str,
) -> Option<Places> {
    let commits = Commits::open(project.env).ok()??;
    let head = commits.find(head)?;
    let applied: HashSet<&str> = receipts
        .all()
        .map(|receipt| receipt.run.commit.as_str())
        .collect();
    let applied = applied.into_iter().filter_map(|commit| commit.parse().ok());
    let mut wanted: HashMap<Oid, i64> = applied
        .filter_map(|commit| Some((commit, commits.time(commit)?)))
        .collect();
    let oldest = wanted.values().min()? - CLOCK_SLACK_SECONDS;

    let line = Line::to(&commits, head, project.settings.history.branch.as_deref());
    let mut places = Places::new();
    let mut position = git.commits.len().checked_sub(1)?;
    for commit in std::iter::successors(Some(head), |commit| line.before(*commit)) {
        let id = commit.to_string();
        if wanted.remove(&commit).is_some() {
            places.insert(id.clone(), Position::Commit(position));
        }
        let is_a_move = git.commits[position].id == id;
        if wanted.is_empty() || commits.time(commit)? < oldest || (is_a_move && position == 0) {
            break;
        }
        position -= usize::from(is_a_move);
    }
    Some(places)
}
