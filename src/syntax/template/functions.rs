//! The functions that templates may call: Sprig's, and those of Go's own that the engine has wrong.
//!
//! Each function takes only the kinds of arguments for which it is tested against Go's answers, in
//! `tests/data/templates.json`. Any other call fails, so its result is unknown and never wrong.

use std::collections::{BTreeSet, HashMap};

use base64::prelude::{BASE64_STANDARD, Engine};
use gtmpl_ng::{Func, FuncError, NumberKind, Template, Value, funcs};
use regex::{NoExpand, Regex};
use sha1::Sha1;
use sha2::{Digest, Sha256, Sha512};

use super::sprig::{self, compare, entries, is_filled, kind, known, limit};
use crate::model::RelPath;
use crate::model::constraint::{Range, semantic};
use crate::model::text::decode;
use crate::syntax::go_path::{base_name, clean_path, dir_name, extension};

/// Makes a table of functions from rows such as `"name" (argument: kind; rest: kind) => result;`.
/// Each kind is one of the functions below the table, which gives None for a value of another kind.
/// The engine takes no closure with data, so each row becomes a function of its own.
macro_rules! functions {
    ($($name:literal ($($argument:ident: $kind:ident),* $(; $rest:ident: $each:ident)?) => $result:expr;)*) => {
        &[$(($name, |values| {
            let unfit = || {
                FuncError::Generic(format!("vend cannot evaluate `{}` with these arguments", $name))
            };
            let mut values = values.iter();
            $(let $argument = values.next().and_then(self::$kind).ok_or_else(unfit)?;)*
            $(let $rest = values.by_ref().map(self::$each).collect::<Option<Vec<_>>>().ok_or_else(unfit)?;)?
            values.next().map_or(Ok(()), |_| Err(unfit()))?;
            Ok(Value::from($result))
        })),*]
    };
}

