//! Commands for all components, against the same for one.

use std::time::Duration;

use crate::stacks::{generate, release, unadopted};
use crate::support::Dir;
use crate::support::rollout::Host;
use crate::support::stand_in::StandIn;
use crate::{compare, median};

const STACKS: usize = 1000;
const COMPONENTS: usize = 50;

/// With a warm cache, and each time from the last commit.
fn time(project: &Dir, line: &str) -> Duration {
    project.vend("status").ok();
    let undo = || {
        project.git("reset -q --hard");
        project.git("clean -qfd");
    };
    median(3, undo, || _ = project.vend(line).ok())
}

/// The run that opens dev's pull request.
fn train(members: usize) -> Duration {
    let forge = StandIn::start("github");
    let project = generate(STACKS, COMPONENTS).with("TOKEN", forge.token());
    release(&project, members);
    project.write(
        "vend.yaml",
        format!("rollout: {{token_env: TOKEN, {}}}\n", forge.settings()),
    );
    forge.repository(&project, "live");
    median(
        1,
        || {},
        || {
            _ = project.vend("rollout --all --open").ok().says("Opened");
        },
    )
}

pub fn against_one() {
    let project = generate(STACKS, COMPONENTS);
    release(&project, COMPONENTS);
    project.commit("Start");
    let one = time(&project, "promote c1 --to dev");
    project.git("stash -qu");
    compare(
        "promote --all",
        time(&project, "promote --all --to dev"),
        "one component",
        one,
    );

    let project = unadopted(STACKS, COMPONENTS);
    project.commit("Start");
    let one = time(&project, "adopt c1");
    project.git("stash -qu");
    compare(
        "adopt --all",
        time(&project, "adopt --all"),
        "one component",
        one,
    );

    compare("a train of 50", train(COMPONENTS), "one of 1", train(1));
}
