//! Sprig's functions: the engine's own, less those that differ from run to run, plus those it
//! lacks.

use gtmpl_ng::helm_functions::HELM_FUNCTIONS;
use gtmpl_ng::{Func, FuncError, Template, Value};

use crate::model::constraint::{Range, semantic};

const UNREPEATABLE: [&str; 5] = ["rand", "gen", "uuid", "shuffle", "htpasswd"];

const ADDED: [(&str, Func); 13] = [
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
    ("all", |values| {
        Ok(values
            .iter()
            .all(gtmpl_ng::helm_functions::value_is_truthy)
            .into())
    }),
    ("any", |values| {
        Ok(values
            .iter()
            .any(gtmpl_ng::helm_functions::value_is_truthy)
            .into())
    }),
    ("regexQuoteMeta", |values| {
        texts("regexQuoteMeta", values)
            .map(|[text]| regex::escape(&text).replace(r"\-", "-").into())
    }),
];

pub fn register(engine: &mut Template) {
    let repeatable = HELM_FUNCTIONS
        .iter()
        .filter(|(name, _)| !UNREPEATABLE.iter().any(|prefix| name.starts_with(prefix)));
    for (name, function) in repeatable.chain(&ADDED) {
        engine.add_func(name, *function);
    }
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
    texts("splitn", values).map(|[separator, most, text]| {
        numbered(pieces(
            &text,
            &separator,
            most.parse().unwrap_or(usize::MAX),
        ))
    })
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
