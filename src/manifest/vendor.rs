//! `vendor.yaml` and its imports.

use std::collections::HashSet;

use super::filter::Algorithm;
use super::package::{self, Package, Role};
use super::{Layout, Manifests};
use crate::model::{Cause, Diagnostic, Error, Files, RelPath, Result};
use crate::syntax::glob;
use crate::syntax::yaml::Node;

const NAMES: [&str; 2] = ["vendor.yaml", "vendor.yml"];
const SOURCE_KEYS: [&str; 10] = [
    "component",
    "source",
    "version",
    "targets",
    "included_paths",
    "excluded_paths",
    "tags",
    "constraints",
    "retry",
    "file",
];

const MAX_DEPTH: usize = 64;

fn manifests_in(files: &dyn Files, dir: &RelPath) -> Result<Vec<RelPath>> {
    let mut found = files.walk(dir, &|_| false)?;
    found.retain(|path| path.name().ends_with(".yaml") || path.name().ends_with(".yml"));
    // The folder may be the project's root, with other tools' files in it.
    let is_foreign = |path: &RelPath| {
        !path.name().starts_with("vendor.")
            && matches!(files.text(path), Ok(Some(text)) if !text.contains("AtmosVendorConfig") && !text.contains("sources") && !text.contains("imports"))
    };
    found.retain(|path| !is_foreign(path));
    Ok(found)
}

pub fn read_all(files: &dyn Files, layout: &Layout<'_>, manifests: &mut Manifests) -> Result<()> {
    let usual = || {
        [&RelPath::root(), layout.base]
            .into_iter()
            .flat_map(|dir| NAMES.map(|name| dir.join(name)))
            .find(|path| files.is_file(path))
    };
    let Some(root) = layout
        .vendor_path
        .filter(|path| files.kind(path).is_some())
        .cloned()
        .or_else(usual)
    else {
        return Ok(());
    };
    let roots = if files.is_dir(&root) {
        manifests_in(files, &root)?
    } else {
        vec![root.clone()]
    };
    let mut reader = ManifestReader {
        files,
        layout,
        anchor: root.parent(),
        seen: HashSet::new(),
        trail: Vec::new(),
        warnings: Vec::new(),
    };
    let mut sources = Vec::new();
    let mut own = Vec::new();
    for file in &roots {
        if reader.seen.insert(file.clone()) {
            let (imported, written) = reader.read(file)?;
            sources.extend(imported);
            own.extend(written);
        }
    }
    let packages = Error::collect(
        sources
            .iter()
            .chain(&own)
            .map(|(place, source)| reader.packages(*place, source)),
    )?;
    manifests.packages.extend(packages.into_iter().flatten());
    manifests.warnings.extend(reader.warnings);
    manifests.root = roots.into_iter().next();
    Ok(())
}

/// A source with its place in its file.
type ListedSource = (usize, Node);

/// Follows a manifest's imports, and reads each file once.
struct ManifestReader<'a> {
    files: &'a dyn Files,
    layout: &'a Layout<'a>,
    /// The folder that targets and local sources are relative to, even in imported manifests.
    anchor: RelPath,
    seen: HashSet<RelPath>,
    trail: Vec<RelPath>,
    warnings: Vec<Diagnostic>,
}

