//! Writes values as YAML.

use super::{Node, Value};

/// A text in the quotes of the scalar that it replaces.
pub fn respell(old: &str, value: &str) -> String {
    match old.chars().next() {
        Some('"') => quoted(value),
        Some('\'') => format!("'{}'", value.replace('\'', "''")),
        // The line of a block scalar, which needs no quotes and keeps its line end.
        _ if old.ends_with(char::is_whitespace) => old.replacen(old.trim(), value, 1),
        _ => spell(value),
    }
}

fn quoted(value: &str) -> String {
    serde_json::Value::from(value).to_string()
}

/// Text as a scalar that every YAML reader takes for text.
pub fn spell(value: &str) -> String {
    let lower = value.to_lowercase();
    let typed = lower.replace('_', "").parse::<f64>().is_ok()
        || ["true", "false", "null", "yes", "no", "on", "off", "y", "n"].contains(&lower.as_str())
        || ["0x", "0o", "0b"]
            .iter()
            .any(|radix| lower.starts_with(radix))
        || value.parse::<jiff::civil::Date>().is_ok();
    let safe = value.starts_with(char::is_alphanumeric)
        && value
            .chars()
            .all(|c| c.is_alphanumeric() || "-_./+@".contains(c));
    if safe && !typed {
        value.to_owned()
    } else {
        quoted(value)
    }
}

/// A value on one line. Whole maps are written only when a new key hides one that `<<` brought in.
pub fn inline(node: &Node) -> String {
    let body = match node.value() {
        Value::Null => "null".to_owned(),
        Value::Scalar { text, plain: true }
            if node.as_bool().is_some() || text.parse::<f64>().is_ok() =>
        {
            text.to_string()
        }
        Value::Scalar { text, .. } => spell(text),
        Value::List(items) => format!(
            "[{}]",
            items.iter().map(inline).collect::<Vec<_>>().join(", ")
        ),
        Value::Map(map) => format!(
            "{{{}}}",
            map.iter()
                .map(|(key, value)| format!("{}: {}", spell(key), inline(value)))
                .collect::<Vec<_>>()
                .join(", ")
        ),
    };
    node.tag()
        .map_or_else(|| body.clone(), |tag| format!("{tag} {body}"))
}
