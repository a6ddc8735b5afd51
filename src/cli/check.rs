//! `vend check`, and its findings as text, JSON, SARIF and GitHub annotations.

use clap::Args;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::Context;
use super::console::Format;
use super::page::{BOLD, CYAN, DIM, GREEN, PLAIN, Page, RED, YELLOW};
use crate::fetch::Network;
use crate::model::diagnostic::Severity;
use crate::model::rule::{Finding, Rule};
use crate::model::text::{count, inert};
use crate::model::{Files, RelPath, Result};
use crate::ops::check;
use crate::workspace::Intent;

/// Check pins, the lock and the history: the CI gate
#[derive(Args)]
#[command(after_help = "Examples:
  vend check
  vend check --base origin/main --format github")]
pub struct Check {
    /// Also judge the change since this commit
    #[arg(long, value_name = "REF")]
    base: Option<String>,
}

impl Check {
    pub(super) fn run(self, context: &Context) -> Result<()> {
        context.in_project(Intent::Read, Network::Offline, |project| {
            let findings = check::run(project, self.base.as_deref())?;
            let (console, prefix) = (&context.console, project.env.prefix());
            console.count(findings.iter().map(|finding| &finding.diagnostic));
            match console.format {
                Format::Sarif => {
                    console.raw(format!("{:#}\n", sarif(&findings, &prefix)).as_bytes())
                }
                Format::Github => console.raw(
                    findings
                        .iter()
                        .map(|finding| annotation(finding, &prefix))
                        .collect::<String>()
                        .as_bytes(),
                ),
                _ => console.answer(&json!({"findings": findings}), |page| {
                    text(&findings, project.files(), page)
                }),
            }
            Ok(())
        })
    }
}

fn level(finding: &Finding) -> &'static str {
    match finding.diagnostic.severity {
        Severity::Error => "error",
        Severity::Warning => "warning",
        Severity::Note => "note",
    }
}

fn text(findings: &[Finding], files: &dyn Files, page: &mut Page) {
    for finding in findings.iter().filter(|finding| finding.excepted.is_none()) {
        let diagnostic = &finding.diagnostic;
        page.put(
            if diagnostic.is_error() { RED } else { YELLOW }.bold(),
            &format!("{}[{}]: ", level(finding), finding.rule.name()),
        )
        .line(BOLD, &diagnostic.message);
        if let Some(place) = &diagnostic.location {
            page.put(CYAN, "  --> ").line(PLAIN, &place.to_string());
            let source = place.line.and_then(|line| {
                Some((
                    line,
                    files
                        .text(&place.file)
                        .ok()??
                        .lines()
                        .nth(line.checked_sub(1)? as usize)?
                        .chars()
                        .take(160)
                        .collect::<String>(),
                ))
            });
            source.into_iter().for_each(|(line, source)| {
                _ = page
                    .put(CYAN, &format!("{line:>5} | "))
                    .line(PLAIN, &crate::model::secret::without_secrets(&source))
            });
        }
        page.advice(diagnostic);
        page.blank();
    }
    let number = |severity| {
        findings
            .iter()
            .filter(|finding| finding.diagnostic.severity == severity)
            .count()
    };
    let (errors, excepted) = (number(Severity::Error), number(Severity::Note));
    page.put(
        if errors == 0 { GREEN } else { RED }.bold(),
        if errors == 0 { "Passed" } else { "Failed" },
    );
    page.put(
        PLAIN,
        &format!(
            ": {}, {}",
            count(errors, "error"),
            count(number(Severity::Warning), "warning")
        ),
    );
    page.line(
        DIM,
        &if excepted == 0 {
            String::new()
        } else {
            format!(", {excepted} excepted in vend.yaml")
        },
    );
}

fn whole_message(finding: &Finding) -> String {
    let diagnostic = &finding.diagnostic;
    let lines = [&diagnostic.message]
        .into_iter()
        .chain(&diagnostic.details)
        .cloned()
        .chain(diagnostic.hints.iter().map(|hint| format!("hint: {hint}")));
    lines
        .map(|line| inert(&line))
        .collect::<Vec<_>>()
        .join("\n")
}

/// Forges want paths from the top of the repository, which `prefix` leads from.
fn annotation(finding: &Finding, prefix: &RelPath) -> String {
    let data = |text: &str| {
        text.replace('%', "%25")
            .replace('\r', "%0D")
            .replace('\n', "%0A")
    };
    let property = |text: &str| data(text).replace(':', "%3A").replace(',', "%2C");
    let place = finding.diagnostic.location.as_ref().map(|place| {
        format!(
            "file={},{}",
            property(prefix.join(place.file.as_str()).as_str()),
            place
                .line
                .map(|line| format!("line={line},"))
                .unwrap_or_default()
        )
    });
    format!(
        "::{} {}title={}::{}\n",
        level(finding).replace("note", "notice"),
        place.unwrap_or_default(),
        finding.rule.name(),
        data(&whole_message(finding))
    )
}

fn sarif(findings: &[Finding], prefix: &RelPath) -> Value {
    const NOT_IN_URI: &AsciiSet = &NON_ALPHANUMERIC
        .remove(b'/')
        .remove(b'-')
        .remove(b'_')
        .remove(b'.');
    let rules: Vec<Value> = Rule::ALL.iter().map(|rule| {
        let level = if rule.default_level() == crate::model::rule::Level::Error { "error" } else { "warning" };
        json!({"id": rule.name(), "shortDescription": {"text": rule.summary()}, "defaultConfiguration": {"level": level}})
    }).collect();
    let result = |finding: &Finding| {
        let locations: Vec<Value> = finding.diagnostic.location.iter().map(|place| {
            let uri = utf8_percent_encode(prefix.join(place.file.as_str()).as_str(), NOT_IN_URI).to_string();
            json!({"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": place.line.unwrap_or(1).max(1)}}})
        }).collect();
        let suppressions: Vec<Value> = finding
            .excepted
            .iter()
            .map(|reason| json!({"kind": "external", "justification": reason}))
            .collect();
        json!({"ruleId": finding.rule.name(), "level": level(finding), "message": {"text": whole_message(finding)}, "locations": locations, "suppressions": suppressions})
    };
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{"tool": {"driver": {"name": "vend", "version": env!("CARGO_PKG_VERSION"), "rules": rules}}, "results": findings.iter().map(result).collect::<Vec<_>>()}],
    })
}
