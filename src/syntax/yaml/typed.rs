//! Reads and writes YAML files with a fixed schema. This is the only module that uses serde_yaml,
//! which is archived and may need replacing.

use regex::Regex;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::model::text::did_you_mean;
use crate::model::{Diagnostic, Location, RelPath, Result};

pub fn parse<T: DeserializeOwned>(path: &RelPath, text: &str) -> Result<T> {
    // serde_yaml's time grows with the square of the depth of brackets. vend's own parser has a limit on that depth.
    if text
        .bytes()
        .filter(|byte| b"[{".contains(byte))
        .nth(super::node::MAX_NESTING)
        .is_some()
    {
        super::cst::parse(path, text)?;
    }
    serde_yaml::from_str(text).map_err(|error| {
        let full = error.to_string();
        let message = full.split(" at line ").next().unwrap_or(&full);
        let place = Location {
            file: path.clone(),
            line: error.location().map(|at| at.line() as u32),
        };
        // Serde words it as: unknown field `x`, expected one of `a`, `b`.
        let mut quoted = message.split('`').skip(1).step_by(2);
        let suggestion = match quoted.next() {
            Some(wanted) if message.contains("unknown ") => did_you_mean(wanted, quoted),
            _ => None,
        };
        Diagnostic::error(in_plain_words(message))
            .at(place)
            .hints(suggestion.or_else(|| super::cst::stray_character(text)))
            .into()
    })
}

/// What serde calls things, and what someone who writes YAML calls them.
const WORDS: [(&str, &str); 13] = [
    (r"\b(unknown|missing|duplicate) field\b", "$1 key"),
    (r"\bunknown variant\b", "unknown value"),
    (r"\binvalid type: unit value\b", "found nothing"),
    (r"\binvalid (type|value): sequence\b", "found a list"),
    (r"\binvalid (type|value): map\b", "found a map"),
    (r"\binvalid (type|value): enum\b", "found a tag"),
    (
        r"\binvalid (type|value): (string|integer|boolean|floating point) ",
        "found ",
    ),
    (r"expected (tuple )?struct \w+.*$", "expected a map"),
    (r"expected [ui](size|\d+)$", "expected a whole number"),
    (r"expected a sequence$", "expected a list"),
    (r"expected a boolean$", "expected true or false"),
    (
        r"expected (a string|(field|variant) identifier)$",
        "expected text",
    ),
    (
        r"expected (enum \w+|a YAML tag starting with '!')$",
        "expected one word",
    ),
];

fn in_plain_words(message: &str) -> String {
    let mut message = message.to_owned();
    for (pattern, plain) in WORDS {
        if let Ok(pattern) = Regex::new(pattern) {
            message = pattern.replace(&message, plain).into_owned();
        }
    }
    message
}

pub fn print<T: Serialize>(value: &T) -> Result<String> {
    serde_yaml::to_string(value)
        .map_err(|error| Diagnostic::error(format!("cannot write YAML: {error}")).into())
}
