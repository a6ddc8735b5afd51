//! Lengths of time in settings.

use jiff::SignedDuration;
use schemars::JsonSchema;
use serde::Deserialize;

/// A length of time such as `90s`, `1h30m` or `2d`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "TextOrZero")]
pub struct Period(pub SignedDuration);

impl TryFrom<String> for Period {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let span = if text == "0" {
            Ok(jiff::Span::new())
        } else {
            text.parse::<jiff::Span>()
        };
        let duration =
            span.and_then(|span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()));
        let duration = duration.ok().filter(|duration| !duration.is_negative());
        duration.map(Self).ok_or_else(|| {
            format!("`{text}` is not a length of time such as `90s`, `1h30m` or `2d`")
        })
    }
}

/// YAML reads a bare `0` as a number.
#[derive(JsonSchema)]
#[schemars(inline, extend("type" = ["string", "integer"], "pattern" = "^[+0-9Pp]"))]
#[schemars(extend("minimum" = 0, "maximum" = 0))]
struct TextOrZero;
