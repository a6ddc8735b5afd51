//! What receipts add to lockstep: a version counts in a stage once it has been applied there, and a
//! failure stops it.

use super::lockstep::receipts::require_no_failure;
use super::{Blocked, InstanceHistory, Lockstep, commands};
use crate::history::ApplyState;
use crate::history::receipt::{Receipt, fetch_command};
use crate::history::timeline::Position;
use crate::model::settings::LockstepMode;
use crate::model::text::list;
use crate::model::{Cause, Diagnostic, InstanceId, Stage, Version};

impl<'a> Lockstep<'a> {
    /// Whether an instance must have its pin applied before it takes another version.
    pub fn awaits_own_apply(&self, instance: &InstanceHistory<'a>) -> bool {
        let Some(pin) = instance.timeline.now().running() else {
            return false;
        };
        self.pipeline.requires_applied(instance.stage())
            && instance.timeline.state_of_pin() == ApplyState::Missing
            && !self.is_rejected(pin)
    }

    /// Why instances cannot take another version yet, if they cannot. Two versions in one apply are
    /// a batch that no stage tried.
    pub(super) fn unapplied_pins(&self, movers: &[&InstanceHistory<'a>]) -> Option<Diagnostic> {
        let waiting: Vec<&&InstanceHistory<'a>> = movers
            .iter()
            .filter(|instance| self.awaits_own_apply(instance))
            .collect();
        let stage = waiting.first()?.stage();
        let pins = self
            .order
            .sorted(waiting.iter().filter_map(|instance| instance.pin()));
        let ids: Vec<InstanceId> = waiting
            .iter()
            .map(|instance| instance.id().clone())
            .collect();
        let message = format!(
            "{stage} takes no other version until {} {} is applied in {}",
            self.component(),
            list(pins),
            stacks(&ids)
        );
        Some(self.waiting_for_receipts(message, stage, &ids))
    }

    /// The failure of an older version in the stage before, which `instance` may not go past.
    pub(super) fn failure_in_the_way(
        &self,
        instance: &InstanceHistory<'a>,
        version: &Version,
    ) -> Option<Diagnostic> {
        let last = self.ahead_of(instance).pop()?;
        let Err(Blocked::Failed(receipts)) = &last.passed else {
            return None;
        };
        let is_in_the_way = self.pipeline.mode == LockstepMode::EveryVersion
            && self.order.is_newer(version, last.version);
        is_in_the_way.then(|| self.failure(last.version, receipts))
    }

    /// A version that failed in a canary goes no further in its own stage either.
    pub(super) fn failure_within(&self, stage: &Stage, version: &Version) -> Option<Diagnostic> {
        let on_it: Vec<&InstanceHistory<'a>> = self
            .present(stage)
            .filter(|instance| instance.pin() == Some(version))
            .collect();
        let Err(Blocked::Failed(receipts)) = require_no_failure(&on_it, version) else {
            return None;
        };
        Some(self.failure(version, &receipts))
    }

    pub fn failure(&self, version: &Version, receipts: &[Receipt]) -> Diagnostic {
        let mut problem = failure(receipts, self.ledger.remote.as_deref());
        let give_up = commands::reject(self.component(), version);
        if self.can_apply_again(version, receipts) {
            return problem.hint(format!("or give the version up: `{give_up}`"));
        }
        problem.hints = vec![format!(
            "{version} has been left since, so give it up: `{give_up}`"
        )];
        problem
    }

    pub(super) fn can_apply_again(&self, version: &Version, failures: &[Receipt]) -> bool {
        let is_on_it = |failure: &Receipt| {
            self.ledger.timelines.iter().any(|timeline| {
                timeline.id == failure.id && timeline.now().running() == Some(version)
            })
        };
        failures.iter().all(is_on_it)
    }

    pub(super) fn waiting_for_receipts(
        &self,
        message: String,
        stage: &Stage,
        ids: &[InstanceId],
    ) -> Diagnostic {
        let mut own = self
            .present(stage)
            .filter(|instance| ids.contains(instance.id()));
        let is_uncommitted = own.any(|instance| {
            instance
                .timeline
                .steps
                .last()
                .is_some_and(|step| step.sequence.position == Position::WorkingTree)
        });
        let first = if is_uncommitted {
            "commit the pin and apply it"
        } else {
            "apply it"
        };
        Diagnostic::error(message)
            .hint(format!(
                "{first}, and record that: `{}`",
                commands::applied(self.component(), ids)
            ))
            .hint(format!(
                "if a pipeline has done so, get its receipts: `{}`",
                fetch_command(self.ledger.remote.as_deref())
            ))
            .caused_by(Cause::Unapplied)
    }
}

/// Says which applies failed, and how to go on from there.
pub fn failure(receipts: &[Receipt], remote: Option<&str>) -> Diagnostic {
    let ids: Vec<InstanceId> = receipts.iter().map(|receipt| receipt.id.clone()).collect();
    let detail = |Receipt {
                      id, version, run, ..
                  }: &Receipt| {
        let place = run
            .url
            .as_ref()
            .map(|url| format!(", {url}"))
            .unwrap_or_default();
        format!(
            "{id}: {version} on {:.7} at {}{place}",
            run.commit,
            run.time.strftime("%Y-%m-%d %H:%M UTC")
        )
    };
    Diagnostic::error(format!("the apply of {} failed", stacks(&ids)))
        .details(receipts.iter().map(detail))
        .hint(format!(
            "apply it again; once the success is recorded, `{}` gets it",
            fetch_command(remote)
        ))
        .caused_by(Cause::ApplyFailed)
}

pub(super) fn stacks(ids: &[InstanceId]) -> String {
    list(ids.iter().map(|id| &id.stack))
}

#[cfg(test)]
mod tests {
    use crate::policy::fixture::Story;

