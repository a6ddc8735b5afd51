//! Groups findings by their cause, since one line can be at fault in a thousand stacks.

use std::collections::HashSet;

use indexmap::IndexMap;

use super::{Finding, Relevance, Rule};
use crate::model::{ComponentId, Severity};

/// The findings that have one cause: they break one rule, and have one remedy.
pub struct FindingGroup<'a> {
    pub first: &'a Finding,
    pub others: Vec<&'a Finding>,
}

/// What the findings of a group have in common.
#[derive(PartialEq, Eq, Hash)]
struct Common<'a> {
    relevance: Relevance,
    severity: Severity,
    rule: Rule,
    component: Option<&'a ComponentId>,
    hints: &'a [String],
    details: &'a [String],
    /// The shared message. None if the message names a stack, a call or a file, and so differs from
    /// place to place.
    message: Option<&'a str>,
}

impl<'a> Common<'a> {
    fn of(finding: &'a Finding) -> Self {
        let diagnostic = &finding.diagnostic;
        let is_one_of_many =
            finding.stack.is_some() || finding.name.is_some() || finding.rule == Rule::NotSeen;
        Self {
            relevance: finding.relevance,
            severity: diagnostic.severity,
            rule: finding.rule,
            component: finding.component.as_ref(),
            hints: &diagnostic.hints,
            details: match finding.rule {
                // Each instance has addresses of its own, and one `adopt` fixes them all.
                Rule::UnstableState => &[],
                _ => &diagnostic.details,
            },
            message: (!is_one_of_many).then_some(&diagnostic.message),
        }
    }
}

impl<'a> FindingGroup<'a> {
    /// Groups the findings that are neither excepted nor in the baseline, and keeps their order.
    pub fn all(findings: &'a [Finding]) -> Vec<Self> {
        let open = findings.iter().filter(|finding| finding.is_open());
        let place = |finding: &'a Finding| (finding.diagnostic.severity, &finding.stack);
        let with_ignored_lock: HashSet<_> = open
            .clone()
            .filter(|finding| finding.rule == Rule::ProviderLockIgnored)
            .map(place)
            .collect();
        let mut groups: IndexMap<Common<'_>, Self> = IndexMap::new();
        for finding in open {
            // No clone has a lock file that git ignores, and the finding about that says so.
            if finding.rule == Rule::ProviderLockMissing
                && with_ignored_lock.contains(&place(finding))
            {
                continue;
            }
            groups
                .entry(Common::of(finding))
                .and_modify(|group| group.others.push(finding))
                .or_insert(Self {
                    first: finding,
                    others: Vec::new(),
                });
        }
        groups.into_values().collect()
    }

    pub fn places(&self) -> usize {
        1 + self.others.len()
    }
}
