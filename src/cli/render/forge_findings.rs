//! The findings of `check` for a forge: GitHub annotations and SARIF. Both have every place.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::findings::level;
use crate::model::settings::SETTINGS_FILE;
use crate::model::text::inert;
use crate::model::{Location, RelPath, Severity};
use crate::policy::rules::{Finding, Level, Rule};

const NOT_IN_URI: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'-')
    .remove(b'_')
    .remove(b'.');

fn whole_message(finding: &Finding) -> String {
    let diagnostic = &finding.diagnostic;
    let mut lines = vec![inert(&diagnostic.message)];
    lines.extend(diagnostic.details.iter().map(|detail| inert(detail)));
    lines.extend(
        diagnostic
            .hints
            .iter()
            .map(|hint| format!("hint: {}", inert(hint))),
    );
    lines.join("\n")
}

/// Forges want paths from the top of the repository, which `prefix` leads from.
pub fn annotations(findings: &[Finding], prefix: &RelPath) -> String {
    findings
        .iter()
        .filter(|finding| !finding.in_baseline)
        .map(|finding| annotation(finding, prefix))
        .collect()
}

fn annotation(finding: &Finding, prefix: &RelPath) -> String {
    let mut properties = Vec::new();
    if let Some(place) = &finding.diagnostic.location {
        let file = escape_annotation(prefix.join(place.file.as_str()).as_str());
        properties.push(format!(
            "file={}",
            file.replace(':', "%3A").replace(',', "%2C")
        ));
        properties.extend(place.line.map(|line| format!("line={line}")));
    }
    properties.push(format!("title={}", finding.rule.name()));
    let command = match finding.diagnostic.severity {
        Severity::Note => "notice",
        _ => level(finding),
    };
    let message = escape_annotation(&whole_message(finding));
    format!("::{command} {}::{message}\n", properties.join(","))
}

fn escape_annotation(text: &str) -> String {
    text.replace('%', "%25")
        .replace('\r', "%0D")
        .replace('\n', "%0A")
}

/// Paths are as in [`annotations`]. Only open findings are given, since GitHub makes an alert even
/// of a suppressed one.
pub fn sarif(findings: &[Finding], prefix: &RelPath) -> Value {
    let rules: Vec<Value> = Rule::ALL.iter().copied().map(sarif_rule).collect();
    let results: Vec<Value> = findings
        .iter()
        .filter(|finding| finding.is_open())
        .map(|finding| sarif_result(finding, prefix))
        .collect();
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {
                "driver": {"name": "vend", "version": env!("CARGO_PKG_VERSION"), "rules": rules},
            },
            "results": results,
        }],
    })
}

fn sarif_rule(rule: Rule) -> Value {
    let level = if rule.default_level() == Level::Error {
        "error"
    } else {
        "warning"
    };
    json!({
        "id": rule.name(),
        "shortDescription": {"text": rule.summary()},
        "defaultConfiguration": {"level": level, "enabled": rule.default_level() != Level::Off},
        "properties": {"tags": [rule.topic()]},
    })
}

fn sarif_result(finding: &Finding, prefix: &RelPath) -> Value {
    // GitHub rejects the whole file for one result with no place.
    let settings = Location {
        file: RelPath::new(SETTINGS_FILE),
        line: None,
    };
    let place = finding.diagnostic.location.as_ref().unwrap_or(&settings);
    json!({
        "ruleId": finding.rule.name(),
        "level": level(finding),
        "message": {"text": whole_message(finding)},
        "locations": [sarif_location(place, prefix)],
        "suppressions": [],
    })
}

fn sarif_location(place: &Location, prefix: &RelPath) -> Value {
    let file = prefix.join(place.file.as_str());
    json!({
        "physicalLocation": {
            "artifactLocation": {"uri": utf8_percent_encode(file.as_str(), NOT_IN_URI).to_string()},
            "region": {"startLine": place.line.unwrap_or(1).max(1)},
        },
    })
}
