//! Expands a manifest's imports and merges them. A file that many stacks import is expanded once.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, PoisonError, RwLock};

use super::early::{self, Rendering};
use super::{include, scope};
use crate::model::text::did_you_mean;
use crate::model::{Diagnostic, RelPath, Result, Source};
use crate::stacks::Inputs;
use crate::syntax::glob;
use crate::syntax::template::{self, MissingKey};
use crate::syntax::yaml::{Map, Node, merge};

pub const EXTENSIONS: [&str; 4] = [".yaml", ".yml", ".yaml.tmpl", ".yml.tmpl"];
const MAX_DEPTH: usize = 64;
/// Imports are not deduplicated, so a few files can expand without end.
const MAX_EXPANSIONS: usize = 50_000;
const OVERRIDABLE: [&str; 2] = ["terraform", "helmfile"];

/// The `overrides` in force, by component type.
#[derive(Clone)]
struct Overrides {
    inline: Node,
    imported: Node,
}

impl Overrides {
    fn is_empty(&self) -> bool {
        self.inline
            .entries()
            .chain(self.imported.entries())
            .next()
            .is_none()
    }
}

/// What an importer hands down.
#[derive(Clone)]
struct Inherited {
    rendering: Rendering,
    overrides: Overrides,
    /// The earlier imports' sections, for templates in import paths.
    earlier: Node,
    /// Where paths lead when a remote file's imports are remote too.
    remote_base: Option<String>,
}

#[derive(Clone)]
struct Expansion {
    merged: Node,
    overrides: Overrides,
    /// Whether the result depends on the importer's earlier imports.
    uses_earlier: bool,
}

/// A local manifest, or a remote one with its text.
struct Manifest {
    path: RelPath,
    remote: Option<(String, Option<String>)>,
}

#[derive(Default)]
struct Trail {
    importers: Vec<RelPath>,
    reads: Vec<RelPath>,
    expansions: usize,
}

type Shared = Arc<(Expansion, Vec<RelPath>)>;

pub struct Loader<'a> {
    inputs: Inputs<'a>,
    shared: RwLock<HashMap<RelPath, Shared>>,
    matches: RwLock<HashMap<RelPath, Vec<RelPath>>>,
    parsed: early::ParsedFiles,
}

impl<'a> Loader<'a> {
    pub fn new(inputs: Inputs<'a>) -> Self {
        Self {
            inputs,
            shared: RwLock::default(),
            matches: RwLock::default(),
            parsed: early::ParsedFiles::default(),
        }
    }

