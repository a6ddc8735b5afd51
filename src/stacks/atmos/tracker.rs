//! Atmos's version tracker: `!version NAME` and `.version.NAME` give what its lock file has for the
//! stack's track.

use super::Config;
use crate::model::RelPath;
use crate::stacks::{Edits, Inputs};
use crate::syntax::yaml::Node;

pub fn lock_file(config: &Config) -> RelPath {
    config.base.join(
        config
            .tracker
            .str_at(&["lock_file"])
            .unwrap_or("versions.lock.yaml"),
    )
}

/// One name in one track.
#[derive(Clone)]
pub struct TrackerEntry {
    /// Its version in the lock file.
    pub locked: Node,
    /// Whether the lock also holds a digest, which only Atmos can renew.
    pub has_digest: bool,
    track: String,
    name: String,
    /// The configuration file that asks for just the locked version, if one does.
    desired_in: Option<RelPath>,
}

impl TrackerEntry {
    /// `stack` is the merged manifest, which may name a track.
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

    /// Otherwise Atmos would put the old version back when it next locks the track.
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
