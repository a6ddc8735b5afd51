//! What reading the stacks and manifests ran into.

use super::{Facts, Finding, Rule};
use crate::model::Result;

pub fn problems(facts: &Facts<'_>) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for problem in facts.stacks.problems.iter().chain(facts.manifest_warnings) {
        let rule = if problem.is_error() {
            Rule::Unreadable
        } else {
            Rule::IgnoredSetting
        };
        findings.push(Finding::new(rule, problem.clone()));
    }
    Ok(findings)
}