impl ManifestReader<'_> {
    /// Reads a manifest, and returns the sources that it imports, in Atmos's order, and its own
    /// sources.
    fn read(&mut self, file: &RelPath) -> Result<(Vec<ListedSource>, Vec<ListedSource>)> {
        let root = Node::parse(file, &self.files.text(file)?.unwrap_or_default())?;
        let Some(spec) = root
            .at(&["spec"])
            .filter(|spec| spec.get("sources").or(spec.get("imports")).is_some())
        else {
            return Diagnostic::error("the manifest has neither `spec.sources` nor `spec.imports`")
                .at(file)
                .hint("list the sources under `spec:`, `sources:`")
                .fail();
        };
        self.warnings.extend(
            package::unknown_keys(spec, &["sources", "imports"])
                .into_iter()
                .filter(|warning| warning.cause == Cause::MisspeltKey),
        );
        self.trail.push(file.clone());
        let mut imported = Vec::new();
        for import in spec.list("imports")? {
            for path in self.find(file, import)? {
                if self.trail.len() > MAX_DEPTH {
                    return import
                        .error(format!("imports go past the limit of {MAX_DEPTH} levels"))
                        .hint("import the manifests side by side")
                        .fail();
                }
                if self.trail.contains(&path) {
                    let circle: Vec<String> = self
                        .trail
                        .iter()
                        .chain([&path])
                        .map(RelPath::to_string)
                        .collect();
                    return import
                        .error(format!("import cycle: {}", circle.join(" -> ")))
                        .hint("remove one of these imports")
                        .fail();
                }
                if self.seen.insert(path.clone()) {
                    let (deeper, written) = self.read(&path)?;
                    imported = [deeper, imported, written].concat();
                }
            }
        }
        self.trail.pop();
        Ok((
            imported,
            spec.list("sources")?.iter().cloned().enumerate().collect(),
        ))
    }

    fn find(&self, importer: &RelPath, import: &Node) -> Result<Vec<RelPath>> {
        let written = import.text("an import")?;
        for dir in [&RelPath::root(), self.layout.base, &importer.parent()] {
            for extension in ["", ".yaml", ".yml", ".yaml.tmpl", ".yml.tmpl"] {
                let mut found = glob::expand(
                    self.files,
                    &self.layout.env.path(dir, &format!("{written}{extension}")),
                )?;
                if glob::is_pattern(written) {
                    found.retain(|path| {
                        path != importer
                            && (path.name().contains(".yaml") || path.name().contains(".yml"))
                    });
                }
                if !found.is_empty() {
                    return Ok(found);
                }
            }
        }
        import
            .error(format!("import `{written}` matches no file"))
            .hint("correct the path, which starts at the project's root")
            .fail()
    }

    fn packages(&mut self, place: usize, source: &Node) -> Result<Vec<Package>> {
        if source.as_map().is_none() {
            return source
                .error("a source must be a map")
                .hint("give it `component`, `source`, `version` and `targets`")
                .fail();
        }
        self.warnings
            .extend(package::unknown_keys(source, &SOURCE_KEYS));
        let address = package::required(
            source,
            "source",
            "github.com/acme/modules.git//vpc?ref={{.Version}}",
        )?;
        package::required(
            source,
            "targets",
            "[\"components/terraform/vpc/{{.Version}}\"]",
        )?;
        if source.list("targets")?.is_empty() {
            return source
                .error("`targets` is empty")
                .hint("list the folder to vendor into")
                .fail();
        }
        let packages = source
            .list("targets")?
            .iter()
            .enumerate()
            .map(|(index, target)| {
                self.warnings
                    .extend(package::unknown_keys(target, &["path", "version"]));
                let path = if target.as_map().is_some() {
                    package::required(target, "path", "components/terraform/vpc")?
                } else {
                    target
                };
                let version = target
                    .at(&["version"])
                    .filter(|version| version.as_str() != Some(""))
                    .or(source.at(&["version"]));
                Package {
                    name: source.str_at(&["component"]).map(str::to_owned),
                    role: Role::Vendor {
                        target: path.clone(),
                        source_index: place,
                        target_index: index,
                    },
                    source: address.clone(),
                    version: version.cloned(),
                    anchor: self.anchor.clone(),
                    filter: package::filter(source, Algorithm::Vendor)?,
                    tags: source.texts("tags")?,
                    constraints: package::constraints(source)?,
                    retry: package::retry(source)?,
                    on_request: false,
                }
                .checked()
            });
        Error::collect(packages)
    }
}
