//! Where each stage stands with code that has no pin: the commit that it last applied, how many changes it
//! has yet to take, and the newest commit that it may apply.

use std::collections::HashMap;

use serde::Serialize;

use crate::history::receipt::Receipt;
use crate::model::text::count;
use crate::model::text::list;
use crate::model::{ComponentId, Diagnostic, PipelineName, RelPath, Result, Stage, Version};
use crate::policy::Lockstep;
use crate::project::{AppliedHistory, CommittedCode, Snapshot, UnpinnedFolder};

#[derive(Serialize)]
pub struct CodeStanding {
    pub component: ComponentId,
    pub folder: RelPath,
    pub pipeline: Option<PipelineName>,
    pub stages: Vec<StageApplies>,
}

#[derive(Serialize)]
pub struct StageApplies {
    pub stage: Stage,
    /// The commit that the stage has applied. If its stacks differ, this is the commit of the stack
    /// that is furthest behind. It is `None` if some stack has no successful receipt.
    pub applied: Option<String>,
    /// How many later commits have changed the code, or `None` if this clone lacks the applied
    /// commit.
    pub changes: Option<usize>,
    /// The newest commit that `vend ready` would let the stage apply, if that commit has code which
    /// the stage does not run yet.
    pub may_apply: Option<String>,
    /// Whether the last apply of one of the stage's stacks failed.
    pub failed: bool,
}

/// Works out the status of each unpinned folder that has receipts. `only` limits the result to one
/// component.
pub fn standings(snapshot: &Snapshot<'_>, only: Option<&ComponentId>) -> Result<Vec<CodeStanding>> {
    let mut standings = Vec::new();
    for (folder, history) in snapshot.applied_unpinned()? {
        let first = folder.first();
        if only.is_none_or(|only| *only == first.component) {
            standings.push(CodeStanding {
                component: first.component.clone(),
                folder: first.dir.clone(),
                pipeline: first.pipeline.clone(),
                stages: stages(snapshot, &folder, &history)?,
            });
        }
    }
    Ok(standings)
}

fn stages(
    snapshot: &Snapshot<'_>,
    folder: &UnpinnedFolder,
    history: &AppliedHistory,
) -> Result<Vec<StageApplies>> {
    let repo = snapshot.project.require_repo("reading receipts")?;
    let head = repo
        .head()?
        .map(|head| head.to_string())
        .unwrap_or_default();
    // `ready` reports a folder that has no committed code.
    let code = folder
        .committed(snapshot)
        .unwrap_or(CommittedCode([].into()));
    let newest = history.version_of(&code);
    let lockstep = history.lockstep(Some(&newest));
    let mut counts: HashMap<String, Option<usize>> = HashMap::new();
    let mut stages = Vec::new();
    for stage in lockstep.stages() {
        let running = furthest_behind(&lockstep, &stage);
        let changes = match running {
            Some(running) if running.version == newest => Some(0),
            Some(running) => {
                *counts
                    .entry(running.run.commit.clone())
                    .or_insert_with_key(|commit| {
                        repo.changes_between(commit, &head, code.0.keys())
                            .ok()
                            .map(|commits| commits.len())
                    })
            }
            None => None,
        };
        let allowed = match (lockstep.previous(&stage), lockstep.present(&stage).next()) {
            (Some(_), Some(instance)) => lockstep
                .newest_allowed(instance)
                .map(|receipt| (&receipt.version, &receipt.run.commit)),
            _ => Some((&newest, &head)),
        };
        // `ready` refuses a commit that is older than the one that the stage runs.
        let is_late = |commit: &str| {
            let commits = commit
                .parse()
                .ok()
                .zip(running.and_then(|running| running.run.commit.parse().ok()));
            commits.is_some_and(|(allowed, running)| {
                repo.is_ancestor(allowed, running).unwrap_or(false)
            })
        };
        let is_news = |(version, commit): &(&Version, &String)| {
            changes != Some(0)
                && !is_late(commit)
                && running.is_none_or(|running| running.version != **version)
        };
        stages.push(StageApplies {
            applied: running.map(|receipt| receipt.run.commit.clone()),
            changes,
            may_apply: allowed.filter(is_news).map(|(_, commit)| commit.clone()),
            failed: lockstep
                .present(&stage)
                .filter_map(|instance| instance.timeline.applies.last())
                .any(|last| !last.receipt.is_success()),
            stage,
        });
    }
    Ok(stages)
}

fn furthest_behind<'a>(lockstep: &Lockstep<'a>, stage: &Stage) -> Option<&'a Receipt> {
    let last: Option<Vec<&Receipt>> = lockstep
        .present(stage)
        .map(|instance| instance.timeline.last_applied())
        .collect();
    last?.into_iter().min_by_key(|receipt| receipt.run.time)
}

/// Explains that `rollback` cannot move a stage of unpinned code, and names the commits to revert
/// instead. Returns `None` if the stage has no receipts for such code.
pub fn way_back(snapshot: &Snapshot<'_>, name: &str, stage: &Stage) -> Result<Option<Diagnostic>> {
    let component = snapshot
        .find_component(name)
        .unwrap_or_else(|_| ComponentId::new(name));
    for (folder, history) in snapshot
        .applied_unpinned()?
        .into_iter()
        .filter(|(folder, _)| folder.first().component == component)
    {
        let timelines = history
            .ledger
            .timelines
            .iter()
            .filter(|timeline| timeline.stage == *stage);
        let mut receipts: Vec<&Receipt> = timelines
            .flat_map(|timeline| timeline.applies.iter())
            .map(|apply| &*apply.receipt)
            .collect();
        receipts.sort_by_key(|receipt| receipt.run.time);
        let Some(last) = receipts.last() else {
            continue;
        };
        let dir = &folder.first().dir;
        let problem = Diagnostic::error(format!(
            "{dir} has no pin in {stage}, so you roll it back with a git revert"
        ));
        let Some(before) = receipts
            .iter()
            .rfind(|receipt| receipt.is_success() && receipt.version != last.version)
        else {
            let detail = format!(
                "{stage} has only ever applied the code of commit {:.7}, as far as its receipts \
                 show",
                last.run.commit
            );
            return Ok(Some(problem.detail(detail).hint(
                "find the commit in git's log, revert it, and merge the revert",
            )));
        };
        let (from, to) = (&before.run.commit, &last.run.commit);
        let code = folder.committed(snapshot)?;
        let repo = snapshot.project.require_repo("reading receipts")?;
        let head = repo
            .head()?
            .map(|head| head.to_string())
            .unwrap_or_default();
        let changes = |from, to| {
            repo.changes_between(from, to, code.0.keys().chain([dir]))
                .unwrap_or_default()
        };
        let (commits, later) = (changes(from, to), changes(to, &head));
        let unless_later = (!later.is_empty()).then(|| {
            format!(
                "{} changed {dir} after that, so the revert waits for the earlier stages; in an \
                 emergency pass `--hotfix` to `vend ready`",
                count(later.len(), "commit")
            )
        });
        let hint = match list(commits.iter().map(|commit| format!("{commit:.7}"))) {
            none if none.is_empty() => {
                format!("revert what changed {dir} between those commits, and merge the revert")
            }
            commits => {
                format!("revert these commits, newest first, and merge the result: {commits}")
            }
        };
        let detail = format!("{stage} went from commit {from:.7} to {to:.7}");
        return Ok(Some(
            problem
                .detail(detail)
                .hint(hint)
                .hints(unless_later)
                .hint("this goes by the receipts that your clone has, so run `git fetch` first"),
        ));
    }
    Ok(None)
}
