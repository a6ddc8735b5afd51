//! What comes next: the version to try, and the command that goes on from a move.

use std::collections::BTreeSet;

use super::{Decision, Lockstep, commands};
use crate::model::{InstanceId, Stage, Version};

impl Lockstep<'_> {
    /// The oldest version that a stage owes. For a first stage, or for all stages at once, it is
    /// the newest there is.
    pub fn next_version(&self, stage: Option<&Stage>) -> Option<&Version> {
        match stage {
            Some(stage) if self.previous(stage).is_some() => {
                let owed = self.present(stage).flat_map(|instance| self.owed(instance));
                self.order.sorted(owed).first().copied()
            }
            _ => self.newest(),
        }
    }

    /// The promotion that follows this one, if any does.
    pub fn next_promotion(&self, stage: &Stage, decision: &Decision) -> Option<String> {
        let to = &decision.moves.first()?.to;
        let moved: BTreeSet<&InstanceId> =
            decision.moves.iter().map(|planned| &planned.id).collect();
        // After a canary the rest of its stage comes first. A hotfix is no step that others may
        // follow.
        let rest_owes = decision.exception.is_none()
            && self
                .present(stage)
                .any(|instance| !moved.contains(instance.id()) && self.is_below(instance, to));
        if rest_owes || !decision.remaining.is_empty() {
            // Unless it is named, a first stage takes the newest version, which the canary may not
            // have.
            let named = self.previous(stage).is_none().then_some(to);
            return Some(commands::promote(self.component(), named, stage));
        }
        let next = self.next(stage)?;
        let lags = self
            .present(next)
            .any(|instance| self.is_below(instance, to));
        lags.then(|| commands::promote(self.component(), None, next))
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
                words(story.lockstep().next_version(stage.as_ref())),
                expected,
                "{stage:?}"
            );
        }
    }
}
