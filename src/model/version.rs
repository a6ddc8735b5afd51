//! Versions are text; some of them also have a number to be ordered by.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::number::{Number, counts_patches};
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

    /// `1.2.0` for `1.2.0+p1`, which is what to pull for a patched version that is yet to be made.
    pub fn before_patches(&self) -> Self {
        match self.0.rsplit_once(['+', '.']) {
            Some((plain, count)) if self.0.contains('+') && counts_patches(count) => {
                Self::new(plain)
            }
            _ => self.clone(),
        }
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
    numbered.sort_by(|a, b| a.0.order(&b.0).then_with(|| a.1.cmp(b.1)));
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
    fn tags_are_ordered_as_their_authors_mean() {
        for order in [
            "1.0.0 1.0.0+9 1.0.0+10",
            "1.0.0-alpha 1.0.0-rc2 1.0.0-rc10 1.0.0 1.0.0-hotfix.9 1.0.0-hotfix.10 1.0.1",
            "1.0.0rc1 1.0.0",
            "1.0.0-build.9 1.0.0-build.10",
            "2024.01.05 2024.01.05-0830 2024.01.05-1030",
            "20240105T083000Z 20240105T103000Z",
            "net@1.9.0 net@1.10.0",
            "route-53-v1.9.0 route-53-v1.10.0",
            "modules/net/v1.9.0 modules/net/v1.10.0",
            "v1.9.0_net v1.10.0_net",
        ] {
            let reversed: Vec<&str> = order.rsplit(' ').collect();
            assert_eq!(sorted(&reversed).unwrap().join(" "), order);
        }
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
