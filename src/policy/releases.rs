//! Which tags are releases, which number a new release may have, and whether a release is safe for
//! a train.

use std::collections::{BTreeMap, BTreeSet};

use crate::interface::Comparison;
use crate::interface::change::{Bump, Difference, DifferenceKind};
use crate::model::constraint::Constraints;
use crate::model::text::list;
use crate::model::version::Number;
use crate::model::{Diagnostic, Result, Version};

/// The tags that are releases of the same series as `current`, oldest first. Prereleases are
/// included only if `current` is a prerelease.
pub fn among(tags: &[Version], current: Option<&Version>) -> Vec<Version> {
    let number = current.and_then(Version::number);
    let own = number.unwrap_or_default();
    let mut releases = Constraints::default().admitted(tags, &own.series);
    let is_floating = floating_among(tags);
    let is_own = |other: Number| {
        other.variant() == own.variant() && (own.is_prerelease() || !other.is_prerelease())
    };
    releases.retain(|release| release.number().is_some_and(is_own) && !is_floating(release));
    // Of several spellings of one number, the last is kept.
    releases.reverse();
    releases.dedup_by(|a, b| {
        a.number()
            .zip(b.number())
            .is_some_and(|(a, b)| a.order(&b).is_eq())
    });
    releases.reverse();
    releases
}

/// Tells whether a tag follows other tags, as `v1` follows `v1.2.0`. Such a tag is not a release.
fn floating_among<'t>(tags: impl IntoIterator<Item = &'t Version>) -> impl Fn(&Version) -> bool {
    let bare = |tag: &Version| tag.as_str().trim_start_matches('v').to_owned();
    let names: BTreeSet<String> = tags.into_iter().map(bare).collect();
    move |tag| {
        let start = bare(tag) + ".";
        tag.number().is_none_or(|number| number.parts.len() <= 2)
            && names
                .range(start.clone()..)
                .next()
                .is_some_and(|next| next.starts_with(&start))
    }
}

/// The release of a module that a commit is, going by the commit of each tag in its repository.
///
/// Where the repository has several series of tags, only the module's own counts: `net-v1.1.0` for the
/// module `net`, and not `db-v3.0.0`. Of several releases on one commit, it is the oldest.
pub fn of_commit<'t>(
    tags: &'t BTreeMap<Version, String>,
    module: &str,
    commit: &Version,
) -> Option<&'t Version> {
    let numbered: Vec<(Number, &Version, &String)> = tags
        .iter()
        .filter_map(|(tag, commit)| Some((tag.number()?, tag, commit)))
        .collect();
    let all: BTreeSet<&str> = numbered
        .iter()
        .map(|(number, ..)| number.series.as_str())
        .collect();
    let names_module = |series: &&&str| {
        series
            .trim_end_matches(['-', '/', '_', '@'])
            .rsplit('/')
            .next()
            == Some(module)
    };
    let own = all
        .iter()
        .find(names_module)
        .or(all.get(""))
        .or(all.first().filter(|_| all.len() == 1))?;
    let is_floating = floating_among(tags.keys());
    let on_it = numbered.iter().filter(|(number, tag, at)| {
        number.series == *own && at.starts_with(commit.as_str()) && !is_floating(tag)
    });
    Some(on_it.min_by(|a, b| a.0.order(&b.0))?.1)
}

/// The releases that have a higher number than `version`, if it has one.
pub fn newer<'r>(releases: &'r [Version], version: &Version) -> Option<Vec<&'r Version>> {
    let number = version.number()?;
    Some(
        releases
            .iter()
            .filter(|other| {
                other
                    .number()
                    .is_some_and(|other| other.order(&number).is_gt())
            })
            .collect(),
    )
}

pub fn count_newer(releases: &[Version], version: &Version) -> Option<usize> {
    Some(newer(releases, version)?.len())
}

/// A release that is published already.
#[derive(Clone)]
pub struct Published {
    pub tag: String,
    pub version: Version,
}

/// Fails unless a release's number is the previous number with one place raised by one.
pub fn require_successor(version: &Version, previous: Option<&Published>) -> Result<()> {
    let Some(number) = version.number().filter(|number| number.parts.len() == 3) else {
        return Diagnostic::error(format!("{version} is not a semantic version"))
            .hint("write it as MAJOR.MINOR.PATCH")
            .fail();
    };
    let Some(previous) = previous else {
        return Ok(());
    };
    let Some(last) = previous.version.number() else {
        return Ok(());
    };
    let [major, minor, patch] = [0, 1, 2].map(|place| last.part(place));
    let successors = [
        [major, minor, patch.saturating_add(1)],
        [major, minor.saturating_add(1), 0],
        [major.saturating_add(1), 0, 0],
    ];
    if successors.iter().any(|next| number.parts == next) {
        return Ok(());
    }
    let choices = successors
        .map(|[major, minor, patch]| format!("{major}.{minor}.{patch}"))
        .join(", ");
    Diagnostic::error(format!("{version} does not follow {}", previous.tag))
        .hint(format!("the next version must be one of {choices}"))
        .fail()
}

