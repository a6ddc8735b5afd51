//! The exceptions in `vend.yaml`, and the search for the exception that covers a finding.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};

use super::{Finding, Rule, Topic};
use crate::model::settings::SETTINGS_FILE;
use crate::model::{ComponentId, RelPath, Result};
use crate::syntax::glob::{Glob, fixed_start};

/// Lets a rule's findings pass where every glob that is given matches.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct CheckException {
    /// The rule's name.
    pub rule: Rule,
    /// A glob of components.
    component: Option<String>,
    /// A glob of stacks.
    stack: Option<String>,
    /// A glob of files.
    file: Option<String>,
    /// Why the exception is needed. The report shows this.
    #[serde(deserialize_with = "reason")]
    pub reason: String,
}

impl CheckException {
    /// An exception to a rule about changes holds only for the change that adds it, unless it names a stack or a
    /// component.
    pub fn is_for_one_change(&self) -> bool {
        self.rule.topic() == Topic::Change && self.stack.is_none() && self.component.is_none()
    }
}

fn reason<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    match Option::<String>::deserialize(deserializer)? {
        Some(text) if !text.trim().is_empty() => Ok(text),
        _ => Err(de::Error::custom("an exception needs a `reason`")),
    }
}

/// A project may have thousands of exceptions and as many findings. Each exception is therefore filed under the
/// longest text that one of its globs starts with, and a finding is compared only with the exceptions that are
/// filed under a start of its own component, stack or file.
#[derive(Clone, Debug, Default)]
pub(super) struct ExceptionIndex(HashMap<String, Vec<Compiled>>);

#[derive(Clone, Debug)]
struct Compiled {
    /// The exception's position in the settings.
    place: usize,
    rule: Rule,
    /// The globs of components, stacks and files, in that order.
    globs: Vec<Option<Glob>>,
}

impl ExceptionIndex {
    pub fn new(exceptions: &[CheckException]) -> Result<Self> {
        let mut index = Self::default();
        for (place, exception) in exceptions.iter().enumerate() {
            let patterns =
                [&exception.component, &exception.stack, &exception.file].map(Option::as_deref);
            let globs: Result<_> = patterns
                .iter()
                .map(|pattern| pattern.map(Glob::new).transpose())
                .collect();
            let globs =
                globs.map_err(|error| error.or_at(Some((&RelPath::new(SETTINGS_FILE)).into())))?;
            let start = patterns
                .into_iter()
                .flatten()
                .map(fixed_start)
                .max_by_key(|start| start.len())
                .unwrap_or_default();
            index.0.entry(start.to_owned()).or_default().push(Compiled {
                place,
                rule: exception.rule,
                globs,
            });
        }
        Ok(index)
    }

    /// The position of the first exception that covers a finding.
    pub fn first_covering(&self, finding: &Finding) -> Option<usize> {
        let values = [
            finding.component.as_ref().map(ComponentId::as_str),
            finding.stack.as_deref(),
            finding
                .diagnostic
                .location
                .as_ref()
                .map(|place| place.file.as_str()),
        ];
        let starts = values
            .into_iter()
            .flatten()
            .flat_map(|value| (1..=value.len()).filter_map(|end| value.get(..end)));
        let covers = |exception: &&Compiled| {
            exception.rule == finding.rule
                && exception.globs.iter().zip(values).all(|(glob, value)| {
                    glob.as_ref()
                        .is_none_or(|glob| value.is_some_and(|value| glob.matches(value)))
                })
        };
        let filed = starts.chain([""]).filter_map(|start| self.0.get(start));
        filed
            .filter_map(|exceptions| exceptions.iter().find(covers))
            .map(|exception| exception.place)
            .min()
    }
}
