//! Words for why a stage cannot have a version, and for the way forward.

use super::applied::stacks;
use super::commands;
use super::lockstep::{Blocked, Lockstep};
use crate::model::{Cause, Diagnostic, Stage, Version};

impl Lockstep<'_> {
    /// Why `stage` cannot have a version that the stage before it has not passed.
    pub(super) fn refusal(
        &self,
        stage: &Stage,
        version: &Version,
        blocked: &Blocked,
    ) -> Diagnostic {
        let component = self.component();
        let previous = self.previous(stage).unwrap_or(stage);

        let take_next = || {
            format!(
                "run `{}` for the next version owed",
                commands::promote(self.ledger, None, stage)
            )
        };
        let catch_up = || format!("run `{}` first", self.way_forward(previous, version));
        let is_past_it = || {
            self.pins(previous)
                .iter()
                .all(|pin| self.order.is_newer(pin, version))
        };
        let problem = match blocked {
            Blocked::Rejected => {
                let reason = self.rejection(version).and_then(|record| {
                    Some(format!("{}: {}", record.author, record.reason.as_ref()?))
                });
                Diagnostic::error(format!("{component} {version} is rejected"))
                    .details(reason)
                    .hint(format!(
                        "take a newer version, or run `vend reject {} --undo`",
                        component.argument_at(version)
                    ))
            }
            Blocked::NeverRan if self.pins(previous).is_empty() => Diagnostic::error(format!(
                "{previous} has no version of {component}, so it has not passed {version}"
            ))
            .hint(format!("pin {previous} to one literal version first")),
            Blocked::NeverRan if is_past_it() => Diagnostic::error(format!(
                "{previous} has not run {component} {version}, and is past it"
            ))
            .hint(take_next()),
            Blocked::NeverRan => {
                Diagnostic::error(format!("{previous} has not run {component} {version}"))
                    .hint(catch_up())
            }
            Blocked::RolledBack => {
                Diagnostic::error(format!("{previous} rolled back from {component} {version}"))
                    .hint(format!("take a newer version, or {}", catch_up()))
            }
            Blocked::Lagging(ids) => Diagnostic::error(format!(
                "{previous} is part way through {component} {version}: still waiting for {}",
                stacks(ids)
            ))
            .hint(catch_up()),
            Blocked::Skipped(ids) => Diagnostic::error(format!(
                "{previous} has not passed {component} {version}: {} went past it",
                stacks(ids)
            ))
            .hint(take_next()),
            Blocked::Unapplied(ids) => self.waiting_for_receipts(
                format!(
                    "{previous} has not applied {component} {version} in {}",
                    stacks(ids)
                ),
                previous,
                ids,
            ),
            Blocked::Failed(receipts) => self.failure(version, receipts),
            Blocked::Soaking(Some(until)) => {
                let until = until.strftime("%Y-%m-%d %H:%M:%S UTC");
                Diagnostic::error(format!(
                    "{component} {version} soaks in {previous} until {until}"
                ))
                .hint("run this again then")
                .caused_by(Cause::Waiting)
            }
            Blocked::Soaking(None) => Diagnostic::error(format!(
                "{component} {version} must soak in {previous}, which begins when that pin is on \
                 the default branch"
            ))
            .hint("commit and merge it; `history.branch` in vend.yaml names another default branch")
            .caused_by(Cause::Waiting),
        };
        let promote = commands::promote(self.ledger, Some(version), stage);
        problem.hint(format!(
            "in an emergency: `{promote} --hotfix --reason TEXT`"
        ))
    }

    /// The next promotion on the way to getting `version` into `stage`.
    fn way_forward(&self, stage: &Stage, version: &Version) -> String {
        let Some(behind) = self
            .present(stage)
            .find(|instance| self.is_below(instance, version))
        else {
            return commands::promote(self.ledger, Some(version), stage);
        };
        if let Some(previous) = self.previous(stage)
            && self.may_join(behind, version).is_err()
        {
            return self.way_forward(previous, version);
        }
        let first = self
            .skipped(behind, version)
            .first()
            .copied()
            .unwrap_or(version);
        commands::promote(self.ledger, Some(first), stage)
    }
}
