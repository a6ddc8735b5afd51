//! Reads one manifest: its locals, and the templates that Atmos renders before merging.

use std::collections::HashMap;
use std::sync::{Arc, PoisonError, RwLock};

use super::{Config, include};
use crate::model::{Location, RelPath, Result};
use crate::stacks::Inputs;
use crate::syntax::template::{self, MissingKey, Template, TemplateError};
use crate::syntax::yaml::{Document, Map, Node, Value};

/// Marks a template that uses something only Atmos has, so that it counts as unknown if it matters.
const UNEVALUATED: &str = "!unevaluated";

#[derive(Clone)]
pub struct Rendering {
    pub context: Node,
    pub enabled: bool,
    pub missing: MissingKey,
}

impl Rendering {
    /// Whether a file reads the same here as for any other importer.
    pub fn is_plain(&self, config: &Config) -> bool {
        self.enabled
            && self.missing == config.templates.missing
            && self.context.entries().next().is_none()
    }
}

struct ParsedFile {
    text: String,
    body: Result<Node>,
    included: Vec<RelPath>,
}

#[derive(Default)]
pub struct ParsedFiles(RwLock<HashMap<RelPath, Arc<ParsedFile>>>);

fn parse(inputs: Inputs<'_>, document: Document, reads: &mut Vec<RelPath>) -> Result<Node> {
    let path = document.path.clone();
    let has_includes = document.text.contains("!include");
    let body = Node::of(document)?;
    if body.is_null() {
        return Ok(Node::empty_map());
    }
    if has_includes {
        include::resolve(inputs, &path, &body, reads)
    } else {
        Ok(body)
    }
}

/// The manifest's body, and the context for its imports.
pub fn read(
    inputs: Inputs<'_>,
    shared: Option<&ParsedFiles>,
    path: &RelPath,
    remote: Option<&str>,
    rendering: &Rendering,
    reads: &mut Vec<RelPath>,
) -> Result<(Node, Node)> {
    let shared = shared.filter(|_| remote.is_none());
    let known = shared.and_then(|shared| {
        shared
            .0
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .get(path)
            .cloned()
    });
    let written = match known {
        Some(written) => written,
        None => {
            let text = remote
                .map_or_else(|| inputs.files.text(path), |text| Ok(Some(text.to_owned())))?
                .unwrap_or_default();
            let mut included = Vec::new();
            // A remote file has no bytes in this project to edit.
            let template = remote.map(|text| "\n".repeat(text.lines().count()));
            let body = parse(
                inputs,
                Document {
                    path: path.clone(),
                    text: text.clone(),
                    template,
                },
                &mut included,
            );
            let written = Arc::new(ParsedFile {
                text,
                body,
                included,
            });
            if let Some(shared) = shared {
                shared
                    .0
                    .write()
                    .unwrap_or_else(PoisonError::into_inner)
                    .insert(path.clone(), written.clone());
            }
            written
        }
    };
    reads.extend_from_slice(&written.included);
    if !rendering.enabled {
        return Ok((written.body.clone()?, rendering.context.clone()));
    }

    let supplied = rendering.context.entries().next().is_some();
    let inherited: Map = rendering
        .context
        .entries()
        .filter(|(key, _)| &***key != "locals")
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect();
    let context = match &written.body {
        Ok(body) => with_locals(body, inherited.into())?,
        Err(_) => inherited.into(),
    };
    let is_template = path.name().ends_with(".tmpl");
    let has_context = context.entries().next().is_some();
    let failed = |error: TemplateError, place: Option<Location>| {
        error
            .diagnostic()
            .or_at(place)
            .hint("pass the value in the import's `context`, or correct the template")
            .fail()
    };
    let mut body = match &written.body {
        body if !template::has_actions(&written.text) || !(is_template || has_context) => {
            body.clone()?
        }
        Ok(body) if has_context => match render_values(body, &context, rendering.missing) {
            Ok(rendered) => rendered,
            Err(failure) if supplied => return failed(failure.0, failure.1),
            Err(_) => body.clone(),
        },
        Err(error) if !is_template => return Err(error.clone()),
        body => match template::render(&written.text, &context, rendering.missing) {
            Ok(text) => parse(
                inputs,
                Document {
                    path: path.clone(),
                    text,
                    template: Some(if remote.is_some() {
                        String::new()
                    } else {
                        written.text.clone()
                    }),
                },
                reads,
            )?,
            Err(_) if !supplied && body.is_ok() => body.clone()?,
            Err(error) => {
                let place = Location {
                    file: path.clone(),
                    line: error.line,
                };
                return failed(error, Some(place));
            }
        },
    };
    // Atmos lets these sections of the context replace the file's own.
    for section in ["locals", "vars", "settings", "env"] {
        if let Some(values) = context
            .get(section)
            .filter(|values| values.entries().next().is_some() && body.as_map().is_some())
        {
            body = body.with(&[section], values.clone());
        }
    }
    Ok((body, context))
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
            let resolved = render_values(value, &data, MissingKey::Ignore)
                .unwrap_or_else(|_| value.computed(value.value().clone(), Some(UNEVALUATED)));
            data = data.with(&["locals", name], resolved);
        }
    }
    context = context.with(
        &["locals"],
        data.get("locals").cloned().unwrap_or_else(Node::empty_map),
    );
    for (section, values) in ["settings", "vars", "env"].into_iter().filter_map(own) {
        let rendered =
            render_values(values, &context, MissingKey::Fail).unwrap_or_else(|_| values.clone());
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

type Failure = Box<(TemplateError, Option<Location>)>;

/// Renders each key and value in place, so that literal values keep their bytes in the file.
fn render_values(node: &Node, data: &Node, missing: MissingKey) -> Result<Node, Failure> {
    let failed = |error| Box::new((error, node.location()));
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
                [value] if whole && node.tag().is_none() => {
                    Ok(node.computed(value.value().clone(), value.tag()))
                }
                _ => {
                    let opaque = used
                        .iter()
                        .any(|value| value.tag().is_some())
                        .then_some(UNEVALUATED);
                    let text = template.render(data, missing).map_err(failed)?;
                    Ok(node.computed(
                        Value::Scalar {
                            text: text.into(),
                            plain: false,
                        },
                        node.tag().or(opaque),
                    ))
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
            Ok(node.with_value(Value::Map(entries.collect::<Result<_, Failure>>()?)))
        }
    }
}
