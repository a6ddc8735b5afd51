//! Opens, updates or closes one stage's pull request.

use super::branch::{Branch, Standing};
use super::timetable::{Member, Slot, Timetable, Wave};
use crate::forge::{Draft, PullRequest, PullState};
use crate::history::Ledger;
use crate::history::record::Train;
use crate::model::text::list;
use crate::model::{Diagnostic, Digest, Error, Result, Spec};
use crate::ops::pull;
use crate::ops::rollout::advance::{is_missing, propose, waiting_for};
use crate::ops::rollout::checkout::Checkout;
use crate::ops::rollout::describe::{self, Description, branch_word};
use crate::ops::rollout::{Off, Progress, awaited};
use crate::policy::waves::WaveState;
use crate::policy::{Lockstep, commands};
use crate::project::Project;
use crate::promotion::batch::{Batch, Refused};
use crate::promotion::{Direction, Mover, PreparedMove, Terms};
use crate::vendoring::{Options, Selection};

/// None where the stage has nothing to do or to wait for. `refused` gets the releases that turn
/// out not to be safe.
pub fn take(
    checkout: &Checkout<'_>,
    timetable: &Timetable,
    slot: &Slot,
    refused: &mut Vec<Off>,
) -> Result<Option<Progress>> {
    let waves: Vec<&Wave> = slot
        .next
        .iter()
        .map(|index| &timetable.waves[*index])
        .collect();
    let (name, pull) = pull_request_of(checkout, slot, waves.first().copied())?;
    let open = pull.as_ref().filter(|pull| pull.state == PullState::Open);
    let branch = Branch::look_at(checkout, name)?;
    if let Some(pull) = open
        && waves.is_empty()
    {
        return withdraw(checkout, &branch, pull, &slot.obstacles).map(Some);
    }
    if let Some(why) = hindrance(checkout, slot)? {
        return Ok(Some(Progress::Waiting { why }));
    }
    match (open, branch.standing) {
        (Some(pull), Standing::Current) => return Ok(Some(waiting_for(pull))),
        (Some(pull), Standing::Taken) => {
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
    slot: &Slot,
    wave: Option<&Wave>,
) -> Result<(String, Option<PullRequest>)> {
    let place = [
        checkout.project_dir.as_str(),
        slot.pipeline.as_ref().map_or("", |name| name.as_str()),
        slot.stage.as_str(),
    ];
    let words: Vec<String> = place
        .into_iter()
        .filter(|part| !part.is_empty())
        .map(branch_word)
        .collect();
    let mut number = slot.merged;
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
fn hindrance(checkout: &Checkout<'_>, slot: &Slot) -> Result<Option<String>> {
    let stops = slot
        .obstacles
        .iter()
        .filter(|obstacle| !Error::from((*obstacle).clone()).is_waiting());
    Error::unless_empty(stops.cloned())?;
    if slot.next.is_empty() && slot.has_waves {
        return Ok(None);
    }
    let of_rules = slot
        .obstacles
        .first()
        .map(|obstacle| format!("lockstep: {}", obstacle.message));
    Ok(awaited::lacking(checkout, &slot.awaited, ", or a receipt").or(of_rules))
}

/// The last line of a description, by which a later run knows which wave it was for.
fn mark(wave: &Wave) -> String {
    let moves: Vec<_> = wave
        .components
        .iter()
        .map(|member| (&member.component, &member.to))
        .collect();
    let identity = serde_json::json!([moves, wave.canary]).to_string();
    format!("<!-- vend: wave {} -->", Digest::of(identity).short())
}

fn is_for(pull: &PullRequest, wave: &Wave) -> bool {
    pull.body.trim_end().ends_with(&mark(wave))
}

fn not_taken(pull: &PullRequest, wave: &Wave) -> Diagnostic {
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
    if branch.standing == Standing::Taken {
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
    whole: &Wave,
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
        match checkout.in_project(|project| promote(project, &wave))? {
            Ok(moves) => break moves,
            Err(Refused { index, error }) if wave.is_boarding && !error.is_waiting() => {
                let member = wave.components.remove(index);
                wave.untaken.remove(&member.component);
                refused.push(left_off(&wave, member, &error));
            }
            Err(refused) => return Err(refused.error),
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
            .map(Wave::summary)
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

fn left_off(wave: &Wave, member: Member, error: &Error) -> Off {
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

fn pull_missing(project: &Project<'_>, wave: &Wave) -> Result<()> {
    let snapshot = project.snapshot()?;
    let mut selection = Selection::default();
    for Member {
        component,
        to,
        instances,
        ..
    } in &wave.components
    {
        if is_missing(&snapshot, instances, to) {
            selection
                .specs
                .push(Spec::new(component, Some(&to.before_patches())));
        }
    }
    if !selection.specs.is_empty() {
        pull::run(project, &selection, Options::default())?;
    }
    Ok(())
}

/// The inner error is one member's own.
fn promote(project: &Project<'_>, wave: &Wave) -> Result<Result<Vec<PreparedMove>, Refused>> {
    let snapshot = project.snapshot()?;
    let mut to_come = wave.untaken.clone();
    to_come.retain(|component, _| {
        wave.components
            .iter()
            .all(|member| member.component != *component)
    });
    let terms = Terms {
        only: Some(wave.instances.clone()),
        train: Some(Train {
            id: wave.train.clone(),
            to_come,
        }),
        ..Terms::default()
    };
    let mut components = Vec::new();
    for member in &wave.components {
        components.push(snapshot.component_as_seen(&member.component)?);
    }
    let locksteps: Vec<Lockstep<'_>> = components
        .iter()
        .zip(&wave.components)
        .map(|(component, member)| component.lockstep(Some(&member.to)))
        .collect();
    let mut decisions = Vec::new();
    for (index, member) in wave.components.iter().enumerate() {
        let mover = Mover {
            snapshot: &snapshot,
            component: &components[index],
            lockstep: &locksteps[index],
            stage: &wave.stage,
            direction: Direction::Promote,
            terms: &terms,
        };
        match mover.decide(Some(&member.to)) {
            Ok(decision) => decisions.push((mover, decision)),
            Err(error) => return Ok(Err(Refused { index, error })),
        }
    }
    match Batch::prepare(decisions) {
        Ok(batch) => batch.commit(project).map(|()| Ok(batch.moves)),
        Err(refused) => Ok(Err(refused)),
    }
}
