//! Each command at ten times the stacks, components, commits or files.

use crate::commits::Commits;
use crate::history::edited_roots;
use crate::pull::{unpull, with_large_source};
use crate::stacks::{generate, release};
use crate::support::Dir;
use crate::{Cost, cost};

const ON_STACKS: [&str; 15] = [
    "status",
    "status --stacks",
    "status --format json",
    "check",
    "check --base HEAD~1",
    "history",
    "report --output ../report.html",
    "init --dry-run --force",
    "diff c1 1.0.0 1.1.0",
    "promote --all --to staging --dry-run",
    "rollback --all --stage dev --dry-run",
    "reject c1@1.1.0 --reason slow --dry-run",
    "rollout --all",
    "prune --dry-run",
    "applied --stage dev --dry-run",
];
const ON_COMMITS: [&str; 4] = [
    "status",
    "history",
    "report --output ../report.html",
    "consumers m0",
];
const ON_FILES: [&str; 3] = ["verify", "check", "status"];

/// Dev has taken a new version of every component.
fn promoted(stacks: usize, components: usize) -> Dir {
    let project = generate(stacks, components);
    release(&project, components);
    project.commit("Start").vend("promote --all --to dev").ok();
    project.commit("Promote");
    project
}

fn median_cost(project: &Dir, line: &str, prepare: fn(&Dir)) -> Cost {
    let mut costs = [(); 3].map(|()| {
        prepare(project);
        cost(project, line)
    });
    costs.sort_by_key(|cost| cost.time);
    costs[1]
}

pub fn show(what: &str, small: &Dir, large: &Dir, lines: &[&str], prepare: fn(&Dir)) {
    println!("  ten times the {what}");
    for line in lines {
        let [small, large] = [small, large].map(|project| median_cost(project, line, prepare));
        let Cost { time, megabytes } = large;
        println!(
            "    {line}: {time:.1?}, {:.1}x; {megabytes} MB, {:.1}x",
            time.as_secs_f64() / small.time.as_secs_f64(),
            megabytes as f64 / small.megabytes.max(1) as f64
        );
    }
}

pub fn every_command() {
    let small = promoted(90, 20);
    show("stacks", &small, &promoted(900, 20), &ON_STACKS, |_| {});
    show("components", &small, &promoted(90, 200), &ON_STACKS, |_| {});
    let [short, long] = [500, 5000].map(|count| edited_roots(count, Commits::default()));
    show("commits", &short, &long, &ON_COMMITS, |project| {
        _ = project.vend("cache clean").ok();
    });
    let [few, many] = [3000, 30_000].map(with_large_source);
    show("files, not yet pulled", &few, &many, &["pull"], unpull);
    show("files", &few, &many, &ON_FILES, |_| {});
}
