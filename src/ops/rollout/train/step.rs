//! Opens, updates or closes one stage's pull request.

use super::branch::{Branch, BranchState};
use super::change::{Attempt, Refusal, promote, pull_missing};
use super::timetable::{Member, StageQueue, Timetable, TrainWave};
use crate::forge::{Draft, PullRequest, PullState};
use crate::history::Ledger;
use crate::model::text::list;
use crate::model::{Cause, Diagnostic, Digest, Error, Result};
use crate::ops::rollout::advance::{propose, waiting_for};
use crate::ops::rollout::checkout::Checkout;
use crate::ops::rollout::describe::{self, Description, branch_word};
use crate::ops::rollout::{Off, Progress, awaited};
use crate::policy::commands;
use crate::policy::waves::WaveState;

/// None where the stage has nothing to do or to wait for. `refused` gets the releases that turn
/// out not to be safe.
pub fn take(
    checkout: &Checkout<'_>,
    timetable: &Timetable,
    queue: &StageQueue,
    refused: &mut Vec<Off>,
) -> Result<Option<Progress>> {
    let waves: Vec<&TrainWave> = queue
        .next
        .iter()
        .map(|index| &timetable.waves[*index])
        .collect();
    let (name, pull) = pull_request_of(checkout, queue, waves.first().copied())?;
    let open = pull.as_ref().filter(|pull| pull.state == PullState::Open);
    let branch = Branch::look_at(checkout, name)?;
    if let Some(pull) = open
        && timetable.is_unsure_of(queue)
        && !waves.iter().any(|wave| is_for(pull, wave))
    {
        return Ok(Some(Progress::Waiting {
            why: format!(
                "the merge of {}, which stays as it is until every release can be checked",
                pull.url
            ),
        }));
    }
    if let Some(pull) = open
        && waves.is_empty()
    {
        return withdraw(checkout, &branch, pull, &queue.obstacles).map(Some);
    }
    if let Some(why) = hindrance(checkout, queue)? {
        return Ok(Some(Progress::Waiting { why }));
    }
    if let Some(pull) = open
        && matches!(branch.state, BranchState::Current | BranchState::Taken)
        && !waves.iter().any(|wave| is_for(pull, wave))
    {
        checkout.control.observer.notice(
            Diagnostic::warning(format!("{} has other moves than those that are due now", pull.url))
                .hint("merge it only if `vend check --base` passes on it; else close it, and delete its branch"),
        );
    }
    match (open, branch.state) {
        (Some(pull), BranchState::Current) => return Ok(Some(waiting_for(pull))),
        (Some(pull), BranchState::Taken) => {
            return Ok(Some(Progress::Waiting {
                why: format!(
                    "the merge of {}, which vend leaves alone since someone has committed to it",
                    pull.url
                ),
            }));
        }
        _ => {}
    }
    for wave in waves {
        if let Some(pull) = pull
            .as_ref()
            .filter(|pull| open.is_none() && is_for(pull, wave))
        {
            return not_taken(pull, wave).fail();
        }
        checkout.forge.require_write_access()?;
        let Some(draft) = draft(checkout, timetable, wave, &branch, refused)? else {
            continue;
        };
        let pushed = branch.replace(&draft.title)?;
        let Some(pull) = open else {
            return propose(checkout, &draft, pushed).map(Some);
        };
        checkout.forge.edit(pull, &draft, PullState::Open)?;
        return Ok(Some(Progress::Updated {
            pull_request: pull.url.clone(),
        }));
    }
    open.map(|pull| withdraw(checkout, &branch, pull, &[]))
        .transpose()
}

/// The stage's pull requests are numbered, so the branch of its next one follows from the history.
/// A revert takes a merged one out of that, and its number stays used.
fn pull_request_of(
    checkout: &Checkout<'_>,
    queue: &StageQueue,
    wave: Option<&TrainWave>,
) -> Result<(String, Option<PullRequest>)> {
    let place = [
        checkout.project_dir.as_str(),
        queue.pipeline.as_ref().map_or("", |name| name.as_str()),
        queue.stage.as_str(),
    ];
    let words: Vec<String> = place
        .into_iter()
        .filter(|part| !part.is_empty())
        .map(branch_word)
        .collect();
    let mut number = queue.merged;
    loop {
        number += 1;
        let name = format!("vend/train-{}-{number}", words.join("-"));
        match checkout.forge.find(&name)? {
            Some(pull)
                if pull.state == PullState::Merged
                    && !wave.is_some_and(|wave| is_for(&pull, wave)) => {}
            pull => return Ok((name, pull)),
        }
    }
}

/// What a stage waits for. Fails if it is stopped.
fn hindrance(checkout: &Checkout<'_>, queue: &StageQueue) -> Result<Option<String>> {
    let stops = queue
        .obstacles
        .iter()
        .filter(|obstacle| !Error::from((*obstacle).clone()).is_waiting());
    Error::unless_empty(stops.cloned())?;
    if queue.next.is_empty() && queue.has_waves {
        return Ok(None);
    }
    let of_rules = queue
        .obstacles
        .first()
        .map(|obstacle| format!("lockstep: {}", obstacle.message));
    Ok(awaited::lacking(checkout, &queue.awaited, ", or a receipt").or(of_rules))
}

