//! Templates, against a table of what Go's `text/template` gave with Sprig 3.3.0.

use serde::Deserialize;

use super::{MissingKey, NO_VALUE, Template, functions};
use crate::model::RelPath;
use crate::syntax::yaml::Node;

/// The data, as YAML, and the templates that were rendered with it.
#[derive(Deserialize)]
struct Table {
    data: String,
    rows: Vec<Row>,
}

/// A template, and its text where a missing key is ignored and where that fails. None for an error.
#[derive(Deserialize)]
struct Row(String, Option<String>, Option<String>);

fn render(text: &str, data: &Node, missing: MissingKey) -> Option<String> {
    let rendered = Template::parse(text).ok()?.render(data, missing).ok()?;
    (!rendered.contains(NO_VALUE)).then_some(rendered)
}

#[test]
fn a_template_gives_what_go_gives_or_is_unknown() {
    let table: Table =
        serde_json::from_str(include_str!("../../../tests/data/templates.json")).unwrap();
    let data = Node::parse(&RelPath::root(), &table.data).unwrap();
    let mut wrong = Vec::new();
    let mut known = Vec::new();
    for Row(text, lenient, strict) in &table.rows {
        for (missing, expected) in [(MissingKey::Ignore, lenient), (MissingKey::Fail, strict)] {
            match render(text, &data, missing) {
                None => {}
                rendered if rendered != *expected => wrong.push(format!(
                    "{text} {missing:?}: {rendered:?}, not {expected:?}"
                )),
                Some(_) if missing == MissingKey::Fail => known.push(text),
                Some(_) => {}
            }
        }
    }
    // The environment's functions give what the machine has.
    for (name, _) in functions::all().filter(|(name, _)| !name.ends_with("env")) {
        let calls = known
            .iter()
            .filter(|text| text.split([' ', '(']).any(|word| word == name));
        if calls.count() < 3 {
            wrong.push(format!("`{name}` is held to too few inputs"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
