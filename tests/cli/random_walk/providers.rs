//! A walk on which people move a provider in the roots' lock files. Half of the seeds list the
//! provider in `vend.yaml`, and its rollouts must keep lockstep either way.

use super::Dice;
use super::laws::waves_hold;
use super::layout::{NEWEST, tag};
use super::oracle::{Age, Change, Oracle, Version};
use crate::support::Dir;

const PROVIDER: &str = "tf.test/acme/dummy";
const ROOTS: [&str; 4] = [
    "live/dev/a",
    "live/staging/a",
    "live/staging/b",
    "live/prod/a",
];
const STEPS: usize = 12;

fn lock(project: &Dir, root: &str, version: Version) {
    project.write(
        &format!("{root}/.terraform.lock.hcl"),
        format!(
            "provider \"{PROVIDER}\" {{\n  version = \"{}\"\n}}\n",
            tag(version)
        ),
    );
}

pub fn walk(seed: u64) {
    let mut dice = Dice::new(seed);
    let is_listed = seed.is_multiple_of(2);
    println!("seed {seed}, a provider, listed: {is_listed}");
    let project = Dir::project();
    let listed = if is_listed { PROVIDER } else { "" };
    project.write(
        "vend.yaml",
        format!("stages: [dev, staging, prod]\nproviders: [{listed}]\n"),
    );
    for root in ROOTS {
        project.write(
            &format!("{root}/main.tf"),
            format!(
                "terraform {{\n  backend \"local\" {{}}\n  required_providers {{\n    dummy = {{ \
                 source = \"{PROVIDER}\", version = \">= 1, < 9\" }}\n  }}\n}}\n"
            ),
        );
        lock(&project, root, 1);
    }
    project.commit("Start");
    let names = ROOTS.map(String::from);
    let mut oracle = Oracle::starting(&[0, 1, 1, 2], 1);
    for _ in 0..STEPS {
        let stack = dice.below(ROOTS.len());
        let version = (oracle.pin(stack) + dice.pick(&[0, 2, 2, 2, 3]) - 1).clamp(1, NEWEST);
        let change = Change::Pins(vec![(stack, version)]);
        println!("by hand: {change:?}");
        lock(&project, ROOTS[stack], version);
        if is_listed {
            let errors = project.errors("--base HEAD");
            assert_eq!(errors.is_empty(), oracle.allows(&change), "{errors}");
        }
        project.commit("Edit");
        oracle = oracle.after(&change, Age::Old);
        let goal = tag(dice.below(NEWEST as usize) as Version + 1);
        waves_hold(
            &project,
            &format!("rollout --provider {PROVIDER}@{goal}"),
            &oracle,
            &names,
        );
    }
}
