//! Rules about how pins have moved since the base.

use std::collections::{HashMap, HashSet};

use super::{Base, Facts, Finding, Rule, lacks_history};
use crate::history::record::Move;
use crate::history::{Completeness, EventKind, Ledger};
use crate::model::{ComponentId, Diagnostic, InstanceId, Result, Version};
use crate::policy::change::{BreachKind, Change};
use crate::policy::{InstanceHistory, Lockstep, Order};
use crate::stacks::Instance;

impl From<BreachKind> for Rule {
    fn from(kind: BreachKind) -> Self {
        match kind {
            BreachKind::SkippedStage => Self::SkippedStage,
            BreachKind::SkippedVersion => Self::SkippedVersion,
            BreachKind::RejectedVersion => Self::RejectedVersion,
            BreachKind::AbandonedVersion => Self::AbandonedVersion,
            BreachKind::SeveralStages => Self::SeveralStages,
            BreachKind::Soak => Self::Soak,
        }
    }
}

pub fn lockstep(facts: &Facts<'_>) -> Result<Vec<Finding>> {
    let Some(base) = facts.base else {
        return Ok(Vec::new());
    };
    let successors = base.successors(facts.stacks);
    let mut findings = Vec::new();
    for (component, ledger) in facts.ledgers {
        let earlier = Ledger {
            rejections: ledger.rejections.clone(),
            ..base.ledgers.get(component).cloned().unwrap_or_default()
        };
        let others: Vec<Version> = earlier
            .versions()
            .chain(ledger.rejection_bounds())
            .cloned()
            .collect();
        let order = Order::new(ledger, facts.pipeline, &others);
        let change = Change {
            base: Lockstep::with_order(&earlier, facts.pipeline, order.clone(), facts.now),
            now: Lockstep::with_order(ledger, facts.pipeline, order, facts.now),
        };
        findings.extend(breaches(
            facts,
            &change,
            &added_moves(facts, base, component),
            &successors,
        ));
    }
    Ok(findings)
}

/// The moves that the change itself records. Those recovered from git were made before it.
fn added_moves<'a>(facts: &Facts<'a>, base: &Base<'_>, component: &ComponentId) -> Vec<&'a Move> {
    let known: HashSet<&String> = base
        .records
        .of(component)
        .iter()
        .map(|stored| &stored.id)
        .collect();
    let added = facts
        .records
        .of(component)
        .iter()
        .filter(|stored| !known.contains(&stored.id) && stored.record.commit().is_none());
    added.filter_map(|stored| stored.record.as_move()).collect()
}

fn breaches(
    facts: &Facts<'_>,
    change: &Change<'_>,
    added: &[&Move],
    successors: &HashMap<&InstanceId, &Instance>,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    for stage in change.now.stages() {
        let mut at_base: HashMap<&InstanceId, &InstanceHistory<'_>> = HashMap::new();
        for earlier in change.base.present(&stage) {
            at_base.insert(
                successors
                    .get(earlier.id())
                    .map_or(earlier.id(), |new| &new.id),
                earlier,
            );
        }
        for history in change.now.present(&stage) {
            let Some(instance) = facts.stacks.get(history.id()) else {
                continue;
            };
            let earlier = at_base.get(history.id()).copied();
            if earlier.and_then(InstanceHistory::pin) == history.pin() {
                continue;
            }
            let recorded: Vec<&&Move> = added
                .iter()
                .filter(|moved| {
                    Some(&moved.to) == history.pin() && moved.instances.contains(history.id())
                })
                .collect();
            if recorded.iter().any(|moved| moved.exception.is_some()) {
                continue;
            }

            let breach = change.breach(earlier, history);
            // A recorded move was checked where it was made. For any other, missing history may
            // hide a version that is owed.
            let needs_history =
                breach.is_some() || (recorded.is_empty() && change.now.previous(&stage).is_some());
            if needs_history && facts.completeness == Completeness::Partial {
                findings.push(
                    Finding::new(Rule::ShallowClone, lacks_history("this move")).on(instance),
                );
            }
            if let Some(breach) = breach {
                findings.push(Finding::new(breach.kind.into(), breach.diagnostic).on(instance));
            }
        }
    }
    findings
}

/// An instance that leaves its component's versions, or its stage, would escape every other rule.
pub fn departures(facts: &Facts<'_>) -> Result<Vec<Finding>> {
    let Some(base) = facts.base else {
        return Ok(Vec::new());
    };
    let successors = base.successors(facts.stacks);
    let mut findings = Vec::new();
    for old in &base.stacks.instances {
        let (Some(new), Some(component)) = (successors.get(&old.id), &old.component) else {
            continue;
        };
        if let Some(how) = departure(facts, old, new)
            && !reverts_adoption(facts, base, component)
        {
            let problem = Diagnostic::error(format!("{} {how}", new.id))
                .hint("put it back, or add an exception for `left-lockstep` to vend.yaml");
            findings.push(Finding::new(Rule::LeftLockstep, problem).on(new));
        }
    }
    Ok(findings)
}

/// How `old` leaves lockstep in becoming `new`, if it does. A first stage is free to.
fn departure(facts: &Facts<'_>, old: &Instance, new: &Instance) -> Option<String> {
    let version = old.version.as_ref()?;
    let stage = old.stage.as_ref()?;
    let is_same_code =
        old.component == new.component || (old.code == new.code && old.version == new.version);
    if facts.pipeline.before(stage).is_empty() {
        None
    } else if new.stage != old.stage && old.version != new.version {
        Some(format!("leaves {stage} and {version} at once"))
    } else if new.version.is_none() {
        Some(format!("leaves {version} for code that has no version"))
    } else if !is_same_code && old.is_applied_alone() {
        Some(format!("leaves {version} for another component"))
    } else {
        None
    }
}

fn reverts_adoption(facts: &Facts<'_>, base: &Base<'_>, component: &ComponentId) -> bool {
    let mut adoptions = base
        .records
        .of(component)
        .iter()
        .filter(|stored| stored.record.kind() == EventKind::Adopt);
    adoptions.any(|adoption| {
        facts
            .records
            .of(component)
            .iter()
            .all(|stored| stored.id != adoption.id)
    })
}
