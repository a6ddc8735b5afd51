//! Opens, updates or closes the pull request of one queue.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::Serialize;

use super::checkout::{BRANCH_PREFIX, Branch, BranchState, Checkout, Publisher};
use super::schedule::{RolloutSchedule, TrainSchedule};
use crate::forge::Labelling;
use crate::forge::{PullRequest, PullRequestDraft, PullState};
use crate::history::Record;
use crate::history::record::{Rollout, Train};
use crate::model::text::list;
use crate::model::{
    Cause, Diagnostic, Digest, Error, MoveArgs, PipelineName, Result, Spec, Stage, Suggestion,
};
use crate::ops::pull;
use crate::ops::rollout::RolloutRequest;
use crate::ops::rollout::schedule::still_due;
use crate::policy::Direction;
use crate::policy::trains::waves::{Excluded, Queue, Schedule, Wave, WaveMove, WaveState};
use crate::project::Project;
use crate::promotion::describe::{self, Description, branch_word};
use crate::promotion::{MoveOptions, MoveSpec, Mover, PreparedMove};
use crate::vendoring::{Options, Selection};

/// Gitea accepts two requests that arrive together, so the run that pushed a branch gets this long
/// to open its pull request.
const HEAD_START_SECONDS: u32 = 10;

/// What a run did about one queue's pull request, or why it did nothing.
#[derive(Serialize)]
#[serde(tag = "status", rename_all = "lowercase")]
pub enum Progress {
    Opened {
        pull_request: String,
    },
    /// The pull request had fallen behind the default branch, and was made again.
    Updated {
        pull_request: String,
    },
    /// The pull request was closed, because it had nothing left to move.
    Closed {
        pull_request: String,
    },
    Waiting {
        why: String,
    },
    /// The rollout cannot go on. The reported errors say why.
    Stopped,
    Complete,
}

impl Progress {
    /// The progress of a step that failed. An error that only asks for waiting becomes `Waiting`.
    /// Any other is reported, and becomes `Stopped`.
    pub(super) fn ended_by(error: Error, checkout: &Checkout<'_>) -> Self {
        if error.is_waiting() {
            return Self::Waiting {
                why: format!("a later run: {}", error.message()),
            };
        }
        checkout.control.observer.notice_all(error);
        Self::Stopped
    }

    fn merge_of(pull: &PullRequest, remark: &str) -> Self {
        Self::Waiting {
            why: format!("the merge of {}{remark}", pull.url),
        }
    }
}

/// A queue, with the branch that its next wave belongs on.
struct QueueStep<'a> {
    checkout: &'a Checkout<'a>,
    schedule: &'a Schedule,
    queue: &'a Queue,
    rollout: Option<&'a Rollout>,
    branch: Branch,
    /// The newest pull request from that branch, in any state.
    pull: Option<PullRequest>,
}

/// Takes a rollout's next step.
pub fn for_rollout<'a>(
    checkout: &'a Checkout<'a>,
    planned: &'a RolloutSchedule,
) -> Result<Progress> {
    let queue = planned.queue();
    let Some(wave) = queue
        .next
        .first()
        .map(|index| &planned.schedule.waves[*index])
    else {
        return Ok(hindrance(checkout, queue)?.unwrap_or(Progress::Complete));
    };
    // The name goes by the commits that have landed, so a new stack cannot hide a closed pull request.
    let WaveMove { component, to, .. } = &wave.components[0];
    let landed: BTreeSet<&String> = queue
        .awaited
        .iter()
        .map(|awaited| &awaited.landed.commit)
        .collect();
    let pipeline = queue.pipeline.as_ref().map_or("", PipelineName::as_str);
    let identity =
        Digest::of(serde_json::json!([component, to, wave.stage, landed]).to_string() + pipeline);
    let name = rollout_prefix(&wave.components[0], &wave.stage) + &identity.short();
    let pull = checkout.forge.find(&name)?;
    let branch = checkout.branch(&name, &checkout.fetch_branches()?)?;
    let step = QueueStep {
        checkout,
        schedule: &planned.schedule,
        queue,
        rollout: Some(&planned.rollout),
        branch,
        pull,
    };
    Ok(step.take(&mut Vec::new())?.unwrap_or(Progress::Complete))
}

