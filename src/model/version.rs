//! Versions are text; some of them also have a number to be ordered by.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use semver::Prerelease;
use serde::{Deserialize, Serialize};

use super::{Diagnostic, Result};

/// A version exactly as written. `Ord` is by text, for maps; see [`Number`] for age.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Version(Arc<str>);

impl Version {
    pub fn new(text: &str) -> Self {
        Self(text.into())
    }

    /// A version that is safe in a path, a git argument and a YAML or HCL edit.
    pub fn checked(text: &str) -> Result<Self> {
        let safe = text
            .chars()
            .all(|c| c.is_alphanumeric() || "._+-/:@".contains(c))
            && text
                .split('/')
                .all(|part| part.starts_with(|c: char| c.is_alphanumeric() || c == '_'))
            && !text.contains("..");
        if safe {
            return Ok(Self::new(text));
        }
        Diagnostic::error(format!("{text:?} cannot be a version"))
            .hint(
                "a version starts with a letter or digit, and holds only those and `. _ + - / : \
                 @`, without `..`",
            )
            .fail()
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether this names an image by its content, rather than by a tag.
    pub fn is_digest(&self) -> bool {
        self.0.starts_with("sha256:")
    }

    pub fn number(&self) -> Option<Number> {
        Number::parse(&self.0)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// Whether text could be an abbreviated or full commit id.
pub fn is_commit_like(text: &str) -> bool {
    (7..=40).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// The number in `v1.2.3`, `1.10`, `2024.01.05`, `2.0.0-rc.1` or `net-7`.
#[derive(Clone, Debug)]
pub struct Number {
    /// What stands before the digits, less a `v`. Only numbers of one series compare.
    pub series: String,
    pub parts: Vec<u64>,
    pub pre: Prerelease,
}

impl Number {
    pub fn parse(text: &str) -> Option<Self> {
        if is_commit_like(text) && !text.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let starts =
            std::iter::once(0).chain(text.match_indices(['-', '/', '_']).map(|(at, _)| at + 1));
        starts
            .into_iter()
            .find_map(|start| Self::bare(&text[start..], &text[..start]))
    }

    fn bare(text: &str, series: &str) -> Option<Self> {
        let text = text.strip_prefix(['v', 'V']).unwrap_or(text);
        let text = text.split_once('+').map_or(text, |(number, _build)| number);
        // A date such as 2024-01-05 is three numbers, not a prerelease of 2024.
        let dashed = !text.contains('.') && text.split('-').all(|part| part.parse::<u64>().is_ok());
        let (digits, pre) = match text.split_once('-') {
            Some(halves) if !dashed => halves,
            _ => (text, ""),
        };
        let parts = digits
            .split(['.', '-'])
            .map(|part| part.parse().ok())
            .collect::<Option<_>>()?;
        Some(Self {
            series: series.to_owned(),
            parts,
            pre: Prerelease::new(pre).ok()?,
        })
    }

    pub fn part(&self, index: usize) -> u64 {
        self.parts.get(index).copied().unwrap_or(0)
    }

    pub fn compare(&self, other: &Self) -> Ordering {
        let width = self.parts.len().max(other.parts.len());
        let by_parts = (0..width)
            .map(|index| self.part(index))
            .cmp((0..width).map(|index| other.part(index)));
        by_parts.then_with(|| self.pre.cmp(&other.pre))
    }
}

/// The versions from oldest to newest, if all have numbers of one series.
pub fn sort_by_number<'a>(versions: impl IntoIterator<Item = &'a Version>) -> Option<Vec<Version>> {
    let mut numbered: Vec<(Number, &Version)> = versions
        .into_iter()
        .map(|version| Some((version.number()?, version)))
        .collect::<Option<_>>()?;
    if numbered
        .windows(2)
        .any(|pair| pair[0].0.series != pair[1].0.series)
    {
        return None;
    }
    numbered.sort_by(|a, b| a.0.compare(&b.0).then_with(|| a.1.cmp(b.1)));
    numbered.dedup_by(|a, b| a.1 == b.1);
    Some(
        numbered
            .into_iter()
            .map(|(_, version)| version.clone())
            .collect(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sorted(texts: &[&str]) -> Option<Vec<String>> {
        let versions: Vec<_> = texts.iter().map(|text| Version::new(text)).collect();
        sort_by_number(&versions).map(|sorted| sorted.iter().map(Version::to_string).collect())
    }

    #[test]
    fn numbers_order_by_value_whatever_their_spelling() {
        assert_eq!(
            sorted(&["1.10", "v2", "v1.9.0", "2.0.0-rc.1"]).unwrap(),
            ["v1.9.0", "1.10", "2.0.0-rc.1", "v2"]
        );
        assert_eq!(
            sorted(&["2024.10.01", "2024.02.05"]).unwrap(),
            ["2024.02.05", "2024.10.01"]
        );
        assert_eq!(
            sorted(&["2024-10-01", "2024-02-05"]).unwrap(),
            ["2024-02-05", "2024-10-01"]
        );
        assert_eq!(
            sorted(&["tf-up-10", "tf-up-5"]).unwrap(),
            ["tf-up-5", "tf-up-10"]
        );
    }

    #[test]
    fn names_commits_and_mixed_series_have_no_order() {
        for texts in [["main", "v1"], ["1a2b3c4", "2a2b3c4"], ["net-1", "db-2"]] {
            assert_eq!(sorted(&texts), None, "{texts:?}");
        }
    }

    #[test]
    fn unsafe_text_is_no_version() {
        for text in [
            "", "../x", "a/../b", "-x", "a b", "a\nb", "a\"", "/a", "a/", ".git", "a/.git", "a#b",
            "a&b",
        ] {
            assert!(Version::checked(text).is_err(), "{text:?}");
        }
        assert!(Version::checked("release/v1.2.3+b.4").is_ok());
    }
}
