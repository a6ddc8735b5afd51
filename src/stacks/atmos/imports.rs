//! Expands a manifest's imports and merges them. A file that many stacks import is expanded once.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::early::{self, Rendered, Rendering};
use super::outline::Footprint;
use super::{include, scope};
use crate::model::memo::Memo;
use crate::model::text::did_you_mean;
use crate::model::{Cause, Diagnostic, RelPath, Result, Source};
use crate::stacks::Inputs;
use crate::syntax::glob;
use crate::syntax::template::{self, MissingKey};
use crate::syntax::yaml::{ListStrategy, Map, Node, merge};

const MAX_DEPTH: usize = 64;
/// The limit on imports for one stack. Atmos does not deduplicate imports, so a few files can
/// expand exponentially.
const MAX_EXPANSIONS: usize = 50_000;
const OVERRIDABLE: [&str; 2] = ["terraform", "helmfile"];

/// The `overrides` in force, by component type.
#[derive(Clone)]
struct Overrides {
    inline: Node,
    imported: Node,
}

impl Overrides {
    /// Adds the `overrides` that a manifest declares itself.
    fn add_inline(&mut self, body: &Node, lists: ListStrategy) {
        for kind in OVERRIDABLE {
            let layers = [
                body.at(&["overrides"]),
                body.at(&[kind, "overrides"]),
                self.inline.get(kind),
            ];
            let merged = layers
                .into_iter()
                .flatten()
                .cloned()
                .reduce(|earlier, later| merge(&earlier, &later, lists));
            if let Some(merged) = merged
                && merged.entries().next().is_some()
            {
                self.inline = self.inline.with(&[kind], merged);
            }
        }
    }

    fn add_imported(&mut self, child: &Self, lists: ListStrategy) {
        self.imported = merge(&self.imported, &child.imported, lists);
        self.imported = merge(&self.imported, &child.inline, lists);
    }

    fn is_empty(&self) -> bool {
        self.inline
            .entries()
            .chain(self.imported.entries())
            .next()
            .is_none()
    }
}

/// The context that an importing file passes to the files that it imports.
#[derive(Clone)]
struct Inherited {
    rendering: Rendering,
    overrides: Overrides,
    /// The merged sections of the earlier imports, which templates in import paths can read.
    earlier: Node,
    /// The remote folder that import paths are relative to, when a remote file's imports are also
    /// remote.
    remote_base: Option<RemoteBase>,
}

/// A manifest merged with all that it imports.
#[derive(Clone)]
struct Expansion {
    merged: Node,
    overrides: Overrides,
    /// Whether the result depends on the importer's earlier imports.
    uses_earlier: bool,
}

/// The progress of expanding one stack: the chain of importers, and the files read so far.
#[derive(Default)]
struct Trail {
    importers: Vec<RelPath>,
    reads: Vec<RelPath>,
    included: Vec<RelPath>,
    watches: Vec<RelPath>,
    expansions: usize,
}

/// An expansion that is the same for every importer, and the files that it came from.
struct Shared {
    expansion: Expansion,
    reads: BTreeSet<RelPath>,
    included: BTreeSet<RelPath>,
    watches: BTreeSet<RelPath>,
}

/// Expands stack manifests, and caches the expansions that several stacks share.
pub struct Loader<'a> {
    inputs: Inputs<'a>,
    shared: Memo<RelPath, Arc<Shared>>,
    finder: Finder<'a>,
    parsed: early::ParsedFiles,
}

impl<'a> Loader<'a> {
    pub fn new(inputs: Inputs<'a>) -> Self {
        Self {
            inputs,
            shared: Memo::default(),
            finder: Finder::new(inputs),
            parsed: early::ParsedFiles::default(),
        }
    }

    pub fn load(&self, stack_path: &RelPath, footprint: &mut Footprint) -> Result<Node> {
        let empty = Node::empty_map();
        let inherited = Inherited {
            rendering: Rendering {
                context: empty.clone(),
                enabled: true,
                missing: self.inputs.atmos.templates.missing,
            },
            overrides: Overrides {
                inline: empty.clone(),
                imported: empty.clone(),
            },
            earlier: empty,
            remote_base: None,
        };
        let mut trail = Trail::default();
        let expansion = self.expand(
            &Manifest {
                path: stack_path.clone(),
                remote: None,
            },
            inherited,
            &mut trail,
        );
        footprint.reads.extend(trail.reads);
        footprint.reads.extend(trail.included.iter().cloned());
        footprint.included.extend(trail.included);
        footprint.watches.extend(trail.watches);
        Ok(expansion?.merged)
    }

