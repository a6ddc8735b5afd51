//! The fields that both kinds of manifest share.

use std::time::Duration;

use super::filter::{Algorithm, Filter};
use crate::model::constraint::{Constraints, Range};
use crate::model::diagnostic::Severity;
use crate::model::period::Period;
use crate::model::retry::{Backoff, Retry};
use crate::model::text::did_you_mean;
use crate::model::{Cause, Diagnostic, Result};
use crate::syntax::yaml::Node;

/// Atmos ignores unknown keys, so they only warn; a misspelt filter would otherwise go unnoticed.
pub fn unknown_keys(node: &Node, known: &[&str]) -> Vec<Diagnostic> {
    let mut warnings = Vec::new();
    for (key, value) in node.entries() {
        if known.contains(&key.as_ref()) || key.starts_with("x-") {
            continue;
        }
        let warning = value
            .error(format!("unknown key `{key}` is ignored"))
            .with_severity(Severity::Warning);
        warnings.push(match did_you_mean(key, known.iter().copied()) {
            Some(hint) => warning.hint(hint).caused_by(Cause::MisspeltKey),
            None => warning.hint(format!("the keys here are {}", known.join(", "))),
        });
    }
    warnings
}

pub fn required<'a>(node: &'a Node, key: &str, example: &str) -> Result<&'a Node> {
    let found = node
        .at(&[key])
        .filter(|value| value.as_str().is_none_or(|text| !text.trim().is_empty()));
    found.ok_or_else(|| {
        let slip = crate::model::text::nearest(
            key,
            node.entries()
                .map(|(key, _)| &**key)
                .filter(|other| *other != key),
        );
        let hint = slip.map_or_else(
            || format!("add it, such as `{key}: {example}`"),
            |slip| format!("`{slip}` is not a known key; did you mean `{key}`?"),
        );
        node.error(format!("`{key}` is missing")).hint(hint).into()
    })
}

pub fn filter(node: &Node, algorithm: Algorithm) -> Result<Filter> {
    let filter = Filter {
        algorithm,
        include: node.texts("included_paths")?,
        exclude: node.texts("excluded_paths")?,
    };
    filter
        .compile()
        .map_err(|error| error.or_at(node.location()))?;
    Ok(if filter.is_empty() {
        Filter::default()
    } else {
        filter
    })
}

pub fn constraints(source: &Node) -> Result<Constraints> {
    let Some(node) = source.at(&["constraints"]) else {
        return Ok(Constraints::default());
    };
    let range = node.str_at(&["version"]).map(|text| {
        Range::parse(text).ok_or_else(|| {
            node.error(format!("`{text}` is not a version range"))
                .hint("write one such as `^1.2` or `>=1.2 <2`")
        })
    });
    Ok(Constraints {
        range: range.transpose()?,
        excluded: node.texts("excluded_versions")?,
        no_prereleases: node
            .at(&["no_prereleases"])
            .and_then(Node::as_bool)
            .unwrap_or(false),
    })
}

pub fn retry(source: &Node) -> Result<Retry> {
    let default = Retry::default();
    let Some(node) = source.at(&["retry"]) else {
        return Ok(default);
    };
    let invalid = |key: &str, expected: &str| {
        node.get(key)
            .unwrap_or(node)
            .error(format!("`{key}` must be {expected}"))
            .hint("correct it, or leave it out")
    };
    let number = |key: &str| {
        node.str_at(&[key])
            .map(|text| {
                text.parse::<f64>()
                    .ok()
                    .filter(|number| *number >= 0.0)
                    .ok_or_else(|| invalid(key, "a number"))
            })
            .transpose()
    };
    let duration = |key: &str, default: Duration| -> Result<Duration> {
        let Some(text) = node.str_at(&[key]) else {
            return Ok(default);
        };
        Ok(Period::try_from(text.to_owned())
            .map_err(|_| invalid(key, "a duration such as `2s`"))?
            .0
            .unsigned_abs())
    };
    Ok(Retry {
        // Atmos's default is no limit; the time limit keeps that from hanging.
        max_attempts: number("max_attempts")?.map_or(u32::MAX, |count| count as u32),
        initial_delay: duration("initial_delay", default.initial_delay)?,
        max_delay: duration("max_delay", default.max_delay)?,
        max_elapsed: duration(
            "max_elapsed_time",
            if node.get("max_attempts").is_some() {
                default.max_elapsed
            } else {
                default.max_delay
            },
        )?,
        backoff: match node.str_at(&["backoff_strategy"]) {
            None | Some("constant") => Backoff::Constant,
            Some("linear") => Backoff::Linear,
            Some("exponential") => Backoff::Exponential {
                multiplier: number("multiplier")?.unwrap_or(2.0),
            },
            Some(_) => {
                return invalid("backoff_strategy", "constant, linear or exponential").fail();
            }
        },
        jitter: number("random_jitter")?.unwrap_or(0.0).min(1.0),
    })
}
