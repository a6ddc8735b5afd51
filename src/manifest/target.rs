//! Renders packages at their versions, and groups the results by the folder that they fill.

use indexmap::IndexMap;

use super::Layout;
use super::filter::Filter;
use super::package::{Package, Role};
use crate::model::family::{self, Family};
use crate::model::files::FileKind;
use crate::model::settings::Retry;
use crate::model::source::{LocalPath, Origin};
use crate::model::{ComponentId, Files, Location, RelPath, Result, Source, Version};

/// One source of a target, with the files to take from it.
#[derive(Clone)]
pub struct Part {
    pub source: Source,
    pub filter: Filter,
    /// The file name in the target, for a source that is a single file.
    pub filename: Option<RelPath>,
    /// The `.Version` that the source was rendered with.
    pub version: Option<Version>,
    pub range: Option<String>,
    pub retry: Retry,
    /// The part's place in the manifests. If two parts have the same file, the higher rank wins.
    pub rank: usize,
    pub location: Option<Location>,
}

impl Part {
    /// A part that takes every file of a source, for a source that is in no manifest.
    pub fn whole(source: Source) -> Self {
        Self {
            source,
            filter: Filter::default(),
            filename: None,
            version: None,
            range: None,
            retry: Retry::default(),
            rank: 0,
            location: None,
        }
    }

    /// Whether the address names a release, whose content must never change.
    pub fn is_release(&self) -> bool {
        match &self.source.origin {
            Origin::Oci(image) => Version::new(&image.reference).number().is_some(),
            Origin::Registry(_) => true,
            _ => self.version.as_ref().is_some_and(|version| {
                version.number().is_some()
                    && self
                        .source
                        .to_string()
                        .contains(version.as_str().trim_start_matches('v'))
            }),
        }
    }
}

#[derive(Clone)]
pub struct Target {
    pub path: RelPath,
    pub component: ComponentId,
    /// The folder's family and version. None unless the target is a version folder.
    pub member: Option<(Family, Version)>,
    pub parts: Vec<Part>,
}

impl Target {
    pub fn version(&self) -> Option<&Version> {
        self.member.as_ref().map(|(_, version)| version)
    }

    pub fn location(&self) -> Option<Location> {
        self.parts.first()?.location.clone()
    }

    /// The target's name in messages, such as `vpc 1.2.3`.
    pub fn label(&self) -> String {
        self.version().map_or_else(
            || self.component.to_string(),
            |version| format!("{} {version}", self.component),
        )
    }
}

pub struct Renderer<'a> {
    pub files: &'a dyn Files,
    pub layout: Layout<'a>,
    /// Refuses a source that cannot be fetched.
    pub require_supported: fn(&Source) -> Result<()>,
}

