//! The engine limits nested blocks, but overflows its stack on deep brackets and long chains of
//! `else if`.

use std::sync::LazyLock;

use regex::Regex;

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
    use super::is_too_deep;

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
}
