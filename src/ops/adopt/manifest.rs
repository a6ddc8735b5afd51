//! Rewrites a manifest so that it vendors a component into version folders.

use crate::manifest::COMPONENT_MANIFESTS;
use crate::manifest::package::{Package, Role};
use crate::model::family::Family;
use crate::model::{ChangeSet, Files, RelPath, Result, Version};
use crate::stacks::edit::query_value;
use crate::syntax::yaml::{Node, Value, edit};

const HOLE: &str = "{{.Version}}";

pub struct Retarget<'a> {
    pub dir: &'a RelPath,
    pub family: &'a Family,
    pub version: &'a Version,
    /// Whether the old folder is still vendored, at this version for good.
    pub keep_old: bool,
    pub is_other: &'a dyn Fn(&RelPath) -> bool,
}

/// One manifest file being edited.
struct Sheet {
    file: RelPath,
    text: String,
}

impl Sheet {
    fn get(&self, path: &[&str]) -> Result<Option<Node>> {
        let root = Node::parse(&self.file, &self.text)?;
        Ok(path.iter().try_fold(root, |node, key| {
            node.get(key)
                .or_else(|| node.items().get(key.parse::<usize>().ok()?))
                .cloned()
        }))
    }

    fn put(&mut self, path: &[&str], value: &Node) -> Result<()> {
        if self.get(path)?.as_ref() != Some(value) {
            self.text = edit::put(&self.file, &self.text, path, value)?;
        }
        Ok(())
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
        let own = sources.items().get(source).and_then(|own| own.get(keys[0]));
        for (other, node) in sources.items().iter().enumerate().skip(source + 1).rev() {
            if let Some(shared) = node.get(keys[0]).filter(|shared| {
                own.is_some_and(|own| {
                    own.is(shared)
                        || own
                            .items()
                            .iter()
                            .any(|item| shared.any(&|node| node.is(item)))
                })
            }) {
                self.text = edit::put(
                    &self.file,
                    &self.text,
                    &["spec", "sources", &other.to_string(), keys[0]],
                    shared,
                )?;
            }
        }
        self.put(&path, value)
    }
}

pub fn retarget(files: &dyn Files, packages: &[Package], to: &Retarget<'_>) -> Result<ChangeSet> {
    let mut changes = ChangeSet::default();
    let mut has_lead = false;
    for package in packages.iter().filter(|package| !package.is_mixin()) {
        let target = package.sample_target()?;
        if !target.is_within(to.dir) || (to.is_other)(&target) {
            continue;
        }
        let is_lead = target == *to.dir && !std::mem::replace(&mut has_lead, true);
        let view = changes.over(files);
        let file = match (&package.role, package.location()) {
            (Role::Vendor { .. }, Some(place)) => place.file,
            _ => COMPONENT_MANIFESTS
                .iter()
                .map(|name| to.family.folder(to.version).join(name))
                .find(|file| view.is_file(file))
                .unwrap_or_default(),
        };
        let mut sheet = Sheet {
            text: view.text(&file)?.unwrap_or_default(),
            file,
        };
        let address = package
            .source
            .as_str()
            .filter(|_| is_lead && !package.source_follows_version())
            .and_then(|address| {
                let span = query_value(address, "ref")
                    .filter(|span| address[span.clone()] == *to.version.as_str())
                    .or_else(|| {
                        address
                            .rfind(to.version.as_str())
                            .map(|at| at..at + to.version.as_str().len())
                    })?;
                Some(Node::from(
                    format!("{}{HOLE}{}", &address[..span.start], &address[span.end..]).as_str(),
                ))
            });
        let version =
            (is_lead && package.range().is_none()).then(|| Node::from(to.version.as_str()));
        match &package.role {
            Role::Vendor {
                target: written,
                position,
            } => {
                let follows = is_lead || package.written_version() == to.version.as_str();
                in_vendor_manifest(
                    &mut sheet,
                    *position,
                    written,
                    new_target(package, written, &target, follows, to),
                    [("source", address), ("version", version)],
                    to,
                )?;
            }
            _ => [("uri", address), ("version", version)]
                .into_iter()
                .try_for_each(|(key, value)| {
                    value.map_or(Ok(()), |value| sheet.put(&["spec", "source", key], &value))
                })?,
        }
        changes.write(files, &sheet.file, &sheet.text)?;
    }
    Ok(changes)
}

/// Keeps the target as the user wrote it where it can, with the version put after the component's
/// folder.
fn new_target(
    package: &Package,
    written: &Node,
    target: &RelPath,
    follows: bool,
    to: &Retarget<'_>,
) -> String {
    let version = if follows { HOLE } else { to.version.as_str() };
    let added = format!(
        "{}{version}{}",
        to.family
            .prefix
            .strip_prefix(to.dir.as_str())
            .unwrap_or("/"),
        to.family.suffix
    );
    match written.as_str().filter(|_| target == to.dir) {
        Some(text) => format!("{}{added}", text.trim().trim_end_matches('/')),
        None => format!(
            "{}{added}/{}",
            to.dir.seen_from(&package.anchor),
            target.seen_from(to.dir)
        ),
    }
}

fn in_vendor_manifest(
    sheet: &mut Sheet,
    (source, index): (usize, usize),
    written: &Node,
    target: String,
    values: [(&str, Option<Node>); 2],
    to: &Retarget<'_>,
) -> Result<()> {
    let place = source.to_string();
    let listed = sheet
        .get(&["spec", "sources", &place, "targets"])?
        .unwrap_or_else(Node::null);
    // Adopting another of this source's targets may have put an item at the head of the list.
    let index = listed
        .items()
        .iter()
        .skip(index)
        .position(|item| item.get("path").unwrap_or(item) == written)
        .map_or(index, |shift| index + shift);
    let old = listed
        .items()
        .get(index)
        .cloned()
        .unwrap_or_else(Node::null);
    let index = index.to_string();
    let has_own_version = old.get("version").is_some();
    let keys: &[&str] = if old.as_map().is_some() {
        &["targets", &index, "path"]
    } else {
        &["targets", &index]
    };
    sheet.put_in_source(source, keys, &target.as_str().into())?;
    for (key, value) in values {
        if let Some(value) = value.filter(|_| key != "version" || !has_own_version) {
            sheet.put_in_source(source, &[key], &value)?;
        }
    }
    if to.keep_old {
        let version = old
            .get("version")
            .or(sheet.get(&["spec", "sources", &place, "version"])?.as_ref())
            .cloned();
        let is_range = version
            .as_ref()
            .and_then(Node::as_str)
            .and_then(crate::model::constraint::Range::unless_literal)
            .is_some();
        let version = if is_range {
            Some(to.version.as_str())
        } else {
            version.as_ref().and_then(Node::as_str)
        };
        let path = Node::null().with(&["path"], old.get("path").unwrap_or(&old).clone());
        let kept = version.map_or(path.clone(), |version| {
            path.with(&["version"], version.into())
        });
        let now = sheet
            .get(&["spec", "sources", &place, "targets"])?
            .unwrap_or_else(Node::null);
        sheet.put_in_source(
            source,
            &["targets"],
            &Value::List([&[kept], now.items()].concat()).into(),
        )?;
    }
    Ok(())
}