    fn expand_import(
        &self,
        manifest: &Manifest,
        inherited: Inherited,
        trail: &mut Trail,
    ) -> Result<Expansion> {
        let plain = inherited.rendering.is_plain(self.inputs.atmos)
            && inherited.overrides.is_empty()
            && manifest.remote.is_none();
        if plain && let Some(shared) = self.shared.get(&manifest.path) {
            trail.reads.extend(shared.reads.iter().cloned());
            trail.included.extend(shared.included.iter().cloned());
            trail.watches.extend(shared.watches.iter().cloned());
            return Ok(shared.expansion.clone());
        }
        let first_read = trail.reads.len();
        let first_included = trail.included.len();
        let first_watch = trail.watches.len();
        let expansion = self.expand(manifest, inherited, trail)?;
        if plain && !expansion.uses_earlier {
            let shared = Shared {
                expansion: expansion.clone(),
                reads: trail.reads[first_read..].iter().cloned().collect(),
                included: trail.included[first_included..].iter().cloned().collect(),
                watches: trail.watches[first_watch..].iter().cloned().collect(),
            };
            self.shared.insert(manifest.path.clone(), Arc::new(shared));
        }
        Ok(expansion)
    }

    fn expand(
        &self,
        manifest: &Manifest,
        mut inherited: Inherited,
        trail: &mut Trail,
    ) -> Result<Expansion> {
        let path = &manifest.path;
        let lists = self.inputs.atmos.lists;
        trail.reads.push(path.clone());
        let remote_text = manifest.remote.as_ref().map(|remote| remote.text.as_str());
        let shared = (!trail.importers.is_empty()).then_some(&self.parsed);
        let Rendered { body, context } = early::read(
            self.inputs,
            shared,
            path,
            remote_text,
            &inherited.rendering,
            &mut trail.included,
        )?;
        if body.as_map().is_none() {
            return scope::not_a_map(&body, "a stack manifest").fail();
        }
        let body = include::expand_keys(&body, self.inputs.atmos.key_delimiter.as_deref())?;
        inherited.overrides.add_inline(&body, lists);
        inherited.remote_base = manifest
            .remote
            .as_ref()
            .and_then(|remote| remote.base.clone());

        let mut merged = Node::empty_map();
        let mut uses_earlier = false;
        trail.importers.push(path.clone());
        for import in body.list("import")? {
            let handed = self.hand_down(&inherited, import, &context, &merged);
            let written = written_path(import);
            let target = match self.render_path(import, &handed)? {
                Some(rendered) => {
                    uses_earlier = true;
                    rendered
                }
                None => written.text("an import")?.to_owned(),
            };
            trail
                .watches
                .push(self.finder.place_to_watch(path, &target));
            let found =
                match self
                    .finder
                    .find(path, &target, import, inherited.remote_base.as_ref())
                {
                    Err(error)
                        if error.has_cause(Cause::NotFound)
                            && (is_set(import, "skip_if_missing")
                                || template::has_actions(&target)) =>
                    {
                        Vec::new()
                    }
                    found => found.map_err(|error| error.or_at(written.location()))?,
                };
            for child in found {
                guard(trail, &child.path).map_err(|problem| problem.or_at(written.location()))?;
                let child = self.expand_import(&child, handed.clone(), trail)?;
                merged = merge(&merged, &child.merged, lists);
                if let Some(limit) = merged.extent().excess() {
                    return written
                        .error(format!("imports expand to more than {limit}"))
                        .hint("import each file fewer times")
                        .fail();
                }
                uses_earlier |= child.uses_earlier;
                inherited.overrides.add_imported(&child.overrides, lists);
            }
        }
        trail.importers.pop();
        let overrides = inherited.overrides;
        let body = stamp(body, &merge(&overrides.imported, &overrides.inline, lists))?;
        Ok(Expansion {
            merged: merge(&merged, &body, lists),
            overrides,
            uses_earlier,
        })
    }

