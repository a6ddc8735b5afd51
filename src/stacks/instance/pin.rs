//! The text that picks an instance's version, and how to move it.

use std::sync::Arc;

use super::Instance;
use crate::model::address::{version_in, with_version};
use crate::model::secret::Secret;
use crate::model::source::Origin;
use crate::model::{Diagnostic, RelPath, Result, Site, Source, Version};
use crate::stacks::edits::PinEditor;
use crate::syntax::hcl::Block;

/// What picks an instance's version in one stack file.
#[derive(Clone)]
pub struct Pin {
    /// The stack's own file, where an override would go.
    pub stack_path: RelPath,
    /// The text that sets the pin today, if any does.
    pub site: Option<Site>,
    pub(in crate::stacks) form: Arc<dyn PinForm>,
}

/// One way of writing a pin, which knows its own syntax.
pub trait PinForm: Send + Sync {
    /// Adds the edits that make `pin` say what `repin` asks for.
    fn edit(&self, pin: &Pin, repin: &Repin<'_>, editor: &mut PinEditor<'_>) -> Result<()>;

    /// Whether the pin can be moved without changing its site.
    fn can_override(&self, _pin: &Pin) -> bool {
        false
    }

    /// Whether its override also moves the others in its stack that have the same site.
    fn overrides_for_whole_stack(&self) -> bool {
        false
    }

    fn obstacle(&self) -> Option<&Obstacle> {
        None
    }

    fn remote_module(&self) -> Option<&RemoteModule> {
        None
    }
}

/// One instance and what it is to run.
#[derive(Clone)]
pub struct Repin<'a> {
    pub instance: &'a Instance,
    pub version: Version,
    /// The version's folder, for an instance that runs from one.
    pub dir: Option<RelPath>,
    /// The commit or digest of a remote version, where that is known.
    pub revision: Option<String>,
    /// A provider's entry as Terraform locks it at that version, once it has been asked.
    pub lock_entry: Option<Block>,
}

impl<'a> Repin<'a> {
    pub fn new(instance: &'a Instance, version: &Version, dir: Option<RelPath>) -> Self {
        Self {
            instance,
            version: version.clone(),
            dir,
            revision: None,
            lock_entry: None,
        }
    }
    /// The folder that the instance leaves and the one that it goes to, if it runs from folders.
    pub fn folders(&self) -> Option<(&RelPath, &RelPath)> {
        self.instance.dir().zip(self.dir.as_ref())
    }
}

/// A module that is pinned where it is published.
#[derive(Clone, Debug, Default)]
pub struct RemoteModule {
    /// The whole source, where it can be evaluated.
    pub(in crate::stacks) source: Option<Secret>,
    /// Whether so little of the source is known that it could be a folder of the project.
    pub(in crate::stacks) may_be_local: bool,
    /// The commit or digest, where the pin is one.
    pub revision: Option<String>,
    /// The folder that it is fetched into, where that outlasts a run.
    pub download: Option<RelPath>,
}

impl RemoteModule {
    /// One whose address has no version yet. It has no source if that kind of address cannot hold
    /// one.
    pub(in crate::stacks) fn published_at(address: &str) -> Self {
        let sign = if address.contains('?') { '&' } else { '?' };
        let fits = |key: &str| {
            let whole = format!("{address}{sign}{key}=0");
            matches!(
                (key, Source::parse(&whole).ok()?.origin),
                ("ref", Origin::Git { .. })
                    | ("tag", Origin::Oci(_))
                    | ("version", Origin::Registry(_))
            )
            .then_some(whole)
        };
        let whole = if version_in(address).is_some() {
            Some(address.to_owned())
        } else {
            ["ref", "tag", "version"].into_iter().find_map(fits)
        };
        Self {
            source: whole.map(Secret::new),
            ..Self::default()
        }
    }

    /// The source at another version, unless it cannot be evaluated.
    pub fn source_at(&self, version: &Version) -> Option<Source> {
        let mut written = self.source.as_ref()?.expose().to_owned();
        if !version.is_digest() {
            written = written.replace("digest=", "tag=");
        }
        Source::parse(&with_version(&written, version.as_str())).ok()
    }
}

/// Why a pin cannot be moved.
#[derive(Clone, Debug)]
pub struct Obstacle {
    pub kind: ObstacleKind,
    pub diagnostic: Diagnostic,
    /// What the pin says, where it is that of a call.
    pub written: Option<String>,
}

/// What a pin has in place of one literal version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ObstacleKind {
    NoVersion,
    Range,
    Computed,
    /// Its root calls the module at another version too.
    MixedVersions,
    /// It is one literal for several stages or components.
    Shared,
}
