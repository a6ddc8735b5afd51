//! Checks an instance's net move between two moments, however it was made.

use super::{Blocked, InstanceHistory, Lockstep, commands};
use crate::history::EventKind;
use crate::model::{Diagnostic, Stage, Version};

/// One component at the base of a change and now, under one order and today's rejections.
pub struct Change<'a> {
    pub base: Lockstep<'a>,
    pub now: Lockstep<'a>,
}

/// How a change breaks lockstep.
pub struct Breach {
    pub kind: BreachKind,
    pub diagnostic: Diagnostic,
}

/// The ways to break lockstep. Each is a rule of `check`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BreachKind {
    SkippedStage,
    SkippedVersion,
    RejectedVersion,
    AbandonedVersion,
    SeveralStages,
    Soak,
    NotApplied,
    LostPatch,
}

impl<'a> Change<'a> {
    /// What is wrong with how `instance` got to its pin, if anything. `earlier` is the same
    /// instance at the base.
    pub fn breach(
        &self,
        earlier: Option<&InstanceHistory<'a>>,
        instance: &InstanceHistory<'a>,
    ) -> Option<Breach> {
        // A disabled instance runs nothing, and joins its stage when it is turned on.
        if !instance.is_enabled() {
            return None;
        }
        let earlier = earlier.filter(|earlier| earlier.is_enabled());
        let to = instance.pin()?;
        let Some((earlier, from)) = earlier.zip(earlier.and_then(InstanceHistory::pin)) else {
            return self.joining(
                instance,
                to,
                &commands::promote(self.now.ledger, Some(to), instance.stage()),
            );
        };
        if from == to {
            None
        } else if self.now.order.is_newer(to, from) {
            self.going_up(earlier, from, instance, to)
                .or_else(|| self.ahead_of_applies(earlier, instance, to))
        } else {
            self.joining(
                instance,
                to,
                &commands::rollback(self.now.ledger, Some(to), instance.stage()),
            )
        }
    }

    fn blocked(
        &self,
        instance: &InstanceHistory<'a>,
        version: &Version,
        blocked: &Blocked,
    ) -> Breach {
        Self::blocked_in(&self.now, instance, version, blocked)
    }

    fn blocked_in(
        lockstep: &Lockstep<'a>,
        instance: &InstanceHistory<'a>,
        version: &Version,
        blocked: &Blocked,
    ) -> Breach {
        let kind = match blocked {
            Blocked::Rejected => BreachKind::RejectedVersion,
            Blocked::RolledBack => BreachKind::AbandonedVersion,
            Blocked::Soaking(_) => BreachKind::Soak,
            Blocked::Unapplied(_) | Blocked::Failed(_) => BreachKind::NotApplied,
            Blocked::NeverRan | Blocked::Lagging(_) | Blocked::Skipped(_) => {
                BreachKind::SkippedStage
            }
        };
        let mut diagnostic = lockstep
            .refusal(instance.stage(), version, blocked)
            .prefixed(&format!("{} takes {version}, but ", instance.id()));
        diagnostic.hints.insert(0, "put the pin back".to_owned());
        Breach { kind, diagnostic }
    }

    fn skipping(&self, instance: &InstanceHistory<'a>, first: &Version, message: String) -> Breach {
        let promote = commands::promote(self.now.ledger, Some(first), instance.stage());
        Breach {
            kind: BreachKind::SkippedVersion,
            diagnostic: Diagnostic::error(message).hint(format!(
                "take one version in each change, starting with `{promote}`"
            )),
        }
    }

    fn going_up(
        &self,
        earlier: &InstanceHistory<'a>,
        from: &Version,
        instance: &InstanceHistory<'a>,
        to: &Version,
    ) -> Option<Breach> {
        let id = instance.id();
        let stage = instance.stage();
        let order = &self.now.order;
        if self.now.is_rejected(to) {
            return Some(self.blocked(instance, to, &Blocked::Rejected));
        }
        if let Some(loss) = self.now.patch_loss(from, to) {
            return Some(Breach {
                kind: BreachKind::LostPatch,
                diagnostic: loss.prefixed(&format!("{id} takes {to}, but ")),
            });
        }
        if let Some(between) = instance
            .kept()
            .find(|kept| order.is_newer(kept, from) && order.is_newer(to, kept))
        {
            return Some(self.skipping(
                instance,
                between,
                format!("{id} is promoted twice in this change, so {between} never ran"),
            ));
        }

        let previous = self.now.previous(stage).or(self.base.previous(stage))?;
        let passed_now = |version| self.now.passed(previous, &id.name, version);
        let mut left_out = self.base.skipped(earlier, to);
        left_out.retain(|owed| {
            !matches!(
                passed_now(owed),
                Err(Blocked::RolledBack | Blocked::Rejected)
            )
        });
        if let Some(first) = left_out.first()
            && passed_now(to).is_ok()
        {
            return Some(self.skipping(
                instance,
                first,
                format!("{id} takes {to}, but owes {first} first"),
            ));
        }

        match self.passed_before_and_now(instance, previous, to) {
            Ok(()) => None,
            Err(breach) => Some(*breach),
        }
    }

