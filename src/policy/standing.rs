//! Works out what `vend status` shows: the versions that each stage owes, how far the stage is
//! ahead or behind, and the command to run next.

use std::collections::BTreeMap;

use serde::Serialize;

use super::admission::stacks;
use super::lockstep::{Blocked, Lockstep, Verdict};
use super::{InstanceHistory, MoveRequest};
use crate::history::ApplyState;
use crate::model::text::after;
use crate::model::text::list;
use crate::model::{ComponentId, PipelineName, Stage, Suggestion, Version, VersionArg};

/// The state of one component in every stage. This is one row of `vend status`.
#[derive(Serialize)]
pub struct Standing {
    pub component: ComponentId,
    pub pipeline: Option<PipelineName>,
    /// The vendored versions, oldest first.
    pub vendored: Vec<Version>,
    pub rejected: Vec<Version>,
    pub stages: Vec<StageStanding>,
    pub next: Vec<Advice>,
}

/// The state of one component in one stage. This is one cell of `vend status`.
#[derive(Serialize)]
pub struct StageStanding {
    pub stage: Stage,
    pub ordered: bool,
    /// The pinned versions, oldest first.
    pub versions: Vec<Version>,
    /// How many instances have no version.
    pub unversioned: usize,
    pub owed: Vec<Version>,
    pub held: Vec<Version>,
    /// How many of the first stage's versions are newer than the oldest pin here.
    pub behind: usize,
    pub ahead: bool,
    pub hotfix: bool,
    /// How many instances have no receipt for their pin. The count is zero until the stage has
    /// receipts or requires them.
    pub unapplied: usize,
    /// How many instances failed to apply their pin.
    pub failed: usize,
    /// Why the stage cannot take the next version yet, such as a soak time that is still running.
    pub waiting: Option<String>,
}

/// A command to run next.
#[derive(Serialize)]
pub struct Advice {
    pub command: String,
    pub why: String,
    /// The move that the command would make, if the command is a promotion or a rollback.
    #[serde(skip)]
    pub moves: Option<AdvisedMove>,
}

/// The move behind a suggested command, so that the move can be rehearsed before it is suggested.
pub enum AdvisedMove {
    Promotion(AdvisedPromotion),
    Rollback { stage: Stage },
}

pub struct AdvisedPromotion {
    pub stage: Stage,
    pub takes: Version,
}

impl Standing {
    /// The component, with its pipeline if it has one.
    pub fn title(&self) -> String {
        match &self.pipeline {
            Some(pipeline) => format!("{} ({pipeline})", self.component),
            None => self.component.to_string(),
        }
    }

    pub fn in_stage(&self, stage: &Stage) -> Option<&StageStanding> {
        self.stages.iter().find(|standing| standing.stage == *stage)
    }
}

/// The versions that the first stage has and a later pin has yet to reach.
pub(super) struct Lead<'a> {
    pub first: &'a Stage,
    pub versions: Vec<&'a Version>,
}

