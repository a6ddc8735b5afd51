//! Reads one Atmos stack manifest, with its locals and the templates that Atmos renders before it
//! merges imports.

use std::sync::Arc;

use super::{Config, include};
use crate::model::memo::Memo;
use crate::model::{Diagnostic, Files, Location, RelPath, Result};
use crate::stacks::Inputs;
use crate::syntax::template::{self, MissingKey, Template, TemplateError};
use crate::syntax::yaml::{Document, Map, Node, Value};

/// A tag that marks a template which vend cannot evaluate. The value counts as unknown if anything
/// depends on it.
const UNEVALUATED: &str = "!unevaluated";

/// How an importer wants a file's templates rendered.
#[derive(Clone)]
pub struct Rendering {
    pub context: Node,
    pub enabled: bool,
    pub missing: MissingKey,
}

impl Rendering {
    /// Whether the file renders the same for this importer as for any other, so that the result can
    /// be shared.
    pub fn is_plain(&self, config: &Config) -> bool {
        self.enabled
            && self.missing == config.templates.missing
            && self.context.entries().next().is_none()
    }
}

/// A manifest's text and its parsed values, before `!include` is resolved.
pub struct ManifestText {
    text: String,
    pub body: Result<Node>,
}

/// A manifest with `!include` resolved, before any template is rendered.
struct ParsedManifest {
    path: RelPath,
    is_remote: bool,
    written: Arc<ManifestText>,
    body: Result<Node>,
    included: Vec<RelPath>,
}

/// The local manifests that have been parsed so far.
#[derive(Default)]
pub struct ParsedFiles(Memo<RelPath, Arc<ParsedManifest>>);

/// A manifest whose templates have been rendered.
pub struct Rendered {
    pub body: Node,
    /// The data that templates in the manifest's imports can read.
    pub context: Node,
}

impl ManifestText {
    fn of(document: Document) -> Self {
        let text = document.text.clone();
        let body = Node::of(document).map(|body| {
            if body.is_null() {
                Node::empty_map()
            } else {
                body
            }
        });
        Self { text, body }
    }

    pub fn read(files: &dyn Files, path: &RelPath) -> Result<Arc<Self>> {
        files.parse_once(path, || {
            Ok(Arc::new(Self::of(Document {
                path: path.clone(),
                text: files.text(path)?.unwrap_or_default(),
                template: None,
            })))
        })
    }

    fn with_includes(
        &self,
        inputs: Inputs<'_>,
        path: &RelPath,
        reads: &mut Vec<RelPath>,
    ) -> Result<Node> {
        let body = self.body.clone()?;
        if self.text.contains("!include") {
            include::resolve(inputs, path, &body, reads)
        } else {
            Ok(body)
        }
    }
}

/// Reads and renders the manifest at `path`. For a remote import, `remote` holds the text and
/// `path` is only its name.
pub fn read(
    inputs: Inputs<'_>,
    shared: Option<&ParsedFiles>,
    path: &RelPath,
    remote: Option<&str>,
    rendering: &Rendering,
    reads: &mut Vec<RelPath>,
) -> Result<Rendered> {
    let load = || ParsedManifest::load(inputs, path, remote).map(Arc::new);
    let file = match shared {
        Some(shared) if remote.is_none() => shared.0.get_or_make(path, load)?,
        _ => load()?,
    };
    reads.extend_from_slice(&file.included);
    if !rendering.enabled {
        return Ok(Rendered {
            body: file.body.clone()?,
            context: rendering.context.clone(),
        });
    }

    let inherited: Map = rendering
        .context
        .entries()
        .filter(|(key, _)| key.as_ref() != "locals")
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect();
    let context = match &file.body {
        Ok(body) => with_locals(body, inherited.into())?,
        Err(_) => inherited.into(),
    };
    let mut body = file.render(inputs, &context, rendering, reads)?;
    // Atmos lets these sections of the context replace the file's own.
    for section in ["locals", "vars", "settings", "env"] {
        if let Some(values) = context.get(section)
            && values.entries().next().is_some()
            && body.as_map().is_some()
        {
            body = body.with(&[section], values.clone());
        }
    }
    Ok(Rendered { body, context })
}