    /// A move up that leaves an unapplied pin, or goes past a failure.
    fn ahead_of_applies(
        &self,
        earlier: &InstanceHistory<'a>,
        instance: &InstanceHistory<'a>,
        to: &Version,
    ) -> Option<Breach> {
        let base = &self.base;
        let problem = base
            .failure_in_the_way(earlier, to)
            .or_else(|| base.failure_within(earlier.stage(), to))
            .or_else(|| base.unapplied_pins(&[earlier]))?;
        let mut diagnostic = problem.prefixed(&format!("{} takes {to}, but ", instance.id()));
        diagnostic.hints.insert(0, "put the pin back".to_owned());
        Some(Breach {
            kind: BreachKind::NotApplied,
            diagnostic,
        })
    }

    /// Whether the stage before has passed a version, and had at the base.
    fn passed_before_and_now(
        &self,
        instance: &InstanceHistory<'a>,
        previous: &Stage,
        to: &Version,
    ) -> Result<(), Box<Breach>> {
        let id = instance.id();
        let stage = instance.stage();
        let previous_at_base = self.base.previous(stage).unwrap_or(previous);
        let at_base = self.base.passed(previous_at_base, &id.name, to);
        let now = self.now.passed(previous, &id.name, to);
        Err(Box::new(match (at_base, now) {
            (Ok(()), Ok(())) => return Ok(()),
            (Err(blocked), Ok(()))
                if previous_at_base != previous && !self.now.runs_in(previous_at_base) =>
            {
                let mut breach = Self::blocked_in(&self.base, instance, to, &blocked);
                breach.diagnostic.hints = vec![format!(
                    "put the pin back, and take {previous_at_base} out in a change of its own"
                )];
                breach
            }
            (
                Err(Blocked::NeverRan | Blocked::Lagging(_) | Blocked::RolledBack),
                Ok(()) | Err(Blocked::Soaking(_) | Blocked::Unapplied(_)),
            ) => Breach {
                kind: BreachKind::SeveralStages,
                diagnostic: Diagnostic::error(format!(
                    "{id} takes {to} in the same change as {previous}"
                ))
                .hint(format!(
                    "merge and apply {previous} first, then promote {stage} in a change of its own"
                )),
            },
            (_, Err(blocked)) => self.blocked(instance, to, &blocked),
            (Err(blocked), _) => Self::blocked_in(&self.base, instance, to, &blocked),
        }))
    }

    /// Whether the base had no version to go by: the component is new up to this stage, or the
    /// change adopts it.
    fn begins_with_this_change(&self, instance: &InstanceHistory<'a>) -> bool {
        let stage = instance.stage();
        let is_adopted = instance
            .timeline
            .steps
            .last()
            .is_some_and(|step| step.kind() == Some(EventKind::Adopt));
        let mut so_far = self.base.pipeline.before(stage).iter().chain([stage]);
        is_adopted || so_far.all(|stage| self.base.pins(stage).is_empty())
    }

    /// A move down, or an instance's first version. `command` is how vend would have made it.
    fn joining(
        &self,
        instance: &InstanceHistory<'a>,
        to: &Version,
        command: &str,
    ) -> Option<Breach> {
        let stage = instance.stage();
        if self.base.keeps(stage, to) {
            return None;
        }
        let mut breach = match self.now.offered(instance, to) {
            Err(blocked) if !matches!(blocked, Blocked::Soaking(_) | Blocked::Unapplied(_)) => {
                self.blocked(instance, to, &blocked)
            }
            _ if self.begins_with_this_change(instance) => return None,
            _ => *self
                .passed_before_and_now(
                    instance,
                    self.now.previous(stage).or(self.base.previous(stage))?,
                    to,
                )
                .err()?,
        };
        // A stage's very first version has nothing to wait for.
        if breach.kind == BreachKind::Soak && self.base.kept(stage).is_empty() {
            return None;
        }
        breach.diagnostic.hints = vec![format!(
            "use a version that {stage} has run, or put the pin back and run `{command} --hotfix \
             --reason TEXT`"
        )];
        Some(breach)
    }
}

