//! An instance's variables, backend and environment, evaluated in full for a plan.

use serde_json::{Map, Value as Json, json};

use super::outline::Footprint;
use super::scope::Scope;
use super::{Resolver, backend, naming};
use crate::model::{Diagnostic, Result};
use crate::stacks::Instance;
use crate::syntax::yaml::{Node, Value};

impl Resolver<'_> {
    /// Evaluates everything that Atmos would pass to a run of the instance. Fails on the first
    /// value that only Atmos can evaluate.
    pub fn evaluate(&self, instance: &Instance) -> Result<Json> {
        self.with_scope(instance, describe)
    }

    /// Returns the `command` that the instance's stack sets, such as `tofu`. Atmos's own
    /// description cannot be used for this, because it fills in a default.
    pub fn command(&self, instance: &Instance) -> Option<String> {
        self.with_scope(instance, |scope| Ok(setting(&scope, "command")))
            .ok()?
    }

    fn with_scope<T>(
        &self,
        instance: &Instance,
        read: impl Fn(Scope<'_>) -> Result<T>,
    ) -> Result<T> {
        let outcomes = instance.pins.first().map(|pin| {
            self.visit(&pin.stack_path, &mut Footprint::default(), |scope| {
                if **scope.kind == *instance.id.kind.as_str() && *scope.name == instance.id.name {
                    read(scope).map(Some)
                } else {
                    Ok(None)
                }
            })
        });
        outcomes
            .into_iter()
            .flatten()
            .find_map(Result::transpose)
            .unwrap_or_else(|| {
                Diagnostic::error(format!("cannot find {}", instance.id))
                    .hint("run `vend status`")
                    .fail()
            })
    }
}

fn describe(mut scope: Scope<'_>) -> Result<Json> {
    let stack = naming::stack_name(&scope)?;
    scope.stack = Some(stack.clone());
    scope.is_probing = true;
    scope.workspace = Some(naming::workspace(&scope, &stack)?);
    let section = |path: &[&str]| {
        scope
            .get(path)
            .map_or_else(|| Ok(json!({})), |node| to_json(&scope, &node))
    };
    let kind = scope
        .backend_type()
        .map(|kind| to_json(&scope, kind))
        .transpose()?;
    let mut settings = kind
        .as_ref()
        .and_then(Json::as_str)
        .map_or_else(|| Ok(json!({})), |kind| section(&["backend", kind]))?;
    // These include the keys that Atmos fills in by default.
    for setting in backend::state(&scope)?.1 {
        if let ([_, _, key], Some(settings)) = (setting.keys.as_slice(), settings.as_object_mut()) {
            settings.insert(key.clone(), setting.value.text.into());
        }
    }
    if let Some(generated) = scope.get(&["generate"])
        && scope.inputs.atmos.terraform.generates_files
    {
        return only_atmos(&generated).fail();
    }
    Ok(json!({
        "vars": section(&["vars"])?,
        "env": section(&["env"])?,
        "providers": section(&["providers"])?,
        "source": section(&["source"])?,
        "provision": section(&["provision"])?,
        "required_providers": section(&["required_providers"])?,
    "required_version": setting(&scope, "required_version"),

    "workspace": instance_workspace(&scope)?,
    "backend_type": kind,
        "backend": settings,
    }))
}

/// Looks up a plain setting on the instance, its bases or its component type.
fn setting(scope: &Scope<'_>, key: &str) -> Option<String> {
    Some(scope.text(&scope.get(&[key])?).text)
}

fn instance_workspace<'s>(scope: &'s Scope<'_>) -> Result<&'s str> {
    let known = scope
        .workspace
        .as_ref()
        .and_then(|workspace| workspace.known());
    known.ok_or_else(|| only_atmos(scope.own).into())
}

fn only_atmos(node: &Node) -> Diagnostic {
    node.error("a plan needs this value, which only Atmos can evaluate")
        .hint("install Atmos, and vend will ask it")
}

pub fn to_json(scope: &Scope<'_>, node: &Node) -> Result<Json> {
    Ok(match node.value() {
        Value::Null => Json::Null,
        Value::List(items) => Json::Array(
            items
                .iter()
                .map(|item| to_json(scope, item))
                .collect::<Result<_>>()?,
        ),
        Value::Map(map) => Json::Object(
            map.iter()
                .map(|(key, value)| Ok((key.to_string(), to_json(scope, value)?)))
                .collect::<Result<Map<_, _>>>()?,
        ),
        Value::Scalar { text, plain } => {
            let value = scope
                .text(node)
                .known()
                .map(str::to_owned)
                .ok_or_else(|| only_atmos(node))?;
            let is_typed = node.tag() == Some("!template")
                || (*plain && node.tag().is_none() && **text == *value);
            if let Some(flag) = node.as_bool() {
                Json::Bool(flag)
            } else if is_typed && let Ok(typed) = serde_json::from_str(&value) {
                typed
            } else {
                Json::String(value)
            }
        }
    })
}
