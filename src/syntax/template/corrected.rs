//! The Sprig functions that the engine lacks, or has wrong. Their arguments have been checked.

use std::collections::{BTreeSet, HashMap};

use gtmpl_ng::helm_functions::{logic, utils};
use gtmpl_ng::{Func, FuncError, NumberKind, Value, funcs};
use regex::{NoExpand, Regex};

use crate::model::constraint::{Range, semantic};
use crate::syntax::go_path::{base_name, clean_path, dir_name, extension};

pub const CORRECTED: &[(&str, Func)] = &[
    ("env", env),
    ("getenv", env),
    ("splitList", split_list),
    ("split", split),
    ("splitn", splitn),
    ("join", join),
    ("nindent", nindent),
    ("sortAlpha", sort_alpha),
    ("semver", semver),
    ("semverCompare", semver_compare),
    ("all", |values| Ok(values.iter().all(is_filled).into())),
    ("any", |values| Ok(values.iter().any(is_filled).into())),
    ("regexQuoteMeta", |values| {
        texts("regexQuoteMeta", values).map(|[text]| quote_meta(&text).into())
    }),
    ("regexReplaceAll", |values| replace_all(values, true)),
    ("mustRegexReplaceAll", |values| replace_all(values, true)),
    ("regexReplaceAllLiteral", |values| {
        replace_all(values, false)
    }),
    ("index", index),
    ("eq", |values| compare(funcs::eq, values)),
    ("ne", |values| compare(funcs::ne, values)),
    ("lt", |values| rank(funcs::lt, values)),
    ("le", |values| rank(funcs::le, values)),
    ("gt", |values| rank(funcs::gt, values)),
    ("ge", |values| rank(funcs::ge, values)),
    ("printf", printf),
    ("quote", |values| {
        funcs::printf(&["%q".into(), values[0].to_string().into()])
    }),
    ("atoi", |values| {
        Ok(values[0].to_string().parse::<i64>().unwrap_or(0).into())
    }),
    ("kindOf", |values| Ok(kind(&values[0]).into())),
    ("kindIs", |values| {
        Ok((values[0].to_string() == kind(&values[1])).into())
    }),
    ("has", |values| {
        Ok(list(&values[1..]).contains(&values[0]).into())
    }),
    ("slice", slice),
    ("toJson", |values| {
        Ok(utils::to_json(values)?
            .to_string()
            .replace('<', r"\u003c")
            .replace('>', r"\u003e")
            .replace('&', r"\u0026")
            .into())
    }),
    ("nospace", |values| {
        Ok(values[0]
            .to_string()
            .replace(char::is_whitespace, "")
            .into())
    }),
    ("trimAll", |values| {
        texts("trimAll", values).map(|[set, text]| text.trim_matches(|c| set.contains(c)).into())
    }),
    ("clean", |values| {
        Ok(clean_path(&values[0].to_string()).into())
    }),
    ("dir", |values| Ok(dir_name(&values[0].to_string()).into())),
    (
        "base",
        |values| Ok(base_name(&values[0].to_string()).into()),
    ),
    ("ext", |values| Ok(extension(&values[0].to_string()).into())),
    ("get", |values| {
        index(values).map(|value| {
            if value == Value::NoValue {
                "".into()
            } else {
                value
            }
        })
    }),
    ("dig", dig),
    ("compact", |values| {
        Ok(Value::Array(
            list(values)
                .iter()
                .filter(|item| is_filled(item))
                .cloned()
                .collect(),
        ))
    }),
    ("title", |values| {
        texts("title", values).map(|[text]| title(&text).into())
    }),
    ("snakecase", |values| joined_words(values, "_")),
    ("kebabcase", |values| joined_words(values, "-")),
];

fn is_filled(value: &Value) -> bool {
    logic::empty(std::slice::from_ref(value)).is_ok_and(|empty| empty == Value::Bool(false))
}

fn kind(value: &Value) -> &'static str {
    match value {
        Value::NoValue | Value::Nil | Value::Function(_) => "invalid",
        Value::Bool(_) => "bool",
        Value::String(_) => "string",
        Value::Array(_) => "slice",
        Value::Map(_) | Value::Object(_) => "map",
        Value::Number(number) if matches!(number.kind(), NumberKind::Float(_)) => "float64",
        Value::Number(_) => "int",
    }
}

/// Go compares only values of one kind.
fn compare(engines: Func, values: &[Value]) -> Result<Value, FuncError> {
    let kinds: BTreeSet<&str> = values
        .iter()
        .map(kind)
        .filter(|kind| *kind != "invalid")
        .collect();
    if kinds.len() != 1 || kinds.contains("map") || kinds.contains("slice") {
        return Err(FuncError::Generic("these values cannot be compared".into()));
    }
    engines(values)
}

