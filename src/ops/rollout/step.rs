//! At most one step of one rollout in one repository.

use std::collections::BTreeMap;

use serde::Serialize;

use super::checkout::{Checkout, Pushed};
use super::preview::{Preview, State, Wave};
use super::{describe, provider};
use crate::fetch::Network;
use crate::forge::{PullState, Verdict};
use crate::history::record::Rollout;
use crate::model::text::{list, shell_word};
use crate::model::{Diagnostic, Result};
use crate::ops::moves::{self, Direction, Terms};
use crate::ops::{Project, Spec, pull};
use crate::policy;
use crate::workspace::Intent;

const HEAD_START_SECONDS: u32 = 10;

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

#[derive(Serialize)]
pub struct Stepped {
    pub repository: String,
    #[serde(flatten)]
    pub preview: Preview,
    #[serde(flatten)]
    pub progress: Progress,
}

pub struct Step<'a> {
    pub control: &'a Project<'a>,
    pub checkout: &'a Checkout<'a>,
}

impl Step<'_> {
    pub fn in_project<T>(&self, work: impl FnOnce(&Project<'_>) -> Result<T>) -> Result<T> {
        work(&Project::open(
            &self.checkout.env()?,
            self.control.observer,
            Intent::Write,
            Network::Online,
        )?)
    }

    /// Goes no further than the first `waves` waves.
    pub fn take(&self, preview: &Preview, waves: usize) -> Progress {
        self.progress(preview, waves).unwrap_or_else(|error| {
            error
                .diagnostics
                .into_iter()
                .for_each(|problem| self.control.observer.notice(problem));
            Progress::Stopped
        })
    }

    fn progress(&self, preview: &Preview, waves: usize) -> Result<Progress> {
        if preview
            .waves
            .iter()
            .any(|wave| wave.state == State::Stopped)
        {
            return Ok(Progress::Stopped);
        }
        if let Some(why) = self.unapplied(preview)? {
            return Ok(Progress::Waiting { why });
        }
        let Some(wave) = preview
            .waves
            .iter()
            .take(waves)
            .find(|wave| wave.state != State::Done)
        else {
            return Ok(Progress::Complete);
        };
        if wave.state == State::Waiting {
            return Ok(Progress::Waiting {
                why: format!("the soak time before {}", wave.stage),
            });
        }
        match self.checkout.forge.find(&describe::branch(preview, wave))? {
            None => self.open(preview, wave),
            Some(pull) if pull.state == PullState::Open => Ok(Progress::Waiting {
                why: format!("the merge of {}", pull.url),
            }),
            Some(pull) => {
                let what = if pull.state == PullState::Closed {
                    "was closed unmerged"
                } else {
                    "is merged, but the pins read here have not moved"
                };
                let is_component = !wave.is_provider();
                let by_hand =
                    policy::promote_command(&preview.component, Some(&wave.version), &wave.stage)
                        + &wave
                            .stacks
                            .iter()
                            .map(|stack| format!(" --stack {}", shell_word(stack)))
                            .collect::<String>();
                Diagnostic::error(format!("{} {what}", pull.url))
                    .hint(if pull.state == PullState::Closed {
                        "to go on, reopen it"
                    } else {
                        "if that was just now, run this again"
                    })
                    .hints(is_component.then(|| {
                        format!("or move {} by hand with `{by_hand}`", list(&wave.stacks))
                    }))
                    .hints(is_component.then(|| {
                        format!(
                            "to give up: `vend reject {} --reason TEXT`",
                            policy::spec(&preview.component, Some(&wave.version))
                        )
                    }))
                    .fail()
            }
        }
    }

    /// The apply statuses that are still awaited. A failed one is an error.
    fn unapplied(&self, preview: &Preview) -> Result<Option<String>> {
        let fallback = self
            .control
            .settings
            .rollout
            .status
            .as_deref()
            .unwrap_or("apply");
        let (mut known, mut awaited) = (BTreeMap::new(), Vec::new());
        for (stack, commit) in &preview.landed {
            if !known.contains_key(commit) {
                known.insert(commit, self.checkout.forge.statuses(commit)?);
            }
            let (statuses, own, short) = (
                &known[commit],
                format!("apply/{stack}"),
                commit.get(..7).unwrap_or(commit),
            );
            match statuses.get(&own).or(statuses.get(fallback)) {
                Some(Verdict::Success) => {}
                Some(Verdict::Failure) => {
                    return Diagnostic::error(format!("the apply of {stack} failed on {short}"))
                        .hint(format!(
                            "run that apply again; if a later commit mends it, post `{own}` as a \
                             success on {short}"
                        ))
                        .hint(if preview.waves.iter().all(Wave::is_provider) {
                            "or revert that commit"
                        } else {
                            "or go back with `vend rollback`, and give the version up with `vend \
                             reject`"
                        })
                        .fail();
                }
                Some(Verdict::Pending) | None => awaited.push(format!("`{own}` on {short}")),
            }
        }
        Ok((!awaited.is_empty()).then(|| format!("the status {}", list(awaited))))
    }

    fn open(&self, preview: &Preview, wave: &Wave) -> Result<Progress> {
        self.checkout.forge.require_write_access()?;
        let outcome = if wave.is_provider() {
            self.in_project(|project| provider::move_wave(project, &preview.component, wave))
                .map(|()| None)?
        } else {
            Some(self.promote(preview, wave)?)
        };
        let draft = describe::draft(
            preview,
            wave,
            outcome.as_ref(),
            self.checkout.default_branch()?,
        );
        // Gitea accepts two requests that arrive together, so the run that pushed the branch gets a
        // head start.
        if self.checkout.publish(&draft.branch, &draft.title)? == Pushed::Earlier {
            for _ in 0..HEAD_START_SECONDS {
                std::thread::sleep(std::time::Duration::from_secs(1));
                if let Some(pull) = self.checkout.forge.find(&draft.branch)? {
                    return Ok(Progress::Waiting {
                        why: format!("the merge of {}", pull.url),
                    });
                }
            }
        }
        Ok(Progress::Opened {
            pull_request: self.checkout.forge.open(&draft)?.url,
        })
    }

    fn promote(&self, preview: &Preview, wave: &Wave) -> Result<moves::Outcome> {
        let spec = Spec {
            component: preview.component.clone(),
            version: Some(wave.version.to_string()),
        };
        self.in_project(|project| {
            let survey = project.survey()?;
            let mut folders = wave
                .instances
                .iter()
                .filter_map(|id| survey.folder_for(survey.stacks.get(id)?, &wave.version));
            if folders.any(|dir| !survey.has_code(&dir) && !survey.lock.targets.contains_key(&dir))
            {
                pull::run(
                    project,
                    &pull::Selection {
                        specs: vec![spec.clone()],
                        ..Default::default()
                    },
                    Default::default(),
                )?;
            }
            Ok(())
        })?;
        let rollout = Some(Rollout {
            to: preview.version.clone(),
            from: preview.from.clone(),
        });
        let terms = Terms {
            only: Some(wave.instances.clone()),
            rollout,
            ..Terms::default()
        };
        let request = moves::Request {
            direction: Direction::Promote,
            spec,
            to: Some(wave.stage.to_string()),
            from: None,
            terms,
        };
        self.in_project(|project| moves::run(project, &request))
    }
}
