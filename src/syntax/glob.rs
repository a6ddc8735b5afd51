//! Matches globs the way Go's doublestar library does, since Atmos uses that library.

use std::sync::{Arc, LazyLock};

use globset::{GlobBuilder, GlobMatcher};

use crate::model::memo::Memo;
use crate::model::{Diagnostic, Files, RelPath, Result};

/// Manifests repeat a few patterns many times, and compiling one costs more than all its matching.
static COMPILED: LazyLock<Memo<String, Glob>> = LazyLock::new(Memo::default);

#[derive(Clone, Debug)]
pub struct Glob(Arc<[GlobMatcher]>);

impl Glob {
    pub fn new(pattern: &str) -> Result<Self> {
        COMPILED.get_or_make(pattern, || Self::compile(pattern))
    }

    fn compile(pattern: &str) -> Result<Self> {
        let mut matchers = Vec::new();
        // In doublestar `a/**` also matches `a` itself.
        for form in std::iter::once(pattern).chain(pattern.strip_suffix("/**")) {
            let glob = GlobBuilder::new(form)
                .literal_separator(true)
                .empty_alternates(true)
                .backslash_escape(true)
                .build()
                .map_err(|error| {
                    Diagnostic::error(format!("`{pattern}` is not a valid glob: {}", error.kind()))
                        .hint("close each `[` and `{`, or escape it with `\\`")
                })?;
            matchers.push(glob.compile_matcher());
        }
        Ok(Self(matchers.into()))
    }

    pub fn all(patterns: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Vec<Self>> {
        patterns
            .into_iter()
            .map(|pattern| Self::new(pattern.as_ref()))
            .collect()
    }

    pub fn matches(&self, path: &str) -> bool {
        self.0.iter().any(|matcher| matcher.is_match(path))
    }
}

pub fn any_match(globs: &[Glob], path: &str) -> bool {
    globs.iter().any(|glob| glob.matches(path))
}

/// Whether a name from the command line matches. The name is compared literally first, because a
/// real name may contain glob characters.
pub fn is_or_matches(pattern: &str, name: &str) -> bool {
    pattern == name || Glob::new(pattern).is_ok_and(|glob| glob.matches(name))
}

/// Whether the values of a flag such as `--stack` take a name. With no values it takes all.
pub fn selects(patterns: &[String], name: &str) -> bool {
    patterns.is_empty() || patterns.iter().any(|pattern| is_or_matches(pattern, name))
}

/// Returns a hint for a pattern that matched nothing, if the likely cause is that `*` does not
/// match `/`.
pub fn hint_about_slashes<'a>(
    pattern: &str,
    mut names: impl Iterator<Item = &'a str>,
) -> Option<String> {
    (pattern.contains('*') && names.any(|name| name.contains('/')))
        .then(|| "`*` stops at a `/`, and `**/` goes through folders".to_owned())
}

/// The text that everything which matches a pattern starts with. For `teams/a/**` that is `teams/a`.
pub fn fixed_start(pattern: &str) -> &str {
    pattern
        .split(['*', '?', '[', '{', '\\'])
        .next()
        .unwrap_or_default()
        .trim_end_matches('/')
}

pub fn is_pattern(text: &str) -> bool {
    text.contains(['*', '?', '[', '{'])
}

/// The files that `pattern` names, a folder's own before its subfolders'.
pub fn expand(files: &dyn Files, pattern: &RelPath) -> Result<Vec<RelPath>> {
    if files.is_file(pattern) {
        return Ok(vec![pattern.clone()]);
    }
    if !is_pattern(pattern.as_str()) {
        return Ok(Vec::new());
    }
    let fixed = pattern
        .ancestors()
        .take_while(|dir| !is_pattern(dir.as_str()))
        .last()
        .unwrap_or_default();
    let depth = if pattern.as_str().contains("**") {
        usize::MAX
    } else {
        pattern.segments().count()
    };
    let glob = Glob::new(pattern.as_str())?;
    let mut found = files.walk(&fixed, &|dir| dir.segments().count() < depth)?;
    found.retain(|path| glob.matches(path.as_str()));
    Ok(found)
}