impl Renderer<'_> {
    /// The source of a package at a version, with a local path made relative to the project.
    pub fn source(&self, package: &Package, version: &str) -> Result<Source> {
        let address = package.address(version)?;
        let beside = package.anchor.join(address.trim());
        let source = match self.files.kind(&beside) {
            Some(_) if !address.starts_with('/') => Source::local(address.trim()),
            _ => Source::parse(&address).map_err(|error| error.or_at(package.location()))?,
        };
        (self.require_supported)(&source).map_err(|error| error.or_at(package.location()))?;
        let Origin::Local(LocalPath(written)) = &source.origin else {
            return Ok(source);
        };
        let named = self.layout.env.path(&package.anchor, written);
        // Atmos reads `file:///a` as relative, and other relative paths from where it runs.
        let candidates = [
            named.clone(),
            package.anchor.join(written),
            RelPath::new(written),
        ];
        let path = candidates
            .into_iter()
            .find(|path| self.files.kind(path).is_some())
            .unwrap_or(named.clone());
        Ok(if !path.is_outside() {
            Source::local(&format!("./{}", path.as_str()))
        } else if written.starts_with('/') && path == named {
            Source::local(written)
        } else {
            Source::local(path.as_str())
        })
    }

    /// The component that a folder belongs to: its name below the components folder, without the
    /// version.
    pub fn component(
        &self,
        package: &Package,
        path: &RelPath,
        family: Option<&Family>,
    ) -> ComponentId {
        let stem = family.map_or_else(|| path.clone(), Family::stem);
        let located = self.layout.locate(&stem).map(|(_, name)| name);
        ComponentId::new(located.or(package.name.as_deref()).unwrap_or(stem.name()))
    }

    /// Renders one package as a target of its own. `rank` is the package's place in the manifests.
    pub fn render(&self, package: &Package, rank: usize, version: &str) -> Result<Target> {
        let source = self.source(package, version)?;
        let mut path = package.target(version)?;
        let mut member = if package.is_mixin() {
            None
        } else {
            package.member(&path, version)
        };
        let local_file = match &source.origin {
            Origin::Local(LocalPath(written)) => {
                Some(self.layout.env.path(&RelPath::root(), written))
                    .filter(|file| self.files.kind(file) == Some(FileKind::File))
            }
            _ => None,
        };
        let is_version_folder = member
            .clone()
            .or_else(|| family::by_name(&path))
            .is_some_and(|(family, _)| family.suffix.is_empty());
        let filename = match (&package.role, local_file) {
            (Role::Mixin { filename }, _) => Some(filename.clone()),
            (Role::Vendor { .. }, Some(_)) if path.name().contains('.') && !is_version_folder => {
                let name = RelPath::new(path.name());
                path = path.parent();
                member = package.member(&path, version);
                Some(name)
            }
            // Atmos takes a name without a dot for a folder, and puts the file inside.
            (Role::Vendor { .. }, Some(file)) if !file.name().contains('.') && member.is_none() => {
                Some(RelPath::new(file.name()).join(file.name()))
            }
            (_, file) => file.map(|file| RelPath::new(file.name())),
        };
        let part = Part {
            filter: if filename.is_some() {
                Filter::default()
            } else {
                package.filter.clone()
            },
            source,
            filename,
            version: (!version.is_empty()).then(|| Version::new(version)),
            range: package.range().map(|range| range.as_str().to_owned()),
            retry: package.retry,
            rank,
            location: package.location(),
        };
        let component = self.component(package, &path, member.as_ref().map(|(family, _)| family));
        Ok(Target {
            path,
            component,
            member,
            parts: vec![part],
        })
    }

    /// The targets for another version of `packages[main]`. They are the package's own folder with
    /// all sources that fill it, and any targets inside that folder.
    pub fn at_version(
        &self,
        packages: &[Package],
        main: usize,
        version: &str,
    ) -> Result<Vec<Target>> {
        let old = packages[main].sample_target()?;
        let new = packages[main].target(version)?;
        let lead = self.render(&packages[main], main, version)?;
        let mut targets = Vec::new();
        for (rank, package) in packages.iter().enumerate().filter(|(_, package)| {
            package
                .sample_target()
                .is_ok_and(|target| target.is_within(&old))
        }) {
            let follows = package
                .target(version)
                .is_ok_and(|target| target.is_within(&new))
                && package.target_follows_version();
            let mut target = self.render(
                package,
                rank,
                if follows {
                    version
                } else {
                    package.written_version()
                },
            )?;
            if !follows && let Some(rest) = target.path.below(&old) {
                target.path = new.join(rest);
                target.member = if target.path == new {
                    lead.member.clone()
                } else {
                    None
                };
            }
            for part in &mut target.parts {
                part.range = None;
            }
            targets.push(target);
        }
        Ok(compose(targets))
    }
}

/// Merges the targets that name the same folder into one target with several parts.
pub fn compose(targets: impl IntoIterator<Item = Target>) -> Vec<Target> {
    let mut by_path: IndexMap<RelPath, Target> = IndexMap::new();
    for target in targets {
        match by_path.get_mut(&target.path) {
            None => {
                by_path.insert(target.path.clone(), target);
            }
            Some(first) => {
                if first.member.is_none() && target.member.is_some() {
                    first.member = target.member;
                    first.component = target.component;
                }
                first.parts.extend(target.parts);
            }
        }
    }
    by_path.into_values().collect()
}
