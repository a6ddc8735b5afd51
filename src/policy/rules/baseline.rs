//! The findings that a team has put off, so that only new ones fail.
//!
//! A finding is known by its rule, by what it is about and by the value at fault, and not by its
//! line or its wording. So it outlasts edits around it and releases of vend, but not a new pin.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Finding, Rule, Topic};
use crate::model::files::has_conflict_markers;
use crate::model::{ComponentId, Diagnostic, Files, Location, RelPath, Result, Severity};

pub const BASELINE_FILE: &str = ".vend/baseline.jsonl";
const FORMAT: u32 = 1;

/// One line of the file, which lets one finding pass.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct BaselineLine {
    format: u32,
    rule: Rule,
    #[serde(skip_serializing_if = "Option::is_none")]
    stack: Option<String>,
    /// The finding's file. It is set only if the finding has no stack or component, since code
    /// often moves between a stack's files.
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<RelPath>,
    #[serde(skip_serializing_if = "Option::is_none")]
    component: Option<ComponentId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<String>,
}

impl BaselineLine {
    fn of(finding: &Finding) -> Self {
        let file = match (
            &finding.stack,
            &finding.component,
            &finding.diagnostic.location,
        ) {
            (None, None, Some(place)) => Some(place.file.clone()),
            _ => None,
        };
        Self {
            format: FORMAT,
            rule: finding.rule,
            stack: finding.stack.clone(),
            file,
            component: finding.component.clone(),
            name: finding.name.clone(),
            value: finding.value.clone(),
        }
    }

    fn parse(text: &str) -> Result<Self, String> {
        let value: serde_json::Value = serde_json::from_str(text)
            .map_err(|error| format!("is not valid JSON, from column {} on", error.column()))?;
        if value["format"].as_u64() > Some(FORMAT.into()) {
            return Err("was written by a newer vend".to_owned());
        }
        serde_json::from_value(value).or(Err("names no finding that this vend knows".to_owned()))
    }
}

/// Whether a baseline can take a finding. It never takes one about a move or a state address.
pub fn can_hold(finding: &Finding) -> bool {
    finding.rule.topic() == Topic::Practice && finding.excepted.is_none()
}

/// The lines of the baseline, each with how many times it appears.
#[derive(Default)]
pub struct Baseline(BTreeMap<BaselineLine, usize>);

impl Baseline {
    pub fn of(findings: &[Finding]) -> Self {
        let mut baseline = Self::default();
        for finding in findings.iter().filter(|finding| can_hold(finding)) {
            baseline.add(BaselineLine::of(finding));
        }
        baseline
    }

    /// Reads the baseline. If there is no file, the baseline is empty.
    pub fn load(files: &dyn Files) -> Result<Self> {
        const REMEDY: &str =
            "restore it from git, or write it again: `vend check --write-baseline`";
        let path = RelPath::new(BASELINE_FILE);
        let text = files.generated_text(&path)?;
        if has_conflict_markers(&text) {
            return Diagnostic::error("the baseline has a merge conflict")
                .at(&path)
                .hint("write it again: `vend check --write-baseline`")
                .fail();
        }
        let mut baseline = Self::default();
        for (line, number) in text.lines().zip(1..) {
            if line.trim().is_empty() {
                continue;
            }
            baseline.add(BaselineLine::parse(line).map_err(|why| {
                Diagnostic::error(format!("a line of the baseline {why}"))
                    .at(Location::line(&path, number))
                    .hint(REMEDY)
            })?);
        }
        Ok(baseline)
    }

    fn add(&mut self, line: BaselineLine) {
        *self.0.entry(line).or_default() += 1;
    }

    /// How many findings the baseline lets pass.
    pub fn size(&self) -> usize {
        self.0.values().sum()
    }

    /// The baseline as the text of its file. The lines are sorted, so that branches merge cleanly.
    pub fn text(&self) -> String {
        let mut text = String::new();
        for (line, times) in &self.0 {
            text += &format!("{}\n", serde_json::json!(line)).repeat(*times);
        }
        text
    }

    /// Marks the findings that the baseline holds as passing, and returns the baseline's lines that
    /// matched no finding.
    pub fn excuse(mut self, findings: &mut [Finding]) -> Self {
        // Of several that are alike, one in an edited file is the likeliest to be new.
        for finding in findings.iter_mut().rev() {
            if can_hold(finding)
                && let Some(left @ 1..) = self.0.get_mut(&BaselineLine::of(finding))
            {
                *left -= 1;
                finding.in_baseline = true;
                finding.diagnostic.severity = Severity::Note;
            }
        }
        self
    }

    /// The rule of each line that `earlier` lacks.
    pub(super) fn added_since(&self, earlier: &Self) -> Vec<Rule> {
        let mut added = Vec::new();
        for (line, times) in &self.0 {
            let before = earlier.0.get(line).copied().unwrap_or(0);
            added.extend(std::iter::repeat_n(line.rule, times.saturating_sub(before)));
        }
        added
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Content;
    use crate::model::files::MemoryFiles;

    fn finding(rule: Rule, name: &str, line: u32) -> Finding {
        let place = Location::line(&RelPath::new("dev/main.tf"), line);
        Finding::new(rule, Diagnostic::error(format!("at {line}")).at(place))
            .in_folder(&RelPath::new("dev"))
            .named(name)
    }

    fn excused(text: &str, findings: &mut [Finding]) -> Vec<bool> {
        let files = MemoryFiles([(RelPath::new(BASELINE_FILE), Content::plain(text))].into());
        Baseline::load(&files).unwrap().excuse(findings);
        findings.iter().map(|finding| finding.in_baseline).collect()
    }

    #[test]
    fn a_line_lets_one_finding_pass_wherever_it_has_moved() {
        let text = Baseline::of(&[finding(Rule::UnboundedProvider, "aws", 1)]).text();
        let mut today = [
            finding(Rule::UnboundedProvider, "aws", 7),
            finding(Rule::UnboundedProvider, "aws", 8),
            finding(Rule::UnboundedProvider, "google", 1),
            finding(Rule::UnconstrainedProvider, "aws", 1),
        ];
        assert_eq!(excused(&text, &mut today), [false, true, false, false]);
    }

    #[test]
    fn not_even_a_line_written_by_hand_excuses_a_move_or_a_state_address() {
        for rule in [
            Rule::SkippedStage,
            Rule::StateChanged,
            Rule::UnstableState,
            Rule::SharedState,
            Rule::LockDrift,
            Rule::Unreadable,
        ] {
            let mut today = [finding(rule, "vpc", 1)];
            assert_eq!(Baseline::of(&today).size(), 0);
            let text = serde_json::json!(BaselineLine::of(&today[0])).to_string();
            assert_eq!(excused(&text, &mut today), [false], "{rule:?}");
        }
    }
}
