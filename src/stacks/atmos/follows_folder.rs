//! The templates whose value changes with an instance's folder.

use std::collections::BTreeSet;

use super::footprint::Footprint;
use super::scope::Scope;
use super::{Resolver, naming, stack_paths};
use crate::model::{Diagnostic, InstanceId};
use crate::stacks::{Inputs, Instance};
use crate::syntax::template;
use crate::syntax::yaml::Node;

/// The backend and the workspace are not among them, since adopting writes those out.
const SECTIONS: [&str; 12] = [
    "vars",
    "settings",
    "env",
    "providers",
    "generate",
    "hooks",
    "locals",
    "auth",
    "dependencies",
    "provision",
    "required_providers",
    "remote_state_backend",
];

const FIELDS: [&str; 3] = [".component", ".base_component", ".component_info"];

/// A warning for each, in any section of these instances.
pub fn templates_on_the_folder(
    inputs: Inputs<'_>,
    instances: &[&Instance],
) -> BTreeSet<Diagnostic> {
    let wanted: BTreeSet<&InstanceId> = instances.iter().map(|instance| &instance.id).collect();
    let resolver = Resolver::new(inputs);
    let mut warnings = BTreeSet::new();
    for stack_path in stack_paths(instances.iter().copied()) {
        resolver.visit(stack_path, &mut Footprint::default(), |scope| {
            if wanted.contains(&scope.id(&naming::stack_name(&scope)?)) {
                warnings.extend(in_sections(&scope));
            }
            Ok(())
        });
    }
    warnings
}

fn in_sections(scope: &Scope<'_>) -> Vec<Diagnostic> {
    let mut warnings = Vec::new();
    for section in SECTIONS {
        let Some(values) = scope.get(&[section]) else {
            continue;
        };
        let mut pending: Vec<&Node> = vec![&values];
        while let Some(node) = pending.pop() {
            pending.extend(node.children());
            if node
                .as_str()
                .is_some_and(|text| uses_the_folder(scope, text))
            {
                let message = format!(
                    "this value in `{section}` is made from the folder's name, so it changes with \
                     every version"
                );
                warnings.push(
                    Diagnostic::warning(message)
                        .or_at(node.location())
                        .hint("write today's value, or use `.atmos_component`"),
                );
            }
        }
    }
    warnings
}

/// Goes by the words, so that it also holds for a template that vend cannot evaluate.
fn uses_the_folder(scope: &Scope<'_>, text: &str) -> bool {
    let text = match &scope.inputs.atmos.templates.delimiters {
        Some((left, right)) => template::with_default_delimiters(text, left, right),
        None => text.to_owned(),
    };
    let mut words = text.split(|c: char| !c.is_alphanumeric() && !"._".contains(c));
    template::has_actions(&text)
        && words.any(|word| {
            let field = word.strip_prefix(".metadata").unwrap_or(word);
            FIELDS.iter().any(|own| {
                field
                    .strip_prefix(own)
                    .is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
            })
        })
}
