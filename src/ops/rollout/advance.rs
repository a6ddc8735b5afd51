//! At most one step of one rollout in one repository.

use std::time::Duration;

use serde::Serialize;

use super::checkout::{Checkout, Pushed};
use super::describe::{self, Description};
use super::preview::{Moving, Preview, Wave};
use super::{awaited, provider};
use crate::forge::{Draft, PullRequest, PullState};
use crate::history::Ledger;
use crate::history::record::Rollout;
use crate::model::Error;
use crate::model::text::{list, shell_word};
use crate::model::{Diagnostic, Result, Spec};
use crate::model::{InstanceId, Version};
use crate::ops::{promote, pull};
use crate::policy::commands;
use crate::policy::waves::WaveState;
use crate::project::Project;
use crate::project::Snapshot;
use crate::promotion::{PreparedMove, Terms};
use crate::vendoring::{Options, Selection};

const HEAD_START_SECONDS: u32 = 10;

/// Where a rollout stands after a run.
#[derive(Serialize)]
#[serde(tag = "status", rename_all = "lowercase")]
pub enum Progress {
    Opened {
        pull_request: String,
    },
    /// A train's pull request had fallen behind its base.
    Updated {
        pull_request: String,
    },
    /// A train's pull request had nothing left to move.
    Closed {
        pull_request: String,
    },
    Waiting {
        why: String,
    },
    /// The problems say why.
    Stopped,
    Complete,
}

/// What a run did in one repository.
#[derive(Serialize)]
pub struct Advanced {
    pub repository: String,
    #[serde(flatten)]
    pub preview: Preview,
    #[serde(flatten)]
    pub progress: Progress,
}

impl Advanced {
    pub(super) fn is_under_way(&self) -> bool {
        !matches!(self.progress, Progress::Complete)
    }
}

/// How far a step may go.
#[derive(Clone, Copy)]
pub enum Reach {
    FirstWave,
    AllWaves,
}

/// A failure stops this rollout, and is reported without stopping others.
pub fn take_step(checkout: &Checkout<'_>, preview: &Preview, reach: Reach) -> Progress {
    progress(checkout, preview, reach).unwrap_or_else(|error| Progress::ended_by(error, checkout))
}

impl Progress {
    /// Reports an error, unless it only asks for patience.
    pub(super) fn ended_by(error: Error, checkout: &Checkout<'_>) -> Self {
        if error.is_waiting() {
            return Self::Waiting {
                why: format!("a later run: {}", error.message()),
            };
        }
        checkout.control.observer.notice_all(error);
        Self::Stopped
    }
}

fn progress(checkout: &Checkout<'_>, preview: &Preview, reach: Reach) -> Result<Progress> {
    let or_else = match preview.moving {
        Moving::Pins { .. } => ", or a receipt",
        Moving::Provider => "",
    };
    if let Some(why) = awaited::lacking(checkout, &preview.awaited, or_else) {
        return Ok(Progress::Waiting { why });
    }
    let waves = match reach {
        Reach::FirstWave => &preview.waves[..1],
        Reach::AllWaves => &preview.waves,
    };
    let Some(wave) = waves.iter().find(|wave| wave.state != WaveState::Done) else {
        return Ok(Progress::Complete);
    };
    if wave.state == WaveState::Waiting {
        return Ok(Progress::Waiting {
            why: preview
                .wait
                .clone()
                .unwrap_or_else(|| format!("the soak time before {}", wave.stage)),
        });
    }
    let Some(pull) = checkout.forge.find(&preview.branch(wave))? else {
        return open(checkout, preview, wave);
    };
    let problem = match pull.state {
        PullState::Open => return Ok(waiting_for(&pull)),
        PullState::Closed => Diagnostic::error(format!("{} was closed unmerged", pull.url))
            .hint("to go on, reopen it"),
        PullState::Merged => Diagnostic::error(format!(
            "{} is merged, but the pins read here have not moved",
            pull.url
        ))
        .hint("if that was just now, run this again"),
    };
    problem.hints(other_ways_on(preview, wave)).fail()
}

pub(super) fn waiting_for(pull: &PullRequest) -> Progress {
    Progress::Waiting {
        why: format!("the merge of {}", pull.url),
    }
}

