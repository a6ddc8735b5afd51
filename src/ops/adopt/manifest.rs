//! Rewrites a manifest so that it vendors a component into version folders.

use crate::manifest::COMPONENT_MANIFESTS;
use crate::manifest::package::{Package, Role};
use crate::model::address::query_value;
use crate::model::constraint::Range;
use crate::model::family::Family;
use crate::model::{ChangeSet, Files, RelPath, Result, Version};
use crate::syntax::yaml::{Node, Value, edit};

const VERSION_TEMPLATE: &str = "{{.Version}}";

/// A folder, and the version that it is to become.
pub struct Retarget<'a> {
    pub dir: &'a RelPath,
    pub family: &'a Family,
    pub version: &'a Version,
    /// Whether the manifest must go on vendoring the old folder too, fixed at this version.
    pub keep_old: bool,
    /// Whether a folder inside the old folder belongs to another component.
    pub is_other: &'a dyn Fn(&RelPath) -> bool,
}

pub fn retarget(files: &dyn Files, packages: &[Package], to: &Retarget<'_>) -> Result<ChangeSet> {
    let mut changes = ChangeSet::default();
    let mut has_lead = false;
    for package in packages.iter().filter(|package| !package.is_mixin()) {
        let target = package.sample_target()?;
        if !target.is_within(to.dir) || (to.is_other)(&target) {
            continue;
        }
        // The first source of the folder itself is the one whose version it takes.
        let is_lead = target == *to.dir && !has_lead;
        has_lead |= is_lead;
        let source = if is_lead {
            to.source_edits(package)
        } else {
            SourceEdits::default()
        };
        let mut manifest = ManifestText::of(&changes.over(files), package, to)?;
        if let Role::Vendor {
            target: written,
            source_index,
            target_index,
        } = &package.role
        {
            let follows = is_lead || package.written_version() == to.version.as_str();
            let new = to.new_target(package, written, &target, follows);
            let index = manifest.find_target(*source_index, *target_index, written)?;
            manifest.retarget_source(*source_index, index, &new, source, to)?;
        } else {
            if let Some(address) = &source.address {
                manifest.put(&["spec", "source", "uri"], address)?;
            }
            if let Some(version) = &source.version {
                manifest.put(&["spec", "source", "version"], version)?;
            }
        }
        changes.write(files, &manifest.file, &manifest.text)?;
    }
    Ok(changes)
}

/// The edits that make a source follow `.Version`.
#[derive(Default)]
struct SourceEdits {
    address: Option<Node>,
    version: Option<Node>,
}

impl Retarget<'_> {
    fn source_edits(&self, package: &Package) -> SourceEdits {
        let address = if package.source_follows_version() {
            None
        } else {
            package
                .source
                .as_str()
                .and_then(|address| self.templated(address))
        };
        SourceEdits {
            address,
            version: package
                .range()
                .is_none()
                .then(|| self.version.as_str().into()),
        }
    }

    /// The address with `{{.Version}}` in place of the version. None if the address does not
    /// contain the version.
    fn templated(&self, address: &str) -> Option<Node> {
        let version = self.version.as_str();
        let in_ref = query_value(address, "ref").filter(|span| address[span.clone()] == *version);
        let span = in_ref.or_else(|| address.rfind(version).map(|at| at..at + version.len()))?;
        let mut templated = address.to_owned();
        templated.replace_range(span, VERSION_TEMPLATE);
        Some(templated.as_str().into())
    }

    /// The manifest's new target. It keeps the user's text as far as possible, and puts the version
    /// after the component's folder.
    fn new_target(
        &self,
        package: &Package,
        written: &Node,
        target: &RelPath,
        follows: bool,
    ) -> String {
        let version = if follows {
            VERSION_TEMPLATE
        } else {
            self.version.as_str()
        };
        let separator = self
            .family
            .prefix
            .strip_prefix(self.dir.as_str())
            .unwrap_or("/");
        let added = format!("{separator}{version}{}", self.family.suffix);
        match written.as_str() {
            Some(text) if target == self.dir => {
                format!("{}{added}", text.trim().trim_end_matches('/'))
            }
            _ => format!(
                "{}{added}/{}",
                self.dir.seen_from(&package.anchor),
                target.seen_from(self.dir)
            ),
        }
    }
}

struct ManifestText {
    file: RelPath,
    text: String,
}