impl ParsedManifest {
    fn load(inputs: Inputs<'_>, path: &RelPath, remote: Option<&str>) -> Result<Self> {
        let written = match remote {
            Some(text) => Arc::new(ManifestText::of(Document {
                path: path.clone(),
                text: text.to_owned(),
                // A remote file has no bytes in this project to edit.
                template: Some("\n".repeat(text.lines().count())),
            })),
            None => ManifestText::read(inputs.files, path)?,
        };
        let mut included = Vec::new();
        let body = written.with_includes(inputs, path, &mut included);
        Ok(Self {
            path: path.clone(),
            is_remote: remote.is_some(),
            written,
            body,
            included,
        })
    }

    /// Renders the manifest's templates. A failing template is an error only if the importer passed
    /// a `context`. Otherwise the template may be meant for rendering after the merge.
    fn render(
        &self,
        inputs: Inputs<'_>,
        context: &Node,
        rendering: &Rendering,
        reads: &mut Vec<RelPath>,
    ) -> Result<Node> {
        let is_supplied = rendering.context.entries().next().is_some();
        let is_template = self.path.name().ends_with(".tmpl");
        let has_context = context.entries().next().is_some();
        if !template::has_actions(&self.written.text) || !(is_template || has_context) {
            return self.body.clone();
        }
        match &self.body {
            Ok(body) if has_context => {
                return match render_values(body, context, rendering.missing) {
                    Ok(rendered) => Ok(rendered),
                    Err(failure) if is_supplied => failure.diagnostic().fail(),
                    Err(_) => Ok(body.clone()),
                };
            }
            Err(error) if !is_template => return Err(error.clone()),
            _ => {}
        }
        match template::render(&self.written.text, context, rendering.missing) {
            Ok(text) => {
                let template = if self.is_remote {
                    String::new()
                } else {
                    self.written.text.clone()
                };
                let rendered = ManifestText::of(Document {
                    path: self.path.clone(),
                    text,
                    template: Some(template),
                });
                rendered.with_includes(inputs, &self.path, reads)
            }
            Err(_) if !is_supplied && self.body.is_ok() => self.body.clone(),
            Err(error) => {
                let place = Some(Location {
                    file: self.path.clone(),
                    line: error.line,
                });
                RenderFailure { error, place }.diagnostic().fail()
            }
        }
    }
}

fn with_locals(body: &Node, mut context: Node) -> Result<Node> {
    let scopes = [
        Some(body),
        body.get("terraform"),
        body.get("helmfile"),
        body.get("packer"),
    ];
    let sections: Vec<&Node> = scopes
        .into_iter()
        .flatten()
        .filter_map(|scope| scope.get("locals"))
        .collect();
    if sections.is_empty() {
        return Ok(context);
    }
    let own = |section| body.at(&[section]).map(|values| (section, values));
    let mut data = ["settings", "vars", "env"]
        .into_iter()
        .filter_map(own)
        .fold(context.clone(), |data, (section, values)| {
            data.with(&[section], values.clone())
        });
    data = data.with(&["locals"], Node::empty_map());
    for section in sections {
        let mut pending: Vec<(&Arc<str>, &Node)> = section.entries().collect();
        while let Some((_, first)) = pending.first() {
            let waits = |(name, value): &(&Arc<str>, &Node)| {
                pending.iter().any(|(other, _)| {
                    (other != name || data.at(&["locals", name]).is_none())
                        && mentions_local(value, other)
                })
            };
            let Some(ready) = pending.iter().position(|local| !waits(local)) else {
                let names = crate::model::text::list(pending.iter().map(|(name, _)| name));
                return first
                    .error(format!("locals depend on each other in a circle: {names}"))
                    .hint("give one of them a literal value")
                    .fail();
            };
            let (name, value) = pending.remove(ready);
            let resolved = match render_values(value, &data, MissingKey::Ignore) {
                Ok(rendered) => rendered,
                Err(_) => value.computed(value.value().clone(), Some(UNEVALUATED)),
            };
            data = data.with(&["locals", name], resolved);
        }
    }
    context = context.with(
        &["locals"],
        data.get("locals").cloned().unwrap_or_else(Node::empty_map),
    );
    for (section, values) in ["settings", "vars", "env"].into_iter().filter_map(own) {
        let rendered = render_values(values, &context, MissingKey::Fail).unwrap_or(values.clone());
        context = context.with(&[section], rendered);
    }
    Ok(context)
}

