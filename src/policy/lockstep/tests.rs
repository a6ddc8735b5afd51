//! What is owed and held, on stories.

use super::*;
use crate::policy::fixture::{Story, words};

#[test]
fn what_prod_owes() {
    for (story, expected) in [
        ("staging/a: 1 2 3; prod/a: 1", "2 3"),
        ("staging/a: 1 2 3 4 3; staging/b: 1 2; prod/a: 1", "2"),
        ("staging/a: 1 2 3; prod/a: 1; rejected: 2", "3"),
        ("staging/a: 1 2 3; staging/b: 1 3; prod/a: 1", "3"),
        // One that began later, or is gone, is not waited for.
        ("staging/a: 1 2 3; staging/b: 3; prod/a: 1", "2 3"),
        ("staging/a: 1 2; staging/b: 1 -; prod/a: 1", "2"),
        // A stage without the component is left out.
        ("dev/a: 1 2; prod/a: 1", "2"),
        ("staging/a: 1 2 3; prod/a: ?; prod/b: 2", "2"),
        ("staging/a: 1 2; prod/a: 1; soak: 1d", "2"),
        ("staging/a: 1 2; prod/a: 1; soak: 30d", ""),
    ] {
        let story_told = Story::new(story);
        let lockstep = story_told.lockstep();
        let prod = lockstep.present(&Stage::new("prod")).next().unwrap();
        assert_eq!(words(lockstep.owed(prod)), expected, "{story}");
    }
}

#[test]
fn a_version_is_held_until_it_is_taken_again() {
    for (story, expected) in [
        ("dev/a: 1 2", false),
        ("dev/a: 1 2 1", true),
        ("dev/a: 1 2 1 2", false),
        ("dev/a: 1 2 1 3", true),
        ("dev/a: 1 2 1; dev/b: 1 1 1 2", false),
    ] {
        let is_held = Story::new(story)
            .lockstep()
            .is_held(&Stage::new("dev"), &Version::new("2"));
        assert_eq!(is_held, expected, "{story}");
    }
}
