//! The table of settings, made from the schema.

use serde_json::Value;

use super::is_current;
use crate::support::Dir;

const PAGE: &str = include_str!("../../../docs/reference/settings.md");

/// What a node stands for, with its references followed and its short forms left out.
fn resolved<'a>(schema: &'a Value, node: &'a Value) -> &'a Value {
    if let Some(name) = node["$ref"].as_str() {
        return resolved(schema, schema.pointer(&name[1..]).unwrap());
    }
    let choices = node["allOf"].as_array().or(node["anyOf"].as_array());
    match choices.and_then(|all| all.iter().rfind(|choice| choice["type"] != "null")) {
        Some(choice) => resolved(schema, choice),
        None => node,
    }
}

fn type_of(schema: &Value, node: &Value) -> String {
    let is_duration = node.to_string().contains("/Period");
    let node = resolved(schema, node);
    let words: Vec<String> = match (node["enum"].as_array(), node["oneOf"].as_array()) {
        (Some(words), _) => words.iter().map(Value::to_string).collect(),
        (_, Some(choices)) => choices
            .iter()
            .map(|choice| choice["const"].to_string())
            .collect(),
        _ => Vec::new(),
    };
    let kind = node["type"].as_str().or(node["type"][0].as_str());
    match kind {
        _ if is_duration => "duration".to_owned(),
        _ if words.len() > 9 => "a [rule](rules.md)".to_owned(),
        _ if !words.is_empty() => words.join(", ").replace('"', "`"),
        Some("array") => format!(
            "list of {}",
            type_of(schema, &node["items"]).replace("map", "maps")
        ),
        Some("object") => "map".to_owned(),
        Some("string") => "text".to_owned(),
        Some("boolean") => "true or false".to_owned(),
        Some("integer") => "number".to_owned(),
        _ => panic!("no type in {node}"),
    }
}

fn write_rows(schema: &Value, node: &Value, parent: &str, rows: &mut String) {
    let node = resolved(schema, node);
    if let Some(items) = node.get("items") {
        return write_rows(schema, items, &format!("{parent}[]"), rows);
    }
    for (key, value) in node["properties"].as_object().into_iter().flatten() {
        let path = format!("{parent}.{key}").trim_start_matches('.').to_owned();
        let meaning = value["description"]
            .as_str()
            .unwrap_or_else(|| panic!("{path} has no comment"));
        let is_required = node["required"]
            .as_array()
            .is_some_and(|keys| keys.contains(&key.as_str().into()));
        let need = if is_required { ", required" } else { "" };
        *rows += &format!(
            "| `{path}` | {}{need} | {} |\n",
            type_of(schema, value),
            meaning.replace('\n', " ")
        );
        // The rules have a page of their own.
        if path != "check.rules" {
            write_rows(schema, value, &path, rows);
        }
    }
}

#[test]
fn every_setting_is_in_the_manual() {
    let schema: Value =
        serde_json::from_str(&Dir::project().vend("completions schema").ok().stdout).unwrap();
    let written = PAGE.split("## Keys\n").next().unwrap();
    let mut page = format!(
        "{written}## Keys\n\nGenerated from the code.\n\n| Key | Type | Meaning |\n|---|---|---|\n"
    );
    write_rows(&schema, &schema, "", &mut page);
    is_current("docs/reference/settings.md", &page);
}

#[test]
fn the_example_is_valid() {
    let example = PAGE
        .split("```")
        .nth(1)
        .unwrap()
        .strip_prefix("yaml\n")
        .unwrap();
    Dir::three_stages()
        .write("vend.yaml", example)
        .vend("status")
        .ok()
        .says("staging");
}