fn mentions_local(value: &Node, name: &str) -> bool {
    value.any(&|node| {
        let parsed = node
            .as_str()
            .filter(|text| template::has_actions(text))
            .and_then(|text| Template::parse(text).ok());
        parsed.is_some_and(|template| {
            template
                .fields()
                .any(|chain| chain.starts_with(&["locals", name]))
        })
    })
}

/// A template that cannot be rendered, and where it is.
struct RenderFailure {
    error: TemplateError,
    place: Option<Location>,
}

impl RenderFailure {
    fn diagnostic(self) -> Diagnostic {
        self.error
            .diagnostic()
            .or_at(self.place)
            .hint("pass the value in the import's `context`, or correct the template")
    }
}

/// Renders each key and value separately, so that literal values keep their position in the file
/// and can still be edited.
fn render_values(node: &Node, data: &Node, missing: MissingKey) -> Result<Node, RenderFailure> {
    let failed = |error| RenderFailure {
        error,
        place: node.location(),
    };
    if !node.any(&|node| {
        node.as_str().is_some_and(template::has_actions)
            || node.entries().any(|(key, _)| template::has_actions(key))
    }) {
        return Ok(node.clone());
    }
    match node.value() {
        Value::Scalar { .. } if node.tag() == Some("!literal") => Ok(node.clone()),
        Value::Scalar { text, .. } => {
            let Ok(template) = Template::parse(text) else {
                return Ok(node.computed(node.value().clone(), node.tag().or(Some(UNEVALUATED))));
            };
            let used: Vec<&Node> = template
                .fields()
                .filter_map(|chain| data.at(&chain))
                .collect();
            let whole = text
                .trim()
                .strip_prefix("{{")
                .and_then(|rest| rest.strip_suffix("}}"))
                .is_some_and(|action| !action.trim().contains([' ', '{', '|']));
            match used.as_slice() {
                [value] if whole && node.tag().is_none() => Ok(node
                    .computed(value.value().clone(), value.tag())
                    .made_from(value)),
                _ => {
                    let opaque = used
                        .iter()
                        .any(|value| value.tag().is_some())
                        .then_some(UNEVALUATED);
                    let text = template.render(data, missing).map_err(failed)?;
                    let rendered = node.computed(
                        Value::Scalar {
                            text: text.into(),
                            plain: false,
                        },
                        node.tag().or(opaque),
                    );
                    Ok(match used.as_slice() {
                        [only] => rendered.made_from(only),
                        _ => rendered,
                    })
                }
            }
        }
        Value::List(items) => Ok(node.with_value(Value::List(
            items
                .iter()
                .map(|item| render_values(item, data, missing))
                .collect::<Result<_, _>>()?,
        ))),
        _ => {
            let entries = node.entries().map(|(key, value)| {
                Ok((
                    template::render(key, data, missing).map_err(failed)?.into(),
                    render_values(value, data, missing)?,
                ))
            });
            Ok(node.with_value(Value::Map(entries.collect::<Result<_, RenderFailure>>()?)))
        }
    }
}
