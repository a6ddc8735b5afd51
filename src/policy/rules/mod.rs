//! The rules of `vend check`. The check fails only on things that an edit can fix today, and never
//! on past moves.
//!
//! A rule is a function from [`Facts`] to findings, and a row in the table in `table.rs`.

mod accounting;
pub mod baseline;
mod callers;
mod coverage;
mod exceptions;
mod folders;
mod groups;
mod history;
mod instances;
mod modules;
mod moves;
mod nested;
mod providers;
mod remote_tags;
mod settings;
mod shared_inputs;
mod stages;
mod states;
mod table;
#[cfg(test)]
mod tests;
mod unguarded;
mod versions;

use rayon::prelude::*;
use std::collections::BTreeMap;
use std::sync::OnceLock;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::sources::RemoteSources;
use super::{Candidates, Lockstep};
use crate::history::{Completeness, Ledger, Ledgers, Records};
use crate::manifest::lock::Lock;
use crate::model::files::{IgnoreRules, Past};
use crate::model::settings::NestedModules;
use crate::model::{
    Cause, ComponentId, Diagnostic, Error, Files, Pipeline, RelPath, Result, Severity,
};
use crate::stacks::terraform::Call;
use crate::stacks::{Inputs, Instance, ObstacleKind, Stacks};

pub use self::accounting::{Accounting, Base};
pub use self::coverage::Coverage;
use self::exceptions::{CheckException, ExceptionIndex};
pub use self::groups::FindingGroup;
pub use self::table::{Level, Rule, Topic};

/// Everything that a rule may look at: today's project, its history and settings, and with `--base`
/// the project before the change.
pub struct Facts<'a> {
    pub inputs: Inputs<'a>,
    pub git: &'a dyn IgnoreRules,
    pub stacks: &'a Stacks,
    pub lock: &'a Lock,
    pub past: &'a dyn Past,
    pub sources: &'a dyn RemoteSources,
    pub manifest_warnings: &'a [Diagnostic],
    pub records: &'a Records,
    pub ledgers: &'a Ledgers,
    /// Whether the ledgers had all of git's history to go by.
    pub completeness: Completeness,
    pub pipeline: &'a Pipeline,
    pub settings: &'a CheckSettings,
    pub platforms: &'a [String],
    pub supplied_inputs: &'a [String],
    pub nested_modules: NestedModules,
    /// The folder of the history's Markdown pages. None if the pages are turned off.
    pub pages_dir: Option<RelPath>,
    pub now: Timestamp,
    /// The project before the change that is being checked, if one is.
    pub base: Option<&'a Base<'a>>,
    /// What the change has made of each instance of the base.
    pub accounting: Option<Accounting<'a>>,
}

impl<'a> Facts<'a> {
    /// The rules of lockstep for one ledger. They see only the pinned versions, so a verdict does
    /// not depend on what happens to be vendored.
    fn lockstep<'l>(&'l self, ledger: &'l Ledger) -> Lockstep<'l> {
        Lockstep::new(ledger, self.pipeline, Candidates::default(), self.now)
    }
}

/// How closely a finding is related to the change that is being checked. The most closely related
/// sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Relevance {
    OfTheChange,
    InAnEditedFile,
    OfTheTree,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Finding {
    #[serde(skip)]
    pub relevance: Relevance,
    #[serde(flatten)]
    pub diagnostic: Diagnostic,
    pub rule: Rule,
    pub component: Option<ComponentId>,
    pub stack: Option<String>,
    /// The name of the instance, module call or provider that the finding is about.
    #[serde(skip)]
    pub name: Option<String>,
    /// The pin, constraint or locked version that is at fault.
    #[serde(skip)]
    pub value: Option<String>,
    /// The reason of the exception that covers it.
    pub excepted: Option<String>,
    pub in_baseline: bool,
}

