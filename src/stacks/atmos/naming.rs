//! Works out the names of an Atmos instance's stack and workspace.

use super::config::Naming;
use super::scope::{Scope, ValueText};
use crate::model::Result;
use crate::syntax::template::{MissingKey, NO_VALUE};
use crate::syntax::yaml::Node;

const NAME_TOKENS: [&str; 4] = ["namespace", "tenant", "environment", "stage"];

/// The variables in a `name_pattern`. Atmos drops every other part of it.
pub fn tokens(pattern: &str) -> impl Iterator<Item = &str> {
    pattern
        .split('-')
        .filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'))
        .filter(|token| NAME_TOKENS.contains(token))
}

fn variable(scope: &Scope<'_>, name: &str) -> Option<ValueText> {
    scope
        .get(&["vars", name])
        .map(|node| scope.text(&node))
        .filter(|value| !value.text.is_empty())
}

fn render(
    scope: &Scope<'_>,
    template: &Node,
    missing: MissingKey,
    what: &str,
) -> Result<ValueText> {
    let rendered = scope
        .render(template.text(what)?, missing)
        .map_err(|error| {
            let place = scope
                .own
                .location()
                .map(|place| format!("for `{}`, defined at {place}", scope.name));
            template
                .error(format!(
                    "cannot render {what} in {}: {}",
                    scope.manifest_id(),
                    error.reason
                ))
                .details(place)
                .hint("set the value that it needs in the stack, or correct the template")
        })?;
    Ok(scope.render_late(rendered))
}

pub fn stack_name(scope: &Scope<'_>) -> Result<ValueText> {
    if let Some(name) = scope
        .root
        .at(&["name"])
        .filter(|name| name.as_str() != Some(""))
    {
        return Ok(scope.text(name));
    }
    let config = scope.inputs.atmos;
    let named = match &config.naming {
        Naming::Template(template) => Some(render(
            scope,
            template,
            config.templates.missing,
            "`name_template`",
        )?),
        Naming::Pattern(pattern) => {
            let parts: Option<Vec<ValueText>> = tokens(pattern)
                .map(|token| variable(scope, token))
                .collect();
            parts.into_iter().flatten().reduce(|name, part| ValueText {
                text: format!("{}-{}", name.text, part.text),
                certainty: name.certainty.max(part.certainty),
            })
        }
        Naming::ManifestId => None,
    };
    Ok(named
        .filter(|name| !name.text.is_empty())
        .unwrap_or_else(|| ValueText::exact(scope.manifest_id())))
}

pub fn workspace(scope: &Scope<'_>, stack: &ValueText) -> Result<ValueText> {
    if !scope.inputs.atmos.terraform.has_workspaces
        || scope.backend_type().and_then(Node::as_str) == Some("http")
    {
        return Ok(ValueText::exact("default"));
    }
    let setting = |key| scope.get(&["metadata", key]);
    let folder = scope.folder();
    let own_folder = folder.as_str() == Some(scope.name) && folder.tag().is_none();
    // Atmos replaces the slashes before it renders what templates are left.
    let finish = |name: ValueText| scope.render_late(name.map(|name| name.replace('/', "-")));
    let written = |node: &Node| match (node.tag(), node.as_str()) {
        (None, Some(text)) if !text.contains(NO_VALUE) => ValueText::exact(text),
        _ => scope.text(node),
    };
    let name = if let Some(template) = setting("terraform_workspace_template") {
        render(
            scope,
            &template,
            MissingKey::Fail,
            "`terraform_workspace_template`",
        )?
    } else if let Some(pattern) = setting("terraform_workspace_pattern") {
        from_pattern(
            scope,
            written(&pattern),
            if own_folder {
                ValueText::exact("")
            } else {
                scope.text(&folder)
            },
        )
    } else if let Some(name) = setting("terraform_workspace") {
        written(&name)
    } else if own_folder {
        stack.clone()
    } else {
        stack.clone().map(|stack| format!("{stack}-{}", scope.name))
    };
    Ok(finish(name))
}

fn from_pattern(scope: &Scope<'_>, pattern: ValueText, base_component: ValueText) -> ValueText {
    // A run knows the variables only where it found the stack by `name_pattern` or by `name`.
    let has_variables = matches!(scope.inputs.atmos.naming, Naming::Pattern(_))
        || scope.root.str_at(&["name"]).is_some();
    let mut name = pattern;
    for token in
        NAME_TOKENS
            .into_iter()
            .chain(["region", "attributes", "component", "base-component"])
    {
        let placeholder = format!("{{{token}}}");
        if !name.text.contains(&placeholder) {
            continue;
        }
        let value = match token {
            "component" => ValueText::exact(&**scope.name),
            "base-component" => base_component.clone(),
            _ if !has_variables => ValueText::exact(""),
            "attributes" => ValueText::exact(attributes(scope)),
            _ => variable(scope, token).unwrap_or(ValueText::exact("")),
        };
        name = ValueText {
            text: name.text.replace(&placeholder, &value.text),
            certainty: name.certainty.max(value.certainty),
        };
    }
    name
}

fn attributes(scope: &Scope<'_>) -> String {
    let Some(list) = scope.get(&["vars", "attributes"]) else {
        return String::new();
    };
    let words: Vec<&str> = list.items().iter().filter_map(Node::as_str).collect();
    words.join("-")
}
