//! The first reading of git's history.

use std::time::Duration;

use serde_json::Value;

use crate::commits::Commits;
use crate::stacks::{STAGES, generate, stack};
use crate::support::Dir;
use crate::{compare, cost, median};

const GIT_LOG: &str = "log --first-parent -m --raw --no-renames --format=%H";

/// Adds commits to a project of some size, and gives it.
type Story = fn(usize, Commits) -> Dir;

/// One file of a root, of about 6 kB: a call, and resources of which one has been edited.
fn code(file: usize, version: usize, edit: usize) -> String {
    let mut text = format!(
        "module \"m{file}\" {{\n  source = \"github.com/acme/m{file}?ref=v1.{version}.0\"\n}}\n"
    );
    for resource in 0..30 {
        let size = if resource == edit % 30 { edit } else { 1 };
        text += &format!(
            "resource \"aws_instance\" \"r{file}_{resource}\" {{\n  ami  = \
                 data.aws_ami.base.id\n  size = {size}\n  name = \"${{var.name}}-{resource}\"\n  \
                 tags = merge(local.tags, {{ Name = \"r{resource}\", Backup = true }})\n}}\n"
        );
    }
    text
}

/// 30 roots of 10 files. Every tenth commit moves a pin, and the others edit a resource.
pub fn edited_roots(count: usize, mut commits: Commits) -> Dir {
    let project = Dir::project();
    let path = |place: usize| {
        format!(
            "teams/t{}/{}/f{}.tf",
            place / 3 % 10,
            STAGES[place % 3],
            place / 30
        )
    };
    let mut versions = [0; 300];
    for place in 0..300 {
        project.write(&path(place), code(place / 30, 0, 0));
    }
    project.commit("Start");
    for index in 0..count {
        let mut place = index * 7 % 300;
        if index % 10 == 0 {
            place = index / 10 % 300;
            versions[place] += 1;
        }
        commits.add([(path(place), code(place / 30, versions[place], index))]);
    }
    commits.import(&project);
    project
}

fn added_one_by_one(stacks: usize, mut commits: Commits) -> Dir {
    let project = generate(0, 50);
    project.commit("Start");
    for index in 0..stacks {
        commits.add([stack(index, 50)]);
    }
    commits.import(&project);
    project
}

/// Of 100 edits every twentieth moves a pin, and the others change a variable.
fn edited_catalog(stacks: usize, mut commits: Commits) -> Dir {
    let project = generate(stacks, 50);
    project.commit("Start");
    let path = "stacks/catalog/c1.yaml";
    let text = project.read(path);
    for edit in 1..=100 {
        let edited = text
            .replace("value-0", &format!("edit-{edit}"))
            .replace("c1/1.0.0", &format!("c1/1.0.{}", edit / 20));
        commits.add([(path.to_owned(), edited)]);
    }
    commits.import(&project);
    project
}

/// Every step of the history, without the ids of commits.
fn steps(project: &Dir) -> Vec<Value> {
    let mut history = project.vend("history --format json").ok().json();
    let mut steps = std::mem::take(history["history"].as_array_mut().unwrap());
    assert!(!steps.is_empty());
    for step in &mut steps {
        step["commit"].take();
        // Only the first commit is made at the time of the run.
        for key in ["time", "landed"] {
            if step[key]
                .as_str()
                .is_some_and(|time| !time.starts_with("2023"))
            {
                step[key].take();
            }
        }
    }
    steps
}

fn require_agreement(story: Story, size: usize) {
    let fast = steps(&story(size, Commits::default()));
    assert!(
        fast == steps(&story(size, Commits::forcing_full_reads())),
        "the fast and the full read differ"
    );
    println!("  the fast and the full read agree on {} steps", fast.len());
}

/// With an empty cache. A check may well have findings.
fn first_run(project: &Dir, line: &str) -> Duration {
    let run = || {
        let run = project.vend(line);
        assert!(matches!(run.code, Some(0 | 1)), "{}", run.stderr);
    };
    median(3, || _ = project.vend("cache clean").ok(), run)
}

/// What history adds to each command: its first run, less one after all but the last two
/// commits are cut away.
fn against_git_log(project: &Dir, lines: &[&str]) {
    let git_log = median(3, || {}, || _ = project.git(GIT_LOG));
    let added: Vec<Duration> = lines.iter().map(|line| first_run(project, line)).collect();
    project.vend("cache clean").ok();
    let whole = cost(project, "history");
    println!(
        "  all of `history`: {:.1?}, {} MB",
        whole.time, whole.megabytes
    );

    let first = project.git("commit-tree -m Before HEAD~1^{tree}");
    let second = project.git(&format!("commit-tree -m Last -p {first} HEAD^{{tree}}"));
    project.git(&format!("update-ref HEAD {second}"));
    for (line, time) in lines.iter().zip(added) {
        let added = time.saturating_sub(first_run(project, line));
        compare(
            &format!("history adds to `{line}`"),
            added,
            "git log",
            git_log,
        );
    }
}

pub fn commits() {
    require_agreement(edited_roots, 500);
    let short = edited_roots(500, Commits::default());
    let long = edited_roots(5000, Commits::default());
    compare(
        "`history`, 5,000 commits",
        first_run(&long, "history"),
        "500",
        first_run(&short, "history"),
    );
    against_git_log(
        &long,
        &[
            "status",
            "promote m0 --to prod --dry-run",
            "check --base HEAD~1",
        ],
    );
}

fn against_a_tenth(what: &str, story: Story) {
    require_agreement(story, 30);
    let [small, large] =
        [100, 1000].map(|stacks| first_run(&story(stacks, Commits::default()), "status"));
    compare(what, large, "100", small);
}

pub fn added_stacks() {
    against_a_tenth("1,000 stacks, added one by one", added_one_by_one);
}

pub fn catalog_edits() {
    against_a_tenth("100 catalog edits on 1,000 stacks", edited_catalog);
}

/// Copies of the clones that `VEND_BENCH_HISTORIES` lists.
pub fn real_repositories() {
    let Some(clones) = std::env::var_os("VEND_BENCH_HISTORIES") else {
        return println!("  none: VEND_BENCH_HISTORIES is not set");
    };
    for clone in std::env::split_paths(&clones) {
        let project = Dir::project().beside("copy");
        project
            .run("cp", &format!("-a {}/. .", clone.display()))
            .ok();
        println!(
            "{}, {} commits",
            clone.display(),
            project.git("rev-list --count --first-parent HEAD")
        );
        against_git_log(&project, &["status"]);
    }
}