impl ManifestText {
    /// Opens the manifest that declares a package. A `component.yaml` is read from the new version
    /// folder, where it has been moved by now.
    fn of(files: &dyn Files, package: &Package, to: &Retarget<'_>) -> Result<Self> {
        let file = if let (Role::Vendor { .. }, Some(place)) = (&package.role, package.location()) {
            place.file
        } else {
            let folder = to.family.folder(to.version);
            COMPONENT_MANIFESTS
                .iter()
                .map(|name| folder.join(name))
                .find(|file| files.is_file(file))
                .unwrap_or_default()
        };
        Ok(Self {
            text: files.text(&file)?.unwrap_or_default(),
            file,
        })
    }

    fn get(&self, path: &[&str]) -> Result<Option<Node>> {
        let root = Node::parse(&self.file, &self.text)?;
        Ok(path
            .iter()
            .try_fold(&root, |node, key| node.child(key))
            .cloned())
    }

    fn put(&mut self, path: &[&str], value: &Node) -> Result<()> {
        if self.get(path)?.as_ref() != Some(value) {
            self.text = edit::put(&self.file, &self.text, path, value)?;
        }
        Ok(())
    }

    fn targets(&self, source: usize) -> Result<Vec<Node>> {
        let targets = self.get(&["spec", "sources", &source.to_string(), "targets"])?;
        Ok(targets
            .map(|list| list.items().to_vec())
            .unwrap_or_default())
    }

    /// The index that a target has now in its source's list. It may have shifted, because adopting
    /// another target of the same source can add an item at the front.
    fn find_target(&self, source: usize, was_at: usize, written: &Node) -> Result<usize> {
        let shift = self
            .targets(source)?
            .iter()
            .skip(was_at)
            .position(|item| item.get("path").unwrap_or(item) == written);
        Ok(was_at + shift.unwrap_or(0))
    }

    /// Sets a value of one source. Sources that share it through an anchor first get a copy of
    /// their own.
    fn put_in_source(&mut self, source: usize, keys: &[&str], value: &Node) -> Result<()> {
        let index = source.to_string();
        let path = [&["spec", "sources", &index], keys].concat();
        if self.put(&path, value).is_ok() {
            return Ok(());
        }
        let sources = self.get(&["spec", "sources"])?.unwrap_or_else(Node::null);
        if let Some(own) = sources.items().get(source).and_then(|own| own.get(keys[0])) {
            let shares = |other: &Node| {
                own.is(other)
                    || own
                        .items()
                        .iter()
                        .any(|item| other.any(&|node| node.is(item)))
            };
            for (later, node) in sources.items().iter().enumerate().skip(source + 1).rev() {
                if let Some(shared) = node.get(keys[0])
                    && shares(shared)
                {
                    let path = ["spec", "sources", &later.to_string(), keys[0]];
                    self.text = edit::put(&self.file, &self.text, &path, shared)?;
                }
            }
        }
        self.put(&path, value)
    }

    fn retarget_source(
        &mut self,
        source: usize,
        target: usize,
        new: &str,
        edits: SourceEdits,
        to: &Retarget<'_>,
    ) -> Result<()> {
        let old = self
            .targets(source)?
            .get(target)
            .cloned()
            .unwrap_or_else(Node::null);
        let index = target.to_string();
        let keys: &[&str] = if old.as_map().is_some() {
            &["targets", &index, "path"]
        } else {
            &["targets", &index]
        };
        self.put_in_source(source, keys, &new.into())?;
        if let Some(address) = edits.address {
            self.put_in_source(source, &["source"], &address)?;
        }
        if let Some(version) = edits.version
            && old.get("version").is_none()
        {
            self.put_in_source(source, &["version"], &version)?;
        }
        if to.keep_old {
            self.keep_target(source, &old, to.version)?;
        }
        Ok(())
    }

    /// Adds the old target back at the front of the source's list, with a fixed version of its own.
    fn keep_target(&mut self, source: usize, old: &Node, adopted: &Version) -> Result<()> {
        let of_source = self.get(&["spec", "sources", &source.to_string(), "version"])?;
        let mut kept = Node::null().with(&["path"], old.get("path").unwrap_or(old).clone());
        if let Some(version) = old
            .get("version")
            .or(of_source.as_ref())
            .and_then(Node::as_str)
        {
            let is_range = Range::unless_literal(version).is_some();
            kept = kept.with(
                &["version"],
                if is_range { adopted.as_str() } else { version }.into(),
            );
        }
        let targets = [vec![kept], self.targets(source)?].concat();
        self.put_in_source(source, &["targets"], &Value::List(targets).into())
    }
}