impl Finding {
    pub fn new(rule: Rule, diagnostic: Diagnostic) -> Self {
        let relevance = match rule.topic() {
            Topic::Change => Relevance::OfTheChange,
            Topic::Safety | Topic::Practice => Relevance::OfTheTree,
        };
        Self {
            relevance,
            // A finding is a verdict, even on a move that only had to wait.
            diagnostic: diagnostic.caused_by(Cause::Other),
            rule,
            component: None,
            stack: None,
            name: None,
            value: None,
            excepted: None,
            in_baseline: false,
        }
    }

    /// Whether the finding still counts, which means that neither an exception nor the baseline
    /// covers it.
    pub fn is_open(&self) -> bool {
        self.excepted.is_none() && !self.in_baseline
    }

    /// Marks a finding as caused by the change, although its rule also runs without `--base`.
    fn of_the_change(self) -> Self {
        Self {
            relevance: Relevance::OfTheChange,
            ..self
        }
    }

    fn with_value(self, value: impl ToString) -> Self {
        Self {
            value: Some(value.to_string()),
            ..self
        }
    }

    /// Ties the finding to a call, and to what that pins.
    fn on_call(self, call: &Call) -> Self {
        self.named(&call.name).with_value(call.address_and_pin())
    }

    fn named(self, name: &str) -> Self {
        Self {
            name: Some(name.to_owned()),
            ..self
        }
    }

    /// The finding that says why an instance's pin cannot be moved. None if the pin can be moved.
    pub fn of_obstacle(instance: &Instance) -> Option<Self> {
        let obstacle = instance.obstacle()?;
        let finding = Self::new(obstacle.kind.into(), obstacle.diagnostic.clone()).on(instance);
        Some(Self {
            value: obstacle.written.clone(),
            ..finding
        })
    }

    pub fn of(self, component: &ComponentId) -> Self {
        Self {
            component: Some(component.clone()),
            ..self
        }
    }

    fn in_folder(self, dir: &RelPath) -> Self {
        self.in_stack(&dir.to_string())
    }

    fn in_stack(self, stack: &str) -> Self {
        Self {
            stack: Some(stack.to_owned()),
            ..self
        }
    }

    /// Ties the finding to an instance, and to its pin unless it has a place already.
    pub fn on(self, instance: &Instance) -> Self {
        Self {
            diagnostic: self.diagnostic.or_at(instance.location()),
            component: instance.component.clone(),
            stack: Some(instance.id.stack.to_string()),
            name: Some(instance.id.name.to_string()),
            ..self
        }
    }
}

impl From<ObstacleKind> for Rule {
    fn from(kind: ObstacleKind) -> Self {
        match kind {
            ObstacleKind::NoVersion => Self::UnpinnedModule,
            ObstacleKind::Range => Self::ModuleRange,
            ObstacleKind::Computed => Self::ComputedPin,
            ObstacleKind::MixedVersions => Self::MixedVersions,
            ObstacleKind::Shared => Self::SharedPin,
        }
    }
}

/// The error for a question that a shallow or partial clone cannot answer.
pub fn lacks_history(question: &str) -> Diagnostic {
    Diagnostic::error(format!(
        "this clone is shallow or partial, and lacks the history to check {question}"
    ))
    .hint("deepen it with `git fetch --unshallow`; in CI, set `fetch-depth: 0` or `GIT_DEPTH: 0`")
    .hint("in a clone made with `--filter`, run `git fetch --refetch --no-filter`")
}

/// Runs every rule, and gives each finding the severity that the settings ask for.
pub fn check(facts: &Facts<'_>) -> Result<Vec<Finding>> {
    let by_rule: Vec<_> = table::CHECKS.par_iter().map(|check| check(facts)).collect();
    let mut findings = Error::collect(by_rule)?.concat();
    // A change does not get to silence the finding about its own settings.
    let settings = |finding: &Finding| match facts.base {
        Some(base) if finding.rule == Rule::LoosenedSettings => &base.settings,
        _ => facts.settings,
    };
    findings.retain(|finding| settings(finding).level(finding.rule) != Level::Off);
    for finding in &mut findings {
        settings(finding).weigh(finding)?;
    }
    if let Some(base) = facts.base {
        for finding in findings
            .iter_mut()
            .filter(|finding| finding.diagnostic.is_error())
        {
            finding
                .diagnostic
                .hints
                .extend(base.settings.spent_exception(finding.rule));
        }
        mark_edited_files(&mut findings, base.files, facts.inputs.files);
    }
    findings.sort();
    findings.dedup();
    Ok(findings)
}

