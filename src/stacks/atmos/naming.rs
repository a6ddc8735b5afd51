//! The names of an instance's stack and workspace.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::anchor::{Addressing, KeyValue, Need};
use super::config::Naming;
use super::scope::{Scope, ValueText};
use crate::model::{Files, InstanceId, RelPath, Result};
use crate::stacks::Edits;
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

/// One entry under `components` in one file.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Definition<'a> {
    file: &'a RelPath,
    kind: &'a str,
    name: &'a str,
}

impl Definition<'_> {
    /// Whether a value written here would reach the instance.
    fn reaches(&self, instance: &Addressing) -> bool {
        let is_named =
            *instance.id.name == *self.name || instance.bases.iter().any(|base| base == self.name);
        instance.id.kind.as_str() == self.kind && is_named && instance.reads.contains(self.file)
    }

    fn write(&self, setting: &KeyValue, edits: &mut Edits) {
        let mut path = vec!["components", self.kind, self.name];
        path.extend(setting.keys.iter().map(String::as_str));
        edits.set(self.file, &path, setting.value.clone());
    }
}

/// Writes each need in its stack's own file.
pub fn at_home(needs: &[Need<'_>], edits: &mut Edits) {
    for need in needs {
        let own = Definition {
            file: &need.of.stack_path,
            kind: need.of.id.kind.as_str(),
            name: &need.of.id.name,
        };
        own.write(&need.at_home, edits);
    }
}

/// Writes needs where instances are defined together, if all that such a place reaches need the
/// same. The rest go stack path.
pub fn shared(files: &dyn Files, everyone: &[Addressing], needs: Vec<Need<'_>>, edits: &mut Edits) {
    let mut alike: BTreeMap<Option<KeyValue>, Vec<Need<'_>>> = BTreeMap::new();
    for need in needs {
        alike.entry(need.shared.clone()).or_default().push(need);
    }
    let mut parsed = HashMap::new();
    for (setting, mut waiting) in alike {
        if let Some(setting) = setting {
            let wanting: BTreeSet<(&RelPath, &InstanceId)> = waiting
                .iter()
                .map(|need| (&need.of.stack_path, &need.of.id))
                .collect();
            let mut places = BTreeSet::new();
            for need in &waiting {
                places.extend(definitions(files, &mut parsed, need.of, &setting));
            }
            places.retain(|place| {
                everyone
                    .iter()
                    .filter(|other| place.reaches(other))
                    .all(|other| wanting.contains(&(&other.stack_path, &other.id)))
            });
            while let Some(place) = widest(&places, &waiting) {
                place.write(&setting, edits);
                waiting.retain(|need| !place.reaches(need.of));
            }
        }
        at_home(&waiting, edits);
    }
}

/// The entries outside its own file that an instance could take `setting` from.
fn definitions<'a>(
    files: &dyn Files,
    parsed: &mut HashMap<RelPath, Option<Node>>,
    instance: &'a Addressing,
    setting: &KeyValue,
) -> Vec<Definition<'a>> {
    let kind = instance.id.kind.as_str();
    let mut names: Vec<&str> = vec![&instance.id.name];
    // A workspace or a pin on a base would also bind heirs that are added later.
    if setting.keys[0] == "backend" {
        names.extend(instance.bases.iter().map(String::as_str));
    }
    let mut found = Vec::new();
    for file in instance
        .reads
        .iter()
        .filter(|file| !file.is_outside() && **file != instance.stack_path)
    {
        let root = parsed
            .entry(file.clone())
            .or_insert_with(|| Node::parse(file, &files.text(file).ok()??).ok());
        let Some(defined) = root
            .as_ref()
            .and_then(|root| root.at(&["components", kind]))
        else {
            continue;
        };
        for name in names.iter().filter(|name| defined.get(name).is_some()) {
            found.push(Definition { file, kind, name });
        }
    }
    found
}

/// The place that reaches the most of those who still wait, if any reaches one.
fn widest<'a>(places: &BTreeSet<Definition<'a>>, waiting: &[Need<'_>]) -> Option<Definition<'a>> {
    let reach =
        |place: &Definition<'_>| waiting.iter().filter(|need| place.reaches(need.of)).count();
    places
        .iter()
        .copied()
        .filter(|place| reach(place) > 0)
        .max_by_key(|place| (reach(place), Reverse(place.name.len())))
}
