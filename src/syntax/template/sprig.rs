//! Implements the template functions that are too long for the table in `functions`.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::OnceLock;

use gtmpl_ng::{Func, FuncError, NumberKind, Value, funcs};
use regex::Regex;

use crate::model::Environment;
use crate::model::constraint::semantic;

/// The most that one function may return.
const MAX_RESULT_BYTES: usize = 1_000_000;
const MAX_TURNS: usize = 10_000;

/// What `env` and `getenv` read. The engine's functions can take no data of their own, so the
/// command line sets this once.
pub static VARIABLES: OnceLock<Environment> = OnceLock::new();

pub fn variable(name: &str) -> Option<&'static str> {
    VARIABLES.get()?.get(name)
}

fn require(holds: bool, otherwise: &str) -> Result<(), FuncError> {
    holds
        .then_some(())
        .ok_or_else(|| FuncError::Generic(otherwise.into()))
}

/// Turns `None`, which marks arguments that Go would reject, into an error.
pub fn known<T>(result: Option<T>) -> Result<T, FuncError> {
    result
        .ok_or_else(|| FuncError::Generic("the function has no result for these arguments".into()))
}

/// Refuses a text that would grow by too many `bytes`, before the text is made.
pub fn limit(bytes: usize, make: impl FnOnce() -> String) -> Result<String, FuncError> {
    require(
        bytes <= MAX_RESULT_BYTES,
        "the result is larger than the limit of 1 MB",
    )?;
    Ok(make())
}

pub fn is_filled(value: &Value) -> bool {
    match value {
        Value::NoValue | Value::Nil | Value::Function(_) => false,
        Value::Bool(flag) => *flag,
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Map(entries) | Value::Object(entries) => !entries.is_empty(),
        Value::Number(_) => value.to_string().parse() != Ok(0.0),
    }
}

pub fn kind(value: &Value) -> &'static str {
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

pub fn entries(value: &Value) -> Option<&HashMap<String, Value>> {
    match value {
        Value::Map(entries) | Value::Object(entries) => Some(entries),
        _ => None,
    }
}

pub fn quote_meta(text: &str) -> String {
    let mut quoted = String::new();
    for c in text.chars() {
        if r"\.+*?()|[]{}^$".contains(c) {
            quoted.push('\\');
        }
        quoted.push(c);
    }
    quoted
}

pub fn title(text: &str) -> String {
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

pub fn texts(items: &[Value]) -> Vec<String> {
    items.iter().map(Value::to_string).collect()
}

pub fn swap_case(c: char) -> char {
    if c.is_ascii_uppercase() {
        c.to_ascii_lowercase()
    } else {
        c.to_ascii_uppercase()
    }
}

/// Implements `snakecase` and `kebabcase` for plain words. Text with digits or acronyms fails,
/// because Sprig has special rules for those.
pub fn joined_words(text: &str, joint: char) -> Result<String, FuncError> {
    let plain = Regex::new(r"^([A-Z]?[a-z]+([-_ ][a-z]+|[A-Z][a-z]+)*)?$");
    require(
        plain.is_ok_and(|plain| plain.is_match(text)),
        "vend cannot tell the words of this text apart",
    )?;
    let mut joined = String::new();
    for (at, c) in text.char_indices() {
        if at > 0 && !c.is_ascii_lowercase() {
            joined.push(joint);
        }
        if c.is_ascii_alphabetic() {
            joined.push(c.to_ascii_lowercase());
        }
    }
    Ok(joined)
}

/// Implements `until`. The list is only ever looped over, so its length has the same limit as a
/// loop.
pub fn until(end: usize) -> Result<Vec<i64>, FuncError> {
    require(
        end <= MAX_TURNS,
        &format!("the list is longer than the limit of {MAX_TURNS} turns of a loop"),
    )?;
    Ok(Vec::from_iter(0..end as i64))
}

pub fn indent(width: usize, text: &str) -> Result<String, FuncError> {
    limit(text.split('\n').count() * width, || {
        let padding = " ".repeat(width);
        format!("{padding}{}", text.replace('\n', &format!("\n{padding}")))
    })
}

/// A negative length keeps the end of the text, which must be ASCII.
pub fn truncate(length: i64, text: &str) -> &str {
    let kept = text.len().min(length.unsigned_abs() as usize);
    if length < 0 {
        &text[text.len() - kept..]
    } else {
        &text[..kept]
    }
}

pub fn part(start: i64, end: i64, text: &str) -> Option<&str> {
    if start >= 0 && !(0..=text.len() as i64).contains(&end) {
        return text.get(start as usize..);
    }
    text.get(start.max(0) as usize..end.try_into().ok()?)
}

pub fn split(text: &str, separator: &str) -> Vec<Value> {
    if separator.is_empty() {
        return text.chars().map(|c| c.to_string().into()).collect();
    }
    text.split(separator).map(Value::from).collect()
}

/// Implements `splitn`. A negative `most` sets no limit.
pub fn splitn(text: &str, separator: &str, most: i64) -> Result<Value, FuncError> {
    require(!separator.is_empty(), "`splitn` needs a separator")?;
    let most = most.try_into().unwrap_or(text.len() + 1);
    Ok(numbered(
        text.splitn(most, separator).map(Value::from).collect(),
    ))
}

pub fn numbered(pieces: Vec<Value>) -> Value {
    let keys = (0..).map(|index| format!("_{index}"));
    Value::Map(keys.zip(pieces).collect())
}

/// Finds up to `most` matches of a pattern. A negative `most` sets no limit.
pub fn find<'t>(pattern: &Regex, text: &'t str, most: i64) -> Vec<&'t str> {
    let most = most.try_into().unwrap_or(text.len() + 1);
    let matches = pattern.find_iter(text).take(most);
    matches.map(|found| found.as_str()).collect()
}

