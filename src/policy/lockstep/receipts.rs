//! Whether the instances that took a version have applied it.

use jiff::Timestamp;

use super::Blocked;
use crate::history::ApplyState;
use crate::history::receipt::Receipt;
use crate::model::Version;
use crate::policy::InstanceHistory;

/// An instance that is gone or disabled can never fix a failure, so its own does not count.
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
        match evidence(instance, version) {
            ApplyEvidence::Ran(time) => {
                has_run = true;
                last = last.max(time);
            }
            ApplyEvidence::NotNeeded => {}
            ApplyEvidence::Awaited => awaited.push(instance.id().clone()),
            ApplyEvidence::Skipped => skipped.push(instance.id().clone()),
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

/// What one instance that took a version shows of it.
enum ApplyEvidence {
    /// At this time, or else before it had receipts.
    Ran(Option<Timestamp>),
    NotNeeded,
    Awaited,
    /// It went on without applying it.
    Skipped,
}

fn evidence(instance: &InstanceHistory<'_>, version: &Version) -> ApplyEvidence {
    if let ApplyState::Applied(receipt) = instance.state_of(version) {
        return ApplyEvidence::Ran(Some(receipt.run.time));
    }
    let has_left_it = instance.pin() != Some(version);
    let has_receipts = instance
        .timeline
        .applies
        .iter()
        .any(|apply| apply.step.is_some());
    if (has_left_it && instance.left_before_receipts(version))
        || (!instance.is_enabled() && !has_receipts)
    {
        ApplyEvidence::Ran(None)
    } else if !instance.is_enabled() {
        ApplyEvidence::NotNeeded
    } else if has_left_it && has_receipts {
        ApplyEvidence::Skipped
    } else {
        // With no receipt at all, they may only not have been fetched.
        ApplyEvidence::Awaited
    }
}
