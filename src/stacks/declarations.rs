//! The settings that say where stacks and pins are, and the path patterns that those settings use.

use std::sync::{Arc, LazyLock};

use regex::Regex;

use crate::model::memo::Memo;
use crate::model::settings::{DEFAULT_STAGES, DeclaredPin, StageNames};
use crate::model::{Diagnostic, PipelineName, RelPath, Result};

/// The settings `layout`, `pipeline`, `pins` and `providers`. Past commits are read with today's
/// values of these settings.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Declarations<'a> {
    pub layout: &'a [String],
    pub pipeline: Option<&'a str>,
    pub pins: &'a [DeclaredPin],
    pub providers: &'a [String],
}

impl Declarations<'_> {
    pub fn has_pipelines(&self) -> bool {
        let mut patterns = self
            .layout
            .iter()
            .chain(self.pins.iter().map(|pin| &pin.file));
        self.pipeline.is_some() || patterns.any(|pattern| pattern.contains("{pipeline}"))
    }

    /// Lists the ways in which the `new` declarations would check less than these. `check --base`
    /// reads both sides of a change with the new declarations, so no other rule would notice.
    pub fn loosened_by(&self, new: Declarations<'_>) -> Vec<String> {
        let mut loosened = Vec::new();
        let has_other_layout = self.layout != new.layout
            && (new.has_pipelines() || !new.layout.starts_with(self.layout));
        if has_other_layout || self.pipeline != new.pipeline {
            loosened.push("puts stacks in other pipelines or stages".to_owned());
        }
        let pins = self.pins.iter().filter(|pin| !new.pins.contains(pin));
        loosened.extend(
            pins.map(|pin| format!("changes or drops the declared pin of {}", pin.component)),
        );
        let providers = self
            .providers
            .iter()
            .filter(|provider| !new.providers.contains(provider));
        loosened.extend(providers.map(|provider| format!("takes {provider} out of `providers`")));
        loosened
    }

    pub fn validate(&self) -> Result<()> {
        for pattern in self
            .layout
            .iter()
            .chain(self.pins.iter().map(|pin| &pin.file))
        {
            Pattern::new(pattern, &StageNames::default())?;
        }
        if let Some(key) = self.pipeline
            && !key.starts_with("vars.")
            && !key.starts_with("settings.")
        {
            return Diagnostic::error(format!(
                "`pipeline` is `{key}`, which is not a value of a stack"
            ))
            .hint("name one under `vars` or `settings`, such as `vars.tenant`")
            .fail();
        }
        for pin in self.pins {
            if pin.key.is_some() == pin.pattern.is_some() {
                return Diagnostic::error(format!(
                    "the pin of {} needs either `match` or `key`",
                    pin.component
                ))
                .hint("give it one of them")
                .fail();
            }
            pin.pattern.as_deref().map(version_pattern).transpose()?;
        }
        Ok(())
    }
}

/// Compiles a pin's `match` expression. `^` and `$` match at the start and end of each line.
pub(super) fn version_pattern(text: &str) -> Result<Regex> {
    match Regex::new(&format!("(?mR){text}")) {
        Ok(pattern) if pattern.captures_len() == 2 => Ok(pattern),
        _ => Diagnostic::error(format!(
            "`{text}` is not a regular expression with one group"
        ))
        .hint(r"put the version in brackets, as in `TAG=(\S+)`")
        .fail(),
    }
}

/// The patterns by their text and the known stages. Every commit of a history uses the same few patterns.
static COMPILED: LazyLock<Memo<(String, StageNames), Pattern>> = LazyLock::new(Memo::default);

/// A compiled path pattern. A pattern that matches a folder also matches everything below that
/// folder.
#[derive(Clone)]
pub struct Pattern(Arc<Regex>);

/// The stage and pipeline that a pattern extracts from a path.
pub struct Named<'p> {
    pub stage: Option<&'p str>,
    pub pipeline: Option<PipelineName>,
    /// Whether the pattern matched the whole path, and not only a parent folder.
    pub is_whole: bool,
}

