//! Rules about how pins have moved since the base.

use std::collections::{HashMap, HashSet};

use super::{Facts, Finding, Rule, lacks_history};
use crate::history::record::Move;
use crate::history::{Completeness, Ledger};
use crate::model::{InstanceId, Pipeline, Result, Version};
use crate::policy::change::{BreachKind, Change};
use crate::policy::{InstanceHistory, Lockstep, Order};

impl From<BreachKind> for Rule {
    fn from(kind: BreachKind) -> Self {
        match kind {
            BreachKind::SkippedStage => Self::SkippedStage,
            BreachKind::SkippedVersion => Self::SkippedVersion,
            BreachKind::RejectedVersion => Self::RejectedVersion,
            BreachKind::AbandonedVersion => Self::AbandonedVersion,
            BreachKind::SeveralStages => Self::SeveralStages,
            BreachKind::Soak => Self::Soak,
            BreachKind::NotApplied => Self::NotApplied,
            BreachKind::LostPatch => Self::LostPatch,
        }
    }
}

pub fn lockstep(facts: &Facts<'_>) -> Result<Vec<Finding>> {
    let Some(accounting) = facts.accounting() else {
        return Ok(Vec::new());
    };
    let base = accounting.base;
    let pipeline = Pipeline::new(&accounting.stages(), base.pipeline.mode);
    let known: HashSet<&String> = base
        .records
        .components()
        .flat_map(|component| base.records.of(component))
        .map(|stored| &stored.id)
        .collect();
    let mut ledgers = accounting.ledgers();
    let mut findings = Vec::new();
    for (component, ledger) in facts.ledgers {
        let earlier = Ledger {
            rejections: ledger.rejections.clone(),
            provenance: ledger.provenance.clone(),
            ..ledgers
                .remove(component)
                .unwrap_or_else(|| Ledger::empty(component))
        };
        let others: Vec<Version> = earlier
            .versions()
            .chain(ledger.rejection_bounds())
            .cloned()
            .collect();
        let order = Order::new(ledger, facts.pipeline, &others);
        let is_partial = [facts.completeness, base.completeness].contains(&Completeness::Partial);
        for now in ledger.by_pipeline() {
            let earlier = earlier.within(now.pipeline.as_ref());
            let change = Change {
                base: Lockstep::with_order(&earlier, &pipeline, order.clone(), facts.now),
                now: Lockstep::with_order(&now, facts.pipeline, order.clone(), facts.now),
            };
            findings.extend(breaches(facts, &change, &known, is_partial));
        }
    }
    Ok(findings)
}

/// The record of the move to today's pin, if the change itself brings it. One that is recovered
/// from git was made before.
fn recorded<'a>(history: &InstanceHistory<'a>, known: &HashSet<&String>) -> Option<&'a Move> {
    let steps = history.timeline.steps.iter().rev();
    let stored = steps
        .take_while(|step| step.to.version() == history.pin())
        .find_map(|step| step.stored.as_ref())?;
    if known.contains(&stored.id) || stored.record.commit().is_some() {
        return None;
    }
    stored.record.as_move()
}

/// `known` are the ids of the base's records.
fn breaches(
    facts: &Facts<'_>,
    change: &Change<'_>,
    known: &HashSet<&String>,
    is_partial: bool,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    for stage in change.now.stages() {
        let at_base: HashMap<&InstanceId, &InstanceHistory<'_>> = change
            .base
            .present(&stage)
            .map(|earlier| (earlier.id(), earlier))
            .collect();
        for history in change.now.present(&stage) {
            let Some(instance) = facts.stacks.get(history.id()) else {
                continue;
            };
            let earlier = at_base.get(history.id()).copied();
            let recorded = recorded(history, known);
            let is_unmoved = earlier.and_then(|earlier| earlier.timeline.now().running())
                == history.timeline.now().running();
            if is_unmoved || recorded.is_some_and(|moved| moved.exception.is_some()) {
                continue;
            }

            let breach = change.breach(earlier, history);
            // A recorded move was checked where it was made. For any other, missing history may
            // hide a version that is owed.
            let needs_history =
                breach.is_some() || (recorded.is_none() && change.now.previous(&stage).is_some());
            if needs_history && is_partial {
                findings.push(
                    Finding::new(Rule::ShallowClone, lacks_history("this move"))
                        .on(instance)
                        .of_the_change(),
                );
            }
            if let Some(breach) = breach {
                findings.push(Finding::new(breach.kind.into(), breach.diagnostic).on(instance));
            }
        }
    }
    findings
}
