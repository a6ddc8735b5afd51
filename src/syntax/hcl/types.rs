//! The conversions that Terraform makes without being asked: to a variable's declared type, and
//! between the results of a condition. Where a conversion cannot be followed, the value is unknown.

use super::value::Value;
use super::{Expr, Form};

fn unknown(value: &Value) -> Value {
    Value::derived("convert", std::slice::from_ref(value))
}

/// Converts a value to the type that a `variable` block declares.
///
/// For example, `{}` under `object({ vpc = optional(string, "v2") })` becomes `{ vpc = "v2" }`.
/// `evaluate` works out such a default.
pub fn convert(value: Value, declared: &Expr, evaluate: fn(&Expr) -> Value) -> Value {
    if matches!(value, Value::Null | Value::Unknown(_)) {
        return value;
    }
    converted(&value, declared, evaluate).unwrap_or_else(|| unknown(&value))
}

fn converted(value: &Value, declared: &Expr, evaluate: fn(&Expr) -> Value) -> Option<Value> {
    let (name, argument) = match &declared.form {
        Form::Word(name) | Form::Text(name) => (name.as_str(), None),
        Form::Call(name, arguments) => (name.as_str(), arguments.first()),
        _ => return None,
    };
    let is_any = |element: &&Expr| matches!(&element.form, Form::Word(word) if word == "any");
    Some(
        match (name, argument.filter(|element| !is_any(element)), value) {
            ("any", ..) => value.clone(),
            ("string", _, Value::Text(_) | Value::Bool(_) | Value::Number(_)) => {
                Value::Text(value.to_text())
            }
            ("bool", ..) => Value::Bool(value.known_text()?.parse().ok()?),
            ("number", ..) => Value::Number(value.known_text()?.parse().ok()?),
            ("list", None, Value::List(_)) | ("map", None, Value::Map(_)) => of_one_type(value),
            ("list", Some(element), Value::List(items)) => Value::list(
                items
                    .iter()
                    .map(|item| convert(item.clone(), element, evaluate)),
            ),
            ("map", Some(element), Value::Map(entries)) => Value::map(
                entries
                    .iter()
                    .map(|(key, item)| (key.clone(), convert(item.clone(), element, evaluate))),
            ),
            (
                "object",
                Some(Expr {
                    form: Form::Object(attributes),
                    ..
                }),
                Value::Map(_),
            ) => {
                let each = attributes.iter().map(|(key, declared)| {
                    Some((key.clone(), attribute(value.get(key), declared, evaluate)?))
                });
                Value::map(each.collect::<Option<Vec<_>>>()?)
            }
            _ => return None,
        },
    )
}

/// An optional attribute that is missing or null gets its default.
fn attribute(given: Option<Value>, declared: &Expr, evaluate: fn(&Expr) -> Value) -> Option<Value> {
    match &declared.form {
        Form::Call(name, arguments) if name == "optional" => {
            let default = || arguments.get(1).map_or(Value::Null, evaluate);
            let value = given
                .filter(|value| !matches!(value, Value::Null))
                .unwrap_or_else(default);
            Some(convert(value, arguments.first()?, evaluate))
        }
        _ => Some(convert(given?, declared, evaluate)),
    }
}

/// A list or map as it is once all its elements have one type, as after `tolist` or `tomap`.
pub(super) fn of_one_type(collection: &Value) -> Value {
    let beside_all = |item: &Value, all: &[&Value]| {
        all.iter()
            .fold(item.clone(), |item, other| beside(&item, other))
    };
    match collection {
        Value::List(items) => {
            let shapes = distinct_shapes(items.iter());
            Value::list(items.iter().map(|item| beside_all(item, &shapes)))
        }
        Value::Map(entries) => {
            let shapes = distinct_shapes(entries.values());
            Value::map(
                entries
                    .iter()
                    .map(|(key, item)| (key.clone(), beside_all(item, &shapes))),
            )
        }
        other => other.clone(),
    }
}

/// One value of each type, so that a long list of strings is compared with one string.
fn distinct_shapes<'v>(values: impl Iterator<Item = &'v Value>) -> Vec<&'v Value> {
    let by_shape: std::collections::BTreeMap<String, &Value> =
        values.map(|value| (shape(value), value)).collect();
    by_shape.into_values().collect()
}

fn shape(value: &Value) -> String {
    match value {
        Value::Null => "null".to_owned(),
        Value::Bool(_) => "bool".to_owned(),
        Value::Number(_) => "number".to_owned(),
        Value::Text(_) => "string".to_owned(),
        Value::Unknown(_) => "any".to_owned(),
        Value::List(items) => format!("[{}]", items.iter().map(shape).collect::<String>()),
        Value::Map(entries) => {
            let each: Vec<String> = entries
                .iter()
                .map(|(key, item)| format!("{key}={}", shape(item)))
                .collect();
            format!("{{{}}}", each.join(","))
        }
    }
}

/// `value` in the type that it has in common with `other`. In `true ? 1 : "a"` the result is the string `"1"`.
pub(super) fn beside(value: &Value, other: &Value) -> Value {
    use Value::{Bool, List, Map, Null, Number, Text, Unknown};
    match (value, other) {
        (Null | Unknown(_), _)
        | (_, Null)
        | (Text(_), Text(_) | Bool(_) | Number(_) | Unknown(_))
        | (Bool(_), Bool(_))
        | (Number(_), Number(_)) => value.clone(),
        (Bool(_) | Number(_), Text(_)) => Text(value.to_text()),
        (List(items), List(others)) if items.len() == others.len() => Value::list(
            items
                .iter()
                .zip(others.iter())
                .map(|(item, other)| beside(item, other)),
        ),
        (Map(entries), Map(others))
            if entries.len() == others.len()
                && entries.keys().all(|key| others.contains_key(key)) =>
        {
            Value::map(
                entries
                    .iter()
                    .map(|(key, item)| (key.clone(), beside(item, &others[key]))),
            )
        }
        // Collections of different sizes become lists or maps. A string stays a string in them,
        // and any other element may be converted to one.
        (List(_), List(_) | Unknown(_)) | (Map(_), Map(_) | Unknown(_)) => only_strings(value),
        _ => unknown(value),
    }
}

fn only_strings(value: &Value) -> Value {
    match value {
        Value::Bool(_) | Value::Number(_) => unknown(value),
        Value::List(items) => Value::list(items.iter().map(only_strings)),
        Value::Map(entries) => Value::map(
            entries
                .iter()
                .map(|(key, item)| (key.clone(), only_strings(item))),
        ),
        other => other.clone(),
    }
}