/// Fails if a release's number claims a smaller bump than its changes need. `reasons` says why they
/// need it.
pub fn require_honest(
    version: &Version,
    previous: Option<&Published>,
    needed: Bump,
    reasons: Vec<String>,
) -> Result<()> {
    let claimed = previous.and_then(|previous| Bump::claimed(&previous.version, version));
    if claimed.is_none_or(|claimed| claimed >= needed) {
        return Ok(());
    }
    Diagnostic::error(format!("{version} understates a {needed} change"))
        .details(reasons)
        .hint("take a higher number; before 1.0.0 a breaking change needs a minor bump")
        .fail()
}

/// The changes that may break a stack. A change to an input is harmless if it affects no stack,
/// which can be told only if every stack's inputs are known. A new validation is never harmless,
/// since it also applies to the default.
pub fn dangers(comparison: &Comparison, are_inputs_known: bool) -> Vec<String> {
    let is_harmless = |change: &Difference| {
        use DifferenceKind::{DefaultChanged, InputRemoved, InputRequired, TypeTightened};
        let is_of_input = matches!(
            change.kind,
            InputRemoved | InputRequired | DefaultChanged | TypeTightened
        );
        change.bump < Bump::Major || (is_of_input && are_inputs_known && change.effects.is_empty())
    };
    let dangers = comparison
        .changes
        .iter()
        .filter(|change| !is_harmless(change));
    dangers
        .map(|change| match change.effects.as_slice() {
            [] => change.message.clone(),
            effects => format!("{} ({})", change.message, list(effects)),
        })
        .collect()
}

/// A nested module, at any depth, that changed and could not be read.
pub fn unread_module(changes: &[Difference]) -> Option<&Difference> {
    changes.iter().find_map(|change| {
        if change.is_unread {
            Some(change)
        } else {
            unread_module(&change.nested)
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::fixture::words;

    #[test]
    #[rustfmt::skip]
    fn which_tags_are_releases() {
        for (tags, current, expected) in [
            ("v1 v1.0.0 v1.1.0 main", "v1.0.0", "v1.0.0 v1.1.0"),
            ("1.0.0 2.0.0-rc.1", "1.0.0", "1.0.0"),
            ("1.0.0 2.0.0-rc.1", "2.0.0-rc.1", "1.0.0 2.0.0-rc.1"),
            ("1.0.0 v1.0.0", "1.0.0", "v1.0.0"),
            ("net-1 net-2 db-3", "net-1", "net-1 net-2"),
            ("1.0.0-net 1.1.0-net 1.5.0-db 1.2.0-net-rc1 2.0.0", "1.0.0-net", "1.0.0-net 1.1.0-net"),
            ("1.0.0 1.0.0-hotfix1 1.5.0-db 1.6.0+db", "1.0.0", "1.0.0 1.0.0-hotfix1"),
            ("1.0.0 1.1.0", "refs/tags/1.0.0", "1.0.0 1.1.0"),
            ("1.0.0+10 1.0.0+9", "1.0.0+9", "1.0.0+9 1.0.0+10"),
        ] {
            let all: Vec<Version> = tags.split(' ').map(Version::new).collect();
            assert_eq!(
                words(among(&all, Some(&Version::new(current)))),
                expected,
                "{tags}"
            );
        }
    }

    #[test]
    fn which_numbers_may_follow() {
        for (previous, version, needed, expected) in [
            ("1.2.3", "1.2.4", Bump::Patch, true),
            ("1.2.3", "1.2.5", Bump::Patch, false),
            ("1.2.3", "1.3", Bump::Patch, false),
            ("1.2.3", "1.3.0", Bump::Major, false),
            ("1.2.3", "2.0.0", Bump::Major, true),
            ("0.2.3", "0.3.0", Bump::Major, true),
            ("0.2.3", "0.2.4", Bump::Major, false),
        ] {
            let previous = Published {
                tag: previous.to_owned(),
                version: Version::new(previous),
            };
            let version = Version::new(version);
            let verdict = require_successor(&version, Some(&previous)).and(require_honest(
                &version,
                Some(&previous),
                needed,
                Vec::new(),
            ));
            assert_eq!(
                verdict.is_ok(),
                expected,
                "{version} after {}",
                previous.tag
            );
        }
    }
}
