//! `component.yaml`, which vendors a source and its mixins into its own folder.

use super::filter::{Algorithm, Filter};
use super::package::{self, Package, Role};
use super::{Layout, Manifests};
use crate::model::files::FileKind;
use crate::model::{Error, Files, RelPath, Result};
use crate::syntax::yaml::Node;

pub const COMPONENT_MANIFESTS: [&str; 2] = ["component.yaml", "component.yml"];

/// Reads every `component.yaml`. If the project also has a vendor manifest, Atmos does not pull
/// these files. So they are then pulled only by name, and a broken one is not an error.
pub fn read_all(
    files: &dyn Files,
    layout: &Layout<'_>,
    enter: &dyn Fn(&RelPath) -> bool,
    manifests: &mut Manifests,
) -> Result<()> {
    let on_request = manifests.root.is_some();
    let mut found = Vec::new();
    for (_, base) in &layout.component_bases {
        find(files, base, enter, &mut found)?;
    }
    let read = found
        .iter()
        .map(|file| read(files, layout, file, on_request))
        .filter(|packages| packages.is_ok() || !on_request);
    manifests
        .packages
        .extend(Error::collect(read)?.into_iter().flatten());
    Ok(())
}

fn find(
    files: &dyn Files,
    dir: &RelPath,
    enter: &dyn Fn(&RelPath) -> bool,
    found: &mut Vec<RelPath>,
) -> Result<()> {
    let entries = files.list(dir)?;
    if let Some(name) = COMPONENT_MANIFESTS
        .iter()
        .find(|name| entries.iter().any(|entry| entry.name == **name))
    {
        found.push(dir.join(name));
        return Ok(());
    }
    let subfolders = entries.iter().filter(|entry| {
        entry.kind == FileKind::Dir && !entry.linked && !entry.name.starts_with('.')
    });
    for dir in subfolders.map(|entry| dir.join(&entry.name)).filter(enter) {
        find(files, &dir, enter, found)?;
    }
    Ok(())
}

fn read(
    files: &dyn Files,
    layout: &Layout<'_>,
    file: &RelPath,
    on_request: bool,
) -> Result<Vec<Package>> {
    let root = Node::parse(file, &files.text(file)?.unwrap_or_default())?;
    if root.str_at(&["kind"]) != Some("ComponentVendorConfig") {
        return root
            .error("`kind` must be `ComponentVendorConfig`")
            .at(file)
            .hint("correct it, or give the file another name")
            .fail();
    }
    let spec = package::required(&root, "spec", "{source: {uri: …}}")?;
    let source = package::required(spec, "source", "{uri: …}")?;
    let dir = file.parent();
    let main = Package {
        name: layout.locate(&dir).map(|(_, name)| name.to_owned()),
        role: Role::Component,
        source: package::required(
            source,
            "uri",
            "github.com/acme/modules.git//vpc?ref={{.Version}}",
        )?
        .clone(),
        version: source.at(&["version"]).cloned(),
        anchor: dir,
        filter: package::filter(source, Algorithm::Component)?,
        tags: Vec::new(),
        constraints: package::constraints(source)?,
        retry: package::retry(source)?,
        on_request,
    };
    let mixins = spec.list("mixins")?.iter().map(|mixin| {
        let written = package::required(mixin, "filename", "context.tf")?;
        let filename = RelPath::new(written.text("`filename`")?);
        if filename.is_outside() || filename.is_root() {
            return written
                .error(format!(
                    "the mixin's filename `{filename}` leaves the component's folder"
                ))
                .hint("name a file inside it")
                .fail();
        }
        let source = package::required(mixin, "uri", "https://example.com/context.tf")?.clone();
        let version = mixin.at(&["version"]).cloned();
        Package {
            role: Role::Mixin { filename },
            source,
            version,
            filter: Filter::default(),
            ..main.clone()
        }
        .checked()
    });
    Error::collect(std::iter::once(main.clone().checked()).chain(mixins))
}
