//! Renders Go templates with Sprig's functions.
//!
//! The template engine overflows its stack on deep brackets and long chains of `else if`, so this
//! module checks the nesting before it parses.

mod functions;
mod sprig;

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use gtmpl_ng::{Context, Limits};
use regex::{Captures, Regex};

pub use self::sprig::VARIABLES;
use super::yaml::{Node, Value};
use crate::model::Diagnostic;
use crate::model::memo::Memo;

/// What Go prints for a value that is missing.
pub const NO_VALUE: &str = "<no value>";
const MAX_OUTPUT_BYTES: usize = 16 << 20;
const MAX_RENDER_TIME: Duration = Duration::from_secs(10);

/// A template, or why its text is none.
type Parsed = Result<Arc<Template>, TemplateError>;

/// Parsing starts a thread, so each distinct text is parsed once.
static PARSED: LazyLock<Memo<String, Parsed>> = LazyLock::new(Memo::default);

/// What happens when a template reads a field that the data lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MissingKey {
    Fail,
    /// Prints `<no value>`, as Go does.
    Ignore,
}

#[derive(Clone, Debug)]
pub struct TemplateError {
    pub reason: String,
    /// The line within the template.
    pub line: Option<u32>,
    pub missing_field: Option<String>,
}

impl TemplateError {
    /// Wraps an error of the engine. The engine's message for a missing field includes the data,
    /// which may hold secrets, so only the field's name is kept.
    fn new(error: &dyn std::fmt::Display) -> Self {
        static PLACE: LazyLock<Option<Regex>> =
            LazyLock::new(|| Regex::new(r"^template: [^:]*:(\d+):\d+:\d+:\s*(.*)").ok());
        let text = error.to_string();
        let parts = PLACE.as_ref().and_then(|place| place.captures(&text));
        let line = parts.as_ref().and_then(|parts| parts[1].parse().ok());
        let missing_field = text
            .split_once("no field `")
            .and_then(|(_, rest)| rest.split('`').next())
            .map(str::to_owned);
        let reason = match (&missing_field, &parts) {
            (Some(field), _) => format!("unknown field `.{field}`"),
            (None, Some(parts)) => parts[2].to_owned(),
            (None, None) => text.clone(),
        };
        Self {
            reason,
            line,
            missing_field,
        }
    }

    pub fn diagnostic(&self) -> Diagnostic {
        Diagnostic::error(format!("cannot render the template: {}", self.reason))
    }
}

pub fn has_actions(text: &str) -> bool {
    text.contains("{{")
}

/// Rewrites a template with other delimiters to use the usual ones.
pub fn with_default_delimiters(text: &str, left: &str, right: &str) -> String {
    let literal = |text: &str| text.replace("{{", "{{`{{`}}");
    let mut pieces = text.split(left);
    let mut out = literal(pieces.next().unwrap_or_default());
    for piece in pieces {
        match piece.split_once(right) {
            Some((action, rest)) => out.push_str(&format!("{{{{{action}}}}}{}", literal(rest))),
            None => out.push_str(&format!("{{{{{piece}")),
        }
    }
    out
}

pub struct Template {
    engine: gtmpl_ng::Template,
    fields: Vec<Vec<String>>,
    uses_sprig: bool,
}

impl Template {
    pub fn parse(text: &str) -> Parsed {
        if let Some(parsed) = PARSED.get(text) {
            return parsed;
        }
        if is_too_deep(text) {
            return Err(TemplateError::new(&format!(
                "brackets or `else if` nest more than {MAX_NESTING} deep"
            )));
        }
        let mut engine = gtmpl_ng::Template::with_limits(
            Limits::DEFAULT
                .with_output_bytes(MAX_OUTPUT_BYTES)
                .with_deadline(MAX_RENDER_TIME),
        );
        functions::register(&mut engine);
        let parsed = match engine.parse(&*with_raw_strings_escaped(text)) {
            Ok(()) => Ok(Arc::new(Self {
                engine,
                fields: fields(text),
                uses_sprig: gtmpl_ng::Template::default().parse(text).is_err(),
            })),
            Err(error) => Err(TemplateError::new(&error)),
        };
        PARSED.insert(text.to_owned(), parsed.clone());
        parsed
    }