fn rank(engines: Func, values: &[Value]) -> Result<Value, FuncError> {
    if kind(&values[0]) == "bool" {
        return Err(FuncError::Generic("flags have no order".into()));
    }
    compare(engines, values)
}

fn printf(values: &[Value]) -> Result<Value, FuncError> {
    let text = funcs::printf(values)?;
    let has_float =
        Regex::new(r"%[-+# 0-9.]*[eEfFgG]").is_ok_and(|verb| verb.is_match(&values[0].to_string()));
    if has_float || text.to_string().contains("%!") {
        return Err(FuncError::Generic(
            "the format does not fit its values".into(),
        ));
    }
    Ok(text)
}

fn slice(values: &[Value]) -> Result<Value, FuncError> {
    let items = list(&values[..1]);
    let bound = |index: usize| values.get(index)?.to_string().parse().ok();
    match items.get(bound(1).unwrap_or(0)..bound(2).unwrap_or(items.len())) {
        Some(part) if !items.is_empty() => Ok(Value::Array(part.to_vec())),
        _ => Err(FuncError::Generic("the list has no such part".into())),
    }
}

fn list(values: &[Value]) -> &[Value] {
    match values {
        [Value::Array(items)] => items,
        _ => &[],
    }
}

fn entries(value: &Value) -> Option<&HashMap<String, Value>> {
    match value {
        Value::Map(entries) | Value::Object(entries) => Some(entries),
        _ => None,
    }
}

/// A key that is missing gives no value, even where a missing field would fail.
fn index(values: &[Value]) -> Result<Value, FuncError> {
    let mut found = values.first().unwrap_or(&Value::NoValue);
    for key in values.iter().skip(1) {
        let inner = match (found, key) {
            (Value::Array(items), Value::Number(at)) => {
                at.as_u64().and_then(|at| items.get(at as usize))
            }
            (_, Value::String(key)) => {
                entries(found).map(|entries| entries.get(key).unwrap_or(&Value::NoValue))
            }
            _ => None,
        };
        found = inner.ok_or_else(|| FuncError::Generic("there is no such item".into()))?;
    }
    Ok(found.clone())
}

fn dig(values: &[Value]) -> Result<Value, FuncError> {
    let [keys @ .., default, map] = values else {
        return Err(FuncError::AtLeastXArgs("dig".into(), 3));
    };
    let mut found = map;
    for key in keys {
        let within = entries(found).ok_or_else(|| FuncError::Generic("`dig` needs maps".into()))?;
        match within.get(&key.to_string()) {
            Some(inner) => found = inner,
            None => return Ok(default.clone()),
        }
    }
    Ok(found.clone())
}

fn quote_meta(text: &str) -> String {
    let mut quoted = String::new();
    for c in text.chars() {
        if r"\.+*?()|[]{}^$".contains(c) {
            quoted.push('\\');
        }
        quoted.push(c);
    }
    quoted
}

fn replace_all(values: &[Value], expands: bool) -> Result<Value, FuncError> {
    let [pattern, text, new] = texts("regexReplaceAll", values)?;
    let pattern = Regex::new(&pattern).map_err(|error| FuncError::Generic(error.to_string()))?;
    let replaced = if expands {
        pattern.replace_all(&text, &new)
    } else {
        pattern.replace_all(&text, NoExpand(&new))
    };
    Ok(replaced.into_owned().into())
}

fn title(text: &str) -> String {
    let mut titled = String::new();
    for c in text.chars() {
        let is_within_word =
            titled.ends_with(|last: char| last.is_ascii_alphanumeric() || last == '_');
        titled.push(if is_within_word {
            c
        } else {
            c.to_ascii_uppercase()
        });
    }
    titled
}

/// Only for plain words. Where Sprig splits at digits and acronyms is its own affair.
fn joined_words(values: &[Value], joint: &str) -> Result<Value, FuncError> {
    let [text] = texts("snakecase", values)?;
    let is_plain = Regex::new(r"^([A-Z]?[a-z]+([-_ ][a-z]+|[A-Z][a-z]+)*)?$")
        .is_ok_and(|plain| plain.is_match(&text));
    if !is_plain {
        return Err(FuncError::Generic(
            "vend cannot tell the words of this text apart".into(),
        ));
    }
    let mut joined = String::new();
    for (at, c) in text.char_indices() {
        if at > 0 && !c.is_ascii_lowercase() {
            joined.push_str(joint);
        }
        if c.is_ascii_alphabetic() {
            joined.push(c.to_ascii_lowercase());
        }
    }
    Ok(joined.into())
}

