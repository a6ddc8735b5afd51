//! Atmos's release tracks and its version tracker, whose pins are kept outside the stacks. In a stack,
//! `!version NAME` and `.version.NAME` give what the tracker's lock file has for the stack's track.

use std::collections::{BTreeMap, BTreeSet};

use super::Config;
use crate::manifest::package::Package;
use crate::manifest::{Layout, Manifests};
use crate::model::{RelPath, Result, Site, Version, family};
use crate::stacks::edits::{PinEditor, Syntax};
use crate::stacks::instance::{Pin, PinForm};
use crate::stacks::{Edits, Inputs, Repin};
use crate::syntax::yaml::Node;

#[derive(Default)]
pub struct Tracks {
    pub by_folder: BTreeMap<RelPath, ReleaseTrackPin>,
    /// The manifests that the tracks were read from.
    pub reads: BTreeSet<RelPath>,
}

/// A track's pin, which is the `version` in its manifest.
#[derive(Clone)]
pub struct ReleaseTrackPin {
    pub version: Version,
    pub site: Site,
}

impl Tracks {
    /// Reads the release tracks from the vendor manifests. A manifest that cannot be read is
    /// skipped here, and reported when the manifests are loaded.
    pub fn read(inputs: Inputs<'_>) -> Self {
        let config = inputs.atmos;
        let layout = Layout {
            env: inputs.env,
            base: &config.base,
            vendor_path: config.vendor_path.as_ref(),
            component_bases: config.vendored_bases(),
        };
        let mut tracks = Self::default();
        tracks
            .reads
            .extend([&RelPath::root(), &config.base].map(|dir| dir.join("vendor.yaml")));
        tracks.reads.extend(config.vendor_path.clone());
        let mut siblings: BTreeMap<(RelPath, String), BTreeMap<RelPath, ReleaseTrackPin>> =
            BTreeMap::new();
        for package in Manifests::vendor_only(inputs.files, &layout)
            .map(|manifests| manifests.packages)
            .unwrap_or_default()
        {
            tracks
                .reads
                .extend(package.location().map(|place| place.file));
            if let Some((dir, track)) = candidate(&package)
                && !config.component_dirs().contains(&dir.parent())
                && let Ok(address) = package.address("0")
            {
                siblings
                    .entry((dir.parent(), address))
                    .or_default()
                    .insert(dir, track);
            }
        }
        tracks.by_folder = siblings
            .into_values()
            .filter(|group| group.len() > 1)
            .flatten()
            .collect();
        tracks
    }
}

fn candidate(package: &Package) -> Option<(RelPath, ReleaseTrackPin)> {
    let dir = package.sample_target().ok()?;
    let is_one = package.range().is_none()
        && family::by_name(&dir).is_none()
        && !package.target_follows_version()
        && package.source_follows_version();
    let track = ReleaseTrackPin {
        version: Version::new(package.written_version()),
        site: package.version.as_ref()?.site()?,
    };
    is_one.then_some((dir, track))
}

impl PinForm for ReleaseTrackPin {
    fn edit(&self, _: &Pin, repin: &Repin<'_>, editor: &mut PinEditor<'_>) -> Result<()> {
        if let Some(span) = &self.site.span {
            editor.edits.replace(
                &self.site.file,
                span.clone(),
                repin.version.to_string(),
                Syntax::YamlScalar,
            );
        }
        Ok(())
    }
}

pub fn lock_file(config: &Config) -> RelPath {
    config.base.join(
        config
            .tracker
            .str_at(&["lock_file"])
            .unwrap_or("versions.lock.yaml"),
    )
}

/// One dependency in one track of Atmos's version tracker.
#[derive(Clone)]
pub struct TrackerEntry {
    /// The dependency's version in the tracker's lock file.
    pub locked: Node,
    /// Whether the lock also holds a digest, which only Atmos can renew.
    pub has_digest: bool,
    track: String,
    name: String,
    /// The configuration file whose `desired` value is exactly the locked version, if there is one.
    desired_in: Option<RelPath>,
}

impl TrackerEntry {
    /// Looks up `name` in the tracker's lock file. `stack` is the merged manifest, which may choose
    /// the track.
    pub fn find(inputs: Inputs<'_>, stack: &Node, name: &str) -> Option<Self> {
        let settings = &inputs.atmos.tracker;
        let track = stack
            .str_at(&["version", "track"])
            .or(settings.str_at(&["track"]))
            .unwrap_or("default");
        let file = lock_file(inputs.atmos);
        let lock = Node::parse(&file, &inputs.files.text(&file).ok()??).ok()?;
        let entry = lock.at(&["tracks", track, name])?;
        let locked = entry.at(&["version"])?.clone();
        let in_track =
            |track: &str| settings.at(&["tracks", track, "dependencies", name, "desired"]);
        let desired = in_track(track)
            .or_else(|| in_track(settings.str_at(&["tracks", track, "extends"])?))
            .or(settings.at(&["dependencies", name, "desired"]));
        let desired_in = desired
            .filter(|desired| **desired == locked)
            .and_then(|desired| Some(desired.location()?.file));
        Some(Self {
            locked,
            has_digest: entry.at(&["digest"]).is_some(),
            track: track.to_owned(),
            name: name.to_owned(),
            desired_in,
        })
    }

    /// Updates the `desired` version as well. Otherwise Atmos would put the old version back the
    /// next time that it locks the track.
    pub fn desire(&self, version: &str, edits: &mut Edits) {
        if let Some(file) = &self.desired_in {
            edits.set(
                file,
                &[
                    "version",
                    "tracks",
                    &self.track,
                    "dependencies",
                    &self.name,
                    "desired",
                ],
                version.to_owned(),
            );
        }
    }
}
