//! Implements the Terraform functions that are commonly used in sources and backends. Any other
//! function gives an unknown value.

use indexmap::IndexMap;
use regex::Regex;
use serde_json::Value as Json;

use super::value::{Evaluated, Failure, Piece, PieceOrigin, Text, Value, is_normal};
use crate::model::Files;
use crate::model::{Digest, RelPath, Site};
use crate::syntax::go_path::base_name;
use crate::syntax::go_path::dir_name;
use crate::syntax::hcl::types;
use crate::syntax::yaml::{self, Node};

/// The largest result that one call may build, in bytes.
const MAX_PRODUCT: usize = 1 << 26;

/// Calls a built-in function. Returns `None` if the result cannot be evaluated.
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

/// Implements the functions on collections. They pass values through unchanged, so each value still
/// knows where it is written.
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
                    Value::Map(entries) => merged.extend(IndexMap::clone(entries)),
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
            let first = first.is_known().then(|| first.clone())?;
            values
                .iter()
                .fold(first, |first, other| types::beside(&first, other))
        }
        // Terragrunt's `read_tfvars_file` is given as the map that its JSON holds.
        ("jsondecode", [map @ Value::Map(_)]) => map.clone(),
        ("yamldecode" | "jsondecode", [Value::Text(text)]) if text.is_known() => decode(text)?,
        ("tostring", [value]) if value.known_text().is_some() => Value::Text(value.to_text()),
        ("tolist", [value @ Value::List(_)]) | ("tomap", [value @ Value::Map(_)]) => {
            types::of_one_type(value)
        }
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
        ("join", [separator, Value::List(items)]) => Value::Text(join(separator, items)?),
        ("format", [Value::Text(pattern), values @ ..]) if pattern.is_known() => {
            Value::Text(format(pattern, values)?)
        }
        _ => return None,
    }))
}

fn join(separator: &Value, items: &[Value]) -> Option<Text> {
    if separator.size().saturating_mul(items.len()) > MAX_PRODUCT {
        return None;
    }
    let texts: Vec<Vec<Piece>> = items.iter().map(|item| item.to_text().0).collect();
    Some(Text(texts.join(separator.to_text().0.as_slice())))
}

/// Implements `format` for the verbs `%s`, `%v` and `%d` only.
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
    values.next().is_none().then_some(Text(pieces))
}

fn on_texts(function: &str, texts: &[&str]) -> Option<Evaluated> {
    Some(Ok(match (function, texts) {
        ("lower", [text]) if text.is_ascii() => Value::text(text.to_lowercase()),
        ("upper", [text]) if text.is_ascii() => Value::text(text.to_uppercase()),
        ("trimprefix", [text, prefix]) => Value::text(text.strip_prefix(prefix).unwrap_or(text)),
        ("trimsuffix", [text, suffix]) => Value::text(text.strip_suffix(suffix).unwrap_or(text)),
        ("trim", [text, set]) if text.is_ascii() => {
            Value::text(text.trim_matches(|c| set.contains(c)))
        }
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
            Some(pattern) => Value::text(as_in_go(pattern, text)?.replace_all(text, *new)),
            None => Value::text(text.replace(old, new)),
        },
        ("regex", [pattern, text]) => return regex(&as_in_go(pattern, text)?, text),
        ("basename", [path]) => Value::text(base_name(path)),
        ("dirname", [path]) => Value::text(dir_name(path)),
        _ => return None,
    }))
}