fn texts<const N: usize>(function: &str, values: &[Value]) -> Result<[String; N], FuncError> {
    let values: &[Value; N] = values
        .try_into()
        .map_err(|_| FuncError::ExactlyXArgs(function.into(), N))?;
    Ok(values.each_ref().map(Value::to_string))
}

fn items(value: &Value) -> Vec<String> {
    match value {
        Value::Array(items) => items
            .iter()
            .filter(|item| **item != Value::Nil)
            .map(Value::to_string)
            .collect(),
        Value::Nil | Value::NoValue => Vec::new(),
        single => vec![single.to_string()],
    }
}

/// Also gomplate's `getenv`, which takes a default.
fn env(values: &[Value]) -> Result<Value, FuncError> {
    let name = values
        .first()
        .ok_or_else(|| FuncError::AtLeastXArgs("env".into(), 1))?
        .to_string();
    let set = std::env::var(name).ok().filter(|value| !value.is_empty());
    Ok(set
        .or_else(|| values.get(1).map(Value::to_string))
        .unwrap_or_default()
        .into())
}

fn pieces(text: &str, separator: &str, most: usize) -> Vec<Value> {
    if separator.is_empty() {
        return text.chars().map(|c| c.to_string().into()).collect();
    }
    text.splitn(most, separator).map(Value::from).collect()
}

fn numbered(pieces: Vec<Value>) -> Value {
    Value::Map(
        pieces
            .into_iter()
            .enumerate()
            .map(|(index, piece)| (format!("_{index}"), piece))
            .collect(),
    )
}

fn split_list(values: &[Value]) -> Result<Value, FuncError> {
    texts("splitList", values)
        .map(|[separator, text]| Value::Array(pieces(&text, &separator, usize::MAX)))
}

fn split(values: &[Value]) -> Result<Value, FuncError> {
    texts("split", values).map(|[separator, text]| numbered(pieces(&text, &separator, usize::MAX)))
}

fn splitn(values: &[Value]) -> Result<Value, FuncError> {
    let [separator, most, text] = texts("splitn", values)?;
    if separator.is_empty() {
        return Err(FuncError::Generic("`splitn` needs a separator".into()));
    }
    Ok(numbered(pieces(
        &text,
        &separator,
        most.parse().unwrap_or(usize::MAX),
    )))
}

fn join(values: &[Value]) -> Result<Value, FuncError> {
    let [separator, list] = values else {
        return Err(FuncError::ExactlyXArgs("join".into(), 2));
    };
    Ok(items(list).join(&separator.to_string()).into())
}

fn nindent(values: &[Value]) -> Result<Value, FuncError> {
    gtmpl_ng::helm_functions::string::indent(values).map(|text| format!("\n{text}").into())
}

fn sort_alpha(values: &[Value]) -> Result<Value, FuncError> {
    let [list] = values else {
        return Err(FuncError::ExactlyXArgs("sortAlpha".into(), 1));
    };
    let mut sorted = items(list);
    sorted.sort();
    Ok(Value::Array(sorted.into_iter().map(Value::from).collect()))
}

fn invalid(what: &str, text: &str) -> FuncError {
    FuncError::Generic(format!("`{text}` is not a semantic {what}"))
}

fn semver(values: &[Value]) -> Result<Value, FuncError> {
    let [text] = texts("semver", values)?;
    let number = semantic(&text).ok_or_else(|| invalid("version", &text))?;
    let parts = ["Major", "Minor", "Patch"]
        .into_iter()
        .enumerate()
        .map(|(index, name)| (name, Value::from(number.part(index))));
    let words = [
        ("Prerelease", number.pre.as_str()),
        (
            "Metadata",
            text.split_once('+').map_or("", |(_, build)| build),
        ),
        ("Original", &text),
    ];
    Ok(Value::Object(
        parts
            .chain(words.map(|(name, word)| (name, word.into())))
            .map(|(name, value)| (name.to_owned(), value))
            .collect(),
    ))
}

fn semver_compare(values: &[Value]) -> Result<Value, FuncError> {
    let [range, version] = texts("semverCompare", values)?;
    let number = semantic(&version).ok_or_else(|| invalid("version", &version))?;
    Ok(Range::parse(&range)
        .ok_or_else(|| invalid("range", &range))?
        .admits(&number)
        .into())
}
