//! What a component's version numbers do not say: which versions are patched, and where its
//! numbers started again.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use super::version::sort_by_number;
use super::{Digest, RelPath, Version};

/// A component's patches, and its changes of upstream.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Provenance {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub patches: BTreeMap<PatchId, Patch>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[serde(rename = "twins")]
    pub patched_versions: BTreeMap<Version, PatchedVersion>,
    /// Each change to an upstream with lower numbers, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub restarts: Vec<Restart>,
}

/// Counts a component's patches from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct PatchId(pub u32);

impl fmt::Display for PatchId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A local change to vendored code, which follows into newer versions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Patch {
    pub reason: String,
    /// The patched version that first had this patch.
    pub made_as: Version,
    /// The upstream versions that already contain this patch's change.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub absorbed_in: BTreeSet<Version>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub end: Option<PatchEnd>,
}

/// Why newer versions no longer get a patch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "why", rename_all = "kebab-case", deny_unknown_fields)]
pub enum PatchEnd {
    Dropped,

    /// The patch did not apply to `version`, so the user made `patch` to replace it.
    Remade {
        version: Version,
        patch: PatchId,
    },
}

/// A version with patches.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PatchedVersion {
    /// The same version without any patch.
    pub plain: Version,
    /// The patch files, in the order in which they are applied.
    pub patches: Vec<PatchFile>,
}

/// The file of one patch, in the form that applies to one patched version.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PatchFile {
    pub patch: PatchId,
    pub file: RelPath,
    pub digest: Digest,
}

/// An upstream whose versions come after all earlier ones, though their numbers are lower.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Restart {
    pub upstream: String,
    pub versions: BTreeSet<Version>,
}

impl Provenance {
    /// The version without its patches.
    pub fn plain<'v>(&'v self, version: &'v Version) -> &'v Version {
        self.patched_versions
            .get(version)
            .map_or(version, |patched| &patched.plain)
    }

    pub fn patches_in(&self, version: &Version) -> Vec<PatchId> {
        let files = self
            .patched_versions
            .get(version)
            .into_iter()
            .flat_map(|patched| &patched.patches);
        files.map(|file| file.patch).collect()
    }

    /// The patched versions of a plain version, oldest first.
    pub fn patched_versions_of(&self, plain: &Version) -> Vec<&Version> {
        let mut patched_versions: Vec<&Version> = self
            .patched_versions
            .keys()
            .filter(|patched| self.plain(patched) == plain)
            .collect();
        // They differ only in a count at the end.
        patched_versions.sort_by_key(|patched| patched.as_str().len());
        patched_versions
    }

    /// The name for the next patched version of `plain`: first `1.2.0+p1`, then `1.2.0+p2`.
    pub fn next_patched_version(&self, plain: &Version) -> Version {
        let sign = if plain.as_str().contains('+') {
            '.'
        } else {
            '+'
        };
        Version::new(&format!(
            "{plain}{sign}p{}",
            self.patched_versions_of(plain).len() + 1
        ))
    }

    pub fn next_patch(&self) -> PatchId {
        PatchId(
            self.patches
                .keys()
                .last()
                .map_or(1, |last| last.0.saturating_add(1)),
        )
    }

    /// How many times the component had changed to an upstream with lower numbers before `version`.
    pub fn restarts_before(&self, version: &Version) -> usize {
        let plain = self.plain(version);
        self.restarts
            .iter()
            .position(|restart| restart.versions.contains(plain))
            .map_or(0, |index| index + 1)
    }

    /// Sorts versions from oldest to newest. None if their numbers cannot be compared.
    pub fn sort<'v>(
        &self,
        versions: impl IntoIterator<Item = &'v Version>,
    ) -> Option<Vec<Version>> {
        let mut by_upstream: BTreeMap<usize, Vec<&Version>> = BTreeMap::new();
        for version in versions {
            by_upstream
                .entry(self.restarts_before(version))
                .or_default()
                .push(version);
        }
        let sorted: Option<Vec<Vec<Version>>> =
            by_upstream.into_values().map(sort_by_number).collect();
        Some(sorted?.concat())
    }

    /// Whether `version` is older than `than`. This is false if their numbers cannot be compared.
    pub fn is_older(&self, version: &Version, than: &Version) -> bool {
        version != than
            && self
                .sort([version, than])
                .is_some_and(|sorted| sorted[0] == *version)
    }
}