impl<'a> Lockstep<'a> {
    /// Lists the versions of the first stage that are newer than `pin`, which `stage` runs. Returns
    /// `None` if `stage` is itself the first stage.
    pub(super) fn lead_over(&self, stage: &Stage, pin: &Version) -> Option<Lead<'a>> {
        let first = self
            .pipeline
            .before(stage)
            .iter()
            .find(|earlier| self.runs_in(earlier))?;
        let mut versions = self.current(first);
        versions.retain(|version| self.order.is_newer(version, pin) && !self.is_rejected(version));
        Some(Lead { first, versions })
    }

    /// Returns the newest version that the previous stage runs. A pin in `stage` that is newer than
    /// this version counts as ahead.
    pub(super) fn newest_before(&self, stage: &Stage) -> Option<&'a Version> {
        self.pins(self.previous(stage)?).pop()
    }

    /// Works out the component's row of `vend status`. `missing` lists the pinned versions whose
    /// folders have no code.
    pub fn standing(&self, missing: &[&Version]) -> Standing {
        let mut stages: Vec<StageStanding> = self
            .stages()
            .iter()
            .map(|stage| self.stage_standing(stage))
            .collect();
        let mut next = Vec::from_iter(self.advice_to_pull(missing));
        let has_hotfix = stages.iter().any(|standing| standing.hotfix);
        for standing in stages.iter_mut().filter(|standing| standing.ordered) {
            let held = standing
                .owed
                .first()
                .filter(|owed| standing.held.contains(owed));
            // After a hotfix, the version that was rolled back is probably the fault that the
            // hotfix repairs.
            let advice = match held {
                Some(held) if standing.hotfix => Some(self.advice_to_reject(held)),
                Some(held) if has_hotfix => {
                    standing.waiting = Some(format!(
                        "{held} is held because this stage rolled back from it; promote it by \
                         name, or reject it"
                    ));
                    None
                }
                _ => self.advice_to_promote(standing),
            };
            next.extend(advice.or_else(|| self.advice_to_leave_rejected(standing)));
        }
        Standing {
            component: self.component().clone(),
            pipeline: self.ledger.pipeline.clone(),
            vendored: owned(self.order.sorted(&self.candidates.available)),
            rejected: owned(
                self.order
                    .versions()
                    .filter(|version| self.is_rejected(version)),
            ),
            stages,
            next,
        }
    }

    fn stage_standing(&self, stage: &Stage) -> StageStanding {
        let pins = self.pins(stage);
        let ordered = self.pipeline.contains(stage);
        // Instances with the same name and version get the same verdict, and there can be thousands
        // of them.
        let distinct: BTreeMap<_, _> = self
            .present(stage)
            .map(|instance| ((&instance.id().name, instance.pin()), instance))
            .collect();
        let mut coming: Vec<Verdict<'_>> = Vec::new();
        // After an adoption is undone, only the history has versions.
        if !pins.is_empty() || !self.candidates.available.is_empty() {
            coming.extend(
                distinct
                    .values()
                    .flat_map(|instance| self.ahead_of(instance)),
            );
        }
        let owed = if self.previous(stage).is_some() {
            self.order.sorted(
                coming
                    .iter()
                    .filter(|verdict| verdict.passed.is_ok())
                    .map(|verdict| verdict.version),
            )
        } else if let (Some(newest), Some(oldest)) = (self.newest(), pins.first())
            && ordered
            && self.order.is_newer(newest, oldest)
        {
            vec![newest]
        } else {
            Vec::new()
        };
        let lead = pins
            .first()
            .and_then(|oldest| self.lead_over(stage, oldest));
        let has_receipts = self.pipeline.requires_applied(stage)
            || self
                .present(stage)
                .any(|instance| !instance.timeline.applies.is_empty());
        let running = self
            .present(stage)
            .filter(|instance| has_receipts && instance.timeline.now().running().is_some());
        let states: Vec<ApplyState<'_>> = running
            .map(|instance| instance.timeline.state_of_pin())
            .collect();
        StageStanding {
            stage: stage.clone(),
            ordered,
            unapplied: states
                .iter()
                .filter(|state| matches!(state, ApplyState::Missing))
                .count(),
            failed: states
                .iter()
                .filter(|state| matches!(state, ApplyState::Failed(_)))
                .count(),
            unversioned: self
                .present(stage)
                .filter(|instance| instance.pin().is_none())
                .count(),
            held: owned(
                owed.iter()
                    .copied()
                    .filter(|version| self.is_held(stage, version)),
            ),
            owed: owned(owed),
            behind: lead.map_or(0, |lead| lead.versions.len()),
            ahead: pins
                .last()
                .zip(self.newest_before(stage))
                .is_some_and(|(here, before)| self.order.is_newer(here, before)),
            hotfix: self
                .present(stage)
                .any(|instance| instance.hotfix().is_some()),
            waiting: self.reason_to_wait(stage, distinct.into_values(), &coming),
            versions: owned(pins),
        }
    }

    /// Describes why a stage cannot take its next version yet. `coming` has the previous stage's
    /// verdicts on the versions that the stage's `instances` could take.
    fn reason_to_wait<'i>(
        &self,
        stage: &Stage,
        mut instances: impl Iterator<Item = &'i InstanceHistory<'i>>,
        coming: &[Verdict<'_>],
    ) -> Option<String> {
        if coming.is_empty() {
            return instances.find_map(|instance| self.wait_for_patch(instance));
        }
        coming
            .iter()
            .find_map(|verdict| self.wait_for(stage, verdict))
    }

    /// Describes why an instance stays behind, if the previous stage's newest version lacks a patch
    /// that the instance has.
    fn wait_for_patch(&self, instance: &InstanceHistory<'_>) -> Option<String> {
        let (pin, newest) = (instance.pin()?, self.newest_before(instance.stage())?);
        (self.order.is_newer(newest, pin) && !self.keeps_patches(instance, newest)).then(|| {
            let problem = self.patch_loss(pin, newest);
            format!("{}{}", problem.message, after("; ", problem.hints.first()))
        })
    }

    /// Describes what a version is waiting for before `stage` can take it. Returns `None` unless
    /// waiting, or another promotion, will clear the way.
    fn wait_for(&self, stage: &Stage, Verdict { version, passed }: &Verdict<'_>) -> Option<String> {
        match passed {
            Err(Blocked::Lagging(_)) => Some(format!(
                "{version} has reached only some stacks of {}",
                self.previous(stage)?
            )),
            Err(Blocked::Soaking(Some(until))) => Some(format!(
                "{version} soaks until {}",
                until.strftime("%Y-%m-%d %H:%M UTC")
            )),
            Err(Blocked::Unapplied(ids)) => Some(format!(
                "{version} waits for a receipt from {}{}",
                stacks(ids),
                after("; ", self.way_to_ignore_receipts(self.previous(stage)?))
            )),
            Err(Blocked::Failed(receipts)) => Some(format!(
                "{version} failed to apply in {}; {}`{}`",
                list(receipts.iter().map(|receipt| &receipt.id.stack)),
                if self.can_apply_again(version, receipts) {
                    "apply it again, or "
                } else {
                    ""
                },
                Suggestion::Reject(self.component(), version)
            )),
            Err(Blocked::Soaking(None)) => {
                Some(format!("{version} soaks once it is on the default branch"))
            }
            _ => None,
        }
    }

    fn advice_to_pull(&self, missing: &[&Version]) -> Option<Advice> {
        let mut lacking = self.order.sorted(missing.iter().copied());
        lacking.extend(
            self.candidates
                .declared
                .iter()
                .filter(|declared| !self.candidates.available.contains(declared)),
        );
        if lacking.is_empty() {
            return None;
        }
        Some(Advice {
            command: Suggestion::Pull(self.component(), VersionArg::Omitted).to_string(),
            why: format!("{} is not vendored", list(lacking)),
            moves: None,
        })
    }

    fn advice_to_promote(&self, standing: &StageStanding) -> Option<Advice> {
        let component = self.component();
        let version = standing.owed.first()?;
        if standing.held.contains(version) {
            let again = self.promote_command(Some(version), &standing.stage);
            let why = format!(
                "{} rolled back from it; to try it again, run `{again}`",
                standing.stage
            );
            return Some(Advice {
                command: Suggestion::Reject(component, version).to_string(),
                why,
                moves: None,
            });
        }
        let promotion = AdvisedPromotion {
            stage: standing.stage.clone(),
            takes: version.clone(),
        };
        Some(Advice {
            command: self.promote_command(None, &standing.stage),
            why: format!("takes {version}"),
            moves: Some(AdvisedMove::Promotion(promotion)),
        })
    }

    fn advice_to_reject(&self, version: &Version) -> Advice {
        Advice {
            command: Suggestion::Reject(self.component(), version).to_string(),
            why: "a stage rolled back from it, and a hotfix has taken its place".to_owned(),
            moves: None,
        }
    }

    /// Suggests a rollback for a stage that runs a rejected version. Only the stage's newest
    /// version is considered, because a rollback moves the instances on that version.
    fn advice_to_leave_rejected(&self, standing: &StageStanding) -> Option<Advice> {
        let stage = &standing.stage;
        let version = standing
            .versions
            .last()
            .filter(|version| self.is_rejected(version))?;
        let request = MoveRequest {
            stage,
            version: None,
            selects: &|_| true,
            hotfix: false,
        };
        Some(if self.rollback(request).is_ok() {
            Advice {
                command: self.rollback_command(None, stage),
                why: format!("{version} is rejected"),
                moves: Some(AdvisedMove::Rollback {
                    stage: stage.clone(),
                }),
            }
        } else {
            Advice {
                command: Suggestion::Outdated(self.component()).to_string(),
                why: format!("{version} is rejected, and {stage} needs a newer version"),
                moves: None,
            }
        })
    }
}

