//! `status` with many receipts.

use crate::compare;
use crate::stacks::{generate, status};

/// Each of 50,000 instances is applied in two commits.
pub fn status_with_receipts() {
    let project = generate(1000, 50);
    let without = status(project.commit("Start"));
    for _ in 0..2 {
        project
            .commit("Change")
            .vend("applied --stack *")
            .ok()
            .says("50000 receipts");
    }
    compare("100,000 receipts", status(&project), "none", without);
}