    /// Lists every chain of fields that the template may read, such as `["vars", "stage"]`. An
    /// empty chain means that the template may read all the data.
    pub fn fields(&self) -> impl Iterator<Item = Vec<&str>> {
        self.fields
            .iter()
            .map(|chain| chain.iter().map(String::as_str).collect())
    }

    pub fn uses_sprig(&self) -> bool {
        self.uses_sprig
    }

    pub fn render(&self, data: &Node, missing: MissingKey) -> Result<String, TemplateError> {
        self.engine
            .render(&Context::from(convert(data, missing)))
            .map_err(|error| TemplateError::new(&error))
    }
}

pub fn render(text: &str, data: &Node, missing: MissingKey) -> Result<String, TemplateError> {
    if has_actions(text) {
        Template::parse(text)?.render(data, missing)
    } else {
        Ok(text.to_owned())
    }
}

/// Doubles the backslashes in raw strings, because the engine wrongly treats them as escapes.
fn with_raw_strings_escaped(text: &str) -> Cow<'_, str> {
    static PATTERNS: LazyLock<Option<[Regex; 2]>> = LazyLock::new(|| {
        Some([
            Regex::new(r"(?s)\{\{.*?\}\}").ok()?,
            Regex::new(r#""(?:\\.|[^"\\])*"|`[^`]*`"#).ok()?,
        ])
    });
    let Some([action, string]) = &*PATTERNS else {
        return text.into();
    };
    let escape = |found: &Captures<'_>| {
        if found[0].starts_with('`') {
            found[0].replace('\\', r"\\")
        } else {
            found[0].to_owned()
        }
    };
    action.replace_all(text, |found: &Captures<'_>| {
        string.replace_all(&found[0], escape).into_owned()
    })
}

/// Finds the field chains in a template's text. The result may include chains that the template
/// does not read, but never misses one.
fn fields(text: &str) -> Vec<Vec<String>> {
    let in_word = |c: char| c.is_alphanumeric() || "_.$".contains(c);
    let actions = text.split_once("{{").map_or("", |(_, rest)| rest);
    let words = actions.split(|c| !in_word(c)).map(|word| {
        word.strip_prefix('$')
            .filter(|rest| rest.starts_with('.'))
            .unwrap_or(word)
    });
    let mut chains: Vec<Vec<String>> = words
        .filter(|word| word.starts_with('.') || *word == "$")
        .map(|word| {
            word.split(['.', '$'])
                .filter(|name| !name.is_empty())
                .map(str::to_owned)
                .collect()
        })
        .collect();
    chains.sort();
    chains.dedup_by(|longer, shorter| longer.starts_with(shorter));
    chains
}

fn convert(node: &Node, missing: MissingKey) -> gtmpl_ng::Value {
    use gtmpl_ng::Value as Go;
    match (node.value(), node.tag()) {
        (Value::Null, _) => Go::Nil,
        (Value::Scalar { text, .. }, Some(tag)) => Go::String(format!("{tag} {text}")),
        (Value::Scalar { text, plain: true }, None)
            if text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) =>
        {
            typed(text).unwrap_or_else(|| Go::String(text.to_string()))
        }
        (Value::Scalar { text, .. }, None) => node
            .as_bool()
            .map_or_else(|| Go::String(text.to_string()), Go::Bool),
        (Value::List(items), _) => {
            Go::Array(items.iter().map(|item| convert(item, missing)).collect())
        }
        (Value::Map(map), _) => {
            let entries = map
                .iter()
                .map(|(key, value)| (key.to_string(), convert(value, missing)))
                .collect();
            // The engine's objects refuse an unknown field; its maps do not.
            if missing == MissingKey::Fail {
                Go::Object(entries)
            } else {
                Go::Map(entries)
            }
        }
    }
}

/// The number or date that Go's YAML reader makes of plain text.
fn typed(text: &str) -> Option<gtmpl_ng::Value> {
    if text.len() == "YYYY-MM-DD".len() && text.parse::<jiff::civil::Date>().is_ok() {
        // Go has a type of its own for this, so all that is made from it must count as unknown.
        return Some(gtmpl_ng::Value::Array(vec![gtmpl_ng::Value::NoValue]));
    }
    let bare = text.replace('_', "");
    let unsigned = bare.trim_start_matches(['+', '-']);
    let sign = &bare[..bare.len() - unsigned.len()];
    let (digits, radix) = match unsigned.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (digits, 16),
        Some(("0o" | "0O", digits)) => (digits, 8),
        Some(("0b" | "0B", digits)) => (digits, 2),
        _ => (unsigned, if unsigned.starts_with('0') { 8 } else { 10 }),
    };
    if let Ok(whole) = i64::from_str_radix(&format!("{sign}{digits}"), radix) {
        return Some(whole.into());
    }
    let number = bare
        .parse::<f64>()
        .ok()
        .filter(|number| number.is_finite())?;
    Some(gtmpl_ng::Value::Number(gtmpl_ng::Number::float(number)))
}

