//! The code keeps to `docs/architecture.md`.

mod source;

use std::collections::{BTreeMap, BTreeSet};

use regex::Regex;

use self::source::{Import, files, imports};

/// The layer whose modules touch no disk, network or clock.
const PURE_LAYER: u8 = 1;

fn layers() -> BTreeMap<String, u8> {
    let row = Regex::new(r"(?m)^\| (\d) \| `(\w+)` \|").unwrap();
    let rows = row.captures_iter(include_str!("../../../docs/architecture.md"));
    rows.map(|row| (row[2].to_owned(), row[1].parse().unwrap()))
        .collect()
}

/// The files whose text matches a pattern.
fn files_with(pattern: &str) -> Vec<String> {
    let pattern = Regex::new(pattern).unwrap();
    files()
        .into_values()
        .filter(|file| pattern.is_match(&file.text))
        .map(|file| file.name)
        .collect()
}

#[test]
fn imports_point_down() {
    let layers = layers();
    let modules: BTreeSet<String> = files()
        .into_keys()
        .map(|module| module[0].clone())
        .collect();
    assert_eq!(modules, layers.keys().cloned().collect());
    for Import { by, of } in imports() {
        let layer = layers[&by[0]];
        assert!(layers[&of[0]] <= layer, "{by:?} imports {of:?}");
        assert!(
            layer != PURE_LAYER || of[0] != "sys",
            "{by:?} reaches the system"
        );
    }
}

/// Which module uses which of its siblings. What a child uses, its parents use too.
fn uses_among_siblings() -> BTreeMap<String, BTreeSet<String>> {
    let mut uses: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for Import { by, of } in imports() {
        if let Some(fork) = by.iter().zip(&of).position(|(a, b)| a != b) {
            uses.entry(by[..=fork].join("::"))
                .or_default()
                .insert(of[..=fork].join("::"));
        }
    }
    uses
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let mut uses = uses_among_siblings();
    assert!(uses["policy::promote"].contains("policy::lockstep"));
    // Strips the modules that use nothing or that nothing uses, until only circles are left.
    loop {
        let before = uses.clone();
        uses.retain(|module, used| {
            used.retain(|other| before.contains_key(other));
            !used.is_empty() && before.values().any(|others| others.contains(module))
        });
        if uses == before {
            break;
        }
    }
    assert!(uses.is_empty(), "{uses:#?}");
}

#[test]
fn only_report_and_rollout_use_other_commands() {
    let users = uses_among_siblings().into_keys();
    let commands: Vec<String> = users
        .filter(|module| {
            module
                .rsplit_once("::")
                .is_some_and(|(parent, _)| ["ops", "cli::commands"].contains(&parent))
        })
        .collect();
    assert_eq!(commands, ["ops::report", "ops::rollout"]);
}

#[test]
fn only_the_project_makes_a_lockstep() {
    let mut makers = files_with(r"Lockstep::new");
    makers.retain(|file| !file.starts_with("policy/"));
    assert_eq!(makers, ["project/applied.rs", "project/component.rs"]);
}

#[test]
fn one_module_needs_unix() {
    assert_eq!(
        files_with(r#"os::unix|rustix|signal_hook|new\("sh"\)"#),
        ["sys/platform.rs"]
    );
}

#[test]
fn only_the_git_module_runs_git_in_the_project() {
    let mut users = files_with(r"Git::new|Repository::open");
    // `fetch` keeps its own repositories in the cache.
    users.retain(|file| {
        !["git/", "fetch/git/", "sys/git.rs"]
            .iter()
            .any(|place| file.starts_with(place))
    });
    assert_eq!(users, [""; 0]);
}

/// A command with a name in it is a `Suggestion`. The rest are fixed text, which the help must know.
#[test]
fn each_command_in_a_message_has_only_real_flags() {
    let project = crate::support::Dir::project();
    let command = Regex::new(r"`vend ([a-z]+)((?:[^`\\&\x22]|\\\s+)*)[`&]").unwrap();
    let mut helps = BTreeMap::new();
    for file in files().into_values() {
        for found in command.captures_iter(&file.text) {
            assert!(
                !found[2].contains('{'),
                "{} should use a Suggestion for {}",
                file.name,
                &found[0]
            );
            let help: &String = helps
                .entry(found[1].to_owned())
                .or_insert_with_key(|name| project.vend(&format!("help {name}")).ok().stdout);
            for flag in found[2]
                .split_whitespace()
                .filter(|word| word.starts_with("--"))
            {
                assert!(
                    help.contains(flag),
                    "{} names {flag} in {}",
                    file.name,
                    &found[0]
                );
            }
        }
    }
    assert!(helps.len() > 10);
}
