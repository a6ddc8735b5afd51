//! Versions are text; some of them also have a number to be ordered by.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use semver::Prerelease;
use serde::{Deserialize, Serialize};

use super::{Diagnostic, Result};

/// The ways in which git lets a tag be named in full.
const TAG_PREFIXES: [&str; 2] = ["refs/tags/", "tags/"];

/// A version exactly as it is written, such as `v1.2.0`, `main` or a commit id.
///
/// `v1`, `tags/v1` and `refs/tags/v1` are equal, since they name the same tag. `Ord` compares the
/// text and is only for maps. To tell which version is newer, use [`Number`], or `policy::order`
/// for the versions of a component.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Version(Arc<str>);

impl PartialEq for Version {
    fn eq(&self, other: &Self) -> bool {
        self.tag() == other.tag()
    }
}

impl Eq for Version {}

impl Ord for Version {
    fn cmp(&self, other: &Self) -> Ordering {
        self.tag().cmp(other.tag())
    }
}

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl std::hash::Hash for Version {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.tag().hash(state);
    }
}

/// A git ref without `refs/tags/` or `tags/`.
pub fn without_tag_prefix(name: &str) -> &str {
    TAG_PREFIXES
        .iter()
        .find_map(|prefix| name.strip_prefix(prefix))
        .unwrap_or(name)
}

impl Version {
    pub fn new(text: &str) -> Self {
        Self(text.into())
    }

    /// Parses a version, and refuses any text that would be unsafe in a path, a git argument or a
    /// YAML or HCL edit.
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

    /// Whether it is a full release number, such as `v1.2.3` and unlike `v1`.
    pub fn is_release(&self) -> bool {
        self.number().is_some_and(|number| number.parts.len() > 2)
    }

    /// The version without its patch suffix, such as `1.2.0` for `1.2.0+p1`. This is the version to
    /// pull in order to get a patched version that has not been made yet.
    pub fn before_patches(&self) -> Self {
        match self.0.rsplit_once(['+', '.']) {
            Some((plain, count)) if self.0.contains('+') && counts_patches(count) => {
                Self::new(plain)
            }
            _ => self.clone(),
        }
    }

    pub fn number(&self) -> Option<Number> {
        Number::parse(self.tag())
    }

    fn tag(&self) -> &str {
        without_tag_prefix(&self.0)
    }

    /// Whether the version is a commit id or a digest, as opposed to a tag.
    pub fn is_revision(&self) -> bool {
        self.is_digest()
            || (is_commit_like(&self.0) && (self.0.len() == 40 || self.number().is_none()))
    }

    /// This version for a pin that holds `old` now. A pin that spells out `refs/tags/` keeps doing so.
    pub fn in_place_of(&self, old: &Self) -> Self {
        let prefix = &old.0[..old.0.len() - old.tag().len()];
        match (prefix, self.number()) {
            _ if self.is_revision() => self.clone(),
            // Without its prefix, a tag that has no number would look like a branch.
            ("", None) => self.clone(),
            _ => Self::new(&format!("{prefix}{}", self.tag())),
        }
    }

    /// Whether it is a number with a `v` in front, such as `v1.2.0`.
    pub fn has_v(&self) -> bool {
        self.tag()
            .strip_prefix('v')
            .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
    }

    /// Adds or removes the leading `v` of a version such as `v1.2.0`. Any other kind of version
    /// stays as it is.
    pub fn with_v(&self, wanted: bool) -> Self {
        match (wanted, self.has_v()) {
            (false, true) => Self::new(&self.tag()[1..]),
            (true, false)
                if self.number().is_some_and(|number| number.series.is_empty())
                    && !self.is_revision() =>
            {
                Self::new(&format!("v{}", self.tag()))
            }
            _ => self.clone(),
        }
    }

    /// Whether someone who types this version may mean `other`: `1.1.0` for `v1.1.0` or `vpc/v1.1.0`.
    pub fn may_mean(&self, other: &Self) -> bool {
        let (Some(typed), Some(known)) = (self.number(), other.number()) else {
            return false;
        };
        let digits = |version: &'_ Self, number: &Number| {
            version.tag()[number.series.len()..]
                .trim_start_matches(['v', 'V'])
                .to_owned()
        };
        (typed.series.is_empty() || typed.series == known.series)
            && digits(self, &typed) == digits(other, &known)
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

/// Suffix words that mark a prerelease, which sorts before its release.
const EARLIER: [&str; 14] = [
    "a", "alpha", "b", "beta", "canary", "dev", "m", "next", "nightly", "pre", "preview", "rc",
    "snapshot", "test",
];

/// Suffix words that mark a follow-up, which sorts after its release.
const LATER: [&str; 7] = ["build", "fix", "hotfix", "patch", "post", "rev", "update"];

/// A version whose first number is at least this is read as a year or a date.
const FIRST_YEAR: u64 = 2000;

/// Whether text could be an abbreviated or full commit id.
pub fn is_commit_like(text: &str) -> bool {
    (7..=40).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// The number in `v1.2.3`, `1.10`, `2024.01.05`, `2.0.0-rc.1` or `net-7`.
#[derive(Clone, Debug, Default)]
pub struct Number {
    /// The text before the digits, without a final `v`, such as `net-` in `net-7`. Only numbers of
    /// the same series can be compared.
    pub series: String,
    pub parts: Vec<u64>,
    /// The suffix as a prerelease of Semantic Versioning, which is how ranges read it.
    pub pre: Prerelease,
    /// What follows the digits, up to any `+`.
    pub suffix: String,
    /// What follows the `+`.
    pub build: String,
}

/// Whether a suffix sorts a version before, with or after the same version without a suffix.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Timing {
    Before,
    Same,
    After,
}

impl Number {
    pub fn parse(text: &str) -> Option<Self> {
        if is_commit_like(text) && !text.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let starts = std::iter::once(0).chain(
            text.match_indices(['-', '/', '_', '@'])
                .map(|(at, _)| at + 1),
        );
        let mut readings = starts.filter_map(|start| Self::bare(&text[start..], &text[..start]));
        let first = readings.next()?;
        // In `route-53-v1.2.0` the lone number is part of the name.
        if first.parts.len() == 1
            && !first.series.is_empty()
            && let Some(fuller) = readings.find(|other| other.parts.len() > 1)
        {
            return Some(fuller);
        }
        Some(first)
    }