    pub fn load(&self, home: &RelPath, reads: &mut BTreeSet<RelPath>) -> Result<Node> {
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
                path: home.clone(),
                remote: None,
            },
            inherited,
            &mut trail,
        );
        reads.extend(trail.reads);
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
        if let Some(shared) = self
            .shared
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .get(&manifest.path)
            .filter(|_| plain)
        {
            trail.reads.extend_from_slice(&shared.1);
            return Ok(shared.0.clone());
        }
        let first_read = trail.reads.len();
        let expansion = self.expand(manifest, inherited, trail)?;
        if plain && !expansion.uses_earlier {
            let reads: BTreeSet<_> = trail.reads[first_read..].iter().cloned().collect();
            let shared = Arc::new((expansion.clone(), reads.into_iter().collect()));
            self.shared
                .write()
                .unwrap_or_else(PoisonError::into_inner)
                .insert(manifest.path.clone(), shared);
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
        let remote_text = manifest.remote.as_ref().map(|(text, _)| text.as_str());
        let shared = (!trail.importers.is_empty()).then_some(&self.parsed);
        let (body, context) = early::read(
            self.inputs,
            shared,
            path,
            remote_text,
            &inherited.rendering,
            &mut trail.reads,
        )?;
        if body.as_map().is_none() {
            return scope::not_a_map(&body, "a stack manifest").fail();
        }
        let body = include::expand_keys(&body, self.inputs.atmos.key_delimiter.as_deref())?;
        for kind in OVERRIDABLE {
            let layers = [
                body.at(&["overrides"]),
                body.at(&[kind, "overrides"]),
                inherited.overrides.inline.get(kind),
            ];
            if let Some(merged) = layers
                .into_iter()
                .flatten()
                .cloned()
                .reduce(|earlier, later| merge(&earlier, &later, lists))
                .filter(|merged| merged.entries().next().is_some())
            {
                inherited.overrides.inline = inherited.overrides.inline.with(&[kind], merged);
            }
        }
        inherited.remote_base = manifest.remote.as_ref().and_then(|(_, base)| base.clone());

        let mut merged = Node::empty_map();
        let mut uses_earlier = false;
        let earlier_outside = inherited.earlier.clone();
        trail.importers.push(path.clone());
        for import in body.list("import")? {
            let flag = |key| import.at(&[key]).and_then(Node::as_bool) == Some(true);
            let own_context = import
                .at(&["context"])
                .cloned()
                .unwrap_or_else(Node::empty_map);
            let mut handed = inherited.clone();
            handed.earlier = if earlier_outside.entries().next().is_none() {
                merged.clone()
            } else {
                merge(&sections(&earlier_outside), &sections(&merged), lists)
            };
            handed.rendering = Rendering {
                context: merge(&own_context, &context, lists),
                enabled: !flag("skip_templates_processing"),
                missing: if flag("ignore_missing_template_values") {
                    MissingKey::Ignore
                } else {
                    self.inputs.atmos.templates.missing
                },
            };
            let written = import.at(&["path"]).unwrap_or(import);
            let mut target = written.text("an import")?.to_owned();
            if template::has_actions(&target)
                && self.inputs.atmos.templates.enabled
                && handed.rendering.enabled
            {
                uses_earlier = true;
                let data = merge(&sections(&handed.earlier), &own_context, lists);
                target = template::render(&target, &data, handed.rendering.missing).map_err(
                    |error| {
                        error.diagnostic().or_at(written.location()).hint(
                            "an import path can use the `vars`, `settings` and `env` of earlier \
                             imports",
                        )
                    },
                )?;
            }
            let found = match self.find(path, &target, import, &inherited) {
                Err(_) if flag("skip_if_missing") || template::has_actions(&target) => Vec::new(),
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
                for picked_up in [&child.overrides.imported, &child.overrides.inline] {
                    inherited.overrides.imported =
                        merge(&inherited.overrides.imported, picked_up, lists);
                }
            }
        }
        trail.importers.pop();
        let body = stamp(
            body,
            &merge(
                &inherited.overrides.imported,
                &inherited.overrides.inline,
                lists,
            ),
        )?;
        Ok(Expansion {
            merged: merge(&merged, &body, lists),
            overrides: inherited.overrides,
            uses_earlier,
        })
    }

    fn find(
        &self,
        importer: &RelPath,
        target: &str,
        import: &Node,
        inherited: &Inherited,
    ) -> Result<Vec<Manifest>> {
        let nested_remote = import
            .str_at(&["nested_imports"])
            .map_or(inherited.remote_base.is_some(), |mode| mode == "remote");
        if is_remote(target) {
            return self.fetch(target, nested_remote);
        }
        if let Some(base) = &inherited.remote_base {
            return self.fetch(&base.replacen('\0', target, 1), nested_remote);
        }
        let relative = matches!(target.split('/').next(), Some("." | ".."));
        let stacks_dir = self.inputs.atmos.stacks_dir.clone().unwrap_or_default();
        let wanted = if relative {
            importer.parent().join(target)
        } else {
            stacks_dir.join(target)
        };
        let known = self
            .matches
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .get(&wanted)
            .cloned();
        let found = match known {
            Some(found) => found,
            None => {
                let found = glob::expand(self.inputs.files, &self.with_extension(&wanted))?;
                self.matches
                    .write()
                    .unwrap_or_else(PoisonError::into_inner)
                    .insert(wanted.clone(), found.clone());
                found
            }
        };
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
                .fail();
        }
        Ok(found
            .into_iter()
            .map(|path| Manifest { path, remote: None })
            .collect())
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
                // The NUL marks where a nested import's path goes.
                let base =
                    nested_remote.then(|| format!("{repository}{}/\0?{query}", base.as_str()));
                let path = RelPath::new(&shown).join(path.as_str());
                let text = content.text(&path)?.to_owned();
                Ok(Manifest {
                    path,
                    remote: Some((text, base)),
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

/// Puts the overrides on each instance that the file itself writes.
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
