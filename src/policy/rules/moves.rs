//! Checks each move in a change against the rules of lockstep, whether `vend` or a person made the
//! move.

use rayon::prelude::*;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use super::{Facts, Finding, Rule, lacks_history};
use crate::history::{Completeness, EventKind, Ledger, Records, Stored, Timeline};
use crate::model::{
    Diagnostic, InstanceId, Pipeline, Result, Severity, Stage, Suggestion, Version,
};
use crate::policy::admission::{Grounds, Violation};
use crate::policy::{Blocked, InstanceHistory, Lockstep, Order, sources};
use crate::stacks::Instance;

pub fn lockstep<'f>(facts: &Facts<'f>) -> Result<Vec<Finding>> {
    let Some(accounting) = &facts.accounting else {
        return Ok(Vec::new());
    };
    let base = accounting.base;
    let pipeline = Pipeline::new(&accounting.stages(), base.pipeline.mode);
    let ids = |records: &'f Records| {
        records
            .components()
            .flat_map(|component| records.of(component))
            .map(|stored| &stored.id)
            .collect()
    };
    let records = RecordIds {
        at_base: ids(&base.records),
        today: ids(facts.records),
        ever: &base.past_records,
    };
    let mut ledgers = accounting.ledgers(facts.ledgers);
    let both: Vec<(Ledger, &Ledger)> = facts
        .ledgers
        .iter()
        .map(|(component, ledger)| {
            (
                ledgers
                    .remove(component)
                    .unwrap_or_else(|| Ledger::empty(component)),
                ledger,
            )
        })
        .collect();
    let by_component = both.into_par_iter().flat_map_iter(|(earlier, ledger)| {
        let mut findings = Vec::new();
        let earlier = Ledger {
            rejections: ledger.rejections.clone(),
            provenance: ledger.provenance.clone(),
            ..earlier
        };
        let others: Vec<Version> = earlier
            .versions()
            .chain(ledger.rejection_bounds())
            .cloned()
            .collect();
        let order = Order::new(ledger, facts.pipeline, &others);
        let is_partial = [facts.completeness, base.completeness].contains(&Completeness::Partial);
        let earlier = earlier.parts();
        for now in ledger.by_pipeline() {
            let earlier = earlier.of(now.pipeline.as_ref());
            let change = Change {
                base: Lockstep::with_order(&earlier, &pipeline, order.clone(), facts.now),
                now: Lockstep::with_order(&now, facts.pipeline, order.clone(), facts.now),
            };
            findings.extend(change.findings(facts, &records, is_partial));
        }
        findings
    });
    Ok(by_component.collect())
}

/// The order in which the rules that one move breaks are reported.
const PRECEDENCE: [Rule; 9] = [
    Rule::RejectedVersion,
    Rule::LostPatch,
    Rule::HeldVersion,
    Rule::AbandonedVersion,
    Rule::SkippedStage,
    Rule::SkippedVersion,
    Rule::SeveralStages,
    Rule::NotApplied,
    Rule::Soak,
];

/// The ids of the history's records, before and after the change.
struct RecordIds<'a> {
    at_base: HashSet<&'a String>,
    today: HashSet<&'a String>,
    /// Every record that the base's history has ever had, even if a revert took it out.
    ever: &'a HashSet<String>,
}

/// One component in one pipeline, at the base of a change and now. Both have one order of versions,
/// and today's rejections.
struct Change<'a> {
    base: Lockstep<'a>,
    now: Lockstep<'a>,
}

