//! The rule book: whether an instance may take a version, and the words for why it may not.
//!
//! [`Lockstep::admit`] is the only function that decides this. `promote`, `rollback`, the advice of
//! `status` and the waves of a rollout ask it before a move, and `check --base` asks it about a move
//! that has been made. A new rule therefore needs one new [`Violation`], and holds for all of them.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::require_no_failure;
use crate::history::git_history::Position;
use crate::history::receipt::ReceiptSource;
use crate::history::receipt::{Receipt, fetch_command};
use crate::history::{ApplyState, Presence};
use crate::model::pipeline::ReceiptRule;
use crate::model::settings::LockstepMode;
use crate::model::text::{after, list};
use crate::model::{Cause, Diagnostic, Error, InstanceId, Severity, Stage, Suggestion, Version};
use crate::policy::patches::{describe, drop_command, has_dropped_patch, lost};
use crate::policy::{Blocked, InstanceHistory, Lockstep};

/// Why a move is being made. Some rules give way to a person's explicit choice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grounds {
    /// A scheduled job, a bot or an edit by hand. Every rule holds.
    Routine,
    /// A person named the version to `vend promote`, or is reverting a rollback. A held version is
    /// then allowed.
    Named,
    /// An emergency, which the history keeps as an exception. Only the loss of a patch is refused.
    Hotfix,
}

/// A rule that forbids one instance to take one version.
///
/// Where a move breaks several rules, the earliest variant is the one that is reported.
#[derive(Clone, Debug, PartialEq, strum::EnumDiscriminants)]
#[strum_discriminants(derive(PartialOrd, Ord), vis(pub(self)))]
pub enum Violation {
    Rejected,
    /// The version lacks a patch that the instance's version has.
    LosesPatch {
        from: Version,
    },
    /// The stage rolled back from the version.
    Held,
    /// An older version failed to apply in the previous stage, and has not been rejected. No stage
    /// may go past that version.
    BehindFailure {
        failed: Version,
        receipts: Vec<Receipt>,
    },
    /// The previous stage has not passed the version.
    NotPassed(Blocked),
    /// The instance owes these older versions first, oldest first.
    Skips(Vec<Version>),
    /// The version failed to apply in another instance of this stage, such as a canary.
    FailedInStage(Vec<Receipt>),
    /// The instance's own pin has not been applied, so one apply would bring two versions.
    PinNotApplied,
}

impl Violation {
    /// Whether the violation goes away by waiting for a soak or an apply, so that nobody has to
    /// act.
    pub fn is_temporary(&self) -> bool {
        match self {
            Self::NotPassed(blocked) => blocked.is_temporary(),
            other => *other == Self::PinNotApplied,
        }
    }
}

impl From<Blocked> for Violation {
    fn from(blocked: Blocked) -> Self {
        match blocked {
            Blocked::Rejected => Self::Rejected,
            other => Self::NotPassed(other),
        }
    }
}

/// The most important reason why some instances may not take a version.
pub struct Refusal {
    pub violation: Violation,
    pub diagnostic: Diagnostic,
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        refusal.diagnostic.into()
    }
}

impl<'a> Lockstep<'a> {
    /// The rules that forbid `instance` to go from its pin to `version`, the most important first.
    ///
    /// A move down needs only a version that the stage keeps or the previous stage has passed, since
    /// a rollback must not wait. A disabled instance runs nothing, so it may have any version
    /// that is not rejected until it is enabled.
    pub fn admit(
        &self,
        instance: &InstanceHistory<'_>,
        version: &Version,
        grounds: Grounds,
    ) -> Vec<Violation> {
        let stage = instance.stage();
        let is_down = instance
            .pin()
            .is_some_and(|pin| self.order.is_newer(pin, version));
        let mut violations = Vec::new();
        if let Some(from) = instance
            .pin()
            .filter(|_| !is_down && !self.keeps_patches(instance, version))
        {
            violations.push(Violation::LosesPatch { from: from.clone() });
        }
        if grounds == Grounds::Hotfix {
            return violations;
        }
        if instance.is_disabled() {
            violations
                .extend((!is_down && self.is_rejected(version)).then_some(Violation::Rejected));
            return violations;
        }
        let is_up = !is_down && instance.pin().is_some();
        if is_up || !self.keeps(stage, version) {
            violations.extend(self.offered(instance, version).err().map(Violation::from));
        }
        if is_down {
            return violations;
        }
        violations.extend(self.violations_of_stage(stage, version).iter().cloned());
        violations.retain(|violation| *violation != Violation::Held || grounds == Grounds::Routine);
        if is_up {
            violations.extend(self.failure_in_the_way(instance, version));
            let skipped = self.skipped(instance, version);
            if !skipped.is_empty() {
                violations.push(Violation::Skips(skipped.into_iter().cloned().collect()));
            }
            if self.awaits_own_apply(instance) {
                violations.push(Violation::PinNotApplied);
            }
        }
        violations.sort_by_key(|violation| ViolationDiscriminants::from(violation));
        violations.dedup();
        violations
    }

