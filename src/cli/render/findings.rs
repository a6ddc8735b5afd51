//! The findings of `check` as text, GitHub annotations and SARIF.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::page::{BOLD, CYAN, DIM, GREEN, PLAIN, Page, RED, YELLOW};
use crate::model::secret::without_secrets;
use crate::model::settings::SETTINGS_FILE;
use crate::model::text::{count, inert};
use crate::model::{Files, Location, RelPath, Severity};
use crate::policy::rules::{Finding, Level, Rule};

/// A minified file is one line, of which only so many characters are quoted.
const LONGEST_QUOTE: usize = 160;
const NOT_IN_URI: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'-')
    .remove(b'_')
    .remove(b'.');

pub fn write(findings: &[Finding], files: &dyn Files, page: &mut Page) {
    for finding in findings.iter().filter(|finding| finding.excepted.is_none()) {
        let diagnostic = &finding.diagnostic;
        let colour = if diagnostic.is_error() { RED } else { YELLOW };
        page.put(
            colour.bold(),
            format!("{}[{}]: ", level(finding), finding.rule.name()),
        );
        page.line(BOLD, &diagnostic.message);
        if let Some(place) = &diagnostic.location {
            page.put(CYAN, "  --> ").line(PLAIN, place);
            if let Some(number) = place.line
                && let Some(text) = quote(files, &place.file, number)
            {
                page.put(CYAN, format!("{number:>5} | ")).line(PLAIN, text);
            }
        }
        page.details_and_hints(diagnostic);
        page.newline();
    }
    write_verdict(findings, page);
}

fn quote(files: &dyn Files, file: &RelPath, line: u32) -> Option<String> {
    let text = files.text(file).ok()??;
    let line = text.lines().nth(line.checked_sub(1)? as usize)?;
    Some(without_secrets(
        &line.chars().take(LONGEST_QUOTE).collect::<String>(),
    ))
}

fn write_verdict(findings: &[Finding], page: &mut Page) {
    let number_of = |severity| {
        findings
            .iter()
            .filter(|finding| finding.diagnostic.severity == severity)
            .count()
    };
    let errors = number_of(Severity::Error);
    let warnings = number_of(Severity::Warning);
    let excepted = number_of(Severity::Note);
    let has_seen_all = findings.iter().all(|finding| {
        !matches!(
            finding.rule,
            Rule::NotSeen | Rule::Unreadable | Rule::ShallowClone
        )
    });
    if errors == 0 && has_seen_all {
        page.put(GREEN.bold(), "Passed");
    } else if errors == 0 {
        page.put(YELLOW.bold(), "Passed, but not everything was seen");
    } else {
        page.put(RED.bold(), "Failed");
    }
    page.put(
        PLAIN,
        format!(
            ": {}, {}",
            count(errors, "error"),
            count(warnings, "warning")
        ),
    );
    if excepted > 0 {
        page.put(DIM, format!(", {excepted} excepted in vend.yaml"));
    }
    page.newline();
}

fn level(finding: &Finding) -> &'static str {
    match finding.diagnostic.severity {
        Severity::Error => "error",
        Severity::Warning => "warning",
        Severity::Note => "note",
    }
}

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

/// Paths are as in [`annotations`]. Excepted findings are left out, since GitHub makes an alert even
/// of a suppressed one.
pub fn sarif(findings: &[Finding], prefix: &RelPath) -> Value {
    let rules: Vec<Value> = Rule::ALL.iter().copied().map(sarif_rule).collect();
    let results: Vec<Value> = findings
        .iter()
        .filter(|finding| finding.excepted.is_none())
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