    /// Builds the context for one import. `context` belongs to the importing file, and `merged` is
    /// the result of its imports so far.
    fn hand_down(
        &self,
        inherited: &Inherited,
        import: &Node,
        context: &Node,
        merged: &Node,
    ) -> Inherited {
        let config = self.inputs.atmos;
        let earlier = if inherited.earlier.entries().next().is_none() {
            merged.clone()
        } else {
            merge(
                &sections(&inherited.earlier),
                &sections(merged),
                config.lists,
            )
        };
        let missing = if is_set(import, "ignore_missing_template_values") {
            MissingKey::Ignore
        } else {
            config.templates.missing
        };
        let rendering = Rendering {
            context: merge(&own_context(import), context, config.lists),
            enabled: !is_set(import, "skip_templates_processing"),
            missing,
        };
        Inherited {
            rendering,
            earlier,
            ..inherited.clone()
        }
    }

    /// Renders an import's path if the path is a template, and otherwise returns `None`.
    fn render_path(&self, import: &Node, handed: &Inherited) -> Result<Option<String>> {
        let config = self.inputs.atmos;
        let written = written_path(import);
        let text = written.text("an import")?;
        if !template::has_actions(text) || !config.templates.enabled || !handed.rendering.enabled {
            return Ok(None);
        }
        let data = merge(
            &sections(&handed.earlier),
            &own_context(import),
            config.lists,
        );
        match template::render(text, &data, handed.rendering.missing) {
            Ok(path) => Ok(Some(path)),
            Err(error) => error
                .diagnostic()
                .or_at(written.location())
                .hint("an import path can use the `vars`, `settings` and `env` of earlier imports")
                .fail(),
        }
    }
}

fn written_path(import: &Node) -> &Node {
    import.at(&["path"]).unwrap_or(import)
}

fn own_context(import: &Node) -> Node {
    import
        .at(&["context"])
        .cloned()
        .unwrap_or_else(Node::empty_map)
}

fn is_set(import: &Node, flag: &str) -> bool {
    import.at(&[flag]).and_then(Node::as_bool) == Some(true)
}

fn guard(trail: &mut Trail, next: &RelPath) -> Result<(), Diagnostic> {
    if let Some(start) = trail.importers.iter().position(|importer| importer == next) {
        let circle: Vec<String> = trail.importers[start..]
            .iter()
            .chain([next])
            .map(RelPath::to_string)
            .collect();
        return Err(
            Diagnostic::error(format!("import cycle: {}", circle.join(" -> ")))
                .hint("remove one of these imports"),
        );
    }
    trail.expansions += 1;
    if trail.importers.len() > MAX_DEPTH || trail.expansions > MAX_EXPANSIONS {
        return Err(Diagnostic::error(format!(
            "imports go past the limit of {MAX_DEPTH} levels or {MAX_EXPANSIONS} files"
        ))
        .hint("import each file fewer times"));
    }
    Ok(())
}

fn sections(manifest: &Node) -> Node {
    ["vars", "settings", "env"]
        .into_iter()
        .filter_map(|key| Some((key.into(), manifest.at(&[key])?.clone())))
        .collect::<Map>()
        .into()
}

/// Applies the `overrides` to each instance that the file itself declares.
fn stamp(mut body: Node, overrides: &Node) -> Result<Node> {
    for (kind, values) in overrides.entries() {
        if let Some(instances) = body.at(&["components", kind]) {
            let stamped = instances
                .map_children(|instance| Ok(instance.with(&["overrides"], values.clone())))?;
            body = body.with(&["components", kind], stamped);
        }
    }
    Ok(body)
}

pub const EXTENSIONS: [&str; 4] = [".yaml", ".yml", ".yaml.tmpl", ".yml.tmpl"];

/// A local manifest, or a remote one with its text.
pub struct Manifest {
    pub path: RelPath,
    pub remote: Option<RemoteManifest>,
}

pub struct RemoteManifest {
    pub text: String,
    /// The remote stacks folder, if the manifest's own imports are also remote.
    pub base: Option<RemoteBase>,
}

/// The address of a remote stacks folder, split into the parts before and after an import's path.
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

    /// Returns the path at which a new file could change what an import refers to. This is a glob's
    /// folder, or the import's path without its extension.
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
