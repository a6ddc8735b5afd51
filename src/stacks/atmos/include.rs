//! Handles the two things that Atmos does while it parses a manifest: `!include` tags, and keys
//! that contain a delimiter.

use crate::model::{RelPath, Result};
use crate::stacks::Inputs;
use crate::syntax::hcl;
use crate::syntax::hcl::evaluate::{NoNames, evaluate_block};
use crate::syntax::yaml::{Extent, ListStrategy, MAX_NESTING, Node, Value, merge};

const MAX_DEPTH: usize = 16;
const MAX_REPEATS: usize = 1000;

/// Replaces each `!include` of a local file with that file's values. Other includes keep their tag,
/// and so count as unknown.
pub fn resolve(
    inputs: Inputs<'_>,
    file: &RelPath,
    node: &Node,
    reads: &mut Vec<RelPath>,
) -> Result<Node> {
    Includes {
        inputs,
        reads,
        included: Extent::default(),
    }
    .resolve(file, node, 0)
}

/// Resolves one manifest's includes, and tracks their total size against the limits.
struct Includes<'a, 'r> {
    inputs: Inputs<'a>,
    reads: &'r mut Vec<RelPath>,
    included: Extent,
}

impl Includes<'_, '_> {
    fn resolve(&mut self, file: &RelPath, node: &Node, depth: usize) -> Result<Node> {
        let (Some(tag @ ("!include" | "!include.raw")), Some(argument)) =
            (node.tag(), node.as_str())
        else {
            return node.map_children(|child| self.resolve(file, child, depth));
        };
        let (target, query) = split(argument.trim());
        if target.contains("://") || target.contains("::") || target.starts_with("github.com/") {
            return Ok(node.clone());
        }
        let relative = target.starts_with("./") || target.starts_with("../");
        let anchors = if relative {
            vec![file.parent()]
        } else {
            vec![RelPath::root(), self.inputs.atmos.base.clone()]
        };
        let candidates: Vec<RelPath> = anchors
            .iter()
            .map(|anchor| self.inputs.env.path(anchor, target))
            .collect();
        let Some(path) = candidates
            .iter()
            .find(|path| self.inputs.files.is_file(path))
            .cloned()
        else {
            self.reads.extend(candidates);
            return node
                .error(format!("the included file `{target}` does not exist"))
                .hint("correct the path: `./` is beside this file, others start at the project")
                .fail();
        };
        if self.reads.iter().filter(|read| **read == path).count() >= MAX_REPEATS {
            return node
                .error(format!("{path} is included more than {MAX_REPEATS} times"))
                .hint("include the file once, and repeat its value with a YAML anchor")
                .fail();
        }
        if depth >= MAX_DEPTH {
            return node
                .error(format!("includes nest more than {MAX_DEPTH} deep"))
                .hint("check whether a file includes itself")
                .fail();
        }
        self.reads.push(path.clone());
        let Ok(Some(text)) = self.inputs.files.text(&path) else {
            return Ok(node.clone());
        };
        self.count(node, Extent::of_text(&text))?;
        let format = if tag == "!include" {
            path.name().rsplit('.').next()
        } else {
            None
        };
        match format {
            Some("yaml" | "yml" | "json") => {
                let written = Node::parse(&path, &text)?;
                self.count(node, written.extent())?;
                let included = self.resolve(&path, &written, depth + 1)?;
                Ok(select(&included, query).unwrap_or_else(|| node.clone()))
            }
            Some("tfvars" | "hcl" | "tf") => {
                let values = evaluate_block(&hcl::parse(&path, &text)?, &NoNames);
                Ok(match of_hcl(&values, query) {
                    Some(included) => node.computed(included.value().clone(), None),
                    None => node.clone(),
                })
            }
            _ => Ok(node.computed(
                Value::Scalar {
                    text: text.into(),
                    plain: false,
                },
                None,
            )),
        }
    }

    fn count(&mut self, include: &Node, extent: Extent) -> Result<()> {
        self.included = self.included.beside(extent);
        self.included.excess().map_or(Ok(()), |limit| {
            include
                .error(format!("includes expand to more than {limit}"))
                .hint("include fewer or smaller files")
                .fail()
        })
    }
}

/// Applies a query to the values of an included HCL file. Returns `None` unless the selected part
/// is fully known.
fn of_hcl(values: &hcl::value::Value, query: &str) -> Option<Node> {
    hcl::functions::to_node(&steps(query)?.try_fold(values.clone(), |value, step| value.get(step))?)
}

fn split(argument: &str) -> (&str, &str) {
    let quoted = argument
        .strip_prefix('"')
        .and_then(|rest| rest.split_once('"'));
    let (target, query) = quoted
        .or_else(|| argument.split_once(char::is_whitespace))
        .unwrap_or((argument, ""));
    (target, query.trim().trim_matches(['"', '\'']))
}

fn select(node: &Node, query: &str) -> Option<Node> {
    steps(query)?.try_fold(node, Node::child).cloned()
}

/// The steps of a yq query that is only a path, such as `.a.b[0]`.
fn steps(query: &str) -> Option<impl Iterator<Item = &str>> {
    let is_path = query
        .chars()
        .all(|c| c.is_alphanumeric() || "._-[]".contains(c));
    is_path.then(|| query.split(['.', '[', ']']).filter(|step| !step.is_empty()))
}

/// Turns `a.b: c` into `a: {b: c}`, where the configuration names a delimiter.
pub fn expand_keys(node: &Node, delimiter: Option<&str>) -> Result<Node> {
    let Some(delimiter) = delimiter else {
        return Ok(node.clone());
    };
    let node = node.map_children(|child| expand_keys(child, Some(delimiter)))?;
    if !node.entries().any(|(key, _)| key.contains(delimiter)) {
        return Ok(node);
    }
    let levels = node
        .entries()
        .map(|(key, _)| key.matches(delimiter).count())
        .max()
        .unwrap_or(0);
    if levels > MAX_NESTING || node.extent().excess().is_some() {
        return node
            .error(format!("keys nest more than {MAX_NESTING} deep"))
            .hint("use shorter keys")
            .fail();
    }
    Ok(node.entries().fold(
        node.with_value(Value::Map(Default::default())),
        |expanded, (key, value)| {
            let path: Vec<&str> = if key.split(delimiter).any(str::is_empty) {
                vec![key]
            } else {
                key.split(delimiter).collect()
            };
            merge(
                &expanded,
                &Node::null().with(&path, value.clone()),
                ListStrategy::Replace,
            )
        },
    ))
}