    fn bare(text: &str, series: &str) -> Option<Self> {
        let text = text.strip_prefix(['v', 'V']).unwrap_or(text);
        let (text, build) = text.split_once('+').unwrap_or((text, ""));
        // A date or a time, such as 2024-01-05, is several numbers and no prerelease of 2024.
        let moment = text.strip_suffix('Z').unwrap_or(text);
        let (parts, suffix) = match numbers(moment, &['-', '_', 'T', ':']) {
            Some(parts) => (parts, ""),
            None => Self::dotted(text)?,
        };
        let pre = Prerelease::new(suffix).or(Prerelease::new("0")).ok()?;
        Some(Self {
            series: series.to_owned(),
            parts,
            pre,
            suffix: suffix.to_owned(),
            build: build.to_owned(),
        })
    }

    fn dotted(text: &str) -> Option<(Vec<u64>, &str)> {
        let (digits, rest) = text.split_at(
            text.find(|c: char| !c.is_ascii_digit() && c != '.')
                .unwrap_or(text.len()),
        );
        let parts = numbers(digits, &['.'])?;
        let suffix = match rest.strip_prefix(['-', '_', '/']) {
            Some(suffix) if parts.len() > 1 || rest.starts_with('-') => suffix,
            None if rest.is_empty()
                || (parts.len() > 1 && timing_of(words(rest).next()?).is_some()) =>
            {
                rest
            }
            _ => return None,
        };
        Some((parts, suffix))
    }

    pub fn part(&self, index: usize) -> u64 {
        self.parts.get(index).copied().unwrap_or(0)
    }

    /// Compares two numbers by the rules of Semantic Versioning. Ranges use this order.
    pub fn compare(&self, other: &Self) -> Ordering {
        self.by_parts(other).then_with(|| self.pre.cmp(&other.pre))
    }

    /// Compares two numbers as their authors mean them: `rc9` is older than `rc10`, and a hotfix or
    /// a build is newer than its release.
    pub fn order(&self, other: &Self) -> Ordering {
        self.by_parts(other)
            .then_with(|| self.timing().cmp(&other.timing()))
            .then_with(|| runs(&self.suffix).cmp(&runs(&other.suffix)))
            .then_with(|| runs(&self.build).cmp(&runs(&other.build)))
    }

    fn by_parts(&self, other: &Self) -> Ordering {
        let width = self.parts.len().max(other.parts.len());
        (0..width)
            .map(|index| self.part(index))
            .cmp((0..width).map(|index| other.part(index)))
    }

    /// The name after the number, such as `net` in `v1.2.0-net`. Like the series, it says which
    /// module of a repository the tag belongs to.
    pub fn variant(&self) -> Vec<&str> {
        let build = words(&self.build).take_while(|word| is_name(word) && !counts_patches(word));
        words(&self.suffix)
            .take_while(|word| is_name(word))
            .chain(build)
            .collect()
    }

    pub fn is_prerelease(&self) -> bool {
        self.timing() == Timing::Before
    }

    fn timing(&self) -> Timing {
        match words(&self.suffix).find(|word| !is_name(word)) {
            None => Timing::Same,
            Some(word) => timing_of(word).unwrap_or(if self.part(0) >= FIRST_YEAR {
                Timing::After
            } else {
                Timing::Before
            }),
        }
    }
}

fn numbers(text: &str, separators: &[char]) -> Option<Vec<u64>> {
    text.split(separators)
        .map(|part| part.parse().ok())
        .collect()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(['-', '.', '_', '/'])
        .filter(|word| !word.is_empty())
}

fn timing_of(word: &str) -> Option<Timing> {
    let stem = word
        .trim_end_matches(|c: char| c.is_ascii_digit())
        .to_lowercase();
    if EARLIER.contains(&stem.as_str()) {
        return Some(Timing::Before);
    }
    LATER.contains(&stem.as_str()).then_some(Timing::After)
}

/// Whether a word of a suffix is a name, as opposed to a count, a commit id or a word such as `rc`.
fn is_name(word: &str) -> bool {
    word.starts_with(char::is_alphabetic)
        && timing_of(word).is_none()
        && !is_commit_like(word.trim_start_matches('g'))
}

/// Whether a word is a patch counter, such as the `p1` of `1.2.0+p1`.
pub(super) fn counts_patches(word: &str) -> bool {
    word.strip_prefix('p')
        .is_some_and(|count| count.parse::<u32>().is_ok())
}

/// A stretch of digits or of other characters.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Segment<'a> {
    Digits { length: usize, digits: &'a [u8] },
    Other(&'a [u8]),
}

/// Splits text into runs of digits and runs of other characters, so that numbers in the text
/// compare by value.
fn runs(text: &str) -> Vec<Segment<'_>> {
    let mut runs = Vec::new();
    for run in words(text).flat_map(|word| {
        word.as_bytes()
            .chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit())
    }) {
        let digits = &run[run.iter().take_while(|byte| **byte == b'0').count()..];
        runs.push(if run[0].is_ascii_digit() {
            Segment::Digits {
                length: digits.len(),
                digits,
            }
        } else {
            Segment::Other(run)
        });
    }
    runs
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
