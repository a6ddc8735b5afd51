//! Sprig's functions, and the built-in functions that the engine has wrong.
//!
//! `functions` has checked the number and the kinds of the arguments before any of these is called.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::OnceLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use gtmpl_ng::{Func, FuncError, NumberKind, Value, funcs};
use regex::{NoExpand, Regex};
use sha1::Sha1;
use sha2::{Digest, Sha256, Sha512};

use crate::model::constraint::{Range, semantic};
use crate::model::text::decode;
use crate::model::{Environment, RelPath};
use crate::syntax::go_path::{base_name, clean_path, dir_name, extension};

pub const IMPLEMENTED: &[(&str, Func)] = &[
    ("trim", |values| Ok(text(values, 0).trim().into())),
    ("lower", |values| {
        Ok(text(values, 0).to_ascii_lowercase().into())
    }),
    ("upper", |values| {
        Ok(text(values, 0).to_ascii_uppercase().into())
    }),
    ("swapcase", |values| {
        let swap = |c: char| {
            if c.is_ascii_uppercase() {
                c.to_ascii_lowercase()
            } else {
                c.to_ascii_uppercase()
            }
        };
        Ok(String::from_iter(text(values, 0).chars().map(swap)).into())
    }),
    ("b64enc", |values| {
        Ok(BASE64_STANDARD.encode(text(values, 0)).into())
    }),
    ("b64dec", |values| {
        let bytes = BASE64_STANDARD
            .decode(text(values, 0))
            .unwrap_or(vec![0xff]);
        known(decode(&RelPath::root(), &bytes).ok())
    }),
    ("sha1sum", |values| {
        Ok(hex::encode(Sha1::digest(text(values, 0))).into())
    }),
    ("sha256sum", |values| {
        Ok(hex::encode(Sha256::digest(text(values, 0))).into())
    }),
    ("sha512sum", |values| {
        Ok(hex::encode(Sha512::digest(text(values, 0))).into())
    }),
    ("isAbs", |values| {
        Ok(text(values, 0).starts_with('/').into())
    }),
    ("trimPrefix", |values| {
        Ok(text(values, 1)
            .strip_prefix(&text(values, 0))
            .map_or(values[1].clone(), Value::from))
    }),
    ("trimSuffix", |values| {
        Ok(text(values, 1)
            .strip_suffix(&text(values, 0))
            .map_or(values[1].clone(), Value::from))
    }),
    ("contains", |values| {
        Ok(text(values, 1).contains(&text(values, 0)).into())
    }),
    ("hasPrefix", |values| {
        Ok(text(values, 1).starts_with(&text(values, 0)).into())
    }),
    ("hasSuffix", |values| {
        Ok(text(values, 1).ends_with(&text(values, 0)).into())
    }),
    ("replace", |values| {
        within_limit(
            text(values, 2).matches(&text(values, 0)).count() * text(values, 1).len(),
            || text(values, 2).replace(&text(values, 0), &text(values, 1)),
        )
    }),
    ("repeat", |values| {
        within_limit(size(values, 0) * text(values, 1).len(), || {
            text(values, 1).repeat(size(values, 0))
        })
    }),
    ("indent", indent),
    ("trunc", |values| {
        let (length, text) = (whole(values, 0), text(values, 1));
        let kept = text.len().min(length.unsigned_abs() as usize);
        known(if length < 0 {
            text.get(text.len() - kept..)
        } else {
            text.get(..kept)
        })
    }),
    ("substr", |values| {
        let text = text(values, 2);
        let is_to_the_end =
            whole(values, 0) >= 0 && !(0..=text.len() as i64).contains(&whole(values, 1));
        let end = if is_to_the_end {
            Some(text.len())
        } else {
            whole(values, 1).try_into().ok()
        };
        known(end.and_then(|end| text.get(size(values, 0)..end)))
    }),
    ("toString", |values| Ok(text(values, 0).into())),
    ("squote", |values| Ok(format!("'{}'", values[0]).into())),
    ("cat", |values| {
        Ok(Vec::from_iter(values.iter().map(Value::to_string))
            .join(" ")
            .into())
    }),
    ("regexMatch", |values| {
        Ok(pattern(values)?.is_match(&text(values, 1)).into())
    }),
    ("mustRegexMatch", |values| {
        Ok(pattern(values)?.is_match(&text(values, 1)).into())
    }),
    ("regexFind", regex_find),
    ("mustRegexFind", regex_find),
    ("regexFindAll", |values| {
        let (pattern, text) = (pattern(values)?, text(values, 1));
        let most = whole(values, 2).try_into().unwrap_or(text.len() + 1);
        array(
            pattern
                .find_iter(&text)
                .take(most)
                .map(|found| found.as_str().into()),
        )
    }),
    ("int", |values| Ok(whole(values, 0).into())),
    ("int64", |values| Ok(whole(values, 0).into())),
    ("add1", |values| Ok((whole(values, 0) + 1).into())),
    ("add", |values| Ok(wholes(values).sum::<i64>().into())),
    ("sub", |values| {
        Ok((whole(values, 0) - whole(values, 1)).into())
    }),
    ("mul", |values| {
        Ok((whole(values, 0) * whole(values, 1)).into())
    }),
    ("div", |values| {
        known(whole(values, 0).checked_div(whole(values, 1)))
    }),
    ("mod", |values| {
        known(whole(values, 0).checked_rem(whole(values, 1)))
    }),
    ("max", |values| known(wholes(values).max())),
    ("min", |values| known(wholes(values).min())),
    ("until", |values| {
        array((0..whole(values, 0)).map(Value::from))
    }),
    ("empty", |values| Ok((!is_filled(&values[0])).into())),
    ("default", |values| {
        Ok(values[usize::from(is_filled(&values[1]))].clone())
    }),
    ("ternary", |values| {
        Ok(values[usize::from(!is_filled(&values[2]))].clone())
    }),
    ("coalesce", |values| {
        Ok(values
            .iter()
            .find(|value| is_filled(value))
            .cloned()
            .unwrap_or(Value::NoValue))
    }),
    ("list", |values| array(values.to_vec())),
    ("dict", |values| {
        let entry = |pair: &[Value]| (text(pair, 0), pair.get(1).cloned().unwrap_or("".into()));
        Ok(Value::Map(values.chunks(2).map(entry).collect()))
    }),
    ("first", |values| {
        Ok(list(values).first().cloned().unwrap_or(Value::NoValue))
    }),
    ("last", |values| {
        Ok(list(values).last().cloned().unwrap_or(Value::NoValue))
    }),
    ("rest", |values| array(list(values).iter().skip(1).cloned())),
    ("initial", |values| {
        array(list(values).iter().rev().skip(1).rev().cloned())
    }),
    ("reverse", |values| {
        array(list(values).iter().rev().cloned())
    }),
    ("uniq", |values| {
        let mut seen = BTreeSet::new();
        array(
            list(values)
                .iter()
                .filter(|item| seen.insert((kind(item), item.to_string())))
                .cloned(),
        )
    }),
    ("toStrings", |values| {
        array(items(&values[0]).into_iter().map(Value::from))
    }),
    ("without", |values| {
        array(
            list(&values[..1])
                .iter()
                .filter(|item| !values[1..].contains(item))
                .cloned(),
        )
    }),
    ("append", |values| {
        array([list(&values[..1]), &values[1..]].concat())
    }),
    ("prepend", |values| {
        array([&values[1..], list(&values[..1])].concat())
    }),
    ("concat", |values| {
        array(values.chunks(1).flat_map(list).cloned())
    }),
    ("hasKey", |values| {
        Ok(entries(&values[0])
            .is_some_and(|map| map.contains_key(&text(values, 1)))
            .into())
    }),
    ("pick", |values| with_keys(values, true)),
    ("omit", |values| with_keys(values, false)),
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
        Ok(json(&values[0])?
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

/// The most that one function may return.
const MAX_RESULT_BYTES: usize = 1_000_000;

fn text(values: &[Value], index: usize) -> String {
    values.get(index).map(Value::to_string).unwrap_or_default()
}

fn whole(values: &[Value], index: usize) -> i64 {
    text(values, index).parse().unwrap_or(0)
}

fn wholes(values: &[Value]) -> impl Iterator<Item = i64> {
    (0..values.len()).map(|index| whole(values, index))
}

/// A negative number counts as zero.
fn size(values: &[Value], index: usize) -> usize {
    whole(values, index).try_into().unwrap_or(0)
}

/// None stands for arguments on which Go fails.
fn known(result: Option<impl Into<Value>>) -> Result<Value, FuncError> {
    result
        .map(Into::into)
        .ok_or_else(|| FuncError::Generic("the function has no result for these arguments".into()))
}

fn array(items: impl IntoIterator<Item = Value>) -> Result<Value, FuncError> {
    Ok(Value::Array(items.into_iter().collect()))
}

/// Refuses a text that would grow by too many `bytes`, before the text is made.
fn within_limit(bytes: usize, make: impl FnOnce() -> String) -> Result<Value, FuncError> {
    if bytes > MAX_RESULT_BYTES {
        return Err(FuncError::Generic(
            "the result is larger than the limit of 1 MB".into(),
        ));
    }
    Ok(make().into())
}

fn indent(values: &[Value]) -> Result<Value, FuncError> {
    let (padding, text) = (" ".repeat(size(values, 0)), text(values, 1));
    within_limit(text.lines().count() * padding.len(), || {
        format!("{padding}{}", text.replace('\n', &format!("\n{padding}")))
    })
}

/// The regular expression that the first argument holds.
fn pattern(values: &[Value]) -> Result<Regex, FuncError> {
    Regex::new(&text(values, 0)).map_err(|error| FuncError::Generic(error.to_string()))
}

fn regex_find(values: &[Value]) -> Result<Value, FuncError> {
    Ok(pattern(values)?
        .find(&text(values, 1))
        .map_or("", |found| found.as_str())
        .into())
}

/// The entries of a map whose keys are, or are not, among the other arguments.
fn with_keys(values: &[Value], are_named: bool) -> Result<Value, FuncError> {
    let mut map = entries(&values[0]).cloned().unwrap_or_default();
    map.retain(|key, _| values[1..].contains(&key.as_str().into()) == are_named);
    Ok(Value::Map(map))
}

/// Go sorts the keys of a map. It has its own way to write a fraction, so that is unknown here.
fn json(value: &Value) -> Result<serde_json::Value, FuncError> {
    Ok(match value {
        Value::Nil => serde_json::Value::Null,
        Value::Bool(flag) => (*flag).into(),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(json).collect::<Result<_, _>>()?,
        Value::Map(entries) | Value::Object(entries) => {
            let sorted = BTreeMap::from_iter(entries).into_iter();
            serde_json::Value::Object(
                sorted
                    .map(|(key, value)| Ok((key.clone(), json(value)?)))
                    .collect::<Result<_, FuncError>>()?,
            )
        }
        other => other
            .to_string()
            .parse::<i64>()
            .map_err(|_| FuncError::Generic("vend cannot write this value as JSON".into()))?
            .into(),
    })
}

fn is_filled(value: &Value) -> bool {
    match value {
        Value::NoValue | Value::Nil | Value::Function(_) => false,
        Value::Bool(flag) => *flag,
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Map(entries) | Value::Object(entries) => !entries.is_empty(),
        Value::Number(_) => value.to_string().parse() != Ok(0.0),
    }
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
    let [_, text, new] = texts("regexReplaceAll", values)?;
    let pattern = pattern(values)?;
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

/// What `env` and `getenv` read. The engine's functions can take no data of their own, so the
/// command line sets this once.
pub static VARIABLES: OnceLock<Environment> = OnceLock::new();

/// Also gomplate's `getenv`, which takes a default.
fn env(values: &[Value]) -> Result<Value, FuncError> {
    let name = values
        .first()
        .ok_or_else(|| FuncError::AtLeastXArgs("env".into(), 1))?
        .to_string();
    let set = VARIABLES
        .get()
        .and_then(|variables| variables.get(&name))
        .map(str::to_owned);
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
    indent(values).map(|text| format!("\n{text}").into())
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
