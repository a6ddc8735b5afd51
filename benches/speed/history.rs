//! `status` on a long git history.

use std::fmt::Write;

use crate::stacks::{generate, status};
use crate::support::Dir;
use crate::{compare, median};

/// 30 stacks of 20 instances. Every fifth commit moves a pin, and the others edit another file.
fn with_commits(count: usize) -> Dir {
    let project = generate(30, 20);
    project.commit("Start");
    let mut stream = String::new();
    let mut stacks = std::collections::HashMap::new();
    for index in 0..count {
        let (path, text) = if index % 5 == 0 {
            let stack = index / 5 % 30;
            let component = index / 150 % 10 * 2;
            let version = index / 1500;
            let path = format!(
                "stacks/orgs/t{}/{}.yaml",
                stack / 3,
                ["dev", "staging", "prod"][stack % 3]
            );
            let text = stacks
                .entry(path.clone())
                .or_insert_with(|| project.read(&path));
            *text = text.replace(
                &format!(" c{component}/1.{version}.0"),
                &format!(" c{component}/1.{}.0", version + 1),
            );
            (path, text.clone())
        } else {
            ("notes.md".to_owned(), index.to_string())
        };
        let parent = if index == 0 {
            "from refs/heads/main^0\n"
        } else {
            ""
        };
        let _ = write!(
            stream,
            "commit refs/heads/main\ncommitter T <t@example.invalid> {index} +0000\ndata \
             1\nx\n{parent}M 644 inline {path}\ndata {}\n{text}\n",
            text.len()
        );
    }
    project
        .write("../stream", stream)
        .run(
            "sh",
            "-c \"git fast-import --quiet < ../stream && git reset -q --hard\"",
        )
        .ok();
    project
}

pub fn commits() {
    let first_run = |project: &Dir| {
        median(
            3,
            || _ = project.vend("cache clean").ok(),
            || _ = project.vend("status").ok(),
        )
    };
    let short = with_commits(500);
    let long = with_commits(5000);
    compare(
        "first run, 5,000 commits",
        first_run(&long),
        "500",
        first_run(&short),
    );
    let later = status(&long);
    long.remove(".git").git("init -q");
    compare(
        "later runs",
        later,
        "no history",
        status(long.commit("All at once")),
    );
}
