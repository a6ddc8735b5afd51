//! The page of JSON documents, made from those that the snapshots hold.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Map, Value};

use super::is_current;

/// The flags that make a command give another document.
const VARIANTS: [&str; 6] = [
    "--all",
    "--at",
    "--sync",
    "--open",
    "--write-baseline",
    "clean",
];
/// What the snapshots hide, and what a sample has in its place.
const STAND_INS: [(&str, &str); 7] = [
    ("[TIME]", "2026-03-31T14:00:00Z"),
    ("[COMMIT]", "5d41402abc4b2a76b9719d911017c592ae3f08d1"),
    ("[SHORT]", "5d41402"),
    ("[ID]", "7d793037a0760186"),
    ("[HOST]", "git.example.com"),
    ("[SANDBOX]", "/srv"),
    ("[SIZE]", "2048"),
];
/// The types of the keys that no snapshot has a value for.
const UNSEEN: [(&str, &str); 5] = [
    (
        "applied applied_at changed component exception excepted failed_version file folder link next \
         partial_state patch pipeline repository url vendored",
        "string",
    ),
    (
        "added_resources changed_resources moves copies destroys details edited effects files \
         held layout mended modules remaining replace stacks stages unmentioned unplaced",
        "string[]",
    ),
    ("changed_files confirmed line pull_request", "number"),
    ("recorded rollout standstill train", "object"),
    (
        "changes dropped edits moved_tags nested notes plans receipts shared steps variables",
        "object[]",
    ),
];
const COMMON_KEYS: [&str; 3] = ["schema", "problems", "warnings"];
const REFUSAL: &str = "A refusal";
const LINE_WIDTH: usize = 110;

/// The type of each key of each map, by the map's path.
type Shapes = BTreeMap<String, BTreeMap<String, Option<String>>>;

fn documents() -> BTreeMap<String, Vec<Value>> {
    let dir = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/snapshots");
    let mut files: Vec<_> = dir
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    files.retain(|file| file.to_str().unwrap().ends_with(".json.txt"));
    files.sort();
    let mut documents: BTreeMap<String, Vec<Value>> = BTreeMap::new();
    for file in files {
        let mut text = std::fs::read_to_string(file).unwrap();
        for (hidden, shown) in STAND_INS {
            text = text.replace(hidden, shown);
        }
        for run in format!("\n{text}").split("\n$ vend ").skip(1) {
            let Some((head, output)) = run.split_once("--- stdout\n") else {
                continue;
            };
            let mut document: Map<String, Value> =
                serde_json::from_str(output.split("--- stderr").next().unwrap()).unwrap();
            let title = if document.len() == COMMON_KEYS.len() {
                REFUSAL.to_owned()
            } else {
                document.retain(|key, _| !COMMON_KEYS.contains(&key.as_str()));
                title(head)
            };
            documents.entry(title).or_default().push(document.into());
        }
    }
    documents
}

fn title(line: &str) -> String {
    let mut words = line.split_whitespace();
    let mut title = vec![words.next().unwrap()];
    if title != ["adopt"] {
        title.extend(words.filter(|word| VARIANTS.contains(word)));
    }
    format!("`vend {}`", title.join(" "))
}

fn type_of(value: &Value) -> Option<String> {
    Some(match value {
        Value::Null => return None,
        Value::Bool(_) => "boolean".to_owned(),
        Value::Number(_) => "number".to_owned(),
        Value::String(_) => "string".to_owned(),
        Value::Array(items) => format!("{}[]", type_of(items.first()?)?),
        Value::Object(_) => "object".to_owned(),
    })
}

fn add_shapes(value: &Value, path: &str, shapes: &mut Shapes) {
    for item in value.as_array().into_iter().flatten() {
        add_shapes(item, &format!("{path}[]"), shapes);
    }
    for (key, inner) in value.as_object().into_iter().flatten() {
        let known = shapes
            .entry(path.to_owned())
            .or_default()
            .entry(key.clone())
            .or_default();
        *known = known.take().or(type_of(inner));
        add_shapes(inner, &format!("{path}.{key}"), shapes);
    }
}

/// With only the first item of each list, and the start of a long text.
fn shortened(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().take(1).map(shortened).collect(),
        Value::Object(map) => map
            .iter()
            .map(|(key, inner)| (key.clone(), shortened(inner)))
            .collect(),
        Value::String(text) if text.len() > 75 => format!("{text:.60}…").into(),
        other => other.clone(),
    }
}

/// Keys share a line where they fit.
fn printed(value: &Value, indent: usize) -> String {
    let line = value.to_string();
    match value {
        _ if indent + line.len() <= LINE_WIDTH - 20 => line,
        Value::Array(items) => format!("[{}]", printed(&items[0], indent)),
        Value::Object(map) => {
            let mut lines: Vec<String> = Vec::new();
            for (key, inner) in map {
                let entry = format!("\"{key}\": {}", printed(inner, indent + 2));
                match lines.last_mut() {
                    Some(last)
                        if last.len() + entry.len() < LINE_WIDTH && !entry.contains('\n') =>
                    {
                        *last += &format!(", {entry}");
                    }
                    _ => lines.push(format!("{:indent$}  {entry}", "")),
                }
            }
            format!("{{\n{}\n{:indent$}}}", lines.join(",\n"), "")
        }
        _ => line,
    }
}

#[test]
fn every_document_has_its_types_and_a_sample_in_the_manual() {
    let mut page = "# JSON documents\n\nGenerated from real runs, with each list cut to one item. \
                    Every document also has the keys of a refusal, and any value may be `null`. \
                    [JSON and exit codes](json.md) says what they mean.\n"
        .to_owned();
    let mut all = documents();
    let refusals = all.remove_entry(REFUSAL);
    let mut unknown = Vec::new();
    for (title, samples) in refusals.into_iter().chain(all) {
        let mut shapes = Shapes::new();
        for sample in &samples {
            add_shapes(sample, "", &mut shapes);
        }
        page += &format!("\n## {title}\n\n| In | Keys |\n|---|---|\n");
        for (path, keys) in shapes {
            let mut cells = Vec::new();
            for (key, seen) in keys {
                let listed = UNSEEN
                    .iter()
                    .find(|(keys, _)| keys.split(' ').any(|known| known == key));
                match seen.or(listed.map(|(_, kind)| (*kind).to_owned())) {
                    Some(kind) => cells.push(format!("`{key}` {kind}")),
                    None => unknown.push(format!("{title} {path}.{key}")),
                }
            }
            let place = path
                .strip_prefix('.')
                .map_or("The document".to_owned(), |path| format!("`{path}`"));
            page += &format!("| {place} | {} |\n", cells.join(", "));
        }
        let fullest = samples
            .iter()
            .map(shortened)
            .max_by_key(|sample| sample.to_string().matches("\":").count());
        page += &format!("\n```json\n{}\n```\n", printed(&fullest.unwrap(), 0));
    }
    assert!(
        unknown.is_empty(),
        "add their types to UNSEEN: {unknown:#?}"
    );
    is_current("docs/reference/json-documents.md", &page);
}
