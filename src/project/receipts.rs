//! Reads the receipts from their branch, and attaches each receipt to the timeline of its instance.

use std::collections::{HashMap, HashSet};

use git2::Oid;
use rayon::prelude::*;

use super::Project;
use super::applied_code::CodeAt;
use crate::git::receipt_branch::{ReceiptBranch, Tips};
use crate::git::{Mainline, Repo};
use crate::history::applies::{self, Places};
use crate::history::git_history::Position;
use crate::history::receipt::{self, ReceiptFile, Receipts};
use crate::history::{GitHistory, Ledgers};
use crate::model::{Diagnostic, RelPath, Result};

/// How far back to search for the point at which an applied commit left the default branch.
const LONGEST_BRANCH_SECONDS: i64 = 90 * 86_400;
const LONGEST_BRANCH_COMMITS: usize = 1000;

/// Reads the receipts of the stacks that `wanted` accepts. Problems go into
/// [`Receipts::unreadable`] instead of failing, because a rollback must work without receipts.
pub fn read(project: &Project<'_>, git: &GitHistory, wanted: &dyn Fn(&str) -> bool) -> Receipts {
    let mut receipts = read_branch(project, git, wanted).unwrap_or_else(|error| {
        let mut receipts = Receipts::default();
        receipts.unreadable = error.diagnostics;
        receipts
    });
    let mut unsaved = project.unsaved_receipts.clone();
    unsaved.retain(|new| !receipts.has_read(new) && !receipts.ends_with(new));
    receipts.add(ReceiptFile {
        receipts: unsaved,
        ..ReceiptFile::default()
    });
    receipts
}

fn read_branch(
    project: &Project<'_>,
    git: &GitHistory,
    wanted: &dyn Fn(&str) -> bool,
) -> Result<Receipts> {
    let Some(branch) = project.repo().map(ReceiptBranch) else {
        return Ok(Receipts::default());
    };
    let Tips { local, fetched } = branch.tips()?;
    if local.or(fetched).is_none() {
        return Ok(Receipts::default());
    }
    let mut homes = git.folders.clone();
    homes.insert(project.env.prefix());
    let folders: Vec<RelPath> = homes.iter().map(receipt::folder).collect();
    let mut receipts = branch.read(&folders, &|file| wanted(&receipt::stack_of(file)))?;
    if let Some(tip) = fetched
        && let Some(loss) = project.lost_receipts(branch, tip)?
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
    /// Reports that the receipts branch was rewritten and lost some receipts. The report is an
    /// error if a receipt of a failed apply was lost, and otherwise a warning.
    pub fn lost_receipts(&self, branch: ReceiptBranch<'_>, tip: Oid) -> Result<Option<Diagnostic>> {
        let cache = self.fetcher().cache();
        let key = |commit| format!("receipts only grew up to {commit}");
        let was_searched = |commit| cache.note(&key(commit)).is_some();
        let mut warning = branch.forced_update(tip)?;
        if warning.is_none() && !was_searched(tip) {
            warning = branch.removal(tip, was_searched)?;
            if warning.is_none()
                && let Err(error) = cache.keep_note(&key(tip), "yes")
            {
                self.observer.trace(error.message());
            }
        }
        Ok(warning)
    }
}

/// Gives each timeline its receipts. `git` is the history that the ledgers were made from.
pub fn attach(
    project: &Project<'_>,
    ledgers: &mut Ledgers,
    receipts: &Receipts,
    git: &GitHistory,
    code: CodeAt<'_>,
) -> Result<()> {
    // The remote's name only goes into hints, and reading the receipts has reported any failure.
    let remote = project.repo().and_then(|repo| repo.tracked_remote().ok()?);
    let places = match (
        project.repo(),
        git.head.as_ref().and_then(|head| head.parse().ok()),
    ) {
        (Some(repo), Some(head)) if !receipts.is_empty() => {
            places(project, repo, receipts, git, head)?
        }
        _ => Places::new(),
    };
    for ledger in ledgers.values_mut() {
        ledger.remote.clone_from(&remote);
        if receipts.is_empty() {
            continue;
        }
        let of = |timeline| {
            if git.is_left_unread {
                applies::without_steps(timeline, ledger, receipts)
            } else {
                applies::of(timeline, ledger, receipts, &places)
            }
        };
        let all: Vec<_> = ledger.timelines.par_iter().map(of).collect();
        for (timeline, applies) in ledger.timelines.iter_mut().zip(all) {
            timeline.applies = applies;
        }
        project.mark_other_code(ledger, code)?;
    }
    Ok(())
}

/// Finds the position of each applied commit in the history. A commit that this clone lacks gets no
/// position.
fn places(
    project: &Project<'_>,
    repo: &Repo,
    receipts: &Receipts,
    git: &GitHistory,
    head: Oid,
) -> Result<Places> {
    let ids: HashSet<&str> = receipts
        .all()
        .map(|receipt| receipt.run.commit.as_str())
        .collect();
    let mut applied = Vec::new();
    for id in ids.into_iter().filter_map(|id| id.parse().ok()) {
        applied.extend(repo.commit_if_present(id)?.map(|commit| (commit.time, id)));
    }
    let mut places = Places::new();
    let Some((oldest, _)) = applied.iter().min() else {
        return Ok(places);
    };
    let line = Mainline::to(repo, head, project.settings.history.branch.as_deref())?;
    let positions = positions_since(
        repo,
        &line,
        git,
        head,
        oldest.as_second() - LONGEST_BRANCH_SECONDS,
    )?;
    for (_, id) in applied {
        // A commit of another branch, or a newer commit, stands where it leaves the line.
        let mut ancestor = id;
        for _ in 0..LONGEST_BRANCH_COMMITS {
            if let Some(position) = positions.get(&ancestor) {
                places.insert(id.to_string(), Position::Commit(*position));
                break;
            }
            let Some(parent) = repo.parent(ancestor)? else {
                break;
            };
            ancestor = parent;
        }
    }
    Ok(places)
}

/// Maps each commit of the default branch, back to a given time, to the latest commit at or before
/// it that moved a pin.
fn positions_since(
    repo: &Repo,
    line: &Mainline<'_>,
    git: &GitHistory,
    head: Oid,
    since: i64,
) -> Result<HashMap<Oid, usize>> {
    let mut positions = HashMap::new();
    let mut moves_left = git.commits.len();
    let mut next = Some(head);
    while let Some(commit) = next
        && let Some(position) = moves_left.checked_sub(1)
    {
        positions.insert(commit, position);
        if git.commits[position].id == commit.to_string() {
            moves_left -= 1;
        }
        if repo.commit(commit)?.time.as_second() < since {
            break;
        }
        next = line.before(commit)?;
    }
    Ok(positions)
}
