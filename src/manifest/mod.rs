//! Reads the vendor manifests, which say what should be vendored, and `vend.lock`, which says what
//! was.
//!
//! A [`package::Package`] is one entry of a manifest, whose source and target are still templates.
//! Rendered for a version, it becomes a [`target::Target`]: one folder, and the sources that fill
//! it. The [`lock::Lock`] has each folder's revision and the digest of each file.
//!
//! The lock never holds a credential, and its digests are those of the files as they were
//! published, before any edit by vend. Nothing here fetches or writes.

mod component;
pub mod drift;
pub mod filter;
pub mod git_rules;
pub mod lock;
pub mod package;
pub mod patch_text;
mod published;
pub mod target;
mod vendor;

pub use component::COMPONENT_MANIFESTS;
use lock::Lock;
use package::Package;

use crate::model::family::Families;
use crate::model::{Diagnostic, Files, ProjectEnv, RelPath, Result};

/// Where Atmos's configuration says that things are.
pub struct Layout<'a> {
    pub env: &'a ProjectEnv,
    pub base: &'a RelPath,
    pub vendor_path: Option<&'a RelPath>,
    pub component_bases: Vec<(&'static str, RelPath)>,
}

impl Layout<'_> {
    /// The type of component that lives in `folder`, and its name there.
    pub fn locate<'p>(&self, folder: &'p RelPath) -> Option<(&'static str, &'p str)> {
        self.component_bases.iter().find_map(|(kind, base)| {
            Some((*kind, folder.below(base).filter(|name| !name.is_empty())?))
        })
    }
}

#[derive(Default)]
pub struct Manifests {
    /// The manifests' packages, in manifest order. Where two write the same file, the later one
    /// wins.
    pub packages: Vec<Package>,
    /// The root vendor manifest, if there is one.
    pub root: Option<RelPath>,
    pub warnings: Vec<Diagnostic>,
}

impl Manifests {
    /// The vendor manifests, without any `component.yaml`.
    pub fn vendor_only(files: &dyn Files, layout: &Layout<'_>) -> Result<Self> {
        let mut manifests = Self::default();
        vendor::read_all(files, layout, &mut manifests)?;
        Ok(manifests)
    }

    pub fn load(files: &dyn Files, layout: &Layout<'_>, lock: &Lock) -> Result<Self> {
        let mut manifests = Self::default();
        vendor::read_all(files, layout, &mut manifests)?;
        let mut vendored: std::collections::BTreeSet<RelPath> = manifests
            .packages
            .iter()
            .filter_map(|package| package.sample_target().ok())
            .collect();
        vendored.extend(
            lock.targets
                .iter()
                .filter(|(_, entry)| {
                    COMPONENT_MANIFESTS
                        .iter()
                        .any(|name| entry.files.contains_key(&RelPath::new(name)))
                })
                .map(|(path, _)| path.clone()),
        );
        component::read_all(
            files,
            layout,
            &|dir| !vendored.contains(dir),
            &mut manifests,
        )?;
        Ok(manifests)
    }

    /// Which folders are version folders, and of which component, going by the manifests and the
    /// lock.
    pub fn families(&self, lock: &Lock) -> Families {
        let mut families = Families::default();
        for (path, entry) in &lock.targets {
            families.declare(path, entry.member(path));
            for locked in entry
                .sources
                .iter()
                .filter(|locked| locked.source.starts_with("./"))
            {
                families.declare_source(RelPath::new(&locked.source));
            }
        }
        for package in &self.packages {
            let Ok(target) = package.sample_target() else {
                continue;
            };
            match package.member(&target, package.sample_version()) {
                Some((family, _)) if package.range().is_some() => families.declare_family(&family),
                member => families.declare(&target, member),
            }
        }
        families
    }
}
