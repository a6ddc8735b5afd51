//! What the settings say of where stacks and pins are.

use regex::Regex;

use super::layout::Pattern;
use crate::model::settings::DeclaredPin;
use crate::model::stage::StageNames;
use crate::model::{Diagnostic, Result};

/// The settings `layout`, `pipeline`, `pins` and `providers`. Past commits are read with today's.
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

    /// How `new` ones would check less. Both sides of a change are read with them, so nothing else
    /// shows that.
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
                "`pipeline` is `{key}`, which is no value of a stack"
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

/// A pin's `match`, in which `^` and `$` go by lines.
pub(super) fn version_pattern(text: &str) -> Result<Regex> {
    match Regex::new(&format!("(?mR){text}")) {
        Ok(pattern) if pattern.captures_len() == 2 => Ok(pattern),
        _ => Diagnostic::error(format!("`{text}` is no regular expression with one group"))
            .hint(r"put the version in brackets, as in `TAG=(\S+)`")
            .fail(),
    }
}
