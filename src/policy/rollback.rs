//! Which instances a rollback moves, and to what.

use std::collections::BTreeMap;

use super::{Decision, InstanceHistory, InstanceMove, Lockstep, MoveRequest};
use crate::history::ApplyState;
use crate::history::record::Exception;
use crate::model::text::list;
use crate::model::{Cause, Diagnostic, InstanceId, Result, Stage, Suggestion, Version, VersionArg};

/// Where a rollback takes an instance.
pub struct RollbackTarget<'v> {
    pub version: &'v Version,
    /// Whether the stage has never run that version.
    untried: bool,
}

impl<'a> Lockstep<'a> {
    pub fn rollback(&self, request: MoveRequest<'_>) -> Result<Decision> {
        let component = self.component();
        let stage = request.stage;
        let selected = self
            .present(stage)
            .filter(|instance| (request.selects)(instance.id()));
        let Some(newest) = self
            .order
            .newest(selected.clone().filter_map(InstanceHistory::pin))
        else {
            return Diagnostic::error(format!(
                "{component} has no version in {stage} to roll back from"
            ))
            .hint(format!(
                "run `{}` to give it one",
                Suggestion::Adopt(component, VersionArg::Omitted)
            ))
            .fail();
        };
        if let Some(version) = request.version
            && self.order.is_newer(version, newest)
        {
            return Diagnostic::error(format!(
                "{version} is newer than {newest}, which {stage} is on, and `rollback` never \
                 moves up"
            ))
            .hint(format!(
                "run `{}`",
                self.promote_command(Some(version), stage)
            ))
            .fail();
        }

        let mut decision = Decision {
            exception: request.hotfix.then_some(Exception::Hotfix),
            ..Decision::default()
        };
        let mut movers: BTreeMap<&Version, Vec<&InstanceHistory<'a>>> = BTreeMap::new();
        for instance in selected {
            let Some(pin) = instance.pin() else { continue };
            let Some(target) = self.target_for(instance, pin, newest, &request)? else {
                continue;
            };
            let to = target.version;
            if target.untried && decision.exception.is_none() {
                decision.exception = Some(Exception::FirstRollback);
                decision.notices.push(Diagnostic::warning(format!(
                    "{stage} has no record of running {to}, so this is recorded as an exception"
                )));
            }
            decision.notices.extend(never_applied(instance, to));
            movers.entry(to).or_default().push(instance);
            decision.moves.push(InstanceMove {
                id: instance.id().clone(),
                from: Some(pin.clone()),
                to: to.clone(),
            });
        }
        if decision.moves.is_empty() {
            decision.standstill = Some(self.standstill(request));
        }
        decision
            .notices
            .extend(self.rollback_warnings(stage, &decision.moves));
        if request.version.is_none() {
            decision
                .notices
                .extend(self.beyond_last_promotion(stage, &decision.moves));
        }
        for (to, movers) in movers {
            decision.notices.extend(self.cautions(&movers, to));
        }
        Ok(decision)
    }