#[cfg(test)]
mod tests {
    use super::BreachKind::{
        AbandonedVersion, RejectedVersion, SeveralStages, SkippedStage, SkippedVersion, Soak,
    };
    use super::*;
    use crate::model::Stage;
    use crate::policy::fixture::Story;

    #[test]
    fn moves_up() {
        expect(&[
            ("dev/a: 1 2; prod/a: 1", "dev/a: 1 2; prod/a: 1 2", None),
            (
                "dev/a: 1; prod/a: 1",
                "dev/a: 1; prod/a: 1 2",
                Some(SkippedStage),
            ),
            (
                "dev/a: 1; prod/a: 1",
                "dev/a: 1 2; prod/a: 1 2",
                Some(SeveralStages),
            ),
            (
                "dev/a: 1 2 3; prod/a: 1",
                "dev/a: 1 2 3; prod/a: 1 3",
                Some(SkippedVersion),
            ),
            (
                "dev/a: 1 2 3; prod/a: 1",
                "dev/a: 1 2 3; prod/a: 1 2 3",
                Some(SkippedVersion),
            ),
            (
                "dev/a: 1 2 1; prod/a: 1",
                "dev/a: 1 2 1; prod/a: 1 2",
                Some(AbandonedVersion),
            ),
            (
                "dev/a: 1 2; prod/a: 1",
                "dev/a: 1 2; prod/a: 1 2; rejected: 2",
                Some(RejectedVersion),
            ),
            (
                "dev/a: 1 2; prod/a: 1; soak: 30d",
                "dev/a: 1 2; prod/a: 1 2; soak: 30d",
                Some(Soak),
            ),
        ]);
    }

    #[test]
    fn moves_down_and_first_versions() {
        expect(&[
            ("dev/a: 3; prod/a: 1 3", "dev/a: 3; prod/a: 1 3 1", None),
            (
                "dev/a: 3; prod/a: 1 3",
                "dev/a: 3; prod/a: 1 3 2",
                Some(SkippedStage),
            ),
            (
                "dev/a: 2; prod/a: 1",
                "dev/a: 2; prod/a: 1; prod/b: 1",
                None,
            ),
            (
                "dev/a: 2; prod/a: 1",
                "dev/a: 2; prod/a: 1; prod/b: 3",
                Some(SkippedStage),
            ),
            (
                "dev/a: 1; prod/a: 1",
                "dev/a: 1 2; prod/a: 1; prod/b: - 2",
                Some(SeveralStages),
            ),
            (
                "dev/a: 3; prod/a: 3",
                "dev/a: 3 2; prod/a: 3 2",
                Some(SeveralStages),
            ),
            ("dev/a: ?; prod/a: ?", "dev/a: ? 1; prod/a: ? 1", None),
            (
                "dev/a: 1 2; staging/a: 1; prod/a: 1",
                "dev/a: 1 2; staging/a: 1 -; prod/a: 1 2",
                Some(SkippedStage),
            ),
            (
                "dev/a: 1; soak: 30d",
                "dev/a: 1; prod/a: 1; soak: 30d",
                None,
            ),
        ]);
    }

    /// Each case is the story up to the base, the story up to now, and how prod's last instance
    /// breaks lockstep.
    fn expect(cases: &[(&str, &str, Option<BreachKind>)]) {
        for &(base, now, expected) in cases {
            let stories = [base, now].map(|story| Story::new(&format!("{story}; vendored: 1 2 3")));
            let change = Change {
                base: stories[0].lockstep(),
                now: stories[1].lockstep(),
            };
            let prod = Stage::new("prod");
            let instance = change.now.present(&prod).last().unwrap();
            let earlier = change
                .base
                .present(&prod)
                .find(|earlier| earlier.id() == instance.id());
            assert_eq!(
                change.breach(earlier, instance).map(|breach| breach.kind),
                expected,
                "{now}"
            );
        }
    }
}
