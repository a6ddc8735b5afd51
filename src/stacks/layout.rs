//! Patterns of paths that name a stage or a pipeline, such as `namespaces/{pipeline}-{stage}`.

use std::sync::LazyLock;

use regex::Regex;

use crate::model::memo::Memo;
use crate::model::stage::{DEFAULT_STAGES, StageNames};
use crate::model::{Diagnostic, PipelineName, RelPath, Result};

/// Each commit of a history asks for the same few.
static COMPILED: LazyLock<Memo<String, Regex>> = LazyLock::new(Memo::default);

/// A compiled pattern. It also covers all that lies below a path that it matches.
pub struct Pattern(Regex);

/// What a path names.
pub struct Named<'p> {
    pub stage: Option<&'p str>,
    pub pipeline: Option<PipelineName>,
    /// Whether the pattern took the whole path.
    pub is_whole: bool,
}

impl Pattern {
    pub fn new(text: &str, stages: &StageNames) -> Result<Self> {
        let segments: Vec<String> = RelPath::new(text.trim_end_matches("/**"))
            .segments()
            .map(|segment| expression(segment, stages))
            .collect();
        let mut whole = segments.concat().trim_end_matches('/').to_owned();
        if text.ends_with("/**") {
            whole.push_str("/.+");
        } else if text.ends_with('*') {
            // A last `*` takes the file's ending too.
            whole.pop();
        }
        let source = format!(r"^{whole}(?<rest>[/.].*)?$");
        let has_unknown = text
            .replace("{stage}", "")
            .replace("{pipeline}", "")
            .contains(['{', '}']);
        COMPILED
            .get_or_make(&source, || match Regex::new(&source) {
                Ok(regex) if !has_unknown => Ok(regex),
                _ => Diagnostic::error(format!("`{text}` is no pattern of paths"))
                    .hint("use `{stage}` and `{pipeline}` once each, and `*` or `**` for the rest")
                    .fail(),
            })
            .map(Self)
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

/// A stage that fills a name may be any word. Beside other words it must be a known one, or
/// `load-test` would be in a stage.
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
    fn what_a_path_names() {
        let stages = StageNames(["dev", "pre-prod", "prod"].map(Stage::new).into());
        for (pattern, path, expected) in [
            (
                "n/{pipeline}-{stage}",
                "n/pay-api-production/resources",
                Some("pay-api production"),
            ),
            (
                "n/{pipeline}-{stage}",
                "n/pay-pre-prod",
                Some("pay pre-prod"),
            ),
            ("n/{pipeline}-{stage}", "n/load-test", None),
            ("n/{pipeline}-{stage}", "n/pay-devices", None),
            (
                "**/{pipeline}/{stage}.tfvars",
                "a/b/pay/demo.tfvars",
                Some("pay demo"),
            ),
            ("*/{stage}_{pipeline}", "a/dev_pay/b", Some("pay dev")),
        ] {
            let named = Pattern::new(pattern, &stages).unwrap().read(path);
            let said =
                named.map(|named| format!("{} {}", named.pipeline.unwrap(), named.stage.unwrap()));
            assert_eq!(said.as_deref(), expected, "{path}");
        }
    }
}