pub fn printf(format: &str, values: &[Value]) -> Result<Value, FuncError> {
    let text = funcs::printf(&[&[format.into()], values].concat())?;
    let has_float = Regex::new(r"%[-+# 0-9.]*[eEfFgG]").is_ok_and(|verb| verb.is_match(format));
    require(
        !has_float && !text.to_string().contains("%!"),
        "the format does not fit its values",
    )?;
    Ok(text)
}

/// Implements `toJson`. Like Go, it escapes the characters that are special in HTML.
pub fn to_json(value: &Value) -> Result<String, FuncError> {
    let text = json(value)?.to_string().replace('&', r"\u0026");
    Ok(text.replace('<', r"\u003c").replace('>', r"\u003e"))
}

/// Converts a value to JSON with sorted keys, as Go does. A fraction fails, because Go formats
/// fractions in its own way.
fn json(value: &Value) -> Result<serde_json::Value, FuncError> {
    Ok(match value {
        Value::Nil => serde_json::Value::Null,
        Value::Bool(flag) => (*flag).into(),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(json).collect::<Result<_, _>>()?,
        Value::Map(entries) | Value::Object(entries) => {
            let sorted = BTreeMap::from_iter(entries).into_iter();
            let entries = sorted.map(|(key, value)| Ok((key.clone(), json(value)?)));
            entries.collect::<Result<_, FuncError>>()?
        }
        other => known(other.to_string().parse::<i64>().ok())?.into(),
    })
}

/// Runs one of the engine's comparisons, but only on values of the same kind, as Go requires.
pub fn compare(engines: Func, values: &[Value]) -> Result<Value, FuncError> {
    let mut kinds: BTreeSet<&str> = values.iter().map(kind).collect();
    kinds.remove("invalid");
    let are_comparable = kinds.len() == 1 && !kinds.contains("map") && !kinds.contains("slice");
    require(are_comparable, "these values cannot be compared")?;
    engines(values)
}

/// Implements one step of `index`. A missing key gives an empty value, even in the mode where a
/// missing field is an error.
pub fn item<'v>(within: &'v Value, key: &Value) -> Option<&'v Value> {
    match (within, key) {
        (Value::Array(items), Value::Number(at)) => items.get(at.as_u64()? as usize),
        (_, Value::String(key)) => Some(entries(within)?.get(key).unwrap_or(&Value::NoValue)),
        _ => None,
    }
}

/// Implements `dig`. `others` holds any further keys, then the default, and then the map.
pub fn dig(first_key: &str, others: &[Value]) -> Result<Value, FuncError> {
    let [keys @ .., default, map] = others else {
        return known(None);
    };
    let mut found = map;
    for key in [first_key.to_owned()].into_iter().chain(texts(keys)) {
        match known(entries(found))?.get(&key) {
            Some(inner) => found = inner,
            None => return Ok(default.clone()),
        }
    }
    Ok(found.clone())
}

pub fn semver(text: &str) -> Result<Value, FuncError> {
    let number = known(semantic(text))?;
    let build = text.split_once('+').map_or("", |(_, build)| build);
    let fields = [
        ("Major", number.part(0).into()),
        ("Minor", number.part(1).into()),
        ("Patch", number.part(2).into()),
        ("Prerelease", number.pre.as_str().into()),
        ("Metadata", build.into()),
        ("Original", text.into()),
    ];
    Ok(Value::Object(
        fields.map(|(name, value)| (name.to_owned(), value)).into(),
    ))
}
