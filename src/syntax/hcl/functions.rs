//! The built-in functions that sources and backends are made with. Any other gives an unknown
//! value.

use indexmap::IndexMap;
use regex::Regex;

use super::data;
use super::value::{Evaluated, Failure, Text, Value};
use crate::syntax::go_path::{base_name, dir_name};

/// Keeps one call from building text without end.
const MAX_PRODUCT: usize = 1 << 26;

/// None where the result cannot be told.
pub fn call(function: &str, arguments: &[Value]) -> Option<Evaluated> {
    if let Some(outcome) = on_collections(function, arguments) {
        return Some(outcome);
    }
    let texts: Vec<String> = arguments
        .iter()
        .map(Value::known_text)
        .collect::<Option<_>>()?;
    if texts
        .iter()
        .try_fold(1_usize, |product, text| {
            product.checked_mul(text.len().max(1))
        })
        .is_none_or(|product| product > MAX_PRODUCT)
    {
        return None;
    }
    on_texts(
        function,
        &texts.iter().map(String::as_str).collect::<Vec<_>>(),
    )
}

/// These pass values on as they are, so that each still knows where it is written.
fn on_collections(function: &str, arguments: &[Value]) -> Option<Evaluated> {
    Some(Ok(match (function, arguments) {
        ("lookup", [map @ (Value::Map(_) | Value::Unknown(_)), key, default @ ..]) => {
            return Some(
                map.get(&key.known_text()?)
                    .or(default.first().cloned())
                    .ok_or(Failure),
            );
        }
        ("merge", maps) => {
            let mut merged = IndexMap::new();
            for map in maps {
                match map {
                    Value::Map(entries) => merged.extend((**entries).clone()),
                    Value::Null => {}
                    _ => return None,
                }
            }
            Value::map(merged)
        }
        ("concat", lists) if lists.iter().all(|list| matches!(list, Value::List(_))) => {
            Value::list(lists.iter().flat_map(Value::items).cloned())
        }
        ("element", [Value::List(items), Value::Number(index)]) => items
            .get(usize::try_from(*index).ok()?.checked_rem(items.len())?)?
            .clone(),
        ("reverse", [Value::List(items)]) => Value::list(items.iter().rev().cloned()),
        ("slice", [Value::List(items), Value::Number(start), Value::Number(end)]) => Value::list(
            items
                .get(usize::try_from(*start).ok()?..usize::try_from(*end).ok()?)?
                .to_vec(),
        ),
        ("length", [Value::List(items)]) => Value::Number(items.len() as i64),
        ("contains", [Value::List(items), wanted]) => Value::Bool(
            items
                .iter()
                .map(|item| are_equal(item, wanted))
                .collect::<Option<Vec<_>>>()?
                .contains(&true),
        ),
        ("coalesce", values) => {
            let first = values.iter().find(|value| {
                !matches!(value, Value::Null) && value.known_text().as_deref() != Some("")
            })?;
            first.is_known().then(|| first.clone())?
        }
        ("yamldecode" | "jsondecode", [Value::Text(text)]) if text.is_known() => {
            data::decode(text)?
        }
        ("tostring", [value]) if value.known_text().is_some() => Value::Text(value.to_text()),
        ("tolist" | "tomap", [value @ (Value::List(_) | Value::Map(_))]) => value.clone(),
        ("trimspace" | "chomp", [Value::Text(text)]) if text.is_known() => {
            let whole = text.to_string();
            let kept = if function == "chomp" {
                whole.trim_end_matches(['\r', '\n'])
            } else {
                whole.trim()
            };
            let start = whole.find(kept)?;
            Value::Text(text.part(start..start + kept.len()))
        }
        ("join", [separator, Value::List(items)]) if separator.size(64) <= 64 => {
            let mut pieces = Vec::new();
            for (index, item) in items.iter().enumerate() {
                if index > 0 {
                    pieces.extend(separator.to_text().0);
                }
                pieces.extend(item.to_text().0);
            }
            Value::Text(Text(pieces))
        }
        ("format", [Value::Text(pattern), values @ ..]) if pattern.is_known() => {
            Value::Text(format(pattern, values)?)
        }
        _ => return None,
    }))
}

/// Only `%s`, `%v` and `%d`.
fn format(pattern: &Text, values: &[Value]) -> Option<Text> {
    let whole = pattern.to_string();
    let mut values = values.iter();
    let mut pieces = Vec::new();
    let mut start = 0;
    for (at, _) in whole.match_indices('%') {
        let value = values.next()?;
        if !matches!(
            (whole.get(at..at + 2)?, value),
            ("%s" | "%v", _) | ("%d", Value::Number(_))
        ) {
            return None;
        }
        pieces.extend(pattern.part(start..at).0);
        pieces.extend(value.to_text().0);
        start = at + 2;
    }
    pieces.extend(pattern.part(start..whole.len()).0);
    Some(Text(pieces))
}

fn on_texts(function: &str, texts: &[&str]) -> Option<Evaluated> {
    Some(Ok(match (function, texts) {
        ("lower", [text]) if text.is_ascii() => Value::text(text.to_lowercase()),
        ("upper", [text]) if text.is_ascii() => Value::text(text.to_uppercase()),
        ("trimprefix", [text, prefix]) => Value::text(text.strip_prefix(prefix).unwrap_or(text)),
        ("trimsuffix", [text, suffix]) => Value::text(text.strip_suffix(suffix).unwrap_or(text)),
        ("trim", [text, set]) => Value::text(text.trim_matches(|c| set.contains(c))),
        ("startswith", [text, prefix]) => Value::Bool(text.starts_with(prefix)),
        ("endswith", [text, suffix]) => Value::Bool(text.ends_with(suffix)),
        ("strcontains", [text, part]) => Value::Bool(text.contains(part)),
        ("split", [separator, text]) if !separator.is_empty() => {
            Value::list(text.split(separator).map(Value::text))
        }
        ("replace", [text, old, new]) => match old
            .strip_prefix('/')
            .and_then(|rest| rest.strip_suffix('/'))
        {
            Some(pattern) => Value::text(Regex::new(pattern).ok()?.replace_all(text, *new)),
            None => Value::text(text.replace(old, new)),
        },
        ("regex", [pattern, text]) => return regex(&Regex::new(pattern).ok()?, text),
        ("basename", [path]) => Value::text(base_name(path)),
        ("dirname", [path]) => Value::text(dir_name(path)),
        _ => return None,
    }))
}

fn regex(pattern: &Regex, text: &str) -> Option<Evaluated> {
    let Some(found) = pattern.captures(text) else {
        return Some(Err(Failure));
    };
    let group = |group: Option<regex::Match<'_>>| {
        group.map_or(Value::Null, |group| Value::text(group.as_str()))
    };
    let names: Vec<&str> = pattern.capture_names().flatten().collect();
    Some(Ok(if !names.is_empty() {
        Value::map(
            names
                .iter()
                .map(|name| ((*name).to_owned(), group(found.name(name)))),
        )
    } else if found.len() > 1 {
        Value::list(found.iter().skip(1).map(group))
    } else {
        group(found.get(0))
    }))
}

/// None for collections, and where either side is unknown.
pub fn are_equal(left: &Value, right: &Value) -> Option<bool> {
    let is_simple =
        |value: &Value| value.is_known() && !matches!(value, Value::List(_) | Value::Map(_));
    (is_simple(left) && is_simple(right)).then(|| left.to_string() == right.to_string())
}
