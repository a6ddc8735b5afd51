//! Files of plain values, read so that each string knows where it is written.

use serde_json::Value as Json;

use super::value::{Piece, PieceOrigin, Text, Value};
use crate::model::{RelPath, Site};
use crate::syntax::yaml::{self, Node};

/// What `file` gives.
pub fn file(path: &RelPath, text: String) -> Value {
    let site = Site {
        file: path.clone(),
        line: 1,
        span: Some(0..text.len()),
    };
    Value::Text(Text(vec![Piece {
        text,
        origin: PieceOrigin::Literal(site),
    }]))
}

/// What `yamldecode` and `jsondecode` give.
pub(super) fn decode(text: &Text) -> Option<Value> {
    let whole = text.to_string();
    let file = text
        .site()
        .filter(|site| site.span.as_ref().is_some_and(|span| span.start == 0))
        .map(|site| site.file.clone());
    Some(of_node(
        &Node::parse(&file.unwrap_or_default(), &whole).ok()?,
        &whole,
    ))
}

/// `written` is the text of the node's file.
pub fn of_node(node: &Node, written: &str) -> Value {
    match node.value() {
        _ if node.tag().is_some() => Value::unknown(yaml::edit::inline(node)),
        yaml::Value::Null => Value::Null,
        yaml::Value::List(items) => Value::list(items.iter().map(|item| of_node(item, written))),
        yaml::Value::Map(map) => Value::map(
            map.iter()
                .map(|(key, value)| (key.to_string(), of_node(value, written))),
        ),
        yaml::Value::Scalar { text, plain: true } if matches!(&**text, "true" | "false") => {
            Value::Bool(&**text == "true")
        }
        // A number is printed in its own way, such as 1.1 for 1.10, and so is a word such as `yes`.
        yaml::Value::Scalar { text, plain: true }
            if text.replace('_', "").parse::<f64>().is_ok()
                || text.starts_with("0x")
                || text.starts_with("0o")
                || text.parse::<jiff::civil::Date>().is_ok()
                || ["y", "n", "yes", "no", "on", "off", "true", "false"]
                    .contains(&text.to_lowercase().as_str()) =>
        {
            match text.parse::<i64>() {
                Ok(number) if number.to_string() == **text => Value::Number(number),
                _ => Value::unknown(text),
            }
        }
        yaml::Value::Scalar { text, .. } => Value::Text(match node.site() {
            Some(site) => Text::at(text, site, written),
            None => Text::computed(&**text),
        }),
    }
}

/// A value that a program has printed.
pub fn of_json(json: &Json) -> Value {
    match json {
        Json::Null => Value::Null,
        Json::Bool(flag) => Value::Bool(*flag),
        Json::Number(number) => number
            .as_i64()
            .map_or_else(|| Value::unknown(number), Value::Number),
        Json::String(text) => Value::text(text),
        Json::Array(items) => Value::list(items.iter().map(of_json)),
        Json::Object(entries) => Value::map(
            entries
                .iter()
                .map(|(key, value)| (key.clone(), of_json(value))),
        ),
    }
}

/// A value as YAML would hold it. None if any part of it is unknown.
pub fn to_node(value: &Value) -> Option<Node> {
    Some(match value {
        Value::Null => Node::null(),
        Value::Bool(_) | Value::Number(_) => yaml::Value::Scalar {
            text: value.to_string().into(),
            plain: true,
        }
        .into(),
        Value::Text(_) | Value::Unknown(_) => value.known_text()?.as_str().into(),
        Value::List(items) => {
            yaml::Value::List(items.iter().map(to_node).collect::<Option<_>>()?).into()
        }
        Value::Map(entries) => entries
            .iter()
            .map(|(key, value)| Some((key.as_str().into(), to_node(value)?)))
            .collect::<Option<yaml::Map>>()?
            .into(),
    })
}
