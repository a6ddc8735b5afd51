//! The manifests that an import's path names, here or in a remote source.

use super::scope;
use crate::model::memo::Memo;
use crate::model::text::did_you_mean;
use crate::model::{Cause, Diagnostic, RelPath, Result, Source};
use crate::stacks::Inputs;
use crate::syntax::glob;
use crate::syntax::yaml::Node;

pub const EXTENSIONS: [&str; 4] = [".yaml", ".yml", ".yaml.tmpl", ".yml.tmpl"];

/// A local manifest, or a remote one with its text.
pub struct Manifest {
    pub path: RelPath,
    pub remote: Option<RemoteManifest>,
}

/// A manifest that was fetched.
pub struct RemoteManifest {
    pub text: String,
    /// Set where its own imports are remote too.
    pub base: Option<RemoteBase>,
}

/// The address of a remote stacks folder, on either side of an import's path.
#[derive(Clone)]
pub struct RemoteBase {
    folder: String,
    query: String,
}

/// Finds imports, and expands each glob once.
pub struct Finder<'a> {
    inputs: Inputs<'a>,
    matches: Memo<RelPath, Vec<RelPath>>,
}

impl<'a> Finder<'a> {
    pub fn new(inputs: Inputs<'a>) -> Self {
        Self {
            inputs,
            matches: Memo::default(),
        }
    }

    pub fn find(
        &self,
        importer: &RelPath,
        target: &str,
        import: &Node,
        remote_base: Option<&RemoteBase>,
    ) -> Result<Vec<Manifest>> {
        let nested_remote = import
            .str_at(&["nested_imports"])
            .map_or(remote_base.is_some(), |mode| mode == "remote");
        if is_remote(target) {
            return self.fetch(target, nested_remote);
        }
        if let Some(base) = remote_base {
            return self.fetch(
                &format!("{}/{target}?{}", base.folder, base.query),
                nested_remote,
            );
        }
        let stacks_dir = self.inputs.atmos.stacks_dir.clone().unwrap_or_default();
        let wanted = self.local_path(importer, target);
        let found = self.matches.get_or_make(&wanted, || {
            glob::expand(self.inputs.files, &self.with_extension(&wanted))
        })?;
        if found.is_empty() {
            let all = self.inputs.files.walk(&stacks_dir, &|_| true)?;
            let ids = all
                .iter()
                .filter_map(|path| path.below(&stacks_dir))
                .map(scope::manifest_id);
            return Diagnostic::error(format!("import `{target}` matches no file"))
                .detail(format!("looked for {}", self.with_extension(&wanted)))
                .hints(did_you_mean(target, ids))
                .hint("correct the path, or mark the import `skip_if_missing: true`")
                .caused_by(Cause::NotFound)
                .fail();
        }
        Ok(found
            .into_iter()
            .map(|path| Manifest { path, remote: None })
            .collect())
    }

    fn local_path(&self, importer: &RelPath, target: &str) -> RelPath {
        if matches!(target.split('/').next(), Some("." | "..")) {
            return importer.parent().join(target);
        }
        self.inputs
            .atmos
            .stacks_dir
            .clone()
            .unwrap_or_default()
            .join(target)
    }

    /// Where a new file could change what an import names: a glob's folder, or a path without its
    /// extension.
    pub fn place_to_watch(&self, importer: &RelPath, target: &str) -> RelPath {
        let path = self.local_path(importer, target);
        if glob::is_pattern(target) {
            return path
                .ancestors()
                .take_while(|dir| !glob::is_pattern(dir.as_str()))
                .last()
                .unwrap_or_default();
        }
        path.parent()
            .join(path.name().split('.').next().unwrap_or_default())
    }

    fn with_extension(&self, path: &RelPath) -> RelPath {
        let extended = |extension: &str| RelPath::new(&format!("{path}{extension}"));
        let first_present = |extensions: &[&str]| {
            extensions
                .iter()
                .map(|extension| extended(extension))
                .find(|path| self.inputs.files.is_file(path))
        };
        match path.name().rsplit_once('.') {
            None => first_present(&EXTENSIONS).unwrap_or_else(|| extended(".yaml")),
            Some((_, "yaml" | "yml")) => first_present(&[".tmpl"]).unwrap_or_else(|| path.clone()),
            Some(_) => path.clone(),
        }
    }

    fn fetch(&self, address: &str, nested_remote: bool) -> Result<Vec<Manifest>> {
        let source = Source::parse(address)?;
        let stacks_name = self
            .inputs
            .atmos
            .stacks_dir
            .as_ref()
            .map_or("stacks", RelPath::name);
        let (place, query) = address.split_once('?').unwrap_or((address, ""));
        let repository = place.strip_suffix(source.subdir.as_str()).unwrap_or(place);
        let shown = source.to_string();
        let shown = shown
            .split('?')
            .next()
            .unwrap_or_default()
            .trim_end_matches(source.subdir.as_str())
            .replace("://", ":");
        let files = self
            .inputs
            .remote
            .fetch(&source)?
            .into_iter()
            .map(|(path, content)| {
                let base = path
                    .ancestors()
                    .find(|dir| dir.name() == stacks_name)
                    .unwrap_or_else(|| path.parent());

                let base = nested_remote.then(|| RemoteBase {
                    folder: format!("{repository}{}", base.as_str()),
                    query: query.to_owned(),
                });
                let path = RelPath::new(&shown).join(path.as_str());
                let text = content.text(&path)?.to_owned();
                Ok(Manifest {
                    path,
                    remote: Some(RemoteManifest { text, base }),
                })
            });
        files.collect()
    }
}

fn is_remote(target: &str) -> bool {
    let (first, rest) = target.split_once('/').unwrap_or((target, ""));
    let host_like = !rest.is_empty()
        && [".com", ".org", ".io", ".net"]
            .iter()
            .any(|domain| first.ends_with(domain));
    !target.starts_with('.')
        && (target.contains("://")
            || target.contains("::")
            || target.starts_with("git@")
            || rest.contains(".git")
            || host_like)
}
