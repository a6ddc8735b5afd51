//! `status` with many receipts.

use crate::compare;
use crate::median;
use crate::stacks::STAGES;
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

/// A fresh receipt arrives from the remote, whose branch has 1,000 runs, one commit each.
pub fn one_more() {
    let project = generate(30, 50);
    let remote = project.commit("Start").beside("remote");
    remote.git("init -q --bare");
    project.git(&format!("remote add origin {}", remote.path.display()));
    let run = |stack: usize| {
        let name = format!("t{}-{}", stack % 30 / 3, STAGES[stack % 3]);
        project
            .commit("Change")
            .vend(&format!("applied --stack {name}"))
            .ok();
    };
    for stack in 0..1000 {
        run(stack);
    }
    let publish = || _ = project.vend("applied --push").ok();
    publish();
    let warm = status(&project);
    let after_one = median(
        7,
        || {
            run(0);
            publish();
        },
        || _ = project.vend("status").ok(),
    );
    compare(
        "`status` after one new receipt",
        after_one,
        "a warm one",
        warm,
    );
}
