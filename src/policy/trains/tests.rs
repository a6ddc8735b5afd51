//! What is due where, on stories.

use super::*;
use crate::policy::fixture::{Story, words};

#[test]
fn each_stage_takes_what_the_one_before_has_or_will_have() {
    for (story, expected) in [
        (
            "dev/a: 1 2 3; staging/a: 1 1 2; prod/a: 1",
            ["", "3", "2 3"],
        ),
        (
            "dev/a: 1 2; dev/b: 1; staging/a: 1; prod/a: 1",
            ["2", "2", "2"],
        ),
        (
            "dev/a: - 2; dev/b: 1; staging/a: 1; prod/a: 1",
            ["", "", ""],
        ),
        (
            "dev/a: 1 2 3; staging/a: 1; prod/a: 1; rejected: 2",
            ["", "3", "3"],
        ),
        ("dev/a: 1 2 1; staging/a: 1; prod/a: 1", ["", "", ""]),
        // Lockstep puts 3 behind the held 2.
        ("dev/a: 1 2 3; staging/a: 1 2 1; prod/a: 1", ["", "", ""]),
        (
            "dev/a: 1 2 3; staging/a: 1 2 1; prod/a: 1; rejected: 2",
            ["", "3", "3"],
        ),
        ("dev/a: 1 2 3; staging/a: 1 3; prod/a: 1", ["", "", "3"]),
        (
            "dev/a: 1 2; staging/a: 1; prod/a: 1; soak: 30d",
            ["", "2", "2"],
        ),
    ] {
        let told = Story::new(story);
        let route = told.lockstep().route(Goal::Trains(&[]));
        let due = ["dev", "staging", "prod"]
            .map(|stage| words(route.due[&Stage::new(stage)].iter().map(|due| &due.version)));
        assert_eq!(due, expected, "{story}");
    }
}

#[test]
fn the_last_set_is_the_latest_that_a_stage_is_still_on() {
    for (story, expected) in [
        ("dev/a: 1 2; dev/b: 1 2; dev/c: 1", "dev/a dev/b"),
        ("dev/a: 1 2; dev/b: 1 1 2", "dev/b"),
        ("dev/a: 1 2; dev/b: 1 1 2 1", "dev/a"),
        ("dev/a: 1; dev/b: - 2", ""),
    ] {
        let set = last_set(&[Story::new(story).lockstep()], &Stage::new("dev"), &|_| {
            true
        });
        assert_eq!(words(set.iter().map(|id| &id.stack)), expected, "{story}");
    }
}