    /// The version that a rollback takes one instance to, or None if the instance stays. If the
    /// request names no version, only the instances on the stage's `newest` pin move.
    fn target_for<'v>(
        &'v self,
        instance: &InstanceHistory<'a>,
        pin: &Version,
        newest: &Version,
        request: &MoveRequest<'v>,
    ) -> Result<Option<RollbackTarget<'v>>> {
        let stage = request.stage;
        let Some(version) = request.version else {
            if pin != newest {
                return Ok(None);
            }
            return match self.rollback_target(instance) {
                Some(target) => Ok(Some(target)),
                None => self.nowhere_to_go(stage, pin).fail(),
            };
        };
        if !self.order.is_newer(pin, version) {
            return Ok(None);
        }
        let is_allowed = self.admit(instance, version, request.grounds()).is_empty();
        if !is_allowed && self.first_rollback(stage, pin) != Some(version) {
            return self.never_ran(stage, pin, version).fail();
        }
        Ok(Some(RollbackTarget {
            version,
            untried: !is_allowed,
        }))
    }

    /// The version that an instance goes back to by default. That is the newest older version that
    /// it has run and not rolled back from, or else such a version of its stage.
    pub fn rollback_target(&self, instance: &InstanceHistory<'a>) -> Option<RollbackTarget<'_>> {
        let stage = instance.stage();
        let pin = instance.pin()?;
        let is_older = |version: &&Version| self.order.is_newer(pin, version);
        let kept = instance
            .kept()
            .rfind(is_older)
            .or_else(|| self.kept(stage).into_iter().rfind(is_older));
        Some(match kept {
            Some(version) => RollbackTarget {
                version,
                untried: false,
            },
            None => RollbackTarget {
                version: self.first_rollback(stage, pin)?,
                untried: true,
            },
        })
    }

    /// The target of a rollback for a stage that has never moved, which is the next lower version
    /// that is available.
    fn first_rollback(&self, stage: &Stage, pin: &Version) -> Option<&Version> {
        if self.has_moved(stage) {
            return None;
        }
        let lower = self
            .candidates
            .available
            .iter()
            .filter(|version| self.order.is_newer(pin, version) && !self.is_rejected(version));
        self.order.newest(lower)
    }

    fn nowhere_to_go(&self, stage: &Stage, pin: &Version) -> Diagnostic {
        let component = self.component();
        let command = Suggestion::Rollback(self.move_args(VersionArg::Placeholder, stage).hotfix());
        Diagnostic::error(format!(
            "{stage} has run no version of {component} older than {pin}"
        ))
        .hint(format!(
            "to go to an older version anyway, vendor it and run `{command}`"
        ))
    }

    fn never_ran(&self, stage: &Stage, pin: &Version, version: &Version) -> Diagnostic {
        let component = self.component();
        let mut choices = self.kept(stage);
        choices.retain(|kept| self.order.is_newer(pin, kept));
        choices.extend(self.first_rollback(stage, pin));
        let mut problem = Diagnostic::error(format!(
            "{stage} has not run {component} {version}, and no stage before it has passed it"
        ));
        if !choices.is_empty() {
            problem = problem.detail(format!("{stage} can go back to: {}", list(choices)));
        }
        let hotfix = Suggestion::Rollback(self.move_args(version, stage).hotfix());
        problem.hint(format!("to go there anyway: `{hotfix}`"))
    }

    /// A warning if the rollback moves instances that the stage's last promotion did not move.
    fn beyond_last_promotion(&self, stage: &Stage, moves: &[InstanceMove]) -> Option<Diagnostic> {
        let mut promoted: BTreeMap<_, Vec<&InstanceId>> = BTreeMap::new();
        for instance in self
            .present(stage)
            .filter(|instance| moves.iter().any(|planned| planned.id == *instance.id()))
        {
            if let Some((from, step)) = instance.timeline.moves().last()
                && let (Some(from), Some(to)) = (from.version(), step.to.version())
                && self.order.is_newer(to, from)
            {
                // One command writes a record for each pair of versions, all with one time.
                promoted
                    .entry((
                        step.sequence.position,
                        step.record().map(|record| record.time),
                    ))
                    .or_default()
                    .push(instance.id());
            }
        }
        let (_, last) = promoted.pop_last()?;
        let others: Vec<&InstanceId> = moves
            .iter()
            .map(|planned| &planned.id)
            .filter(|id| !last.contains(id))
            .collect();
        if others.is_empty() {
            return None;
        }

        let mut arguments = self.move_args(None, stage);
        arguments.stacks = last.iter().map(|id| &*id.stack).collect();
        if others
            .iter()
            .any(|id| arguments.stacks.contains(&*id.stack))
        {
            arguments.instances = last.iter().map(|id| &*id.name).collect();
        }
        let command = Suggestion::Rollback(arguments);
        Some(
            Diagnostic::warning(format!(
                "this also moves {}, which the last promotion did not",
                list(others)
            ))
            .hint(format!(
                "to undo only that promotion, discard these changes and run `{command}`"
            ))
            .caused_by(Cause::WiderThanLastPromotion),
        )
    }

    fn rollback_warnings(&self, stage: &Stage, moves: &[InstanceMove]) -> Vec<Diagnostic> {
        let component = self.component();
        let targets = self.order.sorted(moves.iter().map(|planned| &planned.to));
        let mut warnings = Vec::new();
        for later in self.pipeline.after(stage) {
            let mut ahead = self.pins(later);
            ahead.retain(|pin| targets.iter().any(|to| self.order.is_newer(pin, to)));
            if !ahead.is_empty() {
                let rollback = self.rollback_command(None, later);
                warnings.push(
                    Diagnostic::warning(format!(
                        "{later} is ahead of {stage}, on {component} {}",
                        list(ahead)
                    ))
                    .hint(format!("if that stage has the same fault: `{rollback}`")),
                );
            }
        }
        for to in targets.into_iter().filter(|to| self.is_rejected(to)) {
            let rollback = self.rollback_command(None, stage);
            warnings.push(
                Diagnostic::warning(format!("{component} {to} is rejected"))
                    .hint(format!("to go further back, run `{rollback}` again")),
            );
        }
        warnings
    }
}

/// A warning if the receipts show that the instance is going back to a version which it never
/// applied, or failed to apply.
fn never_applied(instance: &InstanceHistory<'_>, to: &Version) -> Option<Diagnostic> {
    let applies = &instance.timeline.applies;
    let own = ApplyState::of(
        applies
            .iter()
            .map(|apply| apply.receipt.as_ref())
            .filter(|receipt| receipt.version == *to),
    );
    let what = match own {
        ApplyState::Failed(_) => "failed to apply",
        ApplyState::Missing if !applies.is_empty() && !instance.left_before_receipts(to) => {
            "has no receipt for"
        }
        _ => return None,
    };
    Some(
        Diagnostic::warning(format!("{} {what} {to}", instance.id())).hint(
            "`vend history` shows what was applied; to go back to an applied version, name it",
        ),
    )
}

#[cfg(test)]
mod tests {
    use crate::policy::Direction;
    use crate::policy::fixture::expect;

    #[test]
    #[rustfmt::skip]
    fn rollbacks() {
        expect(
            Direction::Rollback,
            &[
                ("dev/a: 1 3", "dev", "dev/a 1"),
                ("dev/a: 1 2 3 2", "dev", "dev/a 1"),
                ("dev/a: 1 2 3; dev/b: 1 2", "dev", "dev/a 2"),
                ("dev/a: 1 2; dev/b: 2", "dev", "dev/a 1 dev/b 1"),
                ("dev/a: 3; vendored: 1 2 3", "dev", "dev/a 2"),
                ("dev/a: 2 3 2; vendored: 1", "dev", "dev has run no version of vpc older than 2"),
                ("dev/a: ?", "dev", "vpc has no version in dev"),
                ("dev/a: 1; vendored: 2", "dev 2", "2 is newer than 1"),
                ("dev/a: 1 2 3; prod/a: 1 3", "prod 2", "prod/a 2"),
                ("dev/a: 1 3; prod/a: 1 3; vendored: 2", "prod 2", "prod has not run vpc 2"),
                ("dev/a: 1 3; prod/a: 1 3; vendored: 2", "prod 2 hotfix", "prod/a 2"),
            ],
        );
    }
}