fn rollout_prefix(WaveMove { component, to, .. }: &WaveMove, stage: &Stage) -> String {
    format!(
        "{BRANCH_PREFIX}{}-{}-",
        branch_word(&format!("rollout-{component}-{to}")),
        branch_word(stage.as_str())
    )
}

/// Takes the next step of a stage's trains. None if the stage has nothing to do or to wait for.
/// Releases that turn out not to be safe are added to `excluded`.
pub fn for_stage<'a>(
    checkout: &'a Checkout<'a>,
    planned: &'a TrainSchedule,
    queue: &'a Queue,
    excluded: &mut Vec<Excluded>,
) -> Result<Option<Progress>> {
    let schedule = &planned.schedule;
    let place = [
        checkout.project_dir.as_str(),
        queue.pipeline.as_ref().map_or("", PipelineName::as_str),
        queue.stage.as_str(),
    ];
    let words: Vec<String> = place
        .into_iter()
        .filter(|part| !part.is_empty())
        .map(branch_word)
        .collect();
    // The stage's pull requests are numbered, so the next number follows from the history. A revert
    // takes a merged pull request out of the history, and its number stays used.
    let mut number = queue.merged;
    let (name, pull) = loop {
        number += 1;
        let name = format!("{BRANCH_PREFIX}train-{}-{number}", words.join("-"));
        match checkout.forge.find(&name)? {
            Some(pull)
                if pull.state == PullState::Merged
                    && !queue
                        .next
                        .first()
                        .is_some_and(|index| has_mark(&pull, &schedule.waves[*index])) => {}
            pull => break (name, pull),
        }
    };
    let is_idle = queue.next.is_empty()
        && pull
            .as_ref()
            .is_none_or(|pull| pull.state != PullState::Open);
    if is_idle {
        return hindrance(checkout, queue);
    }
    let branch = checkout.branch(&name, &checkout.fetch_branches()?)?;
    let step = QueueStep {
        checkout,
        schedule,
        queue,
        rollout: None,
        branch,
        pull,
    };
    if let Some(pull) = step.outdated_pull().filter(|_| planned.is_unsure_of(queue)) {
        return Ok(Some(Progress::merge_of(
            pull,
            ", which stays as it is until every release can be checked",
        )));
    }
    step.take(excluded)
}

/// What a queue waits for before its next wave. Fails if the queue is stopped.
fn hindrance(checkout: &Checkout<'_>, queue: &Queue) -> Result<Option<Progress>> {
    Error::unless_empty(queue.stops.iter().cloned())?;
    if queue.next.is_empty() && queue.has_waves {
        return Ok(None);
    }
    let of_rules = queue
        .waits
        .first()
        .map(|wait| format!("lockstep: {}", wait.message));
    Ok(checkout
        .missing_statuses(queue)
        .or(of_rules)
        .map(|why| Progress::Waiting { why }))
}

/// Closes the pull requests of rollouts that have nothing left to move, and gives the rollouts of the
/// others. The history alone does not know a rollout until its first wave has merged.
pub fn tidy_rollouts(checkout: &Checkout<'_>) -> Result<Vec<RolloutRequest>> {
    let branches = checkout.fetch_branches()?;
    let mut due = Vec::new();
    for name in branches
        .keys()
        .filter(|name| name.starts_with(&format!("{BRANCH_PREFIX}rollout-")))
    {
        let branch = checkout.branch(name, &branches)?;
        let pull = checkout.forge.find(name)?;
        let Some(pull) =
            pull.filter(|pull| pull.state == PullState::Open && !branch.records.is_empty())
        else {
            continue;
        };
        if let Some(target) = checkout.in_silence(|project| still_due(project, &branch.records))? {
            due.push(target);
        } else if let Progress::Closed { pull_request } = withdraw(checkout, &branch, &pull)? {
            let note = format!("closed {pull_request}, which had nothing left to move");
            checkout.control.observer.notice(Diagnostic::note(note));
        }
    }
    Ok(due)
}