    #[test]
    fn a_stage_passes_what_it_applied() {
        expect(&[
            (
                "dev/a: 1+ 2; prod/a: 1; applied: dev",
                "prod",
                "dev has not applied vpc 2 in dev/a",
            ),
            ("dev/a: 1+ 2+; prod/a: 1; applied: dev", "prod", "prod/a 2"),
            (
                "dev/a: 1+ 2+; dev/b: 1+ 2; prod/a: 1; applied: dev",
                "prod",
                "dev has not applied vpc 2 in dev/b",
            ),
            (
                "dev/a: 1+ 2+ 1 2; prod/a: 1; applied: dev",
                "prod",
                "dev has not applied vpc 2",
            ),
            (
                "dev/a: 1+ 2+ 3 2; prod/a: 1; applied: dev",
                "prod",
                "prod/a 2",
            ),
            (
                "dev/a: 1+ 2; prod/a: 1; applied: dev",
                "prod 2 hotfix",
                "prod/a 2",
            ),
            // What was left before the first receipt counts, once there is one.
            ("dev/a: 1 2 3+; prod/a: 1; applied: dev", "prod", "prod/a 2"),
            (
                "dev/a: 1 2 3; prod/a: 1; applied: dev",
                "prod",
                "dev has not applied vpc 2",
            ),
            (
                "dev/a: 1+ 2 3+; prod/a: 1; applied: dev",
                "prod",
                "prod/a 3",
            ),
            (
                "dev/a: 1+ 2+; dev/b: 1+ 2! -; dev/c: 3; prod/a: 1; applied: dev",
                "prod",
                "prod/a 2",
            ),
            (
                "dev/a: 1+ 2+; prod/a: 1; applied: dev; soak: 30d",
                "prod",
                "vpc 2 soaks",
            ),
        ]);
    }

    #[test]
    fn an_instance_applies_its_own_pin_first() {
        expect(&[
            (
                "dev/a: 1 2 3; prod/a: 1+ 2; applied: prod",
                "prod",
                "prod takes no other version until vpc 2",
            ),
            (
                "dev/a: 1 2 3; prod/a: 1+ 2!; applied: prod",
                "prod",
                "prod/a 3",
            ),
            (
                "dev/a: 1 2 3; prod/a: 1+ 2; applied: prod; rejected: 2",
                "prod",
                "prod/a 3",
            ),
        ]);
    }

    #[test]
    fn a_failure_needs_no_setting() {
        expect(&[
            (
                "dev/a: 1 2!; prod/a: 1",
                "prod",
                "the apply of dev/a failed",
            ),
            ("dev/a: 1 2!+; prod/a: 1", "prod", "prod/a 2"),
            (
                "dev/a: 1 2+!; prod/a: 1",
                "prod",
                "the apply of dev/a failed",
            ),
            (
                "dev/a: 1 2! 3+; prod/a: 1",
                "prod 3",
                "the apply of dev/a failed",
            ),
            ("dev/a: 1 2! 3+; prod/a: 1; rejected: 2", "prod", "prod/a 3"),
            (
                "dev/a: 1 2! 3+; prod/a: 1; lockstep: previous-stage",
                "prod",
                "prod/a 3",
            ),
            (
                "dev/a: 1 2!; dev/b: 1; vendored: 2",
                "dev",
                "the apply of dev/a failed",
            ),
        ]);
    }

    /// After a version, `+` is an apply that succeeded and `!` one that failed.
    fn expect(cases: &[(&str, &str, &str)]) {
        for (story, request, expected) in cases {
            Story::new(story).expect(
                |lockstep, request| lockstep.promote(request),
                request,
                expected,
            );
        }
    }
}
