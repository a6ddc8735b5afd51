//! Release tracks: one source that a manifest vendors into a folder for each track, such as
//! `vpc/alpha` and `vpc/prod`.

use std::collections::{BTreeMap, BTreeSet};

use crate::manifest::package::Package;
use crate::manifest::{Layout, Manifests};
use crate::model::{RelPath, Result, Site, Version, family};
use crate::stacks::edits::{PinEditor, Syntax};
use crate::stacks::instance::{Pin, PinForm};
use crate::stacks::{Inputs, Repin};

/// The tracks of a project, by their folders.
#[derive(Default)]
pub struct Tracks {
    pub by_folder: BTreeMap<RelPath, ReleaseTrackPin>,
    /// The manifests that they were read from.
    pub reads: BTreeSet<RelPath>,
}

/// A track's pin, which is the `version` in its manifest.
#[derive(Clone)]
pub struct ReleaseTrackPin {
    pub version: Version,
    pub site: Site,
}

impl Tracks {
    /// A manifest that cannot be read has none. It is reported where manifests are read.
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