impl Pattern {
    pub fn new(text: &str, stages: &StageNames) -> Result<Self> {
        COMPILED.get_or_make(&(text.to_owned(), stages.clone()), || {
            Self::compile(text, stages)
        })
    }

    fn compile(text: &str, stages: &StageNames) -> Result<Self> {
        let segments: Vec<String> = RelPath::new(text.trim_end_matches("/**"))
            .segments()
            .map(|segment| expression(segment, stages))
            .collect();
        let mut whole = segments.concat().trim_end_matches('/').to_owned();
        if text.ends_with("/**") {
            whole.push_str("/.+");
        } else if text.ends_with('*') {
            // A final `*` also matches the file's extension.
            whole.pop();
        }
        let source = format!(r"^{whole}(?<rest>[/.].*)?$");
        let has_unknown = text
            .replace("{stage}", "")
            .replace("{pipeline}", "")
            .contains(['{', '}']);
        match Regex::new(&source) {
            Ok(regex) if !has_unknown => Ok(Self(Arc::new(regex))),
            _ => Diagnostic::error(format!("`{text}` is not a valid pattern of paths"))
                .hint("use `{stage}` and `{pipeline}` once each, and `*` or `**` for the rest")
                .fail(),
        }
    }

    pub fn read<'p>(&self, path: &'p str) -> Option<Named<'p>> {
        let found = self.0.captures(path)?;
        let part = |name| found.name(name).map(|part| part.as_str());
        Some(Named {
            stage: part("stage"),
            pipeline: part("pipeline").map(PipelineName::new),
            is_whole: part("rest").is_none(),
        })
    }
}

/// Translates one segment of a pattern into a regular expression. A `{stage}` that is a whole
/// segment matches any word. A `{stage}` next to other text matches only known stages, or else
/// `load-test` would be read as a stage.
fn expression(segment: &str, stages: &StageNames) -> String {
    if segment == "**" {
        return "(?:[^/]+/)*?".to_owned();
    }
    let spellings = DEFAULT_STAGES
        .into_iter()
        .flatten()
        .copied()
        .filter(|spelling| stages.recognise(spelling).is_some());
    let known: Vec<String> = stages
        .0
        .iter()
        .map(|stage| stage.as_str())
        .chain(spellings)
        .map(regex::escape)
        .collect();
    let stage = if segment.split('.').next() == Some("{stage}") {
        "[^/.]+".to_owned()
    } else {
        format!("(?i:{})", known.join("|"))
    };
    let escaped = regex::escape(segment);
    escaped
        .replace(r"\*", "[^/]*?")
        .replace(r"\{pipeline\}", "(?<pipeline>[^/]+?)")
        .replace(r"\{stage\}", &format!("(?<stage>{stage})"))
        + "/"
}

#[cfg(test)]
mod tests {

    use super::*;
    use crate::model::Stage;

    #[test]
    #[rustfmt::skip]
    fn what_a_path_names() {
        let stages = StageNames(["dev", "pre-prod", "prod"].map(Stage::new).into());
        for (pattern, path, expected) in [
            ("n/{pipeline}-{stage}", "n/pay-api-production/resources", Some("pay-api production")),
            ("n/{pipeline}-{stage}", "n/pay-pre-prod", Some("pay pre-prod")),
            ("n/{pipeline}-{stage}", "n/load-test", None),
            ("n/{pipeline}-{stage}", "n/pay-devices", None),
            ("**/{pipeline}/{stage}.tfvars", "a/b/pay/demo.tfvars", Some("pay demo")),
            ("*/{stage}_{pipeline}", "a/dev_pay/b", Some("pay dev")),
        ] {
            let named = Pattern::new(pattern, &stages).unwrap().read(path);
            let said =
                named.map(|named| format!("{} {}", named.pipeline.unwrap(), named.stage.unwrap()));
            assert_eq!(said.as_deref(), expected, "{path}");
        }
    }
}
