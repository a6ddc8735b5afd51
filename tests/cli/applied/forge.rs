//! Receipts from statuses, and rollouts by receipts.

use crate::support::Dir;
use crate::support::rollout::{Host, by_receipts, by_statuses};
use crate::support::stand_in::StandIn;

fn on_each(story: fn(&Dir, &dyn Host)) {
    for forge in ["github", "gitlab"] {
        story(&Dir::project(), &StandIn::start(forge));
    }
}

#[test]
fn statuses_become_receipts() {
    on_each(by_statuses);
}

#[test]
fn a_rollout_goes_by_receipts() {
    on_each(by_receipts);
}
