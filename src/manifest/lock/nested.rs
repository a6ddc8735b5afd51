//! What the lock says of the modules that a version calls: which were copied into the version, and which
//! calls were pointed at the copies.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::link::{Link, edit_all};
use super::overrides::{self, LockedCall};
use super::source::LockedSource;
use crate::model::address::version_in;
use crate::model::generated::COPIES_DIR;
use crate::model::{Content, Digest, RelPath, Version};

/// A version's copies of nested modules, and the calls that lead to the copies. Once a stage has
/// taken the version, entries are only added, as when a later pull copies a module that an earlier
/// pull could not reach.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Nested {
    /// The key in `Lock::modules` of each copy, by the copy's folder, such as `_vend_modules/disk`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub copies: BTreeMap<RelPath, RelPath>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub links: BTreeSet<Link>,
    /// The digests that locked files have on disk, where a link has changed them.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub rewritten: BTreeMap<RelPath, Digest>,
    /// The digests that the version had before some of its copies were added. Records and receipts
    /// may still have them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub earlier: Vec<Digest>,
}

impl Nested {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// The links in one file, which is named from the version's folder.
    pub fn links_in(&self, file: &RelPath) -> impl Iterator<Item = &Link> {
        self.links.iter().filter(move |link| link.file == *file)
    }

    /// A file as it is on disk, given the file as its authors wrote it.
    pub fn linked(&self, file: &RelPath, published: Content) -> Content {
        self.edited(file, published, Link::apply)
    }

    /// A file as its authors wrote it, given the file as it is on disk.
    pub fn unlinked(&self, file: &RelPath, on_disk: Content) -> Content {
        self.edited(file, on_disk, Link::undo)
    }

    fn edited(
        &self,
        file: &RelPath,
        content: Content,
        edit: fn(&Link, &str) -> Option<String>,
    ) -> Content {
        let links = Vec::from_iter(self.links_in(file));
        if links.is_empty() {
            return content;
        }
        let text = content.text(file).ok();
        match text.and_then(|text| edit_all(&links, text, edit)) {
            Some(text) => content.with_text(&text),
            None => content,
        }
    }

    /// What the copies add to the digest of the version.
    pub(super) fn digests(&self) -> impl Iterator<Item = (RelPath, Digest)> {
        let copies = self
            .copies
            .iter()
            .map(|(place, key)| (place.clone(), Digest::of(key.as_str())));
        let links = self
            .links
            .iter()
            .map(|link| (link.file.join(&link.name), Digest::of(link.to.as_str())));
        copies.chain(links)
    }
}

/// The folder of the copy that holds a path, if one does. Both are named from the version's folder.
pub fn copy_around(path: &RelPath) -> Option<RelPath> {
    path.with_ancestors()
        .nth(1)
        .filter(|place| place.parent().as_str() == COPIES_DIR)
}

/// A whole repository, archive or folder of the project, as a call found it. Versions that have a copy of the
/// same files share one entry.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LockedModule {
    pub sources: Vec<LockedSource>,
    /// The folder of the project that the module was copied from. None for a remote module.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub copy_of: Option<RelPath>,
    /// The module's own calls. Only a lock of format 2 has these.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<LockedCall>,
    /// The digest of each file as its authors wrote it.
    pub files: BTreeMap<RelPath, Digest>,
}

impl LockedModule {
    /// The module's key in the lock: `name`, followed by a short digest. The name is only for
    /// people, and need not be unique.
    pub fn key(&self, name: &str) -> RelPath {
        RelPath::new(&format!("{name}-{}", self.digest().short()))
    }

    /// A digest of the module's files and of the folder that it was copied from. Two folders with
    /// the same files get different digests, since their relative paths lead to different places.
    fn digest(&self) -> Digest {
        let origin = self
            .copy_of
            .as_ref()
            .map(RelPath::as_str)
            .or(self.sources.first().map(|lead| lead.source.as_str()));
        Digest::of(format!(
            "{} {}",
            Digest::of_tree(&self.files),
            origin.unwrap_or_default()
        ))
    }

    /// Whether it still has the files that its key was made from.
    pub(super) fn has_key(&self, key: &RelPath) -> bool {
        if key.parent().is_root() {
            self.calls.is_empty() && key.name().ends_with(&self.digest().short())
        } else {
            overrides::is_folder_of(key, &self.files, &self.calls)
        }
    }

    /// The release or commit that it was taken at, for a remote module.
    pub fn revision(&self) -> Option<String> {
        let lead = self.sources.first()?;
        let release = version_in(&lead.source).filter(|name| Version::new(name).is_release());
        release.or_else(|| {
            Some(format!(
                "{:.12}",
                lead.revision()?.to_string().trim_start_matches("sha256:")
            ))
        })
    }
}