fn owned<'v>(versions: impl IntoIterator<Item = &'v Version>) -> Vec<Version> {
    versions.into_iter().cloned().collect()
}

#[cfg(test)]
mod tests {
    use crate::policy::fixture::Story;

    #[test]
    fn how_far_prod_is_behind_or_ahead() {
        for (story, behind, ahead) in [
            ("dev/a: 1; prod/a: 1", 0, false),
            ("dev/a: 1 2 3; staging/a: 1 2; prod/a: 1", 2, false),
            ("dev/a: 1 2 3; prod/a: 1; rejected: 2", 1, false),
            ("dev/a: 1 2 3; prod/a: 1 2 3; prod/b: 1", 2, false),
            ("dev/a: 1 2 1; prod/a: 1 2", 0, true),
            ("prod/a: 1 2", 0, false),
        ] {
            let prod = Story::new(story)
                .lockstep()
                .standing(&[])
                .stages
                .pop()
                .unwrap();
            assert_eq!((prod.behind, prod.ahead), (behind, ahead), "{story}");
        }
    }

    #[test]
    fn what_is_advised() {
        for (story, expected) in [
            ("dev/a: 1; vendored: 1 2", "vend promote vpc --to dev"),
            (
                "dev/a: 1 2 1; vendored: 1 2",
                "vend reject vpc@2 --reason TEXT",
            ),
            ("dev/a: 1 2; rejected: 2", "vend rollback vpc --stage dev"),
            ("dev/a: 1; rejected: 1", "vend outdated vpc"),
        ] {
            assert_eq!(
                Story::new(story).lockstep().standing(&[]).next[0].command,
                expected,
                "{story}"
            );
        }
    }
}
