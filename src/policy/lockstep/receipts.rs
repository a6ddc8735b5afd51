//! Whether the instances that took a version have applied it.

use jiff::Timestamp;

use super::Blocked;
use crate::history::ApplyState;
use crate::history::receipt::Receipt;
use crate::model::Version;
use crate::policy::InstanceHistory;

/// An instance that is gone or disabled can never mend a failure, so its own does not count.
pub fn require_no_failure(
    takers: &[&InstanceHistory<'_>],
    version: &Version,
) -> Result<(), Blocked> {
    let mut failures = Vec::new();
    for instance in takers.iter().filter(|instance| instance.is_enabled()) {
        if let ApplyState::Failed(receipt) = instance.state_of(version) {
            failures.push(Receipt {
                id: instance.id().clone(),
                ..receipt.clone()
            });
        }
    }
    if failures.is_empty() {
        Ok(())
    } else {
        Err(Blocked::Failed(failures))
    }
}

/// When the last of the instances that took a version applied it. None if all left it before they
/// had receipts.
pub fn require_receipts(
    takers: &[&InstanceHistory<'_>],
    version: &Version,
) -> Result<Option<Timestamp>, Blocked> {
    let mut last = None;
    let mut has_run = false;
    let mut awaited = Vec::new();
    let mut skipped = Vec::new();
    for instance in takers {
        let id = instance.id().clone();
        let has_no_receipts = instance.timeline.applies.is_empty();
        match instance.state_of(version) {
            ApplyState::Applied(receipt) => {
                has_run = true;
                last = last.max(Some(receipt.run.time));
            }
            _ if !instance.is_enabled() => {
                has_run |= has_no_receipts || instance.left_before_receipts(version);
            }
            _ if instance.pin() == Some(version) => awaited.push(id),
            _ if instance.left_before_receipts(version) => has_run = true,
            // Its first receipt will speak for this version too. Until then they may only not have
            // been fetched.
            _ if instance
                .timeline
                .applies
                .iter()
                .all(|apply| apply.step.is_none()) =>
            {
                awaited.push(id);
            }
            _ => skipped.push(id),
        }
    }
    if !skipped.is_empty() {
        Err(Blocked::Skipped(skipped))
    } else if !awaited.is_empty() {
        Err(Blocked::Unapplied(awaited))
    } else if has_run {
        Ok(last)
    } else {
        Err(Blocked::NeverRan)
    }
}