/// The last line of a description, by which a later run knows which wave it was for.
fn mark(wave: &TrainWave) -> String {
    let moves: Vec<_> = wave
        .components
        .iter()
        .map(|member| (&member.component, &member.to))
        .collect();
    let identity = serde_json::json!([moves, wave.canary]).to_string();
    format!("<!-- vend: wave {} -->", Digest::of(identity).short())
}

fn is_for(pull: &PullRequest, wave: &TrainWave) -> bool {
    pull.body.trim_end().ends_with(&mark(wave))
}

fn not_taken(pull: &PullRequest, wave: &TrainWave) -> Diagnostic {
    if pull.state == PullState::Merged {
        return Diagnostic::error(format!(
            "{} is merged, but the pins read here have not moved",
            pull.url
        ))
        .hint("if that was just now, run this again");
    }
    Diagnostic::error(format!("{} was closed unmerged", pull.url))
        .detail(format!("it has {}", list(wave.components.iter().map(|member| member.component.argument_at(&member.to)))))
        .hint("to go on, reopen it")
        .hint("or give a member up with `vend reject`, or list it under `rollout.exclude`: the rest then get a new one")
}

/// Closes a pull request that has nothing left to move.
fn withdraw(
    checkout: &Checkout<'_>,
    branch: &Branch<'_>,
    pull: &PullRequest,
    obstacles: &[Diagnostic],
) -> Result<Progress> {
    checkout
        .control
        .observer
        .notice_all(obstacles.iter().cloned());
    if branch.state == BranchState::Taken {
        return Ok(Progress::Waiting {
            why: format!(
                "someone to close {}, which has their commits and nothing that is due",
                pull.url
            ),
        });
    }
    let draft = Draft {
        branch: branch.name.clone(),
        base: checkout.default_branch()?,
        title: "Withdrawn: nothing is left to promote".to_owned(),
        body: "What this would have moved has been moved, rejected or rolled back since."
            .to_owned(),
    };
    checkout.forge.edit(pull, &draft, PullState::Closed)?;
    Ok(Progress::Closed {
        pull_request: pull.url.clone(),
    })
}

/// Makes the wave's change in the clone. None if every member had to stay off.
fn draft(
    checkout: &Checkout<'_>,
    timetable: &Timetable,
    whole: &TrainWave,
    branch: &Branch<'_>,
    refused: &mut Vec<Off>,
) -> Result<Option<Draft>> {
    let mut wave = whole.clone();
    let moves = loop {
        if wave.components.is_empty() {
            return Ok(None);
        }
        checkout.reset()?;
        checkout.in_project(|project| pull_missing(project, &wave))?;
        let refusals = match checkout.in_project(|project| promote(project, &wave))? {
            Attempt::Made(moves) => break moves,
            Attempt::Refused(refusals) => refusals,
        };
        for Refusal { member, error } in refusals {
            if !error.has_cause(Cause::Destructive) {
                // The fault may be this run's own, such as a credential that has expired.
                if branch.state != BranchState::Absent {
                    return Err(error);
                }
                checkout.control.observer.notice_all(error.clone());
            }
            wave.components
                .retain(|other| other.component != member.component);
            wave.untaken.remove(&member.component);
            refused.push(left_off(&wave, member, &error));
        }
    };
    let off = wave
        .dropped
        .iter()
        .chain(refused.iter())
        .chain(&timetable.off)
        .filter(|off| off.pipeline == wave.pipeline);
    let mut off: Vec<Off> = off.cloned().collect();
    let mut seen = std::collections::BTreeSet::new();
    off.retain(|off| seen.insert(off.label()));
    let rest = timetable
        .waves
        .iter()
        .filter(|other| other.pipeline == wave.pipeline && other.train == wave.train);
    let description = Description {
        summary: wave.summary(),
        moves: &moves,
        trials: &wave.trials,
        off: &off,
        remaining: rest
            .filter(|other| other.state == WaveState::Pending && !std::ptr::eq(*other, whole))
            .map(TrainWave::summary)
            .collect(),
    };
    Ok(Some(Draft {
        branch: branch.name.clone(),
        base: checkout.default_branch()?,
        title: describe::title(
            &wave.what(),
            &wave.stage,
            wave.pipeline.as_ref(),
            wave.canary,
        ),
        body: format!("{}\n{}\n", description.to_markdown(), mark(whole)),
    }))
}

fn left_off(wave: &TrainWave, member: Member, error: &Error) -> Off {
    let ledger = Ledger {
        pipeline: wave.pipeline.clone(),
        ..Ledger::empty(&member.component)
    };
    let details = error
        .diagnostics
        .iter()
        .flat_map(|problem| std::iter::once(&problem.message).chain(&problem.details));
    Off {
        command: Some(format!(
            "{} --plan",
            commands::promote(&ledger, Some(&member.to), &wave.stage)
        )),
        component: member.component,
        version: Some(member.to),
        pipeline: wave.pipeline.clone(),
        why: list(details),
    }
}