    /// Fails unless every one of `movers`, which are in one stage, may take `version`.
    pub fn admit_all(
        &self,
        movers: &[&InstanceHistory<'_>],
        version: &Version,
        grounds: Grounds,
    ) -> Result<(), Box<Refusal>> {
        let first_of = |instance| {
            Some((
                self.admit(instance, version, grounds).into_iter().next()?,
                instance,
            ))
        };
        let refused: Vec<_> = movers.iter().copied().filter_map(first_of).collect();
        let Some((violation, _)) = refused.iter().min_by_key(|(violation, _)| {
            (
                violation.is_temporary(),
                ViolationDiscriminants::from(violation),
            )
        }) else {
            return Ok(());
        };
        let alike: Vec<_> = refused
            .iter()
            .filter(|(other, _)| other == violation)
            .map(|(_, instance)| *instance)
            .collect();
        Err(Box::new(Refusal {
            diagnostic: self.explain(&alike, version, violation),
            violation: violation.clone(),
        }))
    }

    /// The violations that are the same for every instance of a stage. The result is cached, since
    /// a stage may have thousands of instances.
    fn violations_of_stage(&self, stage: &Stage, version: &Version) -> Rc<[Violation]> {
        let find = || {
            let mut violations = Vec::new();
            if self.is_rejected(version) {
                violations.push(Violation::Rejected);
            }
            if self.is_held(stage, version) {
                violations.push(Violation::Held);
            }
            let on_it: Vec<_> = self
                .present(stage)
                .filter(|instance| instance.pin() == Some(version))
                .collect();
            if let Err(Blocked::Failed(receipts)) = require_no_failure(&on_it, version) {
                violations.push(Violation::FailedInStage(receipts));
            }
            violations.into()
        };
        self.stage_violations
            .borrow_mut()
            .entry((stage.clone(), version.clone()))
            .or_insert_with(find)
            .clone()
    }

    fn awaits_own_apply(&self, instance: &InstanceHistory<'_>) -> bool {
        self.pipeline.requires_applied(instance.stage())
            && instance.pin().is_some_and(|pin| !self.is_rejected(pin))
            && instance.timeline.state_of_pin() == ApplyState::Missing
    }

    fn failure_in_the_way(
        &self,
        instance: &InstanceHistory<'_>,
        version: &Version,
    ) -> Option<Violation> {
        let last = self.ahead_of(instance).pop()?;
        let Err(Blocked::Failed(receipts)) = last.passed else {
            return None;
        };
        let is_in_the_way = self.pipeline.mode == LockstepMode::EveryVersion
            && self.order.is_newer(version, last.version);
        is_in_the_way.then(|| Violation::BehindFailure {
            failed: last.version.clone(),
            receipts,
        })
    }

    /// The owed versions that a move to `version` would leave out, oldest first.
    fn skipped(&self, instance: &InstanceHistory<'_>, version: &Version) -> Vec<&'a Version> {
        if self.pipeline.mode != LockstepMode::EveryVersion || instance.pin().is_none() {
            return Vec::new();
        }
        let mut skipped = self.owed(instance);
        skipped.retain(|owed| self.order.is_newer(version, owed));
        skipped
    }

    /// Warnings about a move that the rules allow, such as one that may lose a hotfix.
    pub fn cautions(&self, movers: &[&InstanceHistory<'_>], version: &Version) -> Vec<Diagnostic> {
        let Some(stage) = movers.first().map(|instance| instance.stage()) else {
            return Vec::new();
        };
        let component = self.component();
        let provenance = &self.ledger.provenance;
        let pins = self
            .order
            .sorted(movers.iter().filter_map(|instance| instance.pin()));
        let mut warnings = Vec::new();
        for pin in pins.iter().filter(|pin| self.order.is_newer(pin, version)) {
            for patch in lost(provenance, pin, version) {
                warnings.push(
                    Diagnostic::warning(format!(
                        "{component} {version} lacks {}, which {pin} has",
                        describe(provenance, patch)
                    ))
                    .hint(format!("check that {stage} can do without that patch")),
                );
            }
        }
        if !movers
            .iter()
            .any(|instance| self.is_below(instance, version))
        {
            return warnings;
        }
        for earlier in self
            .pipeline
            .before(stage)
            .iter()
            .filter(|earlier| self.is_held(earlier, version))
        {
            warnings.push(
                Diagnostic::warning(format!(
                    "{earlier} has rolled back from {component} {version}"
                ))
                .hint("find out why before you apply this"),
            );
        }

        let on_hotfix = movers.iter().filter(|instance| instance.hotfix().is_some());
        for fix in self
            .order
            .sorted(on_hotfix.filter_map(|instance| instance.pin()))
        {
            // A patch is known to be kept.
            if !provenance.patched_versions.contains_key(fix)
                && self
                    .previous(stage)
                    .is_some_and(|previous| !self.keeps(previous, fix))
            {
                warnings.push(
                    Diagnostic::warning(format!(
                        "{stage} is on hotfix {fix}, whose fix may be lost with {version}"
                    ))
                    .hint(format!(
                        "check that {version} has it: `{}`",
                        Suggestion::DiffFiles(component, fix, version)
                    )),
                );
            }
        }
        warnings
    }

    /// Notices about earlier stages that do not really try this component's versions, because they
    /// lack the component or have it disabled.
    pub fn gaps_before(&self, stage: &Stage) -> Vec<Diagnostic> {
        let component = self.component();
        let mut notices = Vec::new();
        let before = self.pipeline.before(stage);
        if !before.is_empty() && !before.iter().any(|earlier| self.is_in(earlier)) {
            // A component that an earlier stage once ran has lost its guard, which deserves a warning.
            let was_tried = before.iter().any(|earlier| !self.kept(earlier).is_empty());
            notices.push(Diagnostic::new(
                if was_tried {
                    Severity::Warning
                } else {
                    Severity::Note
                },
                format!(
                    "no stage before {stage} has {component}, so no other stage tries its \
                     versions before {stage}"
                ),
            ));
        }
        for earlier in before
            .iter()
            .rev()
            .take_while(|earlier| !self.runs_in(earlier))
            .filter(|earlier| self.is_in(earlier))
        {
            notices.push(
                Diagnostic::warning(format!(
                    "{earlier} is left out, since its instances of {component} are disabled"
                ))
                .hint(format!(
                    "enable one of them, if {earlier} should try each version first"
                )),
            );
        }
        if let Some(previous) = self.previous(stage)
            && let Some(untracked) = self
                .present(previous)
                .find(|instance| *instance.timeline.now() == Presence::Untracked)
        {
            notices.push(
                Diagnostic::warning(format!(
                    "cannot tell what {} runs, so no new version counts as having passed \
                     {previous}",
                    untracked.id()
                ))
                .hint("write that instance's version as literal text"),
            );
        }
        notices
    }

    /// The message for a violation. `instances` are in one stage, and all have that violation.
    pub fn explain(
        &self,
        instances: &[&InstanceHistory<'_>],
        version: &Version,
        violation: &Violation,
    ) -> Diagnostic {
        let component = self.component();
        let stage = instances[0].stage();
        match violation {
            Violation::Rejected => self.not_passed(stage, version, &Blocked::Rejected),
            Violation::NotPassed(blocked) => self.not_passed(stage, version, blocked),
            Violation::LosesPatch { from } => self.patch_loss(from, version),
            Violation::Held => Diagnostic::error(format!(
                "{component} {version} is held: {stage} rolled back from it"
            ))
            .hint(format!(
                "to take it again, name it: `{}`",
                self.promote_command(version, stage)
            ))
            .hint(format!(
                "to skip it in every stage: `{}`",
                Suggestion::Reject(component, version)
            )),
            Violation::BehindFailure { failed, receipts } => self.failure(failed, receipts),
            Violation::FailedInStage(receipts) => self.failure(version, receipts),
            Violation::Skips(skipped) => {
                let first = &skipped[0];
                let previous = self.previous(stage).unwrap_or(stage);
                let named = self.is_held(stage, first).then_some(first);
                let rule =
                    format!("{stage} takes each version that {previous} has passed, in order");
                let reject = Suggestion::Reject(component, first);
                Diagnostic::error(format!("{component} {first} comes first: {rule}"))
                    .hint(format!("run `{}`", self.promote_command(named, stage)))
                    .hint(format!("to skip that version: `{reject}`"))
            }
            Violation::PinNotApplied => {
                let pins = self
                    .order
                    .sorted(instances.iter().filter_map(|instance| instance.pin()));
                let ids: Vec<InstanceId> = instances
                    .iter()
                    .map(|instance| instance.id().clone())
                    .collect();
                let message = format!(
                    "{stage} takes no other version until {component} {} is applied in {}",
                    list(pins),
                    stacks(&ids)
                );
                self.waiting_for_receipts(message, stage, &ids)
            }
        }
    }

    pub(in crate::policy) fn patch_loss(&self, from: &Version, to: &Version) -> Diagnostic {
        let provenance = &self.ledger.provenance;
        let component = self.component();
        let patch = lost(provenance, from, to)[0];
        let plain = provenance.plain(to);
        let patched = provenance
            .patched_versions_of(plain)
            .into_iter()
            .rfind(|patched| {
                lost(provenance, from, patched).is_empty()
                    && !has_dropped_patch(provenance, patched)
            });
        let way_on = match patched {
            Some(patched) => format!(
                "take {patched} through the stages instead, since that version has the patch"
            ),
            None => format!(
                "`{}` makes a version that has the patch, or says why it cannot",
                Suggestion::Pull(component, plain.into())
            ),
        };
        Diagnostic::error(format!(
            "{component} {to} lacks {}, which {from} has",
            describe(provenance, patch)
        ))
        .hint(way_on)
        .hint(format!(
            "if the patch is no longer needed: `{}`",
            drop_command(provenance, component, patch)
        ))
    }

    /// The message for a move that is refused because the previous stage has not passed the
    /// version. It says why, and what to do.
    fn not_passed(&self, stage: &Stage, version: &Version, blocked: &Blocked) -> Diagnostic {
        let component = self.component();
        let previous = self.previous(stage).unwrap_or(stage);

        let take_next = || {
            format!(
                "run `{}` for the next version owed",
                self.promote_command(None, stage)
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
                        "take a newer version, or run `{}`",
                        Suggestion::Unreject(component, version)
                    ))
            }
            Blocked::NeverRan if self.pins(previous).is_empty() => Diagnostic::error(format!(
                "{previous} has no version of {component}, so it has not passed {version}"
            ))
            .hint(format!("pin {previous} to one literal version first")),
            Blocked::NeverRan if is_past_it() => Diagnostic::error(format!(
                "{previous} skipped {component} {version}, and is on a newer version"
            ))
            .hint(take_next()),
            Blocked::NeverRan => {
                Diagnostic::error(format!("{previous} has not run {component} {version}"))
                    .hint(catch_up())
                    .hints(self.hint_of_pipelines(previous, stage, version))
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
            Blocked::Skipped(ids) => self.skipped_in(previous, version, ids).hint(take_next()),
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
                .hint("run this again after that time")
                .caused_by(Cause::Waiting)
            }
            Blocked::Soaking(None) => Diagnostic::error(format!(
                "{component} {version} must soak in {previous}, and the soak begins only when \
                 that pin is on the default branch"
            ))
            .hint(
                "commit and merge that pin; if vend has the wrong default branch, set \
                 `history.branch` in vend.yaml",
            )
            .caused_by(Cause::Waiting),
        };
        let hotfix = Suggestion::Promote(self.move_args(version, stage).hotfix());
        problem.hint(format!("in an emergency: `{hotfix}`"))
    }

    /// Suggests pipelines if `stage` was ahead of `previous` even before it took `version`, and no
    /// recorded exception such as a hotfix explains that.
    fn hint_of_pipelines(
        &self,
        previous: &Stage,
        stage: &Stage,
        version: &Version,
    ) -> Option<String> {
        let leads = |own: &&Version| {
            let mut earlier = self.pins(previous).into_iter();
            *own != version
                && !self.keeps(previous, own)
                && earlier.all(|pin| self.order.is_newer(own, pin))
        };
        let had_exception = self.all(stage).iter().any(|instance| {
            let mut records = instance
                .timeline
                .steps
                .iter()
                .filter_map(|step| step.record());
            records.any(|record| record.exception().is_some())
        });
        (!had_exception && self.kept(stage).iter().any(leads)).then(|| {
            format!(
                "{stage} is ahead of {previous} already; if their stacks are unrelated, \
                 put them in separate pipelines with `layout` in vend.yaml"
            )
        })
    }

    fn skipped_in(&self, stage: &Stage, version: &Version, ids: &[InstanceId]) -> Diagnostic {
        let was_pinned = self
            .present(stage)
            .any(|instance| ids.contains(instance.id()) && instance.took(version).is_some());
        let how = if was_pinned {
            "was pinned to it, but has no receipt for it"
        } else {
            "skipped it"
        };
        let component = self.component();
        Diagnostic::error(format!(
            "{stage} has not passed {component} {version}: {} {how}",
            stacks(ids)
        ))
        .hints(self.way_to_ignore_receipts(stage).filter(|_| was_pinned))
    }

    /// The next command to run in order to get `version` into `stage`. That may be a promotion of
    /// an earlier stage.
    fn way_forward(&self, stage: &Stage, version: &Version) -> String {
        let Some(behind) = self
            .present(stage)
            .find(|instance| self.is_below(instance, version))
        else {
            return self.promote_command(Some(version), stage);
        };
        if let Some(previous) = self.previous(stage)
            && !self.keeps(stage, version)
            && self.offered(behind, version).is_err()
        {
            return self.way_forward(previous, version);
        }
        let first = self
            .skipped(behind, version)
            .first()
            .copied()
            .unwrap_or(version);
        self.promote_command(Some(first), stage)
    }

    fn failure(&self, version: &Version, receipts: &[Receipt]) -> Diagnostic {
        let mut problem = failure(receipts, self.ledger.remote.as_deref());
        let give_up = Suggestion::Reject(self.component(), version);
        if self.can_apply_again(version, receipts) {
            let by_status = receipts
                .iter()
                .filter(|receipt| receipt.run.source == ReceiptSource::Forge);
            let stacks: BTreeSet<&str> = by_status.map(|receipt| &*receipt.id.stack).collect();
            if !stacks.is_empty() {
                let record = Suggestion::Applied(self.component(), stacks);
                problem = problem.hint(format!(
                    "if the apply of a later commit has succeeded, record that: `{record}`"
                ));
            }
            return problem.hint(format!("or skip the version: `{give_up}`"));
        }
        problem.hints = vec![format!(
            "the stage has since moved off {version}, so reject that version: `{give_up}`"
        )];
        problem
    }

    pub fn can_apply_again(&self, version: &Version, failures: &[Receipt]) -> bool {
        let is_on_it = |failure: &Receipt| {
            self.ledger.timelines.iter().any(|timeline| {
                timeline.id == failure.id && timeline.now().running() == Some(version)
            })
        };
        failures.iter().all(is_on_it)
    }

    fn waiting_for_receipts(
        &self,
        message: String,
        stage: &Stage,
        ids: &[InstanceId],
    ) -> Diagnostic {
        let own = || {
            self.present(stage)
                .filter(|instance| ids.contains(instance.id()))
        };
        let other_code = own().filter_map(|instance| {
            let apply = instance
                .timeline
                .applies
                .last()
                .filter(|apply| apply.is_of_other_code)?;
            let Receipt {
                id, version, run, ..
            } = &*apply.receipt;
            let what = format!("{id} applied {version} at commit {:.7}", run.commit);
            Some(what + ", but that version's code has changed since")
        });
        let is_uncommitted = own().any(|instance| {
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
            .details(other_code)
            .hint(format!(
                "{first}, and record that: `{}`",
                Suggestion::Applied(self.component(), ids.iter().map(|id| &*id.stack).collect())
            ))
            .hint(format!(
                "if a pipeline has applied it already, fetch the receipts: `{}`",
                fetch_command(self.ledger.remote.as_deref())
            ))
            .hints(self.way_to_ignore_receipts(stage))
            .caused_by(Cause::Unapplied)
    }

    /// The hint on how to turn receipts off for a stage. It is given only if the stage waits by
    /// default, without the user having asked for that.
    pub fn way_to_ignore_receipts(&self, stage: &Stage) -> Option<String> {
        (self.pipeline.receipt_rule(stage) == ReceiptRule::OnceRecorded).then(|| {
            format!("to ignore receipts, give {stage} `require_applied: false` in vend.yaml")
        })
    }
}

/// Says which applies failed, and how to go on from there.
pub fn failure(receipts: &[Receipt], remote: Option<&str>) -> Diagnostic {
    let ids: Vec<InstanceId> = receipts.iter().map(|receipt| receipt.id.clone()).collect();
    let detail = |Receipt {
                      id, version, run, ..
                  }: &Receipt| {
        let place = after(", ", run.url.as_ref());
        format!(
            "{id}: {version} on {:.7} at {}{place}",
            run.commit,
            run.time.strftime("%Y-%m-%d %H:%M UTC")
        )
    };
    Diagnostic::error(format!("the apply of {} failed", stacks(&ids)))
        .details(receipts.iter().map(detail))
        .hint(format!(
            "apply it again; once the success is recorded, fetch the receipt with `{}`",
            fetch_command(remote)
        ))
        .caused_by(Cause::ApplyFailed)
}

pub fn stacks(ids: &[InstanceId]) -> String {
    list(ids.iter().map(|id| &id.stack))
}

#[cfg(test)]
mod tests {
    //! In a story, `+` after a version is an apply that succeeded, and `!` one that failed.

    use crate::policy::Direction;
    use crate::policy::fixture::expect;

    #[test]
    #[rustfmt::skip]
    fn a_stage_passes_what_it_applied() {
        expect(Direction::Promote, &[
            ("dev/a: 1+ 2; prod/a: 1; applied: dev", "prod", "dev has not applied vpc 2 in dev/a"),
            ("dev/a: 1+ 2+; prod/a: 1; applied: dev", "prod", "prod/a 2"),
            ("dev/a: 1+ 2+; dev/b: 1+ 2; prod/a: 1; applied: dev", "prod", "dev has not applied vpc 2 in dev/b"),
            ("dev/a: 1+ 2+ 1 2; prod/a: 1; applied: dev", "prod", "dev has not applied vpc 2"),
            ("dev/a: 1+ 2+ 3 2; prod/a: 1; applied: dev", "prod", "prod/a 2"),
            ("dev/a: 1+ 2; prod/a: 1; applied: dev", "prod 2 hotfix", "prod/a 2"),
            // What was left before the first receipt counts, once there is one.
            ("dev/a: 1 2 3+; prod/a: 1; applied: dev", "prod", "prod/a 2"),
            ("dev/a: 1 2 3; prod/a: 1; applied: dev", "prod", "dev has not applied vpc 2"),
            ("dev/a: 1+ 2 3+; prod/a: 1; applied: dev", "prod", "prod/a 3"),
            ("dev/a: 1+ 2+; dev/b: 1+ 2! -; dev/c: 3; prod/a: 1; applied: dev", "prod", "prod/a 2"),
            ("dev/a: 1+ 2+; prod/a: 1; applied: dev; soak: 30d", "prod", "vpc 2 soaks"),
        ]);
    }

    #[test]
    #[rustfmt::skip]
    fn an_instance_applies_its_own_pin_first() {
        expect(Direction::Promote, &[
            ("dev/a: 1 2 3; prod/a: 1+ 2; applied: prod", "prod", "prod takes no other version until vpc 2"),
            ("dev/a: 1 2 3; prod/a: 1+ 2!; applied: prod", "prod", "prod/a 3"),
            ("dev/a: 1 2 3; prod/a: 1+ 2; applied: prod; rejected: 2", "prod", "prod/a 3"),
        ]);
    }

    #[test]
    #[rustfmt::skip]
    fn a_failure_needs_no_setting() {
        expect(
            Direction::Promote,
            &[
                ("dev/a: 1 2!; prod/a: 1", "prod", "the apply of dev/a failed"),
                ("dev/a: 1 2!+; prod/a: 1", "prod", "prod/a 2"),
                ("dev/a: 1 2+!; prod/a: 1", "prod", "the apply of dev/a failed"),
                ("dev/a: 1 2! 3+; prod/a: 1", "prod 3", "the apply of dev/a failed"),
                ("dev/a: 1 2! 3+; prod/a: 1; rejected: 2", "prod", "prod/a 3"),
                ("dev/a: 1 2! 3+; prod/a: 1; lockstep: previous-stage", "prod", "prod/a 3"),
                ("dev/a: 1 2!; dev/b: 1; vendored: 2", "dev", "the apply of dev/a failed"),
            ],
        );
    }
}
