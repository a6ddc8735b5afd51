//! At most one step of one rollout in one repository.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::Serialize;

use super::checkout::{Checkout, Pushed};
use super::preview::{Awaited, Moving, Preview, Wave};
use super::{describe, provider};
use crate::forge::{PullRequest, PullState};
use crate::history::Ledger;
use crate::history::record::Rollout;
use crate::model::text::{list, shell_word};
use crate::model::{Diagnostic, Result, Spec};
use crate::ops::{promote, pull};
use crate::policy::commands;
use crate::policy::waves::WaveState;
use crate::project::Project;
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
    progress(checkout, preview, reach).unwrap_or_else(|error| {
        checkout.control.observer.notice_all(error);
        Progress::Stopped
    })
}

fn progress(checkout: &Checkout<'_>, preview: &Preview, reach: Reach) -> Result<Progress> {
    let status = |Awaited { landed, .. }: &Awaited| {
        let [name, _] = landed.status_names(&checkout.control.settings.rollout);
        format!("`{name}` on {:.7}", landed.commit)
    };
    let awaited: BTreeSet<String> = preview
        .awaited
        .iter()
        .filter(|awaited| !awaited.is_applied)
        .map(status)
        .collect();
    if !awaited.is_empty() {
        return Ok(Progress::Waiting {
            why: match preview.moving {
                Moving::Pins { .. } => format!("the status {}, or a receipt", list(awaited)),
                Moving::Provider => format!("the status {}", list(awaited)),
            },
        });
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
    let Some(pull) = checkout.forge.find(&describe::branch(preview, wave))? else {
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

fn waiting_for(pull: &PullRequest) -> Progress {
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
    let draft = describe::draft(preview, wave, moved.as_ref(), checkout.default_branch()?);
    // Gitea accepts two requests that arrive together, so the run that pushed the branch gets a
    // head start.
    if checkout.publish(&draft.branch, &draft.title)? == Pushed::Earlier {
        for _ in 0..HEAD_START_SECONDS {
            std::thread::sleep(Duration::from_secs(1));
            if let Some(pull) = checkout.forge.find(&draft.branch)? {
                return Ok(waiting_for(&pull));
            }
        }
    }
    Ok(Progress::Opened {
        pull_request: checkout.forge.open(&draft)?.url,
    })
}

fn pull_if_missing(project: &Project<'_>, spec: &Spec, wave: &Wave) -> Result<()> {
    let snapshot = project.snapshot()?;
    let mut folders = wave
        .instances
        .iter()
        .filter_map(|id| snapshot.folder_for(snapshot.stacks.get(id)?, &wave.version));
    if folders.any(|dir| !snapshot.has_code(&dir) && !snapshot.lock.targets.contains_key(&dir)) {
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
        only: Some(wave.instances.clone()),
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
}