pub const FUNCTIONS: &[(&str, Func)] = functions! {
    // Text
    "trim" (text: text) => text.trim();
    "trimAll" (set: text, text: text) => text.trim_matches(|c| set.contains(c));
    "trimPrefix" (prefix: text, text: text) => text.strip_prefix(prefix).unwrap_or(text);
    "trimSuffix" (suffix: text, text: text) => text.strip_suffix(suffix).unwrap_or(text);
    "contains" (part: text, text: text) => text.contains(part);
    "hasPrefix" (prefix: text, text: text) => text.starts_with(prefix);
    "hasSuffix" (suffix: text, text: text) => text.ends_with(suffix);
    "lower" (text: ascii) => text.to_ascii_lowercase();
    "upper" (text: ascii) => text.to_ascii_uppercase();
    "swapcase" (text: ascii) => String::from_iter(text.chars().map(sprig::swap_case));
    "title" (text: ascii) => sprig::title(text);
    "snakecase" (text: ascii) => sprig::joined_words(text, '_')?;
    "kebabcase" (text: ascii) => sprig::joined_words(text, '-')?;
    "nospace" (text: ascii) => text.replace(char::is_whitespace, "");
    "replace" (old: text, new: text, text: text) =>
        limit(text.matches(old).count() * new.len(), || text.replace(old, new))?;
    "repeat" (times: count, text: text) => limit(times * text.len(), || text.repeat(times))?;
    "indent" (width: count, text: text) => sprig::indent(width, text)?;
    "nindent" (width: count, text: text) => format!("\n{}", sprig::indent(width, text)?);
    "trunc" (length: whole, text: ascii) => sprig::truncate(length, text);
    "substr" (start: whole, end: whole, text: ascii) => known(sprig::part(start, end, text))?;
    "splitList" (separator: text, text: text) => sprig::split(text, separator);
    "split" (separator: text, text: text) => sprig::numbered(sprig::split(text, separator));
    "splitn" (separator: text, most: whole, text: text) => sprig::splitn(text, separator, most)?;

    // Printing
    "toString" (value: simple) => value.to_string();
    "quote" (value: simple) => funcs::printf(&["%q".into(), value.to_string().into()])?;
    "squote" (value: simple) => format!("'{value}'");
    "cat" (; values: simple) => sprig::texts(&values).join(" ");
    "print" (; values: simple) => funcs::print(&values)?;
    "println" (; values: simple) => funcs::println(&values)?;
    "printf" (format: text; values: simple) => sprig::printf(format, &values)?;
    "urlquery" (value: simple) => builtin("urlquery", value)?;
    "html" (value: simple) => builtin("html", value)?;
    "js" (value: simple) => builtin("js", value)?;
    "toJson" (value: any) => sprig::to_json(&value)?;

    // Encodings and paths
    "b64enc" (text: text) => BASE64_STANDARD.encode(text);
    "b64dec" (text: text) =>
        known(decode(&RelPath::root(), &known(BASE64_STANDARD.decode(text).ok())?).ok())?;
    "sha1sum" (text: text) => hex::encode(Sha1::digest(text));
    "sha256sum" (text: text) => hex::encode(Sha256::digest(text));
    "sha512sum" (text: text) => hex::encode(Sha512::digest(text));
    "base" (path: text) => base_name(path);
    "dir" (path: text) => dir_name(path);
    "ext" (path: text) => extension(path);
    "clean" (path: text) => clean_path(path);
    "isAbs" (path: text) => path.starts_with('/');

    // The environment, and versions
    "env" (name: text) => sprig::variable(name).unwrap_or_default();
    "getenv" (name: text; default: text) =>
        sprig::variable(name).or(default.first().copied()).unwrap_or_default();
    "semver" (version: text) => sprig::semver(version)?;
    "semverCompare" (range: text, version: text) =>
        known(Range::parse(range))?.admits(&known(semantic(version))?);

    // Regular expressions
    "regexQuoteMeta" (text: text) => sprig::quote_meta(text);
    "regexMatch" (pattern: regex, text: ascii) => pattern.is_match(text);
    "mustRegexMatch" (pattern: regex, text: ascii) => pattern.is_match(text);
    "regexFind" (pattern: regex, text: ascii) => sprig::find(&pattern, text, 1).concat();
    "mustRegexFind" (pattern: regex, text: ascii) => sprig::find(&pattern, text, 1).concat();
    "regexFindAll" (pattern: regex, text: ascii, most: whole) => sprig::find(&pattern, text, most);
    "regexReplaceAll" (pattern: regex, text: ascii, new: text) => pattern.replace_all(text, new);
    "mustRegexReplaceAll" (pattern: regex, text: ascii, new: text) =>
        pattern.replace_all(text, new);
    "regexReplaceAllLiteral" (pattern: regex, text: ascii, new: text) =>
        pattern.replace_all(text, NoExpand(new));

    // Numbers
    "int" (number: digits) => number;
    "int64" (number: digits) => number;
    "atoi" (text: ascii) => text.parse::<i64>().unwrap_or(0);
    "add1" (number: whole) => number + 1;
    "add" (first: whole; others: whole) => first + others.iter().sum::<i64>();
    "sub" (left: whole, right: whole) => left - right;
    "mul" (left: whole, right: whole) => left * right;
    "div" (left: whole, right: whole) => known(left.checked_div(right))?;
    "mod" (left: whole, right: whole) => known(left.checked_rem(right))?;
    "max" (first: whole; others: whole) => others.into_iter().fold(first, i64::max);
    "min" (first: whole; others: whole) => others.into_iter().fold(first, i64::min);
    "until" (end: count) => sprig::until(end)?;

    // Comparing and choosing
    "eq" (left: any, right: any; others: any) =>
        compare(funcs::eq, &[vec![left, right], others].concat())?;
    "ne" (left: any, right: any) => compare(funcs::ne, &[left, right])?;
    "lt" (left: ordered, right: ordered) => compare(funcs::lt, &[left, right])?;
    "le" (left: ordered, right: ordered) => compare(funcs::le, &[left, right])?;
    "gt" (left: ordered, right: ordered) => compare(funcs::gt, &[left, right])?;
    "ge" (left: ordered, right: ordered) => compare(funcs::ge, &[left, right])?;
    "kindOf" (value: any) => kind(&value);
    "kindIs" (name: text, value: any) => kind(&value) == name;
    "empty" (value: any) => !is_filled(&value);
    "all" (; values: any) => values.iter().all(is_filled);
    "any" (; values: any) => values.iter().any(is_filled);
    "default" (default: any, value: any) => if is_filled(&value) { value } else { default };
    "ternary" (yes: any, no: any, condition: flag) => if condition { yes } else { no };
    "coalesce" (; values: any) => values.into_iter().find(is_filled).unwrap_or(Value::NoValue);

    // Lists
    "list" (; items: any) => items;
    "first" (items: list) => items.first().cloned().unwrap_or(Value::NoValue);
    "last" (items: list) => items.last().cloned().unwrap_or(Value::NoValue);
    "rest" (items: list) => items.split_first().map_or(items, |(_, rest)| rest);
    "initial" (items: list) => items.split_last().map_or(items, |(_, initial)| initial);
    "reverse" (items: list) => Vec::from_iter(items.iter().rev().cloned());
    "compact" (items: list) => Vec::from_iter(items.iter().filter(|item| is_filled(item)).cloned());
    "append" (items: list, item: any) => [items, &[item]].concat();
    "prepend" (items: list, item: any) => [&[item], items].concat();
    "concat" (; lists: list) => lists.concat();
    "slice" (items: list, start: count; end: count) => {
        let end = end.first().copied().unwrap_or(items.len());
        known(items.get(start..end).filter(|_| !items.is_empty()))?
    };
    "has" (item: simple, items: simple_list) => items.contains(&item);
    "without" (items: simple_list; others: simple) =>
        Vec::from_iter(items.iter().filter(|item| !others.contains(item)).cloned());
    "uniq" (items: simple_list) => {
        let mut seen = BTreeSet::new();
        let is_new = |item: &&Value| seen.insert((kind(item), item.to_string()));
        Vec::from_iter(items.iter().filter(is_new).cloned())
    };
    "toStrings" (items: simple_list) => sprig::texts(items);
    "join" (separator: text, items: simple_list) => sprig::texts(items).join(separator);
    "sortAlpha" (items: simple_list) => {
        let mut texts = sprig::texts(items);
        texts.sort();
        texts
    };

    // Maps
    "dict" (; pairs: any) => {
        let value = |pair: &[Value]| pair.get(1).cloned().unwrap_or("".into());
        Value::Map(pairs.chunks(2).map(|pair| (pair[0].to_string(), value(pair))).collect())
    };
    "get" (map: entries, key: text) => map.get(key).cloned().unwrap_or("".into());
    "hasKey" (map: entries, key: text) => map.contains_key(key);
    "pick" (map: entries; keys: text) => with_keys(map, |key| keys.contains(&key));
    "omit" (map: entries; keys: text) => with_keys(map, |key| !keys.contains(&key));
    "dig" (key: text; others: any) => sprig::dig(key, &others)?;
    "index" (value: any; keys: simple) => known(keys.iter().try_fold(&value, sprig::item))?.clone();
};