impl From<&Violation> for Rule {
    fn from(violation: &Violation) -> Self {
        match violation {
            Violation::Rejected | Violation::NotPassed(Blocked::Rejected) => Self::RejectedVersion,
            Violation::LosesPatch { .. } => Self::LostPatch,
            Violation::Held => Self::HeldVersion,
            Violation::NotPassed(Blocked::RolledBack) => Self::AbandonedVersion,
            Violation::NotPassed(Blocked::Soaking(_)) => Self::Soak,
            Violation::NotPassed(Blocked::NeverRan | Blocked::Lagging(_) | Blocked::Skipped(_)) => {
                Self::SkippedStage
            }
            Violation::Skips(_) => Self::SkippedVersion,
            Violation::NotPassed(Blocked::Unapplied(_) | Blocked::Failed(_))
            | Violation::BehindFailure { .. }
            | Violation::FailedInStage(_)
            | Violation::PinNotApplied => Self::NotApplied,
        }
    }
}

/// The record of the move to today's pin, if this change adds that record. A record that `history
/// --sync` recovered does not count, since its move was made earlier.
fn new_record<'a>(history: &InstanceHistory<'a>, records: &RecordIds<'_>) -> Option<&'a Stored> {
    let steps = history.timeline.steps.iter().rev();
    let stored = steps
        .take_while(|step| step.to.version() == history.pin())
        .find_map(|step| step.stored.as_deref())?;
    (!records.at_base.contains(&stored.id) && stored.record.commit().is_none()).then_some(stored)
}

/// Locking a tag can show that a stage once tried its commit and went back. The promotion that locks the
/// tag could not know that, so the version was not held for it.
fn is_newly_locked(facts: &Facts<'_>, instance: &Instance, version: &Version) -> bool {
    sources::address(instance)
        .zip(facts.base)
        .is_some_and(|(address, base)| {
            base.lock.remote(address, version).is_none()
                && facts.lock.remote(address, version).is_some()
        })
}

/// The finding for a move up into a stage with plans or gates, if no record shows that they ran.
/// `vend promote` writes its record only after they have passed.
fn unplanned(facts: &Facts<'_>, instance: &Instance, recorded: Option<&Stored>) -> Option<Finding> {
    let stage = facts
        .inputs
        .stages
        .iter()
        .find(|stage| instance.is_in(&stage.name) && (stage.plan || !stage.gates.is_empty()))?;
    let what = if stage.plan { "plan" } else { "gates" };
    let problem = Diagnostic::warning(format!(
        "{} moves up, and no record shows the {what} that {} asks for",
        instance.id, stage.name
    ));
    let has_passed = recorded
        .and_then(|stored| stored.record.as_move())
        .is_some_and(|moved| !moved.is_draft);
    (!has_passed).then(|| {
        Finding::new(
            Rule::UnplannedMove,
            problem.hint(
                "keep your edits of the inputs, put the pin back, and make the move with `vend \
                 promote`",
            ),
        )
        .on(instance)
    })
}

fn several_stages(mover: &InstanceHistory<'_>, to: &Version, previous: &Stage) -> Finding {
    let (id, stage) = (mover.id(), mover.stage());
    let problem = Diagnostic::error(format!("{id} takes {to} in the same change as {previous}"))
        .hint(format!(
            "merge and apply {previous} first, then promote {stage} in a change of its own"
        ))
        .hint(
            "or run `vend ready` before each apply, which keeps the order, and set \
             `several-stages: off` under `check.rules`",
        );
    Finding::new(Rule::SeveralStages, problem)
}

