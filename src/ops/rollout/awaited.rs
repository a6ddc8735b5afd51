//! The applies that a wave waits for.

use std::collections::BTreeSet;

use super::checkout::Checkout;
use crate::history::receipt::Receipt;
use crate::history::{ApplyState, Step, Timeline};
use crate::model::ComponentId;
use crate::model::text::list;
use crate::policy::Lockstep;
use crate::receipts::statuses::Landed;

/// A move that must be applied before the next wave, with what the receipts say of it.
#[derive(Clone)]
pub struct Awaited {
    pub landed: Landed,
    pub is_applied: bool,
    pub failure: Option<Receipt>,
}

impl Awaited {
    pub fn new(landed: Landed, state: ApplyState<'_>) -> Self {
        let failure = if let ApplyState::Failed(receipt) = state {
            Some(receipt.clone())
        } else {
            None
        };
        Self {
            landed,
            is_applied: matches!(state, ApplyState::Applied(_)),
            failure,
        }
    }

    /// A move counts as applied too once a later one is, since it can no longer be applied itself.
    pub fn of(component: &ComponentId, timeline: &Timeline, step: &Step) -> Option<Self> {
        let landed = Landed::of(component, timeline, step)?;
        let index = timeline
            .steps
            .iter()
            .rposition(|own| own.sequence == step.sequence)?;
        let later = timeline
            .applies
            .iter()
            .find(|apply| apply.step > Some(index) && apply.receipt.is_success());
        let state = match (
            ApplyState::of(timeline.receipts_for(&landed.version, index..)),
            later,
        ) {
            (ApplyState::Missing, Some(later)) => ApplyState::Applied(&later.receipt),
            (state, _) => state,
        };
        Some(Self::new(landed.clone(), state))
    }
}

/// The statuses that are lacking, beside those that their commits have. None if none is.
pub fn lacking(checkout: &Checkout<'_>, awaited: &[Awaited], or_else: &str) -> Option<String> {
    let mut wanted = BTreeSet::new();
    let mut seen = BTreeSet::new();
    for Awaited { landed, .. } in awaited.iter().filter(|awaited| !awaited.is_applied) {
        let names = landed.status_names(&checkout.control.settings.rollout);
        wanted.insert(format!("`{}` on {:.7}", names[0], landed.commit));
        seen.extend(
            checkout
                .statuses_seen(&landed.commit)
                .iter()
                .map(|name| format!("`{name}`")),
        );
    }
    let seen = if seen.is_empty() {
        "no status is there".to_owned()
    } else {
        format!("there are {}", list(seen))
    };
    (!wanted.is_empty()).then(|| format!("the status {}{or_else}; {seen}", list(wanted)))
}

/// The recent moves in the stages that require receipts.
pub fn needing_receipts(lockstep: &Lockstep<'_>) -> Vec<Landed> {
    let stages = lockstep
        .pipeline
        .stages()
        .iter()
        .filter(|stage| lockstep.pipeline.requires_applied(stage));
    let instances = stages.flat_map(|stage| lockstep.present(stage));
    instances
        .flat_map(|instance| Landed::since_last_receipt(lockstep.component(), instance.timeline))
        .collect()
}