fn withdraw(checkout: &Checkout<'_>, branch: &Branch, pull: &PullRequest) -> Result<Progress> {
    let pull_request = pull.url.clone();
    if branch.state == BranchState::Taken {
        let why = format!(
            "someone to close {pull_request}, which has commits of theirs, and no move that is due"
        );
        return Ok(Progress::Waiting { why });
    }
    let draft = PullRequestDraft {
        branch: branch.name.clone(),
        base: checkout.base_branch()?,
        needs_edits: false,
        title: "Withdrawn: nothing is left to promote".to_owned(),
        body: "The versions in this pull request have since been promoted, rejected or rolled \
               back."
            .to_owned(),
    };
    checkout.forge.edit(pull, &draft, PullState::Closed)?;
    Ok(Progress::Closed { pull_request })
}

/// The last line of a description, by which a later run knows which wave the pull request was for.
fn mark(wave: &Wave) -> String {
    let moves: Vec<_> = wave
        .components
        .iter()
        .map(|member| (&member.component, &member.to))
        .collect();
    format!(
        "<!-- vend: wave {} -->",
        Digest::of(serde_json::json!([moves, wave.canary]).to_string()).short()
    )
}

fn has_mark(pull: &PullRequest, wave: &Wave) -> bool {
    pull.body.trim_end().ends_with(&mark(wave))
}

