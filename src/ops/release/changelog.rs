//! A release's entry in its changelog.

use crate::interface::change::Bump;
use crate::model::{Diagnostic, Files, RelPath, Result, Version};

/// Whether the entry is as it must be, and its text.
pub fn entry(
    files: &dyn Files,
    dir: &RelPath,
    version: &Version,
    tag: &str,
    bump: Bump,
) -> (Result<()>, Option<String>) {
    let path = [dir, &RelPath::root()]
        .map(|dir| dir.join("CHANGELOG.md"))
        .into_iter()
        .find(|path| files.is_file(path))
        .unwrap_or_else(|| dir.join("CHANGELOG.md"));
    let text = files.text(&path).ok().flatten().unwrap_or_default();
    let level = |line: &str| line.chars().take_while(|c| *c == '#').count();
    let bare = version
        .as_str()
        .rsplit('/')
        .next()
        .unwrap_or_default()
        .trim_start_matches('v');
    let names_it = |line: &&str| {
        level(line) > 0
            && line
                .split([' ', '[', ']', '(', ')', ':', '#'])
                .any(|word| word.trim_start_matches('v') == bare || word == tag)
    };
    let mut lines = text.lines().skip_while(|line| !names_it(line));
    let body: Option<Vec<&str>> = lines.next().map(|heading| {
        lines
            .take_while(|line| level(line) == 0 || level(line) > level(heading))
            .collect()
    });
    let Some(body) = body.filter(|body| body.iter().any(|line| !line.trim().is_empty())) else {
        return (
            Diagnostic::error(format!("the changelog has no entry for {bare}"))
                .at(&path)
                .hint(format!(
                    "add a `## {bare}` section that covers the commits listed here"
                ))
                .fail(),
            None,
        );
    };
    let has_migration = body.iter().any(|line| {
        (line.starts_with('#') || line.starts_with("**")) && line.to_lowercase().contains("migrat")
    });
    let lacking = Diagnostic::error(format!(
        "{bare} breaks its callers, and its entry has no Migration section"
    ))
    .at(&path)
    .hint("add `### Migration`, with the steps to take");
    (
        if bump == Bump::Major && !has_migration {
            lacking.fail()
        } else {
            Ok(())
        },
        Some(body.join("\n").trim().to_owned()),
    )
}
