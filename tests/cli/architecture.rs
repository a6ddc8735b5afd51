//! The code keeps to `docs/architecture.md`.

use std::collections::HashMap;

use regex::Regex;

use crate::support::Dir;

fn sources() -> impl Iterator<Item = (String, String)> {
    let files = Dir::project()
        .tree(concat!(env!("CARGO_MANIFEST_DIR"), "/src"))
        .into_iter();
    files
        .filter(|(path, _)| path.ends_with(".rs"))
        .map(|(path, bytes)| (path, String::from_utf8(bytes).unwrap()))
}

#[test]
fn imports_point_down() {
    let row = Regex::new(r"(?m)^\| (\d) \| `(\w+)` \|").unwrap();
    let rows = row.captures_iter(include_str!("../../docs/architecture.md"));
    let floors: HashMap<String, u8> = rows
        .map(|row| (row[2].to_owned(), row[1].parse().unwrap()))
        .collect();
    let import = Regex::new(r"crate::(\w+)").unwrap();
    let mut edges = Vec::new();
    for (path, text) in sources() {
        let Some((room, _)) = path.split_once('/') else {
            continue;
        };
        for used in import
            .captures_iter(&text)
            .map(|found| found[1].to_owned())
            .filter(|used| used != room)
        {
            assert!(floors[&used] <= floors[room], "{path} imports {used}");
            assert!(
                floors[room] != 1 || used != "sys",
                "{path} reaches the system"
            );
            edges.push((room.to_owned(), used));
        }
    }
    assert!(!edges.is_empty());
    for (a, b) in &edges {
        assert!(
            !edges.contains(&(b.clone(), a.clone())),
            "{a} and {b} import each other"
        );
    }
}

#[test]
fn one_module_needs_unix() {
    let unix = Regex::new(r#"os::unix|rustix|signal_hook|new\("sh"\)"#).unwrap();
    let found: Vec<String> = sources()
        .filter(|(_, text)| unix.is_match(text))
        .map(|(path, _)| path)
        .collect();
    assert_eq!(found, ["sys/platform.rs"]);
}