impl<'a> QueueStep<'a> {
    fn waves(&self) -> impl Iterator<Item = &'a Wave> {
        self.queue
            .next
            .iter()
            .map(|index| &self.schedule.waves[*index])
    }

    fn open_pull(&self) -> Option<&PullRequest> {
        self.pull
            .as_ref()
            .filter(|pull| pull.state == PullState::Open)
    }

    /// Whether a pull request was opened for this wave. A rollout has a branch for each wave, while
    /// a stage's trains share one branch.
    fn is_for(&self, pull: &PullRequest, wave: &Wave) -> bool {
        self.rollout.is_some() || has_mark(pull, wave)
    }

    /// The open pull request, if its moves are not those that are due now.
    fn outdated_pull(&self) -> Option<&PullRequest> {
        self.open_pull()
            .filter(|pull| !self.waves().any(|wave| self.is_for(pull, wave)))
    }

    fn take(&self, excluded: &mut Vec<Excluded>) -> Result<Option<Progress>> {
        let Self {
            checkout,
            queue,
            branch,
            ..
        } = self;
        if let Some(pull) = self.open_pull().filter(|_| queue.next.is_empty()) {
            checkout.control.observer.notice_all(queue.stops.clone());
            return withdraw(checkout, branch, pull).map(Some);
        }
        if let Some(waiting) = hindrance(checkout, queue)? {
            return Ok(Some(waiting));
        }
        if let Some(pull) = self.open_pull()
            && matches!(branch.state, BranchState::Current | BranchState::Taken)
        {
            if self.outdated_pull().is_some() {
                checkout.control.observer.notice(
                    Diagnostic::warning(format!(
                        "{} has other moves than those that are due now",
                        pull.url
                    ))
                    .hint(
                        "merge it only if `vend check --base` passes on it; otherwise close it, \
                         and delete its branch",
                    ),
                );
            }
            if branch.state == BranchState::Taken {
                self.label(pull, false)?;
            }
            let remark = if branch.state == BranchState::Taken {
                ", which vend leaves alone in case someone has committed to it"
            } else {
                ""
            };
            return Ok(Some(Progress::merge_of(pull, remark)));
        }
        for whole in self.waves() {
            if let Some(pull) = self
                .pull
                .as_ref()
                .filter(|pull| pull.state != PullState::Open && self.is_for(pull, whole))
            {
                return self.not_taken(pull, whole).map(Some);
            }
            let mut wave = whole.clone();
            for (moving, rival) in self.rivals(whole)? {
                if !wave.is_new {
                    return Ok(Some(Progress::merge_of(
                        &rival,
                        &format!(
                            ", which moves {} to {} already",
                            moving.component, moving.to
                        ),
                    )));
                }
                excluded.push(leave_out(
                    &mut wave,
                    moving,
                    format!("{} has this move already", rival.url),
                    None,
                ));
            }
            checkout.forge.require_write_access()?;
            if let Some(moves) = self.make_change(&mut wave, excluded)? {
                let draft = self.draft(whole, &wave, &moves, excluded)?;
                return self
                    .propose(&wave, &draft, describe::has_only_empty_plans(&moves))
                    .map(Some);
            }
        }
        self.open_pull()
            .map(|pull| withdraw(checkout, branch, pull))
            .transpose()
    }

    /// The wave's moves that another open pull request of vend's has too, whether that belongs to a
    /// rollout or to a train.
    fn rivals<'w>(&self, wave: &'w Wave) -> Result<Vec<(&'w WaveMove, PullRequest)>> {
        let branches = self.checkout.fetch_branches()?;
        let mut rivals = BTreeMap::new();
        for name in branches.keys().filter(|name| **name != self.branch.name) {
            let other = self.checkout.branch(name, &branches)?;
            for moving in &wave.components {
                let is_same = |record: &Record| {
                    record.component == moving.component
                        && record.to() == Some(&moving.to)
                        && record
                            .instances()
                            .iter()
                            .any(|id| moving.instances.contains(id))
                };
                // The move of a provider that vend.yaml does not list has no record.
                let is_same_by_name = name.starts_with(&rollout_prefix(moving, &wave.stage))
                    && other.records.is_empty()
                    && !other.files.is_disjoint(&wave.files);
                if (is_same_by_name || other.records.iter().any(is_same))
                    && let Some(pull) = self
                        .checkout
                        .forge
                        .find(name)?
                        .filter(|pull| pull.state == PullState::Open)
                {
                    rivals.insert(&moving.component, (moving, pull));
                }
            }
        }
        Ok(rivals.into_values().collect())
    }

    /// The progress of a wave whose pull request someone closed. That is how a person pauses a
    /// stage, so it is a wait and not an error.
    fn not_taken(&self, pull: &PullRequest, wave: &Wave) -> Result<Progress> {
        if pull.state == PullState::Merged {
            return Diagnostic::error(format!(
                "{} is merged, but the default branch does not show its pins yet",
                pull.url
            ))
            .hint("if it was merged just now, run this again")
            .fail();
        }
        self.checkout
            .control
            .observer
            .notice(self.pause(pull, wave));
        Ok(Progress::Waiting {
            why: format!("someone to reopen {}", pull.url),
        })
    }

    fn pause(&self, pull: &PullRequest, wave: &Wave) -> Diagnostic {
        let problem = Diagnostic::warning(format!(
            "{} is paused, since {} was closed unmerged",
            wave.stage, pull.url
        ))
        .detail(format!(
            "that pull request has {}",
            list(
                wave.components
                    .iter()
                    .map(|member| member.component.argument_at(&member.to))
            )
        ))
        .hint("to go on, reopen the pull request");
        if self.rollout.is_none() {
            return problem.hint(
                "or take one component out with `vend reject` or `rollout.exclude`; the other \
                 components then get a new pull request",
            );
        }
        if self.checkout.control.provider_of_this_run.is_some() {
            return problem;
        }
        let WaveMove { component, to, .. } = &wave.components[0];
        let by_hand = MoveArgs {
            stacks: wave.stacks.iter().map(|stack| &**stack).collect(),
            ..MoveArgs::new(component, to, &wave.stage, wave.pipeline.as_ref())
        };
        problem
            .hint(format!(
                "or move {} by hand with `{}`",
                list(&wave.stacks),
                Suggestion::Promote(by_hand)
            ))
            .hint(format!(
                "to skip the version: `{}`",
                Suggestion::Reject(component, to)
            ))
    }

    /// Makes the wave's change in the clone. A member of a new train that cannot move is taken out
    /// of `wave`, and None means that no member is left.
    fn make_change(
        &self,
        wave: &mut Wave,
        excluded: &mut Vec<Excluded>,
    ) -> Result<Option<Vec<PreparedMove>>> {
        let checkout = self.checkout;
        while !wave.components.is_empty() {
            checkout.reset()?;
            checkout.edit(|project| pull_missing(project, wave))?;
            let refusals = match checkout.edit(|project| self.promote(project, wave))? {
                Attempt::Made(moves) => return Ok(Some(moves)),
                Attempt::Refused(refusals) => refusals,
            };
            for (moving, error) in refusals {
                if !error.has_cause(Cause::Destructive) {
                    // The fault may be this run's own, such as a credential that has expired.
                    if self.branch.state != BranchState::Absent {
                        return Err(error);
                    }
                    checkout.control.observer.notice_all(error.clone());
                }
                let why =
                    list(error.diagnostics.iter().flat_map(|problem| {
                        std::iter::once(&problem.message).chain(&problem.details)
                    }));
                let by_hand = Suggestion::PromoteWithPlan(MoveArgs::new(
                    &moving.component,
                    &moving.to,
                    &wave.stage,
                    wave.pipeline.as_ref(),
                ))
                .to_string();
                excluded.push(leave_out(wave, &moving, why, Some(by_hand)));
            }
        }
        Ok(None)
    }

    fn promote(&self, project: &Project<'_>, wave: &Wave) -> Result<Attempt> {
        let snapshot = project.snapshot()?;
        let options = self.move_options(wave);
        let plan = |members: &[WaveMove]| {
            let components = Error::collect(
                members
                    .iter()
                    .map(|moving| snapshot.component_as_seen(&moving.component)),
            )?;
            let specs: Vec<MoveSpec<'_>> = members
                .iter()
                .zip(&components)
                .map(|(moving, component)| MoveSpec {
                    component,
                    version: Some(&moving.to),
                    instances: moving
                        .instances
                        .iter()
                        .filter_map(|id| snapshot.stacks.get(id))
                        .collect(),
                })
                .collect();
            Mover {
                snapshot: &snapshot,
                stage: &wave.stage,
                direction: Direction::Promote,
                options: &options,
            }
            .plan(&specs)
        };
        let error = match plan(&wave.components) {
            Ok(batch) => return batch.commit(project).map(|()| Attempt::Made(batch.moves)),
            Err(error) if !wave.is_new || error.is_waiting() => return Err(error),
            Err(error) => error,
        };
        if let [only] = wave.components.as_slice() {
            return Ok(Attempt::Refused(vec![(only.clone(), error)]));
        }
        let refusals: Vec<_> = wave
            .components
            .iter()
            .filter_map(|moving| Some((moving.clone(), plan(std::slice::from_ref(moving)).err()?)))
            .collect();
        if refusals.is_empty() {
            return Err(error.map(|problem| {
                problem.hint(
                    "each component passes by itself, but not together: give some of them a train \
                     of their own in `rollout.trains`",
                )
            }));
        }
        Ok(Attempt::Refused(refusals))
    }

    fn move_options(&self, wave: &Wave) -> MoveOptions {
        let mut to_come = wave.untaken.clone();
        for moving in &wave.components {
            to_come.remove(&moving.component);
        }
        // The same moves keep their time, so that making the change again gives the same diff.
        let due: BTreeSet<_> = wave
            .components
            .iter()
            .map(|moving| (&moving.component, Some(&moving.to)))
            .collect();
        let on_branch: BTreeSet<_> = self
            .branch
            .records
            .iter()
            .map(|record| (&record.component, record.to()))
            .collect();
        MoveOptions {
            time: self
                .branch
                .records
                .first()
                .filter(|_| due == on_branch)
                .map(|record| record.time),
            rollout: self.rollout.cloned(),
            train: self.rollout.is_none().then(|| Train {
                id: wave.train.clone(),
                to_come,
            }),
            ..MoveOptions::default()
        }
    }

    /// The title and description of the pull request. `wave` is what is left of the `whole` wave
    /// after unsafe members were taken out.
    fn draft(
        &self,
        whole: &Wave,
        wave: &Wave,
        moves: &[PreparedMove],
        excluded: &[Excluded],
    ) -> Result<PullRequestDraft> {
        let mut seen = BTreeSet::new();
        let left_out = wave
            .dropped
            .iter()
            .chain(excluded)
            .chain(&self.schedule.excluded);
        let left_out: Vec<Excluded> = left_out
            .filter(|out| out.pipeline == wave.pipeline && seen.insert(out.label()))
            .cloned()
            .collect();
        let is_later = |other: &&Wave| {
            other.pipeline == wave.pipeline
                && (self.rollout.is_some() || other.train == wave.train)
                && other.state == WaveState::Pending
                && !std::ptr::eq(*other, whole)
        };
        let description = Description {
            moves,
            trials: &wave.trials,
            excluded: &left_out,
            remaining: self
                .schedule
                .waves
                .iter()
                .filter(is_later)
                .map(Wave::summary)
                .collect(),
            findings: &[],
        };
        Ok(PullRequestDraft {
            branch: self.branch.name.clone(),
            base: self.checkout.base_branch()?,
            needs_edits: moves.iter().any(|moved| !moved.missing.is_empty()),
            title: describe::promotion_title(
                &wave.what(),
                &wave.stage,
                wave.pipeline.as_ref(),
                wave.canary,
            ),
            body: format!("{}\n{}\n", description.to_markdown(), mark(whole)),
        })
    }

    /// Gives a pull request the labels for empty plans, or takes them away.
    fn label(&self, pull: &PullRequest, has_empty_plans: bool) -> Result<()> {
        let labels = &self.checkout.control.settings.rollout.labels.empty_plans;
        self.checkout.forge.label(
            pull,
            labels,
            if has_empty_plans {
                Labelling::Add
            } else {
                Labelling::Remove
            },
        )
    }

    /// Pushes the clone's change, and opens or updates its pull request.
    fn propose(
        &self,
        wave: &Wave,
        draft: &PullRequestDraft,
        has_empty_plans: bool,
    ) -> Result<Progress> {
        let forge = &self.checkout.forge;
        // A rule that merges by label must never see the new commit with the old commit's label.
        if let Some(pull) = self.open_pull().filter(|_| !has_empty_plans) {
            self.label(pull, false)?;
        }
        let publisher = self.checkout.publish(&self.branch, &draft.title)?;
        if let Some(pull) = self.open_pull() {
            forge.edit(pull, draft, PullState::Open)?;
            if has_empty_plans {
                self.label(pull, true)?;
            }
            return Ok(Progress::Updated {
                pull_request: pull.url.clone(),
            });
        }
        if publisher == Publisher::AnotherRun {
            for _ in 0..HEAD_START_SECONDS {
                std::thread::sleep(Duration::from_secs(1));
                if let Some(pull) = forge
                    .find(&draft.branch)?
                    .filter(|pull| pull.state == PullState::Open)
                {
                    return Ok(Progress::merge_of(&pull, ""));
                }
            }
        }
        // Plans and gates take minutes, in which another run may have proposed the same move.
        if let Some((_, rival)) = self.rivals(wave)?.pop() {
            return Ok(Progress::merge_of(&rival, ", which has the same move"));
        }
        let pull = forge.open(draft)?;
        if has_empty_plans {
            self.label(&pull, true)?;
        }
        if draft.needs_edits {
            let warning = Diagnostic::warning(format!(
                "{} is a draft, since the move needs edits that only a person can make",
                pull.url
            ));
            self.checkout.control.observer.notice(
                warning.hint("its description says what is missing; commit that to its branch"),
            );
        }
        Ok(Progress::Opened {
            pull_request: pull.url,
        })
    }
}

enum Attempt {
    Made(Vec<PreparedMove>),
    /// These members of a new train were refused. This happens only in the first stage, since in
    /// later stages the members go together or not at all.
    Refused(Vec<(WaveMove, Error)>),
}

fn leave_out(wave: &mut Wave, moving: &WaveMove, why: String, command: Option<String>) -> Excluded {
    wave.components
        .retain(|other| other.component != moving.component);
    wave.untaken.remove(&moving.component);
    Excluded {
        component: moving.component.clone(),
        version: Some(moving.to.clone()),
        pipeline: wave.pipeline.clone(),
        why,
        command,
    }
}

/// Vendors the versions whose folders are neither there nor locked.
fn pull_missing(project: &Project<'_>, wave: &Wave) -> Result<()> {
    let snapshot = project.snapshot()?;
    let mut selection = Selection::default();
    for WaveMove {
        component,
        to,
        instances,
        ..
    } in &wave.components
    {
        let mut folders = instances
            .iter()
            .filter_map(|id| snapshot.folder_for(snapshot.stacks.get(id)?, to));
        if folders.any(|dir| !snapshot.has_code(&dir) && !snapshot.lock.targets.contains_key(&dir))
        {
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
