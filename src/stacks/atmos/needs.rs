//! Reads the dependencies between Atmos instances from `dependencies.components`, and from the
//! older `settings.depends_on`.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::outline::Footprint;
use super::scope::Scope;
use super::{Resolver, naming};
use crate::model::{RelPath, Result};
use crate::stacks::needs::{Applied, Needs};
use crate::syntax::yaml::Node;

const CONTEXT: [&str; 4] = ["namespace", "tenant", "environment", "stage"];

/// The values of the variables in [`CONTEXT`].
type StackVars = [Option<String>; CONTEXT.len()];

/// How a dependency names its stack.
#[derive(PartialEq)]
enum StackNamed {
    Stack(Arc<str>),
    StackVars(StackVars),
}

/// An instance with its declared dependencies.
struct Dependent {
    applied: Applied,
    context: StackVars,
    wants: Vec<(String, StackNamed)>,
}

impl Resolver<'_> {
    /// Collects the dependencies of the instances in some stack files. An instance that cannot be
    /// resolved is skipped, because it is reported when the stacks are read.
    pub fn needs(&self, stack_paths: &BTreeSet<&RelPath>) -> Needs {
        let all: Vec<Dependent> = stack_paths
            .iter()
            .flat_map(|stack_path| self.visit(stack_path, &mut Footprint::default(), declared))
            .flatten()
            .collect();
        let named = |(name, place): &(String, StackNamed)| match place {
            StackNamed::Stack(stack) => vec![Applied {
                stack: stack.clone(),
                instance: Some(name.as_str().into()),
            }],
            StackNamed::StackVars(context) => all
                .iter()
                .filter(|other| {
                    other.applied.instance.as_deref() == Some(name) && other.context == *context
                })
                .map(|other| other.applied.clone())
                .collect(),
        };
        all.iter()
            .map(|one| {
                (
                    one.applied.clone(),
                    one.wants.iter().flat_map(named).collect(),
                )
            })
            .collect()
    }
}

fn declared(mut scope: Scope<'_>) -> Result<Dependent> {
    let name = naming::stack_name(&scope)?;
    let stack: Arc<str> = name.known().unwrap_or(scope.manifest_id()).into();
    scope.stack = Some(name);
    let text = |node: &Node| scope.text(node).text.to_string();
    let context = CONTEXT.map(|key| scope.get(&["vars", key]).as_ref().map(text));
    let want = |entry: &Node| {
        let field = |key: &str| entry.at(&[key]).map(text).filter(|value| !value.is_empty());
        let place = match field("stack") {
            Some(stack) => StackNamed::Stack(stack.into()),
            None if CONTEXT.iter().all(|key| field(key).is_none()) => {
                StackNamed::Stack(stack.clone())
            }
            None => StackNamed::StackVars(std::array::from_fn(|at| {
                field(CONTEXT[at]).or_else(|| context[at].clone())
            })),
        };
        Some((field("component").or_else(|| field("name"))?, place))
    };
    let listed = scope.get(&["dependencies", "components"]);
    let mut wants: Vec<_> = listed
        .iter()
        .flat_map(Node::items)
        .filter_map(want)
        .collect();
    if wants.is_empty() {
        wants.extend(
            scope
                .get(&["settings", "depends_on"])
                .iter()
                .flat_map(Node::children)
                .filter_map(want),
        );
    }
    Ok(Dependent {
        applied: Applied {
            stack,
            instance: Some(scope.name.clone()),
        },
        context,
        wants,
    })
}
