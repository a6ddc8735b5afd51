//! `check`: the CI gate. It fails only on what an edit today can mend.

mod change;
mod folders;
mod roots;
mod stages;

use std::collections::BTreeMap;

use super::Project;
use super::survey::Survey;
use crate::history::git_history::GitHistory;
use crate::history::{Ledger, Records};
use crate::model::diagnostic::Severity;
use crate::model::rule::{Finding, Level, Rule};
use crate::model::settings::{CheckException, SETTINGS_FILE};
use crate::model::{Diagnostic, Error, RelPath, Result};
use crate::syntax::glob::Glob;

/// What every rule may look at.
pub(super) struct Subject<'a> {
    pub project: &'a Project<'a>,
    pub survey: &'a Survey<'a>,
    pub records: &'a Records,
    pub past: &'a GitHistory,
    pub ledgers: &'a BTreeMap<String, Ledger>,
}

type Check = fn(&Subject<'_>) -> Result<Vec<Finding>>;

/// The checks that need no base. A new one is a function, listed here, and its names in
/// `model::rule`.
const CHECKS: &[Check] = &[
    stacks,
    folders::pins,
    folders::lock,
    folders::state,
    folders::shared_state,
    stages::standing,
    stages::pages,
    roots::modules,
    roots::providers,
];

pub fn run(project: &Project<'_>, base: Option<&str>) -> Result<Vec<Finding>> {
    let unreadable = |error: Error| {
        Ok(error
            .diagnostics
            .into_iter()
            .map(|problem| Rule::Unreadable.finds(problem))
            .collect())
    };
    let (survey, records) = match project
        .survey()
        .and_then(|survey| Ok((survey, project.records(project.files())?)))
    {
        Ok(read) => read,
        Err(error) => return unreadable(error),
    };
    let past = project.past();
    let subject = Subject {
        project,
        survey: &survey,
        records: &records,
        past: &past,
        ledgers: &project.ledgers(&survey, &records, &past),
    };
    subject.findings(base)
}

impl Subject<'_> {
    pub fn findings(&self, base: Option<&str>) -> Result<Vec<Finding>> {
        let mut findings = Error::collect(
            CHECKS
                .iter()
                .map(|check| check(self))
                .chain(base.map(|base| change::since(self, base))),
        )?
        .concat();
        let settings = &self.project.settings.check;
        let level = |rule: Rule| {
            settings
                .rules
                .get(&rule)
                .copied()
                .unwrap_or(rule.default_level())
        };
        findings.retain(|finding| level(finding.rule) != Level::Off);
        for finding in &mut findings {
            finding.excepted = Error::collect(settings.exceptions.iter().map(|exception| {
                Ok(covers(exception, finding)?.then(|| exception.reason.clone()))
            }))?
            .into_iter()
            .flatten()
            .next();
            let configured = if level(finding.rule) == Level::Error {
                Severity::Error
            } else {
                Severity::Warning
            };
            // A rule may itself find a case to be mild, unless the settings say otherwise.
            let own = if settings.rules.contains_key(&finding.rule) {
                configured
            } else {
                configured.max(finding.diagnostic.severity)
            };
            finding.diagnostic.severity = if finding.excepted.is_some() {
                Severity::Note
            } else {
                own
            };
        }
        findings.sort();
        findings.dedup();
        Ok(findings)
    }
}

fn covers(exception: &CheckException, finding: &Finding) -> Result<bool> {
    let file = finding
        .diagnostic
        .location
        .as_ref()
        .map(|place| place.file.as_str());
    let mut covered = exception.rule == finding.rule;
    for (pattern, value) in [
        (&exception.component, finding.component.as_deref()),
        (&exception.stack, finding.stack.as_deref()),
        (&exception.file, file),
    ] {
        let glob = pattern
            .as_deref()
            .map(Glob::new)
            .transpose()
            .map_err(|error| error.or_at(Some((&RelPath::new(SETTINGS_FILE)).into())))?;
        covered &= glob.is_none_or(|glob| value.is_some_and(|value| glob.matches(value)));
    }
    Ok(covered)
}

fn stacks(subject: &Subject<'_>) -> Result<Vec<Finding>> {
    let problems = subject
        .survey
        .stacks
        .problems
        .iter()
        .chain(&subject.survey.manifests.warnings);
    Ok(problems
        .map(|problem| {
            if problem.is_error() {
                Rule::Unreadable
            } else {
                Rule::IgnoredSetting
            }
            .finds(problem.clone())
        })
        .collect())
}

fn lacks_history(needed_for: &str) -> Finding {
    let hint =
        "deepen it with `git fetch --unshallow`; in CI, set `fetch-depth: 0` or `GIT_DEPTH: 0`";
    Rule::ShallowClone.finds(
        Diagnostic::error(format!(
            "this clone is shallow or partial, and lacks the history to judge {needed_for}"
        ))
        .hint(hint),
    )
}
