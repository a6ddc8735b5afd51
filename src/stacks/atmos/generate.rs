//! Finds a backend in the files that Atmos writes from a stack's `generate` section.

use super::backend::workdir;
use super::evaluate::to_json;
use super::scope::{Scope, ValueText};
use crate::interface::{Module, is_override, is_terraform_file};
use crate::model::backend::State;
use crate::model::{Digest, RelPath};
use crate::syntax::yaml::Node;
use crate::syntax::yaml::edit::inline;
use crate::syntax::{hcl, template};

/// Returns the state address from a generated backend, or `None` unless a run would use that
/// backend.
pub fn state(scope: &Scope<'_>) -> Option<State> {
    let settings = &scope.inputs.atmos.terraform;
    if !settings.generates_files {
        return None;
    }
    let has_other = settings.writes_backend && scope.backend_type().is_some();
    let files = scope.get(&["generate"])?;
    let candidates = files
        .entries()
        .map(|(name, content)| (RelPath::new(name), content));
    let (name, content) = candidates
        .filter(|(name, content)| {
            is_terraform_file(name) && (is_override(name) || !has_other) && has_backend(content)
        })
        .max_by_key(|(name, _)| is_override(name))?;
    Some(evaluated(scope, &name, content).unwrap_or_else(|| unknown(&name, content)))
}

fn has_backend(content: &Node) -> bool {
    match content.as_str() {
        Some(text) => {
            content.tag().is_some()
                || ["backend \"", "\"backend\"", "cloud {"]
                    .iter()
                    .any(|mark| text.contains(mark))
        }
        None => ["backend", "cloud"]
            .iter()
            .any(|key| content.at(&["terraform", key]).is_some()),
    }
}

fn evaluated(scope: &Scope<'_>, name: &RelPath, content: &Node) -> Option<State> {
    let (name, text) = match content.as_str() {
        Some(_) => (name.clone(), scope.text(content).known()?.to_owned()),
        None => (
            RelPath::new("generated.tf.json"),
            to_json(scope, content).ok()?.to_string(),
        ),
    };
    // Atmos renders the remaining templates once more, with data that vend does not have.
    if template::has_actions(&text) {
        return None;
    }
    let config = scope.inputs.atmos;
    let dir = if scope.has_workdir() {
        workdir(
            config,
            scope.kind,
            scope.stack.as_ref()?.known()?,
            scope.name,
        )
    } else {
        config
            .component_base(scope.kind)
            .join(scope.text(&scope.folder()).known()?)
    };
    let body = hcl::parse(&name, &text).ok()?;
    let module = Module {
        dir,
        files: vec![(name, body.into())],
        given: None,
    };
    Some(
        module
            .backend()?
            .state(&module.dir, scope.workspace.as_ref()?.known()?),
    )
}

/// Builds an opaque address for a generated backend that cannot be evaluated. The text may hold a
/// secret, so the address uses its digest.
fn unknown(name: &RelPath, content: &Node) -> State {
    let written = inline(content);
    State::Elsewhere {
        address: format!("${{generate {name} {}}}", Digest::of(&written).short()),
        certainty: ValueText::opaque(written.replace(".base_component", ".component")).certainty,
    }
}
