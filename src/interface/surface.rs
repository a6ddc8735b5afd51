//! All of a module that its callers and their state depend on.

use std::collections::{BTreeMap, BTreeSet};

use super::Module;
use super::types::Type;
use crate::model::{Files, RelPath, Result};
use crate::syntax::hcl::{Block, Expr, Form};

const MAX_NESTING: usize = 6;

/// A `variable` block.
pub struct Input {
    pub kind: Type,
    pub default: Option<String>,
    pub nullable: bool,
    pub conditions: BTreeSet<String>,
}

/// An `output` block.
pub struct OutputValue {
    /// The kind of value, where the expression alone tells it.
    pub shape: Option<String>,
    pub sensitive: bool,
}

/// A module's interface.
#[derive(Default)]
pub struct Surface {
    pub inputs: BTreeMap<String, Input>,
    pub outputs: BTreeMap<String, OutputValue>,
    /// Resources and module calls by address, each with whether it has `for_each`.
    pub resources: BTreeMap<String, bool>,
    pub moved: BTreeSet<(String, String)>,
    /// What `removed` blocks take out of the state and leave standing.
    pub removed: BTreeSet<String>,
    /// What the other `removed` blocks name, which Terraform destroys.
    pub destroyed: BTreeSet<String>,
    /// The constraint on Terraform itself and on each provider.
    pub requirements: BTreeMap<String, String>,
}

fn is_true(block: &Block, name: &str) -> Option<bool> {
    block
        .attribute(name)
        .map(|value| value.canonical() == "true")
}

fn address(block: &Block, name: &str) -> Option<String> {
    block.attribute(name).map(|value| {
        value
            .text()
            .unwrap_or(value.source())
            .split_whitespace()
            .collect()
    })
}

impl Surface {
    pub fn read(files: &dyn Files, dir: &RelPath) -> Result<Self> {
        let module = Module::read(files, dir)?;
        let mut surface = Self::default();
        for block in &module.merged("variable") {
            let conditions = block
                .blocks("validation")
                .filter_map(|validation| validation.attribute("condition"))
                .map(Expr::canonical)
                .collect();
            let kind = block.attribute("type").map_or(Type::Any, Type::parse);
            let default = block.attribute("default").map(Expr::canonical);
            surface.inputs.insert(
                block.label().to_owned(),
                Input {
                    kind,
                    default,
                    nullable: is_true(block, "nullable") != Some(false),
                    conditions,
                },
            );
        }
        for block in &module.merged("output") {
            let shape = block
                .attribute("value")
                .and_then(|value| surface.shape(value));
            surface.outputs.insert(
                block.label().to_owned(),
                OutputValue {
                    shape,
                    sensitive: is_true(block, "sensitive") == Some(true),
                },
            );
        }
        for (_, terraform) in module.blocks("terraform") {
            let providers = terraform
                .blocks("required_providers")
                .flat_map(|block| &block.attributes)
                .map(|(name, entry)| {
                    (
                        format!("provider {name}"),
                        entry.get("version").unwrap_or(entry).text(),
                    )
                });
            let all = providers.chain(
                terraform
                    .text("required_version")
                    .map(|text| ("Terraform".to_owned(), Some(text))),
            );
            surface.requirements.extend(
                all.map(|(name, constraint)| (name, constraint.unwrap_or(">= 0").to_owned())),
            );
        }
        surface.add_resources(files, &module, "", 0);
        Ok(surface)
    }

    fn add_resources(&mut self, files: &dyn Files, module: &Module, prefix: &str, depth: usize) {
        let full = |address: String| format!("{prefix}{address}");
        self.moved
            .extend(module.blocks("moved").filter_map(|(_, block)| {
                Some((full(address(block, "from")?), full(address(block, "to")?)))
            }));
        for (_, block) in module.blocks("removed") {
            let is_kept = block
                .blocks("lifecycle")
                .any(|lifecycle| is_true(lifecycle, "destroy") == Some(false));
            let addresses = if is_kept {
                &mut self.removed
            } else {
                &mut self.destroyed
            };
            addresses.extend(address(block, "from").map(full));
        }
        self.resources
            .extend(module.merged("resource").iter().map(|block| {
                (
                    full(block.labels.join(".")),
                    block.attribute("for_each").is_some(),
                )
            }));
        for block in &module.merged("module") {
            let name = full(format!("module.{}", block.label()));
            let inner = block
                .text("source")
                .filter(|source| {
                    (source.starts_with("./") || source.starts_with("../")) && depth < MAX_NESTING
                })
                .and_then(|source| Module::read_leniently(files, &module.dir.join(source)).ok());
            if let Some(inner) = &inner {
                self.add_resources(files, inner, &format!("{name}."), depth + 1);
            }
            self.resources
                .insert(name, block.attribute("for_each").is_some());
        }
    }

    fn shape(&self, value: &Expr) -> Option<String> {
        let source = value.source().trim();
        let shape = match &value.form {
            Form::Text(_) | Form::Template(_) => "string",
            Form::List(_) => "list",
            Form::Object(_) => "map",
            Form::Word(word) if word == "true" || word == "false" => "bool",
            Form::Word(word) => word.parse::<f64>().ok().map(|_| "number")?,
            Form::Call(function, _) => match function.as_str() {
                "join" | "format" | "tostring" | "jsonencode" | "lower" | "upper" | "replace" => {
                    "string"
                }
                "concat" | "flatten" | "tolist" | "keys" | "values" | "compact" | "split"
                | "sort" | "distinct" => "list",
                "merge" | "tomap" | "zipmap" => "map",
                "toset" => "set",
                "length" | "tonumber" => "number",
                _ => return None,
            },
            Form::Other
                if source.starts_with('[')
                    && source.ends_with(']')
                    && source[1..].trim_start().starts_with("for ") =>
            {
                "list"
            }
            _ if source.starts_with('{') && source.ends_with('}') => "map",
            _ if source.contains(' ') => return None,
            _ if source.contains("[*]") || source.contains(".*.") => "list",
            Form::Path(..)
                if !source.starts_with("var.")
                    && !source.starts_with("module.")
                    && (source.ends_with(".id") || source.ends_with(".arn")) =>
            {
                "string"
            }
            _ => self
                .inputs
                .get(source.strip_prefix("var.")?)?
                .kind
                .shape()?,
        };
        Some(shape.to_owned())
    }
}