/// Compiles a pattern, unless Go could read it differently on this text.
///
/// Go's `\w`, `\d` and `\b` are ASCII. Go also has no `\<`, no `x` flag, and no nested classes or
/// operators such as `&&` inside a class.
fn as_in_go(pattern: &str, text: &str) -> Option<Regex> {
    let has_class_syntax = pattern
        .replace("[:", "")
        .replace(":]", "")
        .split('[')
        .skip(1)
        .any(|class| {
            class.split_once(']').is_none_or(|(inside, _)| {
                ["&&", "--", "~~"]
                    .iter()
                    .any(|operator| inside.contains(operator))
            })
        });
    let is_only_rusts = [r"\<", r"\>", r"\b{", r"\u", r"\U", "(?x", "(?R", "(?-u"]
        .iter()
        .any(|mark| pattern.contains(mark));
    if has_class_syntax || is_only_rusts || !text.is_ascii() {
        return None;
    }
    Regex::new(pattern).ok()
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

/// Compares two simple values. Returns `None` for collections, and if either side is unknown.
pub fn are_equal(left: &Value, right: &Value) -> Option<bool> {
    let is_simple =
        |value: &Value| value.is_known() && !matches!(value, Value::List(_) | Value::Map(_));
    (is_simple(left) && is_simple(right)).then(|| left.to_string() == right.to_string())
}

/// Builds the value that Terraform's `file` function returns.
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

/// What `yamldecode(file(path))` gives, or None if that cannot be told. The file is decoded only once,
/// however many units look their versions up in it.
pub fn decode_file(files: &dyn Files, path: &RelPath) -> crate::model::Result<Option<Value>> {
    files.parse_once(path, || {
        Ok(files
            .text(path)?
            .and_then(|text| decode(&file(path, text).to_text())))
    })
}

/// Implements `yamldecode` and `jsondecode`.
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

/// Converts a YAML node to an HCL value. `written` is the text of the node's file.
pub fn of_node(node: &Node, written: &str) -> Value {
    match node.value() {
        _ if node.tag().is_some() => Value::unknown(yaml::edit::inline(node)),
        yaml::Value::Null => Value::Null,
        yaml::Value::List(items) => Value::list(items.iter().map(|item| of_node(item, written))),
        // A key such as `on` or `1.10` is converted too, so no key of that map can be relied on.
        yaml::Value::Map(map)
            if map.keys().any(|key| {
                !is_normal(key) || (is_respelled(key) && is_plain_key(key, written))
            }) =>
        {
            Value::unknown(format_args!(
                "yamldecode(…{})",
                Digest::of(yaml::edit::inline(node)).short()
            ))
        }
        yaml::Value::Map(map) => Value::map(
            map.iter()
                .map(|(key, value)| (key.to_string(), of_node(value, written))),
        ),
        yaml::Value::Scalar { text, plain: true } if matches!(&**text, "true" | "false") => {
            Value::Bool(&**text == "true")
        }
        yaml::Value::Scalar { text, plain: true } if is_respelled(text) => Value::unknown(text),
        yaml::Value::Scalar { text, plain: true } if let Ok(number) = text.parse() => {
            Value::Number(number)
        }
        yaml::Value::Scalar { text, .. } => Value::Text(match node.site() {
            Some(site) => Text::at(text, site, written),
            None => Text::computed(&**text),
        }),
    }
}

/// Whether `yamldecode` spells an unquoted scalar in its own way: `1.1` for `1.10`, `true` for `yes`,
/// and a timestamp for `2024-1-5`.
fn is_respelled(text: &str) -> bool {
    const WORDS: [&str; 13] = [
        "y", "n", "yes", "no", "on", "off", "true", "false", "null", "~", ".inf", "-.inf", ".nan",
    ];
    if matches!(text, "true" | "false")
        || text
            .parse::<i64>()
            .is_ok_and(|number| number.to_string() == text)
    {
        return false;
    }
    let day: Vec<&str> = text
        .split(['T', 't', ' '])
        .next()
        .unwrap_or(text)
        .split('-')
        .collect();
    let is_date =
        day.len() == 3 && day[0].len() == 4 && day.iter().all(|part| part.parse::<u16>().is_ok());
    is_date
        || text.replace('_', "").parse::<f64>().is_ok()
        || ["0x", "0o", "0b"]
            .iter()
            .any(|base| text.trim_start_matches(['-', '+']).starts_with(base))
        || WORDS.contains(&text.to_lowercase().as_str())
}

fn is_plain_key(key: &str, written: &str) -> bool {
    written.match_indices(key).any(|(at, _)| {
        written[at + key.len()..]
            .trim_start_matches(' ')
            .starts_with(':')
            && !written[..at].ends_with(|c: char| !c.is_whitespace() && !"{,".contains(c))
    })
}

/// Converts JSON that a program printed to an HCL value.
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
