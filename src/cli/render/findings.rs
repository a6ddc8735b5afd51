//! The findings of `check` as text: one for each cause.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::page::{BOLD, CYAN, DIM, GREEN, PLAIN, Page, RED, YELLOW};
use crate::model::secret::without_secrets;
use crate::model::settings::SETTINGS_FILE;
use crate::model::text::{count, inert, list};
use crate::model::{Files, Location, RelPath, Severity};
use crate::policy::rules::{Finding, FindingGroup, Level, Rule};

/// A minified file is one line, of which only so many characters are quoted.
const LONGEST_QUOTE: usize = 160;
/// How many places of one cause are named after the first.
pub const OTHER_PLACES_SHOWN: usize = 3;

/// Prints the findings, grouped by cause. With `every_place`, each finding is printed by itself,
/// and findings in the baseline appear as notes.
pub fn write(findings: &[Finding], files: &dyn Files, every_place: bool, page: &mut Page) {
    let groups = if every_place {
        let shown = findings.iter().filter(|finding| finding.excepted.is_none());
        let alone = |first| FindingGroup {
            first,
            others: Vec::new(),
        };
        shown.map(alone).collect()
    } else {
        FindingGroup::all(findings)
    };
    for group in &groups {
        write_finding(group.first, files, page);
        write_other_places(group, page);
        page.newline();
    }
    write_verdict(findings, &groups, page);
}

fn write_finding(finding: &Finding, files: &dyn Files, page: &mut Page) {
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
}

fn write_other_places(group: &FindingGroup<'_>, page: &mut Page) {
    if group.others.is_empty() {
        return;
    }
    let places = count(group.others.len(), "more place");
    page.line(BOLD, format!("  The same in {places}:"));
    for other in group.others.iter().take(OTHER_PLACES_SHOWN) {
        let mut words = Vec::from_iter(other.diagnostic.location.as_ref().map(ToString::to_string));
        if words.is_empty() || !other.diagnostic.says_the_same_as(&group.first.diagnostic) {
            words.push(other.diagnostic.message.clone());
        }
        page.line(PLAIN, format!("    {}", words.join(": ")));
    }
    let Some(rest @ [_, ..]) = group.others.get(OTHER_PLACES_SHOWN..) else {
        return;
    };
    // Prod must not hide behind the first few.
    let stacks = list(rest.iter().filter_map(|other| other.stack.as_ref()));
    if !stacks.is_empty() {
        page.line(PLAIN, format!("    and in {stacks}"));
    }
    page.line(DIM, "    `--verbose` shows them all");
}

fn quote(files: &dyn Files, file: &RelPath, line: u32) -> Option<String> {
    let text = files.text(file).ok()??;
    let line = text.lines().nth(line.checked_sub(1)? as usize)?;
    Some(without_secrets(
        &line.chars().take(LONGEST_QUOTE).collect::<String>(),
    ))
}

fn write_verdict(findings: &[Finding], groups: &[FindingGroup<'_>], page: &mut Page) {
    if findings.iter().any(|finding| finding.diagnostic.is_error()) {
        page.put(RED.bold(), "Failed");
    } else if findings.iter().any(|finding| finding.rule.is_doubt()) {
        page.put(YELLOW.bold(), "Passed, but not everything was seen");
    } else {
        page.put(GREEN.bold(), "Passed");
    }
    let errors = tally(groups, Severity::Error, "error");
    let warnings = tally(groups, Severity::Warning, "warning");
    page.put(PLAIN, format!(": {errors}, {warnings}"));
    let excepted = findings.iter().filter(|finding| finding.excepted.is_some());
    if let number @ 1.. = excepted.count() {
        page.put(DIM, format!(", {number} excepted in vend.yaml"));
    }
    let in_baseline = findings.iter().filter(|finding| finding.in_baseline);
    if let number @ 1.. = in_baseline.count() {
        page.put(DIM, format!(", {number} in the baseline"));
    }
    page.newline();
}

/// `2 errors`, or `2 errors in 40 places`.
fn tally(groups: &[FindingGroup<'_>], severity: Severity, noun: &str) -> String {
    let own = groups
        .iter()
        .filter(|group| group.first.diagnostic.severity == severity);
    let causes = own.clone().count();
    let places: usize = own.map(FindingGroup::places).sum();
    if places == causes {
        count(causes, noun)
    } else {
        format!("{} in {places} places", count(causes, noun))
    }
}

pub(super) fn level(finding: &Finding) -> &'static str {
    match finding.diagnostic.severity {
        Severity::Error => "error",
        Severity::Warning => "warning",
        Severity::Note => "note",
    }
}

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

/// The findings as GitHub annotations. `prefix` is the project's folder in the repository, since
/// forges want paths from the repository's top.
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

/// The findings as SARIF, with paths as in [`annotations`]. Findings that are excepted or in the
/// baseline are left out, since GitHub makes an alert even of a suppressed finding.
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
        "help": {"text": rule.example()},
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