pub const MAX_NESTING: usize = 100;

/// What matters within an action. Strings and comments are matched so that they are passed over.
static TOKEN: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r#"(?s)"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|`[^`]*`|/\*.*?\*/|\}\}|[()]|[.$\w]+"#)
        .ok()
});

pub fn is_too_deep(text: &str) -> bool {
    if text.matches('(').count() + text.matches("else").count() <= MAX_NESTING {
        return false;
    }
    let Some(token) = &*TOKEN else { return true };
    // The depth to return to at each open block's `end`.
    let mut blocks = Vec::new();
    let mut depth = 0;
    let mut rest = text;
    while let Some((_, action)) = rest.split_once("{{") {
        let mut brackets = 0_usize;
        let mut previous = "";
        rest = "";
        for found in token.find_iter(action) {
            match (previous, found.as_str()) {
                (_, "}}") => {
                    rest = &action[found.end()..];
                    break;
                }
                (_, "(") => brackets += 1,
                (_, ")") => brackets = brackets.saturating_sub(1),
                ("else", "if" | "with") => depth += 1,
                (_, "if" | "with" | "range" | "define" | "block") => blocks.push(depth),
                (_, "end") => depth = blocks.pop().unwrap_or(0),
                _ => {}
            }
            if depth + brackets > MAX_NESTING {
                return true;
            }
            previous = found.as_str();
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::{is_too_deep, *};

    #[test]
    fn only_real_nesting_counts() {
        assert!(!is_too_deep(
            &r#"( {{ if (f "(") }}{{ else if .end }}{{ end }}"#.repeat(500)
        ));
        assert!(is_too_deep(&format!("{{{{ {}", r#"(f ")}}" "#.repeat(500))));
        assert!(is_too_deep(
            &"{{ else if 1 }}{{ if 1 }}{{ end }}".repeat(500)
        ));
    }

    /// The data, as YAML, and the templates that were rendered with it.
    #[derive(serde::Deserialize)]
    struct Table {
        data: String,
        rows: Vec<Row>,
    }

    /// A template, and its text where a missing key is ignored and where that fails. None for an error.
    #[derive(serde::Deserialize)]
    struct Row(String, Option<String>, Option<String>);

    fn render(text: &str, data: &Node, missing: MissingKey) -> Option<String> {
        let rendered = Template::parse(text).ok()?.render(data, missing).ok()?;
        (!rendered.contains(NO_VALUE)).then_some(rendered)
    }

    #[test]
    fn a_template_gives_what_go_gives_or_is_unknown() {
        let table: Table =
            serde_json::from_str(include_str!("../../../tests/data/templates.json")).unwrap();
        let data = Node::parse(&crate::model::RelPath::root(), &table.data).unwrap();
        let mut wrong = Vec::new();
        let mut known = Vec::new();
        for Row(text, lenient, strict) in &table.rows {
            for (missing, expected) in [(MissingKey::Ignore, lenient), (MissingKey::Fail, strict)] {
                match render(text, &data, missing) {
                    None => {}
                    rendered if rendered != *expected => wrong.push(format!(
                        "{text} {missing:?}: {rendered:?}, not {expected:?}"
                    )),
                    Some(_) if missing == MissingKey::Fail => known.push(text),
                    Some(_) => {}
                }
            }
        }
        // The environment's functions give what the machine has.
        for (name, _) in functions::FUNCTIONS
            .iter()
            .copied()
            .filter(|(name, _)| !name.ends_with("env"))
        {
            let calls = known
                .iter()
                .filter(|text| text.split([' ', '(']).any(|word| word == name));
            if calls.count() < 3 {
                wrong.push(format!("`{name}` is held to too few inputs"));
            }
        }
        assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    }
}