pub fn register(engine: &mut Template) {
    for (name, function) in FUNCTIONS {
        engine.add_func(name, *function);
    }
}

fn builtin(name: &str, value: Value) -> Result<Value, FuncError> {
    known(funcs::BUILTINS.iter().find(|(own, _)| *own == name))?.1(&[value])
}

fn with_keys(map: &HashMap<String, Value>, keeps: impl Fn(&str) -> bool) -> Value {
    let mut map = map.clone();
    map.retain(|key, _| keeps(key));
    Value::Map(map)
}

fn any(value: &Value) -> Option<Value> {
    Some(value.clone())
}

fn text(value: &Value) -> Option<&str> {
    match value {
        Value::String(text) => Some(text),
        _ => None,
    }
}

/// Accepts only ASCII text, because Go counts bytes and has its own case rules for other letters.
fn ascii(value: &Value) -> Option<&str> {
    let is_plain = |byte| matches!(byte, b' '..=b'~' | b'\n' | b'\t');
    text(value).filter(|text| text.bytes().all(is_plain))
}

fn regex(value: &Value) -> Option<Regex> {
    Regex::new(ascii(value)?).ok()
}

fn flag(value: &Value) -> Option<bool> {
    (kind(value) == "bool").then(|| is_filled(value))
}

/// Accepts a whole number, or text that spells one without a leading zero.
fn digits(value: &Value) -> Option<i64> {
    let number = value.to_string().parse::<i32>().ok()?;
    (number.to_string() == value.to_string()).then_some(number.into())
}

fn whole(value: &Value) -> Option<i64> {
    digits(value).filter(|_| kind(value) == "int")
}

fn count(value: &Value) -> Option<usize> {
    u32::try_from(whole(value)?).ok()?.try_into().ok()
}

/// Accepts text, a whole number or a boolean, which all print the same here as in Go.
fn simple(value: &Value) -> Option<Value> {
    let is_simple = match value {
        Value::Number(number) => {
            !matches!(number.kind(), NumberKind::Float(_)) && number.as_i64().is_some()
        }
        other => matches!(other, Value::String(_) | Value::Bool(_)),
    };
    is_simple.then(|| value.clone())
}

/// Accepts text or a whole number. Booleans cannot be ordered.
fn ordered(value: &Value) -> Option<Value> {
    simple(value).filter(|value| kind(value) != "bool")
}

fn list(value: &Value) -> Option<&[Value]> {
    match value {
        Value::Array(items) => Some(items),
        _ => None,
    }
}

fn simple_list(value: &Value) -> Option<&[Value]> {
    list(value).filter(|items| items.iter().all(|item| simple(item).is_some()))
}