/// What can be done about a wave without its pull request.
fn other_ways_on(preview: &Preview, wave: &Wave) -> Vec<String> {
    if matches!(preview.moving, Moving::Provider) {
        return Vec::new();
    }
    let mut by_hand = vec![commands::promote(
        &Ledger {
            pipeline: preview.pipeline.clone(),
            ..Ledger::empty(&preview.component)
        },
        Some(&wave.version),
        &wave.stage,
    )];
    by_hand.extend(
        wave.stacks
            .iter()
            .map(|stack| format!("--stack {}", shell_word(stack))),
    );
    vec![
        format!(
            "or move {} by hand with `{}`",
            list(&wave.stacks),
            by_hand.join(" ")
        ),
        format!(
            "to give up: `{}`",
            commands::reject(&preview.component, &wave.version)
        ),
    ]
}

fn open(checkout: &Checkout<'_>, preview: &Preview, wave: &Wave) -> Result<Progress> {
    checkout.forge.require_write_access()?;
    let moved = match &preview.moving {
        Moving::Pins { from } => {
            let rollout = Rollout {
                to: preview.version.clone(),
                from: from.clone(),
            };
            let spec = Spec::new(&preview.component, Some(&wave.version));
            checkout.in_project(|project| pull_if_missing(project, &spec, wave))?;
            Some(checkout.in_project(|project| promote_wave(project, spec, wave, rollout))?)
        }
        Moving::Provider => {
            checkout.in_project(|project| {
                provider::move_wave(project, preview.component.as_str(), wave)
            })?;
            None
        }
    };
    let pending = preview
        .waves
        .iter()
        .filter(|other| other.state == WaveState::Pending);
    let description = Description {
        summary: format!("{} {}", preview.component, wave.summary()),
        moves: moved.as_slice(),
        trials: &preview.trials,
        off: &[],
        remaining: pending.map(Wave::summary).collect(),
    };
    let draft = Draft {
        branch: preview.branch(wave),
        base: checkout.default_branch()?,
        title: describe::title(
            &format!("{} {}", preview.component, wave.version),
            &wave.stage,
            preview.pipeline.as_ref(),
            wave.canary,
        ),
        body: description.to_markdown(),
    };
    let pushed = checkout.publish(&draft.branch, &draft.title)?;
    propose(checkout, &draft, pushed)
}

/// Gitea accepts two requests that arrive together, so the run that pushed the branch gets a head start.
pub(super) fn propose(checkout: &Checkout<'_>, draft: &Draft, pushed: Pushed) -> Result<Progress> {
    if pushed == Pushed::Earlier {
        for _ in 0..HEAD_START_SECONDS {
            std::thread::sleep(Duration::from_secs(1));
            if let Some(pull) = checkout
                .forge
                .find(&draft.branch)?
                .filter(|pull| pull.state == PullState::Open)
            {
                return Ok(waiting_for(&pull));
            }
        }
    }
    Ok(Progress::Opened {
        pull_request: checkout.forge.open(draft)?.url,
    })
}

/// Whether these instances would run a version from a folder that is neither there nor locked.
pub(super) fn is_missing(
    snapshot: &Snapshot<'_>,
    instances: &[InstanceId],
    version: &Version,
) -> bool {
    let mut folders = instances
        .iter()
        .filter_map(|id| snapshot.folder_for(snapshot.stacks.get(id)?, version));
    folders.any(|dir| !snapshot.has_code(&dir) && !snapshot.lock.targets.contains_key(&dir))
}

fn pull_if_missing(project: &Project<'_>, spec: &Spec, wave: &Wave) -> Result<()> {
    if is_missing(&project.snapshot()?, &wave.instances, &wave.version) {
        let selection = Selection {
            specs: vec![spec.clone()],
            ..Selection::default()
        };
        pull::run(project, &selection, Options::default())?;
    }
    Ok(())
}

fn promote_wave(
    project: &Project<'_>,
    spec: Spec,
    wave: &Wave,
    rollout: Rollout,
) -> Result<PreparedMove> {
    let terms = Terms {
        only: Some(wave.instances.iter().cloned().collect()),
        rollout: Some(rollout),
        ..Terms::default()
    };
    promote::run(
        project,
        &promote::Request {
            spec,
            to: Some(wave.stage.to_string()),
            from: None,
            terms,
        },
    )
    .map(|made| made.moved)
}