impl<'a> Change<'a> {
    fn findings(
        &self,
        facts: &Facts<'_>,
        records: &RecordIds<'_>,
        is_partial: bool,
    ) -> Vec<Finding> {
        let mut findings = Vec::new();
        for stage in self.now.stages() {
            let at_base: HashMap<&InstanceId, &InstanceHistory<'_>> = self
                .base
                .present(&stage)
                .map(|earlier| (earlier.id(), earlier))
                .collect();
            let mut allowed: BTreeMap<&Version, (&Instance, Vec<&InstanceHistory<'_>>)> =
                BTreeMap::new();
            for history in self.now.present(&stage) {
                let earlier = at_base.get(history.id()).copied();
                let (Some(instance), Some(to)) = (facts.stacks.get(history.id()), history.pin())
                else {
                    continue;
                };
                if earlier.is_some_and(|earlier| {
                    earlier.pin() == Some(to) && (earlier.is_enabled() || !history.is_enabled())
                }) {
                    continue;
                }
                let recorded = new_record(history, records);
                let grounds = match self.grounds(history, to, recorded, records) {
                    Grounds::Routine
                        if recorded.is_some() && is_newly_locked(facts, instance, to) =>
                    {
                        Grounds::Named
                    }
                    grounds => grounds,
                };
                // One error is enough. A rule that the settings soften must not hide the next rule, though.
                let mut breaches = Vec::new();
                for breach in self.breaches(earlier, history, grounds) {
                    if breaches
                        .last()
                        .is_none_or(|last| !facts.settings.is_error(last))
                    {
                        breaches.push(breach.on(instance));
                    }
                }
                // A recorded move was checked where it was made. For any other move, missing history
                // may hide a version that is owed or held.
                let is_unproven = recorded.is_none() && history.is_enabled();
                if is_partial && (is_unproven || !breaches.is_empty()) {
                    findings.push(
                        Finding::new(Rule::ShallowClone, lacks_history("this move"))
                            .on(instance)
                            .of_the_change(),
                    );
                }
                if earlier
                    .and_then(|earlier| earlier.pin())
                    .is_some_and(|from| self.now.order.is_newer(to, from))
                {
                    findings.extend(unplanned(facts, instance, recorded));
                }
                if breaches.is_empty() {
                    allowed
                        .entry(to)
                        .or_insert((instance, Vec::new()))
                        .1
                        .extend(earlier.filter(|earlier| earlier.pin().is_some()));
                }
                findings.extend(breaches);
            }
            for (to, (instance, movers)) in allowed {
                let mut cautions = self.base.cautions(&movers, to);
                if movers.iter().any(|mover| self.base.is_below(mover, to)) {
                    cautions.extend(
                        self.now
                            .gaps_before(&stage)
                            .into_iter()
                            .filter(|gap| gap.severity == Severity::Warning),
                    );
                }
                findings.extend(
                    cautions
                        .into_iter()
                        .map(|caution| Finding::new(Rule::RiskyMove, caution).on(instance)),
                );
            }
        }
        findings
    }

    /// Works out from the change itself whether a move is routine, named by a person or a hotfix.
    fn grounds(
        &self,
        instance: &InstanceHistory<'a>,
        to: &Version,
        recorded: Option<&Stored>,
        records: &RecordIds<'_>,
    ) -> Grounds {
        let moved = recorded.and_then(|stored| stored.record.as_move());
        if moved.is_some_and(|moved| moved.exception.is_some()) {
            return Grounds::Hotfix;
        }
        let Some(rollback) = self.base.last_drop(instance.stage(), to) else {
            return Grounds::Routine;
        };
        // A revert of `vend rollback` takes its record out. A rollback that was itself a revert took
        // the promotion's record out, and reverting that brings the record back.
        let reverts_a_record = rollback
            .stored
            .as_ref()
            .is_some_and(|stored| !records.today.contains(&stored.id))
            || recorded.is_some_and(|stored| records.ever.contains(&stored.id));
        let taking = instance.took(to).and_then(|step| step.commit.as_ref());
        let reverts_a_commit =
            taking
                .zip(rollback.commit.as_ref())
                .is_some_and(|(taking, rollback)| {
                    taking
                        .subject
                        .starts_with(&format!("Revert \"{}\"", rollback.subject))
                });
        if moved.is_some_and(|moved| moved.retakes_held) || reverts_a_record || reverts_a_commit {
            Grounds::Named
        } else {
            Grounds::Routine
        }
    }

    /// What is wrong with how `instance` got to its pin, the most important first. `earlier` is the same instance
    /// at the base.
    ///
    /// The rule book judges the move as of the base, exactly as it would have for `vend promote`. The
    /// rest of this function accounts for what else the same change does, which one command cannot.
    fn breaches(
        &self,
        earlier: Option<&InstanceHistory<'a>>,
        instance: &InstanceHistory<'a>,
        grounds: Grounds,
    ) -> Vec<Finding> {
        let stage = instance.stage();
        let Some(to) = instance.pin() else {
            return Vec::new();
        };
        // An instance that is new, or is turned on, joins its stage from nothing.
        let nothing = Timeline {
            steps: Vec::new(),
            ..instance.timeline.clone()
        };
        let newcomer = InstanceHistory::new(&nothing, &self.base.order);
        let was_disabled = earlier.filter(|earlier| earlier.is_disabled() && instance.is_enabled());
        let earlier = earlier.filter(|earlier| earlier.is_enabled() == instance.is_enabled());
        // It may always join the version that all of its stage runs.
        let is_in_step = self.base.keeps(stage, to)
            && self
                .base
                .present(stage)
                .all(|peer| peer.is_disabled() || peer.pin() == Some(to));
        if earlier.is_none() && (instance.is_disabled() || is_in_step) {
            return Vec::new();
        }
        let mover = earlier.unwrap_or(&newcomer);
        let is_up = mover
            .pin()
            .is_some_and(|from| self.base.order.is_newer(to, from));
        let mut violations = self.base.admit(mover, to, grounds);
        if let Some(disabled) = was_disabled.filter(|_| !self.base.keeps(stage, to)) {
            violations.extend(self.skipped_while_disabled(disabled, to, grounds));
        }
        let mut with_previous_stage = None;
        if grounds != Grounds::Hotfix
            && instance.is_enabled()
            && (is_up || !self.base.keeps(stage, to))
        {
            let is_founding = !is_up && self.begins_with_this_change(instance);
            with_previous_stage = self.with_previous_stage(mover, to, &mut violations, is_founding);
            // A stage's very first instance has nothing to wait for.
            if earlier.is_none() && self.base.kept(stage).is_empty() {
                with_previous_stage.take_if(|finding| finding.rule == Rule::Soak);
            }
        }
        let mut findings: Vec<Finding> = violations
            .iter()
            .map(|violation| self.finding(&self.base, mover, to, violation))
            .collect();
        findings.extend(
            self.promoted_twice(mover, instance, to)
                .filter(|_| grounds != Grounds::Hotfix),
        );
        findings.extend(with_previous_stage);
        findings.sort_by_key(|finding| PRECEDENCE.iter().position(|rule| *rule == finding.rule));
        for finding in findings
            .iter_mut()
            .filter(|finding| !is_up && finding.rule != Rule::HeldVersion)
        {
            let arguments = self.now.move_args(to, stage).hotfix();
            let command = if mover.pin().is_some() {
                Suggestion::Rollback(arguments)
            } else {
                Suggestion::Promote(arguments)
            };
            finding.diagnostic.hints = vec![format!(
                "use a version that {stage} has run, or put the pin back and run `{command}`"
            )];
        }
        findings
    }

    /// An instance that is enabled again goes on from the version that it last ran. Otherwise a team
    /// could disable it to skip a version or to lose a patch.
    fn skipped_while_disabled(
        &self,
        instance: &InstanceHistory<'_>,
        to: &Version,
        grounds: Grounds,
    ) -> Vec<Violation> {
        let mut timeline = instance.timeline.clone();
        while timeline
            .steps
            .pop_if(|step| step.to.running().is_none())
            .is_some()
        {}
        timeline.applies = Arc::default();
        let as_it_ran = InstanceHistory::new(&timeline, &self.base.order);
        let mut violations = self.base.admit(&as_it_ran, to, grounds);
        violations.retain(|violation| {
            matches!(
                violation,
                Violation::Skips(_) | Violation::LosesPatch { .. }
            )
        });
        violations
    }

    fn finding(
        &self,
        lockstep: &Lockstep<'_>,
        mover: &InstanceHistory<'_>,
        to: &Version,
        violation: &Violation,
    ) -> Finding {
        if let Violation::Skips(skipped) = violation {
            return self.skipping(
                mover,
                &skipped[0],
                format!("{} takes {to}, but owes {} first", mover.id(), skipped[0]),
            );
        }
        let mut diagnostic = lockstep
            .explain(&[mover], to, violation)
            .prefixed(&format!("{} takes {to}, but ", mover.id()));
        diagnostic.hints.insert(0, "put the pin back".to_owned());
        Finding::new(violation.into(), diagnostic)
    }

    fn skipping(&self, mover: &InstanceHistory<'_>, first: &Version, message: String) -> Finding {
        let promote = self.now.promote_command(first, mover.stage());
        Finding::new(
            Rule::SkippedVersion,
            Diagnostic::error(message).hint(format!(
                "take one version in each change, starting with `{promote}`"
            )),
        )
    }

    fn promoted_twice(
        &self,
        mover: &InstanceHistory<'_>,
        instance: &InstanceHistory<'_>,
        to: &Version,
    ) -> Option<Finding> {
        let order = &self.now.order;
        let from = mover.pin()?;
        let between = instance
            .kept()
            .find(|kept| order.is_newer(kept, from) && order.is_newer(to, kept))?;
        Some(self.skipping(
            mover,
            between,
            format!(
                "{} is promoted twice in this change, so {between} never ran",
                mover.id()
            ),
        ))
    }

    /// The previous stage must have passed the version both at the base and now. This takes the
    /// base's verdict on that stage out of `violations`, and gives the finding for both moments.
    fn with_previous_stage(
        &self,
        mover: &InstanceHistory<'_>,
        to: &Version,
        violations: &mut Vec<Violation>,
        is_founding: bool,
    ) -> Option<Finding> {
        let (id, stage) = (mover.id(), mover.stage());
        let previous = self.now.previous(stage).or(self.base.previous(stage))?;
        let passed_now = |version: &Version| self.now.passed(previous, &id.name, version);
        let mut at_base = None;
        violations.retain_mut(|violation| match violation {
            Violation::NotPassed(blocked) => {
                at_base = Some(blocked.clone());
                false
            }
            // A version that the change rolls back in the previous stage is no longer owed.
            Violation::Skips(skipped) => {
                skipped.retain(|owed| passed_now(owed) != Err(Blocked::RolledBack));
                !skipped.is_empty()
            }
            _ => true,
        });
        if self.base.previous(stage).is_none() {
            at_base = self.base.passed(previous, &id.name, to).err();
        }
        let now = passed_now(to).err();
        let is_passed_or_waiting = now.as_ref().is_none_or(Blocked::is_temporary);
        if is_founding && (is_passed_or_waiting || self.now.previous(stage).is_none()) {
            return None;
        }
        let removed_stage = self
            .base
            .previous(stage)
            .filter(|old| *old != previous && !self.now.runs_in(old));
        Some(match (at_base, now, removed_stage) {
            (None, None, _) => return None,
            (Some(blocked), None, Some(removed)) => {
                let mut finding = self.finding(&self.base, mover, to, &blocked.into());
                finding.diagnostic.hints = vec![format!(
                    "put the pin back, and take {removed} out in a change of its own"
                )];
                finding
            }
            (Some(Blocked::NeverRan | Blocked::Lagging(_) | Blocked::RolledBack), ..)
                if is_passed_or_waiting =>
            {
                several_stages(mover, to, previous)
            }
            (_, Some(blocked), _) => self.finding(&self.now, mover, to, &blocked.into()),
            (Some(blocked), None, None) => self.finding(&self.base, mover, to, &blocked.into()),
        })
    }

    /// Whether lockstep begins for this instance with this change. That is so if the change adopts
    /// the component, or if no stage up to this one had a version of it at the base.
    fn begins_with_this_change(&self, instance: &InstanceHistory<'a>) -> bool {
        let stage = instance.stage();
        let is_adopted = instance
            .timeline
            .steps
            .last()
            .is_some_and(|step| step.kind() == Some(EventKind::Adopt));
        let mut so_far = self.base.pipeline.up_to(stage);
        is_adopted || so_far.all(|stage| self.base.pins(stage).is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::Rule::{
        AbandonedVersion, HeldVersion, RejectedVersion, SeveralStages, SkippedStage,
        SkippedVersion, Soak,
    };
    use super::*;
    use crate::model::Stage;
    use crate::policy::fixture::Story;

    #[test]
    #[rustfmt::skip]
    fn moves_up() {
        expect(&[
            ("dev/a: 1 2; prod/a: 1 2 1", "dev/a: 1 2; prod/a: 1 2 1 2", Some(HeldVersion)),
            ("dev/a: 1 2; prod/a: 1 2 1", "dev/a: 1 2; prod/a: 1 2 1; prod/b: - - - 2", Some(HeldVersion)),
            ("dev/a: 1 2; prod/a: 1", "dev/a: 1 2; prod/a: 1 2", None),
            ("dev/a: 1; prod/a: 1", "dev/a: 1; prod/a: 1 2", Some(SkippedStage)),
            ("dev/a: 1; prod/a: 1", "dev/a: 1 2; prod/a: 1 2", Some(SeveralStages)),
            ("dev/a: 1 2 3; prod/a: 1", "dev/a: 1 2 3; prod/a: 1 3", Some(SkippedVersion)),
            ("dev/a: 1 2 3; prod/a: 1", "dev/a: 1 2 3; prod/a: 1 2 3", Some(SkippedVersion)),
            ("dev/a: 1 2 1; prod/a: 1", "dev/a: 1 2 1; prod/a: 1 2", Some(AbandonedVersion)),
            ("dev/a: 1 2; prod/a: 1", "dev/a: 1 2; prod/a: 1 2; rejected: 2", Some(RejectedVersion)),
            ("dev/a: 1 2; prod/a: 1; soak: 30d", "dev/a: 1 2; prod/a: 1 2; soak: 30d", Some(Soak)),
        ]);
    }

    #[test]
    #[rustfmt::skip]
    fn moves_down_and_first_versions() {
        expect(&[
            ("dev/a: 3; prod/a: 1 3", "dev/a: 3; prod/a: 1 3 1", None),
            ("dev/a: 3; prod/a: 1 3", "dev/a: 3; prod/a: 1 3 2", Some(SkippedStage)),
            ("dev/a: 2; prod/a: 1", "dev/a: 2; prod/a: 1; prod/b: 1", None),
            ("dev/a: 2; prod/a: 1", "dev/a: 2; prod/a: 1; prod/b: 3", Some(SkippedStage)),
            ("dev/a: 1; prod/a: 1", "dev/a: 1 2; prod/a: 1; prod/b: - 2", Some(SeveralStages)),
            ("dev/a: 3; prod/a: 3", "dev/a: 3 2; prod/a: 3 2", Some(SeveralStages)),
            ("dev/a: ?; prod/a: ?", "dev/a: ? 1; prod/a: ? 1", None),
            ("dev/a: 1 2; staging/a: 1; prod/a: 1", "dev/a: 1 2; staging/a: 1 -; prod/a: 1 2", Some(SkippedStage)),
            ("dev/a: 1; soak: 30d", "dev/a: 1; prod/a: 1; soak: 30d", None),
        ]);
    }

    /// Each case is the story up to the base, the story up to now, and how prod's last instance
    /// breaks lockstep.
    fn expect(cases: &[(&str, &str, Option<Rule>)]) {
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
                change
                    .breaches(earlier, instance, Grounds::Routine)
                    .first()
                    .map(|finding| finding.rule),
                expected,
                "{now}"
            );
        }
    }
}
