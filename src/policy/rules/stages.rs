//! Rules about where the stages stand.

use super::{Facts, Finding, Rule, lacks_history};
use crate::history::{Completeness, Ledger};
use crate::model::text::count;
use crate::model::{Diagnostic, Result, Suggestion, Version};
use crate::policy::{InstanceHistory, Lockstep};
use std::collections::BTreeMap;

const SECONDS_PER_DAY: i64 = 86_400;

pub fn standing(facts: &Facts<'_>) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    let has_limits = facts
        .settings
        .max_versions_behind
        .or(facts.settings.max_days_behind)
        .is_some();
    let at_base = has_limits
        .then_some(facts.accounting.as_ref())
        .flatten()
        .map(|accounting| accounting.ledgers(facts.ledgers));
    let at_base: BTreeMap<_, _> = at_base
        .iter()
        .flatten()
        .map(|(component, ledger)| (component, ledger.parts()))
        .collect();
    for ledger in facts.ledgers.values().flat_map(Ledger::by_pipeline) {
        let lockstep = facts.lockstep(&ledger);
        let earlier = at_base.get(&ledger.component).map(|earlier| Ledger {
            rejections: ledger.rejections.clone(),
            ..earlier.of(ledger.pipeline.as_ref()).into_owned()
        });
        let before = earlier.as_ref().map(|earlier| {
            Lockstep::with_order(earlier, facts.pipeline, lockstep.order.clone(), facts.now)
        });
        for stage in lockstep.stages() {
            let newest_before = lockstep.newest_before(&stage);
            for history in lockstep.present(&stage) {
                let (Some(instance), Some(pin)) = (facts.stacks.get(history.id()), history.pin())
                else {
                    continue;
                };
                let found = [
                    has_limits
                        .then(|| divergence(facts, &lockstep, before.as_ref(), history, pin))
                        .flatten(),
                    rejected(&lockstep, history, pin),
                    ahead(&lockstep, history, pin, newest_before),
                    hotfix(&lockstep, history, pin),
                ];
                findings.extend(
                    found
                        .into_iter()
                        .flatten()
                        .map(|finding| finding.on(instance)),
                );
            }
        }
    }
    Ok(findings)
}

fn rejected(
    lockstep: &Lockstep<'_>,
    instance: &InstanceHistory<'_>,
    pin: &Version,
) -> Option<Finding> {
    let rejection = lockstep.rejection(pin)?;
    let rollback = lockstep.rollback_command(None, instance.stage());
    let problem = Diagnostic::error(format!("{} is on {pin}, which is rejected", instance.id()))
        .details(rejection.reason.clone())
        .hint(format!("promote a newer version, or run `{rollback}`"));
    Some(Finding::new(Rule::RejectedPin, problem))
}

fn hotfix(
    lockstep: &Lockstep<'_>,
    instance: &InstanceHistory<'_>,
    pin: &Version,
) -> Option<Finding> {
    let hotfix = instance.hotfix()?;
    let has_caught_up = lockstep
        .previous(instance.stage())
        .is_some_and(|previous| lockstep.passed(previous, &instance.id().name, pin).is_ok());
    if has_caught_up {
        return None;
    }
    let problem = Diagnostic::error(format!("{} is on {pin} as a hotfix", instance.id()))
        .details(hotfix.reason.clone())
        .hint("get the fix into a version that goes through every stage");
    Some(Finding::new(Rule::Hotfix, problem))
}

fn ahead(
    lockstep: &Lockstep<'_>,
    instance: &InstanceHistory<'_>,
    pin: &Version,
    newest_before: Option<&Version>,
) -> Option<Finding> {
    let before = newest_before.filter(|before| lockstep.order.is_newer(pin, before))?;
    let previous = lockstep.previous(instance.stage())?;
    let rollback = lockstep.rollback_command(None, instance.stage());
    let hint = match instance.hotfix() {
        Some(_) => format!(
            "promote {previous} to a version that has the fix; a rollback would lose the hotfix"
        ),
        None => format!("promote {previous}, or run `{rollback}`"),
    };
    let problem = Diagnostic::error(format!(
        "{} is on {pin}, ahead of {previous} on {before}",
        instance.id()
    ))
    .hint(hint);
    Some(Finding::new(Rule::StageAhead, problem))
}

/// Whether a change leaves an instance more versions behind than it was. A rollback is exempt, since
/// nothing may hold one up.
fn has_fallen_behind(before: &Lockstep<'_>, instance: &InstanceHistory<'_>, behind: usize) -> bool {
    let was = before
        .present(instance.stage())
        .find(|earlier| earlier.id() == instance.id())
        .and_then(InstanceHistory::pin);
    was.zip(instance.pin()).is_some_and(|(was, pin)| {
        !before.order.is_newer(was, pin)
            && before
                .lead_over(instance.stage(), was)
                .map_or(0, |lead| lead.versions.len())
                < behind
    })
}

/// Finds instances that are too far behind the first stage. `before` is the same component at the
/// base of a change. The limit on days applies only without a base, since time passes without any
/// change.
fn divergence(
    facts: &Facts<'_>,
    lockstep: &Lockstep<'_>,
    before: Option<&Lockstep<'_>>,
    instance: &InstanceHistory<'_>,
    pin: &Version,
) -> Option<Finding> {
    let limits = facts.settings;

    let lead = lockstep.lead_over(instance.stage(), pin)?;
    let oldest = lead.versions.first()?;
    if facts.base.is_some()
        && !before.is_some_and(|before| has_fallen_behind(before, instance, lead.versions.len()))
    {
        return None;
    }
    let since = lockstep
        .present(lead.first)
        .filter_map(|first| first.took(oldest)?.since())
        .min()
        .unwrap_or(facts.now);
    let days =
        usize::try_from((facts.now.as_second() - since.as_second()) / SECONDS_PER_DAY).unwrap_or(0);
    for (behind, limit, unit) in [
        (lead.versions.len(), limits.max_versions_behind, "version"),
        (
            days,
            limits.max_days_behind.filter(|_| facts.base.is_none()),
            "day",
        ),
    ] {
        if let Some(limit) = limit
            && behind > limit
        {
            let message = format!(
                "{} is {} behind {}, and the limit is {limit}",
                instance.id(),
                count(behind, unit),
                lead.first
            );
            let hint = format!(
                "`{}` shows the next promotion; you can also reject the versions that must not go \
                 on",
                Suggestion::Status(lockstep.component())
            );
            return Some(Finding::new(
                Rule::Divergence,
                Diagnostic::error(message).hint(hint),
            ));
        }
    }
    (facts.completeness == Completeness::Partial)
        .then(|| Finding::new(Rule::ShallowClone, lacks_history("divergence")))
}
