//! What comes next: the version to try, and the command that goes on from a move.

use std::collections::BTreeMap;

use super::{Decision, Lockstep, MoveRequest};
use crate::history::git_history::Position;
use crate::history::timeline::{Sequence, StepOrigin};
use crate::history::{Ledger, Presence, Step};
use crate::model::{InstanceId, Stage, Version};

/// A command that goes on from a move.
pub struct NextPromotion {
    pub stage: Stage,
    pub command: String,
}

impl Lockstep<'_> {
    /// The oldest version that the selected instances of a stage owe. For a first stage, or for all
    /// stages at once, it is the newest there is.
    pub fn next_version(
        &self,
        stage: Option<&Stage>,
        selects: &dyn Fn(&InstanceId) -> bool,
    ) -> Option<&Version> {
        match stage {
            Some(stage) if self.previous(stage).is_some() => {
                let selected = self
                    .present(stage)
                    .filter(|instance| selects(instance.id()));
                let owed = selected.flat_map(|instance| self.owed(instance));
                self.order.sorted(owed).first().copied()
            }
            _ => self.newest(),
        }
    }

    /// The promotion that follows this one and its stage, if the rules will let it go or wait.
    pub fn next_promotion(&self, stage: &Stage, decision: &Decision) -> Option<NextPromotion> {
        let to = &decision.moves.first()?.to;
        let ledger = self.ledger_after(stage, decision);
        let after = Lockstep::new(&ledger, self.pipeline, self.candidates.clone(), self.now);
        // After a canary the rest of its stage comes first. A hotfix is no step that others may
        // follow.
        let rest_owes = decision.exception.is_none()
            && after
                .present(stage)
                .any(|instance| after.is_below(instance, to));
        let mut options = Vec::new();
        if rest_owes || !decision.remaining.is_empty() {
            // Unless it is named, a first stage takes the newest version, which the canary may not
            // have.
            options.push((stage, self.previous(stage).is_none().then_some(to)));
        }
        if let Some(next) = after.next(stage)
            && after
                .present(next)
                .any(|instance| after.is_below(instance, to))
        {
            options.push((next, None));
        }
        let (stage, version) = options.into_iter().find(|(stage, version)| {
            match after.promote(MoveRequest {
                stage,
                version: *version,
                selects: &|_| true,
                hotfix: false,
            }) {
                Ok(decision) => !decision.moves.is_empty(),
                Err(error) => error.is_waiting(),
            }
        })?;
        Some(NextPromotion {
            stage: stage.clone(),
            command: self.promote_command(version, stage),
        })
    }

    fn ledger_after(&self, stage: &Stage, decision: &Decision) -> Ledger {
        let moves: BTreeMap<&InstanceId, &Version> = decision
            .moves
            .iter()
            .map(|planned| (&planned.id, &planned.to))
            .collect();
        let mut ledger = self.ledger.clone();
        for timeline in ledger
            .timelines
            .iter_mut()
            .filter(|timeline| timeline.stage == *stage && *timeline.now() != Presence::Absent)
        {
            let Some(&to) = moves.get(&timeline.id) else {
                continue;
            };
            let to = if timeline.now().is_enabled() {
                Presence::At(to.clone())
            } else {
                Presence::Disabled(Some(to.clone()))
            };
            timeline.steps.push(Step {
                to,
                sequence: Sequence {
                    position: Position::WorkingTree,
                    origin: StepOrigin::Unrecorded,
                },
                stored: None,
                commit: None,
                is_by_record: false,
                awaits_landing: true,
            });
        }
        ledger
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::fixture::{Story, words};

    #[test]
    fn the_next_version_is_the_oldest_owed_or_else_the_newest() {
        let story = Story::new("dev/a: 1 2 3; staging/a: 1; prod/a: 1; vendored: 1 2 3 4");
        for (stage, expected) in [
            (Some("dev"), "4"),
            (Some("staging"), "2"),
            (Some("prod"), ""),
            (None, "4"),
        ] {
            let stage = stage.map(Stage::new);
            assert_eq!(
                words(story.lockstep().next_version(stage.as_ref(), &|_| true)),
                expected,
                "{stage:?}"
            );
        }
    }
}
