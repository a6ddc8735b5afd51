//! Each spelling that the help shows, and no other.

use crate::fixtures::{A, B, C};
use crate::support::Dir;

#[test]
fn each_spelling_gives_what_the_other_gives() {
    let (project, _) = Dir::vendored();
    project.vend(&format!("pull vpc@{B} vpc@{C}")).ok();
    project.take(&["dev"], &[B]).commit("Start");
    for (new, old) in [
        (
            "promote vpc --stage staging --dry-run",
            "promote vpc --to staging --dry-run",
        ),
        (
            "promote --all --stage dev --dry-run",
            "promote --all --to dev --dry-run",
        ),
        ("pull vpc@2.0.0", "pull -c vpc@2.0.0"),
        ("verify vpc", "verify --component vpc"),
        ("pull --stack d*/?", "pull --stack dev/a"),
        ("pull", "pull --everything"),
        ("diff vpc@1.9.0 vpc@2.0.0", "diff vpc 1.9.0 2.0.0"),
        ("diff vpc@1.9.0 2.0.0", "diff vpc 1.9.0 2.0.0"),
        ("diff vpc@2.0.0 --stage prod", "diff vpc prod 2.0.0"),
        ("diff vpc --stage prod", "diff vpc prod latest"),
    ] {
        // A dry run's record has the time of the run.
        let [new_says, old_says] = [new, old].map(|line| {
            let run = project.reads(line).ok();
            let lines = run.stdout.lines().filter(|line| !line.contains("\"time\""));
            lines.map(str::to_owned).collect::<Vec<_>>()
        });
        assert!(!new_says.is_empty());
        assert_eq!(new_says, old_says, "{new}");
    }
    project.refuses("pull --stack x*", "unknown stack");
    project.vend(&format!("diff vpc@{A}")).exits(2);
    project
        .vend("diff vpc@1 db@2")
        .exits(2)
        .says("two different components");
    project.refuses("promote vpc --to dev --stack d*a", "`*` stops at a `/`");
    for removed in [
        "rollout vpc --mode apply",
        "rollout vpc 2.0.0",
        "rollback vpc --env dev",
        "pull vpc --version 2.0.0",
        "pull --refresh-lock",
        "history --format md",
        "release check components@1.0.0 --prefix v",
    ] {
        project.vend(removed).exits(2);
    }
    project
        .vend("rollout --provider hashicorp/aws")
        .exits(2)
        .says("hashicorp/aws@VERSION");
    project
        .vend("release check components")
        .exits(2)
        .says("components@VERSION");
}

#[test]
fn help_leads_with_the_main_commands_and_shows_the_flags_of_atmos() {
    let help = Dir::project().vend("-h").ok().stdout;
    let main = help
        .split("Main commands:\n")
        .nth(1)
        .unwrap()
        .lines()
        .take(5);
    let names: Vec<&str> = main
        .filter_map(|line| line.split_whitespace().next())
        .collect();
    assert_eq!(names, ["pull", "promote", "rollback", "status", "history"]);
    let reference = include_str!("../../docs/reference/commands.md");
    for flag in ["--component", "--everything"] {
        assert!(reference.contains(flag), "{flag}");
    }
}