fn mark_edited_files(findings: &mut [Finding], base: &dyn Files, now: &dyn Files) {
    let mut known: BTreeMap<RelPath, bool> = BTreeMap::new();
    for finding in findings {
        let Some(place) = &finding.diagnostic.location else {
            continue;
        };
        let is_edited = *known
            .entry(place.file.clone())
            .or_insert_with_key(|file| base.digest(file).ok() != now.digest(file).ok());
        if is_edited {
            finding.relevance = finding.relevance.min(Relevance::InAnEditedFile);
        }
    }
}

/// Gives findings that a command has made by itself the severity that the settings ask for.
pub fn weighed(settings: &CheckSettings, mut findings: Vec<Finding>) -> Result<Vec<Finding>> {
    findings.retain(|finding| settings.level(finding.rule) != Level::Off);
    for finding in &mut findings {
        settings.weigh(finding)?;
    }
    Ok(findings)
}

/// The `check` section of `vend.yaml`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(description = "")]
pub struct CheckSettings {
    /// For any rule: `error`, `warning` or `off`, in place of its own level.
    #[schemars(schema_with = "Rule::levels_schema")]
    rules: BTreeMap<Rule, Level>,
    /// Each entry lets a rule's findings pass, if all of the entry's globs match the finding.
    exceptions: Vec<CheckException>,
    #[serde(skip)]
    index: OnceLock<Result<ExceptionIndex>>,
    /// How many versions a stage may trail the first; no limit by default.
    max_versions_behind: Option<usize>,
    /// How many days a stage may trail the first; no limit by default.
    max_days_behind: Option<usize>,
}

impl CheckSettings {
    /// The settings for one change. An exception that was written for an earlier change, and names no stack
    /// or component, would otherwise excuse every later mistake of its kind.
    pub fn for_change_since(&self, base: &Self) -> Self {
        let mut settings = Self {
            index: OnceLock::new(),
            ..self.clone()
        };
        settings.exceptions.retain(|exception| {
            !exception.is_for_one_change() || !base.exceptions.contains(exception)
        });
        settings
    }

    fn spent_exception(&self, rule: Rule) -> Option<String> {
        let spent = self
            .exceptions
            .iter()
            .find(|exception| exception.rule == rule && exception.is_for_one_change())?;
        Some(format!(
            "the exception \"{}\" names no stack or component, so it held only for the change \
             that added it",
            spent.reason
        ))
    }
    fn level(&self, rule: Rule) -> Level {
        self.rules
            .get(&rule)
            .copied()
            .unwrap_or(rule.default_level())
    }

    fn weigh(&self, finding: &mut Finding) -> Result<()> {
        finding.excepted = self.excuse(finding)?;
        finding.diagnostic.severity = self.severity(finding);
        Ok(())
    }

    /// Whether a finding fails the check under these settings.
    fn is_error(&self, finding: &Finding) -> bool {
        self.level(finding.rule) == Level::Error && matches!(self.excuse(finding), Ok(None))
    }

    /// The reason of the first exception that covers a finding.
    fn excuse(&self, finding: &Finding) -> Result<Option<String>> {
        let index = self
            .index
            .get_or_init(|| ExceptionIndex::new(&self.exceptions));
        let first = index
            .as_ref()
            .map_err(Error::clone)?
            .first_covering(finding);
        Ok(first.map(|index| self.exceptions[index].reason.clone()))
    }

    fn severity(&self, finding: &Finding) -> Severity {
        if finding.excepted.is_some() {
            return Severity::Note;
        }
        let by_level = if self.level(finding.rule) == Level::Error {
            Severity::Error
        } else {
            Severity::Warning
        };
        // A rule may itself find a case to be mild, unless the settings say otherwise.
        if self.rules.contains_key(&finding.rule) {
            by_level
        } else {
            by_level.max(finding.diagnostic.severity)
        }
    }
}
